"""Landing a delta's new rows: changed rows replace their earlier forms, and the delta's records move on."""

from __future__ import annotations

import tempfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from itertools import chain, takewhile
from typing import NamedTuple

from msgspec.structs import replace

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.system.warnings import warn
from pcli.warehouse.db.base import Database, Row, Table
from pcli.warehouse.db.tables import ensure_index, has_rows, key_of
from pcli.warehouse.formats.batch import match_header
from pcli.warehouse.ledger import delta_forms, delta_records, remade
from pcli.warehouse.ledger.backlog import followers, spans_at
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
from pcli.warehouse.ledger.holds import held_loads
from pcli.warehouse.ledger.recipes import reads_run_values
from pcli.warehouse.ledger.requests import LANDED
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.ledger.take_back import withdraw_places
from pcli.warehouse.load.deletes import FieldMaker, compare_keys
from pcli.warehouse.load.delta_edits import kept_points, left_out
from pcli.warehouse.load.delta_reading import DeltaRead, Part, Sweep, reads_one_day
from pcli.warehouse.progress import say
from pcli.warehouse.specs import PLACES_PER_REQUEST, REQUEST, ROW, Caller
from pcli.warehouse.sqltext import number_list, quote

_SET_KEY = "Set `key` to the columns that identify a row, like `key: [order_id]`."
_CLEARED_BEFORE_KEY = "`delete_requests` cleared its old form before `key` was set. Leave the row out."
_UNREAD = (
    "the query gives {} from before an earlier pc's mark that no load has read, so pc cannot tell "
    "if {} counts a changed row twice. Set `key` or `append_only: true`."
)


class Missing(NamedTuple):
    """The rows that a sweep has not found as they were."""

    changed: list[SeenRow]
    vanished: list[SeenRow]  # tonight, or before
    uneven: set[Point]  # where the changed rows and the new ones differ in number
    pairs: list[tuple[int, Place]]  # the `_row` of each new row, with a changed one that had its point


