"""CSV and TSV."""

from __future__ import annotations

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import IO, NamedTuple

from pcli.errors import StepError
from pcli.warehouse.cells import Cells
from pcli.warehouse.formats.batch import (
    HEADER_ROWS,
    Batch,
    Header,
    RowLayout,
    UndecidedError,
    likely_header,
    match_header,
    table_likeness,
    wrong_width,
)
from pcli.warehouse.formats.lines import Lines, lines_of
from pcli.warehouse.formats.notes import Body, RawRow
from pcli.warehouse.specs import Fields, Load

FIELD_CHARACTERS = 10_000_000
_SEPARATORS = ",;\t|"
_RARE_SEPARATORS = "~^:!#$%&*+/<=>?@\\`"  # an export may have been given one
_NO_SEPARATOR = "\x1f"
_TOP_CHARACTERS = 2_000_000  # the header is looked for no further
_SAMPLE_ROWS = 50
_GLANCE_CHARACTERS = 2000
_EXCEL_TEXT = re.compile(r'="([^"]*)"')  # how exports keep a spreadsheet from dropping leading zeros
_EXCEL_TEXT_AHEAD = re.compile(r'="(?![,;\t|\n])')  # not a quoted field that ends in =
_SPLIT_VALUE = re.compile(r"\d,\d{3}\b|, ")  # as in 1,200 or Smith, John


class _Top(NamedTuple):
    separator: str
    header: Header
    lines_before: int  # the first data row


def _top_lines(file: Lines, name: str) -> list[str]:
    csv.field_size_limit(FIELD_CHARACTERS)
    top = file.chunk()
    while (
        len(top) < HEADER_ROWS + _SAMPLE_ROWS
        and sum(map(len, top)) < _TOP_CHARACTERS
        and (more := file.chunk())
    ):
        top += more
    if "\0" in "".join(top[:2]).strip("\0\n")[:4]:
        raise StepError(f"{name} is not UTF-8 text.", hint="Set `encoding`; this looks like utf-16.")
    return top


def delimited_columns(file: IO[str], name: str, spec: Load) -> list[str | None]:
    """The cells of the row that looks like the header, under the separator that splits most rows alike."""
    top = _top_lines(Lines(file, name), name)[:HEADER_ROWS]
    tables = ([row for _, row in _rows(top, separator)] for separator in reversed(_SEPARATORS))
    rows = max(tables, key=table_likeness)
    return likely_header(rows if table_likeness(rows)[0] else [row for _, row in _rows(top, _NO_SEPARATOR)])


def read_delimited(opened: IO[str], name: str, spec: Load) -> Iterator[Batch]:
    file = Lines(opened, name)
    top = _top_lines(file, name)
    fields = spec.fields
    bare = ["\n" if spec.comment and line.startswith(spec.comment) else line for line in top]
    layout = _find_layout(bare, fields) if spec.header else _layout_by_position(bare, list(fields))
    if not layout.header.is_whole:  # the header itself may begin like a comment
        layout = _find_layout(top, fields, _RARE_SEPARATORS)
    table = _Table(name, layout, bare, spec)
    text = "".join(top[layout.lines_before :]) or file.text()
    while text:
        yield table.batch(text, iter(file.line, ""))._replace(layout=table.layout)
        text = file.text()
    yield from (batch._replace(layout=table.layout) for batch in table.body.end())


