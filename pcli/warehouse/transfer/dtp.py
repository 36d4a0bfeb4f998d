"""The DTP: moving rows from table to table, inside the database."""

from __future__ import annotations

from typing import Any

import msgspec

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.db.registry import connect
from pcli.warehouse.db.tables import has_rows
from pcli.warehouse.ledger import backlog, past, recipes, versions
from pcli.warehouse.ledger.backlog import Route
from pcli.warehouse.ledger.error_stack import mended_rows
from pcli.warehouse.ledger.feeds import Feed, check_mark, feeds_of, feeds_to_redo, open_feed, stale_keys
from pcli.warehouse.ledger.holds import hold_back
from pcli.warehouse.ledger.renames import follow_rename
from pcli.warehouse.ledger.requests import LANDED, find_requests, lock_tables, numbered, set_status
from pcli.warehouse.ledger.revision import Revision
from pcli.warehouse.ledger.running import RunningRequest, landed_before, outputs_of, start_request
from pcli.warehouse.ledger.shadow import drop_shadow, shadow_of
from pcli.warehouse.ledger.take_back import (
    cleared_source,
    close_requests,
    lost_mends,
    redo_untraced,
    take_back_transfers,
)
from pcli.warehouse.ledger.transfer_sql import existing_source
from pcli.warehouse.progress import say
from pcli.warehouse.specs import ORIGIN, REQUEST, ROW, Caller, Transfer
from pcli.warehouse.sqltext import parameter_names
from pcli.warehouse.transfer.checks import check_delta, refuse_lost_columns, refuse_stale
from pcli.warehouse.transfer.past_rows import add_past_rows
from pcli.warehouse.transfer.transfer_redo import needs_reshaping, note_reads_all, redo


def run(caller: dict[str, Any], spec: dict[str, Any]) -> dict[str, int]:
    who = msgspec.convert(caller, Caller)
    with connect(who.url) as db:
        return transfer(db, who, msgspec.convert(spec, Transfer))


def transfer(db: Database, caller: Caller, spec: Transfer) -> dict[str, int]:
    source_id, target_id = db.table(spec.source).id, db.table(spec.target).id
    if source_id == target_id:
        raise StepError(f"{spec.source} is both the source and the target.")
    with lock_tables(db, [target_id], [source_id], downstream=True):
        if landed := landed_before(db, caller):
            return landed
        target = db.table(spec.target)
        follow_rename(db, target)
        feed, more = open_feed(db, caller, spec), dict[str, int]()
        with start_request(db, caller, feed, source_id, target, spec.max_errors) as request:
            source = existing_source(db, spec.source)
            if spec.mode == "delta":
                check_mark(db, caller, feed, parameter_names(spec.where or ""))
                request.note = check_delta(db, spec, source)
            refuse_lost_columns(db, spec, source)
            if not target.columns:
                _forget_dropped(db, target)
            if stale := _to_redo(db, caller, spec, feed):
                request.activity = f"making the rows of {target} again"
                more["rebuilt"] = redo(db, caller, spec, stale)
            _move(db, caller, spec, feed, source, request)
        return outputs_of(db, caller, request) | more


def _to_redo(db: Database, caller: Caller, spec: Transfer, feed: Feed) -> list[Feed]:
    """A full transfer replaces its rows anyway, but a new key or type needs the room of all its feeds."""
    if spec.mode == "delta" or spec.history:
        return feeds_to_redo(db, caller, feed)
    own = {each.number: each for each in (*feeds_of(db, caller.identity, "dtp", feed.target), feed)}
    is_changed = stale_keys(db, feed, caller.identity.definition, ["any"])
    return list(own.values()) if is_changed and needs_reshaping(db, caller, spec, feed.target) else []


