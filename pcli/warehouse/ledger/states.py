"""The states of a history table: each row that its transfers have moved, and each key that has left.

They stand where a keyed table has its hidden rows. Of a snapshot, only what differs from the one before is
stored, with a row that has no key and marks the snapshot itself.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from pcli.errors import StepError
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import BATCH_ROWS, MANY_ROWS, Database, Table
from pcli.warehouse.db.tables import ensure_index
from pcli.warehouse.ledger import backlog, deliveries, delta_forms, past, remade
from pcli.warehouse.ledger.deliveries import Delivery
from pcli.warehouse.ledger.shadow import make_like, shadow_of
from pcli.warehouse.ledger.version_sql import DAY, DELIVERY, IS_GONE, LOAD, RANK, SERIES, comparable, is_same
from pcli.warehouse.specs import ORIGIN, PLACE, PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list, quote

TOUCHED = "_pc_touched"  # a temporary table of the keys whose states have changed
IS_PAST = past.is_past(DELIVERY, LOAD, f"{ORIGIN} % {PLACES_PER_REQUEST}")
READ_WHOLE = "Read a staging table, or set `mode: full`: each run then takes the source as a snapshot."
_STAMP = f"{DAY}, {RANK}, {DELIVERY}, {LOAD}, {SERIES}"
_IS_VOID = (  # the snapshot has been corrected or taken back
    f"{DELIVERY} IN (SELECT number FROM _pc_deliveries WHERE series > 0 AND status <> 'live') "
    f"AND {DELIVERY} NOT IN ({past.PAST_SNAPSHOTS})"
)
# The snapshot had the row unchanged from an earlier one, which may be taken back without it.
_IS_INHERITED = (
    f"{SERIES} <> '' AND {LOAD} <> {REQUEST} "
    f"AND {LOAD} * {PLACES_PER_REQUEST} <> {ORIGIN} - {ORIGIN} % {PLACES_PER_REQUEST}"
)
_FOUND, _STAMPS, _NEW, _BEFORE = "_pc_found", "_pc_stamps", "_pc_new_states", "_pc_old_states"


def is_lost(db: Database) -> str:
    """SQL for a past state that its transfer could not make again from a copy of its staging row."""
    row = f"{ORIGIN} % {PLACES_PER_REQUEST}"
    in_place = f"c.{REQUEST} = {LOAD} AND c.{ROW} = {row}"
    in_snapshot = f"c.{REQUEST} = d.request AND c.{ROW} BETWEEN d.first_row % {PLACES_PER_REQUEST} "
    in_snapshot += f"AND d.last_row % {PLACES_PER_REQUEST}"
    copied = [
        f"{SERIES} = '' AND {past.has_passed(LOAD, row)} "
        f"AND EXISTS (SELECT 1 FROM {each.sql} AS c WHERE {in_place}) "
        f"OR {DELIVERY} IN (SELECT number FROM _pc_deliveries AS d "
        f"WHERE is_past = 1 AND EXISTS (SELECT 1 FROM {each.sql} AS c WHERE {in_snapshot}))"
        for each in delta_forms.tables(db)
    ]
    reads_staging = (
        "EXISTS (SELECT 1 FROM _pc_requests AS own JOIN _pc_requests AS load ON load.target = own.source "
        f"WHERE own.number = {REQUEST} AND load.number = {LOAD})"
    )
    return f"({IS_PAST} AND NOT ({reads_staging} AND ({' OR '.join(copied) or '1 = 0'})))"


class Moved(NamedTuple):
    """A delivery as a transfer's request has moved it. These sort in the order of time."""

    day: str
    rank: int
    delivery: int
    load: int
    series: str
    request: int

    @property
    def stamp(self) -> str:
        """SQL for the columns of _STAMP."""
        return f"'{self.day}', {self.rank}, {self.delivery}, {self.load}, '{self.series}'"

    @property
    def picked(self) -> str:
        """SQL for its states."""
        return f"{DELIVERY} = {self.delivery} AND {SERIES} = '{self.series}'"


