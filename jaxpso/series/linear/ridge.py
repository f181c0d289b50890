"""Ridge regressions from a window, less its last value, to every step of the horizon.

Axes: B origins, W window, H horizon, X extras (a constant, the last value, recent covariates lag by lag).
"""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from jaxpso.series.linear.equations import Equations
from jaxpso.series.linear.view import Seen
from jaxpso.series.panel import batches, thin, typical

PENALTIES = (0.1, 3.0, 50.0, 700.0, 10_000.0)  # in rows' worth of evidence
PILOT_PENALTY = 3.0
BATCH_ROWS = 8192
COVARIATE_INPUTS = 128
MAX_COVARIATE_LAGS = 16


class Setting(NamedTuple):
    """One candidate within a view."""

    window: int
    # "drift", "level" or "covariates", each with those before it; "changes" for the drift and the covariates'
    # changes, but no level of any kind; or "repeat" the window.
    extras: str
    penalty: float = 0.0


class Inputs(NamedTuple):
    """What a ridge regression reads at some origins."""

    last: np.ndarray  # [B, 1]
    lags: np.ndarray  # [B, W]
    extras: np.ndarray  # [B, X]

    @classmethod
    def at(cls, seen: Seen, origins: np.ndarray, window: int, season: int, covariate_lags: int) -> "Inputs":
        last, lags = seen.window(origins, window, season)
        past = seen.panel.past[seen.panel.before(origins, covariate_lags)].reshape(len(origins), -1)
        return cls(last, lags, seen.panel.xp.concatenate([np.ones(last.shape), last, past], 1, dtype=np.float32))


class Examples(NamedTuple):
    """What a ridge regression learns from at some origins."""

    inputs: Inputs
    changes: np.ndarray  # [B, H], the targets less the last value
    observed: np.ndarray  # [B, H]
    lag_sizes: np.ndarray  # [B]

    @classmethod
    def at(cls, seen: Seen, origins: np.ndarray, cut: float, window: int, season: int, lags: int) -> "Examples":
        inputs = Inputs.at(seen, origins, window, season, lags)
        changes = (seen.values[seen.panel.after(origins)] - inputs.last).astype(np.float32)
        return cls(inputs, changes, seen.panel.truth(origins, cut)[1], np.abs(inputs.lags).mean(1))

    @property
    def wildness(self) -> np.ndarray:
        return self.lag_sizes + np.abs(self.changes).mean(1)


@dataclasses.dataclass(frozen=True)
class Ridge:
    """Weights on the lags [W, H] and on the first extras [X, H].

    `levels` bounds the windows' means that the weights have seen. A window beyond them has moved to a new
    level, and is pulled back no harder than one at their edge.
    """

    lags: np.ndarray
    extras: np.ndarray
    levels: tuple[float, float] = (-np.inf, np.inf)

    def __call__(self, inputs: Inputs) -> np.ndarray:
        change = inputs.lags[:, : len(self.lags)] @ self.lags + inputs.extras[:, : len(self.extras)] @ self.extras
        if len(self.extras) > 1:
            level = inputs.last + inputs.lags[:, : len(self.lags)].mean(1, keepdims=True)
            change = change - (level - level.clip(*self.levels)) * self.extras[1]
        return inputs.last + change

    @classmethod
    def mean(cls, ridges: Sequence["Ridge"], shares: Sequence[float]) -> "Ridge":
        def padded_mean(arrays: list[np.ndarray]) -> np.ndarray:
            rows = max(map(len, arrays))
            padded = [np.pad(array, ((0, rows - len(array)), (0, 0))) for array in arrays]
            return np.average(padded, 0, shares).astype(np.float32)

        longest = max(ridges, key=lambda ridge: (len(ridge.extras) > 0, len(ridge.lags)))
        return cls(padded_mean([r.lags for r in ridges]), padded_mean([r.extras for r in ridges]), longest.levels)

    @classmethod
    def repeating(cls, window: int, horizon: int) -> "Ridge":
        """The naive forecast, which repeats the last `window` values."""
        lags = np.arange(window)[:, None] == window - 1 - np.arange(horizon) % window
        return cls(lags.astype(np.float32), np.zeros((0, horizon), np.float32))


