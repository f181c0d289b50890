import io
import json
import sys
from pathlib import Path

import pandas as pd
import pytest

import jaxpso
from jaxpso.cli import main

QUICK = ["--particles", "4", "--iterations", "3", "--final-epochs", "5"]
PAGE = ["--report", "page.html"]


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
    status, out, err = run("demo", "--json", "--space", "filters=8:16", "batch_size=32,64", "dropout=0", *QUICK, *PAGE)
    record = json.loads(out)
    assert status == 0
    assert "Keeling" in err
    assert "<h1>Forecast of co2</h1>" in Path("page.html").read_text(encoding="utf-8")
    assert record["best_params"]["filters"] <= 16
    assert record["scores"]["tuned"]["mae"] < 0.4 * record["scores"]["last value"]["mae"]
    assert record["forecast"][0]["date"] == "2002-01-05T00:00:00"
    assert 371 < record["forecast"][0]["forecast"] < 373


def test_a_name_that_looks_like_a_formula_stays_text(run, hourly):
    jaxpso.fit(jaxpso.Forecasting(-hourly[:60].rename("=1+1"), final_epochs=1)).save("model")
    header, row = run("predict", "model")[1].splitlines()
    assert header == "time,'=1+1"
    assert float(row.split(",")[1]) < 0


def test_report_replaces_a_file_only_when_told_to_and_never_the_save(run, result):
    result.save("run")
    Path("page.html").write_text("mine")
    assert run("report", "run", "page.html", "--level", "80", "--overwrite")[:2] == (0, "")
    assert "80% interval" in Path("page.html").read_text(encoding="utf-8")
    assert run("report", "run", "run/jaxpso.json", "--overwrite")[0] == 2
    result.model.save("model")
    assert "a model alone" in run("report", "model", "other.html")[2]


def test_a_missing_matplotlib_is_named_before_the_search(run, monkeypatch):
    monkeypatch.delitem(sys.modules, "jaxpso.report.canvas", raising=False)
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    monkeypatch.setattr(jaxpso, "optimize", None)
    status, _, err = run("demo", *PAGE)
    assert status == 2
    assert "jaxpso[plots]" in err


def test_bench_writes_its_figures_and_its_plot(run):
    sweeps = ["--particles", "2", "--window", "--channels", "--devices", "--epochs", "1"]
    status, out, _ = run("bench", *sweeps, "--output", "bench.json", "--plot", "bench.png")
    record = json.loads(Path("bench.json").read_text())
    assert status == 0
    assert "trainings/s" in out
    assert [row["particles"] for row in record["table"]] == [2]
    assert record["machine"]["versions"]["jaxpso"] == jaxpso.__version__
    assert Path("bench.png").read_bytes().startswith(b"\x89PNG")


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
        ("optimize load.csv --report load.csv --overwrite", "is an input"),
        ("optimize other.csv --report load.csv", "--overwrite"),
        ("optimize load.csv --report absent/page.html", "folder that exists"),
        ("optimize load.csv --report both --output ./both", "another use"),
        ("optimize load.csv --report both --save both", "another use"),
        ("report run load.csv", "--overwrite"),
        ("report nowhere page.html", "no saved result"),
        ("bench --output load.csv", "--overwrite"),
        ("bench --plot plot.doc", ".png"),
        ("bench --devices 999", "devices"),
        ("bench --particles --window --channels --devices", "Every sweep is empty"),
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
