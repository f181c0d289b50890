import dataclasses

import numpy as np
import pandas as pd
import pytest

import jaxpso
from jaxpso import Choice, Float, Int

QUICK = {"horizon": 6, "particles": 4, "iterations": 3, "final_epochs": 5}


def test_the_result_has_every_trial_and_plain_parameters(result):
    assert result.trials[["iteration", "particle"]].values.tolist() == [[i, p] for i in range(3) for p in range(4)]
    assert set(result.best_params) < set(result.trials.columns)
    assert {type(value) for value in result.best_params.values()} <= {int, float, str, bool}
    assert (result.trials[list(result.best_params)] == pd.Series(result.best_params)).all(axis=1).any()
    assert set(result.trials["status"]) == {"ok"}
    assert result.stop_reason == "iterations"


def test_values_and_scores_are_in_the_datas_units(result, hourly):
    assert 0.2 < result.best_value < 0.4  # the noise alone gives 0.24
    assert list(result.scores.index) == ["tuned", "untuned", "last value", "seasonal naive", "linear"]
    values, ahead = hourly.to_numpy(), np.arange(595, 695)[:, None] + np.arange(6)
    for name, forecast in ("last value", values[ahead[:, :1] - 1]), ("seasonal naive", values[ahead - 24]):
        assert result.scores.loc[name, "mae"] == pytest.approx(np.abs(values[ahead] - forecast).mean())
        assert result.scores.loc[name, "mse"] == pytest.approx(np.square(values[ahead] - forecast).mean())
    assert result.scores.loc["tuned", "mae"] < 0.32


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([1, 2, 3, 4, 1.5], "beat every baseline. The nearest was the linear model"),
        ([2, 3, 1, 4, 1.5], "lost to repeating the last value and the linear model"),
        ([1, 2, 3, 4, 1], "tied with the linear model"),
    ],
)
def test_the_summary_says_who_won(result, scores, verdict):
    conclusion = dataclasses.replace(result.conclusion, scores=result.scores.assign(mae=scores))
    assert verdict in str(dataclasses.replace(result, conclusion=conclusion))


def test_the_same_seed_gives_the_same_result_and_another_does_not(result, hourly):
    again = jaxpso.optimize(hourly, **QUICK)
    pd.testing.assert_frame_equal(again.trials, result.trials, check_exact=True)
    pd.testing.assert_frame_equal(again.scores, result.scores, check_exact=True)
    pd.testing.assert_series_equal(again.model.predict(), result.model.predict(), check_exact=True)
    assert not jaxpso.optimize(hourly, seed=1, **QUICK).trials.equals(result.trials)


def test_the_test_rows_change_no_trial_and_no_best_parameter(result, hourly):
    changed = hourly.copy()
    changed.iloc[595:] = np.random.default_rng(0).normal(-40, 100, 105)
    other = jaxpso.optimize(changed, **QUICK)
    pd.testing.assert_frame_equal(other.trials, result.trials, check_exact=True)
    assert (other.best_params, other.best_value) == (result.best_params, result.best_value)
    assert other.scores.loc["tuned", "mae"] > 10


def test_compilations_do_not_grow_with_the_iterations(hourly, compilations):
    counts = []
    options = QUICK | {"horizon": 5, "iterations": 8}
    jaxpso.optimize(hourly, callbacks=lambda _: counts.append(len(compilations)), **options)
    assert counts[0] > 0
    assert counts == counts[:1] * 8


def test_a_space_overrides_and_pins_by_name(hourly):
    space = {"filters": Int(3, 5), "dropout": 0.25, "kernel_size": Choice([2, 30]), "window": 8}
    found = jaxpso.optimize(hourly, space=space, model="plain", start=[{"filters": 4}], **QUICK)
    assert found.trials["filters"].between(3, 5).all()
    assert found.trials["filters"][0] == 4
    assert set(found.trials["dropout"]) == {0.25}
    assert set(found.trials["kernel_size"]) == {2, 8}  # never more than the window
    assert found.trials["learning_rate"].nunique() > 4
    assert "lost to" in found.verdict()  # a plain network cannot follow the drift


def test_halving_spends_fewer_epochs_on_the_worse_particles(hourly):
    options = QUICK | {"iterations": 1, "patience": None, "folds": 1, "particles": 8}
    halved, whole = (jaxpso.optimize(hourly, halving=halving, **options).trials for halving in (True, False))
    assert sorted(halved["epochs"]) == [2, 2, 2, 2, 4, 4, 8, 8]
    survivors = halved["status"] == "ok"
    assert survivors.sum() == 2
    np.testing.assert_array_equal(halved["value"][survivors], whole["value"][survivors])


def test_the_progress_bar_shows_the_time_left_and_is_quiet_by_default(hourly, capsys):
    jaxpso.optimize(hourly, **QUICK)
    assert capsys.readouterr() == ("", "")
    jaxpso.optimize(hourly, progress=True, **QUICK)
    assert "<00:0" in capsys.readouterr().err


@pytest.mark.parametrize("model", ["conv1d", "plain"])
def test_even_a_timeout_that_has_already_passed_gives_a_forecast(hourly, model):
    found = jaxpso.optimize(hourly, timeout=0.001, model=model, **QUICK)
    assert found.stop_reason == "timeout"
    assert found.trials["status"].tolist() == ["ok", *["interrupted"] * 3]
    assert (found.model.predict() - hourly.iloc[-1]).abs().max(skipna=False) < 20


def test_a_swarm_that_diverges_altogether_says_so(hourly):
    with pytest.raises(ValueError, match="all diverged"):
        jaxpso.optimize(hourly, space={"learning_rate": 1e38, "loss": "mse"}, **QUICK)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"window": 600}, r"need 609 training rows, so 870 rows in all"),
        ({"target": "lod"}, "load"),
        ({"space": {"filter": Int(1, 2)}}, "Did you mean 'filters'"),
        ({"space": {"filters": Float(1, 2)}}, "whole number"),
        ({"space": {"filters": [16, 32]}}, "use Float, Int or Choice"),
        ({"space": {"dropout": Float(0, 1)}}, "dropout"),
        ({"space": {"loss": Choice(["mae", "l1"])}}, "Unknown loss 'l1'"),
        ({"horizon": 0}, "horizon"),
        ({"horizont": 3}, "Did you mean 'horizon'"),
        ({"split": (0.5, 0.3, 0.3)}, "add up to 1"),
        ({"split": (600, 100, 100)}, "800 rows"),
        ({"split": (1.0, 0, 0)}, "validation part"),
        ({"metric": "mape"}, "mae, mse, rmse"),
        ({"particles": 10**9}, "1,000,000"),
        ({"devices": 999}, "devices"),
        ({"known": ["price"]}, "price"),
    ],
)
def test_bad_input_is_refused_before_anything_compiles(hourly, options, message, compilations):
    with pytest.raises(ValueError, match=message):
        jaxpso.optimize(hourly, **QUICK | options)
    assert not compilations


@pytest.mark.parametrize(("bad", "message"), [("broken", "broken"), (np.inf, "inf")])
def test_text_and_infinities_in_the_target_are_named(bad, message):
    with pytest.raises(ValueError, match=message):
        jaxpso.optimize(pd.Series([*np.arange(99.0), bad], name="y"))
