"""The pipeline of the three clinical studies, on simulated stays."""

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx
from scipy import stats

import deepmatch_lite as dm
from conftest import ROOT, shared_folder
from deepmatch_lite.core.encoding import encode
from deepmatch_lite.studies import (
    CAROTID,
    DESIGN,
    DVT,
    STROKE,
    Findings,
    replicate,
)
from deepmatch_lite.studies.clinical import published, runs
from deepmatch_lite.studies.recording import run_cell

RESULTS = ROOT / "data/results"
QUICK = ["crude", "random", "expert PSM", "curated PSM", "covariate neighbours"]


def recorded(study, version):
    rows = pd.read_csv(RESULTS / "clinical.csv")
    return Findings.from_tidy(rows[rows["study"].eq(study) & rows["version"].eq(version)])


@pytest.fixture(scope="module")
def strokes():
    return dm.nis.simulate(9000, 3, STROKE, risk_ratio=2)


def test_the_tables_agree_with_plain_arithmetic(strokes):
    encoder = STROKE.encoder("published", epochs=1, progress=False)
    found = dm.studies.analyse(STROKE, strokes, "published", encoder=encoder, draws=2)
    cohort = STROKE.cohort(strokes, "published")
    counts = pd.crosstab(cohort["treated"], cohort["died"]).to_numpy()
    crude = stats.contingency.relative_risk(
        counts[1, 1], counts[1].sum(), counts[0, 1], counts[0].sum()
    )
    assert found["effects"].loc["crude", ["estimate", "ci_low", "ci_high"]].tolist() == approx(
        [crude.relative_risk, *crude.confidence_interval()], rel=1e-3
    )
    assert found["sizes"].loc["treated"].tolist() == [counts[1].sum(), counts[1, 1], 0]
    ages = cohort.groupby("treated")["AGE"].agg(["mean", "std"])
    assert found["smd"].loc["AGE", "crude"] == approx(
        ages["mean"].diff()[True] / ages["std"][True], abs=1e-4
    )
    assert found["effects"]["estimate"].notna().all() and found["effects"].loc[
        "truth", "estimate"
    ] == approx(2, abs=0.03)
    # Features that are the exposure under another name are in no table.
    assert not {"atrial_fibrillation", "arrhythmia"} & set(found["passed"].index)
    everything = found["sweep"].loc[f"PSM, {len(found['passed'])}", "estimate"]
    assert everything == approx(found["effects"].loc["curated PSM", "estimate"], rel=0.15)

    again = Findings.from_tidy(found.tidy())
    for name, table in found.tables.items():
        pd.testing.assert_frame_equal(
            again[name], table.astype(float), check_names=False, check_index_type=False
        )
    assert not hasattr(encoder, "network_") and "Simulated" in repr(found)


def test_the_methods_never_see_the_potential_outcomes(strokes):
    stays = strokes.select("true", [])
    hidden = [name for name in stays.column_names if name.startswith(("risk_", "died_"))]
    blind = dm.nis.Records(stays.drop_columns(hidden), "adults", "public")
    one, other = (
        dm.studies.analyse(STROKE, source, methods=[*QUICK, "TMLE"])["effects"]
        for source in (strokes, blind)
    )
    assert len(hidden) == 4 and other["estimate"].tolist() == approx(
        one["estimate"].drop("truth").tolist()
    )


def test_a_cohort_is_a_survey_domain():
    records = dm.nis.simulate(150_000, 1)
    cohort, everyone = (study.cohort(records) for study in (STROKE, dm.studies.EVERYONE))
    assert cohort["hospital"].nunique() < 0.7 * everyone["hospital"].nunique()
    everyone = everyone.assign(treated=cohort["treated"], inside=everyone.index.isin(cohort.index))
    options = {"outcome_model": "treated + AGE", "estimand": "att"}
    designs = {
        "filtered": (cohort, DESIGN),
        "whole": (
            everyone,
            dm.Design("weight", "hospital", "stratum", "inside", sampled="hospitals_sampled"),
        ),
        "ignoring the rest": (cohort, dm.Design("weight", "hospital", "stratum")),
    }
    se = {
        k: dm.gcomp(d, "died", "treated", ["AGE"], design=s, **options).effect().se
        for k, (d, s) in designs.items()
    }
    assert se["filtered"] == approx(se["whole"], rel=1e-9) != se["ignoring the rest"]


def test_absent_clusters_count_as_in_a_marked_domain():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"cluster": np.repeat(np.arange(30), 8), "y": rng.normal(size=240), "x": 0.0}
    )
    data = data.assign(
        stratum=data["cluster"] % 3, a=rng.integers(2, size=240), inside=data["cluster"] < 13, n=10
    )

    def se(table, **design):
        design = dm.Design(cluster="cluster", strata="stratum", **design)
        return dm.gcomp(table, "y", "a", ["x"], outcome_model="a", design=design).effect().se

    assert se(data[data["inside"]], sampled="n") == approx(se(data, domain="inside"))
    with pytest.raises(ValueError, match="no less than the clusters"):
        se(data.assign(n=9), sampled="n")
    with pytest.raises(ValueError, match="needs both"):
        dm.Design(sampled="n")


def test_a_hidden_confounder_biases_the_estimate_and_trips_the_negative_control():
    for hidden in (0, 0.8):
        studies = (dm.nis.simulate(60_000, seed, CAROTID, 1.5, hidden) for seed in (5, 6))
        found = [dm.studies.analyse(CAROTID, each, methods=["curated PSM"]) for each in studies]
        for table, truth in {"effects": 1.5, "weekend": 1}.items():
            limits = np.log(
                [each[table].loc["curated PSM", ["ci_low", "ci_high"]] for each in found]
            )
            margin = np.linalg.norm(np.diff(limits)) / 4  # of the 95% interval of the two pooled
            low, high = np.exp(limits.mean() + np.array([-margin, margin]))
            assert low > truth if hidden else low < truth < high


