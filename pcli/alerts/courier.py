"""Delivers one address's letters: `python -m pcli.alerts.courier ROOT STATE ADDRESS LOCK`."""

import os
import sys
from pathlib import Path

from pcli.alerts import post, wording
from pcli.alerts.message import RefusedError, UndeliveredError
from pcli.alerts.recipients import resolve
from pcli.alerts.sending import send
from pcli.definition.opening import reopen_state
from pcli.model.placeholders import Scope
from pcli.store import daemon_record, outbox
from pcli.store.outbox import Letter
from pcli.store.state import State
from pcli.system.disk import exiting_if_full

_FIRST_PAUSE = 2.0  # seconds; it doubles with each try
_LONGEST_PAUSE = 300.0  # seconds
_PAUSE_AFTER_REFUSAL = 3600.0  # seconds


def deliver_due(state: State, address: str) -> None:
    """A letter is removed only after it is sent, so a crash can repeat one but not lose it."""
    was_reached = False
    while True:
        with state.write():
            letters = outbox.take_next(state, address)
        if not letters:
            return
        try:
            _send(state, letters)
        except UndeliveredError as error:
            _postpone(state, letters, error)
            continue
        with state.write():
            outbox.record_delivery(state, letters)
            if not was_reached:
                outbox.hurry(state, address)
        was_reached = True


def _send(state: State, letters: list[Letter]) -> None:
    route = letters[-1].route
    env = daemon_record.environment(state) | post.dotenv(state) | route.variables
    for address in resolve([route.typed], state.settings, Scope(env)):
        send(state.settings, env, address, wording.of_letters(state, letters))


def _postpone(state: State, letters: list[Letter], error: UndeliveredError) -> None:
    with state.write():
        if isinstance(error, RefusedError):
            outbox.postpone(state, letters, state.clock() + _PAUSE_AFTER_REFUSAL, error.message)
            return
        until = state.clock() + min(_FIRST_PAUSE * 2 ** min(letters[0].tries, 16), _LONGEST_PAUSE)
        outbox.postpone(state, letters, until, error.message)
        outbox.postpone_address(state, letters[0].address, until, error.message)


def main(root: str, folder: str, address: str, lock: str) -> None:
    state = reopen_state(Path(root), Path(folder))
    deliver_due(state, address)
    os.close(int(lock))
    # Whoever posted a letter since the last look found the lock held, and left the letter to us.
    if address in outbox.due_addresses(state, state.clock()):
        post.start_courier(state, address)
    elif outbox.has_letters(state, address):
        with state.write():
            daemon_record.need_clock(state)


if __name__ == "__main__":
    with exiting_if_full("a courier"):
        main(*sys.argv[1:])
