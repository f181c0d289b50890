"""The commands' part for images."""

from typing import Any

import numpy as np
import pandas as pd

import jaxpso
from jaxpso.cli.arguments import IMAGES, READING, TASK
from jaxpso.reading.pictures import holds_images

SHARED = ("split", "metric", "epochs", "patience", "final_epochs")


def problem(file: str, options: dict[str, Any], shown: dict[str, Any]) -> Any:
    """What to give `optimize`: a series' file as it is, or a task of images, whose flags leave `options`."""
    if not holds_images(file):
        _refuse(options, IMAGES, "a series")
        return file
    _refuse(options | shown, {*READING, *TASK, "level", "future", "output"} - set(SHARED), "images")
    return jaxpso.Classification(
        file, images=True, **{name: options.pop(name) for name in (*IMAGES, *SHARED) if name in options}
    )


def labels(model: Any, file: str | None, shown: dict[str, Any]) -> Any:
    """A table of each image's likeliest label and its probability."""
    _refuse(shown, ("level", "future"), "images")
    if file is None:
        raise ValueError("This model classifies images. Name an image, a folder of them or an .npz file.")
    chances = pd.DataFrame(model.predict_proba(file), columns=model.classes)
    table = pd.DataFrame({"label": chances.idxmax(axis=1), "probability": chances.max(axis=1)})
    return table.reset_index(names=table.index.name or "image")


def account(file: str) -> dict[str, Any]:
    """How a folder or an .npz file is read."""
    task = jaxpso.Classification(file, images=True)
    parts = dict(zip(("training", "validation", "test"), np.diff([0, *task.split]).tolist(), strict=True))
    counts = np.bincount(task.data().y[: task.split.test]).tolist()
    classes = dict(zip(map(str, np.asarray(task.classes)), counts, strict=False))
    return {"images": parts, "shape": task.inputs.shape, "classes": classes, "notes": task.notes}


def _refuse(options: dict[str, Any], names: Any, kind: str) -> None:
    if unused := [f"--{name.replace('_', '-')}" for name in options if name in names]:
        raise ValueError(f"{', '.join(unused)} cannot be used with {kind}.")
