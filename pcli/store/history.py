"""What past runs tell of a chain's steps."""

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
