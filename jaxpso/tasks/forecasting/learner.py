"""The forecasting network as the trainer sees it.

A window is read latest first and folded into rows of `stride` steps, so that a long window has few
positions. Axes: N rows, E examples, B examples in a batch, H horizon.
"""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso.models.convnet import COLUMN_KERNEL, ConvNet
from jaxpso.models.own import Code
from jaxpso.tasks.custom import CustomLearner, terms
from jaxpso.training.learner import Hyper
from jaxpso.training.shapes import round_up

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
    scaling: Any  # [E, 2]: the center and scale that carry values into the data's units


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
    scaling: jax.Array  # [B, 2]


def fold_window(params: dict[str, Any], model: str, channels: int, season: int) -> tuple[Sizes, Hyper]:
    """The tightest sizes for `params`, and the numbers that say how its window is read."""
    window = params["window"]
    stride = {"plain": 1, "own": 1, "conv2d": season}.get(model) or -(-window // POSITIONS)
    hyper = {"stride": stride, "channels": channels}
    if model == "own":
        return Sizes(round_up(window), 1, channels, 0, 0, 0, 0), hyper
    hyper |= {name: OPTIONS[name].index(params[name]) for name in ("loss", "scaling") if name in params}
    hyper |= {
        "channels": channels if params.get("covariates", True) else 1,
        "mean_pooling": params.get("pooling") == "mean",
    }
    sizes = Sizes(
        positions=round_up(-(-window // stride), 2),
        stride=round_up(stride),
        channels=hyper["channels"],
        kernel_size=round_up(params["kernel_size"]),
        filters=round_up(params["filters"], 16),
        blocks=round_up(params.get("blocks", 1)),
        mean_pooling=int(hyper["mean_pooling"]),
    )
    return sizes, hyper


@dataclasses.dataclass(frozen=True)
class ForecastLearner(CustomLearner):
    """Learns to forecast from a window.

    Attributes:
        model: One of `MODELS`, or "own".
        squared: Whether the metric is the squared error, and not the absolute one.
        maximize: Whether a user's own metric must be negated for the trainer.
        fixed: Takes the place of `sizes` for a user's own network, which cannot be masked.
    """

    model: str
    horizon: int
    squared: bool
    maximize: bool = False
    fixed: tuple[int, ...] = ()

    @property
    def envelope(self) -> Sizes:
        return Sizes(*(self.fixed or self.sizes))

    @property
    def plain(self) -> bool:
        """Whether the network forecasts alone, with no linear forecast to correct."""
        return self.model in ("plain", "own")

    @property
    def gated(self) -> bool:
        """Whether one more output acts on all the steps at once. A single step has no need of it."""
        return not self.plain and self.horizon > 1

    @property
    def averaged(self) -> bool:
        return not self.plain

    def cost(self) -> tuple[float, float]:
        size = self.envelope
        if self.parts.network:
            return self.parts.weights * size.positions**0.5, self.parts.weights
        columns = {"conv2d": size.stride, "conv2d_sensors": size.channels}.get(self.model, 1)
        inputs = size.kernel_size * size.stride * size.channels / columns * (COLUMN_KERNEL if columns > 1 else 1)
        units, second = size.positions * columns, 2 * size.filters * (size.blocks - 1)
        elementwise = 8 + 4 * size.mean_pooling + 6 * (size.blocks - 1)
        multiply_adds = units * size.filters * (inputs / 2 + (second + self.horizon) / 3 + elementwise)
        gathered = 20 * size.positions * size.stride * (1 + size.channels / 4)
        return multiply_adds / 2 + gathered, size.filters * (inputs + second + units / 2 * self.horizon)

    def init(self, data: Data, hyper: Hyper, key: jax.Array) -> tuple[Any, Any]:
        batch = self.gather(data, hyper, jnp.zeros(1, jnp.int32))
        if self.parts.network:
            return self.parts.network.init(key, batch.x, hyper)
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
        x = x[:, ::-1, 0] if self.model == "own" else x.swapaxes(2, 3) if self.model == "conv2d_sensors" else x
        return Batch(x, context, base, last, unit, truth, scored, _take(data.scaling, examples))

    def forecast(self, params: Any, state: Any, batch: Batch, hyper: Hyper, noise: Any = None) -> tuple[jax.Array, Any]:
        """Scaled forecasts [B, H], and the next state."""
        output: Any
        if self.parts.network:
            output, state = self.parts.network.apply(params, state, batch.x, hyper, noise)
            if output.size != batch.truth.size:
                raise ValueError(
                    f"The model must return [batch, {self.horizon}], one output a step; got {output.shape}."
                )
            return output.reshape(batch.truth.shape), state
        output = self._network().apply(
            {"params": params}, batch.x, hyper, noise=noise, **self._true_sizes(batch, hyper)
        )
        if not self.gated:
            return output if self.plain else batch.base + batch.unit * output, state
        # The last output damps or amplifies the whole move that the linear model expects.
        return batch.base + batch.unit * output[:, :-1] + jnp.tanh(output[:, -1:]) * (batch.base - batch.last), state

    def loss(self, params: Any, state: Any, batch: Batch, hyper: Hyper, noise: Any) -> tuple[jax.Array, jax.Array, Any]:
        forecast, state = self.forecast(params, state, batch, hyper, noise)
        if self.parts.loss:
            return *own_terms(self.parts.loss, forecast, batch.truth, batch.scored), state
        error = jnp.where(batch.scored, forecast - batch.truth, 0)
        losses = error**2
        if not self.plain:
            size = jnp.abs(error)
            huber = jnp.where(size < HUBER_KNEE, losses / (2 * HUBER_KNEE), size - HUBER_KNEE / 2)
            losses = jax.lax.select_n(hyper["loss"], size, losses, huber)
        return losses.sum(1), batch.scored.sum(1, jnp.float32), state

    def metric(self, params: Any, state: Any, batch: Batch, hyper: Hyper) -> tuple[jax.Array, jax.Array]:
        forecast, _ = self.forecast(params, state, batch, hyper)
        if self.parts.metric:
            center, scale = batch.scaling.T[:, :, None]
            total, count = own_terms(
                self.parts.metric, forecast * scale + center, batch.truth * scale + center, batch.scored
            )
            return -total if self.maximize else total, count
        error = jnp.where(batch.scored, forecast - batch.truth, 0)
        return (error**2 if self.squared else jnp.abs(error)).sum(1), batch.scored.sum(1, jnp.float32)

    def _network(self) -> ConvNet:
        size = self.envelope
        return ConvNet(
            outputs=self.horizon + self.gated,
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


def own_terms(function: Code, forecast: Any, truth: Any, scored: Any) -> tuple[jax.Array, jax.Array]:
    """Each example's sum and count of a user's terms. One term for a whole horizon needs all of it observed."""
    values = terms(function, forecast, jnp.where(scored, truth, jax.lax.stop_gradient(forecast) + 1))
    counted = scored if values.shape == scored.shape else jnp.broadcast_to(scored.all(1, keepdims=True), values.shape)
    return values.sum(1, where=counted), jnp.sum(counted, 1, jnp.float32)


def _take(array: Any, index: jax.Array) -> jax.Array:
    return jnp.asarray(array).at[index].get(mode="promise_in_bounds", wrap_negative_indices=False)
