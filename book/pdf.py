"""Render the executed chapters as one PDF, with XeLaTeX: `pdf.py EXECUTED_FOLDER`."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import build
from bs4 import BeautifulSoup, Tag
from nbformat import NotebookNode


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
    rows.insert(1, ["---"] * width)
    caption = f"*{text(element.caption)}*\n\n" if element.caption else ""
    return caption + "\n".join(f"| {' | '.join(row)} |" for row in rows)


def for_print(notebook: NotebookNode) -> None:
    """LaTeX takes no HTML and cannot fold a cell: translate the one, and drop folded code."""
    for cell in notebook.cells:
        if {"hide-input", "hide-cell"} & set(cell.metadata.get("tags", [])):
            cell.metadata.tags = ["remove-input"]
        for output in cell.get("outputs", []):
            if "text/html" in output.get("data", {}):
                page = BeautifulSoup(output.data["text/html"], "html.parser")
                parts = [table(e) if e.name == "table" else text(e) for e in page(["table", "p"])]
                output.data = {"text/markdown": "\n\n".join(parts)}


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
