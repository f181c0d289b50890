"""The host loop: ask, score, tell, until a rule says stop."""

import dataclasses
import math
import time
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxpso.pso import PSO, Swarm
from jaxpso.search.problem import Problem, Scores

FINALISTS = 4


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
    deadline: float = math.inf


class History(NamedTuple):
    """Every evaluation, iteration by iteration, and why there were no more."""

    positions: np.ndarray  # [iterations, P, D]
    scores: Scores  # of [iterations, P]
    stop_reason: str


def search(problem: Problem, pso: PSO, swarm: Swarm, stopping: Stopping, callbacks: Sequence[Callback]) -> History:
    positions, scores = [], []
    best, best_position, best_value, improved = math.inf, None, math.nan, 0
    target = -math.inf if stopping.target_value is None else problem.fitness(stopping.target_value)
    for iteration in range(stopping.iterations):
        positions.append(np.asarray(pso.ask(swarm)))
        scores.append(problem.score(positions[-1], iteration))
        fitness = problem.fitness(scores[-1].value)
        swarm = pso.tell(swarm, fitness)
        if fitness[leader := fitness.argmin()] < best:
            best, best_position, best_value = (
                fitness[leader],
                positions[-1][leader],
                float(scores[-1].value[leader]),
            )
            improved = iteration

        asked = False
        if callbacks:
            params = None if best_position is None else problem.params(best_position)
            told = Iteration(
                iteration, scores[-1].value, best_value, params, time.monotonic() - stopping.started, swarm
            )
            answers = [callback(told) for callback in callbacks]
            asked = any(answer is True or answer is np.True_ for answer in answers)
        reasons = {
            "callback": asked,
            "target": best <= target,
            "timeout": time.monotonic() > stopping.deadline,
            "iterations": iteration + 1 == stopping.iterations,
            "stagnation": iteration - improved >= stopping.stagnation,
        }
        if any(reasons.values()):
            break
    stacked = Scores(*(None if parts[0] is None else np.stack(parts) for parts in zip(*scores, strict=True)))  # type: ignore[arg-type]
    return History(np.stack(positions), stacked, next(reason for reason, holds in reasons.items() if holds))


def rank(problem: Problem, history: History) -> tuple[np.ndarray, float]:
    """The scored positions with the winner first, and the winner's value.

    The best score of a search is partly luck. So the finalists meet again on fresh seeds, and the winner's
    value comes from yet others, which played no part in choosing it.
    """
    values, positions = history.scores.value.ravel(), np.concatenate(list(history.positions))
    fitness = problem.fitness(values)
    order = np.argsort(fitness, kind="stable")[: np.isfinite(fitness).sum()]
    if not len(order):
        raise ValueError("No particle had a finite value: all diverged. Narrow the space, as by a lower learning_rate.")
    again = problem.rescore(positions[order[:FINALISTS]], 0)
    winner = int(problem.fitness(again).argmin())
    order = np.concatenate([order[[winner]], np.delete(order, winner)])
    estimates = problem.rescore(positions[order[:1]], 1)[0], again[winner], values[order[0]]
    return positions[order[:1000]], float(next(value for value in estimates if np.isfinite(value)))
