"""Rows that sum up other rows.

The rule: a row that holds the sum of adjacent rows is no data if something else marks it too. The marks are
a word for total, an empty field, and a sum too exact for chance. A word or an empty field that is also found
on a row with no such sum marks nothing: it is a name, or a field that may be empty.
"""

from __future__ import annotations

import re
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate, chain, pairwise
from operator import add, sub
from typing import NamedTuple

from pcli.warehouse.parsing.cells import is_full
from pcli.warehouse.parsing.fields import Field, TypedColumn
from pcli.warehouse.parsing.groups import Groups, digits_of
from pcli.warehouse.parsing.labels import TotalLabel, total_label
from pcli.warehouse.parsing.typed_values import UnreadableCell
from pcli.warehouse.readers.batch import Batch

_NO_NAME = re.compile(r"(?i)\W*(?:sub[- ]?total|grand total|zwischensumme|gesamt(?:summe|ergebnis)?)\b")
_SUM_FORMULA = re.compile(r"(?i)=\s*(?:sum|subtotal)\(")
_REACH = 50  # how many subtotals, or single rows, a sum may reach over
_EXACT_DIGITS = 5  # a sum with as many is no chance
_FEW_ROWS = 1000  # in a file of more, some row is a sum by chance
_CENT, _ZERO = Decimal("0.01"), Decimal(0)


class _Tally(NamedTuple):
    """Of a stretch of rows. The lists have an entry for each field of numbers."""

    rows: int
    sums: list[Decimal]
    terms: list[int]  # how many of the rows add anything

    @classmethod
    def of(cls, columns: Sequence[Sequence[Decimal]]) -> _Tally:
        terms = [sum(map(bool, column)) for column in columns]
        return cls(len(columns[0]), [sum(column, _ZERO) for column in columns], terms)

    def plus(self, other: _Tally, sign: int = 1) -> _Tally:
        join = add if sign > 0 else sub
        sums, terms = list(map(join, self.sums, other.sums)), list(map(join, self.terms, other.terms))
        return _Tally(self.rows + sign * other.rows, sums, terms)


class _Match(NamedTuple):
    """How well a row's numbers fit the sums of some rows."""

    is_sum: bool  # not just a copy of one row
    is_exact: bool
    is_section: bool  # the rows reach to an end of the table, or to another total
    is_firm: bool  # none of its numbers speaks against it, or the sum outweighs them


@dataclass
class _Candidate:
    line: int
    numbers: list[Decimal]
    repeats: list[bool]  # whether two neighbours have the same number, as they would a year
    counts_on: list[bool]  # whether the number may be that of the row, as 3 is below 1 and 2
    label: TotalLabel | None
    gaps: list[int]  # the fields that it leaves empty
    has_details: bool  # such as a date
    after: _Tally  # of the data up to here
    match: _Match | None = None
    sums_all: bool = False  # the rows above it
    is_counted: bool = True  # as data, in the tallies

    @property
    def tally(self) -> _Tally:
        return _Tally.of([[number] for number in self.numbers])

    def compare(self, span: _Tally, *, is_section: bool, exact_digits: int = _EXACT_DIGITS) -> _Match | None:
        digits, terms, is_exact, differs, fits = 0, 0, False, False, False
        for at, (number, total) in enumerate(zip(self.numbers, span.sums, strict=True)):
            may_round = is_section and (self.label or self.gaps)  # each row by itself
            slack = min(_CENT * span.rows, abs(total) * _CENT) if may_round else 0
            if number and abs(number - total) <= slack:
                fits, terms = fits or not self.counts_on[at], max(terms, span.terms[at])
                if span.terms[at] > 1:
                    digits = max(digits, digits_of(number))
                    length = min(span.terms[at] - 2, 2) if is_section else 0  # more rows, less chance
                    is_exact |= number == total and digits_of(number) + length >= exact_digits
            else:
                differs |= bool(number) and not self.repeats[at]
        if not fits:  # unless rows that cancel out are summed up
            is_nil = self.label and is_section and span.rows and not any(self.numbers + span.sums)
            return _Match(span.rows > 1, False, True, True) if is_nil else None
        if differs and digits < (2 if self.label and is_section else 3):
            return None  # an average or a row number may stand beside a sum, but not beside a trivial one
        return _Match(terms > 1, is_exact, is_section, not differs or digits > 2)


