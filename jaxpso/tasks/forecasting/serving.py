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
from jaxpso.reading.columns import given_codes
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

    def one(self, names: Sequence[str], history: Any, future: Any = None, times: Any = None, series: Any = 0) -> Parts:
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
            parts = jax.vmap(lambda history, more: self.one(names, history, **more))(history, more)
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
    """`Server.one` compiled for a network that forecasts alone, which takes less time than making a panel does.

    The scaling stays outside, in 64 bits, so the program is that of a model trained on standardised values.
    """

    def __init__(self, server: Server, names: Sequence[str]) -> None:
        schema, width = server.schema, len(server.schema.targets)
        self.center, self.scale = schema.scaling.center, schema.scaling.scale
        known = {one.name: (one.center, one.scale) for one in schema.past}
        known |= dict(zip(schema.targets, zip(self.center, self.scale, strict=True), strict=True))
        self.centers, self.scales = np.array([known.get(name, (0, 1)) for name in names]).T.copy()
        past = tuple(
            dataclasses.replace(one, center=(one.center - center) / scale, scale=one.scale / scale)
            for one in schema.past
            for center, scale in [known[one.name]]
        )
        scaling = dataclasses.replace(schema.scaling, center=np.zeros(width), scale=np.ones(width))
        standard = dataclasses.replace(server, schema=dataclasses.replace(schema, past=past, scaling=scaling))
        self.window = server.predictor.network_window
        self.compiled = jax.jit(lambda history: standard.one(names, history)["forecast"])

    def __call__(self, history: np.ndarray) -> np.ndarray | None:
        """The forecast after `history` [rows, columns], or None if it is short or has a value that is not finite."""
        if len(history) < self.window or not math.isfinite(history.sum()):
            return None
        scaled = ((history[-self.window :] - self.centers) / self.scales).astype(np.float32)
        return np.asarray(self.compiled(scaled)) * self.scale + self.center
