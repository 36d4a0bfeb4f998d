"""The account that runs `pc`."""

import os
import pwd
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
