"""Reading a table from a file as people save it, in the format that its name gives."""

import csv
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
from python_calamine import CalamineError

from ..core.checks import Names, check_choice, check_count
from .cells import delimited_cells, named_cells, workbook_cells
from .values import MISSING, OTHER_MARK, interpret

_TEXT = (".csv", ".tsv", ".tab", ".txt")
_EXCEL = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_TYPED = (".parquet", ".pq", ".dta", ".sas7bdat", ".xpt")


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
    check_choice("decimal", decimal, [None, *OTHER_MARK])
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
                names, cells = workbook_cells(path, sheet, header, decimal)
            else:
                names, cells, separator = delimited_cells(path, separator, header, encoding)
            # Where the decimal mark is a comma, spreadsheets separate fields by something else.
            usual = "." if kind in _EXCEL or separator == "," else None
            table = interpret(named_cells(names, cells), decimal, usual, text, missing)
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
