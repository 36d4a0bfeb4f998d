"""Queries over many runs at once, for the HTML report."""

from collections import defaultdict

from pcli.store.state import State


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
