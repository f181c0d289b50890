import numpy as np
import pandas as pd
import pytest

from jaxpso.reading import Reading, load_table

HOURS = pd.date_range("2023-12-30 22:00", periods=60, freq="7h")
DAYS = pd.date_range("2023-12-25", periods=30)
MONTHS = pd.date_range("2019-11-01", periods=30, freq="MS")
QUARTERS = pd.date_range("2019-01-01", periods=9, freq="QS")
WEEKS = pd.date_range("2020-12-14", periods=9, freq="7D")


def index_of(columns, **options):
    frame = pd.DataFrame(columns)
    return load_table(frame.assign(y=np.arange(len(frame)) / 2), Reading("y", **options)).frame.index


@pytest.mark.parametrize(
    ("times", "form"),
    [(HOURS, form) for form in ("%Y-%m-%dT%H:%M:%S", "%d/%m/%Y %H:%M", "%m/%d/%y %I:%M %p", "%d.%m.%Y %H.%M.%S")]
    + [(HOURS, form) for form in ("%B %d, %Y at %I:%M%p", "%a %b %d %H:%M:%S %Y", "%Y%m%d%H", "%Y%m%dT%H%M%S")]
    + [(DAYS, form) for form in ("%d-%b-%y", "%A, %d %B %Y", "%Y/%m/%d", "%Y%m%d", "%d%b%Y")]
    + [(MONTHS, form) for form in ("%Y-%m", "%b-%y", "%B %Y", "%m/%Y", "%YM%m", "%Y%m", "%d/%m/%Y", "%m/%d/%Y")]
    + [(WEEKS, "%G-W%V"), (pd.date_range("2023-11-01", periods=200), "%y-%m-%d")],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_spellings(write, times, form):
    path = write("date;y\n" + "".join(f"{time:{form}};1\n" for time in times))
    assert load_table(path).frame.index.tolist() == times.tolist()


@pytest.mark.parametrize(
    ("columns", "times"),
    [
        ({"when": [f"Q{t.quarter} {t.year}" for t in QUARTERS]}, QUARTERS),
        ({"when": [f"{t.year}年{t.month}月{t.day}日" for t in DAYS]}, DAYS),
        ({"when": ["1. März 2024", "2. März 2024"]}, ["2024-03-01", "2024-03-02"]),
        ({"when": ["31/12/68", "01/01/69"]}, ["1968-12-31", "1969-01-01"]),
        ({"when": ["13/01/2024 23:00", "14/01/2024"]}, ["2024-01-13 23:00", "2024-01-14"]),
        ({"when": ["2024-01-13 23:00", "2024-01-13 24:00"]}, ["2024-01-13 23:00", "2024-01-14"]),
        (
            {"when": ["2024-01-13 09:00 EST", "2024-07-13 09:00 EDT"]},
            ["2024-01-13 09:00", "2024-07-13 09:00"],
        ),
        ({"when": DAYS.date}, DAYS),
        ({"when": MONTHS.to_period()}, MONTHS),
        ({"date": DAYS.to_julian_date() - 2415018.5}, DAYS),
        ({"timestamp": HOURS.as_unit("ms").asi8}, HOURS),
        ({"Year": [1999, 2000]}, ["1999-01-01", "2000-01-01"]),
        ({"year": MONTHS.year, "month": MONTHS.month_name()}, MONTHS),
        ({"year": QUARTERS.year, "quarter": QUARTERS.quarter}, QUARTERS),
        ({"year": DAYS.year, "doy": DAYS.day_of_year}, DAYS),
        (WEEKS.isocalendar()[["year", "week"]].reset_index(drop=True), WEEKS),
        ({"year": HOURS.year, "month": HOURS.month, "day": HOURS.day, "hour": HOURS.hour}, HOURS),
        ({"Time": HOURS.strftime("%I:%M %p"), "Date": HOURS.strftime("%d/%m/%Y")}, HOURS),
        ({"date": HOURS.normalize(), "time": HOURS.hour * 100}, HOURS),
        ({"t": ["2024-03-08 00:00-05:00", "2024-03-11 00:00-04:00"]}, ["2024-03-08", "2024-03-11"]),
        ({"t": ["2024-03-31T01:00+01:00", "2024-03-31T03:00+02:00"]}, ["2024-03-31T00Z", "2024-03-31T01Z"]),
    ],
)
def test_other_forms_of_time(columns, times):
    assert index_of(columns).tolist() == [pd.Timestamp(time) for time in times]


def test_day_order_is_asked_for_only_where_the_dates_leave_it_open():
    doubtful = {"date": ["01/02/2024", "01/03/2024", "01/04/2024"]}
    with pytest.raises(ValueError, match=r"'01/02/2024'.*dayfirst"):
        index_of(doubtful)
    assert index_of(doubtful, dayfirst=True)[0] == pd.Timestamp("2024-02-01")
    assert index_of(doubtful, dayfirst=False)[0] == pd.Timestamp("2024-01-02")


def test_day_orders_are_never_mixed():
    with pytest.raises(ValueError, match="no readable time"):
        index_of({"date": [*DAYS.strftime("%d/%m/%Y"), *DAYS[:7].strftime("%m/%d/%Y")]})


@pytest.mark.parametrize("cells", [["1-01", "1-02", "1-03"], ["01-Jan", "02-Jan", "03-Jan"]])
def test_dates_without_a_year_are_not_invented(cells):
    assert index_of({"month": cells}).tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="cannot be read as a time"):
        index_of({"month": cells}, time="month")


def test_a_row_without_a_time_is_left_out_and_named():
    table = load_table({"date": ["2024-02-28", "2024-02-29", "2024-02-30", "2024-03-01"], "y": [1, 2, 3, 5]})
    assert table.frame["y"].tolist() == [1, 2, 5]
    assert any("2024-02-30" in note for note in table.notes)


def test_a_year_or_count_that_repeats_is_a_time_only_across_series():
    assert index_of({"year": [2020] * 3 + [2021] * 3}).tolist() == list(range(6))
    assert index_of({"period": [1, 2, 3] * 2}).tolist() == list(range(6))
    assert index_of({"period": [1, 2, 3] * 2, "shop": list("aaabbb")}).tolist() == [1, 2, 3] * 2


def test_named_columns_may_be_called_anything():
    parts = {"a": DAYS.year, "b": DAYS.month, "c": DAYS.day}
    assert index_of(parts, time=["a", "b", "c"]).tolist() == DAYS.tolist()
    assert index_of({"n": [30, 10, 20]}, time="n").tolist() == [10, 20, 30]
    assert index_of({"date": DAYS[::-1]}, time=()).tolist() == list(range(30))
