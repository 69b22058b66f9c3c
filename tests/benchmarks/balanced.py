"""Balanced and exact latent matching beside their peers, in processor seconds."""

import time

import numpy as np
import pandas as pd
from scipy.optimize import Bounds, LinearConstraint, milp
from scipy.special import expit
from sklearn.neighbors import NearestNeighbors

import deepmatch_lite as dm
from deepmatch_lite.matching.assign import assign
from deepmatch_lite.matching.units import Units
from deepmatch_lite.studies.plasmode import COVARIATES, DEVELOPMENT

HIGHS_SECONDS = 120


def timed(job, repeats=3):
    """Return the least processor seconds of a few calls, and the job's result."""
    seconds = []
    for _ in range(repeats):
        started, result = time.process_time(), job()
        seconds.append(time.process_time() - started)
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
    """Keep as many of each arm as can have means within `tolerance` (Zubizarreta et al. 2014)."""
    sign, limit = np.where(treated, 1.0, -1.0), tolerance * treated
    constraints = [
        LinearConstraint(sign, 0, 0),
        LinearConstraint(np.vstack([x.T * sign - limit, -x.T * sign - limit]), ub=0),
    ]
    return milp(
        -1.0 * treated,
        integrality=np.ones(len(x)),
        bounds=Bounds(0, 1),
        constraints=constraints,
        options={"time_limit": HIGHS_SECONDS},
    )


def cardinality():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(5000, 30))
    treated = rng.random(len(x)) < expit(x[:, :10].sum(axis=1) / 4 - 2)
    data = pd.DataFrame(x).add_prefix("x")
    roles = data.assign(A=treated), "A", list(data)
    ours, m = timed(lambda: dm.match(*roles, method="balanced", replace=False))
    x, tolerance = x / x[treated].std(axis=0, ddof=1), largest_smd(m)
    theirs, found = timed(lambda: cardinality_matching(x, treated, tolerance), repeats=1)
    kept = 0 if found.x is None else round(-found.fun)
    check = f"every SMD within {tolerance:.4f}; {len(m.pairs)} and {kept} pairs"
    check += "" if found.success else "; the peer was stopped at its time limit"
    yield "Balanced matching, 5,000 x 30", "cardinality matching, HiGHS", ours, theirs, check


def exact_search():
    study = dm.studies.Synthetic(seed=0)
    points = dm.Autoencoder(epochs=5, progress=False).fit_transform(study.data[study.features])
    units = Units.of(study.data["treated"], 0)
    queries, controls = points[study.treated], points[~study.treated]
    ours, _ = timed(lambda: assign(units, points, "closest"))
    search = NearestNeighbors(n_neighbors=64, algorithm="brute")
    theirs, _ = timed(lambda: search.fit(controls).kneighbors(queries))
    job = f"Exact latent matching, {len(queries):,} x {len(controls):,} x 64"
    yield job, "scikit-learn, brute force", ours, theirs, "the peer only searches"
