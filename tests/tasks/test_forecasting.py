import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxpso
from jaxpso import Forecasting
from jaxpso.search.tuning import Tuning
from jaxpso.series.histories import Histories
from jaxpso.tasks.base import Seeds
from jaxpso.tasks.forecasting.conclusion import _full_trial
from jaxpso.tasks.forecasting.predictor import Members
from jaxpso.training import Runner

RANDOM = np.random.default_rng(0)
WAVE = np.sin(np.arange(400) * 2 * np.pi / 12) + RANDOM.normal(0, 0.05, 400)


def fit(data, params=None, **options):
    return jaxpso.fit(Forecasting(data, **{"horizon": 3, "final_epochs": 3} | options), params)


def search(data, **options):
    return jaxpso.optimize(data, **{"particles": 2, "iterations": 1, "final_epochs": 3, "horizon": 3} | options)


def test_pandas_in_gives_pandas_out_and_arrays_give_arrays(result, hourly):
    forecast = result.model.predict(hourly[:600])
    assert forecast.name == "load"
    assert forecast.index.equals(hourly.index[600:606])
    pd.testing.assert_series_equal(result.model.predict(), result.model.predict(hourly))
    model = dataclasses.replace(result.model, undated=result.model.undated or result.model.predictor)
    with pytest.warns(UserWarning, match="no times"):
        bare = model.predict(hourly.to_numpy()[:600])
    assert isinstance(bare, np.ndarray)
    assert np.abs(bare - hourly[600:606]).max() < 1.2


def test_the_default_model_follows_a_level_far_beyond_its_training_rows():
    steps = np.arange(403)
    forecast = fit(WAVE + 0.5 * steps[:400]).predict()
    np.testing.assert_allclose(forecast, np.sin(steps[400:] * 2 * np.pi / 12) + 0.5 * steps[400:], atol=0.3)


def test_the_model_has_learned_from_the_latest_rows():
    steps = np.arange(1003)
    series = np.where(steps < 850, 0.0, 5.0 * np.sin(steps)) + RANDOM.normal(0, 0.01, 1003)
    found = search(series[:1000], window=12)
    assert found.scores.loc["tuned", "mae"] > 1
    np.testing.assert_allclose(found.model.predict(), series[1000:], atol=1.5)


def chaos():
    series = [0.3]
    for noise in np.random.default_rng(0).normal(0, 0.001, 2000):
        series.append(np.clip(3.9 * series[-1] * (1 - series[-1]) + noise, 0.01, 0.99))
    return series


def test_networks_earn_their_place_on_a_nonlinear_series():
    series = chaos()
    found = search(series, horizon=1, window=4, particles=4, final_epochs=20)
    assert found.scores.loc["tuned", "mae"] < 0.3 * found.scores.loc["linear", "mae"]
    assert "corrected by" in str(found)
    assert found.model.predict(series[:-1])[0] == pytest.approx(series[-1], abs=0.06)


@pytest.mark.parametrize(
    ("space", "allowed"),
    [
        ({}, True),
        ({"filters": jaxpso.Int(32, 64), "dropout": 0.1, "b1": 0.9}, True),
        ({"filters": jaxpso.Int(16, 32)}, False),
        ({"blocks": 2}, False),
        ({"b1": 0.5}, False),
    ],
)
def test_the_untuned_network_is_eligible_only_if_the_space_allows_it(space, allowed, monkeypatch):
    task = Forecasting(WAVE, window=12, optimizer=optax.adam)
    monkeypatch.setattr(task, "conclude", lambda *given, eligible: eligible)
    tuning = Tuning(task, space, particles=2, seed=0, repeats=1, halving=False, device_list=None)
    assert tuning.conclude(np.full((1, tuning.space.size), 0.9)) == allowed
    assert tuning.pso == jaxpso.PSO.for_tasks()


