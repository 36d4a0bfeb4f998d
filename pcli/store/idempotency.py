"""What was answered to the HTTP requests that had an `Idempotency-Key`."""

from typing import NamedTuple

from pcli.store.state import State

_KEPT = 90 * 86_400.0  # seconds, whatever `pc prune` deletes


class KeptAnswer(NamedTuple):
    request: str  # a hash of what was asked
    answer: str  # JSON


def find(state: State, key: str) -> KeptAnswer | None:
    row = state.db.execute("SELECT request, answer FROM idempotency_keys WHERE key = ?", [key]).fetchone()
    return KeptAnswer(*row) if row else None


def keep(state: State, key: str, kept: KeptAnswer) -> None:
    """Call it in the transaction that does what was asked."""
    now = state.clock()
    state.db.execute("DELETE FROM idempotency_keys WHERE at < ?", [now - _KEPT])
    query = "INSERT INTO idempotency_keys (key, request, answer, at) VALUES (?, ?, ?, ?)"
    state.db.execute(query, [key, *kept, now])
