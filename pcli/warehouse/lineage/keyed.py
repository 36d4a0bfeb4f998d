"""Keyed tables. Each has a history of all the live rows it was given, and shows the latest for each key."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from pcli.warehouse.databases.tables import ensure_index, fit_table, index_requests, key_of, short_hash
from pcli.warehouse.databases.target import MANY_ROWS, Column, Database, Table
from pcli.warehouse.lineage import changes
from pcli.warehouse.lineage.changes import OriginSpan
from pcli.warehouse.requests.deliveries import lookup
from pcli.warehouse.requests.log import LANDED
from pcli.warehouse.specs import ORIGIN, OWN_PREFIX, PLACE, REQUEST, ROW
from pcli.warehouse.sqltext import number_list, quote


class WrittenColumns(NamedTuple):
    """How a transfer request wrote."""

    written: str  # its columns in lower case, as JSON
    latest: str | None  # the column of `latest_by`


class Settled(NamedTuple):
    deleted: int  # keys
    restored: int
    gone: list[OriginSpan]  # origins; only if a transfer follows the table
    returned: list[OriginSpan]


def history_table(db: Database, table_id: str) -> Table:
    readable = re.sub("[^a-z0-9]", "_", table_id)[:30]
    return db.table(f"{OWN_PREFIX}history_{readable}_{short_hash(table_id)}")


def drop_history(db: Database, table_id: str) -> None:
    db.execute("DELETE FROM _pc_pins WHERE target = :target", {"target": table_id})
    if (history := history_table(db, table_id)).columns:
        db.execute(f"DROP TABLE {history.sql}")


def rename_history(db: Database, old_id: str, new_id: str) -> None:
    if (history := history_table(db, old_id)).columns:
        renamed = quote(history_table(db, new_id).name)
        db.execute(f"DROP TABLE IF EXISTS {renamed}")
        db.execute(f"ALTER TABLE {history.sql} RENAME TO {renamed}")


def layouts_of(db: Database, table_id: str) -> list[WrittenColumns]:
    """Of the table's live requests, with the newest last."""
    found = db.rows(
        "SELECT written, latest FROM _pc_layouts JOIN _pc_requests ON number = request "
        f"WHERE target = :target AND {LANDED} GROUP BY written, latest ORDER BY max(number)",
        {"target": table_id},
    )
    return [WrittenColumns(*row) for row in found]


