"""How a record becomes JSON: by its own `as_json()` if it has one, and otherwise field by field."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import PurePath
from typing import Any
from zoneinfo import ZoneInfo


def json_of(value: Any) -> Any:
    """Takes a record, or a list or mapping of them. What an `as_json()` returns must be plain JSON."""
    if hasattr(value, "as_json"):
        return value.as_json()
    for listing in ("_fields", "__struct_fields__", "__dataclass_fields__"):
        if names := getattr(value, listing, None):
            return {name: json_of(getattr(value, name)) for name in names}
    if isinstance(value, Mapping):
        return {key: json_of(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [json_of(item) for item in value]
    return str(value) if isinstance(value, PurePath) else value


def iso_time(moment: float | None, zone: str) -> str | None:
    if moment is None:
        return None
    exact = datetime.fromtimestamp(moment, ZoneInfo(zone))
    return exact.isoformat(timespec="milliseconds" if exact.microsecond else "seconds")
