"""Random numbers that are a function of coordinates.

A weight's first value is a hash of (seed, tap, channel, filter), and an example's dropout is a hash
of (seed, epoch, example). So nothing that a particle draws depends on its envelope, its neighbours
or its device. The hash is also several times cheaper than `jax.random` to run and to compile.
"""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

SHUFFLE_ROUNDS = 8


def scramble(word: Any) -> Any:
    """Avalanche uint32 arrays, NumPy's or JAX's. The constants are Chris Wellons's `lowbias32`."""
    word = (word ^ (word >> 16)) * np.uint32(0x7FEB352D)
    word = (word ^ (word >> 15)) * np.uint32(0x846CA68B)
    return word ^ (word >> 16)


def fold(seed: Any, index: Any) -> Any:
    """A new uint32 seed for each `index`, an integer array that broadcasts against `seed`."""
    return scramble(seed + (index.astype(np.uint32) + np.uint32(1)) * np.uint32(0x9E3779B9))


def derive(*path: int) -> np.uint32:
    """A seed for a path such as (seed, iteration, particle)."""
    return np.random.SeedSequence([len(path), *path]).generate_state(1)[0]


def from_key(key: jax.Array) -> jax.Array:
    """A seed from a JAX key, typed or raw."""
    words = jax.random.key_data(key)
    return fold(scramble(words[0]), words[-1])


@jax.jit
def to_key(seed: Any) -> jax.Array:
    """A JAX key from a seed."""
    return jax.random.wrap_key_data(jnp.stack([seed, ~seed]), impl="threefry2x32")


def grid(shape: tuple[int, ...]) -> np.ndarray:
    """A constant word for each coordinate of `shape`, the same in any shape that holds it."""
    words = np.zeros((1,) * len(shape), np.uint32)
    for index in np.indices(shape, sparse=True):
        words = fold(words, index)
    return words


def uniform(words: jax.Array) -> jax.Array:
    """Map words to float32 strictly between 0 and 1."""
    return ((words >> 9).astype(jnp.int32).astype(jnp.float32) + 0.5) * 2.0**-23


def shuffle(index: jax.Array, count: jax.Array, seed: jax.Array) -> jax.Array:
    """Where a random permutation of `range(count)` sends `index`, without building it.

    This is the swap-or-not shuffle of Hoang, Morris and Rogaway, a bijection for any `count`.
    """
    words = fold(seed, np.arange(SHUFFLE_ROUNDS)) | np.uint32(1)
    pivots = (scramble(words) % count.astype(jnp.uint32)).astype(jnp.int32)
    for pivot, word in zip(pivots, words, strict=True):
        partner = jax.lax.select(index > pivot, pivot - index + count, pivot - index)
        pair = jax.lax.max(index, partner).astype(jnp.uint32) * word
        index = jax.lax.select((pair ^ (pair >> 15)) * word >= np.uint32(2**31), partner, index)
    return index
