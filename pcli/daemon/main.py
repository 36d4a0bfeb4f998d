"""The daemon's life: it sleeps until woken, and then lets each duty do what is due."""

import logging
import os
import signal
from logging.handlers import RotatingFileHandler
from typing import Protocol

from msgspec.structs import replace

from pcli import daemon_control
from pcli.daemon import container, health
from pcli.daemon.duties import (
    SWEEP_INTERVAL,
    Deadlines,
    FileStarts,
    MessageRetries,
    Pruning,
    Sweep,
    Waits,
    Watchdogs,
)
from pcli.daemon.restart import STOP_SIGNALS, Restart
from pcli.daemon.scheduler import Scheduler, TriggerJobs
from pcli.daemon_control import Options
from pcli.opening import reread_settings, state_folder
from pcli.project import DOTENV_FILE, SETTINGS_FILE
from pcli.runs import ending
from pcli.runs.admission import admit
from pcli.store import liveness
from pcli.store.state import State
from pcli.system import incidents, installation, machine
from pcli.system.wakeup import Wakeup

_LOG_BYTES = 1_000_000  # of daemon.log, and of each of its two predecessors
log = logging.getLogger("pc")


class Duty(Protocol):
    def attend(self, now: float) -> float | None:
        """Does what is due, without blocking. Gives the moment at which it next wants to be called."""


def serve(state: State, lock: int, options: Options) -> None:
    """Returns when it is stopped, or when the state is deleted or left. `lock` holds the daemon's lock."""
    os.set_inheritable(lock, False)
    _set_up_log(state, options.to_terminal)
    wakeup = Wakeup(liveness.daemon_wakeup(state))
    signals = _listen_for_signals(wakeup)
    scheduler = Scheduler(wakeup.wake)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
    build, since = installation.build(), options.since or state.clock()
    restart = Restart(state, lock)
    run_log = container.RunLog(state, options.logged_until or state.clock())
    # The sweep comes first: after a reboot, a crashed run is resumed before a new slot can take its place.
    duties: list[Duty] = [Sweep(state), _HandedOver(state), TriggerJobs(state, scheduler, since)]
    duties += [duty(state) for duty in (Waits, FileStarts, MessageRetries, Deadlines, Watchdogs, Pruning)]
    own_health = health.HealthDuty(state)
    duties += [run_log, own_health]
    daemon_control.announce(state, lock, build)
    log.info("started, as process %d", os.getpid())
    if options.since and options.earlier_build != build:
        ending.resume_after_upgrade(state, max(options.since, installation.installed_at() or 0))

    def is_stopped() -> bool:
        return bool(signals) or daemon_control.stop_marker(state).exists() or state.is_deleted()

    def while_draining() -> bool:
        container.reap()
        _attend(run_log, state)
        return signal.SIGINT in signals[1:]

    settings_seen = None
    try:
        while True:
            container.reap()
            restart.if_due(
                replace(options, since=since, earlier_build=build, logged_until=run_log.looked), is_stopped
            )
            if is_stopped():
                break
            if settings_seen != (settings_seen := _settings_stamp(state)):
                _take_settings(state)
                if state_folder(state.root, state.settings) != state.folder:
                    log.warning("state_dir has changed, and two daemons would start everything twice")
                    break
            for duty in duties:
                scheduler.once(type(duty).__name__, _attend(duty, state))
            wakeup.wait(SWEEP_INTERVAL)
        if options.drain:
            container.drain(state, options.drain, while_draining)
    finally:
        scheduler.close()
        os.ftruncate(lock, 0)
        own_health.close()
        log.info("stopped")


class _HandedOver:
    """The duty to start at once the runs that another process has left to the daemon."""

    def __init__(self, state: State) -> None:
        self._state = state

    def attend(self, now: float) -> float | None:
        if daemon_control.take_request(self._state, "admit") is not None:
            with self._state.write():
                admit(self._state)
        return None


def _listen_for_signals(wakeup: Wakeup) -> list[int]:
    """Gives the list to which TERM and INT are added. They are left blocked, for a thread to inherit."""
    received: list[int] = []
    wakeup.wake_on_signals()
    signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    for number in STOP_SIGNALS:
        signal.signal(number, lambda each, _: received.append(each))
    if os.getpid() == 1:
        signal.signal(signal.SIGCHLD, lambda *_: None)  # wakes the loop, for reaping
    return received


def _attend(duty: Duty, state: State) -> float | None:
    name = type(duty).__name__
    try:
        with incidents.recorded(state.folder, f"{name}.{type(duty).__name__}", f"the daemon fails in {name}"):
            return duty.attend(state.clock())
    except Exception as error:  # the other duties go on, and this one is tried again
        log.error("%s failed: %s", name, error, exc_info=not machine.is_lack_of_room(error))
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
