"""Finding the `fields` of a sample file, and the keys that a load of it needs."""

from __future__ import annotations

import json
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, closing
from datetime import datetime, time
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from pcli.core.connections import normal_file, split_file
from pcli.core.values import plural
from pcli.errors import PcError, StepError
from pcli.system.file_servers.fetching import find_file
from pcli.warehouse.cells import as_text
from pcli.warehouse.formats.batch import Malformed, UndecidedError, match_header
from pcli.warehouse.formats.fields import NO_VALUE, AmbiguousError, Field, Rules
from pcli.warehouse.formats.labels import is_label
from pcli.warehouse.formats.packing import is_archive, members_of, unpacked_name
from pcli.warehouse.formats.registry import column_names, format_by_name, lists_in, read_file
from pcli.warehouse.formats.values import currency_of, moment_readings, number_readings, strftime_format
from pcli.warehouse.load import inbox
from pcli.warehouse.load.fetching import rows_of, write_lines
from pcli.warehouse.load.rows import Rows
from pcli.warehouse.specs import OWN_COLUMNS, Caller, Kind, Load

_DIGITS = 15  # that every warehouse keeps
_FETCHED_ROWS = 10_000
_MARKS = (".", ",")
_DATE_FORMATS = (
    None, "DD/MM/YYYY", "MM/DD/YYYY", "DD-MM-YYYY", "MM-DD-YYYY",
    "DD.MM.YY", "DD/MM/YY", "MM/DD/YY", "DD-MON-YY",
)  # fmt: skip
_CODE = re.compile(r"\s*(?:\(?0[0-9]|\+[0-9 ]{7})")  # a number would lose the zero or the plus
_FLAGS = {"", "null", "true", "false", "t", "f", "yes", "no", "y", "n", "ja", "nein", "wahr", "falsch"}
_MOST_WORDS = 3  # among numbers or dates; with more, a column is plainly one of text
# The keys without which a sample may not be read to its end, each with the value that is most often right.
_SETTLING = {"totals": "skip", "quotes": "enclose", "timezone": "UTC"}
_COULD_DROP_ROWS = ("totals", "quotes")  # so the user must set them
_PLAIN_WORD = re.compile(r"(?i)(?!(?:y|n|yes|no|on|off|true|false|null)$)[^\W\d][\w./-]*")


class Proposal(NamedTuple):
    """The keys of an infopackage that loads a sample."""

    fields: dict[str, Kind]
    keys: dict[str, Any]
    doubts: dict[str, str]  # by key: why its value is a guess, or why the user may have to set it

    def as_yaml(self) -> str:
        lines = ["fields:", *(f"  {_scalar(name)}: {kind}" for name, kind in self.fields.items())]
        lines[0] += self._comment("fields")
        lines += [f"{key}: {_scalar(value)}{self._comment(key)}" for key, value in self.keys.items()]
        lines += [self._comment(key).strip() for key in self.doubts if key not in ("fields", *self.keys)]
        return "\n".join(lines)

    def doubt_fields(self, doubt: str) -> None:
        self.doubts["fields"] = f"{self.doubts['fields']}; {doubt}" if "fields" in self.doubts else doubt

    def _comment(self, key: str) -> str:
        return f"  # check: {' '.join(self.doubts[key].split())}" if key in self.doubts else ""


def _scalar(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_scalar, value))}]"
    is_plain = isinstance(value, str) and _PLAIN_WORD.fullmatch(value)
    return str(value) if is_plain else json.dumps(value, ensure_ascii=False)


def propose(path: str, **given: str | list[str] | None) -> Proposal:
    """`given` are keys of the load. Of an archive, the first data file gives the columns."""
    if split_file(path)[0]:
        path = normal_file(path)
    if not find_file(path):
        raise PcError(f"there is no file {path}.")
    keys, doubts = {key: value for key, value in given.items() if value}, dict[str, str]()
    while True:
        found = Proposal({}, dict(keys), dict(doubts))
        try:
            _examine(path, found)
            break
        except UndecidedError as error:
            if error.key in keys:
                raise
            keys[error.key], doubts[error.key] = _SETTLING[error.key], str(error)
    for key in _COULD_DROP_ROWS:
        found.keys.pop(key, None)
    return found


def propose_fetched(caller: Caller, spec: Load, nulls: list[str]) -> Proposal:
    # With no `rows`, an answer is one object, in which a .json file's list is looked for.
    name = "rows.jsonl" if spec.rows or spec.call else "answer.json"
    with tempfile.TemporaryDirectory(prefix="pc-") as folder, closing(rows_of(caller, spec, None)) as rows:
        with open(Path(folder, name), "w", encoding="utf-8") as file:
            write_lines(file, spec.source_name, islice(rows, _FETCHED_ROWS))
        with chdir(folder):
            found = propose(name, nulls=nulls)
    return found._replace(keys=found.keys | ({"rows": spec.rows} if spec.rows else {}))


