"""History tables. Each has a row for each version of a key, which is worked out from the key's states."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.warehouse.db.base import MANY_ROWS, Column, Database, Table
from pcli.warehouse.db.tables import ensure_index, fit_table, has_rows, key_of
from pcli.warehouse.ledger import backlog
from pcli.warehouse.ledger.backlog import OriginSpan, Route
from pcli.warehouse.ledger.feeds import Feed, stale_keys
from pcli.warehouse.ledger.keyed import Outcome
from pcli.warehouse.ledger.recipes import layouts_of, recipe_of
from pcli.warehouse.ledger.shadow import drop_shadow, fit_shadow, shadow_of
from pcli.warehouse.ledger.states import IS_PAST, TOUCHED, States, is_lost
from pcli.warehouse.ledger.version_sql import DAY, DELIVERY, IS_GONE, LOAD, RANK, SERIES, is_same, versions_of
from pcli.warehouse.specs import (
    ORIGIN,
    OWN_PREFIX,
    REQUEST,
    ROW,
    VALID_FROM,
    VALID_TO,
    Caller,
    Definition,
    Transfer,
)
from pcli.warehouse.sqltext import number_list, quote

_STATES, _WANTED, _BEFORE = "_pc_states", "_pc_versions", "_pc_before"
_PLACES = f"{REQUEST}, {ROW}, {ORIGIN}"
_IS_WHOLE_READ = f"{LOAD} = {REQUEST}"  # by `mode: full`, of a source that may have changed since


def is_versioned(db: Database, table: Table) -> bool:
    """Also if the table itself has been dropped."""
    return bool(shadow_of(db, table.id).column(DAY))


def readers(db: Database, table: Table) -> list[Route]:
    """The transfers that have filled a history from the table."""
    return [each for each in backlog.followers(db, table.id) if is_versioned(db, db.table(each.target))]


def has_past(db: Database, table: Table, where: str = "1 = 1", *, copies_serve: bool = True) -> bool:
    """Whether it has states that its source cannot give again, not even by pc's copies of its rows."""
    where += f" AND ({is_lost(db) if copies_serve else IS_PAST} OR {_IS_WHOLE_READ})"
    return is_versioned(db, table) and has_rows(db, shadow_of(db, table.id), where)


def fit(db: Database, table: Table, wanted: Sequence[Column], spec: Transfer) -> Table:
    """Fits a transfer's target to it, and the states too if it keeps a history."""
    if not is_versioned(db, table):
        if spec.history and table.columns and has_rows(db, table):
            raise StepError(
                f"{table} has rows that were written with no `history`.",
                hint=f"Make them again with `pc table rebuild {table}`, or give the history a new `target`.",
            )
        if spec.history:
            drop_shadow(db, table.id)
    elif not spec.history:
        raise StepError(f"{table} holds a history, so only a dtp with `history` can write to it.")
    elif table.columns:
        _refuse_renamed(table, shadow_of(db, table.id))
    else:
        had = (each for each in shadow_of(db, table.id).columns if not each.name.startswith(OWN_PREFIX))
        wanted = list({each.name.lower(): each for each in (*wanted, *had)}.values())
    table = fit_table(db, table, wanted, spec.table_key)
    if spec.history:
        names = {each.name.lower() for each in (*wanted, *shadow_of(db, table.id).columns)} - {VALID_TO}
        columns = [each for each in table.columns if each.name.lower() in names]
        times = [each.type for each in columns if each.name.lower() == VALID_FROM]
        own = [Column(DAY, times[0]), Column(SERIES, db.types["text"])]
        own += [Column(name, db.types["integer"]) for name in (RANK, DELIVERY, LOAD, IS_GONE)]
        fit_shadow(db, table.id, [*columns, *own])
    return table


def redo_obstacle(db: Database, today: Definition, feeds: Sequence[Feed]) -> str | None:
    """A changed step cannot make the past again, in its own table or in a history further on."""
    for feed in feeds:
        own = f"(SELECT number FROM _pc_requests WHERE feed = {feed.number})"
        of_feed = f"{LOAD} IN {own}" if feed.kind == "infopackage" else f"NOT ({_IS_WHOLE_READ})"
        tables = [(feed.target, f"{REQUEST} IN {own}")] + [
            (route.target, f"{REQUEST} IN {number_list(backlog.requests_of(db, route))} AND {of_feed}")
            for route in backlog.further_on(db, feed.target)
        ]
        changed = stale_keys(db, feed, today, ["any"])
        for name, where in tables if changed else ():
            if has_past(
                db, db.table(name), where, copies_serve=name == feed.target and "source" not in changed
            ):
                return (
                    f"{name} is the only record of its earlier versions, which this step made in another way."
                )
    return None


