"""What one column of a stranger's table holds, and whether it can be a covariate."""

import re
from typing import Any

import numpy as np
import pandas as pd

from ..core.checks import numbers
from ..core.identifiers import has_id_name, is_id, too_many_levels

MOST_CATEGORIES = 100

_YES = {1, "yes", "y", "t", "treated", "treatment", "exposed", "dead", "died"}
_NO = {0, "no", "n", "f", "control", "untreated", "unexposed", "alive", "survived"}
_PLAIN = re.compile(r"-?\d+(\.\d+)?")
_WITH_UNITS = re.compile(r"\W*\d[\d\W]*[A-Za-z/]{0,6}")
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
_MONTH_NAME = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_DATE = re.compile(
    r"\d{4}[-/.]\d\d?[-/.]\d\d?"  # 2024-01-05
    r"|\d\d?[-/. ](\d\d?|[a-z]{3,9})[-/. ](\d\d){1,2}\b"  # 5/1/24, 5 Jan 2024
    rf"|(\w+,? )?\d\d?(st|nd|rd|th)?\W*{_MONTH_NAME}\W*\d\d"  # 05JAN2024, Fri 5th Jan, 2024
    rf"|(\w+,? )?{_MONTH_NAME}\W+\d\d?(st|nd|rd|th)?\W+\d\d"  # Jan 05, 2024
    rf"|{_YEAR}{_MONTH}{_DAY}(T?\d{{4}}(\d\d)?)?$"  # 20240105
    rf"|0?(({_DAY}|[1-9]){_MONTH}|({_MONTH}|[1-9]){_DAY}){_YEAR}$",  # 05012024, 5012024
    re.IGNORECASE,
)
_DATE_NAME = re.compile(r"(?i:(^|[\W_])(date|dob)($|[\W_]))|[a-z]Date$")
#: A spreadsheet's date that has lost its format is a count of days. These are in 1913 and 2064.
_SERIAL_DAYS = 5_000, 60_000


def is_yes(answer: Any) -> bool:
    """Tell whether a parameter says yes. As text, "false" and "no" would count as true."""
    return meaning(answer) in (1, "yes", "y")


def meaning(value: Any) -> Any:
    """Return what a name or label means, whether it came as text, a number or a boolean."""
    word = str(value).strip().casefold()
    try:
        return word if np.isnan(float(word)) else float(word)
    except ValueError:
        return {"true": 1, "false": 0}.get(word, word)


def unused(name: str, taken: Any) -> str:
    return unused(f"{name}_", taken) if name in taken else name


def is_numeric(values: pd.Series) -> bool:
    return pd.api.types.is_numeric_dtype(values)


def zero_one(values: pd.Series, chosen: Any, role: str, argument: str) -> tuple[pd.Series, str]:
    """Code two labels, in any letter case, as 1 and 0, and say which is which."""
    keys = {label: meaning(label) for label in values.dropna().unique().tolist()}
    levels = {key: label for label, key in reversed(keys.items())}
    shown = sorted(levels.values(), key=str)
    if len(levels) != 2:
        odd = [label for label in shown if isinstance(meaning(label), str)] if shown[5:] else []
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
    elif (one := meaning(chosen)) not in levels:
        raise ValueError(f"{argument}={chosen!r} is not among the values {shown} of the {role}.")
    (zero,) = levels.keys() - {one}
    coded = values.astype(object).map({label: key == one for label, key in keys.items()})
    names = (str(levels[key]).removesuffix(".0") for key in (one, zero))
    return coded.astype(float), " against ".join(names)


def unfit(
    values: pd.Series, is_label: bool, chosen: bool, arm: pd.Series, outcome: pd.Series
) -> str | None:
    """Return why a column cannot be a covariate, if it cannot.

    `is_label` says that it is categorical, and `chosen` that the user named it, in any list.
    """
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
    words = [str(level).removesuffix(".0" * is_numeric(values)) for level in levels.iloc[:1000]]
    # Most of the values decide, since a column of dates may also hold "unknown" or 99999999.
    if not is_label and 2 * sum(bool(_DATE.match(word)) for word in words) > len(words):
        return "a date; derive a number from it"
    if is_numeric(values) and not is_label:
        if not chosen and _DATE_NAME.search(name) and known.between(*_SERIAL_DAYS).all():
            return "a date; derive a number from it"
        return "an id" if is_id(known, chosen) else None
    if not chosen and has_id_name(known) and is_id(known, chosen):
        return "an id"
    odd = [word for word in words if not _PLAIN.fullmatch(word)]
    plain = known.iloc[:1000].astype("str").str.fullmatch(_PLAIN.pattern).mean() > 0.5
    # A few values such as "18-24" are labels. Many such as "70 kg" or "(1.5)" are measurements.
    measured = len(words) > 20 and 2 * sum(bool(_WITH_UNITS.fullmatch(w)) for w in words) > len(
        words
    )
    if odd and (plain or measured) and not is_label and values.dtype != "category":
        raise ValueError(
            f"The column {name!r} holds numbers, but also text such as {odd[0]!r}. Correct the "
            "file, or name that text in the parameter missing, or the column in categorical or "
            "exclude."
        )
    serial = len(levels) == len(known) and all(map(str.isdigit, words))
    if measured and not (odd or serial or is_label) and values.dtype != "category":
        raise ValueError(
            f"The column {name!r} holds numbers stored as text, such as {words[0]!r}. Store them "
            "as numbers or, if they are codes, name the column in categorical or exclude."
        )
    if too_many_levels(len(levels), len(values)):
        return "an id or free text"
    if len(levels) > MOST_CATEGORIES and not chosen:
        return f"it has {len(levels):,} categories; group them, or name it in categorical"
    folded = pd.Series(words).str.normalize("NFKC").str.casefold().str.rstrip(".")
    folded = folded.str.split().str.join(" ")
    spellings = pd.Series(words).groupby(folded).agg(list)
    twins = next((same for same in spellings if same[1:]), None)
    if twins and not is_label and not _answers(known):
        raise ValueError(
            f"The column {name!r} has values that are nearly the same: {twins}. Spell them alike "
            "or, if they do differ, name the column in the parameter categorical."
        )
    return None


def complete(values: pd.Series, is_label: bool) -> tuple[pd.Series, pd.Series | None, str]:
    """Return a covariate without gaps, an indicator of them if it needs one, and its kind."""
    gaps, known = values.isna(), values.dropna()
    if pd.api.types.is_list_like(known.iloc[0]):
        filled, how = values.map(lambda v: v if pd.api.types.is_list_like(v) else []), "codes"
    elif not is_label and (is_numeric(values) or _answers(known)):
        coded = values if is_numeric(values) else values.map(is_yes).astype(float).mask(gaps)
        filled = pd.Series(numbers(coded.to_frame(), values.name, "covariate", True), copy=False)
        how = "a number" if is_numeric(values) else "yes or no"
        filled = filled.fillna(filled.median()) if gaps.any() else filled
    else:
        filled = values.astype("str").astype("category")
        if gaps.any():
            absent = unused("(missing)", filled.cat.categories)
            filled = filled.cat.add_categories(absent).fillna(absent)
        how = f"{len(filled.cat.categories)} categories"
        return filled, None, how + ", one of them for missing" * bool(gaps.any())
    return (
        (filled, gaps, f"{how}, with an indicator of missing")
        if gaps.any()
        else (filled, None, how)
    )


def _answers(known: pd.Series) -> bool:
    keys = {meaning(word) for word in known.unique()}
    return keys <= {"yes", "no", 0, 1} or keys == {"y", "n"}
