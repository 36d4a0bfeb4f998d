"""Landing a delta's new rows: changed rows replace their earlier forms, and the delta's records move on."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from msgspec.structs import replace

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.system.warnings import warn
from pcli.warehouse.db.base import Database, Row, Table
from pcli.warehouse.db.tables import ensure_index, key_of
from pcli.warehouse.formats.batch import match_header
from pcli.warehouse.ledger import delta_forms, delta_records
from pcli.warehouse.ledger.backlog import followers
from pcli.warehouse.ledger.delta_records import (
    SAME_DELTA,
    DeltaMark,
    Entry,
    Place,
    ReadSummary,
    SeenRow,
    note_fate,
)
from pcli.warehouse.ledger.delta_scale import Point, Scale
from pcli.warehouse.ledger.requests import LANDED
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.ledger.take_back import withdraw_places
from pcli.warehouse.load.delta_reading import DeltaRead, Part, Sweep, reads_one_day
from pcli.warehouse.progress import say
from pcli.warehouse.specs import PLACE, PLACES_PER_REQUEST, REQUEST, ROW, Caller
from pcli.warehouse.sqltext import number_list, quote

_SET_KEY = "Set `key` to the columns that identify a row, like `key: [order_id]`."
_CLEARED_BEFORE_KEY = "`delete_requests` cleared its old form before `key` was set. Leave the row out."


class Missing(NamedTuple):
    """The rows that a sweep has not found as they were."""

    changed: list[SeenRow]
    vanished: list[SeenRow]  # only now
    uneven: set[Point]  # where the changed rows and the new ones differ in number


class Landing:
    """One request. `unkeyed` are the tables that would count both forms of a changed row."""

    def __init__(
        self, caller: Caller, delta: DeltaRead, request: RunningRequest, unkeyed: Sequence[str]
    ) -> None:
        self._caller, self._delta, self._request, self._unkeyed = caller, delta, request, unkeyed
        self._db, self._target = delta.db, delta.db.table(delta.spec.target)
        self._was_dropped = not self._target.column(REQUEST)
        self._is_vouched = delta.spec.append_only or delta.mark.may_change is False
        self._replaced = self._kept = 0

    def run(self, append: Callable[[Iterator[list[Row]]], None]) -> None:
        """`append` adds rows of the query to the table."""
        db, delta, request = self._db, self._delta, self._request
        start = delta.start()
        known = self._sweep(start, append)
        if (earlier := delta.earlier_start(start)) is not None:
            known = self._sweep(start := earlier, append)
        may_hide = not delta.is_its_own_key if delta.mark.may_change is None else delta.mark.may_change
        if request.read and may_hide and not (delta.spec.key or delta.spec.append_only or delta.is_redo):
            self._refuse_hidden_changes()
        read, mark = delta.summary(start)
        read = replace(read, known=known, replaced=self._replaced, key=self._key)
        delta_records.store(
            db, request.number, replace(read, reread_from=delta.reread_from) if delta.is_redo else read
        )
        if delta.is_redo and (last := delta_records.last_mark(db, request.number)):
            delta_records.store(db, last[0], replace(last[1], is_outdated=True))
        if request.read or delta.is_redo:
            delta_records.store(db, request.number, mark)
        if self._kept:
            say(
                f"the query no longer gives {plural(self._kept, 'row')} as loaded, which {self._target} keeps"
            )
        say(f"read {read}")

    @property
    def _key(self) -> tuple[str, ...]:
        names = [each.name for each in self._target.columns]
        return tuple(
            names[at] for at in match_header(names, self._delta.spec.key).positions(str(self._target))
        )

    def _sweep(self, start: Point | None, append: Callable[[Iterator[list[Row]]], None]) -> int:
        """Gives how many rows were known."""
        strays, mended = self._strays(), list[Entry]()
        return sum(self._land(part, append, strays, mended) for part in self._delta.parts(start))

    def _strays(self) -> set[int]:
        """The digests of a redo's rows with a future value. Their mended forms may lie in any part."""
        delta, scale = self._delta, self._delta.scale
        if not scale or delta.limit is None:
            return set()
        seen = delta_records.seen_from(self._db, delta.request, delta.mark.since, delta.limit)
        return {each.digest for each in seen if scale.is_future(each.point)}

    def _land(
        self, part: Part, append: Callable[[Iterator[list[Row]]], None], strays: set[int], mended: list[Entry]
    ) -> int:
        """Adds to `mended` the new rows that have a digest among `strays`, for the last part to judge."""
        db, delta, request = self._db, self._delta, self._request
        with tempfile.TemporaryFile() as spool:
            sweep, rows_before = Sweep(delta, part, request.read, spool), request.read
            append(sweep.new_rows())
            request.check_errors()
            self._target = db.table(delta.spec.target)
            if delta.scale:
                if strays and part.end is not None:
                    mended += (each for each in sweep.fresh(request.gaps) if each[1] in strays)
                fresh = chain(sweep.fresh(request.gaps), mended if part.end is None else ())
                missing = _judge(delta.scale, sweep.window.missing(), fresh, is_key=delta.is_its_own_key)
                self._settle(
                    delta.scale, sweep, missing, f"{REQUEST} = {request.number} AND {ROW} > {rows_before}"
                )
            delta_records.store_blocks(db, request.number, delta.compared, sweep.blocks(request.gaps))
        is_new_to_the_step = not (delta.spec.fields or delta.is_redo or delta.reread_from or rows_before)
        if (
            is_new_to_the_step
            and "*" in (delta.spec.query or "")
            and (new := sweep.window.unseen(delta.compared))
        ):
            warn(
                f"the source has a new column {new[0]}, which is empty in the rows loaded before. "
                f"Fill it with `pc table rebuild {self._target} --reread`.",
                sendable=True,
            )
        return sweep.known

    def _settle(self, scale: Scale, sweep: Sweep, missing: Missing, new_rows: str) -> None:
        db, target, number, gaps = self._db, self._target, self._request.number, self._request.gaps
        # A row that lands again and is rejected now stays as it was, unless it was rejected then too.
        renewed = [seen for row, seen in sweep.renewed.items() if row not in gaps or not seen.has_landed]
        replaced, doubled = self._earlier_forms(missing, new_rows)
        replaced.update(each.place for each in renewed if each.has_landed)
        if doubled and (table := self._counting_twice()):
            raise StepError(
                f"a row with {scale.name} {scale.show(doubled[0].point)!r} has changed since it was loaded, "
                f"and {table} would count it twice.",
                hint=_CLEARED_BEFORE_KEY if self._key else _SET_KEY,
            )
        gone = [each for each in missing.vanished if each.has_landed and each.place not in replaced]
        if self._delta.is_redo and self._was_dropped:  # with their keys lost, nothing could replace them
            replaced.update(each.place for each in gone if not each.is_cleared)
        elif self._delta.is_redo:
            self._kept += len(gone)
        if _remove_forms(db, target, number, replaced) < len(replaced) and self._caller.is_trial:
            raise StepError(
                "this trial would replace rows that have been cleared, and no take-back would restore them.",
                hint=f"{target} is unchanged. Give the draft another `target`, or try it on a copy.",
            )
        self._replaced += len(replaced)
        note_fate(db, number, {each.place for each in (*missing.changed, *renewed)} - replaced, "changed")
        note_fate(db, number, {each.place for each in missing.vanished} - replaced, "vanished")
        delta_records.note_return(db, sweep.returned)

    def _earlier_forms(self, missing: Missing, new_rows: str) -> tuple[set[Place], list[SeenRow]]:
        """The rows that the new ones replace, and changed rows that nothing can replace."""
        delta, changed = self._delta, [each for each in missing.changed if each.has_landed]
        if key := self._key:
            self._refuse_keys_of_others(key, new_rows)
            cleared = {each.place[0] for each in changed if each.is_cleared}
            unknown = {number for number in cleared if not delta_forms.has_keys(self._db, key, number)}
            lost = {each.place for each in changed if self._was_dropped and not each.is_cleared}
            return self._holders(key, new_rows) | lost, [each for each in changed if each.place[0] in unknown]
        if delta.is_its_own_key:
            replaced = {each.place for each in changed}
            if delta.is_redo and delta.mark.floor is not None:
                replaced |= self._holders(self._target.spelled([delta.column]), new_rows)
            return replaced, self._renumbered(missing.vanished, new_rows)
        doubled = [each for each in changed if not delta.is_redo or each.point in missing.uneven]
        return {each.place for each in changed}.difference(each.place for each in doubled), doubled

    def _holders(self, key: Sequence[str], new_rows: str) -> set[Place]:
        earlier = delta_records.earlier_requests(self._db, self._request.number)
        return {place for _, place in delta_forms.holders(self._db, self._target, key, new_rows, earlier)}

    def _counting_twice(self) -> str | None:
        """A table that would hold both forms of a changed row, where that cannot be meant."""
        db, delta, target = self._db, self._delta, self._target
        is_daily = reads_one_day(delta.spec.query or "")
        active = (
            name for name in self._unkeyed if name != delta.spec.target or not (self._is_vouched or is_daily)
        )
        fed = (each.target for each in followers(db, target.id) if not key_of(db, db.table(each.target)))
        return next(chain(active, fed), None)

    def _renumbered(self, vanished: Sequence[SeenRow], new_rows: str) -> list[SeenRow]:
        """A unique number may be a version. Then a new row has the first value of one that has gone."""
        query, table = self._delta.query, self._target
        column = table.column(first := query.columns[0].name)
        if self._is_vouched or not vanished or not column or column.kind != "integer":
            return []
        by_place = {each.place[0] * PLACES_PER_REQUEST + each.place[1]: each for each in vanished}
        requests, name = number_list({each.place[0] for each in vanished}), quote(column.name)
        found = self._db.rows(
            f"SELECT {PLACE} FROM {table.sql} WHERE {REQUEST} IN {requests} "
            f"AND {PLACE} IN {number_list(by_place)} "
            f"AND {name} IN (SELECT {name} FROM {table.sql} WHERE {new_rows})"
        )
        if not found or query.first("1", f"GROUP BY {query.quote(first)} HAVING count(*) > 1"):
            return []
        return [by_place[place] for (place,) in found]

    def _refuse_hidden_changes(self) -> None:
        """If a changed row has passed for a new one, the source has fewer rows than have come from it."""
        db, delta, request = self._db, self._delta, self._request
        if not delta_records.last_mark(db, request.number) or not (table := self._counting_twice()):
            return
        surplus = delta.count() - delta_records.rows_read_before(db, request.number) - request.read
        if surplus < 0:
            raise StepError(
                f"the query no longer gives {plural(-surplus, 'row')} that it gave before. If a row has "
                f"changed and got a higher {delta.column}, {table} would count it twice.",
                hint=f"{_SET_KEY} If the source only adds and deletes rows, set `append_only: true`.",
            )
        if surplus:
            warn(
                f"the query gives {plural(surplus, 'row')} from long before the mark that no load has read, "
                f"so pc cannot tell if {table} counts a changed row twice. Set `key` or `append_only: true`, "
                f"and fetch what is missing with `pc requests reread {request.number}`.",
                sendable=True,
            )

    def _refuse_keys_of_others(self, key: Sequence[str], new_rows: str) -> None:
        """Under another `name` of the same step, the key may be this row before it moved, or another row."""
        db, same_step = self._db, "source, target, lower(chain), lower(step)"
        names: dict[int, str] = dict(
            db.rows(
                f"SELECT number, name FROM _pc_requests WHERE {LANDED} AND NOT ({SAME_DELTA}) "
                f"AND ({same_step}) IN (SELECT {same_step} FROM _pc_requests WHERE number = :request)",
                {"request": self._request.number},
            )
        )
        for row, (number, _) in delta_forms.holders(db, self._target, key, new_rows, names):
            listed = ", ".join(map(quote, key))
            (values,) = db.rows(f"SELECT {listed} FROM {self._target.sql} WHERE {new_rows} AND {ROW} = {row}")
            shown = ", ".join(f"{name} {str(value)!r}" for name, value in zip(key, values, strict=True))
            raise StepError(
                f"a row with {shown} has also come under the name {names[number]!r} (request {number}), "
                "so it could count twice.",
                hint="If they are two rows, add the column that tells them apart to `key`. If rows can move "
                "from one name to another, load them all with one delta, into a new table.",
            )


