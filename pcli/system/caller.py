"""The environment and working folder of whoever this thread works for: by default, the process's own."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

_CALLER: ContextVar[tuple[Mapping[str, str], Path] | None] = ContextVar("caller", default=None)


@contextmanager
def acting_for(variables: Mapping[str, str], working_folder: Path) -> Iterator[None]:
    token = _CALLER.set((variables, working_folder))
    try:
        yield
    finally:
        _CALLER.reset(token)


def environment() -> dict[str, str]:
    caller = _CALLER.get()
    return dict(caller[0] if caller else os.environ)


def folder() -> Path:
    caller = _CALLER.get()
    return caller[1] if caller else Path.cwd()


@contextmanager
def in_environment(variables: Mapping[str, str]) -> Iterator[None]:
    """For libraries and users' code, which look only in `os.environ`. It holds for all threads."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)
