"""jaxpso's swarm beside pyswarms' and evosax's, on shifted and rotated test functions.

    python bench/functions.py quality [--seeds 20] [--iterations 1000]
    python bench/functions.py speed

Each peer is given, for each function, the best of several published settings, chosen on other instances.
"""

import argparse
import contextlib
import functools
import itertools
import tempfile
import time

import jax
import jax.numpy as jnp
import numpy as np
import scipy.stats
from evosax.algorithms import PSO as EvosaxPSO

import jaxpso

PARTICLES = 32
SOLVED = 1e-8  # errors below this count as equal, as in the CEC competitions
TUNING_SEEDS = range(1000, 1005)
# Inertia, c1, c2: Clerc's constants, Trelea's, the standard PSO of 2007, evosax's default and pyswarms' tutorial.
PEER_SETTINGS = [(0.7298, 1.49618, 1.49618), (0.6, 1.7, 1.7), (0.721, 1.193, 1.193), (0.75, 1.5, 2.0), (0.9, 0.5, 0.3)]


def sphere(z, xp):
    return (z**2).sum(-1)


def rosenbrock(z, xp):
    z = z + 1
    return (100 * (z[..., 1:] - z[..., :-1] ** 2) ** 2 + (z[..., :-1] - 1) ** 2).sum(-1)


def rastrigin(z, xp):
    return (z**2 + 10 - 10 * xp.cos(2 * np.pi * z)).sum(-1)


def ackley(z, xp):
    return 20 + np.e - 20 * xp.exp(-0.2 * xp.sqrt((z**2).mean(-1))) - xp.exp(xp.cos(2 * np.pi * z).mean(-1))


def griewank(z, xp):
    return (
        1 + (z**2).sum(-1) / 4000 - xp.cos(z / np.sqrt(np.arange(1, z.shape[-1] + 1))[(None,) * (z.ndim - 1)]).prod(-1)
    )


BOUNDS = {sphere: 5.12, rosenbrock: 2.048, rastrigin: 5.12, ackley: 32.768, griewank: 600.0}


def instances(function, dimensions, seeds):
    """Each seed's shift and rotation."""
    shifts = [np.random.default_rng(seed).uniform(-0.8, 0.8, dimensions) * BOUNDS[function] for seed in seeds]
    rotations = [scipy.stats.ortho_group.rvs(dimensions, random_state=seed) for seed in seeds]
    return np.array(seeds), np.array(shifts), np.array(rotations)


def run_jaxpso(function, particles, iterations, seed, shift, rotation, pso=None):
    space = jaxpso.Float(-BOUNDS[function], BOUNDS[function], shape=shift.shape)

    def f(x, key):
        return function((x - shift) @ rotation, jnp)

    return jaxpso.minimize(f, space, jax.random.key(seed), particles=particles, iterations=iterations, pso=pso).value


def run_evosax(function, particles, iterations, seed, shift, rotation, settings=PEER_SETTINGS[3]):
    algorithm, bound = EvosaxPSO(particles, jnp.zeros(shift.shape)), BOUNDS[function]
    params = algorithm.default_params.replace(
        inertia_coeff=settings[0], cognitive_coeff=settings[1], social_coeff=settings[2]
    )
    first, second, rest = jax.random.split(jax.random.key(seed), 3)
    population = jax.random.uniform(first, (particles, len(shift)), minval=-bound, maxval=bound)
    state = algorithm.init(second, population, function((population - shift) @ rotation, jnp), params)

    def step(state, key):
        population, state = algorithm.ask(key, state, params)
        population = jnp.clip(population, -bound, bound)
        return algorithm.tell(key, population, function((population - shift) @ rotation, jnp), state, params)[0], None

    return jax.lax.scan(step, state, jax.random.split(rest, iterations - 1))[0].best_fitness


def run_pyswarms(function, particles, iterations, seed, shift, rotation, settings=PEER_SETTINGS[0]):
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):  # it writes a log where it runs
        from pyswarms.single import GlobalBestPSO

        np.random.seed(seed)
        bound = np.full(len(shift), BOUNDS[function])
        options = dict(zip(("w", "c1", "c2"), settings, strict=True))
        swarm = GlobalBestPSO(particles, len(shift), options, bounds=(-bound, bound), bh_strategy="reflective")
        return swarm.optimize(lambda x: function((x - shift) @ rotation, np), iterations, verbose=False)[0]


def errors(run, function, dimensions, iterations, seeds, **settings):
    one = functools.partial(run, function, PARTICLES, iterations)
    cases = instances(function, dimensions, seeds)
    if run is run_pyswarms:
        values = [one(*case, **settings) for case in zip(*cases, strict=True)]
    else:
        values = jax.jit(jax.vmap(functools.partial(one, **settings)))(*cases)
    return np.maximum(np.asarray(values), SOLVED)


def quality(seeds, iterations):
    jax.config.update("jax_enable_x64", True)  # as pyswarms computes
    print("| Function | Dimensions | jaxpso | pyswarms | evosax |\n|" + " --- |" * 5)
    wins = 0
    for function, dimensions in itertools.product(BOUNDS, (10, 30)):
        sides = [errors(run_jaxpso, function, dimensions, iterations, range(seeds))]
        for run in run_pyswarms, run_evosax:
            measure = functools.partial(errors, run, function, dimensions, iterations)
            best = min(
                PEER_SETTINGS, key=lambda settings, measure=measure: np.median(measure(TUNING_SEEDS, settings=settings))
            )
            sides.append(measure(range(seeds), settings=best))
        wins += np.median(sides[0]) <= np.median(sides[1:], 1).min()
        cells = ["{1:.3g} ({0:.2g} to {2:.2g})".format(*np.quantile(side, [0.25, 0.5, 0.75])) for side in sides]
        print(f"| {function.__name__} | {dimensions} | {' | '.join(cells)} |", flush=True)
    print(f"Median (quartiles). jaxpso is at or below both peers on {wins} of 10.")


def objective_alone(function, particles, iterations, seed, shift, rotation):
    """The limit for any swarm: only the evaluations, each depending on the one before."""

    def step(x, _):
        return x + 1e-9 * function((x - shift) @ rotation, jnp)[:, None], None

    return jax.lax.scan(step, jax.random.uniform(jax.random.key(seed), (particles, len(shift))), length=iterations)[
        0
    ].sum()


def speed(seeds):
    print("| Function | Particles | jaxpso | pyswarms | evosax | The function alone |\n|" + " --- |" * 6)
    for function, (particles, iterations) in itertools.product((sphere, rastrigin), ((32, 2000), (4096, 100))):
        runs = {}
        for run in run_jaxpso, run_pyswarms, run_evosax, objective_alone:
            one = functools.partial(run, function, particles, iterations)
            runs[one if run is run_pyswarms else jax.jit(one)] = []
        for case in zip(*instances(function, 30, range(seeds + 1)), strict=True):
            for one, rates in runs.items():
                started = time.perf_counter()
                float(one(*case))
                rates.append(iterations / (time.perf_counter() - started))
        quartiles = [np.quantile(rates[1:], [0.25, 0.5, 0.75]) for rates in runs.values()]
        cells = [f"{median:,.0f} ({low:,.0f} to {high:,.0f})" for low, median, high in quartiles]
        print(f"| {function.__name__} | {particles:,} | {' | '.join(cells)} |", flush=True)
    print("Warm iterations a second in 30 dimensions: median (quartiles).")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("what", choices=["quality", "speed"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--iterations", type=int, default=1000)
    arguments = parser.parse_args()
    quality(arguments.seeds, arguments.iterations) if arguments.what == "quality" else speed(arguments.seeds)
