"""Values that come with a type, from a database, a workbook or JSON, and their text."""

import json
from decimal import Decimal
from typing import NamedTuple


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
        return json.dumps(value, ensure_ascii=False, default=_as_json)
    if isinstance(value, bytes | memoryview):
        return value.hex()
    return value.shown if isinstance(value, UnreadableCell) else str(value)


def _as_json(value: object) -> object:
    return float(value) if isinstance(value, Decimal) and Decimal(repr(float(value))) == value else str(value)
