"""Who has been notified of what, how far each watchdog has looked, and which chains are red.

A red spell lasts from a chain's failure to its next green run. Each set of params has its own.
"""

import json
from collections.abc import Container, Iterable, Iterator
from typing import NamedTuple

from pcli.model.run import Run
from pcli.store.state import State

EVERYONE = "*"  # the address of an acknowledgement


class FindingKey(NamedTuple):
    """The identity of a piece of news. Who has heard all of its parts has heard the whole."""

    key: str
    parts: tuple["FindingKey", ...] = ()
    same_as: str | None = None  # another key that counts as this one

    def with_parts(self) -> Iterator["FindingKey"]:
        yield self
        for part in self.parts:
            yield from part.with_parts()


class Pass(NamedTuple):
    watchdog: str
    at: float
    since: float
    chains: list[str]


def was_notified(
    state: State, address: str | None, mark: FindingKey, undelivered: Container[int] = ()
) -> bool:
    """With no address: whether anybody has. The letters that are `undelivered` do not count."""
    query = "SELECT letter FROM heard WHERE key IN (?1, ?2) AND (?3 IS NULL OR address IN (?3, ?4))"
    rows = state.db.execute(query, [mark.key, mark.same_as, address, EVERYONE]).fetchall()
    if any(letter not in undelivered for (letter,) in rows):
        return True
    return bool(mark.parts) and all(was_notified(state, address, part, undelivered) for part in mark.parts)


def record(state: State, address: str, mark: FindingKey, run: int | None, letter: int | None = None) -> None:
    rows = [(each.key, address, state.clock(), run, letter) for each in mark.with_parts()]
    state.db.executemany("INSERT OR IGNORE INTO heard VALUES (?, ?, ?, ?, ?)", rows)


def acknowledge(state: State, mark: FindingKey, run: int | None) -> None:
    """Only the smallest parts, so that one more failure in a run that is still working is news."""
    for each in mark.with_parts():
        if not each.parts:
            record(state, EVERYONE, each, run)


def is_acknowledged(state: State, mark: FindingKey) -> bool:
    return was_notified(state, EVERYONE, mark)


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


def extend_red_spell(state: State, run: Run) -> None:
    """The run has ended red, which begins a spell if there is none."""
    state.db.execute(
        """INSERT INTO red_spells (chain, params, first_run, run) VALUES (?1, ?2, ?3, ?3)
           ON CONFLICT (chain, params) DO UPDATE SET run = max(run, ?3)""",
        [*_key(run), run.id],
    )


def first_red_run(state: State, run: Run) -> int:
    """The run that began the present spell, or this one if there is none."""
    query = "SELECT first_run FROM red_spells WHERE chain = ? AND params = ?"
    row = state.db.execute(query, _key(run)).fetchone()
    return int(row[0]) if row else run.id


def end_red_spell(state: State, run: Run) -> bool:
    """The run has ended green. Tells whether that ends a spell: it does not while a later run is red."""
    query = "DELETE FROM red_spells WHERE chain = ? AND params = ? AND run <= ?"
    return state.db.execute(query, [*_key(run), run.id]).rowcount > 0


def _key(run: Run) -> tuple[str, str]:
    return run.chain.lower(), json.dumps(run.shown_params, sort_keys=True)
