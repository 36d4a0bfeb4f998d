"""Fetching the rows of a web API or a Python function. All wait on disk before any lands.

They are read as a JSON file's would be. A delta gets them as a query, so it treats them as a database's.
"""

from __future__ import annotations

import inspect
import json
import os
import sqlite3
import tempfile
import traceback
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from decimal import Decimal
from pathlib import Path
from typing import IO

import msgspec
from msgspec.structs import replace

from pcli.core.connections import resolved
from pcli.core.placeholders import Scope, fill_path
from pcli.core.text import spelling
from pcli.core.values import plural
from pcli.errors import PcError, StepError
from pcli.system import scratch
from pcli.system.caller import in_environment
from pcli.system.functions import find_function
from pcli.warehouse.cells import Cells, UnreadableCell, as_json, as_text
from pcli.warehouse.db.base import BATCH_ROWS, NO_VALUES, Column, Database, Row, SourceQuery, Values
from pcli.warehouse.db.registry import open_query
from pcli.warehouse.formats.batch import Batch, match_header
from pcli.warehouse.formats.json import read_json
from pcli.warehouse.progress import ticking
from pcli.warehouse.specs import Caller, Load
from pcli.warehouse.sqltext import quote

_encode = msgspec.json.Encoder(
    decimal_format="number", enc_hook=lambda value: dict(value) if isinstance(value, Mapping) else str(value)
).encode


def rows_of(
    caller: Caller, spec: Load, since: str | None, known_keys: set[str] | None = None
) -> Generator[object]:
    """`since` is where a delta begins. `known_keys` is for `rows_in_pages`."""
    if (of_test := scratch.given_rows()) is not None:
        yield from of_test
        return
    given = caller.fetching
    run = given.run | {"id": str(caller.run), "chain": caller.chain, "date": caller.run_date}
    own = {"PC_RUN_ID": run["id"], "PC_CHAIN": run["chain"], "PC_RUN_DATE": run["date"]}
    params = {spelling(name, given.declared) or name: value for name, value in caller.params.items()}
    variables = given.env | params | own  # a rebuild reads with the values of other runs
    if spec.call:
        with in_environment(variables):
            yield from _called(spec.call, since)
        return
    from pcli.warehouse.load.web_api import WebApi
    from pcli.warehouse.load.web_pages import rows_in_pages

    if not given.api:
        raise StepError(f"there is no connection {spec.source}.")
    scope = Scope(
        dict(os.environ) | variables,
        caller.params,
        run,
        lambda step: given.outputs.get(step.lower()),
        delta={"from": since or ""},
    )
    connection = resolved(spec.source_name, given.api, scope, Path())
    with in_environment(given.env), closing(WebApi(connection, caller.secrets)) as api:
        known_keys = set() if known_keys is None else known_keys
        yield from rows_in_pages(api, spec, fill_path(spec.path or "", scope), known_keys)


def _called(target: str, since: str | None) -> Iterator[object]:
    try:
        function = find_function(target)
        takes = inspect.signature(function).parameters.values()
        has_since = any(each.name == "since" or each.kind is each.VAR_KEYWORD for each in takes)
        rows = function(since=since) if has_since else function()
        if not isinstance(rows, Iterable) or isinstance(rows, Mapping | str | bytes):
            raise StepError(f"{target} gives a {type(rows).__name__}, but must yield dicts.", sendable=True)
        for row in rows:
            yield _with_exact_floats(row) if isinstance(row, Mapping) else row
    except PcError:
        raise
    except (Exception, SystemExit) as error:  # an exit must not pass for the last row
        print("".join(traceback.format_exception(error)), end="", flush=True)
        fault = f"{target} raised {type(error).__name__}"
        raise StepError(f"{fault}: {error}".removesuffix(": "), sendable=fault) from None


def _with_exact_floats(row: Mapping[object, object]) -> dict[str, object]:
    """So NaN stays what it is, and does not turn into null."""
    return {
        str(key): Decimal(float.__repr__(cell)) if isinstance(cell, float) else cell
        for key, cell in row.items()
    }


