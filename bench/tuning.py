"""What a search is worth: its winner's validation MAE on fresh seeds, beside random search and Optuna.

    python bench/tuning.py DATA epochs   # equal epochs; every side trains with jaxpso
    python bench/tuning.py DATA time     # equal wall time; Optuna prunes and trains with the tuned PyTorch loop

The task is the plain network on monthly sunspots, with a horizon of 6 and the window among the parameters.
"""

import argparse
import functools
import itertools
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna
import pandas as pd

HORIZON, PARTICLES, ITERATIONS = 6, 12, 8
WINDOWS = (12, 24, 48)
optuna.logging.set_verbosity(optuna.logging.ERROR)


class Sunspots(NamedTuple):
    """A workload, as the PyTorch loop takes one."""

    folder: Path
    window: int = 0
    channels: int = 1
    horizon: int = HORIZON

    def series(self):
        return pd.read_csv(self.folder / "series" / "monthly-sunspots.csv")[["Sunspots"]].to_numpy()


def suggest(trial):
    return {
        "learning_rate": trial.suggest_float("learning_rate", 1e-4, 1e-2, log=True),
        "filters": trial.suggest_int("filters", 16, 128),
        "kernel_size": trial.suggest_int("kernel_size", 2, 8),
        "dropout": trial.suggest_float("dropout", 0, 0.5),
        "batch_size": 2 ** trial.suggest_int("log_batch_size", 4, 7),
        "window": WINDOWS[trial.suggest_int("window_index", 0, len(WINDOWS) - 1)],
    }


class Bench:
    """jaxpso's sides, and the judge of every side's winner."""

    def __init__(self, folder):
        import jaxpso
        from jaxpso.search.tuning import Tuning

        options = {"horizon": HORIZON, "split": (0.7, 0.3, 0), "model": "plain", "epoch_size": None, "final_epochs": 1}
        self.task = jaxpso.Forecasting(Sunspots(folder).series(), **options)
        self.space = {"window": jaxpso.Choice(WINDOWS)}
        self.optimize, self.classic = jaxpso.optimize, jaxpso.PSO.classic()
        settings = {"particles": PARTICLES, "repeats": 1, "halving": False, "device_list": None}
        self.tuning = functools.partial(Tuning, self.task, self.space, **settings)

    def judge(self, config, seed):
        """The mean of six trainings, whose first weights and order of examples no search has met."""
        tuning = self.tuning(seed=10**6 + seed)
        return float(np.mean([tuning.rescore(tuning.space.encode(config)[None], round) for round in (0, 1)]))

    def swarm(self, seed, **options):
        """The winner, and the epochs spent on the search and on scoring its finalists again."""
        result = self.optimize(self.task, space=self.space, seed=seed, progress=False, **options)
        return result.best_params, result.trials["epochs"].sum() + 15 * self.task.epochs

    def sampler(self, sampler, seed, epochs):
        """Optuna's winner, told of two trials at a time, one for each core."""
        study, tuning, clock = (
            optuna.create_study(sampler=sampler(seed=seed)),
            self.tuning(seed=seed),
            itertools.count(),
        )
        while epochs > 0:
            trials = [study.ask(), study.ask()]
            scores = tuning.score(np.array([tuning.space.encode(suggest(trial)) for trial in trials]), next(clock))
            for trial, value in zip(trials, scores.value, strict=True):
                study.tell(trial, value)
            epochs -= scores.epochs.sum()
        return suggest(optuna.trial.FixedTrial(study.best_params))


def equal_epochs(folder, seeds):
    bench = Bench(folder)
    for seed in range(seeds):
        winner, epochs = bench.swarm(seed, iterations=ITERATIONS)
        winners = {
            "untuned": {name: bench.task.untuned[name] for name in winner},
            "jaxpso": winner,
            "the classic swarm": bench.swarm(seed, iterations=ITERATIONS, pso=bench.classic)[0],
            "random search": bench.sampler(optuna.samplers.RandomSampler, seed, epochs),
            "Optuna's TPE": bench.sampler(optuna.samplers.TPESampler, seed, epochs),
        }
        yield {name: bench.judge(config, seed) for name, config in winners.items()}


def torch_worker(folder, journal, seed, seconds):
    import torch_loops

    def objective(trial):
        config = suggest(trial)
        best, stale = np.inf, 0
        for epoch, validate in enumerate(torch_loops.epochs(Sunspots(folder, config["window"]), config, tuned=True)):
            score = validate()
            best, stale = (score, 0) if score < best else (best, stale + 1)
            trial.report(best, epoch)
            if stale == 2:
                break
            if trial.should_prune():
                raise optuna.TrialPruned
        return best

    study_at(journal, seed).optimize(objective, timeout=seconds)


def study_at(journal, seed):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(journal))
    sampler = optuna.samplers.TPESampler(seed=seed)
    return optuna.create_study(study_name="peer", storage=storage, sampler=sampler, load_if_exists=True)


def torch_winners(folder, seeds, seconds):
    """Optuna with its default median pruner, in one single-threaded process for each core."""
    import torch

    torch.set_num_threads(1)
    torch.optim.Adam([torch.zeros(1, requires_grad=True)])  # its first use imports much of PyTorch
    cores = len(os.sched_getaffinity(0))
    with multiprocessing.get_context("fork").Pool(cores) as pool, tempfile.TemporaryDirectory() as scratch:
        for seed in range(seeds):
            study = study_at(journal := f"{scratch}/{seed}", 0)
            pool.starmap(torch_worker, [(folder, journal, seed * cores + core, seconds) for core in range(cores)])
            yield suggest(optuna.trial.FixedTrial(study.best_params))


def equal_time(folder, seeds, seconds):
    command = [sys.executable, __file__, str(folder), "peer", "--seeds", str(seeds), "--seconds", str(seconds)]
    peers = json.loads(subprocess.check_output(command))
    bench = Bench(folder)
    bench.swarm(seeds, iterations=ITERATIONS)  # compiles
    started = time.perf_counter()
    bench.swarm(seeds, iterations=ITERATIONS)
    each = (time.perf_counter() - started) / (ITERATIONS + 1.5)  # the finalists cost about 1.5 iterations
    for seed, peer in enumerate(peers):
        row = {f"Optuna and PyTorch, {seconds:g} s": bench.judge(peer, seed)}
        for limit in seconds, seconds / 5:
            started = time.perf_counter()
            winner, _ = bench.swarm(seed, iterations=max(int(limit / each - 1.5), 1))
            row[f"seconds taken of {limit:g}"] = time.perf_counter() - started
            row[f"jaxpso, {limit:g} s"] = bench.judge(winner, seed)
        yield row


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("what", choices=["epochs", "time", "peer"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--seconds", type=float, default=8)
    data, what, seeds, seconds = vars(parser.parse_args()).values()
    if what == "peer":
        print(json.dumps(list(torch_winners(data, seeds, seconds))))
        return
    rows = pd.DataFrame(equal_epochs(data, seeds) if what == "epochs" else equal_time(data, seeds, seconds))
    print(rows.agg(["mean", "sem", "std"]).T.round(3).to_string())


if __name__ == "__main__":
    main()
