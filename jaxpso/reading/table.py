"""The steps of reading, in their order."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.reading import names
from jaxpso.reading.columns import Columns, check_values, choose_targets, convert, is_text, remove_codes
from jaxpso.reading.names import counted, listed
from jaxpso.reading.options import Codes, Name, Reading, Table, several
from jaxpso.reading.sources import Source, open_source, plain_column
from jaxpso.reading.times import Time, find_time


def load_table(data: Any, reading: Reading = Reading(), *, need_target: bool = True) -> Table:  # noqa: B008
    """Read a path, a pandas or Polars object, or an array of shape [rows] or [rows, channels].

    Pass an earlier table's `reading` to read new data in the same way. Without `need_target`, a table
    whose target is unclear, or lacks the earlier table's, has no targets. Bad input raises ValueError.

    >>> table = load_table(pd.DataFrame({"day": ["14/01/2024", "13/01/2024"], "sales": ["2,5", "1,5"]}))
    >>> table.frame["sales"].tolist(), table.reading.dayfirst
    ([1.5, 2.5], True)
    """
    notes: list[str] = []
    source = open_source(data, reading, notes)
    if 0 in source.frame.shape[: 1 + need_target]:
        raise ValueError("The data is empty. Give at least one row of numbers.")
    labels = _column_names(source, reading)
    raw = {str(name): column for name, column in source.frame.set_axis(labels, axis=1).items()}
    wanted = several(reading.target)
    if reading.columns is not None and not need_target:
        wanted = tuple(name for name in wanted if names.match(name, labels))
    targets = tuple(dict.fromkeys(names.find(name, labels, "target") for name in wanted))
    id = source.id if reading.id is None else reading.id
    if id is not None:  # A bare column of new data is one series.
        id = None if reading.columns and len(labels) == 1 else names.find(id, labels, "id")
    if id in targets:
        raise ValueError(f"Column {id!r} cannot be both the target and the id. Name another for one of them.")

    plain = {name: plain_column(column) for name, column in raw.items() if name != id}
    columns, unreadable, decimal = convert(plain, reading, source.separator, notes)
    time = _time(source, reading, columns, targets, None if id is None else raw[id], notes)
    for name in time.columns:
        del columns[name]
    if (timed := _timed_rows(time, plain, notes)) is not None:
        time = time._replace(values=time.values[timed])
        columns = {name: column[timed] for name, column in columns.items()}
        raw = {name: column[timed] for name, column in raw.items()}
        rows = source.frame.index[timed]
        unreadable = {n: kept for n, bad in unreadable.items() if len(kept := bad[bad.index.isin(rows)])}
    index = time.values
    if time.columns and index.dtype.kind == "f" and _whole(index.to_numpy()):
        index = index.astype(np.int64)
    if id is None and reading.columns is None and (id := _find_id(columns, index, targets)):
        del columns[id]

    if reading.target is None:
        targets = choose_targets(columns, source.array, need_target)
    check_values(columns, unreadable, targets, source.file, notes)
    missing = remove_codes(columns, reading, notes)
    for name in targets:
        absent = int(np.isnan(columns[name].to_numpy()).sum())
        if absent == len(index) and need_target:
            raise ValueError(f"The target {name!r} has no numbers. Fill it in, or name another with target.")
        notes.append(f"The target is {name!r}" + (f", with {counted(absent, 'missing value')}." if absent else "."))
    if need_target and not targets:
        raise ValueError("target names no column. Name at least one, or leave it out.")

    values = {name: _tidy_text(column) if is_text(column) else column.array for name, column in columns.items()}
    if id is not None:
        values[id] = _ids(raw[id], source.file)
    frame = pd.DataFrame({name: values[name] for name in labels if name in values}, index=index)
    settled = replace(
        reading,
        target=targets or reading.target,
        time=time.columns or (reading.time if index.dtype.kind in "Mm" else reading.time or ()),
        id=id,
        dayfirst=reading.dayfirst if time.dayfirst is None else time.dayfirst,
        decimal=decimal,
        missing=missing,
        sheet=source.sheet or reading.sheet,
        columns=labels,
    )
    return Table(_in_order(frame, id, notes), targets, settled, tuple(notes))


def read_series(
    path: str | os.PathLike[str],
    *,
    target: Name | Sequence[Name] | None = None,
    time: Name | Sequence[Name] | None = None,
    id: Name | None = None,
    dayfirst: bool | None = None,
    decimal: str | None = None,
    missing: Codes | Mapping[str, Codes] | None = None,
    sheet: Name | None = None,
) -> pd.DataFrame:
    """Read a CSV, TSV, Excel or Parquet file into a frame in time order, indexed by time if it has any.

    Repeated times stay and nothing is filled in. Missing values and their codes become NaN.
    `frame.attrs["notes"]` says what was understood and repaired. `Reading` describes the options.
    """
    table = load_table(path, Reading(target, time, id, dayfirst, decimal, missing, sheet), need_target=False)
    table.frame.attrs["notes"] = table.notes
    return table.frame


def _whole(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all() and np.abs(values).max() < 2**53)


def _column_names(source: Source, reading: Reading) -> list[str]:
    """The columns' names. Where this table or the earlier one has none, they are matched by position."""
    earlier, targets, width = several(reading.columns), several(reading.target), source.frame.shape[1]
    if source.unnamed:
        untimed = [name for name in earlier if name not in several(reading.time)]
        for known in (earlier, untimed, targets if earlier or width == 1 else ()):
            if len(known) == width and all(isinstance(name, str) for name in known):
                return list(known)
    if width == 1 and earlier == ("0",):
        return ["0"]
    return names.tidy(source.frame.columns, earlier)


