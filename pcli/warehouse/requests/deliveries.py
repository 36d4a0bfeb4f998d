"""Deliveries: what each file or query gave, its place in their order, and which others it replaces."""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import date
from typing import Literal, NamedTuple

from msgspec import Struct
from msgspec.structs import asdict

from pcli.errors import StepError
from pcli.warehouse.databases.tables import short_hash
from pcli.warehouse.databases.target import NO_VALUES, Database, Table, Values
from pcli.warehouse.progress import say
from pcli.warehouse.requests.log import linked_tables
from pcli.warehouse.specs import PLACES_PER_REQUEST, Caller, Load
from pcli.warehouse.sqltext import number_list, parameter_names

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
    fingerprint: str = ""  # of all its rows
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


def lookup(db: Database, column: str, origin: str) -> str:
    """SQL for a column of the delivery that an origin belongs to; 0 if there is none."""
    is_earlier = f"d.first_row BETWEEN 1 AND {origin}"
    if db.dialect == "duckdb":  # it would pair each row with every earlier delivery
        is_earlier += f" AND d.first_row // {PLACES_PER_REQUEST} = {origin} // {PLACES_PER_REQUEST}"
    return (
        f"coalesce((SELECT d.{column} FROM _pc_deliveries AS d WHERE {is_earlier} "
        "ORDER BY d.first_row DESC LIMIT 1), 0)"
    )


class Arrival(NamedTuple):
    """A delivery that is about to load."""

    delivery: Delivery
    replaces: Sequence[Delivery] = ()

    @classmethod
    def correcting(cls, delivery: Delivery, earlier: Sequence[Delivery]) -> Arrival:
        delivery.rank = max(each.rank or 0 for each in earlier)
        return cls(delivery, earlier)

    @property
    def replaces_rows(self) -> bool:
        return any(each.rows_written for each in self.replaces)


def as_snapshot(db: Database, delivery: Delivery) -> Arrival:
    """It replaces all others of its load, unless one of them is for a later day."""
    delivery.is_snapshot = 1
    earlier = _live_of_same_load(db, delivery)
    if delivery.day and (newer := [each for each in earlier if each.day > delivery.day]):
        delivery.status, delivery.replaced_by = "outdated", newer[-1].request
        say(f"{delivery.title} is passed over, since {newer[-1]} is a newer snapshot")
        return Arrival(delivery)
    return Arrival(delivery, earlier)


def query_arrival(db: Database, caller: Caller, target: Table, spec: Load, request: int) -> Arrival:
    """Raises StepError for a repeat whose meaning is open."""
    used = parameter_names(spec.query or "")
    params = {name: value for name, value in caller.params.items() if name.lower() in used}
    source = {":source": (spec.source or "").lower(), ":name": spec.name.lower()}
    name = short_hash(*(spec.query or "").split())
    kind: DeliveryKind = "delta" if spec.delta_by else "query"
    delivery = new(caller, target, request, kind, name, params=params | source)
    if spec.delta_by:
        return Arrival(delivery)
    delivery.day = caller.run_date if "run_date" in used else ""
    if spec.snapshot:
        return as_snapshot(db, delivery)
    earlier = [each for each in _live_of_same_load(db, delivery) if delivery.day in ("", each.day)]
    if not delivery.day:
        earlier = [each for each in earlier if not each.day or not each.params]
    if not earlier or spec.changed == "add":
        return Arrival(delivery)
    if not spec.changed:
        _refuse_repeat([each for each in earlier if each.rows_written], target, delivery.day)
        return Arrival(delivery)
    if params and delivery.day and (unclear := [each for each in earlier if not each.params]):
        raise StepError(
            f"an earlier pc loaded request {unclear[-1].request} for {delivery.day}, and kept no record of "
            "its params, so it is open whether this result replaces it.",
            hint=f"Take it back with `pc requests delete {unclear[-1].request}`, and load that day again "
            "for each value of the params.",
        )
    return Arrival.correcting(delivery, earlier)


def may_replace(arrival: Arrival, spec: Load, has_rows: Callable[[], bool]) -> bool:
    """A delivery with no rows never replaces one that had some: that fails, unless the load is `optional`."""
    if not arrival.replaces_rows or has_rows():
        return True
    if not spec.optional:
        raise empty_error(arrival)
    say(f"{arrival.delivery.title} is empty, so it replaces nothing: the rows of {arrival.replaces[-1]} stay")
    return False


def empty_error(arrival: Arrival) -> StepError:
    return StepError(
        f"{arrival.delivery.title} is empty, so it cannot replace {arrival.replaces[-1]}, whose rows stay.",
        hint="To go on with those rows, set `optional: true`. "
        f"To be rid of them, run `pc requests delete {arrival.replaces[-1].request}`.",
    )


def _live_of_same_load(db: Database, delivery: Delivery) -> list[Delivery]:
    found = find(
        db,
        "target = :target AND status = 'live' AND kind IN ('file', 'query', 'delta') "
        "AND (step = :step OR name = :name)",
        {"target": delivery.target, "step": delivery.step, "name": delivery.name},
    )
    return [each for each in found if each.is_of_same_load(delivery)]


def _refuse_repeat(earlier: Sequence[Delivery], target: Table, day: str) -> None:
    if earlier:
        raise StepError(
            f"this query has run with the same values{f' for {day}' * bool(day)} as request "
            f"{earlier[-1].request}, so its rows could come into {target} twice.",
            hint="Set `changed: replace` if the result takes the earlier one's place, `changed: add` if it "
            "is new data, or `snapshot: true` if only the newest result counts.",
        )
