"""Rows that a later load has replaced before a history could move them. They are versions all the same."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from pcli.core.values import plural
from pcli.system.warnings import warn
from pcli.warehouse.db.base import Database
from pcli.warehouse.ledger import backlog, deliveries, past, recipes
from pcli.warehouse.ledger.backlog import OriginSpan, Route
from pcli.warehouse.ledger.past import PAST_ROWS
from pcli.warehouse.ledger.revision import Revision
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.ledger.shadow import shadow_of
from pcli.warehouse.ledger.transfer_sql import TransferSql
from pcli.warehouse.specs import ORIGIN, PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list


def add_past_rows(
    db: Database,
    route: Route,
    revision: Revision,
    plan: TransferSql,
    request: RunningRequest,
    loads: Collection[int],
    changed: Sequence[OriginSpan] = (),
    rows_before: int = 0,
) -> None:
    """Those of these loads, and those of the `changed` origins that a take-back has taken out."""
    moved = past.moved_by(db, route, {span.first // PLACES_PER_REQUEST for span in changed})
    again = (span for span in changed if span.first // PLACES_PER_REQUEST in moved)
    if past.gather_rows(db, plan.source, backlog.merged([*map(backlog.span_of_request, loads), *again])):
        place = f"{PAST_ROWS}.{REQUEST} * {PLACES_PER_REQUEST} + {PAST_ROWS}.{ROW}"
        db.execute(
            f"DELETE FROM {PAST_ROWS} WHERE {REQUEST} IN {number_list(moved)} "
            f"AND EXISTS (SELECT 1 FROM {shadow_of(db, route.target).sql} "
            f"WHERE {ORIGIN} = {place} AND {REQUEST} + 0 IN {number_list(backlog.requests_of(db, route))})"
        )
        plan = replace(plan, stand_in=PAST_ROWS)
        _leave_out_bad(db, plan.picking(f"{REQUEST} IN {number_list(loads)}"), request.max_errors)
        for part in recipes.of_requests(db, route, plan, {*loads, *moved}, request.number):
            added = revision.add(route, part, request.number, rows_before + request.written)
            request.read += added
            request.written += added
    db.execute(f"DROP TABLE {PAST_ROWS}")


def _leave_out_bad(db: Database, plan: TransferSql, max_errors: int) -> None:
    """Nobody could mend such a row, so it is not rejected.

    A snapshot that would have failed the step does not count at all, or it would close its keys.
    """
    counts = f"SELECT {REQUEST}, count(*) FROM ({plan.rejects()}) AS failed GROUP BY {REQUEST}"
    for load, count in db.rows(counts, plan.values):
        if count > max_errors and any(each.series for each in deliveries.of_request(db, load)):
            count = db.execute(f"DELETE FROM {PAST_ROWS} WHERE {REQUEST} = {load}")
        rows = plural(count, "replaced row")
        warn(f"the history leaves out {rows} of request {load}, since not all pass its checks", sendable=True)