def refuse_redo(db: Database, caller: Caller, feeds: Sequence[Feed]) -> None:
    if obstacle := redo_obstacle(db, caller.identity.definition, feeds):
        keep = f"After `pc activate {caller.chain} --keep-rows`, the edit holds from now on. "
        raise StepError(
            f"the rows of {feeds[0].target} cannot be made again: {obstacle}",
            hint=f"Nothing has changed. {keep * (caller.identity.decision != 'keep')}"
            "For another key or type, or to begin anew, give the history a new `target`.",
        )


def erase(db: Database, table: Table, where: str) -> list[OriginSpan]:
    """Deletes all the past of each key that has a state which SQL picks. Gives the origins of it all."""
    states = shadow_of(db, table.id)
    keys = ", ".join(map(quote, plain_key(db, table)))
    if keys:
        db.execute(f"CREATE TEMP TABLE {TOUCHED} AS SELECT {keys} FROM {states.sql} WHERE {where}")
        where = f"({keys}) IN (SELECT {keys} FROM {TOUCHED})"
        if table.columns:
            db.execute(f"DELETE FROM {table.sql} WHERE {where}")
    else:
        where = f"({where}) AND {IS_GONE} = 0"
    spans = backlog.spans_of(db, f"SELECT {ORIGIN} FROM {states.sql} WHERE {where}")
    db.execute(f"DELETE FROM {states.sql} WHERE {where}")
    db.execute(f"DROP TABLE IF EXISTS {TOUCHED}")
    return spans


class Leaving(NamedTuple):
    requests: Collection[int]  # that are taken back
    conditions: Sequence[str]  # for rows that the source no longer has; the past stays


