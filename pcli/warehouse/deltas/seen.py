"""The rows that a delta has read, each as its delta value and a digest. They outlive `delete_requests`.

They are stored in sorted, packed blocks, so that a load unpacks only those of its window.
"""

from __future__ import annotations

import base64
import hashlib
import json
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import Literal, NamedTuple

import msgspec

from pcli.warehouse.database import BATCH_ROWS, Database
from pcli.warehouse.deltas.records import SAME_DELTA
from pcli.warehouse.deltas.scale import Point
from pcli.warehouse.sqltext import number_list

# vanished: the source no longer has the row. changed: another form of it has landed.
# removed: that form has also taken its place in the staging table, which no take-back undoes.
Fate = Literal["vanished", "changed", "removed"]
Place = tuple[int, int]  # a request, and a `_row` in it
_SORTED_AT_ONCE = 100_000


class Entry(NamedTuple):
    point: Point
    digest: int
    row: int  # its `_row`; negative if it has not landed there, as when it was rejected


class Seen(NamedTuple):
    point: Point
    digest: int
    place: Place
    columns: tuple[str, ...]  # that the digest is of
    is_cleared: bool  # by `delete_requests`
    has_vanished: bool = False
    has_landed: bool = True  # it was not rejected


def digest_of(cells: Iterable[object]) -> int:
    text = "\0".join([cell if type(cell) is str else _as_text(cell) for cell in cells])
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=7).digest())


def store_entries(db: Database, request: int, columns: Sequence[str], entries: Iterator[Entry]) -> None:
    while run := sorted(islice(entries, _SORTED_AT_ONCE)):
        for start in range(0, len(run), BATCH_ROWS):
            block = run[start : start + BATCH_ROWS]
            packed = base64.b64encode(zlib.compress(msgspec.json.encode(block), 1)).decode()
            ends = {"low": _sort_key(block[0].point), "high": _sort_key(block[-1].point)}
            db.insert(
                "_pc_delta_rows", {"request": request, **ends, "names": json.dumps(columns), "block": packed}
            )


def seen_from(db: Database, request: int, start: Point | None) -> Iterator[Seen]:
    """What the delta of this request has read from `start` on, as it was stored."""
    return _stored(db, request, start, SAME_DELTA)


def seen_in(db: Database, request: int) -> Iterator[Seen]:
    """What this one request has read."""
    return _stored(db, request, None, "number = :request")


def note_landed(db: Database, request: int, rows: set[int]) -> None:
    """These rows were rejected, and a retry has landed them."""
    if not rows:
        return
    seen = list(seen_in(db, request))
    entries = (
        Entry(each.point, each.digest, abs(row) if -(row := each.place[1]) in rows else row) for each in seen
    )
    db.execute(f"DELETE FROM _pc_delta_rows WHERE request = {request}")
    store_entries(db, request, seen[0].columns, entries)
    db.execute(
        "UPDATE _pc_delta_fates SET place = -place "
        f"WHERE request = {request} AND -place IN {number_list(rows)}"
    )


def _stored(db: Database, request: int, start: Point | None, requests: str) -> Iterator[Seen]:
    blocks = db.rows(
        "SELECT number, status, names, block FROM _pc_delta_rows JOIN _pc_requests ON number = request "
        f"WHERE {requests} AND high >= :start ORDER BY number",
        {"request": request, "start": "" if start is None else _sort_key(start)},
    )
    for number, status, names, block in blocks:
        columns = tuple(json.loads(names))
        for point, digest, row in msgspec.json.decode(zlib.decompress(base64.b64decode(block))):
            if start is None or point >= start:
                yield Seen(point, digest, (number, row), columns, status == "expired", has_landed=row > 0)


def highest_up_to(db: Database, request: int, limit: Point) -> Point | None:
    """The highest point that the delta has read, among those not above `limit`."""
    blocks = db.rows(
        f"SELECT block FROM _pc_delta_rows JOIN _pc_requests ON number = request WHERE {SAME_DELTA} "
        "AND low <= :top AND high >= (SELECT max(low) FROM _pc_delta_rows "
        f"JOIN _pc_requests ON number = request WHERE {SAME_DELTA} AND low <= :top)",
        {"request": request, "top": _sort_key(limit)},
    )
    entries = (msgspec.json.decode(zlib.decompress(base64.b64decode(block))) for (block,) in blocks)
    return max((point for block in entries for point, _, _ in block if point <= limit), default=None)


def as_they_stand(db: Database, request: int, seen: Sequence[Seen]) -> list[Seen]:
    """Without the rows that have since changed, and with those marked that have vanished."""
    if not seen:
        return []
    fates = db.rows(
        "SELECT request, place, fate FROM _pc_delta_fates WHERE request >= :first "
        f"AND (fate = 'removed' OR noticed_by IN (SELECT number FROM _pc_requests WHERE {SAME_DELTA}))",
        {"request": request, "first": min(each.place[0] for each in seen)},
    )
    gone = {(number, row) for number, row, fate in fates if fate != "vanished"}
    vanished = {(number, row) for number, row, fate in fates if fate == "vanished"}
    return [
        each._replace(has_vanished=True) if each.place in vanished else each
        for each in seen
        if each.place not in gone
    ]


def note_fate(db: Database, request: int, places: Iterable[Place], fate: Fate) -> None:
    for some in in_batches(places):
        rows = ", ".join(f"({number}, {row}, {request}, '{fate}')" for number, row in some)
        db.execute(f"INSERT INTO _pc_delta_fates (request, place, noticed_by, fate) VALUES {rows}")


def note_return(db: Database, places: Iterable[Place]) -> None:
    """These rows had vanished, and are back as they were."""
    for some in in_batches(places):
        db.execute(f"DELETE FROM _pc_delta_fates WHERE fate = 'vanished' AND {among('request, place', some)}")


def in_batches(places: Iterable[Place]) -> Iterator[list[Place]]:
    rest = iter(places)
    while some := list(islice(rest, BATCH_ROWS)):
        yield some


def among(columns: str, places: Iterable[Place]) -> str:
    return f"({columns}) IN (VALUES {', '.join(f'({number}, {row})' for number, row in places)})"


def _as_text(cell: object) -> str:
    if isinstance(cell, datetime) and cell.tzinfo:  # the same in whatever zone the source shows it
        return str(cell - datetime(1970, 1, 1, tzinfo=UTC))
    return "\1" if cell is None else str(cell)


def _sort_key(point: Point) -> str:
    """Hex digits, which sort alike under every collation. Close numbers may share one."""
    if isinstance(point, str):
        return point.encode(errors="replace").hex()
    (bits,) = struct.unpack(">Q", struct.pack(">d", point))
    return f"{bits ^ (2**64 - 1 if point < 0 else 2**63):016x}"
