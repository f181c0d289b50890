"""From any kind of input to one raw form: named columns of numbers, times or text."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.reading import files
from jaxpso.reading.layout import cut_table
from jaxpso.reading.names import role
from jaxpso.reading.numbers import as_text
from jaxpso.reading.options import Reading, several
from jaxpso.reading.times import numbers_as_dates


@dataclass
class Source:
    """A table as it came. A file's frame is indexed by its row numbers."""

    frame: pd.DataFrame
    index: pd.Index | None = None  # A pandas object's own times or steps.
    id: str | None = None  # The level of a MultiIndex that is not the time.
    time: str | None = None  # The other level.
    array: bool = False
    file: bool = False
    separator: str | None = None
    sheet: str | None = None

    @property
    def unnamed(self) -> bool:
        """Whether the columns have positions only."""
        return isinstance(self.frame.columns, pd.RangeIndex)


def open_source(data: Any, reading: Reading, notes: list[str]) -> Source:
    """The table in a path, a pandas or Polars object, a dict of columns or an array."""
    if isinstance(data, str | os.PathLike):
        return _from_path(Path(data).expanduser(), reading, notes)
    if type(data).__module__.startswith("polars"):
        data = data.collect() if hasattr(data, "collect") else data
        data = _from_polars(data) if hasattr(data, "columns") else _from_polars(data.to_frame(data.name or "0"))
    if isinstance(data, dict):
        data = pd.DataFrame(data)
    if isinstance(data, pd.Series):
        data = data.to_frame()
    return _from_pandas(data, reading) if isinstance(data, pd.DataFrame) else _from_array(data)


