"""An exported model, served by a process that never imports jaxpso, gives what `predict` gives."""

import json
import pickle

import flax.linen as nn
import numpy as np
import pandas as pd
import pytest

import jaxpso

SERVER = """
import pickle, sys
from pathlib import Path
import jax, numpy as np

for folder in Path(sys.argv[1]).iterdir():
    model = jax.export.deserialize(bytearray((folder / "model.jax").read_bytes()))
    assert model.platforms == ("cpu", "cuda", "tpu")
    first, more = pickle.loads((folder / "inputs").read_bytes())
    with jax.enable_x64(folder.name == "huge"):
        (folder / "outputs").write_bytes(pickle.dumps(jax.device_get(model.call(first, **more))))
assert not {"jaxpso", "flax", "pandas"} & set(sys.modules)
"""
WAVE = np.sin(np.arange(400) / 4) + np.random.default_rng(0).normal(0, 0.05, 400)


def fit(data, params=None, **options):
    return jaxpso.fit(jaxpso.Forecasting(data, **{"horizon": 3, "final_epochs": 3} | options), params)


def clock(times):
    return np.stack(np.divmod(times.tz_localize(None).to_numpy("datetime64[s]").astype(int), 86_400), -1)


def shops():
    """Two series with two targets, a past covariate and known ones, which a network and every view help with."""
    random, times = np.random.default_rng(0), pd.date_range("2024-03-01", periods=600, freq="h", tz="Europe/Berlin")
    frames = {}
    for id, size in ("north", 1), ("south", 300):
        heat, price, other = random.normal(size=(3, 600))
        kind = random.choice(["fair", "usual"], 600)
        day = 0.5 * np.sin(times.hour.to_numpy() * np.pi / 12)
        sales = size * np.exp(day + 0.4 * np.abs(np.roll(heat, 3)) - 0.2 * price + 0.2 * (kind == "fair"))
        frames[id] = pd.DataFrame({"sales": sales, "stock": other.cumsum(), "heat": heat, "price": price}, times)
        frames[id]["kind"] = kind
    table = pd.concat(frames, names=["shop", "time"]).reset_index()
    options = {"target": ["sales", "stock"], "id": "shop", "known": ["price", "kind"], "missing": -999}
    model = fit(table, {"learning_rate": 0.01, "scaling": "log"}, window=8, final_epochs=8, folds=1, **options)
    assert model.predictor.shares
    assert any(view.log and view.harmonics for view in model.predictor.linear[0].views)

    names, cuts = ["sales", "stock", "heat", "price", "kind"], [("south", 100), ("north", 333), ("north", 590)]
    spans = [frames[id].iloc[end - 8 : end + 3].copy() for id, end in cuts]
    spans[0].iloc[3, 0], spans[1].iloc[5, 1], spans[1].iloc[0, 2], spans[2].iloc[4, 1] = np.nan, -999, np.nan, 1e6
    spans[2].iloc[6:, 4] = "unheard of"
    expected = np.stack(
        [
            model.predict(one[:8].assign(shop=id), future=one[8:].assign(shop=id), level=80)
            for one, (id, _) in zip(spans, cuts, strict=True)
        ]
    ).reshape(3, 3, 2, 3)
    kinds = pd.Index(model.schema.known[1].categories)
    values = np.stack([one.assign(kind=kinds.get_indexer(one["kind"]))[names] for one in spans])
    more = {"future": values[:, 8:, 3:], "times": np.stack([clock(one.index) for one in spans]).astype(float)}
    parts = dict(zip(["forecast", "lower", "upper"], np.moveaxis(expected, -1, 0), strict=True))
    return model, {"level": 80}, values[:, :8], more | {"series": np.array([1, 0, 0])}, parts


def months():
    steps, times = np.arange(240), pd.date_range("1950-01-31", periods=240, freq="ME")
    series = pd.Series(np.maximum(3 * np.sin(steps * np.pi / 6) + 10 * (WAVE[:240] - np.sin(steps / 4)), 0), times)
    model, ends = fit(series, window=13, folds=1), range(100, 112)
    assert model.undated
    history = np.stack([series.to_numpy()[end - 13 : end, None] for end in ends])
    times = np.stack([clock(times[end - 13 : end + 3]) for end in ends]).astype(float)
    return model, {}, history, {"times": times}, np.stack([model.predict(series[:end]) for end in ends])


