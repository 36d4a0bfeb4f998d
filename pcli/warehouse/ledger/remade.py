"""Rows that were made again under a later request, and the request of the same table that first had them.

A transfer gives such a row the run date and params with which it moved that first request.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence

from pcli.warehouse.db.base import BATCH_ROWS, Database, Table
from pcli.warehouse.db.tables import ensure_index
from pcli.warehouse.ledger.backlog import OriginSpan
from pcli.warehouse.specs import PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list


def note(db: Database, table: Table, request: int, spans: Sequence[Sequence[int]]) -> None:
    """Each span has its lowest and highest `_row`, and the first request."""
    for start in range(0, len(spans), BATCH_ROWS):
        rows = (
            f"({request}, {low}, {high}, {first})" for low, high, first in spans[start : start + BATCH_ROWS]
        )
        db.execute(f"INSERT INTO _pc_remade VALUES {', '.join(rows)}")
    if spans:
        ensure_index(db, table, [REQUEST, ROW])


def first_spans(db: Database, request: int, forms: Iterable[tuple[int, tuple[int, int]]]) -> list[list[int]]:
    """For `note`. `forms` pairs each new `_row` with the request and `_row` of the row that it replaces."""
    by_request, firsts = defaultdict(list), dict[int, int]()
    for row, (earlier, old_row) in forms:
        by_request[earlier].append((old_row, row))
    for earlier, pairs in by_request.items():
        known = db.rows(
            f"SELECT low, high, first_request FROM _pc_remade WHERE request = {earlier} "
            f"AND high >= {min(pairs)[0]} AND low <= {max(pairs)[0]} ORDER BY low"
        )
        lows = [low for low, _, _ in known]
        for old_row, row in pairs:
            at = bisect_right(lows, old_row)
            firsts[row] = known[at - 1][2] if at and old_row <= known[at - 1][1] else earlier
    spans: list[list[int]] = []
    for row, first in sorted(firsts.items()):
        if spans and spans[-1][1] == row - 1 and spans[-1][2] == first:
            spans[-1][1] = row
        else:
            spans.append([row, row, first])
    return [each for each in spans if each[2] != request]


def forget(db: Database, requests: Iterable[int]) -> None:
    db.execute(f"DELETE FROM _pc_remade WHERE request IN {number_list(requests)}")


def first_requests(db: Database, requests: Iterable[int]) -> dict[int, list[int]]:
    """For those of the requests that have rows of others."""
    found = defaultdict(list)
    for request, first in db.rows(
        f"SELECT DISTINCT request, first_request FROM _pc_remade WHERE request IN {number_list(requests)} "
        "ORDER BY 1, 2"
    ):
        found[request].append(first)
    return dict(found)


def places(db: Database, request: int, first: int) -> list[OriginSpan]:
    """Of the request's rows that `first` had, which may be the request itself."""
    own = f"FROM _pc_remade WHERE request = {request}"
    query = f"SELECT low, high {own} AND first_request = {first}"
    if first == request:
        query = (
            "SELECT * FROM (SELECT coalesce(lag(high) OVER (ORDER BY low), 0) + 1 AS low, low - 1 AS high "
            f"{own}) AS gaps WHERE low <= high UNION ALL SELECT max(high) + 1, {PLACES_PER_REQUEST - 1} {own}"
        )
    before = request * PLACES_PER_REQUEST
    return sorted(OriginSpan(before + low, before + high) for low, high in db.rows(query))
