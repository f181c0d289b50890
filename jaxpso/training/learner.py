"""What a task hands to the trainer: a static learner and a lane of traced numbers."""

import abc
import dataclasses
from typing import Any, NamedTuple, Self

import jax
import numpy as np
import optax

Hyper = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Learner(abc.ABC):
    """The static half of a trial. Equal learners share compiled programs.

    Its methods see one particle; the trainer maps them over a tile. `data` is any pytree of arrays,
    shared by all particles, and B is a number of examples.

    Attributes:
        sizes: The envelope. A learner that differs only in having larger sizes must give the same results.
    """

    sizes: tuple[int, ...]

    @property
    def averaged(self) -> bool:
        """Whether to score and keep a running mean of the weights over about an epoch."""
        return False

    @property
    def whole_batch(self) -> int | None:
        """A static batch size, for a model whose examples interact, as under batch normalisation."""
        return None

    @abc.abstractmethod
    def cost(self) -> tuple[float, float]:
        """Multiply-adds in one example's forward pass, and the number of weights. Rough figures do."""

    def activations(self) -> float:
        """The numbers that one example's forward pass holds. A rough figure does."""
        return self.cost()[0] / 4

    @abc.abstractmethod
    def init(self, data: Any, hyper: Hyper, key: jax.Array) -> tuple[Any, Any]:
        """First parameters, and first state other than parameters."""

    @abc.abstractmethod
    def gather(self, data: Any, hyper: Hyper, examples: jax.Array) -> Any:
        """The batch that holds the examples with these indices [B]."""

    @abc.abstractmethod
    def loss(
        self, params: Any, state: Any, batch: Any, hyper: Hyper, noise: jax.Array | None
    ) -> tuple[jax.Array, jax.Array, Any]:
        """Each example's summed loss [B], the number of terms in it [B], and the next state.

        `noise` [B] is a random word for each example; None turns dropout off.
        """

    @abc.abstractmethod
    def metric(self, params: Any, state: Any, batch: Any, hyper: Hyper) -> tuple[jax.Array, jax.Array]:
        """Each example's summed error [B] and the number of terms in it [B]. Lower is better."""

    def layers(self, params: Any) -> Any:
        """The parameters by layer, where `init` packs them otherwise."""
        return params

    def optimizer(self, hyper: Hyper) -> optax.GradientTransformation:
        """Adam with L2 weight decay."""
        return optax.chain(optax.add_decayed_weights(hyper["weight_decay"]), optax.adam(hyper["learning_rate"]))

    def with_sizes(self, sizes: Any) -> Self:
        return dataclasses.replace(self, sizes=tuple(int(size) for size in sizes))


class Lane(NamedTuple):
    """The traced half of a trial. In a tile, every leaf gains a leading axis."""

    hyper: Hyper
    seed: Any  # for the first weights and dropout
    order: Any  # the seed of the examples' order, which trials may share to steady their comparison
    batch_size: Any
    train_start: Any  # training examples are train_start .. train_start + train_count - 1
    train_count: Any
    epoch_size: Any  # examples in an epoch, drawn afresh each time if fewer than train_count
    valid_start: Any
    valid_count: Any
    epochs: Any
    patience: Any  # 0 trains for every epoch and scores only the last

    def as_arrays(self) -> "Lane":
        """The lane with 32-bit leaves, so that Python's ints and floats never cause a compilation."""
        numbers = jax.tree.map(_narrow, self._replace(seed=None, order=None))
        return numbers._replace(seed=_narrow(self.seed, np.uint32), order=_narrow(self.order, np.uint32))


def _narrow(value: Any, dtype: Any = None) -> Any:
    value = value if isinstance(value, jax.Array) else np.asarray(value)
    return value.astype(dtype or {"b": bool, "f": np.float32}.get(value.dtype.kind, np.int32))


class Trial(NamedTuple):
    """One network to train: its learner at the tightest sizes that hold it, and its lane."""

    learner: Learner
    lane: Lane
