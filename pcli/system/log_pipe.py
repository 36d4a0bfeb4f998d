"""The pipe between a step's process and its log, which this process's `copier` empties.

A step must not hold the log itself: on Linux, `> /dev/stderr` would open that file anew and empty it.
"""

from __future__ import annotations

import errno
import os
import select
import socket
import sys
import time
from collections.abc import Sequence
from contextlib import suppress

from pcli.system import copier
from pcli.system.processes import Spawned, service_environment

_CATCH_UP_POLL = 0.01  # seconds
_LONGEST_CATCH_UP = 0.5  # seconds that the copier gets, behind a background child that keeps printing
_PATIENCE = 30.0  # seconds for the copier to answer
_PYTHON_OPTIONS = ["-P", "-S"]  # neither its own folder nor installed packages are to be imported


class _Connection:
    """Our end of a copier's socket."""

    def __init__(self, orders: socket.socket, process: Spawned | None = None) -> None:
        self.orders, self._process = orders, process

    def is_open(self) -> bool:
        has_ended = _events(self.orders.fileno())
        if has_ended and self._process:
            self._process.poll()  # reaps it
        return not has_ended

    def send(self, order: bytes, *descriptors: int) -> None:
        socket.send_fds(self.orders, [order], descriptors)


_connection: _Connection | None = None


def _connected() -> _Connection:
    """Starts a copier unless one lives. Raises OSError."""
    global _connection
    if _connection is None or not _connection.is_open():
        ours, theirs = socket.socketpair()
        with theirs:
            argv = [sys.executable, *_PYTHON_OPTIONS, copier.__file__]
            libraries = {name: text for name, text in os.environ.items() if name.endswith("LD_LIBRARY_PATH")}
            process = Spawned(argv, service_environment() | libraries, (theirs.fileno(), None, None))
        if _answer(ours.fileno()) != copier.READY:
            ours.close()
            raise OSError(errno.EPIPE, "the process that copies it did not start")
        _connection = _Connection(ours, process)
    return _connection


def copier_descriptor() -> int:
    """For a subchain's runner to inherit, which then needs no copier of its own. Raises OSError."""
    return _connected().orders.fileno()


def use_copier(descriptor: int) -> None:
    global _connection
    os.set_inheritable(descriptor, False)
    _connection = _Connection(socket.socket(fileno=descriptor))


def is_copier(argv: Sequence[str]) -> bool:
    """Also one of another installation of pc."""
    return list(argv[1:-1]) == _PYTHON_OPTIONS and argv[-1].endswith("/pcli/system/copier.py")


class LogPipe:
    def __init__(self, log: str) -> None:
        """Give `inlet` to the step's process, and then call `begin`, also if that failed. Raises OSError."""
        self._log, self._key = log, os.urandom(copier.KEY_SIZE)
        self._outlet, self.inlet = os.pipe()  # we keep the outlet, so the step outlives the copier too
        try:
            self._copier = self._hand_over()
        except OSError:
            os.close(self._outlet)
            os.close(self.inlet)
            raise
        self._ended: float | None = None
        self.has_lost_output = False
        self.has_writer = False  # the step has left a process behind that can still print

    def begin(self) -> None:
        os.close(self.inlet)

    def next_look(self) -> float | None:
        """Seconds until `finish` has work, unless a child's end comes first."""
        return None if self._ended is None else _CATCH_UP_POLL

    def attend(self) -> None:
        """While the step runs. It replaces a copier that has been killed."""
        if not self._copier.is_open():
            self.has_lost_output = True  # what it had read and not yet written
            with suppress(OSError):  # the next look tries again
                self._copier = self._hand_over()

    def finish(self) -> bool:
        """After the step's end. True once all that it printed is in the log, and then the pipe is closed."""
        self.attend()
        is_first = self._ended is None
        self._ended = self._ended or time.monotonic()
        events = _events(self._outlet)
        self.has_writer = not events & select.POLLHUP
        is_behind = events & select.POLLIN and time.monotonic() < self._ended + _LONGEST_CATCH_UP
        if self.has_writer and (is_first or is_behind):
            return False
        answer = self._catch_up()
        self.has_lost_output |= answer != copier.WHOLE
        self.has_writer |= not answer  # a copier that hangs may yet write
        os.close(self._outlet)
        return True

    def _hand_over(self) -> _Connection:
        connection = _connected()
        log = os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            connection.send(copier.COPY + self._key, self._outlet, log)
        finally:
            os.close(log)
        return connection

    def _catch_up(self) -> bytes:
        with suppress(OSError):
            ours, theirs = socket.socketpair()
            with ours:
                with theirs:
                    self._copier.send(copier.CATCH_UP + self._key, theirs.fileno())
                return _answer(ours.fileno())
        return b""


def _events(descriptor: int, patience: float = 0) -> int:
    watch = select.poll()
    watch.register(descriptor, select.POLLIN)
    return sum(flags for _, flags in watch.poll(patience * 1000))


def _answer(descriptor: int) -> bytes:
    """Empty if the copier has died, or hangs."""
    return os.read(descriptor, 1) if _events(descriptor, _PATIENCE) else b""
