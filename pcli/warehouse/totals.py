"""Rows labelled Total. A customer may have that name, so their numbers decide."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Literal, NamedTuple

from pcli.warehouse.fields import Field, Typed
from pcli.warehouse.readers.batch import Batch, total_label
from pcli.warehouse.values import Unreadable

# `inner` is a sum under a label that could be a name. It is a total only if the file ends in one too.
Verdict = Literal["total", "inner", "unclear", "data"]
_NO_NAME = re.compile(r"(?i)\W*(?:sub|grand|zwischen|gesamt)")
_SUM_FORMULA = re.compile(r"(?i)=\s*(?:sum|subtotal)\(")
_SECTIONS = 50  # how many subtotals a total may reach back over
_CENT = Decimal("0.01")


class _Tally(NamedTuple):
    """Of data rows."""

    rows: int
    unreadable: int
    sums: dict[int, Decimal]  # by the place of the field

    def since(self, start: _Tally) -> _Tally:
        sums = {at: value - start.sums[at] for at, value in self.sums.items()}
        return _Tally(self.rows - start.rows, self.unreadable - start.unreadable, sums)

    def plus(self, typed: Sequence[Typed], start: int, end: int) -> _Tally:
        sums = {
            at: value + sum(map(Decimal, filter(None, typed[at].values[start:end])))
            for at, value in self.sums.items()
        }
        unreadable = sum(start <= position < end for at in sums for position in typed[at].problems)
        return _Tally(self.rows + end - start, self.unreadable + unreadable, sums)


def judge_totals(fields: Sequence[Field], batches: Iterable[tuple[Batch, list[Typed]]]) -> dict[int, bool]:
    """By line: true for a total, false for a row that may be one. The others are data."""
    numbers = [at for at, field in enumerate(fields) if field.kind in ("integer", "decimal")]
    tally = top = _Tally(0, 0, dict.fromkeys(numbers, Decimal(0)))
    starts: deque[_Tally] = deque(maxlen=_SECTIONS)
    verdicts: dict[int, Verdict] = {}
    for batch, typed in batches if numbers else ():
        done = 0
        for position, label in batch.total_labels.items():
            tally, done, line = tally.plus(typed, done, position), position, batch.lines[position]
            broken = sum(row.line < line for row in batch.malformed)
            above = tally._replace(unreadable=tally.unreadable + broken)
            verdict = _verdict(batch, typed, position, label, [above.since(each) for each in (top, *starts)])
            if verdict != "data":
                verdicts[line], done = verdict, position + 1
                starts.append(above)
        tally = tally.plus(typed, done, len(batch.lines))
        tally = tally._replace(unreadable=tally.unreadable + len(batch.malformed))
    ends_in_total = bool(starts) and starts[-1].sums == tally.sums
    return {line: each == "total" or (each == "inner" and ends_in_total) for line, each in verdicts.items()}


def _verdict(batch: Batch, typed: list[Typed], position: int, label: str, spans: list[_Tally]) -> Verdict:
    """`spans` are the stretches of rows that it could sum up, the longest first."""
    numbers = spans[0].sums
    cells = [batch.columns[at][position] for at in numbers]
    if any(isinstance(cell, Unreadable) and _SUM_FORMULA.match(cell.shown) for cell in cells):
        return "total"
    stated = {at: Decimal(value) for at in numbers if (value := typed[at].values[position])}
    could_be_name = not _NO_NAME.match(label)
    others = [column.values[position] for at, column in enumerate(typed) if at not in numbers]
    looks_real = could_be_name and any(value and not total_label([value]) for value in others)  # as by a date
    for span in spans if stated else ():
        # Each row may have been rounded by itself.
        slack = {at: min(_CENT * span.rows, abs(span.sums[at]) * _CENT) for at in stated}
        if span.rows and all(abs(value - span.sums[at]) <= slack[at] for at, value in stated.items()):
            return "unclear" if looks_real and span.rows == 1 else "inner" if could_be_name else "total"
    if looks_real:
        return "data"
    is_near = spans[0].rows > 1 and any(
        abs(value - numbers[at]) < abs(numbers[at]) / 10 for at, value in stated.items()
    )
    return "data" if could_be_name and all(others) and not (is_near or spans[0].unreadable) else "unclear"
