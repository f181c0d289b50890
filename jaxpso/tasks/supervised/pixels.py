"""Users' images as uint8 arrays of one shape, in the same way at training and at prediction."""

import dataclasses
import warnings
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.reading import pictures

LEAST_SIDE = 8
SAMPLE = 2**20  # values, from which the range and the channels' spread are measured
CHUNK = 1024
OVERSHOOT = 0.1  # of the range, by which a filter may leave it


def looks_like_images(x: Any) -> bool:
    """Whether examples are images. With two axes they may be sequences: bytes and squares are taken for grey images."""
    if not isinstance(x, np.ndarray) or x.ndim != 3:
        return np.ndim(x) == 4
    return min(x.shape[1:]) >= LEAST_SIDE and (x.dtype == np.uint8 or x.shape[1] == x.shape[2])


def stretched(x: Any, low: float, high: float) -> Any:
    """Floats from `low` to `high` as bytes."""
    return ((x - low) * (255 / (high - low))).round().clip(0, 255).astype(np.uint8)


def channels_last(x: np.ndarray) -> np.ndarray:
    if x.ndim not in (3, 4) or x.dtype.kind not in "biuf":
        raise ValueError(f"Images must be numbers [images, height, width, channels], got {x.dtype} {x.shape}.")
    if x.ndim == 3:
        return x[..., None]
    return np.moveaxis(x, 1, 3) if x.shape[1] <= 4 and x.shape[3] >= LEAST_SIDE else x


def _white(dtype: np.dtype, most: float) -> int:
    return 1 if dtype.kind == "f" and most <= 2 else 255


def _sample(x: np.ndarray) -> np.ndarray:
    return x[:: max(x.size // SAMPLE, 1)]


@dataclasses.dataclass(frozen=True)
class Pixels:
    """How images are encoded.

    Attributes:
        shape: The height, width and channels that every image is brought to.
        span: The values that become 0 and 255. None for ordinary pictures, which run from 0 to 255 or, as floats, to 1.
        center, scale: Each channel's mean and spread, by which the device standardises the bytes.
    """

    shape: tuple[int, ...]
    span: tuple[float, float] | None
    center: Any = None
    scale: Any = None

    @classmethod
    def fit(cls, training: np.ndarray, extent: pictures.Extent | None) -> "Pixels":
        """The encoding at `extent`. None keeps the images' own, within `pictures.MAX_SIDE`."""
        x = channels_last(_sample(training))
        values = np.nan_to_num(x.astype(np.float32))
        low, high = values.min(), values.max()
        white = _white(x.dtype, high)
        ordinary = x.dtype == np.uint8 or (low >= -OVERSHOOT * white and white / 4 < high <= (1 + OVERSHOOT) * white)
        span = None
        if not ordinary:
            ends = np.quantile(values, [1e-4, 1 - 1e-4]).tolist()  # so that one hot pixel cannot flatten the rest
            span = (ends[0], ends[1]) if ends[0] < ends[1] else (float(low), float(high if high > low else low + 1))
        bare = cls((*(extent or pictures.bounded(*x.shape[1:3])), x.shape[3]), span)
        values = bare(x).reshape(-1, x.shape[3])
        center, scale = values.mean(0, np.float64), np.maximum(values.std(0, np.float64), 0.1)
        return dataclasses.replace(bare, center=center.astype(np.float32), scale=scale.astype(np.float32))

    def read(self, x: Any) -> tuple[np.ndarray, pd.Index | None]:
        """Encoded images, and their files' names if they come from a file, a folder or a list of files."""
        x = pictures.read_array(x) if pictures.is_archive(x) else x
        if not pictures.is_path(x) and not (isinstance(x, list | tuple) and x and pictures.is_path(x[0])):
            return self(x), None
        if self.span or self.shape[2] not in (1, 3):
            raise ValueError("This model was not trained on ordinary pictures. Pass an array like its training data.")
        images, names, notes = pictures.read_unlabelled(x, (self.shape[0], self.shape[1]), self.shape[2])
        for note in notes:
            warnings.warn(note, stacklevel=4)
        return images, pd.Index(names, name="file")

    def __call__(self, x: Any) -> np.ndarray:
        x = np.asarray(x)
        if x.ndim == 2 or (x.ndim == 3 and (self.shape[2] > 1 or x.shape[2] <= 4 < self.shape[1])):
            raise ValueError(
                f"An array of shape {x.shape} may be one image. Pass a batch [images, height, width, channels]."
            )
        x = channels_last(x)
        if x.shape[3] != self.shape[2] and {x.shape[3], self.shape[2]} != {1, 3}:
            raise ValueError(f"The images have {x.shape[3]} channels, and the model reads {self.shape[2]}.")
        if x.dtype != np.uint8 or self.span:
            x = self._bytes(x)
        if x.shape[3] != self.shape[2]:
            x = pictures.greyed(x) if self.shape[2] == 1 else x.repeat(3, 3)
        if x.shape[1:] != self.shape:
            extent = self.shape[0], self.shape[1]
            x = np.array([pictures.resized(image, extent) for image in x], np.uint8).reshape(-1, *self.shape)
        return x

    def _bytes(self, x: np.ndarray) -> np.ndarray:
        least, most = (float(x.min()), float(x.max())) if x.size else (0, 0)
        if not np.isfinite([least, most]).all():
            index = next(index for index, image in enumerate(x) if not np.isfinite(image).all())
            raise ValueError(f"Image {index} has a value that is not finite. Correct it, or leave the image out.")
        low, high = self.span or (0, _white(x.dtype, most))
        outside = np.abs(_sample(x) - (low + high) / 2) > (0.5 + OVERSHOOT) * (high - low)
        if outside.sum() > outside.size / 5:
            wanted = f"{low:g} to {high:g}, as in training" if self.span else "0 to 255 or from 0 to 1"
            raise ValueError(f"The model reads values from {wanted}; got {least:g} to {most:g}. Scale them alike.")
        encoded = np.empty(x.shape, np.uint8)
        for first in range(0, len(x), CHUNK):
            encoded[first : first + CHUNK] = stretched(x[first : first + CHUNK].astype(np.float64), low, high)
        return encoded
