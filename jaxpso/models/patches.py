"""Cutting an input into the patches that a convolution multiplies by its kernel."""

import jax
import jax.numpy as jnp
import numpy as np

# XLA on the CPU joins this many arrays, or rows this wide, by copying runs. Others it joins number by number.
MANY_PARTS, WIDE = 9, 128


def patches(x: jax.Array, shared: jax.Array, offsets: np.ndarray, places: slice, live: jax.Array) -> jax.Array:
    """Each output's inputs [batch, *outputs, any]: its taps of `x`, then `shared`, then perhaps zeros.

    Args:
        x: The input [batch, *axes, channels], taken to be zero beyond its edges.
        shared: Inputs [batch, any] that every output of an example reads.
        offsets: Where each tap reads [taps, axes].
        places: The outputs along the first axis.
        live: Outputs [*outputs] that are not live read only zeros.
    """
    before, after = -offsets.min(0), offsets.max(0)
    padded = jnp.pad(x, [(0, 0), *zip(before, after, strict=True), (0, 0)])
    strides = [1, places.step, *[1] * (x.ndim - 2)]
    parts = []
    for corner in np.pad(before + offsets, ((0, 0), (1, 1))):
        start = corner + places.start * (np.arange(x.ndim) == 1)
        parts.append(jax.lax.slice(padded, start.tolist(), (corner + x.shape).tolist(), strides))
    parts.append(jax.lax.broadcast_in_dim(shared, (len(x), *live.shape, shared.shape[1]), (0, x.ndim - 1)))
    parts = [jnp.where(live[None, ..., None], part, 0) for part in parts]
    if sum(part.shape[-1] for part in parts) < WIDE:
        parts += [jnp.zeros((len(x), *live.shape, 1), x.dtype)] * (MANY_PARTS - len(parts))
    return jnp.concatenate(parts, -1)
