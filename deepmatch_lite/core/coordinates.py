"""A few coordinates for each row, from a singular value decomposition of its covariates."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from .encoding import Encoded

#: The most coordinates, which is also the width of the DeepMatch paper's latent space.
DIMENSIONS = 64

# Subspace iteration follows a few more directions than it keeps, so that the last ones converge.
_SPARE_DIRECTIONS, _ITERATIONS = 10, 3
_BLOCK_ROWS = 8192  # only this many rows are standardised at once


def svd_coordinates(encoded: Encoded, seed: int) -> np.ndarray:
    """Return the leading principal components of the standardised numbers and the indicators.

    Constant columns are left out. If at most `DIMENSIONS` columns remain they are returned as they
    are, since a rotation would change no distance.
    """
    table = _Standardised(encoded)
    if table.width <= DIMENSIONS:
        axes = np.eye(table.width, max(table.width, 1))
    else:
        shape = table.width, DIMENSIONS + _SPARE_DIRECTIONS
        image = np.random.default_rng(seed).standard_normal(shape)
        for _ in range(_ITERATIONS):
            basis = np.linalg.qr(image)[0]
            image = table.cross_products(basis)
        axes = np.linalg.svd(image, full_matrices=False)[0][:, :DIMENSIONS]
    points = np.empty((len(encoded.numeric), axes.shape[1]), np.float32)
    for rows, _, _, projected in table.project(axes):
        points[rows] = projected
    return points


class _Standardised:
    """The centred columns that vary, as a matrix that is never formed whole."""

    def __init__(self, encoded: Encoded) -> None:
        self.numeric = encoded.numeric
        self.varying = np.flatnonzero(np.ptp(self.numeric, axis=0) > 0)
        self.mean = self.numeric.mean(axis=0)[self.varying]
        self.sd = np.array([self.numeric[:, k].std() for k in self.varying])
        indicators = encoded.indicators
        share = np.bincount(indicators.indices, minlength=indicators.shape[1]) / len(self.numeric)
        kept = np.flatnonzero((share > 0) & (share < 1))
        self.indicators, self.share = indicators[:, kept], share[kept]
        self.width = len(self.varying) + len(kept)

    def project(
        self, axes: np.ndarray
    ) -> Iterator[tuple[slice, np.ndarray, sparse.csr_array, np.ndarray]]:
        """Yield blocks of rows: their place, numbers, indicators and coordinates on these axes."""
        of_numbers, of_indicators = np.split(np.ascontiguousarray(axes), [len(self.varying)])
        centre = self.share @ of_indicators
        for start in range(0, len(self.numeric), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            numbers = (self.numeric[rows, self.varying] - self.mean) / self.sd
            indicators = self.indicators[rows]
            projected = numbers @ of_numbers
            if len(self.share):
                projected += indicators @ of_indicators
                projected -= centre
            yield rows, numbers, indicators, projected

    def cross_products(self, axes: np.ndarray) -> np.ndarray:
        """Return X'X times the axes. Coordinates sum to zero, so X' needs no centring."""
        return sum(
            (
                np.vstack([numbers.T @ projected, indicators.T @ projected])
                for _, numbers, indicators, projected in self.project(axes)
            ),
            np.zeros_like(axes),
        )
