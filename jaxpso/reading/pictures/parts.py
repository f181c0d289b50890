"""Which of a data set's named parts train, and which one tests."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

Pair = tuple[np.ndarray, np.ndarray]
ROLES = {"train": "train", "training": "train", "test": "test", "testing": "test"}
ROLES |= dict.fromkeys(("val", "valid", "validation"), "validation")


class Labelled(NamedTuple):
    """Examples and their labels, with a test set if the source has one."""

    x: np.ndarray
    y: np.ndarray
    test: Pair | None
    notes: list[str]


def role(name: str) -> str | None:
    """What a part's name says of it.

    >>> role("seg_train"), role("Val"), role("trains")
    ('train', 'validation', None)
    """
    return next((ROLES[word] for word in re.split("[^a-z]+", name.lower()) if word in ROLES), None)


def assembled(parts: Mapping[str, Pair], notes: list[str]) -> Labelled:
    """Join parts named by role. The validation part tests if there is no test part, and otherwise trains."""
    parts = dict(parts)
    held = next((name for name in ("test", "validation") if name in parts), None) if len(parts) > 1 else None
    test = parts.pop(held) if held else None
    if len(parts) > 1:
        notes = [*notes, "The validation images join the training images, which are split anew."]
    x, y = (np.concatenate(some) if len(some) > 1 else some[0] for some in zip(*parts.values(), strict=True))
    return Labelled(x, y, test, notes)
