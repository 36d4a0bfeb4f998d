"""Appending many rows to DuckDB. It inserts one portion in the background while the next one is being read.

DuckDB takes Python's values only one at a time. So lines that need no change go to its own CSV reader, a
Parquet file's columns stay Arrow's, and other rows travel as one JSON array for each column.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from itertools import groupby, islice
from typing import Any, NamedTuple

import duckdb
import msgspec

from pcli.warehouse.cells import PackedCells
from pcli.warehouse.db.base import Columns, Table, Verbatim
from pcli.warehouse.specs import REQUEST, ROW
from pcli.warehouse.sqltext import quote

_PORTION_BYTES = 4_000_000
_MEGABYTES, _MEGABYTES_PER_COLUMN = 28, 4  # that DuckDB may use for a long load
_MOST_MEGABYTES = 1000  # rows that need more get DuckDB's usual limit
_VECTOR_ROWS = 2048
_JSON_GROWTH = 4  # an array takes more memory to read than a text of its size
_LONGEST_TEXT = 1_000_000  # characters; DuckDB's reader refuses a line that outgrows its buffer


class _Piece(NamedTuple):
    """One batch, ready to be sent."""

    send: Callable[[duckdb.DuckDBPyConnection, str, list[_Piece]], None]
    parts: list[Any]  # what that takes
    size: int  # in bytes
    first: int  # position
    rows: int
    is_unbroken: bool = True  # DuckDB numbers its rows, so they cannot skip the position of a rejected one
    source: tuple[str, str] = ("", "")  # of a text: the cells to select, and the options of `read_csv`


class Inserts:
    def __init__(self, connection: Callable[[], duckdb.DuckDBPyConnection]) -> None:
        self._connection = connection
        self._running: Future[object] | None = None
        self._megabytes = 0  # that the rows since the last commit need
        self._is_limited = False  # they are many, and their table has no index, which must fit in memory

    def wait(self) -> None:
        """Raises the error of the insert, if it had one."""
        running, self._running = self._running, None
        if running:
            running.result()

    def append(
        self,
        table: Table,
        names: Sequence[str],
        request: int,
        batches: Iterable[Columns],
        positions: Iterator[int],
    ) -> None:
        insert = (
            f"INSERT INTO {table.sql} ({REQUEST}, {', '.join(map(quote, names))}, {ROW}) SELECT {request}"
        )
        pieces = (_piece(columns, positions) for columns in batches if columns[0])
        with ExitStack() as limits, ThreadPoolExecutor(1) as thread:
            try:
                limit = 0
                for number, portion in enumerate(_portions(pieces)):
                    connection = self._connection()
                    self._megabytes = max(self._megabytes, _megabytes_for(table, portion))
                    if number == 1:
                        self._is_limited = not _has_index(connection, table)
                    if number and self._is_limited and limit < self._megabytes:
                        limits.close()
                        limits.enter_context(_little_memory(connection, limit := self._megabytes))
                    self._running = thread.submit(portion[0].send, connection, insert, portion)
                self.wait()
            finally:
                self._running = None

    def limited(self) -> AbstractContextManager[None]:
        """For reading back the rows of a long load, in as little memory as they were written with."""
        return _little_memory(self._connection(), self._megabytes) if self._is_limited else nullcontext()

    @contextmanager
    def committing(self) -> Iterator[None]:
        """A commit reads back each block that a long load has left half full, so it gets the same limit."""
        limit = self.limited()
        self._megabytes, self._is_limited = 0, False
        with limit:
            yield


def _megabytes_for(table: Table, portion: list[_Piece]) -> int:
    """DuckDB works on a vector of rows at a time, however long they are, and may copy it."""
    vector = _VECTOR_ROWS * sum(piece.size for piece in portion) // sum(piece.rows for piece in portion)
    return _MEGABYTES + _MEGABYTES_PER_COLUMN * len(table.columns) + 2 * vector // 10**6


def _has_index(connection: duckdb.DuckDBPyConnection, table: Table) -> bool:
    count = "SELECT sum(index_count) FROM duckdb_tables() WHERE table_name = $1"
    return bool(connection.execute(count, [table.name]).fetchall()[0][0])


@contextmanager
def _little_memory(connection: duckdb.DuckDBPyConnection, megabytes: int) -> Iterator[None]:
    """Left alone, DuckDB keeps all that it writes in memory too."""
    if megabytes > _MOST_MEGABYTES:
        yield
        return
    # What else the transaction holds, such as its notes of deleted rows, comes on top. A commit may copy it.
    ((held,),) = connection.execute(
        "SELECT sum(memory_usage_bytes + temporary_storage_bytes) FROM duckdb_memory() "
        "WHERE tag NOT IN ('BASE_TABLE', 'IN_MEMORY_TABLE')"
    ).fetchall()
    little = {
        "threads": 1,
        "write_buffer_row_group_count": 1,
        "checkpoint_threshold": "1 TB",  # a checkpoint works on all tables, so it waits for the usual memory
        "memory_limit": f"{megabytes + 2 * held // 10**6} MB",
    }
    settings = "; ".join(f"SET {name} = '{{}}'" for name in little)
    (usual,) = connection.execute(
        "SELECT " + ", ".join(f"current_setting('{name}')" for name in little)
    ).fetchall()
    connection.execute(settings.format(*little.values()))
    try:
        yield
    finally:
        with suppress(duckdb.TransactionException):  # after a failed insert, the step only records its end
            connection.execute(settings.format(*usual))


def _piece(columns: Columns, positions: Iterator[int]) -> _Piece:
    numbers = list(islice(positions, len(columns[0])))
    first, rows = numbers[0], len(numbers)
    if numbers[-1] == first + rows - 1:
        if isinstance(columns, Verbatim) and _is_readable(columns):
            cells = ", ".join(f"c{at}: 'VARCHAR'" for at in range(columns.width))
            selected = ", ".join(f"c{at}" for at in columns.positions)
            source = selected, f"sep = '{columns.separator}', columns = {{{cells}}}"
            return _Piece(_send_text, [text := columns.text.encode()], len(text), first, rows, source=source)
        if any(isinstance(each, PackedCells) for each in columns):
            import pyarrow

            arrays = [
                each.array if isinstance(each, PackedCells) else pyarrow.array(each, "string")
                for each in columns
            ]
            return _Piece(_send_arrow, arrays, sum(each.nbytes for each in arrays), first, rows)
    parts = [msgspec.json.encode(list(each))[1:-1] for each in (*columns, numbers)]
    return _Piece(_send_arrays, parts, _JSON_GROWTH * sum(map(len, parts)), first, rows, is_unbroken=False)


def _is_readable(columns: Verbatim) -> bool:
    """DuckDB's reader would drop a byte order mark at the start."""
    return len(columns.text) <= _LONGEST_TEXT and not columns.text.startswith("\ufeff")


