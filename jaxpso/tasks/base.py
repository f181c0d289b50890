"""What the search needs from a task."""

import abc
import dataclasses
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import numpy as np
import pandas as pd

from jaxpso import checks, hashing
from jaxpso.models.own import REQUIRED, is_traced
from jaxpso.space import Choice, Float, Int
from jaxpso.tasks.custom import Custom, Parts, mean_term
from jaxpso.training import Outcome, Runner, Trial
from jaxpso.training.learner import Hyper

Params = dict[str, Any]
Defaults = dict[str, tuple[Any, Any]]  # each name's range in the search, and its value in the untuned model

MAX_EPOCHS = 100_000
AUTO_EPOCHS = 24  # "the end", when the search chooses its own epochs
FINAL_EPOCHS, FINAL_PATIENCE = 100, 5
NO_WINNER = "The network diverged in its final training. Lower learning_rate."
UNFINISHED = "Training on every row did not finish, so the networks know only the training rows."

CONVOLUTION: Defaults = {
    "filters": (Int(16, 128), 64),
    "kernel_size": (Int(2, 8), 3),
    "dropout": (Float(0.0, 0.5), 0.1),
}
_NUMBERS: dict[str, Callable[[str, Any], Any]] = {
    "learning_rate": lambda name, value: checks.number(name, value, 0),
    "weight_decay": lambda name, value: checks.number(name, value, 0),
    "dropout": lambda name, value: checks.number(name, value, 0, 0.99),
    "batch_size": lambda name, value: checks.whole(name, value, 1, 2**24),
    "filters": lambda name, value: checks.whole(name, value, 1, 4096),
    "units": lambda name, value: checks.whole(name, value, 1, 16_384),
    "layers": lambda name, value: checks.whole(name, value, 1, 32),
    "kernel_size": lambda name, value: checks.whole(name, value, 1, 256),
    "blocks": lambda name, value: checks.whole(name, value, 1, 2),
}


class Seeds(NamedTuple):
    """A trial's seeds: see `Lane`."""

    seed: Any
    order: Any

    @classmethod
    def of(cls, *path: int) -> "Seeds":
        return cls(hashing.derive(*path), hashing.derive(*path))


@dataclasses.dataclass(frozen=True)
class Conclusion:
    """What a task makes of the search's best parameters.

    Attributes:
        model: The model to use, which has learned from every row.
        scores: Errors on the test rows, or on the validation rows if there are none.
        tested: Whether there were test rows.
        remarks: Sentences on how the model was put together.
        holdout: What was scored: a forecast's backtest, or a classifier's confusion matrix.
        curves: The validation score by epoch of each network in the final training.
    """

    model: Any
    scores: pd.DataFrame
    tested: bool
    remarks: tuple[str, ...] = ()
    holdout: Any = None
    curves: pd.DataFrame = dataclasses.field(default_factory=pd.DataFrame)


