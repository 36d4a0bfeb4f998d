"""What each transfer has yet to follow: the origins whose rows have left or returned to its source.

A row's origin is the PLACE of the staging row that it stems from, through any number of transfers.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from pcli.warehouse.db.base import NO_VALUES, Database, Table, Values
from pcli.warehouse.db.tables import ensure_index
from pcli.warehouse.ledger.requests import LANDED, Request
from pcli.warehouse.specs import ORIGIN, PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list

OF_ROUTE = "source = :source AND target = :target AND name = :name"
_LISTED = 10_000  # numbers in one statement
_SHORT_SPAN = 50  # is listed number by number, which saves it a statement of its own


class Route(NamedTuple):
    """The requests of a transfer's feed that have read one source."""

    source: str
    target: str
    name: str

    @classmethod
    def of(cls, request: Request) -> Route:
        return cls(request.source, request.target, request.name)


class OriginSpan(NamedTuple):
    """Origins in a row, with both ends."""

    first: int
    last: int


def followers(db: Database, source: str) -> list[Route]:
    """The transfers that have run from a table."""
    query = (
        "SELECT DISTINCT source, target, name FROM _pc_requests "
        f"WHERE kind = 'dtp' AND source = :source AND {LANDED}"
    )
    return sorted(Route(*row) for row in db.rows(query, {"source": source}))


def further_on(db: Database, source: str, above: Sequence[str] = ()) -> Iterator[Route]:
    """Its followers, and theirs."""
    for route in followers(db, source):
        yield route
        if route.target not in above:
            yield from further_on(db, route.target, [*above, source])


def requests_of(db: Database, route: Route) -> list[int]:
    """All that may have rows in the target."""
    query = (
        f"SELECT number FROM _pc_requests WHERE kind = 'dtp' AND {OF_ROUTE} "
        "AND status NOT IN ('failed', 'crashed')"
    )
    return [number for (number,) in db.rows(query, route._asdict())]


def unmoved(db: Database, route: Route) -> list[int]:
    """A set, not a high-water mark: it does not depend on the order in which requests commit."""
    numbers = db.rows(
        "SELECT number FROM _pc_requests WHERE target = :source AND status = 'success' EXCEPT "
        f"SELECT moved FROM _pc_moves JOIN _pc_requests ON number = request WHERE {OF_ROUTE} AND {LANDED}",
        route._asdict(),
    )
    return sorted(number for (number,) in numbers)


def note_moved(db: Database, request: int, moved: Iterable[int]) -> None:
    listed = number_list(moved)
    db.execute(f"INSERT INTO _pc_moves SELECT number, {request} FROM _pc_requests WHERE number IN {listed}")


def note(db: Database, table: Table, spans: Sequence[OriginSpan]) -> None:
    """Tells all transfers from the table."""
    for route in followers(db, table.id) if spans else ():
        note_for(db, route, spans)
        if table.column(ORIGIN):
            ensure_index(db, table, [ORIGIN])


def note_late_rows(db: Database, table: Table, request: int, spans: Sequence[OriginSpan]) -> None:
    """For rows that have joined a request after transfers may have moved it.

    A later request brings them. If the one that moved the others is taken back, all are read again.
    """
    note(db, table, spans)
    note_rereads(db, [request])


def note_rereads(db: Database, moved: Iterable[int]) -> None:
    """For requests of which a later transfer request will bring rows."""
    movers = f"SELECT DISTINCT request FROM _pc_moves WHERE moved IN {number_list(moved)}"
    db.execute(f"INSERT INTO _pc_rereads {movers} ON CONFLICT DO NOTHING")


def note_for(db: Database, route: Route, spans: Sequence[OriginSpan]) -> None:
    for start in range(0, len(spans), _LISTED):
        listed = ", ".join(f"({first}, {last})" for first, last in spans[start : start + _LISTED])
        db.execute(
            f"INSERT INTO _pc_changes SELECT :source, :target, :name, * FROM (VALUES {listed}) AS spans",
            route._asdict(),
        )


def pending(db: Database, route: Route) -> list[OriginSpan]:
    found = db.rows(f"SELECT first_row, last_row FROM _pc_changes WHERE {OF_ROUTE}", route._asdict())
    return merged(OriginSpan(*row) for row in found)


def take_pending(db: Database, route: Route) -> list[OriginSpan]:
    spans = pending(db, route)
    db.execute(f"DELETE FROM _pc_changes WHERE {OF_ROUTE}", route._asdict())
    return spans


def span_of_request(number: int) -> OriginSpan:
    return OriginSpan(number * PLACES_PER_REQUEST + 1, (number + 1) * PLACES_PER_REQUEST - 1)


def spans_of(db: Database, query: str, values: Values = NO_VALUES) -> list[OriginSpan]:
    """Of the origins that a query gives."""
    runs = (
        f"SELECT {ORIGIN}, {ORIGIN} - dense_rank() OVER (ORDER BY {ORIGIN}) AS run "
        f"FROM ({query}) AS origins WHERE {ORIGIN} IS NOT NULL"
    )
    found = db.rows(f"SELECT min({ORIGIN}), max({ORIGIN}) FROM ({runs}) AS runs GROUP BY run", values)
    return sorted(OriginSpan(*row) for row in found)


def spans_at(places: Iterable[int]) -> list[OriginSpan]:
    found = set(places)
    firsts, lasts = (sorted(each for each in found if each + step not in found) for step in (-1, 1))
    return list(map(OriginSpan, firsts, lasts))


def merged(spans: Iterable[OriginSpan]) -> list[OriginSpan]:
    result: list[OriginSpan] = []
    for span in sorted(spans):
        if result and span.first <= result[-1].last + 1:
            result[-1] = OriginSpan(result[-1].first, max(result[-1].last, span.last))
        else:
            result.append(span)
    return result


def conditions(spans: Iterable[OriginSpan], column: str = ORIGIN) -> Iterator[str]:
    """SQL conditions that together pick these origins, each of which an index can serve."""
    singles: list[int] = []
    for first, last in spans:
        if last - first < _SHORT_SPAN:
            singles += range(first, last + 1)
        else:
            yield f"{column} BETWEEN {first} AND {last}"
    for start in range(0, len(singles), _LISTED):
        yield f"{column} IN {number_list(singles[start : start + _LISTED])}"


def place_conditions(spans: Iterable[OriginSpan]) -> Iterator[str]:
    """The same for a staging table, whose rows are their own origins. The spans must be in order."""
    for request, group in groupby(spans, lambda span: span.first // PLACES_PER_REQUEST):
        rows = (OriginSpan(first % PLACES_PER_REQUEST, last % PLACES_PER_REQUEST) for first, last in group)
        for condition in conditions(rows, ROW):
            yield f"{REQUEST} = {request} AND {condition}"


def delete_places(db: Database, staging: Table, spans: Iterable[OriginSpan]) -> int:
    return sum(db.execute(f"DELETE FROM {staging.sql} WHERE {each}") for each in place_conditions(spans))
