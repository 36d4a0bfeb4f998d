"""Rows that sum up other rows.

A row has up to three signs of a total: a label, the sum of the rows that it closes, and no detail of its own.
With all three it is a total. With the sum and one other sign, or just the word and no detail, it is in doubt.
So is a last row that sums up all others and leaves empty what they all fill. Any other row is data.
"""

from __future__ import annotations

import re
from bisect import bisect
from collections import deque
from collections.abc import Iterator, Sequence
from math import inf
from operator import add, sub
from typing import Literal, NamedTuple

from pcli.warehouse.cells import UnreadableCell, as_text, is_full
from pcli.warehouse.formats.batch import Batch
from pcli.warehouse.formats.fields import TypedColumn
from pcli.warehouse.formats.labels import TotalLabel, is_label, is_plain_label
from pcli.warehouse.formats.values import moment_readings, number_readings
from pcli.warehouse.specs import Kind

Verdict = Literal["total", "doubt", "data"]
_SUM_FORMULA = re.compile(r"(?i)=\s*(?:sum|subtotal)\(")
_NAMES_KEPT = 10_000
_ROUNDING = 0.01  # by which each row may put a sum off


class Signs(NamedTuple):
    label: TotalLabel | None
    has_sum: bool
    is_sure: bool  # it is not the row of a product like Total Care, which has the sum by chance
    has_detail: bool
    ends_table: bool  # it sums up all other rows, and leaves empty what they all fill


def verdict(signs: Signs, *, skips: bool) -> Verdict:
    """`skips` stands for `totals: skip`."""
    is_bare = bool(signs.label) and not signs.has_detail
    is_plain = bool(signs.label and signs.label.is_plain)
    if is_bare and (skips or (signs.has_sum and (is_plain or signs.is_sure))):
        return "total"
    if (
        (signs.has_sum and (signs.label or not signs.has_detail))
        or (is_bare and is_plain)
        or signs.ends_table
    ):
        return "total" if skips else "doubt"
    return "data"


class _Tally(NamedTuple):
    """Of a stretch of data rows. The lists have an entry for each column of the file."""

    rows: int
    unread: int  # the rows whose numbers could not be read
    sums: list[float]
    gaps: list[int]  # the empty cells

    def plus(self, other: _Tally, sign: int = 1) -> _Tally:
        join = add if sign > 0 else sub
        lists = list(map(join, self.sums, other.sums)), list(map(join, self.gaps, other.gaps))
        return _Tally(join(self.rows, other.rows), join(self.unread, other.unread), *lists)

    def columns_summed_by(self, numbers: dict[int, float]) -> set[int]:
        def fits(number: float, total: float) -> bool:
            return abs(number - total) <= _ROUNDING * min(max(self.rows - 1, 0), abs(total)) + 1e-4

        return {column for column, number in numbers.items() if fits(number, self.sums[column])}

    def is_summed_by(self, numbers: dict[int, float]) -> bool:
        """An average may stand beside a sum, but a single digit or a copy of one row fits by chance."""
        fitting = [numbers[column] for column in self.columns_summed_by(numbers)]
        if len(fitting) == len(numbers):
            return any(fitting)
        return self.rows > 1 and any(abs(number) >= 10 or number % 1 for number in fitting)


class _Page:
    """A batch, by the columns of its file."""

    def __init__(self, batch: Batch, typed: dict[int, TypedColumn], width: int) -> None:
        """`typed` are the fields of numbers."""
        self.count = len(batch.lines)
        self._table = [*batch.table, *[[""] * self.count] * width][:width]
        self._numbers = {column: each.values for column, each in typed.items()}
        self.filled = {  # only for the columns that have gaps
            column: bytes(cell not in ("", None) for cell in cells)
            for column, cells in enumerate(self._table)
            if not is_full(cells)
        }
        unread = [bisect(batch.lines, row.line) - 1 for row in batch.malformed]
        self._unread = sorted(
            max(at, 0) for at in unread + [at for each in typed.values() for at in each.problems]
        )

    def tally(self, start: int, end: int) -> _Tally:
        sums, gaps = [0.0] * len(self._table), [0] * len(self._table)
        for column, values in self._numbers.items():
            sums[column] = sum(map(float, filter(None, values[start:end])))
        for column, filled in self.filled.items():
            gaps[column] = filled.count(0, start, end)
        return _Tally(
            end - start, bisect(self._unread, end - 1) - bisect(self._unread, start - 1), sums, gaps
        )

    def texts(self, at: int) -> list[str]:
        return [as_text(cells[at]).strip() for cells in self._table]

    def numbers(self, at: int) -> dict[int, float]:
        return {column: float(value) for column, values in self._numbers.items() if (value := values[at])}

    def has_sum_formula(self, at: int) -> bool:
        """One whose result was not saved."""
        cells = (cells[at] for cells in self._table)
        return any(isinstance(cell, UnreadableCell) and _SUM_FORMULA.match(cell.shown) for cell in cells)


