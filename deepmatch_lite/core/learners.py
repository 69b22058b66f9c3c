"""Fitting a user's scikit-learn estimator: on a copy, seeded, and with any weights."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter


def dense(x: Any) -> np.ndarray:
    """Return a matrix as a plain array."""
    return x.toarray() if sparse.issparse(x) else x


def seeded(estimator: Any, seed: int) -> Any:
    """Return an unfitted clone, in which any `random_state` that the user left unset is `seed`."""
    estimator = clone(estimator)
    settings = estimator.get_params()
    unset = [k for k, v in settings.items() if k.endswith("random_state") and v is None]
    return estimator.set_params(**dict.fromkeys(unset, seed))


def final_step(learner: Any) -> tuple[Any, str]:
    """Return the estimator inside any pipelines and searches, and its fit arguments' prefix."""
    if isinstance(learner, Pipeline):
        name, step = learner.steps[-1]
        last, prefix = final_step(step)
        return last, f"{name}__{prefix}"
    searches = isinstance(learner, GridSearchCV | RandomizedSearchCV)
    return final_step(learner.estimator) if searches else (learner, "")


def is_linear(learner: Any) -> bool:
    """Tell whether a learner is a linear model, which cannot remember single rows."""
    return type(final_step(learner)[0]).__module__.startswith("sklearn.linear_model")


def fitted(learner: Any, x: Any, y: np.ndarray, weights: np.ndarray | None, seed: int) -> Any:
    """Return a fitted, seeded clone."""
    learner = seeded(learner, seed)
    # Many learners refuse sparse input, so a small table is made dense. A large one is passed on.
    if sparse.issparse(x) and not get_tags(learner).input_tags.sparse and np.prod(x.shape) < 5e7:
        learner = make_pipeline(FunctionTransformer(dense), learner)
    if weights is None or np.ptp(weights) == 0:
        return learner.fit(x, y)
    last, prefix = final_step(learner)
    if not has_fit_parameter(last, "sample_weight"):
        raise ValueError(f"{type(last).__name__} takes no sample weights; use a learner that does.")
    return learner.fit(x, y, **{f"{prefix}sample_weight": weights})
