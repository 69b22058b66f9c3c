"""Converting an NIS delivery into a Parquet store, out of core."""

from collections.abc import Iterable
from pathlib import Path

import duckdb
from tqdm.auto import tqdm

from ..core.checks import check_choice
from .delivery import CORE, Delivery, file_literal, first_line, quoted
from .manifest import COLUMNS, write_manifest
from .scratch import remove_abandoned, scratch_folder

#: The years that have both the present sample design and ICD-9 codes.
YEARS = (2012, 2013, 2014, 2015)
MEMORY_LIMIT = "1GB"
#: Each of DuckDB's threads needs buffers of its own, and more would not fit in `MEMORY_LIMIT`.
MAX_THREADS = 4


def convert(folder: str | Path, out: str | Path, years: Iterable[int] | None = None) -> Path:
    """Turn HCUP's files for 2012 to 2015 Q3 into a store that `load` opens, and return its path.

    Parameters
    ----------
    folder
        Holds, at any depth, each year's Core and Severity tables and, for 2015, its Q1Q3
        DX_PR_GRPS table. Each keeps HCUP's name, and is a ``.ASC`` file with its SAS load
        program, or a ``.csv`` or ``.parquet`` file.
    out
        A new or empty folder. It appears only once it is complete. It holds licensed records.
    years
        Convert only these. By default every year in the folder is converted, and one that cannot
        be, because it is still zipped or outside 2012 to 2015, is an error.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> stays = dm.nis.simulate(300).select("YEAR = 2012", []).to_pandas()
    >>> with tempfile.TemporaryDirectory() as name:
    ...     folder = pathlib.Path(name)
    ...     stays.assign(PR1="", ECODE1="").to_parquet(folder / "NIS_2012_Core.parquet")
    ...     stays[["KEY_NIS", "CM_OBESE"]].to_csv(folder / "NIS_2012_Severity.csv", index=False)
    ...     len(dm.nis.load(dm.nis.convert(folder, folder / "store"))) == len(stays)
    True
    """
    delivery, out = Delivery(Path(folder)), Path(out).resolve()
    try:
        remove_abandoned(out)
        _check_unused(out)
        chosen = _choose_years(delivery, years)
        with scratch_folder(out) as scratch:
            (scratch / "store").mkdir()
            with _connect(scratch) as sql:
                for year in tqdm(chosen, unit="year", leave=False, delay=5):
                    _convert_year(sql, delivery, year, scratch)
            write_manifest(scratch / "store", chosen)
            _check_unused(out)  # another conversion may have started in the same instant
            if out.exists():
                out.rmdir()
            (scratch / "store").rename(out)
    except (OSError, duckdb.IOException, duckdb.OutOfMemoryException) as error:
        raise ValueError(f"Could not write the store {out}: {first_line(error)}") from None
    return out


def _check_unused(out: Path) -> None:
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ValueError(f"{out} already exists; delete it, or name a new folder.")


def _choose_years(delivery: Delivery, years: Iterable[int] | None) -> list[int]:
    """Return the years to convert, refusing to leave one out unless the caller does."""
    found = delivery.years()
    if years is None:
        chosen = list(found)
    else:
        chosen = list(years) if isinstance(years, Iterable) else [years]
        for year in chosen:
            check_choice("Each of years", year, YEARS)
        if not chosen:
            raise ValueError("years is empty; name the years to convert.")
    if not chosen:
        raise ValueError(
            f"{delivery.folder} has no NIS table for 2012 to 2015, such as NIS_2012_Core.ASC."
        )
    leave_out = "To leave it out, move it elsewhere or give dm.nis.convert the `years` to read."
    for year in chosen:
        if year not in YEARS:
            raise ValueError(
                f"{found[year]} holds the NIS of {year}, and only 2012 to 2015 can be read. "
                + leave_out
            )
        if year in found and not any(map(delivery.table, _tables(year))):
            raise ValueError(
                f"{found[year]} holds the NIS of {year}, which must be unzipped to .ASC files, or "
                f"exported as .csv or .parquet, under HCUP's names. {leave_out}"
            )
    return sorted(set(map(int, chosen)))


def _connect(scratch: Path) -> duckdb.DuckDBPyConnection:
    sql = duckdb.connect(config={"memory_limit": MEMORY_LIMIT, "temp_directory": str(scratch)})
    available = sql.sql("SELECT current_setting('threads')").fetchall()[0][0]
    return sql.execute(
        f"SET threads = {min(available, MAX_THREADS)}; SET enable_progress_bar = false"
    )


def _tables(year: int) -> dict[str, tuple[dict[str, str], bool]]:
    """Name a year's tables, each with its numeric fields and whether it holds the ICD-9 codes."""
    key = {"KEY_NIS": "BIGINT"}
    severity = key | {"CM_OBESE": "SMALLINT"}
    if year < 2015:
        return {f"NIS_{year}_Core": (CORE, True), f"NIS_{year}_Severity": (severity, False)}
    return {
        "NIS_2015_Core": (CORE, False),
        "NIS_2015Q1Q3_Severity": (severity, False),
        "NIS_2015Q1Q3_DX_PR_GRPS": (key, True),
    }


def _convert_year(
    sql: duckdb.DuckDBPyConnection, delivery: Delivery, year: int, scratch: Path
) -> None:
    def exists(query: str) -> bool:
        return bool(sql.sql(f"{query} LIMIT 1").fetchall())

    for number, (name, fields) in enumerate(_tables(year).items()):
        staged = scratch / f"{number}.parquet"
        sql.execute("SET preserve_insertion_order = true")  # so that a fault has a line number
        delivery.stage(sql, name, *fields, year, staged)
        sql.execute("SET preserve_insertion_order = false")
        rows = f"SELECT * EXCLUDE (fault, blank) FROM {file_literal(staged)} WHERE NOT blank"
        sql.execute(f"CREATE OR REPLACE VIEW {name} AS {rows}")
        if not exists(f"SELECT 1 FROM {name}"):
            raise ValueError(f"{delivery.table(name)} has no records.")
        if exists(f"SELECT 1 FROM {name} GROUP BY KEY_NIS HAVING count(*) > 1"):
            raise ValueError(f"{delivery.table(name)} has the same KEY_NIS more than once.")

    # The last quarter of 2015 is coded in ICD-10, and only Core has it.
    core, *others = _tables(year)
    coded = f"(FROM {core} WHERE DQTR < 4)" if year == 2015 else core
    for other in others:
        for whole, short, name in ((coded, other, other), (other, core, core)):
            if exists(f"SELECT 1 FROM {whole} ANTI JOIN {short} USING (KEY_NIS)"):
                last = sql.sql(f"SELECT count(*) FROM {name}").fetchall()[0][0]
                raise ValueError(
                    f"{delivery.table(name)} ends after {last:,} records, and lacks stays that "
                    f"the other tables of {year} have. It is cut short, or from another year."
                )
    joins = " ".join(f"JOIN {other} USING (KEY_NIS)" for other in others)
    target = quoted(scratch / "store" / f"{year}.parquet")
    sql.execute(f"COPY (SELECT {', '.join(COLUMNS)} FROM {core} {joins}) TO {target}")
