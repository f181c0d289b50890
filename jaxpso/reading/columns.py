"""From raw columns to values: numbers read, codes removed, and the target chosen and checked."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from jaxpso.reading import numbers
from jaxpso.reading.codes import find_codes
from jaxpso.reading.names import counted, find, listed, match, role
from jaxpso.reading.options import Codes, Reading, several

Columns = dict[str, pd.Series]


def is_text(column: pd.Series) -> bool:
    """Whether a plain column holds strings."""
    return column.dtype.kind not in "fiuMm"


def convert(
    columns: Columns, reading: Reading, separator: str | None, notes: list[str]
) -> tuple[Columns, Columns, str]:
    """The columns with numbers read from text, the unreadable cells of each, and the decimal mark."""
    columns, unreadable, evidence = dict(columns), {}, {}
    for name, column in columns.items():
        if is_text(column):
            if words := [code for code in given_codes(reading, name) or () if isinstance(code, str)]:
                columns[name] = column = column.mask(column.str.strip().isin(words))
            if (found := numbers.examine(column)).numeric:
                evidence[name] = found
    decimal = reading.decimal or numbers.settle_decimal(evidence, separator)
    for name, found in evidence.items():
        text, mark = columns[name], found.mark or decimal
        values, bad = numbers.read_numbers(text, mark)
        columns[name] = pd.Series(values, text.index, name=name, copy=False)
        if bad.any():
            unreadable[name] = text[bad]
        # Between commas a point is surely the decimal mark. Between tabs it may group thousands.
        if found.doubtful and not found.mark and ("," in found.doubtful + mark or separator not in (",", None)):
            number = numbers.parse_number(found.doubtful, mark)
            notes.append(f"{found.doubtful!r} in {name!r} is read as {number:g}; decimal changes that.")
    if commas := [name for name, found in evidence.items() if found.mark == ","]:
        notes.append(f"The decimal mark is a comma in {listed(commas)}.")
    return columns, unreadable, decimal


def choose_targets(columns: Columns, first: bool, need: bool) -> tuple[str, ...]:
    """The only column that could be the target, or the `first` of several."""
    numeric = [name for name, column in columns.items() if column.dtype.kind == "f"]
    if first or (len(columns) == 1 and need):
        return tuple(columns)[:1]
    possible = [name for name in numeric if columns[name].notna().any() and not _counts_rows(columns[name])]
    possible = possible or numeric
    if len(possible) == 1 or not need:
        return tuple(possible) if len(possible) == 1 else ()
    if not possible:
        found = "; ".join(f"{name!r} has {listed(columns[name].iloc[:2])}" for name in list(columns)[:5])
        raise ValueError(f"There is no column of numbers to forecast. {found}".strip())
    raise ValueError(f"Several columns could be the target: {listed(possible, 30)}. Name one with target.")


def _counts_rows(column: pd.Series) -> bool:
    name = str(column.name)
    unnamed = name.isdigit() or name.lower().startswith("unnamed") or name.lower() in ("id", "#", "t")
    return (unnamed or role(name) is not None) and bool((column.diff().abs().iloc[1:] == 1).all())


def check_values(
    columns: Columns, unreadable: Columns, targets: Sequence[str], lenient: bool, notes: list[str]
) -> None:
    """Refuse text and infinities in a target. Elsewhere, and for a few cells if `lenient`, they are NaN."""
    for name, column in columns.items():
        bad = unreadable.get(name)
        if name in targets and column.dtype.kind != "f":
            text = column.dropna().map(str)
            words = text[[numbers.parse_number(cell, ".") is None for cell in text]]
            bad = words if len(words) else text if len(text) else column
        if bad is not None and len(bad):
            few = lenient and column.dtype.kind == "f" and len(bad) <= max(3, len(column) // 100)
            if name in targets and not few:
                raise ValueError(
                    f"The target {name!r} has {listed(bad.iloc[:1])} in row {bad.index[0]}, which is not a "
                    f"number ({counted(len(bad), 'such cell')}). Correct it, or list it in missing."
                )
            cells = ", ".join(f"{cell!r} in row {row}" for row, cell in bad.iloc[:5].items())
            notes.append(f"{name!r} has {counted(len(bad), 'unreadable cell')}, read as missing: {cells}.")
        if column.dtype.kind == "f" and (infinite := np.isinf(column.to_numpy())).any():
            if name in targets:
                raise ValueError(
                    f"The target {name!r} is {column[infinite].iloc[0]} in row {column.index[infinite][0]}. "
                    "Correct it, or make it a missing value."
                )
            notes.append(f"{name!r} has {counted(int(infinite.sum()), 'infinite value')}, read as missing.")
            columns[name] = column.mask(infinite)


def remove_codes(columns: Columns, reading: Reading, notes: list[str]) -> Codes | Mapping[str, Codes]:
    """Turn the codes for missing values into NaN, and return them by column."""
    settled = {}
    if isinstance(reading.missing, Mapping) and reading.columns is None:
        for name in reading.missing:
            find(name, list(columns), "missing")
    for name, column in columns.items():
        if column.dtype.kind != "f":
            continue
        values, given = column.to_numpy(), given_codes(reading, name)
        codes = find_codes(values) if given is None else given
        if codes:
            settled[name] = codes
        for code in codes:
            if not isinstance(code, str) and (coded := values == code).any():
                values = np.where(coded, np.nan, values)
                columns[name] = pd.Series(values, column.index, name=name, copy=False)
                undo = "; missing=() keeps them" if given is None else ""
                notes.append(f"{name!r} has {counted(int(coded.sum()), 'cell')} of {code:g}, read as missing{undo}.")
        if given is not None and isinstance(reading.missing, Mapping):
            for code in find_codes(values):
                notes.append(f"{name!r} has {code:g}, which is read as a value but looks like a code for missing.")
    return settled if reading.missing is None else reading.missing


def given_codes(reading: Reading, name: str) -> tuple[float | str, ...] | None:
    """The codes for a missing value in one column, or None if they are still to be found."""
    if isinstance(reading.missing, Mapping):
        key = match(name, list(reading.missing))
        return () if key is None else several(reading.missing[key])
    return None if reading.missing is None else several(reading.missing)
