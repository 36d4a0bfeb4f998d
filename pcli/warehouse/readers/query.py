"""The rows of a query on another database, as a reader's batches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any

from pcli.warehouse.databases.source import OutOfRange
from pcli.warehouse.databases.target import Column, Row
from pcli.warehouse.parsing.typed_values import as_text
from pcli.warehouse.readers.batch import Batch, match_header
from pcli.warehouse.specs import OWN_COLUMNS, Kind

_KINDS: dict[type, Kind] = {
    bool: "boolean", int: "integer", float: "decimal", Decimal: "decimal",
    date: "date", datetime: "timestamp",
}  # fmt: skip


class QueryReader:
    """A batch's `lines` count the rows from 1."""

    def __init__(self, columns: Sequence[Column], batches: Iterator[list[Row]]) -> None:
        self._columns = columns
        self._names = [column.name for column in columns]
        self._first = next(batches, [])
        self._batches = chain([self._first], batches)

    def kinds(self) -> dict[str, Kind | None]:
        """As the first rows and the declared types suggest; None where neither does."""
        kinds: dict[str, Kind | None] = {}
        for position, column in enumerate(self._columns):
            types = {type(row[position]) for row in self._first} - {type(None), OutOfRange}
            found = {_KINDS.get(each, "text") for each in types}
            if len(found) > 1:
                found = {"decimal"} if found == {"integer", "decimal"} else {"text"}
            if column.kind and (not found or (column.kind == "decimal" and found == {"integer"})):
                found = {column.kind}
            if column.name not in OWN_COLUMNS:
                kinds[column.name] = next(iter(found), None)
        return kinds

    def zoned(self, fields: Sequence[str]) -> set[str]:
        """The fields whose source columns hold a moment with its zone."""
        types = (self._columns[position].type.lower() for position in positions_in(self._names, fields))
        return {
            field
            for field, declared in zip(fields, types, strict=True)
            if declared.startswith("timestamp") and ("tz" in declared or "with time zone" in declared)
        }

    def batches(self, fields: Sequence[str]) -> Iterator[Batch]:
        positions = positions_in(self._names, fields)
        done = 0
        for rows in self._batches:
            yield _batch(rows, positions, done)
            done += len(rows)


def positions_in(names: Sequence[str], fields: Sequence[str]) -> list[int]:
    """Where each field is among a query's columns. Raises StepError if one is not there."""
    return match_header(names, fields).positions("the query")


def _batch(rows: list[Row], positions: list[int], done: int) -> Batch:
    return Batch(
        [_exact([row[position] for row in rows]) for position in positions],
        range(done + 1, done + len(rows) + 1),
        lambda position: " | ".join(map(as_text, _exact(list(rows[position])))),
    )


def _exact(cells: list[Any]) -> list[Any]:
    """A float keeps all its digits, where a spreadsheet's is cut to the 15 that it shows."""
    if float not in set(map(type, cells)):
        return cells
    return [Decimal(repr(cell).removesuffix(".0")) if type(cell) is float else cell for cell in cells]
