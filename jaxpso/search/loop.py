"""The host loop: ask, score, tell, until a rule says stop."""

import dataclasses
import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxpso.pso import PSO, Swarm
from jaxpso.search import surrogate
from jaxpso.search.directory import Directory
from jaxpso.search.halt import Halt
from jaxpso.search.problem import Problem, Scores
from jaxpso.training import hosts

FINALISTS = 4
MOST_SCREENED = 2**16  # candidate moves in an iteration; a larger swarm has no need of them


@dataclasses.dataclass(frozen=True)
class Iteration:
    """What a callback is told after each iteration. It stops the search by returning True.

    Attributes:
        iteration: Counted from 0.
        values: Each particle's value in this iteration.
        best_value: The best value so far, as the search saw it.
        best_params: The parameters that gave it.
        elapsed: Seconds since the call began.
        swarm: The swarm's state after its move.
    """

    iteration: int
    values: np.ndarray
    best_value: float
    best_params: Any
    elapsed: float
    swarm: Swarm


Callback = Callable[[Iteration], Any]


@dataclasses.dataclass(frozen=True)
class Stopping:
    """When to stop. Times are on the monotonic clock."""

    iterations: int
    stagnation: float = math.inf
    target_value: float | None = None
    started: float = 0.0
    halt: Halt = dataclasses.field(default_factory=Halt)


class History(NamedTuple):
    """Every evaluation, iteration by iteration, and why there were no more."""

    positions: np.ndarray  # [iterations, P, D]
    scores: Scores  # of [iterations, P]
    stop_reason: str


def search(
    problem: Problem, pso: PSO, swarm: Swarm, stopping: Stopping, callbacks: Sequence[Callback], directory: Directory
) -> History:
    """Iterations that the directory holds are told to the swarm again, but neither scored nor called back."""
    positions, scores, saved = [], [], directory.past.iterations
    best, best_position, best_value, improved, last_saved = math.inf, None, math.nan, 0, max(saved, default=0)
    target = -math.inf if stopping.target_value is None else problem.fitness(stopping.target_value)
    for iteration in range(stopping.iterations):
        if iteration in saved:
            (position, scored), cut = saved[iteration], False
            swarm = swarm._replace(position=jnp.asarray(position))  # other devices may have rounded otherwise
        else:
            position = np.asarray(pso.ask(swarm))
            scored = problem.score(position, iteration)
            # An iteration that was cut short counts for this call, but a later call must run it in full.
            if not (cut := stopping.halt.agree()[1]):
                directory.add(iteration, position, scored, problem.epoch_budget)
        positions.append(position)
        scores.append(scored)
        fitness = problem.fitness(scored.value)
        swarm = _moved(problem, pso, swarm, positions, scores)
        if fitness[leader := fitness.argmin()] < best:
            best, improved = fitness[leader], iteration
            best_position, best_value = position[leader], float(scored.value[leader])
        if iteration in saved and iteration < last_saved:
            continue

        told = None
        if callbacks and iteration not in saved:
            params = None if best_position is None else problem.params(best_position)
            told = Iteration(iteration, scored.value, best_value, params, time.monotonic() - stopping.started, swarm)
        asked = any(hosts.each(functools.partial(_call_back, callbacks if told else (), told, stopping.halt)))
        halted = stopping.halt.agree()[0]
        reasons = [
            (halted, cut),
            ("callback", asked),
            ("target", best <= target),
            ("iterations", iteration + 1 == stopping.iterations),
            ("stagnation", iteration - improved >= stopping.stagnation),
            (halted, True),
        ]
        if reason := next(reason for reason, holds in reasons if holds):
            break
    assert reason
    return History(np.stack(positions), Scores.stack(scores), reason)


def _moved(problem: Problem, pso: PSO, swarm: Swarm, positions: list[np.ndarray], scores: list[Scores]) -> Swarm:
    """Tell the swarm its last scores. Each particle takes the most promising of its candidate moves."""
    fitness, particles = problem.fitness(scores[-1].value), np.arange(len(positions[-1]))
    moved = pso.tell(swarm, fitness)
    if pso.candidates == 1 or pso.candidates * len(particles) > MOST_SCREENED:
        return moved
    recent = slice(-math.ceil(surrogate.MOST_TRIALS / len(particles)), None)
    past = np.concatenate(positions[recent]), problem.fitness(np.concatenate([one.value for one in scores[recent]]))
    position, velocity = map(np.asarray, pso.moves(swarm, fitness))
    best = surrogate.guess(*past, np.concatenate(position)).reshape(pso.candidates, -1).argmin(0)
    return moved._replace(
        position=jnp.asarray(position[best, particles]), velocity=jnp.asarray(velocity[best, particles])
    )


def _call_back(callbacks: Sequence[Callback], told: Any, halt: Halt) -> bool:
    """Whether a callback asks to stop."""
    try:
        answers = [callback(told) for callback in callbacks]
    except KeyboardInterrupt:
        if halt.interrupted:
            raise
        halt.interrupt()
        return False
    return any(answer is True or answer is np.True_ for answer in answers)


def rank(problem: Problem, pso: PSO, history: History) -> tuple[np.ndarray, float]:
    """The scored positions with the winner first, and the winner's value.

    The best score of a search is partly luck. So the finalists meet again on fresh seeds, and the winner's
    value comes from yet others, which played no part in choosing it.
    """
    values, positions = history.scores.value.ravel(), np.concatenate(list(history.positions))
    fitness = problem.fitness(values)
    order = np.argsort(fitness, kind="stable")[: np.isfinite(fitness).sum()]
    if not len(order):
        raise ValueError("No particle had a finite value: all diverged. Narrow the space, as by a lower learning_rate.")
    if pso.candidates > 1 and len(order) > FINALISTS:
        # Neighbours' scores tell luck from merit. The best score still gets its place in the final.
        top = order[: surrogate.MOST_TRIALS]
        guesses = surrogate.guess(positions[top], fitness[top], positions[top[1:]])
        order[1 : len(top)] = top[1:][np.argsort(guesses, kind="stable")]
    again = problem.rescore(positions[order[:FINALISTS]], 0)
    winner = int(problem.fitness(again).argmin())
    order = np.concatenate([order[[winner]], np.delete(order, winner)])
    estimates = problem.rescore(positions[order[:1]], 1)[0], again[winner], values[order[0]]
    return positions[order[:1000]], float(next(value for value in estimates if np.isfinite(value)))
