"""The propensity fit that matching, weighting, the estimators and the studies all use."""

import numpy as np

from .encoding import Matrix
from .nuisance import Learning, Nuisance, fit_regression


def fit_propensity(
    x: Matrix,
    treated: np.ndarray,
    weights: np.ndarray | None = None,
    learning: Learning | None = None,
    folds: np.ndarray | None = None,
    ridge: float = 0.0,
) -> Nuisance:
    """Model the chance of treatment: by a learner if there is one, or by logistic regression.

    `folds` cross-fits the regression, and `ridge` penalises its slopes.
    """
    target = treated.astype(float)
    weights = np.ones(len(target)) if weights is None else weights
    if learning is None:
        return fit_regression([x], target, weights, folds, ridge)
    return learning.fit([x], target, weights)


def logit_of(propensity: Nuisance) -> np.ndarray:
    """Return the log odds of treatment. A learner's score of 0 or 1 gets large, finite ones."""
    if propensity.glm is not None:
        return propensity.glm.linear(propensity.versions[0])
    score = np.clip(propensity.predictions[0], 1e-12, 1 - 1e-12)
    return np.log(score / (1 - score))
