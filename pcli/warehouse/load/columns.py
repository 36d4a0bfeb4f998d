"""A load whose columns change: a new one in its source is told once, and a wider type reaches all tables."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping, Sequence

from pcli.core.text import first_few
from pcli.system.warnings import warn
from pcli.warehouse.db.base import Column, Database, Table
from pcli.warehouse.db.tables import type_change
from pcli.warehouse.formats.batch import squeezed
from pcli.warehouse.ledger import backlog
from pcli.warehouse.ledger.feeds import Feed
from pcli.warehouse.ledger.recipes import TransferRecipe, last_recipe
from pcli.warehouse.ledger.shadow import shadow_of
from pcli.warehouse.ledger.transfer_sql import misfits, selected
from pcli.warehouse.progress import say
from pcli.warehouse.specs import Kind, Load, Transfer, column_names

_WIDER = {("integer", "decimal"), ("integer", "text"), ("decimal", "text"), ("date", "timestamp")}


def tell_new_columns(db: Database, feed: Feed, spec: Load, found: Mapping[str, Sequence[str]]) -> None:
    """`found` has the columns of each delivery. The feed's first one only shows what is usual."""
    # A query that lists its columns changes them only by an edit, and a delta tells of those that it loads.
    if not found or (spec.query and ("*" not in spec.query or (spec.delta_by and not spec.fields))):
        return
    stored = db.value(f"SELECT names FROM _pc_columns WHERE feed = {feed.number}")
    known = set(json.loads(stored) if stored else map(squeezed, next(iter(found.values()))))
    wanted = [name for names in column_names(spec.fields).values() for name in names]
    loaded = {squeezed(part) for name in wanted for part in (name, name.partition(".")[0])}
    for source, names in found.items():
        if new := [each.strip() for each in names if each.strip() and squeezed(each) not in known | loaded]:
            one = f"a new column {new[0]}" if len(new) == 1 else f"the new columns {first_few(new, 10)}"
            fate = "which `fields` leaves out" if spec.fields else f"which {feed.target} has gained"
            # A header can be a row of data, so only the log has the names.
            warn(f"{source} has {one[:300]}, {fate}.", sendable=f"{source} has a new column.")
        known.update(map(squeezed, names))
    if (text := json.dumps(sorted(known))) != stored:
        db.execute(f"DELETE FROM _pc_columns WHERE feed = {feed.number}")
        db.insert("_pc_columns", {"feed": feed.number, "names": text})


def retyped(table: Table, kinds: Mapping[str, Kind]) -> list[tuple[Column, Kind]]:
    """The columns that have another type than their fields, with the latter."""
    pairs = ((table.column(name), kind) for name, kind in kinds.items())
    return [(column, kind) for column, kind in pairs if column and column.kind not in (kind, None)]


def is_wider(column: Column, kind: Kind | None) -> bool:
    """Whether the type holds all that the column can."""
    return (column.kind, kind) in _WIDER


def check_types(table: Table, kinds: Mapping[str, Kind], *, may_widen: bool = True) -> None:
    """Another step may have widened a column of whole numbers, and that still takes them."""
    for column, kind in retyped(table, kinds):
        if not (is_wider(column, kind) and may_widen) and not (
            kind == "integer" and (kind, column.kind) in _WIDER
        ):
            raise type_change(table, column, kind)


def widen(db: Database, table: Table, kinds: Mapping[str, Kind]) -> Table:
    """Also in the tables further on, whose locks the caller holds. Their rows keep their values."""
    wider = [(column, kind) for column, kind in retyped(table, kinds) if is_wider(column, kind)]
    _widen(db, table, [Column(column.name, db.types[kind]) for column, kind in wider], ())
    return db.table(str(table)) if wider else table


def _widen(db: Database, table: Table, columns: Sequence[Column], above: Collection[str]) -> None:
    if not columns:
        return
    db.widen(table, columns)
    shadow = shadow_of(db, table.id)
    if copied := [each for each in columns if shadow.column(each.name)]:
        db.widen(shadow, copied)
    for each in columns:
        say(f"{each.name} in {table} is {each.kind} now")
    for route in backlog.followers(db, table.id):
        if route.target in above:
            continue
        plain = Transfer(source=route.source, target=route.target, select={n: n for n, _ in columns})
        spec, values = last_recipe(db, route) or TransferRecipe(plain, {})
        target = db.table(route.target)
        unfit = misfits(selected(db, spec, values, db.table(str(table))), target)
        further = [Column(old.name, new.type) for old, new in unfit if is_wider(old, new.kind)]
        _widen(db, target, further, [*above, table.id])
