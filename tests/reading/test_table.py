from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from jaxpso.reading import Reading, load_table

DAYS = pd.date_range("2024-01-10", periods=4)
HOURS = pd.timedelta_range(0, periods=4, freq="h")
Y = [3.0, 1.0, 4.0, 1.0]


@pytest.mark.parametrize(
    ("data", "index"),
    [
        (Y, range(4)),
        (np.array(Y, np.int8), range(4)),
        (np.c_[Y, [5, 6, 7, 8]], range(4)),
        (pd.Series(Y, [10, 20, 30, 40]), [10, 20, 30, 40]),
        (pd.Series(Y, [0, 1, 5, 6]), range(4)),
        (pd.Series(Y, [-0.2, -0.1, 0, 0.1]), [-0.2, -0.1, 0, 0.1]),
        (pd.Series(Y, np.array([0, 0.1, 0.2, 0.3], np.float32)), [0, 0.1, 0.2, 0.3]),
        (pd.Series(Y, [0, 0.1, 0.5, 0.6]), range(4)),
        (pd.Series(Y, pd.Index([2001.0, 2002, 2003, 2004], name="year")), pd.date_range("2001", "2004", freq="YS")),
        (pd.Series(Y, HOURS)[::-1], HOURS),
        (pd.DataFrame({"time": HOURS, "y": Y}), HOURS),
        (pd.Series(Y, pd.MultiIndex.from_product([HOURS, ["a"]])), HOURS),
        (pd.Series(Y[::-1])[::-1], range(4)),
        (pd.Series(Y, DAYS)[::-1], DAYS),
        (pd.Series(Y, DAYS.to_period()), DAYS),
        (pd.Series(Y, DAYS.strftime("%d/%m/%Y")), DAYS),
        (pd.Series(Y, DAYS.tz_localize("Asia/Tokyo")), DAYS.tz_localize("Asia/Tokyo")),
        (pd.DataFrame({"when": DAYS, "y": Y}).convert_dtypes(dtype_backend="pyarrow"), DAYS),
    ],
)
def test_kinds_of_data(data, index):
    table = load_table(data)
    assert table.frame[table.targets[0]].tolist() == Y
    assert table.frame.index.tolist() == list(index)
    pd.testing.assert_frame_equal(load_table(data, table.reading).frame, table.frame)


@pytest.mark.parametrize("dtype", ["Int64", "Float32", "boolean", "category", "object", "string", "int8[pyarrow]"])
def test_every_numeric_type_becomes_float64(dtype):
    column = load_table(pd.Series([1, None, 0], dtype="Int64").astype(dtype)).frame["0"]
    np.testing.assert_array_equal(column.to_numpy(), np.array([1, np.nan, 0]), strict=True)


def test_polars():
    pl = pytest.importorskip("polars")
    dated = load_table(pl.DataFrame({"when": list(DAYS.date), "y": Y})).frame
    assert (dated.index.tolist(), dated["y"].tolist()) == (DAYS.tolist(), Y)
    zoned = pl.from_pandas(pd.DataFrame({"t": DAYS.tz_localize("CET"), "y": Y}))
    assert load_table(zoned).frame.index.tolist() == DAYS.tz_localize("CET").tolist()
    assert load_table(pl.Series(Y)).frame["0"].tolist() == Y


def test_decimals_and_masked_arrays():
    for data in ([Decimal("1.234"), None], np.ma.array([1.234, 5], mask=[False, True])):
        np.testing.assert_array_equal(load_table(data).frame["0"], [1.234, np.nan])


def test_the_input_is_neither_changed_nor_shared():
    data = pd.DataFrame({"y": np.r_[-9999.0, np.arange(20)], "x": 1.0, 7: " a "})
    before = data.copy()
    table = load_table(data, Reading("y"))
    table.frame.iloc[:, :2] = 0.0
    pd.testing.assert_frame_equal(data, before)
    assert table.frame["7"].iloc[0] == "a"


def test_several_series_are_sorted_within_each():
    data = pd.DataFrame({"date": DAYS[[1, 1, 0, 0]], "shop": ["b", "a", "b", "a"], "y": Y})
    for form in (data, data.set_index(["shop", "date"]), data.set_index(["date", "shop"])):
        table = load_table(form)
        assert table.reading.id == "shop"
        assert table.frame[["shop", "y"]].to_numpy().tolist() == [["b", 4], ["b", 3], ["a", 1], ["a", 1]]
        assert load_table(Y, table.reading).frame["y"].tolist() == Y


def test_ids_in_a_file_keep_their_zeros(write):
    table = load_table(write("item,y\n007,1\n7,2\n007,3\n7,4\n"), Reading(id="item"))
    assert table.frame["item"].tolist() == ["007", "007", "7", "7"]
    assert table.frame["y"].tolist() == [1, 3, 2, 4]


def test_new_data_is_read_as_the_training_file_was(write):
    first = load_table(write("Date;Sales;Price\n13/01/2024;1.234,5;2\n14/01/2024;7;3\n"), Reading("sales"))
    reading = first.reading
    new = load_table(write("PRICE;date;sales \n4;01/02/2024;1.234\n"), reading)
    assert new.frame.to_dict("index") == {pd.Timestamp("2024-02-01"): {"Price": 4, "Sales": 1234}}
    for data in (Y, pd.Series(Y), pd.Series(Y, DAYS), first.frame, np.c_[Y, Y]):
        assert load_table(data, reading).targets == ("Sales",)
    assert load_table(write("Date;Price\n01/02/2024;4\n"), reading, need_target=False).targets == ()


def test_an_integer_target_is_a_position():
    assert load_table(np.ones((3, 4)), Reading([2, -1])).targets == ("2", "3")


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"sales": Y, "price": Y}, {}, "Several columns.*'sales', 'price'"),
        ({"sales": Y, "price": Y}, {"target": "slaes"}, "Did you mean 'sales'"),
        (pd.Series(Y, DAYS), {"time": "date"}, "no column 'date' for time"),
        ({"date": DAYS, "y": Y}, {"target": "date"}, "not a number"),
        ({"a": Y, "b": Y}, {"target": "a", "time": "a"}, "both the target and the time"),
        ({"y": [1, 2, "oops", 4]}, {}, "'oops' in row 2"),
        ([1, np.inf], {}, "inf in row 1"),
        ([np.nan] * 3, {}, "has no numbers"),
        ({"s": ["a", None], "y": [1, 2]}, {"id": "s"}, "Row 1 has no 's'"),
        ([], {}, "empty"),
        ([[1, 2], [3]], {}, "differ in length"),
        (np.ones((2, 2, 2)), {}, r"shape \(2, 2, 2\)"),
        (None, {}, "not NoneType"),
        ([1j], {}, "complex"),
        (Y, {"decimal": ";"}, "decimal must be"),
    ],
)
def test_bad_data_names_its_fault(data, options, message):
    with pytest.raises(ValueError, match=message):
        load_table(data, Reading(**options))
