import json

import numpy as np
import pytest
from PIL import Image

import jaxpso
from jaxpso.cli import main
from jaxpso.search import cost


@pytest.fixture
def photos(tmp_path):
    random = np.random.default_rng(0)
    for label, level in ("=dark", 40), ("light", 200):
        (tmp_path / "photos" / label).mkdir(parents=True)
        for index in range(20):
            pixels = random.normal(level, 10, (8, 8, 3)).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / "photos" / label / f"{index}.png")
    return tmp_path / "photos"


def test_a_folder_is_tuned_with_its_time_told_and_then_labelled(photos, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(cost, "LONG", 0)
    standard = jaxpso.Classification(photos, width=0.03).untuned | {
        "learning_rate": 0.01,
        "batch_size": 8,
        "dropout": 0,
    }
    flags = ["--width", "0.03", "--particles", "1", "--iterations", "1", "--metric", "log_loss", "--final-epochs", "9"]
    space = [f"{name}={value}" for name, value in standard.items()]
    assert main(["optimize", str(photos), *flags, "--json", "--save", str(tmp_path / "run"), "--space", *space]) == 0
    printed = capsys.readouterr()
    assert json.loads(printed.out)["scores"]["tuned"]["accuracy"] == 1
    assert "will take up to about" in printed.err

    assert main(["predict", str(tmp_path / "run"), str(photos / "=dark")]) == 0
    header, *rows = capsys.readouterr().out.splitlines()
    assert (header, {row.split(",")[1] for row in rows}, len(rows)) == ("file,label,probability", {"'=dark"}, 20)
    np.savez(tmp_path / "new.npz", np.full((1, 8, 8, 3), 200, np.uint8))
    assert main(["predict", str(tmp_path / "run"), str(tmp_path / "new.npz"), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["labels"][0]["label"] == "light"


def test_a_folder_is_inspected_and_a_series_flag_refused(photos, capsys):
    assert main(["inspect", str(photos), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["classes"] == {"=dark": 20, "light": 20}
    assert main(["optimize", str(photos), "--horizon", "3"]) == 2
    assert "--horizon cannot be used with images" in capsys.readouterr().err
