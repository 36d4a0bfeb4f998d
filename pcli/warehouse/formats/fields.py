"""Typing a column of cells. Plain columns pass one test as a whole; only the others are read cell by cell."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time
from decimal import Decimal
from functools import cache
from typing import Any, NamedTuple, TypeVar
from zoneinfo import ZoneInfo

from pcli.warehouse.cells import (
    Cells,
    PackedCells,
    UnreadableCell,
    are_lines_trimmed,
    as_lines,
    as_text,
    is_full,
    is_trimmed,
)
from pcli.warehouse.db.base import Database, OutOfRange, Table
from pcli.warehouse.db.column_limits import Limit
from pcli.warehouse.formats.batch import Writer
from pcli.warehouse.formats.values import (
    LOOSE_ACCENT,
    BadValueError,
    DecimalMark,
    composed,
    currency_of,
    moment_readings,
    number_readings,
    read_boolean,
)
from pcli.warehouse.specs import Kind

_PLACES = 5  # with ten digits before the mark, that is as many as SQLite keeps
T = TypeVar("T")
_INTEGER_BOUND = 2**63
_REMEMBERED_CELLS = 10_000  # dates and flags repeat; the limit keeps memory flat where they do not
_SHOWN_CHARACTERS = 60
_NULLS = frozenset({"", "NULL", "null", "\\N"})  # as databases export them; in a text field they are text
# What people write for no value. Only `nulls` makes it so.
NO_VALUE = {"na", "n/a", "#n/a", "#nv", "n.a.", "nan", "nat", "none", "<na>", "-", "--", ".", "..", "?"}
_DAY_AND_MONTH = re.compile(r"\b\d\d?[-/]\d\d?[-/]\d{4}")
_SHAPE = str.maketrans("23456789", "11111111")
# How a spreadsheet saves a long key that it took for a number: 4.00638E+12.
_SHORTENED_KEY = re.compile(r"[1-9](?:[.,](?P<places>\d+))?E\+(?P<exponent>0[7-9]|[1-9]\d)")
_BELOW_MICROSECONDS = re.compile(r"(?::|\d{4})\d\d[.,]\d{6}0*[1-9]")
_ZONED = re.compile(r"(?a)|[12]\d{3}-\d\d-\d\d[ T](?!24)\d\d:\d\d:\d\d(?:\.\d{1,6})?(?:Z|[-+]\d\d:\d\d)")
_LOST_DIGITS = "has lost digits to a spreadsheet's exponent form; export the column as text"


class PlainForm(NamedTuple):
    lines: re.Pattern[str]  # each is empty, or has one meaning and fits every database
    changes: dict[int, str | None]  # that make them the plain text form, for `str.translate`


@cache
def plain_forms(kind: Kind, mark: str | None, scale: int | None) -> list[PlainForm]:
    """`mark` is the decimal mark, if it is known. `scale` limits the decimal places."""
    if kind == "timestamp":
        return [_form(r"\d{4}-\d\d-\d\d[ T](?!24)[012]\d:\d\d:\d\d", {"T": " "})]
    if kind == "integer" or scale == 0:
        digits = rf"\d{{1,{18 if kind == 'integer' else 10}}}+"
        return [_form(f"-?+{digits}", {}, usual=digits)]
    # While the mark is open, three places could be a group of thousands.
    fraction = rf"\d{{1,{min(scale or _PLACES, _PLACES)}}}+" + ("" if mark else r"(?<![.,]\d{3})")
    money = rf"-?+\d{{1,10}}+[{mark or '.'}]\d{{1,{min(scale or 2, 2)}}}+"
    forms = [_form(rf"-?+\d{{1,10}}+(?:[{mark or '.,'}]{fraction})?+", {",": "."}, usual=money)]
    for point, group in (".,", ",."):
        if mark in (None, point):
            grouped = rf"[1-9]\d{{0,2}}+(?:[{group}]\d{{3}}){{1,2}}+[{point}]{fraction}"
            ungrouped = rf"\d{{1,10}}+(?:[{point}]{fraction})?+"
            forms.append(_form(rf"-?+(?:{grouped}|{ungrouped})", {group: None, point: "."}))
    return forms


@cache
def _typed_form(kind: Kind, scale: int | None) -> PlainForm:
    """Of numbers that came typed, whose mark is a point. Their type may pad them with zeros."""
    if kind == "integer" or scale == 0:
        return plain_forms(kind, ".", scale)[0]
    return _form(rf"-?+\d{{1,10}}+(?:\.\d{{1,{min(scale or _PLACES, _PLACES)}}}+0*+)?+", {})


def _form(value: str, changes: dict[str, str | None], usual: str = "") -> PlainForm:
    """`usual` matches only what `value` does, but with no alternatives, and so twice as fast."""
    return PlainForm(re.compile(rf"(?:{usual}\n)*+(?:{value}\n|\n)*+", re.ASCII), str.maketrans(changes))


class TypedColumn(NamedTuple):
    values: Sequence[str | None]
    problems: Mapping[int, str] = {}  # why cells were refused, by their position
    is_verbatim: bool = False  # each value is its cell, or None for an empty one


class AmbiguousError(Exception):
    """A value can be read two ways, and its column has not been surveyed or does not tell."""

    def __init__(self, field: Field, text: str, readings: Collection[object]) -> None:
        self.field, self.text, self.readings = field, text, readings


class MixedZonesError(Exception):
    """A column has times with an offset and times without, and nothing says in which zone the latter are."""

    def __init__(self, field: Field) -> None:
        self.field = field
        self.position = 0  # of the first cell that differs from those before it


@dataclass(frozen=True)
class Rules:
    """How a load reads values, and what its database can keep."""

    decimal: DecimalMark | None = None
    date_format: str | None = None  # for strptime
    trims: bool = True  # spaces around a text are no part of it, and an empty text is null
    digits: int | None = None  # that a decimal may have
    keeps_zone: bool = False  # the database takes a timestamp with an offset
    timezone: str | None = None  # of timestamps that have no offset


class FieldState(NamedTuple):
    """A field, with what it has learnt of its source."""

    kind: Kind
    rules: Rules
    conventions: set[str]
    awaits_survey: bool
    has_offsets: bool | None
    currency: str | None


class Field:
    def __init__(
        self, name: str, kind: Kind, rules: Rules, places: int | None = None, limit: Limit | None = None
    ) -> None:
        """`places` is the scale of a column like numeric(10,2). `limit` tells what else it cannot keep."""
        self.name, self.kind = name, kind
        self._rules, self._places, self._limit = rules, places, limit
        # A column that takes the largest plain number, with its places, takes them all.
        self._keeps_plain = bool(limit and places is not None and not limit("9" * 10))
        # The decimal marks, or orders of day and month, that values of the column can only be read with.
        self.conventions: set[str] = set()
        self.awaits_survey = False  # the rest of its file may yet show what 1.250 means
        self.writer: Writer = "anyone"
        self._has_offsets: bool | None = None
        self._currency: str | None = None
        self._surveyed: set[str] = set()
        self._remembered: dict[object, str | None] = {None: None}
        self._verbatim: set[object] = set()  # the remembered cells that are their own value
        self._read: Callable[[str, bool], str | None] = getattr(self, f"_{kind}")

    def field_state(self) -> FieldState:
        learnt = self.conventions, self.awaits_survey, self._has_offsets, self._currency
        return FieldState(self.kind, self._rules, *learnt)

    def resume(self, field_state: FieldState) -> None:
        """It will read as the field did whose state this is."""
        _, _, self.conventions, self.awaits_survey, self._has_offsets, self._currency = field_state

    def convert(self, cells: Sequence[Any]) -> TypedColumn:
        typed = self._typed(cells)
        if self._limit is None or (self._keeps_plain and typed.is_verbatim):
            return typed
        misfits = {
            position: f"{self.name}: {_shown(as_text(cells[position]))} {problem}"
            for position, value in enumerate(typed.values)
            if value and (problem := self._limit(value))
        }
        return typed._replace(problems={**typed.problems, **misfits})

    def _typed(self, cells: Sequence[Any]) -> TypedColumn:
        if isinstance(cells, PackedCells):
            if packed := self._packed_at_once(cells):
                return packed
            cells = list(cells) if cells.holds_numbers else [cell or "" for cell in cells]
        with suppress(TypeError, ValueError):  # a cell that came typed, or only looks plain
            if typed := self._all_at_once(cells):
                return typed
        converted: list[str | None] = []
        problems = {}
        for position, cell in enumerate(cells):
            try:
                converted.append(self._one(cell))
            except BadValueError as error:
                converted.append(None)
                problems[position] = f"{self.name}: {_shown(as_text(cell))} {error}{self._null_hint(cell)}"
            except MixedZonesError as error:
                error.position = position
                raise
        return TypedColumn(converted, problems)

    def _null_hint(self, cell: object) -> str:
        word = as_text(cell).strip()
        is_usual = self._rules.trims and type(cell) is not UnreadableCell and word.lower() in NO_VALUE
        return f'; if it means no value, set `nulls: ["{word}"]`' if is_usual else ""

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

    def _packed_at_once(self, cells: PackedCells) -> TypedColumn | None:
        """None if any cell must be unpacked for a closer look."""
        if self.kind in ("date", "boolean"):
            typed = self._typed(cells.distinct())
            return None if typed.problems else TypedColumn(cells.mapped(typed.values))
        lines = cells.joined("\n")
        if self.kind == "text":
            is_plain = (
                not cells.holds_numbers and lines.count("\n") == len(cells) and are_lines_trimmed(lines)
            )
            is_plain = is_plain and "\0" not in lines and "E+" not in lines
        else:
            is_plain = cells.holds_numbers and self.kind != "timestamp"
            is_plain = is_plain and bool(_typed_form(self.kind, self._places).lines.fullmatch(lines))
        return TypedColumn(cells.as_texts(), is_verbatim=True) if is_plain else None

    def _all_at_once(self, cells: Sequence[Any]) -> TypedColumn | None:
        """None if any cell needs a closer look."""
        if self.kind == "text":
            return self._texts_at_once(cells)
        if self.kind in ("date", "boolean"):
            if self._verbatim.issuperset(cells):
                return TypedColumn(_empty_as_null(cells), is_verbatim=True)
            with suppress(KeyError):
                return TypedColumn(list(map(self._remembered.__getitem__, cells)))
            return None
        if self.kind == "timestamp" and (zoned := self._zoned_at_once(cells)):
            return zoned
        mark = self._rules.decimal or (min(self.conventions) if len(self.conventions) == 1 else None)
        try:
            joined = as_lines(cells)
        except TypeError:
            if any(isinstance(cell, str) for cell in cells):
                return None
            cells, mark = ["" if cell is None else str(cell) for cell in cells], "."
            joined = "\n".join(cells) + "\n"
        if self.kind == "timestamp" and (
            self._rules.date_format or self._rules.timezone or self._has_offsets
        ):
            return None
        forms = (form for form in plain_forms(self.kind, mark, self._places) if form.lines.fullmatch(joined))
        has_breaks = not isinstance(cells, Cells) and joined.count("\n") != len(cells)
        if has_breaks or not (form := next(forms, None)):
            return None
        if self.kind == "timestamp":
            all(map(datetime.fromisoformat, filter(None, cells)))  # raises for 30 February
            self._has_offsets = False if any(cells) else self._has_offsets
        if any(chr(character) in joined for character in form.changes):
            return TypedColumn(_empty_as_null(joined[:-1].translate(form.changes).split("\n")))
        return TypedColumn(_empty_as_null(cells), is_verbatim=True)

    def _zoned_at_once(self, cells: Sequence[Any]) -> TypedColumn | None:
        """ISO times with their offsets, as most programs write them."""
        may_be = self._has_offsets is not False and not self._rules.date_format
        if not (may_be and all(type(cell) is str and _ZONED.fullmatch(cell) for cell in cells)):
            return None
        return TypedColumn([self._stored_moment(datetime.fromisoformat(c)) if c else None for c in cells])

    def _texts_at_once(self, cells: Sequence[Any]) -> TypedColumn | None:
        joined = as_lines(cells)
        if (
            "\0" in joined
            or ("+" in joined and "E+" in joined)
            or (not joined.isascii() and LOOSE_ACCENT.search(joined))
        ):
            return None
        if not self._rules.trims:
            return TypedColumn(cells)
        trimmed = cells if is_trimmed(cells) else list(map(str.strip, cells))
        return TypedColumn(_empty_as_null(trimmed), is_verbatim=trimmed is cells or trimmed == cells)

    def _one(self, cell: object) -> str | None:
        if isinstance(cell, UnreadableCell):
            raise BadValueError(cell.problem)
        if isinstance(cell, bytes | memoryview) and self.kind != "text":
            raise BadValueError("is binary data, in hexadecimal; declare the field as text")
        if type(cell) is OutOfRange and self.kind != "text" and not moment_readings(cell):  # zeros are null
            raise BadValueError("is no date of the years 1 to 9999; declare the field as text")
        if self.kind == "timestamp" and isinstance(cell, datetime):
            return self._stored_moment(cell)
        can_repeat = self.kind in ("date", "boolean") and type(cell) in (str, date, bool)
        if cell is None or (can_repeat and cell in self._remembered):
            return self._remembered[cell]
        if not isinstance(cell, str):
            value = self._read(as_text(cell), True)
        elif self.kind == "text":
            value = self._text(cell, False)
        else:
            text = cell.strip().rstrip("\0")
            value = None if text in _NULLS else self._read(text, False)
        if can_repeat and len(self._remembered) < _REMEMBERED_CELLS:
            self._remembered[cell] = value
            if (value or "") == cell:
                self._verbatim.add(cell)
        return value

    # One method for each kind. A value that `came_typed` is in Python's own notation, whatever the file's.

    def _text(self, text: str, came_typed: bool) -> str | None:
        trimmed = (composed(text.rstrip("\0").strip()) or None) if self._rules.trims else text
        if trimmed and "\0" in trimmed:
            raise BadValueError("holds a NUL character")
        may_be_spoilt = self._rules.trims and not came_typed and self.writer == "anyone"
        key = may_be_spoilt and _SHORTENED_KEY.fullmatch(trimmed or "")
        if key and len(key["places"] or "") < int(key["exponent"]):
            raise BadValueError(_LOST_DIGITS)
        return trimmed

    def _boolean(self, text: str, came_typed: bool) -> str:
        return read_boolean(text)

    def _integer(self, text: str, came_typed: bool) -> str:
        readings = self._numbers(text, came_typed)
        whole = {mark: number for mark, number in readings.items() if number == number.to_integral_value()}
        # 1,234 is whole only as a thousand. That counts where nothing in the file shows a decimal mark.
        is_open = not (self.conventions or self.awaits_survey)
        number = self._choose(text, whole if whole and is_open else readings)
        if number != number.to_integral_value():
            raise BadValueError("is not a whole number; under `fields`, its type would be decimal")
        if not -_INTEGER_BOUND <= number < _INTEGER_BOUND:
            raise BadValueError("is too large for an integer; declare the field as text")
        if not came_typed and re.search(r"\d[eE][-+]?\d", text):
            _, digits, zeros = number.as_tuple()
            if int(zeros) > (0 if len(digits) > 2 else 5):  # 1e+05 is a round number, as R writes one
                raise BadValueError(_LOST_DIGITS)
        return str(int(number))

    def _decimal(self, text: str, came_typed: bool) -> str:
        readings = self._numbers(text, came_typed)
        number = self._choose(text, readings)
        plain = format(number, "f")
        digits = self._rules.digits
        is_too_long = digits and (_digits(plain) > digits or abs(number.adjusted()) > 300)
        if is_too_long and Decimal(repr(float(number))) != number:  # a float's shortest form loses nothing
            raise BadValueError(f"has more than the {digits} digits that SQLite keeps")
        if self._places is not None and len(plain.partition(".")[2].rstrip("0")) > self._places:
            raise BadValueError(
                f"has more than the {self._places} decimal places of its column; "
                "round it at its source, or give the column more places or the type double precision"
            )
        return plain

    def _date(self, text: str, came_typed: bool) -> str | None:
        moment = self._moment(text, came_typed)
        if moment and (moment.time() != time() or "24:00" in text):
            raise BadValueError("has a time of day; declare the field as timestamp")
        return moment.date().isoformat() if moment else None

    def _timestamp(self, text: str, came_typed: bool) -> str | None:
        return self._stored_moment(self._moment(text, came_typed))

    def _stored_moment(self, moment: datetime | None) -> str | None:
        if moment and not moment.tzinfo and self._rules.timezone:
            moment = _in_zone(moment, self._rules.timezone)
        if moment and moment.year < date.max.year:  # 9999-12-31 stands for no end, in any zone
            if self._has_offsets is (moment.tzinfo is None):
                raise MixedZonesError(self)
            self._has_offsets = moment.tzinfo is not None
        if moment and moment.tzinfo:
            try:
                moment = moment.astimezone(UTC).replace(tzinfo=UTC if self._rules.keeps_zone else None)
            except OverflowError:
                raise BadValueError("is out of range") from None
        return moment.isoformat(" ") if moment else None

    def _numbers(self, text: str, came_typed: bool) -> dict[DecimalMark, Decimal]:
        readings = number_readings(text)
        if not readings:
            raise BadValueError("is not a number")
        if currency := currency_of(text):
            self._currency = self._currency or currency
            if currency != self._currency:
                raise BadValueError(f"is not in {self._currency!r}, as the amounts above it are")
        mark = "." if came_typed else self._rules.decimal
        if mark and mark not in readings:
            raise BadValueError(f"is not a number with {mark!r} as `decimal` mark")
        return {mark: readings[mark]} if mark else readings

    def _moment(self, text: str, came_typed: bool) -> datetime | None:
        form = self._rules.date_format
        if readings := moment_readings(text, form):
            if _BELOW_MICROSECONDS.search(text):
                raise BadValueError("has more than six decimal places of a second; declare the field as text")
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


def field_for(db: Database, table: Table, name: str, kind: Kind, rules: Rules) -> Field:
    """One that rejects what the table's column of that name would not keep."""
    column = table.column(name)
    scale = column and re.search(r"\(\s*\d+\s*,\s*(\d+)\s*\)", column.type)
    return Field(name, kind, rules, int(scale[1]) if scale else None, column and db.limit_of(column))


