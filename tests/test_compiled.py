import os
import shutil
import subprocess
import sys
from pathlib import Path

import deepmatch_lite as dm

PACKAGE = Path(dm.__file__).parent

MATCH = """
import numpy as np, pandas as pd, deepmatch_lite as dm
x = np.random.default_rng(0).normal(size=200)
print(dm.__file__, len(dm.match(pd.DataFrame({"x": x, "a": np.arange(200) < 20}), "a", "x").pairs))
"""


def test_matching_works_where_no_cache_folder_can_be_made(tmp_path):
    copy = shutil.copytree(
        PACKAGE, tmp_path / PACKAGE.name, ignore=shutil.ignore_patterns("__pycache__")
    )
    # A file in a folder's place stops every user, even root, from writing there.
    for folder in [copy, *(path for path in copy.rglob("*") if path.is_dir())]:
        (folder / "__pycache__").touch()
    (home := tmp_path / "home").touch()
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}
    environment |= dict.fromkeys(["HOME", "XDG_CACHE_HOME"], str(home))
    run = subprocess.run(
        [sys.executable, "-c", MATCH], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert run.stdout.strip() == f"{copy / '__init__.py'} 20", run.stderr


def test_only_one_module_imports_numbas_decorator():
    users = [path.name for path in PACKAGE.rglob("*.py") if "njit" in path.read_text("utf-8")]
    assert users == ["compiled.py"]