class VersionChange:
    """Rows leave and come. A version is updated in place, so columns that no transfer writes stay."""

    def __init__(self, db: Database, table: Table) -> None:
        self._db, self._table = db, table
        _refuse_renamed(table, shadow_of(db, table.id))
        self._states = States(db, table, plain_key(db, table))
        self._among = f"({self._states.keys}) IN (SELECT {self._states.keys} FROM {TOUCHED})"
        self.summary = ""

    def apply(
        self, leaving: Leaving, given: Table, requests: Collection[int], is_added: str, *, is_redo: bool
    ) -> Outcome:
        """`given` has the rows that `requests` bring. With `is_redo`, every version is written anew."""
        db, table, states = self._db, self._table, self._states
        going = [f"{REQUEST} IN {number_list(leaving.requests)}"] if leaving.requests else []
        if going and has_rows(db, states.rows, f"{going[0]} AND {is_lost(db)}"):
            raise StepError(
                f"{table} would lose versions that its source no longer has, and no run could make again.",
                hint="Nothing has changed. Take back the newest load of its source instead, "
                "or mend the versions with an sql step.",
            )
        db.execute(f"CREATE TEMP TABLE {TOUCHED} AS SELECT {states.keys} FROM {table.sql} WHERE 1 = 0")
        for where in ["1 = 1"] if is_redo else leaving.conditions:
            for rows in (states.rows, table) if is_redo else (states.rows,):
                db.execute(f"INSERT INTO {TOUCHED} SELECT {states.keys} FROM {rows.sql} WHERE {where}")
        stays = is_lost(db) if is_redo else IS_PAST
        states.change([*going, *(f"{each} AND NOT {stays}" for each in leaving.conditions)], given, requests)
        db.analyze(TOUCHED)
        self._work_out(leaving.requests)
        outcome = self._write("1 = 1" if is_redo else is_added, is_added)
        ensure_index(db, table, [ORIGIN])
        for name in (TOUCHED, _WANTED, _BEFORE):
            db.execute(f"DROP TABLE {name}")
        return outcome

    def _work_out(self, going: Collection[int]) -> None:
        """Makes _WANTED and _BEFORE: the versions that the touched keys are to have, and those they have."""
        db, states = self._db, self._states
        states.copy_touched(_STATES, going)
        values = [quote(each.name) for each in states.columns if each.name.lower() != VALID_FROM]
        listed = f"{', '.join(values)}, {VALID_FROM}, {VALID_TO}"
        db.execute(f"CREATE TEMP TABLE {_WANTED} AS SELECT {listed} FROM {self._table.sql} WHERE 1 = 0")
        db.execute(f"INSERT INTO {_WANTED} {versions_of(_STATES, states.key, values, self._tracked())}")
        db.execute(f"DROP TABLE {_STATES}")
        db.execute(
            f"CREATE TEMP TABLE {_BEFORE} AS SELECT {states.keys}, {VALID_FROM}, {VALID_TO}, {_PLACES} "
            f"FROM {self._table.sql} WHERE {self._among} AND {REQUEST} + 0 > 0"
        )
        for name in (_WANTED, _BEFORE):
            db.execute(f"CREATE INDEX {name}_key ON {name} ({states.keys}, {VALID_FROM})")
            db.analyze(name)

    def _write(self, is_forced: str, is_added: str) -> Outcome:
        db, table, states = self._db, self._table, self._states
        key = [*states.key, quote(VALID_FROM)]

        def has(rows: str, row: str, *conditions: str) -> str:
            same = [f"other.{name} = {row}.{name}" for name in key]
            return f"EXISTS (SELECT 1 FROM {rows} AS other WHERE {' AND '.join([*same, *conditions])})"

        lost = f"SELECT {', '.join(key)} FROM {_BEFORE} WHERE NOT {has(_WANTED, _BEFORE)}"
        deleted = db.execute(
            f"DELETE FROM {table.sql} WHERE {self._among} AND ({', '.join(key)}) IN ({lost})"
        )
        # One row stands for two versions if a late snapshot has come between them.
        own = f"SELECT {_PLACES}, {VALID_FROM} FROM"
        gone = backlog.spans_of(db, f"{own} {_BEFORE} EXCEPT {own} {_WANTED}")
        alike = (is_same(f"other.{name}", f"{_WANTED}.{name}") for name in (VALID_TO, REQUEST, ROW, ORIGIN))
        db.execute(
            f"DELETE FROM {_WANTED} WHERE ({is_forced}) IS NOT TRUE AND {has(_BEFORE, _WANTED, *alike)}"
        )
        was_open = has(_BEFORE, _WANTED, f"other.{VALID_TO} IS NULL")
        new, closed, restored = (
            db.value(f"SELECT count(*) FROM {_WANTED} WHERE {each}")
            for each in (
                f"NOT {has(_BEFORE, _WANTED)}",
                f"{VALID_TO} IS NOT NULL AND {was_open}",
                f"{VALID_TO} IS NULL AND NOT ({is_added})",
            )
        )
        self.summary = f"That makes {plural(new, 'new version')}, and closes {closed:,}."
        names = [*(quote(each.name) for each in states.columns), VALID_TO]
        rows = f"SELECT {', '.join(names)} FROM {_WANTED} WHERE 1 = 1"
        if db.execute(db.upsert_sql(table, names, key, rows, "TRUE")) >= MANY_ROWS:
            db.analyze(table.sql)
        returned = backlog.spans_of(db, f"SELECT {ORIGIN} FROM {_WANTED} WHERE NOT ({is_added})")
        return Outcome(0, deleted, restored, gone, returned)

    def _tracked(self) -> dict[tuple[Column, ...], list[int]]:
        """A row goes by the `track` that its request had, so an edit leaves older versions as they are."""
        found = defaultdict(list)
        for request, names in self._db.rows(
            "SELECT request, tracked FROM _pc_layouts JOIN _pc_requests ON number = request "
            "WHERE target = :target AND tracked IS NOT NULL",
            {"target": self._table.id},
        ):
            found[names].append(request)
        columns = self._states.columns
        by_columns: dict[tuple[Column, ...], list[int]] = defaultdict(list)
        for names, requests in found.items():
            by_columns[tuple(each for each in columns if each.name.lower() in json.loads(names))] += requests
        return by_columns


def plain_key(db: Database, table: Table) -> list[str]:
    """If the table has been dropped, its last transfer still tells."""
    if table.columns:
        return [name for name in key_of(db, table) if name.lower() != VALID_FROM]
    recipe = recipe_of(db, max((each.recipe_from or 0 for each in layouts_of(db, table.id)), default=0))
    states = shadow_of(db, table.id)
    return states.spelled(recipe.spec.key) if recipe and all(map(states.column, recipe.spec.key)) else []


def _refuse_renamed(table: Table, states: Table) -> None:
    """Earlier versions must not lose a value that only has another name now."""
    gone = [e.name for e in states.columns if not e.name.startswith(OWN_PREFIX) and not table.column(e.name)]
    new = [e.name for e in table.columns if e.name.lower() != VALID_TO and not states.column(e.name)]
    if gone and new:
        raise StepError(
            f"the earlier rows of {table} have {gone[0]}, where the table now has {new[0]}.",
            hint=f"If the column was renamed, rename it in {states} too. If not, drop it there.",
        )
