"""The estimators and survey variances against R's tmle and survey packages."""

import re

import numpy as np
import pytest
from pytest import approx

import deepmatch_lite as dm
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


def assert_effects(fit, expected, better_se=None):
    keys = MEASURES.keys() & expected.keys()
    assert keys
    for key in keys:
        theirs, ours = expected[key], fit.effect(MEASURES[key])
        se = theirs.get("se", theirs.get("se_log"))
        se = better_se[key if key == "ATE" else f"log{key}"] if better_se else se
        assert (ours.estimate, ours.se) == approx((theirs["est"], se), rel=1e-6), key
    effect = fit.effect()
    means = expected["EY0"]["est"], expected["EY1"]["est"]
    assert (effect.mean_control, effect.mean_treated) == approx(means, rel=1e-6)


@tmle_cases
def test_tmle(reference, file, name):
    case = reference.expected(file)["cases"][name]
    fit = our_tmle(reference, case)
    assert_effects(fit, case, case.get("se_cluster_sum", case.get("se_centred")))
    assert fit.epsilon == approx(case["epsilon"], abs=1e-6)
    assert fit.predictions["truncated"].sum() == case["n_truncated"]


@tmle_cases
def test_tmle_on_the_treated(reference, file, name):
    case = reference.expected(file)["cases"][name]
    ours, theirs = our_tmle(reference, case, estimand="att").effect(), case["ATT"]
    # Here R's loop stops where it starts. Its own influence curve, which should average 0, averages
    # -0.02253754 (tmle 2.1.1), so its estimate is that far from solving its own equation.
    unsolved = -0.02253754 if name == "poor_overlap_gbound_025" else 0
    assert ours.estimate == approx(theirs["est"] + unsolved, abs=theirs["se"] / 4)
    if "unequal" not in name:  # where R averages each cluster's influence, and should sum it
        assert ours.se == approx(theirs["se"], rel=0.15)


def test_super_learner_tmle_on_the_lecture_data(reference):
    theirs = reference.expected("tmle_lecture_loose")["super_learner"]["ATE"]
    ours = dm.tmle(reference.table("lecture.csv"), "Y", "A", ["X1", "X2", "X3"]).effect()
    assert ours.estimate == approx(theirs["est"], abs=theirs["se"] / 4)
    assert ours.se == approx(theirs["se"], rel=0.05)


@simple_cases
def test_gcomp_ipw_and_aipw(reference, name):
    case = reference.expected("gcomp_ipw_aipw")["cases"][name]
    roles = arguments(reference, case)
    q, g = {"outcome_model": case["spec"]["Q"]}, {"treatment_model": case["spec"]["g"]}
    assert_effects(dm.gcomp(*roles, **q), case["gcomp"])
    assert_effects(dm.aipw(*roles, **q, **g), case["aipw"])
    assert_effects(stacked := dm.ipw(*roles, **g), case["ipw_hajek_stacked"])
    assert_effects(dm.ipw(*roles, **g, known_scores=True), case["ipw_hajek_weights_known"])
    unnormalised = dm.ipw(*roles, **g, known_scores=True, normalise=False)
    assert_effects(unnormalised, case["ipw_horvitz_thompson"])
    assert stacked.positivity()["effective"].to_dict() == approx(case["ess"])

    att = case["att"]
    assert dm.gcomp(*roles, **q, estimand="att").effect().estimate == approx(att["gcomp"])
    assert dm.ipw(*roles, **g, estimand="att").effect().estimate == approx(att["ipw_hajek"])
    effect = dm.aipw(*roles, **q, **g, estimand="att").effect()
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
    se = np.sqrt(sample.covariance((shares * (values - shares @ values))[:, None]).item())
    theirs = reference.expected("survey")["cases"][name]
    assert (shares @ values, se) == approx((theirs["est"], theirs["se"]), rel=1e-6)


@pytest.mark.parametrize("measure", ["difference", "risk_ratio"])
def test_survey_contrasts_through_every_estimator(reference, measure):
    roles = reference.table("nis_like.csv"), "DIED", "A", ["AGE"]
    design, q, g = dm.Design(**SURVEY), {"outcome_model": "A"}, {"treatment_model": "1"}
    theirs = reference.expected("survey")["cases"][measure.replace("diff", "risk_diff")]
    expected = theirs["est"], theirs.get("se", theirs.get("se_log"))
    for estimator, models in {dm.gcomp: q, dm.ipw: g, dm.aipw: q | g, dm.tmle: q | g}.items():
        effect = estimator(*roles, design=design, **models).effect(measure)
        assert (effect.estimate, effect.se) == approx(expected, rel=1e-6), estimator.__name__
