"""Covariates as numbers: scaled if they are numbers, and one channel a category if they are text."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import pandas as pd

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

    def encode(self, column: pd.Series) -> np.ndarray:
        """Channels [rows, any], with NaN for a missing value."""
        if self.categories:
            hot = pd.Index(self.categories).get_indexer(pd.Index(column.astype(str)))[:, None] == np.arange(
                len(self.categories)
            )
            return np.where(column.isna().to_numpy()[:, None], np.nan, hot)
        if column.dtype.kind != "f":
            raise ValueError(f"Column {self.name!r} held numbers in training, but holds text here. Correct it.")
        return np.clip((column.to_numpy()[:, None] - self.center) / self.scale, -CLIP, CLIP)


def channels(covariates: Sequence[Covariate], frame: pd.DataFrame) -> np.ndarray:
    """All the covariates' channels [rows, any]. Gaps are filled from the past, or else with the center."""
    if absent := [covariate.name for covariate in covariates if covariate.name not in frame]:
        raise ValueError(
            f"The model reads the columns {absent}, which this data lacks. "
            "Add them, or train again with covariates=[] to use the target alone."
        )
    parts = [fill_forward(covariate.encode(frame[covariate.name])) for covariate in covariates]
    return np.nan_to_num(np.concatenate([np.zeros((len(frame), 0)), *parts], 1, dtype=np.float32), copy=False)


def fill_forward(values: np.ndarray) -> np.ndarray:
    """Replace each NaN in `values` [rows, any] with the last number above it."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    latest = np.maximum.accumulate(np.where(missing, 0, np.arange(len(values))[:, None]))
    return np.take_along_axis(values, latest, 0)
