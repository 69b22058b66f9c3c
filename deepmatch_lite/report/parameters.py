"""Parameters as a command line passes them: lists between commas, and names turned to numbers."""

from pathlib import Path
from typing import Any

import pandas as pd

from ..core.checks import as_names
from ..reading.formats import read_table
from ..reading.values import MISSING


def as_list(given: Any) -> list[Any]:
    """Return one value, a list, or text such as ``"age, sex"`` as a list."""
    if isinstance(given, str):
        given = [part.strip() for part in given.split(",") if part.strip()]
    return [given] if isinstance(given, float) else as_names(given)


def read(
    path: str | Path, text: Any = None, missing: Any = None, separator: Any = None, **options: Any
) -> pd.DataFrame:
    """Call `read_table`. The markers in `missing` are added to the usual ones."""
    separator = "\t" if separator in ("\\t", "tab") else separator
    markers = [*MISSING, *as_list(missing)]
    return read_table(
        str(path), text=as_list(text), missing=markers, separator=separator, **options
    )
