"""Time every feature through Python and through the command line, on a small input and a large one.

    python bench/features.py [--sizes small large] [--only search images]

From Python, cold is the first call in a new process with no compilation cache, and warm is the same call again. A
command is timed whole, with its imports: cold with an empty cache folder, and warm with it and a day's more rows.
"""

import argparse
import functools
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import jaxpso

ROWS = {"small": 1_500, "large": 200_000}
DAY = 96  # rows
SHORT = {"particles": 4, "iterations": 2, "final_epochs": 3}  # for the features that are not the default search


def readings(rows):
    """Quarter-hourly load that follows the day, the week and a wandering temperature."""
    random, steps = np.random.default_rng(0), np.arange(rows)
    warmth = np.sin(steps / 900) + random.normal(0, 0.02, rows).cumsum() / (1 + steps) ** 0.3
    daily = np.maximum(np.sin(2 * np.pi * steps / 96), 0) * (1 + (steps // 96 % 7 < 5))
    load = 20 + daily * (3 + warmth**2) + random.normal(0, 0.3, rows)
    return pd.DataFrame(
        {"load": load, "warmth": warmth}, pd.date_range("2019-03-01", periods=rows, freq="15min", name="time")
    )


def search(rows, folder):
    file, task = folder / "load.csv", functools.partial(jaxpso.Forecasting, target="load", horizon=8)
    readings(rows).to_csv(file)
    frame = yield "read_series", lambda: jaxpso.read_series(file)
    result = yield "the default search", lambda: jaxpso.optimize(task(frame), progress=False)
    yield "fit: one final training", lambda: jaxpso.fit(task(frame), result.best_params)
    yield "predict", lambda: result.model.predict(frame[-2000:], level=90)
    yield "backtest", result.backtest
    yield "save", lambda: result.save(folder / "run")
    yield "load", lambda: jaxpso.load(folder / "run")
    yield "report", lambda: result.report(folder / "page.html")
    yield "export", result.model.export


def variants(rows, folder):
    import flax.linen as nn

    class Own(nn.Module):
        @nn.compact
        def __call__(self, x):
            return nn.Dense(8)(nn.gelu(nn.Dense(64)(x.reshape(len(x), -1))))

    frame, short = readings(rows), functools.partial(jaxpso.optimize, target="load", horizon=8, progress=False, **SHORT)
    many = frame.reset_index(drop=True).assign(site=np.arange(rows) // 250)
    yield "a short search, one network", lambda: short(frame, ensemble=1)
    yield "with an ensemble", lambda: short(frame)
    yield "with four folds", lambda: short(frame, folds=4)
    yield "as series of 250 rows", lambda: short(many, id="site")
    yield "with a model of your own", lambda: short(frame, model=Own)


def images(rows, folder):
    random, count = np.random.default_rng(0), min(rows // 5, 6000)
    x, y = random.integers(0, 256, (count, 24, 24, 3), np.uint8), np.arange(count) % 4
    task = jaxpso.Classification(x, y, width=1 / 16, final_epochs=3)
    model = yield f"fit on {count:,} images", lambda: jaxpso.fit(task)
    yield "predict on them", lambda: model.predict(x)


def show(size, feature, cold, warm):
    print(f"| {size} | {feature} | {cold:.3g} | {warm:.3g} |", flush=True)


def in_python(group, size, folder):
    steps, value = group(ROWS[size], folder), None
    while True:
        try:
            name, work = steps.send(value)
        except StopIteration:
            return
        seconds = []
        for _ in "cold", "warm":
            started = time.perf_counter()
            value = work()
            seconds.append(time.perf_counter() - started)
        show(size, name, *seconds)


def commands(rows, folder):
    short = " ".join(f"--{name} {value}" for name, value in SHORT.items())
    lines = {
        "--help": "--help",
        "inspect": "inspect {0}.csv",
        "optimize, short": f"optimize {{0}}.csv --target load --horizon 8 {short} --save run{{0}}",
        "predict": "predict run{0} {0}.csv --level 90",
        "report": "report run{0} {0}.html",
    }
    environment = {name: value for name, value in os.environ.items() if "COMPILATION_CACHE" not in name}
    environment["XDG_CACHE_HOME"] = str(folder / "cache")
    for day in 0, 1:
        readings(rows + DAY)[: rows + DAY * day].to_csv(folder / f"{day}.csv")
    for name, line in lines.items():
        seconds, programs = [], []
        for day in 0, 1:
            started = time.perf_counter()
            command = [sys.executable, "-m", "jaxpso", *line.format(day).split()]
            subprocess.run(command, cwd=folder, env=environment, check=True, capture_output=True)
            seconds.append(time.perf_counter() - started)
            programs.append(len(list(folder.glob("cache/jaxpso/*-cache"))))
        yield f"jaxpso {name}" + f" ({programs[1] - programs[0]} compiled when warm)" * ("optimize" in name), *seconds


def main():
    groups = {group.__name__: group for group in (search, variants, images, commands)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--sizes", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--only", nargs="+", choices=groups, default=list(groups))
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for size in options.sizes:
        for name in options.only:
            with tempfile.TemporaryDirectory() as folder:
                if options.child:
                    return in_python(groups[name], size, Path(folder))
                if name == "commands":
                    for row in commands(ROWS[size], Path(folder)):
                        show(size, *row)
                else:
                    child = [sys.executable, __file__, "--child", "--sizes", size, "--only", name]
                    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
                    subprocess.run(child, env=environment, check=True)


if __name__ == "__main__":
    main()
