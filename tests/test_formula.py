"""Formulas mean what they seem to, or are refused with the spelling that does."""

import re

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from deepmatch_lite.core.formula import formula_matrix

DATA = pd.DataFrame(np.random.default_rng(0).uniform(1, 9, (50, 3)), columns=["age", "b", "my x"])
DATA["sex"] = np.arange(50) % 2.0


@pytest.mark.parametrize(
    ("formula", "spelling"),
    [
        ("age + age**2", "I(age**2)"),
        ("age + age^3", "I(age**3)"),
        ("sex * (b + (age)**2)", "I(age**2)"),
        ("age + age:age", "I(age**2)"),
        ("age * sex * age", "I(age**2)"),
        ("`my x`**2", "I(`my x`**2)"),
        ("np.log(age)**2", "I(np.log(age)**2)"),
        ("age + I(age^2)", "x**2"),
        ("I((age - 5)^2)", "x**2"),
        ("factor(sex)", "C(x)"),
        ("as.factor(sex)", "C(x)"),
        ("ns(age, 3)", "cr(x, df=3, constraints='center')"),
        ("splines::ns(age, 3)", "cr(x, df=3, constraints='center')"),
        ("sqrt(age)", "np.sqrt(x)"),
    ],
)
def test_a_misspelling_gets_the_spelling_that_works(formula, spelling):
    with pytest.raises(ValueError, match=re.escape(spelling)) as refusal:
        formula_matrix(formula, DATA)
    assert "may use only" not in str(refusal.value)
    term = spelling if spelling.endswith(")") else f"I({spelling})"
    assert np.ptp(formula_matrix(term, DATA.assign(x=DATA["age"]))[0], axis=0).all()


@pytest.mark.parametrize(
    ("formula", "cause"),
    [
        ("age + height", "may use only the columns"),
        ("I(height^2)", "may use only the columns"),
        ("my x", "backticks"),
        ("wiggle(age)", "cannot be used.*'wiggle' is not defined"),
        ("bs(age, df=1)", "cannot be used.*`df` must be greater"),
        ("age | b", "split by"),
        ("I(age * np.inf)", "not finite"),
    ],
)
def test_other_refusals_name_their_cause(formula, cause):
    with pytest.raises(ValueError, match=cause):
        formula_matrix(formula, DATA)


@pytest.mark.parametrize(
    "formula", ["(age + b)**2", "(age + b)^2", "age * b", "(age * b)**2", "age**1 + b + age:b"]
)
def test_the_power_of_a_sum_is_its_interactions(formula):
    age, b = DATA["age"], DATA["b"]
    assert formula_matrix(formula, DATA)[0] == approx(np.column_stack([age, b, age * b]))


def test_a_square_inside_i():
    columns, rebuild, _ = formula_matrix("age + I(age**2)", DATA)
    assert columns == approx(np.column_stack([DATA["age"], DATA["age"] ** 2]))
    assert rebuild(DATA[:3]) == approx(columns[:3])