def covariate_lags(covariates: int, window: int) -> int:
    """How many recent values of each past covariate a regression may read."""
    return min(max(COVARIATE_INPUTS // covariates, 1), MAX_COVARIATE_LAGS, window) if covariates else 0


def fit_ridges(
    seen: Seen,
    origins: np.ndarray,
    cut: float,
    settings: Sequence[Setting],
    season: int,
    lags: int,
    most: int,
    *,
    robust: bool,
) -> Iterator[tuple[Setting, Ridge]]:
    """Fit each setting on at most `most` origins, with the targets observed before time `cut`.

    A `robust` fit aims at the absolute error, and any other at the squared error.
    """
    panel = seen.panel
    for window in sorted({setting.window for setting in settings if setting.extras != "repeat"}):
        full = origins[panel.age(origins) >= window]
        rows = thin(full if len(full) >= 4 else origins, most)
        wanted = [setting for setting in settings if setting.window == window and setting.extras != "repeat"]
        read = lags * any(setting.extras in ("covariates", "changes") for setting in wanted)
        parts = map(np.sort, batches(np.random.default_rng(0).permutation(rows), BATCH_ROWS))
        examples = (Examples.at(seen, part, cut, window, season, read) for part in parts)
        yield from _fit_window(examples, wanted, lags, robust)
    for setting in settings:
        if setting.extras == "repeat":
            yield setting, Ridge.repeating(setting.window, panel.horizon)


def _fit_window(
    examples: Iterator[Examples], settings: Sequence[Setting], lags: int, robust: bool
) -> Iterator[tuple[Setting, Ridge]]:
    """The first batch of `examples` is a fair sample, which sets the scales and fits a pilot."""
    sample = next(examples)
    window, usual = sample.inputs.lags.shape[1], typical(sample.wildness)
    size = np.float32(typical(sample.lag_sizes) or usual or 1)
    center = np.median(sample.inputs.extras, 0) * (np.arange(sample.inputs.extras.shape[1]) > 0)
    # One penalty serves all inputs once they have one size; the level is held far more loosely.
    stretch = np.full(len(center), size)
    stretch[1] = 10
    basis = np.diag(stretch)
    if any(setting.extras == "changes" for setting in settings):
        basis[1, 1] = 0
        basis[2:, 2:] -= np.kron(np.full((lags, lags), size / lags), np.eye((len(center) - 2) // lags))

    def tame(batch: Examples) -> np.ndarray:
        return 1 / np.maximum(batch.wildness / (5 * usual + 1e-3 * size), 1) ** 2

    # A pilot fit stands in for the targets that were not observed, and weighing each row by the inverse
    # of its error there turns least squares into nearly least absolute error, which shrugs off outliers.
    first = Equations(window)
    constant = np.full((len(sample.changes), 1), size)
    first.add(sample.inputs.lags, constant, sample.changes, sample.observed.mean(1) ** 4 * tame(sample))
    pilot = first.solve(1, PILOT_PENALTY)

    equations, least_error, levels = Equations(window), None, []
    for batch in itertools.chain([sample], examples):
        inputs, share = batch.inputs, batch.observed.mean(1)
        guess = inputs.lags @ pilot[:window] + size * pilot[window]
        y = np.where(batch.observed, batch.changes, guess)
        error = np.abs(y - guess).mean(1) / share if robust else np.ones(len(y))
        least_error = least_error or np.median(error) / 2 + 1e-3 * size
        weights = share * tame(batch) / np.maximum(error / least_error, 1)
        equations.add(inputs.lags, (inputs.extras - center) @ basis, y, weights)
        levels.append(inputs.last[:, 0] + inputs.lags.mean(1))

    bounds = float(min(map(np.min, levels))), float(max(map(np.max, levels)))
    for setting in settings:
        count = {"drift": 1, "level": 2}.get(setting.extras, len(center))
        weights = equations.solve(count, setting.penalty)
        extras = basis[:count, :count] @ weights[window:]
        extras[0] -= center[:count] @ extras
        yield setting, Ridge(weights[:window], extras, bounds)
