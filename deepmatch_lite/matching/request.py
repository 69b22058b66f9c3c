"""What every matching method starts from, and how its pairs or subclasses become a `Match`."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import group_numbers
from ..inference.cohort import Cohort
from .assign import Pairs
from .result import Match, worded
from .subclasses import subclass_weights
from .units import Units
from .weights import balanced_columns, final_weights

_REUSED = (
    "Controls were reused, because distinct controls would have left a systematic gap between the "
    "arms, or too many treated units without a partner."
)


@dataclass(frozen=True, eq=False)
class Request:
    """A cohort to match. `repeat` makes the same request of another cohort."""

    cohort: Cohort
    estimand: str
    exact: list[str]
    seed: int
    repeat: Callable[[Cohort], Match]

    def __post_init__(self) -> None:
        index, treatment = self.cohort.table.index, self.cohort.treatment
        if not index.is_unique:
            raise ValueError(
                f"The index has duplicate labels, such as "
                f"{index[index.duplicated()].unique()[:5].tolist()}, so pairs could not name "
                "their rows. Use data.reset_index(drop=True)."
            )
        if treatment in self.exact:
            raise ValueError(f"The treatment {treatment!r} is listed in exact; remove it.")

    @cached_property
    def units(self) -> Units:
        """The units, in which the arm whose effect is wanted counts as treated."""
        data, wanted = self.cohort.data, self.cohort.treated ^ (self.estimand == "atc")
        strata = group_numbers(data, self.exact, "exact column")
        return Units.of(pd.Series(wanted, data.index), self.seed, strata)

    def result(
        self,
        method: str,
        pairs: Pairs | None,
        subclass: np.ndarray | None = None,
        logit: np.ndarray | None = None,
        on_covariates: bool = True,
        chose_reuse: bool = False,
        **fields: Any,
    ) -> Match:
        """Return the `Match` of these subclasses or, without any, of these pairs.

        `logit` is the score that was matched on, if any, and `on_covariates` says whether the
        covariates themselves may be taken as balanced. `fields` are further fields of the result.
        """
        cohort, rows = self.cohort, len(self.cohort.treated)
        if subclass is not None:
            matched = subclass_weights(subclass, cohort.treated, self.estimand)
        else:
            assert pairs is not None
            matched = np.add(*pairs.weights(rows))
            if not fields.get("replace") or fields.get("ratio", 1) == 1:
                subclass = pairs.groups(rows)
        if chose_reuse:
            fields["_remarks"] = (worded(_REUSED, self.estimand),)
        if logit is not None and self.estimand == "atc":
            logit = -logit
        balanced = partial(balanced_columns, cohort, logit, self.exact, on_covariates)
        match = Match(
            method=method,
            estimand=self.estimand,
            _cohort=cohort,
            _weights=final_weights(cohort, matched, self.estimand, balanced)
            if matched.any()
            else matched,
            _subclass=subclass,
            _repeat=self.repeat,
            _balanced=balanced,
            _units=self.units,
            _pairs=pairs,
            _matched=matched > 0,
            _exact=tuple(self.exact),
            _on_score=logit is not None,
            **fields,
        )
        if not matched.any():
            reasons = " and ".join(match.unmatched["reason"].unique())
            raise ValueError(f"No pair could be made: {reasons}.")
        if match._kind == "pairs" and np.all(matched == 1):
            warnings.warn(
                "Everyone was kept with weight 1, so matching adjusted nothing. "
                "Use a caliper or replace=True.",
                stacklevel=5,
            )
        return match
