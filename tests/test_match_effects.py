"""Balance tables and matched effects, against SciPy, statsmodels and known truth."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from helpers import COVARIATES, cohort
from pytest import approx
from scipy import stats

import deepmatch_lite as dm


@pytest.fixture(scope="module")
def m():
    return dm.match(cohort(800), "a", COVARIATES, replace=False)


def matched_rows(m):
    pairs = m.pairs
    owner = pd.concat(
        [pairs.set_index("control")["treated"], pd.Series(*[pairs["treated"].unique()] * 2)]
    )
    rows = m.data.assign(weight=m.weights).query("weight > 0")
    return rows if m.replace else rows.assign(pair=owner)


def test_balance_against_scipy(m):
    rows, table = matched_rows(m), m.balance()
    one, zero = rows.query("a == 1")["x"], rows.query("a == 0")["x"]
    assert table.loc["x", "smd_after"] == approx(
        (one.mean() - zero.mean()) / m.data.query("a == 1")["x"].std()
    )
    assert table.loc["x", "variance_ratio"] == approx(one.var() / zero.var())
    assert table.loc["x", "ks"] == approx(stats.ks_2samp(one, zero).statistic)
    assert table.loc["x", "p_value"] == approx(stats.ttest_ind(one, zero, equal_var=False).pvalue)
    for name in ("smoker", "region"):
        test = stats.chi2_contingency(pd.crosstab(rows["a"], rows[name]), correction=False)
        assert table.loc[name, "p_value"] == approx(test.pvalue)


def test_a_categorical_covariate_shows_its_worst_level(m):
    levels = m.balance(levels=True)["smd_after"].filter(like="region=")
    assert len(levels) == 3
    assert m.balance().loc["region", "smd_after"] == levels[levels.abs().idxmax()]


@pytest.mark.parametrize("seed", range(6))
def test_a_two_level_covariate_keeps_one_sign(seed):
    m = dm.match(cohort(600, seed).replace({"smoker": {True: "yes", False: "no"}}), "a", COVARIATES)
    assert (
        m.balance().loc["smoker"][:2].tolist()
        == m.balance(levels=True).loc["smoker=yes"][:2].tolist()
    )


def test_adjusting_for_what_determines_the_treatment_is_refused(m):
    again = dm.match(m.data.assign(ward=np.where(m.data["a"], "new", m.data["region"])), "a", ["x"])
    with pytest.raises(ValueError, match="Positivity fails"):
        again.effect("y", covariates=["ward"])


def test_balance_takes_any_weights(m):
    pd.testing.assert_frame_equal(
        dm.balance(m.data, "a", COVARIATES, m.weights[::-1] * 7), m.balance()
    )


def test_table_one(m):
    table, rows = m.table_one(), matched_rows(m)
    assert table.loc["x", ("before", "control SD")] == approx(m.data.query("a == 0")["x"].std())
    assert table.loc["region=west", ("after", "control mean")] == approx(
        (rows.query("a == 0")["region"] == "west").mean()
    )


def test_love_plot_shows_the_numbers_of_the_table(m):
    table = m.balance()
    ax = dm.plots.love(table)
    names = [label.get_text() for label in ax.get_yticklabels()]
    for points, column in zip(ax.collections, ["smd_before", "smd_after"], strict=True):
        assert points.get_offsets()[:, 0].tolist() == approx(
            table.loc[names, column].abs().tolist()
        )


def test_overlap_plot_shows_shares_of_each_arm(m):
    ax = dm.plots.overlap(m.propensity, m.treated, m.weights)
    assert [patch.get_data().values.sum() for patch in ax.patches] == approx([100, 100, -100, -100])


@pytest.mark.parametrize(
    "options", [{}, {"ratio": 3, "caliper": 0.2}, {"replace": True, "ratio": 2}], ids=str
)
@pytest.mark.parametrize("covariates", [[], ["x", "region"]])
def test_differences_against_statsmodels(options, covariates):
    m = dm.match(cohort(800), "a", COVARIATES, **{"replace": False} | options)
    rows = matched_rows(m)
    errors = (
        {"cov_type": "HC3"}
        if m.replace
        else {"cov_type": "cluster", "cov_kwds": {"groups": rows["pair"]}}
    )
    scaled = smf.wls(" + ".join(["y ~ a", *covariates]), rows, weights=rows["weight"])

    theirs, place = sm.OLS(scaled.wendog, scaled.wexog).fit(**errors), scaled.exog_names.index("a")
    ours = m.effect("y", covariates=covariates, small_sample=False)
    assert (ours.estimate, ours.se) == approx((theirs.params[place], theirs.bse[place]))


@pytest.mark.parametrize("replace", [False, True])
def test_intervals_cover_the_truth(replace):
    effects = [
        dm.match(cohort(600, seed, -1.8), "a", COVARIATES, replace=replace).effect("y")
        for seed in range(100)
    ]
    assert np.mean([e.ci[0] < 1 < e.ci[1] for e in effects]) >= 0.92
    assert np.mean([e.se for e in effects]) < 1.6 * np.std([e.estimate for e in effects])


def test_a_design_gives_the_clustered_sandwich():
    data = cohort(800).assign(w=5, hospital=np.random.default_rng(0).integers(30, size=800))
    m = dm.match(data, "a", COVARIATES, replace=False)
    rows = m.adjusted()
    clustering = {"groups": rows["hospital"], "use_correction": False}
    theirs = smf.ols("y ~ a", rows).fit(cov_type="cluster", cov_kwds=clustering)
    ours = m.effect("y", design=dm.Design(weights="w", cluster="hospital"), small_sample=False)
    assert (ours.estimate, ours.se) == approx(
        (theirs.params["a"], theirs.bse["a"] * (30 / 29) ** 0.5)
    )


def test_a_domain_must_hold_whole_pairs(m):
    design = dm.Design(domain="smoker")
    with pytest.raises(ValueError, match="outside it"):
        m.effect("y", design=design)
    within = dm.match(m.data, "a", COVARIATES, exact="smoker", replace=False)
    means = matched_rows(within).query("smoker").groupby("a")["y"].mean()
    assert within.effect("y", design=design).estimate == approx(means[1] - means[0])


def test_a_missing_outcome_is_refused_unless_told(m):
    lost = m.pairs["control"][:5]
    holed = dm.match(m.data.assign(y=m.data["y"].drop(lost)), "a", COVARIATES, replace=False)
    with pytest.raises(ValueError, match="'y' is missing in 5 of"):
        holed.effect("y")
    kept, y = m.pairs[5:], m.data["y"]
    effect = holed.effect("y", missing="drop")
    assert effect.estimate == approx(y[kept["treated"]].mean() - y[kept["control"]].mean())
    assert "missing in 5 of" in repr(effect)


@pytest.mark.parametrize("covariates", [None, ["x"]])
def test_no_events_in_one_arm(m, covariates):
    spared = dm.match(m.data.assign(died=m.data["died"] * m.data["a"]), "a", COVARIATES)
    effect = spared.effect("died", covariates=covariates)
    assert effect.estimate == approx(m.data["died"][m.pairs["treated"]].mean(), abs=1e-6)
    assert 0 < effect.se < 0.1
    for measure in ("risk_ratio", "odds_ratio"):
        with pytest.raises(ValueError, match="no events in the control arm"):
            spared.effect("died", measure, covariates=covariates)


@pytest.mark.parametrize(
    ("arguments", "options", "cause"),
    [
        (["x"], {}, "outcome 'x' is listed among the covariates"),
        (["y"], {"covariates": ["y"]}, "outcome 'y' is listed among the covariates"),
        (["a"], {}, "same column"),
        (["y", "odds_ratio"], {}, "needs a 0/1 outcome"),
        (["y", "hazard"], {}, "measure must be one of"),
        (["y"], {"design": "hospital"}, "must be a dm.Design"),
        (["y"], {"design": dm.Design(weights="z")}, "negative"),
    ],
)
def test_bad_effects(m, arguments, options, cause):
    with pytest.raises(ValueError, match=cause):
        m.effect(*arguments, **options)


def test_rosenbaum_bounds_start_at_the_usual_tests(m):
    one, zero = (m.data.loc[m.pairs[arm]].reset_index() for arm in ("treated", "control"))
    wilcoxon = stats.wilcoxon(one["y"], zero["y"], alternative="greater", method="approx").pvalue
    wins, losses = (one["died"] > zero["died"]).sum(), (one["died"] < zero["died"]).sum()
    mcnemar = stats.binomtest(wins, wins + losses, alternative="greater").pvalue
    for outcome, p_value in {"y": wilcoxon, "died": mcnemar}.items():
        bounds = m.rosenbaum(outcome)
        assert bounds.loc[1].tolist() == approx([p_value] * 2, rel=1e-6, abs=0)
        assert bounds["p_upper"].is_monotonic_increasing


def test_e_value_of_the_published_example():
    # VanderWeele and Ding (2017): a risk ratio of 3.9 (1.8 to 8.7) has the E-values 7.26 and 3.
    assert dm.e_value(3.9, (1.8, 8.7)) == approx((7.26, 3), abs=0.005)
    assert dm.e_value(0.9, (0.7, 1.2)).ci == 1


def test_markup_in_a_note_stays_text():
    effect = dm.Effect(1, 1, "difference", "att", "matching", 1, 0, notes=("<script>",))
    assert "<script>" not in effect._repr_html_() and "&lt;script&gt;" in effect._repr_html_()
