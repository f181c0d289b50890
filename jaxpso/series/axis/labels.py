"""From the labels of an index to whole numbers, and back."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

SECOND = 10**6  # Durations are in microseconds, which reach dates that nanoseconds do not.
DAY = 86_400 * SECOND
MONTH = 2_629_800 * SECOND
UNITS = {"week": 7 * DAY, "day": DAY, "hour": 3600 * SECOND, "minute": 60 * SECOND, "second": SECOND}
UNITS |= {"millisecond": 1000, "microsecond": 1}
ALL_WEEK = tuple(range(7))
ROLLS = (None, "backward", "forward")  # where a date that falls on a weekend goes


def to_micros(index: pd.Index, wall: bool) -> np.ndarray:
    """Microseconds since 1970, on the local clock or in UTC; or the length of each duration."""
    if isinstance(index, pd.TimedeltaIndex):
        return index.to_numpy().astype("timedelta64[us]", copy=False).view(np.int64)
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index = index.tz_localize(None) if wall else index.tz_convert(None)
    return index.to_numpy().astype("datetime64[us]", copy=False).view(np.int64)


def to_times(micros: np.ndarray, like: pd.DatetimeIndex, wall: bool) -> pd.DatetimeIndex:
    """The inverse of `to_micros`, with the zone, name and, where it suffices, resolution of `like`."""
    times = pd.DatetimeIndex(micros.astype("datetime64[us]"), name=like.name)
    if like.unit == "ns" or not (micros % SECOND).any():
        times = times.as_unit(like.unit)
    if like.tz is None:
        return times
    if wall:
        return times.tz_localize(like.tz, ambiguous=np.ones(len(times), bool), nonexistent="shift_forward")
    return times.tz_localize("UTC").tz_convert(like.tz)


def to_durations(micros: np.ndarray, like: pd.Index) -> pd.TimedeltaIndex:
    """Microseconds as durations, with the name and, where it suffices, resolution of `like`."""
    durations = micros.astype("timedelta64[us]")
    own = durations.astype(like.to_numpy().dtype)
    return pd.TimedeltaIndex(own if (own == durations).all() else durations).rename(like.name)


def float_labels(values: np.ndarray, like: pd.Index, spacing: float) -> pd.Index:
    """`values` without the error of their sums, so that 0.2 is followed by 0.3."""
    # Labels that are large beside their spacing have fewer digits to spare.
    grain = np.clip(1e-13 * np.abs(values).max(initial=0), 1e-10 * spacing, 1e-3 * spacing)
    decimals = -int(np.floor(np.log10(grain)))
    return pd.Index([round(float(value), decimals) + 0.0 for value in values], dtype=float, name=like.name)


def weekday(micros: np.ndarray) -> np.ndarray:
    return (micros // DAY + 3) % 7


def to_months(index: pd.DatetimeIndex) -> np.ndarray:
    return to_micros(index, wall=True).astype("datetime64[us]").astype("datetime64[M]").view(np.int64)


def month_times(like: pd.DatetimeIndex, months: np.ndarray) -> pd.DatetimeIndex:
    """A time in each of `months`, on the day of the month that `like` keeps to."""
    recent = like[-36:]
    micros, own = to_micros(recent, wall=True), to_months(recent)
    days = (31, 1, *(int(day) for day in np.unique(recent.day)[::-1]))
    rules = [(day, roll) for roll in ROLLS for day in days]
    rule = max(rules, key=lambda rule: (on_day(own, *rule) == micros // DAY).sum())
    return to_times(on_day(months, *rule) * DAY + micros[-1] % DAY, like, wall=True)


def to_half_months(index: pd.DatetimeIndex, days: Sequence[int]) -> np.ndarray:
    """The half months from 1970 to the nearest of the two `days` of a month."""
    near = 2 * to_months(index)[:, None] + np.arange(-1, 3)
    distance = np.abs(_half_month_dates(near, days) - to_micros(index, wall=True)[:, None] // DAY)
    return near[np.arange(len(near)), distance.argmin(1)]


def half_month_times(like: pd.DatetimeIndex, halves: np.ndarray, days: Sequence[int]) -> pd.DatetimeIndex:
    """The inverse of `to_half_months`, at the last time of day in `like`, and off weekends if `like` is."""
    micros, own = to_micros(like[-72:], wall=True), to_half_months(like[-72:], days)
    roll = max(ROLLS, key=lambda roll: (_half_month_dates(own, days, roll) == micros // DAY).sum())
    return to_times(_half_month_dates(halves, days, roll) * DAY + micros[-1] % DAY, like, wall=True)


def on_day(months: np.ndarray, day: int | np.ndarray, roll: Any = None) -> np.ndarray:
    """That day of each month, or its last if it has fewer, in days since 1970. `roll` moves it off a weekend."""
    first, following = ((months + n).astype("datetime64[M]").astype("datetime64[D]") for n in (0, 1))
    dates = np.minimum(first.view(np.int64) + day, following.view(np.int64)) - 1
    return np.busday_offset(dates.view("datetime64[D]"), 0, roll=roll).view(np.int64) if roll else dates


def _half_month_dates(halves: np.ndarray, days: Sequence[int], roll: Any = None) -> np.ndarray:
    return on_day(halves // 2, np.array(days)[halves % 2], roll)
