"""The variances of a matched effect that R's MatchIt and Matching packages give."""

from dataclasses import replace

import numpy as np

from ..inference.means import ArmMeans
from ..inference.weighted_means import Linearised
from .assign import Pairs


def with_hc3(means: ArmMeans, line: Linearised) -> ArmMeans:
    """Use the sandwich of type HC3, which divides each residual by 1 less its leverage."""
    return replace(means, deviations=line.influence / np.maximum(1 - line.leverage, 1e-8)[:, None])


def with_regression_freedom(means: ArmMeans, line: Linearised) -> ArmMeans:
    """Add the factor (n - 1) / (n - k) that R's clustered sandwich gives a linear regression."""
    rows, terms = np.count_nonzero(line.shares), round(line.leverage.sum())
    return replace(means, difference_factor=(rows - 1) / (rows - terms))


def abadie_imbens_variance(pairs: Pairs, values: np.ndarray) -> float:
    """Return the variance of a matched difference, if every outcome is equally noisy."""
    shares, differences = pairs.shares(), values[pairs.treated] - values[pairs.control]
    by_unit = np.bincount(pairs.treated, shares * differences)[np.unique(pairs.treated)]
    noise = np.average((differences - by_unit.mean()) ** 2, weights=shares) / 2
    reuse = np.sum(np.bincount(pairs.control, shares) ** 2) - shares @ shares
    return float((by_unit.var() * len(by_unit) + noise * reuse) / len(by_unit) ** 2)
