"""Each chapter runs once, under papermill, and the same executed notebook feeds the site."""

import os
import subprocess

import nbformat
import papermill
import pytest
import yaml
from chapters import CHAPTERS, ROOT, faults, read

chapters = pytest.mark.parametrize("chapter", CHAPTERS)


@pytest.fixture(scope="session")
def executed():
    environment = {k: v for k, v in os.environ.items() if k not in ("MAKEFLAGS", "MFLAGS")}
    subprocess.run(["make", "chapters", "PROFILE=quick"], cwd=ROOT, env=environment, check=True)
    return lambda chapter: read(ROOT / "_build/quick" / f"{chapter}.ipynb")


@chapters
def test_numbers_and_claims(executed, chapter):
    assert faults(chapter, executed(chapter)) == []


@chapters
def test_pages_have_no_log_lines_and_figures_have_alt_text(executed, chapter):
    for cell in executed(chapter).cells:
        for output in cell.get("outputs", []):
            assert output.output_type != "stream", output.text
            if "image/png" in output.data:
                assert cell.metadata["mystnb"]["image"]["alt"]


@chapters
def test_shape_of_the_source(chapter):
    cells = read(ROOT / "notebooks" / f"{chapter}.ipynb").cells
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in cells)
    (parameters,) = (cell.source for cell in cells if "parameters" in cell.metadata.get("tags", []))
    assert 'profile = "quick"' in parameters and "seed = " in parameters
    assert sum(cell.source.startswith("# Solution") for cell in cells) >= 3
    prose = "\n".join(cell.source for cell in cells if cell.cell_type == "markdown")
    assert all(
        f"## {part}" in prose for part in ("Where it breaks", "Takeaways", "Exercises", "Sources")
    )


def test_the_contents_list_every_chapter():
    parts = yaml.safe_load((ROOT / "book/_toc.yml").read_text())["parts"]
    files = [entry["file"] for part in parts for entry in part["chapters"]]
    assert [file for file in files if file.startswith("notebooks/")] == [
        f"notebooks/{c}" for c in CHAPTERS
    ]


SABOTAGE = """
import numpy
from deepmatch_lite.matching.assign import Pairs

# A plausible slip: divide by a control's number of partners, in place of a treated unit's.
Pairs.shares = lambda pairs: 1 / numpy.bincount(pairs.control)[pairs.control]
"""


def test_a_broken_estimator_fails_the_harness(tmp_path):
    chapter = "01_whole_analysis"
    notebook = read(ROOT / "notebooks" / f"{chapter}.ipynb")
    notebook.cells.insert(0, nbformat.v4.new_code_cell(SABOTAGE))
    broken = papermill.execute_notebook(notebook, tmp_path / "broken.ipynb", progress_bar=False)
    assert any(fault.startswith("off: matched is") for fault in faults(chapter, broken))


def test_the_book_has_sixty_exercises():
    cells = [cell for c in CHAPTERS for cell in read(ROOT / "notebooks" / f"{c}.ipynb").cells]
    assert sum(cell.source.startswith("# Solution") for cell in cells) >= 60
