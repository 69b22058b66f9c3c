"""A cohort's propensity scores."""

from typing import Any

import numpy as np

from ..core.checks import tie_breakers
from ..core.encoding import Matrix, column_labels, formula_table
from ..core.formula import formula_matrix
from ..core.nuisance import Learning, Nuisance
from ..core.positivity import check_overlap
from ..core.propensity import fit_propensity
from ..inference.cohort import Cohort

_FOLDS = 5


def model_columns(cohort: Cohort, model: Any) -> tuple[Matrix, list[str]]:
    """Return a formula's columns or else the encoded covariates, and their names."""
    if isinstance(model, str) and cohort.covariates:
        x, _, labels = formula_matrix(model, formula_table(cohort.data, cohort.covariates))
        return x, labels
    return cohort.encoded.matrix(), [label for _, label in column_labels(cohort.covariates)]


def fit_score(
    cohort: Cohort, model: Any, estimand: str, seed: int, kept: np.ndarray | None = None
) -> Nuisance:
    """Fit the propensity model, with any sampling weights, on all rows or on those `kept`."""
    (x, labels), learning = model_columns(cohort, model), None
    if model is not None and not isinstance(model, str):
        from ..core.learners import is_linear, may_classify

        if not may_classify(model):
            raise ValueError(
                f"model must be a formula or a classifier with predict_proba; got {model!r}."
            )
        folds = np.empty(len(cohort.treated), dtype=int)
        order = np.lexsort((tie_breakers(cohort.data.index, seed), cohort.treated))
        folds[order] = np.arange(len(folds)) % _FOLDS
        source = cohort.covariates, cohort.data
        learning = Learning(model, "model", labels, folds, not is_linear(model), seed, *source)
    weights = cohort.weights / cohort.weights.mean() * (1 if kept is None else kept)
    fitted = fit_propensity(x, cohort.treated, weights, learning)
    check_overlap(fitted.predictions[0], cohort.treated, cohort.data, cohort.covariates, estimand)
    return fitted
