"""One change of a transfer's target: rows leave, rows come, and the transfers further on are told."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain

from pcli.errors import StepError
from pcli.warehouse.db.base import Column, Database, Table, Values
from pcli.warehouse.db.tables import ensure_index, has_rows, key_of
from pcli.warehouse.formats.values import refuse_unordered
from pcli.warehouse.ledger import backlog, remade, versions
from pcli.warehouse.ledger.backlog import OF_ROUTE, OriginSpan, Route
from pcli.warehouse.ledger.error_stack import Rejected, Trace, mended_rows
from pcli.warehouse.ledger.keyed import KeyedChange, Outcome
from pcli.warehouse.ledger.mends import source_row_text, with_mends
from pcli.warehouse.ledger.recipes import ORIGINS, at_origins, layouts_of
from pcli.warehouse.ledger.requests import LANDED, Request
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.ledger.shadow import Shadow, make_like, shadow_of
from pcli.warehouse.ledger.transfer_sql import TransferSql, plan_of, selected
from pcli.warehouse.ledger.versions import Leaving, VersionChange
from pcli.warehouse.specs import ORIGIN, PLACE, PLACES_PER_REQUEST, REQUEST, ROW, VALID_FROM, Transfer
from pcli.warehouse.sqltext import number_list

_GIVEN = "_pc_given"
_MOST_CONDITIONS = 100  # in one statement
# A request that has also read rows that no load wrote. `number` is the request's.
READS_ALL = (
    "EXISTS (SELECT 1 FROM _pc_deliveries AS d WHERE d.request = _pc_requests.number AND d.kind = 'table' "
    f"AND d.rows_written = {PLACES_PER_REQUEST - 1})"
)


class Revision:
    """Rows are dropped before any are added. A keyed table, and so a history, changes only at `finish`."""

    def __init__(self, db: Database, table: Table) -> None:
        self._db, self.table = db, table
        self._key = key_of(db, table)
        self.is_versioned = versions.is_versioned(db, table)
        self._adding: set[int] = set()  # requests, even if none of their rows pass
        self._routes: set[Route] = set()  # whose rows leave or come
        self._going: set[int] = set()  # whole requests that leave a keyed table
        self._conditions: list[str] = []  # for single rows that do
        self._reset: set[str] = set()  # columns that they have written, and that no new row may
        self._given: Table | None = None  # the rows that come to it
        self._added = 0
        self._latest_by: str | None = None
        self.gone: list[OriginSpan] = []  # origins that have left the table
        self.shown = self.deleted = self.restored = 0
        self.summary = ""  # of what a history has gained

    def plan(self, spec: Transfer, values: Values, source: Table) -> TransferSql:
        """Fits the table to the transfer, too."""
        db = self._db
        outputs = selected(db, spec, values, source)
        columns = [*(output.column for output in outputs), Column(ORIGIN, db.types["integer"])]
        self.table = versions.fit(db, db.table(str(self.table)), columns, spec)
        self._key, self.is_versioned = key_of(db, self.table), bool(spec.history)
        self._latest_by = spec.history.since if spec.history else spec.latest_by
        return plan_of(db, spec, values, source, self.table, outputs)

    def drop_origins(self, route: Route, spans: Sequence[OriginSpan]) -> None:
        if not spans:
            return
        if not self._key:
            self.gone += spans  # also those that `delete_requests` has cleared here
        movers, others = ([], spans) if self.is_versioned else self._emptied(route, spans)
        self._routes.add(route)
        self._drop(movers, self._having(route, others))

    def drop_rows(self, route: Route, spans: Sequence[OriginSpan]) -> None:
        """Just those of these origins, even if the rest of their load is to leave too."""
        self._routes.add(route)
        self._drop((), self._having(route, spans))

    def drop_requests(self, route: Route, numbers: Sequence[int]) -> None:
        self._note_gone(route, numbers)
        self._drop(numbers, ())

    def empty_requests(self, route: Route, numbers: Sequence[int], but: str) -> None:
        """For requests that are about to get their rows anew. SQL picks those that stay."""
        self._note_gone(route, numbers)
        layouts = (each for each in layouts_of(self._db, self.table.id) if each.route == route)
        self._reset.update(name for each in layouts for name in each.columns)
        self._drop((), [f"{REQUEST} IN {number_list(numbers)} AND NOT ({but})"] if numbers else ())

    def add(self, route: Route, plan: TransferSql, request: int, rows_before: int) -> int:
        """Adds the rows that pass the plan's checks, and gives how many they are."""
        db, source = self._db, plan.source
        if self._key and not self._given:
            self._given = make_like(db, _GIVEN, self.table)
        # The position of a row that no load wrote is also its origin, so the statement needs it twice.
        is_loaded = source.column(REQUEST) and source.column(ROW) and not plan.stand_in
        if is_loaded and not has_rows(db, source, f"{REQUEST} IS NULL"):
            number = db.row_number(plan.order)
        else:
            number = f"row_number() OVER ({plan.order})"
        insert = plan.insert(self._given or self.table, request, f"{rows_before} + {number}")
        added = db.execute(insert, plan.values)
        if added and plan.first_request not in (0, request):
            remade.note(db, self.table, request, [(rows_before + 1, rows_before + added, plan.first_request)])
        self._added += added
        self._adding.add(request)
        self._routes.add(route)
        return added

    def copy(self, route: Route, plan: TransferSql, request: RunningRequest, rows_before: int = 0) -> None:
        """Adds the rows that a plan picks, and rejects those that fail its checks."""
        for part in with_mends(self._db, route, plan):
            request.activity = f"checking the rows of {plan.source}"
            rejected = _rejected(self._db, part)
            first = next(rejected, None)
            if first:  # the request may fail now, and says how many rows it has read
                request.read += self._db.value(part.count(), part.values)
                request.reject(chain([first], rejected))
                request.check_errors()
            request.activity = f"moving the rows of {plan.source}"
            added = self.add(route, part, request.number, rows_before + request.written)
            request.written += added
            request.read += 0 if first else added

    def moved_at(self, route: Route, plan: TransferSql, spans: Sequence[OriginSpan]) -> Iterator[TransferSql]:
        """Plans for the source rows of these origins that the route has moved before."""
        db, source = self._db, plan.source
        moved = db.rows(
            f"SELECT moved FROM _pc_moves JOIN _pc_requests ON number = request "
            f"WHERE {OF_ROUTE} AND {LANDED}",
            route._asdict(),
        )
        # `+ 0` keeps the database from going by the index of requests, which would read them all.
        is_moved = f"{REQUEST} + 0 IN {number_list(number for (number,) in moved)}"
        ways = [(PLACE, backlog.place_conditions(spans))]
        ways += [(ORIGIN, backlog.conditions(spans))] if source.column(ORIGIN) else []
        db.execute(f"CREATE TEMP TABLE {ORIGINS} ({ORIGIN} BIGINT)")
        found = sum(
            db.execute(f"INSERT INTO {ORIGINS} SELECT {origin} FROM {source.sql} WHERE {each} AND {is_moved}")
            for origin, conditions in ways
            for each in conditions
        )
        yield from at_origins(db, route, plan) if found else ()
        db.execute(f"DROP TABLE {ORIGINS}")

    def holders(self, route: Route, spans: Sequence[OriginSpan]) -> list[int]:
        """The route's requests that have rows of these origins."""
        return sorted(
            {
                number
                for each in self._having(route, spans)
                for table in self._tables
                for (number,) in self._db.rows(f"SELECT DISTINCT {REQUEST} FROM {table.sql} WHERE {each}")
            }
        )

    def has_rows_of(self, request: int) -> bool:
        return any(has_rows(self._db, table, f"{REQUEST} = {request}") for table in self._tables)

    def last_position(self, request: Request) -> int:
        """No row of the request has had a higher `_row`."""
        own = f"WHERE {REQUEST} = {request.number}"
        found = (self._db.value(f"SELECT max({ROW}) FROM {table.sql} {own}") for table in self._tables)
        return int(max([request.rows_read + mended_rows(self._db, [request.number]), *filter(None, found)]))

    def origins_of(self, numbers: Sequence[int]) -> list[OriginSpan]:
        """At least those of these requests, even if the table has been cleared or dropped."""
        listed = number_list(numbers)
        if self._key:
            rows = (f"SELECT {ORIGIN} FROM {each.sql} WHERE {REQUEST} IN {listed}" for each in self._tables)
            spans = backlog.spans_of(self._db, " UNION ALL ".join(rows))
            # A history marks a snapshot at the last place of its load, and needs all its rows.
            wholes = (backlog.span_of_request(last // PLACES_PER_REQUEST) for _, last in spans)
            return backlog.merged(
                [*spans, *(w for w, span in zip(wholes, spans, strict=True) if w.last == span.last)]
            )
        roots = self._db.rows(f"SELECT root FROM _pc_roots WHERE request IN {listed}")
        return backlog.merged(backlog.span_of_request(root // PLACES_PER_REQUEST) for (root,) in roots)

    def finish(self, is_added: str = "1 = 0", *, roots: Sequence[tuple[int, int]] = ()) -> None:
        """SQL picks the rows that have come. `roots` pairs their requests with loads, if that is known."""
        db, returned = self._db, list[OriginSpan]()
        self.shown = self._added
        if self._added:
            root = f"{ORIGIN} - {ORIGIN} % {PLACES_PER_REQUEST}"
            found = (
                f"SELECT DISTINCT {REQUEST}, {root} FROM {(self._given or self.table).sql} WHERE {is_added}"
            )
            if roots:
                found = "VALUES " + ", ".join(f"({own}, {load * PLACES_PER_REQUEST})" for own, load in roots)
            db.execute(f"INSERT INTO _pc_roots {found} ON CONFLICT DO NOTHING")
        if self._key and (self._added or self._going or self._conditions or self.is_versioned):
            self._given = given = self._given or make_like(db, _GIVEN, self.table)
            outcome = (self._settle_versions if self.is_versioned else self._settle)(given, is_added)
            self.shown, self.deleted, self.restored, gone, returned = outcome
            self.gone += gone
        if self._given:
            db.execute(f"DROP TABLE {_GIVEN}")
        backlog.note(db, db.table(str(self.table)), backlog.merged([*self.gone, *returned]))

    def finish_late(self, request: int, rows_before: int) -> list[OriginSpan]:
        """Ends a revision in which rows have joined an earlier request. Gives the origins of those shown."""
        is_added = f"{REQUEST} = {request} AND {ROW} > {rows_before}"
        self.finish(is_added)
        spans = backlog.spans_of(self._db, f"SELECT {ORIGIN} FROM {self.table.sql} WHERE {is_added}")
        backlog.note_late_rows(self._db, self.table, request, spans)
        return spans

    @property
    def _tables(self) -> list[Table]:
        """Those that have its current rows."""
        tables = [self.table, shadow_of(self._db, self.table.id)] if self._key else [self.table]
        return [each for each in tables if each.column(REQUEST)]

    def _settle_versions(self, given: Table, is_added: str) -> Outcome:
        db = self._db
        if self._added and self._latest_by:
            states = shadow_of(db, self.table.id)
            refuse_unordered(db, f"`from` is {self._latest_by}", VALID_FROM, given, states, self._staying())
        change, leaving = VersionChange(db, self.table), Leaving(self._going, self._conditions)
        outcome = change.apply(leaving, given, self._adding, is_added, is_redo=bool(self._reset))
        self.summary = change.summary
        return outcome._replace(shown=self._added)

    def _settle(self, given: Table, is_added: str) -> Outcome:
        db, table = self._db, self.table
        layouts = layouts_of(db, table.id, self._going)
        shadow = Shadow(db, table, self._key, layouts)
        leaving = [each for each in layouts if each.request in self._going]
        current = [each for route, each in shadow.routes.items() if route in self._routes]
        columns = {name for each in (*leaving, *current) for name in each.columns} | self._reset
        if self._added and (latest := layouts[-1].latest):
            setting = f"`latest_by` is {self._latest_by or latest}"
            refuse_unordered(db, setting, latest, given, table, self._staying())
        change = KeyedChange(db, table, shadow, columns)
        return change.apply(self._going, self._conditions, given, self._added, is_added)

    def _staying(self) -> str:
        """SQL for rows of a keyed table that do not leave."""
        leaving = [f"{REQUEST} IN {number_list(self._going)}", *self._conditions]
        return " AND ".join(f"({each}) IS NOT TRUE" for each in leaving[:_MOST_CONDITIONS])

    def _emptied(self, route: Route, spans: Sequence[OriginSpan]) -> tuple[list[int], list[OriginSpan]]:
        """The requests that have only rows of loads which are gone whole, and the origins of other loads.

        A replaced snapshot then needs no search by origin.
        """
        loads = number_list({span.first // PLACES_PER_REQUEST for span in spans})
        found = self._db.rows(
            "SELECT m.request, moved, (SELECT count(*) FROM _pc_requests AS load WHERE load.number = moved "
            f"AND load.kind <> 'dtp' AND load.status IN ('replaced', 'deleted') AND load.number IN {loads}) "
            f"FROM _pc_moves AS m JOIN _pc_requests ON number = m.request WHERE {OF_ROUTE} AND {LANDED} "
            f"AND number IN (SELECT request FROM _pc_moves WHERE moved IN {loads}) AND NOT {READS_ALL} "
            "AND number NOT IN (SELECT request FROM _pc_rereads)",
            route._asdict(),
        )
        movers = {mover for mover, _, _ in found} - {mover for mover, _, is_gone in found if not is_gone}
        gone = {load for mover, load, _ in found if mover in movers}
        return sorted(movers), [span for span in spans if span.first // PLACES_PER_REQUEST not in gone]

    def _having(self, route: Route, spans: Sequence[OriginSpan]) -> list[str]:
        """SQL conditions that together pick the route's rows of these origins."""
        if not spans or not self.table.column(ORIGIN):
            return []
        for table in self._tables:
            ensure_index(self._db, table, [ORIGIN])
        own = number_list(backlog.requests_of(self._db, route))
        # `+ 0` keeps the database from going by the index of requests, which would read them all.
        return [f"{each} AND {REQUEST} + 0 IN {own}" for each in backlog.conditions(spans)]

    def _drop(self, requests: Collection[int], conditions: Iterable[str]) -> None:
        if self._key:
            self._going.update(requests)
            self._conditions += conditions
        elif self.table.column(REQUEST):
            whole = [f"{REQUEST} IN {number_list(requests)}"] if requests else []
            for condition in chain(whole, conditions):
                self.deleted += self._db.execute(f"DELETE FROM {self.table.sql} WHERE {condition}")

    def _note_gone(self, route: Route, numbers: Sequence[int]) -> None:
        """The tables further on drop all rows of their origins, and must be able to read the others again."""
        self._routes.add(route)
        if self._key or not backlog.followers(self._db, self.table.id):
            return
        listed = number_list(numbers)
        if self.table.columns and (
            cleared := self._db.value(
                "SELECT max(number) FROM _pc_requests JOIN _pc_roots ON request = number "
                f"WHERE target = :target AND status = 'expired' AND (number IN {listed}) IS NOT TRUE "
                f"AND root IN (SELECT root FROM _pc_roots WHERE request IN {listed})",
                {"target": self.table.id},
            )
        ):
            raise StepError(
                f"the tables that {self.table} feeds would have to read request {cleared} again, "
                "which `delete_requests` has removed from it.",
                hint="Nothing has changed. Mend the targets with an sql step.",
            )
        self.gone += self.origins_of(numbers)


def _rejected(db: Database, plan: TransferSql) -> Iterator[Trace]:
    if not plan.checks:
        return
    names, batches, _ = db.stream(plan.rejects(), plan.values)
    for batch in batches:
        for failed, *cells in batch:
            row = dict(zip(names[1:], cells, strict=True))
            request, position = row.get(REQUEST), row.get(ROW)
            source = f"{plan.source} request {request}" if request else str(plan.source)
            place = request * PLACES_PER_REQUEST + position if request and position else 0
            yield Trace(Rejected(source, position, plan.checks[failed].reason, source_row_text(row)), place)
