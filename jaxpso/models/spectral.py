"""Convolution as a product of spectra, which is how a CPU trains on images fastest.

XLA's own CPU convolution is slow on few channels, on small maps and inside loops. Here every step is a matrix product
along the batch, the Fourier transforms included, and a large kernel costs little more than a small one.

Axes: H and W an image's height and width, K taps, C channels, F features, B examples.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso.models.products import product, transform

SIDES = 12, 38  # the range of the longest transform: its cost for each pixel grows with its length
SPECTRUM = 2**21  # pixels times C times F, beyond which a kernel's spectrum costs more than tiles do


def convolve(x: jax.Array, kernel: jax.Array, bias: jax.Array, padding: tuple[int, int]) -> jax.Array:
    """Convolve `x` [H, W, C, B] with `kernel` [K, K, C, F], padded before and after by less than K in all."""
    longest = max(int(np.clip(math.isqrt(SPECTRUM // kernel[0, 0].size), *SIDES)), 2 * len(kernel))
    if max(x.shape[:2]) + max(padding) <= longest:
        return _whole(x, kernel, bias, padding)

    # Overlapping tiles join the batch.
    overlap, (channels, batch) = len(kernel) - 1, x.shape[2:]
    height, width = outputs = [side + sum(padding) - overlap for side in x.shape[:2]]
    for axis, side in enumerate(outputs):
        count = math.ceil(side / (longest - overlap))
        step = max(math.ceil(side / count), overlap)
        x = jnp.moveaxis(x, axis, 0)
        x = jnp.pad(x, [(padding[0], (count + 1) * step - padding[0] - len(x))] + [(0, 0)] * (x.ndim - 1))
        x = x.reshape(count + 1, step, *x.shape[1:])
        x = jnp.moveaxis(jnp.concatenate([x[:-1], x[1:, :overlap]], 1), (0, 1), (-2, axis))
    y = _whole(x.reshape(*x.shape[:2], channels, -1), kernel, bias, (0, 0))
    y = y.reshape(*y.shape[:3], *x.shape[3:]).transpose(3, 0, 4, 1, 2, 5)
    return y.reshape(len(y) * y.shape[1], -1, kernel.shape[3], batch)[:height, :width]


def _whole(x: jax.Array, kernel: jax.Array, bias: jax.Array, padding: tuple[int, int]) -> jax.Array:
    (height, width, channels, batch), (taps, _, _, features) = x.shape, kernel.shape
    rows, columns = (side + sum(padding) - taps + 1 for side in (height, width))
    # The convolution is circular, so one stretch of zeros pads both ends. A real image needs half the frequencies.
    tall, wide = height + max(padding), width + max(padding)
    down, across = np.arange(tall // 2 + 1) / tall, np.arange(wide) / wide

    x = transform(_real(_waves(down, np.arange(height))), x.reshape(height, -1))
    x = transform(_complex(_waves(across, np.arange(width))), x.reshape(len(down), 2 * width, -1))

    offsets, mirrored = padding[0] - np.arange(taps), np.where(2 * down % 1, 2, 1)[:, None]
    waves = np.kron(_waves(down, offsets) * mirrored, _waves(across, offsets)) / (tall * wide)
    spectrum = transform(_real(waves), kernel.swapaxes(2, 3).reshape(taps * taps, -1))
    real, imaginary = jnp.split(spectrum.reshape(-1, 2 * features, channels), 2, 1)
    y = product(jnp.block([[real, -imaginary], [imaginary, real]]), x.reshape(-1, 2 * channels, batch))
    y += jnp.pad(bias[None, :, None], ((0, len(y) - 1), (0, features), (0, 0)))  # a constant has no frequency but 0

    y = transform(_complex(_waves(across, np.arange(columns))).T, y.reshape(len(down), 2 * wide, -1))
    y = transform(_real(_waves(down, np.arange(rows))).T, y.reshape(2 * len(down), -1))
    return y.reshape(rows, columns, features, batch)


def _waves(frequencies: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.exp(-2j * np.pi * np.outer(frequencies, places))


def _real(matrix: np.ndarray) -> np.ndarray:
    """A complex matrix for real inputs: each row's real part, and then its imaginary part."""
    return np.stack([matrix.real, matrix.imag], 1).reshape(2 * len(matrix), -1)


def _complex(matrix: np.ndarray) -> np.ndarray:
    """The same for complex inputs, whose real parts all come first."""
    return _real(np.hstack([matrix, 1j * matrix]))
