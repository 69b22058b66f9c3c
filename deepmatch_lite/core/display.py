"""One way to show a result, in a terminal and in Jupyter."""

from functools import partial
from html import escape
from typing import Any

import pandas as pd

_HEADERS = {
    "smd_before": "SMD before",
    "smd_after": "SMD after",
    "variance_ratio": "Variance ratio",
    "ks": "KS",
    "p_value": "p-value",
}


class Summarised:
    """Gives a result its text and HTML forms, from a title, labelled facts and notes."""

    def _summary(self) -> tuple[str, dict[str, str], tuple[str, ...]]:
        raise NotImplementedError

    def __repr__(self) -> str:
        title, facts, notes = self._summary()
        width = max(map(len, facts))
        lines = [f"  {label:<{width}}  {value}" for label, value in facts.items()]
        return "\n".join([title, *lines, *notes])

    def _repr_html_(self) -> str:
        title, facts, notes = self._summary()
        rows = "".join(
            f"<tr><th>{escape(label)}</th><td>{escape(value)}</td></tr>"
            for label, value in facts.items()
        )
        paragraphs = "".join(f"<p>{escape(note)}</p>" for note in notes)
        table = f'<table class="dataframe"><tbody>{rows}</tbody></table>'
        return as_text(f"<p><b>{escape(title)}</b></p>{table}{paragraphs}")


def table_html(table: pd.DataFrame, digits: int | dict[Any, int] | None, caption: str = "") -> str:
    """Return a table as HTML, with its labels escaped.

    `digits` gives the decimals for all columns or for each. None gives three significant digits.
    """

    def rounded(name: Any, value: float) -> str:
        if digits is None:
            return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z#.3g}"
        return f"{value:z,.{digits.get(name, 2) if isinstance(digits, dict) else digits}f}"

    table = table.rename(columns=_HEADERS)
    formats: dict[Any, Any] = {n: partial(rounded, n) for n in table.select_dtypes("floating")}
    formats |= dict.fromkeys(table.select_dtypes("integer"), "{:,}".format)
    unnamed = table.rename_axis(
        index=[None] * table.index.nlevels, columns=[None] * table.columns.nlevels
    )
    html = unnamed.to_html(formatters=formats, na_rep="", border=0)
    heading = f"<caption>{escape(caption)}</caption>" if caption else ""
    return as_text(html.replace("<thead>", f"{heading}<thead>", 1))


def as_text(html: str) -> str:
    """Keep MathJax from reading a dollar sign in a column's name as maths."""
    return f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'
