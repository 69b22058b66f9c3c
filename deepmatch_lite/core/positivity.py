"""Checks that the arms overlap, so that there is something to compare."""

import warnings

import numpy as np

from .encoding import Encoded, Matrix
from .linalg import estimable


class PositivityError(ValueError):
    """The covariates give the treatment away, so the arms cannot be compared."""


def check_overlap(score: np.ndarray, treated: np.ndarray, both_ways: bool = False) -> None:
    """Refuse scores that separate the arms, and warn of units whose treatment was certain.

    An effect on the treated needs a counterpart only for them; one in everyone, `both_ways`.
    """
    theirs, others = score[treated], score[~treated]
    if theirs.min() > others.max() + 1e-8:
        raise PositivityError(
            "Positivity fails: the propensity model separates treated from controls perfectly, so "
            "no treated unit has a comparable control. Remove any covariate that gives the "
            "treatment away, or use a simpler or penalised model."
        )
    certain = {"treated units": theirs > 1 - 1e-8, "controls": others < 1e-8 if both_ways else []}
    for arm, marked in certain.items():
        if count := np.count_nonzero(marked):
            warnings.warn(
                f"Positivity fails for {count:,} {arm}, whose treatment was certain: nobody in the "
                "other arm is like them. Narrow the population, or use a caliper when matching.",
                stacklevel=4,
            )


def check_ranges(encoded: Encoded, treated: np.ndarray) -> None:
    """Warn of a numeric covariate on which the arms do not meet."""
    arms = np.flatnonzero(treated), np.flatnonzero(~treated)
    names = [c.name for c in encoded.covariates if c.kind == "numeric"]
    for name, values in zip(names, encoded.numeric.T, strict=True):
        # A few rows nearly always settle it.
        samples = ([values[rows[:size]] for rows in arms] for size in (100, None))
        if all(one.min() > zero.max() or zero.min() > one.max() for one, zero in samples):
            warnings.warn(
                f"Positivity fails: {name!r} separates treated from controls perfectly, so no "
                "matching can balance it.",
                stacklevel=3,
            )


def check_identified(x: Matrix, weights: np.ndarray, contrast: np.ndarray) -> None:
    """Refuse a regression that cannot tell the treatment's effect from the covariates'."""
    if not estimable(x, weights, contrast):
        raise PositivityError(
            "Positivity fails: the covariates determine the treatment, for everyone or in a group "
            "that the model treats apart, so the regression cannot tell their effects from its."
        )
