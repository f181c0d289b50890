"""Image files as uint8 arrays of one shape."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

MAX_SIDE = 64  # unless a size is given
MAX_BYTES = 2**35  # of all images, unpacked
DIM = 64  # deep images that never reach this as bytes would lose most of their levels
OWN_ARRAY = "Load them into an array yourself, which is then stretched to its range."
Extent = tuple[int, int]


def bounded(height: int, width: int) -> Extent:
    """An extent of the same proportions with no side over `MAX_SIDE`.

    >>> bounded(480, 640), bounded(28, 28)
    ((48, 64), (28, 28))
    """
    share = min(MAX_SIDE / max(height, width), 1)
    return max(round(height * share), 1), max(round(width * share), 1)


def decode(files: Sequence[Path], extent: Extent | None, channels: int | None) -> tuple[np.ndarray, np.ndarray]:
    """The images [readable files, height, width, channels], and which files those are. None takes the usual."""
    with ThreadPoolExecutor() as pool:
        if extent is None:
            sample = files[:: max(len(files) // 64, 1)]
            sizes = [one[0].shape[:2] for one in pool.map(_open, sample) if one]
            extent = bounded(*np.median(sizes, 0).astype(int).tolist()) if sizes else (1, 1)
        if (size := len(files) * extent[0] * extent[1] * 3) > MAX_BYTES:
            raise ValueError(f"The images would take {size:,} bytes; the limit is {MAX_BYTES:,}. Lower size.")
        x, readable = np.empty((len(files), *extent, 3), np.uint8), np.zeros(len(files), bool)
        count, deep = 0, False
        for index, opened in enumerate(pool.map(lambda file: _open(file, extent), files)):
            if opened:
                x[count], readable[index], count, deep = opened[0], True, count + 1, deep or opened[1]
    if channels is None and deep and x[:count].max() < DIM:
        raise ValueError(f"These images use little of the range of their 16 or 32 bits. {OWN_ARRAY}")
    grey = channels == 1 or (channels is None and all((image == image[..., :1]).all() for image in x[:count]))
    return greyed(x[:count]) if grey else x[:count], readable


def greyed(x: np.ndarray) -> np.ndarray:
    """Colour images [..., 3] as grey ones [..., 1], by the weights of ITU-R 601."""
    return (x @ np.array([[0.299], [0.587], [0.114]], np.float32)).round().astype(np.uint8)


def _open(file: Path, extent: Extent | None = None) -> tuple[np.ndarray, bool] | None:
    """An image upright, in RGB and on white, and whether it had over 8 bits. None if the file is not one."""
    from PIL import Image, ImageOps

    try:
        with Image.open(file, formats=("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "PPM")) as opened:
            opened.draft(None, (2 * max(extent or (MAX_SIDE,)),) * 2)  # a JPEG decodes faster at a fraction of its size
            image = ImageOps.exif_transpose(opened)
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        return None
    if deep := image.mode[0] in "IF":  # Pillow would clip 16 bits to white, and round floats from 0 to 1 to black
        values = np.nan_to_num(np.asarray(image, np.float32))
        values = values * (1 / 257 if image.mode[0] == "I" else 255 if values.max() <= 2 else 1)
        if values.min() < -8 or values.max() > 264:
            raise ValueError(f"{file} holds measurements, and not an ordinary picture's values. {OWN_ARRAY}")
        image = Image.fromarray(np.clip(values, 0, 255).round().astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return resized(np.asarray(image.convert("RGB")), extent or image.size[::-1]), deep


def resized(image: np.ndarray, extent: Extent) -> np.ndarray:
    """A uint8 image [height, width, channels] stretched to `extent`."""
    from PIL import Image

    planes = (
        Image.fromarray(plane).resize(extent[::-1], Image.Resampling.BILINEAR) for plane in np.moveaxis(image, 2, 0)
    )
    return np.stack(list(map(np.asarray, planes)), 2)
