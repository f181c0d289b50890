"""Which columns hold the time, and the index that they make together."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from jaxpso.reading.dates import CLOCK, MONTHS, read_dates
from jaxpso.reading.names import fold, listed, role
from jaxpso.reading.numbers import parse_number, sample

_NAT = np.datetime64("NaT", "us")
_DAY = np.timedelta64(1, "D")
_DATED = ("time", "year", "quarter", "month", "week", "day")
_SECONDS = {"hour": 3600, "minute": 60, "second": 1}
_LIMITS = {"year": (1000, 2999), "quarter": (1, 4), "month": (1, 12), "week": (1, 53), "day": (1, 31)}
_LIMITS |= {"yearday": (1, 366), "hour": (0, 24), "minute": (0, 59), "second": (0, 60)}


class Time(NamedTuple):
    """A time for each row, missing where it has none, and where the times came from."""

    values: pd.Index
    columns: tuple[str, ...]
    dayfirst: bool | None = None


def find_time(columns: Mapping[str, pd.Series], dayfirst: bool | None, named: bool = False) -> Time | None:
    """The time that `columns` hold: a date, then a time of day to go with it.

    If they are `named` by the user, they may be called anything and must all take part.
    """
    roles = {name: role(name) for name in columns}
    time = _date_column(columns, roles, dayfirst) or _date_parts(columns, roles, named)
    time = time or _number_column(columns, roles, named)
    if time is not None and isinstance(time.values, pd.DatetimeIndex):
        time = _add_clock(time, {name: columns[name] for name in columns if name not in time.columns}, named)
    if named and (time is None or len(time.columns) < len(columns)):
        name = next(name for name in columns if time is None or name not in time.columns)
        raise ValueError(
            f"Column {name!r} cannot be read as a time: it has {listed(columns[name].dropna()[:3])}. "
            "Write times like 2024-01-31 13:00, or keep the rows in their order with time=()."
        )
    return time


def _date_column(
    columns: Mapping[str, pd.Series], roles: Mapping[str, str | None], dayfirst: bool | None
) -> Time | None:
    """The column of dates. Of several, one that varies and is named as a time goes first."""
    found = None
    for name in sorted(columns, key=lambda name: roles[name] is None):
        column = columns[name]
        if column.dtype.kind == "M":
            time = Time(pd.DatetimeIndex(column), (name,))
        elif column.dtype.kind in "fium" or not (dates := read_dates(column, dayfirst)):
            continue
        else:
            time = Time(dates.times, (name,), dates.dayfirst)
        if time.values.min() < time.values.max() and np.mean(time.values.notna()) > 0.5:
            return time
        found = found or time
    return found


def _part(column: pd.Series, part: str) -> np.ndarray | None:
    """A column's values as one part of a date, NaN where they cannot be, or None if few can."""
    which, cells = pd.factorize(column)
    if column.dtype.kind in "fiu":
        distinct = np.asarray(cells, float)
    elif column.dtype.kind in "mM":
        return None
    else:
        words = [re.sub(r"^[qmw](?=\d)|\.$", "", fold(cell)) for cell in cells]
        names = MONTHS if part == "month" else {}
        distinct = np.array([names.get(word) or parse_number(word, ".") for word in words], float)
    values = np.append(distinct, np.nan)[which]
    low, high = _LIMITS[part]
    valid = (values >= low) & (values <= high) & (values == np.floor(values))
    return np.where(valid, values, np.nan) if valid.sum() > 0.7 * (which >= 0).sum() else None


def _spans_year(days: pd.Series) -> bool:
    return days.dtype.kind == "f" and days.max() > 31


