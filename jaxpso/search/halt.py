"""Cutting work short, for a deadline or a signal."""

import contextlib
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from typing import Any

from jaxpso.training import hosts

ECHO = 1.0  # seconds within which a second signal is the first again, sent to the process and then to its group


class Halt:
    """Called by long work, which stops if the answer is true.

    Attributes:
        deadline: When to stop, on the monotonic clock.
        grace: Seconds for which work may go on after a signal.
        stops: How many times the answer has been true.
    """

    def __init__(self) -> None:
        self.deadline, self.grace = math.inf, 0.0
        self.stops, self._signalled = 0, math.inf

    def __call__(self) -> bool:
        due = time.monotonic() > min(self.deadline, self._signalled + self.grace)
        if due:
            self.stops += 1
        return due

    @property
    def interrupted(self) -> bool:
        return self._signalled < math.inf

    def interrupt(self) -> None:
        self._signalled = min(self._signalled, time.monotonic())

    def agree(self) -> tuple[str | None, bool]:
        """The reason to stop, if any, and whether some work has been cut short. All processes get one answer."""
        seen = hosts.each(lambda: (self.interrupted, time.monotonic() > self.deadline, self.stops > 0))
        signalled, late, cut = map(any, zip(*seen, strict=True))
        if signalled:
            self.interrupt()
        return "interrupted" if signalled else "timeout" if late else None, cut

    @contextlib.contextmanager
    def on_signals(self) -> Iterator[None]:
        """Take the first signal that would raise KeyboardInterrupt as a request to stop. The next one raises it."""

        def handle(*_: Any) -> None:
            if time.monotonic() > self._signalled + ECHO:
                raise KeyboardInterrupt
            if not self.interrupted:
                self.interrupt()
                with contextlib.suppress(RuntimeError, OSError):  # the signal may have come in the middle of a print
                    print("\nStopping with the best so far. Interrupt again to stop at once.", file=sys.stderr)

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        taken = [number for number in numbers if signal.getsignal(number) is signal.default_int_handler]
        try:
            for number in taken:
                signal.signal(number, handle)
            yield
        finally:
            for number in taken:
                signal.signal(number, signal.default_int_handler)
