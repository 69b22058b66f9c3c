"""Four estimators of the same effect: g-computation, IPW, AIPW and TMLE."""

from functools import partial
from operator import call
from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import Names, check_count
from ..core.positivity import check_identified
from ..core.regression import MAX_COLUMNS, expit, fit_glm
from ..core.threads import in_threads
from ..inference.design import Design
from .problem import Problem
from .result import Fit, finish
from .weighting import Weighting

_OUTCOME_FLOOR = 0.0005  # R tmle's distance of initial predictions from the ends of the range


def tmle(
    data: pd.DataFrame,
    outcome: str,
    treatment: str,
    covariates: Names,
    *,
    estimand: str = "ate",
    outcome_model: Any = None,
    treatment_model: Any = None,
    missing_model: Any = None,
    design: Design | None = None,
    folds: int | None = None,
    bounds: float | tuple[float, float] | None = None,
    weighted_update: bool = False,
    treated: Any = None,
    seed: int = 0,
) -> Fit:
    """Estimate an effect by targeted maximum likelihood (van der Laan and Rose 2011).

    The outcome model's predictions are updated by one logistic regression on a clever covariate
    for each arm, then averaged. The estimate is consistent if either the outcome model, or the
    treatment and missingness models, are right. Its interval comes from the influence curve.

    Parameters
    ----------
    data
        A row per unit.
    outcome
        A 0/1 or numeric column. Unknown values are taken as missing at random.
    treatment
        The column that says who was treated: 0/1, boolean, or two labels with `treated`.
    covariates
        Columns recorded before treatment: numeric, boolean, text, categorical, or lists of codes.
    estimand
        ``"ate"``, the effect in everyone, or ``"att"``, the effect on the treated.
    outcome_model, treatment_model, missing_model
        Each a formula's right side, such as ``"A + W1 + A:W1"``, or a scikit-learn estimator.
        The default is a `SuperLearner`. In a formula the treatment is 0/1, and a name with spaces
        goes in backticks. An estimator gets a matrix: the treatment (except in its own model),
        the numeric covariates, then an indicator for each category and code.
    design
        Survey weights, clusters, strata and domain.
    folds
        The number of cross-fitting folds, or 1 for none. By default learners get 5 and formulas
        none. Folds are stratified on treatment and a 0/1 outcome, and keep clusters whole.
        A `SuperLearner` chooses its weights on these same folds.
    bounds
        The least chance allowed of being in an arm with a known outcome. A pair (low, high) sets
        it to low for the treated and 1 - high for the controls. The default is R tmle's,
        5 / (sqrt(n) log n), but at most a fifth of the arm's share of the rows.
    weighted_update
        Whether the update weights by the clever covariate, in place of regressing on it. This is
        R tmle's ``target.gwt``, and is steadier when a few weights are extreme.
    treated
        The treated arm's label, when it is not 1 or True.
    seed
        Fixes the folds, and any learner whose `random_state` is unset.

    Examples
    --------
    >>> covariates = ["age", "sex", "smokeintensity", "wt71"]
    >>> fit = dm.tmle(dm.datasets.nhefs(), "wt82_71", "qsmk", covariates)
    >>> 2.5 < fit.effect().estimate < 4.5
    True
    """
    problem = Problem(data, outcome, treatment, covariates, estimand, design, folds, treated, seed)
    initial, weighting = _both_models(
        problem, outcome_model, treatment_model, missing_model, bounds
    )

    low, span = np.nanmin(problem.y), np.nanmax(problem.y) - np.nanmin(problem.y)
    unit = np.clip((initial - low) / span, _OUTCOME_FLOOR, 1 - _OUTCOME_FLOOR)
    logit = np.log(unit / (1 - unit))
    # Each clever covariate is 0 in the other arm, so the two coefficients are fitted apart.
    epsilon, clever = np.empty(2), weighting.clever
    slopes, emphasis = (
        (np.ones_like(clever), clever) if weighted_update else (clever, np.ones_like(clever))
    )
    for arm, rows in enumerate(map(np.flatnonzero, problem.arms.T)):
        y, weights = (problem.y[rows] - low) / span, problem.weights[rows] * emphasis[rows, arm]
        update = fit_glm(
            slopes[rows, arm, None], y, "binomial", weights, logit[rows, arm], intercept=False
        )
        epsilon[arm] = update.coefficients[1]
    targeted = low + span * expit(logit + epsilon * slopes)

    means = problem.share @ targeted
    influence = _corrections(problem, weighting, targeted) + problem.share[:, None] * (
        targeted - means
    )
    steps = float(epsilon[0]), float(epsilon[1])
    return finish(
        problem, "TMLE", means, problem.covariance(influence), influence, weighting, targeted, steps
    )


