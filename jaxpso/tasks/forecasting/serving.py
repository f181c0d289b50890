"""The forecast in the data's units: of a panel, and of one window of raw values as a function that JAX can trace."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxpso import exporting
from jaxpso.exporting import Input
from jaxpso.models.frozen import FrozenConvNet
from jaxpso.reading.columns import given_codes
from jaxpso.series.columns import CLIP
from jaxpso.series.faults import FAR
from jaxpso.series.panel import Panel, Scaling
from jaxpso.series.schema import Layout, Schema
from jaxpso.storage import PathLike
from jaxpso.tasks.forecasting.intervals import Intervals
from jaxpso.tasks.forecasting.predictor import Predictor

Parts = dict[str, Any]  # "forecast", and perhaps "lower" and "upper"


@dataclasses.dataclass(frozen=True)
class Server:
    """A predictor with its scaling, and its intervals if there is a `level`."""

    schema: Schema
    predictor: Predictor
    intervals: Intervals
    level: float | None = None

    def __call__(self, panel: Panel, gaps: np.ndarray) -> Parts:
        """The parts [series, H, targets] that follow a panel whose tracks end in `gaps` of missing values."""
        xp, origins, horizon = panel.xp, panel.ends, panel.horizon
        parts = {"forecast": (forecast := self.predictor(self.predictor.bridge(panel, gaps), origins))}
        if self.level is not None:
            roughness = self.predictor.describer.roughness(panel, origins)
            # A forecast across a gap reaches further ahead, and is taken to spread as a random walk does.
            reach = np.sqrt(1 + gaps[:, None] / np.arange(1, horizon + 1))
            width = self.intervals.half_width(self.level, roughness, panel.target) * reach
            floor = xp.minimum(panel.floor(origins)[:, None], forecast)
            parts |= {"lower": xp.maximum(forecast - width, floor), "upper": forecast + width}
        shape = (-1, len(self.schema.targets), horizon)
        return {name: panel.unscale(part, origins).reshape(shape).swapaxes(1, 2) for name, part in parts.items()}

    def _one(self, names: Sequence[str], history: Any, future: Any = None, times: Any = None, series: Any = 0) -> Parts:
        """The parts [H, targets], or [H] for one target, after a window. docs/serving.md describes the inputs.

        They are NaN where `predict` would raise an error, or would need other rows than these.
        """
        schema, width = self.schema, len(self.schema.targets)
        columns = self._columns(names, history)
        ahead = self._columns([one.name for one in schema.known], future)
        needed = [columns[name][np.array([0, -1])] for name in schema.targets] + list(ahead.values())
        sound = jnp.isfinite(jnp.concatenate(needed)).all() & (series >= 0) & (series < len(schema.ids))
        scaling = schema.scaling
        if len(schema.ids) > 1:
            scaling = Scaling(**jax.tree.map(jnp.asarray, vars(scaling))).take(width * series + np.arange(width))
        layout = Layout.of(np.array([0, len(history)]), np.zeros((1, width), int), schema.horizon)
        calendar = None if times is None else (schema.phases(*times.T), layout.source)
        parts = self(schema.filled(layout, columns, ahead, scaling, calendar), np.zeros(width))
        return {name: jnp.where(sound, part[0] if width > 1 else part[0, :, 0], np.nan) for name, part in parts.items()}

    def export(self, path: PathLike | None, dtype: Any, *, dated: bool) -> "jax.export.Exported":
        """See `Forecaster.export`. A model that is `dated` follows the calendar."""
        schema, window = self.schema, self.predictor.window
        numeric = [one for one in schema.past if not one.categories]
        center = [*schema.scaling.center, *(one.center for one in numeric)]
        change = [*schema.scaling.scale * self.predictor.describer.spread, *(one.scale for one in numeric)]
        dtype = exporting.check_dtype(dtype, center, change)
        names = list(dict.fromkeys([*schema.targets, *(one.name for one in schema.past)]))
        inputs = {"history": Input((window, len(names)))}
        if schema.known:
            inputs["future"] = Input((schema.horizon, len(schema.known)))
        if dated:
            inputs["times"] = Input((window + schema.horizon, 2))
        if len(schema.ids) > 1:
            inputs["series"] = Input((), "int32")

        def forecast(history: Any, **more: Any) -> Any:
            parts = jax.vmap(lambda history, more: self._one(names, history, **more))(history, more)
            return parts["forecast"] if self.level is None else parts

        account = {"window": window, "horizon": schema.horizon, "step": str(schema.step), "level": self.level}
        account |= {"targets": schema.targets, "history": names, "future": [one.name for one in schema.known]}
        account |= {"categories": {one.name: one.categories for one in schema.past if one.categories}}
        return exporting.export(forecast, inputs, account | {"series": schema.ids}, path, dtype)

    def _columns(self, names: Sequence[str], array: Any) -> dict[str, Any]:
        """The columns by name, with NaN for an infinity and for each code that stands for a missing value."""
        columns, text = {}, [one.name for one in self.schema.past if one.categories]
        for place, name in enumerate(names):
            column, codes = array[:, place], () if name in text else given_codes(self.schema.reading, name) or ()
            missing = jnp.isin(column, jnp.array([code for code in codes if not isinstance(code, str)], column.dtype))
            columns[name] = jnp.where(missing | jnp.isinf(column), np.nan, column)
        return columns


class Direct:
    """The plain network's forecast after one whole array, in less time than it takes to make a panel of it."""

    def __init__(self, schema: Schema, predictor: Predictor, names: Sequence[str]) -> None:
        assert predictor.members is not None
        hyper, (params, _) = jax.tree.map(lambda leaf: leaf[0], (predictor.members.hyper, predictor.members.weights))
        self.window = int(hyper["window"])
        self.network = FrozenConvNet(params, hyper, self.window)
        self.center, self.scale = schema.scaling.center[0], schema.scaling.scale[0] * predictor.describer.unit
        places = [names.index(name) for name in (*schema.targets, *(one.name for one in schema.past))]
        self.places = None if places == list(range(len(names))) else np.array(places)
        # Whole windows of each, since NumPy is slow to broadcast a short row.
        sizes = [(self.center, self.scale), *((one.center, one.scale) for one in schema.past)]
        self.centers, self.scales = np.tile(sizes, (self.window, 1, 1)).transpose(2, 0, 1).copy()
        self.ordinary = min(CLIP, FAR, FAR / predictor.describer.unit)

    @classmethod
    def of(cls, schema: Schema, predictor: Predictor, names: Sequence[str]) -> "Direct | None":
        """The route for arrays of these columns, if the model is plain and reads numbers about one target."""
        plain = predictor.members is not None and predictor.members.learner.model == "plain"
        simple = schema.ids == (None,) and len(schema.targets) == 1 and not schema.reading.missing
        numeric = all(one.name in names and not one.categories for one in schema.past)
        return cls(schema, predictor, names) if plain and simple and numeric else None

    def __call__(self, history: np.ndarray) -> np.ndarray | None:
        """The forecast after `history` [rows, columns], or None if it is short, or has a value that needs a look."""
        if len(history) < self.window or not math.isfinite(history.sum()):
            return None
        window = history[-self.window :] if self.places is None else history[-self.window :].take(self.places, 1)
        scaled = (window - self.centers) / self.scales
        return self.network(scaled[::-1]) * self.scale + self.center if np.abs(scaled).max() < self.ordinary else None
