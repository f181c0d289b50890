"""The published tables, with default settings: ETT in MSE, and M4 hourly in sMAPE.

python bench/published.py DATA [--only ett-ot ett-all m4] [--seed 0]
"""

import argparse
import itertools
import time
from pathlib import Path

import numpy as np
import pandas as pd

import jaxpso

ETT_SPLIT = (8640, 2880, 2880)


def ett(folder, seed, *, all_channels):
    """Standardised on the training rows, and scored on every test window by a model that never trained past them."""
    for name, horizon in itertools.product(["ETTh1", "ETTh2"], [96, 336]):
        frame = jaxpso.read_series(folder / "series" / f"{name}.csv")[: sum(ETT_SPLIT)]
        frame = frame if all_channels else frame[["OT"]]
        training = frame[: ETT_SPLIT[0]]
        frame = (frame - training.mean()) / training.std(ddof=0)
        result = jaxpso.optimize(frame, target=list(frame), horizon=horizon, split=ETT_SPLIT, metric="mse", seed=seed)
        yield f"{name}, {horizon}, {'all channels' if all_channels else 'OT'}", result.scores["mse"].to_dict()


def m4(folder, seed):
    train, test = (pd.read_csv(folder / "series" / f"M4-Hourly-{part}.csv", index_col=0) for part in ("train", "test"))
    series = {id: row.dropna().to_numpy() for id, row in train.iterrows()}
    table = pd.concat(pd.DataFrame({"id": id, "y": values}) for id, values in series.items()).reset_index(drop=True)
    forecast = jaxpso.optimize(table, target="y", id="id", horizon=48, seed=seed).model.predict()
    forecasts = {
        "tuned": np.stack([forecast[id] for id in test.index]),
        "seasonal naive": np.stack([np.tile(series[id][-24:], 2) for id in test.index]),
    }
    truth = test.to_numpy()
    yield "M4 hourly", {name: np.mean(200 * abs(f - truth) / (abs(f) + abs(truth))) for name, f in forecasts.items()}


TABLES = {
    "ett-ot": lambda *arguments: ett(*arguments, all_channels=False),
    "ett-all": lambda *arguments: ett(*arguments, all_channels=True),
    "m4": m4,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    started = time.perf_counter()
    for table in arguments.only:
        for name, scores in TABLES[table](arguments.data, arguments.seed):
            figures = ", ".join(f"{row} {score:.4f}" for row, score in scores.items())
            print(f"{name}: {figures} ({time.perf_counter() - started:.0f} s)", flush=True)
            started = time.perf_counter()


if __name__ == "__main__":
    main()
