"""Convolution and pooling over images [height, width, channels, batch], with settings that may be traced.

The batch comes last so that a CPU's vectors are full, however few the channels. An accelerator picks its own layout.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp

from jaxpso.models import spectral

SPECTRAL_BATCH = 16  # the fewest images that repay transforming the kernel


def convolve(
    x: jax.Array, kernel: jax.Array, bias: jax.Array, size: Any, valid: Any, outputs: tuple[int, ...]
) -> jax.Array:
    """The first `outputs` rows and columns of a convolution at stride 1, with "same" or `valid` padding.

    The true kernel is the leading `size` taps of each axis, and the others are zero.
    """
    if isinstance(size, int) and isinstance(valid, int) and valid:
        return _convolve(x, kernel, bias, (0, 0))
    before, after = (len(kernel) - 1) // 2, len(kernel) // 2
    if not isinstance(size, int):
        kernel = jnp.roll(kernel, before - (size - 1) // 2, (0, 1))
    reach = max(x.shape[:2]) - 1  # taps further from the centre meet only padding
    taps = slice(max(before - reach, 0), before + reach + 1)
    y = _convolve(x, kernel[taps, taps], bias, (min(before, reach), min(after, reach)))
    if isinstance(valid, int) and not valid:
        return y
    y = jnp.pad(y, ((0, before), (0, before), (0, 0), (0, 0)))
    for axis, count in enumerate(outputs):
        y = jax.lax.dynamic_slice_in_dim(y, valid * ((size - 1) // 2), count, axis)
    return y


def _convolve(x: jax.Array, kernel: jax.Array, bias: jax.Array, padding: tuple[int, int]) -> jax.Array:
    if jax.default_backend() == "cpu" and x.shape[3] >= SPECTRAL_BATCH:
        return spectral.convolve(x, kernel, bias, padding)
    y = jax.lax.conv_general_dilated(x, kernel, (1, 1), (padding,) * 2, dimension_numbers=("HWCN", "HWIO", "HWCN"))
    return y + bias[None, None, :, None]


def pool(x: jax.Array, size: Any, average: Any, most: int, outputs: tuple[int, ...]) -> jax.Array:
    """Pool `x`, which is never negative, at stride 2 over windows of `size`, up to `most`."""
    for axis, count in enumerate(outputs):
        # Even and odd places are split apart, because the gradient of a strided slice is slow.
        shape, pairs = x.shape, max(count + (most - 1) // 2, (x.shape[axis] + 1) // 2)
        x = x.reshape(math.prod(shape[:axis]), shape[axis], -1)
        x = jnp.pad(x, ((0, 0), (0, 2 * pairs - shape[axis]), (0, 0)))
        halves = jnp.split(x.reshape(len(x), pairs, 2, -1), 2, 2)
        x, *others = (halves[tap % 2][:, tap // 2 : tap // 2 + count] for tap in range(most))
        for tap, other in enumerate(others, 1):
            other = _choose(tap < size, other, 0)
            x = _choose(average, x + other, jnp.where(x < other, other, x))
        x = x.reshape(*shape[:axis], count, *shape[axis + 1 :])
    return _choose(average, x / size**2, x)


def _choose(condition: Any, chosen: Any, other: Any) -> Any:
    """`jnp.where`, but a static condition leaves nothing of the other branch to compile."""
    return (chosen if condition else other) if isinstance(condition, int) else jnp.where(condition, chosen, other)
