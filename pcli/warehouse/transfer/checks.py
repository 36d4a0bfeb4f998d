"""What stops a transfer, because its rows would be wrong."""

from __future__ import annotations

import json
from collections.abc import Sequence

from pcli.core.text import spelling
from pcli.core.values import plural
from pcli.errors import StepError
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import Database, DatabaseError, Table
from pcli.warehouse.db.tables import key_of
from pcli.warehouse.ledger.definitions import words_of
from pcli.warehouse.ledger.requests import LANDED
from pcli.warehouse.ledger.shadow import is_later
from pcli.warehouse.ledger.states import READ_WHOLE
from pcli.warehouse.ledger.transfer_sql import TransferSql
from pcli.warehouse.specs import ORIGIN, REQUEST, VALID_TO, Transfer
from pcli.warehouse.sqltext import number_list, quote


def check_delta(db: Database, spec: Transfer, source: Table) -> str:
    """Gives a note for the request, if a delta cannot move all rows of the source."""
    if spec.history and (keyed := _keyed_before(db, source.id)):
        raise StepError(
            f"{keyed} is a keyed table, which hides rows that the history in {spec.target} would need.",
            hint=READ_WHOLE,
        )
    if not spec.key and key_of(db, source):
        raise StepError(
            f"{source} is a keyed table, so a delta into {spec.target} would count its changed rows twice.",
            hint="Give the step a `key`, or `mode: full`.",
        )
    is_loaded = db.rows("SELECT 1 FROM _pc_requests WHERE target = :source LIMIT 1", {"source": source.id})
    if not is_loaded or not source.column(REQUEST):
        raise StepError(
            f"no infopackage or dtp has written {source}, so it has no requests for a delta to move.",
            hint="Use `mode: full`.",
        )
    if strays := db.value(f"SELECT count(*) FROM {source.sql} WHERE {REQUEST} IS NULL"):
        return f"No load wrote {plural(strays, 'row')} of {source}; only `mode: full` moves such rows."
    return ""


def _keyed_before(db: Database, table: str) -> str | None:
    """The table, or one that its rows have passed, if that has a key."""
    query = f"SELECT DISTINCT source FROM _pc_requests WHERE kind = 'dtp' AND target = :target AND {LANDED}"
    tables = [table]
    for name in tables:
        if key_of(db, db.table(name)):
            return name
        tables += [each for (each,) in db.rows(query, {"target": name}) if each not in tables]
    return None


def refuse_lost_columns(db: Database, spec: Transfer, source: Table) -> None:
    """A column stays in a table after the steps that fill it have stopped writing it, as with `select *`."""
    newest = (
        "SELECT max(number) FROM _pc_requests WHERE target = :source "
        f"AND {LANDED} AND rows_written > 0 GROUP BY feed"
    )
    values = {"source": source.id}
    layouts = db.rows(
        "SELECT written FROM _pc_requests LEFT JOIN _pc_layouts ON request = number "
        f"WHERE number IN ({newest})",
        values,
    )
    if not layouts or (None,) in layouts:
        return
    texts = [spec.where or "", *spec.select.values(), *spec.require.values()]
    named = {word.strip('"`[]').lower() for text in texts for word in (text, *words_of(text))}
    order = spec.history.since if spec.history else spec.latest_by
    named.update(name.lower() for name in (*spec.key, order or "") if not spelling(name, spec.select))
    for column in source.spelled(sorted(named.difference(*(json.loads(text) for (text,) in layouts)))):
        ever = (
            "SELECT DISTINCT written FROM _pc_layouts JOIN _pc_requests ON number = request "
            "WHERE target = :source"
        )
        if any(column.lower() in json.loads(text) for (text,) in db.rows(ever, values)):
            raise StepError(
                f"this step reads {column}, but the steps that fill {source} no longer write that column.",
                hint="Bring it back there, even as a null, or take it out of this step.",
            )


def refuse_stale(db: Database, spec: Transfer, plan: TransferSql, target: Table, own: Sequence[int]) -> None:
    """A later row that `where` leaves out may end its key, or be of another part that uses the same keys.

    It looks at the whole source, since a backfill or a take-back can bring out a row that is older.
    """
    if not (spec.key and spec.where) or spec.filter_first:
        return
    key, latest = [quote(name) for name in target.spelled(spec.key)], plan.latest
    by_value = quote(target.spelled([latest])[0]) if latest else None
    if spec.mode == "delta":
        plan = plan.picking(f"{REQUEST} IS NOT NULL")
    left_out = plan.left_out([*spec.key, latest] if latest else spec.key)
    is_same_key = " AND ".join(f"present.{name} = excluded.{name}" for name in key)
    is_same_key += f" AND present.{VALID_TO} IS NULL" * bool(spec.history)
    query = (
        f"SELECT {', '.join(f'present.{name}' for name in key)} FROM ({left_out}) AS excluded "
        f"JOIN {target.sql} AS present ON {is_same_key} WHERE present.{REQUEST} + 0 IN {number_list(own)} "
        f"AND present.{ORIGIN} <> excluded.{ORIGIN} AND {is_later(db, by_value)} LIMIT 1"
    )
    ignore = "If the rows that `where` leaves out do not count, set `filter_first: true`."
    try:
        found = db.rows(query, plan.values)
    except DatabaseError as error:  # as when `where` keeps bad values from a cast
        message = f"the keys of the rows that `where` leaves out cannot be read: {error}"
        raise StepError(message, hint=ignore) from error
    if found:
        named = ", ".join(f"{name} {as_text(cell)!r}" for name, cell in zip(spec.key, found[0], strict=True))
        raise StepError(
            f"`where` leaves out the latest row for {named}, so {target} would keep an older one.",
            hint=f"{ignore} If the latest row decides, move `where` to a further transfer from {target}, "
            "and run this one once with `mode: full`.",
        )
