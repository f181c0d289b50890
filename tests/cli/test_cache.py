import json
import os
import signal

import pytest

import jaxpso
from jaxpso.cli import cache, main
from jaxpso.search.tuning import Tuning

COMMAND = ["optimize", "load.csv", "--horizon", "6", "--particles", "4", "--iterations", "3", "--final-epochs", "5"]


@pytest.fixture
def searches(hourly, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setattr("jaxpso.cli.commands._cache_compilations", lambda: None)
    hourly.to_csv("load.csv")
    return tmp_path / "cache" / "jaxpso" / "searches"


def test_sigterm_keeps_the_best_and_the_same_command_resumes(searches, result, monkeypatch, capsys):
    score, scored = Tuning.score, []

    def terminate_once(self, positions, iteration):
        scored.append(iteration)
        if scored == [0, 1]:
            signal.raise_signal(signal.SIGTERM)
        return score(self, positions, iteration)

    monkeypatch.setattr(Tuning, "score", terminate_once)
    assert main([*COMMAND, "--save", "run", "--json"]) == 130
    assert len(json.loads(capsys.readouterr().out)["forecast"]) == 6
    assert jaxpso.load("run").stop_reason == "interrupted"
    assert signal.getsignal(signal.SIGTERM) is signal.SIG_DFL
    assert searches.stat().st_mode & 0o077 == 0

    assert main([*COMMAND, "--save", "run"]) == 0
    assert "Resuming" in capsys.readouterr().err
    assert scored == [0, 1, 1, 2]
    assert jaxpso.load("run").best_params == result.best_params
    assert not list(searches.iterdir())
    assert sorted(os.listdir()) == ["cache", "load.csv", "run"]


def test_predict_reads_a_searchs_directory(searches, capsys):
    assert main([*COMMAND, "--directory", "run"]) == 0
    assert "Saved to run" in capsys.readouterr().err
    assert main(["predict", "run"]) == 0
    assert len(capsys.readouterr().out.splitlines()) == 7
    assert main([*COMMAND, "--directory", "run", "--seed", "1"]) == 2
    assert not searches.exists()


def test_commands_never_share_a_folder_and_clear_away_abandoned_ones(searches):
    for name in "old-1-0", "recent-1-0":
        (searches / name).mkdir(parents=True)
    os.utime(searches / "old-1-0", (0, 0))
    same, twin, longer = {}, {}, {"iterations": 20}
    with cache.checkpoints(same), cache.checkpoints(twin), cache.checkpoints(longer):
        assert len({options["directory"]("abc") for options in (same, twin, longer)}) == 3
    assert [one.name for one in searches.iterdir()] == ["recent-1-0"]
