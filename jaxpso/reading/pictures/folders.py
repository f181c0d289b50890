"""Images in folders, labelled by the folders' names."""

import os
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jaxpso.reading.pictures.decoding import Extent, decode
from jaxpso.reading.pictures.parts import Labelled, assembled, role

NAMED = 5
STRAY_SHARE = 0.05  # of the images; a larger folder beside train/ is no accident


def read_folder(root: Path, extent: Extent | None, without: Any) -> Labelled:
    files = _files(root, without)
    places = [file.relative_to(root) for file in files]
    inside = [index for index, place in enumerate(places) if len(place.parts) > 1]
    x, readable = decode([files[index] for index in inside], extent, None)
    read = [places[index] for index, good in zip(inside, readable, strict=True) if good]
    roles, labels = (np.array(column, str) for column in _sorted_out(root, read))
    used = (roles != "") & (labels != "")
    if not used.any():
        raise ValueError(f"{root} needs a subfolder of images for each class.")
    kind, classes = "grey" if x.shape[3] == 1 else "colour", np.unique(labels[used]).tolist()
    notes = [f"Read {used.sum():,} images as {x.shape[1]} x {x.shape[2]}, in {kind}, of the classes {_some(classes)}."]
    kept = {place for place, one in zip(read, used, strict=True) if one}
    notes += _skipped([place.as_posix() for place in places if place not in kept])
    members = {str(part): used & (roles == part) for part in sorted(set(roles[used]))}
    return assembled({part: (x[own], labels[own]) for part, own in members.items()}, notes)


def read_unlabelled(source: Any, extent: Extent, channels: int) -> tuple[np.ndarray, list[str], list[str]]:
    """The images in a file, a folder or a list of files; the files read; and notes on those skipped."""
    paths = [Path(one).expanduser() for one in (source if isinstance(source, list | tuple) else [source])]
    folder = len(paths) == 1 and paths[0].is_dir()
    files = _files(paths[0]) if folder else paths
    x, readable = decode(files, extent, channels)
    skipped = [str(file) for file, good in zip(files, readable, strict=True) if not good]
    if skipped and not folder:
        raise ValueError(f"{skipped[0]} is not an image that can be read.")
    if not len(x):
        raise ValueError(f"{source} holds no image that can be read.")
    return x, [str(file) for file, good in zip(files, readable, strict=True) if good], _skipped(skipped)


def _sorted_out(root: Path, places: Sequence[Path]) -> tuple[list[str], list[str]]:
    """Each image's role and label, or "" for none. A train/ that holds no folders of classes is itself a class."""
    tops = [place.parts[0] for place in places]
    roles = [role(top) or "" for top in tops]
    # An unpacked archive often repeats its name, as in train/train/cats.
    below = [place.parts[2 if place.parts[1] == place.parts[0] else 1 : -1] for place in places]
    labels = [folders[0] if folders else "" for folders in below]
    if len({label for part, label in zip(roles, labels, strict=True) if part == "train" and label}) < 2:
        return ["train"] * len(tops), tops
    for top, count in Counter(top for top, part in zip(tops, roles, strict=True) if not part).items():
        if count > max(STRAY_SHARE * len(places), 2):
            raise ValueError(
                f"{root} has folders of classes for training, and images in {top}/ too. Give the training folder "
                "alone, and any other as test. If these are all classes, rename the one that is called train."
            )
    return roles, labels


def _files(root: Path, without: Any = None) -> list[Path]:
    """Every file below `root`, in one order on any system. Hidden folders hold copies and thumbnails."""
    found, seen = [], {Path(without).expanduser().resolve()} if without else set()
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := Path(folder).resolve()) in seen:  # a link may lead back
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        found += [Path(folder, name) for name in sorted(names)]
    return [file for file in found if file.is_file()]


def _some(names: Sequence[str]) -> str:
    return ", ".join(names[:NAMED]) + f" and {len(names) - NAMED:,} more" * (len(names) > NAMED)


def _skipped(names: Sequence[str]) -> list[str]:
    return [f"Left out what is not a readable image of a class: {_some(names)}."] if names else []
