"""Being a run's runner: its lock, its bell and its signals."""

import os
import signal
from collections.abc import Callable

from pcli.runner.driver import Driver
from pcli.runs.admission import Ticket
from pcli.store import liveness
from pcli.store.state import State
from pcli.system.bell import Bell


def be_runner(state: State, ticket: Ticket, between_turns: Callable[[], None] = lambda: None) -> None:
    """Call it in the main thread. It returns when the run has ended, or only waits."""
    os.set_inheritable(ticket.lock, False)
    bell = Bell(liveness.runner_bell(state, ticket.runner))
    bell.ring_on_signals()
    # Handlers, since steps would inherit an ignored signal. With SIGCHLD's, a child's end rings the bell.
    for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
        if not callable(signal.getsignal(number)):
            signal.signal(number, lambda *_: None)
    try:
        Driver(state, ticket.run, bell).drive(between_turns)
    finally:
        bell.close()
        liveness.runner_lock(state, ticket.runner).unlink(missing_ok=True)
        os.close(ticket.lock)