def huge():
    model = fit(1e12 + WAVE, model="plain", window=12)
    with pytest.raises(ValueError, match="dtype='float64'"):
        model.export()
    history = 1e12 + WAVE[:24].reshape(2, 12, 1)
    return model, {"dtype": "float64"}, history, {}, model.predict(history)


class Own(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(3)(nn.tanh(nn.Conv(4, (3,))(x)).reshape(len(x), -1))


def own():
    values = np.stack([WAVE, 1000 + np.roll(WAVE, 2)], 1)
    model, history = fit(values, model=Own, window=6), values[:30].reshape(5, 6, 2).copy()
    expected = np.stack([model.predict(one) for one in history])
    history[1, 0, 0] = history[3, -1, 0] = expected[[1, 3]] = np.nan
    return model, {}, history, {}, expected


def table():
    frame = pd.DataFrame({"No": np.arange(400.0), "size": 500 + 100 * WAVE, "kind": ["b", "a", "a", "a"] * 100})
    model = jaxpso.fit(jaxpso.Classification(frame, np.where(WAVE > 0, "up", "down"), shuffle=False, final_epochs=2))
    frame.loc[1, "size"], frame.loc[2, "kind"] = np.nan, "new"
    return model, {}, frame[:4].assign(kind=[1, 0, -1, 0]).to_numpy(), {}, model.predict_proba(frame[:4]).to_numpy()


def sequences():
    x = 50 + WAVE.reshape(40, 5, 2) * [1, 0]
    model = jaxpso.fit(jaxpso.Regression(x, 1000 * x[:, :2, 0], final_epochs=2))
    return model, {}, x, {}, model.predict(x)


class Glance(nn.Module):
    @nn.compact
    def __call__(self, x):
        return nn.Dense(2)(x.reshape(len(x), -1))


def images():
    x = np.random.default_rng(0).normal(2000, 300, (40, 8, 8, 1)).round()
    model = jaxpso.fit(jaxpso.Classification(x, [0, 1] * 20, model=Glance, final_epochs=2))
    return model, {}, x, {}, model.predict_proba(x)


CASES = [shops, months, huge, own, table, sequences, images]


@pytest.fixture(scope="module")
def served(tmp_path_factory, python):
    """The folder of exports, and what each should give."""
    root, expected = tmp_path_factory.mktemp("exports"), {}
    for case in CASES:
        model, options, first, more, expected[case] = case()
        model.export(root / case.__name__, **options)
        (root / case.__name__ / "inputs").write_bytes(pickle.dumps((first, more)))
    python(SERVER, root)
    return root, expected


@pytest.mark.parametrize("case", CASES)
def test_a_served_model_matches_predict(served, case):
    outputs, expected = pickle.loads((served[0] / case.__name__ / "outputs").read_bytes()), served[1][case]
    outputs, expected = (one if isinstance(one, dict) else {"": one} for one in (outputs, expected))
    assert outputs.keys() == expected.keys()
    for name, part in expected.items():
        np.testing.assert_allclose(outputs[name], part, rtol=0 if case is huge else 1e-4, atol=2e-4, strict=False)
        assert outputs[name].shape == part.shape


def test_the_account_tells_a_caller_what_to_pass(served):
    account = json.loads((served[0] / "shops" / "model.json").read_text())
    assert account["inputs"]["history"] == {"shape": ["batch", 8, 5], "dtype": "float32"}
    assert account["history"] == ["sales", "stock", "heat", "price", "kind"]
    assert (account["future"], account["series"]) == (["price", "kind"], ["north", "south"])
    assert sorted(account["categories"]["kind"]) == ["fair", "usual"]


def test_an_export_replaces_only_an_export(result, tmp_path):
    (tmp_path / "model.json").write_text("mine")
    for path in tmp_path, tmp_path / "model.json":
        with pytest.raises(ValueError, match="new folder"):
            result.model.export(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["mine"]
