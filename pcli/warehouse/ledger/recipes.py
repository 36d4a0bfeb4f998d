"""How each transfer request made its rows, so that any of them can be made again from its source row."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from pcli.warehouse.db.base import Database
from pcli.warehouse.ledger import backlog, remade
from pcli.warehouse.ledger.backlog import OF_ROUTE, Route
from pcli.warehouse.ledger.requests import LANDED
from pcli.warehouse.ledger.transfer_sql import TransferSql
from pcli.warehouse.specs import ORIGIN, PLACE, PLACES_PER_REQUEST, REQUEST, Caller, Transfer
from pcli.warehouse.sqltext import number_list, parameter_names

ORIGINS = "_pc_origins"  # a temporary table, for `at_origins`
_FEW_PLANS = 10  # up to here, each may look all origins up
# DuckDB's division keeps the fraction.
_ORIGIN_REQUEST = f"CAST(({ORIGIN} - {ORIGIN} % {PLACES_PER_REQUEST}) / {PLACES_PER_REQUEST} AS BIGINT)"


class TransferRecipe(NamedTuple):
    spec: Transfer
    values: dict[str, Any]  # of the parameters that its SQL names


class Layout(NamedTuple):
    """The columns that requests of a route have written."""

    route: Route
    columns: list[str]  # in lower case
    latest: str | None  # the column of `latest_by`
    request: int  # the newest of them
    recipe_from: int | None  # the newest whose recipe is kept


class _Move(NamedTuple):
    """How a route has moved a request."""

    values: tuple[tuple[str, object], ...]
    request: int  # 0 if no transfer further on would ask


def used_values(spec: Transfer, caller: Caller) -> dict[str, Any]:
    used = parameter_names(spec.where or "", *spec.select.values(), *spec.require.values())
    return {name: value for name, value in caller.bound.items() if name in used}


def keep(db: Database, request: int, spec: Transfer, plan: TransferSql, caller: Caller) -> None:
    """A recipe that holds a secret is not kept."""
    values = used_values(spec, caller)
    is_secret = any(caller.holds_secret(str(value)) for value in values.values())
    recipe = None if is_secret else json.dumps(TransferRecipe(spec, values), default=msgspec.to_builtins)
    tracked = None if plan.tracked is None else json.dumps(plan.tracked)
    names = (each.column.name for each in plan.outputs)
    note_columns(db, request, names, latest=plan.latest, recipe=recipe, tracked=tracked)


def note_columns(db: Database, request: int, names: Iterable[str], **more: str | None) -> None:
    """Those that a request has written."""
    db.execute(f"DELETE FROM _pc_layouts WHERE request = {request}")
    db.insert(
        "_pc_layouts", {"request": request, "written": json.dumps(sorted(map(str.lower, names))), **more}
    )


def recipe_of(db: Database, request: int | None) -> TransferRecipe | None:
    text = db.value(f"SELECT recipe FROM _pc_layouts WHERE request = {request or 0}")
    return msgspec.convert(json.loads(text), TransferRecipe) if text else None


def last_recipe(db: Database, route: Route) -> TransferRecipe | None:
    last = db.value(f"SELECT max(number) FROM _pc_requests WHERE {OF_ROUTE} AND {LANDED}", route._asdict())
    return recipe_of(db, last)


def reads_run_values(db: Database, table_id: str) -> bool:
    """Whether the SQL of a transfer further on names the run's date or a param."""
    recipes = (last_recipe(db, route) for route in backlog.further_on(db, table_id))
    return any(each and each.values for each in recipes)


def layouts_of(db: Database, table_id: str, going: Collection[int] = ()) -> list[Layout]:
    """Of the table's current requests. The newest is last, but those of the `going` ones come first."""
    is_staying = f"CASE WHEN number IN {number_list(going)} THEN 0 ELSE 1 END"
    found = db.rows(
        "SELECT source, name, written, latest, max(number), "
        "max(CASE WHEN recipe IS NOT NULL THEN number END) "
        "FROM _pc_layouts JOIN _pc_requests ON number = request "
        "WHERE target = :target AND kind = 'dtp' "
        f"AND (status = 'running' OR {LANDED} OR number IN {number_list(going)}) "
        f"GROUP BY source, name, written, latest, {is_staying} ORDER BY {is_staying}, max(number)",
        {"target": table_id},
    )
    return [
        Layout(Route(source, table_id, name), json.loads(written), *rest)
        for source, name, written, *rest in found
    ]


