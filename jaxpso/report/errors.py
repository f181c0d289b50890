"""Plots of how well the final model does."""

from typing import TYPE_CHECKING

import numpy as np

from jaxpso.report.canvas import BLUE, GREY, INK, ORANGE, Figure, count_along, fit_scale, label, marker, panels

if TYPE_CHECKING:
    from jaxpso.search.result import Result

NAMED_CLASSES, COUNTED_CLASSES = 25, 12


def scores(figure: Figure, result: "Result") -> None:
    (ax,) = panels(figure)
    values = result.scores[result.metric].replace([np.inf, -np.inf], np.nan).dropna()
    values = values.sort_values(ascending=result.maximize)
    bars = ax.barh(values.index, values, color=[BLUE if name == "tuned" else GREY for name in values.index], height=0.6)
    ax.bar_label(bars, fmt="{:.4g}", padding=3, fontsize=9)
    ax.margins(x=0.2)
    ax.grid(False, axis="y")
    ax.set_xlabel(f"{label(result.metric)} ({'higher' if result.maximize else 'lower'} is better)")


def steps(figure: Figure, result: "Result") -> None:
    (ax,) = panels(figure)
    errors = result.backtest()
    metric = result.metric if result.metric in errors else "mae"
    ax.plot(errors[metric], color=BLUE, marker=marker(len(errors)))
    count_along(ax, "steps ahead")
    ax.set(ylabel=metric, ylim=(0, 1.1 * errors[metric].max() or 1))


def curves(figure: Figure, result: "Result") -> None:
    (ax,) = panels(figure)
    table, colors = result.curves.replace([np.inf, -np.inf], np.nan), {"tuned": BLUE, "untuned": ORANGE}
    for name, curve in table.items():
        style = {"color": colors.get(str(name), GREY), "zorder": 3 if name in colors else 2}
        ax.plot(curve, marker=marker(len(table)), label=name if name in colors else "other finalists", **style)
    keys = dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))
    ax.legend(keys.values(), keys, frameon=False, fontsize=9)
    count_along(ax, "epoch")
    ax.set_ylabel(f"validation {label(result.metric)}")
    fit_scale(ax, table)


def confusion(figure: Figure, result: "Result") -> None:
    table = result.confusion
    (ax,) = panels(figure, height=min(figure.get_figwidth(), 6) * 0.85)
    counts = table.to_numpy()
    shares = counts / np.maximum(counts.sum(1, keepdims=True), 1)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    figure.colorbar(image, shrink=0.7, label="share of the actual class").outline.set_visible(False)
    named = range(0, len(table), -(-len(table) // NAMED_CLASSES))
    names = [label(table.index[place], 14) for place in named]
    ax.set_xticks(named, names, rotation=90 * (sum(map(len, names)) > 24))
    ax.set_yticks(named, names)
    ax.set(xlabel="predicted", ylabel="actual")
    ax.grid(False)
    for row, column in np.argwhere(counts) if len(table) <= COUNTED_CLASSES else ():
        color = "white" if shares[row, column] > 0.55 else INK
        ax.text(column, row, str(counts[row, column]), ha="center", va="center", color=color, fontsize=8)
