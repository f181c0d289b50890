"""Image classification as the trainer sees it: bytes in, augmented and standardised on the device."""

import dataclasses
import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import hashing
from jaxpso.models import alexnet
from jaxpso.models.alexnet import MAPS, SHAPING, AlexNet, Numbers
from jaxpso.tasks.supervised.learner import SupervisedLearner
from jaxpso.training.learner import Hyper
from jaxpso.training.shapes import round_up

AUGMENTATIONS = ("crop", "flip")
SHIFT = 8  # a crop moves by at most the side over this
MAPS_STEP = 8


def envelope(numbers: Numbers) -> tuple[int, ...]:
    """The tightest sizes for a network. Least values are negated, so that larger sizes always hold more."""
    shaping = [numbers[name] for name in SHAPING]
    return (*(round_up(numbers[name], MAPS_STEP) for name in MAPS), *shaping, *(-number for number in shaping))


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

    @property
    def packed(self) -> bool:
        return not (self.parts.network or self.parts.optimizer)  # a user's optimiser may work layer by layer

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
            x = jax.lax.optimization_barrier(augmented(x, ~noise, self.augment))
        return super().forward(params, state, x, hyper, noise)

    def _prepared(self, x: jax.Array, hyper: Hyper) -> jax.Array:
        return (x - hyper["center"][None, None, None]) / hyper["scale"][None, None, None]

    def _module(self, x: jax.Array) -> tuple[Any, jax.Array, dict[str, Any]]:
        return self._network(), x, {}

    def _network(self) -> AlexNet:
        least = {name: -size for name, size in zip(SHAPING, self.sizes[-len(SHAPING) :], strict=True)}
        return AlexNet(least, dict(zip(MAPS + SHAPING, self.sizes, strict=False)), self.units, self.outputs)

    def _walk(self) -> list[alexnet.Block]:
        return list(alexnet.blocks(self.shape[:2], self._network().least))


def augmented(x: jax.Array, noise: jax.Array, augment: tuple[str, ...]) -> jax.Array:
    """Each image [B, height, width, channels] shifted with its edges repeated, or mirrored, as its word says."""
    draws = hashing.uniform(hashing.fold(noise[:, None], np.arange(3)[None]))
    if "crop" in augment:
        reach = np.array(x.shape[1:3], np.int32) // SHIFT
        padded = jnp.pad(x, ((0, 0), *zip(reach, reach, strict=True), (0, 0)), "edge")
        corners = (draws[:, :2] * (2 * reach[None] + 1)).astype(jnp.int32)
        shape = x.shape[1:]
        x = jax.vmap(lambda image, corner: jax.lax.dynamic_slice(image, (*corner, np.int32(0)), shape))(padded, corners)
    return jnp.where(draws[:, 2, None, None, None] < 0.5, x[:, :, ::-1], x) if "flip" in augment else x
