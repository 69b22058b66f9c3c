"""Inverse probability weights: the scores, their bounds, and their effect on a variance."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ..core.positivity import check_overlap
from .problem import Problem


@dataclass(frozen=True, eq=False)
class Weighting:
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
    ) -> "Weighting":
        """Fit the treatment model and, if any outcome is unknown, the model of being known."""
        floors = _floors(bounds, problem.arms)
        propensity = problem.fit("treatment", treatment_model).predictions[0]
        both_ways = problem.estimand == "ate"
        check_overlap(propensity, problem.treated, problem.rows, problem.described, both_ways)
        recorded = np.ones((len(propensity), 2))
        if not problem.known.all():
            recorded = problem.by_arm(problem.fit("missing", missing_model))
        raw = np.column_stack([1 - propensity, propensity]) * recorded
        chance = np.maximum(raw, floors)
        if problem.estimand == "ate":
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

    def estimation_influence(self, problem: Problem, terms: np.ndarray) -> np.ndarray:
        """Return the influence that fitting the GLMs has on sums of weighted `terms`."""
        free, score = terms * ~self.truncated, np.clip(self.propensity, 1e-12, 1 - 1e-12)
        by_score = free * np.column_stack([1 / (1 - score), -1 / score])
        if problem.estimand == "att":
            by_score = np.column_stack([by_score[:, 0] + terms[:, 0] / score, np.zeros(len(score))])
        influence = problem.models["treatment"].influence([by_score])
        if missing := problem.models.get("missing"):
            influence += missing.influence(
                [-free / np.maximum(missing.predictions[0], 1e-12)[:, None]]
            )
        return influence


def _floors(bounds: Any, arms: np.ndarray) -> tuple[float, float]:
    """Return the least chance allowed for (control, treated)."""
    if bounds is None:
        # R tmle's bound can exceed a rare arm's typical score, and would then erase its weights.
        counts = np.array([np.count_nonzero(arm) for arm in arms.T])
        floors = np.minimum(
            5 / np.sqrt(counts.sum()) / np.log(counts.sum()), counts / len(arms) / 5
        )
        return float(floors[0]), float(floors[1])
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
