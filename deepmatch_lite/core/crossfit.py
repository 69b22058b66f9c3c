"""Folds, and predictions made by models that did not see the rows they predict."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GroupKFold, StratifiedGroupKFold, StratifiedKFold
from threadpoolctl import ThreadpoolController

from .checks import check_count, is_binary
from .encoding import Matrix
from .learners import Learner
from .threads import in_threads

#: Stratifying costs a Python step for each cluster. With this many, random folds are as even.
_MOST_TO_STRATIFY = 5000


def fold_numbers(
    classes: np.ndarray, clusters: np.ndarray | None, count: int, seed: int
) -> np.ndarray:
    """Deal rows into folds, spreading each class evenly and keeping each cluster whole."""
    check_count("folds", count, 2)
    units = len(classes) if clusters is None else len(np.unique(clusters))
    if units < count or np.bincount(classes).max() < count:
        what = "rows" if clusters is None else "clusters"
        raise ValueError(f"{units} {what} are too few for {count} folds; ask for fewer.")
    grouped = StratifiedGroupKFold if units < _MOST_TO_STRATIFY else GroupKFold
    kind = StratifiedKFold if clusters is None else grouped
    folds = np.empty(len(classes), dtype=int)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The least populated class")
        splits = kind(count, shuffle=True, random_state=seed).split(classes, classes, clusters)
        for number, (_, held_out) in enumerate(splits):
            folds[held_out] = number
    return folds


def cross_predict(
    learners: Sequence[Learner],
    versions: Sequence[Matrix],
    y: np.ndarray,
    weights: np.ndarray,
    folds: np.ndarray | None,
    seed: int,
) -> np.ndarray:
    """Return predictions indexed by version, row and learner.

    Each learner is fitted on `versions[0]`, where `y` is known and outside a row's own fold, and
    then predicts that row in every version. Without folds, it is fitted once on all rows.
    """
    result = np.empty((len(versions), len(y), len(learners)))
    usable, openmp = ~np.isnan(y) & (weights > 0), ThreadpoolController()

    def run(task: tuple[int, int]) -> None:
        number, fold = task
        held_out = np.arange(len(y)) if folds is None else np.flatnonzero(folds == fold)
        training = np.flatnonzero(usable if folds is None else usable & (folds != fold))
        if not len(training):
            raise ValueError("All known outcomes fall in one fold, so cross-fitting is impossible.")
        if np.ptp(y[training]) == 0:  # a lone event is in the held-out fold
            result[:, held_out, number] = y[training[0]]
            return
        with openmp.limit(limits=1, user_api="openmp"):
            x = rows_of(versions[0], training)
            expected = learners[number].fit(x, y[training], weights[training], seed)
            for version, matrix in enumerate(versions):
                result[version, held_out, number] = expected(rows_of(matrix, held_out))

    tasks = [
        (k, fold)
        for k in range(len(learners))
        for fold in ([0] if folds is None else np.unique(folds))
    ]
    # A learner that stops early is judged like any other, by its held-out predictions.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        in_threads(run, tasks)
    if not np.isfinite(result).all():
        wrong = learners[int(np.argmin(np.isfinite(result).all(axis=(0, 1))))]
        raise ValueError(f"{wrong.name} made predictions that are missing or infinite.")
    return result.clip(0, 1) if is_binary(y) else result


def rows_of(x: Any, rows: np.ndarray) -> Any:
    """Return rows of a matrix or a DataFrame, by position."""
    return x.iloc[rows] if hasattr(x, "iloc") else x[rows]
