"""Particle swarm optimisation on the unit cube, as pure functions.

Axes: P particles, D dimensions.
"""

import dataclasses
import functools
import numbers
from typing import Any, NamedTuple

import chex
import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import checks, hashing


class Swarm(NamedTuple):
    """The swarm's state. Lower fitness is better."""

    position: jax.Array  # [P, D]
    velocity: jax.Array  # [P, D]
    personal_position: jax.Array  # [P, D]
    personal_fitness: jax.Array  # [P], infinite until a particle has scored
    streak: jax.Array  # [P], times running that a particle has beaten its personal best
    iteration: jax.Array  # [], iterations told so far
    iterations: jax.Array  # [], the length of the inertia schedule
    seed: jax.Array  # []

    @property
    def best_fitness(self) -> jax.Array:
        return self.personal_fitness.min(-1)

    @property
    def best_position(self) -> jax.Array:
        best = self.personal_fitness.argmin(-1)
        return jnp.take_along_axis(self.personal_position, best[..., None, None], -2)[..., 0, :]


def _static(default: Any) -> Any:
    return dataclasses.field(default=default, metadata={"static": True})


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True, kw_only=True)
class PSO:
    """The swarm's settings. It is a pytree, so its numbers may be traced or mapped over.

    >>> pso = PSO()
    >>> swarm = pso.init(jax.random.key(0), particles=16, dimensions=2, iterations=40)
    >>> for _ in range(40):
    ...     swarm = pso.tell(swarm, jnp.sum((pso.ask(swarm) - 0.3) ** 2, axis=1))
    >>> bool(swarm.best_fitness < 1e-4)
    True

    Attributes:
        inertia: w at the first iteration.
        final_inertia: w at the last iteration and beyond. None keeps w constant.
        cognitive: c1, the pull to a particle's personal best.
        social: c2, the pull to the best of its neighbourhood.
        initial_velocity: First velocities are uniform from 0 to this.
        max_velocity: The clamp on each coordinate of the velocity. None leaves it free.
        confirmations: Times running that a particle must beat its personal best to replace it.
        constriction: Scale the whole update by Clerc's factor, in place of inertia. Needs c1 + c2 > 4.
        bounds: "clip" or "reflect": what happens to a position that leaves the cube.
        neighbourhood: "global", or "ring" for a particle and the two beside it.
        candidates: The moves that `optimize` draws for each particle, of which it takes the most promising by a model
            of the trials so far. `tell` keeps no trials, and always takes the first.
    """

    inertia: chex.Numeric = 0.9
    final_inertia: chex.Numeric | None = 0.4
    cognitive: chex.Numeric = 1.5
    social: chex.Numeric = 1.5
    initial_velocity: chex.Numeric = 0.1
    max_velocity: chex.Numeric | None = None
    confirmations: chex.Numeric = 1
    constriction: bool = _static(False)
    bounds: str = _static("clip")
    neighbourhood: str = _static("global")
    candidates: int = _static(1)

    def __post_init__(self) -> None:
        checks.one_of("bounds", self.bounds, ("clip", "reflect"))
        checks.one_of("neighbourhood", self.neighbourhood, ("global", "ring"))
        checks.whole("candidates", self.candidates, 1, 256)

    @classmethod
    def classic(cls) -> "PSO":
        """The forecasting write-up's swarm: inertia from 0.9 to 0.4, c1 = c2 = 1.5, clipped."""
        return cls()

    @classmethod
    def for_tasks(cls) -> "PSO":
        """The default for tasks, whose evaluations are few, dear and noisy."""
        return cls(bounds="reflect", candidates=16)

    @classmethod
    def alexnet(cls) -> "PSO":
        """The AlexNet paper's swarm: inertia 0.792, c1 = c2 = 1.494, reflected."""
        return cls(inertia=0.792, final_inertia=None, cognitive=1.494, social=1.494, bounds="reflect")

    @classmethod
    def for_functions(cls) -> "PSO":
        """The default for functions, which get thousands of evaluations where a network gets hundreds."""
        return cls(
            inertia=0.8,
            final_inertia=0.75,
            cognitive=1.1,
            social=1.1,
            max_velocity=0.2,
            bounds="reflect",
            neighbourhood="ring",
        )

    def init(
        self, key: jax.Array, *, particles: int, dimensions: int, iterations: Any = 15, start: Any = None
    ) -> Swarm:
        """Spread the particles evenly over the cube.

        `start` [at most P, D] places the first particles; its NaN coordinates are left to chance.
        """
        self._check()
        shape = checks.whole("particles", particles, 1), checks.whole("dimensions", dimensions, 0)
        given = jnp.asarray(np.empty((0, shape[1])) if start is None else start)
        if given.ndim != 2 or given.shape[0] > shape[0] or given.shape[1] != shape[1]:
            raise ValueError(f"start must have at most {shape[0]} rows of {shape[1]}, got {given.shape}.")
        return _init(self, key, given, iterations, shape)

    def ask(self, swarm: Swarm) -> jax.Array:
        """The positions [P, D] to evaluate next."""
        return swarm.position

    def tell(self, swarm: Swarm, fitness: Any) -> Swarm:
        """Record the fitness [P] of the positions asked for, and move. Non-finite fitness is the worst."""
        fitness = jnp.asarray(fitness)
        if fitness.shape != swarm.streak.shape:
            raise ValueError(f"fitness must have shape {swarm.streak.shape}, got {fitness.shape}.")
        return _tell(self, swarm, fitness)

    def moves(self, swarm: Swarm, fitness: Any) -> tuple[jax.Array, jax.Array]:
        """The positions and velocities [candidates, P, D] that `tell` might give. The first are those that it does."""
        return _moves(self, swarm, jnp.asarray(fitness))

    def _check(self) -> None:
        """Check the numbers that are not traced. JAX builds a PSO from placeholders, so not in __init__."""
        for name, value in vars(self).items():
            if isinstance(value, numbers.Real) and not isinstance(value, bool):
                checks.number(name, value, 1 if name == "confirmations" else 0)
        pull = self.cognitive + self.social
        if self.constriction and isinstance(pull, float | int) and pull <= 4:
            raise ValueError(f"Constriction needs cognitive + social > 4, got {pull}. Try 2.05 for each.")


