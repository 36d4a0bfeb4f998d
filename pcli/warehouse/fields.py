"""Typing a column of cells. Plain columns pass one test as a whole; only the others are read cell by cell."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any, NamedTuple, TypeVar

from pcli.warehouse.specs import Kind
from pcli.warehouse.values import (
    BadValueError,
    Mark,
    Unreadable,
    as_text,
    moment_readings,
    number_readings,
    read_boolean,
)

T = TypeVar("T")
_LARGEST_INTEGER = 2**63 - 1
_REMEMBERED_CELLS = 20_000  # dates and flags repeat; the limit keeps memory flat where they do not
_SHOWN_CHARACTERS = 60
_DAY_AND_MONTH = re.compile(r"\b\d\d?[-/]\d\d?[-/]\d{4}")
_SHAPE = str.maketrans("23456789", "11111111")


class Typed(NamedTuple):
    values: Sequence[str | None]
    problems: Mapping[int, str] = {}  # why cells were refused, by their position


class AmbiguousError(Exception):
    """A value can be read two ways, and its column has not been surveyed or does not tell."""

    def __init__(self, field: Field, text: str, readings: Collection[object]) -> None:
        self.field, self.text, self.readings = field, text, readings


@dataclass(frozen=True)
class Rules:
    """How a load reads values, and what its database can keep."""

    decimal: Mark | None = None
    date_format: str | None = None  # for strptime
    trims: bool = True  # spaces around a text are no part of it, and an empty text is null
    digits: int | None = None  # that a decimal may have
    keeps_zone: bool = False  # the database takes a timestamp with an offset


class Field:
    def __init__(self, name: str, kind: Kind, rules: Rules, places: int | None = None) -> None:
        """`places` is the scale of a column like numeric(10,2), which would round a longer value."""
        self.name, self.kind = name, kind
        self._rules, self._places = rules, places
        # The decimal marks, or orders of day and month, that values of the column can only be read with.
        self.conventions: set[str] = set()
        self._surveyed: set[str] = set()
        self._remembered: dict[str, str | None] = {}
        self._plain = (
            None if rules.date_format and kind == "timestamp" else _plain_pattern(kind, rules.decimal, places)
        )
        self._read: Callable[[str, bool], str | None] = getattr(self, f"_{kind}")

    def convert(self, cells: Sequence[Any]) -> Typed:
        with suppress(TypeError, ValueError):  # a cell that came typed, or only looks plain
            if (values := self._all_at_once(cells)) is not None:
                return Typed(values)
        converted: list[str | None] = []
        problems = {}
        for position, cell in enumerate(cells):
            try:
                converted.append(self._one(cell))
            except BadValueError as error:
                converted.append(None)
                problems[position] = f"{self.name}: {_shown(as_text(cell))} {error}"
        return Typed(converted, problems)

    def survey(self, cells: Sequence[Any]) -> None:
        """Notes the conventions that these cells prove."""
        if self.kind in ("text", "boolean"):
            return
        texts = "\n".join(cell for cell in cells if isinstance(cell, str))
        read: Callable[[str], Mapping[Any, object]]
        if self.kind in ("integer", "decimal"):
            # Only the shape of a number tells, and a column has few shapes.
            clues, read = set(texts.translate(_SHAPE).split("\n")), number_readings
        else:
            clues, read = set(_DAY_AND_MONTH.findall(texts)), moment_readings
        for clue in clues - self._surveyed:
            if len(readings := read(clue.strip())) == 1:
                self.conventions.update(readings)
        if len(self._surveyed) < _REMEMBERED_CELLS:
            self._surveyed |= clues

    def _all_at_once(self, cells: Sequence[str]) -> Sequence[str | None] | None:
        if self.kind == "text":
            if "\0" in "".join(cells):
                return None
            return _empty_as_null(list(map(str.strip, cells))) if self._rules.trims else cells
        if self._plain:
            joined = "\n".join(cells) + "\n"
            if not self._plain.fullmatch(joined) or joined.count("\n") != len(cells):
                return None
            if self.kind == "timestamp":
                all(map(datetime.fromisoformat, filter(None, cells)))  # raises for 30 February
            if "," in joined or "T" in joined:
                cells = joined[:-1].replace(",", ".").replace("T", " ").split("\n")
            return _empty_as_null(cells)
        with suppress(KeyError):
            return list(map(self._remembered.__getitem__, cells))
        return None

    def _one(self, cell: object) -> str | None:
        if not isinstance(cell, str):
            if isinstance(cell, Unreadable):
                raise BadValueError(cell.problem)
            return None if cell is None else self._read(as_text(cell), True)
        if self.kind == "text":
            return self._text(cell, False)
        if cell in self._remembered:
            return self._remembered[cell]
        value = self._read(text, False) if (text := cell.strip().rstrip("\0")) else None
        if len(self._remembered) < _REMEMBERED_CELLS:
            self._remembered[cell] = value
        return value

    # One method for each kind. A value that `came_typed` is in Python's own notation, whatever the file's.

    def _text(self, text: str, came_typed: bool) -> str | None:
        trimmed = (text.rstrip("\0").strip() or None) if self._rules.trims else text
        if trimmed and "\0" in trimmed:
            raise BadValueError("holds a NUL character")
        return trimmed

    def _boolean(self, text: str, came_typed: bool) -> str:
        return read_boolean(text)

    def _integer(self, text: str, came_typed: bool) -> str:
        readings = self._numbers(text, came_typed)
        whole = {mark: number for mark, number in readings.items() if number == number.to_integral_value()}
        # 1,234 is whole only as a thousand, unless the column shows that its comma is a decimal mark.
        number = self._choose(text, readings if len(self.conventions) == 1 or not whole else whole)
        if number != number.to_integral_value():
            raise BadValueError("is not a whole number")
        if abs(number) > _LARGEST_INTEGER:
            raise BadValueError("is too large for an integer; declare the field as text")
        if not came_typed and "e" in text.lower() and number.as_tuple().exponent not in range(-99, 6):
            raise BadValueError("has lost digits to a spreadsheet's exponent form")
        return str(int(number))

    def _decimal(self, text: str, came_typed: bool) -> str:
        number = self._choose(text, self._numbers(text, came_typed))
        plain = format(number, "f")
        digits = self._rules.digits
        if digits and (len(re.sub(r"\D", "", plain).strip("0")) > digits or abs(number.adjusted()) > 300):
            raise BadValueError(f"has more than the {digits} digits that SQLite keeps")
        if self._places is not None and len(plain.partition(".")[2].rstrip("0")) > self._places:
            raise BadValueError(f"has more than the {self._places} decimal places of its column")
        return plain

    def _date(self, text: str, came_typed: bool) -> str | None:
        moment = self._moment(text, came_typed)
        if moment and moment.time() != time():
            raise BadValueError("has a time of day; declare the field as timestamp")
        return moment.date().isoformat() if moment else None

    def _timestamp(self, text: str, came_typed: bool) -> str | None:
        moment = self._moment(text, came_typed)
        if moment and moment.tzinfo:
            try:
                moment = moment.astimezone(UTC).replace(tzinfo=UTC if self._rules.keeps_zone else None)
            except OverflowError:
                raise BadValueError("is out of range") from None
        return moment.isoformat(" ") if moment else None

    def _numbers(self, text: str, came_typed: bool) -> dict[Mark, Decimal]:
        readings = number_readings(text)
        if not readings:
            raise BadValueError("is not a number")
        mark = "." if came_typed else self._rules.decimal
        if mark and mark not in readings:
            raise BadValueError(f"is not a number with {mark!r} as `decimal` mark")
        return {mark: readings[mark]} if mark else readings

    def _moment(self, text: str, came_typed: bool) -> datetime | None:
        form = self._rules.date_format
        if readings := moment_readings(text, form):
            return self._choose(text, readings)
        if form:
            raise BadValueError(f"does not fit the `date_format` {form}")
        if re.fullmatch(r"\d{5}(\.\d+)?", text):
            raise BadValueError("is a number, not a date; give the column a date format in the spreadsheet")
        raise BadValueError("is not a date; if it is meant as one, set `date_format`")

    def _choose(self, text: str, readings: Mapping[Any, T]) -> T:
        if len(set(readings.values())) == 1:
            return next(iter(readings.values()))
        if len(self.conventions) != 1:
            raise AmbiguousError(self, text, readings.values())
        return readings[next(iter(self.conventions))]


def _plain_pattern(kind: Kind, mark: Mark | None, places: int | None) -> re.Pattern[str] | None:
    """Matches lines that need no reading: each is empty, or has one meaning and fits every database."""
    if kind == "integer":
        return re.compile(r"(?:-?+[0-9]{1,18}+\n|\n)*+")
    if kind == "timestamp":
        return re.compile(r"(?:\d{4}-\d\d-\d\d[ T][012]\d:\d\d:\d\d\n|\n)*+", re.ASCII)
    if kind != "decimal" or places == 0:
        return None
    # Three places could be a group of thousands, unless the mark is given.
    fraction = f"[{mark}][0-9]{{1,{min(places or 5, 5)}}}+" if mark else "[.,][0-9]{1,2}+"
    if not mark and places is None:
        fraction += "(?:[0-9]{2,3}+)?+"
    elif not mark and places == 1:
        return None
    return re.compile(rf"(?:-?+[0-9]{{1,10}}+(?:{fraction})?+\n|\n)*+")


def _empty_as_null(cells: Sequence[str]) -> Sequence[str | None]:
    return cells if all(cells) else [cell or None for cell in cells]


def _shown(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")
