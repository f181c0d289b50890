"""A search's folder: its finished iterations, and in the end its result.

A checkpoint holds only the iterations since the one before, so saving costs the same all through a search. The
swarm is not saved: the loop plays the saved values to it again. Only the first process writes.
"""

import contextlib
import functools
import shutil
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxpso import storage
from jaxpso.search import fingerprint
from jaxpso.search.budget import EpochBudget
from jaxpso.search.fingerprint import Settings
from jaxpso.search.problem import Scores
from jaxpso.storage import CHECKPOINTS
from jaxpso.training import hosts

Place = storage.PathLike | Callable[[str], storage.PathLike | None] | None


class Past(NamedTuple):
    """What earlier calls have done.

    Attributes:
        schedule: The first call's `iterations`, over which inertia falls.
        iterations: The positions and scores of each finished iteration.
        concluded: The iterations behind the saved result, or 0 if there is none or its training was cut short.
        winner: That result's position.
    """

    schedule: int
    iterations: dict[int, tuple[np.ndarray, Scores]]
    epoch_budget: EpochBudget | None = None
    concluded: int = 0
    winner: Any = None


class Directory:
    """Saves in the background. Without a `path` it saves nothing."""

    def __init__(self, path: Path | None, settings: Settings, past: Past) -> None:
        self.path, self.past = path, past
        self._header = {"settings": settings, "schedule": past.schedule}
        self._writes = path is not None and jax.process_index() == 0
        self._pending: list[tuple[int, np.ndarray, Scores, EpochBudget | None]] = []
        self._writer, self._warned = ThreadPoolExecutor(1), False
        self._job: Future[None] | None = None
        self._failure: Exception | None = None

    def add(self, iteration: int, positions: np.ndarray, scores: Scores, epoch_budget: EpochBudget | None) -> None:
        """Save an iteration. Those that end while a save is under way share the next checkpoint."""
        if self._writes:
            self._pending.append((iteration, positions, scores, epoch_budget))
            if self._job is None or self._job.running() or self._job.done():
                self._job = self._writer.submit(self._write)
            self._warn()

    def flush(self) -> None:
        """Wait until every iteration is saved."""
        if self._pending:
            self._writer.submit(self._write).result()
            self._warn()

    def close(self) -> None:
        with self._writer:
            self.flush()

    def conclude(self, result: Any, iterations: int, winner: np.ndarray) -> None:
        """Save the result of so many `iterations`: 0 if it was cut short. No process goes on before it is there."""

        def save(path: Path) -> None:
            self.flush()
            try:
                storage.save(result, path, note=self._header | {"concluded": iterations, "winner": winner.tolist()})
            except Exception as error:  # Orbax raises bare exceptions too
                _warn(f"The result could not be saved to {path} ({_brief(error)}). Save it somewhere else.")

        if self.path is not None:
            hosts.first(functools.partial(save, self.path))

    def _write(self) -> None:
        if not (taken := self._pending[:]):
            return
        assert self.path is not None
        numbers, positions, scores, budgets = zip(*taken, strict=True)
        value, status, epochs = Scores.stack(scores)
        words, codes = np.unique(status, return_inverse=True)
        body = [list(numbers), np.stack(positions), value, words.tolist(), codes.astype(np.uint8), epochs]
        saved = self._header | {"body": body, "digest": fingerprint.digest(body), "epoch_budget": budgets[-1]}
        try:
            storage.save(saved, self.path / CHECKPOINTS / f"{numbers[0]:06}")
        except Exception as error:
            self._failure = error
        else:
            del self._pending[: len(taken)]

    def _warn(self) -> None:
        if self._failure and not self._warned:
            self._warned = True
            _warn(
                f"A checkpoint could not be saved to {self.path} ({_brief(self._failure)}). The earlier ones are "
                "whole. The search goes on, and tries again after each iteration."
            )


