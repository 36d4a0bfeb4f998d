"""What pc's records of a staging table hold of its rows: earlier forms, keys, counts and hashes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.formats.choice import Choice
from pcli.warehouse.ledger import backlog, deliveries, delta_forms, delta_records
from pcli.warehouse.ledger.deliveries import Delivery
from pcli.warehouse.ledger.delta_records import Block
from pcli.warehouse.ledger.erasures import Erasures
from pcli.warehouse.ledger.requests import numbered
from pcli.warehouse.load.sketch import outdated_fingerprint
from pcli.warehouse.specs import PLACE, PLACES_PER_REQUEST, REQUEST
from pcli.warehouse.sqltext import number_list

_OWN = "(SELECT number FROM _pc_requests WHERE target = :target)"
_KEY_PLACE = f"request * {PLACES_PER_REQUEST} + place"


class Records:
    def __init__(self, db: Database, staging: Table, choice: Choice) -> None:
        self._db, self._choice, self._values = db, choice, choice.bound | {"target": staging.id}
        self._forms = [
            each
            for each in delta_forms.tables(db)
            if db.rows(f"SELECT 1 FROM {each.sql} WHERE {REQUEST} IN {_OWN} LIMIT 1", self._values)
        ]
        self._keys: dict[int, list[str]] = {}  # of the cleared requests whose keys have the chosen columns
        cleared = f"SELECT DISTINCT request FROM _pc_delta_keys WHERE request IN {_OWN}"
        for (request,) in db.rows(cleared, self._values):
            last = delta_records.last_read(db, request)
            key = last[1].key if last else ()
            lower = [name.lower() for name in key]
            if {name.lower() for name in choice.columns} <= {*lower} and delta_forms.has_keys(
                db, key, request
            ):
                self._keys[request] = lower

    def origins(self, erasure: Erasures) -> set[int]:
        """Of the chosen rows that have left the staging table."""
        db, found = self._db, set[int]()
        for forms in self._searchable:
            query = f"SELECT {PLACE} FROM {forms.sql} WHERE {REQUEST} IN {_OWN} AND {self._choice.sql(forms)}"
            found.update(place for (place,) in db.rows(query, self._values))
        for request, key in self._keys.items():
            query = f"SELECT {_KEY_PLACE}, key_text FROM _pc_delta_keys WHERE request = {request}"
            for rows in db.stream(query).batches:
                parts = zip(*(delta_forms.parts_of(text) for _, text in rows), strict=True)
                found.update(rows[at][0] for at in erasure.among(dict(zip(key, parts, strict=True))))
        return found

    def searched(self) -> Iterator[str]:
        """Queries for all origins that `origins` has looked at."""
        yield from (f"SELECT {PLACE} FROM {each.sql}" for each in self._searchable)
        yield f"SELECT {_KEY_PLACE} FROM _pc_delta_keys WHERE request IN {number_list(self._keys)}"

    def erase(self, origins: Collection[int]) -> int:
        """Gives how many copies and keys have gone."""
        db, spans = self._db, backlog.spans_at(origins)
        count = sum(backlog.delete_places(db, each, spans) for each in self._forms)
        return count + db.execute(f"DELETE FROM _pc_delta_keys WHERE {_KEY_PLACE} IN {number_list(origins)}")

    @property
    def _searchable(self) -> list[Table]:
        return [each for each in self._forms if all(map(each.column, self._choice.columns))]


def count_as_left_out(db: Database, origins: set[int], present: set[int], mended: set[int]) -> None:
    """The records become what loads would have made without these rows. `present` were in the table."""
    by_request = defaultdict[int, set[int]](set)
    for place in origins:
        by_request[place // PLACES_PER_REQUEST].add(place)
    for request in numbered(db, by_request):
        is_cleared = request.status == "expired"
        own = by_request[request.number] if is_cleared else by_request[request.number] & present
        for delivery in deliveries.of_request(db, request.number):
            rows = {each for each in own if delivery.first_row <= each <= delivery.last_row}
            if rows and delivery.kind == "delta":
                _unland(db, request.number, [each % PLACES_PER_REQUEST for each in rows])
            elif rows:
                _subtract(db, delivery, len(rows), len(rows - mended))


def _subtract(db: Database, delivery: Delivery, written: int, offered: int) -> None:
    """The later forms of a growing file had these rows too."""
    number, first = delivery.number, delivery.grown_from or delivery.number
    for each in deliveries.find(db, f"number = {number} OR grown_from = {first} AND number > {number}"):
        each.rows_written -= written * (each.number == number)
        each.rows_offered = max(0, each.rows_offered - offered)
        each.fingerprint = outdated_fingerprint(each) if each.sample else each.fingerprint
        deliveries.update(db, each)


def _unland(db: Database, request: int, rows: Sequence[int]) -> None:
    """A delta knows a row that it has read and not landed by a negative `_row`."""
    own, flipped = f"request = {request}", set(rows)
    for block in map(Block._make, db.rows(f"SELECT low, high, block FROM _pc_delta_rows WHERE {own}")):
        if (packed := block.flipped(flipped).packed) != block.packed:
            values = {"old": block.packed, "new": packed}
            db.execute(f"UPDATE _pc_delta_rows SET block = :new WHERE {own} AND block = :old", values)
    db.execute(f"UPDATE _pc_delta_fates SET place = -place WHERE {own} AND place IN {number_list(rows)}")
