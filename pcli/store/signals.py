"""Queries on what starts and interrupts wait for: raises, files and other chains' runs."""

import hashlib
import json
import math
import os
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from typing import NamedTuple

from pcli.core.run import Run
from pcli.core.timing.nights import Work
from pcli.store import runs, work_days
from pcli.store.state import State, from_json, to_json
from pcli.system.files import File


class Raised(NamedTuple):
    event: str
    at: float
    params: dict[str, str]
    origin: str


class Offered(NamedTuple):
    """A raise that a wait may pass on."""

    id: int
    at: float
    origin: str
    work: Work | None  # None for one from outside
    is_rerun: bool  # it repeats work on which the step had passed, for other dates only


class Movement(NamedTuple):
    path: bytes
    is_gone: bool
    touched: float


class RaiseCursor(NamedTuple):
    raise_id: int = 0
    reserved_until: float = 0.0


def add_raise(
    state: State, event: str, shown_params: Mapping[str, str], origin: str, cause: Run | None = None
) -> None:
    values: list[object] = [event, state.clock(), to_json(shown_params), origin]
    if cause:
        work = [event.lower(), dict(shown_params), cause.chain.lower(), cause.date, cause.file]
        digest = hashlib.sha256(json.dumps([*work, cause.shown_params], sort_keys=True).encode()).hexdigest()
        values += [to_json(work_days.work_of(state, cause)), cause.date, digest[:24], cause.slot]
    state.db.execute(
        """INSERT INTO raises (event, at, params, origin, raiser, date, work, slot)
           VALUES (?, ?, ?, ?, ?, ?, ?, ?)""",
        values if cause else values + [None] * 4,
    )


def latest_raises(state: State, event: str | None, count: int) -> list[Raised]:
    query = """SELECT event, at, params, origin FROM raises
               WHERE ?1 IS NULL OR event = ?1 ORDER BY id DESC LIMIT ?2"""
    rows = state.db.execute(query, [event, count])
    return [Raised(name, at, json.loads(params), origin) for name, at, params, origin in rows]


def newest_raise(state: State, event: str, after_id: int, since: float, until: float) -> int | None:
    query = "SELECT id FROM raises WHERE event = ? AND id > ? AND at BETWEEN ? AND ? ORDER BY id DESC LIMIT 1"
    row = state.db.execute(query, [event, after_id, since, until]).fetchone()
    return row[0] if row else None


def unused_raises(
    state: State, run: Run, step: str, event: str, after_id: int, use_mark: int
) -> list[Offered]:
    """Newest first: those after that one, and those for the run's date since the step's activation.

    Uses after `use_mark` do not matter, since one raise releases all the runs that wait for it.
    """
    query = """SELECT id, at, origin, raiser, date <> ?3 AND (
                   SELECT max(used.date = ?3) FROM used_raises used WHERE used.work = raises.work
                   AND chain = lower(?5) AND step = lower(?6) AND used.at < raises.at
                   AND (raises.slot IS NULL OR used.slot = raises.slot)) IS 0
               FROM raises WHERE id IN (
                   SELECT id FROM raises WHERE event = ?1 AND id > ?2
                   UNION ALL SELECT id FROM raises WHERE event = ?1 AND date = ?3 AND id > ?4)
               AND NOT EXISTS (SELECT 1 FROM raise_uses used WHERE raise_id = raises.id
                               AND chain = lower(?5) AND step = lower(?6) AND used.id <= ?7)
               ORDER BY id DESC"""
    activated = cursor(state, run.chain, step, "").raise_id
    rows = state.db.execute(query, [event, after_id, run.date, activated, run.chain, step, use_mark])
    return [
        Offered(number, at, origin, work and from_json(work, Work), bool(is_rerun))
        for number, at, origin, work, is_rerun in rows
    ]


def use_raises(state: State, run: Run, step: str, raise_ids: Iterable[int]) -> None:
    """`raise_uses` has each raise, and `used_raises` its work with the date that it has released."""
    rows = [(number, run.chain.lower(), step.lower()) for number in raise_ids]
    state.db.executemany("INSERT OR IGNORE INTO raise_uses (raise_id, chain, step) VALUES (?, ?, ?)", rows)
    state.db.executemany(
        """INSERT INTO used_raises (chain, step, work, slot, date, at)
           SELECT ?2, ?3, work, slot, ?4, ?5 FROM raises WHERE id = ?1 AND work IS NOT NULL""",
        [(*row, run.date, state.clock()) for row in rows],
    )


def latest_use(state: State) -> int:
    return int(state.db.execute("SELECT coalesce(max(id), 0) FROM raise_uses").fetchone()[0])


