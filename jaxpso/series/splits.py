"""Cutting time into training, validation and test parts, and into rolling folds."""

import math
import numbers
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from jaxpso import checks


class Fold(NamedTuple):
    """Train on the times before `cut`, and validate on those from `cut` to before `end`."""

    cut: int
    end: int


class Split(NamedTuple):
    """The times at which the training, validation and test parts end."""

    train: int
    valid: int
    test: int


def check(split: Any) -> tuple[float, ...]:
    """Three fractions that add up to 1, or three counts. A missing test part is 0."""
    if not isinstance(split, Sequence | np.ndarray) or isinstance(split, str) or len(split) not in (2, 3):
        raise ValueError(f"split needs (training, validation, test) as fractions or row counts, got {split!r}.")
    parts = (*(checks.number("Each part of split", part, 0) for part in split), 0.0)[:3]
    if not parts[0] or not parts[1]:
        raise ValueError(f"split needs a training and a validation part above 0, got {split!r}.")
    if all(isinstance(part, numbers.Integral) or part > 1 or not part for part in split):
        return tuple(checks.whole("Each count in split", part, 0) for part in parts)
    if not math.isclose(sum(parts), 1, abs_tol=1e-6):
        raise ValueError(f"The fractions in split must add up to 1, got {split!r}.")
    return parts


def divide(parts: Sequence[float], rows_at: np.ndarray) -> Split:
    """Place checked `parts` on a clock that has `rows_at[t]` rows at time t.

    >>> divide((0.7, 0.15, 0.15), np.ones(100))
    Split(train=70, valid=85, test=100)
    """
    ends = np.cumsum(parts)
    if isinstance(parts[0], int):
        if ends[-1] > len(rows_at):
            raise ValueError(f"split asks for {ends[-1]:,} rows, but the data has {len(rows_at):,}.")
        return Split(*ends.tolist())
    before = np.cumsum(rows_at)
    return Split(*np.searchsorted(before, ends / ends[-1] * before[-1] + 1e-6, side="right").tolist())


def rolling(last: Fold, count: int, least: int) -> list[Fold]:
    """Up to `count` consecutive folds that end with `last`, each training on `least` times or more."""
    room = last.cut - max(least, last.cut // 2)
    length = min(last.end - last.cut, room // max(count - 1, 1))
    if length < 1:
        return [last] if count <= 2 else rolling(last, count - 1, least)
    return [Fold(last.cut - back * length, last.cut - (back - 1) * length) for back in range(count - 1, 0, -1)] + [last]
