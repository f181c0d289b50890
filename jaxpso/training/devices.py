"""Compiled trainers on devices. This is the only user of `pmap`."""

import functools
import os
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxpso import checks
from jaxpso.training.learner import Lane
from jaxpso.training.trainer import Trainer

Devices = tuple[Any, ...]


def resolve(devices: int | Sequence[Any] | None) -> Devices:
    """The devices that the option names: all of this host's, the first few, or a list."""
    local = jax.local_devices()
    if devices is None:
        return tuple(local)
    if not isinstance(devices, Sequence):
        return tuple(local[: checks.whole("devices", devices, 1, len(local))])
    if not devices or not all(isinstance(device, jax.Device) for device in devices):
        raise ValueError(f"devices must be a count or a list from jax.local_devices(), got {devices!r}.")
    return tuple(devices)


def workers(devices: Devices) -> int:
    """Threads that dispatch tiles. XLA's own threads gain nothing at these sizes, so each core gets one."""
    if len(devices) > 1 or devices[0].platform != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def memory(devices: Devices) -> float:
    """Bytes that one tile may take: half of an accelerator, or 2 GiB where the device does not say."""
    return (devices[0].memory_stats() or {}).get("bytes_limit", 2**32) / 2


def replicate(data: Any, devices: Devices) -> Any:
    """One copy of the data on each device, with a leading axis of devices."""
    sharding = jax.NamedSharding(jax.sharding.Mesh(np.array(devices), ("swarm",)), jax.P("swarm"))

    def place(array: np.ndarray) -> jax.Array:
        return jax.make_array_from_callback((len(devices), *array.shape), sharding, lambda _: array[None])

    return jax.tree.map(place, data)


def sharded(function: Callable[..., jax.Array], devices: Devices) -> Callable[..., np.ndarray]:
    """Compile a function of batches, to run on any number of rows divided among the devices."""
    if len(devices) == 1:
        compiled = jax.jit(function, out_shardings=jax.sharding.SingleDeviceSharding(devices[0]))
        return lambda *batches: np.asarray(compiled(*batches))
    mapped = jax.pmap(function, devices=devices)

    def call(*batches: np.ndarray) -> np.ndarray:
        rows = len(batches[0])
        dealt = np.minimum(np.arange(rows + -rows % len(devices)), rows - 1).reshape(len(devices), -1)
        return np.concatenate(np.asarray(mapped(*(batch[dealt] for batch in batches))))[:rows]

    return call


class Program(NamedTuple):
    """`Trainer.start` and `Trainer.advance`, taking a leading axis of devices."""

    start: Any
    advance: Any


def program(trainer: Trainer, devices: Devices, data: Any, lanes: Lane) -> Program:
    """The compiled trainer for these shapes. Threads that want the same one wait for one compilation."""
    leaves, structure = jax.tree.flatten((data, lanes))
    shapes = tuple((leaf.shape, leaf.dtype) for leaf in leaves)
    with _SLOTS:
        lock, slot = _slot(trainer, devices, structure, shapes, jax.enable_x64.value)
    with lock:
        if not slot:
            shard = functools.partial(jax.pmap, axis_name="swarm", devices=devices)
            slot.append(Program(shard(trainer.start), shard(trainer.advance, donate_argnums=2)))
            # A call of no steps compiles both.
            slot[0].advance(data, lanes, slot[0].start(data, lanes), np.zeros(len(devices), np.int32))
        return slot[0]


_SLOTS = threading.Lock()


@functools.lru_cache(maxsize=64)
def _slot(*key: Any) -> tuple[threading.Lock, list[Program]]:
    return threading.Lock(), []
