"""Matching in an autoencoder's latent space."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import Names, check_choice, given_points
from ..core.encoding import encode
from ..core.positivity import check_ranges
from ..inference.balance import Comparison
from .as_published import NEIGHBOURS, match_as_published
from .assign import Pairs, assign
from .balanced import rebalance
from .result import Match
from .units import Units


def deepmatch(
    data: pd.DataFrame,
    treatment: str,
    covariates: Names,
    *,
    variant: str = "balanced",
    encoder: Any = None,
    exact: Names | None = None,
    treated: Any = None,
    seed: int = 0,
) -> Match:
    """Pair treated units with controls that are close in a latent space, 1:1 without replacement.

    Parameters
    ----------
    data, treatment, covariates, exact, treated, seed
        As in `match`.
    variant
        ``"balanced"`` starts from the nearest pairs and swaps controls until the arms also agree
        in each covariate's mean and spread and in the latent coordinates' products. Its notes
        name any covariate that is left with a standardised difference over 0.1.

        ``"nearest"`` takes the closest free pair until none is left, by exact search.

        ``"paper"`` is DeepMatch as published: Annoy with 100 trees gives each unit of the smaller
        arm 64 neighbours, which it claims in rounds.
    encoder
        An `Autoencoder` or another scikit-learn transformer, fitted or not, or the latent
        coordinates themselves. By default a new `Autoencoder` is trained on the covariates, with
        `seed`; one that you pass keeps its own.

    Examples
    --------
    >>> covariates = ["age", "educ", "black", "hisp", "marr", "nodegree", "re74", "re75"]
    >>> encoder = dm.Autoencoder(epochs=3)
    >>> m = dm.deepmatch(dm.datasets.nsw_cps(), "treat", covariates, encoder=encoder)
    >>> bool(m.balance()["smd_after"].abs().max() < 0.1)
    True
    """
    check_choice("variant", variant, ["balanced", "nearest", "paper"])
    units = Units.read(data, treatment, covariates, exact, treated, seed)
    if not units.covariates:
        raise ValueError("covariates is empty; name the columns to match on.")
    encoded = encode(data, units.covariates)
    check_ranges(encoded, units.treated)
    if encoder is None or hasattr(encoder, "transform") and hasattr(encoder, "fit"):
        encoder = _fitted_encoder(encoder, units, seed)
        columns = list(getattr(encoder, "feature_names_in_", units.names))
        points = given_points(np.asarray(encoder.transform(data[columns])), data, "encoder")
    else:
        points, encoder = given_points(encoder, data, "encoder"), None

    if variant == "paper":
        remarks: tuple[str, ...] = ()
        if units.treated.mean() > 0.5:
            remarks = ("As published, the smaller arm chose its partners: here, the controls.",)
        return Match(
            units,
            match_as_published(units, points, seed),
            "DeepMatch as published",
            encoder=encoder,
            _remarks=remarks,
            _shortfall="no control chose it"
            if remarks
            else f"its {NEIGHBOURS} neighbours were taken",
        )
    pairs = assign(units, points, "closest")
    if variant == "nearest" or not len(pairs.treated):
        return Match(units, pairs, "nearest latent matching", encoder=encoder)

    comparison = Comparison(encoded, units.treated)
    pairs = rebalance(units, comparison, points, pairs, seed)
    return Match(
        units,
        pairs,
        "balanced latent matching",
        encoder=encoder,
        _remarks=_unreached(comparison, pairs),
    )


def _unreached(comparison: Comparison, pairs: Pairs) -> tuple[str, ...]:
    weights = np.bincount(
        np.append(pairs.treated, pairs.control), minlength=len(comparison.treated)
    )
    gaps = pd.Series(comparison.smd(*comparison.arms(weights)), comparison.labels).abs()
    gaps = gaps[gaps > 0.1].sort_values(ascending=False)
    if gaps.empty:
        return ()
    worst = ", ".join(f"{label} ({gap:.2f})" for label, gap in gaps.head(5).items())
    return (
        f"Balance was not reached: the standardised difference is over 0.1 for {len(gaps):,} of "
        f"{len(comparison.labels):,} covariates and levels, most for {worst}.",
    )


def _fitted_encoder(encoder: Any, units: Units, seed: int) -> Any:
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    from ..core.learners import seeded

    if encoder is None:
        from ..latent.autoencoder import Autoencoder

        encoder = Autoencoder(seed=seed)
    try:
        check_is_fitted(encoder)
    except NotFittedError:
        return seeded(encoder, seed).fit(
            units.data[units.names].iloc[np.argsort(units.tie_breaker)]
        )
    trained_on = set(getattr(encoder, "feature_names_in_", units.names))
    if different := sorted(map(str, trained_on ^ set(units.names))):
        raise ValueError(
            f"The encoder was not trained on these covariates: the two differ in {different[:10]}."
        )
    return encoder
