"""Checks of users' options, made once at the edge and before any tracing."""

import difflib
import math
import numbers
from collections.abc import Collection
from pathlib import Path
from typing import Any


def whole(name: str, value: Any, low: int, high: float = math.inf) -> int:
    """Return `value` as an int, if it is a whole number from `low` to `high`."""
    if not (_is_real(value) and value == int(value) and low <= value <= high):
        raise ValueError(f"{name} must be a whole number {_range(low, high)}, got {value!r}.")
    return int(value)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    """Return `value` as a float, if it is a finite number from `low` to `high`."""
    if not (_is_real(value) and low <= value <= high):
        raise ValueError(f"{name} must be a finite number {_range(low, high)}".strip() + f", got {value!r}.")
    return float(value)


def one_of(kind: str, value: Any, allowed: Collection[Any]) -> Any:
    """Return `value` if it is allowed; otherwise suggest the nearest name and list them all."""
    if any(value is item or (isinstance(value, str) and value == item) for item in allowed):
        return value
    nearest = difflib.get_close_matches(str(value), [str(item) for item in allowed], n=1)
    hint = f" Did you mean {nearest[0]!r}?" if nearest else ""
    raise ValueError(f"Unknown {kind} {value!r}.{hint} Choose from: {', '.join(map(str, allowed))}.")


def file_path(path: Any) -> Path:
    """Return `path`, if a file could be written there."""
    if Path(path).is_dir() or not Path(path).resolve().parent.is_dir():
        raise ValueError(f"Cannot write {path}. Name a file in a folder that exists.")
    return Path(path)


def _is_real(value: Any) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


def _range(low: float, high: float) -> str:
    if math.isfinite(high):
        return f"from {low:,} to {high:,}"
    return f"of at least {low:,}" if math.isfinite(low) else ""
