import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxpso import storage
from jaxpso.reading import Reading, load_table
from jaxpso.series.axis import Step, infer_step, on_grid

seeded = settings(derandomize=True, deadline=None, database=None, max_examples=120)
FREQUENCIES = ["250ms", "s", "5min", "h", "6h", "D", "B", "W-WED", "2W", "28D"]
FREQUENCIES += ["MS", "ME", "BMS", "BME", "QS", "QE-NOV", "YS", "YE", "SMS", "SME", "15D"]


def series(index):
    return pd.DataFrame({"y": np.arange(len(index), dtype=float)}, index)


def gridded(index):
    return on_grid(series(index), infer_step([index]))


def described(index):
    return index.tolist(), index.dtype, index.name


def sessions(days, zone=None):
    times = pd.date_range("2024-03-04", periods=days * 48, freq="30min", tz=zone)
    hours = times.hour + times.minute / 60
    return times[(times.day_of_week < 5) & (hours >= 9.5) & (hours < 15) & ((hours < 11.5) | (hours >= 13))]


@pytest.mark.parametrize(
    ("freq", "name", "periods"),
    [
        ("5min", "5 minutes", (288, 2016, 105192)),
        ("h", "hour", (24, 168, 8766)),
        ("D", "day", (7, 365.25)),
        ("B", "business day", (5, 261)),
        ("W", "week", (52.18,)),
        ("SMS", "half month", (24,)),
        ("SME", "half month", (24,)),
        ("ME", "month", (12,)),
        ("QS", "quarter", (4,)),
        ("YE", "year", ()),
    ],
)
def test_names_and_periods(freq, name, periods):
    step = infer_step([pd.date_range("2001-01-01", periods=50, freq=freq)])
    assert (str(step), step.periods) == (name, periods)


@seeded
@given(
    start=st.dates(pd.Timestamp("1980").date(), pd.Timestamp("2030").date()),
    freq=st.sampled_from(FREQUENCIES),
    zone=st.sampled_from([None, "Europe/Berlin", "America/New_York"]),
    unit=st.sampled_from(["ms", "ns"]),
    rows=st.integers(30, 90),
)
def test_regular_times_are_left_alone_and_continue_as_pandas_does(start, freq, zone, unit, rows):
    times = pd.date_range(start, periods=rows + 30, freq=freq, tz=zone, unit=unit)
    frame = series(times[:rows])
    step = infer_step([frame.index])
    assert on_grid(frame, step)[0] is frame
    assert step.after(frame.index, 30).tolist() == times[rows:].tolist()


@seeded
@given(freq=st.sampled_from(["s", "5min", "h", "D", "W", "SMS", "SME", "MS", "ME", "QS"]), seed=st.integers(0, 10**6))
def test_a_gap_is_never_taken_for_a_step(freq, seed):
    full = series(pd.date_range("2001-01-01", periods=200, freq=freq))
    kept = np.r_[True, np.random.default_rng(seed).random(198) > 0.3, True]
    frame, notes = on_grid(full[kept], infer_step([full.index[kept]]))
    assert frame.index.tolist() == full.index.tolist()
    np.testing.assert_array_equal(frame["y"], full["y"].where(kept))
    assert f"{(~kept).sum()} missing steps" in notes[0]


@seeded
@given(seconds=st.sampled_from([1, 10, 60, 300, 900, 3600, 86400]), seed=st.integers(0, 10**6))
def test_jittered_times_snap_to_the_grid(seconds, seed):
    times = pd.date_range("2024-01-01", periods=100, freq=f"{seconds}s")
    jitter = np.random.default_rng(seed).uniform(-100, 100, 100) * seconds
    frame, _ = gridded(times + pd.to_timedelta(jitter.round(), unit="ms"))
    assert frame.index.tolist() == times.tolist()


def test_days_of_the_month_are_kept():
    for day, following in ((15, ["2024-02-15", "2024-03-15"]), (30, ["2024-02-29", "2024-03-30"])):
        index = pd.DatetimeIndex([f"{month}-{day}" for month in ("2023-11", "2023-12", "2024-01")])
        assert infer_step([index]).after(index, 2).equals(pd.DatetimeIndex(following))


