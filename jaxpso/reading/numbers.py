"""From columns of text to numbers, whatever their decimal and thousands marks."""

import re
import unicodedata
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

_BLANK = re.compile(r"|n/?a|n\.a\.?|<na>|-?nan|nat|null|none|nil|missing|\\n|#[a-z/0]+[!?]?|[-–—.?*#:]+")  # noqa: RUF001
_WORDS = {"true": 1.0, "false": 0.0, "inf": np.inf, "infinity": np.inf, "∞": np.inf}
_SCALES = {"k": "e3", "K": "e3", "M": "e6", "B": "e9", "bn": "e9"}
_ORNAMENT = re.compile(r"(?:US|R)?[$€£¥₹₩₽]|\b(?:USD|EUR|GBP|CHF)\b|(?:%|° ?[CF]?|元)$")
_DIGITS = {
    mark: rf"(?:(?:[1-9]\d{{0,2}}(?:(?:[{other} ']\d{{3}})+|(?:{other}\d\d)+{other}\d{{3}})|\d+)"
    rf"(?:{point}\d*)?|{point}\d+)"
    for mark, point, other in ((".", r"\.", ","), (",", ",", r"\."))
}
_NUMBER = {
    mark: re.compile(rf"([-+]?) ?({digits})([eE][-+]?\d+| ?(?:[kKMB]|bn))?(-?)", re.ASCII)
    for mark, digits in _DIGITS.items()
}
_SIGNS = str.maketrans({"\u2212": "-", "\u2013": "-", "\u2019": "'", "\0": None, "\u200b": None})


class Evidence(NamedTuple):
    """What a sample of a column's cells says about it."""

    numeric: bool
    mark: str | None  # The decimal mark that some of its cells prove.
    doubtful: str | None  # A cell, such as 1,234, whose value depends on the mark.


def is_blank(cell: str) -> bool:
    """Whether a cell is empty or says that its value is missing."""
    return _BLANK.fullmatch(cell.strip().lower()) is not None


def parse_number(cell: str, decimal: str) -> float | None:
    """The number in a cell, or None. Thousands marks count only between whole groups of digits.

    >>> parse_number("(1.234,5 €)", ","), parse_number("381.45K", "."), parse_number("2,6", ".")
    (-1234.5, 381450.0, None)
    """
    cell = _ORNAMENT.sub("", unicodedata.normalize("NFKC", cell).translate(_SIGNS).strip()).strip()
    if cell.startswith("(") and cell.endswith(")"):
        cell = "-" + _ORNAMENT.sub("", cell[1:-1]).strip()
    if (word := _WORDS.get(cell.lower().lstrip("+-"))) is not None:
        return -word if cell.startswith("-") else word
    if not (found := _NUMBER[decimal].fullmatch(cell)):
        return None
    sign, digits, scale, trailing = found.groups("")
    if sign and trailing:
        return None
    digits = re.sub(rf"[^\d{decimal}]", "", digits).replace(",", ".")
    return float((trailing or sign) + digits + _SCALES.get(scale.strip(), scale))


def as_text(cell: object) -> str:
    """A cell of mixed type as text. A true number gets a fourth decimal, so that none takes it for 1234."""
    text = str(cell)
    return f"{text}0" if isinstance(cell, float) and text[-4:-3] == "." and "e" not in text else text


def sample(text: pd.Series, size: int = 300) -> list[str]:
    """Cells from all over a column, blanks aside."""
    text = text.dropna() if text.hasnans else text
    positions = np.random.default_rng(0).integers(len(text), size=size) if len(text) > size else None
    picked = text if positions is None else text.iloc[np.sort(np.r_[0, positions, len(text) - 1])]
    cells = picked.tolist()
    blanks = set(filter(is_blank, set(cells)))
    return [cell.strip() for cell in cells if cell not in blanks]


def examine(text: pd.Series) -> Evidence:
    """Whether a column holds numbers, and with which decimal mark."""
    cells = sample(text)
    read = {cell: (parse_number(cell, "."), parse_number(cell, ",")) for cell in set(cells)}
    if 0 < len(cells) >= 2 * sum(read[cell] != (None, None) for cell in cells):
        return Evidence(False, None, None)
    if all(point == comma or None not in (point, comma) for point, comma in read.values()):
        # Marks may be rare, as in rainfall that is mostly 0.
        cells += sample(text[text.str.contains("[.,]").to_numpy(bool, na_value=False)])
    read = {cell: read.get(cell) or (parse_number(cell, "."), parse_number(cell, ",")) for cell in cells}
    points = sum(point is not None and comma is None for point, comma in read.values())
    commas = sum(comma is not None and point is None for point, comma in read.values())
    doubtful = next((cell for cell, pair in read.items() if None not in pair and pair[0] != pair[1]), None)
    mark = "." if points > commas else "," if commas > points else None
    return Evidence(True, mark, doubtful)


def settle_decimal(evidence: Mapping[str, Evidence], separator: str | None) -> str:
    """The decimal mark for the columns that prove none: that of the others, or the separator's custom."""
    marks = {each.mark for each in evidence.values() if each.mark}
    if len(marks) == 1:
        return marks.pop()
    for name, each in evidence.items():
        if each.mark is None and (cell := each.doubtful):
            customary = separator == "," or ("." in cell and separator != ";")
            if marks or not customary:
                raise ValueError(
                    f"{cell!r} in column {name!r} could be {parse_number(cell, '.'):g} or "
                    f"{parse_number(cell, ','):g}. Give the decimal mark: decimal='.' or decimal=','."
                )
    return "."


def read_numbers(text: pd.Series, decimal: str) -> tuple[np.ndarray, np.ndarray]:
    """A column's numbers, and a mask of the cells that are neither numbers nor blank."""
    unreadable = np.zeros(len(text), bool)
    simple = text if decimal == "." else text.str.replace(".", "!", regex=False).str.replace(",", ".")
    try:
        return _cast(simple), unreadable
    except ValueError:
        simple = simple.str.strip()
    plain = simple.str.fullmatch(r"-?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?").fillna(False).to_numpy(bool)
    values = np.full(len(text), np.nan)
    values[plain] = _cast(simple[plain])
    rest = ~plain & text.notna().to_numpy()
    which, cells = pd.factorize(text[rest])
    parsed = np.array([parse_number(cell, decimal) for cell in cells], float)
    values[rest] = parsed[which]
    unreadable[rest] = (np.isnan(parsed) & ~np.array([is_blank(cell) for cell in cells], bool))[which]
    return values, unreadable


def _cast(text: pd.Series) -> np.ndarray:
    if isinstance(text.dtype, pd.ArrowDtype):
        return text.astype("float64[pyarrow]").to_numpy(float, na_value=np.nan)
    return text.to_numpy(object, na_value=np.nan).astype(float)
