"""Trees of dataclasses, containers, frames and plain values as JSON, with their large arrays apart.

Decoding builds only the classes that the caller lists, so it runs no code from a save.
"""

import dataclasses
import datetime
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd


class Unsaved(str):
    """The name of a function or class that was among the saved values. Code itself is never saved."""


def encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    def each(values: Iterable[Any]) -> list[Any]:
        return [encode(one, arrays) for one in values]

    match value:
        case Unsaved():
            return {"unsaved": str(value)}
        case np.generic():
            return encode(value.item(), arrays)
        case float() if not math.isfinite(value):
            return {"float": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case list():
            return each(value)
        case tuple():
            return {"tuple": each(value)}
        case dict():
            return {"dict": [each(value), each(value.values())]}
        case np.ndarray() if value.dtype.kind in "biuf" and value.size > 16:
            arrays[name := f"a{len(arrays)}"] = np.ascontiguousarray(value)
            return {"array": name}
        case np.ndarray():
            kind = value.dtype.name if value.dtype.kind in "biuf" else "object"
            return {"values": [each(value.ravel().tolist()), value.shape, kind]}
        case pd.DatetimeIndex():
            utc = value.to_numpy(f"datetime64[{value.unit}]")
            return {"times": each([utc.view(np.int64), utc.dtype.name, _zone(value.tz), value.name])}
        case pd.TimedeltaIndex():
            return {"durations": each([value.values.view(np.int64), value.values.dtype.name, value.name])}
        case pd.RangeIndex():
            return {"range": each([value.start, value.stop, value.step, value.name])}
        case pd.Index():
            return {"index": each([value.to_numpy(), value.name])}
        case pd.DataFrame():
            columns = {name: pd.Index(column) for name, column in value.items()}
            return {"frame": each([columns, value.index])}
        case _ if dataclasses.is_dataclass(value) and not isinstance(value, type):
            fields = [field.name for field in dataclasses.fields(value) if field.metadata.get("saved", True)]
            return {
                "class": [
                    type(value).__name__,
                    {name: encode(getattr(value, name), arrays) for name in fields},
                ]
            }
        case _ if callable(value):
            return {"unsaved": getattr(value, "__name__", type(value).__name__)}
        case _ if value is pd.NA:
            return None
    raise ValueError(f"{value!r} cannot be saved: use numbers, text, tuples or arrays in its place.")


def _zone(zone: Any) -> str | None:
    """The name by which pandas finds a time zone again."""
    if zone is not None and hasattr(zone, "_filename"):
        return "dateutil/" + zone._filename.split("zoneinfo/")[-1]
    fixed = None if zone is None else zone.utcoffset(None)
    return None if zone is None else str(zone if fixed is None else datetime.timezone(fixed))


def decode(node: Any, arrays: dict[str, np.ndarray], classes: Mapping[str, Callable[..., Any]]) -> Any:
    def each(nodes: Iterable[Any]) -> list[Any]:
        return [decode(one, arrays, classes) for one in nodes]

    match node:
        case list():
            return each(node)
        case {"float": text}:
            return float(text)
        case {"unsaved": name}:
            return Unsaved(name)
        case {"tuple": items}:
            return tuple(each(items))
        case {"dict": [keys, values]}:
            return dict(zip(each(keys), each(values), strict=True))
        case {"array": name}:
            return np.asarray(arrays[name])
        case {"values": [values, shape, kind]}:
            return np.fromiter(each(values), kind).reshape(shape)
        case {"times": parts}:
            ticks, kind, zone, name = each(parts)
            times = pd.DatetimeIndex(ticks.view(kind), name=name)
            return times.tz_localize("UTC").tz_convert(zone) if zone else times
        case {"durations": parts}:
            ticks, kind, name = each(parts)
            return pd.TimedeltaIndex(ticks.view(kind), name=name)
        case {"range": parts}:
            start, stop, step, name = each(parts)
            return pd.RangeIndex(start, stop, step, name=name)
        case {"index": parts}:
            values, name = each(parts)
            return pd.Index(values, name=name, tupleize_cols=False)
        case {"frame": parts}:
            columns, index = each(parts)
            return pd.DataFrame({name: column.array for name, column in columns.items()}, index=index)
        case {"class": [name, fields]}:
            return classes[name](**dict(zip(fields, each(fields.values()), strict=True)))
    return node
