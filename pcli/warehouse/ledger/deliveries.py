"""Deliveries: what each file or query gave, and its place in their order."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from datetime import date
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from pcli.warehouse.db.base import NO_VALUES, Database, Table, Values
from pcli.warehouse.db.tables import short_hash
from pcli.warehouse.ledger.requests import linked_tables
from pcli.warehouse.specs import PLACES_PER_REQUEST, Caller
from pcli.warehouse.sqltext import number_list

# delta: a query with `delta_by`. table: rows that no load wrote.
DeliveryKind = Literal["file", "query", "delta", "table"]
# live: the stored word for a current delivery.
# skipped: a duplicate. outdated: a file of another name has its partition. dismissed: taken back for good.
DeliveryStatus = Literal["live", "skipped", "outdated", "dismissed", "replaced", "deleted"]
KNOWN = "status IN ('live', 'skipped', 'outdated', 'dismissed')"  # such a file does not load again
CURRENT = "target = :target AND status = 'live'"

_LISTED = 1000
_PER_REQUEST = 10**6
_PER_DAY = 10**14
HAS_OWN_PLACE = f"d.rank % {_PER_DAY} = d.number"  # SQL for a delivery `d` that corrects no other
_FIRST_DAY, _LAST_DAY = date(1900, 1, 1), date(2149, 12, 31)  # a rank must fit in 64 bits


class Delivery(Struct):
    number: int  # rises with arrival
    target: str
    request: int
    kind: DeliveryKind
    name: str  # a path, or what stands for a query
    step: str  # chain/step
    params: str = "{}"  # JSON, with a hash for each value, by lower-case name
    day: str = ""  # if it goes by one
    status: DeliveryStatus = "live"
    is_snapshot: int = 0
    rank: int | None = None  # its place in the order: the day, then the arrival
    first_row: int = 0  # as a PLACE; 0 if it has none
    last_row: int = 0
    rows_written: int = 0
    rows_offered: int = 0  # with those that a grown file had before
    rows_read: int = 0  # with the rejected and erased ones too
    slot: str = ""  # its partition: a query's day, or a key for the values that `replaces` names
    scope: str = ""  # a key that is equal for the files that are compared with each other
    keyed_by: str = ""  # a key for how those two were worked out
    name_key: str = ""  # equal for a file in any letter case, packed or not
    archive: str = ""  # the `name_key` of the one that it came in
    digest: str = ""
    size: int = 0
    stamp: str = ""  # a file's size and times, or what a load has learnt of a web API's pages
    fields: str = "[]"  # JSON: the columns that a file filled, in lower case
    fingerprint: str = ""  # `rows_read` and, if it has a `sample`, a hash of its rows in any order
    sample: str = ""  # the lowest hashes of its rows
    grown_from: int | None = None  # the delivery with the first rows of a file that has grown
    replaced_by: int | None = None  # a request
    series: int = 0  # equal for snapshots that follow each other
    is_past: int = 0  # a later snapshot has followed it, and has not just corrected it

    def __str__(self) -> str:
        return f"{self.title} (request {self.request})"

    @property
    def title(self) -> str:
        return self.name if self.kind == "file" else "the result" + f" for {self.day}" * bool(self.day)

    def note_rows(self, rows_before: int, rows: int, others: int = 0) -> None:
        """Notes which of its request's rows are its own. `others` are those rejected or erased."""
        before, self.rows_read = self.request * PLACES_PER_REQUEST + rows_before, rows + others
        self.first_row, self.last_row = (before + 1, before + self.rows_read) if self.rows_read else (0, 0)
        self.rows_written = self.rows_offered = rows

    def join(self, request: int, index: int) -> None:
        """`index` counts the deliveries of one request."""
        self.request, self.number = request, request * _PER_REQUEST + index