def test_an_eligible_untuned_network_makes_up_for_a_winner_that_learns_nothing():
    task = Forecasting(chaos(), window=12, final_epochs=10)
    winner = task.complete({"learning_rate": 0})
    runner = Runner(task.data(), task.trials(winner, Seeds.of(0)), count=2)
    joined, alone = (
        task.conclude(runner, [winner], task.untuned, 0, eligible=one).scores["mae"] for one in (True, False)
    )
    assert alone["tuned"] == alone["linear"]
    assert joined["tuned"] < 1.1 * joined["untuned"] < 0.8 * joined["linear"]


def test_a_few_dozen_rows_get_the_linear_model_and_the_result_says_so():
    months = pd.Series(10 * WAVE[:48] + np.arange(48), pd.date_range("2020-01-31", periods=48, freq="ME"))
    found = search(months[:45])
    assert "too few rows for a network" in str(found)
    assert (found.model.predict() - months[45:]).abs().max(skipna=False) < 2


def test_validation_and_test_rows_change_no_scaler():
    frame = pd.DataFrame({"y": WAVE, "x": np.roll(WAVE, 2), "kind": ["a", "b"] * 200})
    changed = frame.copy()
    changed.loc[280:, ["y", "x", "kind"]] = 1e6, -1e6, "c"
    first, second = (Forecasting(data, target="y", horizon=3) for data in (frame, changed))
    np.testing.assert_equal(dataclasses.asdict(first.dataset.schema), dataclasses.asdict(second.dataset.schema))
    assert first.stage.parts[-1].predictor.describer.spread == second.stage.parts[-1].predictor.describer.spread
    assert first.dataset.schema.scaling.center == pytest.approx(WAVE[:280].mean(), abs=1e-9)


def test_missing_values_give_no_nan_and_are_never_scored():
    series = WAVE.copy()
    series[[0, 1, 50, 51, 52, 200, 300, 350, 351, 399]] = np.nan
    found = search(series, horizon=1)
    filled = pd.Series(series).ffill().to_numpy()
    assert found.scores.loc["last value", "mae"] == pytest.approx(np.nanmean(np.abs(series[340:] - filled[339:-1])))
    assert len(found.backtest("origin")) == 57
    assert np.isfinite(found.scores).all(axis=None)
    assert np.isfinite(found.model.predict(series[:53])).all()


def test_a_gap_at_the_end_is_bridged_by_forecasts_and_widens_the_interval():
    series = np.append(WAVE[:385], np.full(12, np.nan))
    model = fit(series)
    bridged, direct = model.predict(level=90), model.predict(WAVE[:397], level=90)
    np.testing.assert_allclose(bridged["forecast"], WAVE[397:], atol=0.25)
    np.testing.assert_allclose(model.predict(series, level=90), bridged)
    assert (bridged["upper"] - bridged["lower"] > 1.5 * (direct["upper"] - direct["lower"]).to_numpy()).all()


@pytest.mark.parametrize("shift", [50, -80])
def test_a_history_at_a_new_level_is_not_pulled_back_to_the_old_one(shift):
    noisy = 50 + np.random.default_rng(0).normal(size=400)
    np.testing.assert_allclose(fit(noisy).predict(noisy + shift), 50 + shift, atol=4)


def test_a_loss_of_ones_own_decides_what_the_final_model_forecasts():
    def pinball(forecasts, truth):
        return jnp.maximum(0.9 * (truth - forecasts), 0.1 * (forecasts - truth))

    model = fit(np.random.default_rng(0).normal(size=2000), {"learning_rate": 5e-3}, loss=pinball, window=4)
    np.testing.assert_allclose(model.predict(), 1.28, atol=0.4)


def test_a_series_that_starts_in_the_test_rows_changes_no_score():
    def score(late):
        days = pd.date_range("2020-01-01", periods=400)
        table = pd.concat({"a": pd.Series(WAVE + 3, days), "late": pd.Series(late, days[380:])}, names=["id", "day"])
        task = Forecasting(table.rename("y").reset_index(), target="y", id="id", window=12, epochs=1)
        return task.space, jaxpso.evaluate(task, [{}]).tolist()

    assert score(WAVE[:20] + 3) == score(100 * WAVE[:20])