def aipw(
    data: pd.DataFrame,
    outcome: str,
    treatment: str,
    covariates: Names,
    *,
    estimand: str = "ate",
    outcome_model: Any = None,
    treatment_model: Any = None,
    missing_model: Any = None,
    design: Design | None = None,
    folds: int | None = None,
    bounds: float | tuple[float, float] | None = None,
    treated: Any = None,
    seed: int = 0,
) -> Fit:
    """Estimate an effect by augmented inverse probability weighting.

    It adds the outcome model's weighted residuals to its mean prediction. It is doubly robust like
    `tmle` and takes the same arguments, but its means can leave the outcome's range.

    Examples
    --------
    >>> models = {"outcome_model": "qsmk + age + sex", "treatment_model": "age + sex"}
    >>> dm.aipw(dm.datasets.nhefs(), "death", "qsmk", ["age", "sex"], **models).effect().method
    'AIPW'
    """
    problem = Problem(data, outcome, treatment, covariates, estimand, design, folds, treated, seed)
    initial, weighting = _both_models(
        problem, outcome_model, treatment_model, missing_model, bounds
    )
    corrections = _corrections(problem, weighting, initial)
    means = problem.share @ initial + corrections.sum(axis=0)
    influence = corrections + problem.share[:, None] * (initial - means)
    return finish(problem, "AIPW", means, problem.covariance(influence), influence, weighting)


def gcomp(
    data: pd.DataFrame,
    outcome: str,
    treatment: str,
    covariates: Names,
    *,
    estimand: str = "ate",
    outcome_model: Any = None,
    design: Design | None = None,
    folds: int | None = None,
    bootstrap: int = 100,
    treated: Any = None,
    seed: int = 0,
) -> Fit:
    """Estimate an effect by g-computation: predict everyone under each treatment, and average.

    With a formula, the standard error is the sandwich of the model and the average together.
    With a learner there is no formula, so the model is refitted on `bootstrap` resamples. That
    interval misses a learner's smoothing bias, which `tmle` removes. Other arguments are as there.

    Examples
    --------
    >>> fit = dm.gcomp(dm.datasets.nhefs(), "wt82_71", "qsmk", ["age"], outcome_model="qsmk * age")
    >>> round(fit.effect().estimate, 1)
    3.1
    """
    check_count("bootstrap", bootstrap, 20)
    problem = Problem(data, outcome, treatment, covariates, estimand, design, folds, treated, seed)
    problem.settle_folds(outcome_model)
    model = problem.fit("outcome", outcome_model)
    observed, flipped = model.versions
    if isinstance(outcome_model, str) and np.array_equal(observed, flipped):
        raise ValueError(
            f"The outcome_model {outcome_model!r} leaves out the treatment {treatment!r}."
        )
    if observed.shape[1] <= MAX_COLUMNS:
        signed = np.where(problem.treated, problem.share, -problem.share)
        contrast = signed @ observed - signed @ flipped
        check_identified(
            observed,
            problem.known * 1.0,
            contrast,
            problem.treated,
            problem.rows,
            problem.described,
        )
    predictions = problem.by_arm(model)
    means = problem.share @ predictions
    if model.glm is None:
        from .bootstrap import bootstrap_covariance

        note = f"The interval, from {bootstrap} bootstrap refits, ignores the learner's own bias."
        return finish(
            problem,
            "g-computation",
            means,
            bootstrap_covariance(problem, model, bootstrap),
            notes=(note,),
        )
    own = np.column_stack([~problem.treated, problem.treated])
    influence = model.influence([problem.share[:, None] * own, problem.share[:, None] * ~own])
    influence += problem.share[:, None] * (predictions - means)
    return finish(problem, "g-computation", means, _sandwich(problem, influence), influence)


