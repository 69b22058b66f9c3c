"""G-computation with a learner, for which there is no variance formula."""

from dataclasses import replace

import numpy as np
import pandas as pd
from tqdm.auto import trange

from ..core.nuisance import refit, regress
from ..inference.weighted_means import weighted_means
from .problem import Problem
from .scores import Scores
from .solutions import Solution


def solve_by_bootstrap(
    problem: Problem,
    scores: Scores,
    repeats: int,
    kept: dict[bytes, np.ndarray],
    within: np.ndarray | None,
    small_sample: bool,
) -> Solution:
    """Average a learner's predictions. `kept` holds the draws made so far, by subgroup.

    A bootstrap cannot see the bias that comes from a learner's smoothing. AIPW's correction, the
    weighted mean of the residuals, estimates it, and its square is added to the variance.
    """
    target, weights = problem.shares(within)
    predictions, pull = problem.by_arm(problem.models["outcome"]), weights * scores.clever
    key = b"" if within is None else np.packbits(within).tobytes()
    if key not in kept:
        kept[key] = _draws(problem, target, repeats)
    sample = problem.cohort.sample
    usable = ~np.isnan(kept[key][:, :1])
    centred = np.where(usable, kept[key] - np.nanmean(kept[key], axis=0), 0)
    deviations = centred / (usable.sum() - 1) ** 0.5
    if sample.lonely == "average" and (strata := sample.cluster_strata()) is not None:
        deviations /= np.mean(np.bincount(strata) > 1) ** 0.5

    # The residuals' plain means lend their degrees of freedom, and the size of their correction.
    residuals = problem.residuals(predictions)
    line = weighted_means(residuals.sum(axis=1), problem.treated, weights.sum(axis=1))
    plain, arms = (
        problem.arm_means(target @ predictions, line.influence, weights, within, corrected)
        for corrected in (False, small_sample)
    )
    deviations *= np.linalg.norm(arms.deviations) / (np.linalg.norm(plain.deviations) or 1) or 1
    bias = -(pull * residuals).sum(axis=0) * small_sample
    return Solution(replace(arms, deviations=deviations, bias=bias))


def _draws(problem: Problem, target: np.ndarray, repeats: int) -> np.ndarray:
    """Refit on resampled clusters, drawing one fewer than each stratum has (Rao and Wu)."""
    sample, outcome = problem.cohort.sample, problem.models["outcome"]
    rng, strata = np.random.default_rng(problem.seed), sample.cluster_strata()
    strata = np.zeros(sample.cluster_count(), dtype=int) if strata is None else strata
    members = pd.Series(strata).groupby(strata).indices.values()
    clusters = np.arange(len(sample.weights)) if sample.clusters is None else sample.clusters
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
        if not problem.arms[rows].any(axis=0).all() or not target[rows].any():
            draws.append(np.full(2, np.nan))  # keeps the subgroups' draws side by side
            continue
        versions, y = [x[rows] for x in outcome.versions], outcome.target[rows]
        weights = (problem.weights * factor[inside])[rows]
        if outcome.learner is None:
            glm = regress(versions[0], y, weights)
            predictions = np.stack([glm.predict(x) for x in versions])
        else:
            predictions = refit(outcome.learner, versions, y, weights, problem.seed)
        by_arm = np.where(problem.treated[rows], predictions[::-1], predictions)
        draws.append(np.average(by_arm, axis=1, weights=(target * factor[inside])[rows]))
    return np.array(draws)
