"""What the commands keep in the user's cache folder: compiled programs, and the checkpoints of unfinished searches."""

import contextlib
import itertools
import os
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ABANDONED = 30 * 24 * 3600  # seconds after which an unfinished search is cleared away
STOPPING = ("iterations", "stagnation", "target_value", "timeout")


def folder(*parts: str) -> Path | None:
    """It is private, since whoever can write a program can run code. None if there is no home to write to."""
    try:
        top = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxpso"
        for one in top, top.joinpath(*parts):
            one.mkdir(mode=0o700, parents=True, exist_ok=True)
    except (OSError, RuntimeError):
        return None
    return one if os.access(one, os.W_OK) else None


@contextlib.contextmanager
def checkpoints(options: dict[str, Any]) -> Iterator[None]:
    """Give a search's options a directory of their own, which stays only if the command does not finish.

    Meanwhile SIGTERM is taken as Ctrl-C is.
    """
    import filelock

    from jaxpso.search.fingerprint import digest

    stopping = digest([options.get(name) for name in STOPPING])[1:9]
    claimed: list[Path] = []

    def claim(search: str) -> Path | None:
        """The same command may run twice at once, so take the first of its folders that is free."""
        if (searches := folder("searches")) is None:
            print("jaxpso: The cache cannot be written to, so checkpoints need --directory.", file=sys.stderr)
            return None
        for old in searches.glob("*-*-*"):
            with contextlib.suppress(OSError):  # another command holds it, or has just cleared it away
                if old.stat().st_mtime < time.time() - ABANDONED:
                    with filelock.FileLock(old / "lock", timeout=0):
                        shutil.rmtree(old)
        for number in itertools.count():
            own = searches / f"{search}-{stopping}-{number}"
            own.mkdir(exist_ok=True)
            with contextlib.suppress(filelock.Timeout):
                stack.enter_context(filelock.FileLock(own / "lock", timeout=0))
                break
        os.utime(own)
        claimed.append(own)
        if _begun(own):
            print("Resuming the search that this command began earlier.", file=sys.stderr)
        return own / "search"

    options.setdefault("directory", claim)
    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, signal.default_int_handler))
        finished = False
        try:
            yield
            finished = True
        finally:
            for own in claimed:
                if finished or not _begun(own):
                    shutil.rmtree(own, ignore_errors=True)


def _begun(own: Path) -> bool:
    from jaxpso import storage  # it loads JAX, which inspect must not wait for

    return any((own / "search" / storage.CHECKPOINTS).glob(f"*/{storage.MANIFEST}"))
