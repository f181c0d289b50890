"""Series as arrays: laid end to end, scaled, and cut into windows by index.

A *track* is one target column of one series. An *origin* is the row at which a forecast starts:
its window ends just before it, and its targets are that row and those that follow.
Axes: N rows, S tracks, B origins, W window, H horizon.

Where the rows lie is always known to NumPy. What they hold is NumPy too, except while a forecast is traced for
export, so whatever forecasts from a panel computes with `Panel.xp`.
"""

import dataclasses
import functools
from collections import defaultdict
from typing import Any

import numpy as np

DWARFING = 30  # times the usual size, beyond which a value may not set a scale
ROUNDING = 1e-6  # of a few operations in 32 bits


@dataclasses.dataclass(frozen=True)
class Scaling:
    """Each track's [S] place and spread in the data's units, measured on training rows."""

    center: np.ndarray
    scale: np.ndarray
    lowest: np.ndarray  # the least value seen, or the least above zero if that is zero
    counts: np.ndarray  # whether the values look unable to fall below zero

    @classmethod
    def fit(cls, tracks: list[np.ndarray]) -> "Scaling":
        groups = defaultdict(list)
        for place, track in enumerate(tracks):
            groups[len(track)].append(place)
        parts = [_measure(np.stack([tracks[place] for place in group])) for group in groups.values()]
        return cls.join(parts).take(np.concatenate(list(groups.values())).argsort())

    @classmethod
    def join(cls, parts: list["Scaling"]) -> "Scaling":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def take(self, tracks: np.ndarray) -> "Scaling":
        return Scaling(*(array[tracks] for array in vars(self).values()))


def typical(sizes: np.ndarray) -> float:
    """The mean of `sizes`, which are not negative, with any that dwarf the rest cut down."""
    return float(_typical(sizes.reshape(1, -1))[0]) if sizes.size else 0.0


