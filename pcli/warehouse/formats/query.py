"""The rows of a query on another database, as a reader's batches."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain
from typing import Any

from pcli.errors import StepError
from pcli.warehouse.cells import UnreadableCell, as_text
from pcli.warehouse.db.base import ClockTime, Column, OutOfRange, Row, Table
from pcli.warehouse.formats.batch import Batch, match_header
from pcli.warehouse.specs import OWN_COLUMNS, Kind

_KINDS: dict[type, Kind] = {
    bool: "boolean", int: "integer", float: "decimal", Decimal: "decimal",
    date: "date", datetime: "timestamp", ClockTime: "timestamp",
}  # fmt: skip
_BITS = re.compile(r"(?i)(?:var)?bit(?:\(\d+\))?")
_PLAIN_NUMBER = re.compile(r"-?[0-9]+(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?")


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
            types = {type(row[position]) for row in self._first} - {type(None), OutOfRange, UnreadableCell}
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
        places = zip(fields, positions_in(self._names, fields), strict=True)
        return {field for field, position in places if self._columns[position].keeps_zone}

    def batches(self, kinds: Mapping[str, Kind], target: Table, *, in_utc: bool = False) -> Iterator[Batch]:
        """With `in_utc`, even a column of the target that keeps no zone gets its times in UTC."""
        places = dict(zip(kinds, positions_in(self._names, list(kinds)), strict=True))
        zoned = {name for name in self.zoned(list(kinds)) if kinds[name] == "timestamp"}
        by_clock = {
            name for name in zoned if (kept := target.column(name)) and not (kept.keeps_zone or in_utc)
        }
        done = 0
        for rows in self._batches:
            columns = {
                name: _cells([row[at] for row in rows], self._columns[at], kinds[name])
                for name, at in places.items()
            }
            for name in zoned - by_clock:
                columns[name] = [cell.utc if type(cell) is ClockTime else cell for cell in columns[name]]
            for name in sorted(by_clock):
                if any(type(cell) is ClockTime and cell.is_repeated for cell in columns[name]):
                    raise _shown_twice(name, target)
            yield _batch(rows, list(columns.values()), done)._replace(names=self._names)
            done += len(rows)


def positions_in(names: Sequence[str], fields: Sequence[str]) -> list[int]:
    """Where each field is among a query's columns. Raises StepError if one is not there."""
    return match_header(names, fields).positions("the query")


def _shown_twice(name: str, target: Table) -> StepError:
    """It fails the load: with only the row rejected, `latest_by` would still keep the older state."""
    return StepError(
        f"{name} has a time that the source's clock showed twice, and its column in {target} has no zone "
        "to tell the two apart.",
        hint="Set `timezone` to the source's zone and activate with `--rebuild`, which stores all times in "
        f"UTC. If their order does not matter, select `cast({name} as datetime) as {name}`.",
        sendable=True,
    )


def _cells(cells: list[Any], source: Column, kind: Kind) -> list[Any]:
    if kind == "text" and source.kind in ("date", "timestamp"):
        return [str(cell) if type(cell) is OutOfRange else cell for cell in _exact(cells)]
    if kind != "text" and source.type and not source.kind:
        return [None if cell is None else _of_other_type(cell, source, kind) for cell in _exact(cells)]
    return _exact(cells)


def _of_other_type(cell: Any, source: Column, kind: Kind) -> object:
    """The value for a field that is not text, where the source's type is none of pc's.

    Its text is not what people write: the bits 101 are five, and the record (5) is not minus five.
    """
    if _BITS.fullmatch(source.type):
        return Decimal(int.from_bytes(cell) if isinstance(cell, bytes) else int(cell or "0", 2))
    if not isinstance(cell, str) or kind not in ("integer", "decimal") or source.type == "money":
        return cell
    return Decimal(cell) if _PLAIN_NUMBER.fullmatch(cell) else UnreadableCell(cell, "is not a number")


def _batch(rows: list[Row], columns: list[Sequence[Any]], done: int) -> Batch:
    return Batch(
        columns,
        range(done + 1, done + len(rows) + 1),
        lambda position: " | ".join(map(as_text, _exact(list(rows[position])))),
    )


def _exact(cells: list[Any]) -> list[Any]:
    """A float keeps all its digits, where a spreadsheet's is cut to the 15 that it shows."""
    if float not in set(map(type, cells)):
        return cells
    return [Decimal(repr(cell).removesuffix(".0")) if type(cell) is float else cell for cell in cells]
