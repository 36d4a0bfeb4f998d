"""Reading files by name, wherever they lie. Within `fetching`, a name may be CONNECTION://PATH.

Such a file is fetched when it is first opened. The copies share one temporary file that has no name, so
nothing stays behind however the process ends.
"""

from __future__ import annotations

import io
import os
import tempfile
import time
from collections.abc import Hashable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from pcli.core.connections import Connection, connection_of, split_file
from pcli.errors import StepError
from pcli.system.file_servers.access import open_server
from pcli.system.files import File, FileServer, LocalFiles, matching, matching_files

_BUFFER_BYTES = 2**16


class _Fetcher(ExitStack):
    def __init__(self, connections: Mapping[str, Connection]) -> None:
        super().__init__()
        self.connections = connections
        self.seen: dict[str, File | None] = {}  # by name, as last seen
        self.since: dict[File, float] = {}  # when each was first seen so, by the steady clock
        self.folders: set[str] = set()
        self._servers: dict[str, FileServer] = {}
        self._starts: dict[File, int] = {}  # of the copies

    def locate(self, name: str) -> tuple[FileServer, str]:
        connection, path = split_file(name)
        if connection is None or connection not in self.connections:
            raise StepError(f"there is no connection {connection} for files.", hint="Try `pc connections`.")
        if connection not in self._servers:
            self._servers[connection] = self.enter_context(open_server(self.connections[connection]))
        return self._servers[connection], path

    def list(self, pattern: str) -> list[File]:
        files, now = matching(*self.locate(pattern)), time.monotonic()
        for file in files:
            self.seen[file.name], folder = file, file.name
            self.since.setdefault(file, now)
            while (folder := folder.rpartition("/")[0]) and folder not in self.folders:
                self.folders.add(folder)
        return files

    def find(self, name: str) -> File | None:
        if name not in self.seen:
            server, path = self.locate(name)
            self.seen[name] = server.find(path)
        return self.seen[name]

    def open(self, name: str) -> IO[bytes]:
        if not (file := self.find(name)):
            raise StepError(f"there is no file {name}.", sendable=True)
        if file not in self._starts:
            server, start = self.locate(name)[0], self._spool.seek(0, os.SEEK_END)
            if file in self.since:  # after that tick, any change gives it another time than the copy's
                time.sleep(max(self.since[file] + server.tick - time.monotonic(), 0))
            server.download(file, self._spool)
            self._spool.flush()
            self._starts[file] = start
        return io.BufferedReader(_Copy(self._spool.fileno(), self._starts[file], file.size), _BUFFER_BYTES)

    @cached_property
    def _spool(self) -> IO[bytes]:
        return self.enter_context(tempfile.TemporaryFile())


class _Copy(io.RawIOBase):
    """A stretch of the temporary file."""

    def __init__(self, descriptor: int, start: int, size: int) -> None:
        self._descriptor, self._start, self._size, self._position = descriptor, start, size, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        if (position := offset + (0, self._position, self._size)[whence]) < 0:
            raise OSError("there is no such place in the file")
        self._position = position
        return position

    def readinto(self, buffer: Any) -> int:
        wanted = max(min(len(buffer), self._size - self._position), 0)
        data = os.pread(self._descriptor, wanted, self._start + self._position)
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


_FETCHER: ContextVar[_Fetcher | None] = ContextVar("fetcher", default=None)


@contextmanager
def fetching(connections: Mapping[str, Connection]) -> Iterator[None]:
    """It connects to one of these only when a name calls for it."""
    with _Fetcher(connections) as fetcher:
        token = _FETCHER.set(fetcher)
        try:
            yield
        finally:
            _FETCHER.reset(token)


def _fetcher() -> _Fetcher:
    return _FETCHER.get() or _Fetcher({})


def is_within_reach(name: str) -> bool:
    return not (connection := connection_of(name)) or connection in _fetcher().connections


def list_files(pattern: str) -> dict[File, float]:
    """Those that match, each with the seconds for which it is known to have stayed as it is.

    A server's clock may be wrong by hours, so there only what we have seen ourselves counts.
    """
    if not connection_of(pattern):
        return {file: time.time() - file.modified / 1e9 for file in matching_files(Path.cwd(), pattern)}
    fetcher, began = _fetcher(), time.monotonic()
    return {file: max(began - fetcher.since[file], 0) for file in fetcher.list(pattern)}


def find_file(name: str) -> File | None:
    """A connection's file is as it was last listed, and so as its copy is."""
    return _fetcher().find(name) if connection_of(name) else LocalFiles(Path()).find(name)


def identity_of(name: str) -> Hashable:
    """Equal for as long as what `open_file` has given stays true and open."""
    return find_file(name), _fetcher() if connection_of(name) else os.stat(name).st_ino


def is_folder(name: str) -> bool:
    """Of a connection's, only those count in which a file has been listed."""
    return name in _fetcher().folders if connection_of(name) else os.path.isdir(name)


def open_file(name: str) -> IO[bytes]:
    return _fetcher().open(name) if connection_of(name) else open(name, "rb")
