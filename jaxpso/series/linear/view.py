"""Views of a series in which a linear model may suit it better.

A view may take the logarithm of the values, and may then take out what the calendar and the known
covariates explain. Forecasts made in it are carried back the same way.
"""

import dataclasses
from typing import Any

import numpy as np

from jaxpso.series.panel import DWARFING, Panel, batches, thin, typical

MAX_ROWS = 40_000
CACHED = 2**16  # numbers in an array that is worked on within the cache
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
        calm = np.abs(y - previous_y) <= DWARFING * typical(np.abs(y - previous_y))
        count = 2 * sum(harmonics) + panel.known.shape[1]
        if calm.sum() < 3:
            return cls(log, harmonics, np.zeros(count))
        # The products of a constant, of the regressors and the value, and of the same one row earlier.
        products = np.zeros((2 * count + 3,) * 2)
        for part in batches(np.flatnonzero(calm), max(CACHED // len(products), len(products))):
            x, previous_x = (_regressors(panel, own[part], harmonics) for own in pair)
            table = np.column_stack([np.ones(len(part)), x, y[part], previous_x, previous_y[part]])
            products += table.T @ table
        scatter = products[1:, 1:] - np.outer(products[0, 1:], products[0, 1:]) / products[0, 0]
        # Cochrane and Orcutt's method: a drifting level would pass for an effect in a plain regression.
        carry = 1.0
        for _ in range(2):
            change = np.kron([1, -carry], np.eye(count + 1))
            gram = change @ scatter @ change.T
            ridged = gram[:-1, :-1] + np.diag(np.diag(gram)[:-1] * 1e-3 + 1e-6)
            effects = np.linalg.solve(ridged, gram[:-1, -1])
            residuals = np.kron(np.eye(2), np.append(-effects, 1))
            covariance = residuals @ scatter @ residuals.T / products[0, 0]
            carry = np.clip(covariance[0, 1] / (covariance[1, 1] + 1e-12), 0, 1)
        return cls(log, harmonics, effects)

    def of(self, panel: Panel) -> "Seen":
        """The panel in this view."""
        xp, explained = panel.xp, np.zeros(len(panel.values))
        if self.effects is not None:
            effects, count = self.effects.astype(np.float32), 2 * sum(self.harmonics)
            explained = panel.known @ effects[count:]
            if count:
                chunks = batches(panel.phases, CACHED // count)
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
        parts = [self._lags(part, window, season) for part in batches(origins, CACHED // window)]
        return self.values[origins - 1, None], self.panel.xp.concatenate(parts)

    def _lags(self, origins: np.ndarray, window: int, season: int) -> np.ndarray:
        xp, values = self.panel.xp, self.values.take(self.panel.before(origins, window, season))
        lags = (values - values[:, :1]).astype(np.float32)
        sizes = abs(lags)
        if xp is not np or sizes.max() > SPIKE:
            # A lone value this far out is a faulty reading, which any weight would turn into a wild forecast.
            beside = xp.pad(sizes, ((0, 0), (1, 1)))
            lone = (sizes > SPIKE) & (sizes > 10 * xp.maximum(beside[:, :-2], beside[:, 2:]))
            lags = xp.where(lone, xp.roll(lags, 1, 1), lags)
        return lags

    def restore(self, forecasts: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Carry forecasts [..., B, H] out of the view."""
        panel = self.panel
        forecasts = forecasts + self.explained[panel.after(origins)]
        return _log(panel, forecasts, panel.track[origins][:, None], back=True) if self.view.log else forecasts
