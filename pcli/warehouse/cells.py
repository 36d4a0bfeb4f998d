"""The cells that readers give: columns of text, and values that come with a type.

The tests that several readers make of a column of text all use one joined copy.
"""

from __future__ import annotations

import json
from abc import abstractmethod
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple


class Cells(list[str]):
    """No cell has a line end in it. The list must not be changed."""

    def __init__(self, cells: list[str]) -> None:
        super().__init__(cells)
        self.lines = "\n".join(cells) + "\n"  # `join` would first copy a subclass of list
        self.is_full = all(cells)
        self.is_trimmed = are_lines_trimmed(self.lines)

    def has_indent(self) -> bool:
        """Whether any cell begins with a space."""
        return not self.is_trimmed and " " in self.lines and (self.lines[0] == " " or "\n " in self.lines)


class PackedCells(Sequence[Any]):
    """Cells that a library holds as text. They become Python's values only if someone looks at one."""

    array: Any  # Arrow's
    holds_numbers: bool

    @abstractmethod
    def joined(self, end: str) -> str:
        """Each cell's text with this ending. A null has none."""

    @abstractmethod
    def as_texts(self) -> PackedCells: ...
    @abstractmethod
    def distinct(self) -> list[Any]: ...
    @abstractmethod
    def mapped(self, values: Sequence[str | None]) -> PackedCells:
        """With a value in the place of each of the `distinct` cells."""


def as_lines(cells: Sequence[object]) -> str:
    """Each cell with a line end. Raises TypeError for one that is not text."""
    return cells.lines if isinstance(cells, Cells) else "\n".join(cells) + "\n"  # type: ignore[arg-type]


def is_full(cells: Sequence[object]) -> bool:
    """Whether no cell is empty."""
    return cells.is_full if isinstance(cells, Cells) else all(cells)


def is_trimmed(cells: Sequence[object]) -> bool:
    """True only if no cell begins or ends in white space."""
    return isinstance(cells, Cells) and cells.is_trimmed


def are_lines_trimmed(text: str) -> bool:
    if not text.isascii():
        return False
    has_edge = " " in text and (text[0] == " " or " \n" in text or "\n " in text)
    return not has_edge and not any(map(text.__contains__, "\t\v\f\r\x1c\x1d\x1e\x1f"))


class UnreadableCell(NamedTuple):
    """A cell that fits no type, such as a spreadsheet's error."""

    shown: str
    problem: str


def as_text(value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, float):
        # The digits after the 15th are noise from binary arithmetic.
        value = Decimal(int(value)) if value.is_integer() and abs(value) < 2**53 else Decimal(f"{value:.15g}")
    if isinstance(value, Decimal):
        return format(value, "f") if value.is_finite() and abs(value.adjusted()) < 1000 else str(value)
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=as_json)
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return value.shown if isinstance(value, UnreadableCell) else str(value)


def as_json(value: object) -> object:
    """For what `json` cannot write. A decimal that no float holds becomes text."""
    is_float = isinstance(value, Decimal) and (value.is_nan() or Decimal(repr(float(value))) == value)
    return float(str(value)) if is_float else str(value)
