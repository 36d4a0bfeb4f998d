"""The pipe between a step's process and its log.

A step must not hold the log itself: on Linux, `> /dev/stderr` would open that file anew and empty it.
"""

import os
import select
import time
from contextlib import suppress
from typing import ClassVar

from pcli.system.child import Spawned

COPIER = ["cat", "-u"]
_QUICK = 0.05  # seconds
_QUICK_STEPS = 10  # in a row, after which the next step is expected to be quick too
_LONGEST_CATCH_UP = 0.5  # seconds that the copier gets, behind a background child that keeps printing
_CHUNK = 65_536  # bytes


class LogPipe:
    """A copier in a session of its own fills the log, so that the step needs nothing of its runner.

    A copier costs as much as a quick step. So in a long row of those it starts only when a step proves
    slower, and until then the output waits in the pipe.
    """

    _quick_steps: ClassVar[int] = 0
    _left_running: ClassVar[list[Spawned]] = []  # copiers behind a background child, still to be reaped

    def __init__(self, log: str) -> None:
        """Give `inlet` to the step's process, and then call `begin`, also if that failed. Raises OSError."""
        self._log = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        self._outlet, self.inlet = os.pipe()
        self._watch = select.poll()
        self._watch.register(self._outlet, select.POLLIN)
        self._began = time.monotonic()
        self._ended: float | None = None
        self._copier: Spawned | None = None
        self.has_lost_output = False
        self.has_writer = False  # the step has left a process behind that can still print
        if LogPipe._quick_steps < _QUICK_STEPS:  # before the step, since the runner may die at any moment
            with suppress(OSError):  # `attend` tries again
                self._start_copier(self._log)

    def begin(self) -> None:
        os.close(self.inlet)

    def next_look(self) -> float | None:
        """Seconds until `attend` or `finish` has work, unless a child's end comes first."""
        if self._copier is None:
            return max(self._began + _QUICK - time.monotonic(), 0)
        return None if self._ended is None else _QUICK / 5

    def attend(self) -> None:
        """While the step runs."""
        if self._copier is None:
            if time.monotonic() >= self._began + _QUICK:
                self._start_copier(self._log)
        elif self._copier.poll():
            # Most likely the disk is full. The step's work matters more than its log, so it goes on.
            self.has_lost_output = True
            self._start_copier(None)

    def finish(self) -> bool:
        """After the step's end. True once all that it printed is in the log, and then the pipe is closed."""
        is_first = self._ended is None
        self._ended = self._ended or time.monotonic()
        events = sum(flags for _, flags in self._watch.poll(0))
        self.has_writer = not events & select.POLLHUP
        is_behind = events & select.POLLIN and time.monotonic() < self._ended + _LONGEST_CATCH_UP
        if self._copier is None and not self.has_writer:
            self._copy_rest()
        elif self._copier is None:
            self._start_copier(self._log)
            return False
        elif (code := self._copier.poll()) is not None:
            self.has_lost_output |= bool(code)
        elif not self.has_writer or is_first or is_behind:
            return False
        LogPipe._quick_steps = LogPipe._quick_steps + 1 if self._ended < self._began + _QUICK else 0
        copiers = filter(None, (*LogPipe._left_running, self._copier))
        LogPipe._left_running = [each for each in copiers if each.poll() is None]
        os.close(self._outlet)
        os.close(self._log)
        return True

    def _copy_rest(self) -> None:
        try:
            while output := os.read(self._outlet, _CHUNK):
                self.has_lost_output |= os.write(self._log, output) < len(output)
        except OSError:
            self.has_lost_output = True

    def _start_copier(self, log: int | None) -> None:
        path = f"{os.defpath}:{os.environ.get('PATH', '')}"
        self._copier = Spawned(COPIER, {"PATH": path}, (self._outlet, log, None))
