"""Balanced matching and its SVD coordinates, against known truth."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import COVARIATES, check_match, cohort, same_pairs, with_codes
from pytest import approx
from scipy.optimize import brentq
from scipy.spatial.distance import cdist, pdist
from scipy.special import expit

import deepmatch_lite as dm
from deepmatch_lite.core.coordinates import svd_coordinates
from deepmatch_lite.core.encoding import encode_columns
from deepmatch_lite.matching import balanced
from deepmatch_lite.matching.search.neighbours import nearest


def treat(data, logit, share, rng):
    intercept = brentq(lambda b: expit(b + logit).mean() - share, -20, 20)
    return data.assign(a=rng.random(len(data)) < expit(intercept + logit))


def clinic(rows, share, seed):
    """Return skewed and categorical confounders, and an untreated outcome without noise."""
    rng = np.random.default_rng(seed)
    age, cost, visits = rng.normal(size=rows), rng.lognormal(0, 0.8, rows), rng.poisson(2, rows)
    ward = rng.choice(list("abcd"), rows)
    data = pd.DataFrame({"age": age, "cost": cost, "visits": visits, "ward": ward})
    logit = 0.5 * age + 0.4 * np.log(cost) + 0.2 * visits + 0.5 * (ward == "a")
    risk = age + (age > 0.8) + np.log(cost) + 0.3 * visits * (ward == "a")
    return treat(data, logit, share, rng), risk / risk.std()


def match(data, **options):
    return dm.match(data, "a", data.columns.drop("a"), method="balanced", **options)


def bias(m, risk):
    """Return the bias in standard errors, for an outcome whose noise has the SD of `risk`."""
    treated, control = (m.pairs[arm].to_numpy() for arm in ("treated", "control"))
    variance = (len(treated) + np.square(np.bincount(control)).sum()) / len(treated) ** 2
    return np.mean(risk[treated] - risk[control]) / variance**0.5


@pytest.mark.parametrize("share", [0.05, 0.3, 0.7])
@pytest.mark.parametrize(("rows", "samples"), [(120, 40), (3000, 4)])
def test_bias_is_small_beside_the_standard_error_at_any_treated_share(rows, samples, share):
    studies = [clinic(rows, share, seed) for seed in range(samples)]
    found = [bias(match(data), risk) for data, risk in studies if data["a"].sum() > 2]
    assert abs(np.mean(found)) < 0.25


def test_controls_are_reused_only_where_distinct_ones_leave_bias():
    assert not any(match(clinic(3000, 0.05, seed)[0]).replace for seed in range(5))
    data, risk = clinic(3000, 0.42, 0)
    m, distinct = check_match(match(data)), check_match(match(data, replace=False))
    assert m.replace and m.unmatched.empty and distinct.unmatched.empty
    assert bias(distinct, risk) > 2 and abs(bias(m, risk)) < 0.25


def test_reuse_answers_confounding_that_no_linear_score_sees():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(4000, 3))).add_prefix("x")
    risk = np.abs(data["x0"]).to_numpy()
    m = match(treat(data, 1.5 * risk, 0.35, rng))
    assert m.replace and abs(bias(m, risk / risk.std())) < 0.25


def test_an_autoencoder_s_coordinates_serve_as_well():
    data, risk = clinic(2000, 0.5, 1)
    encoder = dm.Autoencoder(epochs=3, progress=False)
    assert abs(bias(dm.deepmatch(data, "a", data.columns[:4], encoder=encoder), risk)) < 0.25


def test_small_gaps_in_many_covariates_do_not_add_up():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(3000, 150))).add_prefix("x")
    risk = data.sum(axis=1).to_numpy() / 150**0.5
    assert abs(bias(match(treat(data, risk, 0.4, rng)), risk)) < 0.25


def test_whole_distributions_agree_among_many_covariates():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(4000, 30))).add_prefix("x")
    wave = np.sign(np.sin(3 * data["x0"])).to_numpy()
    m = match(treat(data, 0.7 * wave, 0.25, rng))
    before = wave[m.treated].mean() - wave[~m.treated].mean()
    after = np.mean(wave[m.pairs["treated"]] - wave[m.pairs["control"]])
    assert abs(after) < before / 4


def test_identical_controls_share_the_work():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.random((6000, 3)) < 0.5).add_prefix("b")
    data = treat(data, 0.5 * data.sum(axis=1), 0.7, rng)
    m, cells = match(data), data.groupby(["b0", "b1", "b2"])["a"]
    # The least sum of squared uses, if each cell's treated were spread evenly over its controls.
    least = (cells.sum() ** 2 / (cells.size() - cells.sum())).sum()
    assert np.square(m.pairs["control"].value_counts()).sum() < 1.15 * least
    assert m.balance()["smd_after"].abs().max() < 0.005


@pytest.mark.parametrize("replace", [None, False, True])
def test_strata_hold_even_when_dealt_into_blocks(monkeypatch, replace):
    monkeypatch.setattr(balanced, "_BLOCK", 50)
    data, _ = clinic(2000, 0.2, 2)
    data.loc[data["ward"] == "d", "a"] = True  # a stratum with no control
    m = check_match(match(data, exact="ward", replace=replace), ["ward"])
    assert set(m.unmatched.index) == set(data.index[data["ward"] == "d"])


def test_a_stratum_that_runs_out_brings_reuse():
    data = pd.DataFrame({"a": [1, 1, 0, 1] + [0] * 20, "site": [0] * 3 + [1] * 21, "x": 1.0})
    m = match(data, exact="site")
    assert m.replace and m.unmatched.empty


@pytest.mark.parametrize("intercept", [-2.5, 0])
def test_row_order_units_and_constants_change_no_pair(intercept):
    data = with_codes(cohort(1500, 3, intercept))[[*COVARIATES, "codes", "a"]]
    changed = data.sample(frac=1, random_state=0).assign(z=lambda d: d["z"] * 1024, same=0.1)
    assert same_pairs(match(data), match(changed))


def coordinates(data):
    return svd_coordinates(encode_columns(data, data.columns), 0)


def test_few_columns_keep_every_distance():
    data = cohort()[["x", "z", "region"]]
    plain = pd.get_dummies(data, dtype=float)
    plain[["x", "z"]] /= data[["x", "z"]].std(ddof=0)
    changed = data.assign(x=data["x"] * 1e6 + 1e9, same=3.3, label="one")
    assert pdist(coordinates(changed)) == approx(pdist(plain), abs=1e-5)


def test_many_columns_give_the_leading_principal_components():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=(9000, 20)) @ rng.normal(size=(20, 80)) + rng.normal(size=(9000, 80))
    data = pd.DataFrame(numbers).add_prefix("x").assign(ward=rng.choice(list("abcdef"), 9000))
    plain = np.hstack([numbers / numbers.std(axis=0), pd.get_dummies(data["ward"])])
    exact, ours = np.linalg.eigvalsh(np.cov(plain.T))[::-1], coordinates(data).var(axis=0, ddof=1)
    assert len(ours) == 64 and ours[:25] == approx(exact[:25], rel=1e-3)
    assert ours.sum() > 0.995 * exact[:64].sum()


@pytest.mark.parametrize("outlier", [1, 1e7])
@pytest.mark.parametrize("shape", [(3, 5, 1), (70, 1300, 9), (301, 2100, 64)])
def test_the_search_is_exact(shape, outlier):
    rng = np.random.default_rng(0)
    queries, points = (rng.standard_t(3, (rows, shape[2])) for rows in shape[:2])
    points[0] *= outlier
    queries[1] *= outlier
    expected = np.sort(cdist(queries, points, "sqeuclidean"))[:, :4]
    assert nearest(queries, points, 4)[1] == approx(expected, rel=1e-12)


def test_it_needs_neither_torch_nor_scikit_learn():
    program = (
        "import sys, deepmatch_lite as dm;"
        "dm.match(dm.datasets.nhefs(), 'qsmk', ['age', 'sex'], method='balanced');"
        "print(sorted({'torch', 'sklearn'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"
