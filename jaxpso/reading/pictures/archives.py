"""Images in an .npz file."""

import os
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from jaxpso.reading.pictures.decoding import MAX_BYTES
from jaxpso.reading.pictures.parts import Labelled, assembled, role

NAMES = "Name its arrays x and y, or x_train, y_train, x_test and y_test."


def is_archive(source: Any) -> bool:
    return isinstance(source, str | os.PathLike) and Path(source).suffix.lower() == ".npz"


def read_archive(path: Path) -> Labelled:
    arrays = _arrays(path)
    images, labels = _by_role(arrays, "x", "images"), _by_role(arrays, "y", "labels")
    if not (parts := {part: (x, labels[part]) for part, x in images.items() if part in labels}):
        raise ValueError(f"{path} holds {', '.join(arrays)}. {NAMES}")
    return assembled(
        parts, [f"Left out the {part} images, which have no labels." for part in images if part not in parts]
    )


def read_array(path: Any) -> np.ndarray:
    """The images to predict on: the only array, the test images, or else the other images."""
    arrays = _arrays(Path(path).expanduser())
    images = _by_role(arrays, "x", "images")
    found = (
        [*arrays.values()] if len(arrays) == 1 else [images[p] for p in ("test", "validation", "train") if p in images]
    )
    if not found:
        raise ValueError(f"{path} holds {', '.join(arrays)}. Name the images x.")
    return found[0]


def _by_role(arrays: dict[str, np.ndarray], *words: str) -> dict[str, np.ndarray]:
    """The arrays that are named by one of `words` and at most a role, as x_test and train_images are."""
    found = {}
    for name, array in arrays.items():
        others = [word for word in re.split("[ _-]", name) if word not in words]
        if name in words or (len(others) == 1 and others[0] != name and role(others[0])):
            found[role(name) or "train"] = array
    return found


def _arrays(path: Path) -> dict[str, np.ndarray]:
    if not zipfile.is_zipfile(path):
        raise ValueError(f"{path} is not an .npz file or a folder of images.")
    with np.load(path) as archive:
        if (size := sum(entry.file_size for entry in archive.zip.infolist())) > MAX_BYTES:
            raise ValueError(f"{path} unpacks to {size:,} bytes; the limit is {MAX_BYTES:,}. Use fewer images.")
        try:
            return {name.lower(): array for name, array in archive.items()}
        except (ValueError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{path} cannot be read: {error}. Save plain arrays, with labels as str.") from error
