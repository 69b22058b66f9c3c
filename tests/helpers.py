"""Tables to test on, and the invariants that every matching must keep."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
from pytest import approx
from scipy.special import expit

COVARIATES = ["x", "z", "smoker", "region"]


def cohort(rows=400, seed=0, intercept=-1.0):
    """A confounded table in which treatment `a` adds 1 to `y`."""
    rng = np.random.default_rng(seed)
    x, z = rng.normal(size=(2, rows))
    smoker, region = rng.random(rows) < 0.4, rng.choice(["north", "south", "west"], rows)
    a = rng.binomial(1, expit(intercept + 0.6 * x - 0.4 * z + 0.4 * smoker))
    y = a + x + 0.5 * z + smoker + (region == "west") + rng.normal(size=rows)
    died = rng.binomial(1, expit(-1 + 0.5 * a + 0.7 * x))
    return pd.DataFrame(
        {"x": x, "z": z, "smoker": smoker, "region": region, "a": a, "y": y, "died": died}
    )


def with_codes(data, seed=0, vocabulary=100):
    """Add a column of code lists, in which the first ten codes are commoner in the treated."""
    rng = np.random.default_rng(seed)
    chance = np.where(np.arange(vocabulary) < 10, 0.1 + 0.15 * data[["a"]].to_numpy(), 0.03)
    held = rng.random(chance.shape) < chance
    return data.assign(codes=[[f"C{k}" for k in np.flatnonzero(row)] for row in held])


def check_match(m, exact=(), score=None):
    """Assert what must hold of any matching, and return it."""
    pairs, treated, weights = m.pairs, m.treated, m.weights
    assert treated[pairs["treated"]].all() and not treated[pairs["control"]].any()
    assert not pairs.duplicated(["treated", "control"]).any()
    assert m.replace or pairs["control"].is_unique
    assert pairs["treated"].value_counts().max() <= m.ratio
    assert (pairs["distance"] >= 0).all()
    for name in exact:
        column = m.data[name]
        assert column[pairs["treated"]].tolist() == column[pairs["control"]].tolist()
    if score is not None:
        gaps = score[pairs["treated"]].to_numpy() - score[pairs["control"]].to_numpy()
        assert np.abs(gaps).max() <= m.caliper_width * (1 + 1e-9)

    assert weights.index.equals(m.data.index)
    assert set(weights.index[weights > 0]) == {*pairs["treated"], *pairs["control"]}
    assert (weights[pairs["treated"]] == 1).all()
    assert weights[pairs["control"].unique()].mean() == approx(1)
    assert set(m.unmatched.index) == set(treated.index[treated]) - set(pairs["treated"])
    return m


def same_pairs(one, other):
    return set(map(tuple, one.pairs.values[:, :2])) == set(map(tuple, other.pairs.values[:, :2]))


def errors(effects, truth):
    """Summarise repeated estimates of a known difference or ratio."""
    rows = [(e.estimate - truth, e.se, e.ci[0] <= truth <= e.ci[1]) for e in effects]
    error, se, covered = np.array(rows).T
    return SimpleNamespace(
        bias=error.mean(), spread=error.std(ddof=1), se=se.mean(), coverage=covered.mean()
    )
