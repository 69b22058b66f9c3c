"""Reading a table from a file as people save it, without guessing at a number."""

import csv
import io
import re
from collections import Counter
from collections.abc import Sequence
from datetime import date
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from python_calamine import CalamineError, CalamineWorkbook

from .table import Names, as_names, check_choice, check_count, column

MISSING = ("NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "<NA>", "\\N", ".")

_TEXT = (".csv", ".tsv", ".tab", ".txt")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TYPED = (".parquet", ".pq", ".dta", ".sas7bdat", ".xpt")
_HEAD = 200  # the rows that settle the separator and the header
_OTHER = {".": ",", ",": "."}
_SPACES = " '’\u00a0\u202f"
#: A number as it is spelled with each decimal mark. The other mark may group thousands.
_NUMBER = {
    mark: rf"^[-+−]?((\d+|[1-9]\d{{0,2}}([{other}{_SPACES}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+)"
    r"([eE][-+]?\d+)?$|^[-+]?(?i:inf|infinity)$"
    for mark, other in _OTHER.items()
}
_CODE = r"^(0\d|\d{16,}$)"  # as a number it would lose its first zeros or its last digits


def read_table(
    path: str | Path,
    *,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    text: Names | None = None,
    missing: Names = MISSING,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, Stata or SAS file, chosen by its extension.

    Titles above the header, empty rows and spaces around values are left out. Any other row is
    kept or refused. Codes with leading zeros stay text. A file that could be read in two ways
    raises a `ValueError` that names the argument which settles it.

    Parameters
    ----------
    path
        The file. A text file may be compressed, as in ``study.csv.gz``.
    decimal
        ``"."`` or ``","``; the other mark then groups thousands. By default the values decide.
    separator
        The character between fields. By default a tab, semicolon, bar or comma, whichever fits.
    header
        The row that holds the column names, counting from 1. By default the first that fills
        more than half of the columns.
    sheet
        The sheet's name, in a workbook where several hold tables.
    encoding
        The encoding of a text or SAS file, such as ``"cp1252"``. By default UTF-8, or what a
        ``.sas7bdat`` file declares.
    text
        Columns of a text file or workbook to keep as text, such as diagnosis codes.
    missing
        What stands for a missing value in a text file or workbook, besides an empty cell.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "ward.csv")
    ...     _ = path.write_text("Ward 3\\n\\ncode;weight\\n0389;70,5\\n4019;81\\n")
    ...     dm.read_table(path).to_dict("list")
    {'code': ['0389', '4019'], 'weight': [70.5, 81.0]}
    """
    check_choice("decimal", decimal, [None, *_OTHER])
    if header is not None:
        check_count("header", header)
    if separator is not None and len(str(separator).encode()) != 1:
        raise ValueError(f"separator must be one character; got {separator!r}.")
    path = Path(path).expanduser()
    kind = Path(path.name.removesuffix(".gz")).suffix.lower()
    if not path.is_file():
        raise ValueError(f"There is no file at {str(path.absolute())!r}.")
    check_choice(f"The extension of {path.name!r}", kind, _TEXT + _EXCEL + _TYPED)
    try:
        if kind in _TYPED:
            table = _typed(path, kind, encoding)
        else:
            if kind in _EXCEL:
                names, cells = _workbook(path, sheet, header, decimal)
            else:
                names, cells, separator = _delimited(path, separator, header, encoding)
            # Where the decimal mark is a comma, spreadsheets separate fields by something else.
            usual = "." if kind in _EXCEL or separator == "," else None
            table = _interpret(_named(names, cells), decimal, usual, text, missing)
    except UnicodeError as error:
        raise ValueError(
            f"{path.name} is not {encoding or 'UTF-8'} text. Save it as UTF-8, or name its "
            "encoding: from Windows, often encoding='cp1252' or encoding='utf-16'."
        ) from error
    except (ValueError, LookupError, OSError, csv.Error, CalamineError) as error:
        raise ValueError(f"Cannot read {path.name}: {error}") from error
    pa.default_memory_pool().release_unused()  # the text that the numbers came from
    if table.empty:
        raise ValueError(f"{path.name} has no rows of data.")
    return table


def _typed(path: Path, kind: str, encoding: str | None) -> pd.DataFrame:
    """Read a format that records its columns' types."""
    if kind in (".parquet", ".pq"):
        table = pd.read_parquet(path)
        exact = [name for name in table if pd.api.types.infer_dtype(table[name]) == "decimal"]
        table = table.astype(dict.fromkeys(exact, float))
        return table.reset_index(drop=not any(table.index.names))
    try:
        if kind == ".dta":
            table = pd.read_stata(path)
        elif kind == ".sas7bdat":
            table = pd.read_sas(path, format="sas7bdat", encoding=encoding or "infer")
        else:
            with pd.read_sas(
                path, format="xport", encoding=encoding or "utf-8", iterator=True
            ) as f:
                # pandas takes blank text in the last rows for padding, and a zero for 16 ** -65.
                filled = len(path.read_bytes().rstrip(b" ")) - f.record_start
                f.nobs = -(-filled // f.record_length)
                table = f.read().replace(16.0**-65, 0.0)
    except UnicodeError:
        raise
    except Exception as error:  # these parsers fail on a damaged file in many ways
        raise ValueError(f"it is not a sound {kind} file ({error}).") from error
    # Stata's 8-bit integers overflow in arithmetic, and both programs store missing text as "".
    wide = dict.fromkeys(table.select_dtypes("integer"), "int64")
    wide |= dict.fromkeys(table.select_dtypes("floating"), "float64")
    texts = table.select_dtypes("str")
    table[list(texts)] = texts.mask(texts == "")
    return table.astype(wide)


def _delimited(
    path: Path, separator: str | None, header: int | None, encoding: str | None
) -> tuple[list[str], list[pa.Array], str]:
    with io.TextIOWrapper(pa.input_stream(path), encoding or "utf-8-sig", newline="") as file:
        lines = list(islice(file, _HEAD + (header or 0)))
    if any("\0" in line for line in lines):
        raise UnicodeError

    def fit(mark: str) -> int:
        widths = Counter(map(len, csv.reader(lines[(header or 1) - 1 :], delimiter=mark)))
        return max((count for width, count in widths.items() if width > 1), default=0)

    separator = separator or max("\t;|,", key=fit)
    reader = csv.reader(lines, delimiter=separator)
    head = [(row, reader.line_num) for row in reader]
    names, skipped = head[_find_header([row for row, _ in head], header)]
    ragged = []

    def misfit(row: Any) -> str:
        if row.text.replace(separator, "").strip():
            ragged.append(row)
        return "error" if ragged else "skip"

    keys = [str(k) for k in range(len(names))]
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # so that a ragged row knows its number
                block_size=2**24,
                skip_rows=skipped,
                column_names=keys,
                encoding=encoding or "utf-8",
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=misfit,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        if "UTF8" in str(error):
            raise UnicodeError from error
        if not ragged:
            raise
        raise ValueError(
            f"row {ragged[0].number:,} has {ragged[0].actual_columns} fields, where the header "
            f"has {len(names)}: {ragged[0].text[:80]!r}. Look for a note, an unclosed quote or an "
            f"unquoted {separator!r}, or pass separator= or header=."
        ) from error
    whole_row = rf"[\r\n]([^\r\n]*\x{{{ord(separator):x}}}){{{min(len(names), 500) - 1}}}"
    for cells in table.columns:
        if broken := _example(cells, pc.match_substring_regex(cells, whole_row)):
            raise ValueError(f"an unclosed quote has swallowed rows, from {broken[:80]!r}.")
    return names, table.columns, separator


def _workbook(
    path: Path, sheet: str | None, header: int | None, decimal: str | None
) -> tuple[list[str], list[pa.Array]]:
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as book:
        sheets = {name: book.get_sheet_by_name(name) for name in book.sheet_names}
    tables = [name for name, cells in sheets.items() if min(cells.height, cells.width) > 1]
    filled = tables or [name for name in sheets if sheets[name].height] or list(sheets)[:1]
    if sheet is None and len(filled) > 1:
        raise ValueError(f"the sheets {filled} all hold tables. Choose, as in sheet={filled[0]!r}.")
    sheet = filled[0] if sheet is None else str(sheet)
    check_choice("sheet", sheet, sheets)
    rows = sheets[sheet].to_python(skip_empty_area=False)

    def spell(cell: Any) -> str:
        if isinstance(cell, float):
            return repr(cell).removesuffix(".0").replace(".", decimal or ".")
        return str(cell)

    def gather(cells: Sequence[Any]) -> pa.Array:
        known = [cell for cell in cells if cell != ""]
        if known and all(isinstance(cell, date) for cell in known):
            return pa.array(pd.to_datetime([cell or None for cell in cells]))
        return pa.array(map(spell, cells), pa.string())

    head = [list(map(spell, row)) for row in rows[: _HEAD + (header or 0)]]
    first = _find_header(head, header)
    return head[first], [gather([row[k] for row in rows[first + 1 :]]) for k in range(len(rows[0]))]


def _find_header(rows: list[list[str]], header: int | None) -> int:
    filled = [{k for k, cell in enumerate(row) if cell.strip()} for row in rows]
    if not any(filled[(header or 1) - 1 :]):
        raise ValueError("it is empty." if header is None else f"it ends before row {header}.")
    if header is not None:
        return header - 1
    widest = max(map(len, filled))
    first = next(k for k, cells in enumerate(filled) if 2 * len(cells) > widest)
    names = [name.strip() for name in rows[first]]
    number = next(filter(_is_number, names), None)
    # A name such as 2019 passes only if a word above numbers shows that this row is no data.
    words = [k for k, name in enumerate(names) if name not in ("", *MISSING)]
    words = [k for k in words if not _is_number(names[k])]
    below = (row[k].strip() for row in rows[first + 1 : first + 9] for k in words if k < len(row))
    if number and not any(map(_is_number, below)):
        raise ValueError(
            f"row {first + 1} should name the columns, but holds the number {number!r}. Add a "
            f"header, or give its row, as in header={first + 1}."
        )
    return first


def _named(names: list[str], columns: list[pa.Array]) -> dict[str, pa.Array]:
    """Pair names with trimmed cells, and leave out the rows and unnamed columns that are empty."""
    named: dict[str, pa.Array] = {}
    for position, name in enumerate(map(str.strip, names)):
        cells, columns[position] = columns[position], None  # frees each column in turn
        if cells.type == pa.string():
            cells = _without(pc.utf8_trim_whitespace(cells), [""])
        if not name and cells.null_count == len(cells):
            continue
        if not name and named:  # R and pandas leave the first column, of row labels, unnamed
            raise ValueError(
                f"column {position + 1} has values but no name. Name it, or give the header's "
                "row with header=."
            )
        if name in named:
            raise ValueError(f"two columns are named {name!r}. Rename one.")
        named[name or "row_label"] = cells
    if all(cells.null_count for cells in named.values()):
        filled = pd.DataFrame({name: cells.is_valid() for name, cells in named.items()}).any(axis=1)
        for name in named:
            named[name] = named[name].filter(pa.array(filled, pa.bool_()))
    return named


def _interpret(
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
            named[name] = cells = _without(cells, list(map(str, as_names(missing))))
            if name not in as_names(text) and (possible := _decimal_marks(name, cells)):
                marks[name] = possible
    proof = {possible: name for name, possible in marks.items() if possible in _OTHER}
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
            pattern = f"[{_OTHER[mark] if mark else '.,'}]"
            if unclear := _example(cells, pc.match_substring_regex(cells, pattern)):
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
            f"the column {name!r} mixes decimal marks, as in {_example(values, pc.invert(comma))!r}"
            f" and {_example(values, pc.invert(point))!r}. Use one, or pass text={name!r}."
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


def _is_number(word: str) -> bool:
    return any(re.match(pattern, word) for pattern in _NUMBER.values())


def _fits(cells: pa.Array, mark: str) -> pa.Array:
    return pc.match_substring_regex(cells, _NUMBER[mark])


def _without(cells: pa.Array, words: list[str]) -> pa.Array:
    absent = pc.is_in(cells, pa.array(words, pa.string()))
    return pc.if_else(absent, None, cells) if pc.any(absent).as_py() else cells


def _example(cells: pa.Array, marked: pa.Array) -> str | None:
    found = cells.filter(marked)
    return found[0].as_py() if len(found) else None
