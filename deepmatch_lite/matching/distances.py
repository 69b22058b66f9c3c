"""Every distance as coordinates, between which the plain Euclidean distance is the right one."""

from collections.abc import Sequence

import numpy as np

from ..core.encoding import Encoded
from ..core.linalg import whitener
from ..core.positivity import PositivityError

#: The most numbers that a covariate distance may hold in memory, at 8 bytes each.
MAX_CELLS = 400_000_000


def dense_columns(encoded: Encoded) -> np.ndarray:
    """Return the covariates with a 0/1 column per category and code."""
    rows, width = len(encoded.numeric), encoded.numeric.shape[1] + encoded.indicators.shape[1]
    if rows * width > MAX_CELLS:
        raise ValueError(
            f"A covariate distance on {rows:,} rows x {width:,} encoded columns is past the "
            f"limit of {MAX_CELLS:,} values. Use the propensity score or dm.deepmatch."
        )
    return np.hstack([encoded.numeric, encoded.indicators.toarray()])


def covariate_points(
    columns: np.ndarray, treated: np.ndarray, distance: str, names: Sequence[str] = ()
) -> np.ndarray:
    """Return coordinates for the ``"euclidean"``, ``"scaled"`` or ``"mahalanobis"`` distance."""
    varying = np.flatnonzero(np.ptp(columns, axis=0) > 0)
    points = np.ascontiguousarray(columns.take(varying, axis=1))
    if points.shape[1] == 0:
        return np.zeros((len(points), 1))
    if distance == "euclidean":
        return points
    points -= points.mean(axis=0)
    points /= points.std(axis=0, ddof=1)
    if distance == "scaled":
        return points
    # The covariance is pooled within the arms, as in MatchIt.
    total, scatter = points.T @ points, 0
    for arm in (treated, ~treated):
        sums = arm @ points
        scatter += np.outer(sums, sums) / arm.sum()
    within = (total - scatter) / max(1, len(points) - 2)
    if np.diag(within).min() < 1e-10:
        cause = repr(names[varying[np.diag(within).argmin()]]) if names else "a covariate"
        raise PositivityError(
            f"Positivity fails: {cause} is constant within each arm but differs between them, "
            "so it separates treated from controls perfectly."
        )
    return points @ whitener(within)
