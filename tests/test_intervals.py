"""Intervals where samples are small, clusters few, outcomes rare or overlap poor."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import COVARIATES, cohort, errors
from pytest import approx
from scipy import stats
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.tree import DecisionTreeRegressor

import deepmatch_lite as dm

Q, G = {"outcome_model": "a + x + z"}, {"treatment_model": "x + z"}
WAYS = {
    "gcomp": lambda data, **k: dm.gcomp(data, "y", "a", ["x", "z"], **Q, **k).effect(),
    "ipw": lambda data, **k: dm.ipw(data, "y", "a", ["x", "z"], **G, **k).effect(),
    "aipw": lambda data, **k: dm.aipw(data, "y", "a", ["x", "z"], **Q, **G, **k).effect(),
    "tmle": lambda data, **k: dm.tmle(data, "y", "a", ["x", "z"], **Q, **G, **k).effect(),
    "match": lambda data, **k: dm.match(data, "a", ["x", "z"], **k).effect("y"),
    "weight": lambda data, **k: dm.weight(data, "a", ["x", "z"], **k).effect("y"),
}


def simple(rows, seed, intercept):
    rng = np.random.default_rng(seed)
    x, z, noise = rng.normal(size=(3, rows))
    a = rng.random(rows) < expit(intercept + 0.6 * x - 0.4 * z)
    return pd.DataFrame({"x": x, "z": z, "a": a, "y": a + x + z + noise})


def test_two_plain_means_get_welchs_interval():
    data = cohort(40)
    ours = dm.gcomp(data, "y", "a", "x", outcome_model="a").effect()
    theirs = stats.ttest_ind(*(data["y"][data["a"] == k] for k in (1, 0)), equal_var=False)
    assert (ours.df, ours.p_value, *ours.ci) == approx(
        (theirs.df, theirs.pvalue, *theirs.confidence_interval())
    )


def test_pairs_get_the_paired_interval():
    m = dm.match(cohort(60), "a", COVARIATES, distance="mahalanobis", replace=False)
    theirs = stats.ttest_rel(*(m.data["y"][m.pairs[arm]] for arm in ("treated", "control")))
    assert (m.effect("y").df, *m.effect("y").ci) == approx(
        (theirs.df, *theirs.confidence_interval())
    )
    assert m.effect("y", small_sample=False).df == np.inf


@pytest.mark.parametrize("way", WAYS)
def test_few_clusters(way):
    def table(seed):
        data, rng = simple(240, seed, 0), np.random.default_rng([seed, 1])
        ward = rng.integers(6, size=240)
        treated = ward < 2
        return data.assign(ward=ward, a=treated, y=data["y"] - data["a"] + rng.normal(size=6)[ward])

    found = errors((WAYS[way](table(k), design=dm.Design(cluster="ward")) for k in range(150)), 0)
    assert found.coverage >= 0.91  # the plain formula covers about 75%


@pytest.mark.parametrize("way", WAYS)
def test_an_arm_in_one_cluster_is_refused(way):
    data = simple(400, 0, 0).assign(ward=np.arange(400) // 40, a=lambda d: d["ward"] == 3)
    with pytest.raises(ValueError, match="treated units are all in one cluster"):
        WAYS[way](data, design=dm.Design(cluster="ward"))


@pytest.mark.parametrize("way", WAYS)
def test_a_small_arm(way):
    found = errors((WAYS[way](simple(600, k, -3.8)) for k in range(200)), 1)
    assert found.coverage >= 0.91 and found.se < 1.35 * found.spread


def test_a_stratified_design_has_its_clusters_less_its_strata():
    data = simple(800, 0, 0).assign(ward=np.arange(800) % 8, region=np.arange(800) % 4)
    assert WAYS["tmle"](data, design=dm.Design(cluster="ward", strata="region")).df == 4


@pytest.mark.parametrize("flip", [False, True])
def test_a_right_outcome_model_is_enough_at_any_event_rate(flip):
    rng = np.random.default_rng(0)
    x = rng.normal(size=400_000)
    a = rng.random(len(x)) < expit(-x)
    y = rng.random(len(x)) < expit(-10 - 2 * x)
    roles = pd.DataFrame({"x": x, "a": a, "y": y ^ flip}), "y", "a", "x"
    ours = dm.tmle(*roles, outcome_model="a + x", treatment_model="1").effect("odds_ratio")
    assert ours.estimate == approx(
        dm.gcomp(*roles, outcome_model="a + x").effect("odds_ratio").estimate, rel=0.03
    )


@pytest.mark.filterwarnings("ignore:Positivity fails")
def test_learners_may_not_make_up_most_of_the_ate():
    roles = (
        simple(3000, 0, -7).assign(a=lambda d: d["x"] + 3 * (d["y"] % 1) > 4),
        "y",
        "a",
        ["x", "z"],
    )
    models = {"outcome_model": LinearRegression(), "treatment_model": LogisticRegression()}
    with pytest.raises(ValueError, match=r"Positivity fails for the ATE.*'x'.*estimand='att'"):
        dm.tmle(*roles, **models)
    assert dm.tmle(*roles, **models, estimand="att").effect().se < 1


def test_the_bootstrap_counts_clusters_that_are_not_in_the_table():
    data = simple(600, 0, 0).assign(ward=np.arange(600) % 24, sampled=8)
    data["region"] = data["ward"] // 2
    data["y"] += data["a"] * np.random.default_rng(1).normal(0, 2, 12)[data["region"]]
    design = dm.Design(cluster="ward", strata="region", sampled="sampled")
    learner, formula = (
        dm.gcomp(data, "y", "a", ["x", "z"], outcome_model=model, design=design, folds=1)
        .effect()
        .se
        for model in (LinearRegression(), "a + x + z")
    )
    assert learner == approx(formula, rel=0.2)


def test_the_interval_of_g_computation_allows_for_a_learners_bias():
    stump = DecisionTreeRegressor(max_depth=3)  # it leaves most of the effect out
    fit = dm.gcomp(simple(1500, 0, 0), "y", "a", ["x", "z"], outcome_model=stump, bootstrap=30)
    assert fit.effect(small_sample=False).ci[1] < 1 < fit.effect().ci[1]


def test_weights_from_a_learner_get_a_standard_error_near_the_spread():
    def both(seed):
        data = simple(800, seed, -0.5).assign(y=lambda d: d["y"] + 2 * d["x"])
        roles, model = ("a", ["x", "z"]), LogisticRegression()
        ipw = dm.ipw(data, "y", *roles, treatment_model=model).effect()
        return ipw, dm.weight(data, *roles, model=model).effect("y")

    for effects in zip(*map(both, range(60)), strict=True):
        found = errors(effects, 1)
        assert found.coverage >= 0.9 and found.se < 1.35 * found.spread


def test_a_ratio_of_amounts_is_not_called_a_risk_ratio():
    m = dm.match(cohort().assign(days=lambda d: np.exp(d["y"] / 3)), "a", COVARIATES)
    stay, death = (m.effect(name, "risk_ratio") for name in ("days", "died"))
    assert "Ratio of means" in repr(stay) and "Risk ratio" in repr(death)
    assert dm.plots.forest({"PSM": stay}).get_xlabel() == "Ratio of means"


def test_results_survive_pickling():
    data = cohort()
    fit = dm.tmle(data, "y", "a", COVARIATES, outcome_model="a + x + region", treatment_model="x")
    assert pickle.loads(pickle.dumps(fit)).effect() == fit.effect()
    for made in (
        dm.match(data, "a", COVARIATES),
        dm.weight(data, "a", COVARIATES, method="entropy"),
    ):
        assert pickle.loads(pickle.dumps(made)).effect("y") == made.effect("y")


def test_a_subgroup_may_be_absent_from_some_resamples():
    data = cohort(200).assign(first=lambda d: d.groupby("a").cumcount() < 2)
    options = {"outcome_model": DecisionTreeRegressor(max_depth=4), "bootstrap": 40}
    found = dm.gcomp(data, "y", "a", "x", estimand="att", **options).subgroups("first")
    assert 0 < found.p_value < 1 and (found.tidy()["se"] > 0).all()
