"""The health check: what is wrong with pc itself. `pc status`, the watchdog and the daemon all ask here.

It needs no writable state. Each probe runs in a thread under a time limit, and one that hangs or fails is a
fault too. So is a runner that is alive and does nothing, as after Ctrl-Z: it enforces no timeout.
"""

from __future__ import annotations

import os
import signal
import sqlite3
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Literal, NamedTuple

from pcli.chains.opening import ProjectSite, environment, project_masker
from pcli.core.placeholders import Scope, fill
from pcli.core.remedy import RESTART_DAEMON, START_DAEMON, Command, Remedy, in_words, remedy
from pcli.core.run import Run
from pcli.core.text import wall_time
from pcli.core.values import format_duration
from pcli.errors import PcError
from pcli.project import CHAINS_FOLDER
from pcli.store import clock_jumps, daemon_files, liveness, past_runs, runs, versions
from pcli.store.state import State, refuse_other_account
from pcli.system import incidents, locks
from pcli.system.tasks import TimedCall

_GRACE = 6.0  # seconds past a timeout; a runner takes up to five to notice that the clock was set
_ANSWER = 2.0  # seconds in which a working runner wakes up


def overdue(state: State) -> list[Run]:
    """The runs that should have been stopped by now, and whose runner does not answer."""
    moment = state.clock() - _GRACE
    return silent(state, [run for run in working(state) if _should_have_stopped(state, run, moment)])


def working(state: State) -> list[Run]:
    return [run for run in runs.with_status(state, "running") if liveness.is_working(state, run)]


def silent(state: State, asked: Iterable[Run]) -> list[Run]:
    by_wakeup = {liveness.runner_wakeup(state, run.runner or ""): run for run in asked}
    return [by_wakeup[path] for path in locks.unanswered(by_wakeup, _ANSWER)]


def continue_stopped_runners(state: State, run_id: int) -> None:
    """Lets the stopped runners of a run and its subchains go on, so that they can take an order."""
    family = [
        run for run in working(state) if run_id in (run.id, *(up.id for up in runs.ancestors(state, run)))
    ]
    signal_runners(state, silent(state, family), signal.SIGCONT)


def signal_runners(state: State, chosen: Iterable[Run], number: int) -> None:
    """A runner is known by the lock that it holds open: a stored process id could be a stranger's by now."""
    locks = {str(liveness.runner_lock(state, run.runner or "")) for run in chosen}
    if not locks:
        return
    import psutil

    def holds_one(process: psutil.Process) -> bool:
        with suppress(psutil.Error):
            return any(file.path in locks for file in process.open_files())
        return False

    others = (process for process in psutil.process_iter() if process != psutil.Process())
    # Twice, because whoever asks whether a runner lives has its lock open for an instant.
    for process in filter(holds_one, list(filter(holds_one, others))):
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def _should_have_stopped(state: State, run: Run, moment: float) -> bool:
    if run.stopping or (run.expires is not None and run.expires < moment):
        return True
    attempts = runs.open_attempts(state, run.id)
    if any(attempt.stop_reason for attempt in attempts):
        return True
    timeouts = {step.name: step.timeout for step in versions.chain(state, run.chain, run.version).steps}
    if not any(timeouts.values()):
        return False
    limits = {each.number: timeouts[each.step] for each in runs.instances(state, run.id, "running")}
    return any((limit := limits.get(each.instance)) and each.started + limit < moment for each in attempts)


FaultKind = Literal["disk", "state", "settings", "spawn", "daemon", "clock", "runner", "inbox", "ping"]

LIMIT = 15.0  # seconds for one probe
_LOCK_PATIENCE = 5.0  # seconds; pc's own transactions take milliseconds
_SCAN_LIMIT = 120.0  # seconds for reading the whole state
_SMALL_STATE = 1_000_000  # bytes; up to here every check reads the whole state
_LITTLE_ROOM = 100_000_000  # bytes, or a twentieth of a small disk
_RESTART_GRACE = 5.0  # seconds in which a daemon follows a deploy or an upgrade by itself
_DAMAGE = "damage"  # the incident that the last scan left
INBOX = "inbox-"  # with a chain's name, the incident of a start that cannot list a connection's files
_INCIDENT_KINDS: dict[str, FaultKind] = {"spawn": "spawn", "ping": "ping"}  # the others are the daemon's
_RESTORE = remedy("To bring back a backup", "restore", "FILE")


class Fault(NamedTuple):
    kind: FaultKind
    message: str
    hint: str = ""  # what to do, where no command does it
    chain: str | None = None
    run: int | None = None
    remedies: Sequence[Remedy] = ()

    @property
    def advice(self) -> str:
        return f"{self.hint} {in_words(self.remedies)}".strip()

    def as_json(self) -> dict[str, object]:
        return {key: getattr(self, key) for key in ("kind", "message", "advice", "chain", "run")}

    @property
    def sentence(self) -> str:
        return f"{self.message.rstrip('.')}. {self.advice}".strip()


