"""What is known of the daemon, and starting it."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from pcli.store import liveness
from pcli.store.state import State
from pcli.system import locks
from pcli.system.account import basics


class Daemon(NamedTuple):
    pid: int
    started: float
    env: dict[str, str]
    root: str


def running(state: State) -> Daemon | None:
    """None also in the instant between a daemon's start and its first breath."""
    if not liveness.daemon_lives(state):
        return None
    try:
        return Daemon(**json.loads(liveness.daemon_lock(state).read_text()))
    except (OSError, ValueError):
        return None


def announce(state: State, descriptor: int) -> None:
    """Written into the lock that the daemon holds, so it is trusted only while the daemon lives."""
    record = json.dumps(
        Daemon(os.getpid(), state.clock(), dict(os.environ), str(state.root))._asdict()
    ).encode()
    os.ftruncate(descriptor, 0)
    os.pwrite(descriptor, record, 0)


def environment(state: State) -> dict[str, str]:
    """For starts that no person asked for. With no daemon, what one that pc starts would have."""
    daemon = running(state)
    return daemon.env if daemon else basics(os.environ)


def stop_marker(state: State) -> Path:
    """Exists from `pc daemon stop` until `pc daemon start` or `pc schedule`."""
    return state.folder / "daemon.stopped"


def launch(state: State) -> None:
    """Starts a daemon unless one lives. The lock is taken here and passed on, so there is never a second."""
    from pcli.system.spawn import detach, python_module

    if liveness.daemon_lives(state) or (lock := locks.take(liveness.daemon_lock(state))) is None:
        return
    try:
        os.ftruncate(lock, 0)
        argv = python_module("pcli.daemon", str(state.root), str(state.folder), str(lock))
        detach(argv, cwd=state.root, log=liveness.service_log(state), keep=[lock])
    finally:
        os.close(lock)


def need_clock(state: State) -> None:
    """Call in the transaction that stores something for the daemon to do."""
    liveness.wake_daemon(state)
    if state.settings.autostart and not stop_marker(state).exists():
        state.after_commit("launch the daemon", lambda: launch(state))
