import json
from pathlib import Path

import dateutil.tz
import numpy as np
import pandas as pd
import pytest

import jaxpso
from jaxpso import storage


def test_a_saved_result_is_whole_and_predicts_the_same_in_a_new_process(result, hourly, tmp_path, python):
    result.save(tmp_path / "run")
    loaded = jaxpso.load(tmp_path / "run")
    assert (loaded.best_params, loaded.best_value, str(loaded)) == (
        result.best_params,
        result.best_value,
        str(result),
    )
    pd.testing.assert_frame_equal(loaded.trials, result.trials)
    pd.testing.assert_frame_equal(loaded.backtest("origin"), result.backtest("origin"))
    pd.testing.assert_frame_equal(
        loaded.model.predict(hourly[:500], level=80), result.model.predict(hourly[:500], level=80)
    )
    printed = python("import sys, jaxpso; print(jaxpso.load(sys.argv[1]).model.predict().tolist())", tmp_path / "run")
    assert json.loads(printed) == result.model.predict().tolist()


def test_a_saved_network_predicts_the_same(hourly, tmp_path, monkeypatch):
    model = jaxpso.fit(jaxpso.Forecasting(hourly.to_numpy(), horizon=2, model="plain", final_epochs=2))
    monkeypatch.chdir(tmp_path)
    model.save("nested/model")
    np.testing.assert_array_equal(jaxpso.load("nested/model").predict(), model.predict())


@pytest.mark.parametrize("zone", [None, "UTC", "Europe/Berlin", "+05:30", dateutil.tz.gettz("Asia/Tokyo")])
def test_frames_keep_their_times_and_missing_values(zone, tmp_path):
    index = pd.date_range("2024-03-30", periods=40, freq="h", tz=zone, name="at")
    frame = pd.DataFrame({"x": [np.nan, *range(39)], "kind": ["a", None] * 20}, index)
    storage.save({(1, "id"): frame}, tmp_path)
    pd.testing.assert_frame_equal(storage.load(tmp_path, {})[1, "id"], frame, check_freq=False)


def test_saving_replaces_an_earlier_save_and_keeps_what_was_put_beside_it(tmp_path):
    storage.save(np.arange(50), tmp_path)
    (tmp_path / "notes.txt").write_text("mine")
    storage.save(np.arange(60), tmp_path)
    assert len(storage.load(tmp_path, {})) == 60
    assert (tmp_path / "notes.txt").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 3


def test_a_failed_save_leaves_the_earlier_one(tmp_path, monkeypatch):
    storage.save("first", tmp_path)

    def full(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(storage.os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        storage.save("second", tmp_path)
    assert storage.load(tmp_path, {}) == "first"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_write_that_the_system_refuses_is_one_plain_error(tmp_path, python):
    code = """
        import logging, resource, sys
        import numpy as np
        from jaxpso import storage
        storage.save("first", sys.argv[1])
        logging.getLogger("absl").addHandler(logging.StreamHandler(sys.stdout))
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))
        try:
            storage.save(np.random.default_rng(0).random(10_000), sys.argv[1])
        except OSError as error:
            print(error.strerror)
    """
    assert python(code, tmp_path, JAX_ENABLE_COMPILATION_CACHE="false") == "File too large\n"
    assert storage.load(tmp_path, {}) == "first"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("name", ["thesis.txt", "jaxpso.json"])
def test_saving_never_overwrites_something_else(result, tmp_path, name):
    (tmp_path / name).write_text("mine")
    for path in tmp_path, tmp_path / name, tmp_path / name / "below":
        with pytest.raises(ValueError, match=r"new folder|not written by jaxpso"):
            result.save(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "mine")]


def rewrite(folder, **changes):
    manifest = folder / storage.MANIFEST
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | changes))


def test_loading_builds_no_class_but_jaxpsos_own(tmp_path):
    storage.save(1, tmp_path / "run")
    rewrite(tmp_path / "run", value={"class": ["os.mkdir", {"path": str(tmp_path / "made")}]})
    with pytest.raises(ValueError, match="damaged"):
        jaxpso.load(tmp_path / "run")
    assert not (tmp_path / "made").exists()


def test_a_newer_format_and_a_wrong_folder_are_refused(tmp_path):
    with pytest.raises(ValueError, match="no saved result"):
        jaxpso.load(tmp_path)
    storage.save(1, tmp_path)
    rewrite(tmp_path, format=storage.FORMAT + 1)
    with pytest.raises(ValueError, match="Upgrade jaxpso"):
        jaxpso.load(tmp_path)


@pytest.mark.parametrize("number", range(1, storage.FORMAT + 1))
def test_every_format_still_opens_and_predicts_the_same(number):
    folder = Path(__file__).parent / "formats" / str(number)
    expected = json.loads((folder / "expected.json").read_text())
    forecaster, classifier = (jaxpso.load(folder / name) for name in ("forecaster", "classifier"))
    np.testing.assert_allclose(forecaster.model.predict(level=90), expected["forecast"], rtol=1e-5)
    np.testing.assert_allclose(classifier.model.predict_proba([[1.0, 25.0]]), expected["chances"], rtol=1e-5)
    assert [forecaster.best_params, forecaster.best_value, forecaster.scores.loc["tuned", "mae"]] == expected["summary"]
