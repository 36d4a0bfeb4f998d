"""From a reader's cells to typed rows. What does not fit is rejected; what is ambiguous fails the load."""

from __future__ import annotations

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, compress, islice
from typing import NamedTuple

import msgspec

from pcli.errors import StepError
from pcli.model.values import plural
from pcli.warehouse.databases.target import Columns, Verbatim
from pcli.warehouse.parsing.fields import (
    AmbiguousError,
    Field,
    Habits,
    MixedZonesError,
    TypedColumn,
    share_decimal_mark,
)
from pcli.warehouse.parsing.totals import TotalsWatch, judge_totals
from pcli.warehouse.parsing.typed_values import UnreadableCell
from pcli.warehouse.parsing.values import BadValueError
from pcli.warehouse.progress import say
from pcli.warehouse.readers.batch import Batch, Malformed, RowLayout
from pcli.warehouse.readers.row_text import as_json_row
from pcli.warehouse.requests.error_stack import Rejected, Trace
from pcli.warehouse.requests.running import RunningRequest
from pcli.warehouse.specs import PLACES_PER_REQUEST

Reopen = Callable[[], Iterator[Batch]]
_SHORT_FILE = 2  # batches; it is judged whole before a row is handed on
_NAMED_LINES = 10
_UNCLEAR_TOTAL = "its numbers do not tell if it is a total or data; set `totals: skip` or `totals: load`"


class Recipe(NamedTuple):
    """How a source was read, so that a retry reads its mended rows in the same way."""

    fields: dict[str, Habits]
    layout: RowLayout | None
    constants: Mapping[
        str, str | None
    ] = {}  # the typed values that all its rows get, after those of `fields`


class Rows:
    """The rows of one file or query. `reopen` reads it once more, where that can be done."""

    def __init__(
        self, source: str, fields: Sequence[Field], reopen: Reopen | None, totals: str | None = None
    ) -> None:
        self._source, self._fields, self._reopen = source, fields, reopen
        self._is_surveyed = False
        for field in fields:
            field.awaits_survey = reopen is not None
        self._totals = totals
        self._is_total: dict[int, bool] | None = None  # by line, once the whole file is judged

    def rejects(self, batches: Iterator[Batch]) -> Iterator[tuple[int, str]]:
        """The line and reason of each row that a load would reject."""
        for batch, typed in self._data(batches):
            problems = {at: problem for column in typed for at, problem in column.problems.items()}
            yield from ((batch.lines[at], problem) for at, problem in problems.items())
            yield from ((row.line, row.reason) for row in batch.malformed)

    def typed(
        self, batches: Iterator[Batch], request: RunningRequest, constants: Mapping[str, str | None] = {}
    ) -> Iterator[Columns]:
        layout, rejected = None, request.rejected
        for batch, typed in self._data(batches):
            problems: dict[int, list[str]] = {}
            for column in typed:
                for position, problem in column.problems.items():
                    problems.setdefault(position, []).append(problem)
            layout = batch.layout
            request.read += len(batch.lines) + len(batch.malformed)
            request.activity = f"{plural(request.read, 'row')} read from {self._source}"
            if problems or batch.malformed:
                self._reject(batch, problems, request)
            columns = [column.values for column in typed]
            if problems:
                is_good = [position not in problems for position in range(len(batch.lines))]
                columns = [list(compress(values, is_good)) for values in columns]
            elif batch.text and batch.layout and all(column.is_verbatim for column in typed):
                columns = _verbatim(columns, batch.text, batch.layout)
            if columns[0]:
                request.written += len(columns[0])
                added = [[value] * len(columns[0]) for value in constants.values()]
                yield [*columns, *added] if added else columns
        if request.rejected > rejected:
            recipe = Recipe({field.name: field.habits() for field in self._fields}, layout, constants)
            request.recipes[self._source] = msgspec.json.encode(recipe)

    def _reject(self, batch: Batch, problems: Mapping[int, list[str]], request: RunningRequest) -> None:
        bad = [(*row, True) for row in batch.malformed]
        for at, reasons in problems.items():
            cells = [column[at] for column in batch.columns]
            data = (
                batch.data(at) if batch.layout else as_json_row([each.name for each in self._fields], cells)
            )
            is_unreadable = any(isinstance(cell, UnreadableCell) for cell in cells)
            bad.append((batch.lines[at], "; ".join(reasons), data, is_unreadable))
        lines = sorted([*batch.lines, *(row.line for row in batch.malformed)])
        traces, rows_before = [], request.read - len(lines)
        for line, reason, data, needs_edit in sorted(bad):
            request.gaps.add(position := rows_before + bisect(lines, line))
            place = request.number * PLACES_PER_REQUEST + position
            traces.append(Trace(Rejected(self._source, line, reason, data), place, needs_edit))
        request.reject(traces)

    def _data(self, batches: Iterator[Batch]) -> Iterator[tuple[Batch, list[TypedColumn]]]:
        """The batches without their totals, and their values."""
        watch, done = TotalsWatch(self._fields), 0
        head = list(islice(batches, _SHORT_FILE + 1 if self._reopen else 1))
        for field in self._fields if head else ():
            field.writer = head[0].writer
        fillers = _Fillers(self._source)
        is_watched = bool(head) and head[0].total_labels is not None and self._totals != "load"
        if is_watched and (len(head) <= _SHORT_FILE or self._totals == "skip"):
            self._judge(head if len(head) <= _SHORT_FILE else None, done)
        for batch in chain(head, batches):
            for line, text in batch.notes.items():
                say(f"{self._source}:{line}: passed over as a note: {text[:100]}")
            fillers.add(batch)
            last_line = batch.lines[-1] if batch.lines else done
            typed = self._convert(batch) if self._is_total is None else None
            if typed and is_watched and watch.is_suspect(batch, typed):
                self._judge(None, done)
            if self._is_total is not None:
                batch = self._without_totals(batch, self._is_total)
                typed = None
            yield batch, typed or self._convert(batch)
            done = last_line
        fillers.tell()
        if self._is_total is None and watch.ended_in_suspect():
            self._judge(None, done)

    def _judge(self, batches: Iterable[Batch] | None, done: int) -> None:
        """Finds the totals of the whole file. Up to the line `done`, its rows have been handed on."""
        batches = batches or (self._reopen() if self._reopen else ())
        self._is_total = judge_totals(self._fields, ((batch, self._convert(batch)) for batch in batches))
        if self._is_total and (line := min(self._is_total)) <= done:
            hint = "Set `totals: skip` if it is a total, or `totals: load` if it is data."
            raise StepError(
                "this row holds the sum of other rows.", hint=hint, place=f"{self._source}:{line}"
            )

    def _convert(self, batch: Batch) -> list[TypedColumn]:
        try:
            return [field.convert(cells) for field, cells in zip(self._fields, batch.columns, strict=True)]
        except MixedZonesError as error:
            raise StepError(
                f"{error.field.name} has both times with an offset and local times.",
                hint="Set `timezone` to the zone of those without, like Europe/Berlin or UTC.",
                place=f"{self._source}:{batch.lines[error.position]}",
            ) from None
        except AmbiguousError as error:
            if self._is_surveyed or not self._reopen:
                raise self._explain(error, batch) from None
        self._survey(self._reopen())
        return self._convert(batch)

    def _survey(self, batches: Iterator[Batch]) -> None:
        """Lets all values of the file decide, so the result does not depend on the order of the rows."""
        self._is_surveyed = True
        for batch in batches:
            for field, cells in zip(self._fields, batch.columns, strict=True):
                field.survey(cells)
        share_decimal_mark(self._fields)

    def _explain(self, error: AmbiguousError, batch: Batch) -> StepError:
        cells = batch.columns[self._fields.index(error.field)]
        line = next(line for line, cell in zip(batch.lines, cells, strict=True) if error.text in str(cell))
        if error.field.kind in ("date", "timestamp"):
            either = " or ".join(f"{each:%d %B %Y}".lstrip("0") for each in error.readings)
            choices = "`date_format: DD/MM/YYYY` or `date_format: MM/DD/YYYY`"
            choices = choices.replace("/", "-") if "-" in error.text[:3] else choices
        else:
            either = " or ".join(re.sub(r"\.0+$", "", str(each)) for each in error.readings)
            choices = '`decimal: "."` or `decimal: ","`'
        others = "are written both ways" if error.field.conventions else "do not tell"
        return StepError(
            f"{error.field.name} {error.text} could be {either}, and the other values {others}.",
            hint=f"Set {choices}.",
            place=f"{self._source}:{line}",
        )

    def _without_totals(self, batch: Batch, is_total: dict[int, bool]) -> Batch:
        skips, labels = self._totals == "skip", batch.total_labels or {}
        if skips:
            labelled = (at for at, label in labels.items() if label.is_plain and label.leads)
            is_total = is_total | {batch.lines[position]: True for position in labelled}
        if is_total.keys().isdisjoint(batch.lines):
            return batch
        kept, unclear = [], []
        for position, line in enumerate(batch.lines):
            if line not in is_total:
                kept.append(position)
            elif skips or is_total[line]:
                shown = labels[position].text if position in labels else batch.data(position)[:100]
                say(f"{self._source}:{line}: passed over as a total: {shown}")
            else:
                unclear.append(Malformed(line, _UNCLEAR_TOTAL, batch.data(position)))
        return batch.only(kept)._replace(malformed=[*batch.malformed, *unclear])


