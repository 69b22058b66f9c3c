"""From coordinates to pairs: picks the algorithm and runs it in each exact stratum."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from .search.line import match_on_line, sort_units
from .search.neighbours import Caliper
from .search.optimal import match_optimally
from .search.space import Sites, match_in_space, row_keys
from .units import Units

ORDERS = ("largest", "smallest", "data", "random", "closest", "optimal")


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs as row positions, with their distances."""

    treated: np.ndarray
    control: np.ndarray
    distance: np.ndarray

    @classmethod
    def between(cls, treated: np.ndarray, control: np.ndarray, points: np.ndarray) -> "Pairs":
        """Measure pairs, leave out those whose control is -1, and sort them by treated row."""
        kept = np.flatnonzero(control >= 0)
        kept = kept[np.argsort(treated[kept], kind="stable")]
        treated, control = treated[kept], control[kept]
        gaps = np.subtract(points[treated], points[control], dtype=float)
        return cls(treated, control, np.sqrt(np.einsum("ij,ij->i", gaps, gaps)))

    def shares(self) -> np.ndarray:
        """Return each pair's share of its treated unit: 1/k for a unit with k controls."""
        return 1 / np.bincount(self.treated)[self.treated]

    def weights(self, rows: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's weight as a treated unit, 1 if it has a partner, and as a control."""
        matched = np.bincount(self.treated, minlength=rows) > 0
        return matched.astype(float), np.bincount(self.control, self.shares(), rows)

    def groups(self, rows: int) -> np.ndarray:
        """Number each row's matched set, or -1. One member of each pair must have no other."""
        shared = np.bincount(self.control, minlength=rows)[self.control] > 1
        groups = np.full(rows, -1)
        numbers = pd.factorize(np.where(shared, self.control, self.treated))[0]
        groups[self.treated] = groups[self.control] = numbers
        return groups

    def where(self, mask: np.ndarray) -> "Pairs":
        """Return the marked pairs."""
        return Pairs(self.treated[mask], self.control[mask], self.distance[mask])


def assign(
    units: Units,
    points: np.ndarray,
    order: str,
    score: np.ndarray | None = None,
    width: float = np.inf,
    ratio: int = 1,
    replace: bool = False,
) -> Pairs:
    """Match on the Euclidean distance between rows of `points`.

    `score` ranks the treated for the orders that need it, and a pair's scores may differ by at
    most `width`.
    """
    queue = np.flatnonzero(units.treated) if order == "data" else units.shuffled(units.treated)
    if score is not None and order in ("largest", "smallest"):
        keys = score[queue] * (-1 if order == "largest" else 1)
        queue = queue[sort_units(keys, np.zeros(len(queue), dtype=int), units.tie_breaker[queue])]
    optimal, closest = order == "optimal" and not replace, order == "closest"
    ratio = min(ratio, int(np.count_nonzero(~units.treated)))

    on_line = points.shape[1] == 1 and (
        score is None or width == np.inf or np.array_equal(points[:, 0], score)
    )
    if on_line and not optimal:
        line = np.ascontiguousarray(points[:, 0], dtype=float)
        chosen = match_on_line(
            line,
            units.treated,
            units.strata,
            units.tie_breaker,
            queue,
            closest,
            width,
            ratio,
            replace,
        )
        if replace:
            _share_ties(chosen, units, line)
    else:
        chosen = np.full((len(queue), ratio), -1)
        for places, controls in units.by_stratum(queue):
            rows, caliper = queue[places], None
            if score is not None and width < np.inf:
                caliper = Caliper(score[rows], score[controls], width)
            problem = points.take(rows, axis=0), points.take(controls, axis=0), caliper
            if optimal:
                found = match_optimally(*problem, ratio)
            else:
                found = match_in_space(*problem, closest, ratio, replace)
            chosen[places] = np.where(found >= 0, controls[found], -1)
    return Pairs.between(np.repeat(queue, ratio), chosen.ravel(), points)


def _share_ties(chosen: np.ndarray, units: Units, line: np.ndarray) -> None:
    """Let equally good controls take turns, so that no estimate rests on one of many."""
    controls = units.shuffled(~units.treated)
    sites = Sites(row_keys(np.column_stack([line[controls], units.strata[controls]])))
    site_of_row = np.zeros(len(line), dtype=int)
    site_of_row[controls] = sites.site
    # Within a treated unit's row, requests for one site stay together and get distinct members.
    chosen[chosen >= 0] = controls[sites.hand_out(site_of_row[chosen[chosen >= 0]])]
