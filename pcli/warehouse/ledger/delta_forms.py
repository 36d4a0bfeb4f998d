"""The earlier forms of a delta's rows: finding them by key, and keeping them for a take-back or a history."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby

from pcli.errors import PcError
from pcli.warehouse.db.base import MANY_ROWS, Column, Database, Table
from pcli.warehouse.db.tables import ensure_index, fit_table, short_hash
from pcli.warehouse.ledger import backlog, delta_records
from pcli.warehouse.ledger.backlog import OriginSpan
from pcli.warehouse.ledger.delta_records import Place
from pcli.warehouse.specs import ORIGIN, OWN_PREFIX, PLACE, PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list, quote

_REPLACED_BY = "_pc_replaced_by"


def holders(
    db: Database, target: Table, key: Sequence[str], rows: str, among: Collection[int]
) -> list[tuple[int, Place]]:
    """Pairs the `_row` of each row that SQL picks with the places in these requests that have its key."""
    if not among:
        return []
    names, listed = list(map(quote, key)), number_list(among)
    ensure_index(db, target, key)
    # From a table whose size it knows, the planner sees that the indexes are the way.
    db.execute(
        f"CREATE TEMP TABLE _pc_new_keys AS SELECT {ROW}, {', '.join(names)}, "
        f"{key_text(key)} AS _pc_text FROM {target.sql} WHERE {rows}"
    )
    db.analyze("_pc_new_keys")
    is_same = " AND ".join(f"held.{name} = fresh.{name}" for name in names)
    found = db.rows(
        f"SELECT fresh.{ROW}, held.{REQUEST}, held.{ROW} FROM _pc_new_keys AS fresh "
        f"CROSS JOIN {target.sql} AS held WHERE {is_same} AND held.{REQUEST} + 0 IN {listed} "
        f"UNION SELECT fresh.{ROW}, held.request, held.place FROM _pc_new_keys AS fresh "
        f"CROSS JOIN _pc_delta_keys AS held WHERE held.key_text = fresh._pc_text "
        f"AND held.request + 0 IN {listed} AND NOT EXISTS (SELECT 1 FROM _pc_delta_fates AS f "
        "WHERE f.request = held.request AND f.place = held.place AND f.fate = 'removed')"
    )
    db.execute("DROP TABLE _pc_new_keys")
    return [(own, (request, row)) for own, request, row in found]


def places_by_key(
    db: Database, target: Table, key: Sequence[str], among: Collection[int]
) -> dict[str, Place]:
    """The rows that these requests still have, cleared ones too, by what `key_texts` gives for them."""
    return {text: (request, row) for text, request, row in db.rows(held_keys(target, key, among))}


def held_keys(target: Table, key: Sequence[str], among: Collection[int]) -> str:
    """The same as a query for `key_text`, `request` and `place`."""
    listed = number_list(among)
    return (
        f"SELECT {key_text(key)} AS key_text, {REQUEST} AS request, {ROW} AS place "
        f"FROM {target.sql} WHERE {REQUEST} IN {listed} "
        "UNION ALL SELECT key_text, request, place FROM _pc_delta_keys AS held "
        f"WHERE request IN {listed} AND key_text LIKE '{key_prefix(key)}%' "
        "AND NOT EXISTS (SELECT 1 FROM _pc_delta_fates AS f "
        "WHERE f.request = held.request AND f.place = held.place AND f.fate = 'removed')"
    )


def key_texts(key: Sequence[str], rows: Iterable[Sequence[str]]) -> Iterator[str]:
    """As `key_text` makes them in the database."""
    prefix = key_prefix(key)
    return (prefix + "".join(f"{len(part)} {part}" for part in row) for row in rows)


def has_keys(db: Database, key: Sequence[str], request: int) -> bool:
    """Whether the keys of a cleared request are known."""
    own = f"request = {request} AND key_text LIKE '{key_prefix(key)}%'"
    return bool(db.rows(f"SELECT 1 FROM _pc_delta_keys WHERE {own} LIMIT 1"))


def before_clearing(db: Database, table: Table, requests: Collection[int]) -> None:
    """Of rows that `delete_requests` clears, only the keys are kept."""
    cleared = number_list(requests)
    of_deltas = f"SELECT request FROM _pc_marks WHERE request IN {cleared}"
    noted = 0
    for (number,) in db.rows(of_deltas):
        last = delta_records.last_read(db, number)
        if last and (key := last[1].key) and len(table.spelled(key)) == len(key):
            noted += db.execute(
                f"INSERT INTO _pc_delta_keys SELECT {key_text(key)}, {REQUEST}, {ROW} "
                f"FROM {table.sql} WHERE {REQUEST} = {number} AND {key_text(key)} IS NOT NULL"
            )
    if noted >= MANY_ROWS:
        db.analyze("_pc_delta_keys")
    forget(db, requests)


def tables(db: Database) -> list[Table]:
    return [db.table(name) for (name,) in db.rows("SELECT DISTINCT name FROM _pc_delta_forms")]


def forget(db: Database, requests: Collection[int]) -> None:
    """Deletes the copies of these requests' rows."""
    for copies in tables(db):
        db.execute(f"DELETE FROM {copies.sql} WHERE {REQUEST} IN {number_list(requests)}")


