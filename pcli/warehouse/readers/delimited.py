"""CSV and TSV."""

from __future__ import annotations

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import IO, NamedTuple

from pcli.errors import StepError
from pcli.model.values import plural
from pcli.warehouse.readers.batch import (
    HEADER_ROWS,
    Batch,
    Header,
    Malformed,
    match_header,
    may_have_totals,
    total_labels,
)

FIELD_CHARACTERS = 10_000_000
_SEPARATORS = ",;\t|"
_NO_SEPARATOR = "\x1f"
_BATCH_CHARACTERS = 100_000  # small enough to stay in the processor's cache
_SAMPLE_ROWS = 50
_EXCEL_TEXT = re.compile(r'="([^"]*)"')  # how exports keep a spreadsheet from dropping leading zeros
_EXCEL_TEXT_AHEAD = re.compile(r'="(?![,;\t|\n])')  # not a quoted field that ends in =


class _Layout(NamedTuple):
    separator: str
    header: Header
    lines_before: int  # the first data row


class _Record(NamedTuple):
    line: int
    cells: list[str] | None  # None if its quotes make no sense
    text: str


def read_delimited(file: IO[str], name: str, fields: Sequence[str], quotes: str | None) -> Iterator[Batch]:
    csv.field_size_limit(FIELD_CHARACTERS)
    top = list(islice(file, HEADER_ROWS + _SAMPLE_ROWS))
    if "\0" in "".join(top[:2]).strip("\0\n")[:4]:
        raise StepError(f"{name} is not UTF-8 text.", hint="Set `encoding`; this looks like utf-16.")
    layout = _find_layout(top, fields)
    lines = top[layout.lines_before :] or file.readlines(_BATCH_CHARACTERS)
    table = _Table(name, layout, lines, quotes)
    while lines:
        yield table.batch(lines, file)
        lines = file.readlines(_BATCH_CHARACTERS)


def _find_layout(top: list[str], fields: Sequence[str]) -> _Layout:
    """The first row that names every field or, for the message, the one that names the most."""
    candidates = [_Layout(",", match_header([], fields), 0)]
    for separator in _SEPARATORS:
        reader = csv.reader(top[:HEADER_ROWS], delimiter=separator, skipinitialspace=True)
        with suppress(csv.Error):
            for row in reader:
                candidates.append(_Layout(separator, header := match_header(row, fields), reader.line_num))
                if header.is_whole:
                    break
    return max(candidates, key=lambda each: (each.header.found, -each.lines_before, len(each.header.names)))