def judge_totals(
    fields: Sequence[Field], batches: Iterable[tuple[Batch, list[TypedColumn]]]
) -> dict[int, bool]:
    """By line: true for a total, false for a row that may be one. The others are data."""
    numeric = _numeric(fields)
    if not numeric:
        return {}
    judge = _Judge(numeric)
    for this, following in pairwise(chain((each for each in batches if each[0].lines), [None])):
        assert this
        judge.read(*this, is_last=following is None)
    return judge.verdicts()


class _Judge:
    """Reads a table once, and compares each marked row with the rows above and below it."""

    def __init__(self, numeric: list[int]) -> None:
        self._numeric = numeric
        self._data = self._left_out = self._top = _Tally.of([[] for _ in numeric])
        self._starts: deque[_Tally] = deque(maxlen=_REACH)  # of sections
        self._waiting: dict[object, _Candidate] = {}  # by their kind of mark; the rows below may yet fit
        self._found: dict[int, _Candidate] = {}
        self._common: set[str | int] = set()  # labels, and empty fields, of rows that are no sums
        self._as_name: Counter[str] = Counter()  # how many such rows have each plain label
        self._verdicts: dict[int, bool] = {}
        self._groups = [Groups() for _ in numeric]
        self._has_unreadable = self._is_enclosed = False

    def read(self, batch: Batch, typed: list[TypedColumn], *, is_last: bool) -> None:
        columns = [_numbers(typed[at].values) for at in self._numeric]
        self._follow_groups(batch.lines, columns)
        count, is_first = len(batch.lines), self._data is self._top
        marked = {*(batch.total_labels or ()), *([0] * is_first), *([count - 1] * is_last)}
        for at, column in enumerate(typed):
            if at not in self._common and None in column.values:
                marked.update(position for position, value in enumerate(column.values) if value is None)
        # The more rows are tried, the more digits it takes.
        exact_digits = _EXACT_DIGITS + len(str(count - 1))
        if is_first and is_last and count <= _FEW_ROWS:
            for numbers in columns:
                marked.update(at for at, number in enumerate(numbers) if digits_of(number) >= exact_digits)
        self._has_unreadable |= bool(batch.malformed) or any(typed[at].problems for at in self._numeric)
        done = section = 0
        for position in sorted(marked):
            self._data = self._data.plus(_Tally.of([column[done:position] for column in columns]))
            row, done = self._candidate(batch, typed, columns, position), position + 1
            kinds = [*row.gaps, *(["word"] if row.label else []), *(["first"] * (is_first and not position))]
            for kind in kinds:
                self._look_down(self._waiting.pop(kind, None))
            row.match = self._look_up(row) or max(
                filter(None, _near_matches(row, columns, section, position, exact_digits)), default=None
            )
            if row.label and _has_sum_formula([batch.columns[at][position] for at in self._numeric]):
                self._verdicts[row.line] = True
            elif not row.match and self._is_stale(row):
                self._verdicts[row.line] = False
            self._data = row.after = self._data.plus(row.tally)
            if row.line in self._verdicts or (row.match and (row.label or row.gaps or row.match.is_exact)):
                self._leave_out(row)
                row.after, section = self._data, done
            if row.match:
                self._keep(row)
            if not (row.match and row.match.is_section):
                self._waiting |= dict.fromkeys(["first"] if "first" in kinds else kinds, row)
        self._data = self._data.plus(_Tally.of([column[done:] for column in columns]))

    def verdicts(self) -> dict[int, bool]:
        is_enclosed = bool(self._starts) and self._starts[-1].sums == self._data.sums
        for row in sorted(self._waiting.values(), key=lambda row: -row.line):
            is_enclosed |= self._look_down(row)
        sums = [row for row in self._found.values() if row.match and row.match.is_sum]
        empty = Counter(at for row in self._found.values() for at in row.gaps if at not in self._common)
        telling = {at for row in sums for at in row.gaps if 0 < empty[at] <= self._data.rows}
        as_total = Counter(
            row.label.text for row in self._found.values() if row.label and row.match and row.match.is_section
        )
        for row in self._found.values():
            match = row.match
            assert match
            text = row.label.text if row.label else ""
            # One subtotal that is out of date does not make a name of the others' label.
            is_plain = bool(row.label and row.label.is_plain and match.is_section) and (
                row.sums_all or as_total[text] >= self._as_name[text]
            )
            has_word = is_plain or (bool(text) and text not in self._common)
            has_gap = not telling.isdisjoint(row.gaps)
            if has_word or has_gap or match.is_exact:
                # Passing over takes more than rejecting does, since the row could be real.
                is_clear = match.is_section and match.is_firm and (match.is_sum or not row.has_details)
                is_clear &= is_plain or set(row.numbers) - {_ZERO} != {3}  # it may be the row after 1 and 2
                is_no_name = bool(_NO_NAME.match(text))
                is_vouched = is_no_name or (is_enclosed and (is_plain or has_gap or match.is_exact))
                self._verdicts[row.line] = self._verdicts.get(row.line) or (
                    has_word and is_clear and is_vouched
                )
        closing = max((groups.closing_lines() for groups in self._groups), key=len)
        return dict.fromkeys(closing, False) | self._verdicts

    def _follow_groups(self, lines: Sequence[int], columns: list[list[Decimal]]) -> None:
        for groups, numbers in zip(self._groups, columns, strict=True):
            groups.read(lines, numbers)

    def _candidate(
        self, batch: Batch, typed: list[TypedColumn], columns: list[list[Decimal]], at: int
    ) -> _Candidate:
        others = [column.values[at] for place, column in enumerate(typed) if place not in self._numeric]
        label = (batch.total_labels or {}).get(at)
        has_details = any(value and not total_label([value]) for value in others)
        return _Candidate(
            batch.lines[at],
            [column[at] for column in columns],
            [column[max(at - 2, 0) : at + 3].count(column[at]) > 2 for column in columns],
            [not (label and label.is_plain) and _counts_on(column, at, has_details) for column in columns],
            label if label and (label.is_plain or label.text not in self._common) else None,
            [
                place
                for place, column in enumerate(typed)
                if column.values[at] is None and at not in column.problems and place not in self._common
            ],
            has_details,
            self._data,
        )

    def _look_up(self, row: _Candidate) -> _Match | None:
        whole = [self._data, self._data.plus(self._left_out)]  # those rows may yet prove to be data
        spans = [*whole, *(self._data.plus(start, -1) for start in self._starts)]
        matches = [row.compare(span, is_section=True) for span in spans]
        row.sums_all = any(matches[: len(whole)])
        return max(filter(None, matches), default=None)

    def _look_down(self, row: _Candidate | None) -> bool:
        """Whether it sums up the rows that were read after it."""
        if not row or (row.match and row.match.is_section):
            return False
        match = row.compare(self._data.plus(row.after, -1), is_section=True)
        if match and (match.is_sum or row.gaps or not row.has_details):
            row.match = match
            self._keep(row)
            if row.is_counted and (row.label or row.gaps or match.is_exact):
                self._leave_out(row)
        elif not row.match and any(row.numbers):
            self._common.update(row.gaps, [row.label.text] if row.label else [])
            self._as_name.update([row.label.text] if row.label and row.label.is_plain else [])
        return bool(match and row.match is match)

    def _keep(self, row: _Candidate) -> None:
        if row.label or row.gaps or (row.match and row.match.is_exact):
            self._found[row.line] = row

    def _leave_out(self, row: _Candidate) -> None:
        row.is_counted = False
        self._data, self._left_out = self._data.plus(row.tally, -1), self._left_out.plus(row.tally)
        self._starts.append(self._data)

    def _is_stale(self, row: _Candidate) -> bool:
        """Whether it says just Total, and may be one although its numbers do not fit."""
        if not (row.label and row.label.is_plain and row.label.leads):
            return False
        pairs = zip(row.numbers, self._data.sums, strict=True)
        is_near = self._data.rows > 1 and any(
            abs(number - total) < abs(total) / 10 for number, total in pairs
        )
        is_odd = is_near or self._has_unreadable or any(at not in self._numeric for at in row.gaps)
        return bool(_NO_NAME.match(row.label.text)) or (is_odd and not row.has_details)


