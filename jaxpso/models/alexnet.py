"""AlexNet: five convolutions, pools at stride 2 after the first, second and fifth, and three dense layers."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import hashing
from jaxpso.models import planes
from jaxpso.models.layers import MaskedDense, dropped, inside, masked_normal

CONVOLUTIONS = range(1, 6)
POOL_AFTER = {1: 1, 2: 2, 5: 3}
RELU_GAIN = 2**0.5
HEAD_GAIN = 0.1  # large first logits are noise, which training quiets by killing units

# A network's numbers by name. A padding is 1 for "valid", and a pool's type is 1 for "average".
Numbers = Mapping[str, Any]
MAPS = tuple(f"maps_{layer}" for layer in CONVOLUTIONS)
SHAPING = (
    *(f"{name}_{layer}" for name in ("kernel_size", "padding") for layer in CONVOLUTIONS),
    *(f"{name}_{pool}" for name in ("pool_size", "pool_type") for pool in POOL_AFTER.values()),
)
NUMBERS = MAPS + SHAPING


class Block(NamedTuple):
    """A convolution and its pool, if it has one, with the height and width that each leaves."""

    layer: int
    pool: int | None
    convolved: tuple[Any, ...]
    pooled: tuple[Any, ...]


def blocks(extent: tuple[Any, ...], numbers: Numbers) -> Iterator[Block]:
    """Follow an image of `extent` through the network.

    >>> numbers = dict.fromkeys(SHAPING, 3) | {f"padding_{layer}": layer == 2 for layer in CONVOLUTIONS}
    >>> [block.pooled[0] for block in blocks((32, 32), numbers)]
    [15, 6, 6, 6, 2]
    """
    for layer in CONVOLUTIONS:
        pool = POOL_AFTER.get(layer)
        lost = numbers[f"padding_{layer}"] * (numbers[f"kernel_size_{layer}"] - 1)
        convolved = extent = tuple(size - lost for size in extent)
        if pool:
            extent = tuple((size - numbers[f"pool_size_{pool}"]) // 2 + 1 for size in extent)
        yield Block(layer, pool, convolved, extent)


def count(shape: tuple[int, ...], walk: list[Block], numbers: Numbers, units: int, outputs: int) -> tuple[int, int]:
    """The multiply-adds for one image of `shape`, and the weights."""
    multiply_adds, weights, channels = 0, 0, shape[-1]
    for block in walk:
        inputs, channels = numbers[f"kernel_size_{block.layer}"] ** 2 * channels, numbers[f"maps_{block.layer}"]
        multiply_adds += math.prod(block.convolved) * inputs * channels
        weights += (inputs + 1) * channels
    dense = units * (math.prod(walk[-1].pooled) * channels + units + outputs)
    return multiply_adds + dense, weights + dense + 2 * units + outputs


class AlexNet(nn.Module):
    """An envelope of networks. A particle's own numbers come with each call, in `hyper`.

    Attributes:
        least, most: The ends of each number in the envelope. Where they meet, the number is static and costs nothing.
        units: The size of the two hidden dense layers.
    """

    least: Numbers
    most: Numbers
    units: int
    outputs: int

    @nn.compact
    def __call__(self, x: jax.Array, hyper: Mapping[str, Any], *, noise: jax.Array | None = None) -> jax.Array:
        """Map `x` [B, height, width, channels] to [B, outputs]. A random word [B] for each example turns dropout on."""
        own = {name: low if low == self.most[name] else hyper[name] for name, low in self.least.items()}
        x, channels = jnp.moveaxis(x, 0, 3), x.shape[3]
        for room, block in zip(blocks(x.shape[:2], self.least), blocks(x.shape[:2], own), strict=True):
            layer, pool = block.layer, block.pool
            size, maps = own[f"kernel_size_{layer}"], own[f"maps_{layer}"]
            shape = (*[self.most[f"kernel_size_{layer}"]] * 2, x.shape[2], self.most[f"maps_{layer}"])
            sizes = (size, size, channels, maps)
            kernel = self.param(f"kernel{layer}", masked_normal(sizes, RELU_GAIN), shape)
            bias = self.param(f"bias{layer}", nn.initializers.zeros, shape[3:], jnp.float32)
            kernel, bias = _masked(kernel, sizes), _masked(bias, (maps,))
            x = planes.convolve(x, kernel, bias, size, own[f"padding_{layer}"], room.convolved)
            x = _masked(nn.relu(x), block.convolved)
            if pool:
                settings = own[f"pool_size_{pool}"], own[f"pool_type_{pool}"], self.most[f"pool_size_{pool}"]
                x = _masked(planes.pool(x, *settings, room.pooled), block.pooled)
            channels = maps

        x, inputs, rate = jnp.moveaxis(x, 3, 0), (*block.pooled, channels), hyper["dropout"]
        for layer in 1, 2:
            dense = MaskedDense(self.units, gain=RELU_GAIN, name=f"dense{layer}")
            x = nn.relu(dense(x, inputs=inputs if layer == 1 else None))
            if noise is not None:
                x = dropped(x, rate, hashing.fold(noise, np.array([layer])))
        return MaskedDense(self.outputs, gain=HEAD_GAIN, name="head")(x)


def _masked(x: jax.Array, sizes: tuple[Any, ...]) -> jax.Array:
    """`x` with zeros beyond a particle's own `sizes` of its first axes."""
    if all(isinstance(size, int) and size == room for size, room in zip(sizes, x.shape, strict=False)):
        return x
    return jnp.where(inside(x.shape, [*sizes, *[None] * (x.ndim - len(sizes))]), x, 0)
