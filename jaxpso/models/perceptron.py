"""The network for tables: dense layers with ReLU and dropout."""

from collections.abc import Mapping
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import hashing
from jaxpso.models.layers import MaskedDense, dropped


class Perceptron(nn.Module):
    """An envelope of the most `units` and `layers`. A particle's own come with each call, in `hyper`."""

    outputs: int
    units: int
    layers: int

    @nn.compact
    def __call__(self, x: jax.Array, hyper: Mapping[str, Any], *, noise: jax.Array | None = None) -> jax.Array:
        """Map `x` [B, any] to [B, outputs]. A random word [B] for each example turns dropout on."""
        units, rate = hyper["units"], hyper["dropout"]
        for layer in range(self.layers):
            dense = MaskedDense(self.units, name=f"layer{layer}")
            h = nn.relu(dense(x, features=units, inputs=(units,) if layer else None))
            if noise is not None:
                h = dropped(h, rate, hashing.fold(noise, np.array([layer])))
            x = jnp.where(layer < hyper["layers"], h, x) if layer else h
        return MaskedDense(self.outputs, name="head")(x, inputs=(units,))
