"""The synthetic data of the DeepMatch paper's section 2.2, and outcomes with a known effect."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.datasets import make_classification

from ...core.checks import check_choice, check_count

OUTCOME_SHAPES = ("linear", "quadratic", "other")


@dataclass(frozen=True)
class Synthetic:
    """One synthetic data set. The defaults are the paper's Table 1.

    scikit-learn's `make_classification` draws continuous features, and the paper does not say
    how it made levels of them. Here each feature is cut into `levels` bins of equal width between
    its least and greatest value or, with ``binning="quantile"``, of equal size.

    Parameters
    ----------
    kind
        Whether the levels are ``"ordinal"`` numbers or ``"categorical"`` labels.
    informative, redundant, noise
        How many features drive treatment, are linear mixtures of those, or are unrelated.
    clusters
        The number of Gaussian clusters in each arm.
    controls
        The share of rows in the control arm, before 1% of the labels are drawn afresh.

    Examples
    --------
    >>> dm.studies.Synthetic("ordinal", levels=5, rows=1000).data.shape
    (1000, 501)
    """

    kind: str = "ordinal"
    levels: int = 10
    binning: str = "width"
    rows: int = 100_000
    informative: int = 50
    redundant: int = 250
    noise: int = 200
    clusters: int = 10
    controls: float = 0.95
    seed: int = 0

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ["ordinal", "categorical"])
        check_choice("levels", self.levels, range(2, 101))
        check_choice("binning", self.binning, ["width", "quantile"])
        check_count("rows", self.rows, 100)

    @property
    def roles(self) -> pd.Series:
        """Each feature's role, indexed by its name."""
        counts = {"informative": self.informative, "redundant": self.redundant, "noise": self.noise}
        return pd.Series({f"{role}{k}": role for role, n in counts.items() for k in range(n)})

    @property
    def features(self) -> list[str]:
        """The names of the features."""
        return self.roles.index.tolist()

    @cached_property
    def _draw(self) -> tuple[np.ndarray, np.ndarray]:
        continuous, treated = make_classification(
            n_samples=self.rows,
            n_features=len(self.features),
            n_informative=self.informative,
            n_redundant=self.redundant,
            n_clusters_per_class=self.clusters,
            weights=[self.controls],
            flip_y=0.01,
            shuffle=False,  # keeps the columns in the order of their roles
            random_state=self.seed,
        )
        if self.binning == "quantile":
            continuous = continuous.argsort(axis=0).argsort(axis=0).astype(float)
        continuous -= continuous.min(axis=0)
        continuous *= self.levels / continuous.max(axis=0)
        order = np.random.default_rng(self.seed).permutation(self.rows)
        return np.minimum(continuous.astype(np.int8), self.levels - 1)[order], treated[order] == 1

    @property
    def values(self) -> np.ndarray:
        """Each row's level, from 0, on each feature."""
        return self._draw[0]

    @property
    def treated(self) -> np.ndarray:
        """Who is treated."""
        return self._draw[1]

    @cached_property
    def data(self) -> pd.DataFrame:
        """The features and a `treated` column."""
        table = pd.DataFrame(self.values, columns=self.features)
        if self.kind == "categorical":
            table = table.astype("category")
        return pd.concat([table, pd.Series(self.treated, name="treated")], axis=1)

    def outcomes(self, shape: str, count: int = 40, seed: int = 0) -> np.ndarray:
        """Return `count` random functions of the informative features, as columns of variance 1.

        No function depends on treatment, so any difference between matched arms is bias.
        With z the standardised levels, the shapes are ``"linear"`` in z; ``"quadratic"``, a
        weighted sum of the squares of z; and ``"other"``, a random network of 20 ReLU units on
        z less its best linear fit, which leaves interactions and kinks.
        """
        check_choice("shape", shape, OUTCOME_SHAPES)
        rng = np.random.default_rng([seed, OUTCOME_SHAPES.index(shape)])
        z = _standardised(self.values[:, : self.informative].astype(np.float32))

        def normal(*size: int) -> np.ndarray:
            return rng.standard_normal(size, dtype=np.float32) / size[0] ** 0.5

        if shape != "other":
            return _standardised((z if shape == "linear" else z**2) @ normal(z.shape[1], count))
        networks = [
            np.maximum(z @ normal(z.shape[1], 20) + normal(1, 20), 0) @ normal(20)
            for _ in range(count)
        ]
        raw = _standardised(np.column_stack(networks))
        return _standardised(raw - z @ np.linalg.lstsq(z.T @ z, z.T @ raw)[0])


def _standardised(columns: np.ndarray) -> np.ndarray:
    centred = columns - columns.mean(axis=0, dtype=float).astype(np.float32)
    spread = centred.std(axis=0, dtype=float).astype(np.float32)
    return centred / np.where(spread > 1e-6, spread, 1)