def test_known_covariates_are_matched_by_a_numeric_time_and_kept_though_constant_in_training():
    offer = np.append(np.zeros(290), RANDOM.random(113) < 0.5)
    offer[400:] = 1, 0, 1
    table = pd.DataFrame({"t": 10 * np.arange(403), "offer": offer, "y": 5 * offer + RANDOM.normal(0, 0.05, 403)})
    forecast = fit(table[:400], target="y", time="t", known="offer").predict(future=table[["t", "offer"]])
    assert forecast.to_dict() == pytest.approx({4000: 5, 4010: 0, 4020: 5}, abs=2)


def test_filled_values_are_not_validated_on():
    series = WAVE.copy()
    series[290:330] = np.nan
    task = Forecasting(series, window=12, model="plain")
    assert sorted(task.stage.parts[0].valid) == [*range(280, 290), *range(330, 340)]


@pytest.fixture(scope="module")
def shop():
    """Sales that follow a known price, yesterday's weather and a known kind of day."""
    random = np.random.default_rng(1)
    frame = pd.DataFrame(
        {"No": np.arange(600), "price": random.normal(size=600), "weather": random.normal(size=600)},
        pd.date_range("2022-01-01", periods=600),
    )
    frame["day"] = random.choice(["usual", "fair"], 600)
    frame["sales"] = 20 - 2 * frame["price"] + 3 * (frame["day"] == "fair") + frame["weather"].shift(2, fill_value=0)
    frame["sales"] += random.normal(0, 0.1, 600)
    frame["half"] = frame["sales"] / 2
    return frame, search(frame[:-2], target="sales", horizon=2, known=["price", "day"])


def test_past_and_known_covariates_are_used_and_row_numbers_are_not(shop):
    frame, found = shop
    assert 0.05 < found.scores.loc["tuned", "mae"] < 0.25
    assert "Left out 'No', which only numbers the rows in the training rows." in found.notes
    forecast = found.model.predict(future=frame[-2:][["price", "day"]])
    assert (forecast - frame["sales"][-2:]).abs().max(skipna=False) < 0.7
    open_ended = frame.assign(sales=frame["sales"][:-2])
    pd.testing.assert_series_equal(found.model.predict(open_ended), forecast)


def test_predict_asks_for_what_it_lacks(shop):
    frame, found = shop
    for future in None, frame[-1:], frame[-2:][["price"]]:
        with pytest.raises(ValueError, match=r"needs \['price', 'day'\] for each of the 2 steps"):
            found.model.predict(future=future)
    with pytest.raises(ValueError, match="weather"):
        found.model.predict(frame[:-2].drop(columns="weather"), future=frame[-2:])


@pytest.fixture(scope="module")
def stack(shop):
    """The shop's task, and a predictor whose network has a full say."""
    task = Forecasting(shop[0], target="sales", horizon=30, known=["price", "day"], folds=1, epochs=1)
    trials = task.trials(task.complete({"scaling": "window", "blocks": 2}), Seeds.of(0))
    runner = Runner(task.data(), trials, count=1)
    (outcome,) = runner.train(trials, keep=True)
    members = Members.stack(trials, [outcome.weights], task.data(), runner.plan)
    return task.dataset.schema, dataclasses.replace(task.stage.parts[0].predictor, members=members, shares=(1.0,))


