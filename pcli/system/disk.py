"""Telling that a disk is full, which the errors that follow from it seldom say."""

import os

_LITTLE_ROOM = 64 * 1024  # bytes; with less free, a failure is put down to the disk


def is_full(folder: str | os.PathLike[str]) -> bool:
    try:
        facts = os.statvfs(folder)
    except OSError:
        return False
    return bool(facts.f_blocks) and facts.f_bavail * facts.f_frsize < _LITTLE_ROOM
