"""What a history table needs of the ledger: the day of each delivery, and which rows are the past.

A row leaves a staging table because it was wrong, or because time has gone on: a later snapshot has come,
or a later form of a delta's row. Only then does it stay in a history.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from pcli.warehouse.db.base import Column, Database, Table
from pcli.warehouse.db.tables import has_rows
from pcli.warehouse.ledger import backlog, deliveries, delta_forms
from pcli.warehouse.ledger.backlog import OF_ROUTE, OriginSpan, Route
from pcli.warehouse.ledger.deliveries import HAS_OWN_PLACE, Delivery
from pcli.warehouse.ledger.requests import LANDED
from pcli.warehouse.specs import PLACE, PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list, quote

PAST_ROWS = "_pc_past_rows"  # a temporary table
PAST_SNAPSHOTS = (
    "SELECT number FROM _pc_deliveries WHERE is_past = 1 AND status NOT IN ('deleted', 'dismissed')"
)
# The fates `f` of a delta's rows that the delivery `d` has ended. A rebuild's delivery only corrects them.
ENDINGS = (
    "_pc_delta_fates AS f JOIN _pc_deliveries AS d "
    f"ON d.request = f.noticed_by AND f.fate = 'removed' AND {HAS_OWN_PLACE}"
)
# The snapshots `old`, past ones too, that the snapshot `d` has corrected: it has their name and day.
CORRECTIONS = (
    "_pc_deliveries AS old JOIN _pc_deliveries AS d ON d.target = old.target AND d.series = old.series "
    "AND d.day = old.day AND d.name_key = old.name_key AND d.day <> '' AND old.number < d.number"
)
# The deliveries `old` that were loaded as no snapshots, and whose place the snapshot `d` has taken.
SWITCHES = (
    "_pc_deliveries AS old JOIN _pc_deliveries AS d ON d.request = old.replaced_by AND d.series > 0 "
    "AND old.is_past = 1 AND old.series = 0 AND (d.slot = old.slot OR d.kind <> 'file' OR old.kind <> 'file')"
)


class Stamp(NamedTuple):
    """Where a delivery stands in time. The files of one archive are one snapshot, and have one stamp."""

    day: str
    rank: int
    delivery: int
    load: int
    series: int  # 0 if it is no snapshot


def stamp_of(db: Database, delivery: Delivery) -> Stamp:
    """One with no day has its run's date, or that of what it corrects. That never goes back in its feed."""
    day, first = delivery.day, delivery.number
    if not day:
        own = deliveries.placing_request(delivery)
        day = db.value(
            "SELECT max(run_date) FROM _pc_requests "
            f"WHERE feed = (SELECT feed FROM _pc_requests WHERE number = {own}) "
            f"AND (number = {own} OR number < {own} AND ({LANDED} OR status = 'replaced'))"
        )
    if delivery.series and delivery.archive:
        parts = deliveries.of_request(db, delivery.request)
        whole = (delivery.archive, delivery.day, delivery.series)
        first = min(each.number for each in parts if (each.archive, each.day, each.series) == whole)
    rank = (delivery.rank or 0) - (delivery.number - first)
    return Stamp(day, rank, first, delivery.request, delivery.series)


class Switch(NamedTuple):
    """A load that has become one of snapshots."""

    series: int
    after: Stamp  # of the last delivery before that
    deliveries: str  # a query for the numbers of all those


def switches(db: Database) -> list[Switch]:
    found = []
    for request, series in db.rows(f"SELECT DISTINCT d.request, d.series FROM {SWITCHES}"):
        old = f"SELECT old.number FROM {SWITCHES} WHERE d.request = {request} AND d.series = {series}"
        (last,) = deliveries.find(db, f"number = ({old} ORDER BY old.rank DESC, old.number DESC LIMIT 1)")
        found.append(Switch(series, stamp_of(db, last), old))
    return found


def is_past(delivery: str, load: str, row: str) -> str:
    """SQL for whether time has gone on from a row, given SQL for its delivery, request and `_row`."""
    has_ended = f"EXISTS (SELECT 1 FROM {ENDINGS} WHERE f.request = {load} AND f.place = {row})"
    return f"({delivery} IN ({PAST_SNAPSHOTS}) OR {has_ended})"


def has_passed(load: str, row: str) -> str:
    """SQL for a delta's row that no gate held when it was replaced."""
    own = f"f.request = {load} AND f.place = {row}"
    return f"NOT EXISTS (SELECT 1 FROM _pc_delta_fates AS f WHERE {own} AND f.fate = 'held')"


