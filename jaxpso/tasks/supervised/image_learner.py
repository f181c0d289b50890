"""Image classification as the trainer sees it: bytes in, augmented and standardised on the device."""

import dataclasses
import functools
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from jax.flatten_util import ravel_pytree

from jaxpso import hashing
from jaxpso.models import alexnet
from jaxpso.models.alexnet import NUMBERS, AlexNet, Numbers
from jaxpso.tasks.supervised.learner import Data, SupervisedLearner
from jaxpso.training.learner import Hyper
from jaxpso.training.shapes import round_up

AUGMENTATIONS = ("crop", "flip")
WARM_UP = 100  # the most steps
SHIFT = 8  # a crop moves by at most the side over this


def envelope(numbers: Numbers) -> tuple[int, ...]:
    """The tightest sizes for a network. Least values are negated, so that larger sizes always hold more."""
    sizes = [round_up(numbers[name]) for name in NUMBERS]
    return (*sizes, *(-size for size in sizes))


@dataclasses.dataclass(frozen=True)
class ImageLearner(SupervisedLearner):
    """Trains an AlexNet, or a user's own model, on uint8 images. `hyper` has each channel's `center` and `scale`.

    Attributes:
        units: The size of AlexNet's hidden dense layers.
        augment: Those of `AUGMENTATIONS` that training applies.
    """

    units: int
    augment: tuple[str, ...]

    @property
    def averaged(self) -> bool:
        return not self.parts.network

    def init(self, data: Data, hyper: Hyper, key: jax.Array) -> tuple[Any, Any]:
        """AlexNet trains as one vector, which is far less to compile, unless an own optimiser may want layers."""
        params, state = super().init(data, hyper, key)
        return params if self.parts.network or self.parts.optimizer else ravel_pytree(params)[0], state

    def layers(self, params: Any) -> Any:
        if self.parts.network or isinstance(params, dict):
            return params
        shapes, tree = jax.tree.flatten(_shapes(self))
        ends = np.cumsum([shape.size for shape in shapes[:-1]])
        parts: Any = np.split(params, ends) if isinstance(params, np.ndarray) else jnp.split(params, ends)
        return jax.tree.unflatten(tree, [part.reshape(one.shape) for part, one in zip(parts, shapes, strict=True)])

    def optimizer(self, hyper: Hyper) -> Any:
        """AlexNet's steps grow through its first epoch. Full ones at once can leave a layer with no live unit."""
        if self.parts.network:
            return super().optimizer(hyper)
        steps = jnp.minimum(hyper["epoch_steps"], WARM_UP)
        warm_up = optax.scale_by_schedule(lambda step: jnp.minimum((step + 1) / steps, 1))
        return optax.chain(super().optimizer(hyper), warm_up)

    def cost(self) -> tuple[float, float]:
        if self.parts.network:
            return super().cost()
        network = self._network()
        multiply_adds, weights = alexnet.count(self.shape, self._walk(), network.most, self.units, self.outputs)
        return multiply_adds / 4 + 50 * self.activations(), weights

    def activations(self) -> float:
        if self.parts.network:
            return 64 * math.prod(self.shape)
        return sum(math.prod(block.convolved) * maps for block, maps in zip(self._walk(), self.sizes, strict=False))

    def forward(self, params: Any, state: Any, x: jax.Array, hyper: Hyper, noise: Any = None) -> tuple[jax.Array, Any]:
        if noise is not None and self.augment:
            x = augmented(x, ~noise, self.augment)
        return super().forward(self.layers(params), state, x, hyper, noise)

    def _prepared(self, x: jax.Array, hyper: Hyper) -> jax.Array:
        return (x - hyper["center"][None, None, None]) / hyper["scale"][None, None, None]

    def _module(self, x: jax.Array) -> tuple[Any, jax.Array, dict[str, Any]]:
        return self._network(), x, {}

    def _network(self) -> AlexNet:
        least = {name: -size for name, size in zip(NUMBERS, self.sizes[len(NUMBERS) :], strict=True)}
        return AlexNet(least, dict(zip(NUMBERS, self.sizes, strict=False)), self.units, self.outputs)

    def _walk(self) -> list[alexnet.Block]:
        return list(alexnet.blocks(self.shape[:2], self._network().least))


@functools.lru_cache(64)
def _shapes(learner: ImageLearner) -> Any:
    network, x = learner._network(), jax.ShapeDtypeStruct((1, *learner.shape), np.float32)
    return jax.eval_shape(lambda x: network.init(jax.random.key(0), x, {**network.most, "dropout": 0})["params"], x)


def augmented(x: jax.Array, noise: jax.Array, augment: tuple[str, ...]) -> jax.Array:
    """Each image [B, height, width, channels] shifted with its edges repeated, or mirrored, as its word says."""
    draws = hashing.uniform(hashing.fold(noise[:, None], np.arange(3)[None]))

    def picks(axis: int) -> jax.Array:
        side = x.shape[1 + axis]
        reach = side // SHIFT * ("crop" in augment)
        places: Any = np.arange(side, dtype=np.int32)[None]
        if axis and "flip" in augment:
            places = jnp.where(draws[:, 2:] < 0.5, places[:, ::-1], places)
        shift = (draws[:, axis, None] * (2 * reach + 1)).astype(jnp.int32) - reach
        return jax.nn.one_hot(jnp.clip(places + shift, 0, side - 1), side, dtype=jnp.float32)

    # Products with zeros and ones are several times faster than gathers, and exact for bytes even in bfloat16.
    return jnp.einsum("bih,bhwc,bjw->bijc", picks(0), x.astype(jnp.float32), picks(1), optimize=[(0, 1), (0, 1)])
