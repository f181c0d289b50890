"""Time `predict`, warm: the plain network beside the same one in PyTorch, and the default model.

python bench/predict.py
"""

import itertools
import time

import numpy as np
import pandas as pd
import torch
from torch_loops import DEVICE, network

import jaxpso
from jaxpso.benchmark.workloads import TRAINING_SHARE, WORKLOADS

CONFIG = {"filters": 64, "kernel_size": 3, "dropout": 0.1}
MANY = 10_000


def medians(*calls, rounds, repeats):
    """Each call's median time in seconds. They take turns, so that each meets the same machine."""
    times = [[] for _ in calls]
    for _, (call, own) in itertools.product(range(rounds), zip(calls, times, strict=True)):
        call()
        for _ in range(repeats):
            started = time.perf_counter()
            call()
            own.append(time.perf_counter() - started)
    return [np.median(own) for own in times]


def peer(workload):
    """The PyTorch network's forecast, from a NumPy history or batch to NumPy."""
    module, training = network(workload, CONFIG).eval(), workload.series()[: int(TRAINING_SHARE * workload.rows)]
    center, scale = training.mean(0), training.std(0)

    def predict(history):
        scaled = ((history[..., -workload.window :, :] - center) / scale).astype(np.float32)
        x = torch.from_numpy(scaled.reshape(-1, workload.window, workload.channels).swapaxes(1, 2))
        y = module(x) if DEVICE == "cpu" else module(x.to(DEVICE)).cpu()
        return y.numpy() * scale[0] + center[0]

    return predict


def against_pytorch(name, workload):
    series = workload.series()
    options = {"horizon": workload.horizon, "window": workload.window, "model": "plain", "final_epochs": 1}
    model, theirs = jaxpso.fit(jaxpso.Forecasting(series, **options), CONFIG), peer(workload)
    batch = series[np.arange(MANY)[:, None] % 4000 + np.arange(workload.window)]
    for label, history, repeats in ("one history", series[-200:], 200), (f"{MANY:,} histories", batch, 1):
        best = []
        with torch.inference_mode():
            for threads in 1, 2:
                torch.set_num_threads(threads)
                calls = (lambda h=history: model.predict(h)), (lambda h=history: theirs(h))
                best.append(medians(*calls, rounds=5 if repeats > 1 else 2, repeats=repeats))
        ours, other = min(best, key=lambda pair: pair[1])
        print(f"plain, {name}, {label}: {ours * 1e3:.3f} ms, PyTorch {other * 1e3:.3f} ms, ratio {other / ours:.1f}")


def default_model():
    random, times = np.random.default_rng(0), pd.date_range("2024-01-01", periods=2000, freq="h", name="time")
    values = np.full((2, 2000), 0.3)
    for step in range(1, 2000):  # The logistic map, which no linear model follows.
        values[:, step] = (3.9 * values[:, step - 1] * (1 - values[:, step - 1]) + random.normal(0, 1e-3, 2)).clip(0, 1)
    values += 10 + np.sin(np.arange(2000) * np.pi / 12) / 10
    table = pd.DataFrame({"id": np.repeat(["a", "b"], 2000), "time": np.tile(times, 2), "y": values.ravel()})
    task = jaxpso.Forecasting(table, target="y", id="id", horizon=3, window=168, final_epochs=20)
    model = jaxpso.fit(task, {"window": 12})
    if model.predictor.members is None:
        raise SystemExit("The default model kept no network, so its time would flatter.")
    rows = (np.arange(MANY)[:, None] % 1800 + np.arange(200)).ravel()
    long = table.iloc[rows].assign(id=np.char.add("s", np.arange(MANY).astype(str)).repeat(200)).reset_index(drop=True)
    series, frame = table[:200].set_index("time")["y"], table[:200]
    print(model)
    for label, history, repeats in (
        ("a Series", series, 100),
        ("a DataFrame", frame, 100),
        (f"a long table of {MANY:,} new series", long, 3),
    ):
        (seconds,) = medians(lambda h=history: model.predict(h), rounds=1, repeats=repeats)
        print(f"default, {label}: {seconds * 1e3:.1f} ms")


if __name__ == "__main__":
    for name in "small", "large":
        against_pytorch(name, WORKLOADS[name])
    default_model()