def _date_parts(columns: Mapping[str, pd.Series], roles: Mapping[str, str | None], named: bool) -> Time | None:
    """Dates from columns such as year, month and day."""
    if named and len(columns) > 1 and "year" not in roles.values():
        roles = dict(zip(columns, ("year", "month", "day"), strict=False))
    if "month" not in roles.values():
        roles = {n: "yearday" if part == "day" and _spans_year(columns[n]) else part for n, part in roles.items()}
    parts, names = {}, {}
    for name, part in roles.items():
        if part in _LIMITS and part not in parts and (values := _part(columns[name], part)) is not None:
            parts[part], names[part] = values, name
    forms = (("month", "day"), ("yearday",), ("week",), ("month",), ("quarter",), ())
    form = next(("year", *form) for form in forms if all(part in parts for part in form))
    if "year" not in parts:
        return None
    known = ~np.isnan(sum(parts[part] for part in form))
    part_of = {part: np.where(known, parts[part], 1).astype(int) for part in form}
    months = part_of.get("month", 3 * part_of.get("quarter", 1) - 2) - 1
    starts = ((part_of["year"] - 1970) * 12 + months).astype("datetime64[M]")
    days = starts.astype("datetime64[D]") + (part_of.get("day", part_of.get("yearday", 1)) - 1) * _DAY
    if "day" in form:
        known &= days.astype("datetime64[M]") == starts
    if "week" in form:  # ISO weeks: the first holds 4 January, and starts on a Monday.
        days = np.busday_offset(days + 3 * _DAY, part_of["week"] - 1, roll="backward", weekmask="Mon")
    times = pd.DatetimeIndex(np.where(known, days, _NAT))
    return Time(times, tuple(names[part] for part in form))


def _number_column(columns: Mapping[str, pd.Series], roles: Mapping[str, str | None], named: bool) -> Time | None:
    """Times written as numbers, in a column whose name says so."""
    for name, column in columns.items():
        if column.dtype.kind == "m" and (named or roles[name] == "time"):
            return Time(pd.TimedeltaIndex(column), (name,))
        if column.dtype.kind not in "fiu" or not (named or roles[name] in _DATED):
            continue
        values = column.to_numpy(float)
        values = np.where(np.isfinite(values), values, np.nan)
        known = values[~np.isnan(values)]
        if not len(known):
            continue
        distinct = np.unique(known)
        if (times := numbers_as_dates(values, distinct, name)) is not None:
            return Time(times, (name,))
        ordered = len(distinct) == len(known) and ((known == distinct).all() or (known == distinct[::-1]).all())
        counts = roles[name] == "time" and 2 * len(distinct) <= len(known) and (np.diff(distinct) == 1).all()
        if (known == np.floor(known)).all() and np.abs(known).max() < 2**53 and (named or ordered or counts):
            return Time(pd.Index(values), (name,))
        if named or (roles[name] in ("time", "year") and _evenly_spaced_fractions(distinct)):
            return Time(pd.Index(values), (name,))
    return None


def _evenly_spaced_fractions(distinct: np.ndarray) -> bool:
    """Whether these could be the seconds since a logger started: most lie about one step from the next."""
    steps = np.diff(distinct)
    return bool(len(steps) > 1 and (distinct % 1).any() and np.mean(np.abs(steps / np.median(steps) - 1) < 0.25) > 0.8)


