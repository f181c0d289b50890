"""The sweeps: one size varies at a time, from a workload's own."""

import functools
from collections.abc import Sequence
from typing import Any

import pandas as pd

from jaxpso import checks
from jaxpso.benchmark import measure
from jaxpso.benchmark.figures import SWEEPS, Benchmark
from jaxpso.benchmark.workloads import EPOCHS, WORKLOADS
from jaxpso.progress import progress_bar
from jaxpso.training.devices import resolve

Sizes = Sequence[int] | int
CPU_PARTICLES, ACCELERATOR_PARTICLES = (4, 12, 48, 192), (12, 48, 192, 768, 3072)
SWARM = 12  # while the window or the channels vary


def bench(
    workload: str = "small",
    *,
    particles: Sizes | None = None,
    window: Sizes = (12, 48, 192),
    channels: Sizes = (1, 8, 32),
    devices: Sizes | None = None,
    epochs: int = EPOCHS,
    progress: bool | None = None,
) -> Benchmark:
    """Measure how fast this machine trains swarms of the plain network. An empty list skips a sweep.

    Args:
        workload: "small", "medium", "large" or "long": the rows, the horizon, and the sizes that are not varying.
        particles: Sizes of the swarm. None takes 4 to 192 on a CPU, and 12 to 3,072 on an accelerator.
        window, channels: Sizes of the input, each tried with 12 particles.
        devices: Counts of devices, each tried with the largest swarm. None doubles up to all that there are.
            The other sweeps use the largest count.
        epochs: The epochs of each training.
        progress: Show a progress bar. None shows it in a terminal or a notebook.
    """
    base, local = WORKLOADS[checks.one_of("workload", workload, WORKLOADS)], resolve(None)
    epochs = checks.whole("epochs", epochs, 1, 1000)
    if particles is None:
        particles = CPU_PARTICLES if local[0].platform == "cpu" else ACCELERATOR_PARTICLES
    if devices is None:
        doubled = {min(1 << power, len(local)) for power in range(len(local).bit_length() + 1)}
        devices = sorted(doubled) if len(local) > 1 else []
    sweeps = {
        "particles": _sizes("particles", particles, 1, 100_000),
        "window": _sizes("window", window, 8, 1000),  # no shorter than the longest kernel
        "channels": _sizes("channels", channels, 1, 1000),
        "devices": _sizes("devices", devices, 1, len(local)),
    }
    usual = dict(zip(SWEEPS, (SWARM, base.window, base.channels, max(sweeps["devices"] or [len(local)])), strict=True))
    largest = {"particles": max(sweeps["particles"], default=SWARM)}
    points = [
        (name, usual | (largest if name == "devices" else {}) | {name: size})
        for name, sizes in sweeps.items()
        for size in sizes
    ]
    if not points:
        raise ValueError("Every sweep is empty. Give some sizes, such as particles=[12].")

    @functools.cache
    def measured(particles: int, window: int, channels: int, devices: int) -> dict[str, float]:
        work = base._replace(trainings=particles, window=window, channels=channels)
        return measure.throughput(work, epochs, local[:devices])

    bar = progress_bar(progress, iterable=points, desc="Measuring", unit="size")
    table = pd.DataFrame([{"sweep": name, **point, **measured(**point)} for name, point in bar])
    # The products come last, so that their matrices do not count towards the peak memory.
    peaks = {count: measure.matmul_peak(local[:count]) for count in set(table["devices"])}
    table["peak_flops_per_second"] = table["devices"].map(peaks)
    table["share_of_peak"] = table["useful_flops_per_second"] / table["peak_flops_per_second"]
    settings = {"name": workload, "rows": base.rows, "horizon": base.horizon, "epochs": epochs}
    return Benchmark(table, settings, measure.machine())


def _sizes(name: str, given: Any, low: int, high: int) -> list[int]:
    sizes = given if pd.api.types.is_list_like(given) else [given]
    return sorted({checks.whole(name, size, low, high) for size in sizes})
