"""Balanced matching: swap controls until the arms agree, while pairs stay close.

Each row has a vector of summaries. With r the sum over pairs of the control's summaries less the
treated unit's, the search lowers |r|^2 plus the pairs' squared latent distances. Every term is in
units of the table's own variance, so nothing depends on scale. Choosing pairs for their balance
is Zubizarreta's idea (2012, 2014); here a local search stands in for integer programming.
"""

import numpy as np

from ..core.encoding import Encoded
from ..inference.balance import Comparison
from .assign import Pairs, assign
from .search.neighbours import nearest
from .search.swaps import Summaries, fill_norms, prices_of, residual_of, sweep
from .units import Units

# Each kind of summary has about this total variance, against 1 for the covariates themselves.
_SQUARES, _LATENT, _PRODUCTS, _CODE_COUNTS, _DISTANCE = 0.5, 0.2, 0.25, 0.1, 0.5
_PRODUCT_DIMENSIONS = 64
_VARIANCE_FLOOR = 0.003  # keeps thousands of rare indicators from drowning the rest
_SEARCHES, _CANDIDATES, _SWEEPS = 3, 64, 3


def balanced_pairs(
    units: Units, encoded: Encoded, points: np.ndarray, replace: bool | None, seed: int
) -> tuple[Pairs, bool]:
    """Pair treated units with controls of their strata, and tell whether reuse was allowed."""
    start = assign(units, points, "closest")
    if not len(start.treated):
        return start, False
    return rebalance(units, Comparison(encoded, units.treated), points, start, seed), False


def rebalance(
    units: Units, comparison: Comparison, points: np.ndarray, start: Pairs, seed: int
) -> Pairs:
    """Improve on the pairs of `start`, keeping its treated units and their exact strata."""
    rng = np.random.default_rng(seed)
    latent = points - points.mean(axis=0, dtype=float)
    latent = (latent / (np.sqrt(latent.var(axis=0).sum()) or 1)).astype(np.float32)
    summaries = _summarise(comparison, latent)
    latent *= _DISTANCE**0.5

    order = np.argsort(units.tie_breaker[start.treated])
    treated, control = start.treated[order], start.control[order]
    holder = np.full(len(points), -1)
    holder[control] = np.arange(len(control))
    candidates, handicaps = np.empty((len(treated), 0), dtype=int), np.zeros(len(points))
    for search in range(_SEARCHES):
        if search:
            _stress_lagging_levels(summaries, comparison, treated, control)
        residual = residual_of(summaries, treated, control)
        if search:
            # Look again, for controls that are both near and of the kind that balance lacks. If
            # price outweighed distance, every unit would be offered the same few.
            prices = prices_of(summaries, residual, np.arange(len(points)))
            gap = np.square(latent[treated] - latent[control]).sum(axis=1).mean()
            spread = prices[~units.treated].std() or 1
            handicaps = (prices - prices.min()) * (min(1, 0.25 * gap / spread) if gap else 1)
        candidates = np.hstack([candidates, _candidates(units, treated, latent, handicaps)])
        for _ in range(_SWEEPS):
            turns = rng.permutation(len(treated))
            if not sweep(summaries, residual, latent, treated, control, holder, candidates, turns):
                break
    return Pairs.between(treated, control, points)


def _candidates(
    units: Units, treated: np.ndarray, latent: np.ndarray, handicaps: np.ndarray
) -> np.ndarray:
    """Return each unit's controls of least squared distance plus handicap; -1 where no more."""
    space = np.column_stack([latent, np.sqrt(handicaps * ~units.treated).astype(np.float32)])
    candidates = np.full((len(treated), _CANDIDATES), -1)
    for places, controls in units.by_stratum(treated):
        found, _ = nearest(space[treated[places]], space[controls], _CANDIDATES)
        candidates[places] = np.where(found >= 0, controls[found], -1)
    return candidates


def _stress_lagging_levels(
    summaries: Summaries, comparison: Comparison, treated: np.ndarray, control: np.ndarray
) -> None:
    """Give back the weight that the variance floor took from any indicator that lags."""
    indicators = comparison.encoded.indicators
    scale = comparison.scale[comparison.encoded.numeric.shape[1] :]
    smd = (indicators[control].sum(axis=0) - indicators[treated].sum(axis=0)) / len(treated) / scale
    summaries.member_weights[:] *= np.clip((smd / 0.04) ** 4, 1, np.minimum(8, 1 + 0.02 / scale**2))
    fill_norms(summaries)


def _summarise(comparison: Comparison, latent: np.ndarray) -> Summaries:
    encoded, (one, zero) = comparison.encoded, comparison.before
    rows, width = encoded.numeric.shape
    variance = (one.variance + zero.variance) / 2
    floor = _VARIANCE_FLOOR * comparison.two_valued * (comparison.high - comparison.low) ** 2
    weights = np.divide(1, variance + floor, out=np.zeros_like(variance), where=variance > 0)
    # Categories can outnumber the pairs. Then effort should go to those that differ by arm.
    weights[(comparison.kind == "categorical") & (comparison.p_values(one, zero) > 0.01)] /= 4
    weights /= weights @ variance or 1

    axes = np.linalg.eigh((latent.T @ latent).astype(float))[1][:, -_PRODUCT_DIMENSIONS:]
    principal = latent @ axes.astype(np.float32)
    # Damped, products grow only like a row's distance from the centre, so outliers do not rule.
    damping = (2 * _PRODUCTS / (1 + np.square(principal).sum(axis=1))) ** 0.25
    extra = [principal * _LATENT**0.5]
    bags = [k for k, covariate in enumerate(encoded.covariates) if covariate.kind == "codes"]
    for bag in bags:
        count = encoded.indicators @ (comparison.owner[width:] == bag)
        extra.append(
            (count - count.mean()) / (count.std() or 1) * (_CODE_COUNTS / len(bags)) ** 0.5
        )

    dense = np.empty((rows, width + principal.shape[1] + len(bags)), np.float32)
    dense[:, width:] = np.column_stack(extra)
    share, fourth = np.where(comparison.treated, 0.5 / one.size, 0.5 / zero.size), np.zeros(width)
    for first in range(0, rows, 1024):
        part = slice(first, first + 1024)
        block = (encoded.numeric[part] - one.mean[:width]) * weights[:width] ** 0.5
        dense[part, :width] = block
        fourth += share[part] @ np.square(np.square(block))
    squares = np.zeros(dense.shape[1], np.float32)
    varied = np.flatnonzero(~comparison.two_valued)
    # For a normal column, the variance of the square is two thirds of the fourth moment.
    squares[varied] = _SQUARES * (weights * variance)[varied] / (fourth[varied] * 2 / 3)

    members = (
        encoded.indicators.indptr,
        encoded.indicators.indices,
        weights[width:].astype(np.float32),
    )
    factors = principal * damping[:, None]
    summaries = Summaries(dense, squares, *members, factors, np.empty(rows, np.float32))
    fill_norms(summaries)
    return summaries