def _move(
    db: Database, caller: Caller, spec: Transfer, feed: Feed, source: Table, request: RunningRequest
) -> None:
    route, revision = Route(source.id, feed.target, feed.name), Revision(db, db.table(spec.target))
    replaced = past.unmoved_snapshots(db, route) if spec.takes_past else []
    later = hold_back(db, caller, spec, source, [*replaced, *backlog.unmoved(db, route)])
    plan = revision.plan(spec, recipes.used_values(spec, caller), source)
    changed = backlog.take_pending(db, route)
    request.activity = f"deleting the old rows of {revision.table}"
    if spec.mode == "full":
        _clear_for_full(db, feed, source, revision, request)
        note_reads_all(db, caller, spec, source, revision.table, request.number)
    else:
        revision.drop_origins(route, changed)
    moved = [number for number in (*backlog.unmoved(db, route), *replaced) if number not in later]
    if spec.mode == "delta" and changed:  # such as a row that a key has returned to
        for part in revision.moved_at(route, plan, changed):
            revision.copy(route, part, request)
            db.execute(f"INSERT INTO _pc_rereads VALUES ({request.number}) ON CONFLICT DO NOTHING")
    if spec.takes_past:
        add_past_rows(db, route, revision, plan, request, moved, changed)
    are_all_new = not request.read and not source.column(ORIGIN) and source.column(ROW)
    # A first transfer reads the whole source, which is quicker without the index. `+ 0` sees to that.
    column = f"{REQUEST} + 0" if backlog.requests_of(db, route) == [request.number] else REQUEST
    is_delta = spec.mode == "delta"
    for part in recipes.of_requests(db, route, plan, moved, request.number, column) if is_delta else [plan]:
        revision.copy(route, part, request)
    backlog.note_moved(db, request.number, moved)
    recipes.keep(db, request.number, spec, plan, caller)
    request.activity = f"updating {revision.table}"
    loads = (
        [each.number for each in numbered(db, moved) if each.rows_written] if is_delta and are_all_new else []
    )
    revision.finish(f"{REQUEST} = {request.number}", roots=[(request.number, each) for each in loads])
    request.written, request.note = revision.shown, f"{revision.summary} {request.note}".strip()
    request.activity = f"looking at the rows of {source} that `where` leaves out"
    refuse_stale(db, spec, plan, revision.table, backlog.requests_of(db, route))


def _forget_dropped(db: Database, target: Table) -> None:
    """Someone has dropped the target, so the transfers into it start over, as far as their sources reach."""
    if versions.has_past(db, target):
        raise StepError(
            f"the history table {target} was dropped, and its source cannot give the earlier versions again.",
            hint=f"`pc table rebuild {target}` brings it back whole. "
            f"To give its past up, drop {shadow_of(db, target.id)} too.",
            sendable=True,
        )
    cause, values = f"the table {target} was dropped.", {"target": target.id}
    landed = f"kind = 'dtp' AND target = :target AND {LANDED}"
    # What further transfers have made of these is the last copy.
    is_past_refilling = (
        "number IN (SELECT moved FROM _pc_moves) AND number IN (SELECT request FROM _pc_moves "
        "JOIN _pc_requests ON number = moved WHERE status = 'expired' AND rows_written > 0)"
    )
    if kept := find_requests(db, f"{landed} AND {is_past_refilling}", values):
        set_status(db, [each.number for each in kept], "expired", cause)
        say(
            f"{target} was dropped, and {plural(len(kept), 'request')} cannot be moved again after "
            "`delete_requests`; what further transfers made of those rows stays"
        )
    lost = find_requests(db, f"{landed} AND NOT ({is_past_refilling})", values)
    for effect in take_back_transfers(db, target, lost, cause)[1:]:
        say(str(effect))
    drop_shadow(db, target.id)


def _clear_for_full(
    db: Database, feed: Feed, source: Table, revision: Revision, request: RunningRequest
) -> None:
    landed = find_requests(db, f"feed = {feed.number} AND {LANDED}")
    earlier = [each.number for each in landed]
    erasing = f"so `mode: full` would erase the history in {feed.target}."
    if not has_rows(db, source):
        raise StepError(f"{source} is empty, {erasing}", hint="Load it first, or use `mode: delta`.")
    if cut := cleared_source(db, [each.number for each in landed if each.source == source.id]):
        raise StepError(
            f"`delete_requests` has removed request {cut.number} from {source}, {erasing}",
            hint=f"Use `mode: delta`; or give those rows up by dropping {feed.target}.",
        )
    if revision.is_versioned:  # the earlier runs are its past
        return
    if mended := mended_rows(db, earlier):
        say(lost_mends(mended))
    cause = f"request {request.number} took its place."
    redo_untraced(db, earlier, cause)
    for route in {Route(source.id, feed.target, feed.name), *map(Route.of, landed)}:
        backlog.take_pending(db, route)
        revision.drop_requests(
            route, [each for each in backlog.requests_of(db, route) if each != request.number]
        )
    close_requests(db, earlier, "replaced", cause)
