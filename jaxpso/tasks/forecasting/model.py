"""The trained forecaster: data in, forecasts out, in the user's own terms."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import pandas as pd

from jaxpso import storage
from jaxpso.reading import load_table
from jaxpso.series.schema import Frames, Schema, by_series, clocks, is_timed, regular
from jaxpso.tasks.forecasting.intervals import Intervals
from jaxpso.tasks.forecasting.predictor import Predictor


def is_array(data: Any) -> bool:
    return isinstance(data, list | tuple) or (hasattr(data, "__array__") and not hasattr(data, "to_numpy"))


@dataclasses.dataclass(frozen=True, repr=False)
class Forecaster:
    """Forecasts the `horizon` steps after a history.

    Attributes:
        schema: How data is read and scaled.
        predictor: The linear mix and the networks.
        undated: What forecasts a history that has no times, if `predictor` needs them.
        intervals: The calibration of the prediction intervals.
        history: The last rows of each series that it was trained on.
        futures: Known covariates that followed those rows in the training data.
        from_array: Whether the training data was an array.
        probe: What `sample` gave when a user's own model was trained, by which `load` knows that model again.
    """

    schema: Schema
    predictor: Predictor
    undated: Predictor | None
    intervals: Intervals
    history: Frames
    futures: Frames
    from_array: bool
    probe: np.ndarray | None = None

    @property
    def horizon(self) -> int:
        return self.schema.horizon

    @property
    def window(self) -> int:
        """The rows of history that the model reads."""
        return self.predictor.window

    def __repr__(self) -> str:
        targets, networks = ", ".join(self.schema.targets), len(self.predictor.shares)
        return f"Forecaster({targets}: horizon {self.horizon}, window {self.window}, networks {networks})"

    def predict(self, history: Any = None, *, future: Any = None, level: float | None = None) -> Any:
        """Forecast the steps after `history`, or after the training data.

        Args:
            history: An array, Series, DataFrame or path, with the columns of the training data.
            future: The known covariates of the steps to forecast. They may instead follow the history,
                in rows whose target is empty.
            level: The coverage of a prediction interval, in percent.

        Returns:
            A Series for one target and a DataFrame for several, indexed by time, or by id and time.
            An array if the history was one. With `level`, a DataFrame of `forecast`, `lower` and `upper`.
        """
        frames, futures = (self.history, self.futures) if history is None else self._read(history)
        times = {id: self.schema.step.after(frame.index, self.horizon) for id, frame in frames.items()}
        predictor = self._predictor_for(frames)
        panel = self.schema.panel(frames, clocks(frames, timed=False), self._known(times, futures, future))
        origins = panel.ends
        if history is not None:
            self._check_length(predictor, int(panel.age(origins).min()))
        parts = {"forecast": predictor(predictor.bridge(panel), origins)}
        if level is not None:
            width = self.intervals.half_width(level, predictor.describer.roughness(panel, origins), panel.target)
            # A forecast across a gap reaches further ahead, and is taken to spread as a random walk does.
            width = width * np.sqrt(1 + panel.staleness(origins)[:, None] / np.arange(1, self.horizon + 1))
            floor = np.minimum(panel.floor(origins)[:, None], parts["forecast"])
            parts |= {
                "lower": np.maximum(parts["forecast"] - width, floor),
                "upper": parts["forecast"] + width,
            }
        # [series * targets, H] becomes [series * H, targets].
        targets = len(self.schema.targets)
        parts = {
            name: panel.unscale(part, origins).reshape(-1, targets, self.horizon).swapaxes(1, 2).reshape(-1, targets)
            for name, part in parts.items()
        }
        if level is None and (self.from_array if history is None else is_array(history)) and None in frames:
            return parts["forecast"][:, 0] if targets == 1 else parts["forecast"]
        return self._labelled(parts, times)

    def sample(self) -> np.ndarray:
        """The scaled forecast after the training data."""
        panel = self.schema.panel(self.history, clocks(self.history, timed=False), {})
        return self.predictor(panel, panel.ends)

    def save(self, path: storage.PathLike) -> None:
        """Save to a folder, for `jaxpso.load`."""
        storage.save(self, path)

    def _read(self, data: Any) -> tuple[Frames, Frames]:
        schema, reading = self.schema, self.schema.reading
        if reading.id is not None and (is_array(data) or isinstance(data, pd.Series)) and np.ndim(data) == 1:
            one_series = not isinstance(getattr(data, "index", None), pd.MultiIndex)
            reading = dataclasses.replace(reading, id=None) if one_series else reading
        table = load_table(data, reading)
        frames = by_series(table)
        if None not in frames and schema.ids == (None,):
            raise ValueError(f"The model was trained on one series, but {table.reading.id!r} tells several apart here.")
        return regular(table, frames, schema.step, with_future=bool(schema.known))[:2]

    def _predictor_for(self, frames: Frames) -> Predictor:
        if self.undated is None or isinstance(next(iter(frames.values())).index, pd.DatetimeIndex):
            return self.predictor
        warnings.warn(
            "This history has no times, so the parts of the model that follow the calendar are left out. "
            "Pass a Series or DataFrame with its times, or train with calendar=False.",
            stacklevel=3,
        )
        return self.undated

    def _check_length(self, predictor: Predictor, rows: int) -> None:
        wanted = max([predictor.network_window, *(linear.window for linear in predictor.linear)])
        if rows < wanted and self.schema.ids == (None,):
            if (
                not predictor.linear
                or rows < min(wanted, max(linear.season for linear in predictor.linear))
                or rows < 2
            ):
                raise ValueError(
                    f"The history has {rows:,} rows, but the model's window is {wanted:,}. Give more rows."
                )
            warnings.warn(
                f"The history has {rows:,} rows and the model reads {wanted:,}, so its oldest rows stand in for "
                "the rest. Give more rows for a better forecast.",
                stacklevel=3,
            )

    def _known(self, times: dict[Any, pd.Index], futures: Frames, given: Any) -> Frames:
        """Each series' known covariates at the times to forecast."""
        names = [covariate.name for covariate in self.schema.known]
        if not names:
            return {}
        timed = False
        if given is not None:
            table = load_table(given, self.schema.reading, need_target=False)
            futures, timed = by_series(table), is_timed(table) and not isinstance(table.frame.index, pd.RangeIndex)
        known = {}
        for id, index in times.items():
            frame = futures.get(id, futures.get(None, pd.DataFrame())).reindex(columns=names)
            # Only a table with no times of its own, and a row for each step, is taken in its order.
            if timed or len(frame) != self.horizon:
                frame = frame[~frame.index.duplicated()]
                if index.dtype.kind == "f":  # 0.1 + 0.2 is not 0.3
                    frame = frame.sort_index().reindex(
                        index, method="nearest", tolerance=self.schema.step.spacing / 100
                    )
                frame = frame.reindex(index)
            known[id] = frame
            if frame.isna().any(axis=None):
                raise ValueError(
                    f"The model needs {names} for each of the {self.horizon} steps from {index[0]} to {index[-1]}"
                    f"{'' if id is None else f' of series {id!r}'}. Pass them as future."
                )
        return known

    def _labelled(self, parts: dict[str, np.ndarray], times: dict[Any, pd.Index]) -> pd.Series | pd.DataFrame:
        first, *others = times.values()
        index = first.append(others)
        if None not in times:
            ids = pd.Index(list(times)).repeat(self.horizon)
            index = pd.MultiIndex.from_arrays([ids, index], names=[self.schema.reading.id, first.name])
        targets = self.schema.targets
        if len(parts) == 1:
            frame = pd.DataFrame(parts["forecast"], index, list(targets))
            return frame if len(targets) > 1 else frame.iloc[:, 0]
        columns = {(name, part): parts[part][:, i] for i, name in enumerate(targets) for part in parts}
        frame = pd.DataFrame(columns, index)
        return frame if len(targets) > 1 else frame[targets[0]]
