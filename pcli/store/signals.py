"""Queries on what starts and interrupts wait for: raises, files and other chains' runs."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from pcli.model.run import Run, StartRequest
from pcli.store import runs
from pcli.store.rows import from_json, to_json
from pcli.store.state import State
from pcli.system.files import File


class Raised(NamedTuple):
    event: str
    at: float
    params: dict[str, str]
    origin: str


class Collected(NamedTuple):
    event: str
    at: float
    request: StartRequest


class Mark(NamedTuple):
    raise_id: int = 0
    reserved_until: float = 0.0


def add_raise(state: State, event: str, shown_params: Mapping[str, str], origin: str) -> None:
    values = [event, state.clock(), to_json(shown_params), origin]
    state.db.execute("INSERT INTO raises (event, at, params, origin) VALUES (?, ?, ?, ?)", values)


def latest_raises(state: State, event: str | None, count: int) -> list[Raised]:
    query = """SELECT event, at, params, origin FROM raises
               WHERE ?1 IS NULL OR event = ?1 ORDER BY id DESC LIMIT ?2"""
    rows = state.db.execute(query, [event, count])
    return [Raised(name, at, json.loads(params), origin) for name, at, params, origin in rows]


def newest_raise(state: State, event: str, after_id: int, since: float, until: float) -> int | None:
    query = "SELECT id FROM raises WHERE event = ? AND id > ? AND at BETWEEN ? AND ? ORDER BY id DESC LIMIT 1"
    row = state.db.execute(query, [event, after_id, since, until]).fetchone()
    return row[0] if row else None


def runs_waiting_for(state: State, event: str) -> list[Run]:
    condition = """status IN ('running', 'waiting') AND EXISTS (
        SELECT 1 FROM instances INDEXED BY instances_waiting
        WHERE run = runs.id AND instances.status = 'waiting'
        AND json_extract(wait, '$.event') = ? COLLATE NOCASE)"""
    return runs.select(state, condition, event)


def mark(state: State, chain: str, step: str, event: str) -> Mark:
    query = """SELECT raise_id, reserved_until FROM raise_marks
               WHERE chain = ? AND step = ? AND event IN (?, '') ORDER BY raise_id DESC, event DESC"""
    return Mark(*state.db.execute(query, [chain, step, event]).fetchone() or ())


def set_mark(state: State, chain: str, step: str, event: str, new: Mark) -> None:
    state.db.execute("INSERT OR REPLACE INTO raise_marks VALUES (?, ?, ?, ?, ?)", [chain, step, event, *new])


def mark_activation(state: State, chain: str, steps: Iterable[str]) -> None:
    """Raises until now do not count for these steps."""
    query = "INSERT OR REPLACE INTO raise_marks SELECT ?, ?, '', coalesce(max(id), 0), 0 FROM raises"
    state.db.executemany(query, [(chain, step) for step in steps])


def collected(state: State, chain: str) -> list[Collected]:
    rows = state.db.execute("SELECT event, at, request FROM collected WHERE chain = ? ORDER BY at", [chain])
    return [Collected(event, at, from_json(request, StartRequest)) for event, at, request in rows]


def set_collected(state: State, chain: str, held: Iterable[Collected]) -> None:
    state.db.execute("DELETE FROM collected WHERE chain = ?", [chain])
    rows = [(chain, each.event, each.at, to_json(each.request)) for each in held]
    state.db.executemany("INSERT OR REPLACE INTO collected VALUES (?, ?, ?, ?)", rows)


def hold_start(state: State, request: StartRequest) -> None:
    state.db.execute(
        "INSERT INTO held_starts (chain, request) VALUES (?, ?)", [request.chain, to_json(request)]
    )


def held_counts(state: State) -> dict[str, int]:
    """By chain."""
    return dict(state.db.execute("SELECT chain, count(*) FROM held_starts GROUP BY chain ORDER BY min(id)"))


def take_held_starts(state: State, chain: str) -> list[StartRequest]:
    rows = state.db.execute("SELECT request FROM held_starts WHERE chain = ? ORDER BY id", [chain]).fetchall()
    state.db.execute("DELETE FROM held_starts WHERE chain = ?", [chain])
    return [from_json(request, StartRequest) for (request,) in rows]


def unseen(
    state: State, chain: str, step: str, files: list[File], before: float = float("inf")
) -> list[File]:
    """Those that are new or changed, or that were first seen at `before` or later."""
    query = "SELECT 1 FROM seen_files WHERE chain = ? AND step = ? AND path = ? AND signature = ? AND at < ?"
    return [
        file
        for file in files
        if not state.db.execute(
            query, [chain, step, os.fsencode(file.name), file.signature, before]
        ).fetchone()
    ]


def mark_seen(state: State, chain: str, step: str, files: Iterable[File]) -> None:
    rows = [(chain, step, os.fsencode(file.name), file.signature, state.clock()) for file in files]
    state.db.executemany("INSERT OR REPLACE INTO seen_files VALUES (?, ?, ?, ?, ?)", rows)


def fire_chain_link(state: State, run_id: int, chain: str, outcome: str) -> bool:
    """False if it has fired for this run before."""
    query = "INSERT OR IGNORE INTO fired_chain_links VALUES (?, ?, ?)"
    return state.db.execute(query, [run_id, chain, outcome]).rowcount > 0
