"""From a column of text to times. A whole column is read in one day order, never cell by cell."""

import re
import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from jaxpso.reading.numbers import sample

_MONTH_NAMES = (
    "jan january januar janvier janv enero ene",
    "feb february februar février févr febrero",
    "mar march märz mrz mars marzo",
    "apr april avril avr abril abr",
    "may mai mayo",
    "jun june juni juin junio",
    "jul july juli juillet juil julio",
    "aug august août agosto ago",
    "sep september sept septembre septiembre",
    "oct october okt oktober octobre octubre",
    "nov november novembre noviembre",
    "dec december dez dezember décembre déc diciembre dic",
)
MONTHS = {name: month for month, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
CLOCK = r"(\d{1,2})[:.](\d\d)(?:[:.](\d\d(?:\.\d+)?))? ?([AaPp][Mm])?"

_OFFSET = re.compile(r":\d\d(?:\.\d+)?( ?(?:Z|UTC|GMT|(?:UTC|GMT)?([-+])([01]\d)(?::?([0-5]\d))?))$")
_ISO = r"\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d(\.\d+)?)?)?"
_MONTH = "|".join(sorted(MONTHS, key=len, reverse=True))
_SHAPE = re.compile(
    rf"\d+([-/.]) ?\d+\1 ?\d+|\d{{4}} ?([-/年년]|-? ?[qmw]) ?\d|\d[-/ ]\d{{4}}$|\d:\d\d|\d{{8}}[t ]\d"
    rf"|(?<![^\W\d])({_MONTH})\W*\d|\d\W*({_MONTH})$|^\dq ?\d{{4}}$"
)
# Spellings that strptime does not know, each with its rewriting.
_REWRITES = (
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +", ""),
    (r"(\d)(?:st|nd|rd|th)\b", r"\1"),
    (r"^(\d{4}) ?[年년] ?(\d+) ?[月월]$", r"\1-\2-1"),
    (r"^(\d{4}) ?[年년] ?(\d+) ?[月월] ?(\d+) ?[日일] ?", r"\1-\2-\3 "),
    (r"^(\d{4})[- ]?m(\d\d?)$", r"\1-\2-1"),
    (r"^(\d{4})-?w(\d\d?)$", r"\1-w\2-1"),
    (r"^(?:q([1-4])|([1-4])q)[-/ ]?(\d{4})$", r"\3q\1\2"),
    (r"^(\d{4})[-/ ]?q([1-4])$", lambda found: f"{found[1]}-{3 * int(found[2]) - 2}-1"),
    (rf"(?<![^\W\d])({_MONTH})(?![^\W\d])\.?", lambda found: _MONTH_NAMES[MONTHS[found[1]] - 1][:3]),
    (r" (\d\d?)\.(\d\d)\.(\d\d)$", r" \1:\2:\3"),
    (
        r"(:\d\d(?: ?[ap]m)?) [a-z]{2,3}t$",
        r"\1",
    ),  # Zone names such as CST are ambiguous: keep the local time.
    (r"(\d)([ap]m)$", r"\1 \2"),
    (r",? at\b ?|, |,$| +|\. (?=[a-z])", " "),
)
_DAYS = [
    mark.join(parts)
    for mark in "/-. "
    for year in ("%Y", "%y")
    for month in ("%m", "%b")
    for parts in (("%d", month, year), (month, "%d", year), (year, month, "%d"))
]
_MONTHS = [mark.join(parts) for mark in "/-. " for parts in (("%Y", "%m"), ("%m", "%Y"), ("%b", "%Y"))]
_OTHERS = ["%b-%y", "%b %y", "%y-%b", "%Y %b", "%Y-%b", "%d%b%Y", "%G-w%V-%u", "%b %d %H:%M:%S %Y"]
_CLOCKS = ["", " %H:%M", " %H:%M:%S", " %H:%M:%S.%f", " %I:%M %p", " %I:%M:%S %p", " %I %p"]


class Dates(NamedTuple):
    """A column's times, NaT where a cell has none, and its day order if it has one."""

    times: pd.DatetimeIndex
    dayfirst: bool | None


def looks_like_time(cell: str) -> bool:
    """Whether a cell has the shape of a date or a time of day."""
    return len(cell) < 50 and _SHAPE.search(cell.lower()) is not None


def read_dates(text: pd.Series, dayfirst: bool | None) -> Dates | None:
    """The times in a column, or None if it holds no dates.

    >>> read_dates(pd.Series(["12/01/2024", "13/01/2024"]), None).dayfirst
    True
    """
    cells = sample(text, 100)
    if 2 * sum(map(looks_like_time, cells)) <= len(cells):
        return None
    text = text.str.strip()
    offsets = None
    if any(map(_OFFSET.search, cells)):
        text, offsets = _split_offsets(text)
    day_end = text.str.contains(" 24:00", regex=False).to_numpy(bool, na_value=False)
    text = text.str.replace(" 24:00", " 00:00", regex=False) if day_end.any() else text
    dates = _read(text, dayfirst)
    for _ in range(3):  # Spreadsheets mix spellings, and drop the time at midnight.
        if dates is None or not (left := dates.times.isna() & text.notna().to_numpy()).any():
            break
        more = _read(text[left], dayfirst if dates.dayfirst is None else dates.dayfirst, strict=True)
        if more is None:
            break
        both = dates.times[~left].append(more.times)
        order = np.argsort(np.argsort(left, kind="stable"))
        dates = Dates(pd.DatetimeIndex(both[order]), more.dayfirst if dates.dayfirst is None else dates.dayfirst)
    if dates is None or 2 * _count(dates.times) <= text.notna().sum():
        return None
    times = dates.times + day_end.astype("timedelta64[D]") if day_end.any() else dates.times
    return dates._replace(times=times if offsets is None else _with_offsets(times, offsets))


def _read(text: pd.Series, dayfirst: bool | None, strict: bool = False) -> Dates | None:
    """Parse in the format that fits most cells. With `strict`, a format in the other day order is barred."""
    cells = sample(text, 100)
    if 2 * sum(bool(re.fullmatch(_ISO, cell, re.ASCII)) for cell in cells) > len(cells):
        return Dates(_parse_iso(text), None)
    if any(_rewrite(cell) != cell.lower() for cell in cells):
        text = _rewrite_all(text)
        cells = sample(text, 100)
    formats = [form for form in _formats(cells) if not strict or _order(form) in (None, dayfirst) or dayfirst is None]
    fits = {form: _count(_parse(pd.Series(cells), form)) for form in formats}
    parsed = {form: _parse(text, form) for form, fit in fits.items() if fit == max(fits.values()) > 0}
    most = max((_count(times) for times in parsed.values()), default=0)
    parsed = {form: times for form, times in parsed.items() if _count(times) == most}
    parsed = {form: times for form, times in parsed.items() if not _lacks_year(form, times)}
    if not parsed:
        return None
    if dayfirst is not None:
        parsed = {form: t for form, t in parsed.items() if _order(form) == dayfirst} or parsed
    form = _most_regular(parsed, text)
    rivals = [other for other in parsed if _order(other) != _order(form) and parsed[other].equals(parsed[form])]
    return Dates(parsed[form], None if rivals else _order(form))


def _count(times: pd.DatetimeIndex) -> int:
    return int(np.count_nonzero(times.notna()))


def _rewrite_all(text: pd.Series) -> pd.Series:
    """Days and times of day are rewritten apart, because each has few distinct values."""
    parts = []
    for other_part, kept in ((r" \d\d?:.*", ""), (r"^.*?( \d\d?:|$)", r"\1")):
        which, cells = pd.factorize(text.str.replace(other_part, kept, n=1, regex=True))
        parts.append(np.array([*map(_rewrite, cells), ""], object)[which])
    joined = np.where(parts[1] == "", parts[0], parts[0] + " " + parts[1])
    return pd.Series(joined, text.index, name=text.name, dtype=object)


def _rewrite(cell: str) -> str:
    cell = cell.lower().replace("\u202f", " ").replace("\xa0", " ")
    for pattern, replacement in _REWRITES:
        cell = re.sub(pattern, replacement, cell)  # type: ignore[call-overload]
    return cell.strip()


def _formats(cells: list[str]) -> list[str]:
    """The formats that fit one of a few cells."""
    formats: dict[str, None] = {}
    for cell in dict.fromkeys(cells[:: max(len(cells) // 3, 1)]):
        if not looks_like_time(cell):
            continue
        marks = set(re.findall(r"[-/. :]", cell))
        forms = [day + clock for day in _DAYS for clock in _CLOCKS] + _MONTHS + _OTHERS
        forms = [form for form in forms if set(re.findall(r"[-/. :]", form)) == marks]
        fitting = [form for form in forms if _parse(pd.Series([cell]), form).notna().all()]
        if not fitting:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                guesses = [guess_datetime_format(cell.upper(), dayfirst=first) for first in (False, True)]
            fitting = [f for f in guesses if f and "%Y" in f and not re.search("%Y.*%d.*%m|%[zZ]", f)]
        formats.update(dict.fromkeys(fitting))
    return list(formats)


def _lacks_year(form: str, times: pd.DatetimeIndex) -> bool:
    """In 01-Jan, 02-Jan and so on, the numbers are days and not years."""
    if "%y" not in form or "%d" in form:
        return False
    years = times.dropna().unique().year.to_numpy()
    return len(years) > 1 and years.max() < 2032 and years.min() > 2000 and np.mean(np.diff(years) != 0) > 0.5


def _order(form: str) -> bool | None:
    return form.startswith("%d") if form[:2] in ("%d", "%m") and "%d" in form and "%m" in form else None


def _parse(text: pd.Series, form: str) -> pd.DatetimeIndex:
    cells = text.to_numpy(object, na_value="")
    times = pd.DatetimeIndex(pd.to_datetime(cells, format=form, errors="coerce")).as_unit("us")
    if "%y" in form and (late := times.year > 2045).any():  # strptime takes 50 for 2050.
        times = pd.DatetimeIndex(times.where(~late, times - pd.DateOffset(years=100)))
    return times


def _parse_iso(text: pd.Series) -> pd.DatetimeIndex:
    if isinstance(text.dtype, pd.ArrowDtype):
        try:
            return pd.DatetimeIndex(text.astype("timestamp[us][pyarrow]").astype("datetime64[us]"))
        except ValueError:
            pass  # Some cell is not a time, and Arrow does not say which.
    return _parse(text.where(text.str.fullmatch(_ISO).fillna(False).astype(bool)), "ISO8601")


def _most_regular(parsed: dict[str, pd.DatetimeIndex], text: pd.Series) -> str:
    """Of several formats that fit every cell, the one that alone puts the times at even steps."""
    if len(parsed) == 1:
        return next(iter(parsed))

    def evenness(form: str) -> float:
        steps = np.diff(np.unique(parsed[form].dropna().to_numpy())).astype(float)
        return float(np.quantile(steps, 0.5, method="lower") / steps.mean()) if len(steps) else 1.0

    merit = {form: min(evenness(form), 1.0) for form in parsed}
    usual = [form for form in parsed if not form.startswith("%y")]
    if usual and max(merit[form] for form in usual) > 0.9 * max(merit.values()):
        # A two-digit year seldom comes first, so that reading is a rival only where it is far more compact.
        spans = {form: (times.max() - times.min()).days for form, times in parsed.items()}
        shortest = min(spans[form] for form in usual)
        merit = {form: merit[form] for form in parsed if form in usual or spans[form] * 100 < shortest}
    best, *others = sorted(merit, key=lambda form: -merit[form])
    for other in others:
        differ = np.flatnonzero((parsed[best] != parsed[other]) & parsed[best].notna() & parsed[other].notna())
        if len(differ) and (merit[best] < 0.6 or merit[other] > 0.65 * merit[best]):
            first, second = (f"{parsed[form][differ[0]]:%d %B %Y}" for form in (best, other))
            raise ValueError(
                f"The date {text.iloc[differ[0]]!r} in column {text.name!r} could be {first} or {second}. "
                "Give dayfirst=True or dayfirst=False, or write the dates as YYYY-MM-DD."
            )
    return best


def _split_offsets(text: pd.Series) -> tuple[pd.Series, np.ndarray]:
    """The cells without their offsets from UTC, and those offsets in minutes, one offset at a time."""
    minutes = np.full(len(text), np.nan)
    timed = text.str.contains(":", regex=False).to_numpy(bool, na_value=False)
    while found := next(filter(None, map(_OFFSET.search, sample(text[timed & np.isnan(minutes)], 20))), None):
        ends = timed & np.isnan(minutes) & text.str.endswith(found[1]).to_numpy(bool, na_value=False)
        if not ends.any():
            break
        minutes[ends] = (-1 if found[2] == "-" else 1) * (60 * int(found[3] or 0) + int(found[4] or 0))
        text = text.mask(ends, text.str.slice(stop=-len(found[1])))
    return text, minutes


def _with_offsets(times: pd.DatetimeIndex, minutes: np.ndarray) -> pd.DatetimeIndex:
    """An offset names no time zone. If it changes, days keep their local dates and finer times go to UTC."""
    known = times.notna() & ~np.isnan(minutes)
    distinct = np.unique(minutes[known])
    if len(distinct) == 1:
        hours, rest = divmod(int(abs(distinct[0])), 60)
        return times.tz_localize(f"{'-' if distinct[0] < 0 else '+'}{hours:02}:{rest:02}")
    if (times[known] - times[known].normalize()).nunique() <= 1:
        return times
    return (times - pd.to_timedelta(minutes, unit="min").as_unit("s")).tz_localize("UTC")
