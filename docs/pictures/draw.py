"""Draw the manual's pictures beside this file.

python docs/pictures/draw.py [forecast] [training]
"""

import sys
from importlib import resources
from pathlib import Path

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from PIL import Image

import jaxpso
from jaxpso.report.canvas import BLUE, INK, ORANGE

PARTICLES = [(6, 4, 16, BLUE), (3, 2, 32, ORANGE), (8, 3, 64, "#2f8f5b")]  # filters, taps, batch size
PADDING = "#e6e9ec"


def forecast():
    """A default search of the bundled CO2 record, half a year ahead."""
    return jaxpso.optimize(resources.files("jaxpso") / "data" / "co2.csv", horizon=26).plot("forecast")


def training():
    """Three particles in one envelope, and the micro-batches that they take together."""
    figure = Figure(figsize=(9.6, 4.6), layout="constrained")
    top, bottom = figure.subfigures(2, height_ratios=(1.15, 1))
    top.suptitle("One envelope holds every network. Grey weights are zero, and get no gradient.")
    bottom.suptitle("One vmap takes a micro-batch for every lane. Each optimiser steps (▼) when its own batch is full.")
    lanes = bottom.subplots()
    for lane, (ax, (filters, taps, batch, color)) in enumerate(zip(top.subplots(1, 3), PARTICLES, strict=True)):
        inside = (np.arange(4)[:, None] < taps) & (np.arange(8) < filters)
        ax.pcolormesh(inside, cmap=ListedColormap([PADDING, color]), vmin=0, vmax=1, edgecolors="white", linewidth=2)
        ax.set(aspect="equal", ylim=(4, 0), xticks=[], yticks=[], xlabel=f"{filters} filters", ylabel=f"{taps} taps")
        ax.spines[:].set_visible(False)
        lanes.barh(lane, 15, left=np.arange(0, 128, 16) + 0.5, height=0.5, color=color)
        steps = np.arange(batch, 129, batch)
        lanes.plot(steps, np.full(len(steps), lane - 0.38), "v", color=INK)
    lanes.set_yticks(range(3), [f"batch of {batch}" for _, _, batch, _ in PARTICLES])
    lanes.set(xticks=range(0, 129, 16), xlim=(-1, 130), ylim=(2.4, -0.7), xlabel="examples seen")
    lanes.tick_params(length=0)
    lanes.spines[:].set_visible(False)
    return figure


if __name__ == "__main__":
    for name in sys.argv[1:] or ["forecast", "training"]:
        path = Path(__file__).with_name(f"{name}.png")
        {"forecast": forecast, "training": training}[name]().savefig(path, dpi=110)
        Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE).save(path, optimize=True)
