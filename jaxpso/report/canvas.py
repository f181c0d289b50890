"""What all plots share: the figure, its panels and its colours. No global setting of Matplotlib is touched."""

import io
import math
from typing import Any

import numpy as np

try:
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator
except ImportError as error:
    raise ValueError("Plots need matplotlib. Install the `plots` extra: pip install 'jaxpso[plots]'.") from error

BLUE, ORANGE, GREY, INK = "#1f6fb2", "#d9730d", "#8d96a0", "#24292f"
WIDE, NARROW = 9.6, 4.6  # inches


class Plot(Figure):
    """A figure that pyplot does not hold on to, and that a notebook shows once."""

    def __init__(self, width: float) -> None:
        super().__init__(figsize=(width, 3))

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def panels(figure: Figure, count: int = 1, *, width: float = NARROW, height: float = 3.0) -> list[Any]:
    """Axes of at least `width` inches, in as many rows as the figure's width calls for."""
    rows = math.ceil(count / max(int(figure.get_figwidth() / width), 1))
    figure.set_figheight(rows * height)
    figure.set_layout_engine("constrained")
    grid = figure.add_gridspec(rows, math.ceil(count / rows))
    axes = [figure.add_subplot(grid[place]) for place in range(count)]
    for ax in axes:
        ax.spines[["top", "right"]].set_visible(False)
        ax.grid(color="#e6e9ec")
        ax.set_axisbelow(True)
        ax.tick_params(labelsize=9)
    return axes


def label(name: Any, most: int = 28) -> str:
    r"""A user's name as one short line of plain text. Matplotlib would read what lies between dollars as TeX.

    >>> print(label("from $1\nto $2"), label("temperature", 7))
    from \$1 to \$2 tem…ure
    """
    text = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return (text if len(text) <= most else f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}").replace("$", r"\$")


def count_along(ax: Any, name: str) -> None:
    """Label the horizontal axis with whole numbers."""
    ax.set_xlabel(name)
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True, min_n_ticks=1))


def date_along(ax: Any) -> None:
    """Label the horizontal axis with a few short dates."""
    ax.xaxis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=8))
    ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def fit_scale(ax: Any, values: Any) -> None:
    """Make the vertical axis logarithmic if the values span orders of magnitude. An exact zero falls off its foot."""
    values = np.asarray(values, float)
    positive = values[np.isfinite(values) & (values > 0)]
    if len(positive) and not (values < 0).any() and positive.max() > 50 * positive.min():
        ax.set_yscale("log")


def marker(points: int) -> str:
    """Dots on a line, while there is room for them."""
    return "." if points <= 40 else ""
