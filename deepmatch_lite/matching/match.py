"""Matching on a propensity score or on the covariates."""

from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import Names, check_choice, check_count, check_positive, given_points
from ..core.encoding import column_labels, encode
from ..core.positivity import check_ranges
from .assign import ORDERS, assign
from .distances import covariate_points, dense_columns, propensity_scores
from .result import Match
from .search.optimal import check_size
from .units import Units

_METHODS = {
    "propensity": "propensity score matching",
    "logit": "propensity score matching on the logit",
    "mahalanobis": "Mahalanobis matching",
    "euclidean": "Euclidean matching",
    "scaled": "inverse-variance matching",
    "random": "random matching",
}


def match(
    data: pd.DataFrame,
    treatment: str,
    covariates: Names | None = None,
    *,
    distance: Any = "propensity",
    model: Any = None,
    order: str | None = None,
    caliper: float | None = None,
    ratio: int = 1,
    replace: bool = False,
    exact: Names | None = None,
    treated: Any = None,
    seed: int = 0,
) -> Match:
    """Give each treated unit its nearest controls, to estimate the effect on the treated.

    Ties between rows are settled by a lottery that is drawn from `seed` and the index labels, so
    sorting the table cannot steer them. With replacement, identical controls take turns.

    Parameters
    ----------
    data
        A row per unit, with a unique index.
    treatment
        The column that says who was treated: 0/1, boolean, or two labels with `treated`.
    covariates
        Columns recorded before treatment: numeric, boolean, text, categorical, or lists of codes.
    distance
        ``"propensity"`` or its ``"logit"``; ``"mahalanobis"``, ``"euclidean"`` or ``"scaled"``
        (inverse variance) on the covariates; ``"random"``, as a baseline; or your own scores or
        coordinates, as an array in row order or a pandas object with the same index labels.
    model
        The propensity model: a formula's right side or a scikit-learn classifier. The default is
        unpenalised logistic regression on the covariates. A classifier that is not a linear model
        is cross-fitted in five folds, since it would otherwise remember who was treated.
    order
        Who chooses first: the ``"largest"`` or ``"smallest"`` score, ``"data"`` order,
        ``"random"`` order, or the ``"closest"`` pair. ``"optimal"`` makes the most pairs at the
        least total distance, for up to 25 million treated x ratio x controls in a stratum.
        The default is MatchIt's: largest where there is a score, else data order. Where controls
        would run out, random order replaces data order, so that a sort cannot pick who is kept.
    caliper
        The widest gap allowed in a pair, in standard deviations of the score. With a distance
        that is not a score, it applies to the logit of the propensity score.
    ratio
        Controls per treated unit. Everyone gets a first control before anyone gets a second.
    replace
        Whether a control may serve several treated units.
    exact
        Columns on which a pair must agree.
    treated
        The treated arm's label, when it is not 1 or True.

    Examples
    --------
    >>> nhefs = dm.datasets.nhefs()
    >>> m = dm.match(nhefs, "qsmk", ["age", "sex", "smokeyrs"], distance="logit", caliper=0.2)
    >>> bool(m.balance()["smd_after"].abs().max() < 0.1)
    True
    """
    name = distance if isinstance(distance, str) else None
    if name is not None:
        check_choice("distance", name, _METHODS)
    check_choice("order", order, [None, *ORDERS])
    check_count("ratio", ratio)
    check_choice("replace", replace, [False, True])
    check_positive("caliper", caliper)
    units = Units.read(data, treatment, covariates, exact, treated, seed)
    if order == "optimal" and not replace:
        check_size(*units.sizes(), ratio)

    points = None if name else given_points(distance, data, "distance")
    score = points[:, 0].astype(float) if points is not None and points.shape[1] == 1 else None
    needs_model = name in ("propensity", "logit") or (
        score is None and (caliper is not None or order in ("largest", "smallest"))
    )
    if not units.covariates and (needs_model or name not in (None, "random")):
        raise ValueError("covariates is empty; name the columns to match on.")
    if model is not None and not needs_model:
        raise ValueError(
            "model is unused: this distance, order and caliper need no propensity score."
        )
    propensity = None
    if needs_model:
        logit, propensity = propensity_scores(units, model, seed)
        score = propensity if name == "propensity" else logit
        points = score[:, None] if name in ("propensity", "logit") else points
    if name == "random":
        points = (pd.util.hash_array(units.tie_breaker) / 2**64)[:, None]
    elif points is None:
        encoded = encode(data, units.covariates)
        names = [covariate.name for covariate, _ in column_labels(units.covariates)]
        points = covariate_points(dense_columns(encoded), units.treated, distance, names)
        check_ranges(encoded, units.treated)

    if order is None and score is not None:
        order = "largest"
    elif order is None:
        treated_count, control_count = units.sizes()
        run_out = not replace and np.any(
            (control_count < ratio * treated_count) & (control_count > 0)
        )
        order = "random" if run_out else "data"
    width = np.inf if caliper is None or score is None else caliper * float(score.std(ddof=1))
    pairs = assign(units, points, order, score, width, ratio, replace)
    method = _METHODS[name] if name else "matching on a given distance"
    return Match(units, pairs, method, ratio, replace, width, propensity)
