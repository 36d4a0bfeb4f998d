"""How a `delta_by` load reads its source: where it begins, and which rows it has read before."""

from __future__ import annotations

import pickle
import re
import tempfile
import time
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime
from hashlib import blake2b
from itertools import chain, dropwhile, groupby, islice
from operator import attrgetter, itemgetter
from typing import IO, NamedTuple
from zlib import adler32, crc32

import msgspec
from msgspec.structs import replace

from pcli.errors import StepError
from pcli.warehouse.cells import as_text
from pcli.warehouse.db.base import BATCH_ROWS, Database, Row, SourceQuery, Values
from pcli.warehouse.formats.query import positions_in
from pcli.warehouse.ledger import delta_records
from pcli.warehouse.ledger.delta_records import STYLE, Block, DeltaMark, Entry, Place, ReadSummary, SeenRow
from pcli.warehouse.ledger.delta_scale import STRAYS, Point, Scale, TextScale, TimeScale, scale_of
from pcli.warehouse.specs import PLACES_PER_REQUEST, Load
from pcli.warehouse.sqltext import number_list, parameter_names, tokens_of

_CLOCK = re.compile(
    r":run_(?:date|id)\b|'now'|\b(?:now|getdate|\w+_timestamp)\(\)|\b(?:current_(?:date|time\w*)|localtime\w*)\b"
)
# An item of a select list that names no column, and its alias.
_CONSTANT = re.compile(
    rf"""(?:\bselect\b|,)(?=(?P<item>(?>{_CLOCK.pattern} | '[^']*' | ::\s*\w+ | as\s+\w+\s*\) | \w+\(
        | interval\b | at\s+time\s+zone\b | [-+|(),\d\s])++)
        (?:as\s+)?(?P<alias>\w+|"[^"]+"|`[^`]+`|\[[^]]+\])\s*(?:,|from\b))""",
    re.VERBOSE,
)


class Window:
    """Each row that was seen before matches one row that is read now, so equal rows all land, once each."""

    def __init__(
        self, query: SourceQuery, seen: Iterable[SeenRow], stamps: Collection[str], *, can_replace: bool
    ) -> None:
        """With `can_replace`, a row that cannot be compared lands again, in place of its earlier form."""
        self._query, self._can_replace = query, can_replace
        self._positions = {each.name: at for at, each in enumerate(query.columns) if each.name not in stamps}
        self._by_layout: dict[tuple[int, tuple[str, ...]], dict[tuple[Point, int], list[SeenRow]]] = {}
        self._incomparable: dict[Point, list[SeenRow]] = defaultdict(list)
        self.points: set[Point] = set()
        for each in sorted(seen, key=attrgetter("has_vanished"), reverse=True):
            self.points.add(each.point)
            if each.layout in self._by_layout or self._is_comparable(*each.layout):
                alike = self._by_layout.setdefault(each.layout, {})
                alike.setdefault((each.point, each.digest), []).append(each)
            else:
                self._incomparable[each.point].append(each)

    def take(self, row: Row, point: Point) -> SeenRow | None:
        """The row as it was seen before, if it was."""
        if point not in self.points:
            return None
        for (style, columns), by_digest in self._by_layout.items():
            given = row if style == STYLE else self._query.parsed(row)
            digest = _digest(tuple([given[self._positions[name]] for name in columns]), style)
            if alike := by_digest.get((point, digest)):
                return alike.pop()
        if self._can_replace or point not in self._incomparable:
            return None
        if not self._incomparable[point]:
            raise StepError(
                "the query's columns have changed, so `delta_by` cannot tell which rows are new.",
                hint="Set `key` to the columns that identify a row, or keep the old columns in the query.",
            )
        return self._incomparable[point].pop()

    def missing(self) -> Iterator[SeenRow]:
        """Once all is read: the rows that the source no longer has in the form in which they were seen."""
        for groups in (*self._by_layout.values(), self._incomparable):
            for alike in groups.values():
                yield from alike

    def unseen(self, columns: Iterable[str]) -> list[str]:
        """Those of these columns that no row had when it was seen."""
        layouts = self._by_layout
        return [name for name in columns if layouts and all(name not in had for _, had in layouts)]

    def _is_comparable(self, style: int, columns: Sequence[str]) -> bool:
        if not self._positions.keys() >= set(columns):
            return False
        # The first style is of a rounded form of these types.
        types = (self._query.columns[self._positions[name]].type for name in columns)
        return style > 1 or not any(re.match("json|interval", each) for each in types)


