"""Timing one workload, and the matrix product that it is measured against."""

import os
import platform
import statistics
import sys
import time
from collections.abc import Callable
from importlib import metadata
from typing import Any

import cpuinfo
import jax
import numpy as np

from jaxpso import __version__
from jaxpso.benchmark.workloads import Workload
from jaxpso.training import Runner, Trial, devices

LEAST_SECONDS, MOST_RUNS = 0.5, 9  # a shorter run is repeated
CPU_MATRIX, ACCELERATOR_MATRIX = 2048, 8192


def throughput(workload: Workload, epochs: int, chosen: devices.Devices) -> dict[str, float]:
    """Train the workload's configurations as one swarm."""
    task, configs = workload.task(epochs=epochs), workload.configs()
    trials = workload.trials(task)
    runner = Runner(task.data(), trials, count=len(trials), devices=chosen)
    # An epoch of one example compiles every program, and doing it again shows what was not compilation.
    brief = [Trial(learner, lane._replace(epochs=1, epoch_size=1, valid_count=1)) for learner, lane in trials]
    cold, warm = (_seconds(lambda: runner.train(brief)) for _ in range(2))
    runs: list[float] = []
    outcomes: list[Any] = []
    while sum(runs) < LEAST_SECONDS and len(runs) < MOST_RUNS:
        runs.append(_seconds(lambda: outcomes.extend(runner.train(trials))))
    seconds, lane = statistics.median(runs), trials[0].lane
    samples = int(lane.epoch_size) * epochs
    flops = sum(workload.flops(config, samples, int(lane.valid_count)) for config in configs)
    return {
        "compile_seconds": max(cold - warm, 0),
        "run_seconds": seconds,
        "trainings_per_second": len(trials) / seconds,
        "samples_per_second": len(trials) * samples / seconds,
        "useful_flops_per_second": flops / seconds,
        "peak_memory_bytes": _peak_memory(chosen),
        "median_mae": float(np.median(task.value(np.array([outcome.score for outcome in outcomes])))),
    }


def matmul_peak(chosen: devices.Devices) -> float:
    """FLOP/s in the fastest of several large float32 products, one on each device at once."""
    size = CPU_MATRIX if chosen[0].platform == "cpu" else ACCELERATOR_MATRIX
    matrix = devices.replicate(np.random.default_rng(0).random((size, size), np.float32), chosen)
    square = jax.jit(lambda x: x @ x)
    return len(chosen) * 2 * size**3 / min(_seconds(lambda: square(matrix).block_until_ready()) for _ in range(6))


def machine() -> dict[str, Any]:
    """The hardware, the versions and the settings that bear on speed."""
    local = devices.resolve(None)
    versions = {name: metadata.version(name) for name in ("jax", "jaxlib", "flax", "optax", "numpy")}
    return {
        "platform": local[0].platform,
        "devices": [device.device_kind for device in local],
        "processor": cpuinfo.get_cpu_info().get("brand_raw", platform.machine()),
        "threads": devices.workers(local),
        "system": platform.platform(),
        "versions": {"python": platform.python_version(), "jaxpso": __version__, **versions},
        "xla_flags": os.environ.get("XLA_FLAGS", ""),
        "matmul_precision": jax.config.values["jax_default_matmul_precision"] or "default",
        "compilation_cache": bool(
            jax.config.values["jax_compilation_cache_dir"] and jax.config.values["jax_enable_compilation_cache"]
        ),
    }


def _seconds(work: Callable[[], Any]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _peak_memory(chosen: devices.Devices) -> int:
    """The most bytes that an accelerator, or on a CPU this process, has held since the process began."""
    if chosen[0].platform != "cpu":
        return max(device.memory_stats()["peak_bytes_in_use"] for device in chosen)
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
