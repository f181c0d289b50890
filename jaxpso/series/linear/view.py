"""Views of a series in which a linear model may suit it better.

A view may take the logarithm of the values, and may then take out what the calendar and the known
covariates explain. Forecasts made in it are carried back the same way.
"""

import dataclasses

import numpy as np

from jaxpso.series.panel import DWARFING, Panel, thin, typical

MAX_ROWS = 40_000
CHUNK = 2**16
SPIKE = 200.0  # in scaled units


def _log(panel: Panel, values: np.ndarray, track: np.ndarray, *, back: bool = False) -> np.ndarray:
    """A logarithm with slope 1 at the track's center, continued as a line below the least value seen."""
    scaling = panel.scaling
    positive = scaling.lowest > 0  # a track that is not, which only a new series can be, is left as it is
    center = np.where(positive, scaling.center, 1)
    rate, knee = (scaling.scale / center)[track], np.where(positive, scaling.lowest / center, 1)[track]
    if back:
        excess = rate * values - np.log(knee)
        bent = knee * (np.exp(np.clip(excess, 0, 50)) + np.minimum(excess, 0)) - 1
    else:
        ratio = 1 + rate * values
        bent = np.log(np.maximum(ratio, knee)) + np.minimum(ratio / knee - 1, 0)
    return np.where(positive[track], bent / rate, values)


def waves(phases: np.ndarray, harmonics: tuple[int, ...]) -> np.ndarray:
    """Sines and cosines [B, 2 * sum(harmonics)] of `phases` [B, cycles]."""
    cycles = np.repeat(np.arange(len(harmonics)), harmonics)
    multiples = np.array([k + 1 for count in harmonics for k in range(count)], np.float32)
    angles = phases[:, cycles] * (np.float32(2 * np.pi) * multiples)
    return np.concatenate([np.sin(angles), np.cos(angles)], 1)


def _regressors(panel: Panel, rows: np.ndarray, harmonics: tuple[int, ...]) -> np.ndarray:
    return np.concatenate([waves(panel.phases[rows], harmonics), panel.known[rows]], 1)


@dataclasses.dataclass(frozen=True, eq=False)
class View:
    """Whether to take logarithms, and the effect of each calendar wave and known covariate if they are taken out."""

    log: bool
    harmonics: tuple[int, ...] = ()
    effects: np.ndarray | None = None

    @classmethod
    def fit(cls, panel: Panel, rows: np.ndarray, log: bool, harmonics: tuple[int, ...] | None) -> "View":
        """Estimate the effects on `rows`. `harmonics` of None takes nothing out."""
        if harmonics is None:
            return cls(log)
        rows = thin(rows[panel.observed[rows]], MAX_ROWS)
        pair = np.stack([rows, rows - 1])
        y, previous_y = _log(panel, panel.values[pair], panel.track[pair]) if log else panel.values[pair]
        x, previous_x = (_regressors(panel, part, harmonics) for part in pair)
        calm = np.abs(y - previous_y) <= DWARFING * typical(np.abs(y - previous_y))
        y, previous_y, x, previous_x = y[calm], previous_y[calm], x[calm], previous_x[calm]
        # Cochrane and Orcutt's method: a drifting level would pass for an effect in a plain regression.
        carry, effects = 1.0, np.zeros(x.shape[1])
        for _ in range(2 if len(y) > 2 else 0):
            changes = (x - np.float32(carry) * previous_x).astype(np.float64)
            changes -= changes.mean(0)
            gram = changes.T @ changes
            gram += np.diag(np.diag(gram) * 1e-3 + 1e-6)
            effects = np.linalg.solve(gram, changes.T @ (y - carry * previous_y))
            covariance = np.cov(y - x @ effects, previous_y - previous_x @ effects)
            carry = np.clip(covariance[0, 1] / (covariance[1, 1] + 1e-12), 0, 1)
        return cls(log, harmonics, effects)

    def of(self, panel: Panel) -> "Seen":
        """The panel in this view."""
        explained = np.zeros(len(panel.values))
        if self.effects is not None:
            for first in range(0, len(explained), CHUNK):
                rows = np.arange(first, min(first + CHUNK, len(explained)))
                explained[rows] = _regressors(panel, rows, self.harmonics) @ self.effects.astype(np.float32)
        values = (_log(panel, panel.values, panel.track) if self.log else panel.values) - explained
        return Seen(panel, self, values, explained)


@dataclasses.dataclass(frozen=True)
class Seen:
    """A panel's values [N] in one view."""

    panel: Panel
    view: View
    values: np.ndarray
    explained: np.ndarray

    def window(self, origins: np.ndarray, window: int, season: int) -> tuple[np.ndarray, np.ndarray]:
        """Each origin's last value [B, 1], and its window [B, W], latest first, less that value."""
        last = self.values[origins - 1, None]
        lags = (self.values[self.panel.before(origins, window, season)] - last).astype(np.float32)
        if (sizes := np.abs(lags)).max() > SPIKE:
            # A lone value this far out is a faulty reading, which any weight would turn into a wild forecast.
            beside = np.pad(sizes, ((0, 0), (1, 1)))
            lone = (sizes > SPIKE) & (sizes > 10 * np.maximum(beside[:, :-2], beside[:, 2:]))
            lags = np.where(lone, np.roll(lags, 1, 1), lags)
        return last, lags

    def restore(self, forecasts: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Carry forecasts [..., B, H] out of the view."""
        panel = self.panel
        forecasts = forecasts + self.explained[panel.after(origins)]
        return _log(panel, forecasts, panel.track[origins][:, None], back=True) if self.view.log else forecasts
