"""The HTML templates. Jinja escapes every value, so a user's text stays text."""

import numbers
from typing import Any, NamedTuple

import jinja2
import numpy as np
import pandas as pd

MOST_ROWS, MOST_COLUMNS = 500, 30


class Table(NamedTuple):
    """A frame's corner as text. The first `keys` columns are its index."""

    header: list[str]
    rows: list[list[str]]
    keys: int
    omitted: bool


def table(frame: pd.DataFrame, digits: int = 5) -> Table:
    """The first rows and columns of a frame, each column with the decimals that give it `digits` figures."""
    part = frame.iloc[:MOST_ROWS, :MOST_COLUMNS]
    keys = [part.index.get_level_values(level).astype(str) for level in range(part.index.nlevels)]
    values = [_column(column, digits) for _, column in part.items()]
    names = [" ".join(name) if isinstance(name, tuple) else str(name) for name in part.columns]
    header = ["" if name is None else str(name) for name in part.index.names] + names
    return Table(header, [list(row) for row in zip(*keys, *values, strict=True)], len(keys), part.shape != frame.shape)


def _column(column: pd.Series, digits: int) -> list[str]:
    sizes = column[np.isfinite(column) & (column != 0)].abs()
    power = int(np.floor(np.log10(sizes.median()))) if len(sizes) else 0
    if len(sizes) > 1 and (spread := sizes.max() - sizes.min()) > 0:  # Values far from zero must still differ.
        digits = int(np.clip(power - np.floor(np.log10(spread)) + 2, digits, 15))
    decimals = max(digits - 1 - power, 0) if (sizes % 1).any() else 0
    style = f",.{decimals}f" if -5 < power < 12 else f".{digits - 1}e"
    return ["" if pd.isna(value) else format(value, style) for value in column]


def parameter(value: Any) -> str:
    """A parameter's value in a few characters.

    >>> parameter(0.000123456), parameter(4096), parameter(abs)
    ('0.000123', '4096', 'abs')
    """
    if isinstance(value, np.ndarray):
        return np.array2string(value, precision=3, threshold=12)
    real = isinstance(value, numbers.Real) and not isinstance(value, numbers.Integral)
    return f"{value:.3g}" if real else str(getattr(value, "__name__", value))


def render(template: str, **values: Any) -> str:
    loader = jinja2.PackageLoader("jaxpso.report")
    environment = jinja2.Environment(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters["table"] = table
    return environment.get_template(template).render(values)
