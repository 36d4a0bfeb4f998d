"""Text as people give and get it: names in any letter case, text that is safe to show, and JSON.

A record becomes JSON by its own `as_json()` if it has one, and otherwise field by field.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from fnmatch import fnmatchcase
from pathlib import PurePath
from typing import Any, TypeVar

from pcli.errors import PcError

T = TypeVar("T")


def spelling(name: str, declared: Iterable[str]) -> str | None:
    """The name as it was declared."""
    wanted = name.lower()
    return next((each for each in declared if each.lower() == wanted), None)


def lookup(named: Mapping[str, T], name: str) -> T | None:
    key = name if name in named else spelling(name, named)
    return None if key is None else named[key]


def only_chain(pattern: str, names: Sequence[str]) -> str:
    """The one of a pattern's matches, for a command that takes no more."""
    if len(names) > 1:
        raise PcError(f"{pattern} stands for several chains: {', '.join(names)}.", hint="Name one.")
    return names[0]


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


_COLOURS = re.compile(r"\x1b\[[0-9;]*m")

_MOST_NAMES = 5
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Spells out control characters, which a terminal would obey, and bytes that were not UTF-8."""
    return text if text.isprintable() else _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)


def first_few(names: Sequence[str], most: int = 10) -> str:
    """For one sentence, however many there are."""
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if names[most:] else "")


def listed(names: Iterable[str], last_word: str = "and") -> str:
    names = list(dict.fromkeys(names))
    if len(names) > _MOST_NAMES:
        names[_MOST_NAMES - 1 :] = [f"{len(names) - _MOST_NAMES + 1:,} more"]
    return f" {last_word} ".join(filter(None, (", ".join(names[:-1]), *names[-1:])))


def harmless_output(text: str) -> str:
    """A step's output, less its colours, with a line for each turn of a progress bar."""
    return harmless(re.sub(r"\r\n?", "\n", _COLOURS.sub("", text)))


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


def _in_zone(moment: float, zone: str) -> datetime:
    from zoneinfo import ZoneInfo  # slow to import, and most steps' processes need none

    return datetime.fromtimestamp(moment, ZoneInfo(zone))


def wall_time(moment: float, zone: str, day: str = "%Y-%m-%d") -> str:
    """The time of day for a sentence, with seconds unless they are 0. `day` is the format of its date."""
    return f"{_in_zone(moment, zone):{day} %H:%M:%S}".removesuffix(":00").lstrip()


def iso_time(moment: float | None, zone: str) -> str | None:
    if moment is None:
        return None
    exact = _in_zone(moment, zone)
    return exact.isoformat(timespec="milliseconds" if exact.microsecond else "seconds")
