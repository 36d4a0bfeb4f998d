"""Names match in any letter case."""

from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import TypeVar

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
