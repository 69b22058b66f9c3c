"""The bootstrap of g-computation with a learner, for which there is no variance formula."""

import numpy as np
import pandas as pd
from tqdm.auto import trange

from ..core.nuisance import Nuisance, refit, regress
from .problem import Problem


def bootstrap_covariance(problem: Problem, outcome: Nuisance, repeats: int) -> np.ndarray:
    """Refit on resampled clusters, drawing one fewer than each stratum has (Rao and Wu)."""
    sample, rng = problem.sample, np.random.default_rng(problem.seed)
    clusters = np.arange(len(sample.weights)) if sample.clusters is None else sample.clusters
    strata = np.zeros(clusters.max() + 1, dtype=int)
    strata[clusters] = 0 if sample.strata is None else sample.strata
    members = pd.Series(strata).groupby(strata).indices.values()
    inside, draws = clusters[sample.domain], []
    for _ in trange(repeats, desc="bootstrap", leave=False, delay=10):
        copies, factor = np.ones(len(strata), dtype=int), np.ones(len(strata))
        for units in members:
            if (size := len(units)) > 1:
                copies[units] = rng.multinomial(size - 1, np.full(size, 1 / size))
                factor[units] = size / (size - 1)
            elif sample.lonely == "adjust":
                copies[units] = rng.choice([0, 2])
        rows = np.repeat(np.arange(len(inside)), copies[inside])
        if not problem.arms[rows].any(axis=0).all():
            continue
        versions, y = [x[rows] for x in outcome.versions], outcome.target[rows]
        weights = (problem.weights * factor[inside])[rows]
        if outcome.learner is None:
            glm = regress(versions[0], y, weights)
            predictions = np.stack([glm.predict(x) for x in versions])
        else:
            predictions = refit(outcome.learner, versions, y, weights, problem.seed)
        by_arm = np.where(problem.treated[rows], predictions[::-1], predictions)
        draws.append(np.average(by_arm, axis=1, weights=(problem.share * factor[inside])[rows]))
    pooled = np.mean([len(units) > 1 for units in members]) if sample.lonely == "average" else 1
    return np.cov(np.transpose(draws)) / pooled
