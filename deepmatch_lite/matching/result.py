"""The result of matching: pairs, weights, who was left out, balance and effects."""

import dataclasses
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import Names, check_choice, check_roles
from ..core.display import Summarised
from ..core.encoding import encode, encode_columns
from ..inference.balance import Comparison
from ..inference.design import Design
from ..inference.effect import Effect
from ..inference.sensitivity import rosenbaum_bounds
from .assign import Pairs
from .effects import abadie_imbens_variance, control_shares, matched_means, pairs_with_outcome
from .units import Units


@dataclass(frozen=True, eq=False, repr=False)
class Match(Summarised):
    """Matched pairs, as `match` and `deepmatch` return them.

    Attributes
    ----------
    method : str
        How the pairs were made.
    ratio : int
        The controls asked for each treated unit.
    replace : bool
        Whether controls could be reused.
    caliper_width : float
        The caliper in the units of the score; infinite without one.
    encoder : Autoencoder or None
        The fitted encoder behind a latent-space match.

    Examples
    --------
    >>> m = dm.match(dm.datasets.nsw_cps(), "treat", ["age", "educ", "re74", "re75"])
    >>> len(m.pairs), len(m.unmatched), int(m.weights.sum())
    (185, 0, 370)
    """

    _units: Units
    _pairs: Pairs
    method: str
    ratio: int = 1
    replace: bool = False
    caliper_width: float = np.inf
    _propensity: np.ndarray | None = None
    encoder: Any = None
    _remarks: tuple[str, ...] = ()
    _shortfall: str = "controls ran out"

    def __post_init__(self) -> None:
        if not len(self._pairs.treated):
            reasons = " and ".join(self.unmatched["reason"].unique())
            raise ValueError(f"No pair could be made: {reasons}.")
        if np.all(self._weights == 1):
            warnings.warn(
                "Everyone was kept with weight 1, so matching adjusted nothing. "
                "Use a caliper or replace=True.",
                stacklevel=4,
            )

    @property
    def data(self) -> pd.DataFrame:
        """The table as it was when matched."""
        return self._units.data.copy(deep=False)

    @property
    def treated(self) -> pd.Series:
        """Whether each row was treated."""
        return self._series(self._units.treated, "treated")

    @property
    def propensity(self) -> pd.Series | None:
        """Each row's propensity score, if matching fitted one."""
        return None if self._propensity is None else self._series(self._propensity, "propensity")

    @property
    def pairs(self) -> pd.DataFrame:
        """A row per pair, with the index labels `treated` and `control`, and their `distance`."""
        labels, pairs = self._units.data.index.to_flat_index(), self._pairs
        columns = {"treated": labels[pairs.treated], "control": labels[pairs.control]}
        return pd.DataFrame(columns | {"distance": pairs.distance})

    @property
    def weights(self) -> pd.Series:
        """Each row's weight, 0 if unmatched, 1 if treated, and 1 on average for controls."""
        return self._series(self._weights, "weight")

    @property
    def unmatched(self) -> pd.DataFrame:
        """A row per treated unit that has no control, with the `reason`."""
        units = self._units
        rows = np.flatnonzero(units.treated & (self._weights == 0))
        controls = units.sizes()[1]
        unused = np.bincount(units.strata, ~units.treated & (self.replace | (self._weights == 0)))
        causes = {
            "no control in its exact stratum": controls == 0,
            "controls ran out": unused == 0,
            "no free control within the caliper": np.full(len(unused), self.caliper_width < np.inf),
        }
        reasons = np.select(list(causes.values()), list(causes), self._shortfall)
        return pd.DataFrame({"reason": reasons[units.strata[rows]]}, units.data.index[rows])

    @property
    def notes(self) -> tuple[str, ...]:
        """What a reader of any result from these pairs must know."""
        notes = list(self._remarks)
        sizes = np.bincount(self._pairs.treated)
        if np.count_nonzero(sizes) < np.count_nonzero(self._units.treated):
            lost = self.unmatched
            counts = lost["reason"].value_counts()
            notes.append(
                f"{len(lost):,} of {self._units.treated.sum():,} treated units are unmatched "
                f"({'; '.join(f'{reason}: {count:,}' for reason, count in counts.items())}). "
                "An effect applies to the matched treated only."
            )
        if short := np.count_nonzero((sizes > 0) & (sizes < self.ratio)):
            notes.append(f"{short:,} treated units have fewer than {self.ratio} controls.")
        return tuple(notes)

    def tidy(self) -> pd.DataFrame:
        """Return the size of each arm: in all, matched, unmatched, and effective."""
        rows = {}
        for arm, mask in {"treated": self._units.treated, "control": ~self._units.treated}.items():
            weights = self._weights[mask]
            kept = np.count_nonzero(weights)
            rows[arm] = (
                len(weights),
                kept,
                len(weights) - kept,
                weights.sum() ** 2 / (weights @ weights),
            )
        return pd.DataFrame.from_dict(
            rows, "index", columns=["all", "matched", "unmatched", "effective"]
        )

    def balance(self, covariates: Names | None = None, levels: bool = False) -> pd.DataFrame:
        """Return the table of `dm.balance` for the matching covariates, or for others."""
        return self._compare(covariates).table(self._weights, levels)

    def table_one(self, covariates: Names | None = None) -> pd.DataFrame:
        """Return Table 1: each arm's means (or proportions) and SDs, before and after matching."""
        return self._compare(covariates).table_one(self._weights)

    def effect(
        self,
        outcome: str,
        measure: str = "difference",
        *,
        covariates: Names | None = None,
        design: Design | None = None,
        missing: str | None = None,
        variance: str = "sandwich",
    ) -> Effect:
        """Estimate the effect of treatment on the matched treated.

        Standard errors are clustered by matched set or, with replacement, of type HC3, as MatchIt
        advises. They treat the pairs as given, which is cautious for a score fitted to the data
        and for balanced matching.

        Parameters
        ----------
        outcome
            A numeric or 0/1 column.
        measure
            ``"difference"``, ``"risk_ratio"`` or ``"odds_ratio"``.
        covariates
            Columns to adjust for as well. A linear or logistic regression on the matched rows
            predicts each treated unit's outcome with and without treatment.
        design
            A survey design. Controls take the sampling weight of their treated unit, and the
            design's clusters and strata replace the matched sets in the standard error.
        missing
            ``"drop"`` leaves out each pair with an unknown outcome. By default those are refused.
        variance
            ``"abadie_imbens"`` gives a plain difference the standard error of R's Matching
            package, which takes the outcome's variance to be the same for everyone.
        """
        check_choice("variance", variance, ["sandwich", "abadie_imbens"])
        units = self._units
        check_roles(units.names + units.exact, outcome=outcome, treatment=units.treatment)
        adjust = check_roles(covariates, outcome=outcome, treatment=units.treatment)
        values, pairs, notes = pairs_with_outcome(units, self._pairs, outcome, missing)
        means = matched_means(units, pairs, outcome, values, adjust, design, self.replace)
        method = self.method + (", with regression adjustment" if adjust else "")
        effect = means.contrast(measure, "att", method, self.notes + notes)
        if variance == "sandwich":
            return effect
        if measure != "difference" or adjust or design is not None:
            raise ValueError(
                "variance='abadie_imbens' is for a difference, without covariates or design."
            )
        return dataclasses.replace(effect, se=abadie_imbens_variance(pairs, values) ** 0.5)

    def rosenbaum(
        self,
        outcome: str,
        gammas: Iterable[float] = (1, 1.25, 1.5, 1.75, 2, 2.5, 3),
        *,
        missing: str | None = None,
    ) -> pd.DataFrame:
        """Return Rosenbaum's bounds on the one-sided p-value of no effect, for 1:1 pairs.

        Gamma is the most by which a hidden confounder may multiply the odds of treatment within a
        pair. A 0/1 outcome gets the exact McNemar test and any other Wilcoxon's signed-rank test,
        in the direction that the data point to.
        """
        if self.replace or self.ratio != 1:
            raise ValueError("Rosenbaum bounds need 1:1 pairs without replacement.")
        values, pairs, _ = pairs_with_outcome(self._units, self._pairs, outcome, missing)
        return rosenbaum_bounds(values[pairs.treated], values[pairs.control], gammas)

    @cached_property
    def _weights(self) -> np.ndarray:
        pairs = self._pairs
        weights = np.bincount(pairs.control, control_shares(pairs), len(self._units.treated))
        weights = weights * (np.count_nonzero(weights) / (weights.sum() or 1))
        weights[pairs.treated] = 1
        return weights

    def _series(self, values: np.ndarray, name: str) -> pd.Series:
        return pd.Series(values, self._units.data.index, name=name, copy=True)

    def _compare(self, covariates: Names | None) -> Comparison:
        units = self._units
        if covariates is None:
            return Comparison(encode(units.data, units.covariates), units.treated)
        names = check_roles(covariates, treatment=units.treatment)
        return Comparison(encode_columns(units.data, names), units.treated)

    def _summary(self) -> tuple[str, dict[str, str], tuple[str, ...]]:
        sizes = self.tidy()
        facts = {
            f"{label} matched": f"{sizes.loc[arm, 'matched']:,} of {sizes.loc[arm, 'all']:,}"
            for arm, label in {"treated": "Treated", "control": "Controls"}.items()
        }
        if self.replace or self.ratio > 1:
            facts["Effective controls"] = f"{sizes.loc['control', 'effective']:,.0f}"
        facts["Mean distance"] = f"{self._pairs.distance.mean():.3g}"
        how = f"1:{self.ratio}, {'with' if self.replace else 'without'} replacement"
        return f"{self.method[0].upper()}{self.method[1:]}, {how}", facts, self.notes
