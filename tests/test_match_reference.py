"""Matching and sensitivity against R's MatchIt, optmatch, Matching and sandwich."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from reference.comparing import assert_weights
from scipy.spatial.distance import cdist
from scipy.special import logit
from scipy.stats import norm

import deepmatch_lite as dm
from conftest import OWN
from deepmatch_lite.matching.assign import Pairs
from deepmatch_lite.matching.request import Request

MATCHIT_DEFAULTS = {"replace": False, "order": "largest"}
CALIPER = {"distance": "logit", "caliper": 0.2}
CASES = {
    "nearest_largest": {},
    "nearest_smallest": {"order": "smallest"},
    "nearest_data": {"order": "data"},
    "nearest_closest": {"order": "closest"},
    "logit_largest": {"distance": "logit"},
    "caliper_largest": CALIPER,
    "caliper_closest": CALIPER | {"order": "closest"},
    "replacement": {"replace": True},
    "ratio2": {"ratio": 2},
    "ratio2_caliper": CALIPER | {"ratio": 2},
    "exact_nearest": {"exact": True},
    "mahalanobis": {"distance": "mahalanobis", "order": "data"},
    "mahalanobis_closest": {"distance": "mahalanobis", "order": "closest"},
    "mahalanobis_in_caliper": {"distance": "mahalanobis", "caliper": 0.2},
    "euclidean": {"distance": "euclidean", "order": "data"},
    "optimal": {"order": "optimal"},
    "optimal_mahalanobis": {"distance": "mahalanobis", "order": "optimal"},
}


def match_as_in(reference, file, options, covariates=None):
    """Match the table that a file of R's results is about."""
    spec = file["spec"]
    if "exact" in options:
        options = options | {"exact": spec["exact"].split("+")}
    data = reference.table(file["input"])
    return dm.match(data, spec["treatment"], covariates or spec["covariates"], **options)


def run(reference, name, case):
    file = reference.expected(f"match_{name}")
    return match_as_in(reference, file, MATCHIT_DEFAULTS | CASES[case]), file


def with_pairs_of_r(reference, name, case):
    """Our result around R's own pairs, which differ from ours on ties and among equal optima."""
    m, file = run(reference, name, case)
    expected = file["cases"][case]
    treated, control = np.array([(t, c) for t, *cs in expected["pairs"] for c in cs]).T
    pairs = Pairs.between(treated, control, np.zeros((len(m.data), 1)))
    request = Request(m._cohort, m.estimand, exact=[], seed=0, repeat=m._repeat)
    return request.result(m.method, pairs, replace=m.replace, ratio=m.ratio), file["spec"], expected


def assert_pairs(m, expected, chooser="treated", chosen="control"):
    assert [[row, *rows] for row, rows in m.pairs.groupby(chooser)[chosen]] == expected["pairs"]


def assert_totals(m, expected):
    assert m.pairs["distance"].sum() == approx(expected["total_distance"], rel=1e-6)
    assert m.caliper_width == approx(expected["caliper_width"] or np.inf, rel=1e-6)
    sizes = [expected[key] for key in ("n_treated_matched", "n_controls_matched")]
    assert m.tidy()["matched"].tolist() == sizes
    assert m.tidy().loc["control", "effective"] == approx(expected["control_ess"])


def assert_balance(m, covariates, expected):
    columns = ["smd_before", "smd_after", "variance_ratio", "ks"]
    if isinstance(expected["balance"], dict):
        theirs = pd.DataFrame(expected["balance"], covariates)[columns]
    else:  # the outside results hold the rows of cobalt's table
        theirs = pd.DataFrame(expected["balance"]).set_index("variable").loc[covariates]
        theirs = theirs[["smd_treated_before", "smd_treated_after", "vr_after", "ks_after"]]
    ours = m.balance().loc[covariates, columns]
    assert ours.to_numpy() == approx(theirs.to_numpy(float), abs=1e-6, nan_ok=True)


