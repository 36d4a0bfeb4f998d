"""Queries on how long green runs took, for forecasts and early warnings. No trial or backfill counts."""

from pcli.model.run import Run
from pcli.store import runs
from pcli.store.history import RECENT_RUNS
from pcli.store.state import State

LEAST_GREEN_RUNS = 5  # fewer are no ground for a warning
_USUAL = f"{runs.IS_REAL} AND NOT is_backfill"
_RECENT = (
    f"FROM runs WHERE status = 'success' AND chain = ? AND {_USUAL} ORDER BY id DESC LIMIT {RECENT_RUNS}"
)
_LONGEST_START_UP = 1.0  # seconds; a first step that starts later than this has waited for something


def has_enough_green_runs(state: State, chain: str) -> bool:
    query = f"SELECT count(*) FROM (SELECT 1 {_RECENT})"
    return bool(state.db.execute(query, [chain]).fetchone()[0] >= LEAST_GREEN_RUNS)


def green_lengths(state: State, chain: str) -> list[float]:
    """In seconds. A repaired run is left out, for its time includes the wait for a person."""
    query = f"""SELECT ended - started FROM (SELECT ended, started, round {_RECENT})
                WHERE round = 0 AND started IS NOT NULL"""
    return [seconds for (seconds,) in state.db.execute(query, [chain])]


def longest_attempts(state: State, chain: str) -> dict[str, float]:
    """By lower-case name, for the steps that have succeeded in enough of the recent green runs."""
    query = f"""SELECT lower(step), max(attempts.ended - attempts.started) FROM attempts
                JOIN instances ON instances.run = attempts.run AND instances.number = attempts.instance
                WHERE attempts.run IN (SELECT id {_RECENT}) AND attempts.status = 'success'
                GROUP BY 1 HAVING count(DISTINCT attempts.run) >= ?"""
    return dict(state.db.execute(query, [chain, LEAST_GREEN_RUNS]))


def start_up_seconds(state: State) -> float:
    """How long a runner usually needs on this machine before it starts a step."""
    from statistics import median

    query = """SELECT instances.started - latest.started
               FROM (SELECT id, started FROM runs ORDER BY id DESC LIMIT 200) latest
               JOIN instances ON run = id AND number = 1"""
    rows = state.db.execute(query)
    found = [each for (each,) in rows if each is not None and 0 <= each <= _LONGEST_START_UP]
    return float(median(found)) if found else 0.0


def still_red(state: State, since: float) -> list[Run]:
    """The runs that have ended red since then, unless acknowledged or followed by another of their chain."""
    condition = f"""id IN (SELECT id FROM runs INDEXED BY runs_by_end WHERE ended >= ?
                           AND +status IN ('failed', 'crashed') AND NOT acknowledged AND {_USUAL})
                    AND NOT EXISTS (SELECT 1 FROM runs later INDEXED BY runs_by_chain
                                    WHERE later.chain = runs.chain AND later.id > runs.id
                                    AND +status != 'skipped' AND {_USUAL}) ORDER BY id"""
    return runs.select(state, condition, since)


def followers_with_deadline(state: State) -> list[str]:
    """The scheduled chains that another can start, and whose deadline is a time of day."""
    query = """SELECT name FROM chains JOIN versions ON versions.chain = name AND number = active
               WHERE name IN (SELECT chain FROM listeners) AND instr(head, '"deadline":"')"""
    return [name for (name,) in state.db.execute(query)]


def pass_on_news(state: State, key: str, also: str) -> None:
    """Whoever has heard of `key` now counts as having heard of `also`."""
    query = "INSERT OR IGNORE INTO heard SELECT ?, address, at, run, letter FROM heard WHERE key = ?"
    state.db.execute(query, [also, key])
