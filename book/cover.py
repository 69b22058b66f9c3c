"""Draw the README's figure, book/cover.svg, from the recorded tables."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

import deepmatch_lite as dm
from deepmatch_lite.core.files import result_file


def main(path: Path) -> None:
    """Set the root mean square bias of four matchings side by side, on both benchmarks."""
    synthetic = pd.read_csv(result_file("synthetic")).query("binning == 'width'")
    plasmode = pd.read_csv(result_file("plasmode"))
    squares = {
        "The paper's 48 synthetic data sets": (synthetic.filter(like="bias_") ** 2)
        .mean(axis=1)
        .groupby(synthetic["method"]),
        "Real hospital codes, simulated deaths": (plasmode["bias"] ** 2).groupby(
            plasmode["method"]
        ),
    }
    names = {
        "random": "Random pairs",
        "DeepMatch": "DeepMatch",
        "PSM": "Propensity score",
        "balanced": "Balanced matching",
    }
    dm.plots.theme()
    plt.rcParams |= {"svg.hashsalt": "cover", "svg.fonttype": "none"}
    fig, axes = plt.subplots(1, 2, figsize=(8, 2.1), sharey=True)
    for ax, (title, groups), unit in zip(
        axes, squares.items(), ("SDs of the outcome", "log risk ratio"), strict=True
    ):
        bias = (
            groups.mean().rename({"PSM, all features": "PSM", "lightly penalised PSM": "PSM"})
            ** 0.5
        )
        ax.barh(list(names.values()), bias[list(names)], color=list(map(dm.plots.colour, names)))
        ax.set(title=title, xlabel=f"Bias ({unit})", ylim=(3.6, -0.6))
        ax.locator_params(axis="x", nbins=4)
    fig.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    main(Path(__file__).with_suffix(".svg"))