class Landing:
    """One request. `unkeyed` are the tables that would count both forms of a changed row."""

    def __init__(
        self, caller: Caller, url: str, delta: DeltaRead, request: RunningRequest, unkeyed: Sequence[str]
    ) -> None:
        self._caller, self._delta, self._request, self._unkeyed = caller, delta, request, unkeyed
        self._db, self._target = delta.db, delta.db.table(delta.spec.target)
        self._was_dropped = not self._target.column(REQUEST)
        self._is_vouched = delta.spec.append_only or delta.mark.may_change is False
        self._url, self._replaced = url, 0
        self._kept: set[Point] = set()
        self._not_found: list[SeenRow] = []  # by a redo

    def run(self, append: Callable[[Iterator[list[Row]]], None], fields: FieldMaker) -> None:
        """`append` adds rows of the query to the table, and `fields` makes what types them."""
        db, delta, request = self._db, self._delta, self._request
        start, deleted = delta.start(), None
        if delta.spec.deletes and not (delta.is_redo or self._was_dropped):
            gone, start = compare_keys(delta, self._target, self._key, fields, start)
            self._remove(gone)
            deleted = len(gone)
        known = self._sweep(start, append)
        if delta.is_redo:
            self._drop_left_out()
        elif request.read and delta.spec.is_fetched and not delta.is_its_own_key:
            self._require_key()
        elif request.read and (table := self._counting_hidden_changes()):
            may_hide = not delta.is_its_own_key if delta.mark.may_change is None else delta.mark.may_change
            # Rows from long before the mark would make up for changed ones.
            if may_hide and (self._surplus(table) or delta_records.has_vanished(db, request.number)):
                known = self._sweep(start := delta.mark.floor, append)
                if surplus := self._surplus(table):
                    warn(_UNREAD.format(plural(surplus, "row"), table), sendable=True)
            self._refuse_versions(table)
        read, mark = delta.summary(start)
        read = replace(read, known=known, replaced=self._replaced, deleted=deleted, key=self._key)
        delta_records.store(
            db, request.number, replace(read, reread_from=delta.reread_from) if delta.is_redo else read
        )
        if delta.is_redo and (last := delta_records.last_mark(db, request.number)):
            delta_records.store(db, last[0], replace(last[1], is_outdated=True))
        if request.read or deleted or delta.is_redo:
            delta_records.store(db, request.number, mark)
        say(f"read {read}")

    @property
    def _key(self) -> tuple[str, ...]:
        names = [each.name for each in self._target.columns]
        return tuple(
            names[at] for at in match_header(names, self._delta.spec.key).positions(str(self._target))
        )

    def _sweep(self, start: Point | None, append: Callable[[Iterator[list[Row]]], None]) -> int:
        """Gives how many rows were known."""
        self._kept = kept_points(self._caller, self._url, self._delta, start)
        strays, mended = self._strays(), list[Entry]()
        return sum(self._land(part, append, strays, mended) for part in self._delta.parts(start))

    def _strays(self) -> set[int]:
        """The digests of the rows with a future value. Their mended forms may lie in any part."""
        delta, scale = self._delta, self._delta.scale
        if not scale or delta.mark.value is None:
            return set()
        seen = delta_records.seen_from(
            self._db, delta.request, delta.mark.since, scale.point(delta.mark.value)
        )
        return {each.digest for each in seen if scale.is_future(each.point)}

    def _land(
        self, part: Part, append: Callable[[Iterator[list[Row]]], None], strays: set[int], mended: list[Entry]
    ) -> int:
        """Adds to `mended` the new rows that have a digest among `strays`, for the last part to judge."""
        db, delta, request = self._db, self._delta, self._request
        with tempfile.TemporaryFile() as spool:
            sweep, rows_before = Sweep(delta, part, request.read, spool, self._kept), request.read
            append(sweep.new_rows())
            request.check_errors()
            self._target = db.table(delta.spec.target)
            if delta.scale:
                if strays and part.end is not None:
                    mended += (each for each in sweep.fresh(request.gaps) if each[1] in strays)
                fresh = chain(sweep.fresh(request.gaps), mended if part.end is None else ())
                absent = filter(delta.should_have_come, sweep.window.missing())
                missing = _judge(delta.scale, absent, fresh, is_key=delta.is_its_own_key)
                self._settle(
                    delta.scale, sweep, missing, f"{REQUEST} = {request.number} AND {ROW} > {rows_before}"
                )
            delta_records.store_blocks(db, request.number, delta.compared, sweep.blocks(request.gaps))
        is_new_to_the_step = (
            not (delta.spec.fields or delta.is_redo or delta.reread_from) and part.end is None
        )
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
        db, number, gaps = self._db, self._request.number, self._request.gaps
        # A row that lands again and is rejected now stays as it was, unless it was rejected then too.
        renewed = [seen for row, seen in sweep.renewed.items() if row not in gaps or not seen.has_landed]
        holders = self._holders(new_rows)
        replaced, doubled = self._earlier_forms(missing)
        replaced.update([place for _, place in holders], [each.place for each in renewed if each.has_landed])
        if doubled and (table := self._counting_twice()):
            at = f"{scale.name} {scale.show(doubled[0].point)!r}"
            raise StepError(
                f"it is open which row with {at} has changed, and {table} would count it twice."
                if self._delta.is_redo
                else f"a row with {at} has changed since it was loaded, and {table} would count it twice.",
                hint=_CLEARED_BEFORE_KEY if self._key else _SET_KEY,
            )
        if self._delta.is_redo:
            self._note_forms(scale, sweep, missing, holders)
            gone = [each for each in missing.vanished if each.has_landed and each.place not in replaced]
            if self._was_dropped:  # with their keys lost, nothing could replace them
                replaced.update(each.place for each in gone if not each.is_cleared)
            self._not_found += (each for each in gone if each.place not in replaced)
        self._remove(replaced)
        self._replaced += len(replaced)
        note_fate(db, number, {each.place for each in (*missing.changed, *renewed)} - replaced, "changed")
        note_fate(
            db,
            number,
            {each.place for each in missing.vanished if not each.has_vanished} - replaced,
            "vanished",
        )
        delta_records.note_return(db, sweep.returned)

    def _remove(self, places: Collection[Place]) -> None:
        db, target = self._db, self._target
        held = held_loads(db, self._caller, self._delta.spec, {request for request, _ in places})
        note_fate(db, self._request.number, (each for each in places if each[0] in held), "held")
        if _remove_forms(db, target, self._request.number, places) < len(places) and self._caller.is_trial:
            raise StepError(
                "this trial would replace rows that have been cleared, and no take-back would restore them.",
                hint=f"{target} is unchanged. Give the draft another `target`, or try it on a copy.",
            )

    def _earlier_forms(self, missing: Missing) -> tuple[set[Place], list[SeenRow]]:
        """Besides `_holders`: the rows that the new ones replace, and changed ones that nothing can."""
        delta, changed = self._delta, [each for each in missing.changed if each.has_landed]
        if key := self._key:
            cleared = {each.place[0] for each in changed if each.is_cleared}
            unknown = {number for number in cleared if not delta_forms.has_keys(self._db, key, number)}
            lost = {each.place for each in changed if self._was_dropped and not each.is_cleared}
            return lost, [each for each in changed if each.place[0] in unknown]
        if delta.is_its_own_key:
            return {each.place for each in changed}, []
        doubled = [each for each in changed if not delta.is_redo or each.point in missing.uneven]
        return {each.place for each in changed}.difference(each.place for each in doubled), doubled

    def _holders(self, new_rows: str) -> list[tuple[int, Place]]:
        """Pairs the `_row` of new rows with the earlier rows that have their keys."""
        db, delta = self._db, self._delta
        if key := self._key:
            self._refuse_keys_of_others(key, new_rows)
        elif delta.is_its_own_key and delta.is_redo and delta.mark.floor is not None:
            key = tuple(self._target.spelled([delta.column]))
        earlier = delta_records.earlier_requests(db, self._request.number) if key else []
        return delta_forms.holders(db, self._target, key, new_rows, earlier)

    def _note_forms(
        self, scale: Scale, sweep: Sweep, missing: Missing, holders: list[tuple[int, Place]]
    ) -> None:
        """So that the transfers know which load first brought each row."""
        db, loads = self._db, defaultdict[Point, set[int]](set)
        for each in missing.changed if not self._key else ():
            loads[each.point].add(each.place[0])
        mixed = [point for point, requests in loads.items() if len(requests) > 1]
        if mixed and (self._delta.run_stamps or reads_run_values(db, self._target.id)):
            raise StepError(
                f"several loads have brought the rows with {scale.name} {scale.show(mixed[0])!r}, "
                "and it is open which run's date and params each is to get.",
                hint=_SET_KEY,
            )
        renewed = ((row, (seen.place[0], abs(seen.place[1]))) for row, seen in sweep.renewed.items())
        number, forms = self._request.number, dict(chain(missing.pairs, renewed, holders))
        remade.note(db, self._target, number, remade.first_spans(db, number, forms.items()))

    def _drop_left_out(self) -> None:
        delta, target = self._delta, self._target
        key = self._key or (target.spelled([delta.column]) if delta.is_its_own_key else ())
        # A row may have come again with its key in a later part.
        removed = delta_records.removed_by(self._db, delta.request, [each.place for each in self._not_found])
        not_found = [each for each in self._not_found if each.place not in removed]
        if places := left_out(self._caller, self._url, delta, key, not_found):
            _remove_forms(self._db, target, delta.request, places)
            say(f"the query now leaves out {plural(len(places), 'row')}, which {target} has dropped")
        if kept := sum(each.place not in places for each in not_found):
            say(f"the source no longer has {plural(kept, 'row')} as loaded, which {target} keeps")

    def _counting_twice(self) -> str | None:
        """A table that would hold both forms of a changed row, where that cannot be meant."""
        db, delta, target = self._db, self._delta, self._target
        routes = followers(db, target.id)
        if delta.is_redo and not routes:
            return str(target)
        is_daily = reads_one_day(delta.spec.query or "")
        active = (
            name for name in self._unkeyed if name != delta.spec.target or not (self._is_vouched or is_daily)
        )
        fed = (each.target for each in routes if not key_of(db, db.table(each.target)))
        return next(chain(active, fed), None)

    def _counting_hidden_changes(self) -> str | None:
        """Such a table, if a changed row could pass for a new one."""
        spec, has_loaded = self._delta.spec, delta_records.last_mark(self._db, self._request.number)
        return self._counting_twice() if has_loaded and not (spec.key or spec.append_only) else None

    def _require_key(self) -> None:
        """The rows of a web API or a function cannot be counted, so a changed one would pass for new."""
        spec = self._delta.spec
        if not (spec.key or spec.append_only) and (table := self._counting_twice()):
            raise StepError(
                f"if {spec.source_name} changes a row, {table} would count it twice.",
                hint=f"{_SET_KEY} If the source never changes a row, set `append_only: true`.",
                sendable=True,
            )

    def _refuse_versions(self, counting: str) -> None:
        """A new row that repeats a unique first column is a changed one, whatever the counts say."""
        db, delta, table = self._db, self._delta, self._target
        column = table.column(first := delta.query.columns[0].name)
        if self._is_vouched or first == delta.column or not column or column.kind != "integer":
            return
        ensure_index(db, table, [column.name])
        name, earlier = quote(column.name), number_list(delta_records.earlier_requests(db, delta.request))
        is_earlier = f"{REQUEST} + 0 IN {earlier}"
        again = db.rows(
            f"SELECT {name} FROM {table.sql} WHERE {is_earlier} "
            f"AND {name} IN (SELECT {name} FROM {table.sql} WHERE {REQUEST} = {delta.request}) LIMIT 1"
        )
        repeats = "GROUP BY {} HAVING count(*) > 1"
        if (
            again
            and not has_rows(db, table, f"{is_earlier} {repeats.format(name)}")
            and not delta.query.first("1", repeats.format(delta.query.quote(first)))
        ):
            raise StepError(
                f"the row with {first} {again[0][0]} has come again with another {delta.column}, "
                f"and {counting} would count it twice.",
                hint=_SET_KEY,
            )

    def _surplus(self, counting: str) -> int:
        """How many of the query's rows no load has read. If a changed one has passed for new, too few."""
        delta, request = self._delta, self._request
        surplus = delta.count() - delta_records.rows_read_before(self._db, request.number) - request.read
        if surplus < 0:
            raise StepError(
                f"the query no longer gives {plural(-surplus, 'row')} that it gave before. If a row has "
                f"changed and got a higher {delta.column}, {counting} would count it twice.",
                hint=f"{_SET_KEY} If the source only adds and deletes rows, set `append_only: true`.",
            )
        return surplus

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
    found = Missing([], [], set(), [])
    for each in missing:
        (by_point[each.point] if is_key or not each.has_vanished else found.vanished).append(each)
    strays: dict[int, list[SeenRow]] = defaultdict(list)
    future = takewhile(scale.is_future, sorted(by_point, reverse=True))
    for each in chain.from_iterable(by_point[point] for point in future):
        strays[each.digest].append(each)
    landed, rejected, mended = Counter[Point](), set[Point](), set[Place]()
    for point, digest, row in fresh if by_point else ():
        if row < 0:
            rejected.add(point)
            continue
        if alike := by_point.get(point):
            found.pairs.append((row, alike[landed[point] % len(alike)].place))
            landed[point] += 1
        if digest in strays:
            mended.update(each.place for each in strays.pop(digest))
    for point, alike in by_point.items():
        if (count := landed[point]) != len(alike):
            found.uneven.add(point)
        for each in alike:
            if count or each.place in mended:
                found.changed.append(each)
            elif point not in rejected:
                found.vanished.append(each)
    return found


def _remove_forms(db: Database, target: Table, request: int, earlier: Collection[Place]) -> int:
    """Gives how many of them a take-back can restore."""
    if not earlier:
        return 0
    earlier = sorted(earlier)
    ensure_index(db, target, [REQUEST, ROW])  # or each change would read its whole request
    spans = spans_at(number * PLACES_PER_REQUEST + row for number, row in earlier)
    kept = delta_forms.keep(db, target, request, spans)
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
