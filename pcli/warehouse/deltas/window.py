"""Sorting the rows of a delta's window into those that have landed before and those that are new."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence

from pcli.errors import StepError
from pcli.warehouse.database import Column, Row
from pcli.warehouse.deltas.records import Mark
from pcli.warehouse.deltas.scale import Point
from pcli.warehouse.deltas.seen import Seen, digest_of
from pcli.warehouse.values import as_text


class Window:
    """Each row that was seen before matches one row that is read now, so equal rows all land, once each."""

    def __init__(
        self,
        columns: Sequence[Column],
        seen: Iterable[Seen],
        *,
        can_replace: bool,
        stamps: Collection[str] = (),
    ) -> None:
        """With `can_replace`, a row that cannot be compared lands again, in place of its earlier form."""
        self._columns, self._can_replace = columns, can_replace
        self._positions = {each.name: at for at, each in enumerate(columns) if each.name not in stamps}
        self._by_columns: dict[tuple[str, ...], dict[tuple[Point, int], list[Seen]]] = {}
        self._of_format_1: dict[tuple[Point, int], list[Seen]] = {}
        self._hashed: Sequence[str] = ()
        self._incomparable: dict[Point, list[Seen]] = defaultdict(list)
        self._whole_point: Point | None = None
        self.known = 0
        self.returned: list[Seen] = []
        for each in sorted(seen, key=lambda each: not each.has_vanished):
            if self._positions.keys() >= set(each.columns):
                alike = self._by_columns.setdefault(each.columns, {})
                alike.setdefault((each.point, each.digest), []).append(each)
            else:
                self._incomparable[each.point].append(each)

    def add_old_mark(self, mark: Mark, point: Point, seen: Iterable[Seen]) -> None:
        """`seen` are the rows at a mark of format 1, whose digests were made in another way."""
        self._hashed = mark.hashed or ()
        # Format 1 read these types in a form that has since become exact.
        is_comparable = all(
            name in self._positions
            and not re.match("json|interval", self._columns[self._positions[name]].type)
            for name in self._hashed
        )
        for each in seen:
            if is_comparable:
                self._of_format_1.setdefault((point, each.digest), []).append(each)
            else:
                self._incomparable[point].append(each)
        if not mark.seen:  # it could not find a 4-byte float again, though it had loaded its rows
            self._whole_point = point

    def is_known(self, row: Row, point: Point) -> bool:
        match = self._match(row, point)
        if match and match.has_vanished:
            self.returned.append(match)
        is_known = match is not None or point == self._whole_point
        self.known += is_known
        return is_known

    def missing(self) -> Iterator[Seen]:
        """Once all is read: the rows that the source no longer has in the form in which they were seen."""
        for groups in (*self._by_columns.values(), self._of_format_1, self._incomparable):
            for alike in groups.values():
                yield from alike

    def _match(self, row: Row, point: Point) -> Seen | None:
        for columns, by_digest in self._by_columns.items():
            if alike := by_digest.get((point, digest_of([row[self._positions[name]] for name in columns]))):
                return alike.pop()
        if self._of_format_1:
            text = "\0".join(as_text(row[self._positions[name]]) for name in self._hashed)
            digest = int(hashlib.blake2b(text.encode(), digest_size=8).hexdigest(), 16)
            if alike := self._of_format_1.get((point, digest)):
                return alike.pop()
        if self._can_replace or point not in self._incomparable:
            return None
        if not self._incomparable[point]:
            raise StepError(
                "the query's columns have changed, so `delta_by` cannot tell which rows are new.",
                hint="Set `key` to the columns that identify a row, or keep the old columns in the query.",
            )
        return self._incomparable[point].pop()
