"""Keyed tables. Each shows the latest current row for each key, and its shadow knows the others."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from pcli.warehouse.db.base import MANY_ROWS, Database, Table
from pcli.warehouse.db.tables import ensure_index, has_rows, index_requests
from pcli.warehouse.ledger import backlog
from pcli.warehouse.ledger.backlog import OriginSpan, Route
from pcli.warehouse.ledger.shadow import Shadow, is_later
from pcli.warehouse.specs import ORIGIN, REQUEST, ROW
from pcli.warehouse.sqltext import number_list, quote

_MARKED = -1  # for the time of a change, the `_request` of single rows that are leaving
_TOUCHED, _LOST, _RETURNING, _BEFORE = "_pc_touched", "_pc_lost", "_pc_returning", "_pc_before"


class Outcome(NamedTuple):
    shown: int  # of the new rows
    deleted: int  # keys
    restored: int
    gone: list[OriginSpan]  # origins; only if a transfer follows the table
    returned: list[OriginSpan]


class KeyedChange:
    """Rows leave and come. A key's row is updated in place, so columns that no transfer writes stay."""

    def __init__(self, db: Database, table: Table, shadow: Shadow, columns: Collection[str]) -> None:
        """`columns` are those that the rows write which leave or come, in lower case."""
        self._db, self._table, self._shadow = db, table, shadow
        self._key = [quote(name) for name in shadow.key]
        written = {*columns, *(name for each in shadow.routes.values() for name in each.columns)}
        self._written = [each.name for each in table.columns if each.name.lower() in written]
        self._changing = [name for name in self._written if name.lower() in columns]
        self._leaving = number_list([_MARKED])
        # The columns that only some routes write, by those routes.
        self._partial: dict[tuple[Route, ...], list[str]] = defaultdict(list)
        for name in self._written:
            writers = tuple(route for route, each in shadow.routes.items() if name.lower() in each.columns)
            if len(writers) < len(shadow.routes):
                self._partial[writers].append(name)

    def apply(
        self, requests: Collection[int], conditions: Sequence[str], given: Table, added: int, is_added: str
    ) -> Outcome:
        """The rows of whole `requests` leave, and those that `conditions` pick.

        `given` has the rows that come, and `is_added` picks them in the table.
        """
        db, table, shadow = self._db, self._table.sql, self._shadow
        self._leaving = number_list([_MARKED, *requests])
        leaving = [*conditions, *([f"{REQUEST} IN {number_list(requests)}"] if requests else ())]
        is_followed = bool(backlog.followers(db, self._table.id))
        if is_followed or self._partial:
            self._note_touched(given, leaving)
        for condition in leaving:
            db.execute(f"DELETE FROM {shadow.rows.sql} WHERE {condition}")
        for condition in conditions:
            db.execute(f"UPDATE {table} SET {REQUEST} = {_MARKED} WHERE {condition}")
        is_leaving = f"{REQUEST} IN {self._leaving}"
        # Only these keys can return to an earlier row. One that someone has deleted from the table does not.
        if may_return := bool(leaving) and has_rows(db, shadow.rows):
            db.execute(f"CREATE TEMP TABLE {_LOST} AS SELECT {shadow.keys} FROM {table} WHERE {is_leaving}")
            db.analyze(_LOST)
        shown = self._add(given, added, is_added) if added else 0
        restored = self._restore(given) if may_return else 0
        deleted = db.execute(f"DELETE FROM {table} WHERE {is_leaving}") if leaving else 0
        self._fill(self._changing, _TOUCHED, given)
        if added and (may_return or self._partial):
            shown = db.value(f"SELECT count(*) FROM {table} WHERE {is_added}")
        gone, returned = self._changed(is_added) if is_followed else ([], [])
        if is_followed or self._partial:
            db.execute(f"DROP TABLE {_TOUCHED}")
            db.execute(f"DROP TABLE {_BEFORE}")
        return Outcome(shown, deleted, restored, gone, returned)

    def _add(self, given: Table, added: int, is_added: str) -> int:
        db = self._db
        db.analyze(given.sql)
        self._offer(given, self._changing, are_new=True)
        index_requests(db, self._table)
        if added >= MANY_ROWS:
            db.analyze(self._table.sql)
        shown: int = db.value(f"SELECT count(*) FROM {self._table.sql} WHERE {is_added}")
        if shown != added:
            self._hide_losers(given)
        return shown

    def _restore(self, given: Table) -> int:
        """Gives how many keys have returned to a hidden row."""
        db, shadow, restored = self._db, self._shadow, 0
        wins = (
            f"{shadow.among(_LOST)} AND EXISTS (SELECT 1 FROM {self._table.sql} AS present "
            f"WHERE {shadow.is_same_key('present', 'given')} AND {self._wins('given')})"
        )
        ensure_index(db, shadow.rows, shadow.key)
        if self._partial:
            keys = f"SELECT {shadow.keys} FROM {shadow.rows.sql} AS given WHERE {wins}"
            db.execute(f"CREATE TEMP TABLE {_RETURNING} AS {keys}")
        # A row's value of `latest_by` may have been edited in its source, so another can win after it.
        while shadow.fetch_latest(wins, given):
            shadow.forget(given.sql)
            restored += self._offer(given, self._written, are_new=False)
            self._hide_losers(given)
        db.execute(f"DROP TABLE {_LOST}")
        if self._partial:
            self._fill(self._written, _RETURNING, given)
            db.execute(f"DROP TABLE {_RETURNING}")
        return restored

    def _offer(self, given: Table, names: Sequence[str], *, are_new: bool) -> int:
        """Each row takes the place of an earlier one of its key, which is hidden unless it is leaving."""
        db, table, shadow = self._db, self._table.sql, self._shadow
        stays = f"(present.{REQUEST} IN {self._leaving}) IS NOT TRUE"
        if db.rows(f"SELECT 1 FROM {table} AS present WHERE {stays} LIMIT 1"):
            beaten = (
                f"SELECT {', '.join(f'present.{name}' for name in self._key)} FROM {given.sql} AS excluded "
                f"JOIN {table} AS present ON {shadow.is_same_key('present', 'excluded')} "
                f"WHERE {stays} AND {is_later(db, shadow.latest)}"
            )
            shadow.hide(f"{table} WHERE ({shadow.keys}) IN ({beaten})")
        elif are_new:
            db.before_rewriting(self._table)
        columns = [*dict.fromkeys([*self._key, *map(quote, names)]), REQUEST, ROW, ORIGIN]
        rows = f"SELECT {', '.join(columns)} FROM {given.sql} WHERE 1 = 1"
        if are_new and not db.upserts_repeats and self._has_repeats(given):
            rows = shadow.latest_of(f"{given.sql} AS given", ", ".join(columns))
        return db.execute(db.upsert_sql(self._table, columns, self._key, rows, self._wins("excluded")))

    def _has_repeats(self, given: Table) -> bool:
        return bool(
            self._db.rows(
                f"SELECT 1 FROM {given.sql} GROUP BY {self._shadow.keys} HAVING count(*) > 1 LIMIT 1"
            )
        )

    def _wins(self, row: str) -> str:
        later = is_later(self._db, self._shadow.latest, row)
        return f"CASE WHEN present.{REQUEST} IN {self._leaving} THEN TRUE ELSE {later} END"

    def _hide_losers(self, given: Table) -> None:
        is_same = " AND ".join(
            f"coalesce(present.{name}, 0) = coalesce(given.{name}, 0)" for name in (REQUEST, ROW)
        )
        self._shadow.hide(
            f"{given.sql} AS given WHERE NOT EXISTS (SELECT 1 FROM {self._table.sql} AS present "
            f"WHERE {self._shadow.is_same_key('present', 'given')} AND {is_same})"
        )

    def _fill(self, wanted: Sequence[str], keys: str, given: Table) -> None:
        """Columns that only some routes write have the values of the latest row that those gave."""
        db, table, shadow = self._db, self._table.sql, self._shadow
        for writers, names in self._partial.items():
            columns = [quote(name) for name in names if name in wanted]
            own = number_list(number for route in writers for number in backlog.requests_of(db, route))
            of_others = f"{shadow.among(keys)} AND {REQUEST} + 0 > 0 AND ({REQUEST} IN {own}) IS NOT TRUE"
            nulls = ", ".join(f"{name} = NULL" for name in columns)
            if columns and db.execute(f"UPDATE {table} SET {nulls} WHERE {of_others}"):
                where = f"{shadow.among(f'{table} WHERE {of_others}')} AND {REQUEST} + 0 IN {own}"
                shadow.fetch_latest(where, given)
                rows = f"SELECT {', '.join([*self._key, *columns])} FROM {given.sql} WHERE 1 = 1"
                db.execute(db.upsert_sql(self._table, [*self._key, *columns], self._key, rows, "TRUE"))

    def _note_touched(self, given: Table, leaving: Sequence[str]) -> None:
        """Keeps the keys that may change, and which rows they show now."""
        db, keys = self._db, f"SELECT {self._shadow.keys} FROM"
        db.execute(f"CREATE TEMP TABLE {_TOUCHED} AS {keys} {given.sql}")
        for table in (self._table, self._shadow.rows) if self._partial else (self._table,):
            for condition in leaving:
                db.execute(f"INSERT INTO {_TOUCHED} {keys} {table.sql} WHERE {condition}")
        db.analyze(_TOUCHED)
        db.execute(f"CREATE TEMP TABLE {_BEFORE} AS {self._shown}")

    @property
    def _shown(self) -> str:
        return (
            f"SELECT {REQUEST}, {ROW}, {ORIGIN} FROM {self._table.sql} WHERE {self._shadow.among(_TOUCHED)}"
        )

    def _changed(self, is_added: str) -> tuple[list[OriginSpan], list[OriginSpan]]:
        """The origins of the rows that have left the table, and of the older ones that have returned."""
        before, now = f"SELECT * FROM {_BEFORE}", f"{self._shown} AND NOT ({is_added})"
        if not self._partial:
            before, now = f"{before} EXCEPT {now}", f"{now} EXCEPT {before}"
        return backlog.spans_of(self._db, before), backlog.spans_of(self._db, now)