def of_requests(
    db: Database, route: Route, plan: TransferSql, numbers: Collection[int], own: int, column: str = REQUEST
) -> Iterator[TransferSql]:
    """Plans that together read these requests of the source, for the transfer's request `own`.

    A row that another request has moved before gets that one's run date and params.
    """
    for move, pick in _picks(db, route, plan, numbers, own, column):
        yield _as_moved(plan, move).picking(pick)


def at_origins(db: Database, route: Route, plan: TransferSql) -> Iterator[TransferSql]:
    """Plans that together read the moved source rows of the origins in ORIGINS, as they were first moved."""
    db.analyze(ORIGINS)
    found, source = f"IN (SELECT {ORIGIN} FROM {ORIGINS})", plan.source
    is_loaded = f"{ORIGIN} IS NULL AND " if source.column(ORIGIN) else ""
    # A loaded row is its own origin. `+ 0` keeps the database from going by a column's index.
    ways = [(f"{is_loaded}{PLACE}", f"{REQUEST} IN (SELECT {_ORIGIN_REQUEST} FROM {ORIGINS})", REQUEST)]
    ways += [(ORIGIN, "1 = 1", f"{REQUEST} + 0")] if source.column(ORIGIN) else []
    for origin, among, column in ways:
        holders = db.rows(f"SELECT DISTINCT {REQUEST} FROM {source.sql} WHERE {origin} {found} AND {among}")
        moved = _moves(db, route, plan, [number for (number,) in holders if number], 0)
        if len(set(moved.values())) > _FEW_PLANS:
            origin, column = f"{origin} + 0", REQUEST
        for at, (move, pick) in enumerate(_picks(db, route, plan, moved, 0, column) if moved else ()):
            if at == _FEW_PLANS:
                db.execute(f"CREATE INDEX IF NOT EXISTS {ORIGINS}_index ON {ORIGINS} ({ORIGIN})")
            yield _as_moved(plan, move).picking(f"{origin} {found}", pick)


def _as_moved(plan: TransferSql, move: _Move) -> TransferSql:
    return replace(plan, values=dict(move.values), first_request=move.request)


def _picks(
    db: Database, route: Route, plan: TransferSql, numbers: Collection[int], own: int, column: str
) -> Iterator[tuple[_Move, str]]:
    """SQL conditions that together pick the rows of these requests, each with how those were first moved."""
    firsts = remade.first_requests(db, numbers)
    moves = _moves(db, route, plan, {*numbers, *(each for some in firsts.values() for each in some)}, own)
    today = _Move(tuple(plan.values.items()), 0)
    whole: dict[_Move, list[int]] = defaultdict(list) if numbers else {today: []}
    for number in sorted(numbers):
        usual = moves.get(number, today)
        parts = {first: moves.get(first, usual) for first in (*firsts.get(number, ()), number)}
        if set(parts.values()) == {usual}:
            whole[usual].append(number)
            continue
        for first, move in parts.items():
            yield from ((move, each) for each in backlog.place_conditions(remade.places(db, number, first)))
    yield from ((move, f"{column} IN {number_list(some)}") for move, some in whole.items())


def _moves(
    db: Database, route: Route, plan: TransferSql, numbers: Iterable[int], but: int
) -> dict[int, _Move]:
    """For those of the source's requests that the route has moved, by a request other than `but`."""
    found, is_followed = {}, bool(backlog.followers(db, route.target))
    for moved, request, run, run_date, recipe in db.rows(
        "SELECT moved, number, run, run_date, recipe FROM _pc_moves AS m "
        "JOIN _pc_requests ON number = m.request JOIN _pc_layouts AS l ON l.request = number "
        f"WHERE moved IN {number_list(numbers)} AND {OF_ROUTE} AND number <> {but}",
        route._asdict(),
    ):
        then = {"run_id": run, "run_date": run_date} | (json.loads(recipe)[1] if recipe else {})
        values = tuple((name, then.get(name, value)) for name, value in plan.values.items())
        found[moved] = _Move(values, request * is_followed)
    return found
