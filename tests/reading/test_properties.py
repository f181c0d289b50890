"""Seeded fuzzing: any spelling gives the data back, and any damage gives a table or a ValueError."""

import csv
import io

import numpy as np
import pandas as pd
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxpso.reading import Reading, load_table

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=60)
FORMS = ["%Y-%m-%d %H:%M", "%d/%m/%Y %H:%M", "%m/%d/%Y %I:%M %p", "%d.%m.%y %H:%M", "%d %b %Y %H:%M:%S"]
CELLS = [
    *(
        "",
        " ",
        "date",
        "year",
        "month",
        "time",
        "y",
        "Total",
        "#",
        "# x",
        "NA",
        "inf",
        '"',
        "\0",
        "é",
        "\u0663",
    ),
    *("1", "12", "2024", "-999", "1,5", "1.234", "1e999", "20240131", "45000", "1700000000", "(3)", "True"),
    *(
        "2024-01-31",
        "0001-01-01",
        "9999-12-31",
        "31/01/2024",
        "01/02/03",
        "Jan-20",
        "2024Q1",
        "25:61",
        "10:30",
    ),
    *("2024-01-31T10:00Z", "2024-01-31 10:00:00.123456789+05:30", "1 mai 2024"),
]


@seeded
@given(
    cents=st.lists(st.integers(-(10**9), 10**9), min_size=3, max_size=30),
    start=st.dates(pd.Timestamp("1950").date(), pd.Timestamp("2040").date()),
    step=st.sampled_from(["5min", "h", "D", "7D"]),
    form=st.sampled_from(FORMS),
    separator=st.sampled_from(",;\t|"),
    marks=st.sampled_from([("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ",")]),
    title=st.sampled_from(["", "Report\n\n", "# a, b; c\n"]),
    random=st.randoms(use_true_random=False),
)
def test_any_spelling_gives_the_data_back(write, cents, start, step, form, separator, marks, title, random):
    times, values = pd.date_range(start, periods=len(cents), freq=step), np.array(cents) / 100
    spelling = str.maketrans({",": marks[0], ".": marks[1]})
    rows = [[f"{t:{form}}", f"{v:,.2f}".translate(spelling)] for t, v in zip(times, values, strict=True)]
    random.shuffle(rows)
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows([["Date", "Value"], *rows])
    path, dayfirst = write(title + text.getvalue()), form.startswith("%d")
    frame = load_table(path, Reading(dayfirst=dayfirst, missing=())).frame
    assert (frame.index.tolist(), frame["Value"].tolist()) == (times.tolist(), values.tolist())
    assert index_or_refusal(path) in (times.tolist(), "dayfirst")


def index_or_refusal(path):
    try:
        return load_table(path).frame.index.tolist()
    except ValueError as error:
        return "dayfirst" if "dayfirst" in str(error) else error


def check_table_or_own_message(data):
    try:
        table = load_table(data, need_target=False)
    except ValueError as error:
        raised_in = error.__traceback__
        while raised_in.tb_next:
            raised_in = raised_in.tb_next
        if not (raised_in.tb_frame.f_globals["__name__"].startswith("jaxpso") and str(error).endswith(".")):
            raise
        return
    assert not table.frame.index.hasnans
    assert table.reading.id or table.frame.index.is_monotonic_increasing
    assert not np.isinf(table.frame.select_dtypes(float).to_numpy()).any()


@settings(seeded, max_examples=150)
@given(st.lists(st.lists(st.sampled_from(CELLS), max_size=3), max_size=6), st.sampled_from(",;\t"))
def test_any_file_gives_a_table_or_a_message(write, rows, separator):
    check_table_or_own_message(write("\n".join(separator.join(row) for row in rows)))


@settings(seeded, max_examples=150)
@given(st.lists(st.sampled_from(CELLS) | st.text("0123456789-/.: TZ+", max_size=20), min_size=1, max_size=4))
def test_any_column_of_dates_gives_a_table_or_a_message(cells):
    check_table_or_own_message({"date": cells, "y": 1.0})
