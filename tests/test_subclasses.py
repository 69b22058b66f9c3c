"""Full matching against a linear programme; subclassification and coarsening against pandas."""

import numpy as np
import pandas as pd
import pytest
from helpers import COVARIATES, cohort, with_codes
from pytest import approx
from scipy.optimize import linprog
from scipy.spatial.distance import cdist

import deepmatch_lite as dm


def least_cover(distances):
    """Return the least total of finite distances that touches every row and column that has one."""
    rows, columns = np.nonzero(np.isfinite(distances))
    touches = [(ends == k) * -1.0 for ends in (rows, columns) for k in np.unique(ends)]
    return linprog(distances[rows, columns], touches, -np.ones(len(touches))).fun, len(touches)


@pytest.mark.parametrize("seed", range(120))
def test_full_matching_has_the_least_total_distance(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.integers(6, 60))
    data = pd.DataFrame(
        {"a": rng.random(rows) < rng.uniform(0.1, 0.9), "site": rng.integers(3, size=rows)}
    )
    data.loc[:1, "a"], data.loc[:1, "site"] = [True, False], 0
    points = (
        rng.normal(size=(rows, 1 + (seed % 5 == 0))) + rng.choice([0, 2]) * data[["a"]].to_numpy()
    )
    points = points.round(rng.choice([0, 1, 9]))  # with many ties, some, or none
    points[1] = points[0] + 0.1 * (seed % 2)
    exact = ["site"] * (seed % 3 == 0)
    caliper = 0.5 if seed % 4 == 1 and points.shape[1] == 1 else None
    m = dm.match(data, "a", method="full", distance=points, exact=exact, caliper=caliper)

    one, zero = np.flatnonzero(data["a"]), np.flatnonzero(~data["a"])
    distances, site = cdist(points[one], points[zero]), data["site"].to_numpy() * bool(exact)
    distances[(distances > m.caliper_width) | (site[one, None] != site[zero])] = np.inf
    total, covered = least_cover(distances)
    assert m.pairs["distance"].sum() == approx(total, abs=1e-8) and len(m.adjusted()) == covered
    groups = m.subclass.to_numpy(float, na_value=np.nan)
    assert distances[groups[one, None] == groups[zero]].sum() == approx(total, abs=1e-8)
    assert (pd.crosstab(m.subclass, data["a"]).min(axis=1) == 1).all()


def test_full_matching_spreads_tied_units_evenly():
    data = cohort(3000)
    m = dm.match(data, "a", ["smoker", "region"], method="full")
    cells = m.weights[data["a"] == 0].groupby([data["smoker"], data["region"]])
    assert m.pairs["distance"].max() == 0 and (cells.max() / cells.min()).max() == approx(2)


def test_sorting_does_not_change_a_full_matching():
    data = cohort().round({"x": 0, "z": 0})
    first, second = (
        dm.match(d, "a", COVARIATES, method="full") for d in (data, data.sort_values("y"))
    )
    assert first.weights.to_numpy() == approx(second.weights.sort_index())


@pytest.mark.parametrize("method", ["full", "subclass", "coarsened"])
@pytest.mark.parametrize("estimand", ["att", "atc", "ate"])
def test_the_effect_averages_those_within_the_subclasses(method, estimand):
    m = dm.match(cohort(900), "a", COVARIATES, method=method, estimand=estimand, exact="smoker")
    rows = m.adjusted()
    cells = rows.groupby(["subclass", "a"])["y"].agg(["mean", "size"]).unstack()
    sizes = cells["size"][{"att": [1], "atc": [0], "ate": [0, 1]}[estimand]].sum(axis=1)
    assert m.effect("y").estimate == approx(
        np.average(cells["mean"][1] - cells["mean"][0], weights=sizes)
    )
    assert (rows.groupby("subclass")["smoker"].nunique() == 1).all()


def test_more_rows_get_more_subclasses_and_so_no_bias():
    data = cohort(100_000).assign(y=lambda d: d["y"] + 3 * d["x"] - 2 * d["z"])
    default, six = (
        dm.match(data, "a", COVARIATES, method="subclass", subclasses=k) for k in (None, 6)
    )
    assert default.effect("y").estimate == approx(1, abs=0.04) and six.effect("y").estimate > 1.1
    assert six.subclass.nunique() == 6 < default.subclass.nunique()


def test_a_subclass_that_lacks_an_arm_joins_its_neighbour():
    data = pd.DataFrame({"a": [0, 1, 1, 0, 1, 1, 1, 1]})
    m = dm.match(data, "a", method="subclass", distance=np.arange(8.0), subclasses=3)
    assert m.subclass.tolist() == [1] * 8 and m.unmatched.empty


def test_coarsening_by_given_edges():
    data = cohort(300)
    m = dm.match(data, "a", COVARIATES, method="coarsened", cutpoints={"x": [1, -1, 0], "z": 2})
    keys = [pd.cut(data["x"], [-9, -1, 0, 1, 9]), pd.cut(data["z"], 2), "smoker", "region"]
    assert m.subclass.notna().equals(data.groupby(keys)["a"].transform("nunique") == 2)
    assert f"no control in its cell: {len(m.unmatched)}" in repr(m.effect("y"))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"method": "nearest"}, "method must be one of"),
        ({"estimand": "ate"}, "method='pairs', estimand must be"),
        ({"method": "full", "ratio": 2}, "takes no ratio"),
        ({"method": "balanced", "distance": np.zeros(400)}, "takes no distance"),
        ({"subclasses": 5}, "takes no subclasses"),
        ({"method": "subclass", "distance": "mahalanobis"}, "needs one score"),
        ({"method": "subclass", "subclasses": 0}, "subclasses must be"),
        ({"method": "coarsened", "cutpoints": {"region": 3}}, "not a numeric covariate"),
        ({"method": "coarsened", "cutpoints": "fine"}, "count or a list of edges"),
        ({"method": "coarsened", "cutpoints": 10_000}, "no control in its cell"),
    ],
)
def test_bad_arguments(options, cause):
    with pytest.raises(ValueError, match=cause):
        dm.match(cohort(), "a", COVARIATES, **options)


def test_limits_are_refused_by_name():
    with pytest.raises(ValueError, match="'codes' cannot be coarsened"):
        dm.match(with_codes(cohort()), "a", ["x", "codes"], method="coarsened")
    with pytest.raises(ValueError, match="Full matching with a caliper.* is limited to"):
        dm.match(cohort(20_000), "a", COVARIATES, method="full", caliper=0.2)