def _as_text(cell: object) -> str:
    if isinstance(cell, datetime) and cell.tzinfo:  # the same in whatever zone the source shows it
        return str(cell - datetime(1970, 1, 1, tzinfo=UTC))
    return "\1" if cell is None else str(cell)


_pack = msgspec.msgpack.Encoder(enc_hook=_as_text).encode


def digests(rows: Sequence[Row]) -> list[int]:
    """Two checksums will do, since a digest only has to tell apart the rows of one delta value."""
    try:
        return [crc32(each) << 32 | adler32(each) for each in map(_pack, rows)]
    except (OverflowError, ValueError):  # a number of over 64 bits, or text that is not Unicode
        if len(rows) == 1:
            return [_digest(rows[0], 2)]
        return [digest for row in rows for digest in digests([row])]


def _digest(cells: Row, style: int) -> int:
    if style == STYLE:
        return digests([cells])[0]
    text = "\0".join(map(as_text if style == 1 else _as_text, cells))
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8 if style == 1 else 7).digest())


def reads_one_day(query: str) -> bool:
    """Whether it uses :run_date for more than an upper bound or a stamp."""
    code = _code_of(query)
    stamps = sum(
        found["item"].count(":run_date") for found in _CONSTANT.finditer(code) if _is_stamp(found["item"])
    )
    return len(re.findall(r":run_date\b", code)) > stamps + len(
        re.findall(r"<=?\s*(?:\w*\(\s*)?:run_date\b", code)
    )


def _code_of(query: str) -> str:
    return "".join(
        " " if kind in ("comment", "block") else text for kind, text in tokens_of(query, None)
    ).lower()


def stamp_columns(query: str, columns: Iterable[str]) -> set[str]:
    """Those like `now() as loaded_at`. They differ at each read, and must not make a row count as changed."""
    aliases = {
        found["alias"].strip('"`[]')
        for found in _CONSTANT.finditer(_code_of(query))
        if _is_stamp(found["item"])
    }
    return {name for name in columns if name.lower() in aliases or _CLOCK.fullmatch(name.lower())}


def _is_stamp(item: str) -> bool:
    # With a bracket left over, it is only the end of an item like `coalesce(sent, now())`.
    return (
        bool(_CLOCK.search(item)) and item.count("(") == item.count(")") and item.rstrip()[-1] not in ",+-|"
    )


_START_ANEW = "Set `key`, and activate the chain with `--rebuild`. Or load into a new table."
_DAY = 86_400 * 10**6  # in the points of a TimeScale
_LATE_DAYS, _LATE_NUMBERS = 7, 100_000  # how far before `lookback` a load looks for late rows
_SORTED_AT_ONCE = 50_000
_PART_BYTES = 1_500_000  # of records, which is about 40,000 rows


class Part(NamedTuple):
    """The source's rows from one point on and below another. None leaves that side open."""

    start: Point | None
    end: Point | None
    batches: Iterable[list[Row]]


