"""Images and their labels, from a folder or an .npz file."""

import os
from pathlib import Path
from typing import Any

from jaxpso.reading.pictures.archives import is_archive, read_archive, read_array
from jaxpso.reading.pictures.decoding import Extent, bounded, greyed, resized
from jaxpso.reading.pictures.folders import read_folder, read_unlabelled
from jaxpso.reading.pictures.parts import Labelled

__all__ = ["Extent", "Labelled", "bounded", "greyed", "is_archive", "read_array", "read_unlabelled", "resized"]


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def holds_images(value: Any) -> bool:
    """Whether a path is one for `read_labelled`, and not a table's."""
    return is_path(value) and (Path(value).expanduser().is_dir() or is_archive(value))


def read_labelled(path: Any, extent: Extent | None, *, without: Any = None) -> Labelled:
    """Read an .npz file, or a folder with a subfolder for each class, whose images are brought to `extent`.

    The folder `without`, if it lies inside, is passed over.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise ValueError(f"{path} does not exist. Name an .npz file, or a folder with a subfolder for each class.")
    return read_folder(path, extent, without) if path.is_dir() else read_archive(path)
