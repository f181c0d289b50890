"""Rounding shapes up, so that like work shares a compiled program."""

from typing import Any

import jax
import numpy as np


def bucketed(array: np.ndarray, least: int = 0) -> np.ndarray:
    """`array` with rows of zeros added, up to a power of two that is at least `least`."""
    rows = 1 << (max(len(array), least, 1) - 1).bit_length()
    padded = np.zeros((rows, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded


def round_up(size: Any, step: int = 1) -> int:
    """The least multiple of `step` that holds `size`. A traced size has no envelope of its own, and gives 0."""
    return 0 if isinstance(size, jax.core.Tracer) else -(-int(size) // step) * step
