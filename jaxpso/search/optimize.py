"""The one call: search a problem's space, and return a tested result."""

import contextlib
import dataclasses
import inspect
import math
import os
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from jaxpso import __version__, checks, codec, hashing
from jaxpso.progress import progress_bar
from jaxpso.pso import PSO
from jaxpso.search import fingerprint, loop
from jaxpso.search.directory import Directory, Place, opened
from jaxpso.search.function import FunctionProblem
from jaxpso.search.loop import Callback, History, Iteration, Stopping
from jaxpso.search.problem import Problem
from jaxpso.search.result import OWN_COLUMNS, Result
from jaxpso.training import hosts

MAX_PARTICLES = 1_000_000
MAX_NUMBERS = 10**9  # in the record of the trials
TRIAL_NUMBERS = 10  # in each trial's record, beside its position
LEAST_RECORD = 10  # iterations' worth of numbers that the swarm itself takes
HASTE = "The final training was cut short, so the networks may be far from their best."
GRACE = 3.0  # seconds of final training after a signal
SEARCH_SHARE, FINALISTS_SHARE, TRAINING_SHARE = 0.5, 0.6, 0.85  # of the timeout, at which each must end


def optimize(
    problem: Any,
    *,
    space: Any = None,
    particles: int = 12,
    iterations: int = 15,
    seed: int = 0,
    pso: PSO | None = None,
    maximize: bool = False,
    start: Sequence[Any] | None = None,
    repeats: int = 1,
    halving: bool = False,
    stagnation: int | None = None,
    target_value: float | None = None,
    timeout: float | None = None,
    directory: Place = None,
    progress: bool | None = None,
    callbacks: Sequence[Callback] | Callback = (),
    devices: Any = None,
    **task_options: Any,
) -> Result:
    """Search `space` for the best parameters of `problem`.

    Args:
        problem: A task, or a JAX function `f(params, key)` that returns a scalar. Bare data stands for
            `Forecasting(data, **task_options)`.
        space: For a task, dimensions by name, which override its own; a plain value pins a name. For a
            function, any pytree of dimensions and pinned values.
        particles: The size of the swarm.
        iterations: The most iterations.
        seed: The same seed gives the same result on the same devices.
        pso: The swarm's settings. None takes `PSO.for_tasks()` for a task, and `PSO.for_functions()` for a function.
        maximize: Look for a function's highest value.
        start: Parameters at which the first particles start. Names left out are drawn as usual. None starts one at
            the standard AlexNet, in a search of those.
        repeats: Evaluations of each position, on different seeds, whose mean is its value.
        halving: Stop the worse half of each iteration's particles after a quarter of the epochs, and
            half of the rest after half.
        stagnation: Stop after this many iterations without a better value.
        target_value: Stop at a value this good.
        timeout: Seconds for the whole call, of which the search gets about half.
        directory: A folder for checkpoints and the result. The same call again resumes from it, and more
            `iterations` extend the search. It may also be a function that names a folder, given a digest
            of the data and the settings.
        progress: Show a progress bar. None shows it in a terminal or a notebook. Unless it is False, a long
            search first says how long it will take.
        callbacks: Functions that get an `Iteration` after each iteration, and may return True to stop.
        devices: How many devices to shard the swarm over, or which. None takes them all.
    """
    started = time.monotonic()
    particles, seed = checks.whole("particles", particles, 1, MAX_PARTICLES), checks.whole("seed", seed, 0)
    seconds = math.inf if timeout is None else checks.number("timeout", timeout, 0.001)
    stopping = Stopping(
        iterations=checks.whole("iterations", iterations, 1, 2**31 - 1),
        stagnation=math.inf if stagnation is None else checks.whole("stagnation", stagnation, 1),
        target_value=None if target_value is None else checks.number("target_value", target_value),
        started=started,
    )
    recorded = stopping.iterations if timeout is None else 0  # with a timeout, iterations may stand for "no end"
    _check_size(particles, recorded, 1)
    repeats, callbacks = checks.whole("repeats", repeats, 1, 1000), _callbacks(callbacks)
    if not isinstance(pso, PSO | None):
        raise ValueError(f"pso must be a jaxpso.PSO, got {pso!r}.")
    if not (isinstance(directory, str | os.PathLike | None) or callable(directory)) or directory == "":
        raise ValueError(f"directory must be the path of a folder, got {directory!r}.")
    checks.whole("particles times repeats", particles * repeats, 1, MAX_PARTICLES)
    shared: dict[str, Any] = {"seed": seed, "repeats": repeats, "device_list": devices}
    posed: Problem
    if callable(problem):
        if unused := [*task_options, *["halving"] * halving]:
            raise ValueError(f"optimize has no option {', '.join(unused)} for a function.")
        posed = FunctionProblem(problem, space, maximize=maximize, **shared)
    else:
        posed = _tuning(
            problem,
            task_options | {"maximize": True} if maximize else task_options,
            space,
            particles=particles,
            halving=halving,
            **shared,
        )
    pso = pso or posed.pso
    _check_size(particles, recorded, posed.space.size)
    start = posed.start() if start is None else [start] if isinstance(start, dict) else start
    given = np.reshape([posed.space.encode(params) for params in start], (len(start), posed.space.size))
    key = hashing.to_key(hashing.derive(seed))
    swarm = pso.init(key, particles=particles, dimensions=posed.space.size, iterations=iterations, start=given)

    def settings() -> fingerprint.Settings:
        own = {"particles": particles, "seed": seed, "repeats": repeats, "halving": bool(halving), "pso": pso}
        own |= {
            "space": [posed.space.names, posed.space.leaves],
            "start": given.tolist(),
            "maximize": bool(posed.maximize),
        }
        own |= {"jaxpso's version": __version__, "jax_enable_x64": bool(jax.enable_x64.value)}
        return fingerprint.describe(own) | posed.settings()

    halt = stopping.halt
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(opened(directory, settings, stopping.iterations))
        past = folder.past
        shown = False if jax.process_index() else progress
        bar = stack.enter_context(
            progress_bar(shown, total=iterations, initial=len(past.iterations), desc="Searching", unit="iteration")
        )
        halt.deadline = started + SEARCH_SHARE * seconds
        posed.stop_when(halt)
        left = stopping.iterations - len(past.iterations)
        # The timing would need every process, and they may differ in `progress` and in their cores.
        alone = jax.process_count() == 1
        if alone and left > 0 and timeout is None and progress is not False and (notice := posed.notice(left)):
            bar.write(notice, file=sys.stderr)
        if past.iterations:
            posed.epoch_budget = past.epoch_budget
        else:
            posed.prepare()
        stack.enter_context(halt.on_signals())  # until now there was nothing to keep
        swarm = swarm._replace(iterations=jnp.int32(past.schedule))
        callbacks = callbacks if bar.disable else [_reporter(bar, posed), *callbacks]
        history = loop.search(posed, pso, swarm, stopping, callbacks, folder)
        bar.set_description("Training the best")
        result = _earlier(posed, history, folder) or _conclude(posed, pso, history, folder, stopping, seconds)
        bar.set_description("Done")
    return result


