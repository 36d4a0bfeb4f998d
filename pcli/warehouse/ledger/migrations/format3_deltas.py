"""A delta's mark holds all that the delta has learnt, and the rows at a mark of format 1 become a block.

Format 2 told by a column's name whether changed rows get higher values. That is settled here, once.
"""

import base64
import json
import math
import re
import struct
import zlib
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from typing import Any

from pcli.warehouse.db.base import Database

_SCHEMA = (
    # How the block's digests were made: the number of the format.
    "ALTER TABLE _pc_delta_rows ADD COLUMN style BIGINT DEFAULT 2",
    # The tables that hold copies of the rows that a request has replaced.
    "CREATE TABLE _pc_delta_forms (request BIGINT NOT NULL, name TEXT NOT NULL, PRIMARY KEY (request, name))",
    # The text of each delta's query, by the name that its deliveries have.
    "CREATE TABLE _pc_queries (name TEXT PRIMARY KEY, text TEXT NOT NULL)",
    # Only cleared rows need their keys noted now.
    "DELETE FROM _pc_delta_keys "
    "WHERE request NOT IN (SELECT number FROM _pc_requests WHERE status = 'expired')",
)
_OF_CREATION = re.compile(r"(?i)^(?!.*(?:upd|chang|mod)).*(?:creat(?:ed|ion|e_)|insert)")
_OF_CHANGE = re.compile(r"(?i)upd|chang|mod|version|rev|seq|scn|xmin|stamp|time|date|dat$|(?:^|_)(?:at|ts)$")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")
_NO_ROW = 10**10 - 1  # places from here down stand for rows whose own are not known


def apply(db: Database) -> None:
    reads = {
        request: json.loads(text) for request, text in db.rows("SELECT request, facts FROM _pc_delta_reads")
    }
    marks = db.rows(
        "SELECT request, feed, target, mark FROM _pc_marks JOIN _pc_requests ON number = request "
        "ORDER BY request"
    )
    for statement in _SCHEMA:
        db.execute(statement)
    _unpack_blocks(db)
    floors: dict[int, dict[str, Any]] = defaultdict(dict)
    for request, feed, target, text in marks:
        old, read = json.loads(text), reads.get(request)
        value = None if old["value"] is None else str(old["value"])
        if read is None:
            floors[feed] = _note_rows(db, request, target, old, floors[feed].get("is_unique", True))
        mark = floors[feed] | {"column": old["column"], "value": value, "kind": (read or {}).get("kind", "")}
        mark["is_unique"] = mark.get("is_unique", True) and (read or {}).get("is_unique", True)
        mark["may_change"] = _may_change(old["column"], value)
        db.execute(f"UPDATE _pc_marks SET mark = :mark WHERE request = {request}", {"mark": json.dumps(mark)})


def _unpack_blocks(db: Database) -> None:
    """Packing them took a seventh of a first load's time."""
    for ends in db.rows("SELECT DISTINCT request, low, high FROM _pc_delta_rows"):
        own, values = (
            "request = :request AND low = :low AND high = :high",
            dict(zip(("request", "low", "high"), ends, strict=True)),
        )
        for (packed,) in db.rows(f"SELECT DISTINCT block FROM _pc_delta_rows WHERE {own}", values):
            plain = zlib.decompress(base64.b64decode(packed)).decode()
            db.execute(
                f"UPDATE _pc_delta_rows SET block = :plain WHERE {own} AND block = :packed",
                values | {"plain": plain, "packed": packed},
            )


def _may_change(column: str, value: str | None) -> bool | None:
    """None leaves it to the column's type."""
    if _OF_CREATION.search(column):
        return False
    if value is None or not (value.lstrip("-").isdecimal() or isinstance(_point(value), str)):
        return None
    if not _OF_CHANGE.search(column):
        return False
    return None if re.search(r"(?i)(?:id|no|nr|number)$", column) else True


def _note_rows(
    db: Database, request: int, target: str, old: dict[str, Any], was_unique: bool
) -> dict[str, Any]:
    """Format 1 knew the rows at its mark, and none below it."""
    point = _point(str(old["value"]))
    digests = [int(digest, 16) for digest, count in old["seen"].items() for _ in range(count)]
    if not digests:  # it could not find a 4-byte float again, though it had loaded its rows
        return {"since": request, "floor": math.nextafter(point, math.inf), "is_unique": False}
    own_row = _row_at(db, request, target, old["column"], point) if len(digests) == 1 else None
    entries = [(point, digest, own_row or _NO_ROW - at) for at, digest in enumerate(digests)]
    for at, (_, _, row) in enumerate(entries, 1):
        db.execute(f"UPDATE _pc_delta_fates SET place = {row} WHERE request = {request} AND place = {-at}")
    block = json.dumps(entries)
    ends = dict.fromkeys(("low", "high"), _sort_key(point))
    db.insert(
        "_pc_delta_rows",
        {"request": request, **ends, "names": json.dumps(old["hashed"]), "block": block, "style": 1},
    )
    return {"since": request, "floor": point, "is_unique": was_unique and own_row is not None}


def _row_at(db: Database, request: int, target: str, name: str, point: Any) -> int | None:
    """The `_row` that has this whole number."""
    table = db.table(target)
    column = table.column(name)
    if (
        not column
        or not table.column("_row")
        or type(point) is not int
        or column.kind not in ("integer", "text")
    ):
        return None
    quoted = '"' + column.name.replace('"', '""') + '"'
    own = f"_request = {request} AND CAST({quoted} AS TEXT) = '{point}'"
    row: int | None = db.value(f"SELECT _row FROM {table.sql} WHERE {own}")
    return row


def _point(value: str) -> Any:
    if _NUMBER.fullmatch(value):
        number = Decimal(value)
        return int(number) if number == number.to_integral_value() else float(number)
    if re.match(r"\d{4}-\d\d-\d\d(?:$|[ T])", value):
        with suppress(ValueError):
            moment = datetime.fromisoformat(value)
            since_1970 = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime(1970, 1, 1, tzinfo=UTC)
            return since_1970 // timedelta(microseconds=1)
    return value


def _sort_key(point: Any) -> str:
    if isinstance(point, str):
        return point.encode(errors="replace").hex()
    (bits,) = struct.unpack(">Q", struct.pack(">d", point))
    return f"{bits ^ (2**64 - 1 if point < 0 else 2**63):016x}"
