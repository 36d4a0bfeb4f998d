"""Watching for files without waiting for a server: a thread lists them, and a later look has the result."""

from __future__ import annotations

import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from threading import Lock, Thread
from typing import NamedTuple

from pcli.core.connections import Connection, split_file
from pcli.errors import StepError
from pcli.system.file_servers.access import Connect, open_server
from pcli.system.files import File, matching, matching_files

_SHORTEST_PAUSE = 0.5  # seconds between two listings
_UNUSED = 90.0  # seconds without a look, after which a watch is forgotten


class Sighting(NamedTuple):
    files: Sequence[File] = ()
    # Those of a connection that we have not yet seen to stay as they are. Its clock may be wrong by hours.
    unsettled: frozenset[File] = frozenset()
    is_pending: bool = False  # the first listing has yet to come
    watched_for: float = 0.0  # seconds


class _Watch:
    def __init__(self, connection: Connection, pattern: str, settle: float) -> None:
        self.connection, self._pattern, self._settle = connection, pattern, settle
        self._began = self.used = time.monotonic()
        self._due = 0.0
        self._latest: Sighting | Exception = Sighting(is_pending=True)
        self._since: dict[File, float] = {}  # when each was first seen so
        self._thread: Thread | None = None

    def look(self) -> Sighting:
        self.used = time.monotonic()
        if not (self._thread and self._thread.is_alive()) and self.used >= self._due:
            self._thread = Thread(target=self._refresh, daemon=True)
            self._thread.start()
        if isinstance(latest := self._latest, Exception):
            raise latest.with_traceback(None)
        return latest._replace(watched_for=self.used - self._began)

    def _refresh(self) -> None:
        pause = self.connection.poll
        with _TURNS[self.connection.url]:
            try:
                try:
                    self._latest = found = self._list()
                except StepError:  # one lost connection among thousands is no news
                    self._latest = found = self._list()
                pause = min(pause, self._settle) if found.unsettled else pause
            except Exception as error:
                self._latest = error
        self._due = time.monotonic() + max(pause, _SHORTEST_PAUSE)

    def _list(self) -> Sighting:
        began = time.monotonic()
        with open_server(self.connection) as server:
            files = matching(server, self._pattern)
        now = time.monotonic()
        self._since = {file: self._since.get(file, now) for file in files}
        young = (file for file in files if max(began - self._since[file], 0) < self._settle)
        return Sighting(files, frozenset(young))


_WATCHES: dict[tuple[Hashable, str, float], _Watch] = {}
_TURNS: dict[str, Lock] = defaultdict(Lock)  # by URL: a server allows few logins at once


def look_for(root: Path, pattern: str, settle: float, connect: Connect, owner: Hashable) -> Sighting:
    """Local files as they are now, and a connection's as last listed. Raises StepError if it cannot look."""
    name, path = split_file(pattern)
    if name is None:
        return Sighting(matching_files(root, pattern))
    connection, key, now = connect(name), (owner, pattern, settle), time.monotonic()
    for unused in [each for each, watch in _WATCHES.copy().items() if now - watch.used > _UNUSED]:
        _WATCHES.pop(unused, None)
    if not (watch := _WATCHES.get(key)) or watch.connection != connection:
        watch = _WATCHES[key] = _Watch(connection, path, settle)
    return watch.look()


def forget(owner: Hashable) -> None:
    """Its next look begins with a new listing."""
    for key in [each for each in _WATCHES.copy() if each[0] == owner]:
        _WATCHES.pop(key, None)
