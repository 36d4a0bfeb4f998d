"""The source of a `delta_by` load, making its rows again, and moving its mark back by hand."""

from __future__ import annotations

import io
from collections.abc import Collection, Iterator, Sequence
from contextlib import redirect_stdout
from pathlib import Path

import msgspec
from msgspec.structs import replace

from pcli.core.values import plural
from pcli.errors import PcError, StepError
from pcli.warehouse.db.base import Database, Row
from pcli.warehouse.db.registry import connect, open_query
from pcli.warehouse.db.tables import index_requests
from pcli.warehouse.formats.fields import typed_row
from pcli.warehouse.ledger import backlog, deliveries, delta_forms, delta_records, remade, versions
from pcli.warehouse.ledger.definitions import values_used
from pcli.warehouse.ledger.deliveries import Delivery
from pcli.warehouse.ledger.delta_scale import scale_like
from pcli.warehouse.ledger.feeds import Feed, RunValues, as_of, check_mark, feeds_to_redo, mark_redone
from pcli.warehouse.ledger.requests import LANDED, Request, find_requests, lock_tables, rolled_back
from pcli.warehouse.ledger.running import RunningRequest, empty_request, refilling
from pcli.warehouse.load.columns import check_types
from pcli.warehouse.load.delta_edits import earlier_queries
from pcli.warehouse.load.delta_landing import Landing
from pcli.warehouse.load.delta_reading import DeltaRead, reads_one_day
from pcli.warehouse.load.fetching import FetchedQuery
from pcli.warehouse.load.old_rows import restore_mended
from pcli.warehouse.load.sources import Query
from pcli.warehouse.progress import say
from pcli.warehouse.specs import Caller, Load
from pcli.warehouse.sqltext import quote


class Delta(Query):
    def __init__(
        self, db: Database, caller: Caller, feed: Feed, spec: Load, url: str, unkeyed: Sequence[str] = ()
    ) -> None:
        """`unkeyed` are the tables that would count both forms of a changed row."""
        super().__init__(db, caller, feed, spec, url)
        self._unkeyed = unkeyed

    def arrived(self) -> list[Delivery]:
        """Old rows are made again first, since the request that is to come must have the higher number."""
        db, caller, feed = self._db, self._caller, self._feed
        check_mark(db, caller, feed, self._used)
        delta_records.note_query(db, self._spec.asked, [feed.number])
        if stale := feeds_to_redo(db, caller, feed) or [feed] * _is_outdated(db, feed):
            with db.transaction():
                redo(db, caller, self._spec, stale, self._url)
        if self._spec.is_fetched:
            self._since = _beginning(db, feed, self._spec)
            _ = self._query  # now, so that no transaction stays open for a slow source
        return [self.delivery(0)]

    def delivery(self, request: int) -> Delivery:
        name = delta_records.query_name(self._spec.asked)
        return deliveries.new(self._caller, self._db.table(self._spec.target), request, "delta", name)

    def land(
        self, delivery: Delivery, request: RunningRequest, positions: Iterator[int], *, is_redo: bool = False
    ) -> int:
        def append(rows: Iterator[list[Row]]) -> None:
            target, names, batches = self._content(rows, request)
            self._db.append(target, names, request.number, batches, positions)

        delta = DeltaRead(self._db, self._query, self._spec, request.number, self._since, is_redo=is_redo)
        Landing(self._caller, self._url, delta, request, self._unkeyed).run(append, self._fields)
        if isinstance(self._query, FetchedQuery):
            request.columns = {self.name: self._query.keys} if self._query.keys else {}
        if is_redo and delta.run_stamps:
            self._restamp(request.number, delta.run_stamps)
        delivery.note_rows(0, request.written, request.rejected + request.erased)
        delivery.stamp = self._stamp
        return 0

    def _restamp(self, request: int, stamps: Collection[str]) -> None:
        """Columns like `:run_date as loaded_on` get the values of the run that first loaded each row."""
        db, target = self._db, self._db.table(self._spec.target)
        kinds = {name: column.kind or "text" for name in stamps if (column := target.column(name))}
        sets = ", ".join(f"{quote(name)} = :value{at}" for at, name in enumerate(target.spelled(kinds)))
        for first in remade.first_requests(db, [request]).get(request, ()) if kinds else ():
            then = as_of(db, self._caller, first)
            with open_query(self._url, self._spec.query or "", then.bound, db, then.url) as query:
                cells = query.first(", ".join(map(query.quote, kinds)), "")
            if cells:
                values = {
                    f"value{at}": each
                    for at, each in enumerate(typed_row(self._fields(kinds, target), cells))
                }
                for rows in backlog.place_conditions(remade.places(db, request, first)):
                    db.execute(f"UPDATE {target.sql} SET {sets} WHERE {rows}", values)


