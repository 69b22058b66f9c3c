"""What the last chapter uses to take a reader's own table to a report."""

from .analysis import estimates, fit_tmle, match_study, methods
from .cohort import save_cohort
from .columns import is_yes
from .page import step, tell
from .parameters import read
from .roles import prepare

__all__ = [
    "estimates",
    "fit_tmle",
    "is_yes",
    "match_study",
    "methods",
    "prepare",
    "read",
    "save_cohort",
    "step",
    "tell",
]
