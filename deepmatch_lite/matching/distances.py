"""Every distance as coordinates, between which the plain Euclidean distance is the right one."""

from typing import Any

import numpy as np
import pandas as pd

from ..covariates import Encoded, encode, formula_table
from ..formula import formula_matrix
from ..glm import expit, fit_glm
from ..linalg import whitener
from ..positivity import PositivityError, check_overlap
from .units import Units

#: The most numbers that a covariate distance may hold in memory, at 8 bytes each.
MAX_CELLS = 400_000_000


def fit_propensity(units: Units, model: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Fit the propensity model, and return the logit of the score and the score."""
    if isinstance(model, str):
        x: Any = formula_matrix(model, formula_table(units.data, units.covariates))[0]
    else:
        x = encode(units.data, units.covariates).matrix()
    if model is None or isinstance(model, str):
        logit = fit_glm(x, units.treated, "binomial").linear(x)
    else:
        score = _learned_score(model, x, units, seed)
        score = np.clip(score.astype(float), 1e-12, 1 - 1e-12)
        logit = np.log(score / (1 - score))
    propensity = expit(logit)
    check_overlap(propensity, units.treated)
    return logit, propensity


def _learned_score(model: Any, x: Any, units: Units, seed: int) -> np.ndarray:
    from ..estimators.crossfit import cross_predict
    from ..learners import final_step

    if not hasattr(model, "predict_proba"):
        raise ValueError(
            f"model must be a formula or a classifier with predict_proba; got {model!r}."
        )
    folds = None
    if not type(final_step(model)[0]).__module__.startswith("sklearn.linear_model"):
        folds = np.empty(len(units.treated), dtype=int)
        folds[np.lexsort((units.lottery, units.treated))] = np.arange(len(folds)) % 5
    y = units.treated.astype(float)
    return cross_predict([model], [x], y, np.ones(len(y)), folds, seed).ravel()


def dense_columns(encoded: Encoded) -> np.ndarray:
    """Return the covariates with a 0/1 column per category and code."""
    rows, width = len(encoded.numeric), encoded.numeric.shape[1] + encoded.indicators.shape[1]
    if rows * width > MAX_CELLS:
        raise ValueError(
            f"A covariate distance on {rows:,} rows x {width:,} encoded columns is past the "
            f"limit of {MAX_CELLS:,} values. Use the propensity score or dm.deepmatch."
        )
    return np.hstack([encoded.numeric, encoded.indicators.toarray()])


def covariate_points(columns: np.ndarray, treated: np.ndarray, distance: str) -> np.ndarray:
    """Return coordinates for the ``"euclidean"``, ``"scaled"`` or ``"mahalanobis"`` distance."""
    points = np.ascontiguousarray(columns.compress(np.ptp(columns, axis=0) > 0, axis=1))
    if points.shape[1] == 0:
        return np.zeros((len(points), 1))
    if distance == "euclidean":
        return points
    points -= points.mean(axis=0)
    points /= points.std(axis=0, ddof=1)
    if distance == "scaled":
        return points
    # The covariance is pooled within the arms, as in MatchIt.
    total, scatter = points.T @ points, 0
    for arm in (treated, ~treated):
        sums = arm @ points
        scatter += np.outer(sums, sums) / arm.sum()
    within = (total - scatter) / max(1, len(points) - 2)
    if np.diag(within).min() < 1e-10:
        raise PositivityError(
            "Positivity fails: a covariate is constant within each arm but differs between them, "
            "so it separates treated from controls perfectly."
        )
    return points @ whitener(within)


def given_points(given: Any, data: pd.DataFrame, argument: str) -> np.ndarray:
    """Check a user's scores or coordinates. A pandas object is aligned by its index."""
    if isinstance(given, pd.Series | pd.DataFrame) and not given.index.equals(data.index):
        if not given.index.is_unique or not data.index.isin(given.index).all():
            raise ValueError(
                f"The index of {argument} does not hold each label of data's index once. "
                "Give it the same labels, or pass a plain array in row order."
            )
        given = given.loc[data.index]
    try:
        points = np.asarray(given)
        points = points if points.dtype == np.float32 else points.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{argument} must hold numbers only: {error}") from error
    if points.ndim not in (1, 2) or len(points) != len(data) or points.size == 0:
        raise ValueError(
            f"{argument} must have a score or a row of coordinates for each of the {len(data):,} "
            f"rows; got shape {points.shape}."
        )
    if not np.isfinite([points.min(), points.max()]).all():
        wrong = np.count_nonzero(~np.isfinite(points))
        raise ValueError(f"{argument} has {wrong:,} missing or infinite values.")
    return np.ascontiguousarray(points.reshape(len(data), -1))
