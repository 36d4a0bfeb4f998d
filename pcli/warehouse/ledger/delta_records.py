"""What the warehouse keeps of each `delta_by` load. A record counts while its request stands.

Each row that was read is kept as its delta value and a digest, which outlive `delete_requests`.
They are stored in sorted blocks, so that a load reads only those of its window.
"""

from __future__ import annotations

import json
import struct
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

import msgspec
from msgspec import Struct

from pcli.core.values import plural
from pcli.warehouse.db.base import BATCH_ROWS, Database
from pcli.warehouse.db.tables import short_hash
from pcli.warehouse.ledger.delta_scale import Point
from pcli.warehouse.ledger.requests import LANDED
from pcli.warehouse.sqltext import number_list

_SAME_FEED = "feed = (SELECT feed FROM _pc_requests WHERE number = :request)"
# Picks from _pc_requests those that stand, of the same delta as the request `:request`.
SAME_DELTA = f"{LANDED} AND {_SAME_FEED}"
_SO_FAR = f"({LANDED} OR number = :request) AND {_SAME_FEED}"
# vanished: the source no longer has the row. changed: another form of it has landed.
# removed: that form has also taken its place in the staging table. held: a gate had stopped it until then.
RowFate = Literal["vanished", "changed", "removed", "held"]
Place = tuple[int, int]  # a request, and a `_row` in it
Entry = tuple[
    Point, int, int
]  # a row's point, its digest and its `_row`, which is negative if it was rejected or erased
STYLE = 3  # how digests are made


class DeltaMark(Struct, frozen=True, omit_defaults=True):
    """How far a delta has read, and what it has learnt. Only a request that has found new rows leaves one."""

    column: str
    value: str | None = None  # None while all values lie in the future
    kind: str = ""  # of the values
    is_unique: bool = True  # no value has ever come twice
    since: int = 0  # the rows of earlier requests are not on record
    floor: Point | None = None  # nor is any row below this point
    may_change: bool | None = None  # whether a changed row gets a higher value, if that was settled once
    is_outdated: bool = False  # a later request has made the rows again; without it, the next load must
    like: str = ""  # one of the values, as a web API or a function writes it


class ReadSummary(Struct, frozen=True, omit_defaults=True):
    """What one request has read, whether or not it found new rows."""

    column: str
    start: str | None = None  # None is the very beginning
    end: str | None = None  # the highest value read
    mark: str | None = None  # below `end` if that is a stray
    known: int = 0  # rows that were read, but had landed before
    replaced: int = 0  # earlier forms of changed rows
    deleted: int | None = None  # rows whose key has left the source, if the delta follows that
    key: tuple[str, ...] = ()
    reread_from: str | None = None  # where the next request is to begin

    def __str__(self) -> str:
        start = "the beginning" if self.start is None else self.start
        facts = [f"{self.column} from {start}" + ("" if self.end is None else f" to {self.end}")]
        if self.end not in (None, self.mark):
            facts.append(f"the mark stays at {self.mark or 'the beginning'}")
        if self.known:
            facts.append(f"{plural(self.known, 'row')} known already")
        if self.replaced:
            facts.append(f"{plural(self.replaced, 'earlier row')} replaced")
        if self.deleted:
            facts.append(f"{plural(self.deleted, 'row')} deleted")
        return "; ".join(facts)


def last_mark(db: Database, request: int) -> tuple[int, DeltaMark] | None:
    """The delta's latest mark, and the request that left it."""
    found = _latest(db, "_pc_marks", "mark", request)
    return found and (found[0], msgspec.json.decode(found[1], type=DeltaMark))


def last_loads(db: Database, table: str) -> list[int]:
    """The latest request of each delta that loads this table."""
    query = "SELECT max(number) FROM _pc_requests JOIN _pc_marks ON request = number WHERE target = :table"
    return [number for (number,) in db.rows(f"{query} GROUP BY feed", {"table": table})]


def last_read(db: Database, request: int) -> tuple[int, ReadSummary] | None:
    """The delta's latest read, and its request."""
    found = _latest(db, "_pc_delta_reads", "facts", request)
    return found and (found[0], msgspec.json.decode(found[1], type=ReadSummary))


def read_by(db: Database, request: int) -> ReadSummary | None:
    if not db.table("_pc_delta_reads").columns:  # only a load brings the warehouse's format up to date
        return None
    found = db.value(f"SELECT facts FROM _pc_delta_reads WHERE request = {request}")
    return msgspec.json.decode(found, type=ReadSummary) if found else None


def store(db: Database, request: int, record: DeltaMark | ReadSummary) -> None:
    table, column = ("_pc_marks", "mark") if isinstance(record, DeltaMark) else ("_pc_delta_reads", "facts")
    db.execute(f"DELETE FROM {table} WHERE request = {request}")
    db.insert(table, {"request": request, column: msgspec.json.encode(record).decode()})


