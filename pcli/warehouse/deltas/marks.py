"""When a delta's mark holds, and moving it back by hand.

A mark holds for the SQL and params that it was made with. Under others it would pass over rows.
"""

from __future__ import annotations

import json
import re
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pcli.errors import PcError, StepError
from pcli.warehouse.databases.registry import connect
from pcli.warehouse.databases.tables import short_hash
from pcli.warehouse.databases.target import Database
from pcli.warehouse.deltas import records
from pcli.warehouse.deltas.records import SAME_DELTA
from pcli.warehouse.deltas.scale import Scale, TextScale, TimeScale
from pcli.warehouse.lineage.changes import OF_FEED
from pcli.warehouse.parsing.text_order import ISO_MOMENT, NUMBER
from pcli.warehouse.progress import say
from pcli.warehouse.requests.log import LANDED, Request, find_requests, lock_tables, numbered
from pcli.warehouse.specs import Caller
from pcli.warehouse.sqltext import parameter_names

_RUN_DATE = "run_date"
_OF_DELTA = f"kind = :kind AND {OF_FEED}"


class _Use(NamedTuple):
    """How a delta was last read."""

    request: Request
    params: dict[str, str] | None  # None in format 1
    sql: str | None  # a hash


def keep_params(db: Database, caller: Caller, number: int, sql: str, *, is_delta: bool = True) -> None:
    """Notes the values that a request's SQL names, and fails if they do not fit the mark of its delta."""
    (request,) = numbered(db, [number])
    this = _Use(request, _named(caller, sql), short_hash(*sql.split()))
    last = _last_use(db, request, request.name)
    if request.name and not last and this.params:
        _adopt_unnamed(db, this)
    elif last and is_delta and not request.name:
        _check_params(caller, this, last)
        _check_step(this, last)
    elif last and is_delta:
        # A `name` that does not hold the item would give all items one mark.
        items = {name: value for name, value in (this.params or {}).items() if name in caller.item_params}
        _check_params(caller, this._replace(params=items), last)
    db.insert(
        "_pc_delta_params", {"request": number, "params": json.dumps(this.params), "sql_hash": this.sql}
    )


def has_other_params(db: Database, caller: Caller, number: int, sql: str) -> bool:
    """Whether the request's delta has run with no `name`, for other values of the params that `sql` names."""
    (request,) = numbered(db, [number])
    last, params = _last_use(db, request, ""), _named(caller, sql)
    return bool(last and last.params and last.params.keys() == params.keys() and last.params != params)


def _last_use(db: Database, request: Request, name: str) -> _Use | None:
    """None until the delta has a mark, which a request that finds nothing at all does not leave."""
    found = find_requests(db, f"{_OF_DELTA} AND {LANDED}", _delta(request, name), last=1)
    marks = (
        f"SELECT 1 FROM _pc_requests WHERE {SAME_DELTA} AND (number IN (SELECT request FROM _pc_marks) "
        "OR number IN (SELECT request FROM _pc_moves)) LIMIT 1"
    )
    if not found or not db.rows(marks, {"request": found[0].number}):
        return None
    for number, params, sql in db.rows(
        "SELECT number, params, sql_hash FROM _pc_delta_params JOIN _pc_requests ON number = request "
        f"WHERE {SAME_DELTA} ORDER BY number DESC LIMIT 1",
        {"request": found[0].number},
    ):
        return _Use(numbered(db, [number])[0], json.loads(params), sql)
    return _Use(found[0], None, None)


def _adopt_unnamed(db: Database, this: _Use) -> None:
    """A step that gains a `name` goes on from its mark for the params that made it."""
    request, last = this.request, _last_use(db, this.request, "")
    if not last or not this.params or not _is_same_step(request, last.request):
        return
    if last.params is None:
        # A step that has had a name since then has left this mark behind.
        named = "kind = :kind AND source = :source AND target = :target AND name <> '' AND number > :last"
        values = _delta(request, "") | {"last": last.request.number}
        is_left = find_requests(db, f"{named} AND {LANDED}", values, last=1)
        if is_left or this.params.get(_RUN_DATE, last.request.run_date) != last.request.run_date:
            return
    elif last.params != this.params and not _is_of_item(request.name, this.params, last):
        return
    values = _delta(request, "") | {"new": request.name}
    db.execute(f"UPDATE _pc_requests SET name = :new WHERE {_OF_DELTA}", values)
    db.execute(f"UPDATE _pc_changes SET name = :new WHERE {OF_FEED}", values)
    say(f"this delta goes on from request {last.request.number}, which ran with no `name`")


