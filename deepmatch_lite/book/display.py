"""What the chapters use to show results, and to hand their numbers and claims to the tests."""

import json
from collections.abc import Callable, Sequence
from textwrap import dedent
from typing import Any

import pandas as pd
from IPython.display import HTML, Markdown, display

from ..core.checks import check_choice
from ..core.display import table_html
from ..core.files import result_file
from ..plots import theme

#: The output metadata that holds a chapter's named numbers and claims.
KEY = "deepmatch"


def start(profile: str) -> bool:
    """Set the book's style, and return whether the profile is the full one."""
    check_choice("profile", profile, ["quick", "full"])
    theme()
    return profile == "full"


def say(text: str, **checks: Any) -> None:
    """Show prose that holds computed numbers, and record what it rests on.

    A boolean keyword is a claim that the prose makes, which the tests require to be true; should
    one fail on a reader's own run, the page says so. Any other keyword is a named number.
    """
    values = {
        name: value.item() if hasattr(value, "item") else value for name, value in checks.items()
    }
    text = dedent(text).strip()
    if failed := [name.replace("_", " ") for name, value in values.items() if value is False]:
        text += f"\n\n**In this run, unlike the book's, it is not true that: {'; '.join(failed)}.**"
    display(Markdown(text), metadata={KEY: values})


def show(table: pd.DataFrame, digits: int | dict[Any, int] | None = 2, caption: str = "") -> None:
    """Show a table, rounded as in `table_html`."""
    display(HTML(table_html(table, digits, caption)))


def recorded(name: str, quiet: bool = False) -> pd.DataFrame:
    """Return a table of data/results/, and unless `quiet` say how it was made."""
    path = result_file(name)
    if quiet:
        return pd.read_csv(path)
    made = json.loads(path.with_suffix(".json").read_text())
    hardware = " and on ".join(dict.fromkeys(machine["hardware"] for machine in made["machines"]))
    say(f"*Recorded in `data/results/{name}.csv` by `{made['command']}` on {hardware}.*")
    return pd.read_csv(path)


def slider(draw: Callable[[float], Any], label: str, values: Sequence[float], start: float) -> None:
    """Redraw a figure as the reader moves a slider. Tag the cell `remove-cell`, for the site."""
    from ipywidgets import SelectionSlider, VBox, interactive_output

    control = SelectionSlider(
        options=values, value=start, description=label, continuous_update=False
    )
    display(VBox([control, interactive_output(lambda chosen: draw(chosen), {"chosen": control})]))
