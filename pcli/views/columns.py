"""A borderless table. rich's own lays out every cell several times, which takes seconds for a day's runs."""

from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.segment import Segment
from rich.text import Text

_GAP = 2  # columns between cells
_NARROWEST = 12  # columns that a folding cell keeps


class Columns:
    def __init__(
        self, headers: Sequence[str], rows: list[list[Text]], right: Sequence[str], fold: Sequence[str]
    ) -> None:
        used = [index for index in range(len(headers)) if not rows or any(row[index] for row in rows)]
        self._rows = [[Text(headers[index], "bold") for index in used]] if any(headers) else []
        self._rows += [[row[index] for index in used] for row in rows]
        self._right = [headers[index] in right for index in used]
        self._folding = [place for place, index in enumerate(used) if headers[index] in fold]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> Iterator[Segment]:
        widths = self._widths(options.max_width)
        for row in self._rows:
            cells = [self._lines(console, cell, width) for cell, width in zip(row, widths, strict=True)]
            for line in range(max(map(len, cells))):
                yield from self._line(
                    console, [cell[line] if line < len(cell) else None for cell in cells], widths
                )

    def _widths(self, available: int) -> list[int]:
        widths = [max(_width(cell) for cell in column) for column in zip(*self._rows, strict=True)]
        excess = sum(widths) + _GAP * (len(widths) - 1) - available
        # The folding columns give way first, the widest of them most; then any, so that nothing is lost.
        for columns in (self._folding, range(len(widths))):
            while excess > 0 and columns:
                widest = max(columns, key=widths.__getitem__)
                if widths[widest] <= _NARROWEST:
                    break
                cut = min(max(1, excess // len(columns)), widths[widest] - _NARROWEST)
                widths[widest] -= cut
                excess -= cut
        return widths

    @staticmethod
    def _lines(console: Console, cell: Text, width: int) -> Sequence[Text]:
        if cell.cell_len <= width and "\n" not in cell.plain:
            return [cell]
        lines = list(cell.wrap(console, width - 2 if cell.no_wrap else width, overflow="fold", no_wrap=False))
        for line in lines:
            line.rstrip()
        # Cut between words: "exit code 12…" would mislead.
        return [lines[0] + " …"] if cell.no_wrap else lines

    def _line(self, console: Console, cells: list[Text | None], widths: list[int]) -> Iterator[Segment]:
        owed = 0  # spaces are written only before more text, so no line ends in them
        for cell, width, right in zip(cells, widths, self._right, strict=True):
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
