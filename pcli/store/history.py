"""What past runs tell of chains and their steps."""

from collections import defaultdict
from typing import NamedTuple

from pcli.store.state import State

RECENT_RUNS = 20


class Sample(NamedTuple):
    run: int
    step: str
    seconds: float
    branch: str | None


def recent_samples(state: State, chain: str, run_status: str) -> list[Sample]:
    """The successful instances of the chain's latest runs with that status, newest first.

    One that a repair reopened is left out, for its time includes the wait for a person.
    """
    rows = state.db.execute(
        """SELECT run, step, max(ended - started, 0), branch FROM instances
           WHERE run IN (SELECT id FROM runs WHERE status = ? AND chain = ? ORDER BY id DESC LIMIT ?)
             AND status = 'success' AND attempts_before = 0 AND started IS NOT NULL AND ended IS NOT NULL
           ORDER BY run DESC""",
        [run_status, chain, RECENT_RUNS],
    )
    return [Sample(*row) for row in rows]


def with_failed_steps(state: State, first: int, last: int) -> set[int]:
    """Of the runs with these numbers and those between, the ones in which a step stands failed."""
    query = (
        "SELECT DISTINCT run FROM instances WHERE run BETWEEN ? AND ? AND status = 'failed' AND NOT replaced"
    )
    return {run_id for (run_id,) in state.db.execute(query, [first, last])}


def run_times(state: State, begin: float, end: float) -> dict[str, list[tuple[float, float]]]:
    """Start and seconds of the runs that succeeded with no repair, by lower-case chain name."""
    rows = state.db.execute(
        """SELECT lower(chain), started, ended - started FROM runs
           WHERE ended >= ?1 AND started >= ?1 AND started < ?2 AND +status = 'success' AND round = 0""",
        [begin, end],
    )
    found = defaultdict(list)
    for chain, started, seconds in rows:
        found[chain].append((started, seconds))
    return found
