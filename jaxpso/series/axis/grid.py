"""From rows at any times to a row for each step."""

import numpy as np
import pandas as pd

from jaxpso.reading.names import counted
from jaxpso.series.axis.labels import (
    ALL_WEEK,
    DAY,
    float_labels,
    half_month_times,
    month_times,
    to_durations,
    to_half_months,
    to_micros,
    to_months,
    to_times,
    weekday,
)
from jaxpso.series.axis.patterns import distances, find_origin, open_weekdays, single_steps
from jaxpso.series.axis.step import Step, infer_step, step_for

OTHER_STEP = "These rows have the step {!r}, not {!r}. Resample them, or train on them."


def on_grid(frame: pd.DataFrame, step: Step) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """One series with a row for each step, and notes on what that took.

    Times snap to the grid, the rows of one step are averaged (text takes the last), and gaps become rows
    of NaN. Weekends, nights and holidays without trading get no rows. A frame on its grid is returned itself.
    """
    step = step_for(frame.index, step)
    if len(frame) < 2:
        return frame, ()
    if not frame.index.is_monotonic_increasing:
        frame = frame.sort_index(kind="stable")
    index = frame.index
    if step.unit == "float":
        _check_spacing(index, step)
    counts = _counts(index, step)
    off_day = 0
    if step.unit == "half month":
        dates = pd.DatetimeIndex(index)
        off_day = int((half_month_times(dates, counts, step.days).day != dates.day).sum())
    if (np.diff(counts) == step.size).all() and not step.closes and not off_day:
        return frame, ()

    if step.size == DAY and step.closes and _only_holidays(counts, step):
        return frame, ()

    origin = find_origin(counts, step.size)
    ticks = (counts - origin + step.size // 2) // step.size
    _check_step(index, counts, ticks, step)
    _check_reach(index, ticks, step)
    grid = _grid(np.unique(ticks), origin, step)
    moved = off_day + int((origin + ticks * step.size != counts).sum())
    repeats = np.flatnonzero(ticks[1:] == ticks[:-1])
    if len(grid) == len(frame) and not moved and not len(repeats):
        return frame, ()

    notes = [f"Moved {counted(moved, 'time')} to the nearest step ({step})."] if moved else []
    frame = frame.set_axis(ticks)
    if frame.index.has_duplicates:
        notes.append(f"Averaged {counted(len(repeats), 'repeated time')}, from {_shown(index[repeats[0]])}.")
        ways = {name: "mean" if kind.kind in "fiub" else "last" for name, kind in frame.dtypes.items()}
        frame = frame.groupby(level=0).agg(ways) if ways else frame[~frame.index.duplicated()]
    absent = ~np.isin(grid, ticks)
    times = _labels(origin + grid * step.size, index, step)
    if absent.any():
        gaps = counted(int((absent[1:] & ~absent[:-1]).sum()), "gap")
        steps = counted(int(absent.sum()), "missing step")
        notes.append(f"Found {gaps} with {steps}, from {_shown(times[absent][0])}.")
    return frame.reindex(grid).set_axis(times), tuple(notes)


def _counts(index: pd.Index, step: Step) -> np.ndarray:
    """Each label as a whole number of the step's units."""
    match step.unit:
        case "row":
            return index.to_numpy(np.int64)
        case "float":
            return np.rint((index.to_numpy(float) - index[0]) / step.spacing).clip(max=2**62).astype(np.int64)
        case "month":
            return to_months(pd.DatetimeIndex(index))
        case "half month":
            return to_half_months(pd.DatetimeIndex(index), step.days)
    return to_micros(index, step.on_wall)


def _labels(counts: np.ndarray, like: pd.Index, step: Step) -> pd.Index:
    """The inverse of `_counts`."""
    match step.unit:
        case "row":
            return pd.Index(counts, name=like.name)
        case "float":
            return float_labels(like[0] + counts * step.spacing, like, step.spacing)
        case "elapsed":
            return to_durations(counts, like)
        case "month":
            return month_times(pd.DatetimeIndex(like), counts)
        case "half month":
            return half_month_times(pd.DatetimeIndex(like), counts, step.days)
    return to_times(counts, pd.DatetimeIndex(like), step.on_wall)


def _grid(ticks: np.ndarray, origin: int, step: Step) -> np.ndarray:
    """The distinct `ticks`, and those between them at which a row is missing."""
    grid = np.arange(ticks[0], ticks[-1] + 1)
    if not step.closes:
        return grid
    expected = step.is_open(origin + grid * step.size)
    expected[ticks - ticks[0]] = False
    before = np.searchsorted(ticks, grid, side="right") - 1
    absent = np.bincount(before[expected], minlength=len(ticks))
    # A break that runs into another day is a holiday or an early close, unless it is too long for one.
    days = (origin + ticks * step.size) // DAY
    per_day = (sum(end - start for start, end in step.hours) or DAY) // step.size
    overnight = np.diff(days, append=days[-1]) > (0 if step.hours or step.size == DAY else 1)
    holiday = overnight & (absent < (step.holidays + 1) * per_day)
    return np.union1d(ticks, grid[expected & ~holiday[before]])


def _only_holidays(micros: np.ndarray, step: Step) -> bool:
    """Whether these are distinct open days at one time of day, with no gap between them."""
    days, mask = (micros // DAY).astype("datetime64[D]"), [day in step.weekdays for day in ALL_WEEK]
    if (np.diff(micros) % DAY).any() or not np.is_busday(days, mask).all():
        return False
    moves = np.busday_count(days[:-1], days[1:], mask)
    return bool(moves.min() == 1 and moves.max() <= step.holidays + 1)


def _check_step(index: pd.Index, counts: np.ndarray, ticks: np.ndarray, step: Step) -> None:
    """Refuse a series that has another step. A few rows cannot tell a longer step from gaps."""
    moves = np.diff(ticks)[np.asarray(index[1:] != index[:-1])]
    if len(moves) < 2:
        return
    differs = np.mean(moves == 0) > 0.4 or not (moves == 1).any()
    if step.unit == "microsecond" and step.size <= DAY and len(moves) > 10 and not differs:
        days = np.unique((counts if step.on_wall else to_micros(index, wall=True)) // DAY)
        if step.weekdays != ALL_WEEK:
            differs = len(days) > 6 and np.mean(~np.isin(weekday(days * DAY), step.weekdays)) > 0.12
        else:
            differs = len(days) > 20 and open_weekdays(days) != ALL_WEEK
    if differs and (own := infer_step([index])) != step and str(own) != str(step):
        raise ValueError(OTHER_STEP.format(str(own), str(step)))


def _check_spacing(index: pd.Index, step: Step) -> None:
    """Refuse float labels that have another step. Unless they jitter, a small difference tells."""
    own, single = infer_step([index]), single_steps(distances([index.to_numpy(float)]))
    if len(single) and not np.isclose(own.spacing, step.spacing, rtol=0.01, atol=2 * single.std()):
        raise ValueError(OTHER_STEP.format(str(own), str(step)))


def _check_reach(index: pd.Index, ticks: np.ndarray, step: Step) -> None:
    """Refuse a grid that would be nearly all gap, before any memory is spent on it."""
    moves = np.diff(ticks)
    at, span = int(moves.argmax()), int(ticks[-1] - ticks[0])
    few = min(at + 1, len(moves) - at) <= max(1, len(ticks) // 100)
    stray = few and moves[at] > max(5 * (span - moves[at]), 1000)
    if stray or span > max(min(100 * len(ticks), 10 * len(ticks) + 10**7), 10_000):
        lone, near = (at, at + 1) if 2 * at < len(moves) - 1 else (at + 1, at)
        raise ValueError(
            f"The time {_shown(index[lone])} lies {int(moves[at]):,} steps ({step}) from "
            f"{_shown(index[near])}, so {len(ticks):,} rows would stretch to {span + 1:,}. "
            "Correct or remove it, or resample the data."
        )


def _shown(time: object) -> str:
    return str(time).removesuffix(" 00:00:00")
