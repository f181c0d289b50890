import gzip
import subprocess
import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from jaxpso.reading import Reading, files, load_table, read_series

DAYS = pd.date_range("2024-01-10", periods=8)
VALUES = [1.5, 2.25, -3.0, 4.5, 5.0, 6.5, 7.0, 8.25]
ROWS = "".join(f"{day:%Y-%m-%d},{value}\n" for day, value in zip(DAYS, VALUES, strict=True))
PLAIN = "date,sales\n" + ROWS
LINES = PLAIN.splitlines()

LAYOUTS = {
    "plain": PLAIN,
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "spaces and quotes": "\n".join('"' + line.replace(",", '", "') + '"' for line in LINES),
    "capitals": PLAIN.upper(),
    "empty rows and columns": PLAIN.replace("\n", ",,\n,,,\n\n"),
    "comments": "# a, b, c, d\n" * 300 + PLAIN + "# end\n",
    "commented header": "# made today\n# " + PLAIN,
    "separator line": "sep=;\n" + PLAIN.replace(",", ";"),
    "title and details": "Sales report\nExported,2024-02-01\nRows,8\n\n" + PLAIN,
    "units": "date,sales\n,(kg)\n" + ROWS,
    "total and remark": PLAIN + "Total,32\nSource: the shop, 2024\n",
    "joined files": "\n".join([*LINES[:4], LINES[0], *LINES[4:]]),
    "newest first": "\n".join([LINES[0], *LINES[:0:-1]]),
    "short rows": "date,sales,remark\n" + ROWS.replace("4.5", "4.5,rain"),
    "row numbers": "\n".join(f"{row - 1 if row else ''},{line}" for row, line in enumerate(LINES)),
}


@pytest.mark.parametrize("text", LAYOUTS.values(), ids=LAYOUTS)
def test_every_layout_gives_the_same_series(write, text):
    table = load_table(write(text))
    assert [name.lower() for name in table.targets] == ["sales"]
    assert table.frame[table.targets[0]].tolist() == VALUES
    assert table.frame.index.tolist() == DAYS.tolist()


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("收盘价和成交金额", "gbk"),
        ("Температура воздуха", "cp1251"),
        ("Température", "cp1252"),
        ("売上", "utf-16"),
    ],
)
def test_encodings(write, name, encoding):
    assert load_table(write(f"date,{name}\n{ROWS}", encoding=encoding)).targets == (name,)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1.5\n2.5\n3\n", [1.5, 2.5, 3]),
        ("level\n1,5\n2,5\n3\n", [1.5, 2.5, 3]),
        ('level\n1\n""\n\n3\n', [1, np.nan, 3]),
        ("level\n(m)\n1\n2\n", [1, 2]),
        ("level\nNA\n1\n2\n", [np.nan, 1, 2]),
        ("level\nabout 7\n1\n2\n3\n", [np.nan, 1, 2, 3]),
        ("shop,level\na,1\nb,2\na,3\nTotal,6\n", [1, 2, 3]),
        (",0\n0,7\n1,9\n2,8\n", [7, 9, 8]),
        (ROWS, VALUES),
    ],
)
def test_lone_columns_and_files_without_a_header(write, text, values):
    table = load_table(write(text))
    np.testing.assert_array_equal(table.frame[table.targets[0]], values)


def test_a_grid_of_years_and_months_becomes_one_column(write):
    grid = "Year,Jan,Feb,Mar,Apr,May,Jun,Jul,Aug,Sep,Oct,Nov,Dec,All\n2020" + ",.5" * 13 + "\n2021,1" + ",***" * 12
    frame = read_series(write("Means\n" + grid))
    assert frame["value"].tolist() == [0.5] * 12 + [1]
    assert frame.index[-1] == pd.Timestamp("2021-01-01")


def test_a_few_unreadable_cells_are_named_and_many_are_refused(write):
    frame = read_series(write(PLAIN.replace("2.25", "?0.2")))
    assert np.isnan(frame["sales"].iloc[1])
    assert any("'?0.2' in row 3" in note for note in frame.attrs["notes"])
    many = write("level\n" + "1\n2\n3\n4\n5\n6\nbroken\n" * 5)
    with pytest.raises(ValueError, match="'broken' in row 8"):
        load_table(many)
    assert load_table(many, Reading(missing="broken")).frame["level"].count() == 30


