"""Reading the files of Stata, SAS and SPSS, and their value labels."""

import codecs
import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyreadstat

from .values import marks_missing, tidy_label

READERS: dict[str, Any] = {
    ".dta": pyreadstat.read_dta,
    ".sas7bdat": pyreadstat.read_sas7bdat,
    ".xpt": pyreadstat.read_xport,
    ".sav": pyreadstat.read_sav,
    ".zsav": pyreadstat.read_sav,
}
#: Value labels that say that there is no value.
_NO_ANSWER = re.compile(
    r"\b(unknown|missing|refus\w+|declined|no (answer|response|data)|n/a|(don\W?t|do not) know"
    r"|not (known|stated|asked|applicable|ascertained|recorded|available|reported))\b",
    re.IGNORECASE,
)
_TRANSPORT_RECORD = 80  # bytes


def read_statistical(path: Path, kind: str, encoding: str | None, missing: list) -> pd.DataFrame:
    """Read a file with pyreadstat, and apply its value labels."""
    if kind == ".xpt":
        _check_transport(path.read_bytes())
    name = codecs.lookup(encoding).name if encoding else ""
    # Asked for UTF-8 by name, pyreadstat drops invalid bytes; by default it refuses them.
    options: dict[str, Any] = {"encoding": name if name and "utf-8" not in name else None}
    try:
        formats = READERS[kind](path, metadataonly=True, **options)[1].original_variable_types
        # pyreadstat knows only the commonest of Stata's ways to display a day or a time.
        for argument, start in {
            "extra_date_formats": "t?d",
            "extra_datetime_formats": "tc",
        }.items():
            options[argument] = [f for f in formats.values() if re.match(f"%-?{start}", f or "")]
        table, about = READERS[kind](path, dates_as_pandas_datetime=True, **options)
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise ValueError(f"it is not a sound {kind} file ({error}).") from error
    for name, stored in about.readstat_variable_types.items():
        values = table[name]
        if stored == "string":  # these programs store missing text as ""
            values = values.mask(values == "")
        elif pd.api.types.infer_dtype(values) in ("integer", "empty"):
            values = pd.to_numeric(values)  # integers with gaps arrive as objects
        if period := re.match("%-?t([wmqhy])", formats[name] or ""):
            values = _first_days(values, period[1])
        labels = about.variable_value_labels.get(name)
        table[name] = _labelled(values, labels, missing) if labels else values
    return table


def _first_days(periods: pd.Series, unit: str) -> pd.Series:
    """Date Stata's years, and its weeks, months, quarters and half-years since 1960."""
    years, part = divmod(periods, per_year := {"w": 52, "m": 12, "q": 4, "h": 2, "y": 1}[unit])
    month = 1 if unit == "w" else 1 + part * 12 // per_year
    start = {"year": years + 1960 * (unit != "y"), "month": month, "day": 1}
    days = pd.to_timedelta(7 * part * (unit == "w"), "D")
    return pd.to_datetime(pd.DataFrame(start).dropna()).reindex(periods.index) + days


def _check_transport(content: bytes) -> None:
    """A transport file records no row count, so its reader takes whatever follows for rows."""
    if len(content) % _TRANSPORT_RECORD:
        raise ValueError("it is cut short, or is not a SAS transport file.")
    if (count := content.count(b"HEADER RECORD*******MEMB")) > 1:
        raise ValueError(f"it holds {count} data sets. Export the one that you need by itself.")


def _labelled(values: pd.Series, labels: dict[Any, str], missing: list) -> pd.Series:
    """Return categories if most of the values have a label, and otherwise the values themselves."""
    labels = {code: tidy_label(label) for code, label in labels.items() if label.strip()}
    values = values.mask(marks_missing(values, missing))
    values = values.mask(values.isin([code for code in labels if labels[code] in missing]))
    codes = sorted(values.dropna().unique().tolist())
    absent = [code for code in codes if _NO_ANSWER.search(labels.get(code, ""))]
    bare = [code for code in codes if code not in labels]
    if not bare or 2 * len(bare) < len(codes) - len(absent) or isinstance(bare[0], str):
        names = {code: labels.get(code, str(code).removesuffix(".0")) for code in codes}
        levels = pd.CategoricalDtype(list(dict.fromkeys(names.values())), ordered=True)
        return values.map(names).astype(levels)
    # A label may describe a real value, as "none" does 0 and "90 or older" does 90. Any other
    # label on a value that stands apart from the measurements may mark a missing one.
    step = np.diff(bare).max(initial=1)
    for code in sorted(set(codes) - {0, *bare, *absent}):
        near = bare[0] - step <= code <= bare[-1] + step
        if not near and not re.search(r"\d", labels[code]) and len(bare) > 2:
            raise ValueError(
                f"the column {values.name!r} holds measurements, and also {code:g}, labelled "
                f"{labels[code]!r}. If that is no measurement, pass missing={labels[code]!r}; "
                "if it is one, remove the label."
            )
    return values.mask(values.isin(absent))
