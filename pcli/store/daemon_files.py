"""What is known of the daemon; starting it, ending it, and leaving it requests."""

from __future__ import annotations

import json
import os
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

import msgspec

from pcli.core.values import format_duration
from pcli.errors import PcError
from pcli.store import liveness
from pcli.store.liveness import HasFolder
from pcli.store.state import FORMAT, State
from pcli.system import caller, installation, locks
from pcli.system.files import replacing
from pcli.system.machine import basics, process_settings

if TYPE_CHECKING:
    import psutil

PATIENCE = 60.0  # seconds for a daemon to come up or to go
_LONGEST_TURN = 3.0  # seconds between the turns of an idle daemon's loop
_STALLED = 120.0  # seconds without a turn
DaemonCommand = Literal["admit", "restart"]


class Daemon(NamedTuple):
    """Kept in the daemon's lock. It gains no field, since a runner that outlives an upgrade reads it."""

    pid: int
    started: float
    env: dict[str, str]
    root: str


class Details(msgspec.Struct):
    """The rest of the record. The defaults describe a daemon from before format 2, which wrote none."""

    started: float = 0.0
    format: int = 1
    build: str = ""
    process_settings: str = ""


class Options(msgspec.Struct):
    """How a daemon is to work. It passes them to the next pc at an upgrade, so never rename a field."""

    to_terminal: bool = False
    drain: float = 0.0  # seconds that running steps get after TERM; with 0, runs just go on
    since: float | None = None  # when the daemon started whose place this one takes
    earlier_build: str = ""  # of that daemon
    logged_until: float | None = None  # the runs' starts and ends that it has logged


def running(state: HasFolder) -> Daemon | None:
    """None also in the instant between a daemon's start and its first breath."""
    if not liveness.daemon_lives(state):
        return None
    try:
        return Daemon(**json.loads(liveness.daemon_lock(state).read_text()))
    except (OSError, ValueError):
        return None


def details(state: HasFolder, daemon: Daemon) -> Details:
    with suppress(OSError, msgspec.DecodeError):
        found = msgspec.json.decode(_details_file(state).read_bytes(), type=Details)
        if found.started >= daemon.started:  # it is written first; an older one is a dead daemon's
            return found
    return Details()


def announce(state: State, descriptor: int, build: str) -> None:
    """Written into the lock that the daemon holds, so it is trusted only while the daemon lives."""
    now = state.clock()
    os.ftruncate(descriptor, 0)
    with replacing(_details_file(state)) as file:
        file.write(msgspec.json.encode(Details(now, FORMAT, build, process_settings())))
    record = Daemon(os.getpid(), now, dict(os.environ), str(state.root))
    os.pwrite(descriptor, json.dumps(record._asdict()).encode(), 0)


def staleness(state: HasFolder, root: Path) -> str:
    """Why the daemon is not the one that this pc would start for `root`. Empty if it is, or if none lives."""
    if (daemon := running(state)) is None:
        return ""
    if details(state, daemon).build != installation.build():
        return "the daemon is of another version of pc"
    # In a container, the daemon has its own name for the folder.
    if Path(daemon.root).resolve() != root.resolve() and process_of(state, daemon):
        return f"the daemon works in {daemon.root}, not in {root}"
    return ""


def pulse_file(state: HasFolder) -> Path:
    """Its time is that of the last turn of the daemon's loop."""
    return state.folder / "daemon.pulse"


def last_pulse(state: HasFolder) -> float:
    """When a daemon last attended to its duties, or 0."""
    try:
        return pulse_file(state).stat().st_mtime
    except OSError:
        return 0.0


def why_stalled(state: State, daemon: Daemon) -> str:
    """Why the daemon, though alive, starts nothing. Empty while it works."""
    try:
        idle = state.clock() - max(daemon.started, pulse_file(state).stat().st_mtime)
    except FileNotFoundError:
        return ""
    if idle > _STALLED:
        return f"the daemon, process {daemon.pid}, has done nothing for {format_duration(round(idle))}"
    if idle > _LONGEST_TURN and (process := process_of(state, daemon)):
        import psutil

        with suppress(psutil.Error):
            if process.status() == psutil.STATUS_STOPPED:
                return f"the daemon, process {daemon.pid}, is frozen, as by Ctrl-Z"
    return ""