@functools.partial(jax.jit, static_argnums=4)
def _init(pso: PSO, key: jax.Array, start: jax.Array, iterations: Any, shape: tuple[int, int]) -> Swarm:
    seed = hashing.from_key(key)
    shift = hashing.fold(~seed, np.arange(shape[1]))
    position = hashing.uniform(_sobol(*shape) ^ shift).astype(float)
    chance = position[: len(start)]
    position = position.at[: len(start)].set(jnp.where(jnp.isnan(start), chance, start).astype(float))
    velocity = pso.initial_velocity * hashing.uniform(
        hashing.fold(seed, np.arange(position.size).reshape(shape))
    ).astype(float)
    # Built from the seed, every field varies as the key does, which `shard_map` asks of a loop's state.
    zeros = jnp.zeros(shape[0], jnp.int32) * seed.astype(jnp.int32)
    return Swarm(
        position=position,
        velocity=velocity,
        personal_position=position,
        personal_fitness=zeros.astype(position.dtype) + jnp.inf,
        streak=zeros,
        iteration=jnp.int32(0),
        iterations=jnp.int32(iterations),
        seed=seed,
    )


@jax.jit
def _tell(pso: PSO, swarm: Swarm, fitness: jax.Array) -> Swarm:
    swarm = _remember(pso, swarm, fitness.astype(swarm.personal_fitness.dtype))
    x, v, personal, leader = swarm.position, swarm.velocity, swarm.personal_position, _leaders(pso, swarm)
    r1, r2 = draws(swarm)
    pull = pso.cognitive * r1 * (personal - x) + pso.social * r2 * (leader - x)
    v = _constriction(pso) * (v + pull) if pso.constriction else _inertia(pso, swarm) * v + pull
    if pso.max_velocity is not None:
        v = jnp.where(jnp.abs(v) > pso.max_velocity, jnp.copysign(pso.max_velocity, v), v)
    x = x + v
    x = jnp.abs(x - 2 * jnp.floor(x / 2 + 0.5)) if pso.bounds == "reflect" else jnp.clip(x, 0, 1)
    x, v = (part.astype(swarm.position.dtype) for part in (x, v))
    return swarm._replace(position=x, velocity=v, iteration=swarm.iteration + 1)


@jax.jit
def _moves(pso: PSO, swarm: Swarm, fitness: jax.Array) -> tuple[jax.Array, jax.Array]:
    seeds = swarm.seed + np.arange(pso.candidates, dtype=np.uint32)
    moved = jax.vmap(lambda seed: _tell(pso, swarm._replace(seed=seed), fitness))(seeds)
    return moved.position, moved.velocity


def draws(swarm: Swarm) -> tuple[jax.Array, jax.Array]:
    """r1 and r2 [P, D] of the swarm's next move. Multiply-shift hashing makes each with one product."""
    particles, dimensions = swarm.position.shape
    rows = hashing.fold(hashing.fold(swarm.seed, swarm.iteration), np.arange(particles))[:, None] | np.uint32(1)
    first, second = hashing.grid((2, 1, dimensions))
    return hashing.uniform(rows * first), hashing.uniform(rows * second)


def _remember(pso: PSO, swarm: Swarm, fitness: jax.Array) -> Swarm:
    better = jnp.isfinite(fitness) & (fitness < swarm.personal_fitness)
    streak = jnp.where(better, swarm.streak + 1, 0)
    unscored = jnp.isinf(swarm.personal_fitness)
    accept = better & ((streak >= pso.confirmations) | unscored)
    return swarm._replace(
        personal_position=jnp.where((accept | unscored)[:, None], swarm.position, swarm.personal_position),
        personal_fitness=jnp.where(accept, fitness, swarm.personal_fitness),
        streak=jnp.where(accept, 0, streak),
    )


def _leaders(pso: PSO, swarm: Swarm) -> jax.Array:
    """The best position [P or 1, D] that each particle knows of."""
    if pso.neighbourhood == "global":
        return swarm.best_position[None]
    own = jnp.arange(len(swarm.streak))
    ring = (own[:, None] + np.array([[0, -1, 1]])) % len(own)
    return swarm.personal_position[ring[own, swarm.personal_fitness[ring].argmin(1)]]


def _inertia(pso: PSO, swarm: Swarm) -> chex.Numeric:
    if pso.final_inertia is None:
        return pso.inertia
    progress = jnp.minimum(swarm.iteration / jnp.maximum(swarm.iterations - 1, 1), 1)
    return pso.inertia + (pso.final_inertia - pso.inertia) * progress


def _constriction(pso: PSO) -> chex.Numeric:
    pull = pso.cognitive + pso.social
    return 2 / (pull - 2 + jnp.sqrt(pull * pull - 4 * pull))


def _sobol(particles: int, dimensions: int) -> np.ndarray:
    """Sobol points [P, D] as words. XOR with any word for each dimension keeps their even spread."""
    from scipy.stats import qmc

    width = int(np.clip(dimensions, 1, qmc.Sobol.MAXDIM))
    points = qmc.Sobol(width, seed=0).random_base2((particles - 1).bit_length())[:particles]
    return (points[:, np.arange(dimensions) % width] * 2**32).astype(np.uint32)