class Health(NamedTuple):
    faults: list[Fault]  # masked
    can_read: bool = True  # the state
    can_write: bool = True


Probe = Callable[[], Iterable[Fault]]
StateProbe = Callable[[State], Iterable[Fault]]


def check(
    site: ProjectSite,
    *,
    thorough: bool = False,
    limit: float = LIMIT,
    probes: Mapping[FaultKind, StateProbe] | None = None,
) -> Health:
    """`thorough` also reads every page of a large state, which takes too long for `pc status`.

    `probes` look at the state's contents, in place of the usual ones.
    """
    refuse_other_account(site.folder if site.folder.exists() else None)
    database = site.folder / "state.db"
    has_state = site.had_state or database.exists()
    machine: dict[FaultKind, Probe] = {"disk": partial(_disk, site), "spawn": partial(_spawning, site)}
    faults = _ask(site, "machine", machine, limit)
    unreadable: list[Fault] = []
    unwritable: list[Fault] = []
    if has_state:
        with suppress(OSError):
            thorough |= database.stat().st_size < _SMALL_STATE or incidents.is_open(site.folder, _DAMAGE)
        scan_limit = limit * _SCAN_LIMIT / LIMIT if thorough else limit
        unreadable = _ask(site, "reading", {"state": partial(_reading, site, thorough)}, scan_limit)
    if has_state and not unreadable:
        unwritable = _ask(site, "writing", {"state": partial(_writing, site)}, limit)
        inside = {kind: partial(_with_state, site, each) for kind, each in (probes or _PROBES).items()}
        faults += _ask(site, "contents", inside, limit)
    elif not has_state:
        faults += _nothing_active(site.root)
    faults += [*unreadable, *unwritable, *_settings(site)]
    if faults:
        masker = project_masker(site)
        faults = [fault._replace(message=masker.text(fault.message)) for fault in faults]
    return Health(faults, not unreadable, not (unreadable or unwritable))


def distinct(faults: Iterable[Fault]) -> list[Fault]:
    return list({(each.kind, each.message): each for each in faults}.values())


def state_fault(error: Exception) -> Fault:
    """What an error from opening, reading or writing the state means."""
    name = getattr(error, "sqlite_errorname", "")
    if isinstance(error, PcError):
        return Fault("state", error.message, error.hint)
    if name.startswith("SQLITE_BUSY"):
        advice = "End the program that holds state.db; `fuser state.db` lists those that have it open."
        return Fault("state", "the state is locked, so no run can start or go on", advice)
    if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
        return Fault("state", f"the state is damaged: {error}", remedies=[_RESTORE])
    return Fault("state", f"the state cannot be used: {error}")


@contextmanager
def briefly_opened(site: ProjectSite) -> Iterator[State]:
    """A connection for one thread, which makes no state and does not wait long for a lock."""
    state = State(site.root, site.folder, site.settings, create=False, patience=_LOCK_PATIENCE)
    with closing(state.db):
        yield state


def _ask(site: ProjectSite, stage: str, probes: Mapping[FaultKind, Probe], limit: float) -> list[Fault]:
    """Runs the probes side by side."""

    def start(kind: FaultKind) -> TimedCall[list[Fault]]:
        return TimedCall.start((site.folder, stage, kind), lambda: list(probes[kind]()))

    faults = []
    for kind, task in [(kind, start(kind)) for kind in probes]:
        try:
            faults += task.result(limit)
        except (PcError, sqlite3.Error) as error:
            faults.append(state_fault(error))
        except Exception as error:
            faults.append(Fault(kind, f"the check of the {kind} failed: {error}"))
    return distinct(faults)


def _with_state(site: ProjectSite, probe: Callable[[State], Iterable[Fault]]) -> list[Fault]:
    with briefly_opened(site) as state:
        return list(probe(state))


