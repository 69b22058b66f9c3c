"""Hospital stays that are read only when asked for, after a study's exclusions."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import duckdb
import pandas as pd
import pyarrow as pa

from ..core.checks import check_choice, check_count
from ..core.display import Summarised
from .delivery import file_literal, first_line
from .disclosure import SMALL_COUNT, Disclosure, citation, is_small
from .manifest import stored_files


def _known(fields: str) -> dict[str, str]:
    return {f"{field} missing": f"{field} NOTNULL" for field in fields.split()}


#: For each set of rules, the reasons for exclusion in order, each with what a stay must satisfy.
EXCLUSIONS = {
    "paper": {"age under 18 or missing": "AGE >= 18"}
    | _known("FEMALE ZIPINC_QRTL TRAN_IN ELECTIVE AMONTH AWEEKEND PL_NCHS"),
    "authors": {"from 2015": "YEAR <= 2014", "age under 19 or missing": "AGE >= 19"}
    | _known("ELECTIVE FEMALE TRAN_IN ZIPINC_QRTL HCUP_ED"),
    "adults": {"age under 18 or missing": "AGE >= 18"} | _known("FEMALE"),
}

#: How a figure or table names each source of records.
SOURCES = {
    "simulated": "Simulated stays, not the NIS",
    "licensed": "Licensed NIS records",
    "public": "Real stays: NHDS 2010",
}


def load(store: str | Path, rules: str = "paper") -> "Records":
    """Open a store that `convert` made, after checking that its files are undamaged.

    Parameters
    ----------
    rules
        The exclusions: those of the ``"paper"``'s text, or of its ``"authors"``' code, which are
        the ones behind its counts.

    Examples
    --------
    `convert` shows it at work. It opens nothing else:

    >>> dm.nis.load("no_store")  # doctest: +ELLIPSIS
    Traceback (most recent call last):
    ValueError: ...no_store is not an NIS store; make one with dm.nis.convert.
    """
    return Records(tuple(stored_files(Path(store).resolve())), "paper", "licensed").under(rules)


@dataclass(frozen=True, eq=False, repr=False)
class Records(Summarised):
    """The stays that pass a set of exclusions. ``len(records)`` counts them.

    A study's `cohort` reads the ones that it needs.

    Attributes
    ----------
    source : str
        ``"licensed"`` from `load`, ``"simulated"`` from `simulate`, or ``"public"`` from
        `read_nhds`.

    Examples
    --------
    >>> dm.nis.simulate(1000).flow()["remaining"].iloc[[0, -1]].tolist()
    [1040, 1000]
    """

    _stays: tuple[Path, ...] | pa.Table
    rules: str
    source: str

    @property
    def simulated(self) -> bool:
        """Whether the stays come from `simulate`."""
        return self.source == "simulated"

    @property
    def disclosure(self) -> Disclosure:
        """The rules for publishing figures about these stays.

        :meta private:
        """
        return Disclosure(self.source == "licensed")

    @cached_property
    def years(self) -> list[int]:
        """The years that the records hold, before any exclusion."""
        return sorted(map(int, self._remaining.index.unique("YEAR").dropna()))

    def under(self, rules: str) -> "Records":
        """Return the stays under the ``"paper"``'s or the ``"authors"``' exclusions.

        NHDS lacks most of the fields that those ask for, and always keeps its adults.
        """
        check_choice("rules", rules, ["paper", "authors"])
        return self if self.source == "public" else replace(self, rules=rules)

    def __len__(self) -> int:
        return int(self._remaining.iloc[:, -1].sum())

    def flow(self) -> pd.DataFrame:
        """Return how many stays each rule excluded, and how many remained.

        The table is safe to publish. A rule that excluded 1 to 10 stays shares a row with its
        neighbours, so that no such count is shown or follows by subtraction, here or from the
        table of the other rules. So does a rule that excluded the licensed stays of one hospital.
        """
        counts, reasons = self._remaining.sum().tolist(), ["all stays", *EXCLUSIONS[self.rules]]
        published = self.under("paper").flow()["remaining"] if self.rules == "authors" else []
        shown = self.disclosure.flow_steps(self._remaining, published)
        rows = {
            "; ".join(reasons[last + 1 : step + 1]): (
                counts[last] - counts[step] if last >= 0 else None,
                counts[step],
            )
            for last, step in zip([-1, *shown], shown, strict=False)
        }
        return pd.DataFrame.from_dict(rows, "index", columns=["excluded", "remaining"]).astype(
            "Int64"
        )

    def potential_outcomes(self) -> pd.DataFrame:
        """Return simulated stays' risks and deaths with and without the exposure.

        The table is indexed like a cohort, which never holds these columns.
        """
        if not self.simulated:
            raise ValueError("Only simulated stays have both potential outcomes.")
        query = "SELECT YEAR, KEY_NIS, COLUMNS('^(risk|died)_') FROM stays ORDER BY YEAR, KEY_NIS"
        return self._query(query, []).to_pandas().set_index(["YEAR", "KEY_NIS"])

    def select(self, condition: str, values: list[Any]) -> pa.Table:
        """Return the stays that meet a SQL condition, whose ``?`` marks take the `values`.

        :meta private:
        """
        kept = " AND ".join([*EXCLUSIONS[self.rules].values(), f"({condition})"])
        return self._query(f"SELECT * FROM stays WHERE {kept} ORDER BY YEAR, KEY_NIS", values)

    def sample(self, n: int, seed: int = 0) -> "Records":
        """Return `n` of the stays, or all if they are fewer, drawn at random and held in memory.

        A seed gives the same stays within one version of DuckDB.
        """
        check_count("n", n)
        kept, order = (
            " AND ".join(EXCLUSIONS[self.rules].values()),
            "hash(YEAR, KEY_NIS, ?::BIGINT)",
        )
        query = f"SELECT * FROM stays WHERE {kept} ORDER BY {order} LIMIT {n}"
        return replace(self, _stays=self._query(query, [seed]))

    def hospitals(self) -> pd.Series:
        """Return how many hospitals each year's strata have, before any exclusion.

        :meta private:
        """
        query = "SELECT YEAR, NIS_STRATUM, count(*) AS n FROM ({}) GROUP BY ALL"
        counts = self._query(
            query.format("SELECT DISTINCT YEAR, NIS_STRATUM, HOSP_NIS FROM stays"), []
        )
        return counts.to_pandas().set_index(["YEAR", "NIS_STRATUM"])["n"]

    @cached_property
    def _remaining(self) -> pd.DataFrame:
        """The stays of each year and hospital that are left after each rule."""
        rules = ["true", *EXCLUSIONS[self.rules].values()]
        counts = [
            f"count(*) FILTER ({' AND '.join(rules[: k + 1])}) AS n{k}" for k in range(len(rules))
        ]
        query = f"SELECT YEAR, HOSP_NIS, {', '.join(counts)} FROM stays GROUP BY ALL"
        return self._query(query, []).to_pandas().set_index(["YEAR", "HOSP_NIS"])

    def _query(self, query: str, values: list[Any]) -> pa.Table:
        # With no temporary folder, DuckDB cannot leave records on disk if the process is killed.
        with duckdb.connect(config={"temp_directory": ""}) as sql:
            sql.execute("SET enable_progress_bar = false")
            if isinstance(self._stays, pa.Table):
                sql.register("stays", self._stays)
                return pa.table(sql.sql(query, params=values))
            files = ", ".join(map(file_literal, self._stays))
            table = f"read_parquet([{files}], hive_partitioning = false)"
            try:
                sql.execute(f"CREATE VIEW stays AS FROM {table}")
                return pa.table(sql.sql(query, params=values))
            except (duckdb.Error, OSError) as error:
                store = self._stays[0].parent
                raise ValueError(f"Could not read the store {store}: {first_line(error)}") from None

    def _summary(self) -> tuple[str, dict[str, str], tuple[str, ...]]:
        stays = f"under {SMALL_COUNT + 1}" if is_small(len(self)) else f"{len(self):,}"
        notes = (f"Cite as: {citation(self.years)}",) if self.source == "licensed" else ()
        return SOURCES[self.source], {"Rules": self.rules, "Stays": stays}, notes
