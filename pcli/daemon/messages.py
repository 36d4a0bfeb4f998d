"""The daemon's duty to retry messages, and to send the summaries whose hour is over."""

from pcli.alerts import post
from pcli.store import clock_jumps, outbox
from pcli.store.state import State


class Duty:
    def __init__(self, state: State) -> None:
        self._state = state

    def attend(self, now: float) -> float | None:
        clock_jumps.release_letters(self._state, outbox.QUIET_PERIOD)
        post.send_due(self._state, now)
        return outbox.next_due(self._state, now)
