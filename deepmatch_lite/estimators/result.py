"""The result of g-computation, weighting, AIPW or TMLE."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core.display import Summarised
from ..inference.effect import MEASURES, ArmMeans, Effect
from .problem import Problem
from .weighting import Weighting


@dataclass(frozen=True, eq=False, repr=False)
class Fit(Summarised):
    """A fitted estimator, from which effects on any scale are read.

    Attributes
    ----------
    method : str
        The estimator's name.
    estimand : str
        ``"ate"`` or ``"att"``.
    predictions : DataFrame
        A row per row of the domain, with those of these columns that the method has.
        `initial_control` and `initial_treated` are the outcome model's predictions, and
        `targeted_control` and `targeted_treated` TMLE's update of them. `score_control` and
        `score_treated` are the chances of being in that arm with a known outcome, after bounding:
        the scores that were used. `truncated` marks the rows where a bound applied, and `weight`
        is the inverse probability weight. `influence` is the influence curve of the difference,
        on the outcome's scale.
    epsilon : tuple of float, or None
        TMLE's fluctuation for (control, treated).
    folds : int
        The number of cross-fitting folds, or 1 for none.
    risks : dict of DataFrame
        For each Super Learner, by role, its table of cross-validated risks and weights.
    notes : tuple of str
        What a reader of the estimate must know.

    Examples
    --------
    >>> models = {"outcome_model": "qsmk + age + sex", "treatment_model": "age + sex"}
    >>> fit = dm.tmle(dm.datasets.nhefs(), "death", "qsmk", ["age", "sex"], **models)
    >>> fit.tidy()["measure"].tolist()
    ['difference', 'risk_ratio', 'odds_ratio']
    """

    method: str
    estimand: str
    predictions: pd.DataFrame
    epsilon: tuple[float, float] | None
    folds: int
    risks: dict[str, pd.DataFrame]
    notes: tuple[str, ...]
    _means: ArmMeans
    _treated: np.ndarray

    def effect(self, measure: str = "difference") -> Effect:
        """Return the ``"difference"``, ``"risk_ratio"`` or ``"odds_ratio"``."""
        return self._means.contrast(measure, self.estimand, self.method, self.notes)

    def tidy(self) -> pd.DataFrame:
        """Return a row for the difference and, for a 0/1 outcome, each ratio that is defined."""
        means = self._means
        ratios = (
            means.binary
            and not means.uniform.any()
            and np.all((means.means > 0) & (means.means < 1))
        )
        return pd.concat(
            [self.effect(m).tidy() for m in MEASURES[: 3 if ratios else 1]], ignore_index=True
        )

    def positivity(self) -> pd.DataFrame:
        """Return, by arm, how extreme the weights are: few effective rows warn of poor overlap."""
        if "weight" not in self.predictions:
            raise ValueError(
                "G-computation has no weights; check positivity with dm.ipw or dm.tmle."
            )
        rows = {}
        for arm, mask in {"treated": self._treated, "control": ~self._treated}.items():
            part = self.predictions[mask]
            weights = part["weight"].to_numpy()
            rows[arm] = {
                "rows": len(part),
                "effective": weights.sum() ** 2 / (weights @ weights),
                "least_score": part[f"score_{arm}"].min(),
                "largest_weight": weights.max(),
                "truncated": part["truncated"].sum(),
            }
        return pd.DataFrame.from_dict(rows, "index")

    def _summary(self) -> tuple[str, dict[str, str], tuple[str, ...]]:
        title, facts, notes = self.effect()._summary()
        facts["Rows"] = f"{len(self._treated):,}, of which {self._treated.sum():,} treated"
        facts["Cross-fitting"] = f"{self.folds} folds" if self.folds > 1 else "none"
        return title, facts, notes


def finish(
    problem: Problem,
    method: str,
    means: np.ndarray,
    covariance: np.ndarray,
    influence: np.ndarray | None = None,
    weighting: Weighting | None = None,
    targeted: np.ndarray | None = None,
    epsilon: tuple[float, float] | None = None,
    notes: tuple[str, ...] = (),
) -> Fit:
    """Gather an estimator's numbers into its result."""
    pairs = {
        "initial": problem.by_arm(problem.models["outcome"])
        if "outcome" in problem.models
        else None,
        "targeted": targeted,
        "score": weighting.chance if weighting else None,
    }
    columns = {
        f"{name}_{arm}": pair[:, k]
        for name, pair in pairs.items()
        if pair is not None
        for k, arm in enumerate(("control", "treated"))
    }
    if weighting:
        columns["truncated"] = weighting.truncated[:, 0] | weighting.truncated[:, 1]
        columns["weight"] = problem.weights * problem.known * problem.swap(weighting.clever)[:, 0]
        if count := columns["truncated"].sum():
            floors = " and ".join(dict.fromkeys(f"{floor:.3g}" for floor in weighting.floors))
            notes += (
                f"The scores of {count:,} of {len(problem.y):,} rows were truncated at {floors}.",
            )
    if influence is not None:
        columns["influence"] = (influence[:, 1] - influence[:, 0]) * len(influence)
    if unknown := np.count_nonzero(~problem.known):
        notes += (f"The outcome is unknown in {unknown:,} rows, and taken as missing at random.",)
    learners = {
        role: m.learner for role, m in problem.models.items() if hasattr(m.learner, "risks_")
    }
    notes += tuple(dict.fromkeys(note for learner in learners.values() for note in learner.notes_))

    observed = problem.y[problem.arms[:, 0]], problem.y[problem.arms[:, 1]]
    return Fit(
        method,
        problem.estimand,
        pd.DataFrame(columns, problem.rows.index, copy=False),
        epsilon,
        problem.folds or 1,
        {role: learner.risks_ for role, learner in learners.items()},
        notes,
        ArmMeans(problem.outcome, means, covariance, observed, problem.binary),
        problem.treated,
    )
