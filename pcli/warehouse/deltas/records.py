"""What the warehouse keeps of each `delta_by` load. A record counts while its request stands."""

from __future__ import annotations

import msgspec
from msgspec import Struct

from pcli.model.values import plural
from pcli.warehouse.database import Database
from pcli.warehouse.requests import LANDED

# Picks from _pc_requests those that stand, of the same delta as the request `:request`.
SAME_DELTA = (
    f"{LANDED} AND (kind, source, target, name) = "
    "(SELECT kind, source, target, name FROM _pc_requests WHERE number = :request)"
)


class Mark(Struct, frozen=True, omit_defaults=True):
    """How far a delta has read. Only a request that has found new rows leaves one."""

    column: str
    value: int | float | str | None  # None while all values lie in the future
    # A mark of format 1 knows the rows at its value, and none below it.
    hashed: list[str] | None = None  # the columns that the hashes are of
    seen: dict[str, int] = {}  # how many rows have each hash


class Read(Struct, frozen=True, omit_defaults=True):
    """What one request has read, whether or not it found new rows."""

    column: str
    start: str | None = None  # None is the very beginning
    end: str | None = None  # the highest value read
    mark: str | None = None  # below `end` if that is a stray
    kind: str = ""  # of the values
    known: int = 0  # rows that were read, but had landed before
    replaced: int = 0  # earlier forms of changed rows
    is_unique: bool = True  # no value has ever come twice
    key: tuple[str, ...] = ()  # the `key` under which the rows of all requests so far are noted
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
        return "; ".join(facts)


def last_mark(db: Database, request: int, *, of_format_1: bool = False) -> tuple[int, Mark] | None:
    """The delta's latest mark, and the request that left it."""
    is_old = "AND number NOT IN (SELECT request FROM _pc_delta_reads)" if of_format_1 else ""
    found = _latest(db, "_pc_marks", "mark", request, is_old)
    return found and (found[0], msgspec.json.decode(found[1], type=Mark))


def last_read(db: Database, request: int) -> tuple[int, Read] | None:
    """The delta's latest read, and its request."""
    found = _latest(db, "_pc_delta_reads", "facts", request)
    return found and (found[0], msgspec.json.decode(found[1], type=Read))


def read_by(db: Database, request: int) -> Read | None:
    if not db.table("_pc_delta_reads").columns:  # only a load brings the warehouse's format up to date
        return None
    found = db.value(f"SELECT facts FROM _pc_delta_reads WHERE request = {request}")
    return msgspec.json.decode(found, type=Read) if found else None


def store_mark(db: Database, request: int, mark: Mark) -> None:
    db.insert("_pc_marks", {"request": request, "mark": msgspec.json.encode(mark).decode()})


def store_read(db: Database, request: int, read: Read) -> None:
    db.execute(f"DELETE FROM _pc_delta_reads WHERE request = {request}")
    db.insert("_pc_delta_reads", {"request": request, "facts": msgspec.json.encode(read).decode()})


def _latest(db: Database, table: str, column: str, request: int, more: str = "") -> tuple[int, str] | None:
    found = db.rows(
        f"SELECT number, {column} FROM {table} JOIN _pc_requests ON number = request "
        f"WHERE {SAME_DELTA} {more} ORDER BY number DESC LIMIT 1",
        {"request": request},
    )
    return (found[0][0], found[0][1]) if found else None
