"""Printing: results to standard output, all else to standard error, and users' text always as text.

Tables are laid out here, since rich's own lays out every cell several times, which takes seconds for a day's
runs.
"""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.segment import Segment
from rich.text import Text

from pcli.core.run import STATUS_LOOKS
from pcli.core.text import harmless, harmless_output, json_of

_GAP = 2  # columns between cells
_NARROWEST = 12  # columns that a folding cell keeps
_ROOM_OF_A_CAUSE = 60  # columns; spare ones go until a text has so many, or is whole
_CAUSE_LINES = 4  # that a cause may take below its row
_INDENT = 5  # of a cause below its row


class Columns:
    """`console.table` tells what the arguments mean."""

    def __init__(
        self,
        headers: Sequence[str],
        rows: list[list[Text]],
        right: Sequence[str],
        fold: Sequence[str],
        spare: Sequence[str] = (),
        cause: bool = False,
        cause_lines: int = _CAUSE_LINES,
    ) -> None:
        self._cause_lines = cause_lines
        self._headers, self._right, self._fold, self._spare = headers, right, fold, spare
        self._used = [index for index in range(len(headers)) if not rows or any(row[index] for row in rows)]
        self._has_cause = cause and len(headers) - 1 in self._used
        self._rows = ([[Text(header, "bold") for header in headers]] if any(headers) else []) + rows

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        widths = self._widths(options.max_width)
        right = [self._headers[index] in self._right for index in widths]
        room = list(widths.values())
        moved = [self._has_cause and room[-1] < row[-1].cell_len for row in self._rows]
        if self._has_cause:  # no header over an empty column
            moved[0] |= all(
                is_below or not row[-1] for row, is_below in zip(self._rows[1:], moved[1:], strict=True)
            )
        for row, is_below in zip(self._rows, moved, strict=True):
            cells = [row[index] for index in widths]
            if is_below:
                cells[-1] = Text()
            yield from self._row(console, cells, room, right)
            if is_below and row is not self._rows[0]:
                below = [_INDENT - _GAP, max(options.max_width - _INDENT, _NARROWEST)]
                yield from self._row(console, [Text(), row[-1]], below, [False, False], self._cause_lines)

    def _row(
        self, console: Console, row: list[Text], widths: list[int], right: list[bool], most: int = 1
    ) -> Iterator[Segment]:
        """`most` is how many lines a cell of `one_line` may take."""
        cells = [self._lines(console, cell, width, most) for cell, width in zip(row, widths, strict=True)]
        for line in range(max(map(len, cells))):
            yield from self._line(
                console, [cell[line] if line < len(cell) else None for cell in cells], widths, right
            )

    def _widths(self, available: int) -> dict[int, int]:
        """Of the columns that are shown, by their index."""
        if not self._rows:
            return {}
        widths = {index: max(_width(row[index]) for row in self._rows) for index in self._used}
        last = self._used[-1]

        def excess() -> int:
            return sum(widths.values()) + _GAP * (len(widths) - 1) - available

        for header in self._spare:
            if excess() > max(0, widths[last] - _ROOM_OF_A_CAUSE):
                widths.pop(self._headers.index(header), None)
        if self._has_cause:
            widths[last] = max(0, widths[last] - max(0, excess()))
        folding = [index for index in widths if self._headers[index] in self._fold]
        # The folding columns give way first, the widest of them most; then any, so that nothing is lost.
        for columns in (folding, list(widths)):
            while (over := excess() - (0 if widths[last] else _GAP)) > 0 and columns:
                widest = max(columns, key=widths.__getitem__)
                if widths[widest] <= _NARROWEST:
                    break
                widths[widest] -= min(max(1, over // len(columns)), widths[widest] - _NARROWEST)
        return widths

    @staticmethod
    def _lines(console: Console, cell: Text, width: int, most: int) -> Sequence[Text]:
        if cell.cell_len <= width and "\n" not in cell.plain:
            return [cell]
        lines = list(cell.wrap(console, width - 2 if cell.no_wrap else width, overflow="fold", no_wrap=False))
        for line in lines:
            line.rstrip()
        # Cut between words: "exit code 12…" would mislead.
        return [*lines[: most - 1], lines[most - 1] + " …"] if cell.no_wrap and lines[most:] else lines

    @staticmethod
    def _line(
        console: Console, cells: list[Text | None], widths: list[int], aligned_right: list[bool]
    ) -> Iterator[Segment]:
        owed = 0  # spaces are written only before more text, so no line ends in them
        for cell, width, right in zip(cells, widths, aligned_right, strict=True):
            if cell:
                spare = width - cell.cell_len
                yield Segment(" " * (owed + spare if right else owed))
                if cell.spans:
                    yield from cell.render(console)
                else:
                    yield Segment(cell.plain, console.get_style(cell.style) if cell.style else None)
                owed = _GAP if right else spare + _GAP
            else:
                owed += width + _GAP
        yield Segment.line()


def _width(cell: Text) -> int:
    return max(map(cell_len, cell.plain.split("\n")))


_PIPED_WIDTH = 100_000  # columns; a pipe has no edge, so nothing is cut or folded
_WORDS = re.compile(r"\s*(?:`[^`]*`|\S)+|\s+")


@cache
def out() -> Console:
    return _console(stderr=False)


@cache
def err() -> Console:
    return _console(stderr=True)


def _console(stderr: bool) -> Console:
    piped = not (sys.stderr if stderr else sys.stdout).isatty()
    width = _PIPED_WIDTH if piped else None
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(text: str, style: str = "") -> Text:
    """Use for every text that a user or a step wrote."""
    return Text(harmless(text), style=style)


def one_line(remark: str | Text) -> Text:
    """A table's cell that a narrow terminal cuts short; its full text is a command away."""
    text = plain(remark) if isinstance(remark, str) else remark
    text.plain, text.no_wrap = text.plain.replace("\n", " "), True
    return text


class Prose(Text):
    """Sentences, which are folded between words. A path or a `command` stays whole, so it can be copied."""

    def __init__(self, text: str = "", style: str = "", indent: str = "  ") -> None:
        super().__init__(harmless(text), style=style)
        self._indent = indent  # of the lines after the first

    def folded(self, width: int) -> Text:
        lines = []
        for paragraph in self.plain.split("\n"):
            if cell_len(paragraph) <= width:
                lines.append(paragraph)
                continue
            line = ""
            for word in _WORDS.findall(paragraph):
                if line and cell_len(line + word) > width:
                    lines.append(line)
                    line, word = self._indent, word.lstrip()
                line += word
            lines.append(line)
        return Text("\n".join(lines), style=self.style)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterable[Segment]:
        return self.folded(options.max_width).__rich_console__(console, options)


def output_line(line: str, style: str = "") -> Text:
    """A line that a step printed."""
    return Text(harmless_output(line).expandtabs(), style=style)


def status_text(status: str) -> Text:
    symbol, style = STATUS_LOOKS[status]
    return Text(f"{symbol} {status}", style=style)


class Screen:
    """Parts, one below the other."""

    def __init__(self, parts: Iterable[RenderableType]) -> None:
        self.parts = list(parts)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterable[RenderableType]:
        return self.parts


def show(*results: RenderableType) -> None:
    """A result. Text is left for the terminal to fold, so a command in it can be copied."""
    for result in results:
        for part in result.parts if isinstance(result, Screen) else [result]:
            _print(out(), plain(part) if isinstance(part, str) else part)


def say(text: str | Text, style: str = "") -> None:
    """A remark, hint or warning. A string is prose, and is folded between words."""
    _print(err(), Prose(text, style, indent="") if isinstance(text, str) else text)


def _print(console: Console, part: RenderableType) -> None:
    part = part.folded(console.width) if isinstance(part, Prose) else part
    console.print(part, soft_wrap=isinstance(part, Text))


def show_json(record: object) -> None:
    sys.stdout.write(json.dumps(json_of(record), indent=2 if sys.stdout.isatty() else None) + "\n")


def table(
    headers: Sequence[str],
    rows: Iterable[Sequence[str | Text]],
    *,
    right: Sequence[str] = (),
    fold: Sequence[str] = (),
    spare: Sequence[str] = (),
    cause: bool = False,
    cause_lines: int = _CAUSE_LINES,
) -> RenderableType:
    """Columns in `right` align right. Those in `fold` give way on a narrow screen; the others stay whole.

    Those in `spare` are left out, in that order, before the last column is cut short. With `cause`, a text of
    the last column that has too little room gets up to `cause_lines` of its own, below its row.
    """

    cells = [[plain(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
    return Columns(headers, cells, right, fold, spare, cause, cause_lines)


def short_time(moment: float | None, zone: str, now: float, name_zone: bool = True) -> str:
    """The time alone if it is today's; with its zone if that is not the machine's."""
    if moment is None:
        return ""
    then, today = (datetime.fromtimestamp(each, ZoneInfo(zone)) for each in (moment, now))
    text = f"{then:%H:%M:%S}" if then.date() == today.date() else f"{then:%Y-%m-%d %H:%M}"
    return f"{text} {then:%Z}" if name_zone and then.utcoffset() != then.astimezone().utcoffset() else text
