"""Many series at once fare as each would alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jaxpso.reading import Reading, load_table
from jaxpso.series.axis import infer_step, on_grid
from jaxpso.series.columns import Covariate
from jaxpso.series.histories import Histories
from jaxpso.series.panel import DWARFING, Scaling, typical

INDEXES = {
    "hours": pd.date_range("2024-03-29", periods=90, freq="h", tz="Europe/Berlin"),
    "local days": pd.date_range("2024-02-20", periods=90, tz="Europe/Berlin"),
    "business days": pd.date_range("2024-01-01", periods=90, freq="B"),
    "months": pd.date_range("2001-01-31", periods=90, freq="ME"),
    "durations": pd.timedelta_range(0, periods=90, freq="5s"),
    "tens": pd.Index(10 * np.arange(90)),
}
CUTS = st.tuples(st.integers(0, 40), st.integers(60, 90), st.sets(st.integers(45, 55), max_size=1))


@pytest.mark.parametrize("name", INDEXES)
@settings(max_examples=8)
@given(cuts=st.lists(CUTS, min_size=2, max_size=4))
def test_a_long_table_gets_each_series_grid_and_next_times(name, cuts):
    index = INDEXES[name].rename("t")
    whole, step = pd.DataFrame({"y": np.arange(90.0)}, index), infer_step([index])
    frames = {id: whole.iloc[first:end].drop(index[list(holes)]) for id, (first, end, holes) in enumerate(cuts)}
    table = load_table(pd.concat(frames, names=["id"]).reset_index(), Reading("y", "t", "id"))
    histories = Histories.of(table, step).on_grid()
    alone = [on_grid(frame, step)[0] for frame in frames.values()]
    assert histories.index.tolist() == [time for frame in alone for time in frame.index]
    np.testing.assert_array_equal(histories.columns["y"], pd.concat(alone)["y"])
    assert histories.ahead(5).tolist() == [time for frame in alone for time in step.after(frame.index, 5)]


@given(st.lists(st.lists(st.sampled_from([0.0, 0.0, 1.0, 2.5, 7.0, 1e6]), min_size=1, max_size=6), min_size=1))
def test_tracks_are_scaled_together_as_they_are_alone(tracks):
    tracks = [np.array(track) for track in tracks]
    np.testing.assert_equal(vars(Scaling.fit(tracks)), vars(Scaling.join([Scaling.fit([one]) for one in tracks])))
    for sizes in filter(np.any, tracks):
        assert typical(sizes) == pytest.approx(np.minimum(sizes, DWARFING * np.median(sizes[sizes > 0])).mean())


def test_categories_that_look_like_numbers_are_known_again_without_their_words():
    covariate = Covariate("grade", categories=("other", "1", "2.5"))
    np.testing.assert_array_equal(covariate.numbers(np.array([2.5, 1, 3, np.nan])), [2, 1, -1, np.nan])


@pytest.mark.parametrize("jitter", [0, 0.01])
@pytest.mark.parametrize("time", [None, "time"])
def test_a_time_column_of_fractions_keeps_its_labels_and_its_gaps(time, jitter):
    seconds = 7 + np.arange(200) / 4 + np.random.default_rng(0).normal(0, jitter, 200)
    table = load_table(pd.DataFrame({"time": seconds, "y": np.arange(200.0)}).drop([50, 51]), Reading(time=time))
    step = infer_step([table.frame.index])
    histories = Histories.of(table, step).on_grid()
    assert np.flatnonzero(np.isnan(histories.columns["y"])).tolist() == [50, 51]
    np.testing.assert_allclose(histories.ahead(2), [57, 57.25], atol=0.05)
    with pytest.raises(ValueError, match="have the step '1'"):
        Histories.of(load_table({"time": [1, 2, 3], "y": 0.5}, table.reading), step).on_grid()