def _judge(scale: Scale, missing: Iterable[SeenRow], fresh: Iterator[Entry], *, is_key: bool) -> Missing:
    """A row has changed if a new one has its delta value, or if only its future value was mended."""
    by_point: dict[Point, list[SeenRow]] = defaultdict(list)
    strays: dict[int, list[SeenRow]] = defaultdict(list)
    for each in missing:
        if is_key or not each.has_vanished:
            by_point[each.point].append(each)
            if scale.is_future(each.point):
                strays[each.digest].append(each)
    landed, rejected, mended = Counter[Point](), set[Point](), set[SeenRow]()
    for point, digest, row in fresh if by_point else ():
        if row < 0:
            rejected.add(point)
        else:
            landed[point] += point in by_point
            mended.update(strays.pop(digest, ()))
    found = Missing([], [], {point for point, alike in by_point.items() if landed[point] != len(alike)})
    for each in chain.from_iterable(by_point.values()):
        if landed[each.point] or each in mended:
            found.changed.append(each)
        elif each.point not in rejected and not each.has_vanished:
            found.vanished.append(each)
    return found


def _remove_forms(db: Database, target: Table, request: int, earlier: Collection[Place]) -> int:
    """Gives how many of them a take-back can restore."""
    if not earlier:
        return 0
    earlier = sorted(earlier)
    ensure_index(db, target, [REQUEST, ROW])  # or each change would read its whole request
    kept = delta_forms.keep(db, target, request, earlier)
    withdraw_places(db, target, earlier)
    note_fate(db, request, earlier, "removed")
    return kept


