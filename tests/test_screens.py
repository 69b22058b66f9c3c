"""Noise columns must not hide a confounder from the default library."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx
from scipy import sparse
from scipy.special import expit
from sklearn.feature_selection import SelectKBest, f_regression

import deepmatch_lite as dm
from deepmatch_lite.estimators.library import default_library
from deepmatch_lite.estimators.screens import IndicatorScreen, quadratic_scores
from deepmatch_lite.studies.clinical.pipeline import code_learner

ROWS = 1500
SHAPES = {"V": lambda d: 1.5 * d["u"].abs() - 1.2, "product": lambda d: d["u"] * d["v"]}
NOISE = {
    "levels": lambda rng: {"ward": pd.Categorical(rng.integers(250, size=ROWS))},
    "codes": lambda rng: {"codes": [[f"c{k}" for k in r] for r in rng.zipf(1.3, (ROWS, 5)) % 500]},
    "numbers": lambda rng: {f"z{k}": rng.normal(size=ROWS) for k in range(32)},
}


def confounded(shape, noise):
    """The true effect is 0, and the confounder is uncorrelated with treatment and outcome."""
    rng = np.random.default_rng(7)
    data = pd.DataFrame(rng.normal(size=(ROWS, 2)), columns=["u", "v"])
    risk = SHAPES[shape](data)
    data["a"] = rng.binomial(1, expit(0.6 * risk - 0.5))
    data["y"] = 1 * (risk > rng.normal(size=ROWS))
    return data, data.assign(**NOISE[noise](rng))


def effect(data, **models):
    return dm.tmle(data, "y", "a", data.columns.drop(["a", "y"]), **models).effect()


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("noise", NOISE)
def test_default_tmle_is_unchanged_by_noise_columns(shape, noise):
    clean, noisy = confounded(shape, noise)
    plain, crude = effect(clean), clean.groupby("a")["y"].mean().diff()[1]
    assert crude - plain.estimate > 3 * plain.se
    assert effect(noisy).estimate == approx(plain.estimate, abs=plain.se)


def test_the_clinical_library_keeps_a_curved_confounder():
    clean, noisy = confounded("V", "codes")
    plain = effect(clean)
    ours = effect(noisy, outcome_model=code_learner(), treatment_model=code_learner())
    assert ours.estimate == approx(plain.estimate, abs=plain.se)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_indicator_screen_is_scikit_learns_plus_the_numeric_columns(layout):
    rng = np.random.default_rng(0)
    half = rng.normal(size=500)
    x = np.column_stack([np.append(half, -half), rng.random((1000, 60)) < 0.05])
    y = x[:, 0] ** 2
    theirs = SelectKBest(f_regression, k=5).fit(x, y).get_support(indices=True).tolist()
    assert 0 not in theirs
    assert IndicatorScreen(5).fit(layout(x), y).get_support(indices=True).tolist() == [0, *theirs]
    assert IndicatorScreen(5, keep_common=True).fit(layout(x), y).get_support().all()


def test_quadratic_scores_find_a_line_a_square_and_a_product_in_any_units():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 100))
    y = x[:, 0] + x[:, 1] ** 2 + x[:, 2] * x[:, 3] + rng.normal(size=1000)
    scores = quadratic_scores(x, y)
    assert set(np.argsort(-scores)[:4]) == {0, 1, 2, 3}
    assert quadratic_scores(50 + x * rng.lognormal(size=100), 9 * y + 3) == approx(scores)


def test_the_forest_costs_no_more_as_rows_grow():
    def rows_drawn(rows):
        x = np.random.default_rng(0).normal(size=(rows, 1))
        forest = default_library(x, x[:, 0])[0].get("forest")
        if forest is None:
            return 0
        return len(forest.set_params(n_estimators=1).fit(x, x[:, 0]).estimators_samples_[0])

    assert [rows_drawn(rows) for rows in (2000, 5000, 8000, 20_000)] == [2000, 5000, 5000, 0]
