"""One change of a transfer's target: rows leave, rows come, and the transfers further on are told."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Sequence

from pcli.errors import StepError
from pcli.warehouse.databases.tables import ensure_index, has_rows, key_of
from pcli.warehouse.databases.target import Database, Table
from pcli.warehouse.lineage import changes
from pcli.warehouse.lineage.changes import Feed, OriginSpan
from pcli.warehouse.lineage.keyed import History, WrittenColumns, history_table, layouts_of
from pcli.warehouse.requests.running import RunningRequest
from pcli.warehouse.specs import ORIGIN, PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list


class Revision:
    """In a keyed table, rows leave and enter its history, and `finish` brings the table itself in line."""

    def __init__(self, db: Database, table: Table) -> None:
        self._db, self._table = db, table
        self._history = History(db, table) if key_of(db, table) else None
        self._layouts = layouts_of(db, table.id)  # before any request goes, whose columns must be reset
        self.gone: list[OriginSpan] = []  # origins that have left the table
        self.deleted = self.restored = 0

    def refit(self, table: Table) -> Table:
        """For a table that has been made or has got columns. Gives the table that takes new rows."""
        self._table = table
        if self._history:
            self._history.refit(table)
        elif key_of(self._db, table):
            self._history = History(self._db, table)
        return self._rows

    def drop_origins(self, feed: Feed, spans: Sequence[OriginSpan]) -> None:
        self._drop(self._conditions(feed, spans))
        if not self._history:
            self.gone += spans  # also those that `delete_requests` has cleared here

    def drop_requests(self, numbers: Sequence[int]) -> None:
        if not self._history and changes.followers(self._db, self._table.id):
            self._refuse_shared_origins(numbers)
            self.gone += self.origins_of(numbers)
        if self._rows.column(REQUEST):
            self._drop([f"{REQUEST} IN {number_list(numbers)}"])

    def holders(self, feed: Feed, spans: Sequence[OriginSpan]) -> list[int]:
        """The transfer's requests that have rows of these origins."""
        query = f"SELECT DISTINCT {REQUEST} FROM {self._rows.sql} WHERE "
        return sorted(
            {row[0] for each in self._conditions(feed, spans) for row in self._db.rows(query + each)}
        )

    def has_rows_of(self, request: int) -> bool:
        return has_rows(self._db, self._rows, f"{REQUEST} = {request}")

    def origins_of(self, numbers: Sequence[int]) -> list[OriginSpan]:
        """At least those of these requests, even if the table has been cleared or dropped."""
        listed = number_list(numbers)
        roots = self._db.rows(f"SELECT root FROM _pc_roots WHERE request IN {listed}")
        spans = [changes.span_of_request(root // PLACES_PER_REQUEST) for (root,) in roots]
        if (history := history_table(self._db, self._table.id)).columns:
            spans += changes.spans_of(
                self._db, f"SELECT {ORIGIN} FROM {history.sql} WHERE {REQUEST} IN {listed}"
            )
        return changes.merged(spans)

    def finish_request(self, request: RunningRequest, columns: Sequence[str], latest: str | None) -> None:
        """Ends a revision in which a request has added rows with these columns."""
        db, layout = self._db, WrittenColumns(json.dumps(sorted(name.lower() for name in columns)), latest)
        db.insert("_pc_layouts", {"request": request.number, **layout._asdict()})
        self._layouts.append(layout)
        self.finish(f"{REQUEST} = {request.number}", request.written)
        own = f"FROM {self._table.sql} WHERE {REQUEST} = {request.number}"
        if self._history:
            request.written = db.value(f"SELECT count(*) {own}")
        else:
            self._note_roots(own)

    def finish_retry(self, request: int, rows_before: int, added: int) -> int:
        """Ends a revision in which rows have joined an earlier request. Gives how many the table shows."""
        is_added = f"{REQUEST} = {request} AND {ROW} > {rows_before}"
        self.finish(is_added, added)
        own = f"FROM {self._table.sql} WHERE {is_added}"
        spans = changes.spans_of(self._db, f"SELECT {ORIGIN} {own}")
        changes.note_late_rows(self._db, self._table, request, spans)
        if not self._history:
            self._note_roots(own)
        return int(self._db.value(f"SELECT count(*) {own}"))

    def finish(self, is_added: str = "1 = 0", added: int = 0) -> None:
        returned: list[OriginSpan] = []
        if self._history:
            outcome = self._history.settle(self._layouts, is_added, added)
            self.gone += outcome.gone
            self.deleted, self.restored, returned = outcome.deleted, outcome.restored, outcome.returned
        changes.note(self._db, self._db.table(str(self._table)), changes.merged([*self.gone, *returned]))

    @property
    def _rows(self) -> Table:
        return self._history.rows if self._history else self._table

    def _note_roots(self, rows: str) -> None:
        root = f"{ORIGIN} - {ORIGIN} % {PLACES_PER_REQUEST}"
        self._db.execute(
            f"INSERT INTO _pc_roots SELECT DISTINCT {REQUEST}, {root} {rows} ON CONFLICT DO NOTHING"
        )

    def _conditions(self, feed: Feed, spans: Sequence[OriginSpan]) -> Iterator[str]:
        if spans and self._rows.column(ORIGIN):
            ensure_index(self._db, self._rows, [ORIGIN])
            own = number_list(changes.requests_of(self._db, feed))
            # `+ 0` keeps the database from going by the index of requests, which would read them all.
            yield from (f"{each} AND {REQUEST} + 0 IN {own}" for each in changes.conditions(spans))

    def _drop(self, conditions: Iterable[str]) -> None:
        for condition in conditions:
            if self._history:
                self._history.drop(condition)
            else:
                self.deleted += self._db.execute(f"DELETE FROM {self._table.sql} WHERE {condition}")

    def _refuse_shared_origins(self, numbers: Sequence[int]) -> None:
        """The tables further on drop all rows of these origins, and must be able to read the others again."""
        listed = number_list(numbers)
        if self._table.columns and (
            cleared := self._db.value(
                "SELECT max(number) FROM _pc_requests JOIN _pc_roots ON request = number "
                f"WHERE target = :target AND status = 'expired' AND (number IN {listed}) IS NOT TRUE "
                f"AND root IN (SELECT root FROM _pc_roots WHERE request IN {listed})",
                {"target": self._table.id},
            )
        ):
            raise StepError(
                f"the tables that {self._table} feeds would have to read request {cleared} again, "
                "which `delete_requests` has removed from it.",
                hint="Nothing has changed. Mend the targets with an sql step.",
            )
