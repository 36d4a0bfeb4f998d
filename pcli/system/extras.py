"""pc's extras: what needs which, and whether it is installed."""

import re
from importlib.util import find_spec

from pcli.errors import StepError

_MODULES = {
    "postgres": ("psycopg",),
    "duckdb": ("duckdb",),
    "sqlalchemy": ("sqlalchemy",),
    "xlsx": ("openpyxl",),
    "parquet": ("pyarrow",),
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
