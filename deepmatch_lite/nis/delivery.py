"""One table of an NIS delivery, fixed-width, CSV or Parquet, as a checked DuckDB query."""

import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import duckdb

from .codes import spoilt_by_numbers
from .layout import read_layout

#: The numeric fields that a store keeps from the Core table. Every negative value means "missing".
CORE = {"KEY_NIS": "BIGINT", "HOSP_NIS": "INTEGER", "NIS_STRATUM": "INTEGER", "DISCWT": "DOUBLE"}
CORE |= dict.fromkeys(["YEAR", "DQTR", "AMONTH", "AWEEKEND", "AGE", "FEMALE", "DIED"], "SMALLINT")
CORE |= dict.fromkeys(["ELECTIVE", "HCUP_ED", "TRAN_IN", "TRAN_OUT", "LOS", "PAY1"], "SMALLINT")
CORE |= dict.fromkeys(["HOSP_DIVISION", "PL_NCHS", "ZIPINC_QRTL"], "SMALLINT")
_KINDS = ("DX", "PR", "ECODE")
_OLD_NAMES = {"PL_NCHS2006": "PL_NCHS"}
#: The start of a table's file name in any format, or the whole name of a year's archive.
_YEAR_FILE = re.compile(
    r"NIS[_ -]?(\d{4})(\w*_(Core|Severity|DX_PR_GRPS)|.*\.(zip|zipx|7z|exe|rar|tar|t?gz)$)",
    re.IGNORECASE,
)


def quoted(text: object, mark: str = "'") -> str:
    """Return a SQL string or, with the mark ``"``, a SQL name."""
    return mark + str(text).replace(mark, 2 * mark) + mark


def file_literal(path: Path) -> str:
    """Return a path as a SQL string that DuckDB will not expand as a pattern."""
    return quoted(re.sub(r"([*?\[])", r"[\1]", str(path.resolve())))


def first_line(error: Exception) -> str:
    """Return an error's first line. DuckDB's later ones quote a record, which must stay private."""
    return str(error).partition("\n")[0]