def _portions(pieces: Iterable[_Piece]) -> Iterator[list[_Piece]]:
    """Pieces in a row that one statement can insert."""
    for _, alike in groupby(pieces, lambda piece: (piece.send, piece.source)):
        portion: list[_Piece] = []
        size = 0
        for piece in alike:
            if portion and (size > _PORTION_BYTES or _is_gap(portion[-1], piece)):
                yield portion
                portion, size = [], 0
            portion.append(piece)
            size += piece.size
        yield portion


def _is_gap(before: _Piece, piece: _Piece) -> bool:
    return piece.is_unbroken and piece.first != before.first + before.rows


def _send_text(connection: duckdb.DuckDBPyConnection, insert: str, portion: list[_Piece]) -> None:
    start = portion[0]
    selected, options = start.source
    with tempfile.NamedTemporaryFile(prefix="pc-") as file:
        # In one call, since after each this thread waits for the reading one to let it run.
        file.write(b"".join(piece.parts[0] for piece in portion))
        file.flush()
        connection.execute(
            f"{insert}, {selected}, {start.first - 1} + row_number() OVER () "
            f"FROM read_csv($1, {options}, auto_detect = false, header = false, quote = '', "
            "escape = '', new_line = '\\n', compression = 'none', hive_partitioning = false, "
            f"max_line_size = {4 * _LONGEST_TEXT}, buffer_size = {2 * _PORTION_BYTES})",
            [file.name],
        )


def _send_arrow(connection: duckdb.DuckDBPyConnection, insert: str, portion: list[_Piece]) -> None:
    import pyarrow

    columns = [pyarrow.chunked_array(each) for each in zip(*(piece.parts for piece in portion), strict=True)]
    rows = pyarrow.table({f"c{at}": column for at, column in enumerate(columns)})
    # As a stream, for which DuckDB need not import Arrow's module for data sets.
    connection.register("_pc_portion", rows.__arrow_c_stream__())
    connection.execute(f"{insert}, *, {portion[0].first - 1} + row_number() OVER () FROM _pc_portion")
    connection.unregister("_pc_portion")


def _send_arrays(connection: duckdb.DuckDBPyConnection, insert: str, portion: list[_Piece]) -> None:
    arrays = [
        f"[{b','.join(each).decode()}]" for each in zip(*(piece.parts for piece in portion), strict=True)
    ]
    cells = (f"unnest(from_json(${at}, '[\"VARCHAR\"]'))" for at in range(1, len(arrays) + 1))
    connection.execute(f"{insert}, {', '.join(cells)}", arrays)
