"""From a reader's cells to typed rows. What does not fit is rejected; what is ambiguous fails the load."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import compress

from pcli.errors import StepError
from pcli.model.values import plural
from pcli.warehouse.booking import Booking
from pcli.warehouse.database import Columns
from pcli.warehouse.error_stack import Rejected
from pcli.warehouse.fields import AmbiguousError, Field, MixedZonesError, Typed, share_decimal_mark
from pcli.warehouse.progress import say
from pcli.warehouse.readers.batch import Batch, Malformed
from pcli.warehouse.totals import judge_totals

Reopen = Callable[[], Iterator[Batch]]
_UNCLEAR_TOTAL = "its numbers do not tell if it is a total or data; set `totals: skip` or `totals: load`"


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
        self._is_total: dict[int, bool] | None = None  # by line, once a row has said Total

    def typed(self, batches: Iterator[Batch], booking: Booking) -> Iterator[Columns]:
        for batch in batches:
            if batch.total_labels and self._totals != "load":
                batch = self._without_totals(batch)
            typed = self._convert(batch)
            problems: dict[int, list[str]] = {}
            for column in typed:
                for position, problem in column.problems.items():
                    problems.setdefault(position, []).append(problem)
            booking.read += len(batch.lines) + len(batch.malformed)
            booking.activity = f"{plural(booking.read, 'row')} read from {self._source}"
            bad = [(batch.lines[at], "; ".join(reasons), batch.data(at)) for at, reasons in problems.items()]
            booking.reject(Rejected(self._source, *row) for row in sorted([*bad, *batch.malformed]))
            columns = [column.values for column in typed]
            if problems:
                is_good = [position not in problems for position in range(len(batch.lines))]
                columns = [list(compress(values, is_good)) for values in columns]
            if columns[0]:
                booking.written += len(columns[0])
                yield columns

    def _convert(self, batch: Batch) -> list[Typed]:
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

    def _without_totals(self, batch: Batch) -> Batch:
        if self._totals == "skip":
            self._is_total = {batch.lines[position]: True for position in batch.total_labels}
        elif self._is_total is None and self._reopen:
            self._is_total = judge_totals(
                self._fields, ((each, self._convert(each)) for each in self._reopen())
            )
        is_total, unclear = self._is_total or {}, []
        for position, label in batch.total_labels.items():
            if is_total.get(line := batch.lines[position]):
                say(f"{self._source}:{line}: passed over as a total: {label.strip()}")
            elif line in is_total:
                unclear.append(Malformed(line, _UNCLEAR_TOTAL, batch.data(position)))
        kept = [position for position, line in enumerate(batch.lines) if line not in is_total]
        return Batch(
            [[cells[position] for position in kept] for cells in batch.columns],
            [batch.lines[position] for position in kept],
            lambda position: batch.data(kept[position]),
            [*batch.malformed, *unclear],
        )