class History:
    def __init__(self, db: Database, table: Table) -> None:
        self._db = db
        self._has_lost = False  # whether `_pc_lost` is there, with the keys of the rows that have left
        self.refit(table)

    def refit(self, table: Table) -> None:
        """Makes the history, or gives it the table's columns and types."""
        db = self._db
        self._key = key_of(db, table)
        self._keys = ", ".join(map(quote, self._key))
        self._table = table = fit_table(db, table, [Column(ORIGIN, db.types["integer"])], self._key)
        old = history_table(db, table.id)
        if not all(map(old.column, self._key)):
            db.execute(
                f"UPDATE {table.sql} SET {ORIGIN} = {PLACE} WHERE {ORIGIN} IS NULL AND {REQUEST} IS NOT NULL"
            )
            self._remake(old, table)
        elif any(had.type != each.type for each in table.columns if (had := old.column(each.name))):
            self._remake(old, old)
        self.rows = fit_table(db, history_table(db, table.id), table.columns)

    def drop(self, condition: str) -> None:
        db, keys = self._db, f"SELECT {self._keys} FROM {self.rows.sql} AS given WHERE"
        if not self._has_lost:
            db.execute(f"CREATE TEMP TABLE _pc_lost AS {keys} 1 = 0")
            self._has_lost = True
        # A key that someone has deleted from the table does not return.
        is_shown = f"EXISTS (SELECT 1 FROM {self._table.sql} AS present WHERE {self._is_same_key})"
        db.execute(f"INSERT INTO _pc_lost {keys} {condition} AND {is_shown}")
        db.execute(f"DELETE FROM {self.rows.sql} WHERE {condition}")

    def settle(self, layouts: Sequence[WrittenColumns], is_added: str, added: int) -> Settled:
        """Brings the table in line, after rows have left the history or come. SQL picks those that came."""
        db, table = self._db, self._table
        index_requests(db, self.rows)
        if added >= MANY_ROWS:
            db.analyze(self.rows.sql)
        if not (added or self._has_lost):
            return Settled(0, 0, [], [])
        written = {layout.written: json.loads(layout.written) for layout in layouts}
        names = [
            each.name for each in table.columns if any(each.name.lower() in one for one in written.values())
        ]
        lacking = {
            name: found
            for name in names
            if (found := [text for text, one in written.items() if name.lower() not in one])
        }
        latest = self._latest(layouts)
        is_followed = bool(changes.followers(db, table.id))
        if is_followed or lacking:
            self._note_touched(is_added)
        deleted, restored = self._settle_lost(names, latest) if self._has_lost else (0, 0)
        db.execute(self._upsert(names, latest, is_added, is_later(db, latest)))
        if added >= MANY_ROWS:
            db.analyze(table.sql)
        for name, texts in lacking.items():
            self._fill_column(name, texts, latest)
        gone, returned = self._changed(is_added, all_touched=bool(lacking)) if is_followed else ([], [])
        if is_followed or lacking:
            db.execute("DROP TABLE _pc_touched")
            db.execute("DROP TABLE _pc_before")
        return Settled(deleted, restored, gone, returned)

    def thin(self, source: str, cleared: Iterable[int]) -> None:
        """After `delete_requests`, keeps one row for each key of all that is cleared from the source.

        Its delivery is pinned if rows of others go. A snapshot's rows stay, so that it can be replaced.
        """
        db, rows = self._db, self.rows.sql
        index_requests(db, self.rows)
        ensure_index(db, self.rows, self._key)
        movers = f"SELECT request FROM _pc_moves WHERE moved IN {number_list(cleared)}"
        given = (
            f"SELECT given.*, {lookup(db, 'number', f'given.{ORIGIN}')} AS _pc_delivery, "
            f"(SELECT written FROM _pc_layouts WHERE request = given.{REQUEST}) AS _pc_layout "
            f"FROM {rows} AS given "
            f"WHERE ({self._keys}) IN (SELECT {self._keys} FROM {rows} WHERE {REQUEST} IN ({movers})) "
            f"AND {REQUEST} + 0 IN (SELECT number FROM _pc_requests WHERE source = :source)"
        )
        is_cleared = (
            "_pc_delivery IN (SELECT d.number FROM _pc_deliveries AS d "
            "JOIN _pc_requests AS r ON r.number = d.request "
            "WHERE r.target = :source AND r.kind <> 'dtp' AND r.status = 'expired' AND d.is_snapshot = 0)"
        )
        order = _latest_first(self._db, self._latest(layouts_of(db, self._table.id)))
        window = f"OVER (PARTITION BY {self._keys}, _pc_layout ORDER BY {order})"
        values = {"source": source, "target": self._table.id}
        db.execute(
            f"CREATE TEMP TABLE _pc_thinned AS SELECT * FROM (SELECT {REQUEST}, {ROW}, _pc_delivery, "
            f"first_value(_pc_delivery) {window} AS kept, row_number() {window} AS place "
            f"FROM ({given}) AS given WHERE {is_cleared}) AS ranked WHERE place > 1",
            values,
        )
        db.execute(
            "INSERT INTO _pc_pins SELECT DISTINCT kept, :target FROM _pc_thinned WHERE kept <> _pc_delivery "
            "ON CONFLICT DO NOTHING",
            values,
        )
        db.execute(
            f"DELETE FROM {rows} WHERE {REQUEST} IN (SELECT {REQUEST} FROM _pc_thinned) "
            f"AND {PLACE} IN (SELECT {PLACE} FROM _pc_thinned)"
        )
        db.execute("DROP TABLE _pc_thinned")

    def _remake(self, old: Table, content: Table) -> None:
        db = self._db
        made = fit_table(db, Table(f"{old.name}_new"), self._table.columns)
        names = ", ".join(quote(each.name) for each in made.columns if content.column(each.name))
        db.execute(f"INSERT INTO {made.sql} ({names}) SELECT {names} FROM {content.sql}")
        db.execute(f"DROP TABLE IF EXISTS {old.sql}")
        db.execute(f"ALTER TABLE {made.sql} RENAME TO {old.sql}")

    def _latest(self, layouts: Sequence[WrittenColumns]) -> str | None:
        column = self._table.column(layouts[-1].latest or "") if layouts else None
        return quote(column.name) if column else None

    @property
    def _is_same_key(self) -> str:
        return " AND ".join(f"present.{name} = given.{name}" for name in map(quote, self._key))

    def _among(self, table: str) -> str:
        return f"({self._keys}) IN (SELECT {self._keys} FROM {table})"

    def _settle_lost(self, names: Sequence[str], latest: str | None) -> tuple[int, int]:
        """Gives how many keys have gone, and how many show another row."""
        db, is_lost = self._db, self._among("_pc_lost")
        ensure_index(db, self.rows, self._key)
        db.analyze("_pc_lost")
        # With NOT EXISTS, PostgreSQL would read the whole history.
        left = f"SELECT {self._keys} FROM {self.rows.sql} WHERE {is_lost}"
        gone = f"SELECT {self._keys} FROM _pc_lost EXCEPT {left}"
        deleted = db.execute(f"DELETE FROM {self._table.sql} WHERE ({self._keys}) IN ({gone})")
        is_other = f"(present.{REQUEST} = excluded.{REQUEST} AND present.{ROW} = excluded.{ROW}) IS NOT TRUE"
        restored = db.execute(self._upsert(names, latest, is_lost, is_other))
        db.execute("DROP TABLE _pc_lost")
        self._has_lost = False
        return deleted, restored

    def _upsert(self, names: Sequence[str], latest: str | None, where: str, wins: str) -> str:
        """Offers the table the latest of these rows of the history, for each key."""
        columns = [*map(quote, dict.fromkeys([*self._key, *names])), REQUEST, ROW, ORIGIN]
        listed = ", ".join(columns)
        order = _latest_first(self._db, latest)
        rows = f"""SELECT {listed} FROM (
            SELECT {listed},
                row_number() OVER (PARTITION BY {self._keys} ORDER BY {order}) AS _pc_rank
            FROM {self.rows.sql} AS given WHERE {where}
        ) AS ranked WHERE _pc_rank = 1"""
        return self._db.upsert_sql(self._table, columns, [*map(quote, self._key)], rows, wins)

    def _fill_column(self, name: str, lacking: Sequence[str], latest: str | None) -> None:
        """A column that only some transfers write has the value of the latest row that they gave."""
        values = {f"layout{place}": text for place, text in enumerate(lacking)}
        without = f"SELECT request FROM _pc_layouts WHERE written IN (:{', :'.join(values)})"
        ensure_index(self._db, self.rows, self._key)
        self._db.execute(
            f"UPDATE {self._table.sql} AS present SET {quote(name)} = (SELECT given.{quote(name)} "
            f"FROM {self.rows.sql} AS given WHERE {self._is_same_key} AND given.{REQUEST} NOT IN ({without}) "
            f"ORDER BY {_latest_first(self._db, latest)} LIMIT 1) WHERE {self._among('_pc_touched')}",
            values,
        )

    def _note_touched(self, is_added: str) -> None:
        """Keeps the keys that may change, and which rows they show now."""
        keys = f"SELECT {self._keys} FROM {self.rows.sql} WHERE {is_added}"
        lost = f" UNION ALL SELECT {self._keys} FROM _pc_lost" if self._has_lost else ""
        self._db.execute(f"CREATE TEMP TABLE _pc_touched AS {keys}{lost}")
        self._db.analyze("_pc_touched")
        self._db.execute(f"CREATE TEMP TABLE _pc_before AS {self._shown}")

    @property
    def _shown(self) -> str:
        return f"SELECT {REQUEST}, {ROW}, {ORIGIN} FROM {self._table.sql} WHERE {self._among('_pc_touched')}"

    def _changed(self, is_added: str, *, all_touched: bool) -> tuple[list[OriginSpan], list[OriginSpan]]:
        """The origins of the rows that have left the table, and of the older ones that have returned."""
        before, now = "SELECT * FROM _pc_before", f"{self._shown} AND NOT ({is_added})"
        if not all_touched:
            before, now = f"{before} EXCEPT {now}", f"{now} EXCEPT {before}"
        return changes.spans_of(self._db, before), changes.spans_of(self._db, now)


# The two functions below give one order. An origin of 0 marks a row that format 1 kept after a take-back.


def _latest_first(db: Database, latest: str | None) -> str:
    origin = f"coalesce(given.{ORIGIN}, 0)"
    by_value = [f"coalesce(given.{ORIGIN}, 1) = 0", f"given.{latest} DESC NULLS LAST"] if latest else []
    return ", ".join(
        [*by_value, f"{lookup(db, 'rank', origin)} DESC", f"{origin} DESC", f"given.{REQUEST} DESC"]
    )


def is_later(db: Database, latest: str | None) -> str:
    """SQL for whether the row `excluded` takes the place of the row `present`."""
    new, old = f"excluded.{ORIGIN}", f"coalesce(present.{ORIGIN}, 0)"
    by_order = f"({lookup(db, 'rank', new)}, {new}) >= ({lookup(db, 'rank', old)}, {old})"
    if not latest:
        return by_order
    new, old = f"excluded.{latest}", f"present.{latest}"
    return (
        f"CASE WHEN present.{ORIGIN} = 0 THEN TRUE WHEN {new} <> {old} THEN {new} > {old} "
        f"WHEN ({new} IS NULL) <> ({old} IS NULL) THEN {old} IS NULL ELSE {by_order} END"
    )
