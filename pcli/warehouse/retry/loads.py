"""Retrying the rejected rows of an infopackage."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import groupby

import msgspec

from pcli.errors import StepError
from pcli.warehouse import changes, deliveries, error_stack
from pcli.warehouse.changes import Span
from pcli.warehouse.database import Database, Table
from pcli.warehouse.deltas.mending import admit_mended
from pcli.warehouse.fields import Field, field_for
from pcli.warehouse.readers.row_text import cells_of
from pcli.warehouse.requests import Request
from pcli.warehouse.retry.values import typed_row
from pcli.warehouse.retry.verdicts import Verdicts, Waiting
from pcli.warehouse.rows import Recipe
from pcli.warehouse.specs import PLACES_PER_REQUEST
from pcli.warehouse.values import BadValueError


def retry_load(db: Database, request: Request, verdicts: Verdicts) -> None:
    target = db.table(request.target)
    own = deliveries.of_request(db, request.number)
    for source, group in groupby(verdicts.rows, lambda row: row.source):
        rows = list(group)
        delivery = next((each for each in own if each.first_row <= rows[0].place <= each.last_row), None)
        if not delivery or delivery.status != "live":
            for row in rows:
                verdicts.refuse(row, "the delivery that it came in is no longer live")
            continue
        recipe = msgspec.json.decode(error_stack.recipe_of(db, request.number, source), type=Recipe)
        fields = _fields(db, target, recipe)
        passed = {}
        for row in rows:
            try:
                passed[row] = typed_row(fields, cells_of(row.data, recipe.layout, list(recipe.fields)))
            except BadValueError as error:
                verdicts.refuse(row, str(error))
        if passed:
            _append(db, target, request.number, fields, passed)
        if passed and delivery.kind == "delta":
            by_position = {row.place % PLACES_PER_REQUEST: row for row in passed}
            for position, reason in admit_mended(db, target, request.number, list(by_position)).items():
                verdicts.refuse(by_position[position], reason)
                del passed[by_position[position]]
        if passed:
            spans = changes.merged(Span(row.place, row.place) for row in passed)
            changes.note_late_rows(db, target, request.number, spans)
            db.execute(
                f"UPDATE _pc_deliveries SET rows_written = rows_written + {len(passed)} "
                f"WHERE number = {delivery.number}"
            )
            verdicts.accept(passed)
            verdicts.written += len(passed)


def _fields(db: Database, target: Table, recipe: Recipe) -> list[Field]:
    """As they read the rest of the source, but for the columns as they are now."""
    fields = []
    for name, habits in recipe.fields.items():
        if not target.column(name):
            raise StepError(f"the table {target} no longer has the column {name}.")
        fields.append(field := field_for(db, target, name, habits.kind, habits.rules))
        field.resume(habits)
    return fields


def _append(
    db: Database, target: Table, request: int, fields: Sequence[Field], rows: dict[Waiting, list[str | None]]
) -> None:
    names = [column.name for field in fields if (column := target.column(field.name))]
    positions = (row.place % PLACES_PER_REQUEST for row in rows)
    db.append(target, names, request, [list(zip(*rows.values(), strict=True))], positions)
