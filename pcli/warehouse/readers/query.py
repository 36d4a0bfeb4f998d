"""A query on another database and, with `delta_by`, only the rows that are new."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import date, datetime
from decimal import Decimal
from itertools import chain

from msgspec import Struct

from pcli.errors import StepError
from pcli.warehouse.database import Column, Database, Row, Values
from pcli.warehouse.readers.batch import Batch, match_header
from pcli.warehouse.specs import OWN_COLUMNS, Kind
from pcli.warehouse.sqltext import enclose, quote
from pcli.warehouse.values import as_text

_KINDS: dict[type, Kind] = {
    bool: "boolean", int: "integer", float: "decimal", Decimal: "decimal",
    date: "date", datetime: "timestamp",
}  # fmt: skip


class Mark(Struct, frozen=True):
    """How far a load has read. More rows may yet come with the same value, so those seen are remembered."""

    column: str
    value: int | float | str
    hashed: list[str]  # the columns that the hashes are of
    seen: dict[str, int]  # how many rows at the value have each hash


class QueryReader:
    """It must be used inside one snapshot of its database."""

    def __init__(
        self, db: Database, query: str, values: Values, delta_by: str | None, last: Mark | None
    ) -> None:
        self._db, self._values, self._last = db, dict(values), last
        query = db.strict(query)
        self._rows = f"FROM {enclose(query)} AS source"
        self.names = db.run(f"SELECT * {self._rows} LIMIT 0", values).names
        self._declared = db.declared_types(f"SELECT * {self._rows}", values)
        self.mark: Mark | None = None  # set once all is read, if it has moved
        batches = self._new_rows(delta_by) if delta_by else db.stream(query, values).batches
        self._first = next(batches, [])
        self._batches = chain([self._first], batches)

    def kinds(self) -> dict[str, Kind | None]:
        """As the first rows and the declared types suggest; None where neither does."""
        kinds: dict[str, Kind | None] = {}
        for position, name in enumerate(self.names):
            found = {
                _KINDS.get(type(row[position]), "text") for row in self._first if row[position] is not None
            }
            if len(found) > 1:
                found = {"decimal"} if found == {"integer", "decimal"} else {"text"}
            declared = Column(name, self._declared[position]).kind
            if declared and (not found or (declared == "decimal" and found == {"integer"})):
                found = {declared}
            if name not in OWN_COLUMNS:
                kinds[name] = next(iter(found), None)
        return kinds

    def batches(self, fields: Sequence[str]) -> Iterator[Batch]:
        positions = match_header(self.names, fields).positions("the query")
        done = 0
        for rows in self._batches:
            yield _batch(rows, positions, done)
            done += len(rows)

    def _new_rows(self, delta_by: str) -> Iterator[list[Row]]:
        name = self.names[match_header(self.names, [delta_by]).positions("the query")[0]]
        column, last = quote(name), self._last
        if last and last.column.lower() != name.lower():
            hint = "Load into a new table, or give the step a `name` to read everything again."
            raise StepError(f"earlier loads went by {last.column}, not by {name}.", hint=hint)
        if self._db.rows(f"SELECT 1 {self._rows} WHERE {column} IS NULL LIMIT 1", self._values):
            hint = "Leave those rows out in the query, or give them a value."
            raise StepError(f"a row has no {name}, so `delta_by` cannot tell if it is new.", hint=hint)
        highest = self._db.value(f"SELECT max({column}) {self._rows}", self._values)
        if highest is None:
            return
        top = highest if isinstance(highest, int | float) else str(highest)
        values = self._values | {"_pc_top": top, "_pc_last": last and last.value}
        if last:
            yield from self._late_rows(last, f"{self._rows} WHERE {column} = :_pc_last", values)
        above = f"WHERE {column} > :_pc_last" if last else ""
        count = 0
        for rows in self._db.stream(f"SELECT * {self._rows} {above}", values).batches:
            count += len(rows)
            yield rows
        if count or self.mark:
            at_top = self._db.stream(f"SELECT * {self._rows} WHERE {column} = :_pc_top", values).batches
            seen = Counter(_hash(row) for rows in at_top for row in rows)
            self.mark = Mark(name, top, self.names, dict(seen))

    def _late_rows(self, last: Mark, rows_at_mark: str, values: Values) -> Iterator[list[Row]]:
        """Rows that came after the last load, but with the value at which it stopped."""
        if self._db.value(f"SELECT count(*) {rows_at_mark}", values) <= sum(last.seen.values()):
            return  # a row that has only changed is not new
        if not set(last.hashed) <= set(self.names):
            hint = "Keep its old columns for one more load."
            raise StepError(
                "the query has lost columns, so `delta_by` cannot tell which rows are new.", hint=hint
            )
        self.mark = last
        seen = Counter(last.seen)
        positions = [self.names.index(name) for name in last.hashed]
        for rows in self._db.stream(f"SELECT * {rows_at_mark}", values).batches:
            late = []
            for row in rows:
                seen[digest := _hash([row[position] for position in positions])] -= 1
                if seen[digest] < 0:
                    late.append(row)
            if late:
                yield late


def _batch(rows: list[Row], positions: list[int], done: int) -> Batch:
    return Batch(
        [[row[position] for row in rows] for position in positions],
        range(done + 1, done + len(rows) + 1),
        lambda position: " | ".join(map(as_text, rows[position])),
    )


def _hash(row: Sequence[object]) -> str:
    return hashlib.blake2b("\0".join(map(as_text, row)).encode(), digest_size=8).hexdigest()