class _Table:
    """The rows below a header."""

    def __init__(self, name: str, layout: _Layout, sample: list[str], quotes: str | None) -> None:
        self._name, self._quotes = name, quotes
        # A file of one column has no separator, so a comma in it belongs to the value.
        self._separator = layout.separator if len(layout.header.names) > 1 else _NO_SEPARATOR
        self._header = [cell.strip() for cell in layout.header.names]
        self._positions = layout.header.positions(name)
        self._lines_read = layout.lines_before
        self._width = self._usual_width(sample)
        bare = f"[^{self._separator}\\n]*+"
        field = f'(?: *+"(?:[^"]++|"")*+" *+|(?! *+"){bare})'
        self._well_quoted = re.compile(f"{field}(?:[{self._separator}]{field})*+\\n?")

    def batch(self, lines: list[str], rest: Iterator[str]) -> Batch:
        """`rest` is read only to finish a row that goes on past these lines."""
        columns = self._columns_at_once(lines)
        if columns is None:
            return self._row_by_row(lines, rest)
        first, self._lines_read = self._lines_read + 1, self._lines_read + len(lines)
        return Batch(
            [columns[position] for position in self._positions],
            range(first, first + len(lines)),
            lambda position: lines[position].rstrip("\n"),
            total_labels=total_labels(zip(*columns, strict=True)) if may_have_totals(columns) else {},
        )

    def _usual_width(self, sample: list[str]) -> int:
        """The header's, unless only it or only the rows end in a separator."""
        named = len(self._header)
        while not self._header[named - 1]:
            named -= 1
        with suppress(csv.Error):
            rows = [row for row in self._reader(iter(sample[:_SAMPLE_ROWS])) if "".join(row).strip()]
            widths = {len(row) for row in rows}
            is_padding = not any("".join(row[named:]).strip() for row in rows)
            # One row proves nothing: its extra separator may be a comma in a name.
            if (
                len(widths) == 1
                and is_padding
                and (min(widths) == named or (min(widths) > named and rows[1:]))
            ):
                return min(widths)
        return len(self._header)

    def _reader(self, lines: Iterator[str], *, strict: bool = False) -> Iterator[list[str]]:
        quote = None if self._quotes == "text" else '"'
        return csv.reader(
            lines, delimiter=self._separator, quotechar=quote, skipinitialspace=True, strict=strict
        )

    def _columns_at_once(self, lines: list[str]) -> list[Sequence[str]] | None:
        """None unless each line is one ordinary row."""
        text = "".join(lines)
        if "=" in text and _EXCEL_TEXT_AHEAD.search(text):
            return None
        needs_parser = '"' in text or f"{self._separator} " in text
        columns = self._parsed(lines) if needs_parser else self._split(text, len(lines))
        if columns is None:
            return None
        first = self._positions[0]
        marks = {"", self._header[first], f"\ufeff{self._header[first]}"}
        if not marks.isdisjoint(map(str.strip, columns[first])):
            suspects = (row for row in zip(*columns, strict=True) if row[first].strip() in marks)
            return None if any(map(self._is_filler, suspects)) else columns
        return columns

    def _parsed(self, lines: list[str]) -> list[Sequence[str]] | None:
        try:
            rows = list(self._reader(iter(lines), strict=True))
            columns: list[Sequence[str]] = list(zip(*rows, strict=True))
        except (csv.Error, ValueError):
            return None
        return columns if len(rows) == len(lines) and len(columns) == self._width else None

    def _split(self, text: str, rows: int) -> list[Sequence[str]] | None:
        """With no quotes, one split is twice as fast as the parser. Each line end becomes a cell."""
        cells = text.replace("\n", f"{self._separator}\n{self._separator}").split(self._separator)
        stride = self._width + 1
        if len(cells) != rows * stride + 1 or cells[self._width :: stride].count("\n") != rows:
            return None
        return [cells[position:-1:stride] for position in range(self._width)]

    def _is_filler(self, cells: Sequence[str]) -> bool:
        """An empty row, or the header again, as in files that were joined or paged."""
        if not "".join(cells).strip(" \t\xa0\x1a\0\n"):
            return True
        return len(self._header) > 1 and [cell.strip(" \ufeff") for cell in cells] == self._header

    def _row_by_row(self, lines: list[str], rest: Iterator[str]) -> Batch:
        rows: list[list[str]] = []
        kept: list[_Record] = []
        malformed = []
        for record in self._records(lines, rest):
            if record.cells is None:
                reason = 'a quoted field has text after its closing quote; write a quote inside one as ""'
                malformed.append(Malformed(record.line, reason, record.text))
            elif self._is_filler(record.cells):
                continue
            elif len(record.cells) != self._width:
                reason = f"it has {plural(len(record.cells), 'field')}, but the header has {self._width}"
                malformed.append(Malformed(record.line, reason, record.text))
            else:
                rows.append(list(map(_unwrapped, record.cells)) if '="' in record.text else record.cells)
                kept.append(record)
        return Batch(
            [[row[position] for row in rows] for position in self._positions],
            [record.line for record in kept],
            lambda position: kept[position].text,
            malformed,
            total_labels(rows) if may_have_totals(zip(*rows, strict=True)) else {},
        )

    def _records(self, lines: list[str], rest: Iterator[str]) -> Iterator[_Record]:
        taken: list[str] = []

        def feed() -> Iterator[str]:
            for line in chain(lines, rest):
                taken.append(line)
                yield line
            raise csv.Error  # a row asks for more than the file has

        # Not strict, which would refuse a space after a closing quote. The pattern checks the quotes.
        reader = self._reader(feed())
        last = self._lines_read + len(lines)
        while self._lines_read < last:
            line = self._lines_read + 1
            try:
                cells: list[str] | None = next(reader)
            except csv.Error:
                raise self._unclosed(line, taken[0]) from None
            text = "".join(taken)
            if '"' in text and self._quotes != "text" and not self._well_quoted.fullmatch(text):
                if len(taken) > 1:
                    raise self._unclosed(line, taken[0])
                # Tab-separated files often know no quoting.
                cells = text.rstrip("\n").split("\t") if self._separator == "\t" else None
            if len(taken) > 1 and not self._quotes:
                self._refuse_swallowed_rows(line, taken)
            self._lines_read += len(taken)
            taken.clear()
            yield _Record(line, cells, text.rstrip("\n"))

    def _refuse_swallowed_rows(self, line: int, lines: list[str]) -> None:
        filled = [re.sub('"[^"]*"', "", text) for text in lines if text.strip(' "\n')]
        if filled[1:] and all(text.count(self._separator) == self._width - 1 for text in filled):
            raise StepError(
                f"a quoted field runs from line {line} to line {line + len(lines) - 1}, "
                "but each of those lines looks like a whole row.",
                hint="Set `quotes: text` if they are rows, or `quotes: enclose` if they are one field.",
                place=f"{self._name}:{line}",
            )

    def _unclosed(self, line: int, text: str) -> StepError:
        place = f"{self._name}:{line}"
        if '"' not in text:
            return StepError(f"a field has more than {FIELD_CHARACTERS:,} characters.", place=place)
        hint = 'Close it, write a quote inside a quoted field as "", or set `quotes: text`.'
        return StepError(f"a quote that opens in line {line} never closes.", hint=hint, place=place)


def _unwrapped(cell: str) -> str:
    return found[1] if (found := _EXCEL_TEXT.fullmatch(cell)) else cell
