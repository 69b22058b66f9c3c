"""A folder of trained autoencoders, each filed under its settings and the data that it learnt."""

import json
import time
from contextlib import suppress
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..core.encoding import encode_columns
from ..core.files import replacing

#: Settings that say where and how visibly to train. A GPU's encoder serves a run without one.
_NOT_IN_KEY = ("device", "progress")


def trained(
    encoder: Any, inputs: pd.DataFrame, folder: Path | None
) -> tuple[Any, dict[str, float]]:
    """Return an `Autoencoder` fitted to the inputs, from the folder if it is there, and its cost.

    The cost is the processor `seconds` and the `epochs` of training, and whether it was `on_gpu`.
    """
    if folder and (path := _path(encoder, inputs, folder)).exists():
        with suppress(FileNotFoundError, ValueError):  # a damaged entry is trained again
            stored = type(encoder).load(path)
            stored.set_params(**{name: getattr(encoder, name) for name in _NOT_IN_KEY})
            return stored, json.loads(path.with_suffix(".json").read_text())
    started = time.process_time()
    encoder.fit(inputs)
    cost = {"seconds": time.process_time() - started, "epochs": len(encoder.history_)}
    cost["on_gpu"] = float(next(encoder.network_.parameters()).is_cuda)
    if folder:
        keep(encoder, inputs, folder, cost)
    return encoder, cost


def keep(encoder: Any, inputs: pd.DataFrame, folder: Path, cost: dict[str, float]) -> None:
    """File an encoder that was fitted to these inputs, with the cost that `trained` returns."""
    path = _path(encoder, inputs, folder)
    with replacing(path.with_suffix(".json")) as scratch:
        scratch.write_text(json.dumps(cost))
    encoder.save(path)


def _path(encoder: Any, inputs: pd.DataFrame, folder: Path) -> Path:
    """Name the file by a hash of the numbers that training sees, whatever their dtypes."""
    settings = {k: str(v) for k, v in encoder.get_params().items() if k not in _NOT_IN_KEY}
    digest = sha256(json.dumps(settings, sort_keys=True).encode())
    for name in inputs:  # one at a time, to hold no second copy of the table
        column = encode_columns(inputs, [name])
        digest.update(repr(column.covariates).encode() + column.numeric.tobytes())
        for part in (column.indicators.indptr, column.indicators.indices):
            digest.update(part.astype(np.int64).tobytes())
    return Path(folder) / f"{digest.hexdigest()[:24]}.npz"