def _examine(path: str, found: Proposal) -> None:
    names = members_of(path, _spec(found))[0] if is_archive(path) else [path]
    for name in names:
        inbox.content_of(name, _spec(found))  # refuses what unpacks past the limit
    _find_rows(names[0], found)
    _find_columns(names[0], found)
    _find_kinds(names, found)
    counts: Counter[str] = Counter()
    firsts: dict[str, str] = {}
    for name, row in _rejects(names, found):
        counts[key := row.key or "max_errors"] += 1
        firsts.setdefault(key, f"{name}:{row.line}: {row.reason}")
    for key, count in counts.items():
        found.doubts[key] = f"{plural(count, 'row')} would be rejected, as at {firsts[key]}"


def _spec(found: Proposal) -> Load:
    return replace(Load(target="sample", fields={**found.fields}), **found.keys)


def _find_rows(name: str, found: Proposal) -> None:
    if "rows" in found.keys or Path(unpacked_name(name)).suffix.lower() != ".json":
        return
    lists = lists_in(name, _spec(found))
    if lists[1:]:
        raise StepError(f"{name} has several lists.", hint=f"Set `rows` to one of {', '.join(lists)[:400]}.")
    if lists:
        found.keys["rows"], found.doubts["rows"] = lists[0], "the file is one object, and this is its list"


def _find_columns(name: str, found: Proposal) -> None:
    names = column_names(name, _spec(found))
    header = [each or "" for each in names]
    if not any(map(str.strip, header)):
        raise StepError(f"{name} is empty.")
    value = next((cell for cell in map(str.strip, header) if _is_value(cell)), None)
    if value and format_by_name(name).can_lack_header:
        found.keys["header"] = False
        found.doubts["header"] = f"the first row has {value}, which looks like data"
        header = [f"column_{at}" for at in range(1, len(header) + 1)]
    elif unnamed := [f"column {at}" for at, each in enumerate(names, 1) if each is None]:
        found.doubt_fields(f"left out, with values but no name in the header's row: {', '.join(unnamed)}")
    left_out = []
    for at, cell in enumerate(header):
        typed = cell.strip()
        for field in re.sub(r"[\s-]+", "_", typed.lower()), typed:
            is_free = field.lower() not in (*map(str.lower, found.fields), *OWN_COLUMNS, "")
            if is_free and match_header(header, [field]).places[field] == [at]:
                found.fields[field] = "text"
                break
        else:
            left_out += [typed] * bool(typed and typed not in OWN_COLUMNS)
    if not found.fields:
        raise StepError(f"{name} has no column with a name of its own.")
    if left_out:
        found.doubt_fields(f"left out, since another column has the name too: {', '.join(left_out)}")


def _is_value(cell: str) -> bool:
    """A year may head a column."""
    return bool(number_readings(cell) or moment_readings(cell)) and not re.fullmatch(r"(19|20)\d\d", cell)


class _ColumnSample:
    """The types that a column's values all fit, each under a value of `decimal` or `date_format`."""

    def __init__(self, name: str) -> None:
        self.name, self.is_empty = name, True
        self.words: set[str] = set()  # cells like NA, which are left out of the trial of types
        self._letters: set[str] = set()  # its flags of one letter
        self.unclear = ""  # a value with two readings
        self.has_only_numbers, self.has_fractions = True, False
        ways: list[tuple[Kind, Any]] = [(kind, mark) for kind in ("integer", "decimal") for mark in _MARKS]
        ways += [(kind, form) for kind in ("date", "timestamp") for form in _DATE_FORMATS]
        self._fitting = {way: self._field(*way) for way in [*ways, ("boolean", None)]}

    def _field(self, kind: Kind, key: Any) -> Field:
        is_number = kind in ("integer", "decimal")
        form = None if is_number else key and strftime_format(key)
        return Field(self.name, kind, Rules(key if is_number else None, form, digits=_DIGITS, timezone="UTC"))

    def see(self, cells: Sequence[Any]) -> None:
        if not (self._fitting or self.has_only_numbers):
            shown = {as_text(cell).strip() for cell in cells}
            self.words.update(text for text in shown if text.lower() in NO_VALUE)
            return
        distinct = {(type(cell), text): cell for cell in cells if (text := as_text(cell).strip())}
        words = (text for _, text in distinct if _is_word(text))
        self.words.update(islice(words, _MOST_WORDS + 1), (t for _, t in distinct if t.lower() in NO_VALUE))
        filled = [cell for (_, text), cell in distinct.items() if text not in self.words]
        if len(self.words) > _MOST_WORDS:
            self._fitting, self.has_only_numbers, self.is_empty = {}, False, False
            self.words = {word for word in self.words if word.lower() in NO_VALUE}
        self.is_empty = self.is_empty and not filled
        for (kind, key), field in list(self._fitting.items()):
            try:  # most types fail at the first value
                fits = not any(
                    field.convert(part).problems or any(_loses(kind, key, cell) for cell in part)
                    for part in (filled[:1], filled)
                    if part
                )
            except AmbiguousError as error:
                fits, self.unclear = False, self.unclear or error.text
            if not fits:
                del self._fitting[kind, key]
        if ("boolean", None) in self._fitting:
            self._letters.update(text.lower() for _, text in distinct if len(text) == 1 and text.isalpha())
        if self.has_only_numbers:
            self._see_numbers([as_text(cell).strip() for cell in filled])
        if not self.unclear and any(kind in ("integer", "decimal") for kind, _ in self._fitting):
            texts = (cell for cell in filled if isinstance(cell, str) and re.search(r"[.,]\d{3}", cell))
            self.unclear = next((text for text in texts if len(set(number_readings(text).values())) > 1), "")

    def _see_numbers(self, texts: list[str]) -> None:
        self.has_fractions = self.has_fractions or any("." in text or "," in text for text in texts)
        if not any(kind == "decimal" for kind, _ in self._fitting):
            self.has_only_numbers = all(number_readings(text) and not _CODE.match(text) for text in texts)

    def kind(self, *keys: str | None) -> Kind | None:
        are_flags = self._letters in (set(), {"y", "n"}, {"t", "f"})  # N alone may be North, and F female
        fitting = (kind for kind, key in self._fitting if (are_flags if kind == "boolean" else key in keys))
        return None if self.is_empty else next(fitting, None)


