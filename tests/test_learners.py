"""Users' own learners, against the same learners run by scikit-learn alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from helpers import cohort
from pytest import approx
from sklearn import ensemble
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_selector
from sklearn.compose import make_column_transformer as by_column
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import (
    LinearRegression,
    LogisticRegression,
    LogisticRegressionCV,
    RidgeClassifier,
)
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

import deepmatch_lite as dm

NAMES = ["region", "x", "z"]
WEIGHTED = dm.Design(weights="w")


def glm():
    return LogisticRegression(C=1e6, solver="newton-cholesky", tol=1e-10)


def scaled():
    return make_pipeline(StandardScaler(), glm())


class Untagged(BaseEstimator, ClassifierMixin):
    """With its bases in this order, scikit-learn does not see that it is a classifier."""

    def fit(self, X, y, **options):
        self.inner_ = glm().fit(X, y, **options)
        self.classes_ = self.inner_.classes_
        return self

    def predict(self, X):
        return self.inner_.predict(X)

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)


class OneColumn:
    """Like pyGAM's models, it is no BaseEstimator, and gives only the chance of a 1."""

    def get_params(self, deep=True):
        return {}

    def fit(self, X, y, sample_weight=None):
        self.inner = glm().fit(X, y, sample_weight)
        return self

    def predict_proba(self, X):
        return self.inner.predict_proba(X)[:, 1]


class LabelsOnly(BaseEstimator, ClassifierMixin):
    fit, predict = Untagged.fit, Untagged.predict


@pytest.fixture(scope="module")
def data():
    table = cohort(600)
    return table.assign(w=np.where(table["a"] * table["x"] > 0, 3.0, 1.0))


@pytest.fixture(params=[False, True], ids=["unrouted", "routed"])
def routing(request):
    with sklearn.config_context(enable_metadata_routing=request.param):
        yield


def scores(data, model, names=NAMES, design=None):
    fit = dm.ipw(data, "y", "a", names, treatment_model=model, design=design, folds=1, bounds=1e-9)
    return fit.predictions["score_treated"].to_numpy()


def by_name(*parts, remainder="passthrough", last=None):
    return make_pipeline(by_column(*parts, remainder=remainder), last or glm())


LOGISTIC = {
    "untagged": Untagged(),
    "untagged in a pipeline": make_pipeline(StandardScaler(), Untagged()),
    "one column": OneColumn(),
    "pipeline": scaled(),
    "search": GridSearchCV(scaled(), {}, cv=2, scoring="neg_log_loss"),
    "voting": ensemble.VotingClassifier([("a", glm()), ("b", scaled())], voting="soft"),
    "by position": make_pipeline(FunctionTransformer(lambda x: x[:, ::-1]), glm()),
    "positions from a function": by_name((StandardScaler(), lambda x: [0, 1])),
    "numbers by name": by_name((StandardScaler(), ["x", "z"])),
    "category by name": by_name((OneHotEncoder(), ["region"])),
    "by type": by_name((OneHotEncoder(), make_column_selector(dtype_exclude="number"))),
    "by function": make_pipeline(
        FunctionTransformer(lambda d: d[["x", "z"]].join(pd.get_dummies(d["region"]))), glm()
    ),
}


@pytest.mark.parametrize("name", LOGISTIC)
@pytest.mark.parametrize("design", [None, WEIGHTED], ids=["unweighted", "weighted"])
def test_every_way_to_write_a_logistic_regression_gives_its_scores(data, routing, name, design):
    model, right = LOGISTIC[name], scores(data, "region + x + z", design=design)
    assert scores(data, model, design=design) == approx(right, abs=1e-4)
    assert scores(data, dm.SuperLearner([model]), design=design) == approx(right, abs=1e-4)
    # Most of these are cross-fitted in matching.
    matched = dm.match(data, "a", NAMES, model=model, design=design).propensity
    assert np.abs(matched - right).mean() < 0.03


@pytest.mark.parametrize(
    "model",
    [
        ensemble.StackingClassifier([("glm", glm())]),
        ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
        CalibratedClassifierCV(RidgeClassifier()),
        LogisticRegressionCV(
            Cs=2, l1_ratios=[0], scoring="neg_log_loss", use_legacy_attributes=False
        ),
    ],
    ids=lambda model: type(model).__name__,
)
def test_ensembles_get_the_weights(data, routing, model):
    x, weights = data[["x", "z"]].to_numpy(), data["w"] / data["w"].mean()
    with sklearn.config_context(enable_metadata_routing=False):
        theirs = clone(model).fit(x, data["a"], sample_weight=weights).predict_proba(x)[:, 1]
    assert scores(data, model, ["x", "z"], WEIGHTED) == approx(theirs)
    assert dm.match(data, "a", ["x", "z"], model=model).propensity.nunique() > 10


@pytest.mark.parametrize(
    "wrap", [CalibratedClassifierCV, lambda model: ensemble.StackingClassifier([("glm", model)])]
)
def test_weights_reach_a_pipeline_inside_an_ensemble(data, routing, wrap):
    inside = scores(data, wrap(scaled()), design=WEIGHTED)
    assert inside == approx(scores(data, wrap(glm()), design=WEIGHTED), abs=1e-3)


