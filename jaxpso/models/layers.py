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
from jaxpso.models.patches import patches
from jaxpso.models.products import product

Size = int | jax.Array


def inside(shape: Sequence[int], sizes: Sequence[Size | None]) -> Any:
    """A mask that broadcasts to `shape` and is true in its leading corner. None takes a whole axis."""
    axes = zip(np.indices(shape, np.int32, sparse=True), sizes, strict=True)
    masks: list[Any] = [index < size for index, size in axes if size is not None]
    return functools.reduce(jnp.logical_and, masks) if masks else np.ones((1,) * len(shape), bool)


def tap_offsets(kernel_size: int) -> list[int]:
    """Taps are stored from the centre out, so a smaller "same" kernel is a prefix of a larger one.

    >>> tap_offsets(4)
    [0, 1, -1, 2]
    """
    return [(tap + 1) // 2 if tap % 2 else -(tap // 2) for tap in range(kernel_size)]


def masked_normal(sizes: Sequence[Size | None], gain: Any) -> Callable[..., jax.Array]:
    """Flax's default initialiser at the true fan-in, for a kernel whose last axis is the output."""

    def init(key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
        if isinstance(gain, int | float) and not gain:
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
        gain: Scales the first weights.
        bias_gain: The first biases' size, relative to that of weights at a gain of 1.
    """

    features: int
    kernel_size: tuple[int, ...]
    dilation: int = 1
    gain: float = 1.0
    bias_gain: float = 0.0

    @nn.compact
    def __call__(
        self,
        x: jax.Array,
        *,
        features: Size | None = None,
        kernel_size: Sequence[Size] | None = None,
        channels: Sequence[Size] | None = None,
        extent: Sequence[Size] | None = None,
        context: jax.Array | None = None,
        paired: bool = False,
    ) -> Any:
        """Convolve `x` [batch, *axes, *channels] to [batch, *axes, features].

        Args:
            features, kernel_size, channels: The true sizes, where they are less than the envelope's.
            extent: The true size of each axis.
            context: Facts [batch, any] about each example, which shift every filter's bias.
            paired: Return the even and the odd places of the first axis apart, ready to be pooled.
        """
        lead = 1 + len(self.kernel_size)
        axes, shape = x.shape[1:lead], (*self.kernel_size, *x.shape[lead:], self.features)
        sizes: Any = (*(kernel_size or self.kernel_size), *(channels or x.shape[lead:]), features)
        kernel = self.param("kernel", masked_normal(sizes, self.gain), shape)
        bias_gain = self.bias_gain and self.bias_gain * jax.lax.rsqrt(jnp.float32(math.prod(sizes[:-1])))
        bias = self.param("bias", masked_normal((features,), bias_gain), (self.features,))
        # The bias and the context ride along as further inputs, which spares the backward pass a slow reduction.
        rows = [jnp.where(inside(shape, sizes), kernel, 0).reshape(-1, self.features), bias[None]]
        shared = jnp.ones((len(x), 1), x.dtype)
        if context is not None:
            rows.append(self.param("context", masked_normal((None, features), 1), (context.shape[1], self.features)))
            shared = jnp.concatenate([shared, context], 1)
        matrix = jnp.concatenate(rows)
        matrix = jnp.where(inside(matrix.shape, (None, features)), matrix, 0)

        x = x.reshape(len(x), *axes, -1)
        offsets = np.array(list(itertools.product(*map(tap_offsets, self.kernel_size)))) * self.dilation
        live = jnp.broadcast_to(inside(axes, extent or (None,) * len(axes)), axes)
        halves = []
        for places in (slice(0, None, 2), slice(1, None, 2)) if paired else (slice(0, None, 1),):
            cut = patches(x, shared, offsets, places, live[places])
            y = product(cut.reshape(-1, cut.shape[-1]), jnp.pad(matrix, ((0, cut.shape[-1] - len(matrix)), (0, 0))))
            halves.append(y.reshape(*cut.shape[:-1], self.features))
        return tuple(halves) if paired else halves[0]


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
        kernel = self.param("kernel", masked_normal(sizes, self.gain), (*x.shape[1:], self.features))
        bias = self.param("bias", nn.initializers.zeros, (self.features,), jnp.float32)
        y = product(x.reshape(len(x), -1), kernel.reshape(-1, self.features)) * boost + bias[None]
        return y if features is None else jnp.where(inside(y.shape, (None, features)), y, 0)


def kept(shape: tuple[int, ...], rate: Any, noise: jax.Array) -> jax.Array:
    """Which units of `shape` [batch, ...] survive dropout, flattened, given a word for each example."""
    words = (noise | np.uint32(1))[:, None] * hashing.grid(shape[1:]).reshape(1, -1)
    return words >= (jnp.float32(rate) * 2.0**32).astype(jnp.uint32)


def dropped(x: jax.Array, rate: Any, noise: jax.Array) -> jax.Array:
    """`x` [batch, ...] after dropout, given a word for each example."""
    return jnp.where(kept(x.shape, rate, noise).reshape(x.shape), x / (1 - rate), 0)


def dropout(x: jax.Array, rate: Any, key: jax.Array) -> jax.Array:
    """Drop units of `x` [batch, ...] at a `rate` that may be traced, which Flax's own layers do not allow."""
    return dropped(x, rate, hashing.fold(hashing.from_key(key), np.arange(len(x))))


class Dropout(nn.Module):
    """Takes the place of `flax.linen.Dropout` where the rate is traced."""

    rate: Any
    deterministic: bool | None = None

    @nn.compact
    def __call__(self, x: jax.Array, deterministic: bool | None = None) -> jax.Array:
        if nn.merge_param("deterministic", self.deterministic, deterministic):
            return x
        return dropout(x, self.rate, self.make_rng("dropout"))


@jax.custom_vjp
def relu_pool(first: jax.Array, second: jax.Array, keep: Any, mean: Any) -> jax.Array:
    """ReLU, a pool of two and the mask `keep`, in one pass over memory.

    The pool takes the mean where the scalar `mean` is true, and the maximum where it is false or None.
    """
    first, second = jnp.where(first < 0, 0, first), jnp.where(second < 0, 0, second)
    pooled = jnp.where(first < second, second, first)
    return jnp.where(keep, pooled if mean is None else jnp.where(mean, (first + second) / 2, pooled), 0)


def _relu_pool_forward(first: jax.Array, second: jax.Array, keep: Any, mean: Any) -> tuple[jax.Array, Any]:
    pooled = relu_pool(first, second, keep, mean)
    return pooled, (first, second, pooled, mean)


def _relu_pool_backward(saved: Any, gradient: jax.Array) -> tuple[jax.Array, jax.Array, None, None]:
    first, second, pooled, mean = saved
    reached = [first >= pooled, first < pooled]
    if mean is not None:
        reached = [jnp.where(mean, one > 0, won) for one, won in zip((first, second), reached, strict=True)]
        gradient = gradient * jnp.where(mean, 0.5, 1)
    return (
        jnp.where(reached[0] & (pooled > 0), gradient, 0),
        jnp.where(reached[1] & (pooled > 0), gradient, 0),
        None,
        None,
    )


relu_pool.defvjp(_relu_pool_forward, _relu_pool_backward)


def resize(params: Any, like: Any) -> Any:
    """Move masked weights into another envelope that holds them, given by a tree of shapes."""
    if isinstance(like, dict):
        return {name: resize(params and params.get(name), part) for name, part in like.items()}
    resized = np.zeros(like.shape, like.dtype)
    if params is not None:
        corner = tuple(slice(min(pair)) for pair in zip(params.shape, like.shape, strict=True))
        resized[corner] = np.asarray(params)[corner]
    return resized
