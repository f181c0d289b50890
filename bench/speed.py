"""Time jaxpso beside the PyTorch loops on equal work. Each side runs in a new process, timed after its imports.

python bench/speed.py [--workloads small large] [--sides jaxpso tuned-loop]
"""

import argparse
import json
import os
import subprocess
import sys
import time

import numpy as np

from jaxpso.benchmark.workloads import WORKLOADS

SIDES = ("tuned-loop", "plain-loop", "jaxpso", "jaxpso-search", "jaxpso-default")
PARTICLES = 12


def run_jaxpso(workload, side):
    """Seconds and scores, cold and then warm."""
    from jaxpso import Forecasting, evaluate  # noqa: F401  (imports are not timed)
    from jaxpso.search.tuning import Tuning

    def work():
        task = workload.task(model="conv1d" if side == "jaxpso-default" else "plain")
        if side != "jaxpso-search":
            return evaluate(task, workload.configs())
        # As in a search: the envelopes are planned from the space, and only one iteration is known at a time.
        tuning = Tuning(task, None, particles=PARTICLES, seed=0, repeats=1, halving=False, device_list=None)
        positions = np.array([tuning.space.encode(config) for config in workload.configs()])
        iterations = positions.reshape(-1, PARTICLES, tuning.space.size)
        return np.concatenate([tuning.score(swarm, index).value for index, swarm in enumerate(iterations)])

    for _ in ("cold", "warm"):
        started = time.perf_counter()
        scores = work()
        yield time.perf_counter() - started, scores


def run_side(workload, side):
    if side.startswith("jaxpso"):
        runs = list(run_jaxpso(workload, side))
    else:
        import torch_loops

        runs = [(torch_loops.tuned_loop if side == "tuned-loop" else torch_loops.plain_loop)(workload)]
    return {"cold": runs[0][0], "warm": runs[-1][0], "mae": float(np.median(runs[0][1]))}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--sides", nargs="+", choices=SIDES, default=SIDES)
    parser.add_argument("--child", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.child:
        print(json.dumps(run_side(WORKLOADS[options.workloads[0]], options.sides[0])))
        return
    print("| Workload | Side | Cold, s | Warm, s | Times the tuned loop, cold | Warm | Median MAE |\n|" + " --- |" * 7)
    environment = os.environ | {"JAX_ENABLE_COMPILATION_CACHE": "false"}
    for workload in options.workloads:
        peer = float("nan")
        for side in options.sides:
            command = [sys.executable, __file__, "--child", "--workloads", workload, "--sides", side]
            cold, warm, mae = json.loads(subprocess.check_output(command, env=environment)).values()
            peer = cold if side == "tuned-loop" else peer
            figures = f"{cold:.1f} | {warm:.1f} | {peer / cold:.1f} | {peer / warm:.1f} | {mae:.4f}"
            print(f"| {workload} | {side} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