def test_the_principal_rule_has_the_authors_size_and_mortality():
    cohort = STROKE.cohort(runs.at_paper_size("STROKE", 1).sample(200_000), "principal")
    cases = cohort[cohort["treated"]]
    assert len(cases) / len(cohort) == approx(3060 / 554_586, rel=0.1)
    assert (
        cases["died"].mean() == approx(127 / 3060, abs=0.018) and cases["atrial_fibrillation"].all()
    )


def test_the_papers_loss_is_the_sum_of_each_columns_mean():
    table = pd.DataFrame(
        {
            "age": np.arange(40.0) % 7,
            "sex": ["f", "m"] * 20,
            "codes": [["a", "b"], ["c"], [], ["d", "e"]] * 10,
        }
    )
    encoder = dm.Autoencoder(3, 8, epochs=1, loss="columns").fit(table)
    network = encoder.network_.eval()
    (batch,) = encoder._rows(encode(table, encoder.covariates_)).batches(np.arange(40), 40)

    def plain():
        hidden = network.decoder(network.encode(batch))
        logits = hidden @ network.head_weight.T + network.head_bias
        targets, bce = torch.from_numpy(batch.indicators.toarray()), torch.nn.BCEWithLogitsLoss()
        age = torch.nn.MSELoss()(
            hidden @ network.numeric_weight.T + network.numeric_bias, batch.numeric
        )
        return age + bce(logits[:, :2], targets[:, :2]) + bce(logits[:, 2:], targets[:, 2:])

    ours, theirs = network.loss(batch, batch, torch.tensor([1 / 2] * 2 + [1 / 5] * 5)), plain()
    assert ours.item() == approx(theirs.item(), rel=1e-5)
    assert encoder.history_["validation_loss"].iloc[-1] == approx(ours.item(), rel=0.5)
    for one, other in zip(
        *(torch.autograd.grad(loss, network.parameters()) for loss in (ours, theirs)), strict=True
    ):
        assert one.numpy() == approx(other.numpy(), abs=1e-5)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"version": "principal"}, "version must"),
        ({"methods": ["PSM"]}, "methods must"),
        ({"draws": -1}, "draws"),
    ],
)
def test_bad_arguments(strokes, options, cause):
    with pytest.raises(ValueError, match=cause):
        dm.studies.analyse(DVT, strokes, **options)
    with pytest.raises(ValueError, match="records must come from"):
        dm.studies.analyse(DVT, pd.DataFrame())


def test_the_record_has_the_papers_sizes_and_can_be_recomputed():
    for study, version in published.AS_IN_PAPER.items():
        assert recorded(study, version)["sizes"]["stays"].sum() == sum(published.COHORTS[study])
    assert all(
        recorded(c["study"], c["version"])["run"].loc["peak_gb", "value"] < 8 for c in runs.CELLS
    )
    methods = ["crude", "expert PSM", "TMLE"]
    again = dm.studies.analyse(CAROTID, runs.at_paper_size("CAROTID", 0), methods=methods)[
        "effects"
    ]
    stored = recorded("CAROTID", "corrected")["effects"].loc[again.index]
    assert again["estimate"].tolist() == approx(stored["estimate"].tolist(), rel=0.02)


def test_recorded_intervals_cover_the_true_risk_ratio():
    table, (job, cells) = (
        pd.read_csv(RESULTS / "clinical_coverage.csv"),
        replicate.tables()["clinical_coverage"],
    )
    assert set(table["seed"]) == {cell["seed"] for cell in cells} and len(cells) >= 200
    covered = (
        table["truth"].between(table["ci_low"], table["ci_high"]).groupby(table["method"]).mean()
    )
    assert covered[["balanced", "TMLE"]].tolist() == approx(
        [0.95] * 2, abs=1.96 * np.sqrt(0.95 * 0.05 / len(cells))
    )
    ours, stored = run_cell(job, cells[1]), table[table["seed"] == cells[1]["seed"]]
    assert ours["estimate"][[0, 2]].tolist() == approx(
        stored["estimate"].iloc[[0, 2]].tolist(), rel=0.02
    )


def test_the_published_counts_are_the_authors():
    table = pd.read_csv(shared_folder("data") / "published_marginals.csv")
    for key, name in {
        "DVT": "dvt_intervention",
        "CAROTID": "cas_cea",
        "STROKE": "stroke_af",
    }.items():
        dead = table[table["study"].eq(name) & table["variable"].eq("DIED") & table["level"].eq(1)]
        assert dead["count"].tolist() == [*published.DEATHS[key], *published.PAIRS[key][1:]]
        assert dead["n_arm"].tolist() == [*published.COHORTS[key], *published.PAIRS[key][:1] * 2]


def test_no_event_of_the_stay_passes_for_a_baseline_condition(strokes):
    stays = strokes.select("true", [])
    events = ["4275", "42741", "3481", "3485", "2866", "51884", "42821", "V4588", "34290", "7843"]
    assert dm.nis.code_table().loc[events[:7], "chronic"].all()
    codes = [
        [*dx, *events] if died else dx
        for dx, died in zip(*(stays[k].to_pylist() for k in ("DX", "DIED")), strict=True)
    ]
    marked = stays.set_column(stays.column_names.index("DX"), "DX", [codes])
    cohort = STROKE.cohort(dm.nis.Records(marked, "paper", "simulated"))
    pd.testing.assert_frame_equal(cohort, STROKE.cohort(strokes))
