"""Many series as one long table of arrays, so that ten thousand cost no Python loop."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.reading import Table
from jaxpso.series.axis import Step, following, off_grid, on_grid


def is_timed(table: Table) -> bool:
    """Whether the index holds times, and does not merely number the table's rows."""
    return isinstance(table.frame.index, pd.DatetimeIndex | pd.TimedeltaIndex) or bool(table.reading.time)


def spans(firsts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Runs of consecutive numbers, end to end.

    >>> spans(np.array([5, 0]), np.array([2, 3]))
    array([5, 6, 0, 1, 2])
    """
    ends = lengths.cumsum()
    return np.arange(ends[-1]) + (firsts + lengths - ends).repeat(lengths)


@dataclasses.dataclass(frozen=True)
class Histories:
    """S series, one after another in R rows. A series with no name has the id None."""

    ids: Sequence[Any]
    starts: np.ndarray  # [S + 1]
    index: pd.Index  # [R]
    columns: Mapping[str, np.ndarray]  # each [R]
    step: Step = dataclasses.field(default_factory=Step)

    @classmethod
    def join(cls, frames: Mapping[Any, pd.DataFrame], step: Step) -> "Histories":
        """From a frame for each id, each on its grid."""
        frame = next(iter(frames.values())) if len(frames) == 1 else pd.concat(frames.values())
        return cls(list(frames), np.cumsum([0, *map(len, frames.values())]), frame.index, _arrays(frame), step)

    @classmethod
    def of(cls, table: Table, step: Step) -> "Histories":
        """A table's series, with their rows as they came."""
        id, index = table.reading.id, table.frame.index
        columns = {str(name): column.to_numpy() for name, column in table.frame.items() if name != id}
        if step.unit == "float" and table.reading.time and index.dtype.kind == "i":  # These happen to be whole.
            index = index.astype(float)
        if id is None:
            return cls([None], np.array([0, len(index)]), index, columns, step)
        ids = table.frame[id].array
        starts = np.concatenate([[0], np.flatnonzero(ids[1:] != ids[:-1]) + 1, [len(ids)]])
        named = ids[starts[:-1]].tolist()
        return cls(named, starts, index, columns, step) if is_timed(table) else cls.untimed(named, starts, columns)

    @classmethod
    def untimed(cls, ids: Sequence[Any], starts: np.ndarray, columns: Mapping[str, np.ndarray]) -> "Histories":
        """Series whose rows are numbered from 0."""
        index = pd.RangeIndex(starts[-1]) if len(ids) == 1 else pd.Index(spans(0 * starts[1:], np.diff(starts)))
        return cls(ids, starts, index, columns)

    def on_grid(self) -> "Histories":
        """The series with a row for each step."""
        if not len(uneven := off_grid(self.index, self.starts, self.step)):
            return self
        frame, lengths = pd.DataFrame(dict(self.columns), self.index), np.diff(self.starts)
        pieces, done = [], 0
        for series in uneven:
            first, end = self.starts[series : series + 2]
            pieces += [frame.iloc[done:first], on_grid(frame.iloc[first:end], self.step)[0]]
            lengths[series], done = len(pieces[-1]), end
        frame = pd.concat([piece for piece in (*pieces, frame.iloc[done:]) if len(piece)])
        return Histories(self.ids, np.append(0, lengths.cumsum()), frame.index, _arrays(frame), self.step)

    def ahead(self, count: int) -> pd.Index:
        """The times [S * count] that follow each series."""
        return following(self.index, self.starts, self.step, count)

    def observed(self, targets: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        """Each target's first row with a value [S, targets] in each series, and the row after its last."""
        firsts, ends = np.empty((2, len(self.ids), len(targets)), np.int64)
        for column, name in enumerate(targets):
            seen = np.flatnonzero(~np.isnan(self.columns[name]))
            before = seen.searchsorted(self.starts)
            if (empty := before[1:] == before[:-1]).any():
                if len(self.ids) == 1 and self.ids[0] is None:
                    raise ValueError(f"The target {name!r} has no numbers. Fill it in, or name another with target.")
                place = int(empty.argmax())
                id = place if self.ids[place] is None else self.ids[place]
                raise ValueError(f"Series {id!r} has no value of {name!r}. Fill it in, or leave the series out.")
            firsts[:, column], ends[:, column] = seen[before[:-1]], seen[before[1:] - 1] + 1
        return firsts, ends

    def split(self, targets: Sequence[str]) -> tuple["Histories", "Histories"]:
        """Each series up to its last value of any target, and its rows after that."""
        ends = self.observed(targets)[1].max(1)
        return self._between(self.starts[:-1], ends), self._between(ends, self.starts[1:])

    def _between(self, firsts: np.ndarray, ends: np.ndarray) -> "Histories":
        starts = np.append(0, (ends - firsts).cumsum())
        rows = slice(firsts[0], ends[0]) if len(firsts) == 1 else spans(firsts, ends - firsts)
        columns = {name: column[rows] for name, column in self.columns.items()}
        return Histories(self.ids, starts, self.index[rows], columns, self.step)

    def rows_at(self, ids: Sequence[Any], times: pd.Index, *, timed: bool) -> np.ndarray:
        """The row [len(ids), count] that holds each id's `times`, or -1. A lone series stands for every id.

        Unless the rows are `timed`, a series with a row for each time is taken in its order.
        """
        series = np.arange(len(ids))[:, None]
        if ids != self.ids:
            places = {id: place for place, id in enumerate(self.ids)}
            series = np.array([places.get(id, places.get(None, -1)) for id in ids])[:, None]
        count, lengths = len(times) // len(ids), np.diff(self.starts)
        in_order = (lengths[series] == count) & (not timed)
        rows = self.starts[series] + np.arange(count)
        if not in_order.all():
            label, labels = self.index.factorize(sort=True)
            near: dict[str, Any] = {}
            if times.dtype.kind == "f" and labels.dtype.kind in "fiu":  # 0.1 + 0.2 is not 0.3
                near = {"method": "nearest", "tolerance": self.step.spacing / 100}
            wanted = pd.Index(labels).get_indexer(times, **near).reshape(-1, count)
            keys, first = np.unique(np.arange(len(lengths)).repeat(lengths) * len(labels) + label, return_index=True)
            found = pd.Index(keys).get_indexer(pd.Index((series * len(labels) + wanted).ravel())).reshape(-1, count)
            rows = np.where(in_order, rows, np.where(wanted < 0, -1, np.append(first, -1)[found]))
        return np.where(series < 0, -1, rows)


def _arrays(frame: pd.DataFrame) -> dict[Any, np.ndarray]:
    return {name: column.to_numpy() for name, column in frame.items()}