def test_parquet(tmp_path):
    pd.DataFrame({"sales": VALUES}, DAYS).to_parquet(tmp_path / "a.parquet")
    frame = read_series(tmp_path / "a.parquet")
    assert (frame["sales"].tolist(), frame.index.tolist()) == (VALUES, DAYS.tolist())


def test_workbooks_give_their_fullest_sheet_or_the_one_named(tmp_path):
    path = tmp_path / "a.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"version": [1]}).to_excel(book, sheet_name="About", index=False)
        data = pd.DataFrame({"date": DAYS, "sales": 1.234, "typed": "2,5"})
        data.to_excel(book, sheet_name="Data", index=False, startrow=2, startcol=1)
    frame = read_series(path)
    assert (frame.iloc[0].tolist(), frame.index.tolist()) == ([1.234, 2.5], DAYS.tolist())
    assert list(read_series(path, sheet="about")) == ["version"]
    with pytest.raises(ValueError, match="Did you mean 'Data'"):
        read_series(path, sheet="Dat")


def test_workbooks_that_would_fill_the_memory_are_refused(tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"] = book.active["XFD1048576"] = 1
    book.save(tmp_path / "stray.xlsx")
    with pytest.raises(ValueError, match="reaches cell XFD1048576"):
        read_series(tmp_path / "stray.xlsx")
    streamed = openpyxl.Workbook(write_only=True)
    sheet = streamed.create_sheet()
    for row in [[*[None] * 16_000, 1], *[[1]] * 4000]:
        sheet.append(row)
    streamed.save(tmp_path / "streamed.xlsx")
    with pytest.raises(ValueError, match="reaches cell WQK4001"):
        read_series(tmp_path / "streamed.xlsx")
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 10**6)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", bytes(2 * 10**6))
    with pytest.raises(ValueError, match="unpacks to"):
        read_series(tmp_path / "big.xlsx")


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "is empty"),
        ("date,sales\n", "a.csv", "no rows below it"),
        (PLAIN.replace("4.5", '"4.5'), "a.csv", "quote is never closed"),
        (PLAIN.replace("4.5", "1,004.5"), "a.csv", "Row 5 has more numbers"),
        (PLAIN.replace("4.5", "inf"), "a.csv", "inf in row 5"),
        (gzip.compress(PLAIN.encode(), mtime=0), "a.gz", "not a text file"),
        (PLAIN, "a.xlsx", "not a readable workbook"),
        (PLAIN, "a.parquet", "not a readable Parquet"),
    ],
    ids=lambda value: value[-24:] if isinstance(value, str) else "bytes",
)
def test_bad_files_name_their_fault(write, content, name, message):
    with pytest.raises(ValueError, match=message):
        load_table(write(content, name))


def test_missing_files_folders_and_readers(tmp_path, write, monkeypatch):
    with pytest.raises(ValueError, match="There is no file"):
        load_table(tmp_path / "none.csv")
    with pytest.raises(ValueError, match="cannot be read"):
        load_table(tmp_path)
    monkeypatch.setitem(sys.modules, "clevercsv", None)
    with pytest.raises(ValueError, match=r"jaxpso\[files\]"):
        load_table(write(PLAIN))


def test_frames_need_none_of_the_optional_readers():
    code = """
import sys
sys.modules.update(dict.fromkeys(["pyarrow", "clevercsv", "webencodings", "chardetng_py", "python_calamine"]))
from jaxpso.reading import load_table
table = load_table({"day": ["13 March 2024 10:00+01:00", "14 March 2024 10:00+01:00"], "y": ["1,5", None]})
assert table.frame["y"].iloc[0] == 1.5 and table.frame.index[0].day == 13
"""
    subprocess.run([sys.executable, "-c", code], check=True)


def test_padding_after_an_id_splits_no_series(write):
    assert set(read_series(write("t,shop,y\n1,a\0,5\n2,a,6\n"), time="t", id="shop")["shop"]) == {"a"}


def test_points_that_may_group_thousands_between_tabs_are_noted(write):
    notes = read_series(write("year\triders\n2020\t1.200\n2021\t1.337\n")).attrs["notes"]
    assert "'1.200' in 'riders' is read as 1.2; decimal changes that." in notes
