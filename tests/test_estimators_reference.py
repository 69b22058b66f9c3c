"""The estimators, weights and survey variances against R's tmle, survey and estimatr."""

import re
from functools import partial
from itertools import product
from operator import itemgetter

import numpy as np
import pytest
from pytest import approx
from reference.comparing import assert_weights

import deepmatch_lite as dm
from conftest import OUTSIDE, OWN
from deepmatch_lite.inference.design import Sample

MEASURES = {"ATE": "difference", "diff": "difference", "RR": "risk_ratio", "OR": "odds_ratio"}
TMLE_CASES = {
    "tmle_lecture": "main_terms_outcome omitted_outcome omitted_exposure correct",
    "tmle_real": "lalonde_continuous lalonde_binary",
    "tmle_simulated": "binary binary_target_gwt binary_no_truncation continuous missing "
    "missing_continuous weights clusters_equal clusters_unequal weights_clusters_equal "
    "weights_clusters_unequal poor_overlap poor_overlap_gbound_025",
}
tmle_cases = pytest.mark.parametrize(
    ("file", "name"), [(file, name) for file, names in TMLE_CASES.items() for name in names.split()]
)
simple_cases = pytest.mark.parametrize(
    "name",
    ["binary", "lecture_correct"]
    + [f"lecture_{k}" for k in ("main_terms_outcome", "omitted_outcome", "omitted_exposure")],
)


def arguments(reference, case):
    spec = case["spec"]
    data = reference.table(case["input"]).rename(columns={spec.get("A", "A"): "A"})
    covariates = sorted(set(re.findall(r"\w+", f"{spec['Q']} {spec['g']}")) - {"A"})
    return data, spec.get("Y", "Y"), "A", covariates


def our_tmle(reference, case, **options):
    spec = case["spec"]
    return dm.tmle(
        *arguments(reference, case),
        outcome_model=spec["Q"],
        treatment_model=spec["g"],
        missing_model=spec["Delta"],
        design=dm.Design(weights=spec["weights"], cluster=spec["id"]),
        bounds=spec["gbound"],
        weighted_update=spec["target_gwt"],
        **options,
    )


def assert_effects(effect_of, expected, better_se=None):
    keys = MEASURES.keys() & expected.keys()
    assert keys
    for key in keys:
        theirs, ours = expected[key], effect_of(MEASURES[key], small_sample=False)
        se = theirs.get("se", theirs.get("se_log"))
        se = better_se[key if key == "ATE" else f"log{key}"] if better_se else se
        assert (ours.estimate, ours.se) == approx((theirs["est"], se), rel=1e-6), key
    effect = effect_of()
    means = expected["EY0"]["est"], expected["EY1"]["est"]
    assert (effect.mean_control, effect.mean_treated) == approx(means, rel=1e-6)


@tmle_cases
def test_tmle(reference, file, name):
    case = reference.expected(file)["cases"][name]
    fit = our_tmle(reference, case)
    assert_effects(fit.effect, case, case.get("se_cluster_sum", case.get("se_centred")))
    assert fit.epsilon == approx(case["epsilon"], abs=1e-6)
    assert fit.predictions["truncated"].sum() == case["n_truncated"]


@tmle_cases
def test_tmle_on_the_treated(reference, file, name):
    case = reference.expected(file)["cases"][name]
    ours = our_tmle(reference, case, estimand="att").effect(small_sample=False)
    # R recalibrates the ATT's scores without the sampling weights. Ours depend on treatment, so
    # its estimate is a fifth too small, and the one-step estimate from its own fits stands in.
    theirs = case.get("ATT_one_step", case["ATT"])
    # Here R's loop stops where it starts. Its own influence curve, which should average 0, averages
    # -0.02253754 (tmle 2.1.1), so its estimate is that far from solving its own equation.
    stopped = reference is OUTSIDE and name == "poor_overlap_gbound_025"
    unsolved = -0.02253754 if stopped else 0
    assert ours.estimate == approx(theirs["est"] + unsolved, abs=theirs["se"] / 4)
    # With unequal clusters R averages each cluster's influence, and should sum it.
    if "unequal" not in name or "ATT_one_step" in case:
        assert ours.se == approx(theirs["se"], rel=0.15)


def test_super_learner_tmle_on_the_lecture_data(reference):
    theirs = reference.expected("tmle_lecture_loose")["super_learner"]["ATE"]
    fit = dm.tmle(reference.table("lecture.csv"), "Y", "A", ["X1", "X2", "X3"])
    ours = fit.effect(small_sample=False)
    assert ours.estimate == approx(theirs["est"], abs=theirs["se"] / 4)
    assert ours.se == approx(theirs["se"], rel=0.05)