def _latest(db: Database, table: str, column: str, request: int) -> tuple[int, str] | None:
    found = db.rows(
        f"SELECT number, {column} FROM {table} JOIN _pc_requests ON number = request "
        f"WHERE {SAME_DELTA} ORDER BY number DESC LIMIT 1",
        {"request": request},
    )
    return (found[0][0], found[0][1]) if found else None


def earlier_requests(db: Database, request: int) -> list[int]:
    found = db.rows(f"SELECT number FROM _pc_requests WHERE {SAME_DELTA}", {"request": request})
    return [number for (number,) in found if number != request]


def query_name(text: str) -> str:
    return short_hash(*text.split())


def note_query(db: Database, text: str, feeds: Iterable[int]) -> None:
    """In a transaction of its own. The first that is noted also stands for those from before the upgrade."""
    values, is_known = {"name": query_name(text), "text": text}, "name IN (SELECT name FROM _pc_queries)"
    own = f"request IN (SELECT number FROM _pc_requests WHERE feed IN {number_list(feeds)})"
    with db.transaction():
        db.execute("INSERT INTO _pc_queries VALUES (:name, :text) ON CONFLICT DO NOTHING", values)
        db.execute(
            f"UPDATE _pc_deliveries SET name = :name WHERE kind = 'delta' AND {own} AND NOT {is_known}",
            values,
        )


def other_queries(db: Database, requests: Iterable[int], today: str) -> dict[int, str]:
    """For those of the requests that did not run today's."""
    found = db.rows(
        "SELECT request, d.name, text FROM _pc_deliveries AS d JOIN _pc_queries AS q ON q.name = d.name "
        f"WHERE request IN {number_list(requests)}"
    )
    return {request: text for request, name, text in found if name != query_name(today)}


class Block(NamedTuple):
    low: str
    high: str
    packed: str

    @classmethod
    def of(cls, entries: Sequence[Entry]) -> Block:
        """They must be in order."""
        packed = msgspec.json.encode(entries).decode()
        return cls(_sort_key(entries[0][0]), _sort_key(entries[-1][0]), packed)

    def entries(self) -> list[Entry]:
        return msgspec.json.decode(self.packed, type=list[Entry])

    def flipped(self, rows: Collection[int]) -> Block:
        """With the other sign for these rows."""
        entries = self.entries() if rows else ()
        changed = [(point, digest, -row if row in rows else row) for point, digest, row in entries]
        return Block.of(changed) if changed else self


class SeenRow(NamedTuple):
    point: Point
    digest: int
    place: Place
    layout: tuple[int, tuple[str, ...]]  # the style of the digest, and the columns that it is of
    is_cleared: bool  # by `delete_requests`
    has_vanished: bool

    @property
    def has_landed(self) -> bool:
        return self.place[1] > 0


def store_blocks(db: Database, request: int, columns: Sequence[str], blocks: Iterable[Block]) -> None:
    own = {"request": request, "names": json.dumps(columns), "style": STYLE}
    for low, high, packed in blocks:
        db.insert("_pc_delta_rows", own | {"low": low, "high": high, "block": packed})


def seen_from(
    db: Database, request: int, since: int, start: Point | None, end: Point | None = None
) -> Iterator[SeenRow]:
    """What the delta has read from `start` on and below `end`, without the rows that have changed since."""
    values = {"request": request, "start": "" if start is None else _sort_key(start)}
    below = "" if end is None else f"AND low <= '{_sort_key(end)}'"
    blocks = db.rows(
        "SELECT number, status, style, names, block FROM _pc_delta_rows "
        "JOIN _pc_requests ON number = request "
        f"WHERE {_SO_FAR} AND number >= {since} AND high >= :start {below} ORDER BY number",
        values,
    )
    for number, status, style, names, packed in blocks:
        entries, layout = Block("", "", packed).entries(), (style, tuple(json.loads(names)))
        entries = [
            each for each in entries if (start is None or each[0] >= start) and (end is None or each[0] < end)
        ]
        fates = db.rows(
            f"SELECT place, fate FROM _pc_delta_fates WHERE request = {number} "
            f"AND place IN {number_list(row for _, _, row in entries)} "
            f"AND (fate = 'removed' OR noticed_by IN (SELECT number FROM _pc_requests WHERE {_SO_FAR}))",
            values,
        )
        gone = {row for row, fate in fates if fate != "vanished"}
        vanished = {row for row, _ in fates} - gone
        for point, digest, row in entries:
            if row not in gone:
                yield SeenRow(point, digest, (number, row), layout, status == "expired", row in vanished)


def readers_from(db: Database, request: int, since: int, start: Point) -> list[int]:
    """The requests with rows from about `start` on, but none before the last that made rows again."""
    found = db.rows(
        "SELECT DISTINCT number FROM _pc_delta_rows JOIN _pc_requests ON number = request "
        f"WHERE {SAME_DELTA} AND number >= {since} AND high >= :start AND number >= "
        f"(SELECT coalesce(max(number), 0) FROM _pc_requests WHERE {SAME_DELTA} "
        "AND EXISTS (SELECT 1 FROM _pc_remade WHERE request = number))",
        {"request": request, "start": _sort_key(start)},
    )
    return [number for (number,) in found]


