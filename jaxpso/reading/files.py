"""From a file to its cells. The readers are optional, so each is imported where it is used."""

import csv
import importlib
import re
import zipfile
from collections import Counter
from pathlib import Path
from typing import IO, Any

import numpy as np
import pandas as pd

from jaxpso.reading.names import find, listed, match
from jaxpso.reading.numbers import as_text
from jaxpso.reading.options import Reading

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
MAX_UNPACKED_BYTES = 2**30
MAX_SHEET_CELLS = 50_000_000
_SEPARATORS = {",": "commas", ";": "semicolons", "\t": "tabs", "|": "bars"}
_NO_SEPARATOR = "\x1f"  # A character that no text has.


def read_parquet(path: Path) -> pd.DataFrame:
    """A Parquet file's table."""
    _require("pyarrow")
    try:
        return pd.read_parquet(path, engine="pyarrow")
    except (OSError, ValueError) as error:
        raise ValueError(f"{path} is not a readable Parquet file ({error}). Export it again.") from error


def read_text(path: Path, decimal: str | None, notes: list[str]) -> tuple[pd.DataFrame, str]:
    """A text file's cells, as strings indexed by row number from 1, and its separator."""
    data = path.read_bytes()
    guess = _require("chardetng_py").detect(data, allow_utf8=True)
    text, encoding = _require("webencodings").decode(data, guess)
    head = re.split(r"\r\n?|\n", text[:1_000_000])
    lines = [line for line in head if line.strip() and not line.startswith(("#", "sep="))][:200]
    if not lines:
        raise ValueError(f"{path} is empty. Export the data again.")
    if len(re.findall(r"[\x01-\x08\x0e-\x19]", text[:4096])) > 2 or text[:4096].count("\0") > len(text[:4096]) / 3:
        raise ValueError(f"{path} is not a text file. Unpack it, or save it as CSV, Excel or Parquet.")
    separator = _separator(lines, decimal)
    parts = f"separated by {_SEPARATORS[separator]}" if separator in _SEPARATORS else "in one column"
    notes.append(f"Read {path.name} as {encoding.name} text, {parts}.")
    try:
        return _split(text, lines, separator), separator
    except (csv.Error, ValueError) as error:
        raise ValueError(f"{path} cannot be split into cells ({error}). Check its quotes.") from error


