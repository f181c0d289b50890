"""Hard channels and gaps at random places. Hard targets are in test_forecasting.py."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxpso

STEPS = np.arange(400)
CHANNELS = {
    "constant": lambda noise, place: np.full(400, 3.0),
    "constant in training": lambda noise, place: np.where(STEPS < 290, 0, 1e6 * noise),
    "huge": lambda noise, place: 1e12 + noise,
    "tiny": lambda noise, place: 1e-12 * noise,
    "mostly zeros": lambda noise, place: np.where(place % 97 == STEPS % 97, 5, 0),
    "outlier": lambda noise, place: np.where(place == STEPS, 1e30, noise),
    "level shift": lambda noise, place: noise + 1e4 * (place < STEPS),
    "long gap": lambda noise, place: np.where(abs(STEPS - place) < 60, np.nan, noise),
    "boolean": lambda noise, place: noise > 0,
    "nullable": lambda noise, place: pd.array(np.where(noise > 1, None, (9 * noise).astype(int)), "Int64"),
    "nullable boolean": lambda noise, place: pd.array(np.where(noise > 1, None, noise > 0), "boolean"),
}


def wave(seed):
    random = np.random.default_rng(seed)
    return pd.Series(np.sin(STEPS * np.pi / 6) + random.normal(0, 0.05, 400), name="y"), random.normal(size=400)


def error(frame, truth):
    task = jaxpso.Forecasting(frame[:-3], target="y", horizon=3, window=12, folds=1, final_epochs=2)
    forecast = jaxpso.fit(task).predict(level=90)
    assert np.isfinite(forecast).all(axis=None)
    return np.abs(forecast["forecast"].to_numpy() - truth[-3:]).max()


@pytest.mark.parametrize("name", CHANNELS)
@settings(max_examples=3)
@given(seed=st.integers(0, 1000), place=st.sampled_from([396, 390, 330, 250, 100]))
def test_a_hard_channel_does_not_spoil_the_forecast(name, seed, place):
    y, noise = wave(seed)
    assert error(pd.DataFrame({"y": y, "x": CHANNELS[name](noise, place)}), y) < 0.6


@settings(max_examples=6)
@given(seed=st.integers(0, 1000), first=st.integers(30, 280), length=st.integers(20, 50))
def test_long_gaps_in_the_target_do_not_spoil_the_forecast(seed, first, length):
    y, _ = wave(seed)
    gaps = ((first <= STEPS) & (first + length > STEPS)) | (abs(STEPS - 130) < 50)
    assert error(y.mask(gaps).to_frame(), y) < 0.4
