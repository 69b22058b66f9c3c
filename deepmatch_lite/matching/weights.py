"""A matching's final weights, sampling weights included, and the columns that they balance."""

from collections.abc import Callable

import numpy as np
import pandas as pd

from ..inference.cohort import Cohort
from ..inference.estimands import in_target
from ..inference.weighted_means import ROWS_PER_COLUMN
from ..weighting.entropy import entropy_weights

#: The ridge penalty of the calibration. About this share of each gap is left.
_PENALTY = 0.002
#: An exact column with more values than this gets no indicators.
_MOST_STRATA = 20


def balanced_columns(
    cohort: Cohort, logit: np.ndarray | None, exact: list[str], covariates: bool, rows: np.ndarray
) -> np.ndarray:
    """Return, for some rows, what a matching balances, the most important first.

    That is a linear spline in any score, any exact columns, and the `covariates` themselves if the
    matching was not on a score fitted to them.
    """
    blocks = [np.empty((len(rows), 0))]
    if logit is not None:
        own, treated = logit[rows], cohort.treated[rows]
        # Knots follow the smaller arm, so that it has rows on both sides of each.
        knots = np.quantile(own[treated == (treated.mean() < 0.5)], [0.5, 0.8, 0.2])
        blocks += [own[:, None], np.maximum(own[:, None] - knots, 0)]
    for name in exact:
        strata = pd.factorize(cohort.data[name])[0][rows]
        if strata.max() < _MOST_STRATA:
            blocks.append(strata[:, None] == np.unique(strata)[1:])
    if covariates:
        blocks.append(cohort.components(rows))
    return np.hstack(blocks)


def final_weights(
    cohort: Cohort, matched: np.ndarray, estimand: str, balanced: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Multiply matching weights by sampling weights, and scale each arm's as MatchIt does.

    Every unit keeps its own sampling weight, since that says how many like it the population has.
    But partners can differ in weight, which unbalances the weighted arms. So each arm's weights are
    then calibrated, until the arm is as near to the target population on the `balanced` columns as
    matching had made it in the sample.
    """
    weights, rows = matched * cohort.weights, np.flatnonzero(matched)
    wanted = in_target(estimand, cohort.treated[rows])
    sampling = cohort.weights[rows]
    x = balanced(rows) if np.ptp(sampling) > 1e-9 * sampling.max() else np.empty((len(rows), 0))
    shift = (sampling * wanted / (sampling @ wanted) - wanted / wanted.sum()) @ x
    for arm in (cohort.treated[rows], ~cohort.treated[rows]):
        own, width = rows[arm], arm.sum() // ROWS_PER_COLUMN
        if x.shape[1] and width and not np.array_equal(arm, wanted):
            columns = x[arm, :width]
            target = matched[own] @ columns / matched[own].sum() + shift[:width]
            penalties = (_PENALTY + 1 / len(own)) * x[:, :width].var(axis=0)
            weights[own] = entropy_weights(columns, weights[own], target, penalties)
        weights[own] *= sampling[arm].sum() / weights[own].sum()
    return weights
