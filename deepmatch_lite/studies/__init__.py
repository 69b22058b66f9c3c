"""The studies that the book replicates."""

from .benchmark import benchmark
from .clinical import CAROTID, DESIGN, DVT, EVERYONE, STROKE, Study
from .findings import Findings
from .pipeline import METHODS, analyse
from .plasmode import Plasmode
from .report import replication_report
from .scorecard import Scorecard
from .simulations import (
    curved_study,
    double_robustness,
    exercise_study,
    matching_coverage,
    tmle_coverage,
)
from .synthetic import Synthetic

__all__ = [
    "CAROTID",
    "DESIGN",
    "DVT",
    "EVERYONE",
    "METHODS",
    "STROKE",
    "Findings",
    "Plasmode",
    "Scorecard",
    "Study",
    "Synthetic",
    "analyse",
    "benchmark",
    "curved_study",
    "double_robustness",
    "exercise_study",
    "matching_coverage",
    "replication_report",
    "tmle_coverage",
]
