"""Retrying the rejected rows of a dtp: its SQL runs once more, over mended copies of the source's rows."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from decimal import Decimal

import msgspec

from pcli.errors import StepError
from pcli.warehouse import changes, error_stack
from pcli.warehouse.changes import Feed, Span
from pcli.warehouse.database import Database, Table
from pcli.warehouse.fields import Rules, field_for
from pcli.warehouse.readers.row_text import json_row
from pcli.warehouse.requests import LANDED, Request
from pcli.warehouse.retry.values import typed_row
from pcli.warehouse.retry.verdicts import Verdicts, Waiting
from pcli.warehouse.revision import Revision
from pcli.warehouse.specs import ORIGIN, PLACE
from pcli.warehouse.sqltext import number_list, quote
from pcli.warehouse.transfer import TransferRecipe, plan_transfer, source_row_text
from pcli.warehouse.values import BadValueError

_MENDED, _ENTRY = "_pc_mended", "_pc_entry"


def retry_transfer(db: Database, request: Request, verdicts: Verdicts) -> None:
    source, target = db.table(request.source), db.table(request.target)
    recipe = msgspec.json.decode(error_stack.recipe_of(db, request.number, ""), type=TransferRecipe)
    if recipe.secret:
        raise StepError(
            f"the SQL of request {request.number} uses the secret :{recipe.secret}, whose value is not kept.",
            hint=f"Mend the rows in {source}, take the request back, and run its step again.",
        )
    if not source.columns:
        raise StepError(f"the source table {source} is not there.")
    revision = Revision(db, target)
    plan = plan_transfer(db, recipe.spec, recipe.values, source, target, revision)
    no_rows = f"SELECT *, CAST(NULL AS BIGINT) AS {_ENTRY} FROM {source.sql} WHERE 1 = 0"
    db.execute(f"CREATE TEMP TABLE {_MENDED} AS {no_rows}")
    db.execute(f"CREATE INDEX {_MENDED}_entry ON {_MENDED} ({_ENTRY})")
    rows = {row.entry: row for row in _copied(db, request, source, revision, verdicts)}
    plan = replace(plan, source=source._replace(schema=""), stand_in=_MENDED)
    for failed, *_, entry in db.rows(plan.rejects(), recipe.values) if plan.checks else ():
        verdicts.refuse(rows.pop(entry), plan.checks[failed].reason)
    mended = f"SELECT count(*) FROM _pc_rejects WHERE request = {request.number} AND fate = 'mended'"
    rows_before = request.rows_read + db.value(mended)  # no row of the request has had a later position
    if added := db.execute(plan.insert(request.number, rows_before), recipe.values):
        verdicts.written = revision.finish_retry(request.number, rows_before, added)
    verdicts.accept(rows.values())
    db.execute(f"DROP TABLE {_MENDED}")


def _copied(
    db: Database, request: Request, source: Table, revision: Revision, verdicts: Verdicts
) -> Iterator[Waiting]:
    """Fills the table of mended rows, and gives those that are in it."""
    _copy_source_rows(db, request, source, verdicts.rows)
    for row in verdicts.rows:
        try:
            if row.place:
                _refuse_outdated(db, request, source, revision, row)
            else:
                db.execute(f"INSERT INTO {_MENDED} ({_ENTRY}) VALUES ({row.entry})")
            _apply_edits(db, source, row)
        except BadValueError as error:
            db.execute(f"DELETE FROM {_MENDED} WHERE {_ENTRY} = {row.entry}")
            verdicts.refuse(row, str(error))
        else:
            yield row


def _copy_source_rows(db: Database, request: Request, source: Table, rows: Sequence[Waiting]) -> None:
    placed = [row for row in rows if row.place]
    entries = number_list(row.entry for row in placed)
    for where in changes.place_conditions(changes.merged(Span(row.place, row.place) for row in placed)):
        # `+ 0` keeps the database from reading all the request's rejects for each row.
        db.execute(
            f"INSERT INTO {_MENDED} SELECT s.*, t.entry FROM {source.sql} AS s JOIN _pc_rejects AS t "
            f"ON t.place = {PLACE} AND t.request + 0 = {request.number} "
            f"AND t.entry IN {entries} WHERE {where}"
        )
    db.analyze(_MENDED)


def _refuse_outdated(db: Database, request: Request, source: Table, revision: Revision, row: Waiting) -> None:
    origin = f"coalesce({ORIGIN}, {PLACE})" if source.column(ORIGIN) else PLACE
    stem = db.value(f"SELECT {origin} FROM {_MENDED} WHERE {_ENTRY} = {row.entry}")
    if stem is None:
        raise BadValueError(f"its row in {source} has been replaced, taken back or cleared")
    feed = Feed(request.source, request.target, request.name)
    rejecter = db.value(
        f"SELECT max(number) FROM _pc_rejects JOIN _pc_requests ON number = request "
        f"WHERE place = {row.place} AND _pc_requests.source = :source "
        f"AND target = :target AND name = :name AND {LANDED}",
        feed._asdict(),
    )
    if (last := max([rejecter, *revision.holders(feed, [Span(stem, stem)])])) > request.number:
        raise BadValueError(f"request {last} has read its row in {source} again")


def _apply_edits(db: Database, source: Table, row: Waiting) -> None:
    """Values that nobody has edited stay as the source has them, since JSON cannot hold them all."""
    names, batches, _ = db.run(f"SELECT * FROM {_MENDED} WHERE {_ENTRY} = {row.entry}")
    (cells,) = [each for batch in batches for each in batch]
    present = json_row(source_row_text(dict(zip(names[:-1], cells, strict=False))))
    edited = json_row(row.data)
    if unknown := edited.keys() - present.keys():
        raise BadValueError(f"{source} has no column {min(unknown)}")
    changed = [
        each for each in source.columns if edited.get(each.name, ...) not in (..., present.get(each.name))
    ]
    rules = Rules(decimal=".", trims=False, digits=db.decimal_digits, keeps_zone=db.keeps_zone)
    for column in changed:
        cell = edited[column.name]
        value: object = cell
        if column.kind or db.dialect == "postgres" or isinstance(cell, list | dict):
            (value,) = typed_row([field_for(db, source, column.name, column.kind or "text", rules)], [cell])
        elif isinstance(cell, Decimal):
            value = float(cell)
        db.execute(
            f"UPDATE {_MENDED} SET {quote(column.name)} = :value WHERE {_ENTRY} = {row.entry}",
            {"value": value},
        )
