"""Matching and TMLE for a reader's table, by methods that suit its size."""

import warnings
from dataclasses import replace
from typing import Any

from sklearn.compose import ColumnTransformer
from sklearn.model_selection import KFold
from sklearn.preprocessing import TargetEncoder
from threadpoolctl import threadpool_limits

from .. import __version__
from ..estimators.api import tmle
from ..estimators.result import Fit
from ..estimators.super_learner import SuperLearner
from ..inference.effect import Effect
from ..matching.match import match
from ..matching.result import Match
from .columns import is_numeric
from .roles import PreparedTable

LARGE_ROWS = 150_000


def match_study(study: PreparedTable, seed: int = 0) -> tuple[Match, str]:
    """Give every treated row a control, without the outcome, and say how in a sentence.

    Examples
    --------
    >>> from deepmatch_lite.report import prepare
    >>> table = dm.datasets.nhefs().eval("smokes = 1 - qsmk")
    >>> matched, how = match_study(prepare(table, "smokes", "death", "age,sex"))
    >>> matched.replace, len(matched.unmatched)
    (True, 0)
    """
    options: dict[str, Any] = {"method": "balanced", "design": study.design, "seed": seed}
    matched = match(study.data, study.treatment, study.covariates, **options)
    reuse = "without replacement"
    if matched.replace:
        reuse = "with replacement, since distinct controls would have left a gap between the arms"
    return matched, f"Treated rows were matched 1:1 by balanced matching, {reuse}."


def fit_tmle(study: PreparedTable, seed: int = 0) -> Fit:
    """Estimate the effect on the treated by TMLE.

    Memory sets the terms for a large table: two folds, one thread, since each holds its own copies
    of the rows, and one column for a categorical covariate in place of an indicator for each level.
    """
    data, roles = study.data, (study.outcome, study.treatment)
    settings: dict[str, Any] = {"estimand": "att", "design": study.design, "seed": seed}
    if len(data) <= LARGE_ROWS:
        return tmle(data, *roles, study.covariates, **settings)
    labels = list(data[study.covariates].select_dtypes("category"))
    others = [name for name in study.covariates if name not in labels]
    # Lists of codes make the whole matrix sparse, and then indicators cost little.
    labels = labels if all(is_numeric(data[name]) for name in others) else []
    if labels:
        data = data.assign(**{name: data[name].cat.codes for name in labels})
        learner = _target_encoding_learner(len(labels), seed)
        settings |= dict.fromkeys(["outcome_model", "treatment_model", "missing_model"], learner)
    with threadpool_limits(1):
        fit = tmle(
            data, *roles, others + labels if labels else study.covariates, folds=2, **settings
        )
    note = "To save memory, categories were target encoded, within each training fold."
    return replace(fit, notes=fit.notes + (note,) * bool(labels))


def _target_encoding_learner(columns: int, seed: int) -> SuperLearner:
    """Return the default learners, which see each level of the last `columns` as its mean target.

    The means are a step of each learner, so a held-out row plays no part in them.
    """
    encoder = TargetEncoder(target_type="continuous")
    if encoder.get_params().get("random_state", seed) is not None:  # scikit-learn 1.9 and later
        encoder.set_params(cv=KFold(shuffle=True, random_state=seed))
    last = list(range(-columns, 0))
    step = ColumnTransformer([("categories", encoder, last)], remainder="passthrough")
    return SuperLearner(screeners={"target encoded": step}, seed=seed)


def estimates(study: PreparedTable, matched: Match, fit: Fit) -> dict[str, dict[str, Effect]]:
    """Return the effects by measure and method: a difference and, where defined, a risk ratio."""

    def both(measure: str) -> dict[str, Effect]:
        return {
            "Balanced matching": matched.effect(study.outcome, measure, missing="drop"),
            "TMLE": fit.effect(measure),
        }

    effects = {"difference": both("difference")}
    if study.binary:
        try:
            effects["risk_ratio"] = both("risk_ratio")
        except ValueError as error:
            warnings.warn(f"Only the difference is reported. {error}", stacklevel=2)
    return effects


def methods(
    study: PreparedTable, matched: Match, how: str, fit: Fit, confirmed: bool, seed: int
) -> str:
    """Return a methods paragraph that describes what was done."""
    uses, sizes = study.columns["Use"], matched.tidy()
    used = study.columns[uses.str.startswith("adjusted for")]
    parts = [
        f"We estimated the average effect of {study.treatment} on {study.outcome} among the "
        f"treated, from {sizes.loc['treated', 'all']:,} treated rows and "
        f"{sizes.loc['control', 'all']:,} controls. We adjusted for {', '.join(used.index)}.",
        "All were recorded before treatment."
        if confirmed
        else "[UNCONFIRMED: nobody has checked that these were recorded before treatment.]",
    ]
    if gaps := list(used.index[used["Missing"] > 0]):
        parts.append(
            f"Missing values of {', '.join(gaps)} were marked by an indicator, and missing "
            "numbers were set to the median."
        )
    parts += [
        how,
        "The largest absolute standardised mean difference after matching was "
        f"{matched.balance()['smd_after'].abs().max():.2f}. We estimated the same effect by "
        f"targeted maximum likelihood (TMLE), cross-fitted in {fit.folds} folds, with Super "
        f"Learners ({'; '.join(fit.risks['outcome'].index)}).",
        *(note for note in fit.notes if "default library" not in note),
    ]
    if study.data[study.outcome].isna().any():
        parts.append("The matched estimate leaves out pairs with an unknown outcome.")
    if study.design:
        roles = (f"{role} {name}" for role, name in vars(study.design).items() if name in uses)
        parts.append(f"Both analyses allow for the survey design ({', '.join(roles)}).")
    parts.append(
        "Intervals are 95% t intervals, with variances corrected for small samples, and E-values "
        "measure sensitivity to unrecorded confounding. "
        f"We used deepmatch-lite {__version__}, with seed {seed}."
    )
    return " ".join(parts)
