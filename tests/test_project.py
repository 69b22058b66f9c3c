"""The package's shape, and the files that must agree with it."""

import ast
import re
import subprocess
import sys
import tomllib
from operator import attrgetter

import yaml

import deepmatch_lite as dm
from conftest import ROOT

CONDA_NAMES = {
    "annoy": "python-annoy",
    "duckdb": "python-duckdb",
    "torch": "pytorch-cpu",
    "matplotlib": "matplotlib-base",
}
ROOMS = ["studies", "plots", "nis", "matching", "estimators", "latent"]


def test_environment_yml_has_the_dependencies_of_pyproject_toml():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    wanted = project["dependencies"] + sum(project["optional-dependencies"].values(), [])
    wanted = {re.sub(r"^[\w-]+", lambda m: CONDA_NAMES.get(m[0], m[0]), entry) for entry in wanted}
    *conda, pip = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    assert {
        entry for entry in conda + pip["pip"] if not re.match(r"(python|pip|mathjax)(=|$)", entry)
    } == wanted
    assert project["version"] == dm.__version__


def test_matching_and_tmle_load_no_torch():
    program = (
        "import sys, deepmatch_lite as dm; dm.match, dm.deepmatch, dm.tmle; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert "pandas" in loaded and not {"torch", "umap", "sklearn"} & set(loaded)


def test_imports_point_down():
    for place, room in enumerate(ROOMS):
        for path in (ROOT / "deepmatch_lite" / room).glob("*.py"):
            for node in ast.walk(ast.parse(path.read_text())):
                if isinstance(node, ast.ImportFrom) and node.level == 2:
                    assert (node.module or "").split(".")[0] not in ROOMS[:place], path


def test_every_public_name_is_in_the_api_reference():
    page = (ROOT / "book/api.md").read_text()
    names = [name for name in dm.__all__ if name not in ("datasets", "nis", "plots", "studies")]
    names += [
        f"{room}.{name}"
        for room in ("nis", "plots", "studies")
        for name in getattr(dm, room).__all__
    ]
    names = [name for name in names if not name.split(".")[-1].isupper()]  # constants
    assert [name for name in names if not re.search(rf":: deepmatch_lite.{name}\b", page)] == []
    assert [name for name in names if ">>>" not in attrgetter(name)(dm).__doc__] == []


def test_the_readme_example_runs():
    (example,) = re.findall(r"```python\n(.*?)```", (ROOT / "README.md").read_text(), re.DOTALL)
    names = {}
    exec(example, names)
    assert 2 < names["fit"].effect().estimate < 5
