"""Turn origins into the arrays that the networks gather from."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from jaxpso.series.linear.view import waves
from jaxpso.series.panel import DWARFING, Panel
from jaxpso.tasks.forecasting.learner import Data
from jaxpso.training.shapes import bucketed

PROFILE_STEPS = 8  # of the linear forecast, shown to the network
KNOWN_INPUTS = 512
MAX_NAMED_TARGETS = 16
CONTEXT_CLIP = 6.0


@dataclasses.dataclass(frozen=True)
class Describer:
    """Says what a correcting network is told about an origin, beside its window.

    Attributes:
        unit: The scaled size of a typical error of the linear forecast. The networks work in this unit.
        spread: The typical scaled change from one step to the next.
        spans: Rows over which an origin's own spread is measured. The first sets its roughness.
        levels: The least and the greatest scaled value in the training rows.
        harmonics: The number of waves for each calendar cycle.
        targets: The number of target columns.
    """

    unit: float
    spread: float
    spans: tuple[int, ...]
    levels: tuple[float, float]
    harmonics: tuple[int, ...]
    targets: int

    def roughness(self, panel: Panel, origins: np.ndarray) -> np.ndarray:
        """How lively each origin's recent past is [B], about 1 for a typical one."""
        spread = panel.spread(origins, self.spans[0], self.spread)
        return panel.xp.minimum(0.1 + 0.9 * spread / self.spread, DWARFING)

    def facts(self, panel: Panel, origins: np.ndarray, base: np.ndarray) -> np.ndarray:
        """The rows of `Data.facts`, given the linear forecasts `base` [B, H]."""
        xp, scaling, last = panel.xp, panel.scaling.take(panel.track[origins]), panel.values[origins - 1]
        roughness = self.roughness(panel, origins)
        positive = scaling.lowest > 0
        center = xp.where(positive, scaling.center / scaling.scale, 1e3)
        # A tenth of the center keeps the logarithm of a series that touches zero in bounds.
        level = xp.where(positive, xp.maximum(center + last, 0) + center / 10, center)
        expected = xp.where(positive, xp.maximum(center + base.mean(1), 0) + center / 10, center)
        units = xp.stack([xp.ones_like(last), roughness, expected / center, level / self.unit], 1)

        shown = _spaced(panel.horizon, PROFILE_STEPS)
        rows = origins[:, None] + _spaced(panel.horizon, max(KNOWN_INPUTS // max(panel.known.shape[1], 1), 1))
        named = np.arange(self.targets if 1 < self.targets <= MAX_NAMED_TARGETS else 0)
        context = [
            last.clip(*self.levels)[:, None] / 2,
            *(
                xp.log(0.02 + panel.spread(origins, span, self.spread) / self.spread)[:, None] / 2
                for span in self.spans
            ),
            (base[:, shown] - last[:, None]) / self.unit,
            waves(panel.phases[panel.moment[origins]], self.harmonics),
            panel.known[rows].reshape(len(origins), -1),
            panel.target[panel.track[origins], None] == named,
        ]
        context = [xp.concatenate(context, 1, dtype=np.float32).clip(-CONTEXT_CLIP, CONTEXT_CLIP)]
        return xp.concatenate([units, base / self.unit, *context], 1, dtype=np.float32)


@functools.lru_cache
def _spaced(horizon: int, most: int) -> np.ndarray:
    """At most `most` steps, spread over the horizon."""
    return np.unique(np.linspace(0, horizon - 1, min(most, horizon)).astype(int))


def places(panel: Panel, origins: np.ndarray, end: float) -> np.ndarray:
    """The rows of `Data.places`, for targets that may be scored before time `end`."""
    before = np.append(0, np.cumsum(panel.clock < end))
    steps = before[origins + panel.horizon] - before[origins]
    return np.stack([origins, origins - panel.age(origins), steps], 1).astype(np.int32)


def arrays(panel: Panel, unit: float, places: np.ndarray, facts: np.ndarray) -> Data:
    """What the networks gather from, in their `unit`."""
    xp, values = panel.xp, (panel.values / unit).clip(-1e18, 1e18).astype(np.float32)
    track = panel.track[places[:, 0]]
    scaling = xp.stack([panel.scaling.center[track], panel.scaling.scale[track] * unit], 1).astype(np.float32)
    channels = xp.concatenate([values[:, None], panel.past], 1)
    return Data(channels, xp.where(panel.observed, values, np.nan), places, facts, scaling)


def pack(panel: Panel, unit: float, places: Sequence[np.ndarray], facts: Sequence[np.ndarray], capacity: int) -> Data:
    """The arrays of several groups of examples, padded to powers of two so that like data reuses the programs."""
    data = arrays(panel, unit, np.concatenate(places), np.concatenate(facts))
    return Data(*map(bucketed, data[:2]), *(bucketed(table, capacity) for table in data[2:]))
