"""Optimal matching: the most pairs that the constraints allow, at the least total distance."""

import numpy as np

from .neighbours import Caliper

#: The most treated x ratio x controls in one stratum. The table of distances takes 8 bytes each.
MAX_CELLS = 25_000_000


def check_size(treated: np.ndarray, controls: np.ndarray, ratio: int, job: str) -> None:
    """Refuse, from the strata's sizes alone, a problem that is too large to solve."""
    cells = treated.astype(float) * controls * ratio
    if cells[worst := cells.argmax()] > MAX_CELLS:
        raise ValueError(
            f"{job} is limited to {MAX_CELLS:,} distances in a stratum; this needs "
            f"{treated[worst]:,} treated x {controls[worst]:,} controls x ratio {ratio}. "
            "Use pairs with order='closest', or split the problem with exact=."
        )


def match_optimally(
    queries: np.ndarray, points: np.ndarray, caliper: Caliper | None, ratio: int
) -> np.ndarray:
    """Return the points assigned to each query; -1 where none."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist

    distances = cdist(queries, points)
    forbidden = np.zeros(distances.shape, dtype=bool)
    if caliper is not None:
        forbidden = np.abs(caliper.queries[:, None] - caliper.points) > caliper.width
    # A pair earns more than all distances together, and a first control more than a second.
    reward = (distances.max() or 1) * (min(len(queries) * ratio, len(points)) + 1)
    cost = distances - reward * np.arange(ratio, 0, -1)[:, None, None]
    cost[:, forbidden] = 0
    slots, picked = linear_sum_assignment(cost.reshape(-1, len(points)))
    turn, query = np.divmod(slots, len(queries))
    chosen = np.full((len(queries), ratio), -1)
    chosen[query, turn] = np.where(forbidden[query, picked], -1, picked)
    return chosen