class DeltaRead:
    """With `is_redo`, it reads all up to the mark, and each row lands again.

    With `since`, the query has only what a web API or a function has given when asked from that value on.
    """

    def __init__(
        self, db: Database, query: SourceQuery, spec: Load, request: int, since: str | None, *, is_redo: bool
    ) -> None:
        self.db, self.query, self.spec, self.request, self.is_redo = db, query, spec, request, is_redo
        self._names = names = [column.name for column in query.columns]
        (self.position,) = positions_in(names, [spec.delta_by or ""])
        self.column = names[self.position]
        # A change in a column that is not loaded is no change.
        loaded = positions_in(names, list(spec.fields)) if spec.fields else range(len(names))
        self.stamps = stamp_columns(spec.query or "", names) - {self.column}
        self.run_stamps = self.stamps if {"run_date", "run_id"} & parameter_names(spec.query or "") else set()
        self.compared = [names[at] for at in loaded if names[at] not in (self.column, *self.stamps)]
        last = delta_records.last_read(db, request)
        self.reread_from = last[1].reread_from if last else None
        self.scale = self._find_scale()
        self.mark = self._last_mark()
        self.limit = self.scale.point(self.mark.value) if is_redo and self.scale and self.mark.value else None
        self._since, self._since_point = since, self.scale.point(since) if since and self.scale else None
        self._highest: set[Point] = set()  # among the points read that are not in the future
        self._end: Point | None = None

    @property
    def is_its_own_key(self) -> bool:
        """Whether `delta_by` is the default key, being a unique whole number."""
        return bool(self.scale and self.scale.is_whole and self.mark.is_unique and not self.spec.key)

    def should_have_come(self, row: SeenRow) -> bool:
        """Whether its absence means anything. An API may leave out the rows at `since` itself."""
        return self._since_point is None or row.point > self._since_point or self.is_its_own_key

    def count(self) -> int:
        found = self.query.first("count(*)", "")
        return int(str(found[0])) if found else 0

    def clause(self, start: Point | None) -> tuple[str, Values]:
        if start is None or not self.scale:
            return "", {}
        return f"WHERE {self.scale.ordered(self.query)} >= :_pc_start", {"_pc_start": self.scale.bound(start)}

    def start(self) -> Point | None:
        """None is the very beginning."""
        if not (scale := self.scale):
            return None
        scale.back(scale.point(self._top), self.spec.lookback)  # so that a wrong one shows at once
        if self.mark.value is None or self.is_redo:
            return None
        mark = scale.point(self.mark.value)
        if not isinstance(scale, TimeScale) and not self._since:
            # If the rows at the mark have gone, they may have been strays: go on from what is there.
            top = self.query.first(
                self.query.quote(self.column), f"ORDER BY {scale.ordered(self.query)} DESC"
            )
            if top and scale.point(top[0]) < mark:
                mark = delta_records.highest_up_to(
                    self.db, self.request, self.mark.since, scale.point(top[0])
                )
        if mark is None:
            return self.mark.floor
        if not scale.is_future(mark):
            self._highest.add(mark)
        if self.spec.is_fetched:  # each row that has come is compared, however old
            lowest = (min(scale.points([row[self.position] for row in rows])) for rows in self.query.rows())
            return (
                self._above_floor(min(scale.point(self._since), *lowest)) if self._since else self.mark.floor
            )
        start = self._for_late_rows(scale, self._above_floor(scale.back(mark, self.spec.lookback)))
        return self._above_floor(min(start, scale.point(self.reread_from)) if self.reread_from else start)

    def parts(self, start: Point | None) -> Iterator[Part]:
        """A long read goes part by part, since the rows that were seen in one must fit in memory."""
        self.check_key(start)
        scale = self.scale
        cuts = delta_records.cuts(self.db, self.request, self.mark.since, start, _PART_BYTES) if scale else []
        cuts = [
            each for each in cuts if scale and not scale.is_future(each) and (start is None or each > start)
        ]
        if not scale or not cuts:
            yield Part(start, None, self._rows(start))
            return
        with tempfile.TemporaryFile() as spool:
            offsets = self._sort_out(scale, cuts, self._rows(start), spool)
            ends, first = [start, *cuts, None], min(offsets, default=0)
            # A new column gets its type from the first rows, so the first part must have some.
            for at in (first, *range(first), *range(first + 1, len(cuts) + 1)):
                yield Part(ends[at], ends[at + 1], _read_back(spool, offsets[at]))

    def _rows(self, start: Point | None) -> Iterator[list[Row]]:
        yield from self.query.rows(*self.clause(start))

    def _sort_out(
        self, scale: Scale, cuts: Sequence[Point], batches: Iterator[list[Row]], spool: IO[bytes]
    ) -> dict[int, list[int]]:
        """Reads the source once, as it may have no index. Gives where each part's rows are in the spool."""
        offsets, waiting = defaultdict[int, list[int]](list), defaultdict[int, list[Row]](list)
        while some := [row for rows in islice(batches, _SORTED_AT_ONCE // BATCH_ROWS) for row in rows]:
            points = scale.points(list(map(itemgetter(self.position), some)))
            for row, point in zip(some, points, strict=True):
                waiting[bisect_right(cuts, point)].append(row)
            for at, rows in waiting.items():
                offsets[at].append(spool.tell())
                pickle.dump(rows, spool)
            waiting.clear()
        return offsets

    def _for_late_rows(self, scale: Scale, recent: Point) -> Point:
        """Where the read begins. Rows that are not to be compared are read only if their values differ."""
        if isinstance(scale, TextScale):
            return recent
        # From midnight, since a source that keeps its times as text can tell only days apart for certain.
        is_time = isinstance(scale, TimeScale)
        far = self._above_floor((recent // _DAY - _LATE_DAYS) * _DAY if is_time else recent - _LATE_NUMBERS)
        if far >= recent or self.compares_rows(far):
            return far
        seen = delta_records.seen_from(self.db, self.request, self.mark.since, far, recent)
        given = (
            each for rows in self._rows(far) for each in scale.points([row[self.position] for row in rows])
        )
        late = Counter(each for each in given if far <= each < recent)
        late.subtract(each.point for each in seen if not each.has_vanished)
        return far if any(count > 0 for count in late.values()) else recent

    def compares_rows(self, start: Point) -> bool:
        """Not those that were kept through an edit, nor where pc only took the source for append-only."""
        spec, today = self.spec, self.spec.query or ""
        if self.mark.may_change is False and not (spec.key or spec.append_only or self.is_its_own_key):
            return False
        requests = delta_records.readers_from(self.db, self.request, self.mark.since, start)
        return not delta_records.other_queries(self.db, requests, today)

    def check_key(self, start: Point | None) -> None:
        """Finds out if `delta_by` is unique, or refuses a `key` that is not."""
        query, (where, values) = self.query, self.clause(start)
        if self.scale and self.scale.is_whole and self.mark.is_unique:
            twice = f"{where} GROUP BY {query.quote(self.column)} HAVING count(*) > 1"
            self.mark = replace(self.mark, is_unique=not query.first("1", twice, values))
        if not self.spec.key:
            return
        names = [self._names[position] for position in positions_in(self._names, self.spec.key)]
        listed = ", ".join(map(query.quote, names))
        is_empty = " OR ".join(f"{query.quote(name)} IS NULL" for name in names)
        if found := query.first(
            listed, f"{where} GROUP BY {listed} HAVING count(*) > 1 OR {is_empty}", values
        ):
            shown = ", ".join(f"{name} {str(value)!r}" for name, value in zip(names, found, strict=True))
            problem = (
                f"a row has no {names[found.index(None)]}" if None in found else f"several rows have {shown}"
            )
            raise StepError(
                f"{problem}, so `key` does not identify the rows of the query.",
                hint="Add the columns that tell them apart to `key`, or leave those rows out in the query."
                + " If a row has moved to another page during the load, repair the run."
                * bool(self.spec.pages),
            )

    def note_points(self, scale: Scale, points: Sequence[Point]) -> None:
        rising = sorted([*self._highest, *points])
        self._end = rising[-1] if self._end is None else max(self._end, rising[-1])
        falling = (point for point, _ in groupby(reversed(rising)))
        self._highest = set(islice(dropwhile(scale.is_future, falling), STRAYS + 1))

    def summary(self, start: Point | None) -> tuple[ReadSummary, DeltaMark]:
        """Once all is read."""
        mark = replace(self.mark, is_outdated=False, floor=None if self.is_redo else self.mark.floor)
        if not (scale := self.scale):
            return ReadSummary(self.column, self._since or mark.value, None, mark.value), mark
        first, last = (None if point is None else scale.show(point) for point in (start, self._end))
        value = mark.value
        if self.limit is None and isinstance(scale, TextScale):
            last = value = str(self._top)
        elif self.limit is None and self._highest:
            value = scale.show(scale.mark(self._highest))
        mark = replace(mark, value=value, kind=scale.kind, like=self._like if self.spec.is_fetched else "")
        return ReadSummary(self.column, first, last, value), mark

    def _above_floor(self, point: Point) -> Point:
        return point if self.mark.floor is None else max(point, self.mark.floor)

    def _find_scale(self) -> Scale | None:
        """None if the query has no rows."""
        query, column = self.query, self.query.quote(self.column)
        if query.first("1", f"WHERE {column} IS NULL"):
            hint = "Leave those rows out in the query, or give them a value."
            raise StepError(f"a row has no {self.column}, so `delta_by` cannot tell if it is new.", hint=hint)
        lowest, highest = (query.first(column, f"ORDER BY {column} {way}") for way in ("ASC", "DESC"))
        if not lowest or not highest:
            return None
        self._top, ends = highest[0], [lowest[0], highest[0]]
        self._like = max(map(str, ends[::-1]), key=len)
        return scale_of(query, query.columns[self.position], ends, time.time(), self.spec.timezone)

    def _last_mark(self) -> DeltaMark:
        scale, (request, mark) = (
            self.scale,
            delta_records.last_mark(self.db, self.request) or (0, DeltaMark(self.column)),
        )
        is_same_column = mark.column.lower() == self.column.lower()
        if is_same_column and (not scale or mark.kind in ("", scale.kind)):
            if scale and mark.floor is not None and not mark.kind and not self.is_redo:
                self._check_floor(scale, request, mark)
            return mark
        if self.is_redo and self.spec.key:
            return DeltaMark(self.column, since=self.request)
        old, new = (mark.kind, scale.kind) if scale and is_same_column else (mark.column, self.column)
        raise StepError(f"earlier loads went by {old}, not by {new}.", hint=_START_ANEW)

    def _check_floor(self, scale: Scale, request: int, mark: DeltaMark) -> None:
        """A mark that was set with no regard to its kind may go on losing or doubling rows."""
        point, column = scale.point(mark.value), self.query.quote(self.column)
        hint = f"Take back request {request} with `pc requests delete`; the next load reads its rows again."
        if isinstance(scale, TimeScale) and scale.is_future(point - 366 * _DAY):
            message = f"request {request} has left the mark in the future, at {mark.value!r}."
            raise StepError(message, hint=hint)
        if scale.is_text and scale.is_whole:
            passed_over = f"WHERE {column} < :_pc_text AND {scale.ordered(self.query)} > :_pc_number"
            if found := self.query.first(column, passed_over, {"_pc_text": mark.value, "_pc_number": point}):
                message = f"request {request} took {mark.value!r} for higher than {str(found[0])!r}"
                raise StepError(f"{message}, so `delta_by` cannot tell which rows have landed.", hint=hint)


def _read_back(spool: IO[bytes], offsets: Iterable[int]) -> Iterator[list[Row]]:
    def rows_at(offset: int) -> list[Row]:
        spool.seek(offset)
        rows: list[Row] = pickle.load(spool)
        return rows

    rest = chain.from_iterable(map(rows_at, offsets))
    while batch := list(islice(rest, BATCH_ROWS)):
        yield batch


class Sweep:
    """The new rows of one part. It asks the warehouse first, which is then free to take them."""

    def __init__(
        self, delta: DeltaRead, part: Part, rows_before: int, spool: IO[bytes], kept: Collection[Point]
    ) -> None:
        """The rows at the `kept` points are known, whatever they look like."""
        self._delta, self._start, self._last_row, self._spool = delta, part.start, rows_before, spool
        self._batches, self._kept = part.batches, kept
        seen = (
            list(delta_records.seen_from(delta.db, delta.request, delta.mark.since, part.start, part.end))
            if delta.scale
            else []
        )
        can_replace = bool(delta.spec.key) or delta.is_its_own_key or delta.is_redo
        self.window = Window(
            delta.query,
            (each for each in seen if each.point not in kept),
            delta.stamps,
            can_replace=can_replace,
        )
        self._mended = self._mended_places(seen) if delta.is_redo or delta.reread_from else set()
        self.known = 0
        self.returned: list[Place] = []
        self.renewed: dict[int, SeenRow] = {}  # known rows that land again, by their new `_row`

    def new_rows(self) -> Iterator[list[Row]]:
        delta, entries = self._delta, list[Entry]()
        if not (scale := delta.scale):
            return
        names = [column.name for column in delta.query.columns]
        compared = [itemgetter(names.index(name)) for name in delta.compared]
        for rows in self._batches:
            points = scale.points(list(map(itemgetter(delta.position), rows)))
            delta.note_points(scale, points)
            if self.window.points or self._start is not None or delta.limit is not None:
                rows, points = self._sift(scale, rows, points)
            if not rows:
                continue
            cells = list(zip(*(map(each, rows) for each in compared), strict=True)) or [()] * len(rows)
            positions = range(self._last_row + 1, self._last_row + len(rows) + 1)
            entries += zip(points, digests(cells), positions, strict=True)
            self._last_row += len(rows)
            if len(entries) >= _SORTED_AT_ONCE:
                self._set_aside(entries)
            yield rows
        self._set_aside(entries)

    def blocks(self, rejected: set[int]) -> Iterator[Block]:
        """Of the new rows, once all are read."""
        self._spool.seek(0)
        return (Block(*line.decode().rstrip("\n").split(" ", 2)).flipped(rejected) for line in self._spool)

    def fresh(self, rejected: set[int]) -> Iterator[Entry]:
        """The new rows that were not seen before, once all are read."""
        entries = (each for block in self.blocks(rejected) for each in block.entries())
        return (each for each in entries if abs(each[2]) not in self.renewed)

    def _set_aside(self, entries: list[Entry]) -> None:
        entries.sort(key=itemgetter(0))
        for at in range(0, len(entries), BATCH_ROWS):
            self._spool.write(" ".join(Block.of(entries[at : at + BATCH_ROWS])).encode() + b"\n")
        entries.clear()

    def _sift(self, scale: Scale, rows: list[Row], points: list[Point]) -> tuple[list[Row], list[Point]]:
        limit, new_rows, new_points = self._delta.limit, list[Row](), []
        start = None if isinstance(scale, TextScale) else self._start  # the source has its own order of texts
        for row, point in zip(rows, points, strict=True):
            is_past_limit = limit is not None and point > limit and point not in self.window.points
            if is_past_limit or (start is not None and point < start):
                continue
            if point in self._kept:
                self.known += 1
                continue
            if (seen := self.window.take(row, point)) and not self._is_renewed(seen):
                self.known += seen.place[0] != self._delta.request
                self.returned += [seen.place] * seen.has_vanished
                continue
            new_rows.append(row)
            new_points.append(point)
            if seen:
                self.renewed[self._last_row + len(new_rows)] = seen
        return new_rows, new_points

    def _is_renewed(self, seen: SeenRow) -> bool:
        """Reading again fills the columns that a row did not have."""
        delta = self._delta
        if not (delta.is_redo or delta.reread_from) or seen.place in self._mended:
            return False
        return delta.is_redo or (seen.has_landed and not set(seen.layout[1]) >= set(delta.compared))

    def _mended_places(self, seen: Sequence[SeenRow]) -> set[Place]:
        db, requests = self._delta.db, number_list({each.place[0] for each in seen})
        found = db.rows(f"SELECT place FROM _pc_rejects WHERE fate = 'mended' AND request IN {requests}")
        return {divmod(place, PLACES_PER_REQUEST) for (place,) in found}
