"""The recorded ACIC table, against the competition's own entrants."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from conftest import ROOT, shared_folder
from deepmatch_lite.studies import acic, replicate
from deepmatch_lite.studies.recording import run_cell

KEYS = ["year", "number", "method"]


@pytest.fixture
def table():
    return pd.read_csv(ROOT / "data/results/acic.csv")


@pytest.fixture
def files(monkeypatch):
    folder = shared_folder("data/acic")
    monkeypatch.setenv("DEEPMATCH_DATA", str(folder.parent))
    return folder


def test_the_table_holds_every_cell(table):
    assert table[KEYS].to_dict("records") == replicate.tables()["acic"][1]


def test_balanced_matching_has_at_most_half_the_error_of_stata_s_score_matching(table, files):
    sets = pd.read_csv(files / "2016_sets.csv", index_col="set").query("use == 'report'")
    entrants = pd.read_csv(files / "2016_entrants.csv", index_col="set")
    ours = table.query("year == 2016 and method == 'balanced matching'").set_index("number")
    theirs = entrants.query("method == 'teffects_psmatch'").loc[sets.index]
    assert ours.index.tolist() == sets.index.tolist()
    errors = [
        ((rows["estimate"] - sets["truth"]) / sets["sd_y"]).dropna() for rows in (ours, theirs)
    ]
    assert ours["error"].to_numpy() == approx(errors[0].to_numpy(), abs=1e-4)
    assert np.mean(errors[0] ** 2) ** 0.5 <= np.mean(errors[1] ** 2) ** 0.5 / 2


@pytest.mark.parametrize("method", list(acic.METHODS))
@pytest.mark.parametrize("number", [100, 250])
def test_a_recorded_cell_can_be_recomputed(table, files, number, method):
    ours = run_cell(acic.acic_cell, {"year": 2016, "number": number, "method": method}).iloc[0]
    stored = table.set_index(KEYS).loc[2016, number, method]
    # Another processor's rounding changes some pairs, and so the estimate, within its noise.
    assert ours["error"] == approx(stored["error"], abs=stored["width"] / 4)
    assert ours["width"] == approx(stored["width"], rel=0.1)


def test_missing_files_are_named(tmp_path, monkeypatch):
    monkeypatch.setenv("DEEPMATCH_DATA", str(tmp_path))
    with pytest.raises(ValueError, match="2016_sets.csv is missing"):
        acic.acic_cell(2016, 100, "balanced matching")
