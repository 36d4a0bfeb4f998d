"""`pc table trace`: the way that a row has come, by its `_request` and `_origin`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import NamedTuple

from pcli.errors import StepError
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import Database
from pcli.warehouse.db.registry import existing_table
from pcli.warehouse.formats.choice import choice_in
from pcli.warehouse.ledger import deliveries
from pcli.warehouse.ledger.lines import line_of
from pcli.warehouse.ledger.requests import Request, has_bookkeeping, numbered, reading
from pcli.warehouse.ledger.shadow import shadow_of
from pcli.warehouse.specs import ORIGIN, OWN_COLUMNS, PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import quote


class Station(NamedTuple):
    """A table that the row has passed."""

    request: Request
    is_there: bool  # still
    was_mended: bool  # after that request had rejected it


class Beginning(NamedTuple):
    kind: str  # file, query, delta, or table for a row whose way ends there
    name: str
    row: int | None = None  # counted from 1, among those of its delivery
    line: int | None = None


class RowTrace(NamedTuple):
    row: dict[str, str | None]
    stations: list[Station]  # from the table that was asked back; none if no load or transfer wrote the row
    beginning: Beginning | None


def trace(db: Database, name: str, typed: Mapping[str, str], most: int | None) -> tuple[int, list[RowTrace]]:
    """Gives how many rows have these values, and the ways of the latest."""
    with reading(db):
        table = existing_table(db, name)
        if not (table.column(REQUEST) and table.column(ROW) and has_bookkeeping(db)):
            raise StepError(f"no infopackage or dtp has written {table}, so its rows have no trace.")
        choice = choice_in(db, table, typed)
        names = [each.name for each in table.columns if each.name not in OWN_COLUMNS]
        rows = f"FROM {table.sql} WHERE {choice.sql(table)}"
        found = db.rows(
            f"SELECT {REQUEST}, {ROW}, {ORIGIN if table.column(ORIGIN) else 'NULL'}, "
            f"{', '.join(map(quote, names))} {rows} ORDER BY {REQUEST} DESC NULLS LAST, {ROW} DESC"
            + (f" LIMIT {most}" if most else ""),
            choice.bound,
        )
        traces = []
        for request, position, origin, *cells in found:
            origin = origin or (request or 0) * PLACES_PER_REQUEST + (position or 0)
            stations = list(_stations(db, request or 0, origin))
            row = {
                name: None if each is None else as_text(each) for name, each in zip(names, cells, strict=True)
            }
            traces.append(
                RowTrace(row, stations, _beginning(db, stations[-1].request, origin) if stations else None)
            )
        return db.value(f"SELECT count(*) {rows}", choice.bound), traces


def _stations(db: Database, number: int, origin: int) -> Iterator[Station]:
    is_there, seen = True, set[int]()
    while number not in seen and (found := numbered(db, [number])):
        seen.add(number)
        (request,) = found
        mends = (
            f"SELECT 1 FROM _pc_mends WHERE origin = {origin} AND request = {number} UNION ALL SELECT 1 "
            f"FROM _pc_rejects WHERE place = {origin} AND request = {number} AND fate = 'mended'"
        )
        yield Station(request, is_there, bool(db.rows(mends)))
        if request.kind != "dtp" or number == origin // PLACES_PER_REQUEST:
            return
        number, is_there = _writer_of_source_row(db, request, origin)


def _writer_of_source_row(db: Database, request: Request, origin: int) -> tuple[int, bool]:
    """Its request, or 0, and whether the source still has the row."""
    root, position = divmod(origin, PLACES_PER_REQUEST)
    moved = f"IN (SELECT moved FROM _pc_moves WHERE request = {request.number})"
    is_root = any(each.target == request.source for each in numbered(db, [root]))
    own = f"{REQUEST} = {root} AND {ROW} = {position}" if is_root else f"{ORIGIN} = {origin}"
    with suppress(StepError):  # its schema has gone
        source = db.table(request.source)
        for table in source, shadow_of(db, request.source):
            query = f"SELECT {REQUEST} FROM {table.sql} WHERE {own} ORDER BY {REQUEST} {moved} DESC, 1 DESC"
            if table.column(ROW if is_root else ORIGIN) and (number := db.value(query)):
                return number, table is source
    writer = db.value(
        "SELECT number FROM _pc_requests JOIN _pc_roots ON request = number WHERE target = :source "
        f"AND root = {root * PLACES_PER_REQUEST} AND number < {request.number} "
        f"ORDER BY number {moved} DESC, number DESC",
        {"source": request.source},
    )
    return root if is_root else writer or 0, False


def _beginning(db: Database, request: Request, origin: int) -> Beginning:
    if request.kind == "dtp":
        return Beginning("table", request.source)
    own = f"request = {request.number} AND first_row <= {origin} AND last_row >= {origin}"
    for delivery in deliveries.find(db, own):
        row = origin - delivery.first_row + 1
        if delivery.kind != "file":
            return Beginning(delivery.kind, request.source, row)
        return Beginning("file", delivery.name, row, line_of(db, request.number, origin % PLACES_PER_REQUEST))
    return Beginning("file", request.source)  # it has been read again since, and has fewer rows
