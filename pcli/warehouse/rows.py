"""From a reader's cells to typed rows. What does not fit is rejected; what is ambiguous fails the load."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from itertools import compress

from pcli.errors import StepError
from pcli.model.values import plural
from pcli.warehouse.booking import Booking
from pcli.warehouse.database import Columns
from pcli.warehouse.error_stack import Rejected
from pcli.warehouse.fields import AmbiguousError, Field, Typed
from pcli.warehouse.progress import say
from pcli.warehouse.readers.batch import Batch

Reopen = Callable[[], Iterator[Batch]]


class Rows:
    """The rows of one file or query. `reopen` reads it once more, where that can be done."""

    def __init__(self, source: str, fields: Sequence[Field], reopen: Reopen | None) -> None:
        self._source, self._fields, self._reopen = source, fields, reopen
        self._is_surveyed = False

    def typed(self, batches: Iterator[Batch], booking: Booking) -> Iterator[Columns]:
        for batch, is_last in _with_last(batches):
            if is_last and batch.last_says_total and self._ends_in_total(batch):
                say(f"{self._source}:{batch.lines[-1]}: passed over, as it is the total of the rows above")
                batch = batch._replace(
                    columns=[cells[:-1] for cells in batch.columns], lines=batch.lines[:-1]
                )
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
        except AmbiguousError as error:
            if self._is_surveyed or not self._reopen:
                raise self._explain(error, batch) from None
        self._survey(self._reopen())
        return self._convert(batch)

    def _survey(self, batches: Iterator[Batch]) -> None:
        """Lets all values of a column decide, so the result does not depend on the order of the rows."""
        self._is_surveyed = True
        for batch in batches:
            for field, cells in zip(self._fields, batch.columns, strict=True):
                field.survey(cells)

    def _explain(self, error: AmbiguousError, batch: Batch) -> StepError:
        cells = batch.columns[self._fields.index(error.field)]
        line = next(line for line, cell in zip(batch.lines, cells, strict=True) if error.text in str(cell))
        if error.field.kind in ("date", "timestamp"):
            either = " or ".join(f"{each:%d %B %Y}".lstrip("0") for each in error.readings)
            choices = "`date_format: DD/MM/YYYY` or `date_format: MM/DD/YYYY`"
            choices = choices.replace("/", "-") if "-" in error.text[:3] else choices
        else:
            either = " or ".join(map(str, error.readings))
            choices = '`decimal: "."` or `decimal: ","`'
        others = "are written both ways" if error.field.conventions else "do not tell"
        return StepError(
            f"{error.field.name} {error.text} could be {either}, and the column's other values {others}.",
            hint=f"Set {choices}.",
            place=f"{self._source}:{line}",
        )

    def _ends_in_total(self, last: Batch) -> bool:
        """A customer may be called Total, so each number in the row must also be the sum of its column."""
        numbers = [at for at, field in enumerate(self._fields) if field.kind in ("integer", "decimal")]
        if not numbers or not self._reopen:
            return False
        sums = dict.fromkeys(numbers, Decimal(0))
        for batch in self._reopen():
            typed = self._convert(batch)
            for at in numbers:
                sums[at] += sum(map(Decimal, filter(None, typed[at].values)))
        final = self._convert(last)
        stated = {at: Decimal(value) for at in numbers if (value := final[at].values[-1])}
        is_sum = [sums[at] == 2 * value for at, value in stated.items()]  # the sums include the row itself
        return any(stated.values()) and all(is_sum)


def _with_last(batches: Iterator[Batch]) -> Iterator[tuple[Batch, bool]]:
    """Each batch, and whether only empty ones follow."""
    held = None
    for batch in batches:
        if batch.lines or batch.malformed:
            if held:
                yield held, False
            held = batch
    if held:
        yield held, True
