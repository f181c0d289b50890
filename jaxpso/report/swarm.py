"""Plots of how the search went."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxpso.report.canvas import BLUE, GREY, INK, ORANGE, Figure, count_along, fit_scale, label, marker, panels

if TYPE_CHECKING:
    from jaxpso.search.result import Result

MOST_PATHS, MOST_PARTICLES, MOST_ITERATIONS = 6, 24, 200
MOST_BARS = 12


def fitness(figure: Figure, result: "Result") -> None:
    (ax,) = panels(figure)
    values = _values(result).groupby(result.trials["iteration"])
    best, mean = values.max().cummax() if result.maximize else values.min().cummin(), values.mean()
    ax.plot(mean, color=GREY, marker=marker(len(mean)), label="mean of the swarm")
    ax.plot(best.ffill(), color=BLUE, marker=marker(len(best)), label="best so far")
    ax.legend(frameon=False, fontsize=9)
    count_along(ax, "iteration")
    ax.set_ylabel("validation " * bool(result.conclusion) + label(result.metric))
    fit_scale(ax, [best, mean])


def paths(figure: Figure, result: "Result") -> None:
    """The parameters that mattered most, for the first particles and for the one that met the best value."""
    trials, values = result.trials, _values(result)
    leader = trials["particle"].iloc[values.argmax() if result.maximize else values.argmin()]
    every = trials["iteration"].max() // MOST_ITERATIONS + 1
    trials = trials[trials["particle"].isin([*range(MOST_PARTICLES), leader]) & (trials["iteration"] % every == 0)]
    names = result.importance().index[:MOST_PATHS]
    for ax, name in zip(panels(figure, len(names), width=2.3, height=2.3), names, strict=True):
        heights = _heights(ax, trials[name])
        table = heights.set_axis(pd.MultiIndex.from_frame(trials[["iteration", "particle"]])).unstack()
        ax.plot(table, color=GREY, alpha=0.45, linewidth=0.8, marker="." * (len(table) == 1))
        (line,) = ax.plot(table[leader], color=BLUE, marker=marker(len(table)))
        ax.set_title(label(name, 20), loc="left", fontsize=10)
        count_along(ax, "iteration")
    figure.legend([line], ["the particle with the best trial"], loc="outside lower center", frameon=False, fontsize=9)


def importance(figure: Figure, result: "Result") -> None:
    (ax,) = panels(figure)
    shares = result.importance()[:MOST_BARS][::-1]
    bars = ax.barh(range(len(shares)), 100 * shares, tick_label=[label(name, 20) for name in shares.index], color=BLUE)
    ax.bar_label(bars, fmt="{:.0f}%", padding=3, fontsize=9)
    ax.margins(x=0.15)
    ax.grid(False, axis="y")
    ax.set_xlabel("% of the differences between trials")


def epochs(figure: Figure, result: "Result") -> None:
    (ax,) = panels(figure)
    budget = result.epoch_budget
    assert budget
    for name, curve in budget.curves.items():
        ax.plot(curve, color=ORANGE if name == "volatility" else BLUE, marker=".", label=str(name).replace("_", " "))
    ax.axvline(budget.epochs, color=INK, linestyle=":", label=f"chosen: {budget.epochs}")
    ax.legend(frameon=False, fontsize=9)
    count_along(ax, "epoch")


def _values(result: "Result") -> pd.Series:
    return result.trials["value"].replace([np.inf, -np.inf], np.nan)


def _heights(ax: Any, column: pd.Series) -> pd.Series:
    """A parameter's values as heights on `ax`. Whatever is not a number gets a named level."""
    if column.dtype.kind in "iuf":
        ax.locator_params("y", integer=column.dtype.kind != "f")
        fit_scale(ax, column)
        return column
    codes, names = pd.factorize(column.map(lambda value: str(getattr(value, "__name__", value))), sort=True)
    ax.set_yticks(range(len(names)), [label(name, 12) for name in names])
    return pd.Series(codes)
