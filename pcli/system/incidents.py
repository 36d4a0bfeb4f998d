"""Errors of background work, which has nobody to show them to. Each is a file that the health check reads."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_FOLDER = "incidents"
_LIFETIME = 300.0  # seconds; work that keeps failing renews its incident well within this


@contextmanager
def recorded(state_folder: Path, name: str, what: str) -> Iterator[None]:
    """An error is kept under the name and raised on. A success removes the last one."""
    try:
        yield
    except Exception as error:
        note(state_folder, name, f"{what}: {str(error) or repr(error)}")
        raise
    clear(state_folder, name)


def note(state_folder: Path, name: str, message: str) -> None:
    with suppress(OSError):  # a disk that takes nothing is a fault that the check finds by itself
        (state_folder / _FOLDER).mkdir(exist_ok=True)
        (state_folder / _FOLDER / name).write_text(message, errors="replace")


def clear(state_folder: Path, name: str) -> None:
    if os.access(path := state_folder / _FOLDER / name, os.F_OK):
        path.unlink(missing_ok=True)


def is_open(state_folder: Path, name: str) -> bool:
    """Whether that work failed the last time, however long ago."""
    return (state_folder / _FOLDER / name).exists()


def recent(state_folder: Path) -> dict[str, str]:
    """The messages, by name."""
    found = {}
    for path in sorted((state_folder / _FOLDER).glob("*")):
        with suppress(FileNotFoundError):
            if abs(time.time() - path.stat().st_mtime) < _LIFETIME:
                found[path.name] = path.read_text(errors="replace") or f"{path.name} failed"
    return found
