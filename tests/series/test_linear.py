import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxpso import Forecasting
from jaxpso.series import periods, splits
from jaxpso.series.linear import ridge
from jaxpso.series.linear.mix import WANDERING, _wandering
from jaxpso.series.linear.ridge import Setting
from jaxpso.series.linear.view import View

RANDOM = np.random.default_rng(0)


def linear_error(data, **options):
    """The task, and the linear mix's MAE on the first target's test rows."""
    task = Forecasting(data, **options)
    panel, split = task.dataset.panel, task.dataset.split
    origins = task.dataset.scorable(split.valid, split.test)
    origins = origins[panel.track[origins] == 0]
    errors = task.linear.fit(split.train)[0](panel, origins) - panel.truth(origins, split.test)[0]
    return task, np.abs(errors).mean() * panel.scaling.scale[0]


def test_it_finds_the_best_forecast_of_an_autoregression():
    series = np.zeros(4000)
    for step, shock in enumerate(RANDOM.normal(size=4000)):
        series[step] = 0.5 * series[step - 1] - 0.3 * series[step - 2] + shock
    assert linear_error(series)[1] == pytest.approx(np.sqrt(2 / np.pi), rel=0.06)


def test_rows_in_batches_give_the_fit_of_all_at_once(monkeypatch):
    series = np.sin(np.arange(3000) / 3) + np.repeat([0, 1, -1], 1000) + RANDOM.normal(0, 0.3, 3000)
    panel = Forecasting(series, horizon=2).dataset.panel
    given = View(log=False).of(panel), np.arange(20, 2990), 3000, [Setting(20, "level", 3.0)], 1, 0, 3000
    ((_, whole),) = ridge.fit_ridges(*given, robust=False)
    monkeypatch.setattr(ridge, "BATCH_ROWS", 700)
    ((_, batched),) = ridge.fit_ridges(*given, robust=False)
    np.testing.assert_allclose(batched.lags, whole.lags, atol=1e-3)
    assert batched.levels == whole.levels


def test_a_view_finds_the_effect_of_a_known_covariate_under_a_drifting_level():
    price = np.sin(np.arange(30_000) / 300) + RANDOM.normal(0, 0.3, 30_000)
    frame = pd.DataFrame({"y": RANDOM.normal(0, 0.1, 30_000).cumsum() + 2 * price, "price": price})
    panel = Forecasting(frame, target="y", known=["price"]).dataset.panel
    explained = View.fit(panel, np.arange(1, 30_000), False, ()).of(panel).explained[:30_000]
    assert np.polyfit(price, explained * panel.scaling.scale[0], 1)[0] == pytest.approx(2, rel=0.01)


def test_a_wandering_series_follows_a_leading_covariate_but_no_level():
    lead = RANDOM.normal(size=3003).cumsum()
    task, error = linear_error(pd.DataFrame({"y": lead[:-3], "x": np.diff(lead)[2:]}), target="y", horizon=2)
    assert error < 0.3  # the last value's is about 1
    assert not any(one.extras[1:2].any() for one in task.linear.fit(2100)[0].ridges)


def test_unlike_targets_get_their_own_mixes_and_like_ones_share():
    noise, walks = RANDOM.normal(size=(2, 900)), RANDOM.normal(size=(2, 900)).cumsum(1)
    for columns, apart in ((noise[0], walks[0]), True), (walks, False):
        task = Forecasting(np.transpose(columns), target=[0, 1], covariates=[], window=4)
        assert any(task.linear.apart) == apart


@given(st.lists(st.floats(-1e3, 1e3), min_size=2, max_size=2))
def test_the_logarithm_is_undone_exactly_even_below_the_training_values(later):
    panel = Forecasting([*range(1, 39), *later], missing=()).dataset.panel
    seen, origins = View(log=True).of(panel), np.arange(40)
    np.testing.assert_allclose(seen.restore(seen.values[:40, None], origins)[:, 0], panel.values[:40], atol=1e-9)


@given(st.integers(3, 60), st.integers(0, 100))
def test_a_season_is_found_under_trend_and_noise(period, seed):
    random, steps = np.random.default_rng(seed), np.arange(900)
    wave = np.sin(2 * np.pi * steps / period) + steps / 200 + random.normal(0, 0.02, 900)
    assert periods.own_period(wave) == pytest.approx(period, rel=0.06)
    assert periods.own_period(random.normal(size=900)) is None


@given(st.sampled_from([2, 3, 48, 96, 144]), st.floats(0.01, 0.3), st.integers(0, 100))
def test_noise_of_any_size_neither_makes_a_cycle_nor_moves_one(period, noise, seed):
    wave = np.cos(2 * np.pi * np.arange(1500) / period) + np.random.default_rng(seed).normal(0, noise, 1500)
    assert periods.own_period(wave) == pytest.approx(period, rel=0.03)


@given(st.integers(10, 500), st.integers(1, 200), st.integers(1, 6), st.integers(1, 50))
def test_rolling_folds_are_consecutive_and_end_with_the_last(cut, length, count, least):
    *earlier, last = folds = splits.rolling(splits.Fold(cut, cut + length), count, least)
    assert last == (cut, cut + length)
    assert len(folds) <= count
    assert all(least <= fold.cut < fold.end == after.cut for fold, after in zip(earlier, folds[1:], strict=True))


def test_a_daily_cycle_does_not_hide_a_wandering_level():
    steps, noise = np.arange(4000), np.random.default_rng(0).normal(size=4000)
    for level, wanders in (noise, False), (noise.cumsum() / 50, True):
        panel = Forecasting(5 * np.sin(2 * np.pi * steps / 24) + level, horizon=48).dataset.panel
        assert (_wandering(panel, np.ones(1, bool), 4000) > WANDERING) == wanders
