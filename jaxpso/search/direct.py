"""Training given parameters, with no search."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxpso import checks
from jaxpso.tasks.base import Seeds, Task
from jaxpso.training import Runner


def evaluate(task: Task, configs: Iterable[Mapping[str, Any]], *, seed: int = 0, devices: Any = None) -> np.ndarray:
    """Train each configuration once, all at the same time, and return their validation scores.

    Names that a configuration leaves out take the untuned model's values. Every configuration gets the
    same seed, so a score does not depend on the others. One that diverges scores the worst: infinity,
    or minus infinity for a metric that is maximised.

    >>> import jaxpso
    >>> task = jaxpso.Forecasting(np.sin(np.arange(400) / 5), window=12, model="plain")
    >>> slow, fast = evaluate(task, [{"learning_rate": 1e-5}, {"learning_rate": 3e-3}])
    >>> bool(fast < slow)
    True
    """
    check_task(task)
    task.check_epochs_known()
    if isinstance(configs, Mapping):
        raise ValueError("configs must be a list of parameter dicts. Wrap a single one as [params].")
    seeds = Seeds.of(checks.whole("seed", seed, 0))
    complete = [task.complete(config) for config in configs]
    if not complete:
        return np.empty(0)
    trials = [trial for params in complete for trial in task.trials(params, seeds)]
    outcomes = Runner(task.data(), trials, count=len(trials), devices=devices).train(trials)
    return task.value(np.reshape([outcome.score for outcome in outcomes], (len(complete), -1)).mean(1))


def fit(task: Task, params: Mapping[str, Any] | None = None, *, seed: int = 0, devices: Any = None) -> Any:
    """Train one model from known parameters, such as an earlier result's `best_params`, on all of a task's rows."""
    check_task(task)
    seed, complete = checks.whole("seed", seed, 0), task.complete(params or {})
    sample = task.trials(complete, Seeds.of(seed))
    return task.conclude(Runner(task.data(), sample, count=len(sample), devices=devices), [complete], None, seed).model


def check_task(task: Any) -> None:
    if not isinstance(task, Task):
        raise ValueError(f"Expected a task, got {type(task).__name__}. Wrap the data: jaxpso.Forecasting(data, ...).")