def _time(
    source: Source,
    reading: Reading,
    columns: Columns,
    targets: Sequence[str],
    ids: pd.Series | None,
    notes: list[str],
) -> Time:
    """The time from the columns named, else from an index of times, else from any columns, else row order."""
    asked, labels = several(source.time if reading.time is None else reading.time), list(columns)
    if reading.time == () and reading.columns is None:
        return Time(pd.RangeIndex(len(source.frame)), ())
    timed = isinstance(source.index, pd.DatetimeIndex | pd.TimedeltaIndex)
    # New data may bring its time as an index, or come as bare values.
    spared = reading.columns is not None and (timed or source.unnamed or len(labels) == 1)
    spared = spared or (source.index is not None and asked == (source.index.name,))
    found = None
    if asked and (all(names.match(name, labels) for name in asked) or not spared):
        chosen = [names.find(name, labels, "time") for name in asked]
        if both := set(chosen) & set(targets):
            raise ValueError(f"Column {both.pop()!r} cannot be both the target and the time. Name another.")
        found = find_time({name: columns[name] for name in chosen}, reading.dayfirst, named=True)
    elif reading.time is None and not timed and not source.array:
        candidates = {name: column for name, column in columns.items() if name not in targets}
        found = find_time(candidates, reading.dayfirst) if len(columns) > 1 else None
        if found and (found.values.dtype.kind == "f" or [*map(names.role, found.columns)] == ["year"]):
            # A lone year or count that repeats is a time only if it repeats from one series to the next.
            apart = _find_id(columns, found.values, targets) if ids is None else _tells_apart(ids, found.values)
            found = found if apart or found.values.duplicated().mean() < 0.25 else None
    if found is None:
        if not timed:
            hinted = [name for name in labels if is_text(columns[name]) and names.role(name)]
            cause = "There is no time column"
            if hinted:
                cause = f"{hinted[0]!r} holds no full dates ({listed(columns[hinted[0]].iloc[:2])})"
            notes.append(f"{cause}, so the rows are taken in their order.")
        return Time(pd.RangeIndex(len(source.frame)) if source.index is None else source.index, ())
    order = {None: "", True: ", day first", False: ", month first"}[found.dayfirst]
    notes.append(f"The time is in {listed(found.columns)}{order}.")
    return found._replace(values=found.values.rename(found.columns[0] if len(found.columns) == 1 else "time"))


