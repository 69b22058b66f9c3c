"""Showing a stranger's column names and values: only as escaped HTML, never as Markdown."""

import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape
from threading import Event, Thread

from IPython.display import HTML, display

from ..core.display import as_text


def tell(*paragraphs: str, alarm: bool = False) -> None:
    """Show plain text, whatever markup it holds. An alarm stands out in a box."""
    style = "border: 3px solid #D55E00; padding: 0.7em; font-weight: bold" if alarm else ""
    if html := "".join(f'<p style="{style}">{escape(text)}</p>' for text in paragraphs):
        display(HTML(as_text(html)))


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
