"""The right side of a model formula as a matrix."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd


def formula_matrix(
    formula: str, data: pd.DataFrame
) -> tuple[np.ndarray, Callable[[pd.DataFrame], np.ndarray]]:
    """Return a formula's columns on `data`, and a function that builds them for other rows.

    The intercept is left out, since every regression here adds its own. The formula sees the
    columns of `data` and no others, so pass only those that the model may use.
    """
    from formulaic import Formula
    from formulaic.errors import FormulaicError

    if "~" in formula:
        raise ValueError(f"Give only the right side of the formula, without '~'; got {formula!r}.")
    try:
        parsed: Any = Formula(f"{formula} + 1")
        products = [[factor.expr for factor in term.factors] for term in parsed if term != "1"]
        numeric = {
            name for name, kind in data.dtypes.items() if pd.api.types.is_numeric_dtype(kind)
        }
        if all(numeric.issuperset(names) for names in products):
            build = partial(_multiply, products)
            return build(data), build
        first = parsed.get_model_matrix(data, output="numpy", na_action="ignore", context={})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(
            f"The formula {formula!r} may use only the columns {list(data.columns)}, with "
            f"backticks around a name that has spaces: {error}"
        ) from error
    spec = first.model_spec

    def rebuild(rows: pd.DataFrame) -> np.ndarray:
        return _finite(np.asarray(spec.get_model_matrix(rows), float), spec.column_names)[:, 1:]

    return _finite(np.asarray(first, float), spec.column_names)[:, 1:], rebuild


def _multiply(products: list[list[str]], data: pd.DataFrame) -> np.ndarray:
    """Most formulas only add and multiply numbers, which takes a tenth of formulaic's time."""
    matrix = np.empty((len(data), len(products)), order="F")
    for column, (first, *others) in zip(matrix.T, products, strict=True):
        column[:] = data[first].to_numpy(dtype=float)
        for name in others:
            column *= data[name].to_numpy(dtype=float)
    return _finite(matrix, [":".join(names) for names in products])


def _finite(matrix: np.ndarray, terms: list[str]) -> np.ndarray:
    if not (finite := np.isfinite(matrix).all(axis=0)).all():
        raise ValueError(
            f"The term {terms[np.argmin(finite)]!r} of the formula is not finite in every row."
        )
    return matrix
