"""Inputs that break other matching tools."""

import dataclasses

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import COVARIATES, check_match, cohort, same_pairs, with_codes
from pytest import approx
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression

import deepmatch_lite as dm

distances = pytest.mark.parametrize(
    "distance", ["propensity", "mahalanobis", "scaled", "euclidean"]
)


@pytest.fixture
def data():
    return cohort()


def match(data, covariates=COVARIATES, **options):
    return check_match(dm.match(data, "a", covariates, **options))


@distances
def test_a_stratum_with_one_arm_is_reported(data, distance):
    alone = data.index[data["a"] == 1][:4]
    data.loc[alone, "region"] = "island"
    data.loc[data.index[data["a"] == 0][:4], "region"] = "moor"
    m = match(data, ["x", "z"], distance=distance, exact="region")
    assert m.unmatched["reason"].to_dict() == dict.fromkeys(
        alone, "no control in its exact stratum"
    )
    assert m.weights[data["region"] == "moor"].sum() == 0


@distances
def test_more_treated_than_controls_is_still_the_att(distance):
    data = cohort(intercept=1)
    m, spare = match(data, distance=distance, replace=False), 2 * data["a"].sum() - len(data)
    assert m.unmatched["reason"].tolist() == ["controls ran out"] * spare
    effect = m.effect("y")
    assert effect.estimand == "att" and f"{spare} of {data['a'].sum()} treated" in repr(effect)
    assert effect.mean_treated == approx(data["y"][m.pairs["treated"]].mean())


def test_a_caliper_is_named_as_the_reason(data):
    assert set(match(data, caliper=0.01).unmatched["reason"]) == {
        "no free control within the caliper"
    }
    with pytest.raises(ValueError, match="No pair could be made: no free control within"):
        match(data, caliper=1e-12)


def test_equal_arms_warn_that_nothing_was_adjusted(data):
    with pytest.warns(UserWarning, match="adjusted nothing"):
        match(data.groupby("a").head(50), replace=False)


def test_missing_values(data):
    assert same_pairs(match(data), match(data.assign(unused=np.nan)))
    for name in ("x", "region", "a"):
        with pytest.raises(ValueError, match=f"'{name}' has 3 missing"):
            match(data.assign(**{name: data[name].mask(data.index < 3)}))


@pytest.mark.parametrize(
    "options", [{}, {"distance": "euclidean"}, {"order": "closest"}, {"order": "optimal"}], ids=str
)
@pytest.mark.parametrize("intercept", [-1.5, 1.5])
def test_sorting_cannot_steer_ties(options, intercept):
    data = cohort(1500, intercept=intercept)
    data["y"] = np.random.default_rng(1).normal(size=len(data))
    ordered = data.sort_values(["a", "y"]).reset_index(drop=True)
    effect = match(ordered, ["smoker", "region"], **options).effect("y")
    assert abs(effect.estimate) < 0.25  # first come, first served would give over 1


def test_ties_follow_the_labels_and_the_seed(data):
    m = match(data, ["smoker", "region"])
    assert same_pairs(m, match(data.sort_values("y"), ["smoker", "region"]))
    assert not same_pairs(m, match(data, ["smoker", "region"], seed=1))


@pytest.mark.parametrize("distance", ["propensity", "euclidean"])
def test_identical_controls_take_turns_under_replacement(distance):
    m = match(cohort(intercept=-2), ["smoker", "region"], replace=True, distance=distance)
    assert m.pairs["control"].is_unique


def test_index_labels(data):
    plain = match(data).pairs
    named = data.set_axis([f"p{k}" for k in data.index]).sample(frac=1, random_state=0)
    pairs = match(named).pairs
    assert set(pairs["treated"] + pairs["control"]) == {
        f"p{t}p{c}" for t, c in zip(plain["treated"], plain["control"], strict=True)
    }
    stacked = dm.match(data.set_index(["region", data.index]), "a", ["x"])
    assert stacked.pairs["treated"][0] == (data["region"][plain["treated"][0]], plain["treated"][0])
    with pytest.raises(ValueError, match=r"duplicate labels, such as \[7\]"):
        match(data.rename(index={8: 7}))


def test_a_given_score_is_aligned_by_label(data):
    assert same_pairs(
        match(data, distance=data["x"].to_numpy()), match(data, distance=data["x"][::-1])
    )
    with pytest.raises(ValueError, match="index of distance"):
        match(data, distance=data["x"][1:])


