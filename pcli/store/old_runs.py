"""Queries for pruning."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress

from pcli.store import runs, trouble
from pcli.store.state import State

_TABLES_BY_RUN = (
    "instances",
    "attempts",
    "notes",
    "lock_waits",
    "fired_chain_links",
    "heard",
    "red_spells",
    "clock_readings",
)


def top_runs(state: State, before: float) -> list[tuple[int, str]]:
    """Number and chain of the runs that ended before then and have no parent."""
    query = """SELECT id, chain FROM runs run WHERE ended < ?
               AND (parent IS NULL OR NOT EXISTS (SELECT 1 FROM runs WHERE id = run.parent)) ORDER BY id"""
    return state.db.execute(query, [before]).fetchall()


def still_needed(state: State) -> set[int]:
    """Each chain's latest run, the lost starts, and the runs that those which can go on refer to."""
    rows = state.db.execute(
        f"""SELECT (SELECT max(id) FROM runs WHERE chain = name) FROM chains
            UNION ALL SELECT (SELECT id FROM runs WHERE chain = name AND started IS NOT NULL
                              ORDER BY id DESC LIMIT 1) FROM chains
            UNION ALL SELECT run FROM environments
            UNION ALL {trouble.LOST_SLOTS}
            UNION ALL SELECT previous FROM runs WHERE {runs.IS_LIVE}
            UNION ALL SELECT other_run FROM runs WHERE {runs.IS_LIVE}"""
    )
    return {run_id for (run_id,) in rows if run_id is not None}


def delete(state: State, run_ids: Sequence[int]) -> None:
    rows = [(run_id,) for run_id in run_ids]
    for table in _TABLES_BY_RUN:
        state.db.executemany(f"DELETE FROM {table} WHERE run = ?", rows)
    state.db.executemany("DELETE FROM runs WHERE id = ?", rows)


def forget_told(state: State, before: float) -> None:
    """Who has heard of the findings that have no run."""
    state.db.execute("DELETE FROM heard WHERE run IS NULL AND at < ?", [before])


def forget_raises(state: State, before: float) -> None:
    """But none that an interrupt can still pass on: an event's newest, or one for a repair or a live run."""
    oldest_live = state.db.execute(f"SELECT min(created) FROM runs WHERE {runs.IS_LIVE}").fetchone()[0]
    state.db.execute(
        """DELETE FROM raises WHERE at < ?
           AND id NOT IN (SELECT max(id) FROM raises GROUP BY event)
           AND id NOT IN (SELECT max(id) FROM raises WHERE work IS NULL
                          OR work NOT IN (SELECT work FROM used_raises) GROUP BY event)
           AND NOT EXISTS (SELECT 1 FROM raise_marks mark WHERE mark.event = raises.event
                           AND raises.id > raise_id AND at <= reserved_until)""",
        [min(before, oldest_live or before)],
    )


def forget_marks(state: State, before: float) -> None:
    """Those of files that have been gone since then, and of the works that interrupts passed on."""
    state.db.execute("DELETE FROM seen_files WHERE gone_at < ?", [before])
    still_raised = "SELECT work FROM raises WHERE work IS NOT NULL"
    state.db.execute(f"DELETE FROM used_raises WHERE at < ? AND work NOT IN ({still_raised})", [before])


def shrink(state: State) -> None:
    """Free pages are used again anyway, so the file is rewritten only if it would halve."""
    free, pages = (
        state.db.execute(f"PRAGMA {name}").fetchone()[0] for name in ("freelist_count", "page_count")
    )
    if free * 2 > pages:
        with suppress(sqlite3.OperationalError):  # there is no room for the copy
            state.db.execute("VACUUM")
            state.db.execute("PRAGMA wal_checkpoint(PASSIVE)")