def new(caller: Caller, target: Table, request: int, kind: DeliveryKind, name: str) -> Delivery:
    hashed = json.dumps({key.lower(): short_hash(value) for key, value in caller.params.items()})
    step = f"{caller.chain}/{caller.step}".lower()
    return Delivery(request * _PER_REQUEST, target.id, request, kind, name, step, hashed)


def key_for(*parts: str) -> str:
    """Long enough to stand for them among millions, and safe in SQL text."""
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()[:20]


def of_feeds(numbers: Iterable[int]) -> str:
    """SQL for whether a delivery is of these feeds. It has its feed through its request."""
    return f"(SELECT r.feed FROM _pc_requests AS r WHERE r.number = request) IN {number_list(numbers)}"


def rank_of(db: Database, delivery: Delivery) -> int:
    """One with no day follows all that have come before it, into any table that its rows may meet."""
    if delivery.rank is not None:
        return delivery.rank
    if delivery.day:
        day = (max(_FIRST_DAY, min(date.fromisoformat(delivery.day), _LAST_DAY)) - _FIRST_DAY).days
    else:
        highest = (
            "SELECT max(rank) FROM _pc_deliveries "
            "WHERE target = :target AND status = 'live' AND kind <> 'table'"
        )
        tables = linked_tables(db, delivery.target)
        day = max(db.value(highest, {"target": table}) or 0 for table in tables) // _PER_DAY
    return day * _PER_DAY + delivery.number


def placing_request(delivery: Delivery) -> int:
    """The one whose place in the order it has: its own, or that of what it corrects."""
    return (delivery.rank or 0) % _PER_DAY // _PER_REQUEST or delivery.request


def record(db: Database, delivery: Delivery) -> None:
    delivery.rank = rank_of(db, delivery)
    db.insert("_pc_deliveries", asdict(delivery))


def update(db: Database, delivery: Delivery) -> None:
    row = asdict(delivery)
    changes = ", ".join(f"{name} = :{name}" for name in row if name != "number")
    db.execute(f"UPDATE _pc_deliveries SET {changes} WHERE number = :number", row)


def find(db: Database, where: str, values: Values = NO_VALUES, *, last: int | None = None) -> list[Delivery]:
    """In the order of their arrival."""
    query = f"SELECT {', '.join(Delivery.__struct_fields__)} FROM _pc_deliveries WHERE {where}"
    if last:
        return [Delivery(*row) for row in db.rows(f"{query} ORDER BY number DESC LIMIT {last}", values)][::-1]
    # Sorted here, or the database might pick the index that has the order over the one that finds them.
    return sorted((Delivery(*row) for row in db.rows(query, values)), key=lambda each: each.number)


def key_lists(keys: Iterable[str]) -> Iterator[str]:
    """As lists for SQL's IN, each short enough for one statement."""
    unique = list(dict.fromkeys(keys))
    for start in range(0, len(unique), _LISTED):
        yield "(" + ", ".join(f"'{key}'" for key in unique[start : start + _LISTED]) + ")"


def of_request(db: Database, request: int) -> list[Delivery]:
    return find(db, f"request = {request}")


def set_status(
    db: Database, found: Iterable[Delivery], status: DeliveryStatus, replaced_by: int | None = None
) -> None:
    numbers = number_list(each.number for each in found)
    db.execute(
        f"UPDATE _pc_deliveries SET status = :status, replaced_by = :by WHERE number IN {numbers}",
        {"status": status, "by": replaced_by},
    )


def lookup(db: Database, column: str, origin: str) -> str:
    """SQL for a column of the delivery that an origin belongs to; 0 if there is none."""
    is_earlier = f"d.first_row BETWEEN 1 AND {origin}"
    is_earlier += db.same_block("d.first_row", origin, PLACES_PER_REQUEST)
    return (
        f"coalesce((SELECT d.{column} FROM _pc_deliveries AS d WHERE {is_earlier} "
        "ORDER BY d.first_row DESC LIMIT 1), 0)"
    )
