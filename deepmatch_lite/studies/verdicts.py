"""The replication report: each published claim, our figure, and a verdict by a stated rule."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from ..core.files import replacing, result_file
from ..nis.disclosure import STEP
from .clinical import published
from .clinical.findings import Findings
from .clinical.runs import STUDIES

REPRODUCED, NOT_REPRODUCED, LICENSED = "reproduced", "not reproduced", "needs the licensed data"
COLUMNS = ["source", "claim", "published", "ours", "ci_low", "ci_high", "data", "rule", "verdict"]
_UNKNOWN = (np.nan, np.nan, np.nan)

Figure = tuple[float, float, float]  # an estimate and its 95% interval

#: Each rule judges our (estimate, low, high) against the published value.
VERDICT_RULES: dict[str, tuple[str, Callable[..., bool]]] = {
    "gain": (
        "our interval excludes 0, and our gain is within a factor of 2 of theirs",
        lambda theirs, ours, low, high: low > 0 and 0.5 <= ours / theirs <= 2,
    ),
    "tie": (
        "our interval holds 0 or their value",
        lambda theirs, _, low, high: low <= 0 <= high or low <= theirs <= high,
    ),
    "trend": (
        "our interval lies wholly on the side of 0 that they state",
        lambda theirs, _, low, high: low > 0 if theirs > 0 else high < 0,
    ),
    "count": (
        f"our count is within 1% of theirs, or within {STEP}",
        lambda theirs, ours, *_: abs(ours - theirs) <= max(0.01 * theirs, STEP),
    ),
    "estimate": (
        "our 95% interval holds their value",
        lambda theirs, _, low, high: low <= theirs <= high,
    ),
    "spread": (
        "at least 5% of our 1% samples fall in the same band as their value",
        lambda _, ours, *__: ours >= 0.05,
    ),
    "unbiased": ("our bias is under 2% of the effect", lambda _, ours, *__: abs(ours) < 2),
    "biased": (
        "our interval for the bias excludes 0",
        lambda _, __, low, high: low > 0 or high < 0,
    ),
}


def replication_report(licensed: pd.DataFrame | None = None) -> pd.DataFrame:
    """Return a row for each quantitative claim of the paper, and of the lecture's simulation.

    It is made from the tables in a clone's ``data/results/``. A claim about the NIS is judged only
    on licensed records of 2012 to 2014. Without any its figure is blank, whatever the simulation
    found.

    Parameters
    ----------
    licensed
        The ``clinical.csv`` that ``make replicate NIS=/path`` wrote.

    Examples
    --------
    >>> sorted(set(dm.studies.replication_report()["verdict"]))
    ['needs the licensed data', 'not reproduced', 'reproduced']
    """
    if licensed is not None and set(licensed["source"]) != {"licensed"}:
        raise ValueError("Only results from licensed records can judge a claim about the NIS.")
    rows = [
        *_synthetic(pd.read_csv(result_file("synthetic"))),
        *_clinical(licensed),
        *_lecture(pd.read_csv(result_file("double_robustness"))),
    ]
    return pd.DataFrame(rows, columns=COLUMNS)


def export(folder: Path, licensed: pd.DataFrame | None = None) -> Path:
    """Write the report as CSV."""
    with replacing(path := folder / "replication_report.csv") as scratch:
        replication_report(licensed).to_csv(scratch, index=False, float_format="%.8g")
    return path


def _row(
    source: str, claim: str, value: float, text: str, ours: Figure, data: str, rule: str
) -> list[Any]:
    verdict = REPRODUCED if VERDICT_RULES[rule][1](value, *ours) else NOT_REPRODUCED
    if np.isnan(ours[0]):
        verdict, data = LICENSED, ""
    return [source, claim, text, *np.round(ours, 3), data, rule, verdict]


def _synthetic(table: pd.DataFrame) -> Iterator[list[Any]]:
    grid = table.query("binning == 'width'")
    matched = grid.pivot(index=["kind", "levels"], columns="method", values="matched")
    readings = {
        "a logistic score": ("PSM, all features", "PSM, informative features"),
        "covariate neighbours": ("covariate neighbours", "covariate neighbours, informative"),
    }

    def gain(rival: str) -> Figure:
        return _mean(matched["DeepMatch"] - matched[rival])

    def slope(method: str, kind: str) -> Figure:
        return _slope(matched.loc[kind, method])

    def row(*parts: Any) -> list[Any]:
        claim, value, text, ours, rule = parts
        return _row("Paper 3.1", claim, value, text, ours, "synthetic", rule)

    for reading, (unselected, _) in readings.items():
        yield row(
            f"Features gained over PSM on all features, read as {reading}",
            62,
            "62",
            gain(unselected),
            "gain",
        )
    for reading, (_, informed) in readings.items():
        yield row(
            f"Features gained over PSM on the informative ones, read as {reading}",
            2.4,
            "2.4",
            gain(informed),
            "tie",
        )
    gaps = (matched["DeepMatch"] - matched["covariate neighbours"]).unstack("kind")
    contrast = _mean(gaps["categorical"] - gaps["ordinal"])
    claim = "Gain over covariate neighbours: categorical data less ordinal"
    yield row(claim, 0, "similar", contrast, "tie")
    for kind in ("ordinal", "categorical"):
        yield row(
            f"DeepMatch: change in features matched per extra level, {kind}",
            1,
            "rises",
            slope("DeepMatch", kind),
            "trend",
        )
        for reading, (unselected, _) in readings.items():
            yield row(
                f"PSM as {reading}: the same, {kind}",
                -1,
                "falls",
                slope(unselected, kind),
                "trend",
            )


def _mean(values: pd.Series) -> Figure:
    return values.mean(), *stats.ttest_1samp(values, 0).confidence_interval()


def _slope(curve: pd.Series) -> Figure:
    if len(curve) < 3:
        return _UNKNOWN
    line = stats.linregress(curve.index, curve)
    margin = stats.t.ppf(0.975, len(curve) - 2) * line.stderr
    return line.slope, line.slope - margin, line.slope + margin


def _clinical(table: pd.DataFrame | None) -> Iterator[list[Any]]:
    found = {}
    for study, version in published.AS_IN_PAPER.items():
        rows = (
            [] if table is None else table[table["study"].eq(study) & table["version"].eq(version)]
        )
        found[study] = Findings.from_tidy(rows) if len(rows) else Findings("licensed", {})

    years = {year for each in found.values() for year in each["years"].get("year", [])}
    whole = years >= {2012, 2013, 2014}
    data = "licensed NIS" if whole else "licensed NIS, not all of 2012 to 2014"

    def cell(study: str, name: str, row: str, *columns: str) -> Figure:
        values = found[study][name].reindex(index=[row], columns=list(columns)).iloc[0]
        padded = [*values, *_UNKNOWN]
        return padded[0], padded[1], padded[2]

    def row(
        section: str, claim: str, value: float, ours: Figure, rule: str, text: str = ""
    ) -> list[Any]:
        made = _row(f"Paper {section}", claim, value, text or f"{value:,}", ours, data, rule)
        if table is not None and np.isnan(ours[0]):
            made[-3] = f"{data}, too few stays"
        return made if whole else [*made[:-1], LICENSED]

    def ratio(study: str, method: str) -> Figure:
        return cell(study, "effects", method, "estimate", "ci_low", "ci_high")

    flow = found["DVT"]["flow"].get("remaining", pd.Series())
    steps = {
        "Stays of 2012 to 2014": 21_438_293,
        "Stays after exclusions, in the authors' code": 17_369_821,
    }
    counts = [flow.filter(like="from 2015").min(), flow.min()]
    for (claim, stays), ours in zip(steps.items(), counts, strict=True):
        yield row("2.3", claim, stays, (ours, np.nan, np.nan), "count")
    for study, sizes in published.COHORTS.items():
        for arm, size in zip(("treated", "control"), sizes, strict=True):
            yield row(
                "2.3",
                f"{STUDIES[study].title}: {arm} stays",
                size,
                cell(study, "sizes", arm, "stays"),
                "count",
            )
    for study, latent in published.DEEPMATCH.items():
        name, printed = STUDIES[study].title, published.EXPERT_PSM[study]
        expert, text = sum(printed) / len(printed), " to ".join(map(str, printed))
        yield row(
            "3.2", f"{name}: risk ratio by DeepMatch", latent, ratio(study, "DeepMatch"), "estimate"
        )
        claim = f"{name}: risk ratio by expert PSM, read as covariate neighbours"
        yield row("3.2", claim, expert, ratio(study, "covariate neighbours"), "estimate", text)
    sweep = found["DVT"]["sweep"].filter(regex=r"^covariate neighbours, \d+$", axis=0)
    errors = np.log(sweep.get("estimate", pd.Series()).dropna().astype(float) / 0.89).abs()
    trend = _slope(100 * errors.rename(lambda name: int(name.rpartition(" ")[2])))
    yield row(
        "3.2", "DVT: PSM's error against 0.89, in % per added feature", 1, trend, "trend", "rises"
    )
    for method, value, band in (
        ("DeepMatch", 0.67, "0.5 to 0.8"),
        ("covariate neighbours", 1.99, "1.25 to 2"),
    ):
        claim = f"DVT: risk ratio by {method} in a 1% sample (ours: share of samples at {band})"
        yield row("3.2", claim, value, cell("DVT", "small", band, method), "spread")


def _lecture(runs: pd.DataFrame) -> Iterator[list[Any]]:
    truth = -3.375
    for (method, models), rows in runs.groupby(["method", "models"], sort=False):
        estimate, margin = rows["estimate"].mean(), 1.96 * rows["estimate"].sem()
        if (method, models) == ("TMLE", "Super Learner"):
            ours = estimate, estimate - margin, estimate + margin
            yield _row(
                "Lecture",
                "The effect of exercise, by TMLE",
                -3.38,
                "-3.38",
                ours,
                "simulated",
                "estimate",
            )
        elif method == "TMLE" or "omits" in models:
            bias = sorted(100 * (np.add(estimate, [-margin, 0, margin]) / truth - 1))
            rule, text = ("unbiased", "about 0") if method == "TMLE" else ("biased", "large")
            yield _row(
                "Lecture",
                f"Bias of {method} in %, {models}",
                0,
                text,
                (bias[1], bias[0], bias[2]),
                "simulated",
                rule,
            )
