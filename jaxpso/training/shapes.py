"""Rounding shapes up, so that like work shares a compiled program."""

from typing import Any

import jax
import numpy as np

CHUNKS = (1, 16, 256)  # examples in a call, each with a compiled program of its own
ACTIVATIONS = 2**24  # the most that one pass of a large network on a CPU should hold


def chunks(count: int, most: float = CHUNKS[-1]) -> np.ndarray:
    """The examples [calls, size] of each call to a model, about `most` at a time. The last one fills the last call.

    >>> chunks(1).shape, chunks(2).shape, chunks(300).shape, chunks(300, most=100).shape
    ((1, 1), (1, 16), (2, 256), (19, 16))
    """
    sizes = [size for size in CHUNKS if size <= max(most, CHUNKS[1])]
    size = next((size for size in sizes if count <= size), sizes[-1])
    return np.minimum(np.arange(count + -count % size), count - 1).reshape(-1, size)


def bucketed(array: np.ndarray, least: int = 0) -> np.ndarray:
    """`array` with rows of zeros added, up to a power of two that is at least `least`."""
    rows = 1 << (max(len(array), least, 1) - 1).bit_length()
    padded = np.zeros((rows, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded


def round_up(size: Any, step: int = 1) -> int:
    """The least multiple of `step` that holds `size`. A traced size has no envelope of its own, and gives 0."""
    return 0 if isinstance(size, jax.core.Tracer) else -(-int(size) // step) * step