def runs_waiting_for(state: State, event: str) -> list[Run]:
    condition = """status IN ('running', 'waiting') AND EXISTS (
        SELECT 1 FROM instances INDEXED BY instances_waiting
        WHERE run = runs.id AND instances.status = 'waiting'
        AND json_extract(wait, '$.event') = ? COLLATE NOCASE)"""
    return runs.select(state, condition, event)


def cursor(state: State, chain: str, step: str, event: str) -> RaiseCursor:
    query = """SELECT raise_id, reserved_until FROM raise_marks
               WHERE chain = ? AND step = ? AND event IN (?, '') ORDER BY raise_id DESC, event DESC"""
    return RaiseCursor(*state.db.execute(query, [chain, step, event]).fetchone() or ())


def set_cursor(state: State, chain: str, step: str, event: str, new: RaiseCursor) -> None:
    state.db.execute("INSERT OR REPLACE INTO raise_marks VALUES (?, ?, ?, ?, ?)", [chain, step, event, *new])


def ignore_raises_so_far(state: State, chain: str, steps: Iterable[str]) -> None:
    """Raises until now do not count for these steps."""
    query = "INSERT OR REPLACE INTO raise_marks SELECT ?, ?, '', coalesce(max(id), 0), 0 FROM raises"
    state.db.executemany(query, [(chain, step) for step in steps])


def unseen(
    state: State, chain: str, step: str, files: Iterable[File], before: float = float("inf")
) -> list[File]:
    """Those that are new, changed or moved back, or that were first seen from `before` until now.

    A file that was moved back has a new ctime. One whose share dropped out and returned has its old one.
    """
    if not (files := list(files)):
        return []
    query = """SELECT path, signature, gone_at, last_touched FROM seen_files
               WHERE chain = ? AND step = ? AND at NOT BETWEEN ? AND ?"""
    place_of, seen_until = _places(state), dict[tuple[str, str], float]()
    for name, signature, gone_at, touched in state.db.execute(query, [chain, step, before, state.clock()]):
        key = place_of(name), signature
        seen_until[key] = max(seen_until.get(key, 0), math.inf if gone_at is None else touched)
    return [
        file for file in files if file.touched > seen_until.get((place_of(file.name), file.signature), -1)
    ]


def _places(state: State) -> Callable[[str | bytes], str]:
    """A file is known by where it lies, however a pattern spells its folder."""
    real_folder = cache(lambda folder: os.path.realpath(state.root / folder))

    def place_of(name: str | bytes) -> str:
        folder, last = os.path.split(os.fsdecode(name))
        return os.path.join(real_folder(folder), last)

    return place_of


def remember_files(state: State, chain: str, step: str, files: Iterable[File]) -> None:
    now = state.clock()
    rows = [(chain, step, os.fsencode(file.name), file.signature, now, file.touched) for file in files]
    state.db.executemany("INSERT OR REPLACE INTO seen_files VALUES (?, ?, ?, ?, ?, NULL, ?)", rows)


def find_movements(state: State, chain: str, step: str, present: Iterable[File]) -> list[Movement]:
    """What has happened to the seen files, other than a change of their content. Changes nothing."""
    place_of = _places(state)
    touched = {place_of(file.name): file.touched for file in present}
    query = "SELECT path, gone_at NOT NULL, last_touched, at FROM seen_files WHERE chain = ? AND step = ?"
    found = []
    for path, was_gone, last_touched, seen_at in state.db.execute(query, [chain, step]):
        if (now_touched := touched.get(place_of(path))) is None:
            if not was_gone:
                found.append(Movement(path, True, last_touched or seen_at))
        elif now_touched <= last_touched if was_gone else now_touched != last_touched:
            found.append(Movement(path, False, now_touched))  # its share is back, or it had a chmod
    return found


def record_movements(state: State, chain: str, step: str, movements: Iterable[Movement]) -> None:
    now = state.clock()
    state.db.executemany(
        "UPDATE seen_files SET gone_at = ?, last_touched = ? WHERE chain = ? AND step = ? AND path = ?",
        [(now if each.is_gone else None, each.touched, chain, step, each.path) for each in movements],
    )


def fire_chain_link(state: State, run_id: int, chain: str, outcome: str) -> bool:
    """False if it has fired for this run before."""
    query = "INSERT OR IGNORE INTO fired_chain_links VALUES (?, ?, ?)"
    return state.db.execute(query, [run_id, chain, outcome]).rowcount > 0


def rearm_chain_links(state: State, run: Run) -> list[str]:
    """Lets the links that the run's success has fired fire again. Gives the chains that they start."""
    condition = "run = ? AND (outcome = 'success' OR (outcome = 'always' AND ?))"
    values = [run.id, run.status == "success"]
    rows = state.db.execute(f"SELECT DISTINCT chain FROM fired_chain_links WHERE {condition}", values)
    chains = [chain for (chain,) in rows]
    state.db.execute(f"DELETE FROM fired_chain_links WHERE {condition}", values)
    return chains
