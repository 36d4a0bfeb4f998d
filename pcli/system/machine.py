"""What pc asks of the machine: its account, its time zone and steady clock, and whether a disk is full."""

import errno
import os
import pwd
import resource
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path

from pcli.errors import PcError

_BASICS = frozenset({"HOME", "USER", "LOGNAME", "PATH", "TZ", "LANG", "LANGUAGE"})
_UMASK_LOCK = threading.Lock()
_LITTLE_ROOM = 64 * 1024  # bytes; with less free, a failure is put down to the disk


def account_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return f"#{uid}"


def person() -> str:
    """Who is typing: behind `sudo -u`, the person and not the shared account."""
    return os.environ.get("SUDO_USER") or account_name(os.geteuid())


def basics(env: Mapping[str, str]) -> dict[str, str]:
    """What a service would still have after a reboot."""
    return {name: value for name, value in env.items() if name in _BASICS or name.startswith("LC_")}


def process_settings() -> str:
    """The umask, nice value and limits that this process hands down to its children, for comparing."""
    with _UMASK_LOCK:
        os.umask(umask := os.umask(0o077))  # it can be read only by setting it
    kinds = sorted(name for name in dir(resource) if name.startswith("RLIMIT_"))
    limits = [resource.getrlimit(getattr(resource, kind)) for kind in kinds]
    return f"{umask:03o} {os.getpriority(os.PRIO_PROCESS, 0)} {limits}"


def uptime() -> tuple[str, float]:
    """Seconds that count on in sleep and that nobody can set. They compare only under the same name."""
    return _boot_name(), time.clock_gettime(getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


@cache
def _boot_name() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:  # not Linux: each process can compare only its own readings
        return os.urandom(8).hex()


@cache
def machine_zone() -> str:
    import warnings

    from tzlocal import get_localzone_name

    try:
        with warnings.catch_warnings(action="ignore"):
            return get_localzone_name() or "UTC"
    except LookupError as error:
        raise PcError(
            "the machine's time zone has no name that pc knows.", hint="Set `timezone` in pc.yaml."
        ) from error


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


def is_disk_full(folder: str | os.PathLike[str]) -> bool:
    try:
        facts = os.statvfs(folder)
    except OSError:
        return False
    return bool(facts.f_blocks) and facts.f_bavail * facts.f_frsize < _LITTLE_ROOM
