"""Which tables are filled from a staging table, and which of their columns are copies of its own.

A row whose staging row has gone can only be found by such columns.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from pcli.core.text import spelling
from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.ledger.backlog import OF_ROUTE, Route
from pcli.warehouse.ledger.shadow import shadow_of
from pcli.warehouse.ledger.version_sql import IS_GONE
from pcli.warehouse.specs import ORIGIN, PLACES_PER_REQUEST, REQUEST, Transfer
from pcli.warehouse.sqltext import number_list

Names = tuple[str, ...]  # a table's columns for those that were chosen, in lower case


class Writing(NamedTuple):
    """Requests of one route that have written the same columns in the same way."""

    requests: list[int]
    written: list[str]
    copies: set[Names]


class Copies:
    def __init__(
        self, db: Database, staging: Table, chosen: Sequence[str], active: Sequence[Transfer]
    ) -> None:
        """`active` stand in for requests whose step is not on record."""
        self._db, self._staging, self._active = db, staging, active
        every = db.rows("SELECT DISTINCT source, target, name FROM _pc_requests WHERE kind = 'dtp'")
        self.tables = {staging.id: staging}  # the nearer ones first
        self.routes: list[Route] = []
        for name in (reached := [staging.id]):  # it grows as it is walked
            for route in sorted(Route(*each) for each in every if each[0] == name and each[1] != staging.id):
                self.routes.append(route)
                if route.target not in self.tables:
                    self.tables[route.target] = _table(db, route.target)
                    reached.append(route.target)
        self._copies = {staging.id: {tuple(name.lower() for name in chosen)}}
        self._writings: dict[str, list[Writing]] = {}

    def holders(self, name: str) -> list[Table]:
        """A transfer's target and its shadow, as far as they are there."""
        return [each for each in (self.tables[name], shadow_of(self._db, name)) if each.column(ORIGIN)]

    def in_table(self, name: str) -> set[Names]:
        """Those that have the chosen values in every row that fills them."""
        if name not in self._copies:
            self._copies[name] = set()  # for transfers that lead in a circle
            writings = self.writings(name)
            self._copies[name] = {
                names
                for one in writings
                for names in one.copies
                if all(names in each.copies or not {*names} <= {*each.written} for each in writings)
            }
        return self._copies[name]

    def writings(self, name: str) -> list[Writing]:
        if name not in self._writings:
            routes = (route for route in self.routes if route.target == name)
            self._writings[name] = [each for route in routes for each in self._writings_of(route)]
        return self._writings[name]

    def own_rows(self, writing: Writing, table: Table) -> str:
        """SQL for those of its rows that stem from the staging table, or do not say where they stem from."""
        marks = ", ".join(f":table{at}" for at in range(len(self.tables)))
        mixed = f"SELECT target FROM _pc_requests WHERE kind = 'dtp' AND source NOT IN ({marks})"
        roots = self._db.rows(
            "SELECT number FROM _pc_requests WHERE target = :table0 OR number IN "
            f"(SELECT request FROM _pc_untraced) AND source IN ({marks}) AND source NOT IN ({mixed})",
            {f"table{at}": name for at, name in enumerate(self.tables)},
        )
        listed = number_list(number * PLACES_PER_REQUEST for (number,) in roots)
        root = f"{ORIGIN} - {ORIGIN} % {PLACES_PER_REQUEST}"
        is_row = f" AND {IS_GONE} = 0" if table.column(IS_GONE) else ""
        return f"{REQUEST} + 0 IN {number_list(writing.requests)} AND {root} IN {listed}{is_row}"

    def _writings_of(self, route: Route) -> Iterator[Writing]:
        alike = defaultdict[tuple[str, str], list[int]](list)
        for number, written, recipe in self._db.rows(
            "SELECT number, written, recipe FROM _pc_requests JOIN _pc_layouts ON request = number "
            f"WHERE kind = 'dtp' AND {OF_ROUTE}",
            route._asdict(),
        ):
            alike[written, json.dumps(recipe and json.loads(recipe)[0].get("select", {}))].append(number)
        for (written, text), requests in alike.items():
            select = self._active_select(route) if text == "null" else json.loads(text)
            passed = (
                _passed_on(names, select) for names in self.in_table(route.source) if select is not None
            )
            columns = json.loads(written)
            yield Writing(requests, columns, {each for each in passed if each and {*each} <= {*columns}})

    def _active_select(self, route: Route) -> Mapping[str, str] | None:
        """None unless all steps between the two tables agree."""
        selects = [
            each.select
            for each in self._active
            if (_table(self._db, each.source).id, _table(self._db, each.target).id) == route[:2]
        ]
        return selects[0] if selects and all(each == selects[0] for each in selects) else None


def _passed_on(names: Names, select: Mapping[str, str]) -> Names:
    """Empty unless `select` takes each as it is."""
    if not select:
        return names
    targets = {sql.strip().strip('"`'): name.lower() for name, sql in select.items()}
    found = [targets[sql] for name in names if (sql := spelling(name, targets))]
    return tuple(found) if len(found) == len(names) else ()


def _table(db: Database, name: str) -> Table:
    with suppress(StepError):  # its schema has gone
        return db.table(name)
    return Table(name)
