"""A task as a pure function, so that one `scan` can hold the training and the swarm's update."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxpso import hashing
from jaxpso.search.direct import check_task
from jaxpso.search.tuning import spread_sample, task_space
from jaxpso.space import Choice, Space, is_dimension
from jaxpso.tasks.base import Params, Seeds, Task
from jaxpso.training import Plan
from jaxpso.training.trainer import Trainer


@dataclasses.dataclass(frozen=True, eq=False)
class Objective:
    """`f(params, key)` trains one model and returns its validation score, negated if higher is better.

    Attributes:
        space: The dimensions that `params` may range over, with the pinned values.
    """

    space: Space
    _task: Task
    _trainer: Trainer

    def __call__(self, params: Mapping[str, Any], key: jax.Array) -> jax.Array:
        task, seed = self._task, hashing.from_key(key)
        pinned = {name: one for name, one in self.space.tree.items() if not is_dimension(one)}
        trials = task.trials({**task.untuned, **params, **pinned}, Seeds(seed, seed), bounded=True)
        lanes = jax.tree.map(lambda *leaves: jnp.stack(leaves), *(trial.lane.as_arrays() for trial in trials))
        data = jax.tree.map(jnp.asarray, task.data())
        state = self._trainer.advance(data, lanes, self._trainer.start(data, lanes), 2**31 - 1)
        value = task.value(state.record.score.mean())
        return -value if task.maximize else value


def objective(task: Task, space: Mapping[str, Any] | None = None) -> Objective:
    """A pure function that trains and scores one model of a task, in an envelope that holds all of `space`.

    Only numbers can be traced, so the task's default choices among words keep their untuned values.

    >>> import jaxpso, numpy as np
    >>> f = objective(jaxpso.Forecasting(np.sin(np.arange(300) / 5), window=12, model="plain", epochs=2))
    >>> found = jaxpso.minimize(f, f.space, jax.random.key(0), particles=4, iterations=2)
    >>> bool(found.value < 0.3)
    True
    """
    check_task(task)
    task.check_epochs_known()
    if task.limited:
        raise ValueError("Only optimize can keep to max_parameters and max_flops. Narrow the space instead.")
    worded = {name: task.untuned[name] for name, one in task.space.items() if not _traceable(task, name, one)}
    searched = task_space(task, worded | dict(space or {}))
    if fixed := [name for name, one in searched.tree.items() if not _traceable(task, name, one)]:
        raise ValueError(f"{', '.join(fixed)} cannot be traced. Pin each to one value, or use optimize.")
    configs: list[Params] = [task.complete(searched.params(position)) for position in spread_sample(searched)]
    sample = [trial for params in configs for trial in task.trials(params, Seeds.of(0), bounded=True)]
    trainers = Plan.make(sample, count=0, tiled=False).trainers
    if len(trainers) > 1:
        raise ValueError("This space changes the model's shapes. Pin batch_size and any window, or use optimize.")
    return Objective(searched, task, trainers[0])


def _traceable(task: Task, name: str, dimension: Any) -> bool:
    worded = isinstance(dimension, Choice) and not all(type(one) in (int, float) for one in dimension.values)
    return not (is_dimension(dimension) and (worded or name in task.static))
