"""Taking deliveries and requests back, with all that transfers made of them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from pcli.core.values import plural
from pcli.errors import PcError, StepError
from pcli.warehouse.db.base import NO_VALUES, Database, Table, Values
from pcli.warehouse.db.registry import connect
from pcli.warehouse.db.tables import key_of
from pcli.warehouse.ledger import backlog, deliveries, delta_forms, versions
from pcli.warehouse.ledger.backlog import OriginSpan, Route
from pcli.warehouse.ledger.deliveries import Delivery
from pcli.warehouse.ledger.delta_records import SAME_DELTA, Place
from pcli.warehouse.ledger.error_stack import mended_rows
from pcli.warehouse.ledger.mends import with_mends
from pcli.warehouse.ledger.past import with_copies
from pcli.warehouse.ledger.recipes import recipe_of
from pcli.warehouse.ledger.requests import (
    LANDED,
    Request,
    RequestStatus,
    existing_request,
    find_requests,
    lock_tables,
    numbered,
    set_status,
)
from pcli.warehouse.ledger.revision import Revision
from pcli.warehouse.ledger.transfer_sql import plan_of, selected
from pcli.warehouse.progress import say
from pcli.warehouse.specs import ORIGIN, PLACES_PER_REQUEST, REQUEST
from pcli.warehouse.sqltext import number_list

_UNTRACED = f"number IN (SELECT request FROM _pc_untraced) AND {LANDED}"


class LossError(StepError):
    """The change would need rows that `delete_requests` has cleared."""

    def __init__(self, message: str, rows: str = "the rows") -> None:
        super().__init__(
            message,
            hint=f"Nothing has changed. Mend or delete {rows} in each target with an sql step. Do not load a "
            "correction under a new name: a table with no key would hold both the old rows and the new.",
        )


class Effect(Struct, frozen=True):
    """What taking back did in one table."""

    table: str
    requests: list[int]
    rows_deleted: int = 0
    rows_restored: int = 0  # keys that have returned to an earlier row
    restored_later: list[str] = []  # tables that get those rows with their next transfer
    rows_kept: int = 0  # untraced rows of a keyed table, which its next transfer puts right
    not_restored: list[str] = []  # deliveries that the request had replaced
    rows_mended: int = 0  # by `pc requests retry`; their source still has them unmended

    def __str__(self) -> str:
        requests = "request" + "s" * (len(self.requests) > 1) + f" {', '.join(map(str, self.requests))}"
        if self.rows_kept:
            rows = plural(self.rows_kept, "row")
            return f"{self.table}: the next transfer into it redoes {rows}, written by an earlier pc"
        text = f"{self.table}: deleted {plural(self.rows_deleted, 'row')} of {requests}"
        if self.rows_restored:
            text += f", and returned {plural(self.rows_restored, 'key')} to the latest current row"
        if self.restored_later:
            text += f". The next transfer brings such rows to {', '.join(self.restored_later)}"
        if self.not_restored:
            text += f". What it had replaced stays out until it loads again: {', '.join(self.not_restored)}"
        if self.rows_mended:
            text += f". {lost_mends(self.rows_mended)}"
        return text


def lost_mends(count: int) -> str:
    return f"What a retry had mended ({plural(count, 'row')}) is rejected again, unless mended at the source"


def delete_request(url: str, root: Path, number: int, cause: str, *, for_good: bool = False) -> list[Effect]:
    """With `for_good`, its files stay known."""
    with connect(url, root, "write") as db:
        found = existing_request(db, number)
        with lock_tables(db, [found.target], downstream=True), db.transaction():
            (request,) = numbered(db, [number])
            if request.status not in ("success", "expired") and not _is_in_history(db, request):
                status = "crashed" if request.status == "running" else request.status
                raise PcError(f"request {number} has the status {status}, so there is nothing to take back.")
            if for_good and {each.kind for each in deliveries.of_request(db, number)} != {"file"}:
                raise PcError(f"request {number} loaded no file, and --for-good is only for files.")
            if request.kind != "dtp":
                _refuse_gap(db, request)
                own, *further = _take_back_load(db, request, cause, for_good)
            elif gone := cleared_source(db, [number]) or _cleared_reread(db, request):
                raise _loss(request.target, gone)
            else:
                own, *further = take_back_transfers(db, db.table(request.target), [request], cause)
            return [replace(own, rows_mended=mended_rows(db, [number])), *further]


def replace_deliveries(db: Database, target: Table, old: Sequence[Delivery], new: Delivery) -> None:
    """The tables further on keep the old rows until their transfers bring the new ones."""
    if old:
        deliveries.set_status(db, old, "replaced", new.request)
        past = number_list(each.number for each in old if each.is_past)
        db.execute(f"UPDATE _pc_deliveries SET is_past = 1 WHERE number IN {past}")
        cause = f"request {new.request} replaced {old[-1].title}."
        deleted, _, _ = _withdraw(db, target, old, "replaced", cause)
        earlier = f" and {len(old) - 1:,} before it" * (len(old) > 1)
        say(f"{new.title} is to replace {old[-1]}{earlier}, with {plural(deleted, 'row')} in {target}")


def withdraw_places(db: Database, target: Table, places: Iterable[Place]) -> int:
    """Deletes single rows of a staging table, even cleared ones, and has its transfers follow."""
    spans = backlog.spans_at(request * PLACES_PER_REQUEST + row for request, row in places)
    requests = list({span.first // PLACES_PER_REQUEST for span in spans})
    redo_untraced(db, [], f"rows of {target} that it had moved were replaced.", partly=requests)
    return _delete(db, target, spans)


def take_back_transfers(db: Database, target: Table, requests: Sequence[Request], cause: str) -> list[Effect]:
    """Deletes transfer requests of one table. Their source requests count as new again."""
    numbers = [request.number for request in requests]
    redone = redo_untraced(db, numbers, cause, with_themselves=bool(target.columns))
    revision = Revision(db, target)
    rereads = find_requests(
        db, f"number IN {number_list(numbers)} AND number IN (SELECT request FROM _pc_rereads)"
    )
    for request in rereads:
        backlog.note_for(db, Route.of(request), revision.origins_of([request.number]))
    if not (key_of(db, target) and any(each.number in numbers for each in redone)):
        for route in dict.fromkeys(map(Route.of, requests)):
            revision.drop_requests(route, [each.number for each in requests if Route.of(each) == route])
    revision.finish()
    close_requests(db, numbers, "deleted", cause)
    effect = _effect(db, target.id, numbers, revision)
    return [effect, *_drop_redone(db, redone, cause), *_drop_further(db, target.id, revision.gone, cause)]


def close_requests(db: Database, numbers: Sequence[int], status: RequestStatus, cause: str) -> None:
    """Marks requests as taken back, and forgets what they have moved or read."""
    set_status(db, numbers, status, cause)
    for bookkeeping in ("_pc_moves", "_pc_marks", "_pc_roots", "_pc_rereads", "_pc_remade"):
        db.execute(f"DELETE FROM {bookkeeping} WHERE request IN {number_list(numbers)}")


def cleared_source(db: Database, movers: Sequence[int], going: Sequence[int] = ()) -> Request | None:
    """A request that these have moved, and whose rows `delete_requests` has cleared since."""
    moved = f"number IN (SELECT moved FROM _pc_moves WHERE request IN {number_list(movers)})"
    found = find_requests(db, f"{moved} AND status = 'expired' AND rows_written > 0")
    return next((each for each in reversed(found) if each.number not in going), None)


def redo_untraced(
    db: Database,
    going: Sequence[int],
    cause: str,
    *,
    partly: Sequence[int] = (),
    with_themselves: bool = False,
) -> list[Request]:
    """Has transfers redo those of their untraced requests that hold rows of these requests.

    Such rows are their own origins, so their request goes whole. In a keyed table all of them go,
    since its shadow does not know the rows that they hid.
    """
    found = {
        each.number: each for each in _untraced(db, f"number IN {number_list(going)}") if with_themselves
    }
    fresh = [*going, *partly]
    while fresh:
        movers = f"number IN (SELECT request FROM _pc_moves WHERE moved IN {number_list(fresh)})"
        more = _untraced(db, movers)
        for table in {each.target for each in (*more, *found.values())}:
            if key_of(db, db.table(table)):
                more += _untraced(db, "target = :target", {"target": table})
        fresh = [each.number for each in more if each.number not in found]
        found |= {each.number: each for each in more}
    for request in found.values():
        if gone := cleared_source(db, [request.number], [*going, *found]):
            raise _loss(request.target, gone)
        backlog.note_for(db, Route.of(request), [backlog.span_of_request(request.number)])
    close_requests(db, list(found), "replaced", cause)
    return list(found.values())


def _is_in_history(db: Database, request: Request) -> bool:
    """Whether it is a replaced snapshot that a history has taken, or is to take."""
    own = deliveries.of_request(db, request.number)
    if request.status != "replaced" or request.kind == "dtp" or not any(each.is_past for each in own):
        return False
    return bool(versions.readers(db, db.table(request.target)) or with_copies(db, [request.number]))


def _cleared_reread(db: Database, request: Request) -> Request | None:
    """A load of which this transfer request has brought late rows, and that has been cleared since."""
    if not db.rows(f"SELECT 1 FROM _pc_rereads WHERE request = {request.number}"):
        return None
    spans = Revision(db, db.table(request.target)).origins_of([request.number])
    roots = numbered(db, {span.first // PLACES_PER_REQUEST for span in spans})
    return next((each for each in roots if each.status == "expired" and each.target == request.source), None)


def _take_back_load(db: Database, request: Request, cause: str, for_good: bool) -> list[Effect]:
    own = deliveries.of_request(db, request.number)
    others = f"replaced_by = {request.number} AND request <> {request.number}"
    replaced = deliveries.find(db, others) if request.status != "replaced" else []
    deliveries.set_status(db, own, "dismissed" if for_good else "deleted")
    deliveries.set_status(db, replaced, "replaced", request.number)  # their files count as new again
    current = [each for each in own if each.status == "live"]
    deleted, spans, redone = _withdraw(db, db.table(request.target), current, "deleted", cause)
    close_requests(db, [request.number], "deleted", cause)
    in_histories = (
        OriginSpan(each.first_row, each.last_row) for each in own if each.is_past and each.first_row
    )
    spans = backlog.merged([*spans, *in_histories])
    further = [*_drop_redone(db, redone, cause), *_drop_further(db, request.target, spans, cause)]
    returned, cleared = delta_forms.restore(db, target := db.table(request.target), request.number)
    bring_back(db, target, returned)
    lost = [*map(str, replaced), *[f"{plural(cleared, 'row')} that had been cleared"] * bool(cleared)]
    restored = sum(last - first + 1 for first, last in returned)
    return [Effect(request.target, [request.number], deleted, restored, not_restored=lost), *further]


def _withdraw(
    db: Database, target: Table, old: Sequence[Delivery], status: RequestStatus, cause: str
) -> tuple[int, list[OriginSpan], list[Request]]:
    """For deliveries no longer current. Gives the rows deleted, their origins, and requests to redo."""
    for delivery in old:
        is_cleared = f"(SELECT status FROM _pc_requests WHERE number = {delivery.request}) = 'expired'"
        if keyed := db.value(
            f"SELECT target FROM _pc_pins WHERE delivery = {delivery.number} AND {is_cleared}"
        ):
            raise LossError(
                f"without {delivery}, keys of {keyed} would have to return to rows that "
                f"`delete_requests` has removed from {target}.",
                f"its rows ({ORIGIN} between {delivery.first_row} and {delivery.last_row})",
            )
    requests = {each.request for each in old}
    partly = {
        each.request
        for each in deliveries.find(db, f"status = 'live' AND request IN {number_list(requests)}")
    }
    redone = redo_untraced(db, list(requests - partly), cause, partly=list(partly))
    close_requests(db, list(requests - partly), status, cause)
    db.execute(
        f"UPDATE _pc_requests SET cause = :cause WHERE number IN {number_list(partly)}", {"cause": cause}
    )
    spans = backlog.merged(OriginSpan(each.first_row, each.last_row) for each in old if each.first_row)
    return _delete(db, target, spans), spans, redone


def _delete(db: Database, target: Table, spans: list[OriginSpan]) -> int:
    backlog.note(db, target, spans)
    return backlog.delete_places(db, target, spans) if target.column(REQUEST) else 0


def bring_back(db: Database, table: Table, spans: list[OriginSpan], above: Sequence[str] = ()) -> None:
    """Takes rows that have returned to a table to all tables further on at once.

    Where that cannot be done, the next transfer does it, since `backlog` has been told of them.
    """
    for route in backlog.followers(db, table.id) if spans else ():
        own = find_requests(db, f"{backlog.OF_ROUTE} AND status = 'success'", route._asdict(), last=1)
        target = db.table(route.target)
        if route.target in above or not own or not (recipe := recipe_of(db, own[0].number)):
            continue
        (request,), outputs = own, selected(db, recipe.spec, recipe.values, table)
        if not all(target.column(each.column.name) for each in outputs):
            continue
        revision = Revision(db, target)
        plan = plan_of(db, recipe.spec, recipe.values, table, target, outputs)
        rows_before, added = revision.last_position(request), 0
        revision.drop_origins(route, spans)
        for part in revision.moved_at(route, plan, spans):
            for each in with_mends(db, route, part):
                added += revision.add(route, each, request.number, rows_before + added)
        shown = revision.finish_late(request.number, rows_before)
        db.execute(f"INSERT INTO _pc_rereads VALUES ({request.number}) ON CONFLICT DO NOTHING")
        bring_back(db, target, backlog.merged([*shown, *revision.gone]), [*above, table.id])


def _drop_further(
    db: Database, source: str, spans: list[OriginSpan], cause: str, above: Sequence[str] = ()
) -> Iterator[Effect]:
    """Takes rows out of all tables further on at once, since no new rows are on their way."""
    for route in backlog.followers(db, source) if spans else ():
        if route.target not in above:
            yield from _drop(db, route, spans, cause, [*above, source])


def _drop(
    db: Database, route: Route, spans: list[OriginSpan], cause: str, above: Sequence[str]
) -> Iterator[Effect]:
    revision = Revision(db, db.table(route.target))
    holders = revision.holders(route, spans)
    revision.drop_origins(route, spans)
    revision.finish()
    _close_emptied(db, [number for number in holders if not revision.has_rows_of(number)], cause)
    if revision.deleted or revision.restored:
        yield _effect(db, route.target, holders, revision)
    # A history keeps a row of a snapshot that goes, if the next one had it unchanged.
    gone = revision.gone if revision.is_versioned else [*spans, *revision.gone]
    yield from _drop_further(db, route.target, backlog.merged(gone), cause, above)


def _effect(db: Database, table: str, requests: list[int], revision: Revision) -> Effect:
    further = sorted({route.target for route in backlog.followers(db, table)}) if revision.restored else []
    return Effect(table, requests, revision.deleted, revision.restored, further)


def _close_emptied(db: Database, emptied: Sequence[int], cause: str) -> None:
    """A transfer request goes along with the last of the requests that it has moved."""
    others = (
        "SELECT 1 FROM _pc_moves JOIN _pc_requests AS source ON source.number = moved "
        "WHERE request = _pc_requests.number AND source.status <> 'deleted'"
    )
    found = find_requests(db, f"number IN {number_list(emptied)} AND NOT EXISTS ({others})")
    close_requests(db, [each.number for each in found], "deleted", cause)


def _drop_redone(db: Database, redone: Sequence[Request], cause: str) -> Iterator[Effect]:
    """A keyed table keeps its rows until its next transfer, for it would else be empty."""
    for route in dict.fromkeys(map(Route.of, redone)):
        numbers = [each.number for each in redone if Route.of(each) == route]
        if key_of(db, table := db.table(route.target)):
            if kept := db.value(
                f"SELECT count(*) FROM {table.sql} WHERE {REQUEST} IN {number_list(numbers)}"
            ):
                yield Effect(route.target, numbers, rows_kept=kept)
        else:
            yield from _drop(db, route, list(map(backlog.span_of_request, numbers)), cause, [route.source])


def _untraced(db: Database, where: str, values: Values = NO_VALUES) -> list[Request]:
    return find_requests(db, f"{where} AND {_UNTRACED}", values)


def _loss(table: str, gone: Request) -> LossError:
    return LossError(
        f"{table} would lose the rows of request {gone.number}, which `delete_requests` has removed "
        f"from {gone.target}. No delta could bring them back."
    )


def _refuse_gap(db: Database, request: Request) -> None:
    """A delta goes on from its latest mark, and a growing file from its end. Neither would fill a gap."""
    marked = "number IN (SELECT request FROM _pc_marks)"
    values = {"request": request.number}
    found = [each.number for each in find_requests(db, f"{SAME_DELTA} AND {marked}", values)]
    later = {number for number in found if number > request.number and request.number in found}
    for part in deliveries.of_request(db, request.number):
        grown = f"status = 'live' AND grown_from = {part.grown_from or part.number} AND request > :request"
        if part.status == "live" and part.rows_written:
            later.update(each.request for each in deliveries.find(db, grown, values))
    if later:
        raise PcError(
            f"later loads have read on from request {request.number}, so its rows would never load again.",
            hint=f"Delete those first, newest first: {', '.join(map(str, sorted(later, reverse=True)))}.",
        )
