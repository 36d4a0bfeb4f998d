"""pc's extras: what needs which, and whether it is installed. And the plug-ins for a URL's scheme."""

import re
from functools import cache
from importlib.util import find_spec
from typing import Any, TypeVar

from pcli.errors import StepError

T = TypeVar("T")
_MODULES = {
    "postgres": ("psycopg",),
    "duckdb": ("duckdb",),
    "sqlalchemy": ("sqlalchemy",),
    "xlsx": ("openpyxl",),
    "parquet": ("pyarrow",),
    "sftp": ("paramiko",),
    "s3": ("boto3",),
    "web": ("starlette", "uvicorn"),
    "workers": ("rq", "redis"),
}
_BY_ENDING = {"xlsx": "xlsx", "xlsm": "xlsx", "parquet": "parquet"}


def for_file(name: str) -> str | None:
    """The extra that reads and writes a file of this name, packed or not."""
    ending = re.search(r"\.(\w+?)(?:\.(?:gz|bz2|xz|zip))?$", name.lower())
    return _BY_ENDING.get(ending[1]) if ending else None


def lack(extra: str | None, what: str) -> str:
    """The message for an extra that `what` needs, or nothing if it is installed. It imports nothing."""
    if extra is None or all(map(find_spec, _MODULES[extra])):
        return ""
    return (
        f"{what} needs the extra `{extra}`, which is not installed. "
        f"In a clone of pc, run: pip install '.[{extra}]'"
    )


def require(extra: str | None, what: str) -> None:
    if message := lack(extra, what):
        raise StepError(message)


def plug_in(group: str, url: str, base: type[T]) -> type[T] | None:
    """The class of the entry point that is named like the URL's scheme. Raises StepError if it is broken."""
    scheme, is_url, _ = url.strip().lower().partition("://")
    if not (is_url and (point := entry_points_of(group).get(scheme))):
        return None
    try:
        found = point.load()
    except Exception as error:
        raise StepError(f"the plug-in for {scheme}:// cannot be loaded: {error!r}.") from error
    if not (isinstance(found, type) and issubclass(found, base)):
        raise StepError(f"the plug-in for {scheme}:// is not a {base.__name__} class.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise StepError(f"the plug-in for {scheme}:// lacks {', '.join(missing)}.")
    return found


@cache
def entry_points_of(group: str) -> dict[str, Any]:
    """By lower-case name."""
    from importlib.metadata import entry_points

    return {point.name.lower(): point for point in entry_points(group=group)}
