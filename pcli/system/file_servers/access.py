"""Opening a connection's files, and finding files wherever they lie."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import IO

from pcli.core.connections import SCHEMES, Connection, split_file
from pcli.system import extras
from pcli.system.files import (
    Entry,
    Facts,
    File,
    FileServer,
    LocalFiles,
    changed_while_read,
    matching,
    matching_files,
    replacing,
)

Connect = Callable[[str], Connection]  # by its name; raises StepError


def open_server(connection: Connection) -> closing[FileServer]:
    """It connects at its first use."""
    extras.require(SCHEMES[connection.scheme].extra, f"the connection {connection.name}")
    if connection.scheme == "sftp":
        from pcli.system.file_servers.sftp import SftpServer

        return closing(SftpServer(connection))
    if connection.scheme == "s3":
        from pcli.system.file_servers.s3 import S3Bucket

        return closing(S3Bucket(connection))
    return closing(_Folder(connection))


def find_files(root: Path, pattern: str, connect: Connect) -> list[File]:
    """Here, or on the connection that the pattern names. Raises StepError if it cannot look."""
    name, path = split_file(pattern)
    if name is None:
        return matching_files(root, pattern)
    with open_server(connect(name)) as server:
        return matching(server, path)


class _Folder(FileServer):
    """A file:// connection, which can stand in for a server."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        if not os.path.isdir(connection.path):
            raise self.unreachable(f"there is no folder {connection.path}")
        self._top, self._files = Path(connection.path), LocalFiles(Path(connection.path))

    def entries(self, folder: str) -> list[Entry]:
        return self._files.entries(folder)

    def facts(self, path: str) -> Facts | None:
        return self._files.facts(path)

    def real_folder(self, folder: str) -> str | None:
        return self._files.real_folder(folder)

    def download(self, file: File, copy: IO[bytes]) -> None:
        path = file.name.removeprefix(self.prefix)
        with self.failing(f"{file.name} cannot be read"), open(self._top / path, "rb") as source:
            shutil.copyfileobj(source, copy)
        if self.find(path) != file:
            raise changed_while_read(file.name)

    def upload(self, source: Path, path: str) -> None:
        with self.failing(f"{self.prefix}{path} cannot be written"):
            (self._top / path).parent.mkdir(parents=True, exist_ok=True)
            with open(source, "rb") as file, replacing(self._top / path) as fresh:
                shutil.copyfileobj(file, fresh)