@settings(max_examples=20)
@given(origin=st.integers(1, 560), seed=st.integers(0, 1000))
def test_nothing_after_the_origin_reaches_a_forecast_unless_it_is_known(shop, stack, origin, seed):
    (frame, _), (schema, predictor) = shop, stack

    def forecast(*scrambled):
        changed = frame.astype({"No": float})
        for name in scrambled:
            changed.loc[frame.index[origin:], name] = np.random.default_rng(seed).normal(0, 50, 600 - origin)
        return predictor(schema.lay(Histories.join({None: changed}, schema.step), None), np.array([origin]))

    np.testing.assert_array_equal(forecast("sales", "weather", "half", "No"), forecast())
    assert not np.array_equal(forecast("price"), forecast())


def test_several_targets_at_once():
    frame = pd.DataFrame({"small": WAVE, "large": 1e6 * np.roll(WAVE, 3) + 5e6})
    model = fit(frame[:396], target=["small", "large"])
    forecast = model.predict()
    assert ((forecast - frame[396:399]).abs().max(skipna=False) < [0.25, 2.5e5]).all()
    assert model.predict(frame[:396].to_numpy()).shape == (3, 2)
    assert list(model.predict(level=90)["large"].columns) == ["forecast", "lower", "upper"]


def test_many_series_of_different_lengths_and_scales_share_a_model():
    times = pd.date_range("1990-01-01", periods=400, freq="MS", name="month")
    shapes = {"a": (1, 0), "b": (1000, 100), "c": (0.01, 250), "late": (5, 370)}
    series = {id: pd.Series(scale * (WAVE + 3), times)[start:] for id, (scale, start) in shapes.items()}
    table = pd.concat({id: one[:-3] for id, one in series.items()}, names=["shop"]).rename("y").reset_index()
    found = search(table.sample(frac=1, random_state=0), target="y", id="shop")
    forecast = found.model.predict()
    for id, (scale, _) in shapes.items():
        assert (forecast[id] - series[id][-3:]).abs().max(skipna=False) < 0.25 * scale
    unseen = found.model.predict(table[table["shop"] == "a"].assign(shop="new", y=lambda t: t["y"] * 7))
    assert (unseen["new"] - 7 * series["a"][-3:]).abs().max(skipna=False) < 0.25 * 7
    assert set(found.backtest("origin")["id"]) == {"a", "b", "c"}


def test_intervals_cover_their_share_of_each_step_and_widen_on_a_random_walk():
    walk = np.random.default_rng(2).normal(size=6000).cumsum()
    model = fit(walk[:4000], horizon=4, window=12)
    origins = range(4000, 5996, 4)
    forecast, lower, upper = np.stack([model.predict(walk[:origin], level=80) for origin in origins]).transpose(2, 0, 1)
    truth = np.stack([walk[origin : origin + 4] for origin in origins])
    np.testing.assert_allclose(((lower <= truth) & (truth <= upper)).mean(0), 0.8, atol=0.06)
    np.testing.assert_allclose((upper - forecast).mean(0), 1.28 * np.sqrt([1, 2, 3, 4]), rtol=0.15)


def test_the_backtest_holds_only_test_rows_and_agrees_with_the_scores(result, hourly):
    steps, listed = result.backtest(), result.backtest("origin")
    assert listed["origin"].min() == hourly.index[595]
    np.testing.assert_allclose(listed["actual"], hourly[listed["time"]])
    errors = (listed["forecast"] - listed["actual"]).abs()
    np.testing.assert_allclose(steps["mae"], errors.groupby(listed["step"]).mean())
    np.testing.assert_allclose(steps["mase"], steps["mae"] / hourly[:490].diff(24).abs().mean())
    smape = 200 * errors / (listed["forecast"].abs() + listed["actual"].abs())
    assert result.scores.loc["tuned", ["mae", "smape"]].tolist() == pytest.approx([errors.mean(), smape.mean()])


@pytest.mark.parametrize(
    ("step", "zone"),
    [("QE", None), ("MS", None), ("SMS", None), ("B", None), ("h", "Europe/Berlin"), ("D", "US/Eastern")],
)
def test_forecasts_carry_the_right_times(step, zone):
    times = pd.date_range(end="2024-03-31 04:00" if step == "h" else "2024-03-11", periods=403, freq=step, tz=zone)
    assert fit(pd.Series(WAVE, times[:400]), window=12).predict().index.tolist() == times[400:].tolist()


