"""The backstop: resuming crashed runs, ending their leftovers, and admitting what nobody else did."""

from threading import Thread

from pcli.runs import crashes
from pcli.runs.admission import admit
from pcli.store import runs
from pcli.store.state import State

SWEEP_INTERVAL = 2.0  # seconds


class Duty:
    def __init__(self, state: State) -> None:
        self._state = state
        self._due = 0.0
        self._ending: Thread | None = None

    def attend(self, now: float) -> float | None:
        state = self._state
        if not self._due - SWEEP_INTERVAL <= now < self._due:
            self._due = now + SWEEP_INTERVAL
            crashes.recover_all(state)
            if runs.any_with_status(state, "queued"):
                with state.write():
                    admit(state)
            if not (self._ending and self._ending.is_alive()) and crashes.with_leftovers(state):
                self._ending = Thread(target=self._end_leftovers, daemon=True)
                self._ending.start()
        return None

    def _end_leftovers(self) -> None:
        """In a thread, because processes may take their whole `kill_after` to go."""
        state = self._state.for_thread()
        try:
            crashes.end_leftovers(state, crashes.with_leftovers(state))
        finally:
            state.db.close()
