import errno
import functools
import json
import os
import signal
import threading
import time

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import jaxpso
from jaxpso import PSO, Choice, Float, storage
from jaxpso.search import halt
from jaxpso.search.directory import CHECKPOINTS, Directory
from jaxpso.search.fingerprint import differences
from jaxpso.search.tuning import Tuning
from jaxpso.training import Runner

QUICK = {"horizon": 6, "particles": 4, "iterations": 3, "final_epochs": 5}
BOX = {"x": Float(-5, 5), "y": Float(-5, 5)}


def noisy(params, key):
    return (params["x"] - 1) ** 2 + params["y"] ** 2 + jax.random.normal(key)


search = functools.partial(jaxpso.optimize, noisy, space=BOX, iterations=6, pso=PSO())


def assert_same(found, expected):
    pd.testing.assert_frame_equal(found.trials, expected.trials, check_exact=True)
    pd.testing.assert_frame_equal(found.scores, expected.scores, check_exact=True)
    for name in "best_params", "best_value", "stop_reason":
        assert getattr(found, name) == getattr(expected, name)
    if hasattr(expected.model, "schema"):
        pd.testing.assert_frame_equal(*(one.model.predict(level=90) for one in (found, expected)), check_exact=True)


class Seen(list):
    """A callback that notes each iteration, and fails after one of them."""

    def __init__(self, fails=None):
        self.fails = fails

    def __call__(self, told):
        self.append(told.iteration)
        if told.iteration == self.fails:
            raise ZeroDivisionError


@pytest.fixture
def one_by_one(monkeypatch):
    """Each iteration gets a checkpoint of its own, as it does when it is slower than a save."""
    add = Directory.add
    monkeypatch.setattr(Directory, "add", lambda self, *more: (add(self, *more), self.flush()))


def test_a_task_resumes_exactly_and_then_repeats_nothing(hourly, result, tmp_path, monkeypatch):
    with pytest.raises(ZeroDivisionError):
        jaxpso.optimize(hourly, directory=tmp_path, callbacks=Seen(fails=1), **QUICK)
    assert_same(jaxpso.optimize(hourly, directory=tmp_path, callbacks=(seen := Seen()), **QUICK), result)
    assert seen == [2]
    assert_same(jaxpso.load(tmp_path), result)
    monkeypatch.delattr(Runner, "train")
    assert_same(jaxpso.optimize(hourly, directory=tmp_path, **QUICK), result)


@settings(max_examples=3)
@given(stops=st.sets(st.integers(0, 5), max_size=3), stagnation=st.sampled_from([None, 2]))
def test_any_stops_on_the_way_change_nothing(tmp_path_factory, stops, stagnation):
    folder, seen = tmp_path_factory.mktemp("run"), Seen()
    for _ in range(len(stops) + 2):
        found = search(directory=folder, stagnation=stagnation, callbacks=[seen, lambda told: told.iteration in stops])
    assert_same(found, search(stagnation=stagnation))
    assert seen == list(range(found.trials["iteration"].max() + 1))


def test_more_iterations_extend_a_search_at_its_last_inertia(tmp_path):
    coasting, speeds = PSO(cognitive=0, social=0), []
    for iterations in 3, 6:
        found = search(directory=tmp_path, iterations=iterations, pso=coasting, callbacks=lambda t: speeds.append(t))
    speeds = np.array([told.swarm.velocity.sum() for told in speeds])
    np.testing.assert_allclose(speeds[1:] / speeds[:-1], [0.65, 0.4, 0.4, 0.4, 0.4], rtol=1e-5)
    assert len(found.trials) == len(jaxpso.load(tmp_path).trials) == 72
    with pytest.raises(ValueError, match="6 iterations, and iterations may only grow"):
        search(directory=tmp_path, iterations=3, pso=coasting)


def test_chosen_epochs_and_halving_survive_an_iteration_that_a_timeout_cut(hourly, tmp_path, monkeypatch):
    options = QUICK | {"epochs": "volatility", "halving": True, "iterations": 2, "model": "plain", "window": 4}
    options["space"] = {"filters": 4, "batch_size": 128}
    expected, train, calls = jaxpso.optimize(hourly, **options), Runner.train, []

    def late_after_a_rung(self, *arguments, **more):
        outcomes = train(self, *arguments, **more)
        if calls:
            self.should_stop.deadline = 0
        return outcomes

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "train", late_after_a_rung)
        cut = jaxpso.optimize(hourly, directory=tmp_path, callbacks=calls.append, **options)
    assert (cut.stop_reason, len(cut.trials)) == ("timeout", 8)
    monkeypatch.delattr("jaxpso.search.budget.choose")
    assert_same(jaxpso.optimize(hourly, directory=tmp_path, callbacks=(seen := Seen()), **options), expected)
    assert seen == [1]


