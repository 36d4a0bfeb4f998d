"""Starting and stopping the daemon, for `pc daemon`."""

import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress

from pcli.errors import PcError
from pcli.model.run import Actor
from pcli.store import daemon_record, journal, liveness
from pcli.store.daemon_record import Daemon
from pcli.store.state import State
from pcli.system import locks

_PATIENCE = 60.0  # seconds for a daemon to come up or to go


def settled(state: State) -> Daemon | None:
    """The daemon, after waiting for one that is just coming up."""
    _wait_until(lambda: bool(daemon_record.running(state)) or not liveness.daemon_lives(state))
    return daemon_record.running(state)


def follow_project(state: State, actor: Actor) -> None:
    """A deploy into a new folder shares the state, and a daemon left in the old one would run old scripts."""
    if (daemon := settled(state)) and daemon.root != str(state.root):
        stop(state, actor)
        start(state, actor)


def start(state: State, actor: Actor) -> Daemon:
    follow_project(state, actor)
    daemon_record.stop_marker(state).unlink(missing_ok=True)
    if not liveness.daemon_lives(state):
        _note(state, "daemon started", actor)
        daemon_record.launch(state)
    if daemon := settled(state):
        return daemon
    raise PcError("the daemon did not start.", hint=f"{liveness.service_log(state)} says why.")


def stop(state: State, actor: Actor) -> bool:
    """Runs go on. False if there was no daemon."""
    daemon_record.stop_marker(state).touch()
    if (daemon := settled(state)) is None:
        return False
    with suppress(ProcessLookupError):
        os.kill(daemon.pid, signal.SIGTERM)
    if not _wait_until(lambda: not _is_there(daemon.pid)):
        raise PcError(f"the daemon, process {daemon.pid}, has not stopped.")
    _note(state, "daemon stopped", actor)
    return True


def run_here(state: State, wait_for_turn: bool) -> None:
    from pcli.daemon.main import serve

    while (lock := locks.take(liveness.daemon_lock(state))) is None:
        if not wait_for_turn:
            raise PcError("the daemon is already running.", hint="`pc daemon stop` ends it.")
        time.sleep(1)
    os.ftruncate(lock, 0)  # a killed daemon has left its process id there
    daemon_record.stop_marker(state).unlink(missing_ok=True)
    serve(state, lock, to_terminal=True)


def _note(state: State, text: str, actor: Actor) -> None:
    with state.write():
        journal.note(state, None, text, actor)


def _is_there(pid: int) -> bool:
    import psutil

    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _wait_until(condition: Callable[[], bool]) -> bool:
    give_up = time.monotonic() + _PATIENCE
    while not condition():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.02)
    return True
