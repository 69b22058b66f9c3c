"""The NIS reader and the clinical autoencoder beside their peers, each job in a new process."""

import multiprocessing
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

import deepmatch_lite as dm
from deepmatch_lite.nis.delivery import CORE

#: The fields that a store keeps, in a record as long as HCUP's.
WIDTHS = dict.fromkeys(CORE, 3) | {
    "KEY_NIS": 10,
    "HOSP_NIS": 6,
    "NIS_STRATUM": 4,
    "YEAR": 4,
    "DISCWT": 11,
}
SLOTS = {"DX": (30, 5), "PR": (15, 4), "ECODE": (4, 5)}
WIDTHS |= {f"{kind}{k + 1}": width for kind, (count, width) in SLOTS.items() for k in range(count)}
LENGTH = 547
VOCABULARY = {
    "diagnoses": (12_583, 9),
    "chronic": (12_583, 5),
    "procedures": (4445, 2),
    "causes": (1186, 1),
    "systems": (19, 4),
}


def measured(job, *arguments):
    started = time.perf_counter()
    result = job(*arguments)
    return (
        time.perf_counter() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6,
        result,
    )


def apart(job, *arguments):
    """Return a job's seconds, peak gigabytes and result."""
    # On Linux a spawned child starts with its parent's peak, and a fork server's is small.
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(measured, job, *arguments).result()


def deliver(folder, rows):
    """Write a year's Core and Severity files: 100,000 simulated stays, repeated under new keys."""
    stays = dm.nis.simulate(100_000).select("true", []).to_pandas().assign(YEAR=2014)
    stays["DX"] = [[first, *rest] for first, rest in zip(stays["DX1"], stays["DX"], strict=True)]
    for kind, (count, _) in SLOTS.items():
        slots = pd.DataFrame(list(map(list, stays[kind]))).reindex(columns=range(count)).fillna("")
        stays[[f"{kind}{k + 1}" for k in range(count)]] = slots.astype(str)
    for name, widths, length in (
        ("Core", WIDTHS, LENGTH),
        ("Severity", {"KEY_NIS": 10, "CM_OBESE": 2}, 81),
    ):
        name, starts = f"NIS_2014_{name}", np.cumsum([1, *widths.values()])
        fields = " ".join(
            f"@{at} {k} $CHAR{w}." for at, (k, w) in zip(starts, widths.items(), strict=False)
        )
        (folder / f"SASLoad_{name}.SAS").write_text(
            f"INFILE '{name}.ASC' LRECL = {length}; INPUT {fields};"
        )
        texts = (
            stays[list(widths)]
            .fillna(-9)
            .astype({"DIED": int} if "DIED" in widths else {})
            .astype(str)
        )
        columns = [
            texts[k].str.ljust(w) if k not in CORE else texts[k].str[:w].str.rjust(w)
            for k, w in widths.items()
        ]
        rest = [
            line.ljust(length - 10, "0") for line in map("".join, zip(*columns[1:], strict=True))
        ]
        with (folder / f"{name}.ASC").open("w") as file:
            file.writelines(f"{key:10}{rest[key % len(rest)]}\n" for key in range(rows))


def convert(folder):
    return len(dm.nis.load(dm.nis.convert(folder, folder / "store")))


def read_fwf(folder):
    codes = {name: str for name in WIDTHS if name not in CORE}
    core = pd.read_fwf(
        folder / "NIS_2014_Core.ASC", widths=list(WIDTHS.values()), names=list(WIDTHS), dtype=codes
    )
    severity = pd.read_fwf(
        folder / "NIS_2014_Severity.ASC", widths=[10, 2], names=["KEY_NIS", "CM_OBESE"]
    )
    core.merge(severity).to_parquet(folder / "pandas.parquet")
    return len(core)


def cohorts(folder):
    records = dm.nis.load(folder / "store")
    return sum(
        len(s.cohort(records, "published"))
        for s in (dm.studies.DVT, dm.studies.CAROTID, dm.studies.STROKE)
    )


def reader():
    for rows in (700_000, 7_000_000):
        with TemporaryDirectory() as name:
            apart(deliver, folder := Path(name), rows)
            seconds, memory, kept = apart(convert, folder)
            job = f"NIS conversion, {rows:,} stays"
            if rows < 1e6:
                peer_seconds, peer_memory, read = apart(read_fwf, folder)
                assert kept == read
                yield (
                    job,
                    "pandas.read_fwf",
                    seconds,
                    peer_seconds,
                    f"{memory:.1f} GB and {peer_memory:.1f} GB",
                )
            else:
                size = (folder / "store/2014.parquet").stat().st_size / 1e9
                yield job, "", seconds, None, f"{memory:.1f} GB; a store of {size:.1f} GB"
                seconds, memory, stays = apart(cohorts, folder)
                yield (
                    f"Three cohorts with features, from {rows:,} stays",
                    "",
                    seconds,
                    None,
                    f"{memory:.1f} GB; {stays:,} stays",
                )


def code_table(rows=12_800):
    """Return stays in which every code of the authors' vocabulary occurs, a few of them often."""
    rng, columns = np.random.default_rng(0), {}
    for name, (size, each) in VOCABULARY.items():
        codes = np.column_stack(
            [rng.permutation(rows) % size, rng.zipf(1.3, (rows, each - 1)) % size]
        )
        columns[name] = codes.astype(str).tolist()
    return pd.DataFrame(columns)


def sparse_epoch():
    seconds, data = [], code_table()
    for epochs in (1, 1, 3):  # the difference leaves out what is done only once
        started = time.perf_counter()
        dm.Autoencoder(epochs=epochs, device="cpu", progress=False).fit(data)
        seconds.append(time.perf_counter() - started)
    return (seconds[2] - seconds[1]) / 2


def dense_epoch():
    import plain_autoencoder

    from deepmatch_lite.core.encoding import encode_columns

    return plain_autoencoder.train(
        encode_columns(code_table(), VOCABULARY).indicators.toarray(), True, 3
    )[0]


def encoder():
    (_, memory, ours), (_, peer_memory, theirs) = apart(sparse_epoch), apart(dense_epoch)
    width = sum(size for size, _ in VOCABULARY.values())
    job = f"Autoencoder epoch, clinical, 12,800 x {width:,}"
    rate = 0.6 * 12_800 / ours
    check = f"{memory:.1f} GB and {peer_memory:.1f} GB; {rate:,.0f} training rows a second"
    yield job, "DataLoader loop, dense", ours, theirs, check