def test_ctrl_c_keeps_the_best_so_far_and_spoils_no_resume(hourly, result, tmp_path, monkeypatch, capsys):
    run, armed = Runner._run, []

    def press(self, *arguments):
        if armed and armed.pop():
            os.kill(os.getpid(), signal.SIGINT)
            while not self.should_stop.interrupted:
                time.sleep(0.01)
        return run(self, *arguments)

    monkeypatch.setattr(Runner, "_run", press)
    found = jaxpso.optimize(hourly, directory=tmp_path, callbacks=lambda t: armed.append(t.iteration == 0), **QUICK)
    assert found.stop_reason == jaxpso.load(tmp_path).stop_reason == "interrupted"
    assert found.trials["status"].tolist() == ["ok"] * 4 + ["interrupted"] * 4
    assert (found.model.predict() - result.model.predict()).abs().max(skipna=False) < 1
    assert "best so far" in capsys.readouterr().err
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    assert_same(jaxpso.optimize(hourly, directory=tmp_path, **QUICK), result)


def test_a_second_ctrl_c_stops_at_once_and_loses_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(halt, "ECHO", -1)
    with pytest.raises(KeyboardInterrupt):
        search(directory=tmp_path, callbacks=[lambda _: signal.raise_signal(signal.SIGINT)] * 2)
    search(directory=tmp_path, callbacks=(seen := Seen()))
    assert seen == [1, 2, 3, 4, 5]


def test_a_search_runs_in_any_thread(tmp_path):
    thread = threading.Thread(target=search, kwargs={"directory": tmp_path})
    thread.start()
    thread.join()
    assert_same(jaxpso.load(tmp_path), search())


def test_other_data_or_options_are_refused_by_name(hourly, tmp_path):
    jaxpso.optimize(hourly, directory=tmp_path, **QUICK)
    changed, before = hourly.copy(), sorted(tmp_path.rglob("*"))
    changed.iloc[-1] += 1e-9
    for data, options, message in [
        (changed, {}, "differs: the data"),
        (hourly.shift(1, "h"), {}, "differs: the data"),
        (hourly, {"horizon": 5}, r"horizon \(6 then, 5 now\)"),
        (hourly, {"seed": 1, "particles": 5}, r"differs: particles \(4 then, 5 now\), seed \(0 then, 1 now\)\."),
        (hourly, {"space": {"dropout": 0.0}}, "differs: space"),
        (hourly, {"pso": PSO(social=1)}, r"differs: pso\."),
        (hourly, {"metric": "mse"}, "metric"),
        (hourly, {"final_epochs": 6}, r"differs: final_epochs \(5 then, 6 now\)\."),
    ]:
        with pytest.raises(ValueError, match=message):
            jaxpso.optimize(data, directory=tmp_path, **QUICK | options)
    with pytest.raises(ValueError, match="'Forecasting' then, 'function' now"):
        search(directory=tmp_path)
    assert sorted(tmp_path.rglob("*")) == before


def test_images_count_by_every_pixel_and_a_task_that_was_used_is_the_same_task():
    def described(pixels, **options):
        task = jaxpso.Classification(pixels, np.arange(60) % 2, **options)
        tuning = Tuning(task, None, particles=2, seed=0, repeats=1, halving=False, device_list=None)
        before = tuning.settings()
        tuning.prepare()
        assert tuning.settings() == before
        return before

    pixels = np.random.default_rng(0).integers(256, size=(60, 16, 16, 3), dtype=np.uint8)
    first = described(pixels)
    assert differences(first, described(pixels.copy(), epochs=3)) == ["epochs (8 then, 3 now)"]
    pixels[59, 15, 15, 2] ^= 1
    assert "x" in differences(first, described(pixels))


def test_a_function_counts_by_what_it_computes(tmp_path):
    def distance(centre, power=2):
        return jax.jit(lambda x, key: jnp.sum(jax.nn.relu(x - centre) ** power))

    run = functools.partial(jaxpso.optimize, space=Float(0, 1, shape=(99,)), iterations=2, directory=tmp_path)
    assert run(distance(np.zeros(99))).best_value == run(distance(np.zeros(99))).best_value
    for other in distance(np.eye(99)[50]), distance(np.zeros(99), 3):
        with pytest.raises(ValueError, match=r"differs: the code\."):
            run(other)


def test_an_own_model_resumes_with_its_functions_and_is_refused_if_edited(tmp_path):
    def task(width):
        class Net(nn.Module):
            act: object = nn.relu

            @nn.compact
            def __call__(self, x):
                return nn.Dense(1)(self.act(nn.Dense(width)(x)))

        return jaxpso.Regression(x, x[:, 0] ** 2, model=Net, epochs=1, final_epochs=1)

    x = np.random.default_rng(0).normal(size=(80, 2))
    space = {"act": Choice([nn.tanh]), "batch_size": 32}
    run, same = functools.partial(jaxpso.optimize, space=space, particles=2, iterations=1, directory=tmp_path), task(4)
    first, again = run(same), run(same)
    assert_same(again, first)
    np.testing.assert_array_equal(again.model.predict(x), first.model.predict(x))
    with pytest.raises(ValueError, match=r"differs: the code\."):
        run(task(5))