def test_clock_changes_add_and_lose_no_rows():
    for freq in ("h", "D"):
        times = pd.date_range("2024-03-01", "2024-11-05", freq=freq, tz="Europe/Berlin")
        assert gridded(times.delete(5))[0].index.tolist() == times.tolist()


def test_repeats_are_averaged_and_text_takes_the_last():
    index = pd.DatetimeIndex(["2024-01-01", "2024-01-02", "2024-01-02", "2024-01-03"])
    frame, notes = on_grid(series(index).assign(label=list("abcd")), infer_step([index]))
    assert frame.to_dict("list") == {"y": [0, 1.5, 3], "label": ["a", "c", "d"]}
    assert notes == ("Averaged 1 repeated time, from 2024-01-02.",)


def test_trading_days_get_no_weekends_or_holidays_but_long_gaps_count():
    days = pd.bdate_range("2023-01-02", periods=300).delete([10, 50, 51, 120, *range(200, 207)])
    assert str(infer_step([days])) == "trading day"
    assert gridded(days)[0].index.equals(days)
    frame, _ = gridded(days.delete(range(70, 100)))
    assert frame.index.tolist() == days.tolist()
    assert frame["y"].isna().sum() == 30


@pytest.mark.parametrize("zone", [None, "America/New_York"])
def test_closed_hours_get_no_rows(zone):
    times = sessions(28, zone)
    history = times[:-20][times[:-20].day != 13]
    step = infer_step([history])
    assert step.periods[:2] == (8, 40)
    assert step.after(history, 20).tolist() == times[-20:].tolist()
    frame, _ = on_grid(series(history.delete(9)), step)
    assert frame.index.tolist() == history.tolist()


@pytest.mark.parametrize("weekmask", ["Sun Mon Tue Wed Thu", "Mon Tue Wed Thu Fri Sat", "Mon Wed Fri"])
def test_other_working_weeks(weekmask):
    days = pd.bdate_range("2024-01-01", periods=60, freq="C", weekmask=weekmask)
    assert gridded(days)[0].index.tolist() == days.tolist()
    assert infer_step([days[:50]]).after(days[:50], 10).tolist() == days[50:].tolist()


def test_integers():
    index = pd.Index([10, 20, 40, 50])
    step = infer_step([index])
    assert gridded(index)[0].index.tolist() == [10, 20, 30, 40, 50]
    assert step.after(index, 2).tolist() == [60, 70]
    assert (str(infer_step([pd.RangeIndex(5)])), step.periods) == ("row", ())


@pytest.mark.parametrize(
    ("freq", "following"), [("SMS", ["2024-04-01", "2024-04-15"]), ("SME", ["2024-03-31", "2024-04-15"])]
)
def test_twice_monthly_data_keeps_its_dates(freq, following):
    index = pd.date_range(end="2024-03-15", periods=48, freq=freq)
    step = infer_step([index])
    assert step.after(index[-1:], 2).equals(pd.DatetimeIndex(following))
    assert infer_step([pd.date_range("2020", periods=9, freq="SMS")]).after(index, 2).equals(step.after(index, 2))
    frame, notes = gridded(index.delete(7).insert(7, index[7] + pd.Timedelta(days=2)))
    assert frame.index.tolist() == index.tolist()
    assert notes == ("Moved 1 time to the nearest step (half month).",)


@pytest.mark.parametrize(("freq", "way"), [("SMS", "rollforward"), ("SMS", "rollback"), ("SME", "rollback")])
def test_twice_monthly_paydays_that_move_off_weekends_keep_their_dates(freq, way):
    paydays = pd.date_range("2021-01-10", periods=60, freq=freq).map(getattr(pd.offsets.BDay(), way))
    index = paydays[:48]
    step = infer_step([index])
    assert (str(step), gridded(index)[1]) == ("half month", ())
    assert step.after(index, 12).tolist() == paydays[48:].tolist()
    assert gridded(index.delete([5, 20]))[0].index.tolist() == index.tolist()
    fortnights = pd.date_range("2021-01-01", periods=30, freq="14D")
    assert str(infer_step([fortnights.delete(3).insert(3, fortnights[3] - pd.Timedelta(days=1))])) == "2 weeks"


