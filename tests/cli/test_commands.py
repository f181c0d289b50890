import io
import json

import pandas as pd
import pytest

import jaxpso
from jaxpso.cli import main

QUICK = ["--particles", "4", "--iterations", "3", "--final-epochs", "5"]


@pytest.fixture
def run(capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("jaxpso.cli.commands._cache_compilations", lambda: None)

    def run(*arguments):
        return main(list(arguments)), *capsys.readouterr()

    return run


def test_optimize_saves_what_predict_then_uses(run, hourly, result):
    hourly.to_csv("load.csv")
    status, out, err = run("optimize", "load.csv", "--target", "load", "--horizon", "6", "--save", "run", *QUICK)
    assert status == 0
    assert "seasonal naive" in out
    assert "Saved to run" in err
    forecast = pd.read_csv(io.StringIO(run("predict", "run")[1]), index_col=0, parse_dates=True)["load"]
    assert (forecast - result.model.predict()).abs().max(skipna=False) < 0.01

    hourly[:480].to_csv("earlier.csv")
    assert run("predict", "run", "earlier.csv", "--level", "90", "--output", "out.csv")[:2] == (0, "")
    written = pd.read_csv("out.csv")
    assert list(written.columns) == ["time", "forecast", "lower", "upper"]
    assert written["time"][0] == "2024-01-21 00:00:00"


def test_the_demo_forecasts_carbon_dioxide(run):
    status, out, err = run("demo", "--json", "--space", "filters=8:16", "batch_size=32,64", "dropout=0", *QUICK)
    record = json.loads(out)
    assert status == 0
    assert "Keeling" in err
    assert record["best_params"]["filters"] <= 16
    assert record["scores"]["tuned"]["mae"] < 0.4 * record["scores"]["last value"]["mae"]
    assert record["forecast"][0]["date"] == "2002-01-05T00:00:00"
    assert 371 < record["forecast"][0]["forecast"] < 373


def test_a_name_that_looks_like_a_formula_stays_text(run, hourly):
    jaxpso.fit(jaxpso.Forecasting(-hourly[:60].rename("=1+1"), final_epochs=1)).save("model")
    header, row = run("predict", "model")[1].splitlines()
    assert header == "time,'=1+1"
    assert float(row.split(",")[1]) < 0


def test_inspect_says_what_was_understood(run, hourly):
    hourly.drop(hourly.index[5:8]).to_csv("load.csv")
    assert "3 missing steps" in run("inspect", "load.csv")[1]
    assert json.loads(run("inspect", "load.csv", "--json")[1])["step"] == "hour"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("optimize absent.csv", "absent.csv"),
        ("optimize load.csv --target lod", "load"),
        ("optimize load.csv --save .", "holds other files"),
        ("optimize load.csv --output load.csv", "is an input"),
        ("predict run --output load.csv", "--overwrite"),
        ("optimize load.csv --level 0.9", "percent"),
        ("optimize load.csv --space filters", "NAME=LOW:HIGH"),
        ("optimize load.csv --space filters=9:3", "Swap the bounds"),
        ("predict nowhere", "no saved result"),
    ],
)
def test_bad_input_prints_one_message_and_exits_with_2(run, hourly, arguments, message):
    hourly.to_csv("load.csv")
    status, out, err = run(*arguments.split())
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_help_loads_neither_jax_nor_pandas(python):
    code = """
        import sys
        from jaxpso.cli.arguments import parser
        print("examples" in parser().format_help(), "jax" in sys.modules, "pandas" in sys.modules)
    """
    assert python(code).split() == ["True", "False", "False"]
