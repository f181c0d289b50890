"""Errors on held-out rows, in the data's own units."""

import dataclasses
from collections.abc import Mapping

import numpy as np
import pandas as pd

from jaxpso.models.own import Code
from jaxpso.series.dataset import Dataset
from jaxpso.series.panel import Panel, thin
from jaxpso.tasks.forecasting.learner import own_terms

KEPT_TERMS = 100_000


def naive(panel: Panel, origins: np.ndarray, season: int) -> np.ndarray:
    """Scaled forecasts [B, H] that repeat the last `season` values."""
    lags = season - np.arange(panel.horizon) % season
    lags = np.where(lags <= panel.age(origins)[:, None], lags, 1)
    return panel.values[origins[:, None] - lags]


@dataclasses.dataclass(frozen=True)
class Backtest:
    """The tuned model's errors by step, and its forecasts from (at most a sample of) the origins."""

    steps: pd.DataFrame
    forecasts: pd.DataFrame


class Scorer:
    """Scores scaled forecasts [B, H] made at `origins`, on the values observed before time `end`."""

    def __init__(self, dataset: Dataset, origins: np.ndarray, end: int, own: Mapping[str, Code]) -> None:
        self.dataset, self.origins, self._own = dataset, origins, own
        panel, season = dataset.panel, dataset.season
        truth, self.observed = panel.truth(origins, end)
        self.truth = panel.unscale(truth, origins)
        # MASE divides by the seasonal naive forecast's error in each track's training rows.
        rows = np.flatnonzero(panel.observed & (panel.clock < dataset.split.train))
        rows = rows[panel.age(rows) >= season]
        changes = np.abs(panel.values[rows] - panel.values[rows - season])
        totals, counts = (np.bincount(panel.track[rows], w, len(panel.target)) for w in (changes, None))
        naive_error = np.where(totals > 0, totals / np.maximum(counts, 1), 1) * panel.scaling.scale
        self._naive_error = naive_error[panel.track[origins], None]

    def table(self, forecasts: Mapping[str, np.ndarray | None]) -> pd.DataFrame:
        """A row of errors for each named forecast."""
        rows = {
            name: {} if one is None else self._errors(one, None) | self._own_scores(one)
            for name, one in forecasts.items()
        }
        return pd.DataFrame(list(rows.values()), index=list(rows))

    def backtest(self, forecasts: np.ndarray) -> Backtest:
        steps = pd.DataFrame(self._errors(forecasts, 0), index=pd.RangeIndex(1, forecasts.shape[1] + 1, name="step"))
        return Backtest(steps.iloc[np.flatnonzero(self.observed.any(0))], self._listed(forecasts))

    def _errors(self, scaled: np.ndarray, axis: int | None) -> dict[str, np.ndarray]:
        forecasts = self.dataset.panel.unscale(scaled, self.origins)
        size = np.where(self.observed, np.abs(forecasts - self.truth), 0)
        count = np.maximum(self.observed.sum(axis), 1)
        mse = np.square(size).sum(axis) / count
        magnitude = np.maximum(np.abs(forecasts) + np.abs(self.truth), np.finfo(float).tiny)
        return {
            "mae": size.sum(axis) / count,
            "mse": mse,
            "rmse": np.sqrt(mse),
            "mase": (size / self._naive_error).sum(axis) / count,
            "smape": (200 * size / magnitude).sum(axis) / count,
        }

    def _own_scores(self, scaled: np.ndarray) -> dict[str, np.ndarray]:
        forecasts = self.dataset.panel.unscale(scaled, self.origins)
        sums = {name: own_terms(code, forecasts, self.truth, self.observed) for name, code in self._own.items()}
        return {
            name: np.sum(np.asarray(total, float)) / np.sum(np.asarray(count)) for name, (total, count) in sums.items()
        }

    def _listed(self, scaled: np.ndarray) -> pd.DataFrame:
        dataset, panel = self.dataset, self.dataset.panel
        kept = thin(np.arange(len(self.origins)), max(KEPT_TERMS // panel.horizon, 1))
        which, step = np.nonzero(self.observed[kept])
        origins = self.origins[kept][which]
        track, frames = panel.track[origins], list(dataset.frames.values())
        series = track // len(dataset.schema.targets)
        times = frames[0].index.append([frame.index for frame in frames[1:]])
        place = np.cumsum([len(frame) for frame in frames])[series] - (panel.ends[track] - origins)
        ids = {} if None in dataset.frames else {"id": pd.Index(dataset.schema.ids)[series]}
        return pd.DataFrame(
            ids
            | {
                "target": np.array(dataset.schema.targets, object)[panel.target[track]],
                "origin": times[place],
                "time": times[place + step],
                "step": step + 1,
                "forecast": panel.unscale(scaled[kept], self.origins[kept])[which, step],
                "actual": self.truth[kept][which, step],
            }
        )
