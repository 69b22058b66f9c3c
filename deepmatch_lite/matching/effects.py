"""Mean outcomes of matched arms, with their covariance."""

from dataclasses import replace

import numpy as np

from ..core.checks import check_choice, is_binary, numbers
from ..core.encoding import Matrix, describe, encode_columns, with_first_column
from ..core.linalg import rank
from ..core.positivity import check_identified
from ..core.regression import GLM, fit_glm, influence, leverage
from ..inference.design import Design, Sample
from ..inference.effect import ArmMeans
from .assign import Pairs
from .units import Units


def control_shares(pairs: Pairs) -> np.ndarray:
    """Return each pair's share of its treated unit: 1/k for a unit with k controls."""
    return 1 / np.bincount(pairs.treated)[pairs.treated]


def pairs_with_outcome(
    units: Units, pairs: Pairs, outcome: str, missing: str | None
) -> tuple[np.ndarray, Pairs, tuple[str, ...]]:
    """Return the outcome, the pairs in which it is known, and a note on those left out."""
    check_choice("missing", missing, [None, "drop"])
    if isinstance(outcome, str) and outcome not in units.data:
        raise ValueError(f"The outcome {outcome!r} was not a column of data when it was matched.")
    values = numbers(units.data, outcome, "outcome", allow_missing=True)
    known = ~np.isnan(values[pairs.treated] + values[pairs.control])
    if known.all():
        return values, pairs, ()
    loss = f"is missing in {np.sum(~known):,} of {len(known):,} pairs"
    if missing is None or not known.any():
        raise ValueError(
            f"The outcome {outcome!r} {loss}. Pass missing='drop' to leave those pairs out, "
            "or use dm.tmle, which models the missingness."
        )
    return values, pairs.where(known), (f"The outcome {loss}, which are left out.",)


def matched_means(
    units: Units,
    pairs: Pairs,
    outcome: str,
    values: np.ndarray,
    covariates: list[str],
    design: Design | None,
    reused: bool,
) -> ArmMeans:
    """Regress the outcome on treatment and any covariates, and average over the treated."""
    sample = Sample.read(units.data, design)
    pairs = pairs.where(sample.domain[pairs.treated])
    if outside := np.count_nonzero(~sample.domain[pairs.control]):
        raise ValueError(
            f"{outside:,} controls of treated units in the domain are outside it or have weight 0. "
            "Match within the domain, by naming its column in exact=."
        )
    if (sets := np.count_nonzero(np.bincount(pairs.treated))) < 2:
        raise ValueError(f"An effect needs at least two matched treated units; there are {sets}.")
    carried = sample.weights[pairs.treated] * control_shares(pairs)
    everyone = np.bincount(
        np.append(pairs.treated, pairs.control), np.tile(carried, 2), len(values)
    )
    rows = np.flatnonzero(everyone > 0)
    treated, y, weights = units.treated[rows], values[rows], everyone[rows]
    if design is None:  # as in Match.weights, which a regression on covariates can tell apart
        weights[~treated] /= weights[~treated].mean()
    if reused and len(rows) - sets < 2:
        raise ValueError("An effect needs at least two different controls; one serves everyone.")

    others = (
        encode_columns(units.data, covariates).matrix()[rows]
        if covariates
        else np.empty((len(y), 0))
    )
    x, binary = with_first_column(treated, others), is_binary(values)
    if covariates:
        contrast, described = np.eye(1, x.shape[1])[0], describe(units.data, covariates)
        check_identified(x, weights, contrast, treated, units.data.iloc[rows], described)
    # Without covariates both families give the arms' means, but the linear one needs no events.
    model = fit_glm(x, y, "binomial" if binary and covariates else "gaussian", weights)
    share, theirs = weights.compress(treated) / (weights @ treated), others[np.flatnonzero(treated)]
    arms = [_average(model, with_first_column(np.full(sets, a), theirs), share) for a in (0, 1)]
    errors = influence(model, x, y, weights, np.column_stack([gradient for _, gradient in arms]))

    if sample.clusters is not None or sample.strata is not None:
        covariance = sample.covariance(errors, rows)
    elif reused:
        errors /= np.maximum(1 - leverage(model, x, weights), 1e-8)[:, None]
        covariance = errors.T @ errors
    else:
        owner = np.zeros(len(values), dtype=int)
        owner[pairs.treated] = owner[pairs.control] = (
            np.cumsum(np.diff(pairs.treated, prepend=-1) > 0) - 1
        )
        covariance = Sample(weights, treated, clusters=owner[rows]).covariance(errors)

    plain = np.bincount(treated, weights * y) / np.bincount(treated, weights)
    means = np.array([mean for mean, _ in arms]) if covariates else plain
    result = ArmMeans(
        outcome, means, covariance, (y.compress(~treated), y.compress(treated)), binary
    )
    if reused or design is not None or (binary and covariates):
        return result
    terms = rank(x) if covariates else 2
    if len(y) <= terms:
        raise ValueError(
            f"{len(y):,} matched rows are too few to adjust for {terms - 2:,} columns."
        )
    return replace(result, difference_factor=(len(y) - 1) / (len(y) - terms))


def abadie_imbens_variance(pairs: Pairs, values: np.ndarray) -> float:
    """Return the variance of a matched difference, if every outcome is equally noisy."""
    shares, differences = control_shares(pairs), values[pairs.treated] - values[pairs.control]
    by_unit = np.bincount(pairs.treated, shares * differences)[np.unique(pairs.treated)]
    noise = np.average((differences - by_unit.mean()) ** 2, weights=shares) / 2
    reuse = np.sum(np.bincount(pairs.control, shares) ** 2) - shares @ shares
    return float((by_unit.var() * len(by_unit) + noise * reuse) / len(by_unit) ** 2)


def _average(model: GLM, x: Matrix, share: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the mean prediction, and its derivative by the coefficients."""
    slopes = share * model.slope(x)
    return share @ model.predict(x), np.append(slopes.sum(), slopes @ x)
