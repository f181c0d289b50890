"""What a search will cost, measured before it starts."""

import math
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from jaxpso.training import Trial
from jaxpso.training.plan import seconds

if TYPE_CHECKING:
    from jaxpso.search.tuning import Tuning

LONG = 300.0  # seconds, by the planner's model of a CPU
ACCELERATOR_CORES = 100  # roughly what one is worth
TIMED_SECONDS = 0.3  # of each timed trial, by the same model


class Estimate(NamedTuple):
    """The cost of a search in which no trial stops early. `seconds` covers all but the final training."""

    trials: int
    epochs: int
    seconds: float
    compile_seconds: float  # already spent: a search in this process reuses the programs


def notice(tuning: "Tuning", iterations: int) -> str | None:
    """A sentence on how long so many iterations will take, if that is long."""
    runner = tuning.runner
    cores = runner.workers * len(runner.devices) * (1 if runner.plan.tiled else ACCELERATOR_CORES)
    if tuning.trainings(iterations) * _modelled(tuning, tuning.sample) / cores < LONG:
        return None
    minutes = measured(tuning, iterations).seconds / 60
    span = f"{minutes / 60:,.0f} hours" if minutes > 120 else f"{max(minutes, 2):.0f} minutes"
    return (
        f"The search will take up to about {span}, and the final training more. To shorten it, set timeout, or lower "
        f"{' or '.join(['iterations', *tuning.task.costly])}."
    )


def _modelled(tuning: "Tuning", swarm: Sequence[Sequence[Trial]]) -> float:
    """One core's seconds for a typical particle of `swarm`."""
    return float(np.mean([sum(seconds(tuning.runner.plan.assign(one), one) for one in folds) for folds in swarm]))


def measured(tuning: "Tuning", iterations: int) -> Estimate:
    """Time part of an epoch of some particles, and scale it up to so many iterations."""
    runner, sample = tuning.runner, tuning.sample
    size = runner.workers if runner.plan.exact else min(tuning.particles * tuning.repeats, 1024)

    def shortened(trial: Trial) -> Trial:
        lane = trial.lane
        share = TIMED_SECONDS * lane.epochs / seconds(runner.plan.assign(trial), trial)
        batches = max(math.ceil(lane.epoch_size * share / lane.batch_size), 1 if runner.plan.tiled else 20)
        examples = min(batches * lane.batch_size, lane.epoch_size)
        valid_count = math.ceil(lane.valid_count * examples / lane.epoch_size)
        return trial._replace(lane=lane._replace(epoch_size=examples, valid_count=valid_count, epochs=1))

    swarm = [list(map(shortened, sample[index % len(sample)])) for index in range(size)]

    def timed(epochs: int) -> float:
        started = time.perf_counter()
        runner.train([Trial(one, lane._replace(epochs=epochs)) for folds in swarm for one, lane in folds])
        return time.perf_counter() - started

    cold, one, fixed = timed(1), timed(1), timed(0)
    compiling = max(cold - one, 0)
    training = max(one - fixed, 0) * _modelled(tuning, sample) / _modelled(tuning, swarm)
    total = (training + fixed + compiling * runner.plan.exact) * tuning.trainings(iterations) / size
    count = tuning.particles * tuning.repeats * iterations
    return Estimate(count, count * tuning.task.epochs * len(swarm[0]), total, compiling)
