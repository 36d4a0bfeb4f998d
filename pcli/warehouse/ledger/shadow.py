"""The shadow of a keyed table: the rows of current deliveries that a later row of their key hides.

It holds a row's key, order and origin, and the row is made again from its source when it returns.
Only a row that its source cannot give again is kept as a copy. A history table's shadow has its `states`.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from pcli.errors import StepError
from pcli.warehouse.db.base import MANY_ROWS, Column, Database, Table
from pcli.warehouse.db.tables import ensure_index, fit_table, has_rows, index_requests, short_hash
from pcli.warehouse.ledger import backlog
from pcli.warehouse.ledger.backlog import OF_ROUTE
from pcli.warehouse.ledger.deliveries import lookup
from pcli.warehouse.ledger.mends import with_mends
from pcli.warehouse.ledger.recipes import ORIGINS, Layout, at_origins, recipe_of
from pcli.warehouse.ledger.requests import find_requests
from pcli.warehouse.ledger.transfer_sql import plan_of, selected
from pcli.warehouse.specs import ORIGIN, OWN_PREFIX, PLACE, PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list, quote

_IS_COPY = "_pc_is_copy"
_ROOT = f"({ORIGIN} - {ORIGIN} % {PLACES_PER_REQUEST})"
_ROW_ID = f"coalesce({PLACE}, 0)"  # unique within a key
_WANTED, _MADE, _COPIES = "_pc_wanted", "_pc_made", "_pc_copies"


def shadow_of(db: Database, table_id: str) -> Table:
    readable = re.sub("[^a-z0-9]", "_", table_id)[:30]
    return db.table(f"{OWN_PREFIX}history_{readable}_{short_hash(table_id)}")


def drop_shadow(db: Database, table_id: str) -> None:
    db.execute("DELETE FROM _pc_pins WHERE target = :target", {"target": table_id})
    if (shadow := shadow_of(db, table_id)).columns:
        db.execute(f"DROP TABLE {shadow.sql}")


def rename_shadow(db: Database, old_id: str, new_id: str) -> None:
    if (shadow := shadow_of(db, old_id)).columns:
        renamed = quote(shadow_of(db, new_id).name)
        db.execute(f"DROP TABLE IF EXISTS {renamed}")
        db.execute(f"ALTER TABLE {shadow.sql} RENAME TO {renamed}")


def fit_shadow(db: Database, table_id: str, columns: Sequence[Column]) -> Table:
    """Makes it, or gives it these columns and their types."""
    old, wanted = shadow_of(db, table_id), Table("", columns=tuple(columns))
    if any(had.type != each.type for each in columns if (had := old.column(each.name))):
        kept = [wanted.column(each.name) or each for each in old.columns]
        made = fit_table(db, Table(f"{old.name}_new"), kept)
        db.execute(f"INSERT INTO {made.sql} SELECT * FROM {old.sql}")
        db.execute(f"DROP TABLE {old.sql}")
        db.execute(f"ALTER TABLE {made.sql} RENAME TO {old.sql}")
    return fit_table(db, shadow_of(db, table_id), columns)


def make_like(db: Database, name: str, table: Table) -> Table:
    """An empty temporary table with the same columns."""
    db.execute(f"CREATE TEMP TABLE {name} AS SELECT * FROM {table.sql} WHERE 1 = 0")
    return Table(name, columns=table.columns)


class Shadow:
    """`layouts` has the newest last."""

    def __init__(self, db: Database, table: Table, key: Sequence[str], layouts: Sequence[Layout]) -> None:
        self._db, self._table, self.key, self._layouts = db, table, key, layouts
        self.keys = ", ".join(map(quote, key))
        # What a route writes today: its newest layout, but rather one for which the table has all columns.
        fitting = sorted(layouts, key=lambda each: all(map(table.column, each.columns)))
        self.routes = {each.route: each for each in fitting}
        latest = table.column(layouts[-1].latest or "") if layouts else None
        self.latest = quote(latest.name) if latest else None
        self.rows = self._fitted()

    def among(self, rows: str) -> str:
        """SQL for whether a row has a key of these."""
        return f"({self.keys}) IN (SELECT {self.keys} FROM {rows})"

    def is_same_key(self, one: str, other: str) -> str:
        return " AND ".join(f"{one}.{name} = {other}.{name}" for name in map(quote, self.key))

    def hide(self, rows: str) -> None:
        """Takes in rows that have the table's columns. `rows` is what would follow FROM."""
        db, order = self._db, [each.latest for each in self._layouts if each.latest]
        noted = {*self.key, *self._table.spelled(order), REQUEST, ROW, ORIGIN}
        names = [each.name for each in self._table.columns]
        cells = (
            quote(name) if name in noted else f"CASE WHEN {_IS_COPY} = 1 THEN {quote(name)} END"
            for name in names
        )
        marked = f"SELECT *, CASE WHEN {self._is_out_of_reach()} THEN 1 ELSE 0 END AS {_IS_COPY} FROM {rows}"
        added = db.execute(
            f"INSERT INTO {self.rows.sql} ({', '.join(map(quote, names))}, {_IS_COPY}) "
            f"SELECT {', '.join(cells)}, {_IS_COPY} FROM ({marked}) AS marked"
        )
        index_requests(db, self.rows)
        if added >= MANY_ROWS:
            db.analyze(self.rows.sql)

    def forget(self, rows: str) -> None:
        """Deletes its entries for these rows."""
        same = f"({self.keys}, {_ROW_ID}) IN (SELECT {self.keys}, {_ROW_ID} FROM {rows})"
        self._db.execute(f"DELETE FROM {self.rows.sql} WHERE {self.among(rows)} AND {same}")

    def fetch_latest(self, where: str, into: Table) -> int:
        """Fills a table anew with the latest row of each key, among those `given` that SQL picks."""
        ensure_index(self._db, self.rows, self.key)
        query = self.latest_of(f"{self.rows.sql} AS given WHERE {where}", "*")
        while True:
            self._db.execute(f"DELETE FROM {into.sql}")
            wanted, missing = self._make(query, into)
            if not missing:
                self._db.analyze(into.sql)
                return wanted

    def latest_of(self, rows: str, columns: str) -> str:
        """SQL for the latest row of each key. `rows` follows FROM, and calls them `given`."""
        rank = f"row_number() OVER (PARTITION BY {self.keys} ORDER BY {self._latest_first}) AS _pc_rank"
        return f"SELECT {columns} FROM (SELECT {columns}, {rank} FROM {rows}) AS ranked WHERE _pc_rank = 1"

    def copy_before_clearing(self, requests: Iterable[int]) -> None:
        """For requests of a source table that are about to lose their rows."""
        db, listed = self._db, number_list(requests)
        going = f"{_ROOT} IN ({_roots(f'number IN {listed}')}) AND NOT ({self._has_copy()})"
        if has_rows(db, self.rows, going):
            ensure_index(db, self.rows, self.key)
            copies = make_like(db, _COPIES, self._table)
            self._make(f"SELECT * FROM {self.rows.sql} WHERE {going}", copies)
            self.forget(_COPIES)
            names = ", ".join(quote(each.name) for each in copies.columns)
            db.execute(f"INSERT INTO {self.rows.sql} ({names}, {_IS_COPY}) SELECT *, 1 FROM {_COPIES}")
            db.execute(f"DROP TABLE {_COPIES}")

    def thin(self, source: str, cleared: Sequence[int]) -> None:
        """Of the deliveries that are cleared from the source, each key keeps one row, here or in the table.

        Its delivery is pinned if rows of others go. A snapshot's rows stay, so that it can be replaced.
        """
        db, rows, listed = self._db, self.rows.sql, number_list(cleared)
        if not has_rows(db, self.rows):
            return
        ensure_index(db, self.rows, self.key)
        columns = ", ".join(dict.fromkeys([*map(quote, self.key), self.latest or ROW, REQUEST, ROW, ORIGIN]))
        moved = f"{REQUEST} IN (SELECT request FROM _pc_moves WHERE moved IN {listed})"
        db.execute(
            f"CREATE TEMP TABLE _pc_touched AS SELECT {self.keys} FROM {rows} WHERE {moved} "
            f"UNION SELECT {self.keys} FROM {self._table.sql} WHERE {moved}"
        )
        db.analyze("_pc_touched")
        current = " UNION ALL ".join(
            f"SELECT {columns} FROM {each} WHERE {self.among('_pc_touched')}"
            for each in (rows, self._table.sql)
        )
        given = (
            f"SELECT given.*, {lookup(db, 'number', f'given.{ORIGIN}')} AS _pc_delivery, "
            f"(SELECT name FROM _pc_requests WHERE number = given.{REQUEST}) AS _pc_name "
            f"FROM ({current}) AS given "
            f"WHERE {REQUEST} + 0 IN (SELECT number FROM _pc_requests WHERE source = :source)"
        )
        is_cleared = (
            "_pc_delivery IN (SELECT d.number FROM _pc_deliveries AS d "
            "JOIN _pc_requests AS r ON r.number = d.request WHERE r.target = :source AND r.kind <> 'dtp' "
            f"AND (r.status = 'expired' OR r.number IN {listed}) AND d.is_snapshot = 0)"
        )
        window = f"OVER (PARTITION BY {self.keys}, _pc_name ORDER BY {self._latest_first})"
        values = {"source": source, "target": self._table.id}
        db.execute(
            f"CREATE TEMP TABLE _pc_thinned AS SELECT * FROM (SELECT {self.keys}, {REQUEST}, {ROW}, "
            f"_pc_delivery, first_value(_pc_delivery) {window} AS _pc_kept, "
            f"row_number() {window} AS _pc_rank FROM ({given}) AS given WHERE {is_cleared}) AS ranked "
            "WHERE _pc_rank > 1",
            values,
        )
        db.execute(
            "INSERT INTO _pc_pins SELECT DISTINCT _pc_kept, :target FROM _pc_thinned "
            "WHERE _pc_kept <> _pc_delivery ON CONFLICT DO NOTHING",
            values,
        )
        self.forget("_pc_thinned")
        db.execute("DROP TABLE _pc_thinned")
        db.execute("DROP TABLE _pc_touched")

    def _make(self, query: str, into: Table) -> tuple[int, bool]:
        """Makes the rows that a query finds here. Forgets those that the source no longer gives.

        Gives how many were wanted, and whether some were missing.
        """
        db = self._db
        db.execute(f"CREATE TEMP TABLE {_WANTED} AS {query}")
        db.analyze(_WANTED)
        wanted, made = db.value(f"SELECT count(*) FROM {_WANTED}"), 0
        if wanted:
            names, has_copy = ", ".join(quote(each.name) for each in into.columns), self._has_copy()
            db.execute(f"INSERT INTO {into.sql} SELECT {names} FROM {_WANTED} WHERE {has_copy}")
            for route, layout in self.routes.items():
                own = f"{REQUEST} IN {number_list(backlog.requests_of(db, route))}"
                if has_rows(db, Table(_WANTED), own):
                    self._refuse_renamed(layout, f"{own} AND {has_copy}")
                    self._make_from_source(layout, f"{own} AND NOT ({has_copy})", into)
            made = db.value(f"SELECT count(*) FROM {into.sql}")
        if made != wanted:
            is_made = f"({self.keys}, {_ROW_ID}) IN (SELECT {self.keys}, {_ROW_ID} FROM {into.sql})"
            db.execute(f"DELETE FROM {_WANTED} WHERE {is_made}")
            self.forget(_WANTED)
        db.execute(f"DROP TABLE {_WANTED}")
        return wanted, made < wanted

    def _make_from_source(self, layout: Layout, where: str, into: Table) -> None:
        db, route = self._db, layout.route
        if not has_rows(db, Table(_WANTED), where):
            return
        recipe, source = recipe_of(db, layout.recipe_from), db.table(route.source)
        if not recipe or not source.columns:
            why = "their transfer now uses a secret" if source.columns else "that table is not there"
            raise StepError(
                f"keys of {self._table} would have to return to rows of {source}, but {why}.",
                hint=f"Nothing has changed. Run `pc table rebuild {self._table}` first.",
            )
        outputs = selected(db, recipe.spec, recipe.values, source)
        plan = plan_of(db, recipe.spec, recipe.values, source, self._table, outputs)
        made = make_like(db, _MADE, self._table)
        db.execute(f"CREATE TEMP TABLE {ORIGINS} AS SELECT {ORIGIN} FROM {_WANTED} WHERE {where}")
        for part in at_origins(db, route, plan):
            for each in with_mends(db, route, part):
                db.execute(each.insert(made, 0, "0"), each.values)
        db.analyze(_MADE)
        cells = ", ".join(
            f"{'wanted' if each.name in (REQUEST, ROW) else 'given'}.{quote(each.name)}"
            for each in into.columns
        )
        # Several rows of a transfer's target can stem from one origin.
        order = f"ORDER BY {self.latest or ROW} DESC NULLS LAST"
        rank = f"row_number() OVER (PARTITION BY {self.keys}, {ORIGIN} {order})"
        db.execute(
            f"INSERT INTO {into.sql} SELECT {cells} FROM (SELECT * FROM {_WANTED} WHERE {where}) AS wanted "
            f"JOIN (SELECT *, {rank} AS _pc_rank FROM {_MADE}) AS given ON given.{ORIGIN} = wanted.{ORIGIN} "
            f"AND {self.is_same_key('given', 'wanted')} AND given._pc_rank = 1"
        )
        db.execute(f"DROP TABLE {ORIGINS}")
        db.execute(f"DROP TABLE {_MADE}")

    def _refuse_renamed(self, layout: Layout, is_copy: str) -> None:
        """A returning row must not leave a column empty that only has another name now."""
        db, table = self._db, self._table
        for name in (each for each in layout.columns if not table.column(each)):
            raise StepError(
                f"keys of {table} would have to return to rows with {name}, a column that it no longer has.",
                hint="Nothing has changed. If you have renamed it in the step too, run that step first. "
                "Or else add the column again.",
            )
        for old in (each.name for each in self.rows.columns if each.name != _IS_COPY):
            newer = {
                name
                for each in self._layouts
                if each.route == layout.route and old.lower() in each.columns
                for name in layout.columns
                if name not in each.columns
            }
            empty = " OR ".join(f"{quote(name)} IS NULL" for name in table.spelled(newer))
            lost = f"{is_copy} AND {quote(old)} IS NOT NULL AND ({empty})"
            if newer and not table.column(old) and has_rows(db, Table(_WANTED), lost):
                raise StepError(
                    f"keys of {table} would have to return to rows that were copied to {self.rows} with "
                    f"{old}, a column that it no longer has.",
                    hint=f"Nothing has changed. In {self.rows}, give {old} its new name, or drop it.",
                )

    def _has_copy(self) -> str:
        """Where the source still has the row, that counts, since someone may have edited it."""
        return f"{_IS_COPY} = 1 AND ({self._is_out_of_reach()}) IS TRUE"

    def _is_out_of_reach(self) -> str:
        """SQL for a row that no load wrote, whose source row is cleared, or whose making is not known."""
        db, cleared, unknown = self._db, [], []
        for route, layout in self.routes.items():
            cleared += db.rows(_roots("target = :source AND status = 'expired'"), route._asdict())
            recipe = recipe_of(db, layout.recipe_from)
            if not find_requests(db, "target = :source", route._asdict(), last=1):  # such as a view
                unknown += [(number,) for number in backlog.requests_of(db, route)]
            elif not recipe or recipe.values.keys() - {"run_date", "run_id"}:
                unknown += db.rows(
                    "SELECT number FROM _pc_requests JOIN _pc_layouts ON request = number "
                    f"WHERE {OF_ROUTE} AND recipe IS NULL",
                    route._asdict(),
                )
        return (
            f"{REQUEST} IS NULL OR {ORIGIN} IS NULL OR {_ROOT} = {REQUEST} * {PLACES_PER_REQUEST} "
            f"OR {_ROOT} IN {number_list(root for (root,) in cleared)} "
            f"OR {REQUEST} IN {number_list(number for (number,) in unknown)} "
            f"OR {ORIGIN} IN (SELECT origin FROM _pc_mends WHERE cells IS NULL)"
        )

    @property
    def _latest_first(self) -> str:
        origin = f"coalesce(given.{ORIGIN}, 0)"
        terms = [lookup(self._db, "rank", origin), origin, f"given.{REQUEST}", f"given.{ROW}"]
        by_value = [f"given.{self.latest}"] if self.latest else []
        return ", ".join(f"{each} DESC NULLS LAST" for each in (*by_value, *terms))

    def _fitted(self) -> Table:
        """Makes the shadow, or gives it the table's columns and types."""
        db, table, old = self._db, self._table, shadow_of(self._db, self._table.id)
        for before, now in self._renamed(old):
            if old.column(now):  # added while its role was not yet known
                db.execute(
                    f"UPDATE {old.sql} SET {quote(now)} = {quote(before)}, {quote(before)} = NULL "
                    f"WHERE {quote(before)} IS NOT NULL"
                )
            else:
                db.execute(f"ALTER TABLE {old.sql} RENAME {quote(before)} TO {quote(now)}")
            old = shadow_of(db, table.id)
        return fit_shadow(db, table.id, [*table.columns, Column(_IS_COPY, db.types["integer"])])

    def _renamed(self, rows: Table) -> list[tuple[str, str]]:
        """The old and new names of the columns that hold the key and the order."""
        pairs: dict[str, str] = {}
        for layout in self._layouts:
            if all(map(self._table.column, layout.columns)):
                continue
            recipe = recipe_of(self._db, layout.recipe_from)
            old_key = recipe.spec.key if recipe else ()
            new = [name for name in self.key if name.lower() not in layout.columns]
            pairs |= zip([name for name in old_key if not self._table.column(name)], new, strict=False)
            latest = self._table.column(self._layouts[-1].latest or "")
            if layout.latest and latest and not self._table.column(layout.latest):
                pairs[layout.latest] = latest.name
        return [(column.name, now) for before, now in pairs.items() if (column := rows.column(before))]


def _roots(requests: str) -> str:
    """SQL for where the rows of the requests that a condition picks began."""
    return (
        f"SELECT number * {PLACES_PER_REQUEST} FROM _pc_requests WHERE {requests} "
        f"UNION SELECT root FROM _pc_roots JOIN _pc_requests ON number = request WHERE {requests}"
    )


def is_later(db: Database, latest: str | None, new: str = "excluded", old: str = "present") -> str:
    """SQL for whether one row of a key comes after another, in the order of `Shadow.latest_of`."""

    def order(row: str) -> str:
        origin, request, position = (f"coalesce({row}.{name}, 0)" for name in (ORIGIN, REQUEST, ROW))
        return f"({lookup(db, 'rank', origin)}, {origin}, {request}, {position})"

    by_order = f"{order(new)} > {order(old)}"
    if not latest:
        return by_order
    new, old = f"{new}.{latest}", f"{old}.{latest}"
    return (
        f"CASE WHEN {new} <> {old} THEN {new} > {old} "
        f"WHEN ({new} IS NULL) <> ({old} IS NULL) THEN {old} IS NULL ELSE {by_order} END"
    )
