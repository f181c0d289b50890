"""What a search found."""

import dataclasses
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from jaxpso import checks, storage
from jaxpso.search.budget import EpochBudget
from jaxpso.search.importance import importance

if TYPE_CHECKING:
    from jaxpso.tasks.base import Conclusion

_REASONS = {
    "iterations": "ran all its iterations",
    "stagnation": "stopped when the best value no longer improved",
    "target": "stopped at target_value",
    "timeout": "stopped at its share of timeout",
    "callback": "was stopped by a callback",
}
# The columns of trials. A parameter with one of these names gains a "_".
OWN_COLUMNS = ("iteration", "particle", "value", "status", "epochs")
_BASELINES = {"untuned": "the untuned network", "last value": "repeating the last value"}
_BASELINES |= {"seasonal naive": "the seasonal naive forecast", "linear": "the linear model"}
_BASELINES |= {"mean": "predicting the mean", "commonest class": "predicting the commonest class"}


@dataclasses.dataclass(frozen=True, repr=False, eq=False)
class Result:
    """The best parameters, every trial, and for a task its tested model. Printing it gives a summary.

    Attributes:
        best_params: The winner's parameters, as plain Python values.
        best_value: The winner's validation score in the data's units, on seeds that did not choose it.
        metric: The name of that score.
        maximize: Whether a higher score is better.
        trials: A row for each evaluation: iteration, particle, each parameter, value and status.
        stop_reason: "iterations", "stagnation", "target", "timeout" or "callback".
        elapsed: Seconds that the call took.
        notes: What was understood and repaired in the data.
        epoch_budget: How the epochs were chosen, if the task left that to the search.
    """

    best_params: Any
    best_value: float
    metric: str
    maximize: bool
    trials: pd.DataFrame
    stop_reason: str
    elapsed: float
    notes: tuple[str, ...]
    epoch_budget: EpochBudget | None
    conclusion: "Conclusion | None"

    @property
    def model(self) -> Any:
        """The model to predict with, which has learned from every row. None for a function."""
        return self.conclusion and self.conclusion.model

    @property
    def scores(self) -> pd.DataFrame:
        """Test errors: a row for "tuned" and one for each baseline. Empty for a function."""
        return self.conclusion.scores if self.conclusion else pd.DataFrame()

    def importance(self) -> pd.Series:
        """Each varied parameter's share of the differences between trials, largest first."""
        finished = self.trials[self.trials["status"] != "interrupted"]
        value = finished["value"].to_numpy()
        fitness = np.where(np.isfinite(value), -value if self.maximize else value, np.inf)
        return importance(finished.drop(columns=list(OWN_COLUMNS), errors="ignore"), fitness)

    def backtest(self, by: str = "step") -> pd.DataFrame:
        """Rolling-origin errors on the held-out rows, from the model that never trained on them.

        Args:
            by: "step" gives each metric for each step ahead. "origin" lists the forecasts beside the
                actual values, for a sample of the origins if there are over 100,000 forecasts.
        """
        if not self.conclusion or self.conclusion.holdout is None:
            raise ValueError("Only a forecasting result has a backtest. See scores.")
        holdout = self.conclusion.holdout
        return (holdout.steps if checks.one_of("by", by, ("step", "origin")) == "step" else holdout.forecasts).copy()

    def save(self, path: storage.PathLike) -> None:
        """Save to a folder, for `jaxpso.load`. It may replace an earlier result, but nothing else."""
        storage.save(self, path)

    def summary(self) -> str:
        """The search, the scores and the verdict, as text."""
        params = self.best_params.items() if isinstance(self.best_params, dict) else [("x", self.best_params)]
        shown = ", ".join(
            f"{name}={value:.3g}" if isinstance(value, float) else f"{name}={value}" for name, value in params
        )
        lines = [
            f"The search {_REASONS[self.stop_reason]}: {len(self.trials):,} trials, {self.elapsed:.1f} s in all.",
            f"Best parameters: {shown}",
            f"Best {'validation ' * bool(self.conclusion)}{self.metric}: {self.best_value:.6g}",
        ]
        if self.conclusion:
            title = (
                "Scores on the test rows:"
                if self.conclusion.tested
                else "There are no test rows. Scores on the validation rows, which flatter:"
            )
            table = self.scores.to_string(float_format="{:.5g}".format)
            lines += ["", title, table, "", self.verdict(), *self.conclusion.remarks]
        return "\n".join([*lines, *(note for note in self.notes if note.startswith("Left out"))])

    def verdict(self) -> str:
        """Whether the tuned model beat the baselines, in a sentence."""
        if not self.conclusion:
            raise ValueError("A function has no baselines to beat. See best_value.")
        scores = self.scores[self.metric].dropna()
        lead = (scores.drop("tuned") - scores["tuned"]) * (-1 if self.maximize else 1)
        rival = str(lead.idxmin())
        figures = f"{self.metric} {scores[rival]:.5g} against {scores['tuned']:.5g}"
        if lead[rival] < 0:
            names = [_BASELINES[name] for name in lead[lead < 0].sort_values().index]
            winners = ", ".join([*names[:-2], " and ".join(names[-2:])])
            return f"The tuned model lost to {winners}: the best had {figures}."
        if lead[rival] == 0:
            return f"The tuned model tied with {_BASELINES[rival]}, and no baseline beat it."
        return f"The tuned model beat every baseline. The nearest was {_BASELINES[rival]}: {figures}."

    def __repr__(self) -> str:
        return self.summary()
