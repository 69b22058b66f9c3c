"""The list of a store's files, and the checks that they are as they were written."""

import hashlib
import json
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from .delivery import CORE

#: Format 2 added a SHA-256 checksum of each file.
FORMAT_VERSION = 2
MANIFEST = "store.json"
COLUMNS = [*CORE, "CM_OBESE", "DX1", "DX", "PR", "ECODE"]


def write_manifest(store: Path, years: list[int]) -> None:
    """Record a new store's format, its years, and the checksum of each year's file."""
    checksums = [_checksum(store / f"{year}.parquet") for year in years]
    manifest = {"format_version": FORMAT_VERSION, "years": years, "sha256": checksums}
    (store / MANIFEST).write_text(json.dumps(manifest))


def stored_files(store: Path) -> list[Path]:
    """Return a store's Parquet files, after checking that it is whole and of a known format."""
    if not (store / MANIFEST).is_file():
        raise ValueError(f"{store} is not an NIS store; make one with dm.nis.convert.")
    try:
        manifest = json.loads((store / MANIFEST).read_text())
        version = int(manifest["format_version"])
        if version in (1, FORMAT_VERSION):
            years = manifest["years"]
            expected = [None] * len(years) if version == 1 else manifest["sha256"]
            checksums = {store / f"{y}.parquet": c for y, c in zip(years, expected, strict=True)}
    except (ValueError, KeyError, TypeError) as error:
        raise ValueError(f"{store / MANIFEST} is damaged; convert the files again.") from error
    if version not in (1, FORMAT_VERSION):
        raise ValueError(f"{store} has format version {version}; upgrade deepmatch-lite.")
    present = set(store.glob("[0-9][0-9][0-9][0-9].parquet"))
    if lost := sorted(path.name for path in set(checksums) - present):
        raise ValueError(f"{store} has lost {', '.join(lost)}; convert the files again.")
    if unlisted := sorted(path.name for path in present - set(checksums)):
        raise ValueError(
            f"{store / MANIFEST} does not list {', '.join(unlisted)}; convert the files again."
        )
    for path, checksum in checksums.items():
        if not (_is_consistent(path) if version == 1 else _checksum(path) == checksum):
            raise ValueError(f"{path} is damaged or was replaced; convert the files again.")
    return list(checksums)


def _checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _is_consistent(path: Path) -> bool:
    """Check a file of format 1, which has no checksum, against its name and its own footer."""
    keys = []
    with path.open("rb") as opened:
        try:
            file = pq.ParquetFile(opened)
            for group in range(file.num_row_groups):
                stays = file.read_row_group(group)
                stays.validate(full=True)
                if (
                    stays.column_names != COLUMNS
                    or set(stays["YEAR"].unique().to_pylist()) - {int(path.stem), None}
                    or not _agrees_with_footer(stays, file.metadata.row_group(group))
                ):
                    return False
                keys += stays["KEY_NIS"].chunks
        except (pa.ArrowException, OSError, ValueError):
            return False
    distinct = pc.count_distinct(pa.chunked_array(keys, pa.int64())).as_py()
    return distinct == file.metadata.num_rows


def _agrees_with_footer(stays: pa.Table, footer: pq.RowGroupMetaData) -> bool:
    """Compare each numeric field's range and missing values with those that Parquet noted."""
    for position, name in enumerate(COLUMNS[: COLUMNS.index("DX1")]):
        noted = footer.column(position).statistics
        if noted is not None and noted.has_min_max:  # a field with a NaN has no range
            found = *pc.min_max(stays[name]).as_py().values(), stays[name].null_count
            if found != (noted.min, noted.max, noted.null_count):
                return False
    return True
