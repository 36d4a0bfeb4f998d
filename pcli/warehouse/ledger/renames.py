"""The bookkeeping goes by names. A new name for a table must not bring its rows in again."""

from __future__ import annotations

from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.ledger.error_stack import rename_stack
from pcli.warehouse.ledger.requests import LANDED, find_requests
from pcli.warehouse.ledger.shadow import rename_shadow
from pcli.warehouse.progress import say
from pcli.warehouse.specs import REQUEST

_BY_TARGET = ("_pc_feeds", "_pc_requests", "_pc_deliveries", "_pc_changes", "_pc_pins", "_pc_erasures")


def follow_rename(db: Database, table: Table) -> None:
    """A table that has had no request, but holds the rows of some, was renamed or copied."""
    own = find_requests(db, f"target = :target AND {LANDED}", {"target": table.id}, last=1)
    if own or not table.column(REQUEST):
        return
    held = f"target <> :target AND number IN (SELECT {REQUEST} FROM {table.sql})"
    for request in find_requests(db, held, {"target": table.id}, last=1):
        if request.status != "success" or db.table(request.target).columns:
            raise StepError(
                f"{table} holds rows that request {request.number} wrote into {request.target}, "
                "and this step could bring them a second time.",
                hint=f"Empty {table} to fill it anew; or, to add to those rows, set their {REQUEST} to null.",
            )
        names = {"old": request.target, "new": table.id}
        with db.transaction():
            for bookkeeping in _BY_TARGET:
                db.execute(f"UPDATE {bookkeeping} SET target = :new WHERE target = :old", names)
            for bookkeeping in ("_pc_feeds", "_pc_requests"):
                db.execute(
                    f"UPDATE {bookkeeping} SET source = :new WHERE source = :old AND kind = 'dtp'", names
                )
            db.execute("UPDATE _pc_changes SET source = :new WHERE source = :old", names)
            rename_shadow(db, request.target, table.id)
            rename_stack(db, request.target, table)
        say(f"{request.target} has been renamed to {table}, which takes over its requests")
