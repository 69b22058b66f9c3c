"""The matched cohort as a file that a spreadsheet can open safely."""

from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from ..matching.result import Match
from .columns import is_numeric, unused
from .roles import PreparedTable


def save_cohort(study: PreparedTable, matched: Match, path: str | Path) -> Path:
    """Write two rows for each pair to a new CSV file, and return its path.

    A name that is taken gets a number, as in ``cohort_2.csv``. Text that a spreadsheet would run
    as a formula gets an apostrophe in front.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() != ".csv":
        raise ValueError(f"The cohort's file name must end in .csv; got {path.name!r}.")
    rows = matched.pairs[["treated", "control"]].to_numpy().ravel()
    cohort = study.source.iloc[rows].reset_index(drop=True)
    cohort.insert(0, unused("source_row", cohort), rows + 1)
    cohort.insert(0, unused("pair", cohort), np.arange(len(rows)) // 2 + 1)
    columns = [v if is_numeric(v) else _inert(v) for _, v in cohort.items()]
    table = pa.table([pa.array(v) for v in columns], names=list(_inert(pd.Series(list(cohort)))))
    path.parent.mkdir(parents=True, exist_ok=True)
    names = (path if k == 1 else path.with_stem(f"{path.stem}_{k}") for k in count(1))
    free = next(name for name in names if not name.exists() and not name.is_symlink())
    with free.open("xb") as file:
        try:
            pyarrow.csv.write_csv(table, file)
        except BaseException:
            free.unlink()
            raise
    return free


def _inert(values: pd.Series) -> pd.Series:
    if values.dtype == object:
        values = values.map(lambda v: " ".join(map(str, v)) if pd.api.types.is_list_like(v) else v)
    return values.astype("str").str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
