"""Tables as CSV and JSON."""

import json
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from jaxpso import checks

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def flat(forecast: Any) -> pd.DataFrame:
    """A forecast as a table with one header row, its times and ids among the columns."""
    frame = pd.DataFrame(forecast)
    if not isinstance(forecast, pd.Series | pd.DataFrame):
        frame = frame.set_axis(pd.RangeIndex(1, len(frame) + 1, name="step"))
    frame = frame.set_axis([" ".join(name) if isinstance(name, tuple) else str(name) for name in frame.columns], axis=1)
    dated = isinstance(frame.index.get_level_values(-1), pd.DatetimeIndex)
    names = [name or ("time" if dated else "row") for name in frame.index.names]
    return frame.reset_index(names=names, allow_duplicates=True)


def csv(frame: pd.DataFrame) -> str:
    """CSV in which users' text stays text when a spreadsheet opens it."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.lstrip(" ").startswith(FORMULA_STARTS) else cell

    return frame.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\n")


def check_new(path: str, *inputs: str | None, overwrite: bool) -> None:
    """Refuse, before the work starts, a path that cannot be written or that would destroy something."""
    target = checks.file_path(path)
    if target.exists() and any(one and Path(one).exists() and target.samefile(one) for one in inputs):
        raise ValueError(f"{path} is an input of this command. Write to another file.")
    if target.is_file() and not overwrite:
        raise ValueError(f"{path} exists. Write to another file, or add --overwrite.")


def check_all_new(paths: list[str], *inputs: str | None, overwrite: bool, kept: Sequence[Path] = ()) -> None:
    """Check each path, and that it is neither another of them nor one of those to be `kept`."""
    taken = [path.resolve() for path in kept]
    for path in paths:
        if Path(path).resolve().parent not in taken or Path(path).parent.exists():  # else the save will make its folder
            check_new(path, *inputs, overwrite=overwrite)
        if Path(path).resolve() in taken:
            raise ValueError(f"{path} has another use in this command. Give each output a name of its own.")
        taken.append(Path(path).resolve())


def to_json(value: Any) -> str:
    """Strict JSON, with null for what is not finite and ISO 8601 for times."""

    def plain(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: plain(one) for key, one in item.items()}
        if isinstance(item, list | tuple):
            return [plain(one) for one in item]
        if isinstance(item, pd.Timestamp):
            return item.isoformat()
        return None if isinstance(item, float) and not math.isfinite(item) else item

    return json.dumps(plain(value), indent=2, default=str)
