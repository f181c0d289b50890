"""A user's own model, loss, metric and optimiser, as parts that any task's learner can hold."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import checks
from jaxpso.models.layers import resize
from jaxpso.models.own import REQUIRED, Call, Code, OwnNetwork, keywords
from jaxpso.reading.options import several
from jaxpso.training import Learner, Trial
from jaxpso.training.learner import Hyper


@dataclasses.dataclass(frozen=True)
class Parts:
    """One trial's own parts. Whatever is None is the task's default."""

    network: OwnNetwork | None = None
    optimizer: Call | None = None
    loss: Code | None = None
    metric: Code | None = None
    batch_size: int | None = None  # static, if the network keeps batch statistics
    weights: int = 0


@dataclasses.dataclass(frozen=True)
class CustomLearner(Learner):
    """A learner that may hold a user's own parts."""

    parts: Parts

    @property
    def whole_batch(self) -> int | None:
        return self.parts.batch_size

    def optimizer(self, hyper: Hyper) -> Any:
        return self.parts.optimizer(hyper) if self.parts.optimizer else super().optimizer(hyper)

    def adopt(self, weights: Any, data: Any, hyper: Hyper) -> Any:
        """Parameters and state that were trained in another envelope, moved into this one."""
        if self.parts.network:
            return weights
        like = jax.eval_shape(lambda *given: self.layers(self.init(*given)[0]), data, hyper, jax.random.key(0))
        return resize(weights[0], like), weights[1]


def terms(function: Code, outputs: Any, targets: Any) -> jax.Array:
    """A user's loss or metric as [B, any]. One that returns a batch's mean is called on each example."""
    values = jnp.asarray(function.function(outputs, targets))
    if not values.ndim:
        values = jax.vmap(lambda output, target: function.function(output[None], target[None]))(outputs, targets)
    return values.reshape(len(outputs), -1).astype(jnp.float32)


def mean_term(name: str, function: Code, outputs: np.ndarray, targets: np.ndarray) -> float:
    """The mean of a user's terms, or a ValueError if the function cannot be taken example by example."""
    try:
        each = np.asarray(jax.jit(lambda *pair: terms(function, *pair))(outputs, targets))
    except (jax.errors.JAXTypeError, jax.errors.JAXIndexError) as error:
        raise ValueError(f"JAX cannot trace the {name} ({type(error).__name__}). Write it with jax.numpy.") from error
    whole = np.asarray(function.function(jnp.asarray(outputs), jnp.asarray(targets)))
    if not whole.ndim and not np.isclose(whole, [each.mean(), each.sum()], rtol=1e-3).any():
        raise ValueError(
            f"The {name} is not a mean or a sum over examples, so it cannot be computed in batches. "
            "Return a value for each example: the squared error, say, in place of its root."
        )
    return float(each.mean())


class Custom:
    """What a user gave a task. The model's and the optimiser's keywords become parameters of the search."""

    def __init__(self, model: Any, optimizer: Any, loss: Any, metric: Any, static: Any) -> None:
        self.model = None if model is None or isinstance(model, str) else model
        self.optimizer = optimizer
        hints = {
            "model": "a linen module, a Flax module's class, or a function that builds one",
            "optimizer": "a function such as optax.adamw, not its result",
            "loss": "a function of (outputs, targets)",
        }
        for (name, hint), given in zip(hints.items(), (self.model, optimizer, loss), strict=True):
            if given is not None and (not callable(given) or hasattr(type(given), "iter_modules")):
                raise ValueError(f"{name} must be {hint}, got {type(given).__name__}.")
        self.loss, self.metric = (Code(one) if callable(one) else None for one in (loss, metric))
        self.names: dict[str, Any] = {}
        for builder in self.optimizer, self.model:
            self.names |= {} if builder is None else keywords(builder)
        self.static = tuple(checks.one_of("name in static", name, self.names) for name in several(static))
        self._measured: dict[Parts, tuple[bool, int]] = {}

    def parts(self, params: Mapping[str, Any]) -> tuple[Parts, Hyper]:
        """The parts for `params`, and the numbers that they take from the lane."""
        if absent := [name for name, default in self.names.items() if default is REQUIRED and name not in params]:
            raise ValueError(
                f"The model or the optimizer needs {', '.join(absent)}. Put it in space, or give it a default."
            )
        model, optimizer = (
            None if one is None else Call.of(one, params, self.static) for one in (self.model, self.optimizer)
        )
        traced = [name for call in (model, optimizer) if call for name in call.traced]
        parts = Parts(OwnNetwork(model) if model else None, optimizer, self.loss, self.metric)
        return parts, {name: params[name] for name in traced}

    def measured(self, trial: Trial, data: Callable[[], Any]) -> Trial:
        """Trace a trial once, to check the user's parts before anything compiles and to learn their size."""
        learner, lane = trial
        assert isinstance(learner, CustomLearner)
        if learner.parts == Parts():
            return trial
        if learner.parts not in self._measured:
            self._measured[learner.parts] = _trace(learner, lane.as_arrays().hyper, data())
        stateful, weights = self._measured[learner.parts]
        parts = dataclasses.replace(
            learner.parts, batch_size=int(lane.batch_size) if stateful else None, weights=weights
        )
        return Trial(dataclasses.replace(learner, parts=parts), lane)


def _trace(learner: CustomLearner, hyper: Hyper, data: Any) -> tuple[bool, int]:
    def step(data: Any, hyper: Hyper) -> Any:
        params, state = learner.init(data, hyper, jax.random.key(0))
        batch = learner.gather(data, hyper, jnp.zeros(2, jnp.int32))
        learner.loss(params, state, batch, hyper, jnp.zeros(2, jnp.uint32))
        learner.metric(params, state, batch, hyper)
        optimizer = learner.optimizer(hyper)
        return optimizer.update(params, optimizer.init(params), params)[0], state

    try:
        params, state = jax.eval_shape(step, data, hyper)
    except TypeError as error:
        calls = learner.parts.network and learner.parts.network.build, learner.parts.optimizer
        traced = [name for call in calls if call for name in call.traced]
        if not traced or "trace" not in str(error).lower():
            raise
        raise ValueError(
            f"The model or the optimizer needs a plain number where it got a traced one ({', '.join(traced)}). "
            "List a parameter that changes shapes or control flow in the task's static=[...]. "
            "For a traced dropout rate, use jaxpso.Dropout."
        ) from error
    return bool(jax.tree.leaves(state)), sum(leaf.size for leaf in jax.tree.leaves(params))
