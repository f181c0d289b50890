"""A search's cost, for a user who asks before starting it."""

from typing import Any

from jaxpso import checks
from jaxpso.search import cost
from jaxpso.search.direct import check_task
from jaxpso.search.tuning import Tuning
from jaxpso.tasks.base import Task


def estimate(
    task: Task, *, space: Any = None, particles: int = 12, iterations: int = 15, repeats: int = 1, devices: Any = None
) -> cost.Estimate:
    """Time part of an epoch of some particles drawn from the space, and scale it up. The keywords are `optimize`'s."""
    check_task(task)
    particles, repeats = checks.whole("particles", particles, 1), checks.whole("repeats", repeats, 1)
    tuning = Tuning(task, space, particles=particles, seed=0, repeats=repeats, halving=False, device_list=devices)
    return cost.measured(tuning, checks.whole("iterations", iterations, 1))
