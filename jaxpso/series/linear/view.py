"""Views of a series in which a linear model may suit it better.

A view may take the logarithm of the values, and may then take out what the calendar and the known
covariates explain. Forecasts made in it are carried back the same way.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxpso.series.panel import DWARFING, Panel, thin, typical

MAX_ROWS = 40_000
CHUNK = 2**16
SPIKE = 200.0  # in scaled units


def _log(panel: Panel, values: np.ndarray, track: np.ndarray, *, back: bool = False) -> np.ndarray:
    """A logarithm with slope 1 at the track's center, continued as a line below the least value seen."""
    xp, scaling = panel.xp, panel.scaling
    positive = scaling.lowest > 0  # a track that is not, which only a new series can be, is left as it is
    center = xp.where(positive, scaling.center, 1)
    rate, knee = (scaling.scale / center)[track], xp.where(positive, scaling.lowest / center, 1)[track]
    if back:
        excess = rate * values - xp.log(knee)
        bent = knee * (xp.exp(excess.clip(0, 50)) + xp.minimum(excess, 0)) - 1
    else:
        ratio = 1 + rate * values
        bent = xp.log(xp.maximum(ratio, knee)) + xp.minimum(ratio / knee - 1, 0)
    return xp.where(positive[track], bent / rate, values)


def waves(phases: np.ndarray, harmonics: tuple[int, ...]) -> np.ndarray:
    """Sines and cosines [B, 2 * sum(harmonics)] of `phases` [B, cycles]."""
    xp: Any = phases.__array_namespace__()
    cycles = np.array([cycle for cycle, count in enumerate(harmonics) for _ in range(count)], np.int32)
    multiples = np.array([[k + 1 for count in harmonics for k in range(count)]], np.float32)
    angles = phases[:, cycles] * (np.float32(2 * np.pi) * multiples)
    return xp.concatenate([xp.sin(angles), xp.cos(angles)], 1)


def _regressors(panel: Panel, rows: np.ndarray, harmonics: tuple[int, ...]) -> np.ndarray:
    return np.concatenate([waves(panel.phases[panel.moment[rows]], harmonics), panel.known[rows]], 1)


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
        xp, explained = panel.xp, np.zeros(len(panel.values))
        if self.effects is not None:
            effects, count = self.effects.astype(np.float32), 2 * sum(self.harmonics)
            explained = panel.known @ effects[count:]
            if count:
                chunks = (panel.phases[first : first + CHUNK] for first in range(0, len(panel.phases), CHUNK))
                calendar = xp.concatenate([waves(chunk, self.harmonics) @ effects[:count] for chunk in chunks])
                explained = explained + calendar[panel.moment]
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
        xp, last = self.panel.xp, self.values[origins - 1, None]
        lags = (self.values[self.panel.before(origins, window, season)] - last).astype(np.float32)
        sizes = abs(lags)
        if xp is not np or sizes.max() > SPIKE:
            # A lone value this far out is a faulty reading, which any weight would turn into a wild forecast.
            beside = xp.pad(sizes, ((0, 0), (1, 1)))
            lone = (sizes > SPIKE) & (sizes > 10 * xp.maximum(beside[:, :-2], beside[:, 2:]))
            lags = xp.where(lone, xp.roll(lags, 1, 1), lags)
        return last, lags

    def restore(self, forecasts: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Carry forecasts [..., B, H] out of the view."""
        panel = self.panel
        forecasts = forecasts + self.explained[panel.after(origins)]
        return _log(panel, forecasts, panel.track[origins][:, None], back=True) if self.view.log else forecasts
