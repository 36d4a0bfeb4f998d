"""Which live deliveries a new one replaces: as a correction, as a snapshot, or as a query's repeat."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from pcli.errors import StepError
from pcli.warehouse import deliveries
from pcli.warehouse.database import Database, Table
from pcli.warehouse.deliveries import Delivery
from pcli.warehouse.progress import say
from pcli.warehouse.specs import Caller, Load
from pcli.warehouse.sqltext import parameters
from pcli.warehouse.tables import short_hash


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
    used = {name.lower() for name in parameters(spec.query or "")}
    params = {name: value for name, value in caller.params.items() if name.lower() in used}
    source = {":source": (spec.source or "").lower(), ":name": spec.name.lower()}
    name = short_hash(*(spec.query or "").split())
    kind: deliveries.DeliveryKind = "delta" if spec.delta_by else "query"
    delivery = deliveries.new(caller, target, request, kind, name, params=params | source)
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
    found = deliveries.find(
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
