"""The trained forecaster: data in, forecasts out, in the user's own terms."""

import dataclasses
import functools
import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
import pandas as pd

from jaxpso import storage
from jaxpso.reading import Reading, load_table
from jaxpso.reading.options import several
from jaxpso.series import faults
from jaxpso.series.frames import Frames
from jaxpso.series.histories import Histories, is_timed
from jaxpso.series.schema import Schema
from jaxpso.tasks.forecasting.intervals import Intervals
from jaxpso.tasks.forecasting.predictor import Predictor
from jaxpso.tasks.forecasting.serving import Direct, Parts, Server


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
            history: An array, Series, DataFrame or path, with the columns of the training data. An array
                [histories, rows, columns] is a batch.
            future: The known covariates of the steps to forecast. They may instead follow the history,
                in rows whose target is empty.
            level: The coverage of a prediction interval, in percent.

        Returns:
            A Series for one target and a DataFrame for several, indexed by time, or by id and time.
            An array if the history was one. With `level`, a DataFrame of `forecast`, `lower` and `upper`.
        """
        if isinstance(history, np.ndarray) and level is None and (forecast := self._at_once(history)) is not None:
            return forecast
        batch = is_array(history) and _rank(history) == 3
        histories, futures = self._stored if history is None else self._read(history, batch)
        predictor, times = self._predictor_for(histories), histories.ahead(self.horizon)
        known = self._known(histories, times, futures, future)
        panel = self.schema.lay(histories, known, times=times, keep=predictor.window)
        panel = faults.without_wild_ends(panel)
        if history is not None:
            self._check_length(predictor, int(panel.age(panel.ends).min()))
        parts = Server(self.schema, predictor, self.intervals, level)(panel, panel.staleness(panel.ends))
        lone = histories.ids[0] is None
        if level is None and (batch or lone) and (self.from_array if history is None else is_array(history)):
            forecast = parts["forecast"] if len(self.schema.targets) > 1 else parts["forecast"][..., 0]
            return forecast if batch else forecast[0]
        return self._labelled(parts, range(len(histories.ids)) if batch else None if lone else histories.ids, times)

    def export(
        self, path: storage.PathLike | None = None, *, level: float | None = None, dtype: Any = "float32"
    ) -> "jax.export.Exported":
        """The forecast as a program that JAX runs without jaxpso, from raw values to the data's units.

        Args:
            path: A folder for the program, `model.jax`, and for `model.json`, which lists its inputs.
            level: The coverage of a prediction interval, which makes the output a dict.
            dtype: "float32", or "float64" for a server that enables it.
        """
        server = Server(self.schema, self.predictor, self.intervals, level)
        return server.export(path, dtype, dated=self.undated is not None)

    def sample(self) -> np.ndarray:
        """The scaled forecast after the training data."""
        panel = self.schema.lay(self._stored[0], None)
        return self.predictor(panel, panel.ends)

    def save(self, path: storage.PathLike) -> None:
        """Save to a folder, for `jaxpso.load`."""
        storage.save(self, path)

    @functools.cached_property
    def _stored(self) -> tuple[Histories, Histories | None]:
        step = self.schema.step
        return Histories.join(self.history, step), Histories.join(self.futures, step) if self.futures else None

    @functools.cached_property
    def _array_columns(self) -> dict[int, tuple[str, ...]]:
        """The columns of an array, by their number: the targets, or all but the time and the id."""
        reading = self.schema.reading
        values = tuple(name for name in several(reading.columns) if name not in (*several(reading.time), reading.id))
        return {len(names): names for names in (self.schema.targets, values)}

    @functools.cached_property
    def _direct(self) -> dict[int, Direct | None]:
        return {width: Direct.of(self.schema, self.predictor, names) for width, names in self._array_columns.items()}

    def _at_once(self, history: np.ndarray) -> np.ndarray | None:
        """The forecast without a panel, if the model and the array allow it."""
        history = history[:, None] if history.ndim == 1 else history
        if type(history) is not np.ndarray or history.ndim != 2 or history.dtype.kind not in "fiu":
            return None
        direct = self._direct.get(history.shape[1])
        return direct(history) if direct else None

    def _read(self, data: Any, batch: bool) -> tuple[Histories, Histories | None]:
        """The histories on their grids, and any rows of known covariates that follow them."""
        schema, reading = self.schema, self.schema.reading
        if (histories := self._read_array(data, batch) if is_array(data) else None) is None:
            if isinstance(data, pd.Series) and not isinstance(data.index, pd.MultiIndex):
                reading = dataclasses.replace(reading, id=None)
            table = load_table(data, reading)
            if table.reading.id is not None and schema.ids == (None,):
                raise ValueError(
                    f"The model was trained on one series, but {table.reading.id!r} tells several apart here."
                )
            histories = Histories.of(table, schema.step).on_grid()
            for note in table.notes:
                if "unreadable" in note or note.startswith("Left out"):
                    warnings.warn(note, stacklevel=3)
        histories = faults.without_codes(histories, schema)
        return histories.split(schema.targets) if schema.known else (histories, None)

    def _read_array(self, data: Any, batch: bool) -> Histories | None:
        """The histories in an array of values alone. None leaves any other array to the reader of tables."""
        if not 0 < _rank(data) <= 3:
            return None
        array = np.asanyarray(data)
        array = array if batch else array[None, :, None] if array.ndim == 1 else array[None]
        count, rows, width = array.shape
        if not count:
            raise ValueError("The batch holds no histories. Give at least one.")
        names = self._array_columns.get(width)
        if not names or not array.size or array.dtype.kind not in "biuf":
            if not batch:
                return None
            raise ValueError(
                f"A batch holds numbers [histories, rows, columns] for the columns "
                f"{list(self._array_columns[max(self._array_columns)])}; got {array.dtype} of shape {array.shape}."
            )
        flat = np.ma.filled(array.astype(float, copy=False), np.nan).reshape(-1, width)
        if self.schema.reading.missing or np.isinf(flat).any():
            flat = load_table(flat, self._by_position(names)).frame.to_numpy()
        return Histories.untimed([None] * count, rows * np.arange(count + 1), dict(zip(names, flat.T, strict=True)))

    def _by_position(self, names: Sequence[str]) -> Reading:
        return dataclasses.replace(self.schema.reading, id=None, time=(), columns=names)

    def _predictor_for(self, histories: Histories) -> Predictor:
        if self.undated is None or isinstance(histories.index, pd.DatetimeIndex):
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

    def _known(self, histories: Histories, times: pd.Index, futures: Histories | None, given: Any) -> Any:
        """The columns [series * H] of the known covariates at the `times` to forecast."""
        names, count, timed = [covariate.name for covariate in self.schema.known], len(histories.ids), False
        if not names:
            return None
        shape = (count, self.horizon, len(names))
        if is_array(given) and (_rank(given) == 3 or (_rank(given) and np.size(given) == np.prod(shape))):
            if np.shape(given) not in (shape, shape[1:], shape[1:2] if shape[2] == 1 else shape):
                raise ValueError(f"An array as future holds {names} in the shape {shape}; got {np.shape(given)}.")
            table = load_table(np.reshape(given, (-1, len(names))), self._by_position(names), need_target=False)
            columns = Histories.of(table, self.schema.step).columns
            futures = Histories.untimed(histories.ids, self.horizon * np.arange(count + 1), columns)
        elif given is not None:
            table = load_table(given, self.schema.reading, need_target=False)
            futures = Histories.of(table, self.schema.step)
            timed = is_timed(table) and not isinstance(table.frame.index, pd.RangeIndex)
        known, lacking = {}, np.ones(len(times), bool)
        if futures is not None and len(futures.index) and futures.columns.keys() >= set(names):
            rows = futures.rows_at(histories.ids, times, timed=timed).ravel()
            known = {name: futures.columns[name][rows] for name in names}
            lacking = (rows < 0) | np.any([pd.isna(column) for column in known.values()], 0)
        if lacking.any():
            series = int(lacking.argmax()) // self.horizon
            id, (first, last) = histories.ids[series], times[[series * self.horizon, (series + 1) * self.horizon - 1]]
            raise ValueError(
                f"The model needs {names} for each of the {self.horizon} steps from {first} to {last}"
                f"{'' if id is None else f' of series {id!r}'}. Pass them as future."
            )
        return known

    def _labelled(self, parts: Parts, ids: Any, times: pd.Index) -> pd.Series | pd.DataFrame:
        index, targets = times, self.schema.targets
        if ids is not None:
            names = [self.schema.reading.id, times.name]
            index = pd.MultiIndex.from_arrays([pd.Index(ids).repeat(self.horizon), times], names=names)
        values = np.stack(list(parts.values()), -1).reshape(len(index), -1)
        if len(targets) > 1:
            columns = list(targets) if len(parts) == 1 else pd.MultiIndex.from_product([targets, list(parts)])
            return pd.DataFrame(values, index, columns)
        return (
            pd.DataFrame(values, index, list(parts))
            if len(parts) > 1
            else pd.Series(values[:, 0], index, name=targets[0])
        )


def _rank(array: Any) -> int:
    """The number of axes, or 0 for rows that differ in length."""
    try:
        return np.ndim(array)
    except ValueError:
        return 0
