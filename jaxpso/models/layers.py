"""Flax layers whose sizes are traced numbers inside a static envelope.

A layer is built with the largest sizes that it may take, and called with a particle's true sizes.
The true weights are the leading corner of each array and the rest are zero. Every layer expects
zeros in its input's padding and leaves zeros in its output's, so padding never gets a gradient.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import hashing

Size = int | jax.Array


def inside(shape: Sequence[int], sizes: Sequence[Size | None]) -> Any:
    """A mask that broadcasts to `shape` and is true in its leading corner. None takes a whole axis."""
    axes = zip(np.indices(shape, np.int32, sparse=True), sizes, strict=True)
    masks = [index < size for index, size in axes if size is not None]
    return functools.reduce(jnp.logical_and, masks) if masks else np.ones((1,) * len(shape), bool)


def tap_offsets(kernel_size: int) -> list[int]:
    """Taps are stored from the centre out, so a smaller "same" kernel is a prefix of a larger one.

    >>> tap_offsets(4)
    [0, 1, -1, 2]
    """
    return [(tap + 1) // 2 if tap % 2 else -(tap // 2) for tap in range(kernel_size)]


def _lecun_normal(sizes: Sequence[Size | None], gain: float) -> Callable[..., jax.Array]:
    """Flax's default initialiser at the true fan-in, for a kernel whose last axis is the output."""

    def init(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        if not gain:
            return jnp.zeros(shape, jnp.float32)
        words = hashing.from_key(key)
        for index in np.indices(shape, sparse=True):
            words = hashing.fold(words, index)
        normal = math.sqrt(2) * jax.lax.erf_inv((2 * hashing.uniform(words) - 1) * math.erf(math.sqrt(2)))
        fan_in = math.prod(cap if size is None else size for cap, size in zip(shape[:-1], sizes, strict=False))
        truncated_std = 0.8796256610342398  # of a standard normal cut at -2 and 2
        scale = gain / truncated_std * jax.lax.rsqrt(jnp.float32(fan_in))
        return jnp.where(inside(shape, sizes), normal * scale, 0)

    return init


class MaskedConv(nn.Module):
    """A "same" convolution over the first axes after the batch. Any further axes are channels.

    It multiplies patches by a matrix, because `lax.conv` is many times slower under `vmap` and in loops.

    >>> layer = MaskedConv(features=32, kernel_size=(8,))
    >>> y, _ = layer.init_with_output(jax.random.key(0), jnp.ones((4, 12, 1)), features=20, kernel_size=(3,))
    >>> y.shape, bool(y[..., 20:].any())
    ((4, 12, 32), False)

    Attributes:
        features: The most filters.
        kernel_size: The largest kernel, for each axis.
        dilation: The spacing of the taps.
    """

    features: int
    kernel_size: tuple[int, ...]
    dilation: int = 1

    @nn.compact
    def __call__(
        self,
        x: jax.Array,
        *,
        features: Size | None = None,
        kernel_size: Sequence[Size] | None = None,
        channels: Sequence[Size | None] | None = None,
        extent: Sequence[Size] | None = None,
    ) -> jax.Array:
        """Convolve `x` [batch, *axes, *channels]. The keywords are true sizes; `extent` is the axes'."""
        lead = 1 + len(self.kernel_size)
        shape = (*self.kernel_size, *x.shape[lead:], self.features)
        sizes = (*(kernel_size or self.kernel_size), *(channels or x.shape[lead:]), features)
        x = x.reshape(*x.shape[:lead], -1)
        kernel = self.param("kernel", _lecun_normal(sizes, 1), shape)
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        kernel = jnp.where(inside(shape, sizes), kernel, 0).reshape(-1, self.features)
        bias = jnp.where(inside(bias.shape, (features,)), bias, 0)
        # The bias rides along as a row of the kernel, which spares the backward pass a slow reduction.
        ones = jnp.ones((*x.shape[:-1], 1), x.dtype)
        patches = jnp.concatenate([*self._shifts(x), ones], -1)
        y = patches.reshape(-1, patches.shape[-1]) @ jnp.concatenate([kernel, bias[None]])
        y = y.reshape(*x.shape[:-1], self.features)
        return y if extent is None else jnp.where(inside(y.shape, (None, *extent, None)), y, 0)

    def _shifts(self, x: jax.Array) -> list[jax.Array]:
        pads = [((size - 1) // 2 * self.dilation, size // 2 * self.dilation) for size in self.kernel_size]
        padded = jax.lax.pad(x, np.zeros((), x.dtype), [(*pad, 0) for pad in [(0, 0), *pads, (0, 0)]])
        shifts = []
        for offsets in itertools.product(*map(tap_offsets, self.kernel_size)):
            start = [0, *(pad[0] + self.dilation * o for pad, o in zip(pads, offsets, strict=True)), 0]
            shifts.append(jax.lax.slice(padded, start, np.add(start, x.shape).tolist()))
        return shifts


class MaskedDense(nn.Module):
    """A dense layer over every axis but the batch.

    Attributes:
        features: The most outputs.
        gain: Scales the first weights; 0 starts the layer at zero.
    """

    features: int
    gain: float = 1.0

    @nn.compact
    def __call__(
        self,
        x: jax.Array,
        *,
        features: Size | None = None,
        inputs: Sequence[Size | None] | None = None,
        boost: Any = 1,
    ) -> jax.Array:
        """Map `x` [batch, *axes] to [batch, features]. `inputs` holds the true size of each axis.

        `boost` multiplies `x`, at the lower cost of multiplying the output.
        """
        sizes = (*(inputs or (None,) * (x.ndim - 1)), features)
        kernel = self.param("kernel", _lecun_normal(sizes, self.gain), (*x.shape[1:], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        y = x.reshape(len(x), -1) @ kernel.reshape(-1, self.features) * boost + bias[None]
        return y if features is None else jnp.where(inside(y.shape, (None, features)), y, 0)


def kept(shape: tuple[int, ...], rate: Any, noise: jax.Array) -> jax.Array:
    """Which units of `shape` [batch, ...] survive dropout, given a random word for each example."""
    words = (noise | np.uint32(1)).reshape(-1, *(1,) * (len(shape) - 1)) * hashing.grid(shape[1:])[None]
    return words >= (jnp.float32(rate) * 2.0**32).astype(jnp.uint32)


class Dropout(nn.Module):
    """Dropout whose rate may be traced, which Flax's own does not allow."""

    @nn.compact
    def __call__(self, x: jax.Array, rate: Any, *, train: bool) -> jax.Array:
        if not train:
            return x
        noise = hashing.fold(hashing.from_key(self.make_rng("dropout")), np.arange(len(x)))
        return jnp.where(kept(x.shape, rate, noise), x / (1 - rate), 0)


@jax.custom_vjp
def relu_max(pairs: jax.Array, keep: jax.Array) -> jax.Array:
    """ReLU, a max-pool of `pairs` [..., 2, features], and the mask `keep` [..., features], in one pass."""
    return jnp.where(keep, jnp.maximum(jnp.maximum(pairs[..., 0, :], pairs[..., 1, :]), 0), 0)


def _relu_max_forward(pairs: jax.Array, keep: jax.Array) -> tuple[jax.Array, tuple[jax.Array, jax.Array]]:
    pooled = relu_max(pairs, keep)
    return pooled, (pairs, pooled)


def _relu_max_backward(saved: tuple[jax.Array, jax.Array], gradient: jax.Array) -> tuple[jax.Array, None]:
    pairs, pooled = saved
    second_won = (pairs[..., 0, :] < pooled)[..., None, :]
    is_second = np.array([False, True]).reshape(*(1,) * (pairs.ndim - 2), 2, 1)
    won = (second_won == is_second) & (pooled > 0)[..., None, :]
    return jnp.where(won, gradient[..., None, :], 0), None


relu_max.defvjp(_relu_max_forward, _relu_max_backward)


def resize(params: Any, like: Any) -> Any:
    """Move masked weights into another envelope that holds them, given by a tree of shapes."""
    if isinstance(like, dict):
        return {name: resize(params and params.get(name), part) for name, part in like.items()}
    resized = np.zeros(like.shape, like.dtype)
    if params is not None:
        corner = tuple(slice(min(pair)) for pair in zip(params.shape, like.shape, strict=True))
        resized[corner] = np.asarray(params)[corner]
    return resized
