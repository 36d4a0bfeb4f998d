"""Telling that a disk is full, which the errors that follow from it seldom say."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pcli.errors import PcError

_LITTLE_ROOM = 64 * 1024  # bytes; with less free, a failure is put down to the disk


class DiskFullError(PcError):
    def __init__(self, place: str = "") -> None:
        super().__init__("the disk is full.", place=place, hint="Free some space.")


def is_lack_of_room(error: Exception) -> bool:
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT)
    name = getattr(error, "sqlite_errorname", "")
    return isinstance(error, DiskFullError) or name in ("SQLITE_FULL", "SQLITE_IOERR_SHMSIZE")


@contextmanager
def exiting_if_full(who: str) -> Iterator[None]:
    """For a background process. A full disk is no fault of pc's, so it leaves a line and no traceback."""
    try:
        yield
    except Exception as error:
        if is_lack_of_room(error):
            sys.exit(f"{who} has stopped: the disk is full")
        raise


def is_full(folder: str | os.PathLike[str]) -> bool:
    try:
        facts = os.statvfs(folder)
    except OSError:
        return False
    return bool(facts.f_blocks) and facts.f_bavail * facts.f_frsize < _LITTLE_ROOM
