"""Run one chapter with papermill: `execute.py NOTEBOOK OUTPUT PROFILE`."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import papermill
from traitlets.config import Config


def run(notebook: Path, output: Path, parameters: dict[str, str]) -> None:
    """Write the executed chapter to `output`. One that fails stays in *.failed.ipynb."""
    running = output.with_suffix(".failed.ipynb")
    running.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory() as sockets:
        # The kernel talks through private files, where papermill's command would open TCP ports.
        config = Config({"KernelManager": {"transport": "ipc", "ip": f"{sockets}/kernel"}})
        settings = {"progress_bar": False, "config": config, "shutdown_kernel": "immediate"}
        papermill.execute_notebook(notebook, running, parameters, **settings)
    running.replace(output)


if __name__ == "__main__":
    run(Path(sys.argv[1]), Path(sys.argv[2]), {"profile": sys.argv[3]})