class Totals:
    """Reads a table once, from the top. `kinds` are the types of the fields, by their column in the file."""

    def __init__(self, kinds: dict[int, Kind], width: int, *, skips: bool) -> None:
        self._kinds, self._width, self._skips = kinds, width, skips
        self._numeric = [column for column, kind in kinds.items() if kind in ("integer", "decimal")]
        self._data = _Tally(0, 0, [0.0] * width, [0] * width)
        # Where the rows of a total may begin: at the top, and after the last total of each level.
        self._starts: list[tuple[float, _Tally]] = [(inf, self._data)]
        self._above: deque[list[str]] = deque(maxlen=2)  # the last rows of data
        self._names: set[str] = set()  # labels that stood on a row of data, like Total Care
        self._heading: tuple[int, dict[int, float]] = (0, {})

    def among(self, batch: Batch, typed: Sequence[TypedColumn], *, is_last: bool) -> dict[int, Verdict]:
        """The rows that are no data, by their position."""
        columns = {at: column for at, column in zip(batch.places, typed, strict=True) if at is not None}
        page = _Page(batch, {column: columns[column] for column in self._numeric}, self._width)
        labels = {at: each for at, each in (batch.total_labels or {}).items() if each.text not in self._names}
        found: dict[int, Verdict] = {}
        done = 0
        for at in self._suspects(page, [*labels, *[page.count - 1] * is_last]):
            self._take(page, done, at)
            label = labels[at] if at in labels and labels[at].text not in self._names else None
            signs, start = self._signs(page, at, label, is_last and at == page.count - 1)
            if (judged := verdict(signs, skips=self._skips)) != "data":
                found[at] = judged
            else:
                if label and not signs.has_detail and not self._data.rows:
                    self._heading = batch.lines[at], page.numbers(at)
                if label and not (label.is_plain or self._skips) and len(self._names) < _NAMES_KEPT:
                    self._names.add(label.text)
                self._take(page, at, at + 1)
            if at in found or (start is not None and not signs.has_detail):
                self._close(start)
            done = at + 1
        self._take(page, done, page.count)
        return found

    def heading_line(self) -> int | None:
        """Once all is read: the line of a first row that was taken for data, and sums up all below it."""
        line, numbers = self._heading
        sums = [total - numbers.get(column, 0) for column, total in enumerate(self._data.sums)]
        below = self._data._replace(rows=self._data.rows - 1, sums=sums)
        return line if below.rows > 1 and below.is_summed_by(numbers) else None

    def _suspects(self, page: _Page, certain: list[int]) -> Iterator[int]:
        """Also the rows with no name at all, and the first gap of each column since the last total."""
        names = [page.filled.get(column) for column in range(self._width) if column not in self._numeric]
        if names and all(names):
            certain += [
                at for at, filled in enumerate(zip(*filter(None, names), strict=True)) if not any(filled)
            ]
        waiting, at = sorted({page.count, *certain}, reverse=True), -1
        while True:
            before = self._starts[-1][1].gaps
            clean = (
                each for column, each in page.filled.items() if self._data.gaps[column] == before[column]
            )
            gaps = [filled.find(0, at + 1, waiting[-1]) for filled in clean]
            at = min((gap for gap in gaps if gap >= 0), default=waiting[-1])
            if at == waiting[-1] and waiting.pop() == page.count:
                return
            yield at

    def _take(self, page: _Page, start: int, end: int) -> None:
        if start < end:
            self._data = self._data.plus(page.tally(start, end))
            self._above.extend(map(page.texts, range(max(start, end - 2), end)))

    def _close(self, start: int | None) -> None:
        """A total is one level above those among its rows."""
        inside = [] if start is None else self._starts[start + 1 :]
        level = 1 + max((level for level, _ in inside), default=0)
        self._starts = [*(each for each in self._starts if each[0] > level), (level, self._data)]

    def _signs(
        self, page: _Page, at: int, label: TotalLabel | None, is_last: bool
    ) -> tuple[Signs, int | None]:
        """Also gives the start of the rows whose sum it has."""
        texts, numbers = page.texts(at), page.numbers(at)
        place = label.column if label else self._missing_name(texts)
        amounts = self._amounts(numbers, place)
        spans = [self._data.plus(start, -1) for _, start in self._starts]
        start = max((each for each, span in enumerate(spans) if span.is_summed_by(amounts)), default=None)
        span = spans[-1 if start is None else start]
        fitting = span.columns_summed_by(numbers)
        has_detail = place is None or self._has_detail(texts, label, place, fitting, span.rows)
        # Two equal rows are common, so with no label one row counts only in a file that has totals.
        has_sum = start is not None and bool(label or span.rows > 1 or self._skips or spans[1:])
        is_sure = has_sum and label is not None and self._is_sure(label, texts, amounts, fitting, span.rows)
        if label and not has_detail and not has_sum:
            is_nil = label.is_plain and fitting >= amounts.keys() and bool(amounts)
            is_sure = is_nil or page.has_sum_formula(at)
            has_sum = is_sure or (bool(span.unread) and not label.is_plain)
        lacks = any(not text and not gaps for text, gaps in zip(texts, self._data.gaps, strict=True))
        ends_table = is_last and lacks and self._data.rows > 2 and self._data.is_summed_by(numbers)
        return Signs(label, has_sum, is_sure, has_detail, ends_table), start

    def _is_sure(
        self, label: TotalLabel, texts: list[str], amounts: dict[int, float], fitting: set[int], rows: int
    ) -> bool:
        """Any sum can come by chance, so the row itself must show that its label is no name."""
        if any(text and is_plain_label(label.text.replace(text, "", 1)) for text in self._above[-1]):
            return True  # `North Total` closes the rows of North
        cannot_be_name = self._kinds.get(label.column, "text") != "text"
        is_incomplete = cannot_be_name or self._missing_name(texts) is not None
        return is_incomplete and rows > 1 and fitting >= amounts.keys()

    def _missing_name(self, texts: list[str]) -> int | None:
        """The first column in which this row lacks the name or date that most rows have."""
        for column, text in enumerate(texts):
            is_name = column == 0 or not any(self._is_number(column, row[column]) for row in self._above)
            if not text and is_name and 2 * self._data.gaps[column] < self._data.rows:
                return column
        return None

    def _is_number(self, column: int, text: str) -> bool:
        return column in self._numeric if column in self._kinds else _is_figure(text)

    def _amounts(self, numbers: dict[int, float], place: int | None) -> dict[int, float]:
        """Whole numbers before the label are keys, unless the table has no other numbers."""
        columns = [each for each in self._numeric if each > (place or 0) or self._kinds[each] == "decimal"]
        return {each: numbers[each] for each in columns or self._numeric if each in numbers}

    def _has_detail(
        self, texts: list[str], label: TotalLabel | None, place: int, fitting: set[int], rows: int
    ) -> bool:
        is_plain = bool(label and label.is_plain)
        above = list(self._above)[-max(rows, 1) :]
        for column, text in enumerate(texts):
            if not any(map(str.isalnum, text)) or is_label(text):
                continue
            is_third = text == "3" and bool(above) and above[-1][column] == "2"  # after 1 and 2
            is_key = column < place and self._kinds.get(column) != "decimal"
            is_key = is_key and (is_third or column not in fitting)
            if is_plain and _is_figure(text) and (column not in self._kinds or not is_key):
                continue
            if self._is_number(column, text) and not is_key:
                continue
            # A currency, or the name of its group, is not the row's own.
            is_shared = bool(above) and all(row[column] == text for row in above)
            if not is_shared or moment_readings(text) or (label and not is_plain):
                return True
        return False


def _is_figure(text: str) -> bool:
    return bool(number_readings(text.rstrip("% "))) and not moment_readings(text)