@pytest.mark.parametrize(
    "dtype", [bool, float, "Int64", "boolean", "Float64", "category", object, "int8[pyarrow]"]
)
def test_treatment_types(data, dtype):
    assert same_pairs(match(data), match(data.astype({"a": dtype})))


def test_other_treatment_labels_need_the_treated_named(data):
    for labels in (["usual", "stent"], [1, 2]):
        labelled = data.assign(a=np.array(labels)[data["a"]])
        with pytest.raises(ValueError, match="Name the treated one"):
            match(labelled)
        assert same_pairs(match(data), match(labelled, treated=labels[1]))


@pytest.mark.parametrize("distance", ["propensity", "mahalanobis"])
def test_constant_and_collinear_covariates_change_nothing(data, distance):
    more = data.assign(constant=0.1, label="same", twin=2 * data["x"] - data["z"] + 1e3)
    m = match(more, [*COVARIATES, "constant", "label", "twin"], distance=distance)
    assert same_pairs(m, match(data, distance=distance))
    assert (
        m.balance().loc[["constant", "label"], ["smd_after", "p_value"]].values.tolist()
        == [[0, 1]] * 2
    )


def test_units_of_measurement_change_no_score(data):
    rescaled = data.assign(x=data["x"] * 1e-9, z=data["z"] * 1e3 + 1.7e9)
    assert match(rescaled).propensity.to_numpy() == approx(match(data).propensity, abs=1e-7)


@pytest.mark.parametrize("distance", ["propensity", "mahalanobis"])
def test_perfect_separation_names_positivity(data, distance):
    with pytest.raises(ValueError, match="Positivity fails"):
        match(data.assign(z=data["a"] * 2.0), distance=distance)


def test_separation_by_a_threshold_names_positivity(data):
    with pytest.raises(ValueError, match="Positivity fails"):
        match(data.assign(a=data["x"] + data["z"] > 1))


def test_a_level_that_one_arm_lacks(data):
    rare = data.index < 30
    match(data.assign(z=rare & (data["a"] == 0)))
    with pytest.warns(UserWarning, match=f"Positivity fails for {data['a'][rare].sum()} treated"):
        match(data.assign(z=rare & (data["a"] == 1)))


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ([f"P{k}" for k in range(400)], "an id or free text"),
        (pd.Categorical(range(400)), "an id or free text"),
        (np.arange(400) * 3 + 1000, "looks like an id"),
        (["1,5", "2,25", "3", "n/a"] * 100, "numbers stored as text"),
        (pd.date_range("2020", periods=400), "datetime"),
        ([1, "a"] * 200, "mixed"),
        ([[4280, 496]] * 400, "lost their zeros"),
        ([["4280"], "496"] * 200, "list of text codes"),
        ([np.inf] + [0.0] * 399, "1 infinite"),
    ],
)
def test_columns_that_cannot_be_covariates(data, values, cause):
    with pytest.raises(ValueError, match=f"'odd'.*{cause}"):
        match(data.assign(odd=values), ["x", "odd"])


def test_awkward_column_names(data):
    renamed = data.rename(columns={"x": "âge (years)", "z": "blood.pressure", "y": "<b>cost $"})
    names = ["âge (years)", "blood.pressure"]
    expected = match(data, ["x", "z"], model="x * z + I(x**2)")
    m = match(renamed, names, model="`âge (years)` * `blood.pressure` + I(`âge (years)`**2)")
    assert same_pairs(m, expected) and m.balance().index.tolist() == names
    assert m.effect("<b>cost $", covariates=names).estimate == approx(
        expected.effect("y", covariates=["x", "z"]).estimate
    )


def test_a_formula_cannot_reach_the_outcome(data):
    with pytest.raises(ValueError, match="may use only the columns"):
        match(data, model="x + y")


def test_a_flexible_classifier_cannot_memorise_the_treatment(data):
    data["a"] = np.random.default_rng(0).random(len(data)) < 0.3
    assert len(match(data, model=RandomForestClassifier(30), caliper=0.5).unmatched) < 10


def test_a_linear_classifier_equals_the_default(data):
    assert same_pairs(
        match(data), match(data, model=LogisticRegression(C=1e9, tol=1e-12, max_iter=999))
    )


