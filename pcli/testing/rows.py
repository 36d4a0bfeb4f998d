"""Rows as a test writes them: their types, and how they compare with a table's."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime
from decimal import Decimal

from pcli.testing.reading import Cell, Rows, Unquoted
from pcli.warehouse.cells import as_text
from pcli.warehouse.specs import Kind

_LOOKS: dict[Kind, str] = {
    "integer": r"0|-?[1-9]\d{0,17}",
    "decimal": r"-?(0|[1-9]\d*)(\.\d+)?",
    "boolean": r"(?i:true|false)",
    "date": r"\d{4}-\d\d-\d\d",
    "timestamp": r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[-+]\d\d:\d\d)?)?",
}
_TRUTHS = {"true": True, "1": True, "false": False, "0": False}


def _moment(text: str) -> datetime:
    """One with an offset is in UTC, as a load stores it."""
    moment = datetime.fromisoformat(text)
    return moment.astimezone(UTC).replace(tzinfo=None) if moment.tzinfo else moment


def _number(text: str) -> Decimal:
    # SQLite has 1 for a true that it has computed.
    return Decimal(_TRUTHS[text.lower()]) if text.lower() in _TRUTHS else Decimal(text)


_READERS: dict[Kind | None, Callable[[str], object]] = {
    "integer": _number,
    "decimal": _number,
    "boolean": lambda text: _TRUTHS[text.lower()],
    "date": date.fromisoformat,
    "timestamp": _moment,
}


def kind_by_look(cells: Iterable[Cell]) -> Kind:
    """The first type that all of them look like. A quoted one is text."""
    given = [cell for cell in cells if cell is not None]
    for kind, look in _LOOKS.items() if given else ():
        if all(isinstance(cell, Unquoted) and re.fullmatch(look, cell, re.ASCII) for cell in given):
            return kind
    return "text"


def kinds_by_look(rows: Rows) -> dict[str, Kind]:
    names = {name.lower(): name for row in rows for name in row}
    return {
        name: kind_by_look(cell for row in rows for key, cell in row.items() if key.lower() == folded)
        for folded, name in names.items()
    }


def as_json(cell: Cell | Rows) -> str:
    """Numbers keep their digits."""
    if isinstance(cell, dict):
        return "{" + ", ".join(f"{json.dumps(key)}: {as_json(each)}" for key, each in cell.items()) + "}"
    if isinstance(cell, list):
        return f"[{', '.join(map(as_json, cell))}]"
    is_bare = cell and kind_by_look([cell]) in ("integer", "decimal", "boolean")
    return str(cell).lower() if is_bare else json.dumps(cell, ensure_ascii=False)


def text_of(cell: Cell) -> str | None:
    return as_json(cell) if isinstance(cell, list | dict) else None if cell is None else str(cell)


def typed(text: str, kind: Kind | None) -> object:
    """The value that the text means in a column of this type. A text that means none stays as it is."""
    with suppress(ArithmeticError, LookupError, ValueError):
        return _READERS[kind](text)
    return text


def is_same(expected: Cell, actual: object, kind: Kind | None) -> bool:
    if expected is None or actual is None:
        return expected is actual
    if not isinstance(expected, str):
        with suppress(ValueError):
            return bool(json.loads(as_json(expected)) == json.loads(as_text(actual)))
        return False
    if kind is None and isinstance(actual, int | float | Decimal):  # SQLite's computed columns have no type
        kind = "decimal"
    return typed(expected, kind) == typed(as_text(actual), kind)


def unmatched(expected: int, actual: int, fits: Callable[[int, int], bool]) -> tuple[list[int], list[int]]:
    """Pairs as many as can be, each at most once. Gives the places of those that are left on either side.

    One that asks for less may fit several, and must not take the only partner of another.
    """
    choices = [[other for other in range(actual) if fits(one, other)] for one in range(expected)]
    partner: dict[int, int] = {}  # by actual
    missing = [one for one in range(expected) if not _pair(one, choices, partner)]
    return missing, [other for other in range(actual) if other not in partner]


def _pair(first: int, choices: Sequence[Sequence[int]], partner: dict[int, int]) -> bool:
    """Finds it a partner, if need be by giving others a different one."""
    seen: set[int] = set()
    waiting: list[tuple[int, dict[int, int]]] = [(first, {})]
    for one, moves in waiting:  # grows as it goes
        if (free := next((other for other in choices[one] if other not in partner), None)) is not None:
            partner |= moves | {free: one}
            return True
        waiting += [(partner[other], moves | {other: one}) for other in choices[one] if other not in seen]
        seen.update(choices[one])
    return False


def differing(
    expected: Rows, actual: Sequence[Mapping[str, object]], kinds: Mapping[str, Kind | None]
) -> tuple[Rows, list[Mapping[str, object]]]:
    """The rows that are missing, and those that are not expected. Only a row's named columns count."""

    def fits(one: int, other: int) -> bool:
        return all(is_same(cell, actual[other][name], kinds[name]) for name, cell in expected[one].items())

    missing, unexpected = unmatched(len(expected), len(actual), fits)
    return [expected[each] for each in missing], [actual[each] for each in unexpected]