def write_lines(file: IO[str], name: str, rows: Iterable[object]) -> None:
    """As JSON Lines."""
    number = 0
    with ticking(lambda: f"{plural(number, 'row')} fetched from {name}"):
        for number, row in enumerate(rows, 1):
            if not isinstance(row, dict):
                raise StepError(f"row {number:,} of {name} is not an object with fields.", sendable=True)
            try:
                line = _encode(row).decode()
            except (ValueError, TypeError):  # NaN, a broken text or an odd key, which the reader will judge
                line = json.dumps(row, default=as_json)
            file.write(f"{line}\n")
    file.flush()


@contextmanager
def fetched(caller: Caller, spec: Load, since: str | None, known_keys: set[str] | None) -> Iterator[IO[str]]:
    with tempfile.TemporaryFile("w+", encoding="utf-8") as file:
        with closing(rows_of(caller, spec, since, known_keys)) as rows:
            write_lines(file, spec.source_name, rows)
        yield file


def batches_in(file: IO[str], spec: Load) -> Iterator[Batch]:
    """It keeps its place in the file, so that a second reading may come between two batches."""
    for batch in read_json(file, spec.source_name, replace(spec, rows=None)):
        position = file.tell()
        yield batch.with_nulls(spec.nulls) if spec.nulls else batch
        file.seek(position)


@contextmanager
def open_rows(
    db: Database,
    caller: Caller,
    spec: Load,
    url: str,
    since: str | None = None,
    known_keys: set[str] | None = None,
) -> Iterator[SourceQuery]:
    """Of any load that reads no files. `url` is that of a query's database."""
    if not spec.is_fetched:
        with open_query(url, spec.query or "", caller.bound, db, caller.url) as query:
            yield query
        return
    if spec.delta_by and not match_header(list(spec.fields), [spec.delta_by]).is_whole:
        spec = replace(spec, fields=spec.fields | {spec.delta_by: "text"})
    with closing(FetchedQuery(list(spec.fields))) as table:
        with fetched(caller, spec, since, known_keys) as file:
            for batch in batches_in(file, spec):
                table.add(batch, spec.source_name)
        yield table


class FetchedQuery(SourceQuery):
    """A temporary table. Each cell is text, whatever batch it came in, so that equal rows look equal.

    Only a number with a fraction is a blob, since its point must not pass for a thousands mark.
    """

    def __init__(self, names: list[str]) -> None:
        self.columns = [Column(name, "") for name in names]
        self.keys: Sequence[str] = ()  # that the source's rows have, also those that are not loaded
        self._db, self._cells = sqlite3.connect(""), ", ".join(f"_pc_{at}" for at in range(len(names)))
        self._db.execute(f"CREATE TABLE cells ({self._cells})")
        texts = (f"nullif(CAST(_pc_{at} AS TEXT), '') AS {quote(name)}" for at, name in enumerate(names))
        self._from = f"FROM (SELECT *, {', '.join(texts)} FROM cells)"

    def close(self) -> None:
        self._db.close()

    def add(self, batch: Batch, name: str) -> None:
        for row in batch.malformed:
            raise StepError(
                f"`delta_by` cannot tell if this row is new: {row.reason}.", place=f"{name}:{row.line}"
            )
        self.keys = batch.names
        columns = (cells if isinstance(cells, Cells) else map(_stored, cells) for cells in batch.columns)
        places = ", ".join("?" * len(self.columns))
        self._db.executemany(f"INSERT INTO cells VALUES ({places})", zip(*columns, strict=True))

    def rows(self, clause: str = "", values: Values = NO_VALUES) -> Iterator[list[Row]]:
        found = self._db.execute(f"SELECT {self._cells} {self._from} {clause}", values)
        while rows := found.fetchmany(BATCH_ROWS):
            yield [tuple([Decimal(c.decode()) if type(c) is bytes else c for c in row]) for row in rows]

    def first(self, selected: str, clause: str, values: Values = NO_VALUES) -> Row | None:
        found: Row | None = self._db.execute(
            f"SELECT {selected} {self._from} {clause} LIMIT 1", values
        ).fetchone()
        return found


def _stored(cell: object) -> str | bytes:
    return as_text(cell).encode() if isinstance(cell, Decimal | UnreadableCell) else as_text(cell)
