import dataclasses
import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import jaxpso
from jaxpso.report import plots


def lines(ax, start):
    return [line for line in ax.lines if line.get_label().startswith(start)]


def texts(figure):
    drawing = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(drawing, format="svg")
    return drawing.getvalue()


def test_the_forecast_plot_draws_the_truth_the_backtest_and_the_prediction(result, hourly):
    (ax,) = result.plot(level=80).axes
    (actual,), predicted = lines(ax, "Actual"), result.model.predict(level=80)
    np.testing.assert_allclose(actual.get_ydata(), hourly[actual.get_xdata()], rtol=1e-5)
    np.testing.assert_allclose(ax.lines[-1].get_ydata(), predicted["forecast"])
    band = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert (band.min(), band.max()) == (predicted["lower"].min(), predicted["upper"].max())

    listed, held_out = result.backtest("origin"), lines(ax, "Forecasts of test rows")
    for line in held_out:
        np.testing.assert_allclose(line.get_ydata(), listed["forecast"][listed["origin"] == line.get_xdata()[0]])
    assert list(np.concatenate([line.get_xdata() for line in held_out])) == list(hourly.index[-60:])


@pytest.mark.parametrize("index", [None, pd.to_timedelta(np.arange(60), "min"), np.arange(60) / 10])
def test_a_forecast_without_dates_follows_its_history(index, hourly):
    data = hourly.to_numpy()[:60] if index is None else pd.Series(hourly.to_numpy()[:60], index)
    short = jaxpso.Forecasting(data, horizon=2, window=8, model="plain", split=(0.7, 0.3, 0), final_epochs=1)
    (ax,) = jaxpso.optimize(short, space={"filters": 8, "kernel_size": 3}, particles=1, iterations=1).plot().axes
    past, ahead = ax.lines[0].get_xdata(), ax.lines[-1].get_xdata()
    assert ahead[0] - past[-1] == pytest.approx(past[-1] - past[-2])
    assert lines(ax, "Forecasts of validation rows")


def test_many_series_show_a_few_or_the_ones_named(shops):
    figure = shops.plot()
    assert len(figure.axes) == 6
    assert "The first 6 of 10" in texts(figure)
    figure = shops.plot(id="$x^$", target="<script>alert(1)</script>")
    assert "$x^$: &lt;script&gt;" in texts(figure)
    assert np.abs(figure.axes[0].lines[0].get_ydata() - 100).max() < 5
    with pytest.raises(ValueError, match="Did you mean '_first'"):
        shops.plot(id="first")


def test_fitness_is_the_running_best_and_the_mean_of_what_did_not_diverge(function):
    values = function.trials["value"].to_numpy().reshape(10, 40)
    mean, best = function.plot().axes[0].lines
    assert np.isnan(values).any()
    np.testing.assert_allclose(mean.get_ydata(), np.nanmean(values, 1))
    np.testing.assert_allclose(best.get_ydata(), np.maximum.accumulate(np.nanmax(values, 1)))


def test_paths_follow_the_particle_with_the_best_trial(function):
    trials, figure = function.trials, function.plot("paths")
    leader = trials[trials["particle"] == trials["particle"][trials["value"].idxmax()]]
    np.testing.assert_allclose(figure.axes[0].lines[-1].get_ydata(), leader[function.importance().index[0]])
    assert "$x^$" in texts(figure)


def test_the_other_plots_draw_their_tables(result, shops, classifier):
    np.testing.assert_allclose(result.plot("steps").axes[0].lines[0].get_ydata(), result.backtest()["mae"])
    np.testing.assert_allclose(result.plot("curves").axes[0].lines[0].get_ydata(), result.curves["tuned"])
    np.testing.assert_allclose(shops.plot("epochs").axes[0].lines[1].get_ydata(), shops.epoch_budget.curves.volatility)
    assert [bar.get_width() for bar in result.plot("scores").axes[0].patches] == sorted(result.scores["mae"])[::-1]
    assert result.plot("importance").axes[0].patches[-1].get_width() == 100 * result.importance().iloc[0]

    figure = classifier.plot()
    assert sum(int(text.get_text()) for text in figure.axes[0].texts) == classifier.confusion.sum(axis=None) == 30
    assert "$5 to $9" in texts(figure)


def test_hundreds_of_classes_keep_a_readable_axis(classifier):
    conclusion = dataclasses.replace(classifier.conclusion, holdout=pd.DataFrame(np.eye(300, dtype=int)))
    ax = dataclasses.replace(classifier, conclusion=conclusion).plot("confusion").axes[0]
    assert (len(ax.get_xticks()), len(ax.texts)) == (25, 0)


def test_a_plot_goes_into_a_given_figure_and_changes_no_setting(function):
    figure, before = Figure(), matplotlib.rcParams.copy()
    assert function.plot("importance", figure=figure) is figure
    assert figure.axes
    assert function.plot()._repr_png_().startswith(b"\x89PNG")
    assert dict.__eq__(matplotlib.rcParams, before)


def test_each_result_has_the_plots_that_suit_it(result, classifier, function):
    assert plots.available(function) == ["fitness", "importance", "paths"]
    assert set(plots.KINDS) - set(plots.available(classifier)) == {"forecast", "steps", "epochs"}
    assert set(plots.KINDS) - set(plots.available(result)) == {"confusion", "epochs"}
    with pytest.raises(ValueError, match="Only a forecasting result"):
        classifier.backtest()


@pytest.mark.parametrize(
    ("kind", "options", "message"),
    [
        ("forcast", {}, "Did you mean 'forecast'"),
        ("confusion", {}, "nothing to draw"),
        ("fitness", {"level": 80}, "Leave out level"),
        ("forecast", {"levels": 80}, "Did you mean 'level'"),
        ("forecast", {"level": 0.9}, "percent"),
        ("forecast", {"figure": "plot.png"}, "Matplotlib figure"),
    ],
)
def test_a_bad_request_names_the_remedy(result, kind, options, message):
    with pytest.raises(ValueError, match=message):
        result.plot(kind, **options)
