"""What the last chapter uses to take a reader's own table to a report.

Column names and values come from a stranger's file, so they reach the page only as escaped HTML,
never as Markdown.
"""

import re
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from html import escape
from itertools import count
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from IPython.display import HTML, display
from threadpoolctl import threadpool_limits

from . import __version__
from .covariates import _ID_NAME, describe
from .design import Design, Sample
from .effect import Effect
from .estimators.api import tmle
from .estimators.result import Fit
from .matching.balance import balance
from .matching.deepmatch import deepmatch
from .matching.match import match
from .matching.result import Match
from .table import as_names, check_roles, check_table, column, numbers

#: Balanced matching searches blocks of about this many rows, so its time grows only in proportion.
BLOCK_ROWS = 20_000
LARGE_ROWS = 150_000
MOST_CATEGORIES = 100

_YES = {1, "yes", "y", "t", "treated", "treatment", "exposed", "dead", "died"}
_NO = {0, "no", "n", "f", "control", "untreated", "unexposed", "alive", "survived"}
_ID_WORD = re.compile(
    r"(?i:^(pat|patient|subj|subject|usubj|person|p|u+|rec|record|case|study|hosp|site)id$"
    r"|(^|[\W_])(mrn|ssn)($|[\W_])|^row_label$|^unnamed: 0$)|[a-z](ID|Id)$"
)
_PLAIN = re.compile(r"-?\d+(\.\d+)?")
_DRESSED = re.compile(r"\W*\d[\d\W]*[A-Za-z/]{0,6}")
_DATE = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/. ](\d\d?|[A-Za-z]{3,9})[-/. ](\d\d){1,2}\b")


@dataclass(frozen=True, eq=False)
class Study:
    """A table made ready for analysis.

    `source` is the table as it was given. `data` has the same rows, with a 0/1 treatment, a numeric
    outcome and complete covariates. `columns` says what became of each column of `source`.
    """

    source: pd.DataFrame
    data: pd.DataFrame
    treatment: str
    outcome: str
    covariates: list[str]
    design: Design | None
    columns: pd.DataFrame
    binary: bool

    def balance(self, matched: Match) -> pd.DataFrame:
        """Return the balance of the pairs, each counted by its treated row's sampling weight."""
        pairs = matched.pairs
        sampled = Sample.read(self.data, self.design).weights[pairs["treated"]]
        rows = np.append(pairs["treated"], pairs["control"])
        weights = np.bincount(rows, np.tile(sampled, 2), len(self.data))
        return balance(self.data, self.treatment, self.covariates, weights)


def prepare(
    table: pd.DataFrame,
    treatment: Any,
    outcome: Any,
    covariates: Any = None,
    *,
    exclude: Any = None,
    categorical: Any = None,
    treated: Any = None,
    event: Any = None,
    weights: Any = None,
    cluster: Any = None,
    strata: Any = None,
) -> Study:
    """Give each column its role, code the treatment and outcome, and fill gaps in covariates.

    Names and labels may be as papermill passes them: ``1`` finds the column ``"1"``, and
    ``"age,sex"`` is a list.

    Parameters
    ----------
    covariates, exclude
        The columns to adjust for, by default all that have no other role, less those in `exclude`.
        An id, a date or free text is left out or, if it was asked for, refused.
    categorical
        Columns whose numbers are labels.
    treated, event
        The labels of the treated arm and of a two-valued outcome's event, if they are not plain.
    weights, cluster, strata
        The columns of a survey design.

    Examples
    --------
    >>> study = prepare(dm.datasets.nhefs().reset_index(), "qsmk", "death", exclude="wt82_71")
    >>> study.columns.loc["seqn", "Use"], len(study.covariates)
    ('left out: an id', 9)
    """
    check_table(table)
    table = table.reset_index(drop=True).rename(columns=str)
    treatment, outcome = _find(table, treatment, "treatment"), _find(table, outcome, "outcome")
    given = {"weights": weights, "cluster": cluster, "strata": strata}
    survey: dict[str, Any] = {
        r: _find(table, v, r) for r, v in given.items() if v not in (None, "")
    }
    asked = _find_all(table, covariates, "covariate")
    check_roles(asked, treatment=treatment, outcome=outcome)
    excluded = _find_all(table, exclude, "excluded column")
    labels = _find_all(table, categorical, "categorical column")

    data = {name: table[name] for name in survey.values()}
    uses = {name: f"design: {role}" for role, name in survey.items()}
    arms = column(table, treatment, "treatment")
    data[treatment], coding = _zero_one(arms, treated, "treatment", "treated")
    uses[treatment] = f"treatment: {coding}"
    values = table[outcome]
    binary = event is not None or not _is_numeric(values) or values.nunique() <= 2
    if binary:
        data[outcome], coding = _zero_one(values, event, "outcome", "event")
    else:
        data[outcome], coding = pd.Series(numbers(table, outcome, "outcome", True)), "a number"
    uses[outcome] = f"outcome: {coding}"

    adjusted: list[str] = []
    for name in table:
        if name in excluded and name not in uses:
            uses[name] = "left out: excluded by you"
        elif name not in uses and asked and name not in asked:
            uses[name] = "left out: not among your covariates"
        elif name not in uses or name in asked:
            values = table[name]
            reason = _unfit(values, name in labels, data[treatment], data[outcome])
            if reason and asked and reason != "it does not vary":
                raise ValueError(f"The covariate {name!r} cannot be adjusted for: {reason}.")
            if reason:
                uses[name] = f"left out: {reason}"
                continue
            filled, gaps, how = _complete(values, name in labels)
            uses[name] = f"adjusted for: {how}" + (f"; {uses[name]}" if name in uses else "")
            # A design column stays as it was, so that a gap in it is still refused.
            added = {_unused(name, data) if name in data else name: filled}
            if gaps is not None:
                added[_unused(f"{name} (missing)", [*table, *data])] = gaps
            data |= added
            adjusted += added
    if not adjusted:
        raise ValueError(f"No column is left to adjust for: {uses}.")
    ready, design = pd.DataFrame(data, copy=False), Design(**survey) if survey else None
    Sample.read(ready, design)
    columns = pd.DataFrame({"Use": pd.Series(uses), "Missing": table.isna().sum()}).loc[list(table)]
    return Study(table, ready, treatment, outcome, adjusted, design, columns, binary)