def _disk(site: ProjectSite) -> Iterator[Fault]:
    pruning = [remedy("To delete old logs", "prune")]
    by_device = {folder.stat().st_dev: folder for folder in (site.root, site.folder) if folder.exists()}
    for folder in by_device.values():
        facts = os.statvfs(folder)
        free, size = facts.f_bavail * facts.f_frsize, facts.f_blocks * facts.f_frsize
        if free < min(_LITTLE_ROOM, size // 20) and not facts.f_flag & os.ST_RDONLY:
            yield Fault(
                "disk",
                f"the disk is full: {folder} has {free // 1_000_000} MB left",
                "Free some space.",
                remedies=pruning,
            )
            return
    if site.folder.exists():  # a quota, a lack of inodes and a read-only mount show only in the attempt
        try:
            with tempfile.TemporaryFile(dir=site.folder, buffering=0) as file:
                file.write(b"x")
        except OSError as error:
            yield Fault("disk", f"nothing can be written to {site.folder}: {error.strerror}")


def _spawning(site: ProjectSite) -> Iterator[Fault]:
    """Tries it now, and adds what background work has met lately."""
    met = incidents.recent(site.folder)
    try:
        for needed in (sys.executable, __file__):
            os.stat(needed)
        subprocess.run(["/bin/sh", "-c", ":"], cwd=site.root, stdin=subprocess.DEVNULL, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        met["spawn"] = f"no process can be started: {error}"
    for name, message in met.items():
        if name != _DAMAGE and not name.startswith(INBOX):
            yield Fault(_INCIDENT_KINDS.get(name, "daemon"), message, f"See {site.folder / 'daemon.log'}.")


def _reading(site: ProjectSite, thorough: bool) -> list[Fault]:
    with briefly_opened(site) as state:
        past_runs.was_any_chain_active(state)
        if not thorough:
            return []
        with incidents.recorded(site.folder, _DAMAGE, "the state is damaged"):
            if (verdict := state.db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
                raise PcError(f"the state is damaged: {verdict.splitlines()[-1]}", hint=in_words([_RESTORE]))
    return []


def _writing(site: ProjectSite) -> list[Fault]:
    with briefly_opened(site) as state, state.write():
        return []


def _settings(site: ProjectSite) -> Iterator[Fault]:
    if site.settings_problem:
        first, *more = site.settings_problem.splitlines()
        checking = [remedy(f"To see {len(more)} more", "check")] if more else []
        yield Fault(
            "settings", f"pc.yaml is broken, so the last good one is used. {first}", remedies=checking
        )


def _nothing_active(root: Path) -> Iterator[Fault]:
    """A state that was deleted with its folder looks just like a new one."""
    if any((root / CHAINS_FOLDER).rglob("*.y*ml")):
        beginning = Remedy("If it is new", [Command("activate"), Command("schedule")])
        yield Fault(
            "state",
            "no chain has been activated: the state is new, or was deleted",
            remedies=[beginning, _RESTORE],
        )


def _catalog(state: State) -> Iterable[Fault]:
    return () if past_runs.was_any_chain_active(state) else _nothing_active(state.root)


def _daemon(state: State) -> Iterator[Fault]:
    if (daemon := daemon_files.running(state)) is None:
        return
    stale = partial(daemon_files.staleness, state, state.root)
    if not daemon_files.wait_until(lambda: not stale(), _RESTART_GRACE) and (reason := stale()):
        how = START_DAEMON if daemon_files.details(state, daemon).build else RESTART_DAEMON
        yield Fault("daemon", reason, remedies=[how._replace(purpose="To replace it")])
        return
    if reason := daemon_files.why_stalled(state, daemon):
        yield Fault("daemon", reason, remedies=[RESTART_DAEMON])


def _clock(state: State) -> Iterator[Fault]:
    if jump := clock_jumps.unsettled(state):
        how = f"{format_duration(round(abs(jump.seconds)))} {'ahead' if jump.seconds > 0 else 'back'}"
        message = f"the clock jumped {how}, to {wall_time(jump.at, state.zone_name())}"
        message += "" if jump.measured or jump.seconds < 0 else ", or the machine was off for so long"
        advice = "If the time is wrong, set it right. Otherwise this clears once it has held for an hour."
        yield Fault("clock", message, advice)


def _runners(state: State) -> Iterator[Fault]:
    for run in overdue(state):
        message = f"{run.chain} run {run.id} should have been stopped by now, but its runner does not answer"
        yield Fault("runner", message, "", run.chain, run.id, [remedy("To end it", "cancel", run.id)])


def _inboxes(state: State) -> Iterator[Fault]:
    """Only opens each folder: a search of its files could take seconds. The daemon tells of connections."""
    met = incidents.recent(state.folder)
    for header in past_runs.scheduled_headers(state, "file"):
        if cause := met.get(INBOX + header.name):
            message = f"{header.name} cannot see its files: {project_masker(state).text(cause).rstrip('.')}"
            yield Fault("inbox", message, "`pc connections` tries it.", header.name)
        for folder in dict.fromkeys(_fixed_folder(state, pattern) for pattern in header.start.file):
            try:
                os.scandir(os.path.join(folder, ".")).close()
            except (FileNotFoundError, NotADirectoryError):
                continue  # it counts as empty
            except OSError as error:
                message = f"{header.name} cannot see its files: {folder} cannot be read: {error.strerror}"
                yield Fault("inbox", message, "Check its permissions, and its mount.", header.name)


def _fixed_folder(state: State, pattern: str) -> Path:
    """The part of the pattern before its first wildcard."""
    if "${" in pattern:
        with suppress(PcError):  # the daemon reports that as a failed run
            pattern = fill(pattern, Scope(environment(state.root) | daemon_files.environment(state)))
    folders = Path(os.path.expanduser(pattern)).parts[:-1]
    return state.root.joinpath(*takewhile(lambda part: not set(part) & set("*?["), folders))


_PROBES: dict[FaultKind, StateProbe] = {
    "state": _catalog,
    "daemon": _daemon,
    "clock": _clock,
    "runner": _runners,
    "inbox": _inboxes,
}
