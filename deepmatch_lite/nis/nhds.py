"""The public National Hospital Discharge Survey (NHDS) of 2010, in the shape of the NIS."""

import os
from collections.abc import Sequence
from hashlib import sha256
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from ..core.files import project_folder
from .codes import listed
from .features import CodeLists
from .records import Records

NAME = "NHDS10.PU.txt"
#: The official file, then the copy that comes with Jack Wasey's R package `nhds`.
URLS = (
    f"https://ftp.cdc.gov/pub/Health_Statistics/NCHS/Datasets/NHDS/nhds10/{NAME}",
    "https://raw.githubusercontent.com/jackwasey/nhds/"
    f"222034f7baa7bdba70096dead40d3dc453588801/data-raw/{NAME}.bz2",
)
#: Of the records, without line ends or trailing blanks, which differ between copies.
SHA256 = "0abe9a2668d1d190a3fdf0c2ed101fdf7c773426698e30b3c2da53f39cc25324"

# 27 digits of demographics, 15 diagnoses and 8 procedures, then payment and admission.
_RECORD = r"^10[ \d]{25}[ \dEV-]{107}[ \d]{10}[ \dEV-]{0,5}$"
_NUMBERS = {
    "age_unit": (4, 4), "age": (5, 6), "sex": (7, 7), "status": (12, 12), "region": (18, 18),
    "weight": (21, 25), "payer": (135, 136), "type": (142, 142), "source": (143, 144),
}  # fmt: skip
_OBESITY = listed("278.00 278.01 278.03")


def read_nhds(path: str | Path | None = None) -> Records:
    """Read the adults of the NHDS 2010 public-use file, plain or compressed.

    The fields take their NIS names and codes. The survey has no income, county, day of the week
    or hospital id, so each stay counts as its own cluster, and its census region stands in for
    both the stratum and the division. An admission of unstated type is not elective.

    Parameters
    ----------
    path
        By default, the file that ``make data`` fetched into the folder ``DEEPMATCH_DATA``.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> made_up = "102170211021   71132  87020" + "4349142731".ljust(107) + "02  065303"
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = (path := pathlib.Path(folder, "nhds.txt")).write_text(made_up)
    ...     dm.studies.STROKE.cohort(dm.nis.read_nhds(path))[["treated", "AGE"]].values.tolist()
    [[True, 70]]
    """
    if (path := path or find()) is None:
        raise ValueError(f"{folder()} does not hold {NAME}; fetch it with `make data`.")
    lines = _lines(Path(path))

    def number(first: int, last: int) -> pd.Series:
        text = lines.str[first - 1 : last].str.strip()
        return text.where(text.str.isdigit()).astype("Int64")

    def slots(first: int, width: int, count: int) -> list[pa.Array]:
        cuts = (
            lines.str[k : k + width] for k in range(first - 1, first + width * count - 1, width)
        )
        return [pa.array(cut.str.strip("- ").replace("", None), pa.string()) for cut in cuts]

    raw = pd.DataFrame({name: number(*span) for name, span in _NUMBERS.items()})
    key = np.arange(1, len(raw) + 1)
    stays = pd.DataFrame(
        {
            "YEAR": 2010,
            "KEY_NIS": key,
            "HOSP_NIS": key,
            "NIS_STRATUM": raw["region"],
            "HOSP_DIVISION": raw["region"],
            "DISCWT": raw["weight"].astype(float),
            "AGE": raw["age"].where(raw["age_unit"] == 1, 0),
            "FEMALE": raw["sex"].map({1: 0, 2: 1}),
            "DIED": raw["status"].map(dict.fromkeys(range(1, 6), 0) | {6: 1}),
            "TRAN_OUT": raw["status"].map({1: 0, 2: 0, 3: 1, 4: 2, 6: 0}),
            "ELECTIVE": raw["type"].isin([3]).astype(int),
            "HCUP_ED": raw["source"].map(dict.fromkeys(range(1, 13), 0) | {6: 1}),
            "TRAN_IN": raw["source"].map(dict.fromkeys(range(1, 13), 0) | {3: 1, 4: 2, 5: 2}),
            "PAY1": raw["payer"].map({1: 6, 2: 1, 3: 2, 4: 6, 5: 3, 6: 3, 7: 3, 8: 4, 9: 5, 10: 6}),
        }
        | dict.fromkeys(["AWEEKEND", "PL_NCHS", "ZIPINC_QRTL"], np.nan)
    )
    principal, *others = slots(28, 5, 15)
    secondary = CodeLists(*others)
    known, external = secondary.codes.to_series(), secondary.codes.str.startswith("E")
    columns = {
        "CM_OBESE": pa.array(secondary.has(_OBESITY).astype(int)),
        "DX1": principal,
        "DX": pa.array(secondary.lists(known[~external & (known != "")])),
        "ECODE": pa.array(secondary.lists(known[external])),
        "PR": pa.array(CodeLists(*slots(103, 4, 8)).lists()),
    }
    table = pa.Table.from_pandas(stays, preserve_index=False).replace_schema_metadata()
    for name, values in columns.items():
        table = table.append_column(name, values)
    return Records(table, "adults", "public")


def folder() -> Path:
    """Return where downloads are kept."""
    return Path(os.environ.get("DEEPMATCH_DATA") or project_folder() / "data/raw")


def find() -> Path | None:
    """Return the downloaded file, if there is one."""
    return min(folder().glob(f"{NAME}*"), default=None)


def download(urls: Sequence[str] = URLS) -> Path:
    """Fetch the file from the first address that has the right records, unless it is here."""
    import pooch

    if path := find():
        _verify(path)
        return path
    folder().mkdir(parents=True, exist_ok=True)
    failures = []
    for url in urls:
        name = NAME + url.rpartition(NAME)[2] if NAME in url else NAME
        with TemporaryDirectory(dir=folder()) as scratch:
            try:
                # The bytes have no one hash, so pooch's advice to give it one is of no use.
                pooch.get_logger().setLevel("WARNING")
                fetched = Path(pooch.retrieve(url, None, name, scratch))
                _verify(fetched)
            except (OSError, ValueError) as error:
                failures.append(f"{url}: {error}")
            else:
                return fetched.replace(folder() / name)
    raise ValueError("\n".join([f"{NAME} could not be fetched.", *failures]))


def _verify(path: Path) -> None:
    if sha256("\n".join(_lines(path)).encode()).hexdigest() != SHA256:
        raise ValueError(f"{path} does not hold the records of NHDS 2010; delete it.")


def _lines(path: Path) -> pd.Series:
    try:
        options = {"header": None, "sep": "\x1f", "quoting": 3, "skip_blank_lines": False}
        lines = pd.read_csv(path, dtype=str, names=["line"], **options)["line"].str.rstrip()
    except (OSError, EOFError, ValueError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from error
    lines = lines[lines.str.len() > 0]
    wrong = lines.index[~pc.match_substring_regex(pa.array(lines), _RECORD).to_numpy(False)]
    if len(wrong) or lines.empty:
        line = wrong[0] + 1 if len(wrong) else 1
        raise ValueError(f"{path}, line {line:,}: this is not a whole record of NHDS 2010.")
    return lines.reset_index(drop=True)
