"""The commands' part for images."""

from pathlib import Path
from typing import Any

import jaxpso
from jaxpso.cli.arguments import IMAGES, READING, TASK

SHARED = ("split", "metric", "epochs", "patience", "final_epochs")


def are_images(file: str) -> bool:
    return Path(file).is_dir() or Path(file).suffix.lower() == ".npz"


def problem(file: str, options: dict[str, Any], shown: dict[str, Any]) -> Any:
    """What to give `optimize`: a series' file as it is, or a task of images, whose flags leave `options`."""
    if not are_images(file):
        _refuse(options, IMAGES, "a series")
        return file
    _refuse(options | shown, {*READING, *TASK, "level", "future", "output"} - set(SHARED), "images")
    return jaxpso.Classification(file, **{name: options.pop(name) for name in (*IMAGES, *SHARED) if name in options})


def labels(model: Any, file: str | None, shown: dict[str, Any]) -> Any:
    """A table of each image's likeliest label and its probability."""
    import pandas as pd

    _refuse(shown, ("level", "future"), "images")
    if file is None:
        raise ValueError("This model classifies images. Name an image, a folder of them or an .npz file.")
    chances = pd.DataFrame(model.predict_proba(file), columns=model.classes)
    table = pd.DataFrame({"label": chances.idxmax(axis=1), "probability": chances.max(axis=1)})
    return table.reset_index(names=table.index.name or "image")


def account(file: str) -> dict[str, Any]:
    """How a folder or an .npz file is read."""
    import pandas as pd

    from jaxpso.reading import pictures

    x, y, test, notes = pictures.read_labelled(file, None)
    counts = pd.Series(y.ravel()).astype(str).value_counts(sort=False).sort_index().to_dict()
    tested = len(test[0]) if test else 0
    return {"images": len(x), "test_images": tested, "shape": x.shape[1:], "classes": counts, "notes": notes}


def _refuse(options: dict[str, Any], names: Any, kind: str) -> None:
    if unused := [f"--{name.replace('_', '-')}" for name in options if name in names]:
        raise ValueError(f"{', '.join(unused)} cannot be used with {kind}.")