def redo(db: Database, caller: Caller, spec: Load, feeds: Sequence[Feed], url: str) -> None:
    """In the caller's transaction: a new request for each feed reads all up to its mark again.

    A row that the source no longer has stays, and so does one that a retry has mended.
    One that today's query leaves out goes.
    """
    if caller.is_trial:
        raise StepError(
            f"a trial cannot make the rows of {spec.target} again.", hint="Run the chain itself first."
        )
    if obstacle := redo_obstacle(db, caller, spec, feeds):
        raise StepError(f"the rows of {spec.target} cannot be made again: {obstacle}")
    versions.refuse_redo(db, caller, feeds)
    was_dropped = not db.table(spec.target).columns
    for feed in feeds:
        earlier = _requests(db, feed)
        # Only a feed's own run knows the URL of a source that depends on a param.
        if not earlier or (caller.identity.source_varies and feed.source != (spec.source or "").lower()):
            continue
        last = earlier[-1].number
        kept = msgspec.json.decode(
            db.value(f"SELECT params FROM _pc_requests WHERE number = {last}"), type=RunValues
        )
        then = replace(as_of(db, caller, last), run=caller.run, defaulted=tuple(kept.defaulted))
        number = empty_request(db, then, feed, feed.source)
        # So that a gate holds these rows with those of the step.
        db.execute(
            f"UPDATE _pc_requests SET instance = :id WHERE number = {number}",
            {"id": f"{caller.instance}/{number}"},
        )
        allowed = spec.max_errors + sum(each.rows_rejected for each in earlier)
        source = Delta(db, then, feed, spec, url)
        with source, refilling(db, number, db.table(spec.target), allowed) as request:
            source.land(delivery := source.delivery(number), request, request.positions(), is_redo=True)
        if was_dropped:
            restore_mended(
                db, db.table(spec.target), (each.number for each in earlier if each.status == "success")
            )
        # Its rows are no newer than they were.
        delivery.rank = next((each.rank for each in deliveries.of_request(db, last)), None)
        deliveries.record(db, delivery)
        index_requests(db, db.table(spec.target))
        mark_redone(db, caller, [feed])
        say(f"request {number} has made {plural(request.written, 'row')} of {spec.target} again")


def redo_obstacle(db: Database, caller: Caller, spec: Load, feeds: Sequence[Feed]) -> str | None:
    try:
        check_types(db.table(spec.target), spec.kinds)
    except StepError as error:
        return error.message
    for feed in feeds:
        loads = [each for each in _requests(db, feed) if each.rows_read]
        if not loads:
            continue
        is_daily = "run_date" in values_used(spec, ()) if spec.path else reads_one_day(spec.query or "")
        if is_daily and len({each.run_date for each in loads}) > 1:
            return "its query has read one day at a time."
        _, mark = delta_records.last_mark(db, loads[-1].number) or (0, delta_records.DeltaMark(""))
        is_same_column = mark.column.lower() == (spec.delta_by or "").lower()
        unknown = [
            each
            for each in loads
            if not is_same_column or (mark.floor is not None and each.number <= mark.since)
        ]
        if unknown and not (spec.key or (is_same_column and mark.is_unique)):
            return f"without `key`, pc cannot tell which rows request {unknown[-1].number} has loaded."
        if cleared := [
            each
            for each in unknown
            if each.status == "expired"
            and not delta_forms.has_keys(db, db.table(spec.target).spelled(spec.key), each.number)
        ]:
            return f"`delete_requests` has cleared request {cleared[-1].number}, whose keys are not known."
    return None


def rehearse(db: Database, caller: Caller, spec: Load, feeds: Sequence[Feed], url: str) -> None:
    """Raises what `redo` would, where only the source's rows can tell that. It changes nothing."""
    for feed in feeds:
        numbers = [each.number for each in _requests(db, feed)]
        if numbers and (not spec.key or earlier_queries(db, as_of(db, caller, numbers[-1]), spec, numbers)):
            with (
                lock_tables(db, [feed.target], downstream=True),
                rolled_back(db),
                redirect_stdout(io.StringIO()),
            ):
                redo(db, caller, replace(spec, target=feed.target), [feed], url)


def _requests(db: Database, feed: Feed) -> list[Request]:
    return find_requests(db, f"feed = {feed.number} AND {LANDED}")


def _beginning(db: Database, feed: Feed, spec: Load) -> str | None:
    """The mark less `lookback`, as the source would write it. None is the very beginning."""
    last = find_requests(db, f"feed = {feed.number} AND {LANDED}", last=1)
    marked = delta_records.last_mark(db, last[0].number) if last else None
    if not marked or (mark := marked[1]).value is None or not spec.asks_from_mark or spec.deletes:
        return None
    scale = scale_like(mark.column, like := mark.like or mark.value, spec.timezone)
    start, read = (
        scale.back(scale.point(mark.value), spec.lookback),
        delta_records.last_read(db, last[0].number),
    )
    if read and read[1].reread_from:
        start = min(start, scale.point(read[1].reread_from))
    return scale.written(start, like)


def _is_outdated(db: Database, feed: Feed) -> bool:
    """Whether the request that made its rows again has been taken back."""
    last = find_requests(db, f"feed = {feed.number} AND {LANDED}", last=1)
    marked = last and delta_records.last_mark(db, last[0].number)
    return bool(marked and marked[1].is_outdated)


def reread(url: str, root: Path, request: Request, start: str) -> str:
    """For the delta that `request` belongs to. Gives the name of its column."""
    with connect(url, root, "write") as db, lock_tables(db, [request.target]), db.transaction():
        marked = delta_records.last_mark(db, request.number)
        if not marked:
            raise PcError(
                f"request {request.number} belongs to no `delta_by` load that has rows.",
                hint="`pc requests` lists the loads.",
            )
        mark = marked[1]
        scale = scale_like(mark.column, start if mark.value is None else mark.value)
        try:
            point = scale.point(start)
        except StepError:
            raise PcError(
                f"{start!r} is no value of {mark.column}.", hint=f"Write it like {mark.value}."
            ) from None
        if mark.value is not None and point > scale.point(mark.value):
            raise PcError(f"{start} is past the mark, {mark.value}, so the next load reads it anyway.")
        last = delta_records.last_read(db, request.number)
        if not last or (mark.floor is not None and point < mark.floor):
            floor = mark.value if mark.floor is None else scale.show(mark.floor)
            raise PcError(
                f"an earlier version of pc read up to {floor} and did not note the rows, "
                "so they cannot be read again without doubling.",
                hint=f"Set `key`, and run `pc table rebuild {request.target} --reread`.",
            )
        delta_records.store(db, last[0], replace(last[1], reread_from=start))
        return mark.column
