"""Queries on the runs that need a person's attention. Each has an index of its own."""

import json
from collections.abc import Iterable, Mapping

import msgspec

from pcli.model.chain import CLOCK_STARTS, Chain
from pcli.model.run import Run
from pcli.store import runs
from pcli.store.state import State

_RED = "status IN ('failed', 'crashed') AND NOT acknowledged"
_PASSED_OVER = "(status = 'superseded' OR skip_cause IN ('outage', 'behind')) AND NOT acknowledged"
LOST_SLOTS = """SELECT id FROM runs INDEXED BY runs_lost WHERE skip_cause IN ('outage', 'behind')
                AND NOT acknowledged AND (SELECT active FROM chains WHERE name = chain) IS NOT NULL"""
_LIVE_DEADLINES = "FROM runs INDEXED BY runs_live_deadlines WHERE ended IS NULL AND deadline IS NOT NULL"


def red_runs(state: State, failing: Iterable[int]) -> dict[str, list[int]]:
    """The numbers of the red runs that nobody has acknowledged, by chain.

    One whose parent is red too, or is among the live runs that are `failing`, is left to that parent.
    """
    rows = state.db.execute(
        f"""SELECT chain, group_concat(id) FROM runs child INDEXED BY runs_red
            WHERE {_RED} AND (parent IS NULL OR parent NOT IN ({",".join(map(str, failing))})
                              AND NOT EXISTS (SELECT 1 FROM runs WHERE id = child.parent AND {_RED}))
            GROUP BY chain"""
    )
    return {chain: list(map(int, ids.split(","))) for chain, ids in rows}


def last_superseded(state: State, since: float) -> list[Run]:
    """Of each chain, the latest run that was superseded and is not acknowledged."""
    latest = f"""SELECT max(id) FROM runs INDEXED BY runs_passed_over
                 WHERE {_PASSED_OVER} AND +status = 'superseded' AND ended >= ? GROUP BY chain"""
    return runs.select(state, f"id IN ({latest}) ORDER BY id DESC", since)


def lost_slots(state: State) -> list[Run]:
    """The active chains' records of slots that did not run, unless acknowledged. Newest first."""
    return runs.select(state, f"id IN ({LOST_SLOTS}) ORDER BY id DESC")


def dates_run_by_hand(state: State, chain: str, first: str, since: float) -> set[str]:
    """The run dates, from `first` on. A run that failed counts, as it has a finding of its own."""
    query = """SELECT date FROM runs INDEXED BY runs_by_hand WHERE trigger = 'manual' AND chain = ?
               AND date >= ? AND created > ? AND status NOT IN ('skipped', 'cancelled', 'superseded')"""
    return {day for (day,) in state.db.execute(query, [chain, first, since])}


def never_scheduled(state: State) -> list[tuple[Chain, int, float]]:
    """The active clock chains that nobody has scheduled or unscheduled, with version and activation."""
    query = """SELECT head, number, activated FROM chains
               JOIN versions ON versions.chain = name AND number = active
               WHERE NOT EXISTS (SELECT 1 FROM schedules WHERE chain = name AND (scheduled OR withdrawn))
               AND json_extract(head, '$.start.kind') IN (SELECT value FROM json_each(?))"""
    rows = state.db.execute(query, [json.dumps(list(CLOCK_STARTS))])
    return [(msgspec.json.decode(header, type=Chain), number, at) for header, number, at in rows]


def scheduled_headers(state: State, kind: str) -> list[Chain]:
    """Of the scheduled chains with that kind of start."""
    query = """SELECT head FROM schedules JOIN chains ON name = schedules.chain
               JOIN versions ON versions.chain = name AND number = active WHERE scheduled AND kind = ?"""
    return [msgspec.json.decode(header, type=Chain) for (header,) in state.db.execute(query, [kind])]


def was_any_chain_active(state: State) -> bool:
    return state.db.execute("SELECT 1 FROM chains").fetchone() is not None


