"""What the search loop minimises."""

import abc
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from jaxpso.pso import PSO
from jaxpso.search.budget import EpochBudget
from jaxpso.space import Space

if TYPE_CHECKING:
    from jaxpso.tasks.base import Conclusion


class Scores(NamedTuple):
    """How some positions fared."""

    value: np.ndarray  # in the problem's own terms; not finite where there is none
    status: np.ndarray  # "ok", "diverged", "pruned" or "interrupted"
    epochs: np.ndarray | None = None

    @classmethod
    def stack(cls, several: Sequence["Scores"]) -> "Scores":
        value, status, epochs = zip(*several, strict=True)
        return cls(np.stack(value), np.stack(status), None if epochs[0] is None else np.stack(epochs))


def fitness(value: Any, maximize: bool) -> np.ndarray:
    """Values with the lowest best, and the worst for those that are not finite."""
    return np.where(np.isfinite(value), np.negative(value) if maximize else value, np.inf)


class Problem(abc.ABC):
    """A function or a task, over a space.

    Attributes:
        pso: The swarm that suits it.
        metric: The name of the value.
        maximize: Whether a higher value is better.
        notes: What was understood and repaired in the data.
    """

    space: Space
    pso: PSO = PSO.for_functions()
    metric: str = "value"
    maximize: bool = False
    notes: tuple[str, ...] = ()
    epoch_budget: EpochBudget | None = None

    def start(self) -> list[Any]:
        """Parameters that are known to be good, for the first particles."""
        return []

    def notice(self, iterations: int) -> str | None:
        """A sentence on how long so many iterations will take, if that is long."""
        return None

    def prepare(self) -> None:  # noqa: B027
        """Do whatever must come before the first iteration."""

    def params(self, position: np.ndarray) -> Any:
        """The parameters at a position, as they are used."""
        return self.space.params(position)

    def fitness(self, value: Any) -> np.ndarray:
        return fitness(value, self.maximize)

    @abc.abstractmethod
    def columns(self, positions: np.ndarray) -> dict[str, Any]:
        """The scalar parameters at each of `positions`, by name."""

    @abc.abstractmethod
    def score(self, positions: np.ndarray, iteration: int) -> Scores:
        """Evaluate an iteration's positions [P, D], each with seeds of its own."""

    @abc.abstractmethod
    def rescore(self, positions: np.ndarray, round: int) -> np.ndarray:
        """Mean values over several seeds that no iteration and no other `round` uses."""

    @abc.abstractmethod
    def settings(self) -> dict[str, str]:
        """The data, options and code that decide the scores, as a fingerprint."""

    def stop_when(self, halt: Callable[[], bool]) -> None:  # noqa: B027
        """Cut short any scoring from the time that `halt` returns True."""

    @abc.abstractmethod
    def reload(self, path: Any) -> Any:
        """The result of this problem that was saved at `path`."""

    def conclude(self, ranked: np.ndarray) -> "Conclusion | None":
        """Make the final model, if there is one, from positions with the best first."""
        return None
