"""What may be published of licensed records."""

from dataclasses import dataclass
from typing import Any

import numpy as np

#: Counts of licensed stays are rounded to a multiple of this, before anything is derived from them.
STEP = 25


@dataclass(frozen=True)
class Disclosure:
    """What may be shown of some records: everything, unless they are `licensed`.

    HCUP forbids showing a count of 1 to 10. Hiding those cells is not enough, since they follow
    from differences between tables. No difference between rounded counts pins one down.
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
