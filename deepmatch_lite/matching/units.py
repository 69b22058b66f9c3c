"""The rows to be matched: their arms, exact strata and tie-breakers."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import (
    Names,
    as_names,
    check_count,
    check_roles,
    check_table,
    group_numbers,
    treated_mask,
)
from ..core.encoding import Covariate, describe


@dataclass(frozen=True, eq=False)
class Units:
    """A checked table, with an array entry per row.

    `tie_breaker` settles every tie. It is a seeded hash of the index label, so it has nothing to do
    with a row's place in the table or with its values.
    """

    data: pd.DataFrame
    treatment: str
    covariates: tuple[Covariate, ...]
    exact: list[str]
    treated: np.ndarray
    strata: np.ndarray
    tie_breaker: np.ndarray

    @classmethod
    def read(
        cls,
        data: pd.DataFrame,
        treatment: str,
        covariates: Names | None,
        exact: Names | None,
        treated: Any,
        seed: int,
    ) -> "Units":
        """Check the table and the roles of its columns."""
        check_table(data)
        check_count("seed", seed, 0)
        if not data.index.is_unique:
            repeated = data.index[data.index.duplicated()].unique()[:5].tolist()
            raise ValueError(
                f"The index has duplicate labels, such as {repeated}, so pairs could not name "
                "their rows. Use data.reset_index(drop=True)."
            )
        names = check_roles(covariates, treatment=treatment)
        if treatment in as_names(exact):
            raise ValueError(f"The treatment {treatment!r} is listed in exact; remove it.")
        labels = pd.util.hash_pandas_object(data.index, categorize=False).to_numpy()
        salt = np.random.default_rng(seed).integers(2**64, dtype=np.uint64)
        return cls(
            data.copy(deep=False),  # copy-on-write: later edits by the caller do not reach it
            treatment,
            describe(data, names),
            as_names(exact),
            treated_mask(data, treatment, treated),
            group_numbers(data, exact, "exact column"),
            pd.util.hash_array(labels ^ salt),
        )

    @classmethod
    def of(cls, treated: pd.Series, seed: int) -> "Units":
        """Return units with a treatment and nothing else, for `assign` to pair on any points."""
        return cls.read(treated.to_frame("treated"), "treated", None, None, None, seed)

    @property
    def names(self) -> list[str]:
        """The covariates' names."""
        return [covariate.name for covariate in self.covariates]

    def sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the numbers of treated and of controls in each stratum."""
        everyone = np.bincount(self.strata)
        treated = np.bincount(self.strata[self.treated], minlength=len(everyone))
        return treated, everyone - treated

    def shuffled(self, mask: np.ndarray) -> np.ndarray:
        """Return the marked rows in the order of their tie-breakers."""
        rows = np.flatnonzero(mask)
        return rows[np.argsort(self.tie_breaker[rows])]

    def by_stratum(self, queue: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield, for each stratum with both arms, its places in `queue` and its controls' rows."""
        controls = self.shuffled(~self.treated)
        controls = controls[np.argsort(self.strata[controls], kind="stable")]
        places = np.argsort(self.strata[queue], kind="stable")
        untreated = self.sizes()[1]
        treated = np.bincount(self.strata[queue], minlength=len(untreated))
        ends = np.cumsum(treated), np.cumsum(untreated)
        for k in np.flatnonzero(treated * untreated):
            yield (
                places[ends[0][k] - treated[k] : ends[0][k]],
                controls[ends[1][k] - untreated[k] : ends[1][k]],
            )
