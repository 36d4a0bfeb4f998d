"""Erasing rejected rows: from the error tables, and the mended ones from pc's records."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, Literal

from pcli.errors import StepError
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.erase.copies import Names
from pcli.warehouse.formats.fields import typed_row
from pcli.warehouse.formats.json import json_row
from pcli.warehouse.formats.row_text import cells_of
from pcli.warehouse.formats.values import BadValueError
from pcli.warehouse.ledger import backlog
from pcli.warehouse.ledger.backlog import OF_ROUTE, Route
from pcli.warehouse.ledger.erasures import MAY_BE_ERASED, WITHHELD, Erasures
from pcli.warehouse.ledger.error_stack import digest_of, stack_of
from pcli.warehouse.load.old_rows import fields_of, stored_recipe
from pcli.warehouse.specs import PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.sqltext import number_list

Entry = tuple[int, int]  # a request, and a `_row` in its error table


class Rejects:
    def __init__(self, db: Database, staging: Table, chosen: Sequence[str], erasure: Erasures) -> None:
        self._db, self._staging, self._erasure = db, staging, erasure
        self._chosen = [name.lower() for name in chosen]
        self._recipe = cache(partial(stored_recipe, db))
        self._own = number_list(
            number
            for (number,) in db.rows("SELECT number FROM _pc_requests WHERE target = :id", {"id": staging.id})
        )
        self.counts = Counter[str]()  # by error table
        self.requests = set[int]()  # whose messages may quote an erased row
        self.sources = set[tuple[int, str]]()  # of the loads' rejected rows, with their requests
        self.texts = set[str]()  # the digests that those had when they came

    def mended_places(self) -> set[int]:
        """Their texts outlive the staging rows."""
        found = self._db.rows(
            f"SELECT request, source, mended, place FROM _pc_rejects WHERE request IN {self._own} "
            "AND mended IS NOT NULL"
        )
        return {place for *row, place in found if self._verdict(self._erasure, *row) == "erased"}

    def erase_of_loads(self, origins: Iterable[int], with_keys: Erasures) -> set[int]:
        """Gives those of the origins that a retry had landed."""
        db, stack = self._db, self._stack(self._staging)
        test = cache(partial(with_keys.for_request, db))
        entries = defaultdict[str | None, list[Entry]](list)
        for request, entry, source, data in self._rows(stack, f"{REQUEST} IN {self._own}", "source, data"):
            if verdict := self._verdict(test(request), request, source, data or ""):
                entries[verdict].append((request, entry))
                self.sources.add((request, source))
        for request, rows in self._by_request(stack, entries["maybe"]).items():
            db.execute(
                f"UPDATE {stack.sql} SET data = :data, reason = :reason "
                f"WHERE {REQUEST} = {request} AND {ROW} IN {rows}",
                {"data": WITHHELD, "reason": MAY_BE_ERASED},
            )
            db.execute(
                f"UPDATE _pc_rejects SET digest = '{digest_of(WITHHELD)}' "
                f"WHERE request = {request} AND entry IN {rows}"
            )
        self._delete(stack, entries["erased"])
        mended = set[int]()
        for places in backlog.conditions(backlog.spans_at(origins), "place"):
            own = f"{places} AND fate = 'mended' AND request IN {self._own}"
            mended.update(place for (place,) in db.rows(f"SELECT place FROM _pc_rejects WHERE {own}"))
            self._forget(own)
        return mended

    def erase_of_transfer(
        self, route: Route, source: Table, target: Table, copies: Collection[Names], places: Collection[int]
    ) -> int:
        """`places` are those of the source's erased rows, which must still be there.

        Gives how many rejected rows can be told neither by their place nor by their values.
        """
        db, stack, prefix = self._db, self._stack(target), f"{source} request "
        requests = db.rows(f"SELECT number FROM _pc_requests WHERE {OF_ROUTE}", route._asdict())
        own = f"{REQUEST} IN {number_list(number for (number,) in requests)}"
        erased = {(f"{prefix}{each // PLACES_PER_REQUEST}", each % PLACES_PER_REQUEST) for each in places}
        entries = [
            (request, entry)
            for request, entry, name, line, data in self._rows(stack, own, "source, line, data")
            if (name, line) in erased or self._has_values(data or "", copies)
        ]
        self._delete(stack, entries)
        if copies or not stack.columns:
            return 0
        rows = f"SELECT source, line FROM {stack.sql} WHERE {own}"
        if source.column(REQUEST):
            rows += f" EXCEPT SELECT :prefix || CAST({REQUEST} AS TEXT), {ROW} FROM {source.sql}"
        return int(db.value(f"SELECT count(*) FROM ({rows}) AS untold", {"prefix": prefix}))

    def erase_edits(self, origins: Iterable[int]) -> None:
        """Those that retries have made in the rows that transfers rejected."""
        for own in backlog.conditions(backlog.spans_at(origins), "origin"):
            self.requests.update(
                each for (each,) in self._db.rows(f"SELECT request FROM _pc_mends WHERE {own}")
            )
            self._db.execute(f"UPDATE _pc_mends SET cells = '{{}}', digest = '' WHERE {own}")

    def cleared_requests(self, target: Table) -> Iterable[int]:
        """Those whose rejected rows have gone, so that it is open which row their messages quote."""
        query = "SELECT number FROM _pc_requests WHERE target = :target AND rows_rejected > 0"
        if (stack := self._stack(target)).columns:
            query += f" EXCEPT SELECT {REQUEST} FROM {stack.sql}"
        return (number for (number,) in self._db.rows(query, {"target": target.id}))

    def _verdict(
        self, test: Erasures, request: int, source: str, text: str
    ) -> Literal["erased", "maybe"] | None:
        if recipe := self._recipe(request, source):
            with suppress(BadValueError):
                cells = dict(
                    zip(recipe.fields, cells_of(text, recipe.layout, list(recipe.fields)), strict=True)
                )
                values = {name.lower(): value for name, value in recipe.constants.items()}
                names = [name for name in cells if name.lower() in test.columns]
                for field in fields_of(self._db, Table(""), recipe, names):
                    with suppress(BadValueError):
                        (values[field.name.lower()],) = typed_row([field], [cells[field.name]])
                return "erased" if test.among({name: [values.get(name)] for name in test.columns}) else None
        return "maybe" if test.may_be_in(text) else None

    def _has_values(self, text: str, copies: Collection[Names]) -> bool:
        try:
            row = {name.lower(): as_text(cell) for name, cell in json_row(text).items()}
        except BadValueError:  # someone has edited it
            return self._erasure.may_be_in(text)
        return any(self._is_erased(map(row.get, names)) for names in copies)

    def _is_erased(self, values: Iterable[str | None]) -> bool:
        return bool(
            self._erasure.among({name: [each] for name, each in zip(self._chosen, values, strict=True)})
        )

    def _stack(self, target: Table) -> Table:
        with suppress(StepError):  # its schema has gone
            if (stack := stack_of(self._db, str(target))).column("data") and stack.column(REQUEST):
                return stack
        return Table("")

    def _rows(self, stack: Table, where: str, columns: str) -> Iterable[tuple[Any, ...]]:
        query = f"SELECT {REQUEST}, {ROW}, {columns} FROM {stack.sql} WHERE {where}"
        return self._db.rows(query) if stack.columns else ()

    def _by_request(self, stack: Table, entries: Sequence[Entry]) -> Mapping[int, str]:
        """Counts them, too."""
        rows = defaultdict(list)
        for request, entry in entries:
            rows[request].append(entry)
            self.counts[str(stack)] += 1
        self.requests.update(rows)
        return {request: number_list(each) for request, each in rows.items()}

    def _delete(self, stack: Table, entries: Sequence[Entry]) -> None:
        for request, rows in self._by_request(stack, entries).items():
            self._db.execute(f"DELETE FROM {stack.sql} WHERE {REQUEST} = {request} AND {ROW} IN {rows}")
            self._forget(f"request = {request} AND entry IN {rows}")

    def _forget(self, where: str) -> None:
        of_loads = f"SELECT request, digest FROM _pc_rejects WHERE {where} AND request IN {self._own}"
        for request, digest in self._db.rows(of_loads):
            self.requests.add(request)
            self.texts |= {digest} - {digest_of(WITHHELD)}
        self._db.execute(f"UPDATE _pc_rejects SET fate = 'gone', mended = NULL, digest = '' WHERE {where}")
