"""How alike two arms are, before and after weighting or matching."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ..core.checks import Names, check_choice, given_points
from ..core.encoding import Encoded, column_labels
from .cohort import Cohort
from .design import Design

#: By convention, a covariate is balanced when its standardised difference is at most this.
BALANCED = 0.1


def balance(
    data: pd.DataFrame,
    treatment: str,
    covariates: Names,
    weights: Any = None,
    *,
    levels: bool = False,
    estimand: str = "att",
    design: Design | None = None,
    treated: Any = None,
) -> pd.DataFrame:
    """Compare the arms on each covariate, before and after applying any weights.

    Parameters
    ----------
    weights
        A weight per row, from matching or weighting. Without them, "after" equals "before".
        Under a `design` they must already hold the sampling weights, as an adjustment's do.
    levels
        Whether each category or code gets a row. By default a covariate has one row, which
        shows its worst level.
    estimand
        Sets the SD that a difference is divided by: the treated arm's for ``"att"``, the
        controls' for ``"atc"``, and the pooled SD for ``"ate"`` and ``"ato"``.
    design
        A survey design. "Before" then describes its domain, with the sampling weights.

    Returns
    -------
    DataFrame
        `smd_before` and `smd_after` are treated minus control means over that SD before
        adjustment, or over the whole table's where it is 0. The other columns
        describe the weighted arms. `variance_ratio` is treated over control, for numeric
        covariates with more than two values. `ks` is the widest gap between the distribution
        functions. `p_value` is the DeepMatch paper's criterion: Welch's t-test for a numeric
        covariate and chi-square for a binary or categorical one, on effective sample sizes; for
        a list of codes it is the least p-value of any code, with Bonferroni's correction.

    Examples
    --------
    >>> table = dm.balance(dm.datasets.nhefs(), "qsmk", ["age", "education"])
    >>> round(float(table.loc["age", "smd_before"]), 2)
    0.3
    """
    check_choice("estimand", estimand, ["att", "atc", "ate", "ato"])
    cohort = Cohort.read(data, treatment, covariates, treated, design)
    values = cohort.sample.weights if weights is None else given_points(weights, data, "weights")
    if values.size != len(data) or values.min() < 0:
        raise ValueError("weights must be one number of 0 or more for each row.")
    comparison = Comparison(cohort.encoded, cohort.treated, cohort.weights, estimand)
    return comparison.table(values.ravel()[cohort.sample.domain].astype(float), levels)


@dataclass(frozen=True, eq=False)
class ArmSummary:
    """The weighted mean and variance of each encoded column, and the effective sample size."""

    mean: np.ndarray
    variance: np.ndarray
    size: float


class Comparison:
    """Two arms' covariates, ready to be compared under many sets of weights.

    `weights` are those before adjustment: the sampling weights.
    """

    def __init__(
        self,
        encoded: Encoded,
        treated: np.ndarray,
        weights: np.ndarray | None = None,
        estimand: str = "att",
    ) -> None:
        if not encoded.covariates:
            raise ValueError("covariates is empty; name the columns to compare.")
        self.encoded, self.treated = encoded, treated
        owners, self.labels = zip(*column_labels(encoded.covariates), strict=True)
        place = {covariate.name: k for k, covariate in enumerate(encoded.covariates)}
        self.owner = np.array([place[covariate.name] for covariate in owners])
        self.kind = np.array([covariate.kind for covariate in owners])
        self.low, self.high = np.zeros(len(owners)), np.ones(len(owners))
        self.two_valued = np.ones(len(owners), dtype=bool)
        for k, values in enumerate(encoded.numeric.T):
            self.low[k], self.high[k] = low, high = values.min(), values.max()
            self.two_valued[k] = np.all((values == low) | (values == high))
        weights = np.ones(len(treated)) if weights is None else weights
        self.before = self.arms(weights)
        one, zero = self.before
        share, gap = weights @ treated / weights.sum(), one.mean - zero.mean
        overall = share * one.variance + (1 - share) * (zero.variance + share * gap**2)
        pooled = (one.variance + zero.variance) / 2
        variance = {"att": one.variance, "atc": zero.variance}.get(estimand, pooled)
        varies = variance > 1e-12 * overall
        self.scale = np.sqrt(np.where(varies, variance, np.where(overall > 0, overall, 1)))

    def arms(self, weights: np.ndarray) -> tuple[ArmSummary, ArmSummary]:
        """Summarise the treated, then the controls."""
        return self.arm(weights * self.treated), self.arm(weights * ~self.treated)

    def arm(self, weights: np.ndarray) -> ArmSummary:
        """Summarise the rows of positive weight."""
        rows = np.flatnonzero(weights)
        if not len(rows):
            raise ValueError("An arm has no row of positive weight, so balance is undefined.")
        share = weights[rows] / weights[rows].sum()
        mean, variance = np.zeros((2, len(self.labels)))
        for k, column in enumerate(self.encoded.numeric.T):
            values = column[rows] - self.low[k]  # exact zeros for a constant
            mean[k] = share @ values
            values -= mean[k]
            variance[k] = share @ (values * values) / max(1 - share @ share, 1e-12)
        for start in range(0, len(rows), 8192):
            part = slice(start, start + 8192)
            mean[self.encoded.numeric.shape[1] :] += (
                share[part] @ self.encoded.indicators[rows[part]]
            )
        indicators = mean[self.encoded.numeric.shape[1] :]
        indicators[indicators > 1 - 1e-12] = 1  # or rounding would give a constant some spread
        bernoulli = np.maximum(mean * (self.high - self.low - mean), 0)
        variance = np.where(self.two_valued, bernoulli, variance)
        return ArmSummary(mean + self.low, variance, 1 / (share @ share))

    def smd(self, one: ArmSummary, zero: ArmSummary) -> np.ndarray:
        """Return each encoded column's standardised mean difference."""
        return (one.mean - zero.mean) / self.scale

    def imbalance_notes(self, weights: np.ndarray) -> tuple[str, ...]:
        """Return a note that names the covariates which these weights leave unbalanced, if any."""
        gaps = pd.Series(self.smd(*self.arms(weights)), self.labels).abs()
        gaps = gaps[gaps > BALANCED].sort_values(ascending=False)
        if gaps.empty:
            return ()
        worst = ", ".join(f"{label} ({gap:.2f})" for label, gap in gaps.head(5).items())
        return (
            f"Balance was not reached: the standardised difference is over {BALANCED} for "
            f"{len(gaps):,} of {len(self.labels):,} covariates and levels, most for {worst}.",
        )

    def variance_ratio(self, one: ArmSummary, zero: ArmSummary) -> np.ndarray:
        """Return each encoded column's variance ratio, or NaN where its mean fixes its variance."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return np.where(self.two_valued, np.nan, one.variance / zero.variance)

    def p_values(self, one: ArmSummary, zero: ArmSummary) -> np.ndarray:
        """Return, for each encoded column, the p-value of the covariate that it belongs to."""
        gap, total = one.mean - zero.mean, one.size + zero.size
        pooled = (one.size * one.mean + zero.size * zero.mean) / total - self.low
        signal = gap**2 * one.size * zero.size / total
        errors = one.variance / one.size, zero.variance / zero.size
        with np.errstate(divide="ignore", invalid="ignore"):
            freedom = sum(errors) ** 2 / (
                errors[0] ** 2 / (one.size - 1) + errors[1] ** 2 / (zero.size - 1)
            )
            welch = 2 * special.stdtr(freedom, -np.abs(gap) / np.sqrt(sum(errors)))
            binary = special.chdtrc(1, signal / (pooled * (self.high - self.low - pooled)))
            parts = np.where(pooled > 0, signal / pooled, 0)
        single = np.where(
            np.abs(gap) <= 1e-12 * self.scale, 1, np.where(self.two_valued, binary, welch)
        )
        seen = np.bincount(self.owner, pooled > 0)[self.owner]
        pearson = special.chdtrc(
            np.maximum(seen - 1, 1), np.bincount(self.owner, parts)[self.owner]
        )
        least = np.ones(self.owner.max() + 1)
        np.fmin.at(least, self.owner, single)
        bonferroni = np.minimum(least[self.owner] * np.maximum(seen, 1), 1)
        return np.select(
            [self.kind == "numeric", self.kind == "codes"], [single, bonferroni], pearson
        )

    def table(self, weights: np.ndarray, levels: bool) -> pd.DataFrame:
        """Return the balance table."""
        one, zero = self.arms(weights)
        ks = np.abs(one.mean - zero.mean) / np.where(self.high > self.low, self.high - self.low, 1)
        rows = np.flatnonzero(weights)
        mass = weights[rows] * np.where(
            self.treated[rows], 1 / (weights @ self.treated), -1 / (weights @ ~self.treated)
        )
        for k in np.flatnonzero(~self.two_valued):
            values = self.encoded.numeric[:, k][rows]
            order = np.argsort(values)
            ks[k] = np.abs(np.cumsum(mass[order])[:-1][np.diff(values[order]) > 0]).max(initial=0)
        columns = {
            "smd_before": self.smd(*self.before),
            "smd_after": self.smd(one, zero),
            "variance_ratio": self.variance_ratio(one, zero),
            "ks": ks,
            "p_value": self.p_values(one, zero),
        }
        if levels:
            return self._in_order(pd.DataFrame(columns, self.labels))
        # Rounding lets the later level win a tie, so a two-level covariate keeps one sign.
        last = np.cumsum(np.unique(self.owner, return_counts=True)[1]) - 1
        worst = {
            k: v[np.lexsort((np.abs(v).round(10), self.owner))[last]] for k, v in columns.items()
        }
        names = [self.encoded.covariates[k].name for k in np.unique(self.owner)]
        return pd.DataFrame(worst, pd.Index(names, name="covariate"))

    def table_one(self, weights: np.ndarray) -> pd.DataFrame:
        """Return each arm's mean and SD, before and after weighting."""
        columns = {}
        for when, (one, zero) in {"before": self.before, "after": self.arms(weights)}.items():
            for name, arm in {"treated": one, "control": zero}.items():
                columns[when, f"{name} mean"] = arm.mean
                columns[when, f"{name} SD"] = np.where(self.two_valued, np.nan, arm.variance**0.5)
            columns[when, "SMD"] = self.smd(one, zero)
        return self._in_order(pd.DataFrame(columns, self.labels))

    def _in_order(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.iloc[np.argsort(self.owner, kind="stable")].rename_axis("covariate")
