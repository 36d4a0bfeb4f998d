"""Choosing chains by name or pattern among those that have a history, active or not."""

from collections.abc import Sequence

from pcli.errors import PcError, did_you_mean
from pcli.model.names import matches, spelling
from pcli.store import versions
from pcli.store.state import State


def refuse_unknown(state: State, patterns: Sequence[str]) -> None:
    """A misspelt name must not pass for a chain with nothing wrong. A pattern may match nothing yet."""
    names = versions.known_names(state)
    for pattern in patterns:
        if not set(pattern) & set("*?[") and not spelling(pattern, names):
            raise PcError(f"no chain {pattern} has ever been active.", hint=did_you_mean(pattern, names))


def is_chosen(chain: str | None, patterns: Sequence[str]) -> bool:
    """No patterns choose every chain."""
    return not patterns or matches(chain or "", patterns)
