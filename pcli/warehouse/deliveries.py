"""The record of deliveries: what each file or query gave, its place in their order, and if it is live."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from pcli.warehouse.database import NO_VALUES, Database, Table, Values
from pcli.warehouse.requests import linked_tables
from pcli.warehouse.specs import PLACES_PER_REQUEST, Caller
from pcli.warehouse.sqltext import number_list
from pcli.warehouse.tables import short_hash

# delta: a query with `delta_by`. table: rows that no load wrote.
DeliveryKind = Literal["file", "query", "delta", "table"]
# skipped: a duplicate. outdated: a newer snapshot is live. The files of both stay known.
DeliveryStatus = Literal["live", "skipped", "outdated", "replaced", "deleted"]

_PER_REQUEST = 10**6
_PER_DAY = 10**14
_FIRST_DAY, _LAST_DAY = date(1900, 1, 1), date(2149, 12, 31)  # a rank must fit in 64 bits


class Delivery(Struct):
    number: int  # rises with arrival
    target: str
    request: int
    kind: DeliveryKind
    name: str  # a path, or what stands for a query
    step: str  # chain/step
    params: str = ""  # JSON, with a hash for each value; empty in a record of format 1
    day: str = ""  # if it goes by one
    status: DeliveryStatus = "live"
    is_snapshot: int = 0
    rank: int | None = None  # its place in the order: the day, then the arrival
    first_row: int = 0  # as a PLACE; 0 if it has none
    last_row: int = 0
    rows_written: int = 0
    rows_offered: int = 0  # with those that a grown file had before
    digest: str = ""
    size: int = 0
    stamp: str = ""
    top_row: str = ""  # a hash of a file's first row
    grown_from: int | None = None  # the delivery with the first rows of a file that has grown
    replaced_by: int | None = None  # a request

    def __str__(self) -> str:
        return f"{self.title} (request {self.request})"

    @property
    def title(self) -> str:
        return self.name if self.kind == "file" else "the result" + f" for {self.day}" * bool(self.day)

    def hold_rows(self, rows_before: int, rows: int, rejected: int = 0) -> None:
        """Notes which of its request's rows are its own. Rejected rows count among `rows_before`."""
        before = self.request * PLACES_PER_REQUEST + rows_before
        self.first_row, self.last_row = (before + 1, before + rows + rejected) if rows + rejected else (0, 0)
        self.rows_written = self.rows_offered = rows

    def is_of_same_load(self, other: Delivery) -> bool:
        """Whether both come from one step or name, with the same params. A param that only one has is new."""
        mine, theirs = (json.loads(each.params or "{}") for each in (self, other))
        return (self.step == other.step or self.name == other.name) and all(
            mine[name] == theirs[name] for name in mine.keys() & theirs.keys()
        )


def new(
    caller: Caller,
    target: Table,
    request: int,
    kind: DeliveryKind,
    name: str,
    *,
    index: int = 0,
    params: Mapping[str, str] = {},
) -> Delivery:
    """`index` counts the deliveries of one request. `params` tell it from others of its step."""
    hashed = json.dumps({key.lower(): short_hash(value) for key, value in params.items()}, sort_keys=True)
    step = f"{caller.chain}/{caller.step}".lower()
    return Delivery(request * _PER_REQUEST + index, target.id, request, kind, name, step, hashed)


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


def record(db: Database, delivery: Delivery) -> None:
    delivery.rank = rank_of(db, delivery)
    db.insert("_pc_deliveries", asdict(delivery))


def find(db: Database, where: str, values: Values = NO_VALUES) -> list[Delivery]:
    """In the order of their arrival."""
    query = (
        f"SELECT {', '.join(Delivery.__struct_fields__)} FROM _pc_deliveries WHERE {where} ORDER BY number"
    )
    return [Delivery(*row) for row in db.rows(query, values)]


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


def lookup(column: str, origin: str) -> str:
    """SQL for a column of the delivery that an origin belongs to; 0 if there is none."""
    return (
        f"coalesce((SELECT d.{column} FROM _pc_deliveries AS d WHERE d.first_row BETWEEN 1 AND {origin} "
        "ORDER BY d.first_row DESC LIMIT 1), 0)"
    )