def assert_effects(m, spec, expected, adjusted=False):
    effect = partial(m.effect, small_sample=False)
    continuous, binary = spec["continuous_outcome"], spec["binary_outcome"]
    effects = {
        "att_continuous": effect(continuous),
        "risk_difference": effect(binary),
        "risk_ratio": effect(binary, "risk_ratio"),
        "odds_ratio": effect(binary, "odds_ratio"),
    }
    if adjusted:
        effects["att_continuous_adjusted"] = effect(continuous, covariates=spec["covariates"])
        effects["rr_adjusted"] = effect(binary, "risk_ratio", covariates=spec["covariates"])
    for key, ours in effects.items():
        theirs, tolerance = expected[key], 1e-4 if key == "rr_adjusted" else 1e-6
        se = theirs.get("se", theirs.get("se_log"))
        margins = norm.ppf([0.025, 0.975]) * se
        ci = theirs["est"] * np.exp(margins) if "se_log" in theirs else theirs["est"] + margins
        assert ours.estimate == approx(theirs["est"], rel=1e-6, abs=1e-9), key
        assert ours.se == approx(se, rel=tolerance), key
        assert ours.ci == approx(tuple(ci), rel=tolerance), key


def test_every_case_of_the_reference_is_covered(reference):
    for name in ("binary", "lalonde"):
        assert set(reference.expected(f"match_{name}")["cases"]) == set(CASES)


@pytest.mark.parametrize("name", ["binary", "lalonde"])
def test_propensity_scores(reference, name):
    m, file = run(reference, name, "nearest_largest")
    theirs = file["propensity"]
    assert m.propensity.tolist()[: len(theirs)] == approx(theirs, abs=1e-7)


@pytest.mark.parametrize("case", CASES)
def test_pairs_are_identical_without_ties(reference, case):
    m, file = run(reference, "binary", case)
    assert_totals(m, file["cases"][case])
    if case != "optimal":
        assert_pairs(m, file["cases"][case])


@pytest.mark.parametrize("case", CASES)
def test_total_distance_with_ties(reference, case):
    m, file = run(reference, "lalonde", case)
    # Between distinct points at equal distance, a greedy choice changes what later units get.
    loose = case in ("mahalanobis", "mahalanobis_closest", "euclidean")
    expected = file["cases"][case]
    assert m.pairs["distance"].sum() == approx(
        expected["total_distance"], rel=5e-3 if loose else 1e-6
    )
    assert m.pairs["treated"].nunique() == expected["n_treated_matched"]


@pytest.mark.parametrize("name", ["binary", "lalonde"])
@pytest.mark.parametrize("case", CASES)
def test_balance_and_effects(reference, name, case):
    m, spec, expected = with_pairs_of_r(reference, name, case)
    assert_balance(m, spec["covariates"], expected)
    assert_effects(m, spec, expected, adjusted=True)


@pytest.mark.parametrize(
    ("case", "options"),
    {
        "nearest_smallest": {"order": "smallest"},
        "nearest_largest": {},
        "caliper_closest": CASES["caliper_closest"],
        "replacement": CASES["replacement"],
        "mahalanobis": CASES["mahalanobis"],
    }.items(),
)
def test_pairs_for_the_effect_on_the_controls(case, options):
    file = OWN.expected("match_atc")
    spec, expected = file["spec"], file["cases"][case]
    m = match_as_in(OWN, file, MATCHIT_DEFAULTS | options | {"estimand": "atc"})
    assert_pairs(m, expected, chooser="control", chosen="treated")
    assert_totals(m, expected)
    assert_balance(m, spec["covariates"], expected)
    assert_effects(m, spec, expected)


SUBCLASS_CASES = {
    "subclass": {"method": "subclass", "subclasses": 6},
    "sturges": {"method": "coarsened"},
    "cutpoints": {"method": "coarsened", "cutpoints": {"W1": [-1, 0, 0.5], "W2": 3, "W3": 2}},
    "full_mahalanobis": {"method": "full", "distance": "mahalanobis"},
}


@pytest.mark.parametrize("estimand", ["att", "atc", "ate"])
@pytest.mark.parametrize("case", SUBCLASS_CASES)
def test_subclasses_weights_balance_and_effects(case, estimand):
    file = OWN.expected("match_subclasses")
    expected = file["cases"][f"{case}_{estimand}"]
    options = SUBCLASS_CASES[case] | {"estimand": estimand}
    m = match_as_in(OWN, file, options, expected["covariates"])
    # R's subclasses are stored numbered from 1 in order of appearance, with 0 for the unmatched.
    assert (pd.factorize(m.subclass)[0] + 1).tolist() == expected["subclass"]
    assert_weights(m, expected)
    assert_balance(m, expected["covariates"], expected)
    assert_effects(m, file["spec"], expected)


