"""What the search needs from a task."""

import abc
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import pandas as pd

from jaxpso import checks, hashing
from jaxpso.training import Runner, Trial

Params = dict[str, Any]
MAX_EPOCHS = 100_000
FINAL_PATIENCE = 5

_NUMBERS: dict[str, Callable[[str, Any], Any]] = {
    "learning_rate": lambda name, value: checks.number(name, value, 0),
    "weight_decay": lambda name, value: checks.number(name, value, 0),
    "dropout": lambda name, value: checks.number(name, value, 0, 0.99),
    "batch_size": lambda name, value: checks.whole(name, value, 1, 2**24),
    "filters": lambda name, value: checks.whole(name, value, 1, 4096),
    "kernel_size": lambda name, value: checks.whole(name, value, 1, 256),
    "blocks": lambda name, value: checks.whole(name, value, 1, 2),
}


def check_number(name: str, value: Any) -> Any:
    """Check one of the numbers that all the networks share."""
    return _NUMBERS[name](name, value)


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
        holdout: The task's own record of the forecasts or labels that were scored.
    """

    model: Any
    scores: pd.DataFrame
    tested: bool
    remarks: tuple[str, ...] = ()
    holdout: Any = None


class Task(abc.ABC):
    """A learning problem whose parameters can be searched.

    Attributes:
        space: The default search space.
        untuned: The parameters of the untuned model, which also fill in whatever a configuration omits.
        metric: The name of the score that is searched on.
        maximize: Whether a higher score is better.
        notes: What was understood and repaired in the data.
    """

    space: Params
    untuned: Params
    metric: str
    maximize: bool = False
    notes: tuple[str, ...] = ()

    def __init__(self, *, epochs: int, patience: int | None, final_epochs: int) -> None:
        self.epochs = checks.whole("epochs", epochs, 1, MAX_EPOCHS)
        self.patience = 0 if patience is None else checks.whole("patience", patience, 1, MAX_EPOCHS)
        self.final_epochs = checks.whole("final_epochs", final_epochs, 1, MAX_EPOCHS)

    def complete(self, params: Mapping[str, Any]) -> Params:
        """Check `params`, and fill in the names that it leaves out."""
        if not isinstance(params, Mapping):
            raise ValueError(f"Parameters must be a dict such as {self.untuned}, got {params!r}.")
        for name in params:
            checks.one_of("parameter", name, self.untuned)
        return self.check({**self.untuned, **params})

    def in_full(self, trial: Trial) -> Trial:
        """A trial as the finalists are trained: for many epochs, with early stopping."""
        lane = trial.lane._replace(epochs=self.final_epochs, patience=max(self.patience, FINAL_PATIENCE))
        return trial._replace(lane=lane)

    @abc.abstractmethod
    def check(self, params: Params) -> Params:
        """The parameters as they will be used, or a ValueError."""

    @abc.abstractmethod
    def data(self) -> Any:
        """The arrays that the trials gather from."""

    @abc.abstractmethod
    def trials(self, params: Params, seeds: Seeds, *, bounded: bool = False) -> list[Trial]:
        """One trial for each fold. A search asks for `bounded` ones, whose epochs may be a sample of the rows."""

    @abc.abstractmethod
    def value(self, score: Any) -> Any:
        """The trainer's score in the metric's own terms."""

    @abc.abstractmethod
    def conclude(self, runner: Runner, ranked: Sequence[Params], seed: int) -> Conclusion:
        """Train the best parameters in full and score them. `ranked` has the winner first."""
