"""From a reader's cells to typed rows. What does not fit is rejected; what is ambiguous fails the load."""

from __future__ import annotations

import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import compress, islice
from typing import NamedTuple

import msgspec

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.warehouse.cells import UnreadableCell, is_full
from pcli.warehouse.db.base import Columns, Verbatim
from pcli.warehouse.formats.batch import Batch, Malformed, RowLayout, UndecidedError
from pcli.warehouse.formats.fields import (
    AmbiguousError,
    Field,
    FieldState,
    MixedZonesError,
    TypedColumn,
    share_decimal_mark,
)
from pcli.warehouse.formats.row_text import as_json_row
from pcli.warehouse.formats.totals import Totals, Verdict
from pcli.warehouse.ledger.erasures import MAY_BE_ERASED, WITHHELD
from pcli.warehouse.ledger.error_stack import Rejected, Trace, digest_of
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.progress import say
from pcli.warehouse.specs import PLACES_PER_REQUEST

Reopen = Callable[[], Iterator[Batch]]
_HELD_BATCHES = 10
_NAMED_LINES = 10
_TOTAL_KEYS = "`totals: skip` if it is one, or `totals: load` if it is data"


class LoadRecipe(NamedTuple):
    """How a source was read, so that a retry reads its mended rows in the same way."""

    fields: dict[str, FieldState]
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

    def rejects(self, batches: Iterator[Batch]) -> Iterator[Malformed]:
        """The rows that a load would reject."""
        for batch, typed in self._data(batches):
            problems = {at: problem for column in typed for at, problem in column.problems.items()}
            yield from (Malformed(batch.lines[at], problem, "") for at, problem in problems.items())
            yield from batch.malformed

    def typed(
        self, batches: Iterator[Batch], request: RunningRequest, constants: Mapping[str, str | None] = {}
    ) -> Iterator[Columns]:
        erased_before = request.erased
        for batch, typed in self._data(batches):
            problems: dict[int, list[str]] = {}
            for column in typed:
                for position, problem in column.problems.items():
                    problems.setdefault(position, []).append(problem)
            lines = self._count(batch, request)
            columns, erased = [column.values for column in typed], set[int]()
            if request.erasures.all:
                named = {field.name.lower(): each for field, each in zip(self._fields, columns, strict=True)}
                named |= {name.lower(): [value] * len(batch.lines) for name, value in constants.items()}
                erased = request.erasures.among(named)
            if problems or batch.malformed or self._source in request.recipes:  # before it can fail
                states = {field.name: field.field_state() for field in self._fields}
                request.recipes[self._source] = msgspec.json.encode(
                    LoadRecipe(states, batch.layout, constants)
                )
            if problems or batch.malformed or erased:
                self._leave_out(batch, lines, problems, erased, request)
            if problems or erased:
                is_good = [at not in problems and at not in erased for at in range(len(batch.lines))]
                columns = [list(compress(values, is_good)) for values in columns]
            elif batch.text and batch.layout and all(column.is_verbatim for column in typed):
                columns = _verbatim(columns, batch.text, batch.layout)
            if columns[0]:
                request.written += len(columns[0])
                added = [[value] * len(columns[0]) for value in constants.values()]
                yield [*columns, *added] if added else columns
        if count := request.erased - erased_before:
            say(f"{self._source}: left out {plural(count, 'erased row')}")

    def _count(self, batch: Batch, request: RunningRequest) -> Sequence[int]:
        """Gives the lines of all its rows, the malformed ones too."""
        lines = batch.lines
        if batch.malformed:
            lines = sorted([*lines, *(row.line for row in batch.malformed)])
        if self._reopen:
            request.lines.add(request.read + 1, lines)
        if batch.names:
            request.columns[self._source] = batch.names
        request.read += len(lines)
        request.activity = f"{plural(request.read, 'row')} read from {self._source}"
        return lines

    def _leave_out(
        self,
        batch: Batch,
        lines: Sequence[int],
        problems: Mapping[int, list[str]],
        erased: Collection[int],
        request: RunningRequest,
    ) -> None:
        """The rejected rows and the erased ones."""
        erasures, rows_before = request.erasures, request.read - len(lines)
        request.gaps.update(rows_before + bisect(lines, batch.lines[at]) for at in erased)
        request.erased += len(erased)
        bad = [(row.line, row.reason, row.data, True) for row in batch.malformed]
        unsplit = {row.line: row.key for row in batch.malformed}
        for at, reasons in problems.items():
            if at in erased:
                continue
            cells = [column[at] for column in batch.columns]
            data = (
                batch.data(at) if batch.layout else as_json_row([each.name for each in self._fields], cells)
            )
            is_unreadable = any(
                isinstance(cell, UnreadableCell) or (isinstance(cell, bytes) and field.kind != "text")
                for cell, field in zip(cells, self._fields, strict=True)
            )
            bad.append((batch.lines[at], "; ".join(reasons), data, is_unreadable))
        traces = []
        for line, reason, data, needs_edit in sorted(bad):
            request.gaps.add(position := rows_before + bisect(lines, line))
            if erasures.texts and digest_of(data) in erasures.texts:
                request.erased += 1
                continue
            if line in unsplit and erasures.may_be_in(data):
                reason, data = reason if unsplit[line] else MAY_BE_ERASED, WITHHELD
            place = request.number * PLACES_PER_REQUEST + position
            traces.append(Trace(Rejected(self._source, line, reason, data), place, needs_edit))
        request.reject(traces)

    def _data(self, batches: Iterator[Batch]) -> Iterator[tuple[Batch, list[TypedColumn]]]:
        """The batches without their totals, and their values."""
        fillers, totals = _Fillers(self._source), None
        for done, (batch, is_last) in enumerate(_with_last(batches)):
            for line, text in batch.notes.items():
                say(f"{self._source}:{line}: passed over as a note: {text[:100]}")
            fillers.add(batch)
            for field in self._fields:
                field.writer = batch.writer
            typed = self._convert(batch)
            totals = totals or self._totals_from(batch, done)
            if totals and batch.lines and (found := totals.among(batch, typed, is_last=is_last)):
                batch = self._without(found, batch)
                typed = self._convert(batch)
            yield batch, typed
        fillers.tell()
        if totals and (heading := totals.heading_line()):
            message = "this row may be a total, since it holds the sum of all rows below it."
            raise UndecidedError(
                "totals", message, hint=f"Set {_TOTAL_KEYS}.", place=f"{self._source}:{heading}"
            )

    def _totals_from(self, batch: Batch, done: int) -> Totals | None:
        """None until a batch has a label or a gap, as most files never do. Then it reads up to there."""
        skips = self._totals == "skip"
        has_numbers = any(field.kind in ("integer", "decimal") for field in self._fields)
        if len(batch.table) < 2 or self._totals == "load" or not (has_numbers or skips):
            return None
        if not batch.total_labels and all(map(is_full, batch.table)):
            return None
        placed = zip(batch.places, self._fields, strict=True)
        kinds = {place: field.kind for place, field in placed if place is not None}
        totals = Totals(kinds, len(batch.table), skips=skips)
        for earlier in islice(self._reopen(), done) if self._reopen else ():
            totals.among(earlier, self._convert(earlier), is_last=False)
        return totals

    def _convert(self, batch: Batch) -> list[TypedColumn]:
        try:
            return [field.convert(cells) for field, cells in zip(self._fields, batch.columns, strict=True)]
        except MixedZonesError as error:
            raise UndecidedError(
                "timezone",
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
            either = " or ".join(repr(f"{each:%d %B %Y}".lstrip("0")) for each in error.readings)
            choices = "`date_format: DD/MM/YYYY` or `date_format: MM/DD/YYYY`"
            choices = choices.replace("/", "-") if "-" in error.text[:3] else choices
        else:
            either = " or ".join(repr(re.sub(r"\.0+$", "", str(each))) for each in error.readings)
            choices = '`decimal: "."` or `decimal: ","`'
        others = "are written both ways" if error.field.conventions else "do not tell"
        return StepError(
            f"{error.field.name} {error.text!r} could be {either}, and the other values {others}.",
            hint=f"Set {choices}.",
            place=f"{self._source}:{line}",
        )

    def _without(self, found: Mapping[int, Verdict], batch: Batch) -> Batch:
        labels, doubts = batch.total_labels or {}, []
        for at, verdict in found.items():
            if verdict == "total":
                shown = labels[at].text if at in labels else batch.data(at)[:100]
                say(f"{self._source}:{batch.lines[at]}: passed over as a total: {shown}")
            else:
                reason = f"it may be a total; set {_TOTAL_KEYS}"
                doubts.append(Malformed(batch.lines[at], reason, batch.data(at), key="totals"))
        kept = [at for at in range(len(batch.lines)) if at not in found]
        return batch.only(kept)._replace(malformed=[*batch.malformed, *doubts])


def _with_last(batches: Iterable[Batch]) -> Iterator[tuple[Batch, bool]]:
    """Each, and whether it has the table's last row. Only a source that may have totals is read ahead."""
    held: list[Batch] = []  # one with rows, and those with none that follow it
    for batch in batches:
        if batch.lines or len(held) > _HELD_BATCHES:
            yield from ((each, False) for each in held)
            held = []
        held.append(batch)
        if not batch.table:
            yield held.pop(), False
    yield from ((each, True) for each in held)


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


def _verbatim(columns: Columns, text: str, layout: RowLayout) -> Columns:
    positions = [at for at in layout.positions if at is not None]
    if len(positions) < len(columns):
        return columns
    found = Verbatim(columns)
    found.text, found.separator, found.positions = text, layout.separator, positions
    found.width = text.count(layout.separator, 0, text.index("\n")) + 1
    return found
