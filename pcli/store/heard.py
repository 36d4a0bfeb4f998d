"""Who has heard of what, and how far each watchdog has looked."""

import json
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from pcli.store.state import State

EVERYONE = "*"  # the address of an acknowledgement


class Mark(NamedTuple):
    """The identity of a piece of news. Who has heard all of its parts has heard the whole."""

    key: str
    parts: tuple["Mark", ...] = ()
    same_as: str | None = None  # another key that counts as this one

    def with_parts(self) -> Iterator["Mark"]:
        yield self
        for part in self.parts:
            yield from part.with_parts()


class Pass(NamedTuple):
    watchdog: str
    at: float
    since: float
    chains: list[str]


def has_heard(state: State, address: str | None, mark: Mark, undelivered: Container[int] = ()) -> bool:
    """With no address: whether anybody has. The letters that are `undelivered` do not count."""
    query = "SELECT letter FROM heard WHERE key IN (?1, ?2) AND (?3 IS NULL OR address IN (?3, ?4))"
    rows = state.db.execute(query, [mark.key, mark.same_as, address, EVERYONE]).fetchall()
    if any(letter not in undelivered for (letter,) in rows):
        return True
    return bool(mark.parts) and all(has_heard(state, address, part, undelivered) for part in mark.parts)


def record(state: State, address: str, mark: Mark, run: int | None, letter: int | None = None) -> None:
    rows = [(each.key, address, state.clock(), run, letter) for each in mark.with_parts()]
    state.db.executemany("INSERT OR IGNORE INTO heard VALUES (?, ?, ?, ?, ?)", rows)


def acknowledge(state: State, mark: Mark, run: int | None) -> None:
    """Only the smallest parts, so that one more failure in a run that is still working is news."""
    for each in mark.with_parts():
        if not each.parts:
            record(state, EVERYONE, each, run)


def is_acknowledged(state: State, mark: Mark) -> bool:
    return has_heard(state, EVERYONE, mark)


def take_back(state: State, letters: Iterable[int]) -> None:
    state.db.executemany("DELETE FROM heard WHERE letter = ?", [(each,) for each in letters])


def passes(state: State) -> list[Pass]:
    """Each watchdog's latest."""
    rows = state.db.execute("SELECT watchdog, at, since, chains FROM watchdog_passes")
    return [Pass(name, at, since, json.loads(chains)) for name, at, since, chains in rows]


def last_pass(state: State, watchdog: str) -> Pass | None:
    return next((each for each in passes(state) if each.watchdog.lower() == watchdog.lower()), None)


def save_pass(state: State, done: Pass) -> None:
    values = [done.watchdog, done.at, done.since, json.dumps(done.chains)]
    state.db.execute("INSERT OR REPLACE INTO watchdog_passes VALUES (?, ?, ?, ?)", values)
