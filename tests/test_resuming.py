"""A long run reuses earlier work only if that work had the same settings and data."""

import json

import numpy as np
import pandas as pd
import pytest

import deepmatch_lite as dm
from conftest import ROOT
from deepmatch_lite.studies import replicate
from deepmatch_lite.studies.clinical import licensed, runs
from deepmatch_lite.studies.encoders import keep, trained

TABLE = pd.DataFrame(
    {"codes": [["a"], ["b", "c"], ["c"]] * 4, "age": np.arange(12) % 5, "sex": ["f", "m"] * 6}
)
COST = {"seconds": 1234.0, "epochs": 1, "on_gpu": 1.0}


def quick(**settings):
    return dm.Autoencoder(**{"latent": 2, "hidden": 4, "epochs": 1} | settings)


@pytest.fixture
def cache(tmp_path):
    keep(quick().fit(TABLE), TABLE, tmp_path, COST)
    return tmp_path


def test_the_same_settings_and_data_reuse_an_encoder(cache):
    encoder, cost = trained(
        quick(device="cpu", progress=False), TABLE.astype({"age": float}), cache
    )
    assert cost == COST and encoder.device == "cpu"
    assert np.array_equal(encoder.transform(TABLE), quick().fit_transform(TABLE))


@pytest.mark.parametrize(
    ("settings", "inputs"),
    [
        *[(s, TABLE) for s in ({"seed": 1}, {"epochs": 2}, {"loss": "columns"}, {"noise": 0.1})],
        *[({}, TABLE.assign(**{name: np.roll(TABLE[name], 1)})) for name in TABLE],
        ({}, TABLE.iloc[:-1]),
        ({}, TABLE.rename(columns={"age": "stay"})),
    ],
)
def test_other_settings_or_data_train_their_own(cache, settings, inputs):
    encoder, cost = trained(quick(**settings), inputs, cache)
    assert np.array_equal(encoder.transform(inputs), quick(**settings).fit_transform(inputs))
    assert cost != COST and trained(quick(**settings), inputs, cache)[1] == cost
    assert trained(quick(), TABLE, cache)[1] == COST


@pytest.mark.parametrize("suffix", ["npz", "json"])
def test_a_damaged_entry_is_trained_again(cache, suffix):
    next(cache.glob(f"*.{suffix}")).write_text("{")
    cost = trained(quick(), TABLE, cache)[1]
    assert cost != COST and trained(quick(), TABLE, cache)[1] == cost


def test_the_benchmark_scores_the_same_from_the_cache(tmp_path):
    study = dm.studies.Synthetic(rows=400, informative=6, redundant=6, noise=4, controls=0.8)
    first, second = (dm.studies.benchmark(study, ["latent"], cache=tmp_path) for _ in range(2))
    assert first.drop(columns="seconds").equals(second.drop(columns="seconds"))


def test_a_table_is_not_resumed_with_other_repeats(tmp_path, monkeypatch, capsys):
    def run(seeds, *options):
        def tables(repeats=None, *_):
            cells = [{"seed": seed} for seed in seeds]
            return {"small": (lambda seed: pd.DataFrame({"repeats": [repeats]}), cells)}

        monkeypatch.setattr(replicate, "tables", tables)
        replicate.main(["--out", str(tmp_path), "--jobs", "1", *options])

    run([0], "--repeats", "5")
    for seeds, options in (([0, 1], ["--repeats", "9"]), ([0, 1], []), ([0], ["--repeats", "9"])):
        with pytest.raises(SystemExit):
            run(seeds, *options)
        assert "was made by make replicate ARGS='small --repeats 5'" in capsys.readouterr().err
    run([0, 1], "--repeats", "5")
    assert pd.read_csv(tmp_path / "small.csv")["repeats"].tolist() == [5, 5]


def test_the_recorded_tables_can_be_resumed():
    for name in replicate.tables():
        note = json.loads((ROOT / f"data/results/{name}.json").read_text())
        assert note["command"] == f"make replicate ARGS='{name}'"


def test_a_licensed_table_has_one_number_of_draws(tmp_path, monkeypatch):
    calls, store = [], ROOT / "tests/store_format_1"

    def study_cell(study, version, seed, draws, **_):
        calls.append((study, version))
        return pd.DataFrame({"draws": [draws if (study, version) in runs.DRAWS else 0]})

    monkeypatch.setenv("DEEPMATCH_PRIVATE", str(tmp_path))
    monkeypatch.setattr(licensed, "study_cell", study_cell)
    licensed.licensed_table(store, runs.CELLS[:1], draws=500)
    assert set(licensed.licensed_table(store)["draws"]) == {0, 500}
    calls.clear()
    table = licensed.licensed_table(store, draws=2)
    assert set(table["draws"]) == {0, 2} and len(table) == len(runs.CELLS)
    assert set(calls) == set(runs.DRAWS)
    assert "(HCUP). 2012, 2013. Agency" in (tmp_path / "citation.txt").read_text()
