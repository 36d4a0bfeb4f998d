"""A batch's column of text. The tests that several readers make of it all use one joined copy."""

from collections.abc import Iterable, Sequence


class Cells(list[str]):
    """No cell has a line end in it. The list must not be changed."""

    def __init__(self, cells: Iterable[str]) -> None:
        super().__init__(cells)
        self.lines = "\n".join(self) + "\n"
        self.is_full = self.lines[0] != "\n" and "\n\n" not in self.lines


def as_lines(cells: Sequence[object]) -> str:
    """Each cell with a line end. Raises TypeError for one that is not text."""
    return cells.lines if isinstance(cells, Cells) else "\n".join(cells) + "\n"  # type: ignore[arg-type]


def is_full(cells: Sequence[object]) -> bool:
    """Whether no cell is empty."""
    return cells.is_full if isinstance(cells, Cells) else all(cells)


def is_trimmed(cells: Sequence[object]) -> bool:
    """True only if no cell begins or ends in white space."""
    if not isinstance(cells, Cells) or not (text := cells.lines).isascii():
        return False
    has_edge = " " in text and (text[0] == " " or " \n" in text or "\n " in text)
    return not has_edge and not any(map(text.__contains__, "\t\v\f\r\x1c\x1d\x1e\x1f"))