@pytest.mark.parametrize("distance", ["mahalanobis", "euclidean", "scaled"])
def test_a_covariate_distance_warns_of_separation(data, distance):
    with pytest.warns(UserWarning, match="Positivity fails: 'x' separates"):
        match(data.assign(a=data["x"] > 1), distance=distance)


def test_balanced_matching_refuses_separation(data):
    with pytest.raises(ValueError, match="Positivity fails: 'x' separates"):
        match(data.assign(a=data["x"] > 1), method="balanced")


def test_arrow_columns(data):
    data = with_codes(data, vocabulary=10)
    table = pa.Table.from_pandas(data)
    table = table.set_column(3, "region", table["region"].dictionary_encode())
    arrow, names = table.to_pandas(types_mapper=pd.ArrowDtype), [*COVARIATES, "codes"]
    assert same_pairs(match(arrow[7:], names), match(data[7:], names))
    assert same_pairs(match(arrow, model="x + region"), match(data, model="x + region"))
    holed = pd.arrays.ArrowExtensionArray(
        pa.array(np.append(np.nan, data["x"][1:]), from_pandas=False)
    )
    with pytest.raises(ValueError, match="'x' has 1 missing"):
        match(data.assign(x=holed), distance="mahalanobis")


def test_an_id_stored_as_floats(data):
    with pytest.raises(ValueError, match="'SEQN' looks like an id"):
        match(data.assign(SEQN=data.index * 1.0), ["x", "SEQN"])


def test_a_classifier_is_cloned_and_seeded(data):
    forest = RandomForestClassifier(10, min_samples_leaf=30)
    assert same_pairs(match(data, model=forest), match(data, model=forest))
    assert not hasattr(forest, "estimators_")


def test_a_learner_without_sparse_support_takes_code_lists():
    boosting = HistGradientBoostingClassifier(max_iter=5)
    assert match(with_codes(cohort()), ["x", "codes"], model=boosting).propensity.std() > 0


def test_code_lists_equal_their_indicator_columns():
    data = with_codes(cohort(1500))
    dummies = data["codes"].str.join("|").str.get_dummies()
    by_list = match(data, ["x", "codes"])
    by_column = match(data.join(dummies), ["x", *dummies])
    assert by_list.propensity.to_numpy() == approx(by_column.propensity, abs=1e-7)
    assert by_list.balance().loc["codes", "smd_before"] == approx(
        by_column.balance()["smd_before"][1:].max()
    )
    repeated = data.assign(codes=[tuple(codes * 2) for codes in data["codes"]])
    assert same_pairs(
        *(match(d, ["x", "codes"], model=LogisticRegression()) for d in (data, repeated))
    )


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"covariates": ["x", "a"]}, "treatment 'a' is listed among the covariates"),
        ({"covariates": ["regoin"]}, "Did you mean 'region'"),
        ({"covariates": []}, "covariates is empty"),
        ({"exact": "a"}, "listed in exact"),
        ({"distance": "cosine"}, "distance must be one of"),
        ({"distance": np.zeros(3)}, "each of the 400 rows"),
        ({"distance": np.full(400, np.nan)}, "400 missing"),
        ({"order": "best"}, "order must be one of"),
        ({"caliper": -1}, "caliper must be a positive"),
        ({"caliper": np.nan}, "caliper must be a positive"),
        ({"ratio": 1.5}, "ratio must be a whole number"),
        ({"replace": "no"}, "replace must be one of"),
        ({"treated": "yes"}, "not a value of 'a'"),
        ({"model": LinearRegression()}, "predict_proba"),
        ({"model": "a ~ x"}, "only the right side"),
        ({"model": "x", "distance": "euclidean"}, "model is unused"),
    ],
)
def test_bad_arguments(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        match(data, **options)


def test_optimal_matching_refuses_past_its_limit():
    with pytest.raises(ValueError, match="limited to 25,000,000 distances"):
        match(cohort(20_000), order="optimal")


def test_a_result_is_frozen_and_keeps_its_own_table(data):
    m = match(data)
    before = m.effect("y")
    data.loc[:, "y"] = 0.0
    weights = m.weights
    weights[:] = 0
    assert m.effect("y") == before and m.weights.sum() > 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        m.ratio = 2


def test_a_category_that_everyone_has_is_balanced():
    for rows in (385, 1000, 1828):
        data = pd.DataFrame({"a": np.arange(rows) % 5 == 0, "place": "ward"})
        assert dm.balance(data, "a", "place").iloc[0].dropna().tolist() == [0, 0, 0, 1]
