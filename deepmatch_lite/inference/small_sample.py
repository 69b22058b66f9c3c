"""Bell and McCaffrey's (2002) correction for few clusters, small arms and uneven weights.

A cluster that carries a large share of its arm's mean pulls that mean towards itself, so its
residual understates its noise. The correction, known as CR2, scales each residual so that its
variance would be right if all rows were independent and equally noisy. The degrees of freedom are
Satterthwaite's, under the same assumption. Without clusters each row is one. For two plain means
this gives Welch's t interval, and for matched pairs the paired one.
"""

from dataclasses import dataclass

import numpy as np

from .design import Sample, group_sums


@dataclass(frozen=True, eq=False)
class Freedom:
    """What sets the degrees of freedom of any contrast of the two arms' means.

    `by_arm` holds the covariance of the means that comes from each arm's rows. `instability` is
    half the covariance of the two arms' variance estimates, each relative to its mean.
    """

    by_arm: np.ndarray
    instability: np.ndarray
    most: float

    def of(self, gradient: np.ndarray) -> float:
        """Return the degrees of freedom of the contrast with this gradient."""
        parts = self.by_arm @ gradient @ gradient
        parts = parts / parts.sum() if parts.sum() > 0 else np.full(2, 0.5)
        return float(np.clip(1 / (parts @ self.instability @ parts), 1, self.most))


def correct(
    sample: Sample, influence: np.ndarray, shares: np.ndarray
) -> tuple[np.ndarray, Freedom]:
    """Return the influence values of the domain's rows, corrected, and their degrees of freedom.

    `shares` has the columns (control, treated): each row's share of its own arm's mean.
    """
    clusters = None if sample.clusters is None else sample.clusters[sample.domain]

    def totals(values: np.ndarray) -> np.ndarray:
        return values if clusters is None else group_sums(clusters, values)

    # By cluster and arm: the share W of the mean, and the share V of the mean's variance.
    share, noise = totals(shares), totals(shares * shares)
    noise = noise / noise.sum(axis=0)
    shrunk = noise * (1 - 2 * share) + share * share  # the variance of the cluster's residual
    inflation = np.sqrt((noise + 1e-200) / (np.maximum(shrunk, 1e-12 * noise) + 1e-200))
    in_arm = shares != 0
    by_row = inflation if clusters is None else inflation[clusters]
    factor = np.where(in_arm[:, 1], by_row[:, 1], np.where(in_arm[:, 0], by_row[:, 0], 1))
    influence = influence * factor[:, None]
    parts = [totals(influence * in_arm[:, arm, None]) for arm in (0, 1)]

    # An arm's corrected residuals have the covariance diag(D) + U K U', where U has two columns.
    diagonal, kernel = noise * inflation**2, np.array([[1, -1], [-1, 0]])
    factors = [np.array([share[:, arm], noise[:, arm]]) * inflation[:, arm] for arm in (0, 1)]
    mixed = diagonal.T @ (noise - diagonal)
    instability = diagonal.T @ diagonal + mixed + mixed.T
    for one, other in np.ndindex(2, 2):
        cross = factors[one] @ factors[other].T
        instability[one, other] += np.trace(kernel @ cross @ kernel @ cross.T)
    by_arm = np.array([part.T @ part for part in parts])
    return influence, Freedom(by_arm, instability, sample.freedom())


def undo_leverage(residuals: np.ndarray, leverage: np.ndarray, share: np.ndarray) -> np.ndarray:
    """Scale up a regression's residuals for the leverage beyond a row's `share` of its arm's mean.

    `correct` allows for that share. A row that the regression fits exactly has no residual to
    scale, so the factor stops at 10.
    """
    return residuals / np.sqrt(np.clip((1 - leverage) / np.maximum(1 - share, 0.01), 0.01, 1))