def _typical(sizes: np.ndarray) -> np.ndarray:
    """The typical size [S] of each row."""
    last = sizes.shape[1] - 1
    positive = np.maximum(np.count_nonzero(sizes, 1), 1)[:, None]
    middle = np.take_along_axis(np.sort(sizes), last - (positive - [0, 1]) // 2, 1).mean(1, keepdims=True)
    return np.minimum(sizes, DWARFING * middle).mean(1)


def _measure(values: np.ndarray) -> Scaling:
    """The scaling of tracks [S, rows] of one length."""
    middle, lowest = np.median(values, 1), values.min(1)
    reach = DWARFING * _typical(np.abs(values - middle[:, None]))[:, None]
    center = middle + np.clip(values - middle[:, None], -reach, reach).mean(1)
    scale = _typical(np.abs(values - center[:, None]))
    scale = np.where(scale > 0, scale, np.where(center != 0, np.abs(center), 1))
    counts = (lowest == 0) | ((lowest > 0) & (values == np.floor(values)).all(1))
    above_zero = np.maximum(values.min(1, where=values > 0, initial=np.inf), center / 20)
    return Scaling(center, scale, np.where((lowest == 0) & (center > 0), above_zero, lowest), counts)


@dataclasses.dataclass(frozen=True)
class Panel:
    """Every track's rows, each track followed by `horizon` rows of future whose values are unknown."""

    values: np.ndarray  # [N], scaled, with gaps filled from the past
    observed: np.ndarray  # [N], false where a value was filled in
    past: np.ndarray  # [N, any], covariates that may be read only before an origin
    known: np.ndarray  # [N, any], covariates that may be read after it too
    phases: np.ndarray  # [moments, any], the place in each calendar cycle, from 0 to 1
    moment: np.ndarray  # [N], the row of `phases`, which tracks at the same time share
    clock: np.ndarray  # [N], the row's rank in time, comparable between tracks
    starts: np.ndarray  # [S + 1]
    target: np.ndarray  # [S], the track's column among the targets
    scaling: Scaling
    horizon: int

    @property
    def xp(self) -> Any:
        """`numpy` or `jax.numpy`, whichever holds the values."""
        return self.values.__array_namespace__()

    @functools.cached_property
    def track(self) -> np.ndarray:
        """The track [N] of each row."""
        return np.repeat(np.arange(len(self.target), dtype=np.int32), np.diff(self.starts))

    @property
    def ends(self) -> np.ndarray:
        """The origin [S] that follows each track's last value."""
        return self.starts[1:] - self.horizon

    def age(self, origins: np.ndarray) -> np.ndarray:
        """Rows of history [B] before each origin."""
        return origins - self.starts[self.track[origins]]

    def origins(self, start: float, end: float, *, whole: bool = False) -> np.ndarray:
        """Origins with history and something to score, from time `start` to before `end`.

        With `whole`, only those whose last step also comes before `end` and within the data.
        """
        inside, horizon = self.clock < end, self.horizon  # masks take an eighth of the memory of row numbers
        inside[self.after(self.ends)] = False
        chosen = inside & (self.clock >= start)
        chosen[self.starts[:-1]] = False
        seen = np.cumsum(np.append(False, self.observed & inside), dtype=np.int32)
        chosen = chosen[:-horizon] & (seen[horizon:-1] > seen[: -horizon - 1])
        return np.flatnonzero(chosen & inside[horizon - 1 : -1] if whole else chosen)

    def before(self, origins: np.ndarray, window: int, season: int = 1) -> np.ndarray:
        """The rows [B, W] before each origin, latest first. A short history repeats its first season."""
        rows = origins[:, None] - np.arange(1, window + 1)
        age = self.age(origins)
        if (short := age < window).any():
            first = (origins - age)[short, None]
            cycle = np.where(age[short] >= season, season, 1)[:, None]
            rows[short] = np.where(rows[short] < first, first + (rows[short] - first) % cycle, rows[short])
        return rows

    def after(self, origins: np.ndarray) -> np.ndarray:
        """The rows [B, H] that each origin forecasts."""
        return origins[:, None] + np.arange(self.horizon)

    def truth(self, origins: np.ndarray, end: float) -> tuple[np.ndarray, np.ndarray]:
        """Each origin's targets [B, H], and which of them were observed before time `end`."""
        rows = self.after(origins)
        return self.values[rows], self.observed[rows] & (self.clock[rows] < end)

    def unscale(self, values: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Scaled values [B, any] in the data's units."""
        track = self.track[origins][:, None]
        return values * self.scaling.scale[track] + self.scaling.center[track]

    def floor(self, origins: np.ndarray) -> np.ndarray:
        """The least scaled value [B] to forecast: zero for counts, unless they have just gone below it."""
        zero = (-self.scaling.center / self.scaling.scale)[self.track[origins]]
        above = self.values[origins - 1] >= zero - ROUNDING * abs(zero)
        return self.xp.where(self.scaling.counts[self.track[origins]] & above, zero, -np.inf)

    def spread(self, origins: np.ndarray, span: int, default: float) -> np.ndarray:
        """The mean absolute change [B] between observed neighbours in the `span` rows before each origin."""
        xp, first = self.xp, origins - np.minimum(self.age(origins) - 1, span)
        if len(origins) * span <= len(self.values):
            rows = np.maximum(origins[:, None] - np.arange(1, span + 2), first[:, None] - 1)
            values, observed = self.values[rows], self.observed[rows]
            both = observed[:, 1:] & observed[:, :-1] & (rows[:, 1:] < rows[:, :-1])
            total, pairs = (abs(values[:, 1:] - values[:, :-1]) * both).sum(1), both.sum(1)
        else:  # The spans overlap, and running sums cost less.
            total, pairs = (running[origins] - running[first] for running in self._changes)
        return xp.where(pairs > 0, total / xp.maximum(pairs, 1), default)

    @functools.cached_property
    def _changes(self) -> tuple[np.ndarray, np.ndarray]:
        both = self.observed[1:] & self.observed[:-1]
        return np.append([0, 0], np.cumsum(np.abs(np.diff(self.values)) * both)), np.append([0, 0], np.cumsum(both))

    def staleness(self, origins: np.ndarray) -> np.ndarray:
        """Filled rows [B] between each origin and the last value observed before it."""
        seen = np.flatnonzero(self.observed)
        return origins - 1 - seen[np.searchsorted(seen, origins) - 1]


def batches(rows: np.ndarray, most: int) -> list[np.ndarray]:
    """`rows` in order, in parts of at most `most`, or of one."""
    return [rows[first : first + max(most, 1)] for first in range(0, len(rows), max(most, 1))]


def thin(origins: np.ndarray, most: int) -> np.ndarray:
    """At most `most` origins, spread over all of them without falling into step with any season."""
    if len(origins) <= most:
        return origins
    jitter = np.random.default_rng(0).random(most)
    return np.unique(origins[((np.arange(most) + jitter) * len(origins) / most).astype(int)])
