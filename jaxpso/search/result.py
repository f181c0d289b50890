"""What a search found."""

import dataclasses
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxpso import checks, storage
from jaxpso.report import markup
from jaxpso.report.outlook import LEVEL
from jaxpso.search.budget import EpochBudget
from jaxpso.search.importance import importance
from jaxpso.search.problem import fitness

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxpso.tasks.base import Conclusion

_REASONS = {
    "iterations": "ran all its iterations",
    "stagnation": "stopped when the best value no longer improved",
    "target": "stopped at target_value",
    "timeout": "stopped at its share of timeout",
    "interrupted": "was interrupted",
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
        stop_reason: "iterations", "stagnation", "target", "timeout", "interrupted" or "callback".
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

    @property
    def curves(self) -> pd.DataFrame:
        """The validation score by epoch of each network in the final training. Empty for a function."""
        return self.conclusion.curves if self.conclusion else pd.DataFrame()

    @property
    def confusion(self) -> pd.DataFrame:
        """A classifier's count of test examples by actual class (rows) and predicted class. Otherwise empty."""
        holdout = self.conclusion and self.conclusion.holdout
        return holdout if isinstance(holdout, pd.DataFrame) else pd.DataFrame()

    def importance(self) -> pd.Series:
        """Each varied parameter's share of the differences between trials, largest first."""
        finished = self.trials[self.trials["status"] != "interrupted"]
        params = finished.drop(columns=list(OWN_COLUMNS), errors="ignore")
        return importance(params, fitness(finished["value"].to_numpy(), self.maximize))

    def backtest(self, by: str = "step") -> pd.DataFrame:
        """Rolling-origin errors on the held-out rows, from the model that never trained on them.

        Args:
            by: "step" gives each metric for each step ahead. "origin" lists the forecasts beside the
                actual values, for a sample of the origins if there are over 100,000 forecasts.
        """
        if not (self.conclusion and self._forecasts):
            raise ValueError("Only a forecasting result has a backtest. See scores.")
        holdout = self.conclusion.holdout
        return (holdout.steps if checks.one_of("by", by, ("step", "origin")) == "step" else holdout.forecasts).copy()

    def save(self, path: storage.PathLike) -> None:
        """Save to a folder, for `jaxpso.load`. It may replace an earlier result, but nothing else."""
        storage.save(self, path)

    def plot(self, kind: str | None = None, *, figure: "Figure | None" = None, **options: Any) -> "Figure":
        """Draw a plot, and return its Matplotlib figure.

        Args:
            kind: "forecast", "confusion", "scores", "steps", "curves", "fitness", "importance", "epochs" or
                "paths". None takes the first of those that this result has.
            figure: An empty figure to draw in, such as `plt.figure()`. Its height is set to fit.
            options: For the forecast, `level` and `future` as in `predict`, and the `id` and `target` to show.
        """
        from jaxpso.report import plots

        return plots.plot(self, kind, figure, options)

    def report(self, path: storage.PathLike, *, level: float = LEVEL, future: Any = None) -> None:
        """Write one HTML page that opens offline. It may replace an earlier report, but nothing else.

        `level` and `future` are as in `predict`.
        """
        from jaxpso.report import page

        page.write(self, path, level=level, future=future)

    def summary(self) -> str:
        """The search, the scores and the verdict, as text."""
        lines = [self._search_line, f"Best parameters: {', '.join(self._settings)}", self._value_line]
        if self.conclusion:
            table = self.scores.to_string(float_format="{:.5g}".format)
            lines += ["", self._scores_title, table, "", self.verdict(), *self.conclusion.remarks]
        return "\n".join([*lines, *self._omissions])

    def verdict(self) -> str:
        """Whether the tuned model beat the baselines, in a sentence."""
        if not self.conclusion:
            raise ValueError("A function has no baselines to beat. See best_value.")
        scores, lead = self.scores[self.metric], self._leads
        rival = str(lead.idxmin())
        figures = f"{self.metric} {scores[rival]:.5g}, against the tuned model's {scores['tuned']:.5g}"
        if lead[rival] < 0:
            names = [_BASELINES[name] for name in lead[lead < 0].sort_values().index]
            winners = ", ".join([*names[:-2], " and ".join(names[-2:])])
            return f"The tuned model lost to {winners}: the best had {figures}."
        if lead[rival] == 0:
            return f"The tuned model tied with {_BASELINES[rival]}, and no baseline beat it."
        return f"The tuned model beat every baseline. The nearest was {_BASELINES[rival]}: {figures}."

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return markup.render("cell.html", result=self)

    # What follows is shared by the summary, a notebook's cell and the report.

    @property
    def _forecasts(self) -> bool:
        return hasattr(self.model, "horizon")

    @property
    def _leads(self) -> pd.Series:
        """By how much the tuned model beat each baseline."""
        scores = self.scores[self.metric].dropna()
        return (scores.drop("tuned") - scores["tuned"]) * (-1 if self.maximize else 1)

    @property
    def _search_line(self) -> str:
        return f"The search {_REASONS[self.stop_reason]}: {len(self.trials):,} trials, {self.elapsed:.1f} s in all."

    @property
    def _value_line(self) -> str:
        return f"Best {'validation ' * bool(self.conclusion)}{self.metric}: {self.best_value:.6g}"

    @property
    def _settings(self) -> list[str]:
        params = self.best_params.items() if isinstance(self.best_params, dict) else [("x", self.best_params)]
        return [f"{name}={markup.parameter(value)}" for name, value in params]

    @property
    def _scores_title(self) -> str:
        if self.conclusion and self.conclusion.tested:
            return "Scores on the test rows:"
        return "There are no test rows. Scores on the validation rows, which flatter:"

    @property
    def _omissions(self) -> list[str]:
        return [note for note in self.notes if note.startswith("Left out")]
