"""A covariate that only rounding varies must act as if it were absent."""

import numpy as np
import pandas as pd
import pytest
from helpers import cohort
from pytest import approx
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import deepmatch_lite as dm


@pytest.fixture(params=["float64", "float32", "Float64", "float[pyarrow]", "object"])
def data(request):
    table = cohort(600)
    dose = np.float32(0.7) if request.param in ("float32", "float[pyarrow]") else np.float64(0.7)
    # The last bit follows the treatment, so any use of it shows.
    odd = (table["a"] == 1) & (table["z"] > 0)
    doses = pd.Series(np.where(odd, np.nextafter(dose, 1), dose), table.index)
    assert doses.nunique() == 2
    return table.assign(dose=doses.astype(request.param))


@pytest.mark.parametrize(
    "model", [None, "x + dose", make_pipeline(MinMaxScaler(), LogisticRegression())], ids=str
)
def test_scores(data, model):
    without = dm.match(data, "a", ["x"], model="x" if isinstance(model, str) else model)
    ours = dm.match(data, "a", ["x", "dose"], model=model)
    assert ours.propensity.to_numpy() == approx(without.propensity, abs=1e-6)


@pytest.mark.parametrize("distance", ["mahalanobis", "scaled", "euclidean"])
def test_distances(data, distance):
    ours, without = (dm.match(data, "a", c, distance=distance) for c in (["x", "dose"], ["x"]))
    assert ours.pairs.equals(without.pairs)


def test_a_term_of_a_formula():
    data = cohort(600).assign(p=lambda d: d["z"] ** 2 / 3, q=lambda d: 0.7 - d["p"])
    assert (data["p"] + data["q"]).nunique() > 1
    ours = dm.match(data, "a", ["x", "p", "q"], model="x + I(p + q)").propensity
    assert ours.to_numpy() == approx(dm.match(data, "a", ["x"]).propensity)


def test_balance(data):
    assert dm.balance(data, "a", ["x", "dose"]).loc["dose", "smd_before"] == 0


def test_the_autoencoder_does_not_magnify_it(data):
    encoder = dm.Autoencoder(epochs=1, latent=2).fit(data[["x", "dose"]])
    assert encoder.transform(data[["x", "dose"]]) == approx(
        encoder.transform(data[["x"]].assign(dose=0.7)), abs=1e-5
    )


@pytest.mark.parametrize("rescale", [lambda x: x * 1e-20, lambda x: x + 1e9])
def test_small_real_differences_are_kept(rescale):
    data = cohort(600)
    ours = dm.match(data.assign(x=rescale(data["x"])), "a", ["x"]).propensity
    assert ours.to_numpy() == approx(dm.match(data, "a", ["x"]).propensity, abs=1e-5)
