"""A delta's rejected rows that a retry lands: each may be another form of a row that has landed too."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

from pcli.warehouse.database import Database, Table
from pcli.warehouse.deltas import keys, records
from pcli.warehouse.deltas.scale import Point
from pcli.warehouse.deltas.seen import Place, as_they_stand, note_fate, note_landed, seen_from, seen_in
from pcli.warehouse.specs import PLACES_PER_REQUEST, REQUEST, ROW
from pcli.warehouse.take_back import withdraw_places


def admit_mended(db: Database, target: Table, request: int, rows: Sequence[int]) -> dict[int, str]:
    """For rows that have just been appended. Deletes those that must not stay, and gives why, by `_row`."""
    _, read = records.last_read(db, request) or (0, records.Read(""))
    own = {-each.place[1]: each for each in as_they_stand(db, request, list(seen_in(db, request)))}
    start = min((own[row].point for row in rows if row in own), default=None)
    by_point: dict[Point, list[Place]] = defaultdict(list)
    for each in as_they_stand(db, request, [] if read.key else list(seen_from(db, request, start))):
        if each.has_landed and each.place[0] != request:
            by_point[each.point].append(each.place)
    column = target.column(read.column)
    is_its_own_key = read.is_unique and column is not None and column.kind == "integer"
    refused, replaced = {}, []
    for row in rows:
        if row not in own:
            refused[row] = "the source has changed it since, and that form has landed"
            continue
        forms = (
            keys.holders_of(db, target, read.key, (request, row)) if read.key else by_point[own[row].point]
        )
        earlier = [place for place in forms or () if place[0] < request]
        if forms is None:
            refused[row] = "its key is empty"
        elif (read.key or is_its_own_key) and earlier != forms:
            refused[row] = f"request {max(forms)[0]} has brought a row with its key"
        elif earlier and not (read.key or is_its_own_key):
            refused[row] = (
                f"it may be a changed form of a row of request {earlier[-1][0]}, and the step has no `key`; "
                "mend it at the source"
            )
        else:
            replaced += earlier
            if read.key:
                keys.hand_over(db, target, read.key, earlier, (request, row))
    for row in refused:
        db.execute(f"DELETE FROM {target.sql} WHERE {REQUEST} = {request} AND {ROW} = {row}")
    withdraw_places(db, target, [number * PLACES_PER_REQUEST + row for number, row in replaced])
    note_fate(db, request, replaced, "removed")
    note_landed(db, request, set(rows).difference(refused))
    return refused
