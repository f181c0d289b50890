"""Images and their labels, from a folder or an .npz file."""

import os
import zipfile
import zlib
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

MAX_SIDE = 64  # unless a size is given
MAX_BYTES = 2**35  # of all images, unpacked
NAMED = 5
HELD_OUT = ("test", "testing", "val", "valid", "validation")
Extent = tuple[int, int]
Pair = tuple[np.ndarray, np.ndarray]


class Labelled(NamedTuple):
    """Examples and their labels, with a test set if the source has one."""

    x: np.ndarray
    y: np.ndarray
    test: Pair | None
    notes: list[str]


def is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)


def bounded(height: int, width: int) -> Extent:
    """An extent of the same proportions with no side over `MAX_SIDE`.

    >>> bounded(480, 640), bounded(28, 28)
    ((48, 64), (28, 28))
    """
    share = min(MAX_SIDE / max(height, width), 1)
    return max(round(height * share), 1), max(round(width * share), 1)


def read_labelled(path: Any, extent: Extent | None) -> Labelled:
    """Read an .npz file, or a folder with a subfolder for each class, whose images are brought to `extent`."""
    path = Path(path).expanduser()
    if not path.exists():
        raise ValueError(f"{path} does not exist. Name an .npz file, or a folder with a subfolder for each class.")
    return _read_folder(path, extent) if path.is_dir() else _read_archive(path)


def read_unlabelled(source: Any, extent: Extent, channels: int) -> tuple[np.ndarray, list[str], list[str]]:
    """The images in a file, a folder or a list of files; the files read; and notes on those skipped."""
    if is_path(source) and Path(source).expanduser().is_dir():
        files, named = _files(Path(source).expanduser()), False
    else:
        files, named = [Path(one).expanduser() for one in ([source] if is_path(source) else source)], True
    x, readable = _decode(files, extent, channels)
    skipped = [str(file) for file, good in zip(files, readable, strict=True) if not good]
    if skipped and named:
        raise ValueError(f"{skipped[0]} is not an image that can be read.")
    return x, [str(file) for file, good in zip(files, readable, strict=True) if good], _skipped(skipped)


def is_archive(source: Any) -> bool:
    return is_path(source) and Path(source).suffix.lower() == ".npz"


def read_array(path: Any) -> np.ndarray:
    """The images to predict on in an .npz file: its only array, its test images, or else its other images."""
    arrays = _arrays(Path(path).expanduser())
    if len(arrays) == 1:
        return next(iter(arrays.values()))
    return _labelled_pair(path, arrays, _pair(arrays, *HELD_OUT) or _pair(arrays, "train") or _pair(arrays))[0]


def _read_archive(path: Path) -> Labelled:
    arrays = _arrays(path)
    return Labelled(
        *_labelled_pair(path, arrays, _pair(arrays, "train") or _pair(arrays)), _pair(arrays, *HELD_OUT), []
    )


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


def _pair(arrays: dict[str, np.ndarray], *parts: str) -> Pair | None:
    """The images and labels of the first of `parts` that is there, such as x_test and y_test."""
    forms = [form for part in parts for form in (f"{{}}_{part}", f"{part}_{{}}")] or ["{}"]
    spellings = [(one.format(x), one.format(y)) for one in forms for x, y in (("x", "y"), ("images", "labels"))]
    return next(((arrays[x], arrays[y]) for x, y in spellings if x in arrays and y in arrays), None)


def _labelled_pair(path: Any, arrays: dict[str, np.ndarray], found: Pair | None) -> Pair:
    if found is None:
        names = "x and y, or x_train, y_train, x_test and y_test"
        raise ValueError(f"{path} holds {', '.join(arrays)}. Name its arrays {names}.")
    return found


