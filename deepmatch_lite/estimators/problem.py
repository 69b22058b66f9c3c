"""An estimation problem: checked data, and the models of outcome, treatment and missingness."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import (
    Names,
    check_choice,
    check_count,
    check_roles,
    check_table,
    is_binary,
    numbers,
    treated_mask,
)
from ..core.encoding import (
    Matrix,
    column_labels,
    describe,
    encode,
    formula_table,
    with_first_column,
)
from ..core.formula import formula_matrix
from ..core.nuisance import Learning, Nuisance, fit_regression
from ..core.propensity import fit_propensity
from ..inference.design import Design, Sample

DEFAULT_FOLDS = 5


@dataclass(eq=False)
class Problem:
    """The rows of the domain, with their roles. `models` gathers each nuisance as it is fitted."""

    data: pd.DataFrame
    outcome: str
    treatment: str
    covariates: Names
    estimand: str
    design: Design | None
    folds: int | None
    treated_label: Any
    seed: int
    models: dict[str, Nuisance] = field(default_factory=dict)

    def __post_init__(self) -> None:
        check_table(self.data)
        check_choice("estimand", self.estimand, ["ate", "att"])
        check_count("seed", self.seed, 0)
        #: A formula needs no cross-fitting, and rare categories make it erratic, so only if asked.
        self.cross_fit_formulas = self.folds not in (None, 1)
        if self.folds is not None:
            check_count("folds", self.folds)
        self.names = check_roles(self.covariates, outcome=self.outcome, treatment=self.treatment)
        if not self.names:
            raise ValueError("covariates is empty; name the columns to adjust for.")
        self.sample = Sample.read(self.data, self.design)
        domain = self.sample.domain
        self.rows = self.data if domain.all() else self.data[domain]
        self.described = describe(self.rows, self.names)
        self.treated = treated_mask(self.rows, self.treatment, self.treated_label)
        self.y = numbers(self.rows, self.outcome, "outcome", allow_missing=True)
        self.known = ~np.isnan(self.y)
        self.weights = self.sample.weights[domain] / self.sample.weights[domain].mean()
        #: Whether a row is in the (control, treated) arm, with its outcome known.
        self.arms = np.column_stack([~self.treated & self.known, self.treated & self.known])
        for arm, count in zip(("control", "treated"), self.arms.sum(axis=0), strict=True):
            if count < 2:
                raise ValueError(f"The outcome {self.outcome!r} is known in {count} {arm} rows.")
        if np.nanmin(self.y) == np.nanmax(self.y):
            raise ValueError(f"The outcome {self.outcome!r} is {np.nanmin(self.y):g} in every row.")
        self.binary = is_binary(self.y)
        #: Each row's share of the population whose effect is wanted.
        self.share = self.weights * (self.treated if self.estimand == "att" else 1)
        self.total = self.share.sum()
        self.share = self.share / self.total

    def settle_folds(self, *models: Any) -> None:
        """Unless told otherwise, cross-fit when any of these models is not a formula."""
        if self.folds is None:
            self.folds = 1 if all(isinstance(model, str) for model in models) else DEFAULT_FOLDS

    def by_arm(self, nuisance: Nuisance) -> np.ndarray:
        """Rearrange predictions (as observed, reversed) into the columns (control, treated)."""
        return self.swap(nuisance.predictions.T)

    def swap(self, pair: np.ndarray) -> np.ndarray:
        """Swap the two columns in the treated rows."""
        return np.where(self.treated[:, None], pair[:, ::-1], pair)

    def fit(self, role: str, model: Any) -> Nuisance:
        """Fit the ``"outcome"``, ``"treatment"`` or ``"missing"`` model."""
        target = self.y if role == "outcome" else self.known.astype(float)
        learning = folds = None
        if isinstance(model, str):
            versions = self._formula_columns(model, role)
            folds = self._fold_numbers if self.cross_fit_formulas else None
        else:
            learning = self._learning(model, role)
            versions = [self._matrix] if role == "treatment" else self._under_each_treatment
        if role == "treatment":
            nuisance = fit_propensity(versions[0], self.treated, self.weights, learning, folds)
        elif learning:
            nuisance = learning.fit(versions, target, self.weights)
        else:
            nuisance = fit_regression(versions, target, self.weights, folds)
        self.models[role] = nuisance
        return nuisance

    def covariance(self, influence: np.ndarray) -> np.ndarray:
        """Return the covariance under the design, from the influence of each row of the domain."""
        return self.sample.covariance(influence, self.sample.domain)

    def _learning(self, model: Any, role: str) -> Learning:
        from .super_learner import SuperLearner

        model = SuperLearner(seed=self.seed) if model is None else model
        labels = [self.treatment] * (role != "treatment")
        labels += [label for _, label in column_labels(self.described)]
        folds, cross_fit = self._fold_numbers, self.folds != 1
        return Learning(model, f"{role}_model", labels, folds, cross_fit, self.seed)

    @cached_property
    def _matrix(self) -> Matrix:
        return encode(self.rows, self.described).matrix()

    @cached_property
    def _under_each_treatment(self) -> list[Matrix]:
        return [with_first_column(a, self._matrix) for a in (self.treated, ~self.treated)]

    @cached_property
    def _fold_numbers(self) -> np.ndarray:
        from ..core.crossfit import fold_numbers

        status = np.where(self.known, self.y if self.binary else 0, 2).astype(int)
        clusters = self.sample.clusters
        clusters = None if clusters is None else clusters[self.sample.domain]
        count = self.folds if self.folds and self.folds > 1 else DEFAULT_FOLDS
        return fold_numbers(2 * status + self.treated, clusters, count, self.seed)

    def _formula_columns(self, formula: str, role: str) -> list[Matrix]:
        table = formula_table(self.rows, self.described)
        if role == "treatment":
            return [formula_matrix(formula, table)[0]]
        table[self.treatment] = self.treated.astype(float)
        observed, rebuild = formula_matrix(formula, table)
        table[self.treatment] = 1 - table[self.treatment]
        return [observed, rebuild(table)]
