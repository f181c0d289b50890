"""A user's data, read, split by time and scaled on its training rows."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxpso import checks
from jaxpso.reading import Reading, Table, load_table
from jaxpso.series import periods, splits
from jaxpso.series.columns import Covariate
from jaxpso.series.frames import Frames, by_series, clocks, regular, step_of
from jaxpso.series.histories import Histories, is_timed
from jaxpso.series.panel import Panel, Scaling
from jaxpso.series.schema import Schema, calendar_cycles

MAX_CHANNELS = 1_000
MAX_CROSSED_TARGETS = 16  # up to this many targets, each is a covariate of the others
LEAST_EXAMPLES = 4


@dataclasses.dataclass(frozen=True)
class Dataset:
    """The data of one forecasting task.

    Attributes:
        frames: Each series on its grid.
        futures: Rows of known covariates that follow a series' last target.
        times: The number of distinct times.
        length: The training rows of a typical series.
        cycles: The seasons in steps, from the calendar and from the training rows.
        season: The strongest of them, or 1.
    """

    schema: Schema
    panel: Panel
    frames: Frames
    futures: Frames
    split: splits.Split
    times: int
    length: int
    cycles: tuple[int, ...]
    season: int
    harmonics: tuple[int, ...]
    notes: tuple[str, ...]

    @classmethod
    def load(
        cls,
        data: Any,
        reading: Reading,
        *,
        horizon: int,
        window: int,
        split: Sequence[float],
        covariates: Sequence[Any] | None,
        known: Sequence[Any],
        calendar: bool,
        log: bool,
    ) -> "Dataset":
        """Read `data`, which must have rows enough for `window` and `horizon`."""
        table = load_table(data, reading)
        frames = by_series(table)
        dated = isinstance(table.frame.index, pd.DatetimeIndex)
        step = step_of(table, frames)
        frames, futures, notes = regular(table, frames, step, with_future=bool(known))
        clock = clocks(frames, timed=is_timed(table))
        rows_at = np.bincount(np.concatenate(clock))
        parts = splits.divide(split, rows_at)
        training = [
            frame.iloc[: np.searchsorted(time, parts.train)] for frame, time in zip(frames.values(), clock, strict=True)
        ]

        # A series that starts after the training part is scaled on its own rows, and never scored.
        tracks = [part[name].dropna().to_numpy() for part in training for name in table.targets]
        whole = (frame[name] for frame in frames.values() for name in table.targets)
        scaling = Scaling.fit(
            [t if len(t) else full.dropna().to_numpy() for t, full in zip(tracks, whole, strict=True)]
        )
        scaling = dataclasses.replace(scaling, counts=scaling.counts & log)
        past, ahead = _covariates(table, pd.concat(training), covariates, known, notes)
        cycles = calendar_cycles(step) if dated and calendar else ()
        schema = Schema(table.reading, step, horizon, table.targets, past, ahead, cycles, tuple(frames), scaling)
        _check_length(split, parts, max(map(len, frames.values())), max(map(len, training)), window, horizon)
        panel = schema.lay(Histories.join(frames, step), None, clock=np.concatenate(clock, dtype=np.int32))

        lengths = np.bincount(panel.track[panel.clock < parts.train], minlength=len(panel.target))
        length = int(np.median(lengths[lengths > 0])) if lengths.any() else 0
        typical = np.argsort(-lengths, kind="stable")[: min(9, max(np.count_nonzero(lengths), 1))]
        samples = [panel.values[panel.starts[track] :][: lengths[track]] for track in typical]
        seasons = periods.seasons(samples, step.periods)
        harmonics = periods.harmonics(step.periods, length) if cycles else ()
        season = periods.strongest(samples[0], seasons)
        notes = [*table.notes, *notes]
        return cls(
            schema,
            panel,
            frames,
            futures,
            parts,
            len(rows_at),
            length,
            seasons,
            season,
            harmonics,
            tuple(notes),
        )

    def check_window(self, window: int, split: Sequence[float]) -> int:
        _check_length(split, self.split, *self._longest, window, self.schema.horizon)
        return window

    @functools.cached_property
    def _longest(self) -> tuple[int, int]:
        """The most rows that a series has, and the most training rows."""
        training = np.bincount(self.panel.track[self.panel.clock < self.split.train], minlength=1)
        return max(map(len, self.frames.values())), int(training.max())

    def scorable(self, start: int, end: int) -> np.ndarray:
        """Origins to score from time `start` to `end`: whole horizons, unless the part is too short for them."""
        panel = self.panel
        origins = panel.origins(start, end, whole=True)
        if len(origins) < panel.horizon:
            origins = panel.origins(start, end)
        return origins[self.trained[panel.track[origins]]]

    @functools.cached_property
    def trained(self) -> np.ndarray:
        """Which tracks have training rows. The others are scaled on later rows, so the search must not see them."""
        return self.panel.clock[self.panel.starts[:-1]] < self.split.train


def _check_length(
    split: Sequence[float], parts: splits.Split, rows: int, training: int, window: int, horizon: int
) -> None:
    needed = window + horizon + LEAST_EXAMPLES - 1
    if training >= needed and parts.valid > parts.train:
        return
    counted = isinstance(split[0], int)
    total = needed + sum(split[1:]) if counted else int(np.ceil(max(needed / split[0], 1 / split[1])))
    raise ValueError(
        f"Too few rows: a window of {window:,} and a horizon of {horizon:,} need {needed:,} training rows, so "
        f"{total:,} rows in all with this split, but there are {training:,} of {rows:,}. "
        "Give more rows, shorten the window or the horizon, or change split."
    )


def _covariates(
    table: Table, training: pd.DataFrame, past: Sequence[Any] | None, known: Sequence[Any], notes: list[str]
) -> tuple[tuple[Covariate, ...], tuple[Covariate, ...]]:
    """The past and the known covariates. Known ones are past ones too."""
    others = [name for name in training.columns if name not in table.targets and training[name].dtype.kind not in "Mm"]
    if clash := {str(name) for name in known} & set(table.targets):
        raise ValueError(f"The target {clash.pop()!r} cannot be known in the future. Take it out of known.")
    ahead = [checks.one_of("column in known", str(name), others) for name in known]
    crossed = list(table.targets) if 1 < len(table.targets) <= MAX_CROSSED_TARGETS else []
    if past is None:
        chosen, names = ahead + crossed, others + crossed
    else:
        chosen = names = [checks.one_of("covariate", str(name), list(training.columns)) for name in past] + ahead
    fitted = {}
    for name in dict.fromkeys(names):
        covariate = Covariate.fit(name, training[name], chosen=name in chosen)
        if isinstance(covariate, str):
            notes.append(f"Left out {name!r}, which {covariate} in the training rows.")
        else:
            fitted[name] = covariate
    if (count := sum(len(one.categories) or 1 for one in fitted.values())) > MAX_CHANNELS:
        raise ValueError(
            f"The covariates make {count:,} channels; the limit is {MAX_CHANNELS:,}. Name fewer with covariates."
        )
    if fitted:
        notes.append(f"The covariates are {', '.join(map(repr, fitted))}.")
    return tuple(fitted.values()), tuple(fitted[name] for name in dict.fromkeys(ahead) if name in fitted)
