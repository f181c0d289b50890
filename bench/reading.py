"""Check the reading of a folder of real files, and time a million rows against pandas.read_csv.

    python bench/reading.py FOLDER

FOLDER/expected.csv has a row for each file: file, target, rows, first_time, last_time, and the count
(numbers), sum and last_value of the target. The exit status is 1 if a file is read otherwise.
"""

import argparse
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from jaxpso.reading import Reading, load_table

# Each case has its number of value columns, its date format and its separator and decimal mark.
CASES = {
    "ISO times, 1 column": (1, "%Y-%m-%d %H:%M:%S", ",", "."),
    "ISO times, 7 columns": (7, "%Y-%m-%d %H:%M:%S", ",", "."),
    "ISO times in UTC, 1 column": (1, "%Y-%m-%dT%H:%M:%SZ", ",", "."),
    "day first, decimal commas, 3 columns": (3, "%d.%m.%Y %H:%M", ";", ","),
    "month names, 1 column": (1, "%d %B %Y %H:%M", ",", "."),
}


def differences(folder: Path, expected: dict[Any, Any]) -> list[str]:
    """How the reading of one file differs from its row of expected.csv."""
    try:
        table = load_table(folder / expected["file"], Reading(target=expected["target"] or None))
    except ValueError as error:
        return [str(error)]
    target = table.frame[table.targets[0]]
    found = {
        "rows": len(target),
        "numbers": target.count(),
        "sum": target.sum(),
        "last_value": target.iloc[-1],
    }
    wrong = [key for key, value in found.items() if not np.isclose(value, float(expected[key]), rtol=1e-9)]
    for key, time in (("first_time", target.index[0]), ("last_time", target.index[-1])):
        found[key] = time if isinstance(time, pd.Timestamp) else None
        if found[key] != (pd.Timestamp(expected[key]) if expected[key] else None):
            wrong.append(key)
    return [f"{key} is {found[key]}, not {expected[key]}" for key in wrong]


def time_case(name: str, rows: int) -> str:
    """The best of three times of each reader, on a file written for the purpose."""
    width, form, separator, decimal = CASES[name]
    times = pd.date_range("2020-01-01", periods=rows, freq="min")
    frame = pd.DataFrame(np.random.default_rng(0).normal(50, 10, (rows, width)).round(4)).add_prefix("x")
    frame.insert(0, "time", times.strftime(form))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "data.csv"
        frame.to_csv(path, sep=separator, decimal=decimal, index=False)
        ours = partial(load_table, path, Reading(target="x0"))
        theirs = partial(pd.read_csv, path, sep=separator, decimal=decimal, parse_dates=["time"], date_format=form)
        a, b = (min(timeit.repeat(read, number=1, repeat=3)) for read in (ours, theirs))
    return f"{name}: {a:.2f} s, pandas.read_csv {b:.2f} s, ratio {a / b:.2f}"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path, help="a folder of data files with an expected.csv")
    parser.add_argument("--rows", type=int, default=1_000_000, help="rows in each timed file")
    parser.add_argument("--case", action="append", choices=CASES, help="time only this case")
    options = parser.parse_args()

    files = pd.read_csv(options.folder / "expected.csv", dtype=str, keep_default_na=False).to_dict("records")
    right = 0
    for expected in files:
        if wrong := differences(options.folder, expected):
            print(f"{expected['file']}: {'; '.join(wrong)}")
        right += not wrong
    print(f"{right} of {len(files)} files are read as expected")
    for name in options.case or CASES:
        print(time_case(name, options.rows), flush=True)
    array = np.random.default_rng(0).normal(size=10_000)
    print(f"an array of 10,000 values: {min(timeit.repeat(partial(load_table, array), number=1)) * 1e3:.2f} ms")
    return int(right < len(files))


if __name__ == "__main__":
    sys.exit(main())