def admit_mended(db: Database, target: Table, request: int, rows: Sequence[int]) -> dict[int, str]:
    """For rejected rows that a retry has just appended: each may be another form of a row that has landed.

    Deletes those that must not stay, and gives why, by `_row`.
    """
    _, read = delta_records.last_read(db, request) or (0, ReadSummary(""))
    _, mark = delta_records.last_mark(db, request) or (0, DeltaMark(""))
    waiting = set(rows)
    own_rows = (
        each for each in delta_records.seen_from(db, request, request, None) if each.place[0] == request
    )
    points = {row: each.point for each in own_rows if (row := -each.place[1]) in waiting}
    others: dict[int, list[Place]] = defaultdict(list)
    appended = f"{REQUEST} = {request} AND {ROW} IN {number_list(rows)}"
    refused = {
        row: "the source has changed it since, and that form has landed" for row in rows if row not in points
    }
    if read.key:
        is_empty = " OR ".join(f"{quote(name)} IS NULL" for name in read.key)
        empty = db.rows(f"SELECT {ROW} FROM {target.sql} WHERE {appended} AND ({is_empty})")
        refused |= {row: "its key is empty" for (row,) in empty}
        among = [request, *delta_records.earlier_requests(db, request)]
        for row, place in delta_forms.holders(db, target, read.key, appended, among):
            others[row] += [place] * (place != (request, row))
    elif points:
        by_point: dict[Point, list[Place]] = defaultdict(list)
        for each in delta_records.seen_from(db, request, mark.since, min(points.values())):
            by_point[each.point] += [each.place] * (each.has_landed and each.place[0] != request)
        others.update((row, by_point[point]) for row, point in points.items())
    column = target.column(read.column)
    has_key = bool(read.key) or (mark.is_unique and column is not None and column.kind == "integer")
    for row in waiting.difference(refused):
        if has_key and others[row] and max(others[row])[0] >= request:
            refused[row] = f"request {max(others[row])[0]} has brought a row with its key"
        elif not has_key and others[row] and min(others[row])[0] < request:
            refused[row] = (
                f"it may be a changed form of a row of request {min(others[row])[0]}, and the step has no "
                "`key`; mend it at the source"
            )
    admitted = waiting.difference(refused)
    db.execute(f"DELETE FROM {target.sql} WHERE {REQUEST} = {request} AND {ROW} IN {number_list(refused)}")
    _remove_forms(db, target, request, [place for row in admitted if has_key for place in others[row]])
    delta_records.note_landed(db, request, admitted)
    return refused