class Delivery:
    """The files under a folder, found by name in any letter case."""

    def __init__(self, folder: Path) -> None:
        if not folder.is_dir():
            raise ValueError(f"{folder} is not a folder.")
        self.folder = folder
        self.files = sorted(path for path in folder.rglob("*") if path.is_file())

    def years(self) -> dict[int, Path]:
        """Return each year that has a table or an archive here, readable or not, with one file."""
        found: dict[int, Path] = {}
        for path in self.files:
            names = [path.name]
            if path.suffix.lower() == ".zip":
                with suppress(OSError, zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
                    names += [Path(member).name for member in archive.namelist()]
            for match in filter(None, map(_YEAR_FILE.match, names)):
                found.setdefault(int(match[1]), path)
        return found

    def find(self, names: Iterable[str]) -> Path | None:
        """Return the one file that has one of these names, if any."""
        wanted = {name.lower() for name in names}
        found = [path for path in self.files if path.name.lower() in wanted]
        if len(found) > 1:
            raise ValueError(f"Both {found[0]} and {found[1]} hold the same table; keep one.")
        return found[0] if found else None

    def table(self, name: str) -> Path | None:
        """Return a table's data file, if any."""
        return self.find(f"{name}.{suffix}" for suffix in ("asc", "csv", "parquet"))

    def stage(
        self,
        sql: duckdb.DuckDBPyConnection,
        name: str,
        numbers: dict[str, str],
        codes: bool,
        year: int,
        out: Path,
    ) -> None:
        """Check a table, and write these numeric fields and, if asked, its codes to Parquet."""
        if (path := self.table(name)) is None:
            raise ValueError(
                f"{self.folder} lacks {name}.ASC (or .csv or .parquet), which {year} needs."
            )
        try:
            source = _Source(self, sql, path, name)
            sql.execute(f"COPY ({source.query(numbers, codes, year)}) TO {quoted(out)}")
        except (duckdb.Error, OSError) as error:
            if isinstance(error, duckdb.OutOfMemoryException) or out.parent.name in str(error):
                raise  # the fault is in writing, and not in this file
            raise ValueError(f"{path} cannot be read: {first_line(error)}") from None
        staged = f"read_parquet({file_literal(out)}, file_row_number = true)"
        faulty = f"SELECT file_row_number, fault FROM {staged} WHERE fault NOTNULL"
        for row, why in sql.sql(f"{faulty} ORDER BY 1 LIMIT 1").fetchall():
            raise ValueError(f"{path}, {source.unit} {row + source.skip + 1:,}: {why}.")
        if codes and source.unit != "line":
            _check_zeros(sql, staged, path)


class _Source:
    """A data file as a SQL table, `rows`, with each field as text under its upper-case name."""

    def __init__(
        self, delivery: Delivery, sql: duckdb.DuckDBPyConnection, path: Path, name: str
    ) -> None:
        self.path, self.skip, self.unit = path, 0, "record"
        self.faults: dict[str, str] = {}
        self.not_text: set[str] = set()
        if path.suffix.lower() == ".asc":
            fields, table = self._fixed_width(delivery, name)
        else:
            fields, table = self._with_header(sql)
        self.fields = [_OLD_NAMES.get(field, field) for field in fields]
        columns = map("{} AS {}".format, fields.values(), (quoted(k, '"') for k in self.fields))
        self.rows = f"(SELECT {', '.join(columns)} FROM {table})"

    def _fixed_width(self, delivery: Delivery, name: str) -> tuple[dict[str, str], str]:
        if (program := delivery.find([f"SASLoad_{name}.SAS"])) is None:
            raise ValueError(
                f"The layout of {self.path.name} is missing. Download SASLoad_{name}.SAS from the "
                f"NIS load programs on HCUP's website, and put it in {delivery.folder}."
            )
        layout = read_layout(program, name)
        self.skip, self.unit = layout.skip, "line"
        why = f"it is not {layout.length} characters long, so the file is cut short"
        self.faults[f"{why} or {program.name} is not its layout"] = f"length <> {layout.length}"
        # Cutting bytes is twice as fast as cutting text, whose characters must be counted.
        fields = {
            k: f"decode(line[{at}:{at + width - 1}])" for k, (at, width) in layout.fields.items()
        }
        lines = (
            f"(SELECT encode(line) AS line FROM read_csv({file_literal(self.path)}, "
            "columns = {'line': 'VARCHAR'}, header = false, auto_detect = false, "
            f"delim = '\x1f', quote = '', skip = {layout.skip}))"
        )
        # Most slots are empty, so where they adjoin, cut only up to the last code.
        for kind in _KINDS:
            spans = [layout.fields[name] for name in _slots(layout.fields, kind)]
            first, width = min(spans, default=(0, 0))
            if spans and spans == [(first + k * width, width) for k in range(len(spans))]:
                filled = f"encode(rtrim(decode(line[{first}:{first + len(spans) * width - 1}])))"
                lines = f"(SELECT *, {filled} AS run_{kind} FROM {lines})"
                starts = f"range(1, octet_length(run_{kind}) + 1, {width})"
                cut = f"lambda k: decode(run_{kind}[k:k + {width - 1}])"
                fields[f"ALL_{kind}"] = f"list_transform({starts}, {cut})"
        return fields | {"length": "octet_length(line)"}, lines

    def _with_header(self, sql: duckdb.DuckDBPyConnection) -> tuple[dict[str, str], str]:
        table = f"read_parquet({file_literal(self.path)})"
        if self.path.suffix.lower() == ".csv":
            table = f"read_csv({file_literal(self.path)}, all_varchar = true, header = true)"
        relation, fields = sql.sql(f"FROM {table}"), {}
        for column, kind in zip(relation.columns, relation.types, strict=True):
            fields[column.strip().upper()] = quoted(column, '"') + "::VARCHAR"
            if str(kind) != "VARCHAR":
                self.not_text.add(column.strip().upper())
        return fields, table

    def query(self, numbers: dict[str, str], codes: bool, year: int) -> str:
        """Return the typed fields, whether the row is `blank`, and its first `fault`, if any."""
        if lacking := [
            k for k in [*numbers, *["DX1", "PR1", "ECODE1"] * codes] if k not in self.fields
        ]:
            cause = (
                ""
                if "KEY_NIS" in self.fields
                else " Is there a title above its header, or a ragged row?"
            )
            raise ValueError(f"{self.path} lacks the fields {', '.join(lacking[:5])}.{cause}")
        faults, parsed, selected = dict(self.faults), [], []
        for name, kind in numbers.items():
            parsed.append(
                f"TRY_CAST({name} AS {kind if kind == 'DOUBLE' else 'BIGINT'}) AS n_{name}"
            )
            selected.append(f"CASE WHEN n_{name} >= 0 THEN n_{name}::{kind} END AS {name}")
            unknown = f"regexp_full_match({name}, '(?i) *(\\.[a-z]?|na|nan)? *')"
            faults[f"{name} is not a number"] = f"n_{name} ISNULL AND NOT {unknown}"
        # A file may end in blank lines, or in a spreadsheet's rows of bare commas.
        selected.append("n_KEY_NIS ISNULL AS blank")
        faults["it has no KEY_NIS"] = (
            f"n_KEY_NIS ISNULL AND coalesce(n_{', n_'.join(numbers)}) NOTNULL"
        )
        if "YEAR" in numbers:
            faults[f"its YEAR is not {year}"] = f"n_YEAR <> {year}"
        if codes:
            for field in filter(self.not_text.__contains__, ["DX1", *_slots(self.fields, *_KINDS)]):
                why = f"{field} holds codes as numbers, which loses their zeros"
                faults[why] = f"{field} NOTNULL"
            for kind in _KINDS:
                slots = f"[{', '.join(_slots(self.fields, kind))}]::VARCHAR[]"
                run = self.unit == "line" and f"ALL_{kind}" in self.fields
                selected.append(f"{_code_list(f'ALL_{kind}' if run else slots)} AS {kind}")
            selected.append(f"{_code_list('[DX1]')}[1] AS DX1")
        cases = " ".join(f"WHEN {test} THEN {quoted(why)}" for why, test in faults.items())
        rows = f"(SELECT *, {', '.join(parsed)} FROM {self.rows})"
        return f"SELECT {', '.join(selected)}, CASE {cases} END AS fault FROM {rows}"


def _slots(fields: Iterable[str], *kinds: str) -> list[str]:
    """Return the fields that hold these kinds of code, but for the principal diagnosis."""
    return [k for k in fields if re.fullmatch(rf"({'|'.join(kinds)})\d+", k) and k != "DX1"]


def _code_list(slots: str) -> str:
    """HCUP writes `invl` or `incn` in place of a code that is invalid or inconsistent."""
    spelt = f"list_transform({slots}, lambda c: upper(replace(trim(c), '.', '')))"
    return f"list_filter({spelt}, lambda c: c NOT IN ('', 'INVL', 'INCN', 'NA', 'NAN'))"


def _check_zeros(sql: duckdb.DuckDBPyConnection, staged: str, path: Path) -> None:
    """A table that has been through a spreadsheet may have had its codes read as numbers."""
    for kind, column in {"diagnosis": "list_append(DX, DX1)", "procedure": "PR"}.items():
        found = sql.sql(f"SELECT DISTINCT unnest({column}) FROM {staged}").fetchall()
        if spoilt := spoilt_by_numbers([code for (code,) in found if code], kind):
            raise ValueError(
                f"{path} has {kind} codes that were stored as numbers, which loses their zeros, "
                f"such as {spoilt[0]!r}. Export it again with the codes as text."
            )
