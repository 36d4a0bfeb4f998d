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

_copier: socket.socket | None = None  # our end of its standard input
_own_copiers: list[Spawned] = []  # still to be reaped


def _living_copier() -> socket.socket:
    """Starts one if need be. Raises OSError."""
    global _copier, _own_copiers
    if _copier is None or _events(_copier.fileno()):
        _own_copiers = [each for each in _own_copiers if each.poll() is None]
        argv = [sys.executable, *_PYTHON_OPTIONS, copier.__file__]
        libraries = {name: text for name, text in os.environ.items() if name.endswith("LD_LIBRARY_PATH")}
        ours, theirs = socket.socketpair()
        with theirs:
            _own_copiers.append(
                Spawned(argv, service_environment() | libraries, (theirs.fileno(), None, None))
            )
        if _answer(ours, _PATIENCE) != copier.READY:
            ours.close()
            raise OSError(errno.EPIPE, "the process that copies it did not start")
        _copier = ours
    return _copier


def copier_descriptor() -> int:
    """For a subchain's runner to inherit, which then needs no copier of its own. Raises OSError."""
    return _living_copier().fileno()


def use_copier(descriptor: int) -> None:
    global _copier
    os.set_inheritable(descriptor, False)
    _copier = socket.socket(fileno=descriptor)


def is_copier(argv: Sequence[str]) -> bool:
    """Also one of another installation of pc."""
    return list(argv[1:-1]) == _PYTHON_OPTIONS and argv[-1].endswith("/pcli/system/copier.py")


class LogPipe:
    def __init__(self, log: str) -> None:
        """Give `inlet` to the step's process, and then call `begin`, also if that failed. Raises OSError."""
        self._log = log
        self._outlet, self.inlet = os.pipe()  # we keep the outlet, so the step outlives the copier too
        try:
            self._channel = self._hand_over()
        except OSError:
            os.close(self._outlet)
            os.close(self.inlet)
            raise
        self._answer: bytes | None = None
        self._ended: float | None = None
        self.has_lost_output = False
        self.has_writer = False  # the step has left a process behind that can still print

    def begin(self) -> None:
        os.close(self.inlet)

    def next_look(self) -> float | None:
        """Seconds until `finish` has work, unless a child's end comes first."""
        return None if self._ended is None else _CATCH_UP_POLL

    def attend(self, patience: float = 0) -> None:
        """Takes the copier's answer if it has come, and replaces a copier that has been killed."""
        self._answer = self._answer or _answer(self._channel, patience)
        if self._answer == b"":
            self.has_lost_output = True  # what it had read and not yet written
            with suppress(OSError):  # the next look tries again
                dead, self._channel = self._channel, self._hand_over()
                dead.close()

    def finish(self) -> bool:
        """After the step's end. True once all that it printed is in the log, and then the pipe is closed."""
        self.attend()
        is_first = self._ended is None
        self._ended = self._ended or time.monotonic()
        self.has_writer = False
        if not self._answer:
            events = _events(self._outlet)
            self.has_writer = not events & select.POLLHUP
            is_behind = events & select.POLLIN and time.monotonic() < self._ended + _LONGEST_CATCH_UP
            if self.has_writer and (is_first or is_behind):
                return False
            with suppress(OSError):  # it has answered meanwhile
                self._channel.shutdown(socket.SHUT_WR)
            self.attend(_PATIENCE)
            self.has_writer |= not self._answer  # a copier may yet write
        self.has_lost_output |= self._answer != copier.WHOLE
        self._channel.close()
        os.close(self._outlet)
        return True

    def _hand_over(self) -> socket.socket:
        """Gives the channel for the copier's answer."""
        to_copier = _living_copier()
        log = os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        try:
            ours, theirs = socket.socketpair()
            with theirs:
                socket.send_fds(to_copier, [b"?"], [self._outlet, log, theirs.fileno()])
        finally:
            os.close(log)
        return ours


def _events(descriptor: int, patience: float = 0) -> int:
    watch = select.poll()
    watch.register(descriptor, select.POLLIN)
    return sum(flags for _, flags in watch.poll(patience * 1000))


def _answer(source: socket.socket, patience: float) -> bytes | None:
    """None if it has not come yet, and empty if the copier has died."""
    if not _events(source.fileno(), patience):
        return None
    with suppress(ConnectionError):
        return source.recv(1)
    return b""