class Task(abc.ABC):
    """A learning problem whose parameters can be searched.

    Attributes:
        space: The default search space.
        untuned: The parameters of the untuned model, which also fill in whatever a configuration omits.
        metric: The name of the score that is searched on.
        maximize: Whether a higher score is better.
        notes: What was understood and repaired in the data.
        limited: Whether `within_limits` may change parameters.
        epoch_rule: "auto" or "volatility" if the search is to choose the epochs, and else None.
    """

    METRICS: ClassVar[tuple[str, ...]] = ("mae", "mse", "rmse")
    notes: tuple[str, ...] = ()
    limited = False

    def __init__(
        self,
        custom: Custom,
        *,
        metric: Any,
        maximize: bool | None,
        epochs: int | str,
        patience: int | None,
        final_epochs: int | None,
    ) -> None:
        self.custom, self._direction_given = custom, maximize is not None
        self.epoch_rule = checks.one_of("epochs", epochs, ("auto", "volatility")) if isinstance(epochs, str) else None
        self.epochs = AUTO_EPOCHS if self.epoch_rule else checks.whole("epochs", epochs, 1, MAX_EPOCHS)
        self.patience = 0 if patience is None else checks.whole("patience", patience, 1, MAX_EPOCHS)
        self.final_epochs = None if final_epochs is None else checks.whole("final_epochs", final_epochs, 1, MAX_EPOCHS)
        if custom.metric:
            name = getattr(metric, "__name__", "")
            self.metric, self.maximize = name.lower() if name.isidentifier() else "metric", bool(maximize)
        else:
            self.metric = checks.one_of("metric", self.METRICS[0] if metric is None else metric, self.METRICS)
            self.maximize = self.metric == "accuracy"
            if maximize and not self.maximize:
                raise ValueError(f"A lower {self.metric} is better. maximize is for a metric of your own.")

    def check_functions(self, outputs: np.ndarray, targets: np.ndarray, perfect: np.ndarray | None = None) -> None:
        """Try a user's loss and metric on made-up values, and learn which way the metric points."""
        if self.custom.loss:
            mean_term("loss", self.custom.loss, outputs, targets)
        if self.custom.metric:
            poor = np.mean([mean_term("metric", self.custom.metric, outputs * size, targets) for size in (1, 1000)])
            if not self._direction_given:
                self.maximize = mean_term(
                    "metric", self.custom.metric, targets if perfect is None else perfect, targets
                ) > float(poor)

    def training_defaults(self, *, decay: bool = True) -> Defaults:
        """The names that any network's training has."""
        names: Defaults = {"learning_rate": (Float(1e-4, 1e-2, log=True), 1e-3)}
        if self.custom.optimizer is None:
            names["weight_decay"] = (Float(1e-6, 1e-2, log=True) if decay else 0.0, 0.0)
        elif "learning_rate" not in self.custom.names:
            names = {}
        return names | {"batch_size": (Choice([16, 32, 64, 128]), 32)}

    def set_defaults(self, own: Defaults, *, decay: bool = True) -> None:
        """Set the space and the untuned model: the training's names, and the task's `own`."""
        names = self.training_defaults(decay=decay) | own
        self.space: Params = {name: pair[0] for name, pair in names.items()}
        self.untuned: Params = {name: pair[1] for name, pair in names.items()}

    @property
    def names(self) -> list[str]:
        """Every parameter that may be set."""
        return list(self.untuned | self.custom.names)

    @property
    def static(self) -> tuple[str, ...]:
        """The numbers that cannot be traced."""
        return self.custom.static

    @property
    def final_patience(self) -> int:
        """The fewest epochs without gain that end a final training."""
        return FINAL_PATIENCE

    @property
    def costly(self) -> tuple[str, ...]:
        """The options to lower for a shorter search."""
        return ("epochs",)

    @property
    def start(self) -> list[Params]:
        """Parameters that are known to be good. The first particles take as much of them as the space holds."""
        return []

    def complete(self, params: Mapping[str, Any]) -> Params:
        """Check `params`, and fill in the names that it leaves out."""
        if not isinstance(params, Mapping):
            raise ValueError(f"Parameters must be a dict such as {self.untuned}, got {params!r}.")
        given = {checks.one_of("parameter", name, self.names): _plain(value) for name, value in params.items()}
        return {name: self.check(name, value) for name, value in (self.untuned | given).items()}

    def within_limits(self, params: Params, free: Collection[str]) -> Params:
        """The nearest complete parameters that the search may try, changed only in `free` names."""
        return params

    def check(self, name: str, value: Any) -> Any:
        """One parameter as it will be used, or a ValueError. A user's own may be anything."""
        return _NUMBERS[name](name, value) if name in self.untuned else value

    def check_epochs_known(self) -> None:
        if self.epoch_rule:
            raise ValueError(f"Only optimize can choose the epochs. Give the task a number, not {self.epoch_rule!r}.")

    def baseline(self, winner: Params) -> Params:
        """The untuned model's parameters. Where a user's model has no default, it borrows the winner's."""
        own = self.custom.names
        defaults = {name: winner[name] if own[name] is REQUIRED else own[name] for name in winner if name in own}
        return defaults | self.untuned

    def hyper(self, params: Params) -> tuple[Parts, Hyper]:
        """A trial's static parts, and the numbers for its lane."""
        parts, own = self.custom.parts(params)
        shared = {name: params[name] for name in self.untuned if name != "batch_size" and is_traced(params[name])}
        return parts, shared | own

    def in_units(self, score: Any, unit: float) -> Any:
        """The metric in the data's units, from the trainer's score on values divided by `unit`."""
        if self.custom.metric or self.metric not in Task.METRICS:
            return -score if self.maximize else score
        return score**0.5 * unit if self.metric == "rmse" else score * unit ** (1 + (self.metric == "mse"))

    def in_full(self, trial: Trial) -> Trial:
        """A trial as the finalists are trained: for many epochs, with early stopping."""
        epochs, patience = self.final_epochs or FINAL_EPOCHS, max(self.patience, self.final_patience)
        return trial._replace(lane=trial.lane._replace(epochs=epochs, patience=patience))

    def curves(self, outcomes: Mapping[str, Outcome]) -> pd.DataFrame:
        """The learning curves of named trials whose states were kept."""
        curves = pd.DataFrame({name: self.value(o.state.record.curve) for name, o in outcomes.items() if o.state})
        curves.index = pd.RangeIndex(1, len(curves) + 1, name="epoch")
        return curves.where(np.isfinite(curves)).dropna(how="all")

    @abc.abstractmethod
    def data(self) -> Any:
        """The arrays that the trials gather from."""

    @abc.abstractmethod
    def trials(self, params: Params, seeds: Seeds, *, bounded: bool = False) -> list[Trial]:
        """One trial for each fold. A search asks for `bounded` ones, whose epochs may be a sample of the rows.

        Numbers in `params` may be traced, and then only the lanes are of use.
        """

    @abc.abstractmethod
    def value(self, score: Any) -> Any:
        """The trainer's score in the metric's own terms."""

    @abc.abstractmethod
    def conclude(
        self, runner: Runner, ranked: Sequence[Params], baseline: Params | None, seed: int, *, eligible: bool = False
    ) -> Conclusion:
        """Train the best parameters in full and score them beside any `baseline`. `ranked` has the winner first.

        An `eligible` baseline lies within what the user asked for, and so may join an ensemble.
        """


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic | np.ndarray | jax.Array) and not value.ndim else value
