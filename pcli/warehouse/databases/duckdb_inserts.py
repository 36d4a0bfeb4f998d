"""Appending many rows to DuckDB. It inserts one portion in the background while the next one is being read.

DuckDB takes Python's values only one at a time. So lines that need no change go to its own CSV reader, a
Parquet file's columns stay Arrow's, and other rows travel as one JSON array for each column.
"""

from __future__ import annotations

import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby, islice
from typing import Any, NamedTuple

import duckdb
import msgspec

from pcli.warehouse.databases.target import Columns, Table, Verbatim
from pcli.warehouse.parsing.cells import PackedCells
from pcli.warehouse.specs import REQUEST, ROW
from pcli.warehouse.sqltext import quote

_PORTION_BYTES = 4_000_000
_MEGABYTES, _MEGABYTES_PER_COLUMN = 40, 4  # that DuckDB may use for a long load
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
                for number, portion in enumerate(_portions(pieces)):
                    connection = self._connection()
                    if number == 1:
                        limits.enter_context(_little_memory(connection, table))
                    if portion[-1].size > 4 * _PORTION_BYTES:  # values this long may need more
                        limits.close()
                    self._running = thread.submit(portion[0].send, connection, insert, portion)
                self.wait()
            finally:
                self._running = None


@contextmanager
def _little_memory(connection: duckdb.DuckDBPyConnection, table: Table) -> Iterator[None]:
    """Left alone, DuckDB keeps all that it writes in memory too. Only a table's indexes must fit there."""
    count = "SELECT sum(index_count) FROM duckdb_tables() WHERE table_name = $1"
    if connection.execute(count, [table.name]).fetchall()[0][0]:
        yield
        return
    limit = _MEGABYTES + _MEGABYTES_PER_COLUMN * len(table.columns)
    settings = "SET threads = {}; SET write_buffer_row_group_count = {}; SET memory_limit = '{}'"
    usual = connection.execute(
        "SELECT current_setting('threads'), current_setting('write_buffer_row_group_count'), "
        "current_setting('memory_limit')"
    ).fetchall()[0]
    connection.execute(settings.format(1, 1, f"{limit} MB"))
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
