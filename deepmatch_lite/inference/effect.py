"""An estimated effect, made by contrasting the two arms' mean outcomes."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import pandas as pd

from ..core.checks import check_choice
from ..core.display import Summarised
from .sensitivity import EValue, e_value

MEASURES = ("difference", "risk_ratio", "odds_ratio")
Z95 = NormalDist().inv_cdf(0.975)


@dataclass(frozen=True, repr=False)
class Effect(Summarised):
    """An effect with its 95% normal interval.

    Attributes
    ----------
    estimate : float
        The effect.
    se : float
        Its standard error, which for a ratio is on the log scale.
    measure : str
        ``"difference"``, ``"risk_ratio"`` or ``"odds_ratio"``.
    estimand : str
        ``"ate"`` or ``"att"``.
    method : str
        How it was estimated.
    mean_treated : float
        The estimated mean outcome with treatment.
    mean_control : float
        The same without treatment.
    outcome_sd : float or None
        The standard deviation of an outcome that is not 0/1.
    notes : tuple of str
        What a reader of the estimate must know, such as who was left out.

    Examples
    --------
    >>> m = dm.match(dm.datasets.nhefs(), "qsmk", ["age", "sex", "smokeyrs"])
    >>> effect = m.effect("death", "risk_ratio")
    >>> effect.ci[0] < effect.estimate < effect.ci[1]
    True
    """

    estimate: float
    se: float
    measure: str
    estimand: str
    method: str
    mean_treated: float
    mean_control: float
    outcome_sd: float | None = None
    notes: tuple[str, ...] = ()

    @property
    def ci(self) -> tuple[float, float]:
        """The 95% confidence interval."""
        margin = Z95 * self.se
        if self.measure == "difference":
            return self.estimate - margin, self.estimate + margin
        return self.estimate * math.exp(-margin), self.estimate * math.exp(margin)

    @property
    def p_value(self) -> float:
        """The two-sided p-value for no effect."""
        distance = self.estimate if self.measure == "difference" else math.log(self.estimate)
        if self.se == 0:
            return float(distance == 0)
        return math.erfc(abs(distance) / self.se / math.sqrt(2))

    def e_value(self, ci: bool = False) -> float:
        """Return the E-value of the estimate or, with ``ci=True``, of its limit nearer the null.

        A difference in a continuous outcome is first turned into an approximate risk ratio,
        exp(0.91 d) for a difference of d standard deviations, as in R's EValue package.
        """
        values = self._e_values()
        return values.ci if ci else values.estimate

    def _e_values(self) -> EValue:
        if self.outcome_sd is not None:
            if self.measure != "difference":
                raise ValueError("For a continuous outcome, ask the difference for its E-value.")
            centre, margin = 0.91 * self.estimate, 1.78 * self.se
            low, ratio, high = np.exp((centre + np.array([-1, 0, 1]) * margin) / self.outcome_sd)
            return e_value(float(ratio), (float(low), float(high)))
        if self.measure == "difference":
            raise ValueError("For a binary outcome, ask the 'risk_ratio' for its E-value.")
        rare = max(self.mean_treated, self.mean_control) < 0.15
        return e_value(self.estimate, self.ci, self.measure, rare=rare)

    def tidy(self) -> pd.DataFrame:
        """Return the effect as a table of one row."""
        names = ["method", "estimand", "measure", "estimate", "se"]
        row = {name: getattr(self, name) for name in names}
        row |= {"ci_low": self.ci[0], "ci_high": self.ci[1], "p_value": self.p_value}
        return pd.DataFrame([row])

    def _summary(self) -> tuple[str, dict[str, str], tuple[str, ...]]:
        def text(value: float) -> str:
            return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"

        facts = {
            self.measure.replace("_", " ").capitalize(): text(self.estimate),
            "95% interval": " to ".join(map(text, self.ci)),
            "p-value": "< 0.001" if self.p_value < 0.001 else f"{self.p_value:.3f}",
            "Mean with treatment": text(self.mean_treated),
            "Mean without": text(self.mean_control),
        }
        return f"{self.estimand.upper()} by {self.method}", facts, self.notes


@dataclass(frozen=True, eq=False)
class ArmMeans:
    """The estimated mean outcomes (control, treated) and their covariance, ready to contrast.

    `observed` holds each arm's recorded outcomes, which show an arm with no events even where a
    model gives it a small risk. `difference_factor` multiplies the variance of the difference
    alone: it is linear regression's correction for degrees of freedom.
    """

    outcome: str
    means: np.ndarray
    covariance: np.ndarray
    observed: tuple[np.ndarray, np.ndarray]
    binary: bool
    difference_factor: float = 1.0

    @property
    def uniform(self) -> np.ndarray:
        """Whether each arm of a 0/1 outcome has no events, or nothing else."""
        return np.array([self.binary and np.ptp(arm) == 0 for arm in self.observed])

    def contrast(
        self, measure: str, estimand: str, method: str, notes: tuple[str, ...] = ()
    ) -> Effect:
        """Return the effect on one scale, with its standard error by the delta method."""
        check_choice("measure", measure, MEASURES)
        means = self.means
        if measure == "difference":
            estimate, slopes = means[1] - means[0], np.full(2, self.difference_factor**0.5)
        elif measure == "risk_ratio":
            self._check_ratio(measure, upper=np.inf)
            estimate, slopes = means[1] / means[0], 1 / means
        else:
            self._check_ratio(measure, upper=1)
            odds = means / (1 - means)
            estimate, slopes = odds[1] / odds[0], 1 / (means * (1 - means))
        gradient = slopes * [-1, 1]
        # An arm with no events shows no variance, yet its risk is not known to be 0. Give it that
        # of one more event and one more non-event.
        sizes = np.array([len(arm) + 2 for arm in self.observed])
        covariance = self.covariance + np.diag(
            self.uniform * (sizes - 1) / sizes.astype(float) ** 3
        )
        if (
            self.binary
            and (fewest := min(min(arm.sum(), len(arm) - arm.sum()) for arm in self.observed)) < 5
        ):
            notes += (
                f"One arm has only {fewest:.0f} events, or non-events, so the interval is rough.",
            )
        se = math.sqrt(max(gradient @ covariance @ gradient, 0))
        control, treated = means.tolist()
        spread = None if self.binary else float(np.concatenate(self.observed).std(ddof=1))
        return Effect(
            float(estimate), se, measure, estimand, method, treated, control, spread, notes
        )

    def _check_ratio(self, measure: str, upper: float) -> None:
        # A ratio of means makes sense for an amount, but not for yes and no coded as 1 and 2.
        if not self.binary and (
            measure == "odds_ratio" or len(np.unique(np.concatenate(self.observed))) == 2
        ):
            raise ValueError(f"The {measure} needs a 0/1 outcome, and {self.outcome!r} is not one.")
        for arm, observed, mean in zip(
            ("control", "treated"), self.observed, self.means, strict=True
        ):
            if not observed.any():
                cause = "has no events"
            elif np.all(observed == upper):
                cause = "has only events"
            elif not 0 < mean < upper:
                cause = f"has an estimated mean of {mean:.3g}"
            else:
                continue
            raise ValueError(
                f"The {measure} is undefined: {self.outcome!r} {cause} in the {arm} arm. "
                "Use measure='difference'."
            )
