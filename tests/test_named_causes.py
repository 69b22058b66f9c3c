"""An error about positivity, or about a column that is not there, names the column to look at."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression, LogisticRegression

import deepmatch_lite as dm


def cohort(n=600):
    """Age is a strong confounder throughout, and so a tempting but wrong cause to name."""
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=["age", "dose", "weight", "y"])
    data["site"] = rng.choice(list("abcdefghijkl"), n)
    data["a"] = rng.random(n) < 1 / (1 + np.exp(1 - 1.5 * data["age"]))
    return data


DATA, COVARIATES = cohort(), ["age", "dose", "weight", "site"]
MAIN_TERMS = " + ".join(COVARIATES)
METHODS = {
    "match": lambda data, names: dm.match(data, "a", names),
    "ipw": lambda data, names: dm.ipw(data, "y", "a", names, treatment_model=" + ".join(names)),
}


def named(problem):
    return {name for name in [*COVARIATES, "codes"] if repr(name) in str(problem)}


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("treated", "causes"),
    [
        (DATA["dose"] > 0.5, {"dose"}),
        (DATA["site"].isin(list("aeik")), {"site"}),
        (DATA["dose"] + DATA["weight"] > 1, {"dose", "weight"}),
    ],
)
def test_separation_names_its_columns(method, treated, causes):
    with pytest.raises(ValueError, match="Positivity fails") as caught:
        METHODS[method](DATA.assign(a=treated), COVARIATES)
    assert named(caught.value) == causes


def test_separation_by_a_code():
    codes = [["4019", "9671"] if a else ["4019"][: k % 2] for k, a in enumerate(DATA["a"])]
    with pytest.raises(ValueError, match="Positivity fails") as caught:
        dm.match(DATA.assign(codes=codes), "a", [*COVARIATES, "codes"])
    assert named(caught.value) == {"codes"}


def test_a_site_that_treats_everyone():
    data = DATA.assign(a=DATA["a"] | (DATA["site"] == "c"))
    with pytest.warns(UserWarning, match="Positivity fails") as caught:
        dm.match(data, "a", COVARIATES)
    assert [named(w.message) for w in caught if "Positivity" in str(w.message)] == [{"site"}]


def test_a_regression_that_cannot_be_identified():
    data = DATA.assign(a=DATA["a"] & ~DATA["site"].isin(["c", "f", "g"]))
    with pytest.raises(ValueError, match="determined by 'site'"):
        dm.gcomp(data, "y", "a", COVARIATES, outcome_model=f"a * site + {MAIN_TERMS}")


def test_a_copy_of_the_treatment_in_a_mahalanobis_distance():
    data = DATA.assign(age=1.0, weight=2.0 * DATA["a"])
    with pytest.raises(ValueError, match="Positivity fails: 'weight'"):
        dm.match(data, "a", COVARIATES, distance="mahalanobis")


@pytest.mark.parametrize("header", ["AGE", "Age", " age "])
def test_a_header_in_another_letter_case_is_suggested(header):
    with pytest.raises(ValueError, match=f"Did you mean {header!r}"):
        dm.match(DATA.rename(columns={"age": header}), "a", COVARIATES)


def test_an_ate_that_learners_would_have_to_guess():
    data = DATA.assign(a=DATA["dose"] + DATA["age"] / 3 > 1, age=0.0)
    models = {"outcome_model": LinearRegression(), "treatment_model": LogisticRegression()}
    with pytest.raises(ValueError, match="fails for the ATE.*because of 'dose'"):
        dm.tmle(data, "y", "a", COVARIATES, **models)
