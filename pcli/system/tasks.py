"""Calls that may hang, as on a dead mount or behind a lock, made so that the caller can stop waiting."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from contextvars import copy_context
from threading import Thread
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_under_way: dict[Hashable, TimedCall[Any]] = {}


class TimedCall(Generic[T]):
    """A call in a thread that, unlike an executor's, does not keep the process from exiting."""

    _value: T

    def __init__(self, call: Callable[[], T], key: Hashable) -> None:
        self._error: Exception | None = None
        self._began = time.monotonic()
        self._thread = Thread(target=copy_context().run, args=[self._run, call, key], daemon=True)

    @staticmethod
    def start(key: Hashable, call: Callable[[], T]) -> TimedCall[T]:
        """While an earlier task with this key still hangs it gives that one, so threads do not pile up."""
        if earlier := _under_way.get(key):
            return earlier
        task = _under_way[key] = TimedCall(call, key)
        try:
            task._thread.start()
        except RuntimeError:  # the limit on processes counts threads too
            task._run(call, key)
        return task

    def result(self, limit: float) -> T:
        """Raises the call's own error, or TimeoutError once it has taken `limit` seconds."""
        if self._thread.is_alive():
            self._thread.join(self._began + limit - time.monotonic())
        if self._error:
            raise self._error
        if not hasattr(self, "_value"):
            raise TimeoutError(f"no answer within {limit:g}s")
        return self._value

    def _run(self, call: Callable[[], T], key: Hashable) -> None:
        try:
            self._value = call()
        except Exception as error:
            self._error = error
        finally:
            _under_way.pop(key, None)
