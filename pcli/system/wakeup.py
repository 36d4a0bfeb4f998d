"""Waking a sleeping process through a named pipe. Unlike a signal, it cannot reach a stranger."""

import fcntl
import os
import select
import signal
import termios
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

_RING = b"\xff"  # no signal has this number


class Wakeup:
    """The listening end. Make it before reading the state, and no wake-up can be lost."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with suppress(FileExistsError):
            os.mkfifo(path, 0o600)
        self._reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._writer = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        self._poll = select.poll()
        self._poll.register(self._reader, select.POLLIN)

    def wake_on_signals(self) -> None:
        """Every signal that has a handler now ends `wait`."""
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)

    def wake(self) -> None:
        with suppress(BlockingIOError):
            os.write(self._writer, _RING)

    def wait(self, seconds: float) -> bool:
        """True if somebody rang, as against a signal or the end of the time."""
        return bool(self._poll.poll(max(seconds, 0) * 1000)) and _RING in os.read(self._reader, 65536)

    def close(self) -> None:
        signal.set_wakeup_fd(-1)
        self.path.unlink(missing_ok=True)
        os.close(self._reader)
        os.close(self._writer)


def wake_process(path: Path) -> None:
    """Does nothing if nobody listens, or if the listener has wake-ups waiting already."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, _RING)
        finally:
            os.close(descriptor)


def unanswered(paths: Iterable[Path], patience: float) -> list[Path]:
    """Wakes each, and gives those whose listener has not woken in that many seconds."""
    waiting, give_up = list(paths), time.monotonic() + patience
    for path in waiting:
        wake_process(path)
    while (waiting := list(filter(_has_wake, waiting))) and time.monotonic() < give_up:
        time.sleep(0.02)
    return waiting


def _has_wake(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    except FileNotFoundError:
        return False
    try:
        return any(fcntl.ioctl(descriptor, termios.FIONREAD, bytes(4)))
    finally:
        os.close(descriptor)