@contextlib.contextmanager
def opened(place: Place, describe: Callable[[], Settings], iterations: int) -> Iterator[Directory]:
    """Hold the folder for one search, if it is free and was made with the same settings."""
    settings = describe() if place is not None or jax.process_count() > 1 else {}
    theirs = hosts.each(lambda: settings | {"iterations": str(iterations)})
    for index, one in enumerate(theirs):
        if differing := fingerprint.differences(theirs[0], one):
            raise ValueError(f"Processes 0 and {index} differ in {', '.join(differing)}. Make the same call in each.")

    with contextlib.ExitStack() as stack:

        def enter() -> tuple[Path | None, Past]:
            given = place(fingerprint.digest(settings)[1:]) if callable(place) else place
            if given is None:
                return None, Past(iterations, {})
            path = _lock(given, stack)
            return path, _read(path, settings, iterations)

        path, past = hosts.first(enter)
        yield stack.enter_context(contextlib.closing(Directory(path, settings, past)))


def _lock(given: storage.PathLike, stack: contextlib.ExitStack) -> Path:
    """The lock is the operating system's, so it dies with its process."""
    import filelock

    path = Path(given).expanduser().resolve()
    if not (path / CHECKPOINTS).is_dir():
        if path.is_dir() and (other := next(path.iterdir(), None)):
            raise ValueError(f"{given} holds other files, such as {other.name!r}. Give a new or empty directory.")
        storage.check_writable(path)
        (path / CHECKPOINTS).mkdir(parents=True, exist_ok=True)
    try:
        stack.enter_context(filelock.FileLock(path / CHECKPOINTS / "lock", timeout=0))
    except filelock.Timeout:
        raise ValueError(f"Another search is using {given}. Wait for it to end, or give another directory.") from None
    storage.orbax()  # imported now, since a second thread's imports can cross this one's
    return path


def _read(path: Path, settings: Settings, iterations: int) -> Past:
    """Read what is whole, and only if it belongs to this search clear away what is not."""
    headers, done, broken = [], {}, []
    for folder in sorted(one for one in (path / CHECKPOINTS).iterdir() if one.name.isdigit()):
        try:
            saved = storage.load(folder, {"EpochBudget": EpochBudget})
            whole = fingerprint.digest(saved["body"]) == saved["digest"]
        except storage.NewerFormatError:
            raise
        except (ValueError, KeyError, TypeError):
            whole = False
        if not whole:
            broken.append(folder)
            continue
        headers.append(saved)
        numbers, positions, value, words, codes, epochs = saved["body"]
        status = np.array(words)[codes].reshape(value.shape)
        for row, number in enumerate(numbers):
            done[number] = positions[row], Scores(value[row], status[row], None if epochs is None else epochs[row])

    note = storage.note(path)
    past = Past(iterations, done, headers[0]["epoch_budget"] if headers else None)
    for header in [*headers, *filter(None, [note])]:
        if differing := fingerprint.differences(header["settings"], settings):
            raise ValueError(
                f"{path} holds another search. What differs: {', '.join(differing)}. "
                "To resume it, make the same call again. For a new search, give another directory."
            )
        past = past._replace(schedule=header["schedule"])
    if iterations < (least := max(past.schedule, max(done, default=0) + 1)):
        raise ValueError(
            f"{path} holds a search of {least} iterations, and iterations may only grow, got {iterations}."
        )

    if damaged := [folder.name for folder in broken if (folder / storage.MANIFEST).exists()]:
        _warn(f"Checkpoint {', '.join(damaged)} in {path} is damaged, so its iterations are run again.")
    for folder in broken:
        shutil.rmtree(folder)
    storage.tidy(path)
    return past._replace(concluded=note["concluded"], winner=np.array(note["winner"])) if note else past


def _warn(message: str) -> None:
    warnings.warn(message, RuntimeWarning, stacklevel=1)


def _brief(error: Exception) -> str:
    return str(error).splitlines()[0][:200] if str(error) else type(error).__name__
