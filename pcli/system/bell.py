"""Waking a sleeping process through a named pipe. Unlike a signal, it cannot reach a stranger."""

import os
import select
import signal
from contextlib import suppress
from pathlib import Path

_RING = b"\xff"  # no signal has this number


class Bell:
    """The listening end. Make it before reading the state, and no ring can be lost."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with suppress(FileExistsError):
            os.mkfifo(path, 0o600)
        self._reader = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        self._writer = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        self._poll = select.poll()
        self._poll.register(self._reader, select.POLLIN)

    def ring_on_signals(self) -> None:
        """Every signal that has a handler now ends `wait`."""
        signal.set_wakeup_fd(self._writer, warn_on_full_buffer=False)

    def ring(self) -> None:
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


def ring(path: Path) -> None:
    """Does nothing if nobody listens, or if the listener has rings waiting already."""
    with suppress(OSError):
        descriptor = os.open(path, os.O_WRONLY | os.O_NONBLOCK)
        try:
            os.write(descriptor, _RING)
        finally:
            os.close(descriptor)
