"""The step between rows: how it is inferred, and the times that it leads to."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from jaxpso.reading.names import counted
from jaxpso.series.axis.labels import (
    ALL_WEEK,
    DAY,
    MONTH,
    SECOND,
    UNITS,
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
from jaxpso.series.axis.patterns import distances, find_origin, half_month_days, open_weekdays, single_steps, usual_step


@dataclass(frozen=True)
class Step:
    """The distance from one row of a series to the next.

    Attributes:
        unit: What `size` counts: integer labels, float labels, or microseconds of elapsed time, which have no
            calendar; or microseconds, half months or months between dates.
        size: The units in one step.
        weekdays: The days that have rows, Monday being 0.
        hours: The parts of the day that have rows, as (from, before) in microseconds; `()` for all of it.
        holidays: So many open days in a row may be absent as holidays. More make a gap.
        days: The two days of the month on which half months fall, 31 being the last of any month.
        spacing: The distance between float labels.

    >>> step = infer_step([pd.date_range("2024-01-31", periods=3, freq="ME")])
    >>> str(step), step.periods
    ('month', (12.0,))
    """

    unit: Literal["row", "float", "elapsed", "microsecond", "half month", "month"] = "row"
    size: int = 1
    weekdays: tuple[int, ...] = ALL_WEEK
    hours: tuple[tuple[int, int], ...] = ()
    holidays: int = 0
    days: tuple[int, ...] = ()
    spacing: float = 1.0

    def __str__(self) -> str:
        if self.unit == "row":
            return counted(self.size, "row").removeprefix("1 ")
        if self.unit == "float":
            return f"{self.spacing:g}"
        if self.unit == "half month":
            return self.unit
        units = {"year": 12, "quarter": 3, "month": 1} if self.unit == "month" else UNITS
        name = next(n for n, size in units.items() if self.size % size == 0 and (n != "quarter" or self.size == 3))
        text = counted(self.size // units[name], name).removeprefix("1 ")
        if self.closes and self.size == DAY:
            return "trading day" if self.holidays > 4 else "business day"
        return f"{text} in opening hours" if self.closes else text

    @property
    def periods(self) -> tuple[float, ...]:
        """The day, week and year in steps, those that are at least two."""
        if not self.dated:
            return ()
        if self.unit == "half month":
            return (24.0,)
        if self.unit == "month":
            periods = [12 / self.size]
        else:
            day = (sum(end - start for start, end in self.hours) or DAY) / self.size
            days = len(self.weekdays)
            periods = [day, day * days, day * (365.25 if days == 7 else round(365.25 * days / 7))]
            if self.size < 60 * SECOND:
                periods.insert(0, 3600 * SECOND / self.size)
        return tuple(dict.fromkeys(round(period, 2) for period in periods if period >= 2))

    def after(self, index: pd.Index, count: int) -> pd.Index:
        """The `count` times that follow the last of `index`. Future holidays are not known."""
        step = step_for(index, self)
        ahead = np.arange(1, count + 1)
        if step.unit == "float":
            return float_labels(float(index[-1]) + step.spacing * ahead, index, step.spacing)
        if step.unit == "elapsed":
            return index[-1:].repeat(count) + to_durations(step.size * ahead, index)
        if not isinstance(index, pd.DatetimeIndex):
            start = int(index[-1]) + step.size
            return pd.RangeIndex(start, start + count * step.size, step.size, name=index.name)
        if step.unit == "month":
            return month_times(index, to_months(index[-1:])[0] + step.size * ahead)
        if step.unit == "half month":
            return half_month_times(index, to_half_months(index[-1:], step.days)[0] + ahead, step.days)
        last = to_micros(index[-1:], step.on_wall)[0]
        reach = count
        while True:
            micros = last + step.size * np.arange(1, reach + 1)
            micros = micros[step.is_open(micros)]
            if len(micros) >= count:
                return to_times(micros[:count], index, step.on_wall)
            if reach * step.size > (count + 1) * 8 * DAY:
                raise ValueError(f"{index[-1]} is outside the opening hours that the model was trained on.")
            reach *= 4

    @property
    def dated(self) -> bool:
        """Whether the step is between dates, and so has a calendar."""
        return self.unit in ("microsecond", "half month", "month")

    @property
    def closes(self) -> bool:
        """Whether some weekdays or hours have no rows."""
        return bool(self.hours) or self.weekdays != ALL_WEEK

    @property
    def on_wall(self) -> bool:
        """Whether the step follows the local clock, and not elapsed time."""
        return self.closes or self.size % DAY == 0

    def is_open(self, micros: np.ndarray) -> np.ndarray:
        is_open = np.isin(weekday(micros), self.weekdays) if self.closes else np.ones(len(micros), bool)
        if self.hours:
            is_open &= np.searchsorted(np.ravel(self.hours), micros % DAY, side="right") % 2 == 1
        return is_open


def infer_step(indexes: Sequence[pd.Index]) -> Step:
    """The step that the series share, given the index of each. With no two dates, it is a row."""
    dated = [index for index in indexes if isinstance(index, pd.DatetimeIndex)]
    if not dated:
        return _undated_step(indexes)
    walls = [to_micros(index, wall=True) for index in dated]
    steps = distances(walls)
    if not len(steps):
        return Step()
    if days := half_month_days(walls, steps):
        return Step("half month", days=days)
    months = np.rint(steps / MONTH)
    if np.mean((months > 0) & (np.abs(steps - months * MONTH) < 6 * DAY)) > 0.9:
        in_weeks = (steps % (7 * DAY) == 0).all() and len(steps) > 1 and steps.min() == np.median(steps)
        if not (in_weeks or (len(steps) > 3 and (steps == 30 * DAY).all())):
            return Step("month", usual_step(months[months > 0].astype(np.int64), [1]))
    size = usual_step(steps, list(UNITS.values()))
    if size % DAY and any(index.tz for index in dated):
        size = usual_step(distances([to_micros(index, wall=False) for index in dated]), list(UNITS.values()))
    if DAY < size < 7 * DAY and (steps % size).any() and not (steps % DAY).any():
        some_days = _with_closures(DAY, walls)  # Such as every Monday and Thursday.
        if some_days.weekdays != ALL_WEEK:
            return some_days
    return _with_closures(size, walls) if DAY % size == 0 else Step("microsecond", size)


def step_for(index: pd.Index, step: Step) -> Step:
    """`step`, unless it is for another kind of index, or the index merely numbers its rows."""
    if isinstance(index, pd.DatetimeIndex):
        if step.unit == "half month" and (own := infer_step([index])).unit == step.unit:
            return own  # It may keep to other days of the month.
        if step.dated:
            return step
        own = infer_step([index])
        return Step("microsecond", DAY) if own.unit == "row" else own
    if isinstance(index, pd.TimedeltaIndex):
        return step if step.unit == "elapsed" else infer_step([index])
    if index.dtype.kind == "f":
        return step if step.unit == "float" else infer_step([index])
    if isinstance(index, pd.RangeIndex) and index.step == 1 and len(index) > 1:
        return Step()
    return step if step.unit == "row" else infer_step([index])


def _undated_step(indexes: Sequence[pd.Index]) -> Step:
    """The step of durations, floats or integers. A lone duration is taken to step by a second."""
    if any(isinstance(index, pd.TimedeltaIndex) for index in indexes):
        steps = distances([to_micros(index, wall=False) for index in indexes])
        return Step("elapsed", usual_step(steps, list(UNITS.values())) if len(steps) else SECOND)
    if any(index.dtype.kind == "f" for index in indexes):
        single = single_steps(distances([index.to_numpy(float) for index in indexes]))
        return Step("float", spacing=float(f"{single.mean():.14g}") if len(single) else 1.0)
    steps = distances([index.to_numpy(np.int64) for index in indexes])
    return Step("row", usual_step(steps, [1]) if len(steps) else 1)


def _with_closures(size: int, walls: Sequence[np.ndarray]) -> Step:
    """The step of `size`, with the weekdays and the hours at which the series have next to no rows."""
    micros = np.concatenate(walls)
    origin = find_origin(micros, size)
    # Asked for counts, NumPy sorts, which is many times faster than its hash table for millions of values.
    micros = np.unique((micros - origin + size // 2) // size, return_counts=True)[0] * size + origin
    days = np.unique(micros // DAY)
    weekdays = open_weekdays(days)
    hours: tuple[tuple[int, int], ...] = ()
    if size < DAY and len(days) > 1:
        slots, counts = np.unique(micros % DAY, return_counts=True)
        slots = slots[counts >= 0.05 * counts.max()]
        # A closure is a stretch of the day that is too long to be empty on every day by chance.
        taken = min(counts.sum() / len(slots) / len(days), 0.9)
        empty = np.diff(slots, append=slots[0] + DAY) // size - 1
        closed = (empty * size >= DAY // 48) & (empty * len(days) * -np.log1p(-taken) > 12)
        if closed.any() and (np.diff(micros) > size).sum() >= min(2, len(days) - 1) and counts.max() > 1:
            ends, starts = slots[closed] + size, np.roll(slots, -1)[closed]
            edges = sorted([*starts, *ends] if closed[-1] else [0, *starts, *ends, DAY])
            hours = tuple((int(start), int(end)) for start, end in zip(edges[::2], edges[1::2], strict=True))
    if weekdays == ALL_WEEK and not hours:
        return Step("microsecond", size)
    mask = [day in weekdays for day in ALL_WEEK]
    dates = days.astype("datetime64[D]")
    absent = np.busday_count(dates[:-1] + np.timedelta64(1, "D"), dates[1:], weekmask=mask)
    holidays = 0 if weekdays == ALL_WEEK else 15 if ((absent > 0) & (absent < 5)).sum() > 2 else 4
    return Step("microsecond", size, weekdays, hours, holidays)
