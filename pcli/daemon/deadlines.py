"""The daemon's duty for deadlines."""

from pcli.store.state import State


class Duty:
    def __init__(self, state: State) -> None:
        self._state = state

    def attend(self, now: float) -> float | None:
        return None
