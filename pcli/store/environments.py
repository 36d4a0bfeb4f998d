"""A run's environment and secrets, kept only while they are needed."""

import json
from collections.abc import Iterable, Mapping

from pcli.store.rows import to_json
from pcli.store.state import State


def variables(state: State, run_id: int) -> dict[str, str]:
    row = state.db.execute("SELECT variables FROM environments WHERE run = ?", [run_id]).fetchone()
    return dict(json.loads(row[0])) if row else {}


def secrets(state: State, run_id: int) -> set[str]:
    row = state.db.execute("SELECT secrets FROM environments WHERE run = ?", [run_id]).fetchone()
    return set(json.loads(row[0])) if row else set()


def keep(state: State, run_id: int, env: Mapping[str, str], new_secrets: Iterable[str]) -> None:
    """Earlier secrets stay: a crashed attempt's log may still hold them."""
    known = secrets(state, run_id).union(new_secrets)
    values = [run_id, to_json(dict(env)), to_json(sorted(known))]
    state.db.execute("INSERT OR REPLACE INTO environments VALUES (?, ?, ?)", values)


def forget_if_done(state: State, run_id: int) -> None:
    state.db.execute(
        """DELETE FROM environments WHERE run = ?1
           AND EXISTS (SELECT 1 FROM runs WHERE id = ?1 AND ended IS NOT NULL AND NOT resumable)
           AND NOT EXISTS (SELECT 1 FROM attempts WHERE run = ?1 AND status = 'running' AND has_process)""",
        [run_id],
    )


def with_open_processes(state: State, chain: str | None) -> list[int]:
    """The runs whose attempts may have processes. All of them still have their environment."""
    rows = state.db.execute(
        """SELECT run FROM environments CROSS JOIN runs ON id = run WHERE (?1 IS NULL OR chain = ?1)
           AND started IS NOT NULL AND EXISTS (
               SELECT 1 FROM attempts WHERE run = runs.id AND attempts.status = 'running' AND has_process)""",
        [chain],
    )
    return [run_id for (run_id,) in rows]