def keep_snapshots(
    db: Database, table: Table, snapshots: Iterable[Delivery], readers: Sequence[Route]
) -> None:
    """Copies past ones that are about to leave a staging table, unless all these have moved them."""
    wanted = [each for each in snapshots if each.is_past and each.rows_written and table.column(REQUEST)]
    unread = [
        OriginSpan(each.first_row, each.last_row)
        for each in wanted
        if not readers or any(not moved_by(db, route, [each.request]) for route in readers)
    ]
    if unread:
        delta_forms.keep(db, table, 0, backlog.merged(unread))


def set_aside(db: Database, snapshot: Delivery) -> None:
    """Takes a snapshot that has come too late to be current from the staging table to the copies."""
    table = db.table(snapshot.target)
    keep_snapshots(db, table, [snapshot], ())
    backlog.delete_places(db, table, [OriginSpan(snapshot.first_row, snapshot.last_row)])


def unmoved_snapshots(db: Database, route: Route) -> list[int]:
    """The requests that were replaced by later snapshots before the route could move them."""
    replaced = "SELECT number FROM _pc_requests WHERE target = :source AND status = 'replaced'"
    query = f"SELECT request FROM _pc_deliveries WHERE is_past = 1 AND request IN ({replaced})"
    found = {number for (number,) in db.rows(query, route._asdict())}
    return sorted(found - moved_by(db, route, found))


def untaken(db: Database, route: Route) -> set[int]:
    """The requests that a history has yet to take, be they current or past."""
    return {*backlog.unmoved(db, route), *unmoved_snapshots(db, route)}


def with_copies(db: Database, loads: Collection[int]) -> set[int]:
    """Those of these requests of which pc has copied rows that left the staging table."""
    own = f"{REQUEST} IN {number_list(loads)}"
    queries = (f"SELECT DISTINCT {REQUEST} FROM {each.sql} WHERE {own}" for each in delta_forms.tables(db))
    return {number for query in queries for (number,) in db.rows(query)}


def gather_rows(db: Database, source: Table, spans: Sequence[OriginSpan]) -> int:
    """Makes PAST_ROWS, with the past rows of these origins that pc has copies of. Gives their number."""
    db.execute(f"CREATE TEMP TABLE {PAST_ROWS} AS SELECT * FROM {source.sql} WHERE 1 = 0")
    return sum(
        db.execute(f"INSERT INTO {PAST_ROWS} {query} AND {each}")
        for query in _queries(db, source, {span.first // PLACES_PER_REQUEST for span in spans})
        for each in backlog.place_conditions(spans)
    )


def rows_of(
    db: Database, source: Table, loads: Collection[int], where: str = "1 = 1", current: str = "1 = 0"
) -> str:
    """A query for the past rows of these requests that `where` picks, and the `current` ones of the table."""
    own = f"{REQUEST} IN {number_list(loads)} AND {where}"
    queries = (f"{each} AND {own}" for each in _queries(db, source, loads))
    return " UNION ALL ".join([f"SELECT * FROM {source.sql} WHERE {current}", *queries])


def _queries(db: Database, source: Table, loads: Collection[int]) -> Iterator[str]:
    """For the past rows in each table that has copies of these requests, with today's columns."""
    delivery = deliveries.lookup(db, "number", PLACE)
    corrected = f"SELECT old.number FROM {CORRECTIONS} WHERE old.is_past = 1 AND d.rows_written > 0"
    wanted = f"{is_past(delivery, REQUEST, ROW)} AND {has_passed(REQUEST, ROW)}"
    wanted += f" AND {delivery} NOT IN ({corrected})"
    for copies in delta_forms.tables(db) if loads else ():
        if has_rows(db, copies, f"{REQUEST} IN {number_list(loads)}"):
            shared = delta_forms.shared_columns(source, copies)
            cells = (_cell(each, copies) if each.name in shared else "NULL" for each in source.columns)
            yield f"SELECT {', '.join(cells)} FROM {copies.sql} WHERE {wanted}"


def _cell(column: Column, copies: Table) -> str:
    """A union widens numbers and dates by itself, but not to text."""
    is_widened = column.kind == "text" and copies.column(column.name) != column
    return f"CAST({quote(column.name)} AS TEXT)" if is_widened else quote(column.name)


def moved_by(db: Database, route: Route, requests: Iterable[int]) -> set[int]:
    """Those of these requests that the route has moved."""
    found = db.rows(
        "SELECT moved FROM _pc_moves JOIN _pc_requests ON number = request "
        f"WHERE moved IN {number_list(requests)} AND {OF_ROUTE} AND {LANDED}",
        route._asdict(),
    )
    return {number for (number,) in found}
