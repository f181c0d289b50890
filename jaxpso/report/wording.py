"""A result in words, as the summary, a notebook's cell and the report all give it."""

import dataclasses
from typing import TYPE_CHECKING

import pandas as pd

from jaxpso.report import markup

if TYPE_CHECKING:
    from jaxpso.search.result import Result

REASONS = {
    "iterations": "ran all its iterations",
    "stagnation": "stopped when the best value no longer improved",
    "target": "stopped at target_value",
    "timeout": "stopped at its share of timeout",
    "interrupted": "was interrupted",
    "callback": "was stopped by a callback",
}
BASELINES = {"untuned": "the untuned network", "last value": "repeating the last value"}
BASELINES |= {"seasonal naive": "the seasonal naive forecast", "linear": "the linear model"}
BASELINES |= {"mean": "predicting the mean", "commonest class": "predicting the commonest class"}


@dataclasses.dataclass(frozen=True)
class Wording:
    result: "Result"

    def summary(self) -> str:
        lines = [self.search_line, f"Best parameters: {', '.join(self.settings)}", self.value_line]
        if self.result.conclusion:
            table = self.result.scores.to_string(float_format="{:.5g}".format)
            lines += ["", self.scores_title, table, "", self.verdict(), *self.result.conclusion.remarks]
        return "\n".join([*lines, *self.omissions])

    def verdict(self) -> str:
        scores, lead = self.result.scores[self.result.metric], self.leads
        rival = str(lead.idxmin())
        figures = f"{self.result.metric} {scores[rival]:.5g}, against the tuned model's {scores['tuned']:.5g}"
        if lead[rival] < 0:
            names = [BASELINES[name] for name in lead[lead < 0].sort_values().index]
            winners = ", ".join([*names[:-2], " and ".join(names[-2:])])
            return f"The tuned model lost to {winners}: the best had {figures}."
        if lead[rival] == 0:
            return f"The tuned model tied with {BASELINES[rival]}, and no baseline beat it."
        return f"The tuned model beat every baseline. The nearest was {BASELINES[rival]}: {figures}."

    @property
    def leads(self) -> pd.Series:
        """By how much the tuned model beat each baseline."""
        scores = self.result.scores[self.result.metric].dropna()
        return (scores.drop("tuned") - scores["tuned"]) * (-1 if self.result.maximize else 1)

    @property
    def search_line(self) -> str:
        result = self.result
        counts = f"{len(result.trials):,} trials, {result.elapsed:.1f} s in all"
        return f"The search {REASONS[result.stop_reason]}: {counts}."

    @property
    def value_line(self) -> str:
        return f"Best {'validation ' * bool(self.result.conclusion)}{self.result.metric}: {self.result.best_value:.6g}"

    @property
    def settings(self) -> list[str]:
        params = (
            self.result.best_params.items()
            if isinstance(self.result.best_params, dict)
            else [("x", self.result.best_params)]
        )
        return [f"{name}={markup.parameter(value)}" for name, value in params]

    @property
    def scores_title(self) -> str:
        if self.result.conclusion and self.result.conclusion.tested:
            return "Scores on the test rows:"
        return "There are no test rows. Scores on the validation rows, which flatter:"

    @property
    def omissions(self) -> list[str]:
        return [note for note in self.result.notes if note.startswith("Left out")]
