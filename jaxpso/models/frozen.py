"""A trained plain network as two NumPy products, which take less time than JAX takes to hand a call to a thread."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxpso.models.layers import tap_offsets

CONSTANTS = np.array([0, 1], np.float32)  # what padding reads, and what a bias multiplies


class FrozenConvNet:
    """Maps one example [length, channels] as a `ConvNet` of one block and max pooling does."""

    def __init__(self, params: Mapping[str, Any], hyper: Mapping[str, Any], length: int) -> None:
        taps, filters, pairs = int(hyper["kernel_size"]), int(hyper["filters"]), (length + 1) // 2
        kernel = params["conv"]["kernel"][:taps, ..., :filters].reshape(-1, filters)
        self.kernel = np.vstack([kernel, params["conv"]["bias"][:filters]])
        self.head = params["head"]["kernel"][:pairs, :filters].reshape(pairs * filters, -1).T.copy()
        self.bias = params["head"]["bias"]
        # Each position's patch, as places among the constants and the example: even positions, then odd ones.
        position, channels = np.arange(2 * pairs).reshape(-1, 2).T.reshape(-1, 1, 1), len(kernel) // taps
        read = position + np.array(tap_offsets(taps))[:, None]
        places = np.where((read >= 0) & (read < length), 2 + read * channels + np.arange(channels), 0)
        self.patches = np.insert(places.reshape(2 * pairs, -1), len(kernel), 1, 1) * (position[:, 0] < length)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        patches = np.concatenate((CONSTANTS, x), None, dtype=np.float32).take(self.patches)
        halves = patches.dot(self.kernel).reshape(2, -1)
        return self.head.dot(np.maximum(np.maximum(halves[0], halves[1]), 0)) + self.bias
