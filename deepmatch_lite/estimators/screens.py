"""Screens that choose among many columns without losing a confounder whose effect is curved."""

from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectKBest, f_regression

from ..core.learners import dense

#: A sparse column that is filled in this share of rows takes at most 50 times the room when dense.
_COMMON = 0.02

#: The most columns whose products are scored: the work grows with their square.
_MOST_TO_PAIR = 1000


class IndicatorScreen(SelectKBest):
    """Keep the `k` columns most correlated with the outcome, and every numeric one besides.

    A correlation says all about a 0/1 column's own effect, but is 0 for a U-shaped effect of a
    numeric one. With `keep_common`, 0/1 columns that are not rare stay too, for their interactions.
    """

    def __init__(self, k: int, keep_common: bool = False) -> None:
        super().__init__(f_regression, k=k)
        self.keep_common = keep_common

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the columns, and find those that stay whatever their score."""
        filled = _column_counts(X != 0) - (0 if self.keep_common else _column_counts(X == 1))
        self.exempt_ = filled >= _COMMON * X.shape[0]
        return super().fit(X, y)

    def _get_support_mask(self) -> np.ndarray:
        return super()._get_support_mask() | self.exempt_


def quadratic_scores(x: Any, y: np.ndarray) -> np.ndarray:
    """Score each column by its strongest term: itself, its square, or a product with another.

    A term's strength is the size of the z statistic for its covariance with `y`. Columns that are
    nearly all zeros score 0.
    """
    scores = np.zeros(x.shape[1])
    common = np.flatnonzero(_column_counts(x != 0) >= _COMMON * x.shape[0])
    columns, centred = dense(x[:, common]), y - y.mean()
    columns = columns - columns.mean(axis=0)
    squares = columns**2
    scores[common] = np.maximum(
        _z(centred @ columns, centred**2 @ squares), _z(centred @ squares, centred**2 @ squares**2)
    )
    best = np.argsort(-scores[common], kind="stable")[:_MOST_TO_PAIR]
    columns, squares = columns[:, best], squares[:, best]
    products = _z(columns.T * centred @ columns, squares.T * centred**2 @ squares)
    scores[common[best]] = np.maximum(scores[common[best]], products.max(axis=0, initial=0))
    return scores


def _z(total: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return np.abs(total) / np.sqrt(np.where(variance > 0, variance, 1))


def _column_counts(marked: Any) -> np.ndarray:
    return np.asarray(marked.sum(axis=0)).ravel()
