"""Matching into groups: full matching, subclassification and coarsened exact matching."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import check_count
from ..core.encoding import Encoded
from ..inference.estimands import in_target, tilted_weights
from .assign import Pairs
from .reuse import NEGLIGIBLE, score_gap
from .search.edge_cover import cover_line, cover_space, needed_pairs
from .search.neighbours import Caliper
from .search.optimal import check_size
from .units import Units

#: MatchIt's number of subclasses, and the fewest tried by default.
_FIRST_COUNT = 6
#: By default the subclasses hold at least this many of the target population, on average.
_LEAST_SIZE = 4


def match_fully(
    units: Units, points: np.ndarray, score: np.ndarray | None, width: float
) -> tuple[Pairs, np.ndarray]:
    """Return the pairs of an optimal full matching, and each row's group; -1 where none."""
    if points.shape[1] == 1 and width == np.inf:
        line = np.ascontiguousarray(points[:, 0], dtype=float)
        treated, control = cover_line(line, units.treated, units.strata, units.tie_breaker)
    else:
        check_size(*units.sizes(), 1, "Full matching with a caliper, or on more than one score,")
        queue, found = units.shuffled(units.treated), [np.empty((2, 0), int)]
        for places, controls in units.by_stratum(queue):
            rows = queue[places]
            caliper = None if score is None else Caliper(score[rows], score[controls], width)
            one, other = cover_space(points[rows], points[controls], caliper)
            found.append(np.array([rows[one], controls[other]]))
        treated, control = np.hstack(found)
    needed = needed_pairs(treated, control, len(points))
    pairs = Pairs.between(treated[needed], control[needed], points)
    return pairs, pairs.groups(len(points))


def subclassify(
    units: Units, score: np.ndarray, logit: np.ndarray, estimand: str, count: int | None
) -> np.ndarray:
    """Cut the score at quantiles of the target population's, and return each row's subclass.

    Without a `count`, there are 6, 12, 24 and so on, until the arms' scores are balanced.
    """
    wanted = in_target(estimand, units.treated)
    order = np.lexsort((score, units.strata))

    def cut(count: int) -> np.ndarray:
        edges = np.quantile(score[wanted], np.arange(1, count) / count)
        bins = units.strata[order] * count + np.searchsorted(edges, score[order], "right")
        cells = np.cumsum(np.diff(bins, prepend=-1) > 0) - 1
        strata = units.strata[order][np.flatnonzero(np.diff(cells, prepend=-1))]
        subclass = np.empty(len(score), dtype=int)
        subclass[order] = _merged(*_arm_counts(cells, units.treated[order]), strata)[cells]
        return subclass

    if count is not None:
        check_count("subclasses", count)
        return cut(min(count, len(score)))
    count = _FIRST_COUNT
    while True:
        subclass = cut(count)
        weights = subclass_weights(subclass, units.treated, estimand)
        arms = weights * units.treated, weights * ~units.treated
        if (
            2 * count * _LEAST_SIZE > wanted.sum()
            or not weights.any()
            or score_gap(logit, *arms) < NEGLIGIBLE
        ):
            return subclass
        count *= 2


def _merged(treated: np.ndarray, controls: np.ndarray, strata: np.ndarray) -> np.ndarray:
    """Give each cell that lacks an arm to the nearest of its stratum that has both; else -1."""
    whole = pd.Series(np.arange(len(strata))).where((treated > 0) & (controls > 0))
    below, above = whole.groupby(strata).ffill(), whole.groupby(strata).bfill()
    place = np.arange(len(strata))
    nearest = below.where((place - below <= above - place) | above.isna(), above)
    return pd.factorize(nearest)[0]


def coarsen(units: Units, encoded: Encoded, cutpoints: Any) -> np.ndarray:
    """Return each row's cell of the coarsened covariates; -1 where the cell lacks an arm."""
    numeric = [c.name for c in encoded.covariates if c.kind == "numeric"]
    if lists := [c.name for c in encoded.covariates if c.kind == "codes"]:
        raise ValueError(
            f"The list of codes {lists[0]!r} cannot be coarsened; derive flags from it."
        )
    given = cutpoints if isinstance(cutpoints, Mapping) else dict.fromkeys(numeric, cutpoints)
    if unknown := [name for name in given if name not in numeric]:
        raise ValueError(f"cutpoints names {unknown[0]!r}, which is not a numeric covariate.")
    keys = [units.strata, *encoded.indicators.indices.reshape(len(units.strata), -1).T]
    for name, values in zip(numeric, encoded.numeric.T, strict=True):
        keys.append(np.searchsorted(_edges(name, values, given.get(name)), values, "right"))
    cells = pd.Series(keys[0]).groupby(keys).ngroup().to_numpy()
    treated, controls = _arm_counts(cells, units.treated)
    whole = (treated > 0) & (controls > 0)
    return np.where(whole, np.cumsum(whole) - 1, -1)[cells]


def _edges(name: str, values: np.ndarray, cutpoints: Any) -> np.ndarray:
    """Return the inner edges of a covariate's bins. By default Sturges's rule counts them."""
    if cutpoints is None:
        cutpoints = int(np.ceil(np.log2(len(values)) + 1))
    if isinstance(cutpoints, Integral):
        check_count("cutpoints", cutpoints)
        return np.linspace(values.min(), values.max(), min(int(cutpoints), 10**6) + 1)[1:-1]
    edges = pd.to_numeric(pd.Series(cutpoints), errors="coerce")
    if not pd.api.types.is_list_like(cutpoints) or edges.isna().any():
        raise ValueError(
            f"The cutpoints of {name!r} must be a count or a list of edges; got {cutpoints!r}."
        )
    return np.sort(edges.to_numpy(dtype=float))


def subclass_weights(subclass: np.ndarray, treated: np.ndarray, estimand: str) -> np.ndarray:
    """Weight each unit as if its subclass's share of treated were its propensity score."""
    kept, weights = subclass >= 0, np.zeros(len(subclass))
    ones, zeros = _arm_counts(subclass[kept], treated[kept])
    weights[kept] = tilted_weights(estimand, (ones / (ones + zeros))[subclass[kept]], treated[kept])
    return weights


def _arm_counts(groups: np.ndarray, treated: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return np.bincount(groups, treated), np.bincount(groups, ~treated)
