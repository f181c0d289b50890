"""Convolution and pooling over images [batch, height, width, channels], with settings that may be traced."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Padding = tuple[int, int]  # before and after, on both axes
NARROW = 16  # channels in and out, up to which the outputs are widened
LONG = 1024  # terms in a sum, beyond which the input needs some padding


def convolve(x: jax.Array, kernel: jax.Array, size: Any, valid: Any, outputs: tuple[int, ...]) -> jax.Array:
    """The first `outputs` rows and columns of a convolution at stride 1, with "same" or `valid` padding.

    The true kernel is the leading `size` taps of each axis, and the others are zero.
    """
    if isinstance(size, int) and isinstance(valid, int) and valid:
        return _convolve(x, kernel, (0, 0))
    before, after = (len(kernel) - 1) // 2, len(kernel) // 2
    if not isinstance(size, int):
        kernel = jnp.roll(kernel, before - (size - 1) // 2, (0, 1))
    reach = max(x.shape[1:3]) - 1  # taps further from the centre meet only padding
    taps = slice(max(before - reach, 0), before + reach + 1)
    y = _convolve(x, kernel[taps, taps], (min(before, reach), min(after, reach)))
    if isinstance(valid, int) and not valid:
        return y
    y = jnp.pad(y, ((0, 0), (0, before), (0, before), (0, 0)))
    for axis, count in enumerate(outputs, 1):
        y = jax.lax.dynamic_slice_in_dim(y, valid * ((size - 1) // 2), count, axis)
    return y


def _forward(x: jax.Array, kernel: jax.Array, padding: Padding) -> jax.Array:
    """A convolution in a form that XLA's fast CPU routine takes. Each other form is 5 to 30 times slower."""
    taps, features = kernel.shape[:2], kernel.shape[3]
    rows, columns = (side + sum(padding) - count + 1 for side, count in zip(x.shape[1:3], taps, strict=True))
    if sum(padding) >= min(taps) or np.greater(taps, x.shape[1:3]).any():  # the output or the kernel exceeds the input
        x, padding = jax.lax.optimization_barrier(jnp.pad(x, ((0, 0), padding, padding, (0, 0)))), (0, 0)
    if padding == (0, 0) and min(taps) > 1 and kernel.size // features > LONG:
        padding = 0, 1
    if max(kernel.shape[2:]) <= NARROW:
        kernel = jax.lax.optimization_barrier(jnp.pad(kernel, [(0, 0)] * 3 + [(0, NARROW + 8 - features)]))
    y = jax.lax.conv_general_dilated(x, kernel, (1, 1), (padding,) * 2, dimension_numbers=("NHWC", "HWIO", "NHWC"))
    return y[:, :rows, :columns, :features]


def _backward(padding: Padding, saved: tuple[jax.Array, jax.Array], gradient: jax.Array) -> Any:
    def usual(x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> Any:
        return jax.vjp(functools.partial(_forward, padding=padding), x, kernel)[1](gradient)

    def as_forward(x: jax.Array, kernel: jax.Array, gradient: jax.Array) -> Any:
        """Inside a loop, XLA on the CPU is fast in the forward layout alone. The barriers keep it in that layout."""
        barrier, full = jax.lax.optimization_barrier, len(kernel) - 1
        by_x = _forward(gradient, barrier(kernel[::-1, ::-1].swapaxes(2, 3)), (full - padding[0], full - padding[1]))
        by_kernel = _forward(barrier(x.transpose(3, 1, 2, 0)), barrier(gradient.transpose(1, 2, 0, 3)), padding)
        return by_x, barrier(by_kernel).transpose(1, 2, 0, 3)

    return jax.lax.platform_dependent(*saved, gradient, cpu=as_forward, default=usual)


_convolve = jax.custom_vjp(_forward, nondiff_argnums=(2,))
_convolve.defvjp(lambda x, kernel, padding: (_forward(x, kernel, padding), (x, kernel)), _backward)


def pool(x: jax.Array, size: Any, average: Any, most: int, outputs: tuple[int, ...]) -> jax.Array:
    """Pool `x`, which is never negative, at stride 2 over windows of `size`, up to `most`."""
    for axis, count in enumerate(outputs, 1):
        short = max(most + 2 * count - 2 - x.shape[axis], 0)
        padded = jnp.pad(x, np.outer(np.arange(4) == axis, (0, short)).tolist())
        x, *others = (jax.lax.slice_in_dim(padded, tap, tap + 2 * count - 1, 2, axis) for tap in range(most))
        for tap, other in enumerate(others, 1):
            other = _choose(tap < size, other, 0)
            x = _choose(average, x + other, jnp.where(x < other, other, x))
    return _choose(average, x / size**2, x)


def _choose(condition: Any, chosen: Any, other: Any) -> Any:
    """`jnp.where`, but a static condition leaves nothing of the other branch to compile."""
    return (chosen if condition else other) if isinstance(condition, int) else jnp.where(condition, chosen, other)
