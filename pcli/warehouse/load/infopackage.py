"""The InfoPackage: what has arrived from a source lands in a staging table, as one request."""

from __future__ import annotations

import gc
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import msgspec

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.system.file_servers.fetching import fetching
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.db.registry import connect, turns_in_order
from pcli.warehouse.ledger import deliveries, delta_records, past, versions
from pcli.warehouse.ledger.dropped import refuse_dropped
from pcli.warehouse.ledger.feeds import Feed, feeds_to_redo, open_feed
from pcli.warehouse.ledger.holds import held_loads
from pcli.warehouse.ledger.renames import follow_rename
from pcli.warehouse.ledger.requests import lock_tables
from pcli.warehouse.ledger.running import RunningRequest, landed_before, outputs_of, start_request
from pcli.warehouse.ledger.take_back import replace_deliveries
from pcli.warehouse.load import inbox
from pcli.warehouse.load.columns import tell_new_columns
from pcli.warehouse.load.delta import Delta
from pcli.warehouse.load.load_redo import catch_up, check_redo, is_rewritten
from pcli.warehouse.load.partitions import Arrival, Partitions, empty_error
from pcli.warehouse.load.source_files import SourceFiles
from pcli.warehouse.load.sources import Fetched, Files, Loader, Query
from pcli.warehouse.specs import Caller, Load

_ALLOCATIONS_PER_COLLECTION = 100_000  # a batch makes many lists and no cycles


def run(
    caller: dict[str, Any], spec: dict[str, Any], source_url: str | None, unkeyed: Sequence[str] = ()
) -> dict[str, int]:
    gc.set_threshold(_ALLOCATIONS_PER_COLLECTION)
    who, load = msgspec.convert(caller, Caller), msgspec.convert(spec, Load)
    queried = source_url if source_url and not load.file else who.url
    with turns_in_order(who.url, queried), connect(who.url) as db:
        if source_url and load.file:
            return _load(db, who, load, partial(SourceFiles, url=source_url), source_url)
        return (
            load_files(db, who, load) if load.file else load_query(db, who, load, source_url or "", unkeyed)
        )


def load_files(db: Database, caller: Caller, spec: Load) -> dict[str, int]:
    with fetching(caller.file_connections):
        if spec.settle:  # first without the lock, so that others need not wait too
            inbox.settled_files(spec.file or "", spec.settle)
        return _load(db, caller, spec, Files)


def load_query(
    db: Database, caller: Caller, spec: Load, source_url: str, unkeyed: Sequence[str] = ()
) -> dict[str, int]:
    if spec.delta_by:
        return _load(db, caller, spec, partial(Delta, url=source_url, unkeyed=unkeyed))
    return _load(db, caller, spec, partial(Fetched if spec.is_fetched else Query, url=source_url))


def _load(
    db: Database,
    caller: Caller,
    spec: Load,
    open_source: Callable[[Database, Caller, Feed, Load], Loader],
    source_url: str | None = None,
) -> dict[str, int]:
    may_replace = spec.snapshot or spec.replaces or spec.delta_by or spec.changed == "replace"
    downstream = bool(may_replace) or caller.identity.decision == "rebuild"
    with lock_tables(db, [db.table(spec.target).id], downstream=downstream):
        outputs = landed_before(db, caller) or _load_new(db, caller, spec, open_source, source_url)
        if spec.file and spec.changed == "add" and caller.identity.decision == "rebuild":
            stale = feeds_to_redo(db, caller, open_feed(db, caller, spec))  # after a rewritten file
            with db.transaction():
                catch_up(db, caller, spec, stale, source_url)
        if spec.deletes and (read := delta_records.read_by(db, outputs["request"])):
            outputs["deleted"] = read.deleted or 0
        return outputs


def _load_new(
    db: Database,
    caller: Caller,
    spec: Load,
    open_source: Callable[[Database, Caller, Feed, Load], Loader],
    source_url: str | None,
) -> dict[str, int]:
    target = db.table(spec.target)
    follow_rename(db, target)
    feed = open_feed(db, caller, spec)
    source = open_source(db, caller, feed, spec)
    begin = partial(start_request, db, caller, feed, target=target, max_errors=spec.max_errors)
    try:
        arrived = source.arrived()
    except StepError:
        with begin(source=source.name), source:  # a refusal is a failed request too
            raise
    with begin(source=source.name) as request, source:
        request.activity = f"waiting for {source.name}"
        for index, delivery in enumerate(arrived):
            delivery.join(request.number, index)
        arrivals = Partitions(db, caller, feed, spec, source.has_rows).take(arrived)
        for arrival in arrivals:
            _make_way(db, caller, target, spec, arrival)
        stale = [] if spec.delta_by else feeds_to_redo(db, caller, feed)
        lands_first = is_rewritten(db, spec, stale, arrived)
        refuse_dropped(
            db,
            db.table(spec.target) if spec.delta_by else target,
            made_again=() if lands_first else catch_up(db, caller, spec, stale, source_url),
        )
        _land(db, source, arrivals, request)
        if lands_first:
            check_redo(db, caller, spec, stale)
        if not (caller.is_trial or request.has_too_many_errors):
            tell_new_columns(db, feed, spec, request.columns)
    return outputs_of(db, caller, request)


def _make_way(db: Database, caller: Caller, target: Table, spec: Load, arrival: Arrival) -> None:
    new, old = arrival
    if caller.feeds_history:
        # One that is held may be good, so only another of its own day corrects it.
        held, day = held_loads(db, caller, spec, [each.request for each in old]), new.day or caller.run_date
        kept = (each for each in old if each.request not in held or past.stamp_of(db, each).day < day)
        past.keep_snapshots(db, target, kept, versions.readers(db, target))
    replace_deliveries(db, target, old, new)
    # A file of another name stays known, or it would load again for as long as it lies in the inbox.
    if old and (spec.snapshot or spec.replaces):
        files = (each for each in old if each.kind == "file" and each.name != new.name)
        deliveries.set_status(db, files, "outdated", new.request)


def _land(db: Database, source: Loader, arrivals: Sequence[Arrival], request: RunningRequest) -> None:
    source.prepare()
    positions, known = request.positions(), 0
    for delivery, replaced in arrivals:
        erased = request.erased
        if delivery.status == "live":
            known += source.land(delivery, request, positions)
        elif delivery.is_past:  # only a history gets its rows
            source.land(delivery, request, positions)
            past.set_aside(db, delivery)
            known, request.written = known + delivery.rows_written, request.written - delivery.rows_written
        is_empty = not delivery.rows_written and request.erased == erased
        if is_empty and (with_rows := [each for each in replaced if each.rows_written]):
            request.check_errors()
            raise empty_error(delivery, with_rows[-1])  # as when its only row is a total
        deliveries.record(db, delivery)
    request.read -= known
    if request.erased:
        request.note = f"Left out {plural(request.erased, 'erased row')}."
