"""From CHAIN, as users type it, to active chains. No chain file is read, so a broken one cannot interfere."""

from collections.abc import Sequence

from pcli.core.text import matches, only_chain, spelling
from pcli.core.values import NAME_PATTERN
from pcli.errors import PcError, did_you_mean
from pcli.store import schedules, versions
from pcli.store.state import State
from pcli.system import caller


def active_chains(state: State, patterns: Sequence[str]) -> list[str]:
    """With no patterns, all of them."""
    names = versions.active_names(state)
    if not patterns:
        return names
    return list(dict.fromkeys(name for pattern in patterns for name in _matching(state, pattern, names)))


def resumable_chains(state: State, patterns: Sequence[str]) -> list[str]:
    """A pause outlasts a deactivation, so its chain need not be active."""
    paused = [each.chain for each in schedules.pauses(state) if each.chain]
    names = [*versions.active_names(state), *paused]
    return list(dict.fromkeys(name for pattern in patterns for name in _matching(state, pattern, names)))


def active_chain(state: State, pattern: str) -> versions.Version:
    if version := versions.find_active(state, pattern):
        return version
    return versions.active(state, only_chain(pattern, active_chains(state, [pattern])))


def known_chain(state: State, pattern: str) -> str:
    """One that has versions, active or not."""
    return versions.known_name(state, pattern) or active_chain(state, pattern).header.name


def _matching(state: State, pattern: str, names: list[str]) -> list[str]:
    found = [name for name in names if matches(name, [pattern])]
    if not found and not NAME_PATTERN.fullmatch(pattern):
        places = {(base / pattern).resolve() for base in (caller.folder(), state.root)}
        for name in versions.active_names(state):
            file = (state.root / next(iter(versions.files(state, name)))).resolve()
            if any(file.is_relative_to(place) for place in places):
                found.append(name)
    if found:
        return found
    from pcli.chains.modified import read_project_files

    try:
        written = read_project_files(state.root, state.settings).select([pattern])[0]
    except PcError as error:
        hint = did_you_mean(pattern, names) or error.hint
        raise PcError(error.message, place=error.place, hint=hint) from None
    hint = f"Activate it with `pc activate {written}`, or try its file with `pc run {written} --draft`."
    raise PcError(f"{written} is not active.", hint=hint)


def refuse_unknown(state: State, patterns: Sequence[str]) -> None:
    """A misspelt name must not pass for a chain with nothing wrong. A pattern may match nothing yet."""
    names = versions.known_names(state)
    for pattern in patterns:
        if not set(pattern) & set("*?[") and not spelling(pattern, names):
            raise PcError(f"no chain {pattern} has ever been active.", hint=did_you_mean(pattern, names))


def is_chosen(chain: str | None, patterns: Sequence[str]) -> bool:
    """No patterns choose every chain."""
    return not patterns or matches(chain or "", patterns)
