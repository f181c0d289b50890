"""How a search's CPU time and memory grow. Each case runs in a new process.

python bench/growth.py [tenfold] [rows] [swarm] [searches] [hosts]
"""

import json
import pickle
import resource
import subprocess
import sys
import tempfile
import time

import numpy as np
import pandas as pd

BASE = {"rows": 5000, "channels": 3, "window": 24, "horizon": 6, "particles": 4, "iterations": 2}
GATHERS = 8  # in an iteration: a size and a message for the outcomes, and for each of three decisions
LATENCY, BANDWIDTH = 1e-3, 1.25e9  # assumed for the estimate: seconds for a gather, and 10 Gbit/s


def peak():
    """The most megabytes that this process has held."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def sensors(rows, channels, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, channels))
    values[:, 0] += 3 * np.sin(np.arange(rows) * 2 * np.pi / 24) + 3 * np.abs(np.roll(values[:, -1], 1))
    return pd.DataFrame(values, pd.date_range("2000", periods=rows, freq="min")).add_prefix("c")


def tune(rows, channels, seed=0, **options):
    import jaxpso

    small = {"epochs": 2, "final_epochs": 2, "space": {"filters": 16}}
    return jaxpso.optimize(sensors(rows, channels, seed), target="c0", **small | options)


def timed(**case):
    """A search with checkpoints, timed the second time so that compiling does not hide the growth."""
    for _ in range(2):
        started = time.process_time()
        with tempfile.TemporaryDirectory() as directory:
            tune(**case, directory=directory)
    return {"CPU s": time.process_time() - started, "peak MB": peak()}


def rows():
    """Ten million rows, with the default space."""
    found = tune(10**7, 1, horizon=12, particles=4, iterations=2, space=None)
    return {"CPU s": time.process_time(), "peak MB": peak(), "mae": found.scores.loc["tuned", "mae"]}


def swarm():
    """10,000 particles in one iteration, which halving must carry from rung to rung."""
    found = tune(100, 1, window=12, model="plain", particles=10_000, iterations=1, halving=True, space=None)
    return {"CPU s": time.process_time(), "peak MB": peak(), "trials": len(found.trials)}


def searches():
    """A hundred searches of new data, and a hundred of new functions, in one process."""
    import jaxpso

    peaks = {}
    for count in range(1, 101):
        tune(400, 1, count, window=12, model="plain", particles=2, iterations=1)
        jaxpso.optimize(lambda x, key, n=count: (x - n) ** 2, space=jaxpso.Float(0, 100), iterations=2)
        if count in (1, 10, 50, 100):
            peaks[f"MB after {count}"] = peak()
    return peaks


def hosts():
    """Measure an iteration's parts on one core, and estimate from them the gain of 256 such devices on 32 hosts."""
    import jaxpso
    from jaxpso.search.tuning import Tuning
    from jaxpso.tasks.base import Seeds
    from jaxpso.training import Outcome, Runner, plan
    from jaxpso.training.hosts import deal

    task = jaxpso.Forecasting(sensors(5000, 3), target="c0", horizon=6, window=24)
    tuning = Tuning(task, None, particles=12, seed=0, repeats=1, halving=False, device_list=None)
    trials = [task.trials(tuning.params(one), Seeds.of(0), bounded=True)[0] for one in random(tuning, 24)]
    tuning.runner.train([one._replace(lane=one.lane._replace(epochs=1)) for one in trials])  # compiles
    costs, estimated = [], [plan.seconds(tuning.runner.plan.assign(one), one) for one in trials]
    for trial in trials:
        started = time.process_time()
        (outcome,) = tuning.runner.train([trial])
        costs.append(time.process_time() - started)

    # What every host repeats for every particle: all of an iteration but the training.
    Runner._run = lambda self, trainer, width, members, *_: [Outcome(1.0, 1, 1, True)] * len(members)
    started = time.process_time()
    tuning.score(random(tuning, 1024), 0)
    repeated, sent = (time.process_time() - started) / 1024, len(pickle.dumps(outcome))
    figures = {"trial s": np.mean(costs), "longest s": max(costs), "repeated ms": repeated * 1e3, "bytes": sent}
    for particles in 256, 1024, 4096:
        drawn = np.random.default_rng(0).integers(len(costs), size=particles)
        drawn = drawn[np.argsort(np.array(estimated)[drawn])]
        shares = deal(np.array(estimated)[drawn], 32)
        tiles, shared = np.array(costs)[drawn][shares].reshape(32, -1, 8), particles * repeated
        # A tile waits for its slowest device, and an iteration for its slowest host.
        together = tiles.max(2).sum(1).max() + shared + GATHERS * LATENCY + particles * sent / BANDWIDTH
        figures[f"gain, {particles} particles"] = (tiles.sum() + shared) / together
    return figures


def random(tuning, count):
    return np.random.default_rng(1).random((count, tuning.space.size))


def apart(name, **case):
    command = [sys.executable, __file__, "--case", name, json.dumps(case)]
    figures = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    return ", ".join(f"{key} {value:.4g}" for key, value in figures.items())


if __name__ == "__main__":
    if sys.argv[1:2] == ["--case"]:
        print(json.dumps(globals()[sys.argv[2]](**json.loads(sys.argv[3]))))
        sys.exit()
    for part in sys.argv[1:] or ["tenfold", "rows", "swarm", "searches", "hosts"]:
        if part != "tenfold":
            print(f"{part}: {apart(part)}", flush=True)
            continue
        print(f"{BASE}: {apart('timed', **BASE)}", flush=True)
        for name, size in BASE.items():
            print(f"{name} x 10: {apart('timed', **BASE | {name: 10 * size})}", flush=True)
