"""Faulty readings in a history, which would turn its forecast wild."""

import dataclasses
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxpso.reading.codes import find_codes
from jaxpso.series.histories import Histories
from jaxpso.series.linear.view import SPIKE
from jaxpso.series.panel import DWARFING, Panel
from jaxpso.series.schema import Schema

FAR = 8.0  # times the training rows' spread
RECENT = 10  # rows


def without_codes(histories: Histories, schema: Schema) -> Histories:
    """Blank a code such as -9999 that the training rows never had, if it is far from all of their values."""
    if not isinstance(schema.reading.missing, Mapping | None):
        return histories
    width, scaling, columns = len(schema.targets), schema.scaling, dict(histories.columns)
    spreads: dict[str, Any] = {one.name: (one.center, one.scale) for one in schema.past if not one.categories}
    spreads |= {name: (scaling.center[i::width], scaling.scale[i::width]) for i, name in enumerate(schema.targets)}
    for name, (center, scale) in spreads.items():
        for code in find_codes(columns[name]) if name in columns and columns[name].dtype.kind == "f" else ():
            if np.all(np.abs(code - center) > FAR * scale):
                warnings.warn(
                    f"{name!r} has {code:g}, read as missing. Train with missing=() to keep it.", stacklevel=4
                )
                columns[name] = np.where(columns[name] == code, np.nan, columns[name])
    return dataclasses.replace(histories, columns=columns)


def without_wild_ends(panel: Panel) -> Panel:
    """Take a last value that dwarfs every change before it for a gap. A second such value makes it a new level."""
    changes = np.abs(np.diff(panel.values[panel.before(panel.ends, RECENT)]))
    wild = (changes[:, 0] > np.maximum(SPIKE, DWARFING * changes[:, 1:].max(1))) & (panel.age(panel.ends) >= RECENT)
    if not wild.any():
        return panel
    warnings.warn("The history's last value is too far from all before it, so it is read as missing.", stacklevel=3)
    values, observed, rows = panel.values.copy(), panel.observed.copy(), panel.ends[wild] - 1
    values[rows], observed[rows] = values[rows - 1], False
    return dataclasses.replace(panel, values=values, observed=observed)
