"""Running an export. Its file appears whole or not at all."""

from __future__ import annotations

import fcntl
import gc
import os
import shutil
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import Any

import msgspec

from pcli.core.connections import Connection, normal_file, split_file
from pcli.core.values import plural
from pcli.errors import StepError
from pcli.system import extras
from pcli.system.file_servers.access import open_server
from pcli.warehouse.db.registry import connect_to_read, in_snapshot
from pcli.warehouse.export.csv import write_in_database
from pcli.warehouse.export.rows import ExportedRows
from pcli.warehouse.export.spec import CSV, FileExport
from pcli.warehouse.progress import say, ticking
from pcli.warehouse.specs import Caller

_SCRATCH_PREFIX = ".pc-export-"
_ALLOCATIONS_PER_COLLECTION = 100_000  # a batch makes many rows and no cycles
_DUCKDB_MEGABYTES = 64  # for each thread; with less, one of them writes the file alone
_scratch_folders: set[str] = set()  # this process's


def run(
    caller: dict[str, Any], spec: dict[str, Any], server: dict[str, Any] | None = None
) -> dict[str, object]:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    threading.Thread(target=_tidy_when_ended, daemon=True).start()
    connection = msgspec.convert(server, Connection) if server else None
    return export(msgspec.convert(caller, Caller), msgspec.convert(spec, FileExport), connection)


def _tidy_when_ended() -> None:
    """A thread, since a signal's handler would have to wait for the database's statement."""
    signal.sigwait([signal.SIGTERM])
    for folder in list(_scratch_folders):
        shutil.rmtree(folder, ignore_errors=True)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGTERM])
    signal.raise_signal(signal.SIGTERM)


def export(caller: Caller, spec: FileExport, server: Connection | None = None) -> dict[str, object]:
    extras.require(extras.for_file(spec.file), spec.file)
    try:
        with (
            _uploading(server, spec.file) if server else _replacing(Path(spec.file).expanduser().resolve())
        ) as partial:
            count = _write(caller, spec, partial)
    except OSError as error:
        raise StepError(
            f"{spec.file} cannot be written: {error.strerror or error}.", sendable=True
        ) from error
    say(f"wrote {plural(count, 'row')} to {spec.file}")
    return {"file": normal_file(spec.file) if server else os.path.expanduser(spec.file), "rows": count}


def _write(caller: Caller, spec: FileExport, path: Path) -> int:
    with connect_to_read(caller.url, _DUCKDB_MEGABYTES) as db, ticking(lambda: f"writing {spec.file}"):
        if spec.format() is CSV and (count := write_in_database(db, caller, spec, path)) is not None:
            return count
        return in_snapshot(db, lambda: _write_rows(ExportedRows(db, caller, spec), spec, path))


def _write_rows(rows: ExportedRows, spec: FileExport, path: Path) -> int:
    form = spec.format()
    if form.most_rows and rows.are_more_than(form.most_rows):
        raise StepError(
            f"{spec.file} would have more than the {form.most_rows:,} rows that fit below a header.",
            hint="Export fewer rows, or to .csv or .parquet.",
        )
    import_module(f"{__package__}.{form.writer}").write(rows, spec, path)
    return rows.count


@contextmanager
def _replacing(file: Path) -> Iterator[Path]:
    """Gives a path in a hidden folder beside the file. What the block writes there then takes its place."""
    if file.exists() and not file.is_file():
        raise StepError(f"{file} is there, and is not a file.")
    file.parent.mkdir(parents=True, exist_ok=True)
    with _scratch_file(file.parent) as partial:
        yield partial
        _sync(partial)
        with suppress(FileNotFoundError, PermissionError):
            shutil.copymode(file, partial)
        partial.replace(file)
        with suppress(OSError):  # some file systems cannot sync a folder
            _sync(file.parent)


@contextmanager
def _uploading(connection: Connection, file: str) -> Iterator[Path]:
    """Gives a temporary path. What the block writes there then goes to the server."""
    with open_server(connection) as server, _scratch_file(Path(gettempdir())) as partial:
        yield partial
        with ticking(lambda: f"sending {file}"):
            server.upload(partial, split_file(file)[1])


@contextmanager
def _scratch_file(folder: Path) -> Iterator[Path]:
    with ExitStack() as stack:
        with _locked(folder, fcntl.LOCK_EX):  # so that no folder is seen before it is locked
            _remove_leftovers(folder)
            scratch = stack.enter_context(TemporaryDirectory(prefix=_SCRATCH_PREFIX, dir=folder))
            _scratch_folders.add(scratch)
            stack.enter_context(_locked(Path(scratch), fcntl.LOCK_EX))
        yield Path(scratch, "partial")


def _remove_leftovers(folder: Path) -> None:
    """Those of exports that were killed. A live one holds its folder's lock."""
    for each in folder.glob(f"{_SCRATCH_PREFIX}*"):
        with _locked(each, fcntl.LOCK_EX | fcntl.LOCK_NB) as is_free:
            if is_free:
                shutil.rmtree(each, ignore_errors=True)


@contextmanager
def _locked(folder: Path, how: int) -> Iterator[bool]:
    """Gives whether it has the lock. Some network file systems have none for folders."""
    with ExitStack() as stack:
        is_locked = False
        with suppress(OSError):
            stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
            fcntl.flock(descriptor, how)
            is_locked = True
        yield is_locked


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