def _read_folder(root: Path, extent: Extent | None) -> Labelled:
    parts = {one.name.lower(): one for one in root.iterdir() if one.is_dir() and not _hidden(one.name)}
    training = parts.get("train") or parts.get("training")
    divided = training is not None and parts.keys() <= {"train", "training", *HELD_OUT}
    held = next((parts[name].name for name in HELD_OUT if name in parts), None) if divided else None
    files = _files(root)
    places = [file.relative_to(root) for file in files]
    classed = [index for index, place in enumerate(places) if len(place.parts) > 1 + divided]
    x, readable = _decode([files[index] for index in classed], extent, None)
    read = [places[index] for index, good in zip(classed, readable, strict=True) if good]
    y, tested = np.array([one.parts[divided] for one in read]), np.array([one.parts[0] == held for one in read], bool)
    if len(set(y[~tested])) < 2:
        raise ValueError(f"{root} needs a subfolder of images for each class, and two classes or more.")
    notes = [f"Read {len(x):,} images as {x.shape[1]} x {x.shape[2]}, in {'grey' if x.shape[3] == 1 else 'colour'}."]
    notes += _skipped([one.as_posix() for one in sorted(set(places) - set(read))])
    if not tested.any():
        return Labelled(x, y, None, notes)
    return Labelled(x[~tested], y[~tested], (x[tested], y[tested]), [*notes, f"The test images are those in {held}/."])


def _hidden(name: str) -> bool:
    return name.startswith(".") or name == "__MACOSX"


def _files(root: Path) -> list[Path]:
    """Every file below `root`, in one order on any system. Hidden folders hold copies and thumbnails."""
    found = []
    for folder, folders, names in os.walk(root):
        # A class may be a link to a folder elsewhere. Links further down are not followed, since they may loop.
        if folder == str(root):
            linked = [name for name in folders if (root / name).is_symlink() and not _hidden(name)]
            found += [Path(at, name) for one in linked for at, _, below in os.walk(root / one) for name in below]
        folders[:] = [name for name in folders if not _hidden(name)]
        found += [Path(folder, name) for name in names]
    return sorted((file for file in found if file.is_file()), key=lambda file: file.parts)


def _skipped(names: Sequence[str]) -> list[str]:
    more = f" and {len(names) - NAMED:,} more" * (len(names) > NAMED)
    return [f"Left out what is not a readable image of a class: {', '.join(names[:NAMED])}{more}."] if names else []


def _decode(files: Sequence[Path], extent: Extent | None, channels: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The images [readable files, height, width, channels], and which files those are. None takes the usual."""
    with ThreadPoolExecutor() as pool:
        if extent is None:
            sample = files[:: max(len(files) // 64, 1)]
            sizes = [one.shape[:2] for one in pool.map(_open, sample) if one is not None]
            extent = bounded(*np.median(sizes, 0).astype(int).tolist()) if sizes else (1, 1)
        if (size := len(files) * extent[0] * extent[1] * 3) > MAX_BYTES:
            raise ValueError(f"The images would take {size:,} bytes; the limit is {MAX_BYTES:,}. Lower size.")
        x, readable = np.empty((len(files), *extent, 3), np.uint8), np.zeros(len(files), bool)
        count = 0
        for index, image in enumerate(pool.map(lambda file: _open(file, extent), files)):
            if image is not None:
                x[count], readable[index], count = image, True, count + 1
    grey = channels == 1 or (channels is None and all((image == image[..., :1]).all() for image in x[:count]))
    return greyed(x[:count]) if grey else x[:count], readable


def greyed(x: np.ndarray) -> np.ndarray:
    """Colour images [..., 3] as grey ones [..., 1], by the weights of ITU-R 601."""
    return (x @ np.array([[0.299], [0.587], [0.114]], np.float32)).round().astype(np.uint8)


def _open(file: Path, extent: Extent | None = None) -> np.ndarray | None:
    """An image upright and in RGB, with what is transparent white. None if the file is not one."""
    from PIL import Image, ImageOps

    try:
        with Image.open(file, formats=("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM")) as opened:
            opened.draft(None, (2 * max(extent or (MAX_SIDE,)),) * 2)  # a JPEG decodes faster at a fraction of its size
            image = ImageOps.exif_transpose(opened)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    if image.mode[0] in "IF":  # Pillow would clip 16 bits to white, and round floats from 0 to 1 to black
        values = np.nan_to_num(np.asarray(image, np.float32))
        scale = 1 / 257 if image.mode[0] == "I" else 255 if values.max() <= 2 else 1
        image = Image.fromarray(np.clip(values * scale, 0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return resized(np.asarray(image.convert("RGB")), extent or image.size[::-1])


def resized(image: np.ndarray, extent: Extent) -> np.ndarray:
    """A uint8 image [height, width, channels] stretched to `extent`."""
    from PIL import Image

    planes = (
        Image.fromarray(plane).resize(extent[::-1], Image.Resampling.BILINEAR) for plane in np.moveaxis(image, 2, 0)
    )
    return np.stack(list(map(np.asarray, planes)), 2)
