"""A forecasting result as the lines of its plot: what happened, what was forecast for it, and what comes next."""

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from jaxpso import checks

if TYPE_CHECKING:
    from jaxpso.search.result import Result

LEVEL = 90
MOST_TRACKS = 6
HORIZONS, LEAST_STEPS = 6, 60  # of the past that is shown


class Track(NamedTuple):
    """One target of one series. Everything is indexed by time."""

    name: str
    actual: pd.Series
    held_out: list[pd.Series]  # forecasts that do not overlap, oldest first
    ahead: pd.DataFrame | None  # forecast, lower and upper


class Outlook(NamedTuple):
    """The first few tracks, and the whole forecast or else the `obstacle` to making it."""

    tracks: list[Track]
    total: int
    forecast: pd.DataFrame | None
    obstacle: str | None
    level: float
    tested: bool


def forecasts(result: "Result") -> bool:
    """Whether the result's model is a forecaster."""
    return hasattr(result.model, "horizon")


def outlook(
    result: "Result", *, level: float = LEVEL, future: Any = None, id: Any = None, target: Any = None
) -> Outlook:
    from jaxpso.tasks.forecasting.intervals import check_level

    model, level = result.model, check_level(level)
    ids, targets = _chosen("id", id, list(model.history)), _chosen("target", target, list(model.schema.targets))
    try:
        forecast, obstacle = model.predict(future=future, level=level), None
    except ValueError as error:  # it lacks the known covariates, or the code of a user's own model
        if future is not None:
            raise
        forecast, obstacle = None, str(error)
    listed, tracks = result.backtest("origin"), []
    for one, name in itertools.islice(itertools.product(ids, targets), MOST_TRACKS):
        rows, ahead = listed[listed["target"] == name], forecast
        if ahead is not None and len(model.schema.targets) > 1:
            ahead = ahead[name]
        if one is not None:
            rows, ahead = rows[rows["id"] == one], None if ahead is None else ahead.xs(one, level=0)
        title = name if one is None else f"{one}: {name}"
        tracks.append(Track(title, *_past(model.history[one][name], rows, model.horizon), ahead))
    assert result.conclusion
    return Outlook(tracks, len(ids) * len(targets), forecast, obstacle, level, result.conclusion.tested)


def _chosen(kind: str, given: Any, known: list[Any]) -> list[Any]:
    if given is None:
        return known
    wanted = list(given) if pd.api.types.is_list_like(given) else [given]
    checks.whole(f"The number of {kind}s", len(wanted), 1, MOST_TRACKS)
    return [one if one in known else checks.one_of(kind, one, known) for one in wanted]


def _past(latest: pd.Series, rows: pd.DataFrame, horizon: int) -> tuple[pd.Series, list[pd.Series]]:
    """The last few horizons of actual values, and the held-out forecasts of them."""
    times = latest.index
    first = times[-1] - (times[-1] - times[0]) / max(len(times) - 1, 1) * max(HORIZONS * horizon, LEAST_STEPS)
    rows = rows[rows["time"] >= first]
    actual = pd.concat([latest[times >= first], rows.set_index("time")["actual"]] if len(rows) else [latest])
    held_out: list[pd.Series] = []
    spans = rows[rows["origin"] >= first].groupby("origin")["time"].agg(["min", "max"])
    # The origins nearest the end forecast only a step or two, so the chain starts from the first to reach it.
    for origin, _, end in spans.sort_values(["max", "min"], ascending=[False, True]).itertuples():
        if not held_out or end < held_out[0].index[0]:
            held_out.insert(0, rows[rows["origin"] == origin].set_index("time")["forecast"])
    return actual[~actual.index.duplicated()].sort_index(), held_out