class States:
    def __init__(self, db: Database, table: Table, key: Sequence[str]) -> None:
        self._db, self._table = db, table
        self.rows = shadow_of(db, table.id)
        self.key = [quote(name) for name in key]
        self.keys = ", ".join(self.key)
        # With `_request`, `_row` and `_origin`.
        self.columns = [each for each in self.rows.columns if table.column(each.name)]
        self._listed = ", ".join(quote(each.name) for each in self.columns)
        self._is_mark, self._has_key = f"{self.key[0]} IS NULL", f"{self.key[0]} IS NOT NULL"
        for columns in (self.rows.spelled(key), [ORIGIN], [REQUEST]):
            ensure_index(db, self.rows, columns)

    def is_same_key(self, one: str, other: str) -> str:
        return " AND ".join(f"{one}.{name} = {other}.{name}" for name in self.key)

    def change(self, leaving: Sequence[str], given: Table, requests: Collection[int]) -> None:
        """The states that SQL picks leave, and the rows come that these requests have `given`."""
        db = self._db
        come = self._stamp(given, requests)
        seen = self._snapshots("1 = 1")
        wrong = [_IS_VOID, *leaving, *map(_is_corrected_by, come)] if seen else []
        going = {each for where in wrong for each in self._snapshots(where)}
        staying = {each.picked: each for each in seen if each not in going}
        come = [staying.get(each.picked, each) for each in {each.picked: each for each in come}.values()]
        # The snapshot after one that changes must be stored anew, since it refers to that one.
        following = {later for each in (*going, *come) if (later := _next_of(each, staying.values()))}
        for each in following:
            rows = self._rows_after([other for other in seen if other <= each], each.series)
            db.execute(
                f"INSERT INTO {_NEW} ({self._listed}, {_STAMP}) SELECT *, {each.stamp} FROM ({rows}) AS s"
            )
            db.execute(
                f"UPDATE {_NEW} SET {REQUEST} = {each.request} WHERE {each.picked} AND {_IS_INHERITED}"
            )
        for each in (*going, *following):
            self._delete(each.picked)
            staying.pop(each.picked, None)
        for where in leaving:
            self._delete(f"{where} AND {IS_GONE} = 0 AND {self._has_key} AND NOT ({_IS_INHERITED})")
        self._insert(f"{SERIES} = ''")
        for each in sorted({*come, *following}):
            self._store(each, [other for other in staying.values() if other < each], each.picked in staying)
            staying[each.picked] = each
        db.execute(f"DROP TABLE {_NEW}")
        for switch in past.switches(db) if going or come else ():
            if _first_after(switch, seen) != _first_after(switch, staying.values()):
                self._touch(f"{DELIVERY} IN ({switch.deliveries})")

    def copy_touched(self, name: str, going: Collection[int]) -> None:
        """Makes a temporary table of the touched keys' states. `going` are requests that are taken back.

        A delta's key has left if a load has ended its row and brought no other, unless a gate held that.
        Keys that came before a load's first snapshot leave with that, unless it has them.
        """
        db, among = self._db, f"({self.keys}) IN (SELECT {self.keys} FROM {TOUCHED})"
        db.execute(f"CREATE TEMP TABLE {name} AS SELECT * FROM {self.rows.sql} WHERE {among}")
        db.analyze(name)
        db.execute(
            f"CREATE TEMP TABLE _pc_left AS SELECT DISTINCT {', '.join(f's.{each}' for each in self.key)}, "
            f"d.number AS _pc_by FROM {name} AS s CROSS JOIN {past.ENDINGS} "
            f"WHERE f.request = s.{LOAD} AND f.place = s.{ORIGIN} % {PLACES_PER_REQUEST} "
            "AND d.status = 'live' "
            f"AND d.request NOT IN (SELECT moved FROM _pc_moves WHERE request IN {number_list(going)}) "
            f"AND NOT EXISTS (SELECT 1 FROM {self.rows.sql} AS later "
            f"WHERE {self.is_same_key('later', 's')} AND (later.{RANK} = d.rank OR later.{RANK} > d.rank "
            "AND EXISTS (SELECT 1 FROM _pc_delta_fates WHERE request = d.request AND fate = 'held')))"
        )
        for each in deliveries.find(db, "number IN (SELECT _pc_by FROM _pc_left)"):
            db.execute(
                f"INSERT INTO {name} ({self.keys}, {_STAMP}, {IS_GONE}) SELECT {self.keys}, "
                f"{self._moved(each, 0).stamp}, 1 FROM _pc_left WHERE _pc_by = {each.number}"
            )
        db.execute("DROP TABLE _pc_left")
        for switch in past.switches(db):
            if first := _first_after(switch, self._snapshots("1 = 1")):
                db.execute(
                    f"INSERT INTO {name} ({self.keys}, {_STAMP}, {IS_GONE}) "
                    f"SELECT *, {first._replace(series='').stamp}, 1 FROM (SELECT DISTINCT {self.keys} "
                    f"FROM {name} WHERE {DELIVERY} IN ({switch.deliveries})) AS s"
                )

    def _stamp(self, given: Table, requests: Collection[int]) -> list[Moved]:
        """Makes _NEW from the rows. Gives the snapshots that they are of, and those that gave no row."""
        db, listed = self._db, number_list(requests)
        wholes = deliveries.find(db, f"request IN {listed} AND series > 0")  # of `mode: full`
        place = (
            f"CASE WHEN {REQUEST} IN {number_list(e.request for e in wholes)} THEN {PLACE} ELSE {ORIGIN} END"
        )
        db.execute(
            f"CREATE TEMP TABLE {_FOUND} AS SELECT {self._listed}, "
            f"{deliveries.lookup(db, 'number', f'({place})')} AS _pc_found_in FROM {given.sql}"
        )
        pairs = db.rows(
            f"SELECT _pc_found_in, {REQUEST} FROM {_FOUND} "
            "UNION SELECT d.number, m.request FROM _pc_moves AS m "
            "JOIN _pc_deliveries AS d ON d.request = m.moved AND d.series > 0 AND d.status = 'live' "
            f"WHERE m.request IN {listed} AND d.kind <> 'table' "
            f"AND (m.request IN {number_list(each.request for each in wholes)}) IS NOT TRUE"
        )
        pairs += {(each.number, each.request) for each in wholes}.difference(pairs)
        found = {e.number: e for e in deliveries.find(db, f"number IN {number_list(n for n, _ in pairs)}")}
        if any(n not in found or (found[n].kind == "table" and not found[n].series) for n, _ in pairs):
            raise StepError(f"{self._table} would get rows that no load has brought.", hint=READ_WHOLE)
        moved = [(number, self._moved(found[number], request)) for number, request in pairs]
        db.execute(
            f"CREATE TEMP TABLE {_STAMPS} AS SELECT {RANK} AS _pc_for, {RANK} AS _pc_by, {_STAMP} "
            f"FROM {self.rows.sql} WHERE 1 = 0"
        )
        for at in range(0, len(moved), BATCH_ROWS):
            rows = (
                f"({number}, {each.request}, {each.stamp})" for number, each in moved[at : at + BATCH_ROWS]
            )
            db.execute(f"INSERT INTO {_STAMPS} VALUES {', '.join(rows)}")
        make_like(db, _NEW, self.rows)
        db.execute(
            f"INSERT INTO {_NEW} ({self._listed}, {_STAMP}) SELECT {self._listed}, {_STAMP} FROM {_FOUND} "
            f"JOIN {_STAMPS} ON _pc_for = _pc_found_in AND _pc_by = {REQUEST}"
        )
        db.execute(f"DROP TABLE {_STAMPS}")
        db.execute(f"DROP TABLE {_FOUND}")
        self._date_remade({each.request for each in found.values() if each.kind == "delta"})
        return [each for _, each in moved if each.series]

    def _date_remade(self, loads: Collection[int]) -> None:
        """A row that a rebuild has read again keeps the day of the load that first had it."""
        db = self._db
        for load, firsts in remade.first_requests(db, loads).items():
            db.execute(f"CREATE INDEX IF NOT EXISTS {_NEW}_origin ON {_NEW} ({ORIGIN})")
            for first in deliveries.find(db, f"request IN {number_list(firsts)}"):
                then = self._moved(first, 0)
                for rows in backlog.conditions(remade.places(db, load, first.request)):
                    db.execute(f"UPDATE {_NEW} SET {DAY} = '{then.day}', {RANK} = {then.rank} WHERE {rows}")

    def _moved(self, delivery: Delivery, request: int) -> Moved:
        """Two transfers may each take some rows of a snapshot, so each has a series of its own."""
        day, rank, number, load, series = past.stamp_of(self._db, delivery)
        feed = self._db.value(f"SELECT feed FROM _pc_requests WHERE number = {request}") if series else 0
        has_time = (column := self.rows.column(DAY)) and column.kind == "timestamp"
        return Moved(
            day + " 00:00:00" * bool(has_time), rank, number, load, f"{feed}/{series}" * bool(series), request
        )

    def _snapshots(self, where: str) -> list[Moved]:
        found = self._db.rows(
            f"SELECT {_STAMP}, {REQUEST} FROM {self.rows.sql} WHERE {self._is_mark} AND {where}"
        )
        return [Moved(as_text(day)[: len("2000-01-01 00:00:00")], *rest) for day, *rest in found]

    def _rows_after(self, snapshots: Iterable[Moved], series: str) -> str:
        """A query for the rows that the last of these had, in one series."""
        # In the subquery, these names mean its own columns.
        own = f"{SERIES} = '{series}' AND {DELIVERY} IN {number_list(each.delivery for each in snapshots)}"
        is_later = f"(later.{DAY} > s.{DAY} OR later.{DAY} = s.{DAY} AND later.{RANK} > s.{RANK})"
        return (
            f"SELECT {self._listed} FROM {self.rows.sql} AS s WHERE {own} AND {IS_GONE} = 0 "
            f"AND {self._has_key} AND NOT EXISTS (SELECT 1 FROM {self.rows.sql} AS later "
            f"WHERE {self.is_same_key('later', 's')} AND {own} AND {is_later})"
        )

    def _store(self, snapshot: Moved, earlier: Sequence[Moved], is_known: bool) -> None:
        """Stores how its rows in _NEW differ from those before. A known one only gains late rows."""
        db, states, keys, own = self._db, self.rows.sql, self.keys, snapshot.picked
        db.execute(f"CREATE TEMP TABLE {_BEFORE} AS {self._rows_after(earlier, snapshot.series)}")
        for table in (_BEFORE, _NEW):
            db.execute(f"CREATE INDEX IF NOT EXISTS {table}_key ON {table} ({keys})")
            db.analyze(table)
        if is_known:
            self._delete(f"{own} AND {IS_GONE} = 1 AND ({keys}) IN (SELECT {keys} FROM {_NEW} WHERE {own})")
        else:
            last_place = backlog.span_of_request(snapshot.load).last
            columns, cells = f"{_STAMP}, {REQUEST}, {IS_GONE}", f"{snapshot.stamp}, {snapshot.request}, 1"
            db.execute(f"INSERT INTO {states} ({columns}, {ORIGIN}) VALUES ({cells}, {last_place})")
            is_there = f"SELECT 1 FROM {_NEW} AS s WHERE {self.is_same_key('s', 'old')} AND {own}"
            left = f"SELECT DISTINCT {keys} FROM {_BEFORE} AS old WHERE NOT EXISTS ({is_there})"
            db.execute(f"INSERT INTO {TOUCHED} {left}")
            db.execute(f"INSERT INTO {states} ({keys}, {columns}) SELECT *, {cells} FROM ({left}) AS s")
        is_alike = " AND ".join(
            is_same(comparable(each, "old"), comparable(each, _NEW))
            for each in self.columns
            if each.name not in (REQUEST, ROW, ORIGIN)
        )
        now = " UNION ALL ".join(
            f"SELECT {keys} FROM {each} WHERE {own} AND {self._has_key}" for each in (_NEW, states)
        )
        repeated = " UNION ALL ".join(
            f"SELECT {keys} FROM {rows} GROUP BY {keys} HAVING count(*) > 1"
            for rows in (_BEFORE, f"({now}) AS s")
        )
        is_unchanged = (
            f"EXISTS (SELECT 1 FROM {_BEFORE} AS old WHERE {self.is_same_key('old', _NEW)} AND {is_alike})"
        )
        if earlier:
            db.execute(f"DELETE FROM {_NEW} WHERE {own} AND {is_unchanged} AND ({keys}) NOT IN ({repeated})")
        self._insert(own)
        db.execute(f"DROP TABLE {_BEFORE}")

    def _insert(self, where: str) -> None:
        db, names = self._db, f"{self._listed}, {_STAMP}"
        db.execute(f"INSERT INTO {TOUCHED} SELECT {self.keys} FROM {_NEW} WHERE {where}")
        added = db.execute(
            f"INSERT INTO {self.rows.sql} ({names}, {IS_GONE}) SELECT {names}, 0 FROM {_NEW} WHERE {where}"
        )
        if added >= MANY_ROWS:
            db.analyze(self.rows.sql)

    def _touch(self, where: str) -> None:
        self._db.execute(f"INSERT INTO {TOUCHED} SELECT {self.keys} FROM {self.rows.sql} WHERE {where}")

    def _delete(self, where: str) -> None:
        self._touch(where)
        self._db.execute(f"DELETE FROM {self.rows.sql} WHERE {where}")


def _is_corrected_by(snapshot: Moved) -> str:
    earlier = f"SELECT old.number FROM {past.CORRECTIONS} WHERE d.number = {snapshot.delivery}"
    return f"{SERIES} = '{snapshot.series}' AND {DELIVERY} IN ({earlier})"


def _first_after(switch: past.Switch, snapshots: Iterable[Moved]) -> Moved | None:
    own = (each for each in snapshots if each.series.endswith(f"/{switch.series}"))
    return min((each for each in own if (each.day[:10], each.rank) > switch.after[:2]), default=None)


def _next_of(snapshot: Moved, others: Iterable[Moved]) -> Moved | None:
    return min((each for each in others if each.series == snapshot.series and each > snapshot), default=None)