def ipw(
    data: pd.DataFrame,
    outcome: str,
    treatment: str,
    covariates: Names,
    *,
    estimand: str = "ate",
    treatment_model: Any = None,
    missing_model: Any = None,
    design: Design | None = None,
    folds: int | None = None,
    bounds: float | tuple[float, float] | None = None,
    normalise: bool = True,
    known_scores: bool = False,
    treated: Any = None,
    seed: int = 0,
) -> Fit:
    """Estimate an effect by inverse probability weighting.

    Parameters
    ----------
    normalise
        Divide by each arm's total weight (Hajek's estimator), or else by the number of rows
        (Horvitz and Thompson's).
    known_scores
        Whether the standard error treats the scores as known. By default it allows for the
        fitting of formulas; the scores of a learner are always treated as known.
        Other arguments are as in `tmle`.

    Examples
    --------
    >>> fit = dm.ipw(dm.datasets.nhefs(), "death", "qsmk", ["age"], treatment_model="age")
    >>> fit.positivity()["rows"].tolist()
    [428, 1201]
    """
    problem = Problem(data, outcome, treatment, covariates, estimand, design, folds, treated, seed)
    problem.settle_folds(treatment_model, "" if problem.known.all() else missing_model)
    weighting = Weighting.fit(problem, treatment_model, missing_model, bounds)
    weights = problem.weights[:, None] * problem.arms * weighting.clever
    weights /= weights.sum(axis=0) if normalise else problem.total
    y = np.nan_to_num(problem.y)
    means = y @ weights
    terms = weights * (y[:, None] - (means if normalise else 0))
    influence = terms if normalise else terms - problem.share[:, None] * means
    if not known_scores and problem.folds == 1 and all(m.glm for m in problem.models.values()):
        influence = influence + weighting.estimation_influence(problem, terms)
    covariance = _sandwich(problem, influence) if normalise else problem.covariance(influence)
    return finish(problem, "IPW", means, covariance, influence, weighting)


def _both_models(
    problem: Problem, outcome_model: Any, treatment_model: Any, missing_model: Any, bounds: Any
) -> tuple[np.ndarray, Weighting]:
    problem.settle_folds(
        outcome_model, treatment_model, "" if problem.known.all() else missing_model
    )
    jobs: list[Any] = [
        partial(Weighting.fit, problem, treatment_model, missing_model, bounds),
        partial(problem.fit, "outcome", outcome_model),
    ]
    # Cross-fitting spreads its folds over the threads. Without it, spread the two models.
    side_by_side = problem.folds == 1 and len(problem.y) > 20_000
    weighting, outcome = in_threads(call, jobs) if side_by_side else [job() for job in jobs]
    return problem.by_arm(outcome), weighting


def _corrections(problem: Problem, weighting: Weighting, predictions: np.ndarray) -> np.ndarray:
    """Return each row's weighted residual, as its share of the mean of its own arm."""
    residuals = np.where(problem.arms, problem.y[:, None] - predictions, 0)
    return residuals * weighting.clever * (problem.weights / problem.total)[:, None]


def _sandwich(problem: Problem, influence: np.ndarray) -> np.ndarray:
    """The usual sandwich divides by n, where a survey variance divides by n - 1."""
    return problem.covariance(influence) * (1 if problem.design else 1 - 1 / len(influence))
