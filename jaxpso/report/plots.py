"""Which plots a result has, by name."""

import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from jaxpso import checks
from jaxpso.report import errors, forecast, swarm
from jaxpso.report.canvas import NARROW, WIDE, Figure, Plot
from jaxpso.report.outlook import forecasts, outlook

if TYPE_CHECKING:
    from jaxpso.search.result import Result


class Kind(NamedTuple):
    """A plot. `draw` takes a figure and the result, or for the forecast its outlook."""

    title: str
    draw: Callable[[Figure, Any], None]
    width: float = NARROW


KINDS = {
    "forecast": Kind("The forecast", forecast.draw, WIDE),
    "confusion": Kind("Confusion matrix", errors.confusion),
    "scores": Kind("Beside the baselines", errors.scores),
    "steps": Kind("Error by step", errors.steps),
    "curves": Kind("Learning curves", errors.curves),
    "fitness": Kind("Best and mean by iteration", swarm.fitness),
    "importance": Kind("Which parameters mattered", swarm.importance),
    "epochs": Kind("How few epochs rank the particles", swarm.epochs),
    "paths": Kind("The particles' paths", swarm.paths, WIDE),
}


def available(result: "Result") -> list[str]:
    """The kinds that this result has the data for, the most telling first."""
    varied = len(result.importance()) > 0
    has = {
        "forecast": forecasts(result),
        "confusion": not result.confusion.empty,
        "scores": not result.scores.empty,
        "steps": forecasts(result) and result.model.horizon > 1,
        "curves": result.curves.notna().any(axis=None),
        "importance": varied,
        "epochs": result.epoch_budget is not None,
        "paths": varied,
    }
    return [kind for kind in KINDS if has.get(kind, True)]


def plot(result: "Result", kind: str | None, figure: Figure | None, options: dict[str, Any]) -> Figure:
    kinds = available(result)
    kind = kinds[0] if kind is None else checks.one_of("plot", kind, KINDS)
    if kind not in kinds:
        raise ValueError(f"This result has nothing to draw in a {kind!r} plot. Choose from: {', '.join(kinds)}.")
    if options and kind != "forecast":
        raise ValueError(f"Only the 'forecast' plot takes options. Leave out {', '.join(options)}.")
    for name in options:
        checks.one_of("option", name, list(inspect.signature(outlook).parameters)[1:])
    if not isinstance(figure, Figure | None):
        raise ValueError(f"figure must be an empty Matplotlib figure, such as plt.figure(), got {figure!r}.")
    figure = figure or Plot(KINDS[kind].width)
    KINDS[kind].draw(figure, outlook(result, **options) if kind == "forecast" else result)
    return figure