def _rows(lines: list[str], separator: str) -> Iterator[tuple[int, list[str]]]:
    """As far as they can be read, each with the number of its last line."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    with suppress(csv.Error):
        for row in reader:
            yield reader.line_num, row


def _find_layout(top: list[str], fields: Fields, further_separators: str = "") -> _Top:
    """The first row that names every field or, for the message, the one that names the most."""
    candidates = [_Top(",", match_header([], fields), 0)]
    for separator in _SEPARATORS + further_separators:
        for line, row in _rows(top[:HEADER_ROWS], separator):
            candidates.append(_Top(separator, header := match_header(row, fields), line))
            if header.is_whole:
                break
    return max(candidates, key=lambda each: (each.header.found, -each.lines_before, len(each.header.names)))


def _layout_by_position(top: list[str], fields: list[str]) -> _Top:
    """The separator gives the most rows enough cells. In a tie the comma loses, as values often have one."""
    separator = max(
        reversed(_SEPARATORS),
        key=lambda each: sum(len(row) >= len(fields) for _, row in _rows(top[:HEADER_ROWS], each)),
    )
    has_header = any(match_header(row, fields).is_whole for _, row in _rows(top[:1], separator))
    return _Top(separator, match_header(fields, fields), int(has_header))


class _Table:
    """The rows below a header."""

    def __init__(self, name: str, layout: _Top, top: list[str], spec: Load) -> None:
        self._name, self._spec, self._quotes = name, spec, spec.quotes
        # A file of one column has no separator, so a comma in it belongs to the value.
        self._separator = layout.separator if len(layout.header.names) > 1 else _NO_SEPARATOR
        header = [cell.strip() for cell in layout.header.names]
        places = layout.header.places_in(name)
        self.body = Body(header, places, spec.notes)
        self._lines_read = layout.lines_before
        self._named = max(at for at, cell in enumerate(header, 1) if cell)
        self._full_width = len(header)
        sample = self._sample(top[layout.lines_before :][:_SAMPLE_ROWS])
        self._width = self._usual_width(sample)
        unnamed = [row[self._named :] for row in sample]
        self._has_full_unnamed = len(sample) > 2 and all("".join(cells).strip() for cells in unnamed)
        self._may_lack_unnamed = not all(unnamed)
        widths = list(range(self._named, max(self._width, self._full_width) + 1))
        self.layout = RowLayout(self._separator, spec.quotes != "text", places, widths)
        bare = f"[^{re.escape(self._separator)}\\n]*+"
        field = f'(?: *+"(?:[^"]++|"")*+" *+|(?! *+"){bare})'
        self._well_quoted = re.compile(f"{field}(?:{re.escape(self._separator)}{field})*+\\n?")

    def batch(self, text: str, rest: Iterator[str]) -> Batch:
        """`rest` is read only to finish a row that goes on past these lines."""
        columns = self._columns_at_once(text)
        if columns and not self._has_full_unnamed and any(map(any, columns[self._named :])):
            columns = None
        if columns and (batch := self.body.whole(columns, self._lines_read + 1, text)):
            self._lines_read += len(batch.lines)
            return batch._replace(text=text) if isinstance(columns[0], Cells) else batch
        return self.body.sift(self._records(lines_of(text), rest))

    def _sample(self, lines: list[str]) -> list[list[str]]:
        with suppress(csv.Error):
            return [row for row in self._reader(iter(lines)) if len(row) >= self._named and any(row)]
        return []

    def _usual_width(self, sample: list[list[str]]) -> int:
        """The header's, unless only it or only the rows end in a separator."""
        if sample and not any("".join(row[self._named :]).strip() for row in sample):
            width, count = max(Counter(map(len, sample)).items(), key=lambda each: (each[1], -each[0]))
            # One row proves nothing: its extra separator may be a comma in a name.
            if width == self._named or count > 1:
                return width
        return self._full_width

    def _width_problem(self, cells: Sequence[str], text: str) -> str | None:
        unnamed = "".join(cells[self._named :]).strip()
        if len(cells) == self._width:
            if unnamed and not self._has_full_unnamed and self._may_have_spilled(cells, text):
                return f"it has {unnamed[:40]!r} past the last named column; a value may lack its quotes"
            return None
        # The separator at the end of a line may come and go. Without it, an empty last cell is a missing one.
        if len(cells) == self._named:
            fits = bool(cells[-1].strip()) or text.rstrip().endswith('""')
        else:
            fits = self._named < len(cells) <= max(self._width, self._full_width) and not unnamed
        return None if fits else wrong_width(len(cells), self._width, self._spec)

    def _may_have_spilled(self, cells: Sequence[str], text: str) -> bool:
        """Whether a value in an unnamed last column may have been pushed there. Remarks stand there too."""
        return (
            self._width > self._full_width
            or self._may_lack_unnamed
            or cells[self._named][:1].isdigit()
            or bool(_SPLIT_VALUE.search(re.sub('"[^"]*"', "", text)) and self._separator == ",")
        )

    def _reader(self, lines: Iterator[str], *, strict: bool = False) -> Iterator[list[str]]:
        quote = None if self._quotes == "text" else '"'
        return csv.reader(
            lines, delimiter=self._separator, quotechar=quote, skipinitialspace=True, strict=strict
        )

    def _columns_at_once(self, text: str) -> Sequence[Sequence[str]] | None:
        """None unless each line is one ordinary row."""
        if "=" in text and _EXCEL_TEXT_AHEAD.search(text):
            return None
        if self._spec.comment and f"\n{self._spec.comment}" in f"\n{text}":
            return None
        # Spaces for the parser to drop mostly show at the start. The columns tell of the others more
        # cheaply than the whole text does.
        if '"' not in text and not self._has_indent(text[:_GLANCE_CHARACTERS]):
            columns = self._split(text)
            if not (any(map(Cells.has_indent, columns)) if columns else self._has_indent(text)):
                return columns
        return self._parsed(lines_of(text))

    def _has_indent(self, text: str) -> bool:
        return text[0] == " " or "\n " in text or f"{self._separator} " in text

    def _parsed(self, lines: list[str]) -> list[Sequence[str]] | None:
        try:
            rows = list(self._reader(iter(lines), strict=True))
            columns: list[Sequence[str]] = list(zip(*rows, strict=True))
        except (csv.Error, ValueError):
            return None
        return columns if len(rows) == len(lines) and len(columns) == self._width else None

    def _split(self, text: str) -> list[Cells] | None:
        """With no quotes, one split is twice as fast as the parser. Each line end becomes a cell."""
        spread = text.replace("\n", f"{self._separator}\n{self._separator}")
        rows = (len(spread) - len(text)) // 2 + (not text.endswith("\n"))
        cells = spread.split(self._separator)
        stride = self._width + 1
        if len(cells) != rows * stride + 1 or cells[self._width :: stride].count("\n") != rows:
            return None
        return [Cells(cells[position:-1:stride]) for position in range(self._width)]

    def _records(self, lines: list[str], rest: Iterator[str]) -> Iterator[RawRow]:
        taken: list[str] = []

        def feed() -> Iterator[str]:
            for line in chain(lines, rest):
                if not taken and self._spec.comment and line.startswith(self._spec.comment):
                    taken.append("")
                    yield "\n"
                else:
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
            if text:
                yield self._record(line, cells, text.rstrip("\n"))

    def _record(self, line: int, cells: list[str] | None, text: str) -> RawRow:
        if cells is None:
            reason = 'a quoted field has text after its closing quote; write a quote inside one as ""'
            return RawRow(line, text.split(self._separator), text, reason)
        cells = list(map(unwrapped, cells)) if '="' in text else cells
        return RawRow(line, cells, text, self._width_problem(cells, text))

    def _refuse_swallowed_rows(self, line: int, lines: list[str]) -> None:
        filled = [re.sub('"[^"]*"', "", text) for text in lines if text.strip(' "\n')]
        if filled[1:] and all(text.count(self._separator) == self._width - 1 for text in filled):
            raise UndecidedError(
                "quotes",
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


def unwrapped(cell: str) -> str:
    return found[1] if (found := _EXCEL_TEXT.fullmatch(cell)) else cell
