"""Regression and classification as the trainer sees them."""

import dataclasses
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from jaxpso.models.convnet import ConvNet
from jaxpso.models.perceptron import Perceptron
from jaxpso.tasks.custom import CustomLearner, terms
from jaxpso.training.learner import Hyper


class Data(NamedTuple):
    x: Any  # [examples, ...]
    y: Any  # [examples, outputs], standardised; or [examples], each a class's index
    center: Any  # [outputs]
    scale: Any  # [outputs]


@dataclasses.dataclass(frozen=True)
class SupervisedLearner(CustomLearner):
    """`sizes` is (units, layers) for a table, (filters, kernel size, blocks) for sequences, and () for an own model.

    Attributes:
        shape: The shape of one example.
        outputs: The number of targets or classes.
        classes: Whether the outputs are the logits of classes.
        measure: "mae", "mse", "accuracy" or "log_loss", unless the metric is the user's own.
        maximize: Whether the trainer, which minimises, must get the metric negated.
    """

    shape: tuple[int, ...]
    outputs: int
    classes: bool
    measure: str
    maximize: bool

    def cost(self) -> tuple[float, float]:
        if self.parts.network:
            return self.parts.weights * math.prod(self.shape[:-1]) ** 0.5, self.parts.weights
        if len(self.shape) == 1:
            units, layers = self.sizes
            weights = units * (self.shape[0] + units * (layers - 1) + self.outputs)
            return weights / 3 + 8 * units * layers, weights
        (length, channels), (filters, kernel_size, blocks) = self.shape, self.sizes
        each = kernel_size * channels + filters * (blocks - 1)
        return length * filters * (each + self.outputs + 16) / 4, filters * (each + length * self.outputs / 2)

    def init(self, data: Data, hyper: Hyper, key: jax.Array) -> tuple[Any, Any]:
        x = self._prepared(jnp.zeros((1, *self.shape), data.x.dtype), hyper)
        if self.parts.network:
            return self.parts.network.init(key, x, hyper)
        module, x, sizes = self._module(x)
        return module.init(key, x, hyper, **sizes)["params"], ()

    def gather(self, data: Data, hyper: Hyper, examples: jax.Array) -> Data:
        return data._replace(x=jnp.asarray(data.x)[examples], y=jnp.asarray(data.y)[examples])

    def forward(self, params: Any, state: Any, x: jax.Array, hyper: Hyper, noise: Any = None) -> tuple[jax.Array, Any]:
        """The outputs [B, outputs] and the next state."""
        x = self._prepared(x, hyper)
        if not self.parts.network:
            module, x, sizes = self._module(x)
            return module.apply({"params": params}, x, hyper, noise=noise, **sizes), state
        y, state = self.parts.network.apply(params, state, x, hyper, noise)
        if y.size != len(x) * self.outputs:
            each = "class" if self.classes else "target"
            raise ValueError(
                f"The model must return [batch, {self.outputs}], one output for each {each}; got {y.shape}."
            )
        return y.reshape(len(x), self.outputs), state

    def loss(self, params: Any, state: Any, batch: Data, hyper: Hyper, noise: Any) -> tuple[jax.Array, jax.Array, Any]:
        outputs, state = self.forward(params, state, batch.x, hyper, noise)
        if self.parts.loss:
            losses = terms(self.parts.loss, outputs, batch.y)
        else:
            losses = measure("log_loss" if self.classes else "mse", outputs, batch.y)
        return losses.mean(1), jnp.ones(len(losses), jnp.float32), state

    def metric(self, params: Any, state: Any, batch: Data, hyper: Hyper) -> tuple[jax.Array, jax.Array]:
        outputs, targets = self.forward(params, state, batch.x, hyper)[0], batch.y
        if not self.parts.metric:
            values = measure(self.measure, outputs, targets)
        elif self.classes:
            values = terms(self.parts.metric, outputs, targets)
        else:
            values = terms(self.parts.metric, *(y * batch.scale[None] + batch.center[None] for y in (outputs, targets)))
        # A network whose outputs are NaN would otherwise pass for one that picks the first class.
        scores = jnp.where(jnp.isfinite(outputs).all(1), values.mean(1), jnp.nan)
        return -scores if self.maximize else scores, jnp.ones(len(scores), jnp.float32)

    def _prepared(self, x: jax.Array, hyper: Hyper) -> jax.Array:
        """Stored examples as the network takes them."""
        return x

    def _module(self, x: jax.Array) -> tuple[Any, jax.Array, dict[str, Any]]:
        if len(self.shape) == 1:
            return Perceptron(self.outputs, *self.sizes), x, {}
        even = jnp.pad(x, ((0, 0), (0, self.shape[0] % 2), (0, 0)))
        filters, kernel_size, blocks = self.sizes
        return ConvNet(self.outputs, filters, kernel_size, blocks), even, {"length": self.shape[0]}


def measure(name: str, outputs: Any, targets: Any) -> jax.Array:
    """Each example's terms [B, any] of a named metric."""
    if name == "log_loss":
        return optax.softmax_cross_entropy_with_integer_labels(outputs, targets)[:, None]
    if name == "accuracy":
        return (outputs.argmax(1) == targets).astype(jnp.float32)[:, None]
    return jnp.abs(outputs - targets) if name == "mae" else jnp.square(outputs - targets)