def _is_word(text: str) -> bool:
    is_known = any(map(str.isdigit, text)) or text.lower() in _FLAGS or text == "\\N"
    return not (is_known or number_readings(text) or is_label(text))


def _loses(kind: Kind, mark: str | None, cell: object) -> bool:
    """Whether the value shows that its column is of another type, though it could be read as this one."""
    if kind == "boolean":
        return as_text(cell).strip().lower() not in _FLAGS
    if not isinstance(cell, str):
        has_places = isinstance(cell, float) or (isinstance(cell, Decimal) and "." in str(cell))
        has_time = isinstance(cell, datetime) and cell.time() != time()
        return (kind == "integer" and has_places) or (kind == "date" and has_time)
    if kind in ("date", "timestamp"):
        return kind == "date" and ":" in cell
    is_amount = not cell.isdecimal() and (str(mark) in cell or currency_of(cell))
    return bool(_CODE.match(cell) or (kind == "integer" and is_amount))


def _find_kinds(names: Sequence[str], found: Proposal) -> None:
    columns = [_ColumnSample(name) for name in found.fields]
    for name in names:
        for batch in read_file(name, _spec(found)):
            for column, cells in zip(columns, batch.data_columns(), strict=True):
                column.see(cells)
    mark = _choose("decimal", _MARKS, columns, found)
    form = _choose("date_format", _DATE_FORMATS, columns, found)
    found.fields.update({column.name: column.kind(mark, form) or "text" for column in columns})
    amounts = (each.name for each in columns if each.has_only_numbers and each.has_fractions)
    if as_texts := [name for name in amounts if found.fields[name] == "text"]:
        found.doubt_fields(
            f"text, since the numbers have both decimal marks, or more than the {_DIGITS} digits that SQLite "
            f"keeps: {', '.join(as_texts)}"
        )
    _find_nulls(columns, found)


def _find_nulls(columns: Sequence[_ColumnSample], found: Proposal) -> None:
    """A word means no value only if that is its usual sense, and no text column has it: NA is Namibia."""
    for column in columns:
        if found.fields[column.name] == "boolean" and not _mean_no_value(column.words):
            found.fields[column.name] = "text"
    texts = {word for each in columns if found.fields[each.name] == "text" for word in each.words}
    for column in columns:
        if found.fields[column.name] == "text" or not (words := sorted(column.words)):
            continue
        if texts.isdisjoint(words) and _mean_no_value(words):
            found.keys["nulls"] = list(dict.fromkeys([*found.keys.get("nulls", ()), *words]))
        else:
            kind, found.fields[column.name] = found.fields[column.name], "text"
            found.doubt_fields(f"{column.name} would be {kind} with `nulls: {_scalar(words)}`")


def _mean_no_value(words: Iterable[str]) -> bool:
    return all(word.lower() in NO_VALUE for word in words)


def _choose(key: str, values: Sequence[Any], columns: Sequence[_ColumnSample], found: Proposal) -> Any:
    """The value of the key under which most columns have a type. It is noted if a load needs it."""
    typed = {
        value: [each for each in columns if each.kind(value) not in (None, "boolean")] for value in values
    }
    best, *others = sorted(values, key=lambda value: -len(typed[value]))
    unclear = next((each for each in typed[best] if each.unclear), None)
    rival = next((each for each in others if len(typed[each]) == len(typed[best])), None)
    if best and (unclear or key == "date_format"):
        found.keys[key] = best
        if rival:
            values_of = f"{unclear.name} {unclear.unclear}" if unclear else "each date"
            found.doubts[key] = f"{values_of} could also be read with {_scalar(rival)}"
    return best


def _rejects(names: Sequence[str], found: Proposal) -> Iterator[tuple[str, Malformed]]:
    """Reads the files as a load would."""
    spec = _spec(found)
    form = spec.date_format and strftime_format(spec.date_format)
    rules = Rules(found.keys.get("decimal"), form, digits=_DIGITS, timezone=spec.timezone)
    for name in names:
        read = partial(read_file, name, spec)
        rows = Rows(name, [Field(*each, rules) for each in spec.kinds.items()], read, spec.totals)
        yield from ((name, row) for row in rows.rejects(read()))
