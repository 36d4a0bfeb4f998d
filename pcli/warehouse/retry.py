"""`pc requests retry`: rejected rows that now pass join the request that rejected them.

They take the place that they would have had, so whatever happens to their delivery happens to them.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from pcli.core.text import json_of
from pcli.errors import PcError, StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.db.registry import connect
from pcli.warehouse.db.tables import ensure_index
from pcli.warehouse.formats.fields import Field, typed_row
from pcli.warehouse.formats.json import json_row
from pcli.warehouse.formats.row_text import cells_of
from pcli.warehouse.formats.values import BadValueError
from pcli.warehouse.ledger import backlog, deliveries, error_stack, mends, recipes
from pcli.warehouse.ledger.backlog import OriginSpan, Route
from pcli.warehouse.ledger.erasures import erasures_of
from pcli.warehouse.ledger.error_stack import Rejected
from pcli.warehouse.ledger.mends import ENTRY, MENDED, Cells
from pcli.warehouse.ledger.requests import LANDED, Request, existing_request, lock_tables, numbered
from pcli.warehouse.ledger.revision import Revision
from pcli.warehouse.ledger.transfer_sql import TransferSql, existing_source
from pcli.warehouse.load.delta_landing import admit_mended
from pcli.warehouse.load.old_rows import fields_of, stored_recipe
from pcli.warehouse.load.rows import LoadRecipe
from pcli.warehouse.specs import PLACE, PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list


class ErrorRow(NamedTuple):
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

    def as_json(self) -> dict[str, Any]:
        counts = {"rows": self.rows, "rejected": len(self.errors)}
        return {"request": self.request, "target": self.target, **counts, "errors": json_of(self.errors)}


class Verdicts:
    def __init__(self, db: Database, request: Request) -> None:
        self._db, self._request = db, request
        self._stack = error_stack.stack_of(db, request.target)
        self._reasons: dict[int, str] = {}
        self._passed: list[int] = []
        self.written = 0
        self.rows = list(self._waiting())

    def refuse(self, row: ErrorRow, reason: str) -> None:
        self._reasons[row.entry] = reason

    def accept(self, rows: Iterable[ErrorRow]) -> None:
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
            ensure_index(db, self._stack, [REQUEST, ROW])
            text = f"(SELECT max(data) FROM {self._stack.sql} WHERE {own} AND {ROW} = _pc_rejects.entry)"
            kept = "NULL" if request.kind == "dtp" else text  # a transfer's edits are in `_pc_mends`
            db.execute(
                f"UPDATE _pc_rejects SET fate = 'mended', mended = {kept} "
                f"WHERE request = {request.number} AND entry IN {passed}"
            )
            db.execute(f"DELETE FROM {self._stack.sql} WHERE {own} AND {ROW} IN {passed}")
            db.execute(
                f"UPDATE _pc_requests SET rows_written = rows_written + {self.written}, "
                f"rows_rejected = rows_rejected - {len(self._passed)} WHERE number = {request.number}"
            )
        left = error_stack.rejected_by(db, request.target, request.number, None)
        return Retried(request.number, request.target, str(self._stack), self.written, left)

    def _waiting(self) -> Iterable[ErrorRow]:
        found = self._db.rows(
            "SELECT t.entry, t.source, t.place, s.data, t.digest, t.needs_edit, t.fate, "
            f"count(*) OVER (PARTITION BY t.entry) FROM _pc_rejects AS t JOIN {self._stack.sql} AS s "
            f"ON s.{REQUEST} = t.request AND s.{ROW} = t.entry WHERE t.request = {self._request.number} "
            "ORDER BY t.entry"
        )
        for entry, source, place, data, digest, needs_edit, fate, copies in found:
            row = ErrorRow(entry, source, place, data or "")
            if fate != "open":
                self.refuse(
                    row, "it has landed already" if fate == "mended" else "its source no longer has it"
                )
            elif copies > 1:
                self.refuse(row, f"the error table has it {copies} times; delete all but one")
            elif not needs_edit or error_stack.digest_of(row.data) != digest:
                yield row


def retry_request(url: str, root: Path, number: int) -> Retried:
    with connect(url, root, "write") as db:
        found = existing_request(db, number)
        reads = [found.source] if found.kind == "dtp" else []
        with lock_tables(db, [found.target], reads, downstream=True), db.transaction():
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


def retry_load(db: Database, request: Request, verdicts: Verdicts) -> None:
    target = db.table(request.target)
    own = deliveries.of_request(db, request.number)
    for source, group in groupby(verdicts.rows, lambda row: row.source):
        rows = list(group)
        delivery = next((each for each in own if each.first_row <= rows[0].place <= each.last_row), None)
        recipe = stored_recipe(db, request.number, source)
        if not (delivery and delivery.status == "live" and recipe):
            for row in rows:
                verdicts.refuse(row, "the delivery that it came in is no longer current")
            continue
        fields = _fields(db, target, recipe)
        passed = {}
        for row in rows:
            try:
                passed[row] = typed_row(fields, cells_of(row.data, recipe.layout, list(recipe.fields)))
                passed[row] += recipe.constants.values()
            except BadValueError as error:
                verdicts.refuse(row, str(error))
        names, typed = [*recipe.fields, *recipe.constants], list(passed)
        columns = {name.lower(): [passed[row][at] for row in typed] for at, name in enumerate(names)}
        for at in erasures_of(db, target.id).for_request(db, request.number).among(columns):
            verdicts.refuse(typed[at], "rows with these values are erased; delete it from the error table")
            del passed[typed[at]]
        if passed:
            _append(db, target, request.number, names, passed)
        if passed and delivery.kind == "delta":
            by_position = {row.place % PLACES_PER_REQUEST: row for row in passed}
            for position, reason in admit_mended(db, target, request.number, list(by_position)).items():
                verdicts.refuse(by_position[position], reason)
                del passed[by_position[position]]
        if passed:
            spans = backlog.spans_at(row.place for row in passed)
            backlog.note_late_rows(db, target, request.number, spans)
            db.execute(
                f"UPDATE _pc_deliveries SET rows_written = rows_written + {len(passed)} "
                f"WHERE number = {delivery.number}"
            )
            verdicts.accept(passed)
            verdicts.written += len(passed)


def _fields(db: Database, target: Table, recipe: LoadRecipe) -> list[Field]:
    for name in *recipe.fields, *recipe.constants:
        if not target.column(name):
            raise StepError(f"the table {target} no longer has the column {name}.")
    return fields_of(db, target, recipe, recipe.fields)


def _append(
    db: Database, target: Table, request: int, fields: Sequence[str], rows: dict[ErrorRow, list[str | None]]
) -> None:
    names = target.spelled(fields)
    positions = (row.place % PLACES_PER_REQUEST for row in rows)
    db.append(target, names, request, [list(zip(*rows.values(), strict=True))], positions)


def retry_transfer(db: Database, request: Request, verdicts: Verdicts) -> None:
    if not (recipe := recipes.recipe_of(db, request.number)):
        raise StepError(
            f"the SQL of request {request.number} uses a secret, whose value is not kept.",
            hint=f"Mend the rows in {request.source}, take the request back, and run its step again.",
        )
    source, revision = existing_source(db, request.source), Revision(db, db.table(request.target))
    plan = mends.make_stand_in(db, revision.plan(recipe.spec, recipe.values, source))
    _copy_source_rows(db, request, source, verdicts.rows)
    passed = {}
    for row in verdicts.rows:
        try:
            if not row.place:
                db.execute(f"INSERT INTO {MENDED} ({ENTRY}) VALUES ({row.entry})")
            origin = _current_origin(db, request, plan, revision, row) if row.place else 0
            passed[row.entry] = row, origin, *_edit(db, source, row)
        except BadValueError as error:
            db.execute(f"DELETE FROM {MENDED} WHERE {ENTRY} = {row.entry}")
            verdicts.refuse(row, str(error))
    for failed, *_, entry in db.rows(plan.rejects(), plan.values) if plan.checks else ():
        verdicts.refuse(passed.pop(entry)[0], plan.checks[failed].reason)
    rows_before = revision.last_position(request)
    revision.add(Route.of(request), plan, request.number, rows_before)
    db.execute(f"DROP TABLE {MENDED}")
    for row, origin, before, cells in passed.values():
        mends.keep(db, request.number, origin, before, cells)
        verdicts.accept([row])
    if passed:
        revision.finish_late(request.number, rows_before)
        verdicts.written = revision.shown


def _copy_source_rows(db: Database, request: Request, source: Table, rows: Sequence[ErrorRow]) -> None:
    placed = [row for row in rows if row.place]
    entries = number_list(row.entry for row in placed)
    for where in backlog.place_conditions(backlog.spans_at(row.place for row in placed)):
        # `+ 0` keeps the database from reading all the request's rejects for each row.
        db.execute(
            f"INSERT INTO {MENDED} SELECT s.*, t.entry FROM {source.sql} AS s JOIN _pc_rejects AS t "
            f"ON t.place = {PLACE} AND t.request + 0 = {request.number} "
            f"AND t.entry IN {entries} WHERE {where}"
        )
    db.analyze(MENDED)


def _current_origin(
    db: Database, request: Request, plan: TransferSql, revision: Revision, row: ErrorRow
) -> int:
    source = plan.source
    stem: int | None = db.value(f"SELECT {plan.origin()} FROM {MENDED} WHERE {ENTRY} = {row.entry}")
    if stem is None:
        raise BadValueError(f"its row in {source} has been replaced, taken back or cleared")
    route = Route.of(request)
    rejecter = db.value(
        f"SELECT max(number) FROM _pc_rejects JOIN _pc_requests ON number = request "
        f"WHERE place = {row.place} AND _pc_requests.source = :source "
        f"AND target = :target AND name = :name AND {LANDED}",
        route._asdict(),
    )
    if (last := max([rejecter, *revision.holders(route, [OriginSpan(stem, stem)])])) > request.number:
        raise BadValueError(f"request {last} has read its row in {source} again")
    return stem


def _edit(db: Database, source: Table, row: ErrorRow) -> tuple[Cells, Cells]:
    """Gives the row as it was, and the edited cells. The others stay, since JSON cannot hold all values."""
    before, edited = mends.cells_at(db, row.entry), json_row(row.data)
    if unknown := edited.keys() - before.keys():
        raise BadValueError(f"{source} has no column {min(unknown)}")
    cells = {name: cell for name, cell in edited.items() if cell != before[name]}
    mends.edit(db, source, row.entry, cells)
    return before, cells