def _check_size(particles: int, iterations: int, dimensions: int) -> None:
    numbers = particles * max(iterations, LEAST_RECORD) * (dimensions + TRIAL_NUMBERS)
    if numbers > MAX_NUMBERS:
        raise ValueError(
            f"The search would record {numbers:,} numbers or more, particles x iterations x (dimensions + "
            f"{TRIAL_NUMBERS}); the limit is {MAX_NUMBERS:,}. Take fewer particles or iterations."
        )


def _earlier(problem: Problem, history: History, folder: Directory) -> Result | None:
    """The result that an earlier call made of the same history, if every process can load it whole."""
    past, result = folder.past, None
    if not past.concluded == len(past.iterations) == len(history.positions):
        return None
    with contextlib.suppress(ValueError):
        saved = problem.reload(folder.path)
        # A function among the parameters is saved only by its name.
        if not any(isinstance(leaf, codec.Unsaved) for leaf in jax.tree.leaves(saved.best_params)):
            again = {"best_params": problem.params(past.winner), "trials": _trials(problem, history)}
            result = dataclasses.replace(saved, stop_reason=history.stop_reason, **again)
    return result if all(hosts.each(lambda: result is not None)) else None


def _conclude(
    problem: Problem, pso: PSO, history: History, folder: Directory, stopping: Stopping, seconds: float
) -> Result:
    """Choose the winner, train it, and save the result."""
    halt = stopping.halt
    halt.deadline = stopping.started + FINALISTS_SHARE * seconds
    ranked, best_value = loop.rank(problem, pso, history)
    halt.deadline, halt.grace = stopping.started + TRAINING_SHARE * seconds, GRACE
    stops = halt.stops
    conclusion = problem.conclude(ranked)
    if conclusion and any(hosts.each(lambda: halt.stops > stops)):
        conclusion = dataclasses.replace(conclusion, remarks=(*conclusion.remarks, HASTE))
    halted, cut = halt.agree()
    result = Result(
        best_params=problem.params(ranked[0]),
        best_value=best_value,
        metric=problem.metric,
        maximize=problem.maximize,
        trials=_trials(problem, history),
        stop_reason="interrupted" if cut and halted == "interrupted" else history.stop_reason,
        elapsed=time.monotonic() - stopping.started,
        notes=problem.notes,
        epoch_budget=problem.epoch_budget,
        conclusion=conclusion,
    )
    # A model that was trained in haste must not replace one that was trained in full.
    if not (cut and folder.past.concluded):
        folder.conclude(result, 0 if cut else len(history.positions), ranked[0])
    return result


