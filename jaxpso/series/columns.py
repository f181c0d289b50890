"""Covariates as numbers: scaled if they are numbers, and one channel a category if they are text."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.reading.numbers import parse_number

MAX_CATEGORIES = 32
CLIP = 20.0  # scales from the center; beyond it a value says no more, and may only do harm


@dataclasses.dataclass(frozen=True)
class Covariate:
    """How one column becomes channels."""

    name: str
    center: float = 0.0
    scale: float = 1.0
    categories: tuple[str, ...] = ()

    @classmethod
    def fit(
        cls, name: str, training: pd.Series, *, chosen: bool, categories: int = MAX_CATEGORIES
    ) -> "Covariate | str":
        """The encoding, or why the column is of no use. A column that the user has `chosen` gets more trust."""
        seen = training.dropna()
        if seen.dtype.kind != "f":
            counts = seen.astype(str).value_counts().sort_index().sort_values(ascending=False, kind="stable")
            if len(counts) > categories and not chosen:
                return "is free text"
            return cls(name, categories=tuple(counts.index[:categories])) if len(counts) > 1 - chosen else "is constant"
        values = seen.to_numpy()
        if not len(values) or values.min() == values.max():
            # It may vary in the later rows, from which the final model learns too.
            return cls(name, float(values[0]) if len(values) else 0.0) if chosen else "is constant"
        if not chosen and np.mean(np.diff(values) == 1) > 0.98:
            return "only numbers the rows"
        return cls(name, float(values.mean()), float(values.std()))

    def numbers(self, column: np.ndarray) -> np.ndarray:
        """The column as numbers: for text, each cell's place among the categories, or -1."""
        if self.categories:
            which, cells = pd.factorize(column)
            # Where none of its words occurs, a column of categories such as "1", "2" and "other" is read as numbers.
            places: dict[Any, int] = {category: place for place, category in enumerate(self.categories)}
            if column.dtype.kind == "f":
                places = {parse_number(category, "."): place for category, place in places.items()}
            keys = cells.tolist() if column.dtype.kind == "f" else map(str, cells)
            return np.array([*(places.get(key, -1) for key in keys), np.nan])[which]
        if column.dtype.kind != "f":
            raise ValueError(f"Column {self.name!r} held numbers in training, but holds text here. Correct it.")
        return column

    def channels(self, numbers: Any) -> Any:
        """The channels [rows, any] of a NumPy or JAX array of `numbers`, with NaN for a missing value."""
        xp, numbers = numbers.__array_namespace__(), numbers[:, None]
        if self.categories:
            return xp.where(xp.isnan(numbers), np.nan, numbers == np.arange(len(self.categories))[None])
        return ((numbers - self.center) / self.scale).clip(-CLIP, CLIP)


def numbers(covariates: Sequence[Covariate], columns: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each covariate's column as numbers."""
    if absent := [covariate.name for covariate in covariates if covariate.name not in columns]:
        raise ValueError(
            f"The model reads the columns {absent}, which this data lacks. "
            "Add them, or train again with covariates=[] to use the target alone."
        )
    return {covariate.name: covariate.numbers(columns[covariate.name]) for covariate in covariates}


def channels(covariate: Covariate, numbers: Any, starts: np.ndarray) -> Any:
    """A covariate's channels [rows, any]. Gaps are filled from the past, or else with the center."""
    xp = numbers.__array_namespace__()
    filled = covariate.channels(fill_forward(numbers, starts))
    return xp.where(xp.isnan(filled), 0, filled).astype(np.float32)


def fill_forward(values: Any, starts: np.ndarray) -> Any:
    """Replace each NaN in `values` [rows] with the last number before it in its series, which `starts` bound."""
    xp = values.__array_namespace__()
    missing = xp.isnan(values)
    if xp is np and not missing.any():
        return values
    latest = xp.where(missing, starts[:-1].repeat(np.diff(starts)), np.arange(len(values)))
    return values[xp.maximum.accumulate(latest)]
