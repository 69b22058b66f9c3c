"""Estimands: the population that an effect speaks for, as a tilt of the propensity score.

An estimand weights a unit with score e by a tilting function h(e), so that a treated unit gets the
weight h / e and a control h / (1 - e) (Li, Morgan and Zaslavsky 2018). Each h here has the form
e^i (1 - e)^j.
"""

import numpy as np

#: The powers (i, j), for everyone, the treated, the controls, and those who might be either.
_POWERS = {"ate": (0, 0), "att": (1, 0), "atc": (0, 1), "ato": (1, 1)}


def tilted_weights(estimand: str, score: np.ndarray, treated: np.ndarray) -> np.ndarray:
    """Return each unit's weight."""
    i, j = _POWERS[estimand]
    return score ** (i - treated) * (1 - score) ** (j - ~treated)


def log_weight_slopes(estimand: str, score: np.ndarray, treated: np.ndarray) -> np.ndarray:
    """Return the derivative of the log of each unit's weight by the logit of its score."""
    i, j = _POWERS[estimand]
    return (i - treated) * (1 - score) - (j - ~treated) * score


def in_target(estimand: str, treated: np.ndarray) -> np.ndarray:
    """Mark the units whose effect is wanted."""
    if estimand in ("att", "atc"):
        return treated if estimand == "att" else ~treated
    return np.ones(len(treated), dtype=bool)
