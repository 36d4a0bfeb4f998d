"""The machine's time zone, and its steady clock."""

import os
import time
from functools import cache
from pathlib import Path

from pcli.errors import PcError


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
