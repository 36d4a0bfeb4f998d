"""A table that consists of groups, each closed by a row with its sum.

In a long file, one sum with no label may be chance. That every row belongs to such a group is not.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from decimal import Decimal
from typing import NamedTuple

_OPEN_STARTS = 50  # two equal rows may be a group of one or the start of a larger one, so several stay open
_LONGEST_GROUP = 10_000  # rows; it ends the search in an ordinary file
_TELLING_DIGITS = 3  # of one sum
_PROVING_DIGITS = 10  # of all different sums together


class _End(NamedTuple):
    """Of a group, or the top of the table."""

    line: int
    rows: int  # up to here
    volume: Decimal  # of those rows: the sum without signs
    telling_sum: Decimal | None = None  # None for one that comes by chance too easily
    above: _End | None = None


class Groups:
    """Follows one column of numbers."""

    def __init__(self) -> None:
        self._total = self._volume = self._last = Decimal(0)
        self._rows = self._line = 0
        self._latest = _End(0, 0, self._volume)
        self._before_last = self._latest
        self._ends = {self._total: self._latest}  # by the sum of all rows up to there
        self.has_telling_sum = False

    def read(self, lines: Sequence[int], numbers: Sequence[Decimal]) -> None:
        if self._rows - self._latest.rows > _LONGEST_GROUP:
            return
        for line, number in zip(lines, numbers, strict=True):
            start = self._ends.get(self._total - number) if number else None  # a zero tells nothing
            self._line, self._last, self._before_last = line, number, self._latest
            self._total, self._volume, self._rows = (
                self._total + number,
                self._volume + abs(number),
                self._rows + 1,
            )
            if start:
                self._close(start, number)

    def closing_lines(self) -> list[int]:
        """Once all is read. Empty unless the groups reach to the end, or to a last row that sums them up."""
        has_grand_total = self._before_last.rows == self._rows - 1 and self._total == 3 * self._last
        if self._latest.rows < self._rows and not has_grand_total:
            return []
        ends = list(_upwards(self._before_last if has_grand_total else self._latest))
        sums = {end.telling_sum for end in ends if end.telling_sum}
        told = sum(end.rows - end.above.rows for end in ends if end.telling_sum and end.above)
        is_proven = len(sums) > 1 and sum(map(digits_of, sums)) >= _PROVING_DIGITS and 2 * told > self._rows
        return [*(end.line for end in ends), self._line] if is_proven else []

    def _close(self, start: _End, number: Decimal) -> None:
        # Rows that cancel each other out meet any number sooner or later.
        terms = self._volume - start.volume - abs(number)
        is_telling = self._rows - start.rows > 2 and terms < 2 * abs(number)
        is_telling = is_telling and digits_of(number) >= _TELLING_DIGITS
        self.has_telling_sum |= is_telling
        self._latest = _End(self._line, self._rows, self._volume, number if is_telling else None, start)
        self._ends[self._total] = self._latest
        if len(self._ends) > _OPEN_STARTS:
            del self._ends[next(iter(self._ends))]


def _upwards(end: _End) -> Iterator[_End]:
    while end.above:
        yield end
        end = end.above


def digits_of(number: Decimal) -> int:
    return len(number.normalize().as_tuple().digits)
