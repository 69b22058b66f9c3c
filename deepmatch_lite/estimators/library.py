"""The Super Learner's default library, from scikit-learn's parts."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn import ensemble, linear_model, tree
from sklearn.compose import ColumnTransformer
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MaxAbsScaler,
    PolynomialFeatures,
    SplineTransformer,
    StandardScaler,
)

from ..core.checks import is_binary
from ..core.learners import dense
from .screens import IndicatorScreen, quadratic_scores

#: Past either size, learners other than a GLM and boosting cost more time than they are worth.
LARGE_ROWS, LARGE_CELLS = 50_000, 2_000_000

#: Past this many rows, boosting is grown larger, and takes the place of the tree and the forest.
_DEEP_BOOSTING_ROWS = 10_000

#: The forest is the costliest learner, so each of its trees draws no more rows than this.
_FOREST_ROWS = 5000

#: Products of 30 columns are 465 terms. In a wider table, only the 8 strongest columns get them.
_MOST_TO_INTERACT, _SCREENED_TO_INTERACT = 30, 8

#: Boosting needs a dense table, so it gets only this many of the rare categories and codes.
_MOST_TO_BOOST = 100


def default_library(x: Any, y: np.ndarray) -> tuple[dict[str, Any], tuple[str, ...]]:
    """Return learners that suit this table, and a note if its size has cut them down."""
    (rows, width), binary = x.shape, is_binary(y)

    def regression(penalty: float, on_sparse: bool = False) -> Any:
        if not binary:
            return linear_model.Ridge(penalty)
        solver = "lbfgs" if on_sparse else "newton-cholesky"
        return linear_model.LogisticRegression(C=1 / penalty, solver=solver, max_iter=300)

    large = rows > LARGE_ROWS or rows * width > LARGE_CELLS
    boosted = (
        ensemble.HistGradientBoostingClassifier
        if binary
        else ensemble.HistGradientBoostingRegressor
    )
    boosting = boosted(
        max_iter=60, learning_rate=0.12, max_depth=3, max_bins=63, early_stopping=False
    )
    if rows > _DEEP_BOOSTING_ROWS:
        boosting = boosted(
            max_iter=300, max_leaf_nodes=15, l2_regularization=10, early_stopping=True
        )
        # Early stopping splits by class, which needs more than a handful of events.
        if binary and min(np.nansum(y), np.nansum(1 - y)) < 20:
            boosting.set_params(max_iter=30, early_stopping=False)

    basis = SplineTransformer(n_knots=6, extrapolation="constant", include_bias=False)
    products = PolynomialFeatures(2, include_bias=False)
    screened = {}
    if width > _MOST_TO_INTERACT and rows <= LARGE_ROWS:
        screened["screened splines and interactions"] = make_pipeline(
            SelectKBest(quadratic_scores, k=_SCREENED_TO_INTERACT),
            FunctionTransformer(dense),
            StandardScaler(),
            make_union(basis, products),
            regression(1),
        )
    cut_down = " and boosting" + (", with splines of the strongest columns." if screened else ".")
    if sparse.issparse(x):
        ridges = {p: regression(p, on_sparse=True) for p in (1, 10, 100)}
        library = sparse_library(ridges, boosting, min(width, _MOST_TO_BOOST), keep_common=True)
        note = f"With this many categories or codes, the default library is ridge GLMs{cut_down}"
        return library | screened, (note,)
    glm = make_pipeline(StandardScaler(), regression(0.01))
    if large:
        note = f"On {rows:,} rows x {width:,} columns, the default library is a GLM{cut_down}"
        return {"GLM": glm, "boosting": boosting} | screened, (note,)

    library = {"GLM": glm}
    if 1 < width <= _MOST_TO_INTERACT:
        library["interactions"] = make_pipeline(StandardScaler(), products, regression(1))
    # Half the size that the largest of `width` pure-noise correlations would have.
    penalty = np.nanstd(y) * np.sqrt(2 * np.log(width + 1) / rows)
    net = linear_model.ElasticNet(penalty, l1_ratio=0.5)
    if binary:
        net = linear_model.LogisticRegression(
            C=1 / (rows * penalty), l1_ratio=0.5, solver="saga", tol=0.01
        )
    library["elastic net"] = make_pipeline(StandardScaler(), net if binary else _unitless(net, y))
    if smooth := [k for k, values in enumerate(np.asarray(x).T) if len(np.unique(values)) > 5]:
        splines = ColumnTransformer([("splines", basis, smooth)], remainder="passthrough")
        library["splines"] = make_pipeline(StandardScaler(), splines, regression(0.1))
        if "interactions" in library:
            # An average of those two learners would keep only part of what each finds.
            both = ColumnTransformer(
                [("splines", basis, smooth), ("products", products, slice(0, width))]
            )
            library["splines and interactions"] = make_pipeline(
                StandardScaler(), both, regression(0.3)
            )
    if rows <= _DEEP_BOOSTING_ROWS:
        leaf = max(5, round(rows**0.5 / 3))
        share = _FOREST_ROWS / rows if rows > _FOREST_ROWS else None
        library["tree"] = tree.DecisionTreeRegressor(max_leaf_nodes=12, min_samples_leaf=2 * leaf)
        library["forest"] = ensemble.RandomForestRegressor(
            50, min_samples_leaf=leaf, max_features=0.5, max_samples=share
        )
    return library | {"boosting": boosting} | screened, ()


def sparse_library(
    ridges: dict[int, Any], boosting: Any, most: int, keep_common: bool = False
) -> dict[str, Any]:
    """Return ridge regressions on all columns, and boosting on those an `IndicatorScreen` keeps."""
    library = {f"GLM, ridge {p}": make_pipeline(MaxAbsScaler(), m) for p, m in ridges.items()}
    screen = IndicatorScreen(most, keep_common)
    return library | {"boosting": make_pipeline(screen, FunctionTransformer(dense), boosting)}


def _unitless(net: linear_model.ElasticNet, y: np.ndarray) -> linear_model.ElasticNet:
    """Only the lasso part of the penalty should grow with the outcome's units."""
    lasso, ridge = net.alpha / 2, net.alpha / 2 / np.nanstd(y)
    return net.set_params(alpha=lasso + ridge, l1_ratio=lasso / (lasso + ridge))
