"""The template for a reader's own file: roles, the choice of matcher, and the report."""

import csv
from html import escape
from tempfile import TemporaryDirectory
from threading import Event
from types import SimpleNamespace

import numpy as np
import pandas as pd
import papermill
import pytest
from chapters import ROOT
from traitlets.config import Config

import deepmatch_lite as dm
from deepmatch_lite import report
from deepmatch_lite.report import match_study, prepare, save_cohort

HOSTILE = ["<img src=x onerror=alert(1)>", "**bold** [link](x) {ref}`y`", r"$\oops{$ and $x$"]


def patients(n=400, odds=-1.3):
    """Severity raises the chances of treatment and of death. Treatment does nothing."""
    rng = np.random.default_rng(0)
    severity = rng.normal(size=n).round(2)
    return pd.DataFrame(
        {
            "severity": severity,
            "age": rng.integers(40, 90, n),
            "ward": rng.choice(["north", "south", "east"], n),
            "exposed": rng.binomial(1, 1 / (1 + np.exp(-odds - 0.7 * severity))),
            "died": rng.binomial(1, 1 / (1 + np.exp(1 - severity))),
        }
    )


TABLE = patients()
ROWS = np.arange(len(TABLE))
DAYS = pd.Timestamp("2024-01-05") + pd.to_timedelta(ROWS % 60, "D")


@pytest.mark.parametrize(
    ("one", "zero", "named"),
    [
        (["Yes", "YES", " yes"], "no", None),
        ([True], False, None),
        (["Treated"], "Control", None),
        (["stent"], "surgery", "Stent"),
        ([2], 1, "2"),
        (["1"], "2", 1),
        (["True"], "other", True),
    ],
)
def test_labels_give_the_same_coding(one, zero, named):
    def worded(name):
        return [one[k % len(one)] if value else zero for k, value in enumerate(TABLE[name])]

    table = TABLE.assign(exposed=worded("exposed"), died=worded("died"))
    study = prepare(table, "exposed", "died", treated=named, event=named)
    assert study.binary and study.data.equals(prepare(TABLE, "exposed", "died").data)


@pytest.mark.parametrize(
    ("changes", "options", "cause"),
    [
        ({"exposed": TABLE["exposed"] + 1}, {}, "parameter treated"),
        ({"died": TABLE["died"].map({0: "home", 1: "other"})}, {}, "parameter event"),
        ({}, {"treated": "stent"}, "not among the values"),
        ({"exposed": TABLE["ward"]}, {}, "two values; it has 3"),
        ({"exposed": TABLE["exposed"].mask(ROWS < 3)}, {}, "3 missing"),
        ({"age": TABLE["age"].astype(str).mask(ROWS == 9, "<40")}, {}, "text such as '<40'"),
        ({"age": TABLE["age"].astype(str) + " years"}, {}, "holds numbers, but also text"),
        ({"ward": TABLE["ward"].mask(ROWS == 9, "North")}, {}, "nearly the same"),
        ({"age": TABLE["age"].astype(str)}, {}, "numbers stored as text"),
        ({"row": ROWS}, {"covariates": "age,row"}, "'row' cannot be adjusted for: an id"),
        ({}, {"covariates": "age,died"}, "listed among the covariates"),
        ({}, {"exclude": "wart"}, "Did you mean 'ward'"),
        ({"w": np.where(ROWS == 0, np.nan, 1)}, {"weights": "w"}, "1 missing"),
    ],
)
def test_refusals(changes, options, cause):
    with pytest.raises(ValueError, match=cause):
        prepare(TABLE.assign(**changes), "exposed", "died", **options)


