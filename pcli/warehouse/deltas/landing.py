"""Landing a delta's new rows: changed rows replace their earlier forms, and the delta's records move on."""

from __future__ import annotations

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from pcli.errors import StepError
from pcli.warehouse.booking import Booking
from pcli.warehouse.changes import followers
from pcli.warehouse.database import Database, Row, Table
from pcli.warehouse.deltas import keys, records
from pcli.warehouse.deltas.params import keep_params
from pcli.warehouse.deltas.reading import DeltaRead
from pcli.warehouse.deltas.records import SAME_DELTA, Mark
from pcli.warehouse.deltas.scale import Point, Scale
from pcli.warehouse.deltas.seen import Entry, Place, Seen, note_fate, note_return, store_entries
from pcli.warehouse.progress import say
from pcli.warehouse.readers.batch import match_header
from pcli.warehouse.sources import SourceQuery
from pcli.warehouse.specs import PLACES_PER_REQUEST, REQUEST, ROW, Caller, Load
from pcli.warehouse.sqltext import quote
from pcli.warehouse.tables import ensure_index, key_of
from pcli.warehouse.take_back import withdraw_places


@contextmanager
def new_rows(
    db: Database,
    caller: Caller,
    query: SourceQuery,
    spec: Load,
    target: Table,
    booking: Booking,
    unkeyed: Sequence[str],
) -> Iterator[Iterator[list[Row]]]:
    """The rows for the block to append to the target: with no `delta_by`, all of them.

    `unkeyed` are the tables that active transfers with no key fill from the target.
    """
    if not spec.delta_by:
        yield query.rows()
        return
    keep_params(db, caller, booking.number, spec.query or "")
    with tempfile.TemporaryFile() as spool:
        delta = DeltaRead(db, query, spec, booking.number, spool)
        yield delta.new_rows()
        _land(db, delta, spec, db.table(str(target)), booking, unkeyed)


def _land(
    db: Database, delta: DeltaRead, spec: Load, target: Table, booking: Booking, unkeyed: Sequence[str]
) -> None:
    request, key = booking.number, tuple(_column_of(target, name) for name in spec.key)
    booking.check_errors()
    rejected = [row.line for row in booking.rejected_rows()]
    changed, vanished = _judge_missing(delta, lambda: delta.entries(rejected))
    if key:
        keys.note_keys(db, target, key, request, delta.last_request if delta.last.key == key else 0)
        replaced = keys.replace_keys(db, target, key, request)
        # The key of a row that was cleared before `key` was set is not known.
        others = {each.place for each in changed if each.is_cleared}.difference(replaced)
        unnoted = {number for number in dict(others) if not keys.are_noted(db, number)}
        unknown = [each for each in changed if each.place in others and each.place[0] in unnoted]
    elif delta.is_its_own_key:
        places = [(each, _places_of(db, delta, target, request, each)) for each in changed]
        replaced = [place for _, found in places for place in found]
        unknown = [each for each, found in places if not found]
    else:
        replaced, unknown = [], changed
    if delta.scale and (landed := [each for each in unknown if each.has_landed]):
        _refuse_double(db, delta.scale, target, landed[0].point, unkeyed, has_key=bool(key))
    if replaced:
        ensure_index(db, target, [REQUEST, ROW])  # or each change would read its whole request
        withdraw_places(db, target, [number * PLACES_PER_REQUEST + row for number, row in replaced])
    note_fate(db, request, replaced, "removed")
    note_fate(db, request, {each.place for each in changed}.difference(replaced), "changed")
    note_fate(db, request, {each.place for each in vanished}.difference(replaced), "vanished")
    note_return(db, [each.place for each in delta.window.returned])
    store_entries(db, request, delta.compared, delta.entries(rejected))
    read = replace(delta.summary(), replaced=len(replaced), key=key)
    records.store_read(db, request, read)
    if booking.read:
        records.store_mark(db, request, Mark(delta.column, read.mark))
    say(f"read {read}")


def _column_of(target: Table, field: str) -> str:
    (position,) = match_header([each.name for each in target.columns], [field]).positions(str(target))
    return target.columns[position].name


def _judge_missing(delta: DeltaRead, entries: Callable[[], Iterator[Entry]]) -> tuple[list[Seen], list[Seen]]:
    """Which of the rows that the window lacks have changed, and which have only now vanished.

    A row has changed if a new one has its delta value, or if only its stray future value has been mended.
    """
    by_point: dict[Point, list[Seen]] = defaultdict(list)
    strays: dict[int, list[Seen]] = defaultdict(list)
    for each in delta.window.missing():
        if each.has_vanished and not delta.is_its_own_key:
            continue
        by_point[each.point].append(each)
        if delta.scale and delta.scale.is_future(each.point):
            strays[each.digest].append(each)
    changed: dict[Place, Seen] = {}
    undecided = set()  # their new form was rejected
    for entry in entries() if by_point else ():
        if entry.row < 0:
            undecided.add(entry.point)
        else:
            earlier = (*by_point.pop(entry.point, ()), *strays.pop(entry.digest, ()))
            changed.update((each.place, each) for each in earlier)
    rest = (each for point, alike in by_point.items() if point not in undecided for each in alike)
    return list(changed.values()), [
        each for each in rest if not each.has_vanished and each.place not in changed
    ]


def _places_of(db: Database, delta: DeltaRead, target: Table, request: int, seen: Seen) -> list[Place]:
    """Where the earlier form of a row is, whose delta value is its key."""
    if seen.place[1] > 0:
        return [seen.place]
    # A mark of format 1 does not say, and a rejected row may have been mended and loaded since.
    if not (column := target.column(delta.column)):
        return []
    found = db.rows(
        f"SELECT {REQUEST}, {ROW} FROM {target.sql} WHERE CAST({quote(column.name)} AS NUMERIC) = :value "
        f"AND {REQUEST} IN (SELECT number FROM _pc_requests WHERE {SAME_DELTA} AND number >= :first)",
        {"value": seen.point, "request": request, "first": seen.place[0]},
    )
    return [(number, row) for number, row in found]


def _refuse_double(
    db: Database, scale: Scale, target: Table, point: Point, unkeyed: Sequence[str], *, has_key: bool
) -> None:
    fed = [table for _, table, _ in followers(db, target.id)]
    for name in [*unkeyed, *(table for table in fed if not key_of(db, db.table(table)))]:
        hint = "Set `key` to the columns that identify a row, like `key: [order_id]`."
        if has_key:
            hint = "`delete_requests` cleared its old form before `key` was set. Leave it out in the query."
        raise StepError(
            f"a row with {scale.name} {scale.show(point)} has changed since it was loaded, "
            f"and {name} would count it twice.",
            hint=hint,
        )
