"""The saved form: a folder with a JSON manifest, and an Orbax checkpoint for the arrays."""

import contextlib
import importlib
import json
import logging
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import jax
import numpy as np

from jaxpso import codec

FORMAT = 1
MANIFEST = "jaxpso.json"
PREFIX = "jaxpso-arrays-"
CHECKPOINTS = "jaxpso-checkpoints"  # a search keeps this folder beside its result
PathLike = str | os.PathLike[str]


class NewerFormatError(ValueError):
    """A save that a later jaxpso made, which must not be taken for a damaged one."""


def check_writable(path: PathLike) -> Path:
    """The absolute path, if it is new, an empty folder, or a folder that jaxpso saved."""
    folder = Path(path).expanduser().resolve()
    if folder.is_dir():
        foreign = [entry for entry in folder.iterdir() if not entry.name.startswith((PREFIX, CHECKPOINTS))]
        if foreign and not (folder / MANIFEST).is_file():
            raise ValueError(f"{path} holds other files, such as {foreign[0].name!r}. Save to a new folder.")
        if (folder / MANIFEST).is_file():
            _manifest(folder)
    nearest = next(place for place in (folder, *folder.parents) if place.exists())
    if not nearest.is_dir():
        raise ValueError(f"{nearest} is a file. Save to a new folder.")
    if not os.access(nearest, os.W_OK):
        raise ValueError(f"{nearest} cannot be written to. Save somewhere else.")
    return folder


def save(value: Any, path: PathLike, *, note: Any = None) -> None:
    """Save `value`. An earlier save in the same folder stays whole until the manifest is swapped.

    A `note` is JSON that can be read without loading the value. Of several processes, only the first writes.
    """
    if jax.process_index():
        return
    folder = check_writable(path)
    arrays: dict[str, np.ndarray] = {}
    tree = codec.encode(value, arrays)
    if note is None and (folder / CHECKPOINTS).is_dir():
        if _readable(folder).get("value") == json.loads(json.dumps(tree)):
            return
        raise ValueError(f"{path} is a search's directory, and keeps only that search's result. Save to a new folder.")
    folder.mkdir(parents=True, exist_ok=True)
    earlier = _manifest(folder)["arrays"] if (folder / MANIFEST).exists() else None
    staging = Path(tempfile.mkdtemp(prefix=PREFIX, dir=folder))
    try:
        staging.chmod(folder.stat().st_mode)
        with _checkpointer() as checkpointer:
            checkpointer.save(staging / "orbax", {"format": np.array([FORMAT]), **arrays})
        (staging / "orbax" / "commit_success.txt").write_text("")  # Orbax puts this machine's path in it
        shapes = {name: [array.shape, array.dtype.name] for name, array in arrays.items()}
        manifest = {"format": FORMAT, "arrays": staging.name, "shapes": shapes, "value": tree, "note": note}
        with open(staging / MANIFEST, "w", encoding="utf-8") as file:
            file.write(json.dumps(manifest))
            file.flush()
            os.fsync(file.fileno())
    except BaseException:
        shutil.rmtree(staging, ignore_errors=True)
        raise
    os.replace(staging / MANIFEST, folder / MANIFEST)
    if earlier:
        shutil.rmtree(folder / earlier, ignore_errors=True)


def load(path: PathLike, classes: Mapping[str, Callable[..., Any]]) -> Any:
    """Load what `save` wrote, building each dataclass by its name in `classes`."""
    folder = Path(path).expanduser().resolve()
    manifest = _manifest(folder)
    try:
        target = {name: np.zeros(*form) for name, form in manifest["shapes"].items()}
        with _checkpointer() as checkpointer:
            arrays = checkpointer.restore(folder / manifest["arrays"] / "orbax", {"format": np.array([0]), **target})
        return codec.decode(manifest["value"], arrays, classes)
    except Exception as error:  # Orbax raises bare exceptions too
        raise ValueError(f"{path} is damaged and cannot be loaded: {str(error)[:200]}") from error


def note(folder: Path) -> Any:
    """The note of the save in a folder, or None if there is none that can be read."""
    return _readable(folder).get("note")


def tidy(folder: Path) -> None:
    """Clear away what a killed or damaged save left, in a folder that is jaxpso's and that nobody is writing to."""
    kept = _readable(folder).get("arrays")
    if not kept:
        (folder / MANIFEST).unlink(missing_ok=True)
    for entry in folder.glob(f"{PREFIX}{'?' * 8}"):
        if entry.name != kept:
            shutil.rmtree(entry, ignore_errors=True)


def _readable(folder: Path) -> dict[str, Any]:
    try:
        return _manifest(folder)
    except NewerFormatError:
        raise
    except ValueError:
        return {}


def _manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise ValueError(f"{folder} holds no saved result: it has no {MANIFEST}. Give the folder passed to save.")
    try:
        manifest = json.loads((folder / MANIFEST).read_text(encoding="utf-8"))
        newer = manifest["format"] > FORMAT
        if not newer and not (
            manifest["arrays"].startswith(PREFIX) and Path(manifest["arrays"]).name == manifest["arrays"]
        ):
            raise KeyError("arrays")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ValueError(f"{folder / MANIFEST} is damaged, or was not written by jaxpso.") from error
    if newer:
        raise NewerFormatError(
            f"{folder} has format {manifest['format']}, and this jaxpso reads up to {FORMAT}. Upgrade jaxpso."
        )
    return manifest


def orbax() -> Any:
    """Orbax, which is slow to import, and which most calls never need."""
    return importlib.import_module("orbax.checkpoint")


@contextlib.contextmanager
def _checkpointer() -> Iterator[Any]:
    """Works in this process alone. By default Orbax would wait for every other."""
    own = jax.process_index()
    alone = orbax().options.MultiprocessingOptions(primary_host=own, active_processes={own})

    def unrepeated(record: logging.LogRecord) -> bool:
        """Orbax logs pages of tracebacks for an error that it also raises."""
        return record.levelno < logging.ERROR or "orbax" not in record.pathname

    logging.getLogger("absl").addFilter(unrepeated)
    try:
        with orbax().StandardCheckpointer(multiprocessing_options=alone) as checkpointer:
            yield checkpointer
            checkpointer.wait_until_finished()
    except ValueError as error:
        if cause := re.search(r"os_error_code='(\d+)'", str(error)):
            raise OSError(int(cause[1]), os.strerror(int(cause[1]))) from error
        raise
    finally:
        logging.getLogger("absl").removeFilter(unrepeated)