def plain_column(column: pd.Series) -> pd.Series:
    """A column as float64, datetime64, timedelta64 or strings, whatever its type was."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object).infer_objects()
    if isinstance(column.dtype, pd.PeriodDtype):
        return column.dt.to_timestamp()
    if isinstance(column.dtype, pd.ArrowDtype) and column.dtype.kind == "U":
        return column
    if column.dtype.kind in "Mm":
        index = pd.DatetimeIndex if column.dtype.kind == "M" else pd.TimedeltaIndex
        cells = column.astype(object) if isinstance(column.dtype, pd.ArrowDtype) else column
        return pd.Series(index(cells), column.index, name=column.name)
    if column.dtype.kind == "c":
        raise ValueError(f"Column {column.name!r} is complex. Give its real and imaginary parts as columns.")
    if column.dtype == np.float64:
        return column
    held = "floating" if column.dtype.kind in "biuf" else pd.api.types.infer_dtype(column)
    if held in ("floating", "integer", "mixed-integer-float", "decimal", "boolean", "empty"):
        values = column.astype(object) if column.dtype.kind not in "biuf" else column
        return pd.Series(values.to_numpy(float, na_value=np.nan), column.index, name=column.name)
    return column if held == "string" else column.astype(object).map(as_text, na_action="ignore")


def _from_path(path: Path, reading: Reading, notes: list[str]) -> Source:
    suffix = path.suffix.lower()
    try:
        if not path.exists():
            raise ValueError(f"There is no file {path}. Check the name, and the folder ({Path.cwd()}).")
        if suffix in files.PARQUET:
            return _from_pandas(files.read_parquet(path), reading)
        if suffix in files.WORKBOOKS:
            cells, sheet = files.read_workbook(path, reading, notes)
            return Source(cut_table(cells, notes), file=True, sheet=sheet)
        cells, separator = files.read_text(path, reading.decimal, notes)
    except OSError as error:
        raise ValueError(f"{path} cannot be read: {error.strerror}. Give the path of a data file.") from error
    return Source(cut_table(cells, notes), file=True, separator=separator)


def _from_polars(frame: Any) -> pd.DataFrame:
    """Column by column through NumPy, because `to_pandas` needs pyarrow."""
    columns = {}
    for column in frame.get_columns():
        values = pd.Series(column.to_numpy())
        zone = getattr(column.dtype, "time_zone", None)
        columns[column.name] = values.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else values
    return pd.DataFrame(columns)


def _from_pandas(frame: pd.DataFrame, reading: Reading) -> Source:
    if isinstance(frame.columns, pd.MultiIndex):
        frame = frame.set_axis([" ".join(map(str, parts)) for parts in frame.columns], axis=1)
    index = frame.index
    source = Source(frame.set_axis(pd.RangeIndex(len(frame))))
    asked = index.name is not None and index.name in (*several(reading.time), reading.id)
    if isinstance(index, pd.TimedeltaIndex):
        source.index = index
    elif _is_dated(index):
        source.index = pd.DatetimeIndex(plain_column(index.to_series()), name=index.name)
        copies = [name for name, column in frame.items() if column.dtype.kind == "M" and index.equals(pd.Index(column))]
        source.frame = source.frame.drop(columns=copies) if copies else source.frame
    elif _counts_up(index) and not asked:
        source.index = index if isinstance(index, pd.RangeIndex) else index.astype(np.int64)
    elif (floats := _even_floats(index, asked)) is not None and not (asked and index.name == reading.id):
        source.index = floats
    elif index.dtype.kind not in "fiu" or asked or role(str(index.name)):
        # Other labels become columns, among which the time is sought as usual.
        levels = [index.get_level_values(level) for level in range(index.nlevels)]
        levels.sort(key=lambda level: (_is_dated(level), level.dtype.kind == "m", role(str(level.name)) is not None))
        defaults = ["id"] * (len(levels) - 1) + ["time"]
        names = [str(level.name or default) for level, default in zip(levels, defaults, strict=True)]
        extra = {name: level for name, level in zip(names, levels, strict=True) if name not in frame.columns}
        source.frame = pd.concat([source.frame, pd.DataFrame(extra, source.frame.index)], axis=1)
        if len(names) == 2 and role(names[0]) in (None, "counter"):
            source.id, source.time = names
    return source


def _is_dated(index: pd.Index) -> bool:
    return index.dtype.kind == "M" or isinstance(index, pd.PeriodIndex)


def _counts_up(index: pd.Index) -> bool:
    """Other integer labels are left over from filtering, sorting or reversing, and the row order holds."""
    if index.dtype.kind not in "iu" or index.hasnans:
        return False
    steps = np.diff(index.to_numpy(np.int64))
    return bool((steps > 0).all() and (steps == steps[:1]).all())


def _even_floats(index: pd.Index, asked: bool) -> pd.Index | None:
    """A float index that rises in even steps, as float64, unless its name and range make it dates."""
    if index.dtype.kind != "f" or not len(index):
        return None
    values = index.to_numpy(float, na_value=np.nan)
    if index.dtype == np.float32:  # Through text, 0.1 stays 0.1.
        values = index.to_numpy().astype(str).astype(float)
    if not np.isfinite(values).all():
        return None
    steps = np.diff(values)
    if len(steps) and not (steps.min() > 0 and np.ptp(steps) <= 0.01 * steps.min()):
        return None
    if (asked or role(str(index.name))) and numbers_as_dates(values, values, str(index.name)) is not None:
        return None
    return pd.Index(values, name=index.name)


def _from_array(data: Any) -> Source:
    try:
        array = np.ma.filled(data.astype(float), np.nan) if np.ma.isMaskedArray(data) else np.asarray(data)
    except ValueError as error:
        raise ValueError("The rows of the data differ in length. Give a [rows, channels] array.") from error
    if array.dtype.names or (array.ndim == 1 and len(array) and isinstance(array[0], dict)):
        return Source(pd.DataFrame(array if array.dtype.names else list(array)))
    if array.ndim not in (1, 2):
        given = f"shape {array.shape}" if array.ndim else type(data).__name__
        raise ValueError(f"Data is a path, a frame, or an array of shape [rows] or [rows, channels], not {given}.")
    if np.can_cast(array.dtype, float):
        array = array.astype(float)
    return Source(pd.DataFrame(array, copy=False), array=True)
