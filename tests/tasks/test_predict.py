"""Every route through `predict` gives the same forecast."""

import dataclasses

import numpy as np
import pandas as pd
import pytest

import jaxpso

VALUES = np.stack([np.sin(np.arange(400) / 4), np.cos(np.arange(400) / 3)], 1) * [1, 50] + [1e9, 0]


def fit(data, **options):
    return jaxpso.fit(jaxpso.Forecasting(data, **{"horizon": 3, "final_epochs": 2, "window": 12} | options))


@pytest.fixture(scope="module")
def plain():
    return fit(VALUES, model="plain")


def test_an_array_a_list_a_frame_and_a_batch_agree(plain):
    histories = VALUES[:60].reshape(3, 20, 2).copy()
    histories[1, -2, 0] = histories[2, -1, 0] = histories[2, 0, 1] = np.nan
    histories[0, -3, 1] = 1e6
    batch = plain.predict(histories)
    assert batch.shape == (3, 3)
    for history, forecast in zip(histories, batch, strict=True):
        for form in history, history.tolist(), pd.DataFrame(history), np.ma.masked_invalid(history):
            np.testing.assert_allclose(plain.predict(form) - 1e9, forecast - 1e9, atol=1e-5)
    np.testing.assert_allclose(plain.predict(histories, level=90).loc[2, "forecast"], batch[2], rtol=1e-15)


def test_a_warm_model_compiles_nothing_for_a_history_of_another_length(plain, compilations):
    plain.predict(pd.DataFrame(VALUES[:20]))
    compilations.clear()
    plain.predict(VALUES), plain.predict(pd.DataFrame(VALUES))
    assert not compilations


@pytest.mark.parametrize(
    ("history", "message"),
    [
        (VALUES[:5], "has 5 rows"),
        (np.vstack([[np.inf, 0], VALUES]), "is inf in row 0"),
        (VALUES[:, 0], "which this data lacks"),
        (np.zeros((2, 20, 5)), r"A batch holds numbers \[histories, rows, columns\]"),
        (np.zeros((0, 20, 2)), "holds no histories"),
        (np.full((2, 20, 2), np.nan), "Series 0 has no value"),
    ],
)
def test_a_bad_array_is_named(plain, history, message):
    with pytest.raises(ValueError, match=message):
        plain.predict(history)


def test_a_long_table_gives_each_series_the_forecast_that_it_gets_alone():
    random, days = np.random.default_rng(0), pd.date_range("2024-01-01", periods=200, name="day")
    frames = {id: pd.DataFrame({"offer": random.random(200)}, days) for id in "abc"}
    table = pd.concat(frames, names=["id"]).reset_index()
    table["y"] = 10 + 5 * table["offer"] + np.sin(np.arange(600)) + random.normal(0, 0.1, 600)
    model = fit(table[:400], target="y", id="id", known="offer", folds=1)
    history = table.drop([*range(150), *range(190, 200), 380, *range(390, 400), *range(590, 600)])
    history.loc[[188, 189], "y"] = np.nan
    together = model.predict(history.sample(frac=1, random_state=0), future=table.drop(columns="y"), level=90)
    for id, rows in history.groupby("id"):
        future = table[table["id"] == id].drop(columns=["id", "y"]).assign(id=id)
        pd.testing.assert_frame_equal(together.loc[[id]], model.predict(rows, future=future, level=90))
    with pytest.raises(ValueError, match="of series 'c'"):
        model.predict(history, future=table[:400].drop(columns="y"))

    batch = table[["offer", "y"]].to_numpy().reshape(3, 200, 2)
    model = dataclasses.replace(model, undated=None)
    forecasts = model.predict(batch[:, :100], future=batch[:, 100:103, :1])
    np.testing.assert_allclose(forecasts[1], model.predict(batch[1, :100], future=batch[1, 100:103, :1]), rtol=1e-5)
