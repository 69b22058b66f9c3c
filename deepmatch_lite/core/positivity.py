"""Checks that the arms overlap, so that there is something to compare."""

import warnings
from collections.abc import Sequence

import numpy as np
import pandas as pd

from .encoding import Covariate, Encoded, Matrix, encode
from .linalg import estimable

#: A score this close to 0 or 1 is a logistic fit that has run off toward infinite coefficients.
_CERTAIN = 1e-8
#: Rows from each group that suffice to find the covariate which separates them.
_ROWS_TO_EXPLAIN = 5000


class PositivityError(ValueError):
    """The covariates give the treatment away, so the arms cannot be compared."""


def check_overlap(
    score: np.ndarray,
    treated: np.ndarray,
    data: pd.DataFrame,
    covariates: Sequence[Covariate],
    estimand: str,
) -> None:
    """Refuse scores that separate the arms, and warn of units whose treatment was certain.

    Only the units whose effect the `estimand` asks for need a counterpart.
    `data` and `covariates` are read only on failure, to name the cause.
    """
    if score[treated].min() > score[~treated].max() + _CERTAIN:
        raise PositivityError(
            "Positivity fails: the propensity model separates treated from controls perfectly, "
            f"by {name_separating(data, covariates, treated, ~treated)}, so no treated unit has a "
            "comparable control. Remove any covariate that gives the treatment away, or use a "
            "simpler or penalised model."
        )
    arms = {"att": ("treated units", treated, 1), "atc": ("controls", ~treated, 0)}
    for label, arm, limit in (arms[key] for key in arms if estimand in (key, "ate")):
        certain = arm & (np.abs(score - limit) < _CERTAIN)
        if count := np.count_nonzero(certain):
            cause = name_separating(data, covariates, certain, ~arm)
            warnings.warn(
                f"Positivity fails for {count:,} {label}, whose treatment was certain: nobody in "
                f"the other arm is like them in {cause}. Narrow the population, or use a caliper "
                "when matching.",
                stacklevel=4,
            )


def check_ranges(encoded: Encoded, treated: np.ndarray, refuse: bool = False) -> None:
    """Warn of a numeric covariate on which the arms do not meet, or `refuse` it.

    Nearest neighbours can still be found, but a method that promises balance cannot go on.
    """
    arms = np.flatnonzero(treated), np.flatnonzero(~treated)
    names = [c.name for c in encoded.covariates if c.kind == "numeric"]
    for name, values in zip(names, encoded.numeric.T, strict=True):
        # A few rows nearly always settle it.
        samples = ([values[rows[:size]] for rows in arms] for size in (100, None))
        if all(one.min() > zero.max() or zero.min() > one.max() for one, zero in samples):
            message = (
                f"Positivity fails: {name!r} separates treated from controls perfectly, so no "
                "matching can balance it."
            )
            if refuse:
                raise PositivityError(message)
            warnings.warn(message, stacklevel=5)


def check_identified(
    x: Matrix,
    weights: np.ndarray,
    contrast: np.ndarray,
    treated: np.ndarray,
    data: pd.DataFrame,
    covariates: Sequence[Covariate],
) -> None:
    """Refuse a regression that cannot tell the treatment's effect from the covariates'."""
    if not estimable(x, weights, contrast):
        used = weights > 0
        cause = name_separating(data, covariates, treated & used, ~treated & used)
        raise PositivityError(
            f"Positivity fails: the treatment is determined by {cause}, for everyone or in a group "
            "that the model treats apart, so the regression cannot estimate its effect."
        )


def name_separating(
    data: pd.DataFrame, covariates: Sequence[Covariate], group: np.ndarray, others: np.ndarray
) -> str:
    """Name the covariates by which a small tree best tells two groups of rows apart.

    Each leaf that holds one group only credits its rows to the covariate that split it off.
    """
    from sklearn.tree import DecisionTreeClassifier

    rng = np.random.default_rng(0)
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(side))[:_ROWS_TO_EXPLAIN] for side in (group, others)]
    )
    sample, member = data.iloc[rows], group[rows].astype(float)
    columns = []
    for covariate in covariates:
        encoded = encode(sample, [covariate])
        if covariate.kind == "numeric":  # ranks survive the tree's rounding to float32
            columns.append(np.unique(encoded.numeric[:, 0], return_inverse=True)[1])
        else:  # a level's share of the group, so that one split can take any set of levels
            levels = encoded.indicators
            shares = (member @ levels) / np.maximum(levels.sum(axis=0), 1)
            columns.append(levels.multiply(shares).max(axis=1).toarray().ravel())
    model = DecisionTreeClassifier(criterion="entropy", max_leaf_nodes=16, random_state=0)
    tree = model.fit(np.column_stack(columns), member).tree_
    splits = np.flatnonzero(tree.children_left >= 0)
    unmixed = tree.n_node_samples * (tree.impurity < 1e-9)
    isolated = unmixed[tree.children_left[splits]] + unmixed[tree.children_right[splits]]
    credit = np.bincount(tree.feature[splits], isolated, len(covariates))
    credit = credit if credit.any() else model.feature_importances_
    leading = [k for k in np.argsort(-credit)[:3] if credit[k] >= credit.max() / 4]
    return " and ".join(repr(covariates[k].name) for k in leading)
