"""A delta's mark holds for the params that it was made with. Under others it would pass over unread rows."""

from __future__ import annotations

import json

from pcli.errors import StepError
from pcli.warehouse.database import Database
from pcli.warehouse.deltas.records import SAME_DELTA
from pcli.warehouse.specs import Caller
from pcli.warehouse.sqltext import parameters
from pcli.warehouse.tables import short_hash

_RUN_DATE = "run_date"
# A request that found nothing at all has left no mark to keep to.
_HAS_MARK = (
    f"SELECT 1 FROM _pc_requests WHERE {SAME_DELTA} AND (number IN (SELECT request FROM _pc_marks) "
    "OR number IN (SELECT request FROM _pc_moves)) LIMIT 1"
)


def keep_params(db: Database, caller: Caller, request: int, sql: str, *, must_match: bool) -> None:
    """Stores the values that `sql` names. With `must_match`, it fails if they do not fit the delta's mark."""
    if must_match:
        _check(db, caller, request, sql)
    db.insert("_pc_delta_params", {"request": request, "params": json.dumps(_named(caller, sql))})


def _check(db: Database, caller: Caller, request: int, sql: str) -> None:
    """A param that no earlier request has noted is adopted."""
    this = {"request": request}
    found = db.rows(
        f"SELECT number, params FROM _pc_delta_params JOIN _pc_requests ON number = request "
        f"WHERE {SAME_DELTA} ORDER BY number DESC LIMIT 1",
        this,
    )
    if not found or not db.rows(_HAS_MARK, this):
        return
    last, before = found[0][0], json.loads(found[0][1])
    spellings = {name.lower(): name for name in caller.params}
    for name, value in _named(caller, sql).items():
        earlier = before.get(name, value)
        if name == _RUN_DATE and value < earlier:
            raise StepError(
                f"this delta has read up to {earlier} (request {last}), "
                f"so it would pass over the rows for {value}.",
                hint="To load each day by itself, in any order, give the step `name: ${run.date}`; "
                "a new name reads from the start. If the delta has those rows already, skip the step.",
            )
        if name != _RUN_DATE and value != earlier:
            param = spellings[name]
            raise StepError(
                f"this delta has read with {param}={earlier} (request {last}), "
                f"so with {param}={value} it would pass over rows that it has never read.",
                hint=f"Give each value its own delta with `name: ${{params.{param}}}`. A new name reads from "
                "the start, so first take back this delta's requests with `pc requests delete`.",
            )


def _named(caller: Caller, sql: str) -> dict[str, str]:
    used = {name.lower() for name in parameters(sql)} - {"run_id"}
    values = {name: str(value) for name, value in caller.bound.items() if name in used}
    # A secret is kept as its hash, which is enough to compare it.
    return {
        name: value if caller.masked(value) == value else f"***{short_hash(value)[:6]}"
        for name, value in values.items()
    }
