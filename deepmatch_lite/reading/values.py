"""Turning columns of text into numbers, without guessing at a decimal mark."""

import re
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ..core.checks import as_names, column

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N", ".")
OTHER_MARK = {".": ",", ",": "."}
_SPACES = " '’\u00a0\u202f"
#: A number as it is spelled with each decimal mark. The other mark may group thousands.
_NUMBER = {
    mark: rf"^[-+−]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?$|^[-+]?(?i:inf|infinity)$"
    for mark, other in OTHER_MARK.items()
}
_CODE = r"^(0\d|\d{16,}$)"  # as a number it would lose its first zeros or its last digits


def interpret(
    named: dict[str, pa.Array], decimal: str | None, usual: str | None, text: Any, missing: Any
) -> pd.DataFrame:
    """Turn each column of text that holds only numbers, or only true and false, into those."""
    for name in as_names(text):
        column(pd.DataFrame(columns=list(named)), name, "text column")
    repeats = [pc.equal(c, name) for name, c in named.items() if c.type == pa.string()]
    if repeats[1:] and pd.DataFrame(dict(enumerate(repeats[:3]))).eq(True).all(axis=1).any():
        raise ValueError("the header is repeated among the rows. Keep only the first.")
    marks = {}
    for name, cells in named.items():
        if cells.type == pa.string():
            named[name] = cells = without(cells, list(map(str, as_names(missing))))
            if name not in as_names(text) and (possible := _decimal_marks(name, cells)):
                marks[name] = possible
    proof = {possible: name for name, possible in marks.items() if possible in OTHER_MARK}
    if len(proof.keys() | set(decimal or "")) > 1:
        found = " and ".join(f"{mark!r} in {name!r}" for mark, name in proof.items())
        raise ValueError(
            f"the decimal mark is {found}{f', but decimal={decimal!r}' if decimal else ''}. "
            "Use one mark throughout, or name any column of codes in text=."
        )
    mark = decimal or next(iter(proof), usual)
    columns = {}
    for name in list(named):
        cells = named.pop(name)
        if marks.get(name) == "either" and not decimal:
            # Other columns may vouch for a fraction, but never for a thousandfold reading.
            pattern = f"[{OTHER_MARK[mark] if mark else '.,'}]"
            if unclear := example(cells, pc.match_substring_regex(cells, pattern)):
                raise ValueError(
                    f"{unclear!r} in the column {name!r} is ambiguous: its mark may start the "
                    "decimals or group thousands. Pass decimal='.' or decimal=','."
                )
        if name in marks:
            cells = _numbers(cells, mark or ".")
        elif cells.type == pa.string() and name not in as_names(text):
            words = {str(word).lower() for word in pc.unique(cells.drop_null())[:9]}
            cells = cells.cast(pa.bool_()) if words <= {"true", "false"} else cells
        columns[name] = cells.to_pandas(types_mapper={pa.bool_(): pd.BooleanDtype()}.get)
        if cells.type == pa.bool_() and not cells.null_count:
            columns[name] = columns[name].astype(bool)
    return pd.DataFrame(columns, copy=False)


def _decimal_marks(name: str, cells: pa.Array) -> str | None:
    """Return the mark under which a column is numbers, or "either", or None if it is not."""
    known = cells.drop_null()
    values = pc.unique(known) if len(pc.unique(known[:1000])) < 500 else known
    if pc.any(pc.match_substring_regex(values, _CODE)).as_py():
        return None
    point = _fits(values, ".")
    if pc.all(point, min_count=0).as_py():
        # One value that fits no other way is proof enough, and it usually comes early.
        both = all(pc.all(_fits(v, ","), min_count=0).as_py() for v in (values[:1000], values))
        return "either" if both else "."
    comma = _fits(values, ",")
    if pc.all(comma).as_py():
        return ","
    words = values.filter(pc.invert(pc.or_(point, comma)))
    if not len(words):
        raise ValueError(
            f"the column {name!r} mixes decimal marks, as in {example(values, pc.invert(comma))!r}"
            f" and {example(values, pc.invert(point))!r}. Use one, or pass text={name!r}."
        )
    lone = len(words) == 1 and len(known) > 3 and pc.sum(pc.equal(known, words[0])).as_py() == 1
    if lone and words[0] in (cells[0], cells[-1]):
        raise ValueError(
            f"the column {name!r} holds numbers, but for {words[0].as_py()[:80]!r} in its first or "
            f"last row. Remove any row of units, totals or notes, or pass text={name!r}."
        )
    return None


def _numbers(cells: pa.Array, mark: str) -> pa.Array:
    if mark == ",":
        cells = pc.replace_substring(pc.replace_substring(cells, ".", ""), ",", ".")
    try:
        floats = cells.cast(pa.float64())
    except pa.ArrowInvalid:
        cells = pc.replace_substring_regex(cells, f"[,{_SPACES}]", "")
        floats = pc.replace_substring(cells, "−", "-").cast(pa.float64())
    whole = pc.all(pc.and_(pc.equal(pc.floor(floats), floats), pc.less(pc.abs(floats), 2**53)))
    if whole.as_py() and not pc.any(pc.match_substring(cells, ".")).as_py():
        return floats.cast(pa.int64())
    return floats


def is_number(word: str) -> bool:
    return any(re.match(pattern, word) for pattern in _NUMBER.values())


def _fits(cells: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(cells, _NUMBER[mark])


def without(cells: pa.Array, words: list[str]) -> pa.Array:
    absent = pc.is_in(cells, pa.array(words, pa.string()))
    return pc.if_else(absent, None, cells) if pc.any(absent).as_py() else cells


def example(cells: pa.Array, marked: pa.Array) -> str | None:
    found = cells.filter(marked)
    return found[0].as_py() if len(found) else None
