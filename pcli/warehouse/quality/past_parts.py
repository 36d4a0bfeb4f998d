"""What a gate tests besides its table: the rows that have left it, and that a history has yet to take."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.ledger import deliveries, past, versions
from pcli.warehouse.ledger.backlog import Route
from pcli.warehouse.ledger.deliveries import Delivery
from pcli.warehouse.ledger.migrations import FORMAT, stored_format
from pcli.warehouse.quality.spec import QualityRules
from pcli.warehouse.specs import PLACE, ROW
from pcli.warehouse.sqltext import number_list


class PastPart(NamedTuple):
    """A snapshot, or those rows of another delivery that later ones have replaced."""

    delivery: Delivery
    day: str
    is_alone: bool  # its request has brought nothing else
    rows: str  # a query. A snapshot stands in the place of the current one, among the table's other rows.

    def __str__(self) -> str:
        if self.delivery.series:
            named = f"of {self.day} (request {self.delivery.request})"
            return f"the past snapshot {self.delivery if self.delivery.kind == 'file' else named}"
        return f"the past of request {self.delivery.request}"

    def fitting(self, rules: QualityRules) -> QualityRules:
        """Single rows can break only the rules about single rows."""
        if self.delivery.series:
            return rules
        return replace(rules, rows=None, unique=(), fresh={}, usual_rows=None)


def past_parts(db: Database, table: Table, histories: Sequence[str]) -> list[PastPart]:
    """`histories` are the targets, as typed, of the transfers that take the table's past."""
    if not (histories and table.column(ROW)) or stored_format(db) != FORMAT:
        return []
    readers, untaken = versions.readers(db, table), set[int]()
    for typed in histories:
        routes = [each for each in readers if "${" in typed or each.target == db.table(typed).id]
        untaken |= set.intersection(*(past.untaken(db, each) for each in routes or [Route(table.id, "", "")]))
    if not (loads := past.with_copies(db, untaken)):
        return []
    number, series = (deliveries.lookup(db, each, PLACE) for each in ("number", "series"))
    found = db.rows(f"SELECT DISTINCT {number} FROM ({past.rows_of(db, table, loads)}) AS past")
    wholes, parts = defaultdict(list), []
    for each in deliveries.find(db, f"number IN {number_list(each for (each,) in found)}"):
        wholes[past.stamp_of(db, each)].append(each)
    for stamp, files in wholes.items():
        own = f"{number} IN {number_list(each.number for each in files)}"
        others = f"{series} <> {stamp.series}" if stamp.series else "1 = 0"
        is_alone = bool(stamp.series) and len(deliveries.of_request(db, stamp.load)) == len(files)
        rows = past.rows_of(db, table, [stamp.load], own, others)
        parts.append(PastPart(files[0], stamp.day, is_alone, rows))
    return parts
