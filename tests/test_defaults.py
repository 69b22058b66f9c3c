"""Default matching: no bias at any treated share, under a caliper, or with survey weights."""

import numpy as np
import pandas as pd
import pytest
from helpers import COVARIATES, check_match, cohort, errors, same_pairs
from pytest import approx
from scipy.special import expit
from scipy.stats import binom

import deepmatch_lite as dm


@pytest.mark.parametrize("intercept", [-1, 0, 1])
@pytest.mark.parametrize(
    "options", [{}, {"caliper": 0.2}, {"ratio": 2}, {"exact": "region"}], ids=str
)
def test_the_default_is_unbiased_at_any_treated_share(intercept, options):
    tables = (cohort(1200, seed, intercept) for seed in range(40))
    found = errors((dm.match(data, "a", COVARIATES, **options).effect("y") for data in tables), 1)
    assert abs(found.bias) < 0.5 * found.spread and found.coverage >= 0.875


def test_controls_are_reused_only_where_they_are_scarce():
    plenty, scarce = (dm.match(cohort(3000, 0, k), "a", COVARIATES) for k in (-4, 0.5))
    assert not plenty.replace and "without replacement" in repr(plenty)
    assert scarce.replace and check_match(scarce).unmatched.empty
    assert "Controls were reused" in repr(scarce) and "Controls were reused" in repr(
        scarce.effect("y")
    )
    asked = dm.match(scarce.data, "a", COVARIATES, replace=True)
    assert same_pairs(asked, scarce) and "Controls were reused" not in repr(asked)


def test_the_choice_does_not_depend_on_an_outcome():
    data = cohort(intercept=-1.5)
    assert same_pairs(*(dm.match(table, "a", COVARIATES) for table in (data, data.assign(y=0))))


def test_a_caliper_does_not_pair_one_sidedly():
    def share_below(**options):
        m = dm.match(cohort(4000, 0, -0.6), "a", COVARIATES, caliper=0.2, replace=False, **options)
        score = m.propensity.to_numpy()
        return np.mean(score[m.pairs["control"]] < score[m.pairs["treated"]])

    assert share_below() == approx(0.5, abs=0.05) and share_below(order="largest") > 0.65


def test_the_atc_is_the_att_with_the_arms_swapped():
    data = cohort(600, 0, 0.5)
    atc = dm.match(data, "a", COVARIATES, estimand="atc", caliper=0.02)
    swapped = dm.match(data, "a", COVARIATES, treated=0, caliper=0.02)
    assert atc.weights.to_numpy() == approx(swapped.weights)
    assert (data["a"][atc.pairs["treated"]] == 1).all() and (
        data["a"][atc.unmatched.index] == 0
    ).all()
    ours, theirs = atc.effect("y"), swapped.effect("y")
    assert (ours.estimate, ours.se, ours.estimand) == (
        approx(-theirs.estimate),
        approx(theirs.se),
        "atc",
    )
    assert "controls are unmatched" in repr(ours) and "matched controls only" in repr(ours)


@pytest.mark.parametrize(
    "options", [{"replace": True}, {"replace": True, "distance": "mahalanobis"}, {}], ids=str
)
def test_standard_errors_are_near_the_spread_when_covariates_predict_well(options):
    def table(seed):  # the outcome follows a direction that the score does not
        data = cohort(1500, seed, -3 if not options else -1)
        return data.assign(y=data["y"] + 2 * data["x"] + 3 * data["z"])

    found = errors(
        (dm.match(table(k), "a", COVARIATES, **options).effect("y") for k in range(120)), 1
    )
    assert 0.8 < found.se / found.spread < 1.35 and found.coverage >= 0.9


def test_poor_balance_is_named_in_every_result():
    data = cohort(1000, 0, -0.2)
    m = dm.match(data, "a", COVARIATES, replace=False, order="largest")
    gap = abs(m.balance().loc["x", "smd_after"])
    assert f"most for x ({gap:.2f})" in repr(m) and f"x ({gap:.2f})" in repr(m.effect("y"))
    assert "most for x" in repr(dm.ipw(data, "y", "a", COVARIATES, treatment_model="z"))
    assert "most for x" in repr(dm.weight(data, "a", COVARIATES, model="z"))
    assert dm.weight(data, "a", COVARIATES, method="entropy").notes == ()


def test_rosenbaum_bounds_keep_one_pair_for_a_reused_control():
    m = dm.match(cohort(600, 0, 0), "a", COVARIATES)
    closest = m.pairs.sort_values("distance").drop_duplicates("control")
    one, zero = (m.data["died"][closest[arm]].to_numpy() for arm in ("treated", "control"))
    wins, losses = np.sum(one > zero), np.sum(one < zero)
    expected = binom.sf(max(wins, losses) - 1, wins + losses, 0.5)
    assert m.replace and m.rosenbaum("died").loc[1, "p_upper"] == approx(expected)


def survey(seed, kind):
    """A sample whose inclusion depends on a cause of the outcome, on treatment, or on both."""
    data, rng = cohort(20_000, seed, -1.5), np.random.default_rng([seed, 1])
    rich = rng.random(len(data)) < 0.3
    data["y"] += 2 * rich + data["a"] * (data["x"] > 0)
    chance = {
        "predictor": 0.03 + 0.12 * rich,
        "treatment": 0.03 + 0.12 * data["a"],
        "both": expit(-3.5 + rich + data["a"] * (0.5 + data["x"].clip(-1, 1))),
    }[kind]
    truth = 1 + (data["x"] > 0)[data["a"] == 1].mean()
    return data.assign(w=1 / chance, y=data["y"] - data["a"] * truth)[
        rng.random(len(data)) < chance
    ]


