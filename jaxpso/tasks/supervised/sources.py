"""A classifier's examples, from whatever a user gave: arrays, a table, an .npz file or a folder."""

from pathlib import Path
from typing import Any, NamedTuple

from jaxpso.reading import pictures
from jaxpso.tasks.supervised.inputs import gathered
from jaxpso.tasks.supervised.pixels import channels_last


class Source(NamedTuple):
    x: Any
    y: Any
    test: Any
    notes: list[str]


def read(x: Any, y: Any, test: Any, extent: pictures.Extent | None) -> Source:
    """A `test` that is given takes the place of any test set in `x`, and neither is trained on."""
    if pictures.is_path(x) == (y is not None):
        raise ValueError("Give either examples x and labels y, or only an .npz file or a folder of images.")
    notes: list[str] = []
    if y is None:
        if pictures.is_path(test) and Path(test).expanduser().resolve() == Path(x).expanduser().resolve():
            raise ValueError(f"{test} holds the training images. Leave out test, or give other images.")
        x, y, held, notes = pictures.read_labelled(x, extent, without=test if pictures.is_path(test) else None)
        if held:
            notes.append(
                f"Its own {len(held[0]):,} held-out images {'are the test set' if test is None else 'are unused'}."
            )
        test = held if test is None else test
    x = x if hasattr(x, "columns") else gathered(x)
    if pictures.is_path(test):
        if extent is None and not pictures.is_archive(test):
            extent = channels_last(x).shape[1:3]
        given = pictures.read_labelled(test, extent)
        test, notes = given.test or given[:2], notes + given.notes
    return Source(x, y, test, notes)