def test_only_usable_columns_are_adjusted_for():
    rng = np.random.default_rng(1)
    unfit = {
        "PatientID": (ROWS // 2, "an id"),
        "number": (np.where(ROWS == 5, np.nan, rng.permutation(ROWS)), "an id"),
        "chart": (10**7 + rng.choice(9 * 10**7, len(ROWS), replace=False), "an id"),
        "name": ([f"Patient {k}" for k in ROWS], "free text"),
        "seen": (np.resize(["03/01/2020", "04/01/2020", "05/01/2020"], len(ROWS)), "a date"),
        "Patient number": (ROWS // 3, "an id"),
        "Record #": ([f"R{k // 3}" for k in ROWS], "an id"),
        "line": (np.maximum(ROWS, 1), "an id"),
        "ticket": (7 * np.maximum(ROWS, 1), "an id"),
        **{
            f"day {form}": (DAYS.strftime(form), "a date")
            for form in ("%b %d, %Y", "%d%b%Y", "%Y%m%d", "%A, %B %d, %Y", "%d%b%y:%H:%M")
        },
        "packed": (DAYS.strftime("%Y%m%d").astype(float).where(ROWS > 2, 99999999), "a date"),
        "admit_date": (45_296 + ROWS % 60, "a date"),
        "day first": (DAYS.strftime("%d%m%Y").astype(int), "a date"),
        "sometimes known": (DAYS.strftime("%Y-%m-%d").where(ROWS % 50 > 0, "unknown"), "a date"),
        "left": (pd.date_range("2020-01-01", periods=len(ROWS)), "a date"),
        "arm": (TABLE["exposed"].map({0: "a", 1: "b"}), "copy of the treatment"),
        "alive": (1 - TABLE["died"], "copy of the outcome"),
        "year": (2020, "does not vary"),
        "blank": (np.nan, "does not vary"),
    }
    fit = {"opioid": ROWS % 3, "covid": ROWS % 2, "band": np.resize(["18-24", "65+"], len(ROWS))}
    fit |= {"Number of visits": ROWS % 30, "income": rng.integers(5_000, 200_000, len(ROWS))}
    fit["days since index date"] = ROWS % 90
    fit["month"] = DAYS.strftime("%b")
    table = TABLE.assign(**{name: values for name, (values, _) in unfit.items()}, **fit)
    study = prepare(table, "exposed", "died")
    assert study.covariates == ["severity", "age", "ward", *fit]
    for name, (_, reason) in unfit.items():
        assert reason in study.columns.loc[name, "Use"], name


@pytest.mark.parametrize("role", ["categorical", "covariates", None])
def test_the_id_of_a_few_large_groups_is_adjusted_for_as_categories(role):
    groups = {"Hospital ID": 101 + ROWS % 4, "Key diagnosis": np.resize(["mi", "chf", "copd"], 400)}
    study = prepare(
        TABLE.assign(**groups), "exposed", "died", **{role: list(groups)} if role else {}
    )
    uses = study.columns.loc[list(groups), "Use"].tolist()
    assert uses == ["adjusted for: 4 categories", "adjusted for: 3 categories"]


def test_the_id_of_many_large_groups_is_never_taken_for_a_number():
    table = patients(4000).assign(hospital_id=np.arange(4000) % 150)
    assert "150 categories; group" in prepare(table, "exposed", "died").columns["Use"].iloc[-1]


def test_what_the_user_names_decides():
    pay = np.random.default_rng(2).choice(np.arange(100_000, 999_999), len(ROWS), replace=False)
    table = TABLE.assign(site_id=ROWS % 50, pay=pay)
    assert prepare(table, "exposed", "died").covariates == ["severity", "age", "ward"]
    uses = prepare(table, "exposed", "died", "site_id,pay").columns["Use"]
    assert uses[-2:].tolist() == ["adjusted for: 50 categories", "adjusted for: a number"]


def test_reading_with_parameters_as_papermill_passes_them(tmp_path):
    (path := tmp_path / "study.txt").write_bytes(
        "x\t01\tdx\tward\n-99.0\t1\t401.9\tSüd\n999\t2\t250.00\tNA\nNA\t3\t428\tx\n4\t4\t42\tx\n".encode(
            "cp1252"
        )
    )
    table = report.read(path, "01,dx", "-99,999", "\\t", encoding=1252)
    assert table.isna().sum().tolist() == [3, 0, 0, 1] and table.loc[0, "ward"] == "Süd"
    assert table.loc[1, ["01", "dx"]].tolist() == ["2", "250.00"]
    assert report.read(path, 1, -99.0, encoding=1252).loc[0].isna().tolist()[:2] == [True, False]
    with pd.ExcelWriter(tmp_path / "study.xlsx") as writer:
        for rows, name in enumerate(["10", "01", "02"], 2):
            TABLE[:rows].to_excel(writer, sheet_name=name, index=False)
    assert len(report.read(tmp_path / "study.xlsx", sheet=1)) == 3


def test_gaps_get_indicators_and_no_row_is_dropped():
    gaps = ROWS % 7 == 0
    table = TABLE.assign(age=TABLE["age"].mask(gaps), ward=TABLE["ward"].mask(gaps))
    table["age (missing)"] = ROWS % 2
    table["smoker"] = pd.Series(np.resize(["Yes", "no", "NO"], len(ROWS))).mask(gaps)
    study = prepare(table, "exposed", "died")
    assert len(study.data) == len(table) and study.data.notna().all(axis=None)
    assert study.data["age (missing)"].tolist() == list(ROWS % 2)
    for marks in (study.data["age (missing)_"], study.data["ward"] == "(missing)"):
        assert marks.tolist() == list(gaps)
    assert set(study.data["age"][gaps]) == {table["age"].median()}
    assert study.data["smoker"][~gaps].tolist() == list(ROWS[~gaps] % 3 == 0)
    assert study.columns.loc["age", "Missing"] == gaps.sum()


@pytest.mark.parametrize("kind", ["xlsx", "dta", "parquet"])
def test_every_format_gives_the_same_analysis(tmp_path, kind):
    table = TABLE.assign(age=TABLE["age"].mask(ROWS < 9), ward=TABLE["ward"].mask(ROWS > 390))
    path = tmp_path / f"study.{kind}"
    if kind == "dta":
        table.astype({"ward": "category"}).to_stata(path)
    else:
        {"xlsx": table.to_excel, "parquet": table.to_parquet}[kind](path)
    saved, clean = (prepare(t, "exposed", "died").data for t in (dm.read_table(path), table))
    pd.testing.assert_frame_equal(saved, clean, check_exact=True)


def test_code_lists_and_nullable_columns_reach_the_cohort(tmp_path):
    codes = [[["0389"], ["4019", "V45"], None][k % 3] for k in ROWS]
    flags = pd.array(np.resize([True, False, False, None], len(ROWS)), "boolean")
    study = prepare(patients(odds=1).assign(codes=codes, flag=flags), "exposed", "died")
    assert study.covariates[3:] == ["codes", "codes (missing)", "flag", "flag (missing)"]
    cohort = dm.read_table(save_cohort(study, match_study(study)[0], tmp_path / "cohort.csv"))
    assert set(cohort["codes"].dropna()) == {"0389", "4019 V45"}


def test_names_and_answers_as_papermill_passes_them():
    table = TABLE.set_axis(["a, b", "2020", "ward", "True", "1.50"], axis=1)
    assert prepare(table, True, 1.5, 2020).covariates == ["2020"]
    assert prepare(table, True, 1.5, "a, b").covariates == ["a, b"]
    answers = [True, "Yes", "true", 1, False, "false", "no", None]
    assert list(map(report.is_yes, answers)) == [True] * 4 + [False] * 4


def test_every_treated_row_is_kept_when_controls_are_short():
    matched, how = match_study(prepare(patients(odds=1), "exposed", "died"))
    assert matched.unmatched.empty and matched.replace and "with replacement" in how


def test_a_large_table_is_balanced():
    study = prepare(patients(30_000), "exposed", "died")
    matched, how = match_study(study)
    assert matched.unmatched.empty and ("with replacement" in how) == matched.replace
    assert matched.balance()["smd_after"].abs().max() < 0.02
    effect = matched.effect("died")
    assert effect.ci[0] < 0 < effect.ci[1]


def test_tmle_on_a_large_table_still_adjusts_for_categories(monkeypatch):
    monkeypatch.setattr(report.analysis, "LARGE_ROWS", 1000)
    table = patients(3000)
    table["grade"] = pd.qcut(table.pop("severity"), 8, labels=list("cfahbgde"))
    fit = report.fit_tmle(prepare(table, "exposed", "died", "grade"))
    crude = table.groupby("exposed")["died"].mean().diff().iloc[1]
    assert fit.folds == 2 and "target encoded" in fit.notes[-1]
    assert fit.effect().ci[0] < 0 < fit.effect().ci[1] < crude


def test_a_category_on_a_large_table_tells_a_held_out_row_nothing_of_its_treatment(monkeypatch):
    monkeypatch.setattr(report.analysis, "LARGE_ROWS", 1000)
    rng = np.random.default_rng(4)
    table = pd.DataFrame(rng.binomial(1, 0.4, (3000, 2)), columns=["exposed", "died"])
    table["street"] = rng.integers(0, 600, len(table))
    study = prepare(table, "exposed", "died", categorical="street")
    score = report.fit_tmle(study).predictions["score_treated"]
    # Whole-sample shares, of about five rows each, would have a correlation near 0.45.
    assert abs(score.corr(table["exposed"])) < 0.06


def test_a_design_reaches_both_estimates_and_no_events_leave_the_difference():
    table = patients(odds=1).assign(w=1 + ROWS % 5, site=ROWS % 20)
    table["died"] *= 1 - table["exposed"]
    study = prepare(table, "exposed", "died", weights="w", cluster="site")
    assert study.covariates == ["severity", "age", "ward"]
    matched, how = match_study(study)
    fit = report.fit_tmle(study)
    with pytest.warns(UserWarning, match="no events"):
        effects = report.estimates(study, matched, fit)
    assert list(effects) == ["difference"]
    treated = table["exposed"] == 1
    assert matched.weights[treated].tolist() == pytest.approx(table["w"][treated].tolist())
    by_hand = np.average(table["died"][~treated], weights=matched.weights[~treated])
    assert effects["difference"]["Balanced matching"].estimate == pytest.approx(-by_hand)
    weights = fit.predictions["weight"][treated]
    assert np.allclose(weights / weights.mean(), table["w"][treated] / table["w"][treated].mean())
    paragraph = report.methods(study, matched, how, fit, True, 0)
    assert "weights w, cluster site" in paragraph and "UNCONFIRMED" not in paragraph


def test_the_cohort_replaces_no_file_and_holds_no_formula(tmp_path):
    table = patients(odds=1).assign(pair=7, **{"=cmd()": np.resize(["=1+1", "@x", "a;=b"], 400)})
    study = prepare(table, "exposed", "died", "severity")
    matched, _ = match_study(study)
    (taken := tmp_path / "cohort.csv").write_text("mine")
    saved = save_cohort(study, matched, taken)
    assert saved.name == "cohort_2.csv" and taken.read_text() == "mine"
    header, *rows = csv.reader(saved.read_text().splitlines())
    assert header[-1] == "'=cmd()" and {row[-1] for row in rows} == {"'=1+1", "'@x", "a;=b"}
    cohort = dm.read_table(saved)
    assert cohort["severity"].tolist() == table["severity"][cohort["source_row"] - 1].tolist()
    assert cohort.groupby("pair_")["exposed"].agg(tuple).tolist() == [(1, 0)] * len(matched.pairs)


def test_a_slow_step_shows_a_clock_and_clears_it(monkeypatch):

    shown, ticked = [], Event()
    line = SimpleNamespace(update=lambda html: (shown.append(html.data), ticked.set()))
    monkeypatch.setattr(report.page, "display", lambda *_, **__: line)
    with report.step("Matching", patience=0.01):
        ticked.wait(10)
    assert "Matching" in shown[0] and shown[-1] == ""


def test_the_report_on_a_messy_file(tmp_path):
    table = TABLE.assign(
        ward=TABLE["ward"].map(dict(zip(["north", "south", "east"], HOSTILE, strict=True))),
        age=TABLE["age"].mask(ROWS % 9 == 0),
        exposed=TABLE["exposed"].map({1: HOSTILE[0], 0: "none"}),
        died=TABLE["died"].map({1: "Yes", 0: "NO"}),
        patient_id=ROWS,
    ).rename(
        columns={"severity": HOSTILE[0], "age": HOSTILE[1], "died": HOSTILE[2], "exposed": "1"}
    )
    body = table.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    content = f"\ufeffOur study\r\n\r\n{body};;;;;\r\n".encode()
    (tmp_path / "study.CSV").write_bytes(content)
    parameters = {"path": "study.CSV", "treatment": 1, "outcome": HOSTILE[2], "treated": HOSTILE[0]}
    with TemporaryDirectory() as sockets:
        executed = papermill.execute_notebook(
            ROOT / "notebooks/19_your_own_data.ipynb",
            tmp_path / "report.ipynb",
            parameters,
            cwd=tmp_path,
            progress_bar=False,
            config=Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/kernel"}}),
            shutdown_kernel="immediate",
        )
    outputs = [output for cell in executed.cells for output in cell.get("outputs", [])]
    assert not any(o.output_type == "stream" or "text/markdown" in o.data for o in outputs)
    pages = [o.data["text/html"] for o in outputs if o.data.get("text/html")]
    assert all(page.startswith('<div class="tex2jax_ignore mathjax_ignore">') for page in pages)
    html = "".join(pages)
    assert "<img" not in html and all(escape(name) in html for name in HOSTILE)
    assert html.count("UNCONFIRMED") == 3 and "left out: an id" in html and "NHEFS" not in html

    clean = prepare(TABLE.assign(age=TABLE["age"].mask(ROWS % 9 == 0)), "exposed", "died")
    cohort = dm.read_table(tmp_path / "study_matched.csv")
    risks = cohort[HOSTILE[2]].eq("Yes").groupby(cohort["1"] != "none").mean()
    assert len(cohort) == 2 * TABLE["exposed"].sum()
    assert f"<td>{risks[True] / risks[False]:#.3g}</td>" in html
    assert f"<td>{report.fit_tmle(clean).effect('risk_ratio').estimate:#.3g}</td>" in html
    assert (tmp_path / "study.CSV").read_bytes() == content