UNDATED = [
    pd.timedelta_range("-1h", periods=103, freq="250ms", name="t"),
    pd.timedelta_range(0, periods=103, freq="30D", unit="s"),
    pd.Index(np.arange(103) / 10),
    pd.Index(np.arange(-101, 2) / 10, name="time"),
    pd.Index(np.arange(103) * 2.0, name="t"),
    pd.Index(np.arange(103) / 1e9),
    pd.Index((10**7 + np.arange(103)) / 10),
]


@pytest.mark.parametrize("labels", UNDATED)
@pytest.mark.parametrize("named", [False, True])
def test_durations_and_floats_continue_with_no_calendar(labels, named):
    frame = load_table(series(labels[:100]), Reading(time=labels.name if named else None)).frame
    step = infer_step([frame.index])
    assert step.periods == ()
    assert on_grid(frame, step)[0] is frame
    for used, history in ((step, frame.index), (step, frame.index[-1:]), (Step(), frame.index)):
        assert described(used.after(history, 3)) == described(labels[100:])
    assert described(gridded(labels.delete(5))[0].index) == described(labels)
    assert step.after(pd.RangeIndex(4), 2).tolist() == [4, 5]
    with pytest.raises(ValueError, match=f"not '{step}'"):
        on_grid(frame.iloc[::2], step)


def test_steps_and_their_labels_are_saved(tmp_path):
    indexes = [*UNDATED, UNDATED[0][:3], pd.date_range("2024", periods=9, freq="SME"), sessions(28)]
    storage.save([(infer_step([index]), series(index)) for index in indexes], tmp_path)
    for index, (step, frame) in zip(indexes, storage.load(tmp_path, {"Step": Step}), strict=True):
        assert step == infer_step([index])
        pd.testing.assert_frame_equal(frame, series(index), check_freq=False)


def test_a_history_may_have_dates_or_not_whatever_the_step_has():
    days = pd.date_range("2024-01-01", periods=9)
    assert infer_step([days]).after(pd.RangeIndex(4), 2).tolist() == [4, 5]
    assert Step().after(days[:7], 2).tolist() == days[7:].tolist()


def test_several_series_share_a_step():
    hours = pd.date_range("2024-01-01", periods=9, freq="h")
    assert str(infer_step([hours[:1], hours + pd.Timedelta(minutes=20), hours])) == "hour"


@pytest.mark.parametrize(
    ("trained", "history"),
    [
        ("h", "D"),
        ("D", "h"),
        ("MS", "W"),
        ("MS", "QS"),
        ("B", "D"),
        ("D", "B"),
        ("B", "W-MON"),
        ("SMS", "MS"),
        ("SMS", "W"),
        ("MS", "SME"),
    ],
)
def test_a_history_with_another_step_is_refused(trained, history):
    step = infer_step([pd.date_range("2020-01-01", periods=99, freq=trained)])
    with pytest.raises(ValueError, match=f"not '{step}'"):
        on_grid(series(pd.date_range("2024-01-01", periods=40, freq=history)), step)


@pytest.mark.parametrize(("freq", "stray"), [("s", "1724-01-01"), ("s", "2224-01-01"), ("D", "1970-01-01")])
def test_a_stray_date_is_refused_by_name(freq, stray):
    times = pd.date_range("2024-01-01", periods=500, freq=freq, unit="s")
    with pytest.raises(ValueError, match=f"The time {stray}"):
        gridded(times.insert(0, pd.Timestamp(stray)).sort_values())


@seeded
@given(st.lists(st.integers(0, 400), min_size=1, max_size=30), st.sampled_from(["s", "min", "h", "D"]))
def test_any_times_give_a_grid_that_loses_nothing(counts, unit):
    index = pd.Timestamp("2024-01-01") + pd.to_timedelta(sorted(counts), unit=unit)
    step = infer_step([index])
    frame, _ = on_grid(series(index), step)
    assert frame.index.is_monotonic_increasing
    assert frame.index.is_unique
    assert not frame["y"].iloc[[0, -1]].hasnans
    assert step.after(frame.index, 3)[0] > frame.index[-1]
