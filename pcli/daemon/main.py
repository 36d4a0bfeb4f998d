"""The daemon's life: it sleeps until rung, and then lets each duty do what is due."""

import logging
import os
import signal
from logging.handlers import RotatingFileHandler
from typing import Protocol

from pcli.daemon import deadlines, files, housekeeping, messages, sweep, triggers, waits, watchdogs
from pcli.daemon.nudges import Nudges
from pcli.definition.opening import reread_settings, state_folder
from pcli.project import DOTENV_FILE, SETTINGS_FILE
from pcli.store import daemon_record, liveness
from pcli.store.state import State
from pcli.system.bell import Bell

_LOG_BYTES = 1_000_000  # of daemon.log, and of each of its two predecessors
log = logging.getLogger("pc")


class Duty(Protocol):
    def attend(self, now: float) -> float | None:
        """Does what is due, without blocking. Gives the moment at which it next wants to be called."""


def serve(state: State, lock: int, *, to_terminal: bool) -> None:
    """Returns on TERM or INT, or when the state is deleted or left. `lock` holds the daemon's lock."""
    os.set_inheritable(lock, False)
    _set_up_log(state, to_terminal)
    bell = Bell(liveness.daemon_bell(state))
    bell.ring_on_signals()
    stopped: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda received, _: stopped.append(received))
    nudges = Nudges(bell.ring)
    # The sweep comes first: after a reboot, a crashed run is resumed before a new slot can take its place.
    duties: list[Duty] = [sweep.Duty(state), triggers.Duty(state, nudges)]
    duties += [module.Duty(state) for module in (waits, files, messages, deadlines, watchdogs, housekeeping)]
    daemon_record.announce(state, lock)
    log.info("started, as process %d", os.getpid())
    settings_seen = None
    try:
        while not stopped and not state.is_deleted():
            if settings_seen != (settings_seen := _settings_stamp(state)):
                _take_settings(state)
                if state_folder(state.root, state.settings) != state.folder:
                    log.warning("state_dir has changed, and two daemons would start everything twice")
                    break
            for duty in duties:
                nudges.once(type(duty).__module__, _attend(duty, state))
            bell.wait(sweep.SWEEP_INTERVAL)
    finally:
        nudges.close()
        os.ftruncate(lock, 0)
        log.info("stopped")


def _attend(duty: Duty, state: State) -> float | None:
    try:
        return duty.attend(state.clock())
    except Exception:  # a full disk, say: the other duties go on, and this one is tried again
        log.exception("%s failed", type(duty).__module__)
        return None


def _take_settings(state: State) -> None:
    reread_settings(state)
    if state.settings_problem:
        log.warning("pc.yaml is broken, so the last good one is used:\n%s", state.settings_problem)


def _settings_stamp(state: State) -> list[tuple[int, int, int] | None]:
    """.env counts too, since settings can be filled in from it."""
    stamps: list[tuple[int, int, int] | None] = []
    for name in (SETTINGS_FILE, DOTENV_FILE):
        try:
            facts = (state.root / name).stat()
            stamps.append((facts.st_ino, facts.st_ctime_ns, facts.st_size))
        except OSError:
            stamps.append(None)
    return stamps


def _set_up_log(state: State, to_terminal: bool) -> None:
    logging.raiseExceptions = False  # a log that cannot be written must not stop the clock
    handlers: list[logging.Handler] = [logging.StreamHandler()] if to_terminal else []
    handlers.append(RotatingFileHandler(liveness.service_log(state), maxBytes=_LOG_BYTES, backupCount=2))
    logging.basicConfig(format="%(asctime)s %(message)s", handlers=handlers)
    log.setLevel(logging.INFO)
