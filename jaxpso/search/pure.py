"""A whole search with no host work, for use under `jit`, `vmap`, `scan` and `pmap`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import checks, hashing
from jaxpso.pso import PSO, Swarm
from jaxpso.space import Space

Function = Callable[[Any, jax.Array], Any]


class Solution(NamedTuple):
    """What `minimize` found."""

    params: Any
    value: jax.Array  # the best value seen, which flatters a noisy function
    history: jax.Array  # [iterations], the best value so far; NaN after an early stop
    swarm: Swarm


def values(f: Function, space: Space, positions: jax.Array, seeds: jax.Array) -> jax.Array:
    """`f` at each of `positions` [P, D], with a key from each of `seeds` [P]."""

    def one(position: jax.Array, seed: jax.Array) -> jax.Array:
        params = space.decode(position)
        try:
            value = jnp.asarray(f(params, hashing.to_key(seed)))
        except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
            raise ValueError(
                f"JAX cannot trace the function ({type(error).__name__}). Write it with jax.numpy, or call it "
                "yourself between PSO.ask and PSO.tell, with Space.params to decode each position."
            ) from error
        if value.size != 1:
            raise ValueError(f"The function must return one number, got an array of shape {value.shape}.")
        return value.reshape(()).astype(float)

    return jax.vmap(one)(positions, seeds)


def particle_seeds(seed: Any, iteration: Any, count: int) -> jax.Array:
    return hashing.fold(hashing.fold(~jnp.asarray(seed), jnp.asarray(iteration)), np.arange(count))


def minimize(
    f: Function,
    space: Any,
    key: jax.Array,
    *,
    particles: int = 32,
    iterations: int = 200,
    pso: PSO | None = None,
    target_value: Any = None,
) -> Solution:
    """Minimise `f(params, key)` over `space`, in one compiled loop.

    >>> from jaxpso import Float
    >>> found = minimize(lambda x, key: jnp.sum((x - 2) ** 2), Float(-5, 5, shape=(3,)), jax.random.key(0))
    >>> found.params.round(2).tolist()
    [2.0, 2.0, 2.0]

    Args:
        f: A JAX function that returns a scalar.
        space: A dimension, or a pytree of dimensions and pinned values.
        key: Decides the swarm's moves and the keys that `f` gets.
        particles: The size of the swarm.
        iterations: The most iterations.
        pso: The swarm's settings, whose numbers may be traced. None takes `PSO.for_functions()`.
        target_value: Stop at a value this low.
    """
    space = space if isinstance(space, Space) else Space(space)
    pso, iterations = pso or PSO.for_functions(), checks.whole("iterations", iterations, 1, 2**31 - 1)
    swarm = pso.init(key, particles=particles, dimensions=space.size, iterations=iterations)

    def unfinished(carry: tuple[Swarm, jax.Array]) -> jax.Array:
        left = carry[0].iteration < iterations
        return left if target_value is None else left & (carry[0].best_fitness > target_value)

    def step(carry: tuple[Swarm, jax.Array]) -> tuple[Swarm, jax.Array]:
        swarm, history = carry
        seeds = particle_seeds(swarm.seed, swarm.iteration, particles)
        moved = pso.tell(swarm, values(f, space, pso.ask(swarm), seeds))
        return moved, history.at[swarm.iteration].set(moved.best_fitness)

    history = jnp.full(iterations, jnp.nan, float) * swarm.best_fitness
    swarm, history = jax.lax.while_loop(unfinished, step, (swarm, history))
    return Solution(space.decode(swarm.best_position), swarm.best_fitness, history, swarm)