def _counts_on(column: list[Decimal], at: int, has_details: bool) -> bool:
    """Whether it is the 3 of a count, up or down. At the count's end, only a detail of its own tells."""
    if column[at] != 3:
        return False
    above, below = column[max(at - 2, 0) : at][::-1], column[at + 1 : at + 3]
    sides = (above, below), (below, above)
    return any(lower == [2, 1] and (has_details or higher[:1] == [4]) for lower, higher in sides)


def _near_matches(
    row: _Candidate, columns: list[list[Decimal]], start: int, position: int, exact_digits: int
) -> Iterator[_Match | None]:
    """With any two or more rows right above or below it."""
    above = [column[max(start, position - _REACH) : position][::-1] for column in columns]
    below = [column[position + 1 : position + 1 + _REACH] for column in columns]
    for side in (above, below):
        for number, column in zip(row.numbers, side, strict=True):
            if number and number in (sums := list(accumulate(column))[1:]):
                span = _Tally.of([each[: sums.index(number) + 2] for each in side])
                match = row.compare(span, is_section=False, exact_digits=exact_digits)
                yield match if match and match.is_sum else None


class TotalsWatch:
    """A quick look at each batch of a long file, which spares most files a second reading."""

    def __init__(self, fields: Sequence[Field]) -> None:
        self._numeric = _numeric(fields)
        self._has_been_empty: set[int] = set()
        self._last_rows: list[list[str | None]] = [[] for _ in self._numeric]

    def is_suspect(self, batch: Batch, typed: list[TypedColumn]) -> bool:
        columns = [typed[at].values for at in self._numeric]
        if not columns or batch.total_labels:
            return bool(columns)
        if not self._last_rows[0] and any(
            _towers(each[:_REACH]) or _begins_with_group(each) for each in columns
        ):
            return True
        self._last_rows = [
            [*column[: -_REACH - 1 : -1], *earlier][:_REACH]
            for column, earlier in zip(columns, self._last_rows, strict=True)
        ]
        for at, column in enumerate(typed):
            # The first empty cells of a field show whether it is one that may be empty.
            if at not in self._has_been_empty and not is_full(column.values):
                self._has_been_empty.add(at)
                empty = [position for position, value in enumerate(column.values) if value is None]
                if all(any(_could_sum(each, position) for each in columns) for position in empty[:_REACH]):
                    return True
        return False

    def ended_in_suspect(self) -> bool:
        return any(map(_towers, self._last_rows))


