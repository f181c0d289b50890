"""Compiled trainers on devices. This is the only user of `pmap`."""

import functools
import gc
import math
import os
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxpso import checks
from jaxpso.training import hosts
from jaxpso.training.learner import Lane
from jaxpso.training.trainer import Trainer

Devices = tuple[Any, ...]


def resolve(devices: int | Sequence[Any] | None) -> Devices:
    """This host's devices that the option names: all, the first few, or those in a list."""
    local = jax.local_devices()
    if devices is None:
        return tuple(local)
    if not isinstance(devices, Sequence):
        return tuple(local[: checks.whole("devices", devices, 1, len(local))])
    listed = all(isinstance(device, jax.Device) for device in devices)
    own = [device for device in devices if listed and device.process_index == jax.process_index()]
    if not own:
        raise ValueError(f"devices must be a count or a list from jax.local_devices(), got {devices!r}.")
    return tuple(dict.fromkeys(own))


def workers(devices: Devices) -> int:
    """Threads that dispatch tiles. XLA's own threads gain nothing at these sizes, so each core gets one."""
    if len(devices) > 1 or devices[0].platform != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory(devices: Devices) -> float:
    """Bytes that one tile may take: half of an accelerator, or 2 GiB where the device does not say."""
    return (devices[0].memory_stats() or {}).get("bytes_limit", 2**32) / 2


def _spread(devices: Devices) -> jax.NamedSharding:
    return jax.NamedSharding(jax.sharding.Mesh(np.array(devices), ("swarm",)), jax.P("swarm"))


def replicate(data: Any, devices: Devices) -> Any:
    """One copy of the data on each device, with a leading axis of devices."""

    def place(array: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback((len(devices), *array.shape), _spread(devices), lambda _: array[None])

    return jax.tree.map(place, data)


def halved(width: int, error: Exception) -> int:
    """The lanes on a device to try next, if `error` says that `width` took too much memory. Any other is raised."""
    if not (isinstance(error, MemoryError) or "RESOURCE_EXHAUSTED" in str(error) or "Out of memory" in str(error)):
        raise error
    if width == 1:
        raise ValueError(
            "One particle alone does not fit in the device's memory. Narrow the space to smaller models, windows "
            "or batches, or end other programs on the device."
        ) from error
    return (width + 1) // 2


def sharded(function: Callable[..., jax.Array], devices: Devices) -> Callable[..., np.ndarray]:
    """Compile a function of batches, to run on any number of rows: divided among hosts and devices, and in parts."""
    count, widths = len(devices), dict[int, int]()
    if count == 1:
        mapped: Any = jax.jit(
            lambda *parts: function(*(part[0] for part in parts))[None], out_shardings=_spread(devices)
        )
    else:
        mapped = jax.pmap(function, devices=devices)

    def fitting(batches: Sequence[np.ndarray], width: int) -> int:
        blank = [np.zeros((count, width, *batch.shape[1:]), batch.dtype) for batch in batches]
        parts = math.ceil(mapped.lower(*blank).compile().memory_analysis().temp_size_in_bytes / memory(devices))
        return fitting(batches, math.ceil(width / parts)) if parts > 1 and width > 1 else width

    def run(batches: Sequence[np.ndarray]) -> np.ndarray:
        rows = len(batches[0])
        while True:
            try:
                widths[rows] = widths.get(rows) or fitting(batches, math.ceil(rows / count))
                padded = np.minimum(np.arange(rows + -rows % (count * widths[rows])), rows - 1)
                parts = padded.reshape(-1, count, widths[rows])
                return np.concatenate([np.asarray(mapped(*(b[part] for b in batches))).ravel() for part in parts])[
                    :rows
                ]
            except Exception as error:
                widths[rows] = halved(widths.get(rows) or math.ceil(rows / count), error)

    def call(*batches: np.ndarray) -> np.ndarray:
        own = [np.array_split(batch, jax.process_count())[jax.process_index()] for batch in batches]
        return np.concatenate(hosts.each(lambda: run(own) if len(own[0]) else np.empty(0, np.float32)))

    return call


class Program(NamedTuple):
    """`Trainer.start` and `Trainer.advance`, taking a leading axis of devices."""

    start: Any
    advance: Any


def program(trainer: Trainer, devices: Devices, data: Any, lanes: Lane) -> Program:
    """The compiled trainer for these shapes. Threads that want the same one wait for one compilation."""
    leaves, structure = jax.tree.flatten((data, lanes))
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    lock, slot = _slot((trainer, devices, structure, shapes, jax.enable_x64.value))
    with lock:
        if not slot:
            shard = functools.partial(jax.pmap, axis_name="swarm", devices=devices)
            slot.append(Program(shard(trainer.start), shard(trainer.advance, donate_argnums=2)))
            # A call of no steps compiles both.
            slot[0].advance(data, lanes, slot[0].start(data, lanes), np.zeros(len(devices), np.int32))
        return slot[0]


MOST_PROGRAMS = 64
MOST_MAPPINGS = 40_000  # Each CPU kernel takes three, and Linux ends a process that passes 65,530.
_slots: dict[Any, tuple[threading.Lock, list[Program]]] = {}
_guard = threading.Lock()


def _slot(key: Any) -> tuple[threading.Lock, list[Program]]:
    """JAX's own caches hold every program, so making room means clearing them too."""
    with _guard:
        if key not in _slots:
            maps = Path("/proc/self/maps")
            if len(_slots) >= MOST_PROGRAMS or (maps.exists() and maps.read_bytes().count(b"\n") > MOST_MAPPINGS):
                _slots.clear()
                jax.clear_caches()
                gc.collect()
            _slots[key] = threading.Lock(), []
        return _slots[key]