def process_of(state: HasFolder, daemon: Daemon) -> psutil.Process | None:
    """None if the daemon is in another container, where its number means a stranger here."""
    import psutil

    with suppress(psutil.Error, OSError):
        process, lock = psutil.Process(daemon.pid), os.path.realpath(liveness.daemon_lock(state))
        if any(file.path == lock for file in process.open_files()):
            return process
    return None


def environment(state: HasFolder) -> dict[str, str]:
    """For starts that no person asked for. With no daemon, what one that pc starts would have."""
    daemon = running(state)
    return daemon.env if daemon else basics(caller.environment())


def has_other_process_settings(state: State) -> bool:
    """Whether a daemon lives, whose children get another umask, nice value or limit than ours."""
    daemon = running(state)
    return daemon is not None and details(state, daemon).process_settings not in ("", process_settings())


def stop_marker(state: HasFolder) -> Path:
    """Exists from `pc daemon stop` until `pc daemon start` or `pc schedule`."""
    return state.folder / "daemon.stopped"


def send_command(state: HasFolder, name: DaemonCommand, text: str = "") -> None:
    """A file and a wake-up, which also reach a daemon in another container."""
    with replacing(state.folder / f"daemon.{name}") as file:
        file.write(text.encode())
    locks.wake_process(liveness.daemon_wakeup(state))


def take_command(state: HasFolder, name: DaemonCommand) -> str | None:
    path = state.folder / f"daemon.{name}"
    try:
        text = path.read_text()
    except FileNotFoundError:
        return None
    path.unlink(missing_ok=True)
    return text


def program() -> list[str]:
    """The start of the daemon's command line."""
    from pcli.system.processes import python_module

    return python_module("pcli.daemon")


def arguments(root: Path, folder: Path, lock: int, options: Options) -> list[str]:
    return [str(root), str(folder), str(lock), msgspec.json.encode(options).decode()]


def launch(state: State, options: Options | None = None, env: Mapping[str, str] | None = None) -> None:
    """Starts a daemon unless one lives. The lock is taken here and passed on, so there is never a second."""
    from pcli.system.processes import detach

    if liveness.daemon_lives(state) or (lock := locks.take(liveness.daemon_lock(state))) is None:
        return
    try:
        os.ftruncate(lock, 0)
        argv = program() + arguments(state.root, state.folder, lock, options or Options())
        detach(argv, cwd=state.root, log=liveness.service_log(state), env=env, keep=[lock])
    finally:
        os.close(lock)


def end(state: HasFolder) -> bool:
    """Stops the daemon; False if there was none. The marker and a wake-up reach one that no signal may."""
    import psutil

    stop_marker(state).touch()
    if (daemon := settled(state)) is None:
        return False
    process = process_of(state, daemon)
    locks.wake_process(liveness.daemon_wakeup(state))
    if process:
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            process.resume()  # a frozen one could not obey

    def has_gone() -> bool:
        return _has_ended(process) if process else running(state) != daemon

    if not wait_until(has_gone):
        where = f"process {daemon.pid}" if process else "in another container"
        hint = (
            f"If it is not draining, end it with `kill -9 {daemon.pid}`; no run is lost." if process else ""
        )
        raise PcError(f"the daemon, {where}, has not stopped yet.", hint=hint)
    return True


def need_clock(state: State) -> None:
    """Call in the transaction that stores something for the daemon to do."""
    liveness.wake_daemon(state)
    if state.settings.autostart and not stop_marker(state).exists():
        state.after_commit("launch the daemon", lambda: launch(state))


def settled(state: HasFolder) -> Daemon | None:
    """The daemon, after waiting for one that is just coming up."""
    wait_until(lambda: bool(running(state)) or not liveness.daemon_lives(state))
    return running(state)


def _has_ended(process: psutil.Process) -> bool:
    """Also its threads, which hold its locks to the last."""
    import psutil

    try:
        return not process.is_running() or (
            process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1
        )
    except psutil.Error:
        return True


def wait_until(condition: Callable[[], bool], patience: float = PATIENCE) -> bool:
    give_up = time.monotonic() + patience
    while not condition():
        if time.monotonic() > give_up:
            return False
        time.sleep(0.02)
    return True


def _details_file(state: HasFolder) -> Path:
    return state.folder / "daemon.json"