def closed_windows(state: State, chain: str) -> dict[float, str]:
    """The events that each lacked, by the moment at which it closed."""
    return dict(
        state.db.execute("SELECT closed, missing FROM closed_windows WHERE chain = lower(?)", [chain])
    )


def keep_closed_windows(state: State, chain: str, windows: Mapping[float, str]) -> None:
    """Replaces the chain's earlier ones."""
    state.db.execute("DELETE FROM closed_windows WHERE chain = lower(?)", [chain])
    rows = [(chain, closed, missing) for closed, missing in windows.items()]
    state.db.executemany("INSERT INTO closed_windows (chain, closed, missing) VALUES (lower(?), ?, ?)", rows)


def suspects(state: State, since: float) -> list[Run]:
    """The runs that may have a finding: the live, and those that ended badly or late from then on."""
    is_bad = f"{_RED} OR {_PASSED_OVER} OR ended > deadline AND NOT acknowledged"
    return runs.select(state, f"ended IS NULL OR ended >= ? AND ({is_bad}) ORDER BY +id", since)


def overdue(state: State, now: float) -> set[int]:
    """The live runs that are past their deadline."""
    return {run_id for (run_id,) in state.db.execute(f"SELECT id {_LIVE_DEADLINES} AND deadline <= ?", [now])}


def next_deadline(state: State, now: float) -> float | None:
    query = f"SELECT min(deadline) {_LIVE_DEADLINES} AND deadline > ?"
    deadline: float | None = state.db.execute(query, [now]).fetchone()[0]
    return deadline


def has_run_due_between(state: State, chain: str, begin: float, end: float) -> bool:
    query = """SELECT 1 FROM runs INDEXED BY runs_by_deadline
               WHERE chain = ? AND deadline >= ? AND deadline < ? AND status <> 'skipped'"""
    return state.db.execute(query, [chain, begin, end]).fetchone() is not None


def was_deadline_met(state: State, chain: str, deadline: float) -> bool:
    query = """SELECT 1 FROM runs INDEXED BY runs_by_deadline
               WHERE chain = ? AND deadline = ? AND status = 'success' AND ended <= deadline"""
    return state.db.execute(query, [chain, deadline]).fetchone() is not None


def lost_slots_before(state: State, record: Run, since: float) -> bool:
    """Whether the chain has lost slots behind an earlier run than the one that this record names."""
    query = """SELECT 1 FROM runs WHERE status = 'skipped' AND chain = ? AND id < ? AND created >= ?
               AND skip_cause = 'behind' AND other_run IS NOT ? ORDER BY id DESC"""
    return state.db.execute(query, [record.chain, record.id, since, record.other_run]).fetchone() is not None


def durations_before(state: State, run: Run, count: int) -> list[float]:
    """Of the chain's last green runs."""
    query = """SELECT ended - started FROM runs WHERE status = 'success' AND chain = ?
               AND id < ? AND started IS NOT NULL ORDER BY id DESC LIMIT ?"""
    return [seconds for (seconds,) in state.db.execute(query, [run.chain, run.id, count])]


def repairs_in_family(state: State, run_id: int) -> int:
    """The repair rounds of the run and of all runs below it."""
    query = """WITH RECURSIVE family (id, round) AS (
                   SELECT id, round FROM runs WHERE id = ?
                   UNION ALL SELECT runs.id, runs.round FROM runs JOIN family ON runs.parent = family.id)
               SELECT sum(round) FROM family"""
    return int(state.db.execute(query, [run_id]).fetchone()[0])


def expecting_signals(state: State, limit: int = -1) -> list[tuple[Chain, float]]:
    """The headers of the scheduled event and file chains whose deadline is a time of day, with `since`."""
    query = """SELECT head, since FROM schedules JOIN chains ON name = schedules.chain
               JOIN versions ON versions.chain = name AND number = active
               WHERE scheduled AND kind IN ('event', 'events', 'file')
               AND instr(head, '"deadline":"') LIMIT ?"""
    return [
        (msgspec.json.decode(header, type=Chain), since) for header, since in state.db.execute(query, [limit])
    ]
