"""Kill a search with SIGKILL at random moments, and check that it always resumes to the uninterrupted result.

python bench/kills.py [--kills 50] [--seed 0]

Each search is a process of its own, and a resumed one may be killed in turn. A kill comes a random time into a
randomly chosen stage, which the search reports as it enters it. Compiled programs are cached between processes.
"""

import argparse
import collections
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ITERATIONS = 8
STAGES = ("opening", "iteration", "checkpoint", "finalists", "final training", "saving the result")


def search(directory):
    """Print a line at each start and end of a stage, and the result last."""
    import numpy as np

    import jaxpso
    from jaxpso import storage
    from jaxpso.search import directory as folders
    from jaxpso.search.tuning import Tuning

    def report(owner, name, stage):
        work = getattr(owner, name)

        def reported(*arguments, **more):
            named = stage if isinstance(stage, str) else stage(*arguments)
            os.write(1, f"{json.dumps([named, 1])}\n".encode())
            answer = work(*arguments, **more)
            os.write(1, f"{json.dumps([named, 0])}\n".encode())
            return answer

        setattr(owner, name, reported)

    report(folders, "_read", "opening")
    report(Tuning, "score", "iteration")
    report(Tuning, "rescore", "finalists")
    report(Tuning, "conclude", "final training")
    report(storage, "save", lambda value, _: "checkpoint" if isinstance(value, dict) else "saving the result")
    series = np.sin(np.arange(400) / 4) + np.random.default_rng(0).normal(0, 0.1, 400)
    task = jaxpso.Forecasting(series, window=4, final_epochs=10, model="plain")
    found = jaxpso.optimize(task, space={"filters": 4}, particles=4, iterations=ITERATIONS, directory=directory)
    for one in found, jaxpso.load(directory):
        facts = [one.trials.to_numpy().tolist(), one.scores.to_numpy().tolist(), one.best_params, one.best_value]
        print(json.dumps(["result", [*facts, one.model.predict().tolist()]]), flush=True)


def launch(directory, cache, stage=None, delay=0.0):
    """Run a search, and kill it `delay` after it enters `stage`.

    Returns its results, the stages under way at the kill, and how long each stage took the last time.
    """
    environment = {"JAX_COMPILATION_CACHE_DIR": cache, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"} | os.environ
    command = [sys.executable, __file__, "--search", directory]
    results, entered, lengths = [], {}, {}
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as process:
        for name, value in map(json.loads, process.stdout):
            if name == "result":
                results.append(value)
            elif not value:
                lengths[name] = time.monotonic() - entered.pop(name)
            else:
                entered[name] = time.monotonic()
                if name == stage:
                    time.sleep(delay)
                    process.kill()
    if process.returncode not in (0, -9):
        raise SystemExit(f"A search failed in {directory}.")
    return results, list(entered) if process.returncode else None, lengths


def main(kills, seed):
    chance, landed, made, searches = random.Random(seed), collections.Counter(), 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        cache = str(Path(scratch, "cache"))
        (expected, _), _, lengths = launch(Path(scratch, "whole"), cache)
        lengths["iteration"] *= ITERATIONS
        while made < kills:
            directory, searches = Path(scratch, str(searches)), searches + 1
            # In their order, since a search that has passed a stage may never enter it again.
            for stage in sorted(chance.choices(STAGES, k=min(6, kills - made)), key=STAGES.index):
                _, under_way, _ = launch(directory, cache, stage, chance.uniform(0, lengths[stage]))
                if under_way is not None:
                    made += 1
                    landed.update(under_way or ["between stages"])
            if launch(directory, cache)[0] != [expected] * 2:
                raise SystemExit(f"Search {searches} resumed to another result.")
            if litter := [one for one in directory.rglob("arrays-*") if len(list(one.parent.glob("arrays-*"))) > 1]:
                raise SystemExit(f"Search {searches} left {litter[0].name} behind.")
    print(f"{made} kills in {searches} searches, and each search ended exactly as the uninterrupted one.")
    print("Under way at a kill:", dict(landed))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--search", help=argparse.SUPPRESS)
    options = parser.parse_args()
    search(options.search) if options.search else main(options.kills, options.seed)