def cuts(db: Database, request: int, since: int, start: Point | None, size: int) -> list[Point]:
    """Rising points from about `start` on, with about `size` bytes of records between one and the next."""
    own = (
        f"FROM _pc_delta_rows JOIN _pc_requests ON number = request WHERE {SAME_DELTA} AND number >= {since} "
        f"AND high >= '{'' if start is None else _sort_key(start)}'"
    )
    found, below = set[Point](), 0
    for low, length in db.rows(f"SELECT low, length(block) {own} ORDER BY low", {"request": request}):
        if below >= size:
            block = db.value(f"SELECT block {own} AND low = :low LIMIT 1", {"request": request, "low": low})
            found.add(Block("", "", block).entries()[0][0])
            below = 0
        below += length
    return sorted(found)


def highest_up_to(db: Database, request: int, since: int, limit: Point) -> Point | None:
    """The highest point that the delta has read, among those not above `limit`."""
    below = (
        "FROM _pc_delta_rows JOIN _pc_requests ON number = request "
        f"WHERE {SAME_DELTA} AND number >= {since} AND low <= :top"
    )
    blocks = db.rows(
        f"SELECT low, high, block {below} AND high >= (SELECT max(low) {below})",
        {"request": request, "top": _sort_key(limit)},
    )
    points = (point for block in blocks for point, _, _ in Block(*block).entries())
    return max((point for point in points if point <= limit), default=None)


def note_landed(db: Database, request: int, rows: Iterable[int]) -> None:
    """These rows were rejected, and a retry has landed them."""
    rejected, own = {-row for row in rows}, f"request = {request}"
    for block in db.rows(f"SELECT low, high, block FROM _pc_delta_rows WHERE {own}") if rejected else ():
        values = {"old": block[2], "new": Block(*block).flipped(rejected).packed}
        db.execute(f"UPDATE _pc_delta_rows SET block = :new WHERE {own} AND block = :old", values)
    db.execute(f"UPDATE _pc_delta_fates SET place = -place WHERE {own} AND place IN {number_list(rejected)}")


def rows_read_before(db: Database, request: int) -> int:
    """How many rows the delta's earlier requests have read. Several forms of one row count once."""
    own, values = f"FROM _pc_requests WHERE {_SO_FAR}", {"request": request}
    read = db.value(f"SELECT coalesce(sum(rows_read), 0) {own}", values)
    former = db.value(
        "SELECT count(*) FROM (SELECT DISTINCT request, place FROM _pc_delta_fates "
        f"WHERE request IN (SELECT number {own}) "
        f"AND (fate = 'removed' OR fate = 'changed' AND noticed_by IN (SELECT number {own}))) AS former",
        values,
    )
    return int(read - former)


def has_vanished(db: Database, request: int) -> bool:
    """Whether the delta has missed a row that it had read."""
    own = f"(SELECT number FROM _pc_requests WHERE {_SO_FAR})"
    query = f"SELECT 1 FROM _pc_delta_fates WHERE request IN {own} AND noticed_by IN {own}"
    return bool(db.rows(f"{query} AND fate = 'vanished' LIMIT 1", {"request": request}))


def note_fate(db: Database, request: int, places: Iterable[Place], fate: RowFate) -> None:
    for some in _listed(places):
        db.execute(f"INSERT INTO _pc_delta_fates SELECT *, {request}, '{fate}' FROM ({some}) AS places")


def removed_by(db: Database, request: int, places: Iterable[Place]) -> set[Place]:
    """Those of these rows that the request has replaced."""
    own = f"SELECT request, place FROM _pc_delta_fates WHERE noticed_by = {request} AND fate = 'removed'"
    found = (db.rows(f"{own} AND (request, place) IN ({some})") for some in _listed(places))
    return {(number, row) for rows in found for number, row in rows}


def note_return(db: Database, places: Iterable[Place]) -> None:
    """These rows had vanished, and are back as they were."""
    for some in _listed(places):
        db.execute(f"DELETE FROM _pc_delta_fates WHERE fate = 'vanished' AND (request, place) IN ({some})")


def _listed(places: Iterable[Place]) -> Iterator[str]:
    rest = iter(sorted(places))
    while some := list(islice(rest, BATCH_ROWS)):
        yield f"VALUES {', '.join(f'({number}, {row})' for number, row in some)}"


def _sort_key(point: Point) -> str:
    """Hex digits, which sort alike under every collation. Close numbers may share one."""
    if isinstance(point, str):
        return point.encode(errors="replace").hex()
    (bits,) = struct.unpack(">Q", struct.pack(">d", point))
    return f"{bits ^ (2**64 - 1 if point < 0 else 2**63):016x}"
