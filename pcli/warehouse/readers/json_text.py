"""JSON: one object on each line, or one array of objects."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import IO, Any

import msgspec

from pcli.errors import StepError
from pcli.warehouse.parsing.values import BadValueError
from pcli.warehouse.readers.batch import Batch, Malformed, RowLayout
from pcli.warehouse.readers.json_paths import FieldFinder, leaf_paths
from pcli.warehouse.readers.lines import CHUNK_CHARACTERS, LINE_CHARACTERS, Lines
from pcli.warehouse.specs import Load

# A float would round an amount before we saw it.
OBJECT_DECODER = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)
_BLANK = " \t\n\x1a\ufeff"
_BLANKS = re.compile(f"[{_BLANK}]*")
_SCANNER = json.JSONDecoder(parse_int=str, parse_float=str, strict=False)  # it only finds where a value ends
_NUMBER_CHARACTERS = 8  # a number this near the end of the text at hand may go on
_Records = list[tuple[int, str]]  # each with the line in which it begins


def read_json(file: IO[str], name: str, spec: Load) -> Iterator[Batch]:
    finder = FieldFinder(list(spec.fields))
    for records in _records(file, name, spec):
        rows, kept, malformed = [], [], []
        for line, text in records:
            try:
                rows.append(finder.cells(OBJECT_DECODER.decode(text)))
                kept.append((line, text))
            except BadValueError as error:
                malformed.append(Malformed(line, str(error), text))
            except (ValueError, RecursionError) as error:
                malformed.append(Malformed(line, f"it is not one JSON object: {error}", text))
        lines, texts = [line for line, _ in kept], [text for _, text in kept]
        columns = list(zip(*rows, strict=True)) or [() for _ in spec.fields]
        yield Batch(list(columns), lines, texts.__getitem__, malformed, writer="program", layout=RowLayout())
    finder.check_all_seen(name)


def json_columns(file: IO[str], name: str, spec: Load) -> list[str]:
    """The paths of the values in all objects."""
    paths: dict[str, None] = {}
    fault = None
    for records in _records(file, name, spec):
        for line, text in records:
            try:
                paths.update(dict.fromkeys(leaf_paths(OBJECT_DECODER.decode(text))))
            except (ValueError, RecursionError) as error:
                hint = "pc reads one object on each line, or one array of objects."
                message = f"it is not one JSON object: {error}."
                fault = fault or StepError(message, hint=hint, place=f"{name}:{line}")
    if fault and not paths:
        raise fault
    parents = {path[: dot.start()] for path in paths for dot in re.finditer(r"\.", path)}
    return [path for path in paths if path not in parents]


def _records(file: IO[str], name: str, spec: Load) -> Iterator[_Records]:
    is_array = file.read(CHUNK_CHARACTERS).lstrip(_BLANK).startswith("[")
    file.seek(0)
    return _JsonArray(file, name).records() if is_array else _line_records(Lines(file, name), spec)


def _line_records(file: Lines, spec: Load) -> Iterator[_Records]:
    done = 0
    while chunk := file.chunk():
        texts = enumerate((text.strip(_BLANK) for text in chunk), done + 1)
        yield [
            (at, text) for at, text in texts if text and not (spec.comment and text.startswith(spec.comment))
        ]
        done += len(chunk)


class _JsonArray:
    """Cuts an array into the texts of its elements, and holds only a chunk of it at a time."""

    def __init__(self, file: IO[str], name: str) -> None:
        self._file, self._name = file, name
        self._text, self._at, self._line = "", 0, 1

    def records(self) -> Iterator[_Records]:
        self._take("[")
        records: _Records = []
        size, is_open = 0, not self._take("]")
        while is_open:
            records.append(record := self._element())
            if (size := size + len(record[1])) >= CHUNK_CHARACTERS:
                yield records
                records, size = [], 0
            if not self._take(","):
                if not self._take("]"):
                    raise self._damage("a comma is missing" if self._peek() else "its array never closes")
                is_open = False
        if self._peek():
            raise self._damage("it goes on after the end of its array")
        yield records

    def _element(self) -> tuple[int, str]:
        if self._peek() == "]":
            raise self._damage("a comma follows the last element", hint="Take it out.")
        while True:
            try:
                end = _SCANNER.raw_decode(self._text, self._at)[1]
            except json.JSONDecodeError as error:
                if self._read_on():
                    continue
                self._move_to(error.pos)
                raise self._damage(error.msg.lower().removesuffix(" starting at")) from None
            except RecursionError:
                raise self._damage("an element is nested too deeply") from None
            size = end - self._at
            if len(self._text) - end > _NUMBER_CHARACTERS or not self._read_on():
                record = self._line, self._text[self._at : self._at + size]
                self._move_to(self._at + size)
                return record

    def _peek(self) -> str:
        """Moves to the next character that is not blank. Empty at the end of the file."""
        while True:
            self._move_to(_BLANKS.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _take(self, mark: str) -> bool:
        is_there = self._peek() == mark
        self._at += is_there
        return is_there

    def _move_to(self, position: int) -> None:
        self._line += self._text.count("\n", self._at, position)
        self._at = position

    def _read_on(self) -> bool:
        """It doubles what is at hand, so that a long element is scanned only a few times."""
        held = len(self._text) - self._at
        if more := self._file.read(min(max(held, CHUNK_CHARACTERS), max(LINE_CHARACTERS - held, 0))):
            self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _damage(self, cause: str, hint: str = "") -> StepError:
        return StepError(
            f"the file is not valid JSON: {cause}.",
            hint=hint
            or f"It may be cut off, or have an element of more than {LINE_CHARACTERS:,} characters.",
            place=f"{self._name}:{self._line}",
        )