def _in_zone(moment: datetime, zone: str) -> datetime:
    if moment.year == date.max.year:
        return moment
    zoned = moment.replace(tzinfo=ZoneInfo(zone))
    if zoned.utcoffset() != zoned.replace(fold=1).utcoffset():
        raise BadValueError(f"is skipped or comes twice in {zone}, where the clocks change then")
    return zoned


def share_decimal_mark(fields: Sequence[Field]) -> None:
    """After a survey: a column of numbers that proves no mark takes those of the file's other columns."""
    numbers = [field for field in fields if field.kind in ("integer", "decimal")]
    marks = {mark for field in numbers for mark in field.conventions}
    for field in numbers:
        field.conventions, field.awaits_survey = field.conventions or marks, False


def _digits(number: str) -> int:
    return len(re.sub(r"\D", "", number).strip("0"))


def _empty_as_null(cells: Sequence[str]) -> Sequence[str | None]:
    return cells if is_full(cells) else [cell or None for cell in cells]


def _shown(text: str) -> str:
    return repr(text if len(text) <= _SHOWN_CHARACTERS else text[:_SHOWN_CHARACTERS] + "…")


def typed_row(fields: Sequence[Field], cells: Sequence[object]) -> list[str | None]:
    """Raises BadValueError with all that is wrong."""
    values: list[str | None] = []
    problems: list[str] = []
    for field, cell in zip(fields, cells, strict=True):
        try:
            typed = field.convert([cell])
        except AmbiguousError as error:
            is_day = field.kind in ("date", "timestamp")
            form = (
                "like 2027-01-31" if is_day else "with no thousands mark, and not with three decimal places"
            )
            problems.append(f"{field.name}: {error.text!r} can be read two ways; write it {form}")
        except MixedZonesError:
            problems.append(f"{field.name}: it must have an offset just if the other rows have one")
        else:
            values += typed.values
            problems += typed.problems.values()
    if problems:
        raise BadValueError("; ".join(problems))
    return values
