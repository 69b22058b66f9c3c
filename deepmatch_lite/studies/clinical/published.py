"""Published figures that the chapters set beside their own."""

import numpy as np
import pandas as pd

#: Treated and control stays, from the DeepMatch paper's section 2.3.
COHORTS = {"DVT": (3678, 145_260), "CAROTID": (11_524, 39_604), "STROKE": (3060, 551_526)}

#: From the tables in the authors' repository: deaths among the treated and the controls, then
#: DeepMatch's pairs and the deaths in each of their arms.
DEATHS = {"DVT": (123, 6032), "CAROTID": (221, 137), "STROKE": (127, 42_334)}
PAIRS = {"DVT": (3678, 123, 135), "CAROTID": (11_375, 217, 55), "STROKE": (3060, 127, 121)}

#: The version of each of our cohorts that should reach the paper's counts.
AS_IN_PAPER = {"DVT": "published", "CAROTID": "published", "STROKE": "principal"}

#: The paper's risk ratios by expert PSM, which for stroke is a range, and by DeepMatch.
EXPERT_PSM = {"DVT": (0.87,), "CAROTID": (3.7,), "STROKE": (0.5, 0.6)}
DEEPMATCH = {"DVT": 0.89, "CAROTID": 3.7, "STROKE": 1.1}

_BENCHMARKS: dict[str, dict[str, tuple[float, ...]]] = {
    "DVT": {
        "trial, as the paper quotes it": (0.89,),
        "trial, main outcome": (0.96, 0.82, 1.11),  # Vedantham and others (2017)
    },
    "CAROTID": {"trials": (np.nan,)},
    "STROKE": {"registries' odds ratios (range)": (np.nan, 1.7, 3.3)},
}


def ratios(study: str) -> pd.DataFrame:
    """Return the paper's risk ratios for a study, and its benchmarks."""
    psm = EXPERT_PSM[study]
    found = (
        {"paper's expert PSM": psm} if len(psm) == 1 else {"paper's PSM (range)": (np.nan, *psm)}
    )
    found |= {"paper's DeepMatch": (DEEPMATCH[study],)} | _BENCHMARKS[study]
    rows = {name: (*values, np.nan, np.nan)[:3] for name, values in found.items()}
    return pd.DataFrame(rows, ["estimate", "ci_low", "ci_high"]).T


def authors_counts() -> pd.DataFrame:
    """Return the risk ratios that follow from the authors' own counts, with 95% intervals.

    The pairs are unpublished, so the arms are taken as independent.
    """
    rows = {}
    for study, (pairs, *deaths) in PAIRS.items():
        for name, events, sizes in (
            ("crude", DEATHS[study], COHORTS[study]),
            ("DeepMatch", deaths, (pairs, pairs)),
        ):
            risks = np.divide(events, sizes)
            margin = 1.96 * np.sqrt(np.sum((1 - risks) / events))
            rows[study, name] = risks[0] / risks[1] * np.exp([0, -margin, margin])
    return pd.DataFrame(rows, ["estimate", "ci_low", "ci_high"]).T
