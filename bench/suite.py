"""The series of the accuracy benchmark, each on its regular grid with gaps carried forward."""

from importlib import resources
from typing import NamedTuple

import pandas as pd

import jaxpso


class Case(NamedTuple):
    name: str
    series: pd.Series
    horizon: int
    season: int


OPEN_SUITE = [
    ("machine_temperature_system_failure", "value", "5min", 12, 288),
    ("ambient_temperature_system_failure", "value", "h", 24, 24),
    ("daily-min-temperatures", "Temp", "D", 7, 365),
    ("monthly-sunspots", "Sunspots", "MS", 12, 12),
    ("airline-passengers", "Passengers", "MS", 12, 12),
    ("hour", "cnt", "h", 24, 24),
    ("ETTh1", "OT", "h", 24, 24),
    ("ETTh2", "OT", "h", 24, 24),
    ("exchange_rate", "OT", "D", 7, 7),
    ("national_illness", "% WEIGHTED ILI", "7D", 8, 52),
]


def read(path, column):
    return jaxpso.read_series(path, target=column)[column].groupby(level=0).mean()


def open_suite(folder):
    for name, column, step, horizon, season in OPEN_SUITE:
        series = read(folder / "series" / f"{name}.csv", column).asfreq(step).ffill()
        yield Case(name.removesuffix("_system_failure"), series, horizon, season)


def short_suite(folder):
    """Monthly and quarterly series of 36 to 120 rows, most of them the means of finer ones."""

    def means(series, step):
        return series.resample(step).mean().ffill().iloc[1:-1]

    co2 = read(resources.files("jaxpso") / "data" / "co2.csv", "co2")
    yield Case("co2, monthly", means(co2, "MS")[-120:], 12, 12)
    yield Case("co2, quarterly", means(co2, "QS")[:64], 4, 4)
    for name, path, column, step, horizon in [
        ("airline, quarterly", "series/airline-passengers.csv", "Passengers", "QS", 4),
        ("patients, quarterly", "series/national_illness.csv", "OT", "QS", 4),
        ("electricity, monthly", "messy/DEOK_hourly.csv", "DEOK_MW", "MS", 6),
        ("Melbourne, monthly", "series/daily-min-temperatures.csv", "Temp", "MS", 6),
        ("Beijing dew point, monthly", "series/pollution.csv", "DEWP", "MS", 6),
    ]:
        yield Case(name, means(read(folder / path, column), step), horizon, 12 if step == "MS" else 4)
    sales = pd.read_csv(folder / "series" / "shampoo.csv")["Sales"]
    yield Case("shampoo, monthly", sales, 3, 12)


SUITES = {"open": open_suite, "short": short_suite}
