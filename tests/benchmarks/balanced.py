"""Balanced matching beside its peers."""

import time

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.special import expit

import deepmatch_lite as dm
from deepmatch_lite.studies.plasmode import COVARIATES, DEVELOPMENT

HIGHS_SECONDS = 30


def timed(job, repeats=3):
    """Return the least seconds of a few calls, and the job's result."""
    seconds = []
    for _ in range(repeats):
        started, result = time.perf_counter(), job()
        seconds.append(time.perf_counter() - started)
    return min(seconds), result


def largest_smd(m):
    return m.balance()["smd_after"].abs().max()


def svd_route():
    bench = dm.studies.Plasmode(dm.nis.read_nhds(), DEVELOPMENT)
    roles = bench.cohort(DEVELOPMENT[0], 3000, 57_000), "treated", COVARIATES
    ours, by_svd = timed(lambda: dm.match(*roles, method="balanced"))
    encoder = dm.Autoencoder(device="cpu", progress=False)
    theirs, by_network = timed(lambda: dm.deepmatch(*roles, encoder=encoder), repeats=1)
    check = f"largest SMDs {largest_smd(by_svd):.3f} and {largest_smd(by_network):.3f}"
    yield "Balanced matching, 60,000 stays", "the same on an autoencoder", ours, theirs, check


def cardinality_matching(x, treated, tolerance):
    """Find as many controls as there are treated, with every SMD within `tolerance`.

    This is the largest balanced sample. Told that every treated unit can be kept, HiGHS finds it
    far sooner than when it must also choose among the treated.
    """
    gaps = (x[~treated] - x[treated].mean(axis=0)) / x[treated].std(axis=0, ddof=1)
    ones, size = np.ones(len(gaps)), treated.sum()
    constraints = [
        LinearConstraint(ones, size, size),
        LinearConstraint(gaps.T, -tolerance * size, tolerance * size),
    ]
    options = {"time_limit": HIGHS_SECONDS}
    return milp(
        0 * ones, integrality=ones, bounds=Bounds(0, 1), constraints=constraints, options=options
    )


def race(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(5000, 30))
    treated = rng.random(len(x)) < expit(x[:, :10].sum(axis=1) / 4 - 2)
    data = pd.DataFrame(x).add_prefix("x")
    roles = data.assign(A=treated), "A", list(data)
    ours, m = timed(lambda: dm.match(*roles, method="balanced", replace=False))
    tolerance = largest_smd(m)
    theirs, found = timed(lambda: cardinality_matching(x, treated, tolerance), repeats=1)
    return ours, theirs, tolerance, found.success


def cardinality():
    """Give the median times over five tables."""
    ours, theirs, tolerances, solved = zip(*map(race, range(5)), strict=True)
    check = f"the peer is given our largest SMD, {np.median(tolerances):.3f}; "
    check += f"it solved {sum(solved)} of {len(solved)}"
    job = "Balanced matching, 5,000 x 30"
    yield job, "cardinality matching, HiGHS", np.median(ours), np.median(theirs), check
