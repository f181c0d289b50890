"""The time axes of many series at once. They lie end to end in one index, and `starts` [S + 1] bounds each."""

import itertools

import numpy as np
import pandas as pd

from jaxpso.series.axis.grid import on_grid
from jaxpso.series.axis.labels import to_micros
from jaxpso.series.axis.step import Step


def off_grid(index: pd.Index, starts: np.ndarray, step: Step) -> np.ndarray:
    """The series that `on_grid` may change, or refuse."""
    if _adds_up(index, step):
        counts = index.to_numpy() if step.unit == "row" else to_micros(index, wall=False)
        uneven = np.append(np.diff(counts) != step.size, False)
        uneven[starts[1:] - 1] = False
        return np.flatnonzero(np.logical_or.reduceat(uneven, starts[:-1]))
    distinct, which = _distinct(index, starts)
    frames = (pd.DataFrame(index=one) for one in distinct)
    return np.flatnonzero(np.array([on_grid(frame, step)[0] is not frame for frame in frames])[which])


def following(index: pd.Index, starts: np.ndarray, step: Step, count: int) -> pd.Index:
    """The `count` times after each series, series by series."""
    if len(starts) == 2:
        return step.after(index, count)
    if _adds_up(index, step):
        offsets = (step.after(index[:1], count) - index[0]).to_numpy()
        return index[starts[1:] - 1].repeat(count) + np.tile(offsets, len(starts) - 1)
    distinct, which = _distinct(index, starts)
    first, *others = (step.after(one, count) for one in distinct)
    return first.append(others)[(count * which[:, None] + np.arange(count)).ravel()]


def _adds_up(index: pd.Index, step: Step) -> bool:
    """Whether every step adds the same amount to a label, wherever it falls."""
    kind = {"row": "i", "elapsed": "m", "microsecond": "M"}.get(step.unit)
    return index.dtype.kind == kind and not step.closes and not (step.on_wall and getattr(index, "tz", None))


def _distinct(index: pd.Index, starts: np.ndarray) -> tuple[list[pd.Index], np.ndarray]:
    """The distinct indexes among the series, and which of them each has."""
    labels = to_micros(index, wall=False) if index.dtype.kind in "Mm" else index.to_numpy()
    places: dict[bytes, int] = {}
    which = np.array([places.setdefault(labels[a:b].tobytes(), len(places)) for a, b in itertools.pairwise(starts)])
    return [index[starts[first] : starts[first + 1]] for first in np.unique(which, return_index=True)[1]], which
