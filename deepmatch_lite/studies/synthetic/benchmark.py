"""The synthetic benchmark of the DeepMatch paper: every method on one data set."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ...core.checks import check_choice, check_count
from ...matching.assign import assign
from ...matching.deepmatch import deepmatch
from ...matching.distances import covariate_points
from ...matching.units import Units
from ..encoders import trained
from . import comparators
from .generator import Synthetic
from .scorecard import Scorecard

SUBSET_SIZES = (5, 10, 25, 50)


def benchmark(
    study: Synthetic,
    groups: Iterable[str] = ("baselines", "latent"),
    repeats: int = 500,
    cache: Path | None = None,
    device: str = "cpu",
) -> pd.DataFrame:
    """Match one synthetic data set in every way, and return a row of scores per method.

    Parameters
    ----------
    groups
        ``"baselines"``: random matching (always 500 times), propensity score matching (PSM) on
        random and on chosen features, and inverse-variance matching on level numbers.
        ``"latent"``: the three variants of `deepmatch` on one autoencoder, and nearest pairs on 64
        principal components. ``"rivals"``, for ordinal data: PSM and entropy balancing on all
        features and their squares.
    repeats
        How many random subsets of each size PSM gets.
    cache
        A folder that keeps the trained autoencoder, which takes most of the time.
    device
        Where the autoencoder trains, such as ``"cuda"``.

    Returns
    -------
    DataFrame
        `matched` counts features with p > 0.05, in all and by role. `mean_smd` and the median
        `variance_ratio` leave out the noise features; the extremes do not. `bias_linear`,
        `bias_quadratic` and `bias_other` are root mean squares over the 40 functions of
        `Synthetic.outcomes`, in their SDs. `kept` is the share of the treated matched, `distance`
        the mean latent distance in a pair, and `seconds` the processor time of one matching, less
        the autoencoder's. A repeated method shows means, and `matched_se`, a Monte Carlo error.

    Examples
    --------
    >>> study = dm.studies.Synthetic(rows=2000, informative=10, redundant=30, noise=20)
    >>> dm.studies.benchmark(study, ["baselines"], repeats=2)["method"].iloc[-3]
    'PSM, all features'
    """
    groups = list(groups)
    for group in groups:
        check_choice("groups", group, ["baselines", "latent", "rivals"])
    check_count("repeats", repeats)
    run = _Run(study)
    if "baselines" in groups:
        run.baselines(repeats)
    if "latent" in groups:
        run.latent(cache, device)
    if "rivals" in groups:
        run.rivals()
    return pd.DataFrame(run.rows)


class _Run:
    """The rows of scores for one data set, as its methods are run."""

    def __init__(self, study: Synthetic) -> None:
        self.study, self.card = study, Scorecard(study)
        self.units = Units.of(study.data["treated"], study.seed)
        self.everything = np.arange(len(study.features))
        self.rows: list[dict[str, Any]] = []

    def add(self, method: str, matching: Callable[[], Any], repeats: int = 1, **more: float) -> Any:
        """Time and score a function that returns two arrays of paired rows, or one of weights."""
        scores = []
        for _ in range(repeats):
            started = time.process_time()
            result = matching()
            seconds = time.process_time() - started
            paired = isinstance(result, tuple)
            score = self.card.of_pairs(*result) if paired else self.card.of_weights(result)
            scores.append(score | {"seconds": seconds})
        table = pd.DataFrame(scores)
        summary = table.mean().to_dict() | {"matched_se": table["matched"].sem()}
        self.rows.append({"method": method, "repeats": repeats} | summary | more)
        return result

    def pair(self, points: np.ndarray, order: str) -> tuple[np.ndarray, np.ndarray]:
        pairs = assign(self.units, points, order, points[:, 0] if order == "largest" else None)
        return pairs.treated, pairs.control

    def psm(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        return self.pair(comparators.logistic_score(x, self.study.treated)[:, None], "largest")

    def psm_on(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.psm(comparators.feature_matrix(self.study, features))

    def psm_on_some(self, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        return self.psm_on(rng.permutation(self.everything)[:size])

    def neighbours(self, features: int) -> tuple[np.ndarray, np.ndarray]:
        levels = self.study.values[:, :features].astype(float)
        return self.pair(covariate_points(levels, self.study.treated, "scaled"), "data")

    def baselines(self, repeats: int) -> None:
        study, rng = self.study, np.random.default_rng(self.study.seed)
        treated, controls = np.flatnonzero(study.treated), np.flatnonzero(~study.treated)
        self.add("random", lambda: (treated, rng.choice(controls, len(treated), False)), 500)
        for size in SUBSET_SIZES:
            subsets = partial(self.psm_on_some, size, np.random.default_rng([study.seed, size]))
            self.add(f"PSM, {size} random features", subsets, repeats)
        chosen = {
            "informative features": study.informative,
            "informative and redundant": study.informative + study.redundant,
            "all features": len(study.features),
        }
        for name, count in chosen.items():
            self.add(f"PSM, {name}", partial(self.psm_on, self.everything[:count]))
        self.add("covariate neighbours", partial(self.neighbours, len(study.features)))
        self.add("covariate neighbours, informative", partial(self.neighbours, study.informative))

    def latent(self, cache: Path | None, device: str) -> None:
        from ...latent.autoencoder import Autoencoder

        study, inputs = self.study, self.study.data[self.study.features]
        encoder = Autoencoder(device=device, progress=False, seed=study.seed)
        encoder, cost = trained(encoder, inputs, cache)
        points, learned = encoder.transform(inputs), cost | {"test_loss": encoder.test_loss_}
        training = {f"encoder_{name}": float(value) for name, value in learned.items()}

        def pairs(variant: str) -> tuple[np.ndarray, np.ndarray]:
            m = deepmatch(
                study.data,
                "treated",
                study.features,
                variant=variant,
                encoder=points,
                replace=False,  # the paper's design
                seed=study.seed,
            )
            return m.pairs["treated"].to_numpy(), m.pairs["control"].to_numpy()

        variants = {"paper": "DeepMatch", "nearest": "nearest", "balanced": "balanced"}
        for variant, method in variants.items():
            treated, control = self.add(method, partial(pairs, variant), 1, **training)
            self.rows[-1]["distance"] = np.linalg.norm(
                points[treated] - points[control], axis=1
            ).mean()
        x = comparators.feature_matrix(study, self.everything)
        self.add(
            "PCA", lambda: self.pair(comparators.principal_components(x, 64, study.seed), "closest")
        )

    def rivals(self) -> None:
        if self.study.kind != "ordinal":
            raise ValueError("The rivals add squared terms, which only ordinal features have.")
        levels = np.asfortranarray(self.study.values, dtype=float)
        x = np.hstack([levels, levels**2])
        self.add("PSM, with squares", partial(self.psm, x))
        self.add("entropy balancing", partial(comparators.entropy_balancing, x, self.study.treated))