def _separator(lines: list[str], decimal: str | None) -> str:
    # A lone column of numbers with commas is told from two columns by its header, which has no comma.
    numbers = all(re.fullmatch(r'\s*"?[-+]?[\d.,\s]+"?\s*', line) and "\t" not in line for line in lines[1:])
    if numbers and (decimal == "," or not any(mark in lines[0] for mark in _SEPARATORS)):
        commas = [cell for line in lines[1:] for cell in line.split(",")[1:]]
        if all(re.fullmatch(r'\d+"?\s*|\d{3}\.\d+"?\s*', cell) for cell in commas):
            return _NO_SEPARATOR
    # Titles and remarks would mislead the sniffer, so it sees the lower rows and the first that splits.
    split = [line[:2000].replace("\0", "") for line in lines if any(mark in line for mark in _SEPARATORS)]
    if len(split) < len(lines) / 3:
        return _NO_SEPARATOR
    sample = "\n".join(split[:1] + split[max(len(split) // 2, 1) :][:50])
    dialect = _require("clevercsv").Sniffer().sniff(sample, delimiters=list(_SEPARATORS))
    return dialect.delimiter if dialect and dialect.delimiter else _NO_SEPARATOR


def _split(text: str, lines: list[str], separator: str) -> pd.DataFrame:
    """Arrow splits the rows of the usual width, fast; titles, footers and short rows are put back after."""
    arrow, arrow_csv = _require("pyarrow"), _require("pyarrow.csv")

    def cells(line: str) -> list[str]:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])

    odd: dict[int, list[str]] = {}

    def set_aside(row: Any) -> str:
        odd[row.number] = cells(row.text)
        return "skip"

    width = Counter(len(cells(line)) for line in reversed(lines)).most_common(1)[0][0]
    names = [str(position) for position in range(width)]
    if f'{separator} "' in "".join(lines):
        text = text.replace(f'{separator} "', f'{separator}"')
    table = arrow_csv.read_csv(
        arrow.BufferReader(text.encode()),
        arrow_csv.ReadOptions(column_names=names, use_threads=False, block_size=2**24),
        arrow_csv.ParseOptions(
            delimiter=separator,
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        arrow_csv.ConvertOptions(
            column_types=dict.fromkeys(names, arrow.string()),
            null_values=[""],
            strings_can_be_null=True,
            quoted_strings_can_be_null=width > 1,
        ),
    )
    frame = table.to_pandas(types_mapper=pd.ArrowDtype).set_axis(range(width), axis=1)
    frame.index = np.delete(np.arange(1, len(frame) + len(odd) + 1), [number - 1 for number in odd])
    if odd:
        columns = range(max(width, *map(len, odd.values())))
        padded = [row + [""] * (len(columns) - len(row)) for row in odd.values()]
        rest = pd.DataFrame(padded, index=list(odd), dtype=object)
        text_type = pd.ArrowDtype(arrow.string())
        parts = [part.reindex(columns=columns).astype(text_type) for part in (frame, rest)]
        frame = pd.concat(parts).sort_index()
    if '"' in text and text.count('"') % 2 and text.count("\n") > len(frame):
        raise ValueError("a quote is never closed, and swallows the rows after it")
    return frame


def read_workbook(path: Path, reading: Reading, notes: list[str]) -> tuple[pd.DataFrame, str]:
    """The cells of one sheet, by default the fullest, as strings indexed by row number, and its name."""
    calamine = _require("python_calamine")
    try:
        _check_size(path)
        sheets = pd.read_excel(path, sheet_name=None, engine="calamine", header=None, dtype=object, na_filter=False)
    except (calamine.CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a readable workbook ({error}). Save it again, or as CSV.") from error
    sizes = {name: (sheet != "").sum().sum() for name, sheet in sheets.items()}
    filled = [name for name, size in sizes.items() if size]
    if not filled:
        raise ValueError(f"{path} is empty. Export the data again.")
    if reading.sheet is None or (reading.columns and len(filled) == 1 and not match(reading.sheet, filled)):
        name = max(filled, key=lambda name: sizes[name])
    else:
        name = find(reading.sheet, list(sheets), "sheet", noun="sheet")
    others = [other for other in filled if other != name]
    notes.append(f"Read sheet {name!r} of {path.name}.")
    if others and reading.sheet is None:
        notes.append(f"The workbook also has {listed(others)}; choose with sheet.")
    cells = sheets[name].map(lambda cell: None if cell == "" else as_text(cell))
    return cells.set_axis(cells.index + 1).astype(object), name


def _check_size(path: Path) -> None:
    """Refuse a workbook that would fill the memory: the reader holds every cell of the used range."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
        if size > MAX_UNPACKED_BYTES:
            raise ValueError(
                f"{path} unpacks to {size / 2**30:.1f} GiB, and the limit is 1. Save it as CSV or Parquet."
            )
        for name in archive.namelist():
            with archive.open(name) as member:
                column, row = _last_cell(member)
            if sum((letter - 64) * 26**place for place, letter in enumerate(column[::-1])) * row > MAX_SHEET_CELLS:
                raise ValueError(
                    f"A sheet of {path} reaches cell {column.decode()}{row}, and the limit is "
                    f"{MAX_SHEET_CELLS:,} cells. Delete the stray cells, or save it as CSV or Parquet."
                )


def _last_cell(sheet: IO[bytes]) -> tuple[bytes, int]:
    """The column and row of a sheet's far corner. A sheet written as a stream does not declare it."""
    text = sheet.read(4096)
    if used := re.search(rb'<dimension ref="\w+:([A-Z]{1,3})(\d+)"', text):
        return used[1], int(used[2])
    columns, row, is_sheet = {b""}, 0, b"<worksheet" in text
    while is_sheet and text:
        columns.update(re.findall(rb'<c r="([A-Z]{1,3})', text))
        if last := re.match(rb'<c r="[A-Z]+(\d+)"', text[text.rfind(b'<c r="') :]):
            row = int(last[1])
        text = text[-32:] + more if (more := sheet.read(2**22)) else b""
    return max(columns, key=lambda column: (len(column), column)), row


def _require(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(
            f"Reading this file needs {module}. Install the `files` extra: pip install 'jaxpso[files]'."
        ) from error
