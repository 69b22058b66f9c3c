"""Converting an NIS delivery into a Parquet store, out of core."""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
from tqdm.auto import tqdm

from .delivery import CORE, Delivery, file_literal, quoted

FORMAT_VERSION = 1
MANIFEST = "store.json"
YEARS = (2012, 2013, 2014, 2015)


def convert(folder: str | Path, out: str | Path) -> Path:
    """Turn HCUP's files for 2012 to 2015 Q3 into a store that `load` opens, and return its path.

    Parameters
    ----------
    folder
        Holds, at any depth, each year's Core and Severity tables and, for 2015, its Q1Q3
        DX_PR_GRPS table. Each keeps HCUP's name, and is a ``.ASC`` file with its SAS load
        program, or a ``.csv`` or ``.parquet`` file.
    out
        A new or empty folder. It appears only once it is complete. It holds licensed records.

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
    if out.exists() and (out.is_file() or any(out.iterdir())):
        raise ValueError(f"{out} already exists; delete it, or name a new folder.")
    years = [year for year in YEARS if any(map(delivery.table, _tables(year)))]
    if not years:
        raise ValueError(f"{folder} has no NIS table for 2012 to 2015, such as NIS_2012_Core.ASC.")
    out.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as name:
        scratch = Path(name)
        (scratch / "store").mkdir()
        with duckdb.connect(config={"memory_limit": "1GB", "temp_directory": name}) as sql:
            sql.execute("SET enable_progress_bar = false")
            for year in tqdm(years, unit="year", leave=False, delay=5):
                _convert_year(sql, delivery, year, scratch)
        manifest = {"format_version": FORMAT_VERSION, "years": years}
        (scratch / "store" / MANIFEST).write_text(json.dumps(manifest))
        if out.exists():
            out.rmdir()
        (scratch / "store").rename(out)
    return out


def stored_files(store: Path) -> list[Path]:
    """Return a store's Parquet files, after checking that it is whole and of a known format."""
    try:
        manifest = json.loads((store / MANIFEST).read_text())
        version, years = manifest["format_version"], manifest["years"]
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{store} is not an NIS store; make one with dm.nis.convert.") from error
    if version != FORMAT_VERSION:
        raise ValueError(f"{store} has format version {version}; upgrade deepmatch-lite.")
    paths = [store / f"{year}.parquet" for year in years]
    if lost := [path.name for path in paths if not path.exists()]:
        raise ValueError(f"{store} has lost {', '.join(lost)}; convert the files again.")
    return paths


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
    columns = ", ".join([*CORE, "CM_OBESE", "DX1", "DX", "PR", "ECODE"])
    target = quoted(scratch / "store" / f"{year}.parquet")
    sql.execute(f"COPY (SELECT {columns} FROM {core} {joins}) TO {target}")
