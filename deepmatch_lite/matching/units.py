"""The rows to be matched: their arms, exact strata and tie-breakers."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..core.checks import tie_breakers


@dataclass(frozen=True, eq=False)
class Units:
    """An entry per row. `treated` marks the arm that gets partners: for the ATC, the controls."""

    treated: np.ndarray
    strata: np.ndarray
    tie_breaker: np.ndarray

    @classmethod
    def of(cls, treated: pd.Series, seed: int, strata: np.ndarray | None = None) -> "Units":
        """Return units for `assign` to pair. `strata` count from 0; by default there is one."""
        strata = np.zeros(len(treated), dtype=np.int64) if strata is None else strata
        return cls(treated.to_numpy(dtype=bool), strata, tie_breakers(treated.index, seed))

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
