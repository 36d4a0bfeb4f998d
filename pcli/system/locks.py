"""File locks that show a process to be alive. The kernel frees one when its last holder dies."""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# `is_held` takes the lock for an instant, so a taker tries for a little longer than that.
_TRIES = 20
_PAUSE = 0.005  # seconds


def take(path: Path) -> int | None:
    """The descriptor that holds the lock, or None if another process has it."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    for _ in range(_TRIES):
        if _try(descriptor, fcntl.LOCK_EX):
            return descriptor
        time.sleep(_PAUSE)
    os.close(descriptor)
    return None


@contextmanager
def holding(path: Path) -> Iterator[None]:
    """Waits for the lock."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def is_held(path: Path) -> bool:
    try:
        descriptor = os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return False
    try:
        return not _try(descriptor, fcntl.LOCK_SH)
    finally:
        os.close(descriptor)


def _try(descriptor: int, mode: int) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
