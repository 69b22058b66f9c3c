"""Render the executed chapters as one PDF, with XeLaTeX: `pdf.py EXECUTED_FOLDER`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import build
import nbformat
from bs4 import BeautifulSoup, Tag


def text(element: Tag) -> str:
    """Return an element's text, with all Markdown escaped."""
    return re.sub(r"([^\w\s]|_)(?<=[!-~])", r"\\\1", " ".join(element.get_text().split()))


def table(element: Tag) -> str:
    """Return an HTML table as a Markdown one, with a label in the first cell that it spans."""
    grid: list[dict[int, str]] = [{} for _ in element("tr")]
    for number, row in enumerate(element("tr")):
        for cell in row(["th", "td"]):
            first = next(k for k in range(len(grid[number]) + 1) if k not in grid[number])
            for below in grid[number : number + int(cell.get("rowspan", 1))]:
                below |= dict.fromkeys(range(first, first + int(cell.get("colspan", 1))), "")
            grid[number][first] = text(cell)
    width = max(map(len, grid))
    rows = [[row.get(k, "") for k in range(width)] for row in grid]
    if not element.thead:
        rows.insert(0, [""] * width)
    head, *lines = (f"| {' | '.join(row)} |" for row in rows)
    step = 12 if len(lines) > 25 else 25  # Sphinx wraps the text only in a short table
    parts = [
        "\n".join([head, "|---" * width + "|", *lines[k : k + step]])
        for k in range(0, len(lines), step)
    ]
    return "\n\n".join(([f"*{text(element.caption)}*"] if element.caption else []) + parts)


def for_print(files: dict[Path, bytes]) -> None:
    """LaTeX takes no HTML and cannot fold a cell: translate the one, and drop folded code."""
    # The preface's sections would be numbered as chapters.
    preface = Path("preface.md")
    files[preface] = re.sub(rb"(?m)^## (.*)", rb"```{rubric} \1\n```", files[preface])
    for path in [path for path in files if path.suffix == ".ipynb"]:
        notebook = nbformat.reads(files[path], as_version=4)
        for cell in notebook.cells:
            if {"hide-input", "hide-cell"} & set(cell.metadata.get("tags", [])):
                cell.metadata.tags = ["remove-input"]
            for output in cell.get("outputs", []):
                if "text/html" in output.get("data", {}):
                    found = BeautifulSoup(output.data["text/html"], "html.parser")(["table", "p"])
                    parts = [table(e) if e.name == "table" else text(e) for e in found]
                    output.data = {"text/markdown": "\n\n".join(parts)}
        files[path] = nbformat.writes(notebook).encode()


def main(executed: Path) -> int:
    """Write _build/deepmatch-lite.pdf."""
    if lacking := [name for name in ("xelatex", "latexmk") if not shutil.which(name)]:
        sys.exit(f"The PDF needs {' and '.join(lacking)}; see book/contributing.md.")
    out = build.BUILD / "pdf"
    options = ["--builder", "custom", "--custom-builder", "latex"]
    if status := build.main([executed], out, for_print, options):
        return status
    folder = out / "_build/latex"
    command = ["latexmk", "-xelatex", "-quiet", "-halt-on-error", "deepmatch-lite.tex"]
    if not (status := subprocess.call(command, cwd=folder, stdin=subprocess.DEVNULL)):
        print(shutil.copy(folder / "deepmatch-lite.pdf", build.BUILD))
    return status


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
