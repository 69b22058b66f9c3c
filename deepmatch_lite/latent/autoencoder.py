"""The paper's autoencoder as a scikit-learn transformer."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_array, check_is_fitted

from ..core.checks import check_choice, check_count, check_table
from ..core.encoding import Covariate, Encoded, describe, encode
from ..core.files import replacing
from .network import Network
from .training import Rows, Trainer

FORMAT_VERSION = 1
#: The fewest rows whose 60/20/20 split leaves a row to validate on and a row to test on.
_MIN_ROWS = 5
#: `transform` encodes this many rows at a time, which bounds its memory.
_TRANSFORM_ROWS = 32_768
#: Numbers are standardised, and rows pass through a trained network, this many at a time.
_BLOCK_ROWS = 1024


class Autoencoder(TransformerMixin, BaseEstimator):
    """Compress each row of a table into a few latent coordinates.

    This is the network of the DeepMatch paper's section 2.5. Numeric columns, ordinal ones
    included, are standardised and rebuilt under squared error. Text and categorical columns, and
    columns of code lists, are rebuilt under binary cross-entropy with an output per value. Rows
    are split 60/20/20 into training, validation and test sets.

    Parameters
    ----------
    latent, hidden
        The widths of the bottleneck and of the dense block on either side of it.
    epochs
        The most passes over the training rows. The learning rate falls tenfold whenever an epoch
        improves the training loss by under 0.1%, and training stops when that happens at 1e-7.
    batch_size, learning_rate
        For Adam.
    noise
        The share of inputs blanked in training, which makes it a denoising autoencoder.
    loss
        ``"outputs"`` averages over every output, so a code counts as much as a column.
        ``"columns"`` is the paper's loss, the sum of each column's mean, in which a whole list of
        codes counts as much as one column. They differ only in scale if columns are all alike.
    precision
        ``"float32"`` or ``"bfloat16"``. The second trains faster only on hardware built for it.
    device
        A torch device. By default CUDA when present, else the CPU.
    progress
        Whether training that takes over a second shows a progress bar.
    seed
        Fixes the split, the starting weights and the batches.

    Attributes
    ----------
    history_ : DataFrame
        Training loss, validation loss and learning rate by epoch.
    test_loss_ : float
        The loss on the test rows.

    Examples
    --------
    >>> table = dm.datasets.nhefs()[["age", "wt71", "education"]]
    >>> dm.Autoencoder(latent=2, epochs=3).fit_transform(table).shape
    (1629, 2)
    """

    def __init__(
        self,
        latent: int = 64,
        hidden: int = 256,
        epochs: int = 100,
        batch_size: int = 512,
        learning_rate: float = 5e-4,
        noise: float = 0.0,
        precision: str = "float32",
        device: str | None = None,
        progress: bool = True,
        seed: int = 0,
        loss: str = "outputs",
    ) -> None:
        self.latent = latent
        self.hidden = hidden
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.noise = noise
        self.precision = precision
        self.device = device
        self.progress = progress
        self.seed = seed
        self.loss = loss

    def fit(self, X: pd.DataFrame | np.ndarray, y: None = None) -> Self:
        """Learn to rebuild every column of `X`. Leave the treatment and outcomes out of it."""
        self._check_settings()
        data = _as_table(X, _MIN_ROWS)
        if len(data) < _MIN_ROWS or data.shape[1] == 0:
            raise ValueError(f"Training needs {_MIN_ROWS} rows and a column; got {data.shape}.")
        encoded = encode(data, describe(data, data.columns))
        rng = np.random.default_rng(self.seed)
        cuts = [len(data) * 6 // 10, len(data) * 8 // 10]
        training, validation, test = np.split(rng.permutation(len(data)), cuts)

        spread = encoded.numeric.std(axis=0)
        self.covariates_ = encoded.covariates
        self.centre_ = encoded.numeric.mean(axis=0)
        self.scale_ = np.where(np.ptp(encoded.numeric, axis=0) > 0, spread, 1)
        network = self._new_network().to(self._device())
        # Heads that start at each value's prevalence need not spend epochs learning it.
        share = (encoded.indicators[training].sum(axis=0) + 0.5) / (len(training) + 1)
        network.head_bias.data.copy_(torch.from_numpy(np.log(share / (1 - share))))

        settings = self.batch_size, self.learning_rate, self.noise, self.precision == "bfloat16"
        output_weights = None
        if self.loss == "columns":
            shares = [1 / len(c.levels) for c in self.covariates_ for _ in c.levels]
            output_weights = torch.tensor(shares, device=self._device())
        trainer = Trainer(network, self._rows(encoded), *settings, rng, output_weights)
        self.history_ = trainer.run(training, validation, self.epochs, self.progress)
        self.test_loss_ = trainer.evaluate(test)
        self.network_ = network
        return self

    def transform(self, X: pd.DataFrame | np.ndarray) -> np.ndarray:
        """Return the latent coordinates. A category or code unseen in training is ignored.

        A DataFrame's columns are found by name. An array must have the columns of training.
        """
        check_is_fitted(self, "network_")
        data = _as_table(X)
        by_position = list(self.feature_names_in_) == list(range(self.n_features_in_))
        if by_position and data.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {data.shape[1]} features, but Autoencoder is expecting "
                f"{self.n_features_in_} features as input."
            )
        self.network_.eval().to(self._device())
        coordinates = np.empty((len(data), len(self.get_feature_names_out())), dtype=np.float32)
        for start in range(0, len(data), _TRANSFORM_ROWS):
            part = data.iloc[start : start + _TRANSFORM_ROWS]
            rows = self._rows(encode(part, self.covariates_))
            batches = rows.batches(np.arange(len(part)), _BLOCK_ROWS)
            with torch.inference_mode():
                encoded = torch.cat([self.network_.encode(batch) for batch in batches])
            coordinates[start : start + len(part)] = encoded.cpu().numpy()
        return coordinates

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Return the names of the latent coordinates."""
        return np.array([f"latent{k}" for k in range(self.latent)], dtype=object)

    @property
    def feature_names_in_(self) -> np.ndarray:
        """The columns seen in training."""
        return np.array([covariate.name for covariate in self.covariates_], dtype=object)

    @property
    def n_features_in_(self) -> int:
        """The number of columns seen in training."""
        return len(self.covariates_)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "network_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def save(self, path: str | Path) -> None:
        """Write the fitted encoder to one file: NumPy arrays and a JSON header, with no pickle."""
        check_is_fitted(self)
        header = {
            "format_version": FORMAT_VERSION,
            "settings": self.get_params() | {"device": None},
            "covariates": [asdict(covariate) for covariate in self.covariates_],
            "history": self.history_.reset_index().to_dict("list"),
            "test_loss": self.test_loss_,
        }
        arrays: dict[str, Any] = {k: v.cpu().numpy() for k, v in self.network_.state_dict().items()}
        text = json.dumps(header, default=_plain_number)
        with replacing(path) as scratch, scratch.open("wb") as file:
            np.savez(file, header=text, centre=self.centre_, scale=self.scale_, **arrays)

    @classmethod
    def load(cls, path: str | Path) -> Self:
        """Read an encoder that `save` wrote."""
        with open(path, "rb") as file:
            try:
                with np.load(file, allow_pickle=False) as archive:
                    # NumPy can stop reading an array before zipfile has compared its checksum.
                    if member := archive.zip.testzip():
                        raise ValueError(f"The checksum of {member} is wrong.")
                    arrays = dict(archive)
                header = json.loads(arrays.pop("header").item())
                if (version := header["format_version"]) == FORMAT_VERSION:
                    return cls._restore(header, arrays)
            except Exception as error:  # zipfile, NumPy and torch each raise several types
                raise ValueError(f"{path} is damaged or is not a saved Autoencoder.") from error
        raise ValueError(f"{path} has format version {version}; upgrade deepmatch-lite.")

    @classmethod
    def _restore(cls, header: dict[str, Any], arrays: dict[str, np.ndarray]) -> Self:
        self = cls(**header["settings"])
        self.covariates_ = tuple(
            Covariate(c["name"], c["kind"], tuple(c["levels"])) for c in header["covariates"]
        )
        self.centre_, self.scale_ = arrays.pop("centre"), arrays.pop("scale")
        self.history_ = pd.DataFrame(header["history"]).set_index("epoch")
        self.test_loss_ = header["test_loss"]
        self.network_ = self._new_network()
        self.network_.load_state_dict({k: torch.from_numpy(v) for k, v in arrays.items()})
        return self

    def _check_settings(self) -> None:
        for name, least in (
            ("latent", 1),
            ("hidden", 1),
            ("epochs", 1),
            ("batch_size", 2),
            ("seed", 0),
        ):
            check_count(name, getattr(self, name), least)
        check_choice("loss", self.loss, ["outputs", "columns"])
        check_choice("precision", self.precision, ["float32", "bfloat16"])
        if not 0 <= self.noise < 1:
            raise ValueError(f"noise must be at least 0 and below 1; got {self.noise!r}.")
        if not self.learning_rate > 0:
            raise ValueError(f"learning_rate must be positive; got {self.learning_rate!r}.")

    def _device(self) -> torch.device:
        return torch.device(self.device or ("cuda" if torch.cuda.is_available() else "cpu"))

    def _new_network(self) -> Network:
        indicators = sum(len(covariate.levels) for covariate in self.covariates_)
        if len(self.centre_) + indicators == 0:
            raise ValueError("There is nothing to learn: every list of codes is empty.")
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.seed))
            network = Network(len(self.centre_), indicators, self.hidden, self.latent)
        return network

    def _rows(self, encoded: Encoded) -> Rows:
        numeric = np.empty(encoded.numeric.shape, dtype=np.float32)
        for start in range(0, len(numeric), _BLOCK_ROWS):
            rows = slice(start, start + _BLOCK_ROWS)
            numeric[rows] = (encoded.numeric[rows] - self.centre_) / self.scale_
        return Rows(torch.from_numpy(numeric).to(self._device()), encoded.indicators)


def _as_table(X: pd.DataFrame | np.ndarray, min_rows: int = 1) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame | pd.Series):
        X = check_array(X, dtype=None, ensure_min_samples=min_rows, input_name="X")
    data = pd.DataFrame(X)
    check_table(data)
    return data


def _plain_number(value: Any) -> Any:
    if isinstance(value, np.number | np.bool_):
        return value.item()
    raise ValueError(f"Cannot save {value!r}: give columns and categories text or number labels.")
