"""What tuning AlexNet gains, how few epochs rank it, and its speed beside PyTorch.

    python bench/images.py DATA accuracy [--only cifar10] [--width 1] [--iterations 60] [--epochs 8]
    python bench/images.py DATA epochs
    python bench/images.py DATA speed

DATA/images holds NAME_subset.npz for each set. Without --width, a CPU takes 1/8 and an accelerator 1.
"""

import argparse
import dataclasses
import functools
import json
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import jaxpso
from jaxpso.models.alexnet import HEAD_GAIN
from jaxpso.search.tuning import Tuning
from jaxpso.tasks.base import Seeds
from jaxpso.tasks.supervised.image_learner import WARM_UP
from jaxpso.training import Runner

SETS = ("cifar10", "cifar100", "fashion_mnist")
PARTICLES, MORE_FLOPS = 15, 1.04
LEARNING_RATES = (5e-4, 1e-3, 2e-3, 4e-3)
SIDES = {"swarm": {}, "paper": {"pso": jaxpso.PSO.alexnet()}, "random": {"start": ()}}
SPEED_NETWORKS, SPLIT = 12, (0.85, 0.15)


def task_for(name, options, **more):
    """The task, limited to a little more than the standard network's FLOPs."""
    path = options.data / "images" / f"{name}_subset.npz"
    make = functools.partial(jaxpso.Classification, path, width=options.width, split=SPLIT, augment=("crop", "flip"))
    unlimited = make()
    return make(max_flops=MORE_FLOPS * unlimited.architecture.size(unlimited.untuned)["flops"], **more)


def in_full(task, jobs):
    """The validation and test accuracy [jobs, 2] of each (parameters, seed) after a final training."""
    trials = [task.in_full(task.trials(task.complete(params), Seeds.of(seed))[0]) for params, seed in jobs]
    outcomes = Runner(task.data(), trials, count=len(trials)).train(trials, keep=True)
    x, y = (part[task.split.valid : task.split.test] for part in task.data()[:2])
    models = [task.estimator(trial, outcome.weights) for trial, outcome in zip(trials, outcomes, strict=True)]
    tests = [np.mean(model.outputs(x).argmax(1) == y) for model in models]
    return np.stack([[task.value(outcome.score) for outcome in outcomes], tests], 1)


def best_rate(task, seed):
    """The learning rate that suits the standard network best on the validation images."""
    scores = in_full(task, [({"learning_rate": rate}, seed) for rate in LEARNING_RATES])[:, 0]
    print("validation accuracy by learning rate:", dict(zip(LEARNING_RATES, scores.round(4).tolist(), strict=True)))
    return LEARNING_RATES[scores.argmax()]


def accuracy(name, options):
    print(name)
    task = task_for(name, options, final_epochs=options.final_epochs)
    space = {"learning_rate": options.learning_rate or best_rate(task, options.seeds)}
    sides = {"standard": task.complete(space)}
    searched = task_for(name, options, epochs=options.epochs, patience=None, final_epochs=1)
    for side in options.sides:
        iterations = 1 if side == "random" else options.iterations
        size = {"particles": PARTICLES * options.iterations // iterations, "iterations": iterations}
        folder = options.directory and options.directory / name / side
        result = jaxpso.optimize(searched, space=space, progress=False, directory=folder, **size, **SIDES[side])
        sides[side] = result.best_params
        print(f"{side}: {result.best_value:.4f} in {result.elapsed:.0f} s", sides[side], flush=True)
    jobs = [(params, seed) for params in sides.values() for seed in range(options.seeds)]
    tests = 100 * in_full(task, jobs)[:, 1].reshape(len(sides), -1)
    rows = [{"accuracy": own.mean(), "least": own.min(), "most": own.max()} for own in tests]
    sizes = [task.architecture.size(params) for params in sides.values()]
    print(pd.DataFrame(rows, list(sides)).round(1).join(pd.DataFrame(sizes, list(sides))), flush=True)


def epochs(name, options):
    task = task_for(name, options, epochs="auto")
    tuning = Tuning(task, None, particles=PARTICLES, seed=0, repeats=1, halving=False, device_list=None)
    tuning.prepare()
    print(name, *(f"{field}: {value}" for field, value in dataclasses.asdict(tuning.epoch_budget).items()), sep="\n")


def speed(name, options):
    task = task_for(name, options, epochs=options.epochs, patience=None)
    tuning = Tuning(task, None, particles=PARTICLES, seed=0, repeats=1, halving=False, device_list=None)
    configs = [tuning.params(position) for position in np.random.default_rng(1).random((SPEED_NETWORKS, 21))]
    job = {"path": str(options.data / "images" / f"{name}_subset.npz"), "configs": configs, "epochs": options.epochs}
    job |= {"train": task.split.train, "units": task.architecture.units, "warm_up": WARM_UP, "head_gain": HEAD_GAIN}
    peer = [sys.executable, Path(__file__).with_name("torch_images.py"), json.dumps(job)]
    rows = {"PyTorch, tuned": json.loads(subprocess.check_output(peer))}
    for side in "jaxpso, cold", "jaxpso, warm":
        started = time.perf_counter()
        scores = jaxpso.evaluate(task, configs)
        rows[side] = time.perf_counter() - started, scores.mean()
    table = pd.DataFrame(rows, ["seconds", "accuracy"]).T
    print(name, table.assign(ratio=table["seconds"].iloc[0] / table["seconds"]).round(3), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("what", choices=["accuracy", "epochs", "speed"])
    parser.add_argument("--only", nargs="+", choices=SETS, default=SETS)
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=["swarm", "random"])
    parser.add_argument("--width", type=float)
    parser.add_argument("--learning-rate", type=float, help="for every side; by default the standard network's best")
    parser.add_argument("--directory", type=Path, help="keep the searches here, so that a later run resumes them")
    for name, default in {"iterations": 10, "epochs": 8, "final-epochs": 100, "seeds": 3}.items():
        parser.add_argument(f"--{name}", type=int, default=default)
    options = parser.parse_args()
    for name in options.only:
        {"accuracy": accuracy, "epochs": epochs, "speed": speed}[options.what](name, options)


if __name__ == "__main__":
    main()
