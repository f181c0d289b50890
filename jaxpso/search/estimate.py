"""What a search will cost, measured before it starts."""

import time
from typing import Any, NamedTuple

from jaxpso import checks
from jaxpso.search.direct import check_task
from jaxpso.search.tuning import Tuning
from jaxpso.tasks.base import Task
from jaxpso.training import Trial


class Estimate(NamedTuple):
    """The cost of a search in which no trial stops early. The final training comes on top."""

    trials: int
    epochs: int
    seconds: float
    compile_seconds: float  # already spent: a search in this process reuses the programs


def estimate(
    task: Task, *, space: Any = None, particles: int = 12, iterations: int = 15, repeats: int = 1, devices: Any = None
) -> Estimate:
    """Time an epoch of one swarm drawn from the space, and scale it up. The keywords are `optimize`'s."""
    check_task(task)
    particles, repeats = checks.whole("particles", particles, 1), checks.whole("repeats", repeats, 1)
    count = particles * repeats * checks.whole("iterations", iterations, 1)
    tuning = Tuning(task, space, particles=particles, seed=0, repeats=repeats, halving=False, device_list=devices)
    swarm = [tuning.sample[index % len(tuning.sample)] for index in range(min(particles * repeats, 1024))]

    def timed(epochs: int) -> float:
        started = time.perf_counter()
        trials = [Trial(one, lane._replace(epochs=epochs)) for folds in swarm for one, lane in folds]
        tuning.runner.train(trials)
        return time.perf_counter() - started

    cold, fixed, one = timed(0), timed(0), timed(1)
    seconds = (fixed + max(one - fixed, 0) * task.epochs) * count / len(swarm)
    return Estimate(count, count * task.epochs * len(swarm[0]), seconds, max(cold - fixed, 0))
