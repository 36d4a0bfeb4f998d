"""`pc requests retry`: rejected rows that now pass join the request that rejected them.

They take the place that they would have had, so whatever happens to their delivery happens to them.
"""

from __future__ import annotations

from pathlib import Path

from pcli.errors import PcError
from pcli.warehouse import error_stack
from pcli.warehouse.database import Database, connect
from pcli.warehouse.requests import Request, has_bookkeeping, numbered, take_turn
from pcli.warehouse.retry.loads import retry_load
from pcli.warehouse.retry.transfers import retry_transfer
from pcli.warehouse.retry.verdicts import Retried, Verdicts


def retry_request(url: str, root: Path, number: int) -> Retried:
    with connect(url, root, "write") as db:
        if not has_bookkeeping(db) or not (found := numbered(db, [number])):
            raise PcError(f"there is no request {number}.", hint="`pc requests` lists them.")
        reads = [found[0].source] if found[0].kind == "dtp" else []
        with take_turn(db, [found[0].target], reads, downstream=True), db.transaction():
            (request,) = numbered(db, [number])
            _refuse_unless_retryable(db, request)
            verdicts = Verdicts(db, request)
            if verdicts.rows:
                (retry_transfer if request.kind == "dtp" else retry_load)(db, request, verdicts)
            return verdicts.store()


def _refuse_unless_retryable(db: Database, request: Request) -> None:
    number = request.number
    if request.status in ("failed", "crashed", "running"):
        raise PcError(
            f"no row of request {number} has landed, so its rejected rows cannot join them.",
            hint=f"Mend the source or raise `max_errors`, and run `pc repair {request.run}`.",
        )
    if request.status != "success":
        raise PcError(f"request {number} has the status {request.status}, so it takes no more rows.")
    for table in (db.table(request.target), error_stack.stack_of(db, request.target)):
        if not table.columns:
            raise PcError(f"the table {table} is not there.")
    if request.rows_rejected and not error_stack.has_traces(db, number):
        raise PcError(
            f"an earlier pc made request {number}, and kept no record of how it read its rows.",
            hint=f"Mend them at the source, take the request back with `pc requests delete {number}`, "
            "and load it again.",
        )
