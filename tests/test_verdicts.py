"""The replication report: its rules, and what may fill its rows."""

import numpy as np
import pandas as pd
import pytest

import deepmatch_lite as dm
from conftest import ROOT
from deepmatch_lite.studies import verdicts

RESULTS = ROOT / "data/results"


def test_the_exported_report_is_current(tmp_path):
    assert verdicts.export(tmp_path).read_text() == (RESULTS / "replication_report.csv").read_text()


def test_a_simulated_result_never_judges_a_claim_about_the_nis():
    rows = dm.studies.replication_report().query("source in ('Paper 2.3', 'Paper 3.2')")
    assert (
        len(rows) == 17
        and set(rows["verdict"]) == {verdicts.LICENSED}
        and rows["ours"].isna().all()
    )
    for name in ("clinical", "nhds"):
        with pytest.raises(ValueError, match="Only results from licensed records"):
            dm.studies.replication_report(pd.read_csv(RESULTS / f"{name}.csv"))


def test_licensed_results_fill_in_every_row():
    table = pd.read_csv(RESULTS / "clinical.csv").assign(source="licensed")
    years = [
        ["CAROTID", "published", 0, "licensed", "years", str(y), "year", y]
        for y in (2012, 2013, 2014)
    ]
    table = pd.concat([table, pd.DataFrame(years, columns=table.columns)])
    short = (
        dm.studies.replication_report(table.iloc[:-1]).set_index("claim").loc["DVT: control stays"]
    )
    assert (
        short["verdict"] == verdicts.LICENSED and short["ours"] > 0 and "not all" in short["data"]
    )
    claims = dm.studies.replication_report(table).set_index("claim")
    assert verdicts.LICENSED not in set(claims["verdict"])
    assert claims.loc["Carotid: control stays", "verdict"] == verdicts.REPRODUCED
    assert claims.loc["Stays of 2012 to 2014", "verdict"] == verdicts.NOT_REPRODUCED
    partial = dm.studies.replication_report(table[table["study"] == "CAROTID"]).set_index("claim")
    assert partial.loc["DVT: treated stays", "verdict"] == verdicts.LICENSED


@pytest.mark.parametrize(
    ("rule", "theirs", "passing", "failing"),
    [
        ("gain", 62, (40, 10, 70), (40, -5, 85)),
        ("gain", 62, (120, 100, 140), (130, 110, 150)),
        ("tie", 2.4, (5, 1, 9), (5, 3, 7)),
        ("trend", -1, (-2, -3, -1), (2, 1, 3)),
        ("count", 3678, (3700, np.nan, np.nan), (3750, np.nan, np.nan)),
        ("estimate", 0.89, (1, 0.8, 1.2), (1.1, 0.9, 1.3)),
        ("unbiased", 0, (-1, -2, 0), (-3, -4, -2)),
        ("biased", 0, (9, 8, 10), (1, -1, 3)),
        ("spread", 0.67, (0.1, np.nan, np.nan), (0.01, np.nan, np.nan)),
    ],
)
def test_each_rule_can_pass_and_fail(rule, theirs, passing, failing):
    judge = verdicts.VERDICT_RULES[rule][1]
    assert judge(theirs, *passing) and not judge(theirs, *failing)
