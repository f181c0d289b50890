"""Forecast accuracy with default settings, as MAE over that of the better naive forecast.

    python bench/accuracy.py DATA [--suite open|short] [--seeds 3] [--development]

Each series is fitted on its first 80%, then forecast from 100 origins in the rest without fitting again.
--development drops that last 20% first, so that design choices never see the rows behind the published figures.
"""

import argparse
import json
import time
from pathlib import Path

import numpy as np
import pandas as pd
from suite import SUITES

import jaxpso

FITTED = 0.8
ORIGINS = 100


def measure(case, seed, options):
    series, horizon, values = case.series, case.horizon, case.series.to_numpy()
    cut = int(FITTED * len(series))
    origins = np.unique(np.linspace(cut, len(series) - horizon, ORIGINS).astype(int))
    ahead = np.arange(horizon)
    truth = values[origins[:, None] + ahead]
    naive = min(np.abs(truth - values[origins[:, None] - lag + ahead % lag]).mean() for lag in (1, case.season))

    started = time.perf_counter()
    result = jaxpso.optimize(series[:cut], horizon=horizon, seed=seed, progress=False, **options)
    seconds = time.perf_counter() - started
    forecast, lower, upper = np.stack([result.model.predict(series[:origin], level=90) for origin in origins]).T
    own = result.scores["mae"]
    return {
        "error": np.abs(forecast.T - truth).mean() / naive,
        "tuned/untuned": own["tuned"] / own["untuned"],
        "tuned/linear": own["tuned"] / own["linear"],
        "coverage": ((truth >= lower.T) & (truth <= upper.T)).mean(),
        "networks": len(result.model.predictor.shares),
        "seconds": seconds,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--suite", choices=SUITES, default="open")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--only", nargs="+", default=[""], help="the starts of the tasks' names")
    parser.add_argument("--development", action="store_true")
    parser.add_argument("--options", type=json.loads, default={}, help="keywords for optimize, as JSON")
    arguments = parser.parse_args()
    rows = {}
    for case in SUITES[arguments.suite](arguments.data):
        if case.name.startswith(tuple(arguments.only)):
            if arguments.development:
                case = case._replace(series=case.series[: int(FITTED * len(case.series))])
            runs = pd.DataFrame([measure(case, seed, arguments.options) for seed in range(arguments.seeds)])
            rows[case.name] = {
                **runs.mean(),
                "seconds": runs["seconds"].max(),
                "spread": np.ptp(runs["error"]),
            }
            print(
                f"{case.name:28}",
                *(f"{name} {value:.3f}" for name, value in rows[case.name].items()),
                flush=True,
            )
    table = pd.DataFrame(rows).T
    ratios = np.exp(np.log(table[["error", "tuned/untuned", "tuned/linear"]]).mean())
    print("Geometric means:", *(f"{name} {value:.3f}" for name, value in ratios.items()))
    print(f"Mean coverage {table['coverage'].mean():.3f}, worst error {table['error'].max():.3f}")


if __name__ == "__main__":
    main()
