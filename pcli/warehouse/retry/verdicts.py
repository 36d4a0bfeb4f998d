"""The rows that one retry looks at, and what becomes of each."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from msgspec import Struct

from pcli.warehouse import error_stack
from pcli.warehouse.database import Database
from pcli.warehouse.error_stack import Rejected
from pcli.warehouse.requests import Request
from pcli.warehouse.specs import REQUEST, ROW
from pcli.warehouse.sqltext import number_list


class Waiting(NamedTuple):
    """A row of the error table that has not landed."""

    entry: int  # its `_row` there
    source: str
    place: int  # as in its Trace
    data: str


class Retried(Struct, frozen=True):
    request: int
    target: str
    error_table: str
    rows: int  # that have landed now
    errors: list[Rejected]  # the rows that are still in the error table


class Verdicts:
    def __init__(self, db: Database, request: Request) -> None:
        self._db, self._request = db, request
        self._stack = error_stack.stack_of(db, request.target)
        self._reasons: dict[int, str] = {}
        self._passed: list[int] = []
        self.written = 0
        self.rows = list(self._waiting())

    def refuse(self, row: Waiting, reason: str) -> None:
        self._reasons[row.entry] = reason

    def accept(self, rows: Iterable[Waiting]) -> None:
        self._passed += (row.entry for row in rows)

    def store(self) -> Retried:
        """Rows that have passed leave the error table, and the others get their new reason."""
        db, request, passed = self._db, self._request, number_list(self._passed)
        own = f"{REQUEST} = {request.number}"
        by_reason: dict[str, list[int]] = {}
        for entry, reason in self._reasons.items():
            by_reason.setdefault(reason, []).append(entry)
        for reason, entries in by_reason.items():
            db.execute(
                f"UPDATE {self._stack.sql} SET reason = :reason "
                f"WHERE {own} AND {ROW} IN {number_list(entries)}",
                {"reason": error_stack.storable(reason)},
            )
        if self._passed:
            db.execute(f"DELETE FROM {self._stack.sql} WHERE {own} AND {ROW} IN {passed}")
            db.execute(
                f"UPDATE _pc_rejects SET fate = 'mended' "
                f"WHERE request = {request.number} AND entry IN {passed}"
            )
            db.execute(
                f"UPDATE _pc_requests SET rows_written = rows_written + {self.written}, "
                f"rows_rejected = rows_rejected - {len(self._passed)} WHERE number = {request.number}"
            )
        left = error_stack.rejected_by(db, request.target, request.number, None)
        return Retried(request.number, request.target, str(self._stack), self.written, left)

    def _waiting(self) -> Iterable[Waiting]:
        found = self._db.rows(
            "SELECT t.entry, t.source, t.place, s.data, t.digest, t.needs_edit, t.fate, "
            f"count(*) OVER (PARTITION BY t.entry) FROM _pc_rejects AS t JOIN {self._stack.sql} AS s "
            f"ON s.{REQUEST} = t.request AND s.{ROW} = t.entry WHERE t.request = {self._request.number} "
            "ORDER BY t.entry"
        )
        for entry, source, place, data, digest, needs_edit, fate, copies in found:
            row = Waiting(entry, source, place, data or "")
            if fate != "open":
                self.refuse(row, "it has landed already" if fate == "mended" else "its file no longer has it")
            elif copies > 1:
                self.refuse(row, f"the error table has it {copies} times; delete all but one")
            elif not needs_edit or error_stack.digest_of(row.data) != digest:
                yield row
