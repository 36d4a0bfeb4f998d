"""Taking requests back, with all that transfers made of them."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from pcli.errors import PcError, StepError
from pcli.model.values import plural
from pcli.warehouse.database import Database, connect
from pcli.warehouse.requests import (
    LANDED,
    Request,
    RequestStatus,
    find_requests,
    has_bookkeeping,
    numbered,
    set_status,
    take_turn,
)
from pcli.warehouse.specs import ORIGIN, PLACE, PLACES_PER_REQUEST, REQUEST
from pcli.warehouse.sqltext import number_list
from pcli.warehouse.tables import key_of


class LossError(StepError):
    """Taking back would delete rows that no delta could bring again."""


class Effect(Struct, frozen=True):
    """What taking back did in one table."""

    table: str
    requests: list[int]
    rows_deleted: int = 0
    rows_kept: int = 0  # in a keyed table, where the rows that they overwrote are gone

    def __str__(self) -> str:
        requests = "request" + "s" * (len(self.requests) > 1) + f" {', '.join(map(str, self.requests))}"
        if self.rows_kept:
            rows = plural(self.rows_kept, "row")
            return (
                f"{self.table} is a keyed table: what {requests} wrote ({rows}) will stay until overwritten"
            )
        return f"{self.table}: deleted {plural(self.rows_deleted, 'row')} of {requests}"


def delete_request(url: str, root: Path, number: int, cause: str) -> list[Effect]:
    with connect(url, root, "write") as db:
        if not has_bookkeeping(db) or not (found := numbered(db, [number])):
            raise PcError(f"there is no request {number}.", hint="`pc requests` lists them.")
        with take_turn(db, [found[0].target], downstream=True), db.transaction():
            (request,) = numbered(db, [number])
            if request.status not in ("success", "expired"):
                status = "crashed" if request.status == "running" else request.status
                raise PcError(f"request {number} has the status {status}, so there is nothing to take back.")
            _refuse_gap(db, request)
            return take_back(db, [request], "deleted", cause)


def take_back(db: Database, requests: Sequence[Request], status: RequestStatus, cause: str) -> list[Effect]:
    """Deletes requests of one table. Their files and source requests count as new again."""
    if not requests:
        return []
    numbers = [request.number for request in requests]
    disown(db, requests[0].target, f"/ {PLACES_PER_REQUEST} IN {number_list(numbers)}")
    return [_undo(db, requests[0].target, numbers, status, cause), *take_back_transfers(db, numbers, cause)]


def take_back_transfers(db: Database, moved: Sequence[int], cause: str) -> list[Effect]:
    """Deletes the requests that have moved these. The next delta moves their other sources again."""
    movers = f"number IN (SELECT request FROM _pc_moves WHERE moved IN {number_list(moved)}) AND {LANDED}"
    by_target: dict[str, list[Request]] = {}
    for request in find_requests(db, movers):
        by_target.setdefault(request.target, []).append(request)
    effects = []
    for target, requests in by_target.items():
        numbers = [request.number for request in requests]
        if key_of(db, db.table(target)):
            effects.append(Effect(target, numbers, rows_kept=_count(db, target, numbers)))
        else:
            _refuse_loss(db, target, numbers)
            effects += take_back(db, requests, "deleted", cause)
    return [effect for effect in effects if effect.rows_deleted or effect.rows_kept]


def disown(db: Database, source: str, places: str, above: Sequence[str] = ()) -> None:
    """Marks what keyed tables keep of rows that are taken back, so that it loses to any live row.

    `places` ends a condition on the PLACE of those rows.
    """
    fed = "SELECT DISTINCT target FROM _pc_requests WHERE kind = 'dtp' AND source = :source"
    for (target,) in db.rows(fed, {"source": source}):
        if target not in above and (table := db.table(target)).column(ORIGIN):
            rows = f"WHERE {ORIGIN} {places}"
            disown(db, target, f"IN (SELECT {PLACE} FROM {table.sql} {rows})", [*above, source])
            db.execute(f"UPDATE {table.sql} SET {ORIGIN} = 0 {rows}")


def _undo(db: Database, target: str, numbers: list[int], status: RequestStatus, cause: str) -> Effect:
    listed = number_list(numbers)
    set_status(db, numbers, status, cause)
    for bookkeeping in ("_pc_moves", "_pc_files", "_pc_marks"):
        db.execute(f"DELETE FROM {bookkeeping} WHERE request IN {listed}")
    table = db.table(target)
    if not table.column(REQUEST):
        return Effect(target, numbers)
    # A full transfer writes its keyed rows anew at once, so they can go.
    if status == "deleted" and key_of(db, table):
        if table.column(ORIGIN):
            db.execute(f"UPDATE {table.sql} SET {ORIGIN} = 0 WHERE {REQUEST} IN {listed}")
        return Effect(target, numbers, rows_kept=_count(db, target, numbers))
    return Effect(target, numbers, db.execute(f"DELETE FROM {table.sql} WHERE {REQUEST} IN {listed}"))


def _count(db: Database, target: str, numbers: list[int]) -> int:
    query = f"SELECT count(*) FROM {db.table(target).sql} WHERE {REQUEST} IN {number_list(numbers)}"
    return int(db.value(query))


def _refuse_loss(db: Database, target: str, numbers: list[int]) -> None:
    sources = f"number IN (SELECT moved FROM _pc_moves WHERE request IN {number_list(numbers)})"
    for gone in find_requests(db, f"{sources} AND status = 'expired' AND rows_written > 0", last=1):
        mover = db.value(
            f"SELECT max(request) FROM _pc_moves "
            f"WHERE moved = {gone.number} AND request IN {number_list(numbers)}"
        )
        raise LossError(
            f"request {mover} in {target} would have to go too, but it also holds the rows of request "
            f"{gone.number}, which `delete_requests` has removed from {gone.target}. "
            "No delta could bring them back.",
            hint=f"To give them up, first run `pc requests delete {mover}`.",
        )


def _refuse_gap(db: Database, request: Request) -> None:
    """A `delta_by` load goes on from its latest mark, so it would never read an earlier stretch again."""
    marked = find_requests(
        db,
        "target = :target AND source = :source AND name = :name AND number >= :number "
        "AND number IN (SELECT request FROM _pc_marks)",
        {"target": request.target, "source": request.source, "name": request.name, "number": request.number},
    )
    if len(marked) > 1 and marked[0].number == request.number:
        later = ", ".join(str(each.number) for each in reversed(marked[1:]))
        raise PcError(
            f"later loads have read on from request {request.number}, so its rows would never load again.",
            hint=f"Delete those first, newest first: {later}.",
        )