def _tuning(problem: Any, options: dict[str, Any], space: Any, **settings: Any) -> Problem:
    # A function's search has no need of Flax, which is slow to import.
    from jaxpso.reading.pictures import holds_images
    from jaxpso.search.tuning import Tuning
    from jaxpso.tasks.base import Task
    from jaxpso.tasks.forecasting import Forecasting

    own = [name for name in inspect.signature(optimize).parameters if name not in ("problem", "task_options")]
    for name in options:
        checks.one_of("option", name, [*own, *list(inspect.signature(Forecasting).parameters)[1:]])
    if not isinstance(problem, Task):
        if holds_images(problem):
            raise ValueError(f"{problem} is not a table. For images, pass jaxpso.Classification({str(problem)!r}).")
        problem = Forecasting(problem, **options)
    elif options:
        raise ValueError(f"Give {', '.join(options)} to the task, {type(problem).__name__}(...), not to optimize.")
    return Tuning(problem, space, **settings)


def _callbacks(given: Sequence[Callback] | Callback) -> list[Callback]:
    callbacks = [given] if callable(given) or not np.iterable(given) else list(given)
    if not all(map(callable, callbacks)):
        raise ValueError(f"callbacks must be functions of one argument, got {given!r}.")
    return callbacks


def _reporter(bar: Any, problem: Problem) -> Callable[[Iteration], None]:
    def report(told: Iteration) -> None:
        bar.set_postfix_str(f"best {problem.metric} {told.best_value:.4g}", refresh=False)
        bar.update()

    return report


def _trials(problem: Problem, history: History) -> pd.DataFrame:
    value, status, epochs = history.scores
    iteration, particle = np.indices(value.shape).reshape(2, -1)
    first = {"iteration": iteration, "particle": particle}
    last = {"value": value.ravel(), "status": status.ravel()} | ({} if epochs is None else {"epochs": epochs.ravel()})
    params = problem.columns(np.concatenate(list(history.positions)))
    return pd.DataFrame(
        first | {f"{name}_" if name in OWN_COLUMNS else name: one for name, one in params.items()} | last
    )