@simple_cases
def test_gcomp_ipw_and_aipw(reference, name):
    case = reference.expected("gcomp_ipw_aipw")["cases"][name]
    roles = arguments(reference, case)
    q, g = {"outcome_model": case["spec"]["Q"]}, {"treatment_model": case["spec"]["g"]}
    assert_effects(dm.gcomp(*roles, **q).effect, case["gcomp"])
    assert_effects(dm.aipw(*roles, **q, **g).effect, case["aipw"])
    stacked = dm.ipw(*roles, **g)
    assert_effects(stacked.effect, case["ipw_hajek_stacked"])
    assert_effects(dm.ipw(*roles, **g, known_scores=True).effect, case["ipw_hajek_weights_known"])
    unnormalised = dm.ipw(*roles, **g, known_scores=True, normalise=False)
    assert_effects(unnormalised.effect, case["ipw_horvitz_thompson"])
    assert stacked.positivity()["effective"].to_dict() == approx(case["ess"])

    att = case["att"]
    assert dm.gcomp(*roles, **q, estimand="att").effect().estimate == approx(att["gcomp"])
    assert dm.ipw(*roles, **g, estimand="att").effect().estimate == approx(att["ipw_hajek"])
    effect = dm.aipw(*roles, **q, **g, estimand="att").effect(small_sample=False)
    assert (effect.estimate, effect.se) == approx((att["aipw"]["est"], att["aipw"]["se"]))


SURVEY = {"weights": "DISCWT", "cluster": "HOSP_NIS", "strata": "NIS_STRATUM", "domain": "domain"}


@pytest.mark.parametrize(
    ("name", "column", "changes"),
    [
        ("overall_mean_DIED", "DIED", {"domain": None}),
        ("domain_mean_DIED", "DIED", {}),
        ("domain_mean_LOS", "LOS", {}),
        *[
            (f"lonely_{rule}", "DIED", {"strata": "STRATUM_LONELY", "lonely": rule})
            for rule in ("adjust", "certainty", "average")
        ],
    ],
)
def test_survey_means(reference, name, column, changes):
    data = reference.table("nis_like.csv")
    sample = Sample.read(data, dm.Design(**SURVEY | changes))
    shares, values = sample.weights * sample.domain, data[column].to_numpy()
    shares /= shares.sum()
    influence = shares * (values - shares @ values)
    se = np.linalg.norm(sample.deviations(influence[sample.domain, None]))
    theirs = reference.expected("survey")["cases"][name]
    assert (shares @ values, se) == approx((theirs["est"], theirs["se"]), rel=1e-6)


@pytest.mark.parametrize("measure", ["difference", "risk_ratio"])
def test_survey_contrasts_through_every_estimator(reference, measure):
    roles = reference.table("nis_like.csv"), "DIED", "A", ["AGE"]
    design, q, g = dm.Design(**SURVEY), {"outcome_model": "A"}, {"treatment_model": "1"}
    theirs = reference.expected("survey")["cases"][measure.replace("diff", "risk_diff")]
    expected = theirs["est"], theirs.get("se", theirs.get("se_log"))
    for estimator, models in {dm.gcomp: q, dm.ipw: g, dm.aipw: q | g, dm.tmle: q | g}.items():
        effect = estimator(*roles, design=design, **models).effect(measure, small_sample=False)
        assert (effect.estimate, effect.se) == approx(expected, rel=1e-6), estimator.__name__


DESIGNS = {
    "none": None,
    "weights": dm.Design(weights="w"),
    "survey": dm.Design(weights="w", cluster="cluster", strata="stratum"),
}
WEIGHTINGS = [("overlap", "ato"), *product(["propensity", "entropy"], ["ate", "att", "atc"])]


@pytest.mark.parametrize("design", DESIGNS)
@pytest.mark.parametrize(("method", "estimand"), WEIGHTINGS)
def test_weights_and_their_effects(method, estimand, design):
    file = OWN.expected("weighting")
    expected = file["cases"][f"{method}_{estimand}_{design}"]
    options = {"method": method, "estimand": estimand, "design": DESIGNS[design]}
    weighting = dm.weight(OWN.table(file["input"]), "A", file["covariates"], **options)
    assert_weights(weighting, expected)
    for outcome in ("Y", "Yc"):
        assert_effects(partial(weighting.effect, outcome), expected[outcome])


def crude_difference(name, treatment, cluster):
    """Return our default effect with equal weights in each arm, and R's case of that name."""
    file = OWN.expected("few_clusters")
    design = dm.Design(cluster=cluster)
    weighting = dm.weight(OWN.table(file["input"]), treatment, ["W1"], model="1", design=design)
    return weighting.effect("Yc"), file["cases"][name]


@pytest.mark.parametrize(
    "case",
    [
        ("welch_rows", "A", None),
        ("welch_cluster_means", "A_between_equal", "cluster_equal"),
        ("cr2_within_equal", "A_within_equal", "cluster_equal"),
    ],
    ids=itemgetter(0),
)
def test_small_sample_intervals(case):
    ours, theirs = crude_difference(*case)
    expected = theirs["est"], theirs["se"], theirs["df"], *theirs["ci"]
    assert (ours.estimate, ours.se, ours.df, *ours.ci) == approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    "case",
    [
        ("cr2_between_equal", "A_between_equal", "cluster_equal"),
        ("cr2_between", "A_between", "cluster"),
    ],
    ids=itemgetter(0),
)
def test_standard_error_between_clusters_is_cr2(case):
    ours, theirs = crude_difference(*case)
    assert (ours.estimate, ours.se) == approx((theirs["est"], theirs["se"]), rel=1e-6)


def test_interval_within_unequal_clusters_is_that_of_cr2():
    ours, theirs = crude_difference("cr2_within", "A", "cluster")
    assert (ours.estimate, ours.se) == approx((theirs["est"], theirs["se"]), rel=1e-6)
    # As in Welch's test, each arm counts by its observed variance; R takes the two to be equal.
    assert ours.df == approx(theirs["df"], rel=0.05)
