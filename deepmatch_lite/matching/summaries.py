"""What balanced matching balances: a vector of weighted summaries of each row's covariates.

Each kind of summary is scaled to a set total variance, so nothing depends on units. That variance
says how much of an unknown outcome we expect the kind to explain. No outcome is ever read.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from ..core.propensity import fit_propensity
from ..inference.balance import Comparison
from .search.swaps import Summaries, fill_norms

_PRODUCT_DIMENSIONS = 64  # the work grows with the square of this
_BINS = 32  # steps and hinges are placed at these quantiles of the treated
_VARIANCE_FLOOR = 0.003  # keeps thousands of rare indicators from outweighing the rest
_BLOCK_ROWS = 1024  # a block of this size stays in the processor's cache


@dataclass(frozen=True)
class Emphasis:
    """The total variance of each kind of summary."""

    means: float  # the covariates themselves
    squares: float
    products: float  # of pairs of latent coordinates
    quantiles: float  # each for steps and for hinges
    score: float  # the logit of a penalised propensity score
    differences: float  # not a variance: the extra weight for covariates that differ by arm
    latent: float = 0.2
    code_counts: float = 0.1  # the lengths of lists of codes


def summarise(
    comparison: Comparison, latent: np.ndarray, emphasis: Emphasis, sample: np.ndarray
) -> Summaries:
    """Summarise the rows. `latent` is centred and has a total variance of 1.

    If the propensity score is balanced, it is fitted to the rows of `sample`, in that order, and
    is the last dense summary.
    """
    encoded, (one, zero) = comparison.encoded, comparison.before
    rows, width = encoded.numeric.shape
    varied = np.flatnonzero(~comparison.two_valued)
    binned = varied if emphasis.quantiles else varied[:0]
    bins = np.empty((rows, len(binned)), np.uint8)
    for place, k in enumerate(binned):
        bins[:, place] = _quantile_bins(encoded.numeric[:, k], comparison.treated)

    variance = (one.variance + zero.variance) / 2
    floor = _VARIANCE_FLOOR * comparison.two_valued * (comparison.high - comparison.low) ** 2
    weights = np.divide(1, variance + floor, out=np.zeros_like(variance), where=variance > 0)
    # Categories can outnumber the pairs. Then effort should go to those that differ by arm.
    weights[(comparison.kind == "categorical") & (comparison.p_values(one, zero) > 0.01)] /= 4
    differences = _arm_differences(comparison, binned, bins, weights * variance)
    weights *= 1 + emphasis.differences * differences
    weights /= weights @ variance or 1
    shares = weights * variance
    weights *= emphasis.means
    member_weights = weights[width:].astype(np.float32)

    principal = latent
    if latent.shape[1] > _PRODUCT_DIMENSIONS:
        axes = np.linalg.eigh(np.cov(latent[sample].T))[1][:, -_PRODUCT_DIMENSIONS:]
        principal = latent @ axes.astype(np.float32)
    # Damped, products grow only like a row's distance from the centre, which limits outliers.
    damping = (2 * emphasis.products / (1 + np.square(principal).sum(axis=1))) ** 0.25
    bags = [k for k, covariate in enumerate(encoded.covariates) if covariate.kind == "codes"]
    first_bag = width + principal.shape[1]
    dense = np.empty((rows, first_bag + len(bags) + bool(emphasis.score)), np.float32)
    dense[:, width:first_bag] = principal * emphasis.latent**0.5
    for place, bag in enumerate(bags, first_bag):
        count = encoded.indicators @ (comparison.owner[width:] == bag)
        dense[:, place] = _standardised(count) * (emphasis.code_counts / len(bags)) ** 0.5

    share, fourth = np.where(comparison.treated, 0.5 / one.size, 0.5 / zero.size), np.zeros(width)
    for first in range(0, rows, _BLOCK_ROWS):
        part = slice(first, first + _BLOCK_ROWS)
        block = (encoded.numeric[part] - one.mean[:width]) * weights[:width] ** 0.5
        dense[part, :width] = block
        fourth += share[part] @ np.square(np.square(block))
    if emphasis.score:
        # Small gaps in many covariates add up to bias if all point the way of confounding.
        numbers, root = dense[:, :width], member_weights**0.5
        x = sparse.hstack(
            [sparse.csr_array(numbers[sample]), encoded.indicators[sample] * root], format="csr"
        )
        # With this penalty, the prior variance of the logit is 1.
        fit = fit_propensity(x, comparison.treated[sample], ridge=emphasis.means)
        assert fit.glm is not None
        slopes = fit.glm.coefficients[1:]
        logit = np.einsum("ij,j->i", numbers, slopes[:width])
        logit += encoded.indicators @ (root * slopes[width:])
        dense[:, -1] = _standardised(logit) * emphasis.score**0.5
    squares = np.zeros(dense.shape[1], np.float32)
    # For a normal column, the variance of the square is two thirds of the fourth moment.
    squares[varied] = emphasis.squares * shares[varied] / (fourth[varied] * 2 / 3)

    kernels = np.empty((bins.shape[1], _BINS, _BINS), np.float32)
    for place, k in enumerate(binned):
        products = _bin_products(encoded.numeric[:, k], bins[:, place])
        kernels[place] = emphasis.quantiles * shares[k] * products
    summaries = Summaries(
        dense,
        squares,
        encoded.indicators.indptr,
        encoded.indicators.indices,
        member_weights,
        bins,
        kernels,
        principal * damping[:, None],
        np.empty(rows, np.float32),
    )
    fill_norms(summaries)
    return summaries


def stress_lagging_levels(
    summaries: Summaries, comparison: Comparison, treated: np.ndarray, control: np.ndarray
) -> None:
    """Give back the weight that the variance floor took from any indicator still out of balance."""
    indicators = comparison.encoded.indicators
    scale = comparison.scale[comparison.encoded.numeric.shape[1] :]
    smd = (indicators[control].sum(axis=0) - indicators[treated].sum(axis=0)) / len(treated) / scale
    # The weight starts to grow at a difference of 0.04, and most for the rarest levels.
    summaries.member_weights[:] *= np.clip((smd / 0.04) ** 4, 1, np.minimum(8, 1 + 0.02 / scale**2))
    fill_norms(summaries)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _quantile_bins(values: np.ndarray, treated: np.ndarray) -> np.ndarray:
    cuts = np.quantile(values[treated], np.arange(1, _BINS) / _BINS, method="lower")
    return np.searchsorted(np.unique(cuts), values)


def _bin_products(values: np.ndarray, bins: np.ndarray) -> np.ndarray:
    """Return the inner products of the bins' steps 1(x > c) and hinges max(x - c, 0)."""
    counts = np.bincount(bins, minlength=_BINS)
    share = counts / len(bins)
    centres = np.bincount(bins, values - values.min(), _BINS) / np.maximum(counts, 1)
    steps = np.tri(_BINS, k=-1)[:, counts > 0]
    products = np.zeros((_BINS, _BINS))
    for terms in steps, steps * (centres[:, None] - centres[counts > 0]):
        centred = (terms - share @ terms) * (counts > 0)[:, None]
        products += centred @ centred.T / (share @ np.square(centred).sum(axis=1) or 1)
    return products


def _arm_differences(
    comparison: Comparison, binned: np.ndarray, bins: np.ndarray, shares: np.ndarray
) -> np.ndarray:
    """Return how much each column differs by arm beyond chance, relative to the average column.

    The measure is a squared standardised difference or, over bins, a chi-squared distance.
    """
    (one, zero), treated = comparison.before, comparison.treated
    chance, variance = 1 / one.size + 1 / zero.size, (one.variance + zero.variance) / 2
    excess = (one.mean - zero.mean) ** 2 / np.where(variance > 0, variance, np.inf) - chance
    for k, own in zip(binned, bins.T, strict=True):
        arms = np.array([np.bincount(own[arm], minlength=_BINS) for arm in (treated, ~treated)])
        first, second = arms[:, arms.any(axis=0)] / arms.sum(axis=1, keepdims=True)
        excess[k] = np.sum(2 * (first - second) ** 2 / (first + second)) - (len(first) - 1) * chance
    excess = np.maximum(excess, 0)
    return excess / (shares @ excess / (shares.sum() or 1) + chance)
