"""`deletes: follow`: comparing the keys that a delta has loaded with those that its query gives."""

from __future__ import annotations

import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import count
from typing import NamedTuple

import msgspec

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.system.warnings import warn
from pcli.warehouse.db.base import Column, Columns, Table
from pcli.warehouse.formats.fields import Field
from pcli.warehouse.formats.query import QueryReader, positions_in
from pcli.warehouse.ledger import delta_forms, delta_records
from pcli.warehouse.ledger.delta_records import Place
from pcli.warehouse.ledger.delta_scale import Point, Scale
from pcli.warehouse.ledger.erasures import Erasures
from pcli.warehouse.ledger.requests import numbered
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.load.delta_reading import DeltaRead
from pcli.warehouse.load.rows import Rows
from pcli.warehouse.specs import PLACES_PER_REQUEST, REQUEST, ROW, Kind
from pcli.warehouse.sqltext import number_list, quote

FieldMaker = Callable[[Mapping[str, Kind], Table], list[Field]]
_GIVEN, _HELD = "_pc_source_keys", "_pc_held_keys"
_VALUE = "_pc_value"  # the point of `delta_by`, as JSON


class Compared(NamedTuple):
    gone: list[Place]  # the rows whose key the query no longer gives
    start: Point | None  # where the read must begin, to get each key that it gives


def compare_keys(
    delta: DeltaRead, target: Table, key: Sequence[str], fields: FieldMaker, start: Point | None
) -> Compared:
    """Before the new rows land. The warehouse compares the keys, as it would store them."""
    db, earlier = delta.db, delta_records.earlier_requests(delta.db, delta.request)
    if not earlier:
        return Compared([], start)
    _warn_of_unknown_keys(delta, key, earlier)
    are_all_read = _fetch_keys(delta, target, key, fields)
    db.execute(f"CREATE TEMP TABLE {_HELD} AS {delta_forms.held_keys(target, key, earlier)}")
    db.analyze(_HELD)
    given = f"SELECT {delta_forms.key_text(key)} AS key_text, {_VALUE} FROM {_GIVEN}"
    # One pass of sorting, where a join would need an index on each side.
    db.execute(
        "CREATE TEMP TABLE _pc_unmatched AS SELECT key_text, max(value) AS value FROM "
        f"(SELECT key_text, {_VALUE} AS value, 1 AS side FROM ({given}) AS given "
        f"UNION ALL SELECT key_text, NULL, 2 FROM {_HELD}) AS sides "
        "GROUP BY key_text HAVING min(side) = max(side)"
    )
    lost = "SELECT key_text FROM _pc_unmatched WHERE value IS NULL"
    gone = set(db.rows(f"SELECT request, place FROM {_HELD} WHERE key_text IN ({lost})"))
    if not are_all_read:  # a retry may have given such a row the key that it has here
        mended = f"SELECT place FROM _pc_rejects WHERE fate = 'mended' AND request IN {number_list(earlier)}"
        gone -= {divmod(place, PLACES_PER_REQUEST) for (place,) in db.rows(mended)}
    _refuse_loss(delta, target, len(gone), db.value(f"SELECT count(*) FROM {_HELD}"))
    start = _reaching_back(delta, start)
    for name in (_GIVEN, _HELD, "_pc_unmatched"):
        db.execute(f"DROP TABLE {name}")
    return Compared([(request, row) for request, row in gone], start)


def _fetch_keys(delta: DeltaRead, target: Table, key: Sequence[str], fields: FieldMaker) -> bool:
    """Makes _GIVEN. Gives whether each key is a value of its type."""
    db, query = delta.db, delta.query
    columns = [column for name in key if (column := target.column(name))]
    columns += [
        Column(_VALUE, db.types["text"]),
        *(Column(name, db.types["integer"]) for name in (REQUEST, ROW)),
    ]
    db.execute(
        f"CREATE TEMP TABLE {_GIVEN} AS SELECT {', '.join(map(quote, key))}, CAST(NULL AS TEXT) AS {_VALUE}, "
        f"{REQUEST}, {ROW} FROM {target.sql} WHERE 1 = 0"
    )
    kinds: dict[str, Kind] = {each.name: each.kind or "text" for each in columns[: len(key)]}
    positions = positions_in([each.name for each in query.columns], key)
    picked = list(dict.fromkeys([*positions, delta.position]))
    described, at = [query.columns[each] for each in picked], picked.index(delta.position)
    typer = Rows(delta.spec.source_name, fields(kinds, target), reopen=None)

    def batches(scale: Scale, request: RunningRequest) -> Iterator[Columns]:
        for rows in query.narrowed(picked):
            points = enumerate(scale.points([row[at] for row in rows]), request.read + 1)
            cells = QueryReader(described, iter([rows])).batches(
                kinds, target, in_utc=bool(delta.spec.timezone)
            )
            for typed in typer.typed(cells, request):
                yield [*typed, [msgspec.json.encode(p).decode() for n, p in points if n not in request.gaps]]

    with tempfile.TemporaryFile() as spool:
        request = RunningRequest(delta.request, sys.maxsize, spool, Erasures())  # only for the rejected ones
        if delta.scale:  # or else the query has no rows
            given, rows = Table(_GIVEN, columns=tuple(columns)), batches(delta.scale, request)
            db.append(given, [*key, _VALUE], delta.request, rows, count(1))
    return not request.rejected


def _refuse_loss(delta: DeltaRead, target: Table, gone: int, held: int) -> None:
    if gone * 2 > held and delta.spec.deletes != "force":
        raise StepError(
            f"the source has lost {gone:,} of the {plural(held, 'row')} that were loaded into {target}.",
            hint="Nothing has changed. If they are meant to go, run the step once with `deletes: force`.",
            sendable=True,
        )


def _reaching_back(delta: DeltaRead, start: Point | None) -> Point | None:
    """A row may come back with its old value of `delta_by`, as when its flag is taken off."""
    db = delta.db
    if start is None:
        return None
    new = db.stream("SELECT value FROM _pc_unmatched WHERE value IS NOT NULL").batches
    points = (msgspec.json.decode(value) for rows in new for (value,) in rows)
    old: set[Point] = {
        each for each in points if each < start and (delta.mark.floor is None or each >= delta.mark.floor)
    }
    if old:
        seen = delta_records.seen_from(db, delta.request, delta.mark.since, min(old), start)
        old -= {each.point for each in seen if not each.has_landed and not each.has_vanished}  # rejected
    return min(old) if old and delta.compares_rows(min(old)) else start


def _warn_of_unknown_keys(delta: DeltaRead, key: Sequence[str], earlier: Sequence[int]) -> None:
    """Once, when a delta begins to follow its deletes."""
    db, last = delta.db, delta_records.last_read(delta.db, delta.request)
    for each in numbered(db, earlier) if not last or last[1].deleted is None else ():
        if each.status == "expired" and each.rows_written and not delta_forms.has_keys(db, key, each.number):
            removed = (
                f"SELECT count(*) FROM _pc_delta_fates WHERE request = {each.number} AND fate = 'removed'"
            )
            if db.value(removed) < each.rows_written:
                warn(
                    f"`delete_requests` cleared request {each.number} before this `key` was set, "
                    "so its rows stay even if the source deletes them",
                    sendable=True,
                )
