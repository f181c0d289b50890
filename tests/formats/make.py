"""Save a small result of each kind in the current format. Run it once, when the format's number rises."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import jaxpso
from jaxpso import storage

if __name__ == "__main__":
    folder, random = Path(__file__).parent / str(storage.FORMAT), np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=1200, tz="Europe/Berlin")
    shop = pd.DataFrame({"heat": random.normal(size=1200), "kind": random.choice(["a", "b"], 1200)}, days)
    shop["sales"] = 20 + 3 * shop["heat"].abs().shift(2, fill_value=0) + days.day_of_week + random.normal(0, 0.1, 1200)
    search = {"particles": 2, "iterations": 1}
    task = jaxpso.Forecasting(shop, target="sales", horizon=2, window=8, split=(0.8, 0.18, 0.02), ensemble=1)
    forecaster = jaxpso.optimize(task, space={"filters": 8, "covariates": True, "learning_rate": 0.01}, **search)
    assert forecaster.model.predictor.shares
    task = jaxpso.Classification(shop[["heat", "sales"]], shop["kind"], final_epochs=2)
    classifier = jaxpso.optimize(task, space={"units": 4, "layers": 1}, **search)
    forecaster.save(folder / "forecaster")
    classifier.save(folder / "classifier")
    expected = {
        "forecast": forecaster.model.predict(level=90).to_numpy().tolist(),
        "chances": classifier.model.predict_proba([[1.0, 25.0]]).tolist(),
        "summary": [forecaster.best_params, forecaster.best_value, forecaster.scores.loc["tuned", "mae"]],
    }
    (folder / "expected.json").write_text(json.dumps(expected, indent=2) + "\n")
