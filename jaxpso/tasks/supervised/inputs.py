"""Users' inputs as standardised arrays, in the same way at training and at prediction."""

import dataclasses
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.series.columns import CLIP, MAX_CATEGORIES, Covariate


def gathered(x: Any) -> pd.DataFrame | np.ndarray:
    """A frame of float and text columns, or an array [examples, ...] of numbers."""
    if hasattr(x, "columns"):
        frame = pd.DataFrame({str(name): x[name].to_numpy() for name in x.columns}).infer_objects()
        if len(frame.columns) < len(x.columns):
            raise ValueError("x has two columns of one name. Rename one.")
        for name, column in frame.items():
            if column.dtype.kind in "Mm":
                frame[name] = (
                    column - (pd.Timestamp(0, tz=column.dt.tz) if column.dtype.kind == "M" else pd.Timedelta(0))
                ).dt.total_seconds()
            elif column.dtype.kind in "biuf" or pd.api.types.infer_dtype(column) in ("integer", "floating", "boolean"):
                frame[name] = _finite(column.to_numpy(np.float64, na_value=np.nan), f"Column {name!r}")
        return frame
    try:
        array = np.asarray(x)
    except ValueError:
        raise ValueError("The examples in x differ in shape. Bring them to one, or give images as files.") from None
    if array.dtype.kind not in "biuf" or not array.ndim:
        raise ValueError(
            f"x must be a DataFrame, or an array of numbers with a row for each example; got {array.dtype}."
        )
    return _finite(array[:, None] if array.ndim == 1 else array, "x")


def _finite(array: np.ndarray, name: str) -> np.ndarray:
    if array.dtype.kind == "f" and np.isinf(array).any():
        raise ValueError(f"{name} is infinite in row {np.argwhere(np.isinf(array))[0, 0]}. Correct it, or make it NaN.")
    return array


@dataclasses.dataclass(frozen=True)
class Inputs:
    """How inputs are encoded: a frame column by column, and an array along its last axis.

    A missing value becomes the training rows' mean.
    """

    shape: tuple[int, ...]
    names: tuple[str, ...] = ()
    columns: tuple[Covariate, ...] = ()
    center: Any = 0.0
    scale: Any = 1.0
    raw: str | None = None  # the type in which inputs pass unchanged

    @classmethod
    def fit(cls, training: pd.DataFrame | np.ndarray, *, standardize: bool) -> tuple["Inputs", list[str]]:
        """The encoding, and notes on the columns that it leaves out."""
        if not standardize:
            return cls(training.shape[1:], raw="int32" if np.asarray(training).dtype.kind in "iu" else "float32"), []
        if isinstance(training, np.ndarray):
            values = np.ma.masked_invalid(training.reshape(-1, training.shape[-1]).astype(np.float64))
            center, scale = values.mean(0).filled(0), values.std(0).filled(0)
            return cls(training.shape[1:], center=center, scale=np.where(scale > 0, scale, np.inf)), []
        categories = int(np.clip(len(training) // 4, MAX_CATEGORIES, 1000))
        fitted = {
            str(name): Covariate.fit(str(name), column, chosen=False, categories=categories)
            for name, column in training.items()
        }
        columns = tuple(one for one in fitted.values() if isinstance(one, Covariate))
        if not columns:
            raise ValueError("No column of x varies in the training rows. Give columns that do.")
        notes = [
            f"Left out {name!r}, which {why} in the training rows."
            for name, why in fitted.items()
            if isinstance(why, str)
        ]
        return cls((training.shape[1],), tuple(fitted), columns), notes

    def read(self, x: Any) -> tuple[np.ndarray, pd.Index | None]:
        """Encoded examples, and their index if they are pandas'."""
        return self(gathered(x)), x.index if isinstance(x, pd.DataFrame | pd.Series) else None

    def __call__(self, x: pd.DataFrame | np.ndarray) -> np.ndarray:
        if self.columns and isinstance(x, pd.DataFrame):
            if absent := [column.name for column in self.columns if column.name not in x]:
                raise ValueError(f"The model reads the columns {absent}, which x lacks. Add them.")
            return self._joined([one.numbers(x[one.name].to_numpy()) for one in self.columns])
        if x.shape[1:] != self.shape:
            raise ValueError(f"Each example must have shape {self.shape}, as in training, got {x.shape[1:]}.")
        if self.columns:
            return self(pd.DataFrame(x, columns=list(self.names), dtype=float))
        return self.encoded(np.asarray(x, self.raw or float))

    def encoded(self, x: Any) -> Any:
        """Encode a NumPy or JAX array [examples, *shape], in which text is its place among the categories."""
        if self.raw:
            return x
        if self.columns:
            return self._joined([x[:, self.names.index(one.name)] for one in self.columns])
        scaled = ((x - self.center) / self.scale).clip(-CLIP, CLIP)
        return x.__array_namespace__().nan_to_num(scaled.astype(np.float32))

    def _joined(self, columns: list[Any]) -> Any:
        xp = columns[0].__array_namespace__()
        parts = [one.channels(column) for one, column in zip(self.columns, columns, strict=True)]
        return xp.nan_to_num(xp.concatenate(parts, 1, dtype=np.float32))
