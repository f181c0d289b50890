"""A training table as a frame for each series, on its grid, with an account of the repairs."""

from typing import Any

import numpy as np
import pandas as pd

from jaxpso.reading import Table
from jaxpso.series.axis import Step, infer_step, on_grid
from jaxpso.series.histories import Histories, is_timed

Frames = dict[Any, pd.DataFrame]  # each series on its grid, by id; a lone series has the id None


def by_series(table: Table) -> Frames:
    id = table.reading.id
    if id is None or id not in table.frame:
        return {None: table.frame}
    groups = table.frame.drop(columns=id).groupby(table.frame[id].to_numpy(), sort=False)
    return {key.item() if isinstance(key, np.generic) else key: frame for key, frame in groups}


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
        columns = {name: frame[name].to_numpy() for name in table.targets}
        ends = Histories([id], np.array([0, len(frame)]), frame.index, columns).observed(table.targets)[1]
        end = ends.max() if with_future else len(frame)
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