def name_as_item(db: Database, caller: Caller, kind: str, source: str, target: str, sql: str) -> str:
    """For a delta with no `name`: the one that it has had as an item with these params, or else none.

    So a subchain that is run by itself goes on from its item's mark.
    """
    if not (params := _named(caller, sql)):
        return ""
    pair = {"kind": kind, "source": source, "target": target, "chain": caller.chain, "step": caller.step}
    latest = (
        "number IN (SELECT max(number) FROM _pc_requests WHERE kind = :kind AND source = :source AND "
        f"target = :target AND lower(chain) = lower(:chain) AND lower(step) = lower(:step) AND {LANDED} "
        "GROUP BY name)"
    )
    for request in find_requests(db, latest, pair):
        if _is_of_item(request.name, params, _last_use(db, request, request.name)):
            return request.name
    return ""


def _is_of_item(name: str, params: dict[str, str], last: _Use | None) -> bool:
    """Whether the last use had these params, whatever its date, and `name` is made of their values."""
    if not (last and last.params):
        return False
    mine, theirs = ({k: v for k, v in each.items() if k != _RUN_DATE} for each in (params, last.params))
    value = "|".join(re.escape(each.lower()) for each in mine.values())
    return bool(name and mine == theirs and re.fullmatch(f"({value})(-({value}))*", name))


def _check_params(caller: Caller, this: _Use, last: _Use) -> None:
    """A param that the last use has not noted is adopted."""
    spellings, number = {name.lower(): name for name in caller.params}, last.request.number
    for name, value in (this.params or {}).items():
        earlier = (last.params or {}).get(name, value)
        if name == _RUN_DATE and value < earlier:
            raise StepError(
                f"this delta has read up to {earlier} (request {number}), "
                f"so it would pass over the rows for {value}.",
                hint="If the delta has those rows already, skip the step. If it has not, give the step "
                "`name: ${run.date}`, and each day has a delta of its own.",
            )
        if name != _RUN_DATE and value != earlier:
            param = spellings[name]
            raise StepError(
                f"this delta has read with {param}={earlier} (request {number}), "
                f"so with {param}={value} it would pass over rows that it has never read.",
                hint=f"Give the step `name: ${{params.{param}}}`, and each value has a delta of its own.",
            )


def _check_step(this: _Use, last: _Use) -> None:
    """A step may be renamed, or its query changed. Both at once is another load."""
    request, other = this.request, last.request
    if request.kind != "dtp" and last.sql not in (None, this.sql) and not _is_same_step(request, other):
        raise StepError(
            f"{other.step} in {other.chain} reads from {request.source} into {request.target} with another "
            f"query (request {other.number}), and this one would go on from its mark.",
            hint="Give the new step a `name`. If it is the old one renamed, run it once with the old query.",
        )


def _is_same_step(one: Request, other: Request) -> bool:
    return (one.chain.lower(), one.step.lower()) == (other.chain.lower(), other.step.lower())


def _delta(request: Request, name: str) -> dict[str, object]:
    return {"kind": request.kind, "source": request.source, "target": request.target, "name": name}


def _named(caller: Caller, sql: str) -> dict[str, str]:
    used = parameter_names(sql) - {"run_id"}
    values = {name: str(value) for name, value in caller.bound.items() if name in used}
    # A secret is kept as its hash, which is enough to compare it.
    return {
        name: f"***{short_hash(value)[:6]}" if caller.holds_secret(value) else value
        for name, value in values.items()
    }


def reread(url: str, root: Path, request: Request, start: str) -> str:
    """For the delta that `request` belongs to. Gives the name of its column."""
    with connect(url, root, "write") as db, lock_tables(db, [request.target]), db.transaction():
        marked = records.last_mark(db, request.number)
        if not marked:
            raise PcError(
                f"request {request.number} belongs to no `delta_by` load that has rows.",
                hint="`pc requests` lists the loads.",
            )
        mark = marked[1]
        scale = _scale_like(mark.column, start if mark.value is None else str(mark.value))
        try:
            point = scale.point(start)
        except StepError:
            raise PcError(
                f"{start!r} is no value of {mark.column}.", hint=f"Write it like {mark.value}."
            ) from None
        if mark.value is not None and point > scale.point(mark.value):
            raise PcError(f"{start} is past the mark, {mark.value}, so the next load reads it anyway.")
        old = records.last_mark(db, request.number, of_format_1=True)
        last = records.last_read(db, request.number)
        if old and (not last or point < scale.point(old[1].value)):
            raise PcError(
                f"an earlier version of pc read up to {old[1].value} and did not note the rows, "
                "so they cannot be read again without doubling.",
                hint=f"Take back request {old[0]} and the loads after it with `pc requests delete`.",
            )
        assert last
        records.store_read(db, last[0], replace(last[1], reread_from=start))
        return mark.column


def _scale_like(column: str, value: str) -> Scale:
    if ISO_MOMENT.fullmatch(value):
        return TimeScale(column, is_text=True)
    return Scale(column, is_text=True) if re.fullmatch(NUMBER, value) else TextScale(column, is_text=True)
