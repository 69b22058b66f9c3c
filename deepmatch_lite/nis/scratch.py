"""The hidden folder in which a store is built, which must not outlive its conversion."""

import glob
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from filelock import FileLock, Timeout

#: A conversion locks this file in its folder. The system frees the lock if the process is killed.
_LOCK = "nis-conversion.lock"


@contextmanager
def scratch_folder(store: Path) -> Iterator[Path]:
    """Yield a new folder beside the store, which only its owner can read."""
    store.parent.mkdir(parents=True, exist_ok=True)
    with (
        TemporaryDirectory(prefix=f".{store.name}.", dir=store.parent) as name,
        FileLock(Path(name, _LOCK)),
    ):
        yield Path(name)


def remove_abandoned(store: Path) -> None:
    """Delete the records that killed conversions left beside the store."""
    markers = [
        *store.parent.glob(f".*/{_LOCK}"),
        # The conversions that wrote format 1 had no lock, and began by staging this file.
        *store.parent.glob(f".{glob.escape(store.name)}.????????/0.parquet"),
    ]
    for folder in {marker.parent for marker in markers}:
        try:
            with FileLock(folder / _LOCK, timeout=0):
                pass
        except Timeout:
            if folder.name.rpartition(".")[0] == f".{store.name}":
                raise ValueError(f"Another conversion is writing {store}; wait for it.") from None
        else:
            with suppress(FileNotFoundError):  # another conversion may be deleting it too
                shutil.rmtree(folder)
