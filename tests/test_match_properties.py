"""Seeded property tests: the fast matchers against plain ones that see every distance."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from helpers import COVARIATES, check_match, cohort
from pytest import approx
from scipy.spatial.distance import cdist

import deepmatch_lite as dm
from deepmatch_lite.matching.search.neighbours import Caliper, nearest

pytestmark = pytest.mark.filterwarnings("ignore:Everyone was kept")


def plain_greedy(cost, queue, closest, ratio, replace):
    cost, pairs, queue = cost.copy(), [], list(queue)
    for _ in range(ratio):
        waiting, queue = queue, []
        while waiting:
            row = waiting.pop(int(cost[waiting].min(axis=1).argmin()) if closest else 0)
            if np.isfinite(cost[row].min()):
                column = cost[row].argmin()
                cost[row if replace else slice(None), column] = np.inf
                pairs.append((row, column))
                queue.append(row)
    return pairs


@pytest.mark.parametrize("seed", range(80))
def test_greedy_matching_equals_the_plain_algorithm(seed):
    rng = np.random.default_rng(seed)
    data = cohort(int(rng.integers(60, 300)), seed, intercept=rng.uniform(-2, 1))
    order = str(rng.choice(["largest", "smallest", "data", "closest"]))
    ratio, replace = int(rng.integers(1, 4)), bool(rng.random() < 0.3)
    caliper, exact = [None, 0.05, 0.5][rng.integers(3)], [[], ["region"]][rng.integers(2)]
    treated = data["a"].to_numpy() == 1
    # A shift makes the treated compete for the same few controls, so that short lists run out.
    points = (
        rng.normal(size=(len(data), rng.choice([1, 3, 12]))) + rng.choice([0, 3]) * treated[:, None]
    )
    options = {
        "order": order,
        "ratio": ratio,
        "replace": replace,
        "caliper": caliper,
        "exact": exact,
    }
    m = dm.match(data, "a", COVARIATES, distance=points, **options)

    score = points[:, 0]
    if m.propensity is not None:
        score = np.log(m.propensity / (1 - m.propensity)).to_numpy()
    check_match(m, exact, pd.Series(score))
    cost = cdist(points[treated], points[~treated])
    if caliper:
        cost[np.abs(score[treated, None] - score[~treated]) > caliper * score.std(ddof=1)] = np.inf
    for name in exact:
        values = data[name].to_numpy()
        cost[values[treated, None] != values[~treated]] = np.inf
    keys = {"largest": -score[treated], "smallest": score[treated]}
    queue = np.argsort(keys.get(order, np.arange(treated.sum())))
    rows, columns = np.flatnonzero(treated), np.flatnonzero(~treated)
    expected = plain_greedy(cost, queue, order == "closest", ratio, replace)
    ours = zip(m.pairs["treated"], m.pairs["control"], strict=True)
    assert set(ours) == {(rows[t], columns[c]) for t, c in expected}


@pytest.mark.parametrize(
    "distance", ["propensity", "logit", "mahalanobis", "euclidean", "scaled", "random"]
)
@pytest.mark.parametrize("order", [None, "random", "closest", "optimal"])
def test_every_pair_obeys_every_constraint_on_tied_data(distance, order):
    data = cohort(200, 3).round({"x": 0, "z": 0})
    for caliper, ratio, replace, exact in itertools.product(
        [None, 0.2], [1, 3], [False, True], [[], ["region", "smoker"]]
    ):
        options = {"order": order, "caliper": caliper, "ratio": ratio, "replace": replace}
        m = dm.match(data, "a", COVARIATES, distance=distance, exact=exact, **options)
        score = m.propensity
        if score is not None and distance != "propensity":
            score = np.log(score / (1 - score))
        check_match(m, exact, score)


@pytest.mark.parametrize("seed", range(15))
def test_optimal_matching_beats_every_other_assignment(seed):
    rng = np.random.default_rng(seed)
    score, data = rng.normal(size=9), pd.DataFrame({"a": [1] * 4 + [0] * 5})
    m = check_match(
        dm.match(data, "a", distance=score, order="optimal", caliper=0.7, replace=False)
    )
    best = (0, 0)
    for controls in itertools.permutations(range(4, 9), 4):
        gaps = np.abs(score[:4] - score[list(controls)])
        gaps = gaps[gaps <= m.caliper_width]
        best = min(best, (-len(gaps), gaps.sum()))
    assert (-len(m.pairs), m.pairs["distance"].sum()) == approx(best)


def test_optimal_matching_gives_first_controls_before_second():
    data = pd.DataFrame({"a": [1, 1, 0, 0, 0]})
    m = dm.match(data, "a", distance=[0, 100, 1, 2, 3], order="optimal", ratio=2, replace=False)
    assert m.pairs.values[:, :2].tolist() in ([[0, 2], [0, 3], [1, 4]], [[0, 3], [0, 2], [1, 4]])


@pytest.mark.parametrize(
    "scales", [[1] * 20, [1e9, 1, 1e-3] * 4, [1e-25] * 10, [1e25] * 10, [1] * 3], ids=str
)
@pytest.mark.parametrize("width", [None, 0.001])
def test_neighbours_are_exact_whatever_the_scale(scales, width):
    rng = np.random.default_rng(0)
    points = rng.normal(size=(5300, len(scales)))
    points[:, 0] = points[:, 0].round() + 1000  # near ties, far from the origin
    points *= scales
    queries, points, score = points[:300], points[300:], rng.random(5300)
    squared = cdist(queries, points, "sqeuclidean")
    if width:
        squared[np.abs(score[:300, None] - score[300:]) > width] = np.inf
    found, ours = nearest(queries, points, 12, width and Caliper(score[:300], score[300:], width))
    np.testing.assert_allclose(ours, np.sort(squared, axis=1)[:, :12], rtol=1e-12)
    assert ((found < 0) == np.isinf(ours)).all()
    np.testing.assert_allclose(np.take_along_axis(squared, found, 1)[found >= 0], ours[found >= 0])


def test_greedy_matching_never_holds_the_table_of_distances():
    rng = np.random.default_rng(0)
    data, points = pd.DataFrame({"a": np.arange(30_000) < 3000}), rng.normal(size=(30_000, 12))
    dm.match(data[2900:3900], "a", distance=points[2900:3900], order="closest")  # compiles
    tracemalloc.start()
    dm.match(data, "a", distance=points, order="closest")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3000 * 27_000 * 4 / 10


def test_inverse_variance_distance_divides_by_the_standard_deviation():
    data = cohort().assign(z=lambda d: 50 * d["z"])
    pairs = dm.match(data, "a", ["x", "z"], distance="scaled").pairs
    scaled = data[["x", "z"]] / data[["x", "z"]].std()
    gaps = scaled.loc[pairs["treated"]].to_numpy() - scaled.loc[pairs["control"]].to_numpy()
    assert pairs["distance"].to_numpy() == approx(np.linalg.norm(gaps, axis=1))


def test_random_matching_draws_every_control_equally_often():
    data = pd.DataFrame({"a": np.arange(40) < 10})
    drawn = sum(dm.match(data, "a", distance="random", seed=k).weights for k in range(300))[10:]
    assert drawn.between(70, 130).all()  # 100 expected, with an SD of 8
