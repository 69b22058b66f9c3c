"""Showing a stranger's column names and values: only as escaped HTML, never as Markdown."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from threading import Event, Thread

import pandas as pd
from IPython.display import HTML, display

from ..core.display import as_text


def tell(*paragraphs: str, alarm: bool = False) -> None:
    """Show plain text, whatever markup it holds. An alarm stands out in a box."""
    style = "border: 3px solid #D55E00; padding: 0.7em; font-weight: bold" if alarm else ""
    _display("".join(f'<p style="{style}">{escape(text)}</p>' for text in paragraphs))


def show(table: pd.DataFrame, places: int | None = None) -> None:
    """Show a table with its labels as plain text, to these decimals or three significant digits."""

    def digits(value: float) -> str:
        if places is not None:
            return f"{value:z,.{places}f}"
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z#.3g}"

    counts = dict.fromkeys(table.select_dtypes("integer"), "{:,}".format)
    _display(table.to_html(formatters=counts, float_format=digits, na_rep="", border=0))


@contextmanager
def step(doing: str, patience: float = 2) -> Iterator[None]:
    """Show a clock while a step outlasts `patience` seconds, and then any warnings as alarms."""
    line, start, done = display(HTML(""), display_id=True), time.monotonic(), Event()

    def tick() -> None:
        while line and not done.wait(patience):
            line.update(HTML(f"<i>{escape(doing)}: {time.monotonic() - start:.0f} s so far</i>"))

    clock = Thread(target=tick, daemon=True)
    clock.start()
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
    finally:
        done.set()
        clock.join()
        if line:
            line.update(HTML(""))
    tell(*dict.fromkeys(str(warning.message) for warning in caught), alarm=True)


def _display(html: str) -> None:
    if html:
        display(HTML(as_text(html)))