def test_rolling_folds_are_the_default_only_where_validation_is_short():
    assert [tuple(fold) for fold in Forecasting(WAVE).folds] == [(160, 220), (220, 280), (280, 340)]
    assert len(Forecasting(np.tile(WAVE, 5)).folds) == 1
    assert len(Forecasting(np.tile(WAVE, 5), folds=4).folds) == 4


def test_a_history_that_is_too_short_is_named(result, hourly):
    with pytest.raises(ValueError, match="The history has 3 rows"):
        result.model.predict(hourly[:3])


HARD = {
    "constant": (np.full(400, 7.0), 1e-6),
    "zero": (np.zeros(400), 1e-6),
    "huge": (1e12 + WAVE, 0.3),
    "tiny": (1e-12 * WAVE, 3e-13),
    "mostly zeros": (np.where(np.arange(400) % 12 == 5, 9, 0), 0.5),
    "outlier": (np.where(np.arange(400) == 100, 1e9, WAVE), 0.4),
    "recent outlier": (np.where(np.arange(400) == 385, 1e9, WAVE), 0.7),
    "level shift": (WAVE + 100 * (np.arange(400) > 310), 0.4),
    "constant in training": (np.where(np.arange(400) < 290, 0, WAVE), 0.5),
    "boolean": (np.arange(400) % 4 == 0, 0.1),
    "nullable": (pd.array([None, *(np.arange(399) % 5)], "Int64"), 0.1),
    "thirty rows": (np.arange(30) * 2, 0.5),
}


@pytest.mark.parametrize("name", HARD)
def test_hard_data_gets_a_sensible_forecast(name):
    values, tolerance = HARD[name]
    series = pd.Series(values)
    forecast = fit(series[:-3]).predict(level=90)
    assert np.isfinite(forecast).all(axis=None)
    assert (forecast["forecast"] - series[-3:].astype(float)).abs().max(skipna=False) <= tolerance


@settings(max_examples=4)
@given(scale=st.sampled_from([1e-6, 3.0, 1e9]), shift=st.sampled_from([-5.0, 0.0, 1000.0]))
def test_scaling_and_shifting_the_data_does_the_same_to_the_forecast(scale, shift):
    forecasts = [fit(data, log=False).predict() for data in (WAVE, (WAVE + shift) * scale)]
    np.testing.assert_allclose(forecasts[1] / scale - shift, forecasts[0], atol=1e-3)


def test_other_winners_on_like_data_compile_nothing(caplog):
    def forecast(rows, configs):
        task = Forecasting(np.sin(np.arange(rows) / 5.0), horizon=2, folds=1, final_epochs=1)
        trials = task.trials(task.complete({"window": 40, "filters": 32, "blocks": 2}), Seeds.of(0))
        return task.conclude(Runner(task.data(), trials, count=1), list(map(task.complete, configs)), None, 0)

    forecast(600, [{"window": 40, "filters": 32}])
    with jax.log_compiles():
        ended = forecast(640, [{"window": 12, "filters": 16}, {"window": 20, "filters": 8, "blocks": 2}])
    assert list(ended.curves) == ["tuned", "finalist 2"]
    assert "Compiling" not in caplog.text


@pytest.mark.parametrize(("rows", "given", "epochs"), [(2000, None, 100), (60_000, None, 32), (60_000, 100, 100)])
def test_the_final_training_is_bounded_unless_its_epochs_are_given(rows, given, epochs):
    task = Forecasting(np.sin(np.arange(rows) / 5.0), model="plain", window=4, final_epochs=given)
    assert _full_trial(task, task.untuned, Seeds.of(0), task.stage.parts[0]).lane.epochs == epochs
