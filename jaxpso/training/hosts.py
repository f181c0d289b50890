"""Work that the processes of `jax.distributed` share. With one process, each function just does the work.

A `pmap` sees only its own host's devices, so hosts meet here, outside all compiled code. Every process must
make the same calls in the same order: whatever depends on a clock, a signal or a disk must be agreed first.
"""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

T = TypeVar("T")
LEAST_BYTES = 1024


def each(work: Callable[[], T]) -> list[T]:
    """Every process's answer to `work`. If it fails in one it fails in all, so that none waits for ever."""
    if jax.process_count() == 1:
        return [work()]
    try:
        message = pickle.dumps((work(), None))
    except Exception as error:
        kind = next(kind for kind in (ValueError, OSError, Exception) if isinstance(error, kind))
        _gather(pickle.dumps((None, kind(f"In process {jax.process_index()}: {error}"))))
        raise
    answers, errors = zip(*map(pickle.loads, _gather(message)), strict=True)
    for failure in filter(None, errors):
        raise failure
    return list(answers)


def first(work: Callable[[], T]) -> T:
    """The answer of the first process, which alone does the work."""
    return each(lambda: None if jax.process_index() else work())[0]  # type: ignore[return-value]


def divide(costs: Sequence[float], work: Callable[[list[int]], Sequence[Any]]) -> list[Any]:
    """An answer for each cost. Each process gets a like share of the indices, and answers for those."""
    shares = deal(costs, jax.process_count())
    answers: dict[int, Any] = {}
    for share, own in zip(shares, each(lambda: work(shares[jax.process_index()])), strict=True):
        answers.update(zip(share, own, strict=True))
    return [answers[index] for index in range(len(costs))]


def deal(costs: Sequence[float], count: int) -> list[list[int]]:
    """Indices dealt there and back, the dearest first, so that the shares are alike in size and in cost.

    >>> deal([1, 2, 3, 4, 5], 2)
    [[0, 1, 4], [2, 3]]
    """
    turn = np.argsort(np.argsort(np.negative(costs), kind="stable")) % (2 * count)
    owner = np.minimum(turn, 2 * count - 1 - turn)
    return [np.flatnonzero(owner == index).tolist() for index in range(count)]


def _gather(message: bytes) -> list[bytes]:
    """Powers of two bound the number of programs. A pickle ignores the padding."""
    longest = int(multihost_utils.process_allgather(np.uint32(max(len(message), LEAST_BYTES))).max())
    padded = np.frombuffer(message.ljust(1 << (longest - 1).bit_length(), b"\0"), np.uint8)
    return [row.tobytes() for row in multihost_utils.process_allgather(padded)]
