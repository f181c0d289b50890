"""The time axis: the step between rows, the grid that it makes, and the times that come next.

Times are counted in ticks, whole steps from an origin. Steps shorter than a day follow elapsed time; days,
months and opening hours follow the clock on the wall, so that a clock change does not shift them.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

_SECOND = 10**6  # Durations are in microseconds, which reach dates that nanoseconds do not.
_DAY = 86_400 * _SECOND
_MONTH = 2_629_800 * _SECOND
_UNITS = {"week": 7 * _DAY, "day": _DAY, "hour": 3600 * _SECOND, "minute": 60 * _SECOND, "second": _SECOND}
_UNITS |= {"millisecond": 1000, "microsecond": 1}
_ALL_WEEK = tuple(range(7))


@dataclass(frozen=True)
class Step:
    """The distance from one row of a series to the next.

    Attributes:
        unit: What `size` counts: integer labels, microseconds or calendar months.
        size: The units in one step.
        weekdays: The days that have rows, Monday being 0.
        hours: The parts of the day that have rows, as (from, before) in microseconds; `()` for all of it.
        holidays: So many open days in a row may be absent as holidays. More make a gap.

    >>> step = infer_step([pd.date_range("2024-01-31", periods=3, freq="ME")])
    >>> str(step), step.periods
    ('month', (12.0,))
    """

    unit: Literal["row", "microsecond", "month"] = "row"
    size: int = 1
    weekdays: tuple[int, ...] = _ALL_WEEK
    hours: tuple[tuple[int, int], ...] = ()
    holidays: int = 0

    def __str__(self) -> str:
        if self.unit == "row":
            return _counted(self.size, "row", one="")
        units = {"year": 12, "quarter": 3, "month": 1} if self.unit == "month" else _UNITS
        name = next(n for n, size in units.items() if self.size % size == 0 and (n != "quarter" or self.size == 3))
        text = _counted(self.size // units[name], name, one="")
        if self._closes and self.size == _DAY:
            return "trading day" if self.holidays > 4 else "business day"
        return f"{text} in opening hours" if self._closes else text

    @property
    def periods(self) -> tuple[float, ...]:
        """The day, week and year in steps, those that are at least two."""
        if self.unit == "row":
            return ()
        if self.unit == "month":
            periods = [12 / self.size]
        else:
            day = (sum(end - start for start, end in self.hours) or _DAY) / self.size
            days = len(self.weekdays)
            periods = [day, day * days, day * (365.25 if days == 7 else round(365.25 * days / 7))]
            if self.size < 60 * _SECOND:
                periods.insert(0, 3600 * _SECOND / self.size)
        return tuple(dict.fromkeys(round(period, 2) for period in periods if period >= 2))

    def after(self, index: pd.Index, count: int) -> pd.Index:
        """The `count` times that follow the last of `index`. Future holidays are not known."""
        step = _step_for(index, self)
        if not isinstance(index, pd.DatetimeIndex):
            start = int(index[-1]) + step.size
            return pd.RangeIndex(start, start + count * step.size, step.size, name=index.name)
        if step.unit == "month":
            return _month_times(index, _months(index[-1:])[0] + step.size * np.arange(1, count + 1))
        last = _micros(index[-1:], step._on_wall)[0]
        reach = count
        while True:
            micros = last + step.size * np.arange(1, reach + 1)
            micros = micros[step._is_open(micros)]
            if len(micros) >= count:
                return _times(micros[:count], index, step._on_wall)
            if reach * step.size > (count + 1) * 8 * _DAY:
                raise ValueError(f"{index[-1]} is outside the opening hours that the model was trained on.")
            reach *= 4

    def to_json(self) -> dict[str, Any]:
        """The step as plain values that `json.dumps` takes."""
        return asdict(self)

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Step":
        """The step that `to_json` wrote."""
        hours = tuple((start, end) for start, end in saved["hours"])
        return cls(saved["unit"], saved["size"], tuple(saved["weekdays"]), hours, saved["holidays"])

    @property
    def _closes(self) -> bool:
        return bool(self.hours) or self.weekdays != _ALL_WEEK

    @property
    def _on_wall(self) -> bool:
        return self._closes or self.size % _DAY == 0

    def _is_open(self, micros: np.ndarray) -> np.ndarray:
        is_open = np.isin(_weekday(micros), self.weekdays) if self._closes else np.ones(len(micros), bool)
        if self.hours:
            is_open &= np.searchsorted(np.ravel(self.hours), micros % _DAY, side="right") % 2 == 1
        return is_open


def infer_step(indexes: Sequence[pd.Index]) -> Step:
    """The step that the series share, given the index of each. With no two times, it is a row."""
    dated = [index for index in indexes if isinstance(index, pd.DatetimeIndex)]
    if not dated:
        steps = _steps([index.to_numpy(np.int64) for index in indexes])
        return Step("row", _usual(steps, [1]) if len(steps) else 1)
    walls = [_micros(index, wall=True) for index in dated]
    steps = _steps(walls)
    if not len(steps):
        return Step()
    months = np.rint(steps / _MONTH)
    if np.mean((months > 0) & (np.abs(steps - months * _MONTH) < 6 * _DAY)) > 0.9:
        in_weeks = (steps % (7 * _DAY) == 0).all() and len(steps) > 1 and steps.min() == np.median(steps)
        if not (in_weeks or (len(steps) > 3 and (steps == 30 * _DAY).all())):
            return Step("month", _usual(months[months > 0].astype(np.int64), [1]))
    size = _usual(steps, list(_UNITS.values()))
    if size % _DAY and any(index.tz for index in dated):
        size = _usual(_steps([_micros(index, wall=False) for index in dated]), list(_UNITS.values()))
    if _DAY < size < 7 * _DAY and (steps % size).any() and not (steps % _DAY).any():
        some_days = _with_closures(_DAY, walls)  # Such as every Monday and Thursday.
        if some_days.weekdays != _ALL_WEEK:
            return some_days
    return _with_closures(size, walls) if _DAY % size == 0 else Step("microsecond", size)


def on_grid(frame: pd.DataFrame, step: Step) -> tuple[pd.DataFrame, tuple[str, ...]]:
    """One series with a row for each step, and notes on what that took.

    Times snap to the grid, the rows of one step are averaged (text takes the last), and gaps become rows
    of NaN. Weekends, nights and holidays without trading get no rows. A frame on its grid is returned itself.
    """
    step = _step_for(frame.index, step)
    if len(frame) < 2:
        return frame, ()
    if not frame.index.is_monotonic_increasing:
        frame = frame.sort_index(kind="stable")
    index = frame.index
    if step.unit == "month":
        counts = _months(pd.DatetimeIndex(index))
    else:
        counts = _micros(index, step._on_wall) if step.unit == "microsecond" else index.to_numpy(np.int64)
    if (np.diff(counts) == step.size).all() and not step._closes:
        return frame, ()

    if step.size == _DAY and step._closes and _only_holidays(counts, step):
        return frame, ()

    origin = _origin(counts, step.size)
    ticks = (counts - origin + step.size // 2) // step.size
    _check_step(index, counts, ticks, step)
    _check_reach(index, ticks, step)
    grid = _grid(np.unique(ticks), origin, step)
    moved = int((origin + ticks * step.size != counts).sum())
    repeats = np.flatnonzero(ticks[1:] == ticks[:-1])
    if len(grid) == len(frame) and not moved and not len(repeats):
        return frame, ()

    notes = [f"Moved {_counted(moved, 'time')} to the nearest step ({step})."] if moved else []
    frame = frame.set_axis(ticks)
    if frame.index.has_duplicates:
        notes.append(f"Averaged {_counted(len(repeats), 'repeated time')}, from {_shown(index[repeats[0]])}.")
        ways = {name: "mean" if kind.kind in "fiub" else "last" for name, kind in frame.dtypes.items()}
        frame = frame.groupby(level=0).agg(ways) if ways else frame[~frame.index.duplicated()]
    absent = ~np.isin(grid, ticks)
    if step.unit == "row":
        times = pd.Index(origin + grid * step.size, name=index.name)
    elif step.unit == "month":
        times = _month_times(pd.DatetimeIndex(index), origin + grid * step.size)
    else:
        times = _times(origin + grid * step.size, pd.DatetimeIndex(index), step._on_wall)
    if absent.any():
        gaps = _counted(int((absent[1:] & ~absent[:-1]).sum()), "gap")
        steps = _counted(int(absent.sum()), "missing step")
        notes.append(f"Found {gaps} with {steps}, from {_shown(times[absent][0])}.")
    return frame.reindex(grid).set_axis(times), tuple(notes)


def _step_for(index: pd.Index, step: Step) -> Step:
    """`step`, unless only one of it and the index has dates, or the index merely numbers its rows."""
    if isinstance(index, pd.DatetimeIndex):
        if step.unit != "row":
            return step
        own = infer_step([index])
        return Step("microsecond", _DAY) if own.unit == "row" else own
    if isinstance(index, pd.RangeIndex) and index.step == 1 and len(index) > 1:
        return Step()
    return step if step.unit == "row" else infer_step([index])


def _steps(series: Sequence[np.ndarray]) -> np.ndarray:
    steps = np.concatenate([np.zeros(0, np.int64), *(np.diff(np.sort(counts)) for counts in series)])
    return steps[steps > 0]


def _usual(steps: np.ndarray, units: Sequence[int]) -> int:
    """The step of which the others are multiples, or else the round step that they jitter about."""
    sizes, counts = np.unique(steps, return_counts=True)
    for size in sizes[counts >= 0.1 * len(steps)]:
        if counts[sizes % size == 0].sum() >= 0.9 * len(steps) and (size >= units[-1] * 1000 or len(units) == 1):
            return int(size)
    if counts.max() > max(len(steps) / 2, 1):
        return int(sizes[counts.argmax()])
    middle = np.quantile(steps, 0.4, method="lower")
    single = steps[(steps > 0.5 * middle) & (steps < 1.6 * middle)]
    mean, doubt = single.mean(), 3 * single.std() / np.sqrt(len(single))
    for unit in sorted({unit * times for unit in units for times in (1, 5, 10, 15, 30, 100)}, reverse=True):
        size = round(mean / unit) * unit
        if size and abs(size - mean) <= max(doubt, 0.002 * mean) and (unit in units or size == unit):
            return int(size)
    return max(round(mean), 1)


def _with_closures(size: int, walls: Sequence[np.ndarray]) -> Step:
    """The step of `size`, with the weekdays and the hours at which the series have next to no rows."""
    micros = np.concatenate(walls)
    origin = _origin(micros, size)
    micros = np.unique((micros - origin + size // 2) // size) * size + origin
    days = np.unique(micros // _DAY)
    weekdays = _open_weekdays(days)
    hours: tuple[tuple[int, int], ...] = ()
    if size < _DAY and len(days) > 1:
        slots, counts = np.unique(micros % _DAY, return_counts=True)
        slots = slots[counts >= 0.05 * counts.max()]
        # A closure is a stretch of the day that is too long to be empty on every day by chance.
        taken = min(counts.sum() / len(slots) / len(days), 0.9)
        empty = np.diff(slots, append=slots[0] + _DAY) // size - 1
        closed = (empty * size >= _DAY // 48) & (empty * len(days) * -np.log1p(-taken) > 12)
        if closed.any() and (np.diff(micros) > size).sum() >= min(2, len(days) - 1) and counts.max() > 1:
            ends, starts = slots[closed] + size, np.roll(slots, -1)[closed]
            edges = sorted([*starts, *ends] if closed[-1] else [0, *starts, *ends, _DAY])
            hours = tuple((int(start), int(end)) for start, end in zip(edges[::2], edges[1::2], strict=True))
    if weekdays == _ALL_WEEK and not hours:
        return Step("microsecond", size)
    mask = [day in weekdays for day in _ALL_WEEK]
    dates = days.astype("datetime64[D]")
    absent = np.busday_count(dates[:-1] + np.timedelta64(1, "D"), dates[1:], weekmask=mask)
    holidays = 0 if weekdays == _ALL_WEEK else 15 if ((absent > 0) & (absent < 5)).sum() > 2 else 4
    return Step("microsecond", size, weekdays, hours, holidays)


def _open_weekdays(days: np.ndarray) -> tuple[int, ...]:
    """The weekdays that are not, week after week, absent from these distinct days."""
    present = np.bincount(_weekday(days * _DAY), minlength=7)
    passed = (days[-1] - days[0] - (np.arange(7) - _weekday(days[0] * _DAY)) % 7) // 7 + 1
    closed = (present <= 0.05 * present.max()) & (passed > 0)
    weekend = closed[5:].all() and closed.sum() <= 3 and len(days) >= 4
    if not weekend and (present.max() < 4 or closed.sum() > 5):
        return _ALL_WEEK
    if present.max() < 4:
        return (0, 1, 2, 3, 4)
    return tuple(int(day) for day in np.flatnonzero(~closed))


def _origin(counts: np.ndarray, size: int) -> int:
    """Where the grid starts: where most times fall in a step, or the round time that they jitter about."""
    phases, shares = np.unique(counts % size, return_counts=True)
    if shares.max() > len(counts) / 2 or size <= 12:
        return int(phases[shares.argmax()])
    centre = np.angle(np.exp(2j * np.pi * (counts % size / size)).mean()) / (2 * np.pi) * size
    grain = next((unit for unit in _UNITS.values() if unit * 7 <= size), 1)
    return 0 if abs(centre) < 0.1 * size else int(round(centre / grain) * grain)


def _grid(ticks: np.ndarray, origin: int, step: Step) -> np.ndarray:
    """The distinct `ticks`, and those between them at which a row is missing."""
    grid = np.arange(ticks[0], ticks[-1] + 1)
    if not step._closes:
        return grid
    expected = step._is_open(origin + grid * step.size)
    expected[ticks - ticks[0]] = False
    before = np.searchsorted(ticks, grid, side="right") - 1
    absent = np.bincount(before[expected], minlength=len(ticks))
    # A break that runs into another day is a holiday or an early close, unless it is too long for one.
    days = (origin + ticks * step.size) // _DAY
    per_day = (sum(end - start for start, end in step.hours) or _DAY) // step.size
    overnight = np.diff(days, append=days[-1]) > (0 if step.hours or step.size == _DAY else 1)
    holiday = overnight & (absent < (step.holidays + 1) * per_day)
    return np.union1d(ticks, grid[expected & ~holiday[before]])


def _only_holidays(micros: np.ndarray, step: Step) -> bool:
    """Whether these are distinct open days at one time of day, with no gap between them."""
    days, mask = (micros // _DAY).astype("datetime64[D]"), [day in step.weekdays for day in _ALL_WEEK]
    if (np.diff(micros) % _DAY).any() or not np.is_busday(days, mask).all():
        return False
    moves = np.busday_count(days[:-1], days[1:], mask)
    return bool(moves.min() == 1 and moves.max() <= step.holidays + 1)


def _check_step(index: pd.Index, counts: np.ndarray, ticks: np.ndarray, step: Step) -> None:
    """Refuse a series that has another step. A few rows cannot tell a longer step from gaps."""
    moves = np.diff(ticks)[np.asarray(index[1:] != index[:-1])]
    if len(moves) < 2:
        return
    differs = np.mean(moves == 0) > 0.4 or not (moves == 1).any()
    if step.unit == "microsecond" and step.size <= _DAY and len(moves) > 10 and not differs:
        days = np.unique((counts if step._on_wall else _micros(index, wall=True)) // _DAY)
        if step.weekdays != _ALL_WEEK:
            differs = len(days) > 6 and np.mean(~np.isin(_weekday(days * _DAY), step.weekdays)) > 0.12
        else:
            differs = len(days) > 20 and _open_weekdays(days) != _ALL_WEEK
    if differs and (own := infer_step([index])) != step and str(own) != str(step):
        raise ValueError(f"These rows have the step {str(own)!r}, not {str(step)!r}. Resample them, or train on them.")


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


def _micros(index: pd.Index, wall: bool) -> np.ndarray:
    """Microseconds since 1970, on the local clock or in UTC."""
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index = index.tz_localize(None) if wall else index.tz_convert(None)
    return index.to_numpy().astype("datetime64[us]", copy=False).view(np.int64)


def _times(micros: np.ndarray, like: pd.DatetimeIndex, wall: bool) -> pd.DatetimeIndex:
    """The inverse of `_micros`, with the zone, name and, where it suffices, resolution of `like`."""
    times = pd.DatetimeIndex(micros.astype("datetime64[us]"), name=like.name)
    if like.unit == "ns" or not (micros % _SECOND).any():
        times = times.as_unit(like.unit)
    if like.tz is None:
        return times
    if wall:
        return times.tz_localize(like.tz, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")
    return times.tz_localize("UTC").tz_convert(like.tz)


def _weekday(micros: np.ndarray) -> np.ndarray:
    return (micros // _DAY + 3) % 7


def _months(index: pd.DatetimeIndex) -> np.ndarray:
    return _micros(index, wall=True).astype("datetime64[us]").astype("datetime64[M]").view(np.int64)


def _month_times(like: pd.DatetimeIndex, months: np.ndarray) -> pd.DatetimeIndex:
    """A time in each of `months`, on the day of the month that `like` keeps to."""

    def on_day(months: np.ndarray, day: int, roll: Any) -> np.ndarray:
        first, following = ((months + n).astype("datetime64[M]").astype("datetime64[D]") for n in (0, 1))
        dates = np.minimum(first + np.timedelta64(day - 1, "D"), following - np.timedelta64(1, "D"))
        return (np.busday_offset(dates, 0, roll=roll) if roll else dates).view(np.int64)

    recent = like[-36:]
    micros, own = _micros(recent, wall=True), _months(recent)
    days = (31, 1, *(int(day) for day in np.unique(recent.day)[::-1]))
    rules = [(day, roll) for roll in (None, "backward", "forward") for day in days]
    rule = max(rules, key=lambda rule: (on_day(own, *rule) == micros // _DAY).sum())
    return _times(on_day(months, *rule) * _DAY + micros[-1] % _DAY, like, wall=True)


def _counted(count: int, noun: str, one: str = "1 ") -> str:
    return f"{one}{noun}" if count == 1 else f"{count:,} {noun}s"


def _shown(time: object) -> str:
    return str(time).removesuffix(" 00:00:00")
