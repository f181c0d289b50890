import numpy as np
import pandas as pd
import pytest

from jaxpso.reading import Reading, load_table
from jaxpso.reading.codes import find_codes
from jaxpso.reading.numbers import parse_number


@pytest.mark.parametrize(
    ("cell", "decimal", "number"),
    [
        ("1,234.5", ".", 1234.5),
        ("1.234,5", ",", 1234.5),
        ("1\xa0234,5", ",", 1234.5),
        ("1'234.5", ".", 1234.5),
        ("12,34,567", ".", 1234567),
        ("-$1,200", ".", -1200),
        ("(12.5)", ".", -12.5),
        ("12.5-", ".", -12.5),
        ("\u22123", ".", -3),
        ("-1.06%", ".", -1.06),
        ("5.03E+11", ".", 5.03e11),
        ("1.5M", ".", 1.5e6),
        ("2,6", ".", None),
        ("0,123", ".", None),
        ("-5-", ".", None),
        ("?0.2", ".", None),
        ("2024-01", ".", None),
    ],
)
def test_numbers(cell, decimal, number):
    assert parse_number(cell, decimal) == number


def test_doubtful_marks_are_settled_by_other_columns_or_asked_for(write):
    assert load_table(write("a;b\n1,234;2,5\n2,345;3\n"), Reading("a")).frame["a"].iloc[0] == 1.234
    assert load_table(write("a;b\n1.234;2,5\n2.345;3\n"), Reading("a")).frame["a"].iloc[0] == 1234
    path = write("a;b\n1,234;2\n2,345;3\n")
    with pytest.raises(ValueError, match=r"'1,234'.*decimal="):
        load_table(path, Reading("a"))
    assert load_table(path, Reading("a", decimal=".")).frame["a"].iloc[0] == 1234


def test_one_decimal_comma_among_many_integers_is_found(write):
    path = write("a;b\n" + "0;1\n" * 3000 + "2,5;1\n" + "0;1\n" * 3000)
    assert load_table(path, Reading("a")).frame["a"].sum() == 2.5


@pytest.mark.parametrize(
    ("values", "extra", "codes"),
    [
        (np.linspace(-20, 40, 200), [-9999], {-9999}),
        (np.linspace(-30, 45, 200), [-99] * 5, {-99}),
        (np.linspace(2, 1500, 500), [-200] * 2, {-200}),
        (np.linspace(0, 360, 361), [999] * 3, {999}),
        (np.linspace(0, 9, 100), [-999, -9999, 9999], {-999, -9999, 9999}),
        (np.arange(32.0), [-1] * 50, {-1}),
        (np.zeros(50), [-9999], {-9999}),
        (np.arange(0.0, 30), [-1], set()),
        (np.linspace(-0.98, 1, 100), [-1] * 40, set()),
        (np.linspace(100, 990, 90), [999] * 9, set()),
        (np.linspace(-190, 300, 50), [-200] * 3, set()),
        ([0, 1] * 20, [-1] * 20, set()),
        ([19.99, 49.99] * 20, [99.99] * 20, set()),
        ([], [99] * 20, set()),
    ],
)
def test_codes_are_told_from_real_values(values, extra, codes):
    assert set(find_codes(np.r_[values, extra, np.nan])) == codes


def test_codes_are_settled_by_column_and_can_be_overruled():
    data = pd.DataFrame({"a": np.r_[-200, np.arange(20)], "b": np.arange(-200, 220, 20)})
    table = load_table(data, Reading("a"))
    assert table.frame.count().tolist() == [20, 21]
    assert any("-200" in note for note in table.notes)
    assert load_table(data[:1], table.reading, need_target=False).frame.count().tolist() == [0, 1]
    assert load_table(data, Reading("a", missing=())).frame.count().tolist() == [21, 21]
    assert load_table(data, Reading("a", missing=0)).frame.count().tolist() == [20, 20]
    later = load_table(data.replace(5, -9999), table.reading)
    assert any("-9999" in note for note in later.notes)
