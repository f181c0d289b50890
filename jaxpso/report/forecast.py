"""The plot of a forecast."""

from typing import Any

import numpy as np
import pandas as pd

from jaxpso.report.canvas import BLUE, INK, ORANGE, Figure, date_along, label, panels
from jaxpso.report.outlook import Outlook, Track

GAP = 5  # usual steps; a line bridges a weekend, but nothing much longer
JOINED = 3  # held-out forecasts this short are drawn as one line


def draw(figure: Figure, outlook: Outlook) -> None:
    count = len(outlook.tracks)
    axes = panels(figure, count, height=3.6 if count == 1 else 2.4)
    for ax, track in zip(axes, outlook.tracks, strict=True):
        _draw_track(ax, track, outlook)
    keys = {name: handle for ax in axes for handle, name in zip(*ax.get_legend_handles_labels(), strict=True)}
    columns = 4 if figure.get_figwidth() > 7 else 2
    figure.legend(keys.values(), keys, loc="outside lower center", ncols=columns, frameon=False, fontsize=9)
    if count < outlook.total:
        figure.suptitle(f"The first {count} of {outlook.total:,} forecasts", fontsize=10)


def _draw_track(ax: Any, track: Track, outlook: Outlook) -> None:
    ax.plot(*_line(track.actual), color=INK, linewidth=1.2, label="Actual")
    joined = track.held_out and max(map(len, track.held_out)) <= JOINED
    start = {} if joined else {"marker": "o", "markersize": 3, "markevery": [0]}
    for line in [pd.concat(track.held_out)] if joined else track.held_out:
        name = f"Forecasts of {'test' if outlook.tested else 'validation'} rows"
        ax.plot(*_line(line), color=ORANGE, linewidth=1.4, label=name, **start)
    if track.ahead is not None:
        ahead, interval = track.ahead, f"{outlook.level:g}% interval"
        times, lone = _times(ahead.index), len(ahead) == 1
        ax.plot(times, ahead["forecast"], color=BLUE, linewidth=2, marker="o" * lone, label="Forecast")
        if lone:
            ax.vlines(times, ahead["lower"], ahead["upper"], color=BLUE, alpha=0.3, linewidth=6, label=interval)
        else:
            ax.fill_between(times, ahead["lower"], ahead["upper"], color=BLUE, alpha=0.2, linewidth=0, label=interval)
    ax.set_title(label(track.name, 44), loc="left", fontsize=11)
    ax.ticklabel_format(axis="y", useOffset=False, scilimits=(-4, 10))
    if isinstance(track.actual.index, pd.DatetimeIndex):
        date_along(ax)
    elif isinstance(track.actual.index, pd.TimedeltaIndex):
        ax.set_xlabel("seconds")
    if track.ahead is None:
        ax.set_xlabel("There is no forecast of the next steps.")


def _times(index: pd.Index) -> np.ndarray:
    """Times as Matplotlib takes them: dates by the clock on the wall, and durations in seconds."""
    if isinstance(index, pd.TimedeltaIndex):
        return index.total_seconds().to_numpy()
    return (index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else index).to_numpy()


def _line(series: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """Times and values, with a break at each long gap."""
    times, values = _times(series.index), series.to_numpy(float)
    steps = np.diff(times).astype(float)
    gaps = np.flatnonzero(steps > GAP * np.median(steps)) + 1 if len(steps) else np.array([], int)
    return np.insert(times, gaps, times[gaps]), np.insert(values, gaps, np.nan)
