"""`delete_requests`: clearing old requests out of a table."""

from __future__ import annotations

import time
from collections.abc import Sequence
from fnmatch import fnmatchcase
from typing import Any

import msgspec

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.db.registry import connect
from pcli.warehouse.db.tables import key_of
from pcli.warehouse.ledger import backlog, delta_forms, past, versions
from pcli.warehouse.ledger.error_stack import forget, stack_of
from pcli.warehouse.ledger.feeds import feeds_of, stale_keys
from pcli.warehouse.ledger.recipes import layouts_of
from pcli.warehouse.ledger.requests import LANDED, find_requests, lock_tables, set_status
from pcli.warehouse.ledger.shadow import Shadow
from pcli.warehouse.progress import say, ticking
from pcli.warehouse.specs import ORIGIN, PLACES_PER_REQUEST, REQUEST, Caller, Delta
from pcli.warehouse.sqltext import number_list


def run(caller: dict[str, Any], table: str, older_than: float, deltas: list[Any]) -> dict[str, int]:
    with connect(msgspec.convert(caller, Caller).url) as db:
        return expire(db, table, time.time() - older_than, msgspec.convert(deltas, list[Delta]))


def expire(db: Database, name: str, before: float, deltas: Sequence[Delta]) -> dict[str, int]:
    """Their deliveries stay current: the files count as loaded, and what transfers made of them stays."""
    lock = lock_tables(db, [db.table(name).id], downstream=True)
    with lock, db.transaction(), ticking(lambda: f"deleting from {name}"):
        table = db.table(name)
        if not table.column(REQUEST):
            state = "has no requests" if table.columns else "is not there"
            raise StepError(f"the table {table} {state}.", hint="Name the target of an infopackage or dtp.")
        if key_of(db, table):
            raise StepError(f"{table} is a keyed table: its old requests hold rows that are still current.")
        age = {"target": table.id, "before": before}
        old = find_requests(db, "target = :target AND coalesce(ended, started) <= :before", age)
        due = {request.number for request in old if request.status == "success"}
        spared = {number for delta in deltas for number in _unmoved(db, table, delta, due)}
        rows = clear(db, table, sorted(due - spared))
        unread = {each for route in versions.readers(db, table) for each in past.unmoved_snapshots(db, route)}
        delta_forms.forget(db, {each.number for each in old if each.status == "replaced"} - unread)
        if (stack := stack_of(db, str(table))).column(REQUEST):
            forget(db, stack, (request.number for request in old if request.number not in spared))
    kept = f"; spared {len(spared):,} that a delta has yet to move or redo" if spared else ""
    say(f"deleted {plural(len(due - spared), 'request')} with {plural(rows, 'row')} from {table}{kept}")
    return {"requests": len(due - spared), "rows": rows, "spared": len(spared)}


def clear(db: Database, table: Table, numbers: Sequence[int]) -> int:
    """Gives the number of rows deleted."""
    routes = backlog.followers(db, table.id) if numbers else []
    # A shadow with changes to come may hold rows that are no longer current.
    behind = {route.target for route in routes if backlog.pending(db, route)}
    for name in sorted({route.target for route in routes}):
        if (key := key_of(db, target := db.table(name))) and not versions.is_versioned(db, target):
            shadow = Shadow(db, target, key, layouts_of(db, name))
            if name not in behind:
                shadow.thin(table.id, numbers)
            shadow.copy_before_clearing(numbers)
    delta_forms.before_clearing(db, table, numbers)
    set_status(db, numbers, "expired", "`delete_requests` has removed its rows.")
    return db.execute(f"DELETE FROM {table.sql} WHERE {REQUEST} IN {number_list(numbers)}")


def _unmoved(db: Database, table: Table, delta: Delta, due: set[int]) -> set[int]:
    source, wanted_target = (_id_of(db, name) for name in (delta.source, delta.target))
    if not _matches(table.id, source):
        return set()
    if delta.rebuild and any(
        _matches(feed.target, wanted_target) and stale_keys(db, feed, delta.rebuild.definition, ["any"])
        for feed in feeds_of(db, delta.rebuild, "dtp")
    ):
        return due
    moves = db.rows(
        f"SELECT target, name, moved FROM _pc_requests LEFT JOIN _pc_moves ON request = number "
        f"WHERE kind = 'dtp' AND source = :source AND {LANDED}",
        {"source": table.id},
    )
    by_transfer: dict[tuple[str, str], set[int]] = {}
    for target, name, moved in moves:
        if _matches(target, wanted_target) and _matches(name, delta.name):
            by_transfer.setdefault((target, name), set()).add(moved)
    if table.column(ORIGIN) and any(
        backlog.pending(db, backlog.Route(table.id, *each)) for each in by_transfer
    ):
        return due  # the delta may have to read rows of any request again
    for transfer, moved in by_transfer.items():  # a retry may have added rows since they were moved
        moved -= {
            span.first // PLACES_PER_REQUEST
            for span in backlog.pending(db, backlog.Route(table.id, *transfer))
        }
    return due - set.intersection(*by_transfer.values()) if by_transfer else due


def _id_of(db: Database, name: str) -> str:
    """The bookkeeping leaves out a default schema, which a step may spell out."""
    try:
        return db.table(name).id
    except StepError:  # a pattern for a schema, or one that is yet to be made
        return name


def _matches(name: str, pattern: str) -> bool:
    only_stars = pattern.lower().replace("[", "[[]").replace("?", "[?]")
    return fnmatchcase(name.lower(), only_stars)
