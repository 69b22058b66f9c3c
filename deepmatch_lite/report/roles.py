"""A reader's table, with a role for each of its columns."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from ..core.checks import check_roles, check_table, column, numbers
from ..core.identifiers import has_id_name, is_id
from ..inference.design import Design, Sample
from .columns import complete, is_numeric, meaning, unfit, unused, zero_one
from .parameters import as_list


@dataclass(frozen=True, eq=False)
class PreparedTable:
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
) -> PreparedTable:
    """Give each column its role, code the treatment and outcome, and fill gaps in covariates.

    Names and labels may be as papermill passes them: ``1`` finds the column ``"1"``, and
    ``"age,sex"`` is a list.

    Parameters
    ----------
    covariates, exclude
        The columns to adjust for, by default all that have no other role, less those in `exclude`.
        An id, a date or free text is left out. A column that you name is refused only if it is a
        date, or if most rows have a value of their own.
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
    data[treatment], coding = zero_one(arms, treated, "treatment", "treated")
    uses[treatment] = f"treatment: {coding}"
    values = table[outcome]
    binary = event is not None or not is_numeric(values) or values.nunique() <= 2
    if binary:
        data[outcome], coding = zero_one(values, event, "outcome", "event")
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
            chosen = name in asked or name in labels
            is_label = name in labels or _names_groups(values, chosen)
            reason = unfit(values, is_label, chosen, data[treatment], data[outcome])
            if reason and asked and reason != "it does not vary":
                raise ValueError(f"The covariate {name!r} cannot be adjusted for: {reason}.")
            if reason:
                uses[name] = f"left out: {reason}"
                continue
            filled, gaps, how = complete(values, is_label)
            uses[name] = f"adjusted for: {how}" + (f"; {uses[name]}" if name in uses else "")
            # A design column stays as it was, so that a gap in it is still refused.
            added = {unused(name, data) if name in data else name: filled}
            if gaps is not None:
                added[unused(f"{name} (missing)", [*table, *data])] = gaps
            data |= added
            adjusted += added
    if not adjusted:
        raise ValueError(f"No column is left to adjust for: {uses}.")
    ready, design = pd.DataFrame(data, copy=False), Design(**survey) if survey else None
    Sample.read(ready, design)
    columns = pd.DataFrame({"Use": pd.Series(uses), "Missing": table.isna().sum()}).loc[list(table)]
    return PreparedTable(table, ready, treatment, outcome, adjusted, design, columns, binary)


def _names_groups(values: pd.Series, chosen: bool) -> bool:
    """Tell whether numbers are labels because, like a hospital's id, they name groups."""
    known = values.dropna()
    named = is_numeric(known) and has_id_name(known) and known.nunique() > 2
    return named and not is_id(known, chosen)


def _find(table: pd.DataFrame, name: Any, role: str) -> str:
    if name is None:
        raise ValueError(f"Name the {role}: one of {list(table)}.")
    alike = [known for known in table if meaning(known) == meaning(name)]
    found = alike[0] if len(alike) == 1 else str(name)
    column(table, found, role, allow_missing=True)
    return found


def _find_all(table: pd.DataFrame, names: Any, role: str) -> list[str]:
    whole = names is not None and str(names) in table
    return [_find(table, name, role) for name in ([names] if whole else as_list(names))]