class _Fillers:
    """A printed list has some on each page, so the log gets one line for each kind."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._counts: Counter[str] = Counter()
        self._lines: dict[str, list[int]] = defaultdict(list)

    def add(self, batch: Batch) -> None:
        for line, kind in batch.fillers.items():
            self._counts[kind] += 1
            if self._counts[kind] <= _NAMED_LINES:
                self._lines[kind].append(line)

    def tell(self) -> None:
        for kind, lines in self._lines.items():
            others = self._counts[kind] - len(lines)
            places = ", ".join(map(str, lines)) + (f" and {others:,} more" if others else "")
            say(f"{self._source}:{places}: passed over as {kind}")


def _verbatim(columns: Columns, text: str, layout: RowLayout) -> Verbatim:
    found = Verbatim(columns)
    found.text, found.separator, found.positions = text, layout.separator, layout.positions
    found.width = text.count(layout.separator, 0, text.index("\n")) + 1
    return found


def typed_row(fields: Sequence[Field], cells: Sequence[object]) -> list[str | None]:
    """Raises BadValueError with all that is wrong."""
    values: list[str | None] = []
    problems: list[str] = []
    for field, cell in zip(fields, cells, strict=True):
        try:
            typed = field.convert([cell])
        except AmbiguousError as error:
            is_day = field.kind in ("date", "timestamp")
            form = (
                "like 2027-01-31" if is_day else "with no thousands mark, and not with three decimal places"
            )
            problems.append(f"{field.name}: {error.text!r} can be read two ways; write it {form}")
        except MixedZonesError:
            problems.append(f"{field.name}: it must have an offset just if the other rows have one")
        else:
            values += typed.values
            problems += typed.problems.values()
    if problems:
        raise BadValueError("; ".join(problems))
    return values
