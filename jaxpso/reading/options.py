"""The choices that say how a table is read, and the table that results."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import pandas as pd

Name = str | int
Codes = float | str | Sequence[float | str]


@dataclass(frozen=True)
class Reading:
    """How a table is read. Whatever is None is inferred.

    Attributes:
        target: The column or columns to forecast. An integer is a name if a column has it, else a position.
        time: The column or columns that hold the time; `()` keeps the rows in their order.
        id: The column that tells several series apart.
        dayfirst: Whether 01/02/2024 is the first of February.
        decimal: "." or ",": the decimal mark of columns whose own numbers leave it open.
        missing: The codes that stand for a missing value, for all columns or by column; `()` for none.
        sheet: The name or position of a workbook's sheet.
        columns: The columns of an earlier table, whose spelling the columns of this one take.

    >>> Reading(target=["sales"], missing=-99).missing
    (-99.0,)
    """

    target: Name | Sequence[Name] | None = None
    time: Name | Sequence[Name] | None = None
    id: Name | None = None
    dayfirst: bool | None = None
    decimal: str | None = None
    missing: Codes | Mapping[str, Codes] | None = field(default=None, hash=False)
    sheet: Name | None = None
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise ValueError(f"decimal must be '.' or ',', not {self.decimal!r}.")
        if self.dayfirst not in (None, True, False):
            raise ValueError(f"dayfirst must be True or False, not {self.dayfirst!r}.")
        # One plain form for each value, so that a reading equals itself once saved and loaded.
        for option in ("target", "time", "id", "sheet", "columns"):
            object.__setattr__(self, option, _plain(getattr(self, option)))
        if isinstance(self.id, tuple):
            raise ValueError(f"id takes one column, not {self.id!r}. Join them into one column first.")
        if isinstance(self.missing, Mapping):
            object.__setattr__(self, "missing", {str(k): _codes(v) for k, v in self.missing.items()})
        elif self.missing is not None:
            object.__setattr__(self, "missing", _codes(self.missing))


@dataclass(frozen=True)
class Table:
    """A clean table, and an account of how it was read.

    Attributes:
        frame: The rows in time order, one series after another, indexed by dates, durations or numbers.
            Numbers are float64, with NaN where one is missing. Repeated times stay, and nothing is filled.
        targets: The names of the columns to forecast.
        reading: The choices made, with which new data is read in the same way.
        notes: What was understood and what was repaired, in sentences.
    """

    frame: pd.DataFrame
    targets: tuple[str, ...]
    reading: Reading
    notes: tuple[str, ...]


def several(value: Any) -> tuple[Any, ...]:
    """An option that takes nothing, one value or several, as a tuple."""
    if value is None:
        return ()
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _plain(name: Any) -> Any:
    if name is None or isinstance(name, str):
        return name
    if isinstance(name, Iterable):
        return tuple(_plain(each) for each in name)
    return int(name) if isinstance(name, Integral) else str(name)


def _codes(codes: Any) -> tuple[float | str, ...]:
    def plain(code: Any) -> float | str:
        try:
            return float(code)
        except (TypeError, ValueError):
            return str(code)

    return tuple(code for code in map(plain, several(codes)) if code == code)