def test_a_second_search_and_a_folder_with_other_files_are_refused(tmp_path):
    def intrude(told):
        with pytest.raises(ValueError, match="Another search is using"):
            search(directory=tmp_path / "run")

    found = search(directory=tmp_path / "run", callbacks=intrude)
    found.save(tmp_path / "saved")
    (tmp_path / "notes.txt").write_text("mine")
    before = sorted(tmp_path.rglob("*"))
    for folder in tmp_path, tmp_path / "saved", tmp_path / "notes.txt", "", 3:
        with pytest.raises(ValueError, match=r"other files|is a file|must be the path"):
            search(directory=folder)
    assert sorted(tmp_path.rglob("*")) == before


def test_a_full_disk_keeps_the_earlier_checkpoints_and_the_result(tmp_path, monkeypatch, one_by_one):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill(told):
        if told.iteration == 2:
            patch.setattr(storage.os, "fsync", full)

    with monkeypatch.context() as patch, pytest.warns(RuntimeWarning, match="No space left") as warned:
        assert_same(search(directory=tmp_path, callbacks=fill), search())
    assert len(warned) == 2
    assert_same(search(directory=tmp_path, callbacks=(seen := Seen())), search())
    assert seen == [3, 4, 5]


@pytest.mark.parametrize("damage", ["a digit", "manifest", "arrays"])
def test_a_damaged_checkpoint_costs_only_its_own_iterations(tmp_path, damage, one_by_one):
    expected = search(directory=tmp_path)
    for folder in tmp_path / CHECKPOINTS / "000002", tmp_path / CHECKPOINTS / "000005", tmp_path:
        manifest = folder / storage.MANIFEST
        if damage == "arrays":
            for file in folder.glob("jaxpso-arrays-*/orbax/**/d/*"):
                file.write_bytes(b"")
        elif damage == "manifest" or folder == tmp_path:
            manifest.write_text(manifest.read_text()[:50])
        else:
            manifest.write_text(manifest.read_text().replace('{"values": [[', '{"values": [[1', 1))
    with pytest.warns(RuntimeWarning, match="000002, 000005 in .* is damaged"):
        found = search(directory=tmp_path, callbacks=(seen := Seen()))
    assert seen == [2, 5]
    assert_same(found, expected)
    assert_same(jaxpso.load(tmp_path), expected)
    assert len(list(tmp_path.iterdir())) == 3


def test_a_newer_checkpoint_is_not_taken_for_a_damaged_one(tmp_path):
    search(directory=tmp_path)
    manifest = tmp_path / CHECKPOINTS / "000000" / storage.MANIFEST
    manifest.write_text(json.dumps({"format": storage.FORMAT + 1}))
    with pytest.raises(ValueError, match="Upgrade jaxpso"):
        search(directory=tmp_path)
    assert manifest.exists()


def test_the_search_does_not_wait_for_a_save_and_writes_each_iteration_once(tmp_path, monkeypatch):
    save, ended, written = storage.save, threading.Event(), []

    def slow(value, path, **more):
        assert ended.wait(60)
        written.extend(value["body"][0] if isinstance(value, dict) else [])
        save(value, path, **more)

    monkeypatch.setattr(storage, "save", slow)
    search(directory=tmp_path, iterations=200, callbacks=lambda told: told.iteration == 150 and ended.set())
    assert written == list(range(200))
    assert not [file for file in tmp_path.rglob("*") if file.is_file() and bytes(tmp_path) in file.read_bytes()]


@pytest.mark.parametrize(
    "options",
    [{"particles": 10**9}, {"iterations": 10**9}, {"particles": 10**5, "space": Float(0, 1, shape=(10**5,))}],
)
def test_a_search_past_the_limits_is_refused_before_anything_is_made(options, compilations):
    with pytest.raises(ValueError, match="1,000,000"):
        search(**options)
    assert not compilations


def test_a_directory_takes_only_its_own_result_and_leaves_other_folders_alone(tmp_path):
    found = search(directory=tmp_path)
    found.save(tmp_path)
    with pytest.raises(ValueError, match="search's directory"):
        search(seed=1).save(tmp_path)
    (tmp_path / "arrays-20240101").mkdir()
    assert search(directory=tmp_path).elapsed == found.elapsed
    assert (tmp_path / "arrays-20240101").exists()


def test_a_timeout_never_replaces_a_finished_result(hourly, tmp_path, monkeypatch):
    finished = jaxpso.optimize(hourly, directory=tmp_path, **QUICK)
    late = {"iterations": 4, "timeout": 1000, "callbacks": lambda _: monkeypatch.setattr(halt.Halt, "__call__", due)}

    def due(self):
        self.stops += 1
        return True

    hasty = jaxpso.optimize(hourly, directory=tmp_path, **QUICK | late)
    assert "cut short" in str(hasty)
    assert_same(jaxpso.load(tmp_path), finished)
