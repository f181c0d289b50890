"""The examples of docs/serving.md run, with their searches cut short."""

import re
from pathlib import Path

import numpy as np

import jaxpso
from jaxpso import sklearn
from jaxpso.search.optimize import optimize


def test_the_examples_run_and_the_served_forecast_is_the_models(hourly, tmp_path, monkeypatch):
    def briefly(problem, **options):
        task = jaxpso.Forecasting(problem, **options) if "horizon" in options else problem
        task.epochs = task.final_epochs = 1
        return optimize(task, particles=1, iterations=1, space=task.untuned)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(jaxpso, "optimize", briefly)
    monkeypatch.setattr(sklearn, "optimize", briefly)
    hourly.rename("value").to_csv("machine.csv")
    names, page = {}, Path(__file__).parent.parent / "docs/serving.md"
    for example in re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        exec(example, names)
    np.testing.assert_allclose(names["forecast"][0], names["result"].model.predict(), rtol=1e-5)
    assert np.isfinite(names["scores"]).all()
    assert names["errors"].max() < 1
    assert names["forecasts"].shape == (6, 12)
