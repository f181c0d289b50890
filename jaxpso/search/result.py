"""What a search found."""

import dataclasses
from typing import TYPE_CHECKING, Any

import pandas as pd

from jaxpso import checks, storage
from jaxpso.report import markup
from jaxpso.report.outlook import LEVEL, forecasts
from jaxpso.report.wording import Wording
from jaxpso.search.budget import EpochBudget
from jaxpso.search.importance import importance
from jaxpso.search.problem import fitness

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from jaxpso.tasks.base import Conclusion

# The columns of trials. A parameter with one of these names gains a "_".
OWN_COLUMNS = ("iteration", "particle", "value", "status", "epochs")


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
        if not (self.conclusion and forecasts(self)):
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
        return Wording(self).summary()

    def verdict(self) -> str:
        """Whether the tuned model beat the baselines, in a sentence."""
        if not self.conclusion:
            raise ValueError("A function has no baselines to beat. See best_value.")
        return Wording(self).verdict()

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return markup.render("cell.html", result=self, words=Wording(self))