def keep(db: Database, target: Table, request: int, spans: Iterable[OriginSpan]) -> int:
    """Copies rows that this request is about to replace. Gives how many of them the table still has.

    With the request 0, no take-back restores them.
    """
    name = f"{OWN_PREFIX}forms_{short_hash(*(' '.join(each) for each in target.columns))}"
    copies = fit_table(db, db.table(name), [*target.columns, Column(_REPLACED_BY, db.types["integer"])])
    ensure_index(db, copies, [REQUEST, ROW])
    db.execute(f"INSERT INTO _pc_delta_forms VALUES ({request}, '{name}') ON CONFLICT DO NOTHING")
    listed = ", ".join(quote(each.name) for each in target.columns)
    copy = (
        f"INSERT INTO {name} ({listed}, {_REPLACED_BY}) SELECT {listed}, {request} FROM {target.sql} WHERE "
    )
    return sum(db.execute(copy + each) for each in backlog.place_conditions(spans))


def restore(db: Database, target: Table, request: int) -> tuple[list[OriginSpan], int]:
    """For a take-back: puts back the rows that the request had replaced.

    Gives their origins, and how many others had been cleared.
    """
    spans: list[OriginSpan] = []
    for (name,) in db.rows(f"SELECT name FROM _pc_delta_forms WHERE request = {request}"):
        own = f"FROM {name} WHERE {_REPLACED_BY} = {request}"
        if target.column(REQUEST) and db.rows(f"SELECT 1 {own} LIMIT 1"):
            listed = ", ".join(map(quote, shared_columns(target, db.table(name))))
            db.execute(f"INSERT INTO {target.sql} ({listed}) SELECT {listed} {own}")
            spans += backlog.spans_of(db, f"SELECT {PLACE} AS {ORIGIN} {own}")
            db.execute(
                f"DELETE FROM _pc_delta_fates WHERE noticed_by = {request} "
                f"AND (request, place) IN (SELECT {REQUEST}, {ROW} {own})"
            )
        db.execute(f"DELETE {own}")
    db.execute(f"DELETE FROM _pc_delta_forms WHERE request = {request}")
    spans = backlog.merged(spans)
    for number, alike in groupby(spans, lambda span: span.first // PLACES_PER_REQUEST):
        backlog.note_late_rows(db, target, number, list(alike))
    lost = db.value(f"SELECT count(*) FROM _pc_delta_fates WHERE noticed_by = {request} AND fate = 'removed'")
    return spans, lost


def shared_columns(target: Table, copies: Table) -> list[str]:
    names = [each.name for each in copies.columns if each.name != _REPLACED_BY]
    gone = [name for name in names if not target.column(name)]
    if gone and (new := [each.name for each in target.columns if not copies.column(each.name)]):
        raise PcError(
            f"the rows that would return to {target} have {gone[0]}, where the table now has {new[0]}.",
            hint=f"If the column was renamed, rename it in {copies} too. If not, drop it there.",
        )
    return target.spelled(names)


def key_text(key: Sequence[str]) -> str:
    """SQL for a text that no other key has. Each part follows its length, so parts cannot run together."""
    parts = (f"CAST({quote(name)} AS TEXT)" for name in key)
    return " || ".join([f"'{key_prefix(key)}'", *(f"length({part}) || ' ' || {part}" for part in parts)])


def key_prefix(key: Sequence[str]) -> str:
    """Four characters for the key's names."""
    return short_hash(*key)[:4]


def parts_of(text: str) -> Iterator[str]:
    """The values in a `key_text`."""
    rest = text[4:]
    while rest:
        length, _, rest = rest.partition(" ")
        yield rest[: int(length)]
        rest = rest[int(length) :]
