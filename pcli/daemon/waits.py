"""Waking the runs that wait for a time or a file."""

import time

from pcli.runs.waits import file_pause, wake_due_runs
from pcli.store.state import State


class Duty:
    def __init__(self, state: State) -> None:
        self._state = state
        self._next_search = 0.0  # by the steady clock

    def attend(self, now: float) -> float | None:
        if (began := time.monotonic()) < self._next_search:
            return wake_due_runs(self._state, for_files=False)
        began_working = time.thread_time()  # the wait for a busy state is no reason to search less often
        moment = wake_due_runs(self._state)
        self._next_search = began + file_pause(time.thread_time() - began_working)
        return moment
