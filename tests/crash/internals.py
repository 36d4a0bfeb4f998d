"""All that the harness knows of pc's modules."""

import time
from contextlib import closing

from pcli.alerts.messages.sender import send_due
from pcli.chains.opening import open_state
from pcli.store.outbox import QUIET_PERIOD, due_addresses

ROLES = {
    "pcli.runner": "runner",
    "pcli.runner.call": "load or export",
    "pcli.daemon": "daemon",
    "pcli.system.fork_server": "fork server",  # a fork at work shows the command line that it stands in for
    "pcli.alerts.messages.sender": "sender",
    "pcli.alerts.watchdog": "watchdog",
    "pcli.runner.remote.guard": "guard",
    "pcli.runner.host_session": "host session",
}


def deliver_summaries(project):
    """Repeats of a failure are held for an hour, so pc's own sender is run with its clock an hour on."""
    state = open_state(project)
    state.clock = lambda: time.time() + QUIET_PERIOD + 60  # a small step of the clock may have added to it
    with closing(state.db):
        for address in due_addresses(state, state.clock()):
            send_due(state, address)