def _towers(values: Sequence[str | None]) -> bool:
    """Whether the first is far larger than the others, as the sum of a long file is."""
    sizes = [abs(float(value or 0)) for value in values]
    return bool(sizes) and sizes[0] > 2 * max(sizes[1:], default=0)


def _begins_with_group(values: Sequence[str | None]) -> bool:
    groups, numbers = Groups(), _numbers(values[:_FEW_ROWS])
    groups.read(range(len(numbers)), numbers)
    return groups.has_telling_sum


def _could_sum(values: Sequence[str | None], position: int) -> bool:
    """Whether it is at least as large as the two values above it together, or the two below."""
    size = abs(float(values[position] or 0))
    pairs = (values[max(position - 2, 0) : position], values[position + 1 : position + 3])
    return size > 0 and any(size * 1.01 >= abs(sum(float(each or 0) for each in pair)) for pair in pairs)


def _numeric(fields: Sequence[Field]) -> list[int]:
    return [at for at, field in enumerate(fields) if field.kind in ("integer", "decimal")]


def _numbers(values: Sequence[str | None]) -> list[Decimal]:
    return [Decimal(value) if value else _ZERO for value in values]


def _has_sum_formula(cells: Iterable[object]) -> bool:
    return any(isinstance(cell, UnreadableCell) and _SUM_FORMULA.match(cell.shown) for cell in cells)
