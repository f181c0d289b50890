"""Training a tiny network with no gradients: each particle is a whole set of weights."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp

from jaxpso import checks, hashing
from jaxpso.pso import PSO
from jaxpso.search.pure import minimize
from jaxpso.space import Float
from jaxpso.tasks.base import Seeds
from jaxpso.tasks.supervised import Estimator, Supervised

MAX_WEIGHTS = 10_000


def fit_by_swarm(
    task: Supervised,
    params: Mapping[str, Any] | None = None,
    *,
    particles: int = 64,
    iterations: int = 500,
    target_value: float | None = None,
    bound: float = 2.0,
    pso: PSO | None = None,
    seed: int = 0,
) -> Estimator:
    """Search a network's weights, each within `bound` of zero, for the least loss on the training rows.

    For regression the loss is the mean squared error of the standardised target, and the search stops
    when it is down to `target_value`. Beyond a few hundred weights, `fit` does far better.
    """
    if not isinstance(task, Supervised):
        raise ValueError(f"fit_by_swarm needs a Regression or a Classification, got {type(task).__name__}.")
    (trial,) = task.trials(task.complete(params or {}), Seeds.of(0))
    learner, lane, data = trial.learner, trial.lane.as_arrays(), task.data()
    key, bound = hashing.to_key(hashing.derive(checks.whole("seed", seed, 0))), checks.number("bound", bound, 0)
    shapes, state = jax.eval_shape(lambda: learner.init(data, lane.hyper, key))
    if jax.tree.leaves(state):
        raise ValueError("A swarm of weights cannot keep batch statistics. Use a model without them, or fit.")
    checks.whole("The number of weights", sum(leaf.size for leaf in jax.tree.leaves(shapes)), 1, MAX_WEIGHTS)
    batch = learner.gather(data, lane.hyper, lane.train_start + jnp.arange(lane.train_count))

    def loss(weights: Any, key: jax.Array) -> jax.Array:
        losses, terms, _ = learner.loss(weights, state, batch, lane.hyper, None)
        return losses.sum() / terms.sum()

    space = jax.tree.map(lambda leaf: Float(-bound, bound, shape=leaf.shape), shapes)
    found = minimize(loss, space, key, particles=particles, iterations=iterations, pso=pso, target_value=target_value)
    return task.estimator(trial, (trial.learner.layers(jax.device_get(found.params)), state))
