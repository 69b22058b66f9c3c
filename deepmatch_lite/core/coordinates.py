"""A few coordinates for each row, from a singular value decomposition of its covariates."""

import numpy as np

from .encoding import Encoded

#: The most coordinates, which is also the width of the DeepMatch paper's latent space.
DIMENSIONS = 64


def svd_coordinates(encoded: Encoded, seed: int) -> np.ndarray:
    """Return the leading principal components of the standardised numbers and the indicators."""
    from scipy import sparse
    from sklearn.decomposition import TruncatedSVD

    spread, varies = encoded.numeric.std(axis=0), np.ptp(encoded.numeric, axis=0) > 0
    numeric = (encoded.numeric - encoded.numeric.mean(axis=0)) / np.where(varies, spread, 1)
    x = sparse.hstack([sparse.csr_array(numeric), encoded.indicators], format="csr")
    if x.shape[1] <= DIMENSIONS:
        return x.toarray()
    return TruncatedSVD(DIMENSIONS, n_iter=2, random_state=seed).fit_transform(x)
