"""Scaled forecasts at any origins of a panel, from a linear mix and a stack of networks."""

import dataclasses
import functools
import operator
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso.series.linear import Linear
from jaxpso.series.panel import Panel, batches
from jaxpso.tasks.forecasting import examples
from jaxpso.tasks.forecasting.examples import Describer
from jaxpso.tasks.forecasting.learner import Data, ForecastLearner
from jaxpso.training import Trial
from jaxpso.training.plan import Plan
from jaxpso.training.shapes import bucketed, in_chunks

LEAST_ROWS = 1024  # to which a history is padded, so that all usual windows share a program
SHARED_MULTIPLY_ADDS = 2**21
BRIDGED_HORIZONS = 1000
DESCRIBED = 2**16  # origins at a time, which bounds the memory in between


@dataclasses.dataclass(frozen=True)
class Members:
    """Trained networks in one envelope. Every leaf of `hyper` and `weights` has a leading axis of members."""

    learner: ForecastLearner
    hyper: dict[str, np.ndarray]
    weights: Any  # parameters and other state

    @classmethod
    def stack(cls, trials: Sequence[Trial], weights: Sequence[Any], data: Data, plan: Plan) -> "Members":
        """Correcting networks take the plan's widest envelope if it is cheap, so that any winners share a program."""
        learner = trials[0].learner.with_sizes(np.max([trial.learner.sizes for trial in trials], 0))
        assert isinstance(learner, ForecastLearner)
        if not learner.plain and (widest := plan.widest(learner)).cost()[0] <= SHARED_MULTIPLY_ADDS:
            learner = learner.with_sizes(widest.sizes)
        hypers = [trial.lane.as_arrays().hyper for trial in trials]
        pairs = [(hyper, learner.adopt(one, data, hyper)) for hyper, one in zip(hypers, weights, strict=True)]
        return cls(learner, *jax.tree.map(lambda *leaves: np.stack(leaves), *pairs))

    def __call__(self, data: Data) -> Any:
        """Each member's forecasts [members, examples, H]."""
        if isinstance(data.channels, jax.Array):  # The caller is being traced, so its own program holds this one.
            return jax.vmap(lambda hyper, weights: _forecast(self.learner, hyper, weights, data))(
                self.hyper, self.weights
            )
        rows = jax.device_put([bucketed(array, LEAST_ROWS) for array in data[:2]])

        def forecasts(places: np.ndarray) -> np.ndarray:
            chunk = Data(*rows, *(table[places] for table in data[2:]))
            return np.stack([_forecast(self.learner, *member, chunk) for member in self._placed], 1)

        return in_chunks(forecasts, len(data.places)).swapaxes(0, 1)

    @functools.cached_property
    def _placed(self) -> list[Any]:
        members = range(len(self.hyper["window"]))
        return jax.device_put([jax.tree.map(operator.itemgetter(i), (self.hyper, self.weights)) for i in members])


@functools.partial(jax.jit, static_argnums=0)
def _forecast(learner: ForecastLearner, hyper: Any, weights: Any, data: Data) -> jax.Array:
    batch = learner.gather(data, hyper, jnp.arange(len(data.places), dtype=jnp.int32))
    return learner.forecast(weights[0], weights[1], batch, hyper)[0]


@dataclasses.dataclass(frozen=True)
class Predictor:
    """The linear forecast, plus the networks' corrections to it.

    Attributes:
        linear: A mix for each target, or one for all. A plain network has none.
        describer: What the networks are told about each origin.
        members: The networks, if any earned a place.
        shares: The part of each member's correction that is taken.
    """

    linear: tuple[Linear, ...]
    describer: Describer
    members: Members | None = None
    shares: tuple[float, ...] = ()

    @property
    def network_window(self) -> int:
        return int(self.members.hyper["window"].max()) if self.members else 1

    @property
    def window(self) -> int:
        """The most rows before an origin that any part reads."""
        return max(self.network_window, max(self.describer.spans) + 1, *(one.window for one in self.linear))

    def base(self, panel: Panel, origins: np.ndarray) -> np.ndarray:
        """The linear forecasts [B, H]."""
        if not self.linear or not len(origins):
            return np.zeros((len(origins), panel.horizon))
        if len(self.linear) == 1:
            return self.linear[0](panel, origins)
        target = panel.target[panel.track[origins]]
        parts = [self.linear[column](panel, origins[target == column]) for column in np.unique(target)]
        return panel.xp.concatenate(parts)[target.argsort(kind="stable").argsort()]

    def facts(self, panel: Panel, origins: np.ndarray, base: np.ndarray) -> np.ndarray:
        if not self.linear:
            return np.zeros((len(origins), 0), np.float32)
        parts = zip(batches(origins, DESCRIBED), batches(base, DESCRIBED), strict=True)
        return panel.xp.concatenate([self.describer.facts(panel, *part) for part in parts])

    def corrections(self, panel: Panel, origins: np.ndarray, base: np.ndarray) -> np.ndarray:
        """What each member [members, B, H] would add to `base`."""
        if self.members is None:
            return np.zeros((0, *base.shape))
        unit = self.describer.unit
        data = examples.arrays(panel, unit, examples.places(panel, origins, 0), self.facts(panel, origins, base))
        corrections = self.members(data) * unit - base.astype(np.float32)
        if self.linear:  # a network that trained on whole windows has nothing to say about part of one
            corrections *= (panel.age(origins) >= self.members.hyper["window"][:, None])[..., None]
        return corrections

    def __call__(self, panel: Panel, origins: np.ndarray) -> np.ndarray:
        """Scaled forecasts [B, H]."""
        base = self.base(panel, origins)
        return self.combine(panel, origins, base, self.corrections(panel, origins, base))

    def bridge(self, panel: Panel, gaps: np.ndarray) -> Panel:
        """The panel with the `gaps` [S] at the ends of its tracks filled by forecasts, not by their last values."""
        if not gaps.any():
            return panel
        if gaps.max() > BRIDGED_HORIZONS * panel.horizon:
            raise ValueError(f"The target's last {gaps.max():,} values are missing. Fill them in, or drop those rows.")
        panel = dataclasses.replace(panel, values=panel.values.copy())
        while gaps.any():
            origins = (panel.ends - gaps)[gaps > 0]
            panel.values[panel.after(origins)] = self(panel, origins)
            gaps = np.maximum(gaps - panel.horizon, 0)
        return panel

    def combine(self, panel: Panel, origins: np.ndarray, base: np.ndarray, corrections: np.ndarray) -> np.ndarray:
        forecasts = base + sum(np.float32(share) * one for share, one in zip(self.shares, corrections, strict=True))
        return panel.xp.maximum(forecasts, panel.floor(origins)[:, None]) if self.linear else forecasts