def numbers_as_dates(values: np.ndarray, distinct: np.ndarray, name: str) -> pd.DatetimeIndex | None:
    """20240131, Unix times, years and spreadsheet serial numbers, each known by its range."""
    low, high, kind = distinct[0], distinct[-1], role(name)
    whole = (distinct == np.floor(distinct)).all()
    for digits, form in (
        (6, "%Y%m"),
        (8, "%Y%m%d"),
        (10, "%Y%m%d%H"),
        (12, "%Y%m%d%H%M"),
        (14, "%Y%m%d%H%M%S"),
    ):
        if whole and 1800 <= low / 10 ** (digits - 4) <= high / 10 ** (digits - 4) < 2200:
            text = np.nan_to_num(values).astype(np.int64).astype(str)
            times = pd.DatetimeIndex(pd.to_datetime(text, format=form, errors="coerce"))
            if len(times.dropna()) == (~np.isnan(values)).sum():
                return times
    middle = np.median(distinct)
    for scale in (1, 1e3, 1e6, 1e9):
        if 3e8 <= middle / scale < 4.2e9 and max(-low, high) / scale < 9e9:
            return _since("1970-01-01", values * (1e6 / scale))
    if low >= 1000 and high < 2200 and (kind == "year" or (kind == "time" and low >= 1700)):
        months = np.nan_to_num(values - 1970) * 12
        if whole or np.median(np.diff(distinct, prepend=low - 1)) > 0.08:
            starts = np.floor(months + 0.1).astype(int).astype("datetime64[M]").astype("datetime64[us]")
            return pd.DatetimeIndex(np.where(np.isnan(values), _NAT, starts))
    if kind in _DATED and low >= 10_000 and high < 73_000 and not (whole and fold(name) == "time"):
        return _since("1899-12-30", np.rint(values * 86_400) * 1e6)
    return None


def _since(origin: str, microseconds: np.ndarray) -> pd.DatetimeIndex:
    elapsed = np.rint(np.nan_to_num(microseconds)).astype(np.int64).astype("timedelta64[us]")
    return pd.DatetimeIndex(np.where(np.isnan(microseconds), _NAT, np.datetime64(origin, "us") + elapsed))


def _add_clock(time: Time, columns: Mapping[str, pd.Series], named: bool) -> Time:
    """Add the time of day from other columns, where the dates alone do not tell the rows apart."""
    dates = pd.DatetimeIndex(time.values)
    if not columns or not (named or (dates.normalize().equals(dates) and dates.has_duplicates)):
        return time
    seconds: dict[str, np.ndarray] = {}
    parts: dict[str, str] = {}
    for name, column in columns.items():
        if (clock := _clock(column, named or role(name) in ("time", "hour"))) is not None:
            seconds = {name: clock}
            break
        part = role(name)
        if named and part not in _SECONDS:
            part = next((part for part in _SECONDS if part not in parts), None)
        if part in _SECONDS and part not in parts and (values := _part(column, part)) is not None:
            parts[part], seconds[name] = name, values * _SECONDS[part]
    else:
        if "hour" not in parts:
            return time
    elapsed = _since("1970-01-01", np.sum([*seconds.values()], axis=0) * 1e6) - np.datetime64(0, "us")
    return Time(dates + elapsed, (*time.columns, *seconds), time.dayfirst)


def _clock(column: pd.Series, expected: bool) -> np.ndarray | None:
    """Seconds since midnight, from cells like 18:00, 6:00 PM and 18.00.00, or numbers like 1830."""
    if column.dtype.kind == "m":
        return column.dt.total_seconds().to_numpy() if expected else None
    if column.dtype.kind in "fiu":
        values = column.to_numpy(float)
        if expected and np.isfinite(values).all() and 100 <= values.max() <= 2400 and (values % 100 < 60).all():
            return values // 100 * 3600 + values % 100 * 60
        return None
    pattern = re.compile(rf"(?:1899-12-3\d )?{CLOCK}(?: ?- ?{CLOCK})?")
    cells: Sequence[str] = [] if column.dtype.kind == "M" else sample(column, 50)
    if 2 * sum(bool(pattern.fullmatch(cell)) for cell in cells) <= len(cells):
        return None

    def parse(cell: str) -> float:
        if not (found := pattern.fullmatch(cell.strip())) or int(found[1]) > 24 or int(found[2]) > 59:
            return np.nan
        hour = int(found[1]) % 12 + 12 * (found[4].lower() == "pm") if found[4] else int(found[1])
        return 3600 * hour + 60 * int(found[2]) + float(found[3] or 0)

    which, distinct = pd.factorize(column)
    return np.array([*map(parse, distinct), np.nan])[which]
