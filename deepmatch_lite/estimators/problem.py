"""An estimation problem: checked data, and the models of outcome, treatment and missingness."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..covariates import Matrix, describe, encode, formula_table, with_first_column
from ..design import Design, Sample
from ..formula import formula_matrix
from ..glm import GLM, Family, fit_glm, influence
from ..table import (
    Names,
    check_choice,
    check_count,
    check_roles,
    check_table,
    is_binary,
    numbers,
    treated_mask,
)

DEFAULT_FOLDS = 5


@dataclass(frozen=True, eq=False)
class Nuisance:
    """A fitted model's predictions, by version of its columns and row.

    Version 0 has each row as observed. A model that takes the treatment has a version 1, with
    every treatment reversed. `glm` is set for a formula fitted once on all rows, and `learner`
    otherwise.
    """

    predictions: np.ndarray
    versions: list[Matrix]
    target: np.ndarray
    weights: np.ndarray
    glm: GLM | None = None
    learner: Any = None

    def error(self, sensitivities: list[np.ndarray]) -> np.ndarray:
        """Return each row's influence, through this GLM's coefficients, on the two arm means.

        `sensitivities` holds, by version, each mean's derivative by each row's prediction.
        """
        assert self.glm is not None
        gradients = np.zeros((len(self.glm.coefficients), 2))
        for x, sensitivity in zip(self.versions, sensitivities, strict=False):
            linear = sensitivity * self.glm.slope(x)[:, None]
            gradients += np.vstack([linear.sum(axis=0), x.T @ linear])
        known = ~np.isnan(self.target)
        y = np.where(known, self.target, 0)
        return influence(self.glm, self.versions[0], y, self.weights * known, gradients)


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
        known = self.known.astype(float)
        target = {"outcome": self.y, "treatment": self.treated.astype(float), "missing": known}[
            role
        ]
        if isinstance(model, str):
            nuisance = self._fit_formula(self._formula_columns(model, role), target)
        else:
            versions = [self._encoded] if role == "treatment" else self._under_each_treatment
            nuisance = self._fit_learner(model, versions, target, f"{role}_model")
        self.models[role] = nuisance
        return nuisance

    def covariance(self, errors: np.ndarray) -> np.ndarray:
        """Return the covariance under the design, from the influence of each row of the domain."""
        return self.sample.covariance(errors, self.sample.domain)

    @cached_property
    def _encoded(self) -> Matrix:
        return encode(self.rows, self.described).matrix()

    @cached_property
    def _under_each_treatment(self) -> list[Matrix]:
        return [with_first_column(a, self._encoded) for a in (self.treated, ~self.treated)]

    @cached_property
    def _fold_numbers(self) -> np.ndarray:
        from .crossfit import fold_numbers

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

    def _fit_formula(self, versions: list[Matrix], target: np.ndarray) -> Nuisance:
        if not self.cross_fit_formulas:
            glm = regress(versions[0], target, self.weights)
            return Nuisance(
                np.stack([glm.predict(x) for x in versions]), versions, target, self.weights, glm
            )
        predictions = np.empty((len(versions), len(target)))
        for fold in np.unique(self._fold_numbers):
            held_out = self._fold_numbers == fold
            glm = regress(versions[0], target, self.weights * ~held_out)
            predictions[:, held_out] = [glm.predict(x[held_out]) for x in versions]
        return Nuisance(predictions, versions, target, self.weights)

    def _fit_learner(
        self, model: Any, versions: list[Matrix], target: np.ndarray, role: str
    ) -> Nuisance:
        from sklearn.base import clone

        from .crossfit import check_learner, cross_predict
        from .super_learner import SuperLearner

        model = SuperLearner(seed=self.seed) if model is None else model
        check_learner(model, target, f"{role}, if not a formula,")
        model = clone(model)
        if not isinstance(model, SuperLearner):
            folds = None if self.folds == 1 else self._fold_numbers
            predictions = cross_predict([model], versions, target, self.weights, folds, self.seed)[
                ..., 0
            ]
        else:
            predictions = model.cross_fit(versions, target, self.weights, self._fold_numbers)
            if self.folds == 1:
                predictions = refit(model, versions, target, self.weights, self.seed)
        return Nuisance(predictions, versions, target, self.weights, learner=model)


def regress(x: Matrix, y: np.ndarray, weights: np.ndarray) -> GLM:
    """Fit a logistic regression to a 0/1 outcome, or else a linear one, where it is known."""
    family: Family = "binomial" if is_binary(y) else "gaussian"
    return fit_glm(x, np.nan_to_num(y), family, weights * ~np.isnan(y))


def refit(
    learner: Any, versions: list[Matrix], y: np.ndarray, weights: np.ndarray, seed: int
) -> np.ndarray:
    """Predict from one fit on all rows. A Super Learner keeps the weights that it has chosen."""
    from .crossfit import cross_predict

    shares, learners = zip(*getattr(learner, "chosen_", [(1.0, learner)]), strict=True)
    return cross_predict(learners, versions, y, weights, None, seed) @ np.array(shares)
