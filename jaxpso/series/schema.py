"""From a table to a panel, in the same way at training and at every later forecast."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxpso.reading import Reading
from jaxpso.series.axis import Step
from jaxpso.series.axis.labels import DAY, SECOND, to_micros
from jaxpso.series.columns import Covariate, channels, fill_forward, numbers
from jaxpso.series.histories import Histories, spans
from jaxpso.series.panel import Panel, Scaling

NEVER = np.iinfo(np.int32).max  # the time of rows beyond the data
# The days from 1970 to each month of 400 years, after which the calendar repeats.
MONTH_STARTS = np.arange(4801).astype("datetime64[M]").astype("datetime64[D]").astype(np.int32)


class Layout(NamedTuple):
    """Where a panel's rows come from: the R rows of some series, and after them each series' H steps ahead."""

    series: np.ndarray  # [series + 1], the bounds of each in the R rows
    starts: np.ndarray  # [tracks + 1], the bounds of each in the panel
    target: np.ndarray  # [tracks]
    source: np.ndarray  # [N]

    @classmethod
    def of(cls, series: np.ndarray, firsts: np.ndarray, horizon: int) -> "Layout":
        """The layout of tracks that run from rows `firsts` [series, targets] to the ends of their series."""
        count, width = firsts.shape
        runs, lengths = np.empty((2, count, width, 2), np.int64)
        runs[..., 0], lengths[..., 0] = firsts, series[1:, None] - firsts
        runs[..., 1], lengths[..., 1] = series[-1] + horizon * np.arange(count)[:, None], horizon
        starts = np.concatenate([[0], lengths.cumsum()[1::2]])
        return cls(series, starts, np.arange(count * width) % width, spans(runs.ravel(), lengths.ravel()))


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

    def lay(
        self,
        histories: Histories,
        ahead: Mapping[str, np.ndarray] | None,
        *,
        times: pd.Index | None = None,
        clock: np.ndarray | None = None,
        keep: int = NEVER,
    ) -> Panel:
        """The panel of some histories.

        Args:
            ahead: The known covariates [series * H] of the steps to forecast.
            times: The times of those steps, if they are at hand.
            clock: Each row's rank in time.
            keep: The rows that a track needs, up to its last value.
        """
        firsts, ends = histories.observed(self.targets)
        layout = Layout.of(histories.starts, np.maximum(firsts, ends - keep), self.horizon)
        columns = {name: histories.columns[name] for name in self.targets} | numbers(self.past, histories.columns)
        calendar = None
        if self.cycles and isinstance(histories.index, pd.DatetimeIndex):
            times = histories.ahead(self.horizon) if times is None else times
            micros = np.concatenate([to_micros(one, wall=True) for one in (histories.index, times)])[layout.source]
            moment, micros = (np.arange(len(micros)), micros) if firsts.size == 1 else pd.factorize(micros)
            calendar = self.phases(micros // DAY, micros % DAY / SECOND), moment
        known = None if ahead is None else numbers(self.known, ahead)
        return self.filled(layout, columns, known, self._scaling(histories), calendar, clock)

    def filled(
        self,
        layout: Layout,
        columns: Mapping[str, Any],
        ahead: Mapping[str, Any] | None,
        scaling: Scaling,
        calendar: tuple[Any, np.ndarray] | None,
        clock: np.ndarray | None = None,
    ) -> Panel:
        """The panel of NumPy or JAX columns of numbers. `calendar` holds its `phases` and its `moment`."""
        xp, source = columns[self.targets[0]].__array_namespace__(), layout.source
        rows, later = layout.series[-1], self.horizon * (len(layout.series) - 1)
        lengths, real, row = np.diff(layout.starts), source < rows, np.minimum(source, rows - 1)
        cell = row + rows * layout.target.repeat(lengths)
        raw = xp.concatenate([columns[name] for name in self.targets])
        values = fill_forward(raw, rows * np.arange(len(self.targets) + 1))[cell]
        track = np.arange(len(lengths)).repeat(lengths)
        values = xp.where(real, (values - scaling.center[track]) / scaling.scale[track], 0)

        def gathered(covariates: Sequence[Covariate], ahead: Mapping[str, Any] | None) -> Any:
            parts = [np.zeros((len(source), 0), np.float32)]
            for one in covariates:
                before = channels(one, columns[one.name], layout.series)
                after = np.zeros((later, before.shape[1]), np.float32)
                after = after if ahead is None else channels(one, ahead[one.name], np.array([0, later]))
                parts.append(xp.concatenate([before, after])[source])
            return xp.concatenate(parts, 1)

        nowhere = np.zeros(len(source), np.int32)
        phases, moment = calendar or (np.zeros((1, len(self.cycles)), np.float32), nowhere)
        return Panel(
            values,
            real & ~xp.isnan(raw[cell]),
            gathered(self.past, None),
            gathered(self.known, ahead),
            phases,
            moment,
            nowhere if clock is None else np.where(real, clock[row], NEVER),
            layout.starts,
            layout.target,
            scaling,
            self.horizon,
        )

    def phases(self, days: Any, seconds: Any) -> Any:
        """The place [moments, cycles] in each cycle, from whole `days` since 1970 and `seconds` on the wall clock."""
        xp, cycles = days.__array_namespace__(), np.array([self.cycles])
        if self.step.unit == "month":
            months = xp.searchsorted(MONTH_STARTS, days % MONTH_STARTS[-1], side="right") - 1
            days, seconds = months % 12 * (365.25 / 12), 0 * seconds
        # Whole cycles come off first, since 32 bits cannot hold both the date and the time of day.
        return ((days[:, None] % np.maximum(cycles, 1) + seconds[:, None] / 86_400) / cycles % 1).astype(np.float32)

    @functools.cached_property
    def _places(self) -> dict[Any, int]:
        return {id: place for place, id in enumerate(self.ids)}

    def _scaling(self, histories: Histories) -> Scaling:
        """Each track's scaling: that of its training rows, or for a new series that of its own."""
        places, width = np.array([self._places.get(id, -1) for id in histories.ids]), len(self.targets)
        scaling = self.scaling
        if len(new := np.flatnonzero(places < 0)):
            rows = [slice(*histories.starts[series : series + 2]) for series in new]
            tracks = [histories.columns[name][part] for part in rows for name in self.targets]
            own = Scaling.fit([track[~np.isnan(track)] for track in tracks])
            scaling = Scaling.join([scaling, dataclasses.replace(own, counts=own.counts & scaling.counts.all())])
            places[new] = len(self.ids) + np.arange(len(new))
        return scaling.take((width * places[:, None] + np.arange(width)).ravel())


def calendar_cycles(step: Step) -> tuple[float, ...]:
    """The length in days of each of `step.periods`, which are the longest of the hour, day, week and year."""
    return (1 / 24, 1.0, 7.0, 365.25)[4 - len(step.periods) :]
