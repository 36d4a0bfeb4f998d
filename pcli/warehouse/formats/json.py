"""JSON: objects that follow one another or stand in a list, and finding the fields in each.

A list may stand under the path of `rows`. A field is found by its key, or by a path like a.b.0.c.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from functools import lru_cache
from operator import attrgetter
from typing import IO, Any

import msgspec

from pcli.errors import StepError
from pcli.warehouse.cells import Cells, UnreadableCell
from pcli.warehouse.formats.batch import Batch, Malformed, RowLayout, match_header, squeezed
from pcli.warehouse.formats.json_stream import BLANK, Element, JsonStream, NoListError, Outline
from pcli.warehouse.formats.lines import CHUNK_CHARACTERS, Lines
from pcli.warehouse.formats.values import BadValueError
from pcli.warehouse.specs import Fields, Load, column_names

_NAMES_KEPT = 1000  # for the message about a missing field
_DEEPEST = 20


class FieldFinder:
    def __init__(self, fields: Fields) -> None:
        self._fields, self._sought = fields, column_names(fields)
        self._squeezed = [
            (at, name, squeezed(name)) for at, names in enumerate(self._sought.values()) for name in names
        ]
        self._names: dict[str, None] = {}
        self._is_filled: dict[str, bool] = {}  # by each path that leads to a field: if it ever held a value
        self._doubts: dict[
            tuple[str, str], str
        ] = {}  # wrong shapes, by field and path, if the field is nested
        self.top_keys: set[str] = set()
        self._decoder_for = lru_cache(maxsize=1)(self._decoder)
        self._keys_for = lru_cache(maxsize=256)(self._match)
        self._fields_below = lru_cache(maxsize=4096)(self._fields_starting_with)

    def cells(self, record: dict[str, Any]) -> list[Any]:
        """One for each field; null where the object has none. Raises BadValueError if it does not fit."""
        keys = self._keys_for(tuple(record))
        if len(self.top_keys) < _NAMES_KEPT:
            self.top_keys.update(record)
        if None in keys and (nested := dict(self._below(record, "", 0))):
            keys = [key or path for key, path in zip(keys, self._keys_for(tuple(nested)), strict=True)]
            record = nested | record
        if None in keys:
            self._check_shapes(record, keys)
        if not any(keys):
            raise BadValueError("it has none of the `fields`")
        return [None if key is None else record[key] for key in keys]

    def columns(self, texts: Sequence[str]) -> list[list[Any]] | None:
        """The quick way, for objects with no keys but those seen so far.

        If any needs a closer look, it gives None or raises what the decoder or `cells` does.
        """
        if not (decoder := self._decoder_for(tuple(self.top_keys))):
            return None
        records = list(map(decoder.decode, texts))
        columns = [list(map(attrgetter(f"field{at}"), records)) for at in range(len(self._fields))]
        return columns if any(None not in cells for cells in columns) else None

    def _decoder(self, present: tuple[str, ...]) -> msgspec.json.Decoder[Any] | None:
        """None unless each field is one of these keys."""
        keys = self._match(present)
        if None in keys or len(set(keys)) < len(keys):
            return None
        if any(match_header(present, names).found > 1 for names in self._sought.values()):
            return None  # each object has its own choice among them
        # Where its key is missing, a field may stand inside another value.
        default = msgspec.NODEFAULT if any(map(self._fields_below, present)) else None
        members = [
            (f"field{at}", Any, msgspec.field(name=key, default=default)) for at, key in enumerate(keys)
        ]
        others = enumerate(key for key in present if key not in keys)
        members += [(f"other{at}", Any, msgspec.field(name=key, default=None)) for at, key in others]
        record = msgspec.defstruct("Record", members, forbid_unknown_fields=True, gc=False)
        return msgspec.json.Decoder(record, float_hook=Decimal)

    def check_all_seen(self, source: str) -> None:
        """An object may leave a field out, as long as some object has it, or its parent is empty in all."""
        if self._names:
            empty = tuple(start for start, is_filled in self._is_filled.items() if not is_filled)
            wanted = {
                field: each
                for field, each in self._fields.items()
                if not any(name.lower().startswith(empty) for name in self._sought[field])
            }
            header = match_header(list(self._names), wanted)
            # Two spellings in different objects are one field.
            places = {field: each[:1] for field, each in header.places.items()}
            header._replace(places=places).places_in(source, "keys")
        for (field, path), mistake in self._doubts.items():
            nested = (name for name in self._names if name.lower().startswith(f"{path.lower()}."))
            if dotted := next((name for name in nested if squeezed(name) == squeezed(field)), None):
                raise StepError(
                    f"in some rows of {source}, {mistake}.",
                    hint=f"Write the field as {dotted} to reject them, or add the text field {path}.",
                )

    def _check_shapes(self, values: dict[str, Any], keys: Sequence[str | None]) -> None:
        """A field is not null just because something else stands where its object or list should."""
        for path, value in values.items():
            for at, field, rest in self._fields_below(path):
                if keys[at] or not (shape := _wrong_shape(value, rest)):
                    continue
                if any(key and f"{path}.".startswith(f"{key}.") for key in keys):
                    continue  # another field keeps the value
                mistake = f"{path} is {shape}, so {field} cannot be read from it"
                if squeezed(path) in (squeezed(field[:end]) for end, each in enumerate(field) if each == "."):
                    raise BadValueError(mistake)
                # With no dot, customer_id may be a key of its own beside customer. The other rows tell.
                self._doubts[field, path] = mistake

    def _match(self, keys: tuple[str, ...]) -> list[str | None]:
        places = match_header(keys, self._fields).places.values()
        if any(len(each) > 1 for each in places):
            raise BadValueError("two of its keys name one field")
        found = [keys[each[0]] if each else None for each in places]
        self._names.update(dict.fromkeys(keys if len(self._names) < _NAMES_KEPT else filter(None, found)))
        return found

    def _fields_starting_with(self, path: str) -> list[tuple[int, str, str]]:
        """The position of each, its name in the source, and the rest of that."""
        start = squeezed(path)
        return [
            (at, name, each[len(start) :])
            for at, name, each in self._squeezed
            if each != start and each.startswith(start)
        ]

    def _below(self, value: Any, above: str, depth: int) -> Iterator[tuple[str, Any]]:
        """The nested values by their paths, as far as those could lead to a field."""
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            path = f"{above}{key}"
            if above:
                yield path, inner
            if depth < _DEEPEST and self._fields_below(path):
                start = f"{path.lower()}."
                self._is_filled[start] = self._is_filled.get(start, False) or inner not in (None, [], {})
                if isinstance(inner, dict | list):
                    yield from self._below(inner, f"{path}.", depth + 1)


def _wrong_shape(value: Any, rest: str) -> str | None:
    """What the value is, if the rest of a path cannot lead into such a value."""
    if value in (None, "", [], {}):
        return None
    if isinstance(value, list):
        return None if rest[0].isdigit() else "a list"
    if isinstance(value, dict):
        return "an object" if rest[0].isdigit() and not any(key[:1].isdigit() for key in value) else None
    return "a single value"


def are_among(fields: Fields, outline: Outline) -> bool:
    """Whether an object has all the fields, or lists in which they could stand."""
    lists = tuple(map(squeezed, outline.lists))
    outside = {
        field: fields[field]
        for field, names in column_names(fields).items()
        if not any(squeezed(name).startswith(lists) for name in names)
    }
    return match_header(outline.paths, outside).is_whole


def leaf_paths(record: dict[str, Any], above: str = "", depth: int = 0) -> Iterator[str]:
    """Of all values but objects. A list counts as one value."""
    for key, value in record.items():
        if value and isinstance(value, dict) and depth < _DEEPEST:
            yield from leaf_paths(value, f"{above}{key}.", depth + 1)
        else:
            yield above + key


# A float would round an amount before we saw it.
_DECODER = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal)
_Chunk = tuple[Sequence[int], list[str]]  # the lines in which rows begin, and their texts


def read_json(file: IO[str], name: str, spec: Load) -> Iterator[Batch]:
    finder = FieldFinder(spec.fields)
    layout = RowLayout(
        keys={field: own for field, own in column_names(spec.fields).items() if own != (field,)}
    )
    for lines, texts in _chunks(file, name, spec):
        columns = None
        with suppress(ValueError, RecursionError, BadValueError):
            columns = finder.columns(texts)
        if columns:
            batch = Batch(list(map(_as_texts, columns)), lines, texts.__getitem__)
        else:
            batch = _by_row(finder, lines, texts, spec)
        yield batch._replace(writer="program", layout=layout, names=sorted(finder.top_keys))
    try:
        finder.check_all_seen(name)
    except StepError as error:
        if not spec.rows and (outline := _stream(file, name).lists_at_start()).lists:
            raise StepError(error.message, hint=f"{error.hint} {outline.advice()}") from None
        raise


def _as_texts(cells: list[Any]) -> Sequence[Any]:
    """A whole number means what its text does, and a column of texts is typed at once."""
    try:
        texts = Cells(cells)
    except TypeError:
        if not set(map(type, cells)) <= {str, int, type(None)}:
            return cells
        texts = Cells(["" if cell is None else str(cell) for cell in cells])
    return texts if texts.lines.count("\n") == len(texts) else list(texts)


def _by_row(finder: FieldFinder, lines: Sequence[int], texts: list[str], spec: Load) -> Batch:
    rows, kept, malformed = [], [], []
    for line, text in _filled(lines, texts, spec):
        try:
            rows.append(json_cells(text, finder))
            kept.append((line, text))
        except BadValueError as error:
            malformed.append(Malformed(line, str(error), text))
    columns: list[Sequence[Any]] = list(zip(*rows, strict=True)) or [() for _ in spec.fields]
    return Batch(columns, [line for line, _ in kept], lambda at: kept[at][1], malformed)


def json_row(text: str) -> dict[str, Any]:
    """Raises BadValueError."""
    try:
        return _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        with suppress(ValueError, RecursionError):  # Python writes NaN and Infinity, which JSON lacks
            row = json.loads(text, parse_float=Decimal, parse_constant=Decimal)
            if isinstance(row, dict) and msgspec.json.encode(row):  # that refuses half a surrogate pair
                return row
        raise BadValueError(f"it is not one JSON object: {error}") from None


def json_cells(text: str, finder: FieldFinder) -> list[Any]:
    """Raises BadValueError."""
    cells = finder.cells(json_row(text))
    if "NaN" not in text and "Infinity" not in text:
        return cells
    return [
        UnreadableCell(str(cell), f"is no JSON value; if it means none, set `nulls: [{cell}]`")
        if isinstance(cell, Decimal) and not cell.is_finite()
        else cell
        for cell in cells
    ]


def json_columns(file: IO[str], name: str, spec: Load) -> list[str]:
    """The paths of the values in all objects."""
    paths: dict[str, None] = {}
    mistake = None
    for chunk in _chunks(file, name, spec):
        for line, text in _filled(*chunk, spec):
            try:
                paths.update(dict.fromkeys(leaf_paths(json_row(text))))
            except BadValueError as error:
                hint = "pc reads objects that follow one another, or a list of objects."
                mistake = mistake or StepError(f"{error}.", hint=hint, place=f"{name}:{line}")
    if mistake and not paths:
        raise mistake
    parents = {path[: dot.start()] for path in paths for dot in re.finditer(r"\.", path)}
    return [path for path in paths if path not in parents]


def json_lists(file: IO[str], name: str, spec: Load) -> list[str]:
    """If the file is one object: the paths of its lists of objects."""
    outline = _outline(file, name)
    return (
        [path for path, is_filled in outline.lists.items() if is_filled]
        if outline and outline.is_alone
        else []
    )


def _chunks(file: IO[str], name: str, spec: Load) -> Iterator[_Chunk]:
    outline = None if spec.rows else _outline(file, name)
    if outline and outline.is_alone and outline.lists and not are_among(spec.fields, outline):
        raise StepError(f"{name} is one object, which lacks some of the `fields`.", hint=outline.advice())
    if outline and not outline.spans_lines:
        file.seek(0)
        yield from _line_chunks(Lines(file, name))
        return
    try:
        yield from _in_chunks(_stream(file, name).rows(spec.rows))
    except NoListError:
        hint = _stream(file, name).lists_at_start().advice()
        raise StepError(f"{name} has no list under {spec.rows}.", hint=hint) from None


def _stream(file: IO[str], name: str) -> JsonStream:
    file.seek(0)
    return JsonStream(file, name)


def _outline(file: IO[str], name: str) -> Outline | None:
    """None for an array."""
    file.seek(0)
    first_line = file.read(CHUNK_CHARACTERS).lstrip(BLANK).partition("\n")[0].rstrip()
    if first_line.startswith("["):
        return None
    try:
        return _stream(file, name).outline()
    except StepError:
        if first_line.endswith(("{", "[")):
            raise
        return Outline()  # the first of its lines is a comment, or a row to reject


def _line_chunks(file: Lines) -> Iterator[_Chunk]:
    done = 0
    while text := file.text():
        texts = text.removesuffix("\n").split("\n")
        yield range(done + 1, done + len(texts) + 1), texts
        done += len(texts)


def _in_chunks(elements: Iterable[Element]) -> Iterator[_Chunk]:
    lines, texts, size = [], [], 0
    for line, text in elements:
        lines.append(line)
        texts.append(text)
        if (size := size + len(text)) >= CHUNK_CHARACTERS:
            yield lines, texts
            lines, texts, size = [], [], 0
    if texts:
        yield lines, texts


def _filled(lines: Sequence[int], texts: list[str], spec: Load) -> Iterator[Element]:
    for line, text in zip(lines, texts, strict=True):
        if (text := text.strip(BLANK)) and not (spec.comment and text.startswith(spec.comment)):
            yield line, text
