"""Telling a column that identifies rows from one that describes them."""

import re

import numpy as np
import pandas as pd

_UNIT = "pat|patient|pt|subj|subject|usubj|person|participant|rec|record|case|study|hosp|hospital"
_UNIT += "|site|cent(er|re)|chart|visit|encounter|serial|row|account"
_NAME = re.compile(
    r"(?i:(^|[\W_])(id|key|seqn|mrn|ssn)($|[\W_])"  # "Hospital ID", "KEY_NIS"
    rf"|(^|[\W_])({_UNIT})[\W_]*(id|number|num|no|nr|#)\W*$"  # "patid", "Record #"
    r"|^(p|u+)id$|^row_label$|^unnamed: 0$)|[a-z](ID|Id)$"
)
#: Any column may have this many levels, however few its rows.
_FEW_LEVELS = 10
#: With this many rows to a level, an id names a group, such as a hospital, and not a person.
_GROUP_ROWS = 20
#: If chance would give this many tied pairs, a column with none is no measurement.
_EXPECTED_TIES = 20
#: The share of rows that may repeat a serial number, as when a patient was entered twice.
_STRAY_REPEATS = 0.05


def has_id_name(values: pd.Series) -> bool:
    """Tell whether a column's name calls it an id, and its values are text or whole numbers."""
    numeric = pd.api.types.is_numeric_dtype(values)
    return bool(_NAME.search(str(values.name))) and (not numeric or _whole(values))


def is_id(values: pd.Series, chosen: bool = True) -> bool:
    """Tell whether a column without gaps identifies its rows.

    A column that the user has `chosen` as a covariate is an id only if its values leave no doubt.
    For any other, its name or a nearly unbroken run of numbers is enough.
    """
    rows, numeric = len(values), pd.api.types.is_numeric_dtype(values)
    if chosen and numeric:
        named = has_id_name(values)
        if not (named or pd.api.types.is_integer_dtype(values)):
            return False
        # A few rows nearly always show a repeat.
        unique = values.iloc[:1000].is_unique and values.is_unique
        return unique and (named or _expected_ties(values) > _EXPECTED_TIES)
    levels = values.nunique()
    if not chosen and has_id_name(values) and levels > max(_FEW_LEVELS, rows / _GROUP_ROWS):
        return True
    if not numeric:
        return too_many_levels(levels, rows)
    if rows < _GROUP_ROWS or rows - levels > _STRAY_REPEATS * rows or not _whole(values):
        return False
    low, high = float(values.min()), float(values.max())
    same_width = low >= 1e5 and len(f"{low:.0f}") == len(f"{high:.0f}")  # as of chart numbers
    too_few_ties = _expected_ties(values) > _EXPECTED_TIES + 4 * (rows - levels)
    return same_width or too_few_ties or high - low < 2 * rows


def too_many_levels(levels: int, rows: int) -> bool:
    """Tell whether most rows have a label of their own, as in an id or free text."""
    return levels > max(_FEW_LEVELS, rows / 2)


def _whole(values: pd.Series) -> bool:
    floats = values.to_numpy(dtype=float)
    return bool((np.round(floats) == floats).all())


def _expected_ties(values: pd.Series) -> float:
    """Whole numbers spread evenly over their range tie least, and still this often."""
    return len(values) ** 2 / (2 * (float(values.max()) - float(values.min()) + 1))
