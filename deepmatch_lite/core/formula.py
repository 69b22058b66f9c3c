"""The right side of a model formula as a matrix."""

import re
from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from .encoding import without_rounding_noise

#: What R's users write, and the advice for it when a formula fails.
_R_SPELLINGS = {
    r"\b(factor|ordered|relevel)\(": "R's factor(x) is written C(x).",
    r"\b(ns|rcs|s)\(": "A natural spline, R's ns(x, 3), is cr(x, df=3, constraints='center').",
    r"\w\([^()]*(\([^()]*\)[^()]*)*\^": "Inside a function such as I(), a power is x**2, not x^2.",
    r"(?<![\w.])(sqrt|log1p|log2|sin|cos)\(": "Such functions are NumPy's, as in np.sqrt(x).",
}


def formula_matrix(
    formula: str, data: pd.DataFrame
) -> tuple[np.ndarray, Callable[[pd.DataFrame], np.ndarray], list[str]]:
    """Return a formula's columns on `data`, a function that builds them again, and their names.

    The intercept is left out, since every regression here adds its own. The formula sees the
    columns of `data` and no others, so pass only those that the model may use.
    """
    from formulaic import Formula, SimpleFormula
    from formulaic.errors import FormulaicError
    from formulaic.parser import DefaultFormulaParser

    if "~" in formula:
        raise ValueError(f"Give only the right side of the formula, without '~'; got {formula!r}.")
    try:
        parsed: Any = Formula(f"{formula} + 1")
        if not isinstance(parsed, SimpleFormula):
            raise ValueError(f"The formula {formula!r} has parts split by '|'; give only one.")
        _check_powers(DefaultFormulaParser().get_ast(f"{formula} + 1"))
        products = [[factor.expr for factor in term.factors] for term in parsed if term != "1"]
        numeric = {
            name for name, kind in data.dtypes.items() if pd.api.types.is_numeric_dtype(kind)
        }
        if all(numeric.issuperset(names) for names in products):
            build = partial(_multiply, products)
            return build(data), build, [":".join(names) for names in products]
        first = parsed.get_model_matrix(data, output="numpy", na_action="ignore", context={})
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(_explain(formula, error, list(data.columns))) from error
    spec = first.model_spec

    def rebuild(rows: pd.DataFrame) -> np.ndarray:
        return _checked(spec.get_model_matrix(rows), spec.column_names)[:, 1:]

    return _checked(first, spec.column_names)[:, 1:], rebuild, list(spec.column_names[1:])


def _check_powers(node: Any) -> None:
    """Refuse ``x**2``, ``x:x`` and ``x*x``, each of which a formula would read as plain ``x``."""
    pending = [node]
    while pending:  # not by recursion, since a sum of a thousand terms is as deep
        node = pending.pop()
        symbol = node.operator.symbol if hasattr(node, "operator") else None
        pending += node.args if symbol else []
        factors = _factors(node, ["*", ":"])
        if symbol in ("**", "^") and None not in (base := _factors(node.args[0], [":"])):
            factors = base * int(str(node.args[1]))
        for name, power in Counter(factors).items():
            if name and power > 1:
                raise ValueError(
                    f"In a formula, **, ^, * and : make interactions, and that of {name} with "
                    f"itself is only {name}. For its power, write I({name}**{power})."
                )


def _factors(node: Any, symbols: list[str]) -> list[str | None]:
    """List what a chain of these operators joins, with None for a group such as ``(a + b)``."""
    if not hasattr(node, "operator"):
        quoted = node.kind.value == "name" and not node.token.isidentifier()
        return [f"`{node.token}`" if quoted else node.token]
    if node.operator.symbol in symbols:
        return [factor for part in node.args for factor in _factors(part, symbols)]
    return [None]


def _explain(formula: str, error: Exception, columns: list[str]) -> str:
    cause = error.__cause__ or error
    detail = str(error).splitlines()[0]  # further lines mark the place with terminal colours
    # Only the term that failed, where it is known, so that the advice fits the cause.
    failed = detail.partition(". [")[0] if error.__cause__ else formula
    unknown = getattr(cause, "name", None)
    is_function = unknown is not None and f"{unknown}(" in failed
    if isinstance(cause, NameError) and not is_function:
        return (
            f"The formula {formula!r} may use only the columns {columns}, with backticks around a "
            f"name that has spaces or signs. {detail}"
        )
    advice = [text for pattern, text in _R_SPELLINGS.items() if re.search(pattern, failed)]
    if not advice and error.__cause__ is None:
        advice = ["A name that has spaces or signs goes in backticks."]
    return " ".join([f"The formula {formula!r} cannot be used.", *advice, detail])


def _multiply(products: list[list[str]], data: pd.DataFrame) -> np.ndarray:
    """Most formulas only add and multiply numbers, which takes a third of formulaic's time."""
    matrix = np.empty((len(data), len(products)), order="F")
    for column, (first, *others) in zip(matrix.T, products, strict=True):
        column[:] = data[first].to_numpy(dtype=float)
        for name in others:
            column *= data[name].to_numpy(dtype=float)
    return _checked(matrix, [":".join(names) for names in products])


def _checked(matrix: Any, terms: list[str]) -> np.ndarray:
    """Refuse a term that is not finite, and make constant one that only rounding varies."""
    matrix = np.require(matrix, float, ["F_CONTIGUOUS", "WRITEABLE", "ENSUREARRAY"])
    for term, column in zip(terms, matrix.T, strict=True):
        if not np.isfinite(column).all():
            raise ValueError(f"The term {term!r} of the formula is not finite in every row.")
        if (steady := without_rounding_noise(column)) is not column:
            column[:] = steady
    return matrix