def match_study(study: Study, seed: int = 0) -> tuple[Match, str]:
    """Give every treated row a control, without the outcome, and say how in a sentence.

    Balanced matching needs controls to spare. Where there are under two for each treated row, or
    where it fails and reusing controls does better, propensity scores are matched with replacement.

    Examples
    --------
    >>> table = dm.datasets.nhefs().eval("smokes = 1 - qsmk")
    >>> matched, how = match_study(prepare(table, "smokes", "death", "age,sex"))
    >>> matched.replace, len(matched.unmatched)
    (True, 0)
    """
    data, arm = study.data, study.data[study.treatment]

    def reusing(why: str) -> tuple[Match, str]:
        settings: dict[str, Any] = {"distance": "logit", "replace": True, "seed": seed}
        return match(data, study.treatment, study.covariates, **settings), (
            "Each treated row was matched to the control nearest in the logit of a logistic "
            f"propensity score, with replacement, because {why}."
        )

    if arm.mean() > 1 / 3:
        return reusing("there were fewer than two controls for each")
    from .latent.autoencoder import Autoencoder

    how = "Treated rows were matched 1:1, without replacement, by balanced latent matching"
    encoder, block = Autoencoder(progress=False, seed=seed), None
    if (blocks := len(data) // BLOCK_ROWS) > 1:
        # Dealt in turn within each arm, so that every block has the whole table's share of treated.
        shuffled = arm.sample(frac=1, random_state=seed)
        blocks = min(blocks, max(1, int(arm.sum()) * len(data) // 50_000_000))
        block = _unused("block", data)
        data = data.assign(**{block: shuffled.groupby(shuffled).cumcount() % blocks})
        encoder.set_params(latent=16, epochs=30)
        encoder.fit(data.loc[shuffled.index[:BLOCK_ROWS], study.covariates])
        how += (
            f". To save time, the autoencoder had {encoder.latent} dimensions and was trained on "
            f"{BLOCK_ROWS:,} random rows"
        ) + f", and pairs were sought within {blocks} random blocks" * (blocks > 1)
    first = deepmatch(
        data, study.treatment, study.covariates, encoder=encoder, exact=block, seed=seed
    )

    def worst(matched: Match) -> float:
        return study.balance(matched)["smd_after"].abs().max()

    if (gap := worst(first)) > 0.1:
        second = reusing(f"balanced matching left a standardised difference of {gap:.2f}")
        if worst(second[0]) < gap:
            return second
    return first, f"{how}."


def fit_tmle(study: Study, seed: int = 0) -> Fit:
    """Estimate the effect on the treated by TMLE.

    Memory sets the terms for a large table: two folds, one thread, since each holds its own copies
    of the rows, and one column for a categorical covariate, which boosting can still split.
    """
    data, roles = study.data, (study.outcome, study.treatment, study.covariates)
    settings: dict[str, Any] = {"estimand": "att", "design": study.design, "seed": seed}
    if len(data) <= LARGE_ROWS:
        return tmle(data, *roles, **settings)
    labels = data[study.covariates].select_dtypes("category")
    shares = {name: data.groupby(name)[study.treatment].transform("mean") for name in labels}
    with threadpool_limits(1):
        fit = tmle(data.assign(**shares), *roles, folds=2, **settings)
    note = "To save memory, each category entered the learners as its share of treated rows."
    return replace(fit, notes=fit.notes + (note,) * bool(shares))


def estimates(study: Study, matched: Match, fit: Fit) -> dict[str, dict[str, Effect]]:
    """Return the effects by measure and method: a difference and, where defined, a risk ratio."""
    options: dict[str, Any] = {"design": study.design, "missing": "drop"}
    name = "Propensity matching" if matched.replace else "Balanced matching"

    def both(measure: str) -> dict[str, Effect]:
        return {
            name: matched.effect(study.outcome, measure, **options),
            "TMLE": fit.effect(measure),
        }

    effects = {"difference": both("difference")}
    if study.binary:
        try:
            effects["risk_ratio"] = both("risk_ratio")
        except ValueError as error:
            warnings.warn(f"Only the difference is reported. {error}", stacklevel=2)
    return effects


def methods(study: Study, matched: Match, how: str, fit: Fit, confirmed: bool, seed: int) -> str:
    """Return a methods paragraph that describes what was done."""
    uses, sizes = study.columns["Use"], matched.tidy()
    used = study.columns[uses.str.startswith("adjusted for")]
    parts = [
        f"We estimated the average effect of {study.treatment} on {study.outcome} among the "
        f"treated, from {sizes.loc['treated', 'all']:,} treated rows and "
        f"{sizes.loc['control', 'all']:,} controls. We adjusted for {', '.join(used.index)}.",
        "All were recorded before treatment."
        if confirmed
        else "[UNCONFIRMED: nobody has checked that these were recorded before treatment.]",
    ]
    if gaps := list(used.index[used["Missing"] > 0]):
        parts.append(
            f"Missing values of {', '.join(gaps)} were marked by an indicator, and missing "
            "numbers were set to the median."
        )
    parts += [
        how,
        "The largest absolute standardised mean difference after matching was "
        f"{study.balance(matched)['smd_after'].abs().max():.2f}. We estimated the same effect by "
        f"targeted maximum likelihood (TMLE), cross-fitted in {fit.folds} folds, with Super "
        f"Learners ({'; '.join(fit.risks['outcome'].index)}).",
        *(note for note in fit.notes if "default library" not in note),
    ]
    if study.data[study.outcome].isna().any():
        parts.append("The matched estimate leaves out pairs with an unknown outcome.")
    if study.design:
        roles = (f"{role} {name}" for role, name in vars(study.design).items() if name in uses)
        parts.append(f"Both analyses allow for the survey design ({', '.join(roles)}).")
    parts.append(
        "Intervals are normal, at 95%, and E-values measure sensitivity to unrecorded confounding. "
        f"We used deepmatch-lite {__version__}, with seed {seed}."
    )
    return " ".join(parts)


def save_cohort(study: Study, matched: Match, path: str | Path) -> Path:
    """Write two rows for each pair to a new CSV file, and return its path.

    A name that is taken gets a number, as in ``cohort_2.csv``. Text that a spreadsheet would run
    as a formula gets an apostrophe in front.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() != ".csv":
        raise ValueError(f"The cohort's file name must end in .csv; got {path.name!r}.")
    rows = matched.pairs[["treated", "control"]].to_numpy().ravel()
    cohort = study.source.iloc[rows].reset_index(drop=True)
    cohort.insert(0, _unused("source_row", cohort), rows + 1)
    cohort.insert(0, _unused("pair", cohort), np.arange(len(rows)) // 2 + 1)
    columns = [v if _is_numeric(v) else _inert(v) for _, v in cohort.items()]
    table = pa.table([pa.array(v) for v in columns], names=list(_inert(pd.Series(list(cohort)))))
    path.parent.mkdir(parents=True, exist_ok=True)
    names = (path if k == 1 else path.with_stem(f"{path.stem}_{k}") for k in count(1))
    free = next(name for name in names if not name.exists() and not name.is_symlink())
    with free.open("xb") as file:
        try:
            pyarrow.csv.write_csv(table, file)
        except BaseException:
            free.unlink()
            raise
    return free


def is_yes(answer: Any) -> bool:
    """Tell whether a parameter says yes. As text, "false" and "no" would count as true."""
    return _key(answer) in (1, "yes", "y")


def tell(*paragraphs: str, alarm: bool = False) -> None:
    """Show plain text, whatever markup it holds. An alarm stands out in a box."""
    style = "border: 3px solid #D55E00; padding: 0.7em; font-weight: bold" if alarm else ""
    _display("".join(f'<p style="{style}">{escape(text)}</p>' for text in paragraphs))


def show(table: pd.DataFrame, places: int | None = None) -> None:
    """Show a table with its labels as plain text, to these decimals or three significant digits."""

    def digits(value: float) -> str:
        if places is not None:
            return f"{value:z,.{places}f}"
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:z#.3g}"

    counts = dict.fromkeys(table.select_dtypes("integer"), "{:,}".format)
    _display(table.to_html(formatters=counts, float_format=digits, na_rep="", border=0))


@contextmanager
def step(doing: str, patience: float = 2) -> Iterator[None]:
    """Show a clock while a step outlasts `patience` seconds, and then any warnings as alarms."""
    line, start, done = display(HTML(""), display_id=True), time.monotonic(), Event()

    def tick() -> None:
        while line and not done.wait(patience):
            line.update(HTML(f"<i>{escape(doing)}: {time.monotonic() - start:.0f} s so far</i>"))

    clock = Thread(target=tick, daemon=True)
    clock.start()
    try:
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", UserWarning)
            yield
    finally:
        done.set()
        clock.join()
        if line:
            line.update(HTML(""))
    tell(*dict.fromkeys(str(warning.message) for warning in caught), alarm=True)


def _display(html: str) -> None:
    if html:  # the two classes keep MathJax from reading dollar signs as maths
        display(HTML(f'<div class="tex2jax_ignore mathjax_ignore">{html}</div>'))


def _key(value: Any) -> Any:
    """Return what a name or label means, whether it came as text, a number or a boolean."""
    word = str(value).strip().casefold()
    try:
        return word if np.isnan(float(word)) else float(word)
    except ValueError:
        return {"true": 1, "false": 0}.get(word, word)


def _find(table: pd.DataFrame, name: Any, role: str) -> str:
    if name is None:
        raise ValueError(f"Name the {role}: one of {list(table)}.")
    alike = [known for known in table if _key(known) == _key(name)]
    found = alike[0] if len(alike) == 1 else str(name)
    column(table, found, role, allow_missing=True)
    return found


def _find_all(table: pd.DataFrame, names: Any, role: str) -> list[str]:
    if isinstance(names, str | int | float) and str(names) not in table:
        names = [part.strip() for part in str(names).split(",") if part.strip()]
    return [_find(table, name, role) for name in as_names(names)]


def _unused(name: str, taken: Any) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _is_numeric(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values)


def _zero_one(values: pd.Series, chosen: Any, role: str, argument: str) -> tuple[pd.Series, str]:
    """Code two labels, in any letter case, as 1 and 0, and say which is which."""
    keys = {label: _key(label) for label in values.dropna().unique().tolist()}
    levels = {key: label for label, key in reversed(keys.items())}
    shown = sorted(levels.values(), key=str)
    if len(levels) != 2:
        odd = [label for label in shown if isinstance(_key(label), str)] if shown[5:] else []
        raise ValueError(
            f"The {role} {values.name!r} must {'hold numbers or ' * (role == 'outcome')}have two "
            f"values; it has {len(levels):,}, such as {(odd or shown)[:5]}."
        )
    if chosen is None:
        plain = len(levels.keys() & _YES) == len(levels.keys() & _NO) == 1
        if not plain:
            raise ValueError(
                f"The {role} {values.name!r} has the values {shown}. Say which one counts, with "
                f"the parameter {argument}, as in -p {argument} {shown[1]!r}."
            )
        (one,) = levels.keys() & _YES
    elif (one := _key(chosen)) not in levels:
        raise ValueError(f"{argument}={chosen!r} is not among the values {shown} of the {role}.")
    (zero,) = levels.keys() - {one}
    coded = values.astype(object).map({label: key == one for label, key in keys.items()})
    names = (str(levels[key]).removesuffix(".0") for key in (one, zero))
    return coded.astype(float), " against ".join(names)


def _unfit(values: pd.Series, is_label: bool, arm: pd.Series, outcome: pd.Series) -> str | None:
    """Return why a column cannot be a covariate, if it cannot."""
    name, known = str(values.name), values.dropna()
    if len(known) and pd.api.types.is_list_like(known.iloc[0]):
        return None
    levels = known.drop_duplicates()
    if len(levels) + (len(known) < len(values)) < 2:
        return "it does not vary"
    if len(levels) + (len(known) < len(values)) == 2:
        first = values.isin(levels.iloc[:1])
        for role, other in {"treatment": arm, "outcome": outcome}.items():
            if other.groupby(first).nunique().max() == 1:
                return f"a copy of the {role}"
    if len(levels) > 2 and (_ID_NAME.search(name) or _ID_WORD.search(name)):
        return "an id"
    words = [str(level) for level in levels.iloc[:1000]]
    if not _is_numeric(values) and not is_label and all(map(_DATE.match, words)):
        return "a date; derive a number from it"
    if _is_numeric(values) and not is_label:
        if len(levels) < max(len(known), 20) or (known % 1 != 0).any():
            return None
        # No whole number repeats: they run in sequence, or all have the same six or more digits.
        low, high = float(known.min()), float(known.max())
        wide = low >= 1e5 and len(f"{low:.0f}") == len(f"{high:.0f}")
        try:
            describe(known.astype("int64").to_frame(), name)
        except ValueError:
            return "an id"
        return "an id" if wide or high - low < 2 * len(known) else None
    odd = [word for word in words if not _PLAIN.fullmatch(word)]
    plain = known.iloc[:1000].astype("str").str.fullmatch(_PLAIN.pattern).mean() > 0.5
    # A few values such as "18-24" are labels. Many such as "70 kg" or "(1.5)" are measurements.
    dressed = len(words) > 20 and 2 * sum(bool(_DRESSED.fullmatch(w)) for w in words) > len(words)
    if odd and (plain or dressed) and not is_label and values.dtype != "category":
        raise ValueError(
            f"The column {name!r} holds numbers, but also text such as {odd[0]!r}. Correct the "
            "file, or name that text in the parameter missing, or the column in categorical or "
            "exclude."
        )
    serial = len(levels) == len(known) and all(map(str.isdigit, words))
    if dressed and not (odd or serial or is_label) and values.dtype != "category":
        raise ValueError(
            f"The column {name!r} holds numbers stored as text, such as {words[0]!r}. Store them "
            "as numbers or, if they are codes, name the column in categorical or exclude."
        )
    if len(levels) > max(10, len(values) / 2):
        return "an id or free text"
    if len(levels) > MOST_CATEGORIES and not is_label:
        return f"it has {len(levels):,} categories; group them, or name it in categorical"
    folded = pd.Series(words).str.normalize("NFKC").str.casefold().str.rstrip(".")
    spellings = pd.Series(words).groupby(folded).agg(list)
    twins = next((same for same in spellings if same[1:]), None)
    if twins and not is_label and not _answers(known):
        raise ValueError(
            f"The column {name!r} has values that are nearly the same: {twins}. Spell them alike "
            "or, if they do differ, name the column in the parameter categorical."
        )
    return None


def _complete(values: pd.Series, is_label: bool) -> tuple[pd.Series, pd.Series | None, str]:
    """Return a covariate without gaps, an indicator of them if it needs one, and its kind."""
    gaps, known = values.isna(), values.dropna()
    if pd.api.types.is_list_like(known.iloc[0]):
        filled, how = values.map(lambda v: v if pd.api.types.is_list_like(v) else []), "codes"
    elif not is_label and (_is_numeric(values) or _answers(known)):
        coded = values if _is_numeric(values) else values.map(is_yes).astype(float).mask(gaps)
        filled = pd.Series(numbers(coded.to_frame(), values.name, "covariate", True), copy=False)
        how = "a number" if _is_numeric(values) else "yes or no"
        filled = filled.fillna(filled.median()) if gaps.any() else filled
    else:
        filled = values.astype("str").astype("category")
        if gaps.any():
            absent = _unused("(missing)", filled.cat.categories)
            filled = filled.cat.add_categories(absent).fillna(absent)
        how = f"{len(filled.cat.categories)} categories"
        return filled, None, how + ", one of them for missing" * bool(gaps.any())
    return (
        (filled, gaps, f"{how}, with an indicator of missing")
        if gaps.any()
        else (filled, None, how)
    )


def _answers(known: pd.Series) -> bool:
    keys = {_key(word) for word in known.unique()}
    return keys <= {"yes", "no", 0, 1} or keys == {"y", "n"}


def _inert(values: pd.Series) -> pd.Series:
    if values.dtype == object:
        values = values.map(lambda v: " ".join(map(str, v)) if pd.api.types.is_list_like(v) else v)
    return values.astype("str").str.replace(r"^(\s*[=+\-@]|[\t\r])", r"'\1", regex=True)
