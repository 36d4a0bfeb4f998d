"""Queries on the `lock` of steps. A lock is held by running attempts, and waited for in order."""

from pcli.model.run import Run
from pcli.store import runs
from pcli.store.state import State


def holders(state: State, lock: str) -> list[tuple[int, int]]:
    """The run and the instance of each attempt that holds the lock."""
    query = "SELECT run, instance FROM attempts WHERE lock = ? AND lock IS NOT NULL AND status = 'running'"
    return state.db.execute(query, [lock]).fetchall()


def waiters(state: State, lock: str) -> list[Run]:
    rows = state.db.execute("SELECT run FROM lock_waits WHERE lock = ? ORDER BY id", [lock]).fetchall()
    return [run for (run_id,) in rows if (run := runs.find(state, run_id))]


def line_up(state: State, lock: str, run_id: int) -> None:
    state.db.execute("INSERT OR IGNORE INTO lock_waits (lock, run) VALUES (?, ?)", [lock, run_id])


def leave_line(state: State, run_id: int, lock: str | None = None) -> bool:
    """False if the run was not in line."""
    query = "DELETE FROM lock_waits WHERE run = ?1 AND (?2 IS NULL OR lock = ?2)"
    return state.db.execute(query, [run_id, lock]).rowcount > 0
