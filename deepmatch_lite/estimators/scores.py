"""Inverse probability weights: the scores, their bounds, and their effect on a variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.positivity import PositivityError, check_overlap, name_separating
from .problem import Problem

#: The largest share of rows whose score may be below the default bound, for learners.
_MOST_TRUNCATED = 0.4


@dataclass(frozen=True, eq=False)
class Scores:
    """Arrays with a row per unit and the columns (control, treated).

    `chance` is the probability of being in that arm with a known outcome, after bounding, and
    `clever` the weight that a unit would have there: the clever covariate of TMLE.
    """

    propensity: np.ndarray
    chance: np.ndarray
    clever: np.ndarray
    truncated: np.ndarray
    floors: tuple[float, float]

    @classmethod
    def fit(
        cls, problem: Problem, treatment_model: Any, missing_model: Any, bounds: Any
    ) -> "Scores":
        """Fit the treatment model and, if any outcome is unknown, the model of being known."""
        floors = _floors(bounds, problem.arms)
        propensity = problem.fit("treatment", treatment_model).predictions[0]
        cohort = problem.cohort
        check_overlap(propensity, cohort.treated, cohort.data, cohort.covariates, problem.estimand)
        recorded = np.ones((len(propensity), 2), order="F")
        if not problem.known.all():
            recorded = problem.by_arm(problem.fit("missing", missing_model))
        raw = np.array([1 - propensity, propensity]).T * recorded
        chance = np.maximum(raw, floors)
        if problem.estimand == "ate":
            if bounds is None and problem.models["treatment"].learner is not None:
                _check_counterparts(problem, raw < chance)
            return cls(propensity, chance, 1 / chance, raw < chance, floors)
        # The treated stand for themselves, so only their chance of a known outcome needs a floor.
        bounded = np.maximum(recorded[:, 1], floors[1])
        chance[:, 1] = propensity * bounded
        clever = np.column_stack([propensity / chance[:, 0], 1 / bounded])
        return cls(
            propensity,
            chance,
            clever,
            np.column_stack([raw[:, 0] < floors[0], recorded[:, 1] < bounded]),
            floors,
        )

    def influence(self, problem: Problem, terms: np.ndarray) -> np.ndarray:
        """Return the influence that fitting the GLMs has on sums of weighted `terms`."""
        free, score = terms * ~self.truncated, self.propensity
        by_logit = free * np.column_stack([score, score - 1])
        if problem.estimand == "att":
            by_logit += terms * [1, 0] * (1 - score[:, None])
            by_logit[:, 1] = 0
        influence = problem.models["treatment"].influence([by_logit])
        if missing := problem.models.get("missing"):
            influence += missing.influence([free * (missing.predictions[0, :, None] - 1)])
        return influence


def _check_counterparts(problem: Problem, truncated: np.ndarray) -> None:
    """Refuse the ATE where learners would have to make up too many of the outcomes."""
    shares = np.average(truncated, axis=0, weights=problem.weights)
    if shares.max() > _MOST_TRUNCATED:
        arm = ("control", "treated")[k := shares.argmax()]
        unlikely, cohort = truncated[:, k], problem.cohort
        cause = name_separating(cohort.data, cohort.covariates, unlikely, ~unlikely)
        raise PositivityError(
            f"Positivity fails for the ATE: {shares.max():.0%} of the rows had next to no chance "
            f"of being in the {arm} arm with a known outcome, chiefly because of {cause}, so their "
            "outcomes there would be the learners' guesses. Ask for the effect in a population "
            "with overlap: estimand='att', or dm.weight(method='overlap')."
        )


def default_floors(arms: np.ndarray) -> tuple[float, float]:
    """Return the default least chance for (control, treated), given a column that marks each."""
    # R tmle's bound can exceed a rare arm's typical score, and would then erase its weights.
    counts = np.array([np.count_nonzero(arm) for arm in arms.T])
    floors = np.minimum(5 / np.sqrt(counts.sum()) / np.log(counts.sum()), counts / len(arms) / 5)
    return float(floors[0]), float(floors[1])


def _floors(bounds: Any, arms: np.ndarray) -> tuple[float, float]:
    """Return the least chance allowed for (control, treated)."""
    if bounds is None:
        return default_floors(arms)
    try:
        low, high = (bounds, 1 - float(bounds)) if np.ndim(bounds) == 0 else bounds
        if 0 <= low < high <= 1:
            return max(1 - high, 1e-12), max(low, 1e-12)
    except (TypeError, ValueError):
        pass
    raise ValueError(
        "bounds must be a number from 0 to below 0.5, or a pair (low, high) with "
        f"0 <= low < high <= 1; got {bounds!r}."
    )