WEIGHTED = dm.Design(weights="w")


@pytest.mark.parametrize("kind", ["predictor", "treatment", "both"])
@pytest.mark.parametrize("method", ["pairs", "full", "subclass", "balanced"])
def test_survey_weights_give_the_populations_effect(kind, method):
    made = (
        dm.match(survey(k, kind), "a", COVARIATES, method=method, design=WEIGHTED)
        for k in range(30)
    )
    found = errors((m.effect("y") for m in made), 0)
    assert abs(found.bias) < 0.6 * found.spread and found.coverage >= 0.85


@pytest.mark.parametrize("adjust", [dm.match, dm.weight])
def test_a_design_given_late_is_the_same_as_one_given_at_first(adjust):
    data = survey(0, "both").assign(ward=lambda d: d.index % 40)
    design = dm.Design(weights="w", cluster="ward")
    late = adjust(data, "a", COVARIATES).effect("y", design=design)
    early = adjust(data, "a", COVARIATES, design=design).effect("y")
    assert (late.estimate, late.se, late.df) == approx((early.estimate, early.se, early.df))


def test_the_score_and_the_balance_table_describe_the_population():
    data = cohort(600).assign(w=lambda d: 1 + 3 * (d["x"] * (d["a"] - 0.5) > 0))
    copies = data.loc[data.index.repeat(data["w"])].reset_index()
    m, plain = dm.match(data, "a", COVARIATES, design=WEIGHTED), dm.match(copies, "a", COVARIATES)
    assert m.propensity[copies["index"]].to_numpy() == approx(plain.propensity)
    before = m.balance()["smd_before"]
    assert before.to_numpy() == approx(plain.balance()["smd_before"], rel=0.01)
    pd.testing.assert_frame_equal(
        dm.balance(data, "a", COVARIATES, m.weights, design=WEIGHTED), m.balance()
    )


def test_only_the_domain_is_matched_and_counted():
    data = cohort(800).assign(x=lambda d: d["x"].where(d["smoker"]))
    inside = dm.match(data, "a", ["x", "z"], design=dm.Design(domain="smoker"))
    assert same_pairs(inside, dm.match(data[data["smoker"]], "a", ["x", "z"]))
    assert inside.weights[~data["smoker"]].eq(0).all()

    whole = dm.match(cohort(800), "a", COVARIATES, exact="smoker", caliper=0.02)
    lost, treated = whole.data["smoker"][whole.unmatched.index].sum(), data.eval("a * smoker").sum()
    effect = whole.effect("y", design=dm.Design(domain="smoker"))
    assert 0 < lost < len(whole.unmatched) and f"{lost} of {treated} treated" in repr(effect)


def test_dropping_unknown_outcomes_does_not_unbalance_the_arms():
    def table(seed):  # controls go missing along a direction that the score does not see
        data = cohort(2000, seed, -2)
        lost = (data["a"] == 0) & (2 * data["x"] + 3 * data["z"] > 2) & (data.index % 4 > 0)
        return data.assign(y=data["y"].mask(lost))

    terms = "x + z + smoker + I(2 * x + 3 * z > 2)"
    made = (dm.match(table(k), "a", COVARIATES, model=terms) for k in range(30))
    found = errors((m.effect("y", missing="drop") for m in made), 1)
    assert abs(found.bias) < 0.5 * found.spread and found.coverage >= 0.85


@pytest.mark.parametrize(
    "options", [{}, {"method": "coarsened"}, {"method": "full", "exact": "site"}], ids=str
)
def test_what_is_matched_exactly_adds_nothing_to_the_standard_error(options):
    def table(seed):
        data = cohort(2000, seed, -0.5).assign(site=np.arange(2000) % 30)
        data["x"], noise = (
            data["x"].round().clip(-1, 1),
            np.random.default_rng([seed, 1]).normal(size=2000),
        )
        by_site = data["site"] % 7 * ("exact" in options)
        return data.assign(
            y=data["a"]
            + 5 * (data["x"] == 0) * data["smoker"] * (not by_site.any())
            + by_site
            + noise
        )

    made = (dm.match(table(k), "a", ["x", "smoker"], **options) for k in range(80))
    found = errors((m.effect("y") for m in made), 1)
    assert 0.8 < found.se / found.spread < 1.35 and found.coverage >= 0.9


@pytest.mark.parametrize("options", [{"ratio": 3}, {"method": "coarsened"}], ids=str)
def test_partly_tied_covariates_do_not_widen_the_interval(options):
    def effect(seed):  # age in years leaves some groups of equal units large, and some small
        data = cohort(3000, seed, -3).assign(
            x=lambda d: (60 + 15 * d["x"]).round(), z=lambda d: d["z"] > 0
        )
        noise = np.random.default_rng([seed, 1]).normal(size=3000)
        return dm.match(data.assign(y=data["x"] / 10 + noise), "a", COVARIATES, **options).effect(
            "y"
        )

    found = errors(map(effect, range(60)), 0)
    assert 0.8 < found.se / found.spread < 1.35


@pytest.mark.parametrize("adjust", [dm.match, dm.weight])
def test_regression_adjustment_covers_when_the_effect_varies(adjust):
    def effect(seed):
        data = cohort(1000, seed, -0.5).assign(u=np.random.default_rng([seed, 1]).normal(size=1000))
        data["y"] += 4 * data["a"] * data["u"]
        names = [*COVARIATES, "u"]
        return adjust(data, "a", names, estimand="att").effect("y", covariates=names)

    found = errors(map(effect, range(150)), 1)
    assert found.coverage >= 0.91 and found.se < 1.35 * found.spread
