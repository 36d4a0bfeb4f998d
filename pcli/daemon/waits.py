"""Waking the runs that wait for a time or a file."""

from pcli.runs.waits import wake_due_runs
from pcli.store.state import State


class Duty:
    def __init__(self, state: State) -> None:
        self._state = state

    def attend(self, now: float) -> float | None:
        return wake_due_runs(self._state)