FULL_CASES = {
    "propensity": {"distance": "propensity"},
    "logit": {"distance": "logit"},
    "exact": {"distance": "propensity", "exact": True},
    "caliper": {"distance": "logit", "caliper": 0.05},
    "exact_caliper": CALIPER | {"exact": True},
    "mahalanobis": {"distance": "mahalanobis"},
    "mahalanobis_exact": {"distance": "mahalanobis", "exact": True},
    "mahalanobis_in_caliper": CASES["mahalanobis_in_caliper"],
}


@pytest.mark.parametrize("case", FULL_CASES)
def test_full_matching_has_the_total_distance_of_optmatch(case):
    file = OWN.expected("match_full")
    expected, options = file["cases"][case], FULL_CASES[case]
    m = match_as_in(OWN, file, options | {"method": "full"})
    assert np.flatnonzero(m.weights == 0).tolist() == expected["unmatched"]

    # The total is worked out from the subclasses, so it does not rest on the package's distances.
    treated, subclass = m.treated.to_numpy(), pd.factorize(m.subclass)[0]
    if options["distance"] == "mahalanobis":
        x = m.data[file["spec"]["covariates"]]
        centred = (x - x.groupby(treated).transform("mean")).to_numpy()
        precision = np.linalg.inv(centred.T @ centred / (len(x) - 2))
        gaps = cdist(x[treated], x[~treated], "mahalanobis", VI=precision)
    else:
        score = m.propensity.to_numpy()
        score = logit(score) if options["distance"] == "logit" else score
        gaps = np.abs(score[treated, None] - score[~treated])
    together = (subclass[treated, None] == subclass[~treated]) & (subclass[~treated] >= 0)
    assert gaps[together].sum() == approx(expected["total_distance"], rel=1e-6)


def test_abadie_and_imbens_variance(reference):
    m, file = run(reference, "binary", "replacement")
    theirs = file["cases"]["replacement"]["abadie_imbens"]
    ours = m.effect("Yc", variance="abadie_imbens", small_sample=False)
    assert (ours.estimate, ours.se) == approx((theirs["est"], theirs["se"]), rel=1e-6)


def test_e_values(reference):
    ours = [
        dm.e_value(0.8366231, (0.7312842, 0.9571356)),
        dm.e_value(3.9, (1.8, 8.7)),
        dm.e_value(0.8, (0.71, 0.91)),
        dm.e_value(1.1, (0.9, 1.35)),
        dm.e_value(2.5, (1.9, 3.3), null=1.5),
        dm.e_value(1.47, (1.12, 1.93), "odds_ratio"),
        dm.e_value(1.47, (1.12, 1.93), "odds_ratio", rare=True),
        dm.e_value(0.56, (0.46, 0.69), "hazard_ratio"),
    ]
    continuous = dm.Effect(-3.4, 0.33, "difference", "ate", "", 0, 3.4, outcome_sd=6)
    ours.append((continuous.e_value(), continuous.e_value(ci=True)))
    for pair, theirs in zip(ours, reference.expected("sensitivity")["evalues"], strict=True):
        assert tuple(pair) == approx((theirs["evalue_point"], theirs["evalue_ci"]), rel=1e-6)


@pytest.mark.parametrize("name", ["binary", "lalonde"])
def test_rosenbaum_bounds(reference, name):
    m, spec, _ = with_pairs_of_r(reference, name, "caliper_largest")
    expected = reference.expected("sensitivity")["rosenbaum"][name]
    for test, outcome in {"wilcoxon": "continuous_outcome", "mcnemar": "binary_outcome"}.items():
        bounds = m.rosenbaum(spec[outcome], expected["gamma"])
        for side in ("p_lower", "p_upper"):
            assert bounds[side].tolist() == approx(expected[test][side], abs=1e-6)
