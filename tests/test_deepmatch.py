"""The three variants of latent-space matching."""

import numpy as np
import pandas as pd
import pytest
from helpers import COVARIATES, check_match, cohort, same_pairs, with_codes
from pytest import approx
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression

import deepmatch_lite as dm
from deepmatch_lite.matching.as_published import claim_in_rounds

variants = pytest.mark.parametrize("variant", ["balanced", "nearest", "paper"])


def coordinates(data):
    return data[["x", "z", "smoker"]].to_numpy(float)


def deepmatch(data, covariates=COVARIATES, **options):
    options.setdefault("encoder", coordinates(data))
    return check_match(dm.deepmatch(data, "a", covariates, **options), options.get("exact", ()))


@variants
@pytest.mark.parametrize("intercept", [-2, 0, 1])
@pytest.mark.parametrize("exact", [[], ["region", "smoker"]])
def test_invariants_and_distances(variant, intercept, exact):
    data = cohort(500, 1, intercept)
    pairs, points = deepmatch(data, variant=variant, exact=exact).pairs, coordinates(data)
    gaps = points[pairs["treated"]] - points[pairs["control"]]
    assert pairs["distance"].to_numpy() == approx(np.linalg.norm(gaps, axis=1))


@variants
def test_outcomes_and_row_order_change_nothing(variant):
    data = cohort()
    shuffled = data.sort_values("y").assign(y=np.nan)
    assert same_pairs(deepmatch(data, variant=variant), deepmatch(shuffled, variant=variant))


def test_nearest_is_closest_first_euclidean_matching():
    data = cohort()
    assert same_pairs(
        deepmatch(data, variant="nearest"),
        dm.match(data, "a", distance=coordinates(data), order="closest"),
    )


def test_rounds_by_hand():
    neighbours = np.array([[0, 1, 2], [0, 2, 1], [1, 0, 3], [0, 1, 2]])
    distances = np.array([[2, 3, 4], [1, 5, 6], [9, 9, 9], [3, 3, 5]])
    # Unit 2 keeps control 1, which units 0 and 3 are closer to but ask for a round later.
    assert claim_in_rounds(neighbours, distances).tolist() == [2, 0, 1, -1]


def test_the_paper_gives_up_after_64_neighbours():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": np.arange(1000) < 100, "x": rng.normal(size=1000)})
    points = np.where(data[["a"]], 0, rng.normal(size=(1000, 3)))
    m = dm.deepmatch(data, "a", ["x"], variant="paper", encoder=points)
    assert m.unmatched["reason"].tolist() == ["its 64 neighbours were taken"] * 36


def test_the_paper_matches_from_the_smaller_arm_and_says_so():
    assert "the controls" in repr(deepmatch(cohort(intercept=1), variant="paper"))


@pytest.mark.parametrize("answer", [[0], list(range(64))], ids=["too few", "wrong"])
def test_a_broken_annoy_is_caught(monkeypatch, answer):
    import annoy

    class Broken(annoy.AnnoyIndex):
        def get_nns_by_vector(self, *args, **kwargs):
            return answer, [0.0] * len(answer)

    monkeypatch.setattr(annoy, "AnnoyIndex", Broken)
    with pytest.raises(RuntimeError, match="too few or wrong neighbours"):
        deepmatch(cohort(3000), variant="paper")


def test_encoders_fitted_or_not():
    data, unfitted = cohort(), dm.Autoencoder(epochs=2)
    m = deepmatch(data, encoder=unfitted)
    assert not hasattr(unfitted, "network_") and list(m.encoder.feature_names_in_) == COVARIATES
    assert same_pairs(m, deepmatch(data, encoder=m.encoder))
    assert same_pairs(m, deepmatch(data[::-1], encoder=unfitted))
    assert same_pairs(m, deepmatch(data, encoder=m.encoder.transform(data)))
    assert deepmatch(data, ["x", "z"], encoder=PCA(1)).encoder.n_components_ == 1


def test_an_encoder_that_saw_the_outcome_is_refused():
    data = cohort()
    leaky = dm.Autoencoder(epochs=1).fit(data[[*COVARIATES, "y"]])
    with pytest.raises(ValueError, match=r"differ in \['y'\]"):
        deepmatch(data, encoder=leaky)


@pytest.mark.parametrize("kind", ["ordinal", "categorical"])
def test_balanced_beats_psm_and_nearest_pairs(kind):
    study = dm.studies.Synthetic(
        kind, 8, rows=12_000, informative=15, redundant=30, noise=15, seed=77
    )
    roles, card = (study.data, "treated", study.features), dm.studies.Scorecard(study)
    points = PCA(20, random_state=0).fit_transform(study.values)
    balanced, nearest = (
        dm.deepmatch(*roles, encoder=points, variant=v) for v in ("balanced", "nearest")
    )
    ours, *rivals = (
        card.of_pairs(m.pairs["treated"], m.pairs["control"])
        for m in (
            balanced,
            nearest,
            dm.match(*roles, model=LogisticRegression(solver="newton-cholesky")),
        )
    )
    assert ours["kept"] == 1 and ours["matched"] == 60
    for rival in rivals:
        assert ours["bias_linear"] < rival["bias_linear"] / 2
        assert ours["bias_quadratic"] < rival["bias_quadratic"] / (2 if kind == "ordinal" else 1)
        assert ours["bias_other"] < rival["bias_other"]


def test_balanced_on_code_lists():
    data = with_codes(cohort(6000, intercept=-3))
    before = deepmatch(data, ["x", "codes"], variant="nearest").balance()["smd_after"]
    after = deepmatch(data, ["x", "codes"]).balance()["smd_after"]
    assert abs(before["codes"]) > 0.25 and after.abs().max() < 0.1


@pytest.mark.parametrize(
    ("table", "treatment", "first"), [("nsw_cps", "treat", "age"), ("nhefs", "qsmk", "sex")]
)
def test_balanced_on_small_real_tables(table, treatment, first):
    data = getattr(dm.datasets, table)()
    covariates = data.loc[:, first:].columns.drop("re78", errors="ignore")
    m = dm.deepmatch(data, treatment, covariates, encoder=dm.Autoencoder(epochs=5), replace=False)
    assert m.unmatched.empty and not m.notes
    assert m.balance()["smd_after"].abs().max() < 0.03
    assert m.balance()["variance_ratio"].dropna().between(0.75, 1.33).all()


def test_balanced_does_not_depend_on_units():
    data = cohort()
    assert same_pairs(
        deepmatch(data), deepmatch(data.assign(z=data["z"] * 1024), encoder=coordinates(data) / 64)
    )


def test_with_scarce_controls_it_improves_and_reports_what_is_left():
    data = cohort(2000, intercept=-0.5)
    m, nearest = deepmatch(data, replace=False), deepmatch(data, variant="nearest")
    assert np.linalg.norm(m.balance()["smd_after"]) < np.linalg.norm(nearest.balance()["smd_after"])
    assert f"x ({m.balance().loc['x', 'smd_after']:.2f})" in m.notes[0]
    assert "Balance was not reached" in repr(m.effect("y"))