def test_a_users_own_routing_is_followed(data):
    x, weights = data[["x", "z"]], data["w"] / data["w"].mean()
    with sklearn.config_context(enable_metadata_routing=True):
        steps = StandardScaler(), LogisticRegression(C=0.01)
        model = make_pipeline(*(step.set_fit_request(sample_weight=True) for step in steps))
        theirs = clone(model).fit(x, data["a"], sample_weight=weights).predict_proba(x)[:, 1]
        assert scores(data, model, ["x", "z"], WEIGHTED) == approx(theirs)


@pytest.mark.parametrize("dtype", ["str", "object", "category", "string[pyarrow]"])
def test_a_learner_by_name_sees_the_users_own_columns(data, dtype):
    rng, seen = np.random.default_rng(0), []
    table = data.assign(
        region=data["region"].astype(dtype),
        ward=pd.Categorical(rng.integers(80, size=600)),
        codes=[sorted({f"c{k}" for k in rng.integers(9, size=n)}) for n in np.arange(600) % 3],
        old=data["x"] > 0,
    )
    names = ["region", "x", "ward", "codes", "old"]
    spy = FunctionTransformer(lambda rows: seen.append(rows) or rows[["x"]])
    scores(table, by_name((spy, make_column_selector())), names)
    pd.testing.assert_frame_equal(seen[0], table[names].reset_index(drop=True))
    counted = by_name((CountVectorizer(analyzer=list), "codes"), last=LogisticRegression())
    assert scores(table, counted, ["codes"]) == approx(
        scores(table, LogisticRegression(), ["codes"]), abs=1e-3
    )


def test_an_indicator_can_be_selected_by_its_label(data):
    level = data["region"].iloc[0]
    model = by_name(("passthrough", ["x", f"region={level}"]), remainder="drop")
    assert scores(data, model) == approx(scores(data, f"x + I(region == '{level}')"), abs=1e-4)


def test_an_outcome_model_by_name_sees_the_treatment_also_in_the_bootstrap(data, routing):
    line = TransformedTargetRegressor(LinearRegression(), transformer=StandardScaler())
    named = by_name(
        (OneHotEncoder(), ["region"]), ("passthrough", ["a", "x", "z"]), remainder="drop", last=line
    )
    ours, plain = (
        dm.gcomp(data, "y", "a", NAMES, outcome_model=m, bootstrap=20, design=WEIGHTED).effect()
        for m in (named, LinearRegression())
    )
    assert (ours.estimate, ours.se) == approx((plain.estimate, plain.se))


def test_the_super_learner_hands_on_a_dataframe(data):
    model = LOGISTIC["category by name"]
    ours = pickle.loads(pickle.dumps(dm.SuperLearner([model]).fit(data[NAMES], data["a"])))
    theirs = clone(model).fit(data[NAMES], data["a"])
    assert ours.predict_proba(data[NAMES]) == approx(theirs.predict_proba(data[NAMES]))
    positional = dm.SuperLearner([LOGISTIC["by position"]]).fit(data[["x", "z"]], data["a"])
    assert positional.predict(data[["x", "z"]]) == approx(scores(data, "x + z"), abs=1e-4)


def test_pandas_output_set_for_all_of_scikit_learn_holds_in_threads(data):
    two_steps = make_pipeline(
        by_column((StandardScaler(), ["x", "z"]), verbose_feature_names_out=False),
        by_name(("passthrough", ["x"]), remainder="drop"),
    )
    wards = data.assign(ward=pd.Categorical(np.arange(600) % 80))
    default = scores(wards, None, ["x", "ward"])
    with sklearn.config_context(transform_output="pandas"), threadpool_limits(2):
        assert scores(data, dm.SuperLearner([two_steps])) == approx(scores(data, "x"), abs=1e-4)
        assert scores(wards, None, ["x", "ward"]) == approx(default)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (LinearRegression(), "classifier with predict_proba"),
        (LabelsOnly(), "gives no probabilities"),
        (make_pipeline(LabelsOnly()), "predict_proba"),
        (ensemble.VotingClassifier([("glm", glm())]), "gives no probabilities"),
        (KNeighborsClassifier(), "takes no sample weights"),
        (ensemble.VotingClassifier([("k", KNeighborsClassifier())], voting="soft"), "weights"),
        (by_name((StandardScaler(), ["height"])), "height|not a column"),
        (make_pipeline(FunctionTransformer(lambda d: d[["height"]]), glm()), "height"),
    ],
)
def test_refusals_name_the_cause(data, model, cause):
    with pytest.raises(ValueError, match=cause):
        dm.match(data, "a", NAMES, model=model, design=WEIGHTED)


def test_labels_are_never_taken_for_chances(data):
    with pytest.raises(ValueError, match="gives no probabilities"):
        scores(data, make_pipeline(LabelsOnly()))
    with pytest.raises(ValueError, match="is a classifier"):
        dm.gcomp(data, "y", "a", NAMES, outcome_model=Untagged())


def test_g_computation_refuses_a_learner_that_drops_the_treatment(data):
    model = by_name((StandardScaler(), ["x", "z"]), remainder="drop", last=LinearRegression())
    with pytest.raises(ValueError, match="leaves out the treatment"):
        dm.gcomp(data, "y", "a", NAMES, outcome_model=model)
