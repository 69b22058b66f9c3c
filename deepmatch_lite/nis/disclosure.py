"""What may be published of licensed records, by HCUP's requirements.

They are at https://hcup-us.ahrq.gov/db/publishing.jsp: no count from 1 to 10, two hospitals or
more in every cell of a table, and a citation of HCUP and the database.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

#: No count from 1 to this may be published.
SMALL_COUNT = 10
#: Counts of licensed stays are rounded to a multiple of this, before anything is derived from them.
#: It is over twice `SMALL_COUNT`, so that every forbidden count rounds to 0.
STEP = 25


def citation(years: Iterable[int]) -> str:
    """Return the reference that must accompany results from these years of the NIS."""
    return (
        "HCUP National Inpatient Sample (NIS). Healthcare Cost and Utilization Project (HCUP). "
        f"{', '.join(str(int(year)) for year in sorted(set(years)))}. "
        "Agency for Healthcare Research and Quality, Rockville, MD. "
        "www.hcup-us.ahrq.gov/nisoverview.jsp"
    )


def is_small(count: int) -> bool:
    """Tell whether a count is too small to publish."""
    return 0 < count <= SMALL_COUNT


@dataclass(frozen=True)
class Disclosure:
    """What may be shown of some records: everything, unless they are `licensed`.

    Hiding the counts of 1 to 10 is not enough, since they follow from differences between tables.
    No difference between rounded counts pins one down.
    """

    licensed: bool

    def count(self, counts: Any) -> Any:
        """Return counts, or sums, as they may be shown."""
        return np.round(counts / STEP) * STEP if self.licensed else counts

    def mean(self, means: Any, size: float) -> Any:
        """Return means over `size` stays, which are unknown if those are too few."""
        if not self.enough(size):
            return means * np.nan
        return self.count(means * self.count(size)) / self.count(size)

    def enough(self, *counts: float) -> bool:
        """Tell whether a figure that rests on these counts may be shown."""
        return min(counts) >= (STEP if self.licensed else 1)

    def ratio(self, value: float) -> float:
        """Return a ratio, too coarse to give away the counts behind it."""
        return float(f"{value:.2g}") if self.licensed else value

    def withheld(self, cohort: pd.DataFrame, rows: Any, features: Any = None) -> np.ndarray:
        """Tell for each feature whether its total over these rows would describe one hospital.

        That is so if one hospital has all the rows with the feature, or all those without it. A
        count that rounds to 0 is not withheld, since the gap would reveal that it is above 0.

        Parameters
        ----------
        rows
            A mask or positions in the cohort, such as those of one arm.
        features
            A column or matrix with a row per stay of the cohort, not 0 where the stay has the
            feature. By default one feature that every stay has, so the rows are judged as a whole.
        """
        features = np.ones(len(cohort), bool) if features is None else np.asarray(features)
        features = features[:, None] if features.ndim == 1 else features
        if not self.licensed:
            return np.zeros(features.shape[1], bool)
        present, hospital = features[rows] != 0, cohort["hospital"].iloc[rows]
        keys = [hospital.index.get_level_values("YEAR"), hospital.to_numpy()]
        counts = pd.DataFrame(np.hstack([present, ~present])).groupby(keys).sum()
        unsafe = _from_one_hospital(counts) & (self.count(counts.sum()) > 0)
        return unsafe.to_numpy().reshape(2, -1).any(axis=0)

    def totals(self, cohort: pd.DataFrame, rows: Any, features: pd.DataFrame) -> pd.Series:
        """Count the rows that have each feature, as the counts may be shown."""
        withheld = self.withheld(cohort, rows, features)
        return self.count(features.iloc[rows].sum()).mask(withheld)

    def flow_steps(self, remaining: pd.DataFrame, published: Iterable[int] = ()) -> list[int]:
        """Choose the steps of a flow table whose exact counts may be shown.

        Neither a count nor its difference from a neighbour, from the first count, or from one
        `published` elsewhere may be small, whatever the source of the records.

        Parameters
        ----------
        remaining
            The stays left, with a row for each year and hospital and a column for each step.
        """

        def allowed(stays: pd.Series) -> bool:
            alone = self.licensed and _from_one_hospital(stays.to_frame()).item()
            return not alone and not is_small(stays.sum())

        steps = [remaining[step] for step in remaining]
        shown = [len(steps) - 1]
        for step in reversed(range(len(steps) - 1)):
            if allowed(steps[step] - steps[shown[0]]) and allowed(steps[0] - steps[step]):
                shown.insert(0, step)
        if not allowed(steps[-1]):
            shown = [0] if allowed(steps[0]) else []
        return [k for k in shown if not any(is_small(abs(steps[k].sum() - n)) for n in published)]


def _from_one_hospital(counts: pd.DataFrame) -> pd.Series:
    """Tell for each column of counts, by year and hospital, whether one hospital may have them all.

    The NIS numbers its hospitals afresh each year, so only two in the same year are surely two.
    """
    return (counts > 0).groupby(level=0).sum().max() == 1
