"""From a table to a panel, in the same way at training and at every later forecast."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.reading import Reading, Table
from jaxpso.series.axis import Step, infer_step, on_grid
from jaxpso.series.columns import Covariate, channels, fill_forward
from jaxpso.series.panel import Panel, Scaling

Frames = dict[Any, pd.DataFrame]  # each series on its grid, by id; a lone series has the id None
NEVER = np.iinfo(np.int32).max  # the time of rows beyond the data
DAY = np.timedelta64(1, "D")


def by_series(table: Table) -> Frames:
    id = table.reading.id
    if id is None or id not in table.frame:
        return {None: table.frame}
    groups = table.frame.drop(columns=id).groupby(table.frame[id].to_numpy(), sort=False)
    return {key.item() if isinstance(key, np.generic) else key: frame for key, frame in groups}


def is_timed(table: Table) -> bool:
    """Whether the index holds times, and does not merely number the table's rows."""
    return isinstance(table.frame.index, pd.DatetimeIndex | pd.TimedeltaIndex) or bool(table.reading.time)


def step_of(table: Table, frames: Frames) -> Step:
    return infer_step([frame.index for frame in frames.values()]) if is_timed(table) or None in frames else Step()


def regular(table: Table, frames: Frames, step: Step, *, with_future: bool) -> tuple[Frames, Frames, list[str]]:
    """Each series on its grid; the rows after its last target, if they stand for the future; and notes."""
    histories, futures, notes = {}, {}, []
    for id, frame in frames.items():
        if id is not None and not is_timed(table):
            frame = frame.reset_index(drop=True)
        frame, said = on_grid(frame, step)
        notes += [note if id is None else f"Series {id!r}: {note}" for note in said]
        present = np.array([frame[name].notna().to_numpy() for name in table.targets]).T.reshape(len(frame), -1)
        if not present.any(0).all():
            name = table.targets[present.any(0).argmin()]
            raise ValueError(f"Series {id!r} has no value of {name!r}. Fill it in, or leave the series out.")
        end = np.flatnonzero(present.any(1))[-1] + 1 if with_future else len(frame)
        histories[id] = frame if end == len(frame) else frame.iloc[:end]
        if end < len(frame):
            futures[id] = frame.iloc[end:]
    return (
        histories,
        futures,
        notes if len(notes) <= 6 else [*notes[:5], f"And {len(notes) - 5} more such repairs."],
    )


def clocks(frames: Frames, *, timed: bool) -> list[np.ndarray]:
    """Each row's rank in time. Series without times are taken to end together."""
    if len(frames) == 1 or not timed:
        longest = max(map(len, frames.values()))
        return [np.arange(longest - len(frame), longest) for frame in frames.values()]
    first, *others = (frame.index for frame in frames.values())
    ranks = first.append(others).factorize(sort=True)[0]
    return np.split(ranks, np.cumsum([len(frame) for frame in frames.values()])[:-1])


@dataclasses.dataclass(frozen=True)
class Schema:
    """What was learned about the table from its training rows.

    Attributes:
        cycles: The length in days of each calendar cycle that the model follows.
        ids: The series seen in training. `scaling` has a track for each id and target, id by id.
    """

    reading: Reading
    step: Step
    horizon: int
    targets: tuple[str, ...]
    past: tuple[Covariate, ...]
    known: tuple[Covariate, ...]
    cycles: tuple[float, ...]
    ids: tuple[Any, ...]
    scaling: Scaling

    def panel(self, frames: Frames, clock: Sequence[np.ndarray], futures: Mapping[Any, pd.DataFrame]) -> Panel:
        """Lay the series end to end. `futures` holds the known covariates of the steps to forecast."""
        places, width = {id: place for place, id in enumerate(self.ids)}, len(self.targets)
        parts: list[tuple[np.ndarray, ...]] = []
        scalings = []
        for (id, frame), time in zip(frames.items(), clock, strict=True):
            past = self._extended(channels(self.past, frame))
            known = self._extended(channels(self.known, frame))
            if id in futures:
                known[len(frame) :] = channels(self.known, futures[id])
            phases, time = self._phases(frame.index), self._extended(time.astype(np.int32), NEVER)
            for column, name in enumerate(self.targets):
                raw = frame[name].to_numpy()
                observed = ~np.isnan(raw)
                if id in places:
                    scaling = self.scaling.take(np.array([places[id] * width + column]))
                else:
                    scaling = Scaling.fit([raw[observed]])
                    scaling = dataclasses.replace(scaling, counts=scaling.counts & self.scaling.counts.all())
                values = self._extended((fill_forward(raw[:, None])[:, 0] - scaling.center) / scaling.scale)
                track = values, self._extended(observed), past, known, phases, time
                parts.append(tuple(array[observed.argmax() :] for array in track))
                scalings.append(scaling)
        values, observed, past, known, phases, time = map(np.concatenate, zip(*parts, strict=True))
        starts = np.cumsum([0] + [len(part[0]) for part in parts])
        target = np.tile(np.arange(width), len(frames))
        return Panel(values, observed, past, known, phases, time, starts, target, Scaling.join(scalings), self.horizon)

    def _extended(self, array: np.ndarray, fill: int = 0) -> np.ndarray:
        return np.concatenate([array, np.full((self.horizon, *array.shape[1:]), fill, array.dtype)])

    def _phases(self, index: pd.Index) -> np.ndarray:
        """Where each row and each step ahead falls in each cycle, by the clock on the wall."""
        if not self.cycles or not isinstance(index, pd.DatetimeIndex):
            return np.zeros((len(index) + self.horizon, len(self.cycles)), np.float32)
        times = pd.DatetimeIndex(index.append(self.step.after(index, self.horizon))).tz_localize(None).to_numpy()
        if self.step.unit == "month":
            days = times.astype("datetime64[M]").astype(np.int64) * (365.25 / 12)
        else:
            days = (times - np.datetime64("1970-01-01")) / DAY
        return (days[:, None] / np.array(self.cycles) % 1).astype(np.float32)


def calendar_cycles(step: Step) -> tuple[float, ...]:
    """The length in days of each of `step.periods`, which are the longest of the hour, day, week and year."""
    return (1 / 24, 1.0, 7.0, 365.25)[4 - len(step.periods) :]
