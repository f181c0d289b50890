"""Which rows of a file's cells are the header, which are the data, and which are neither."""

import re

import numpy as np
import pandas as pd

from jaxpso.reading.dates import MONTHS, looks_like_time
from jaxpso.reading.names import counted, fold, listed, role
from jaxpso.reading.numbers import is_blank, parse_number

_HEAD = 400  # The header is sought in this many rows.
_TOTAL = re.compile(r"((grand |sub)?totals?|sum|summe|gesamt|average|mean|итого|合计|总计|合計)\b.{0,20}")
_UNIT = re.compile(r"[(\[].*[)\]]|.*[%°/€$£].*|units?|[kmgc]?(g|m|w|wh|v|l|pa|s)|usd|eur|pcs|[ymd.-]{6,}")


def cut_table(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """The data rows of a file's cells, under their header. Without one, the columns are a RangeIndex."""
    cells = _without_comments(_without_empty(cells, notes), notes)
    rows = _rows(cells.iloc[:_HEAD])
    kinds = np.array([[_kind(cell) for cell in row] for row in rows], str).reshape(len(rows), cells.shape[1])
    lower = kinds[len(rows) // 2 - (len(rows) > 3) :]
    valued = (lower == "value").sum(0) >= np.maximum((lower == "word").sum(0), 1)
    if not valued.any():
        if len(rows) == 1:
            raise ValueError(f"The file has a header, {listed(rows[0])}, and no rows below it. Export the data again.")
        found = f" It starts with {listed(filter(None, rows[0]))}." if rows else ""
        raise ValueError(f"The file has no column of numbers.{found} Export the data with commas, semicolons or tabs.")
    header, start = _find_header(rows, kinds[:, valued])
    stop = len(cells) - _footer(_rows(cells.iloc[start:].iloc[-50:]), valued)
    skipped = [row for at, row in enumerate(rows[:start]) if at != header and not row[0].startswith("#")]
    for where, lines in (("above", skipped), ("below", _rows(cells.iloc[stop:]))):
        if lines:
            shown = listed((" ".join(filter(None, line)) for line in lines), 2)
            notes.append(f"Skipped {counted(len(lines), 'row')} {where} the data: {shown}.")

    body = cells.iloc[start:stop]
    names = [""] * body.shape[1] if header is None else rows[header]
    if _kind(name := names[valued.argmax()]) == "word":  # Files joined end to end repeat their header.
        repeated = _mask(body.iloc[:, int(valued.argmax())] == name)
        if repeated.any():
            notes.append(f"Skipped {counted(int(repeated.sum()), 'repeated header')}.")
            body = body[~repeated]
    used = [at for at, name in enumerate(names) if name or _mask(body.iloc[:, at].str.strip().str.len() > 0).any()]
    body = body.iloc[:, used]
    if header is None:
        notes.append("There is no header, so the columns are named by position, from '0'.")
        return body.set_axis(pd.RangeIndex(len(used)), axis=1)
    names = [re.sub(r"^#\s*(?=\S)", "", names[0]), *names[1:]]
    body = body.set_axis([names[at] for at in used], axis=1)
    _check_width(body)
    return _unfold_months(body, notes)


def _mask(test: pd.Series) -> np.ndarray:
    return test.to_numpy(bool, na_value=False)


def _rows(cells: pd.DataFrame) -> list[list[str]]:
    return [[cell.strip() if isinstance(cell, str) else "" for cell in row] for row in cells.to_numpy(object)]


def _kind(cell: str) -> str:
    if is_blank(cell):
        return "blank"
    if parse_number(cell, ".") is not None or looks_like_time(cell) or not re.search(r"[^\W\d]", cell):
        return "value" if re.search(r"\d", cell) else "blank"
    return "word"


def _without_comments(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    comments = _mask(cells.iloc[:, 0].str.startswith("#")).copy()
    if not comments.any():
        return cells
    comments[comments] = [not re.match(r"#[A-Z\d][A-Z\d/]*[!?]?$", cell) for cell in cells.iloc[comments, 0]]
    if comments.sum() > 1:
        notes.append(f"Skipped {counted(int(comments.sum()), 'comment line')}.")
    if cells.shape[1] > 1:  # The last of the opening comments may be the header.
        comments[max(int(comments.argmin()) - 1, 0)] = False
    return cells[~comments]


def _without_empty(cells: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    empty = np.arange(len(cells))
    for column in cells:
        text = cells[column] if len(empty) == len(cells) else cells[column].iloc[empty]
        # In a lone column, a quoted "" is a missing value and not an empty row.
        blank = text.str.isspace() if cells.shape[1] == 1 else text.str.strip() == ""
        empty = empty[_mask(text.isna()) | _mask(blank)]
    if not len(empty):
        return cells
    notes.append(f"Skipped {counted(len(empty), 'empty row')}.")
    return cells.drop(cells.index[empty])


def _find_header(rows: list[list[str]], kinds: np.ndarray) -> tuple[int | None, int]:
    """The positions of the header and of the first data row, from the kinds of cell in columns of values."""
    named = [cell for cell in rows[0] if cell]
    if len(rows) > 1 and len(rows[0]) > 1 and named == [str(position) for position in range(len(named))]:
        return 0, 1  # As pandas writes a frame whose columns have no names.
    values, words = (kinds == "value").sum(1), (kinds == "word").sum(1)
    clean = (values > 0) & (words == 0)
    full = clean & (2 * values >= np.median(values[len(rows) // 2 :]))
    # Details above a table may hold numbers too, so the data is where several such rows follow each other.
    run = next((at for at in range(len(rows)) if full[at : at + 5].all()), len(rows))

    def could_be_header(at: int) -> bool:
        filled = sum(map(bool, rows[at]))
        title = filled == 1 and rows[at][0] and (kinds.shape[1] > 1 or rows[at][0].startswith("#"))
        if title or not words[at] or 2 * filled < kinds.shape[1]:
            return False
        if any(map(role, rows[at])):
            return True
        return (words[at] > values[at] or (at == 0 and kinds[0, 0] == "word")) and (
            words[at] > 1 or not clean[:at].any()
        )

    def merit(at: int) -> tuple[int, ...]:
        names = [fold(cell) for cell in rows[at] if cell]
        units = sum(bool(_UNIT.fullmatch(name)) for name in names)
        timely = any(map(role, names))
        comment = rows[at][0].startswith("#") and len(rows[at][0]) > 1
        wordy = 2 * units < len(names), not _has_number(rows[at])
        return not comment, words[at], len(set(names)), timely, *wordy, at

    candidates = [at for at in range(run) if could_be_header(at) and rows[at] not in rows[:at]]
    if not candidates:
        return None, int((values > 0).argmax())
    header = max(candidates, key=merit)
    start = header + 1
    while start < len(rows) - 1 and not values[start] and not _has_number(rows[start]):
        if not words[start] and any(cell.isalpha() and is_blank(cell) for cell in rows[start]):
            break  # A row of NA is data, and a row of units is not.
        start += 1
    return header, start


def _has_number(row: list[str]) -> bool:
    """Whether a cell has a number beside its words, as "about 12" does."""
    return any(re.search(r"(^|\s)-?\d[\d.,]*($|\s)", cell) for cell in row)


def _footer(rows: list[list[str]], valued: np.ndarray) -> int:
    """How many of the last rows are totals or remarks."""
    count = 0
    for at in range(len(rows) - 1, 0, -1):
        kinds = np.array([_kind(cell) for cell in rows[at]])
        total = any(
            _TOTAL.fullmatch(fold(cell)) and sum(row[column] == cell for row in rows) == 1
            for column, cell in enumerate(rows[at])
        )
        remark = "value" not in kinds[valued] and (kinds[0] == "word" or rows[at][0].startswith("```"))
        if remark and not valued[0]:  # A label that other rows have too heads a row of missing values.
            remark = sum(row[0] == rows[at][0] for row in rows) == 1
        if total or remark:
            count = len(rows) - at
        elif len(rows) - at > count + 1 or sum(map(bool, rows[at])) > 1 or len(kinds) == 1:
            break
    return count


def _check_width(body: pd.DataFrame) -> None:
    """Rows with numbers beyond the header have a separator inside a value, which shifts their cells."""
    if body.shape[1] > 1 and body.columns[0] and not body.columns[-1]:
        extra = _mask(body.iloc[:, -1].str.strip().str.fullmatch(r"[-+.\d]*\d"))
        if extra.any():
            raise ValueError(
                f"Row {body.index[extra][0]} has more numbers than the header has names. Name every column, "
                "and put quotes around values that contain the separator."
            )


def _unfold_months(table: pd.DataFrame, notes: list[str]) -> pd.DataFrame:
    """Turn a grid with a row for each year and a column for each month into one column."""
    months = [MONTHS.get(fold(name)) for name in table.columns[1:13]]
    if months != list(range(1, 13)) or not table.iloc[:, 0].str.fullmatch(r"\s*\d{4}\s*").all():
        return table
    notes.append("The grid of years and months is read as one monthly column, 'value'.")
    values = pd.Series(table.iloc[:, 1:13].to_numpy(object, na_value="").ravel())
    unfolded = pd.DataFrame(
        {"year": table.iloc[:, 0].to_numpy(object).repeat(12), "month": months * len(table), "value": values}
    ).set_axis(table.index.repeat(12))
    known = np.flatnonzero(~values.map(is_blank).to_numpy(bool))
    return unfolded.iloc[known.min(initial=len(values)) : known.max(initial=0) + 1]
