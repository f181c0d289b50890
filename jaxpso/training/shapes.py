"""Rounding shapes up, so that like work shares a compiled program."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

CHUNKS = (1, 16, 256)  # examples in a call, each with a compiled program of its own
ACTIVATIONS = 2**24  # the most that one pass of a large network on a CPU should hold


def in_chunks(model: Callable[[np.ndarray], Any], count: int, most: float = CHUNKS[-1]) -> np.ndarray:
    """A model's outputs [count, ...], from calls with the indices of about `most` examples. Repeats fill the last.

    >>> sizes = []
    >>> in_chunks(lambda places: sizes.append(len(places)) or 2 * places, 20, most=100)[-3:], sizes
    (array([34, 36, 38]), [16, 16])
    """
    sizes = [size for size in CHUNKS if size <= max(most, CHUNKS[1])]
    size = next((size for size in sizes if count <= size), sizes[-1])
    calls = np.minimum(np.arange(count + -count % size), count - 1).reshape(-1, size)
    # Each call is fetched before the next: thousands that wait their turn hold a gigabyte between them.
    return np.concatenate([np.array(model(places)) for places in calls])[:count]


def bucketed(array: np.ndarray, least: int = 0) -> np.ndarray:
    """`array` with rows of zeros added, up to a power of two that is at least `least`."""
    rows = 1 << (max(len(array), least, 1) - 1).bit_length()
    padded = np.zeros((rows, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded


def round_up(size: Any, step: int = 1) -> int:
    """The least multiple of `step` that holds `size`. A traced size has no envelope of its own, and gives 0."""
    return 0 if isinstance(size, jax.core.Tracer) else -(-int(size) // step) * step
