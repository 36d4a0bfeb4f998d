"""The account that runs `pc`."""

import os
import pwd
import resource
from collections.abc import Mapping

_BASICS = frozenset({"HOME", "USER", "LOGNAME", "PATH", "TZ", "LANG", "LANGUAGE"})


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
    os.umask(umask := os.umask(0o077))  # it can be read only by setting it
    kinds = sorted(name for name in dir(resource) if name.startswith("RLIMIT_"))
    limits = [resource.getrlimit(getattr(resource, kind)) for kind in kinds]
    return f"{umask:03o} {os.getpriority(os.PRIO_PROCESS, 0)} {limits}"