def _timed_rows(time: Time, plain: Columns, notes: list[str]) -> np.ndarray | None:
    """A mask of the rows that have a time, or None if all do. Only a few may lack one."""
    if not time.values.hasnans:
        return None
    lacking = np.asarray(time.values.isna())
    first = int(lacking.argmax())
    where = f"row {first}"
    if time.columns:
        cells = [plain[name].iloc[first] for name in time.columns]
        shown = " ".join("" if pd.isna(cell) else str(cell) for cell in cells)
        where = f"row {plain[time.columns[0]].index[first]} ({shown!r})"
    filled = np.any([column.notna().to_numpy() for column in plain.values()] or [lacking], axis=0)
    if lacking.all() or (lacking & filled).sum() > max(2, len(lacking) // 50):
        raise ValueError(
            f"There is no readable time in {counted(int(lacking.sum()), 'row')}, the first being {where}. "
            "Correct them, name another column with time, or keep the rows in their order with time=()."
        )
    notes.append(f"Left out {counted(int(lacking.sum()), 'row')} with no readable time, from {where}.")
    return ~lacking


def _find_id(columns: Columns, index: pd.Index, targets: Sequence[str]) -> str | None:
    """Where most times repeat, the column of labels that tells the rows of each time apart."""
    labels = [
        name
        for name, column in columns.items()
        if name not in targets and (is_text(column) or names.fold(name).replace("_", " ").split()[-1:] == ["id"])
    ]
    if not labels or index.duplicated(keep=False).mean() < 0.5:
        return None
    return next((name for name in labels if _tells_apart(columns[name], index)), None)


def _tells_apart(ids: pd.Series, index: pd.Index) -> bool:
    repeats = pd.MultiIndex.from_arrays([pd.factorize(ids)[0], index]).duplicated().mean()
    return bool(repeats < 0.01 and not ids.hasnans and 2 * ids.nunique() <= len(index))


def _tidy_text(column: pd.Series) -> np.ndarray:
    which, cells = pd.factorize(column)
    return np.array([*(cell.replace("\0", "").strip() or np.nan for cell in cells), np.nan], object)[which]


def _ids(column: pd.Series, file: bool) -> Any:
    """A frame's ids stay as they are. A file's are text, or integers where that loses nothing."""
    ids = pd.Series(_tidy_text(column), column.index) if file else column
    if ids.hasnans:
        raise ValueError(f"Row {ids.index[ids.isna()][0]} has no {column.name!r}. Give every row an id.")
    if file and all(id.isascii() and id.isdigit() and len(id) < 19 and str(int(id)) == id for id in ids.unique()):
        ids = ids.astype(np.int64)
    return ids.array if isinstance(ids.dtype, pd.StringDtype) else ids.to_numpy()


def _in_order(frame: pd.DataFrame, id: str | None, notes: list[str]) -> pd.DataFrame:
    """The rows by series, as they first appear, and then by time."""
    index = frame.index
    series = np.zeros(len(frame), int) if id is None else pd.factorize(frame[id])[0]
    if isinstance(index, pd.DatetimeIndex) and index.tz is not None:
        index = index.tz_convert(None)
    ticks = index.to_numpy()
    moves = np.diff(series)
    if (moves < 0).any() or ((ticks[1:] < ticks[:-1]) & (moves == 0)).any():
        order = np.lexsort((ticks, series))
        frame, series, ticks = frame.iloc[order], series[order], ticks[order]
        if ((np.diff(order) < 0) & (np.diff(series) == 0)).any():
            notes.append("The rows were sorted by time.")
    if id is not None:
        notes.append(f"{id!r} tells {series[-1] + 1:,} series apart.")
    repeated = np.flatnonzero((ticks[1:] == ticks[:-1]) & (series[1:] == series[:-1]))
    if len(repeated):
        hint = " If they belong to several series, name their column with id." * (3 * len(repeated) > len(frame))
        notes.append(f"Found {counted(len(repeated), 'repeated time')}, from {frame.index[repeated[0]]}.{hint}")
    return frame
