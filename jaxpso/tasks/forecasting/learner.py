"""The forecasting network as the trainer sees it.

A window is read latest first and folded into rows of `stride` steps, so that a long window has few
positions. Axes: N rows, E examples, B examples in a batch, H horizon.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso.models.convnet import COLUMN_KERNEL, ConvNet
from jaxpso.training import Learner
from jaxpso.training.learner import Hyper

MODELS = ("conv1d", "plain", "conv2d", "conv2d_sensors")
OPTIONS = {
    "loss": ("mae", "mse", "huber"),
    "scaling": ("series", "window", "log"),
    "pooling": ("max", "mean"),
    "covariates": (False, True),
}
POSITIONS = 16  # the most that a window is folded into
HUBER_KNEE = 0.25
INPUT_CLIP = 30.0


class Data(NamedTuple):
    """The series, stored once, and the examples that point into them."""

    channels: Any  # [N, 1 + covariates]
    targets: Any  # [N], NaN where no value was observed
    places: Any  # [E, 3]: the origin, the first row of its track, and how many steps may be scored
    facts: Any  # [E, scalings + H + context]: each scaling's unit, the linear forecast, and the context


class Sizes(NamedTuple):
    """A network's sizes, or an envelope's."""

    positions: int
    stride: int
    channels: int
    kernel_size: int
    filters: int
    blocks: int
    mean_pooling: int


class Batch(NamedTuple):
    x: jax.Array
    context: jax.Array | None
    base: Any  # [B, H], the forecast that the network corrects
    last: Any  # [B, 1], the window's latest value
    unit: Any  # [B, 1], the size of a correction of 1
    truth: jax.Array  # [B, H]
    scored: jax.Array  # [B, H]


@dataclasses.dataclass(frozen=True)
class ForecastLearner(Learner):
    """Attributes: `model` is one of `MODELS`, and `squared` says that the metric is the squared error."""

    model: str
    horizon: int
    squared: bool

    @classmethod
    def of(
        cls, params: dict[str, Any], model: str, horizon: int, squared: bool, channels: int, season: int
    ) -> tuple["ForecastLearner", Hyper]:
        """The tightest learner for `params`, and its traced numbers."""
        window = params["window"]
        stride = {"plain": 1, "conv2d": season}.get(model) or math.ceil(window / POSITIONS)
        hyper = {name: value for name, value in params.items() if name not in (*OPTIONS, "batch_size")}
        hyper |= {name: OPTIONS[name].index(params[name]) for name in ("loss", "scaling") if name in params}
        hyper |= {
            "stride": stride,
            "channels": channels if params.get("covariates", True) else 1,
            "mean_pooling": params.get("pooling") == "mean",
        }
        sizes = Sizes(
            positions=2 * math.ceil(window / stride / 2),
            stride=stride,
            channels=hyper["channels"],
            kernel_size=params["kernel_size"],
            filters=16 * math.ceil(params["filters"] / 16),
            blocks=params.get("blocks", 1),
            mean_pooling=int(hyper["mean_pooling"]),
        )
        return cls(tuple(sizes), model, horizon, squared), hyper

    @property
    def envelope(self) -> Sizes:
        return Sizes(*self.sizes)

    @property
    def plain(self) -> bool:
        return self.model == "plain"

    @property
    def averaged(self) -> bool:
        return not self.plain

    def cost(self) -> tuple[float, float]:
        size = self.envelope
        columns = {"conv2d": size.stride, "conv2d_sensors": size.channels}.get(self.model, 1)
        inputs = size.kernel_size * size.stride * size.channels / columns * (COLUMN_KERNEL if columns > 1 else 1)
        units, second = size.positions * columns, 2 * size.filters * (size.blocks - 1)
        elementwise = 8 + 4 * size.mean_pooling + 6 * (size.blocks - 1)
        multiply_adds = units * size.filters * (inputs / 2 + (second + self.horizon) / 3 + elementwise)
        gathered = 20 * size.positions * size.stride * (1 + size.channels / 4)
        return multiply_adds / 2 + gathered, size.filters * (inputs + second + units / 2 * self.horizon)

    def init(self, data: Data, hyper: Hyper, key: jax.Array) -> tuple[Any, Any]:
        batch = self.gather(data, hyper, jnp.zeros(1, jnp.int32))
        return self._network().init(key, batch.x, hyper, **self._true_sizes(batch, hyper))["params"], ()

    def gather(self, data: Data, hyper: Hyper, examples: jax.Array) -> Batch:
        size = self.envelope
        origin, first, steps = _take(data.places, examples).T[:, :, None]
        ahead = np.arange(self.horizon, dtype=np.int32)[None]
        truth = _take(data.targets, origin + ahead)
        scored = (ahead < steps) & ~jnp.isnan(truth)
        truth = jnp.where(scored, truth, 0)

        position, column = np.indices((size.positions, size.stride), np.int32).reshape(2, 1, -1)
        lag = position * hyper["stride"] + column
        x = _take(data.channels[:, : size.channels], jnp.maximum(origin - 1 - lag, first))
        read = ((lag < hyper["window"]) & (column < hyper["stride"]))[..., None]
        is_target = np.arange(size.channels)[None, None] == 0
        read = read & (np.arange(size.channels)[None, None] < hyper["channels"])
        context, base, last, unit = None, None, x[:, 0, :1], None
        if not self.plain:
            units, base, context = jnp.split(_take(data.facts, examples), [4, 4 + self.horizon], 1)
            unit = jax.lax.dynamic_slice_in_dim(units, hyper["scaling"], 1, 1)
            change, level = x[..., :1] - last[..., None], units[:, 3:, None]
            logged = level * jnp.log(jnp.maximum(1 + change / level, 0.01))
            change = jnp.where(hyper["scaling"] == OPTIONS["scaling"].index("log"), logged, change)
            x = jnp.where(is_target, jnp.clip(change / unit[..., None], -INPUT_CLIP, INPUT_CLIP), x)
        x = jnp.where(read, x, 0).reshape(len(x), size.positions, size.stride, size.channels)
        return Batch(
            x.swapaxes(2, 3) if self.model == "conv2d_sensors" else x, context, base, last, unit, truth, scored
        )

    def forecast(self, params: Any, batch: Batch, hyper: Hyper, noise: jax.Array | None = None) -> jax.Array:
        """Scaled forecasts [B, H]."""
        sizes = self._true_sizes(batch, hyper)
        output: Any = self._network().apply({"params": params}, batch.x, hyper, noise=noise, **sizes)
        if self.plain:
            return output
        # The last output damps or amplifies the whole move that the linear model expects.
        return batch.base + batch.unit * output[:, :-1] + jnp.tanh(output[:, -1:]) * (batch.base - batch.last)

    def loss(
        self, params: Any, state: Any, batch: Batch, hyper: Hyper, noise: jax.Array
    ) -> tuple[jax.Array, jax.Array, Any]:
        error = jnp.where(batch.scored, self.forecast(params, batch, hyper, noise) - batch.truth, 0)
        losses = error**2
        if not self.plain:
            size = jnp.abs(error)
            huber = jnp.where(size < HUBER_KNEE, losses / (2 * HUBER_KNEE), size - HUBER_KNEE / 2)
            losses = jax.lax.select_n(hyper["loss"], size, losses, huber)
        return losses.sum(1), batch.scored.sum(1, jnp.float32), state

    def metric(self, params: Any, state: Any, batch: Batch, hyper: Hyper) -> tuple[jax.Array, jax.Array]:
        error = jnp.where(batch.scored, self.forecast(params, batch, hyper) - batch.truth, 0)
        return (error**2 if self.squared else jnp.abs(error)).sum(1), batch.scored.sum(1, jnp.float32)

    def _network(self) -> ConvNet:
        size = self.envelope
        return ConvNet(
            outputs=self.horizon + (not self.plain),
            filters=size.filters,
            kernel_size=size.kernel_size,
            blocks=size.blocks,
            mean_pooling=bool(size.mean_pooling),
            columns=self.model.startswith("conv2d"),
            from_zero=not self.plain,
        )

    def _true_sizes(self, batch: Batch, hyper: Hyper) -> dict[str, Any]:
        stride, channels = hyper["stride"], hyper["channels"]
        folded = {"conv2d": (channels,), "conv2d_sensors": (stride,)}.get(self.model, (stride, channels))
        return {
            "length": (hyper["window"] + stride - 1) // stride,
            "channels": folded,
            "context": batch.context,
        }


def _take(array: Any, index: jax.Array) -> jax.Array:
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
