"""Pairs by a distance, with the choices that the user left open: order, and replacement."""

import numpy as np

from .assign import Pairs, assign
from .search.optimal import check_size
from .units import Units

#: A gap in score of this many standard errors does no harm. Even if the score explained 90% of the
#: outcome's variance, the bias would be under half of the estimate's standard error.
NEGLIGIBLE = 0.15
#: Controls are also reused if that keeps this share more of the treated.
_NOTABLE_LOSS = 0.02


def score_gap(score: np.ndarray, one: np.ndarray, other: np.ndarray) -> float:
    """Return the gap between two weighted means of a score, in standard errors.

    The standard error is that of two independent samples, each as large as the smaller.
    """
    gap = one @ score / one.sum() - other @ score / other.sum()
    size = min(np.count_nonzero(one), np.count_nonzero(other))
    return abs(gap) / (score.std() or 1) * (size / 2) ** 0.5


def choose_pairs(
    units: Units,
    points: np.ndarray,
    score: np.ndarray | None,
    logit: np.ndarray | None,
    order: str | None,
    hardest: str,
    width: float,
    ratio: int,
    replace: bool | None,
) -> tuple[Pairs, bool, str]:
    """Return the pairs, whether controls could be reused, and the order that was used.

    With `replace` None, controls stay distinct unless reusing them keeps more of the treated, or
    brings the controls' scores notably nearer to the treated's. That is judged on `logit` or,
    without one, along the line between the arms' mean points. `hardest` is the order that serves
    the hardest to match first.
    """
    treated, controls = units.sizes()
    run_out = np.any((controls <= ratio * treated) & (controls > 0) & (treated > 0))
    if order is None:
        # Going down the scores, a unit finds the controls above it taken, and settles for one
        # below. With a caliper that happens in pair after pair, and the gaps add up to a bias.
        by_score = "closest" if width < np.inf or run_out else hardest
        order = by_score if score is not None else "random" if run_out else "data"
    if replace:
        return assign(units, points, order, score, width, ratio, True), True, order
    if order == "optimal":
        check_size(treated, controls, ratio, "Optimal matching")
    distinct = assign(units, points, order, score, width, ratio, False)
    if replace is not None or not len(distinct.treated):
        return distinct, False, order

    if logit is None:
        logit = points @ (points[units.treated].mean(axis=0) - points[~units.treated].mean(axis=0))
    first, second = distinct.weights(len(points))
    if (
        first.sum() == treated.sum()
        and not run_out
        and score_gap(logit, first, second) < NEGLIGIBLE
    ):
        return distinct, False, order
    reused = assign(units, points, order, score, width, ratio, True)
    wanted, partners = reused.weights(len(points))
    gain = score_gap(logit, wanted, second) - score_gap(logit, wanted, partners)
    loses = first.sum() < (1 - _NOTABLE_LOSS) * wanted.sum() or np.all(first + second == 1)
    return (reused, True, order) if loses or gain > NEGLIGIBLE else (distinct, False, order)
