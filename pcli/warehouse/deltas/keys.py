"""`key` on an infopackage: finding the earlier forms of the rows that have just landed."""

from __future__ import annotations

from collections.abc import Sequence

from pcli.warehouse.database import Database, Table
from pcli.warehouse.deltas.records import SAME_DELTA
from pcli.warehouse.deltas.seen import Place, among
from pcli.warehouse.specs import REQUEST, ROW
from pcli.warehouse.sqltext import quote
from pcli.warehouse.tables import short_hash


def note_keys(db: Database, target: Table, key: Sequence[str], request: int, noted_up_to: int) -> None:
    """Notes the keys of the delta's requests that lie between `noted_up_to` and `request`.

    They are kept apart from the staging table, since `delete_requests` may clear that.
    """
    earlier = f"SELECT number FROM _pc_requests WHERE {SAME_DELTA} AND number > {noted_up_to}"
    for (number,) in db.rows(earlier, {"request": request}):
        _note(db, target, key, number)


def replace_keys(db: Database, target: Table, key: Sequence[str], request: int) -> list[Place]:
    """Notes the keys of this request's rows, and gives the rows that have had those keys until now."""
    earlier = (
        f"FROM _pc_delta_keys WHERE key_text IN (SELECT {_text(target, key)} FROM {target.sql} "
        f"WHERE {REQUEST} = :request) AND EXISTS "
        f"(SELECT 1 FROM _pc_requests WHERE number = _pc_delta_keys.request AND {SAME_DELTA})"
    )
    places = db.rows(f"SELECT DISTINCT request, place {earlier}", {"request": request})
    if places:
        db.execute(f"DELETE {earlier}", {"request": request})
    _note(db, target, key, request)
    return [(number, row) for number, row in places]


def holders_of(db: Database, target: Table, key: Sequence[str], place: Place) -> list[Place] | None:
    """The noted rows that have the key of the row at this place. None if that key is empty."""
    text = db.value(f"SELECT {_text(target, key)} FROM {target.sql} WHERE {_is_at(place)}")
    query = (
        "SELECT request, place FROM _pc_delta_keys JOIN _pc_requests ON number = request "
        f"WHERE key_text = :text AND {SAME_DELTA}"
    )
    found = db.rows(query, {"text": text, "request": place[0]})
    return None if text is None else [(number, row) for number, row in found]


def hand_over(
    db: Database, target: Table, key: Sequence[str], earlier: Sequence[Place], place: Place
) -> None:
    """Notes that one row's key is now its own, and no longer that of the earlier rows."""
    text = f"(SELECT {_text(target, key)} FROM {target.sql} WHERE {_is_at(place)})"
    if earlier:
        db.execute(
            f"DELETE FROM _pc_delta_keys WHERE key_text = {text} AND {among('request, place', earlier)}"
        )
    db.execute(
        f"INSERT INTO _pc_delta_keys (key_text, request, place) VALUES ({text}, {place[0]}, {place[1]})"
    )


def are_noted(db: Database, request: int) -> bool:
    return bool(db.rows(f"SELECT 1 FROM _pc_delta_keys WHERE request = {request} LIMIT 1"))


def _note(db: Database, target: Table, key: Sequence[str], request: int) -> None:
    db.execute(
        f"INSERT INTO _pc_delta_keys (key_text, request, place) "
        f"SELECT {_text(target, key)}, {REQUEST}, {ROW} FROM {target.sql} WHERE {REQUEST} = {request}"
    )


def _is_at(place: Place) -> str:
    return f"{REQUEST} = {place[0]} AND {ROW} = {place[1]}"


def _text(target: Table, key: Sequence[str]) -> str:
    """SQL for a text that no other key has. Each part follows its length, so parts cannot run together."""
    parts = (f"CAST({quote(column.name)} AS TEXT)" for name in key if (column := target.column(name)))
    return " || ".join([f"'{short_hash(*key)[:4]}'", *(f"length({part}) || ' ' || {part}" for part in parts)])
