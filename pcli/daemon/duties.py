"""What the daemon attends to besides the clock starts and its own health. Each duty is one class."""

import logging
import math
import os
import time
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from threading import Thread
from typing import Protocol
from zoneinfo import ZoneInfo

from pcli.alerts.findings import absences, due, health, run_findings
from pcli.alerts.findings.early_warnings import early_warnings
from pcli.alerts.findings.run_findings import Finding
from pcli.alerts.messages import notify, queueing
from pcli.core.chain import Chain, Start
from pcli.core.connections import connection_of
from pcli.core.run import PendingStart
from pcli.core.settings import Settings, Watchdog
from pcli.core.timing.calendar import calendar_for
from pcli.core.timing.slots import Timetable
from pcli.errors import PcError
from pcli.runs import ending
from pcli.runs.lifecycle import admit
from pcli.runs.starts import is_in_window, start_for_files, store_failure, watched_files
from pcli.runs.waits import SLOWEST_FILE_POLL, file_pause, wake_due_runs
from pcli.store import (
    clock_jumps,
    daemon_files,
    deadlines,
    liveness,
    outbox,
    runs,
    schedules,
    signals,
    standing,
    timings,
    versions,
)
from pcli.store.clock_jumps import LEAST_JUMP
from pcli.store.state import State
from pcli.system import incidents
from pcli.system.file_servers.watching import Sighting
from pcli.system.files import File
from pcli.system.machine import is_lack_of_room
from pcli.system.processes import detach, python_module

_SHORTEST_WARNING_PAUSE = 1.0  # seconds
_PAUSE_FACTOR = 100  # times what a look took, so that looking costs about 1% of a core


class EarlyWarnings:
    """It never wakes the daemon, whose sweep comes often enough."""

    def __init__(self, state: State) -> None:
        self._state = state
        self._next_look = 0.0  # by the steady clock
        self._dealt_with: set[str] = set()
        self._took = 0.0

    def attend(self, now: float) -> float | None:
        if time.monotonic() >= self._next_look:
            began = time.thread_time()
            self.look(now)
            # One dear look, such as the first with its imports, does not put off the next.
            earlier, self._took = self._took, time.thread_time() - began
            self._next_look = time.monotonic() + max(
                _SHORTEST_WARNING_PAUSE, min(earlier, self._took) * _PAUSE_FACTOR
            )
        return None

    def look(self, now: float) -> None:
        found = {
            f"{each.identity.key} {each.identity.same_as}": each for each in early_warnings(self._state, now)
        }
        if news := [each for key, each in found.items() if key not in self._dealt_with]:
            with self._state.write():
                for finding in news:
                    self._tell(finding)
        self._dealt_with = set(found)

    def _tell(self, finding: Finding) -> None:
        state, run, mark = self._state, finding.run, finding.identity
        if run is None:
            notify.announce(state, versions.active(state, finding.chain or "").header, finding)
        elif runs.get(state, run.id).ended is None:
            for each in (run, *runs.ancestors(state, run)):
                notify.announce(state, versions.header(state, each.chain, each.version), finding)
        # Who knows the step that holds things up is not told again when another step has its turn.
        if mark.same_as and outbox.FindingKey(mark.same_as) in mark.parts:
            timings.pass_on_news(state, mark.same_as, mark.key)


SWEEP_INTERVAL = 2.0  # seconds
_BATCH = 200  # files of a chain in one transaction
_BREATH = 0.1  # seconds between two batches; a waiting writer looks only this often
_SECOND_TRY = 60.0  # seconds after a pass was started that has left no record
_SHORTEST_PAUSE = 5.0  # seconds
_LONGEST_PAUSE = 3600.0  # seconds


class Duty(Protocol):
    def attend(self, now: float) -> float | None:
        """Does what is due, without blocking. Gives the moment at which it next wants to be called."""


@contextmanager
def surviving(state: State, name: str) -> Iterator[None]:
    """An error goes to the log and the health check. The other duties go on, and this one is tried again."""
    try:
        with incidents.recorded(state.folder, name, "part of the daemon's work fails"):
            yield
    except Exception as error:
        logging.getLogger("pc").error("%s failed: %s", name, error, exc_info=not is_lack_of_room(error))


class Sweep:
    def __init__(self, state: State) -> None:
        self._state = state
        self._due = 0.0
        self._ending: Thread | None = None

    def attend(self, now: float) -> float | None:
        state = self._state
        if not self._due - SWEEP_INTERVAL <= now < self._due:
            self._due = now + SWEEP_INTERVAL
            ending.recover_all(state)
            if runs.any_with_status(state, "queued"):
                with state.write():
                    admit(state)
            if not (self._ending and self._ending.is_alive()) and ending.with_leftovers(state):
                self._ending = Thread(target=self._end_leftovers, daemon=True)
                self._ending.start()
        return None

    def _end_leftovers(self) -> None:
        """In a thread, because processes may take their whole `kill_after` to go."""
        with surviving(self._state, "Leftovers"), closing((state := self._state.for_thread()).db):
            ending.end_leftovers(state, ending.with_leftovers(state))


class HandedOver:
    """The duty to start at once the runs that another process has left to the daemon."""

    def __init__(self, state: State) -> None:
        self._state = state

    def attend(self, now: float) -> float | None:
        if daemon_files.take_command(self._state, "admit") is not None:
            with self._state.write():
                admit(self._state)
        return None


class FileStarts:
    def __init__(self, state: State) -> None:
        self._state = state
        self._revision = -1
        self._chains: list[Chain] = []
        self._since: dict[str, dict[File, float]] = {}  # when each was first seen so, by the steady clock
        self._known: dict[str, set[File]] = defaultdict(set)  # saves asking the state about old files
        self._backlog: dict[str, deque[File]] = {}  # found, and waiting for their batch
        self._blind: set[str] = set()  # the chains whose files cannot be looked for, already reported
        self._due = 0.0
        self._last_pulse = daemon_files.last_pulse(state)  # of the daemon before this one
        self._unwatched: dict[str, dict[File, float]] = {}  # those of the first look, as a start takes them

    def attend(self, now: float) -> float | None:
        state = self._state
        if (revision := schedules.revision(state)) != self._revision:
            names = [each.chain for each in schedules.scheduled(state, "file")]
            active = [versions.find_active(state, name) for name in names]
            self._chains, self._revision, self._due = [each.header for each in active if each], revision, now
            self._backlog = {}
        if self._chains and not self._due - SLOWEST_FILE_POLL <= now < self._due:
            watching, began = (
                [header for header in self._chains if is_in_window(state, header)],
                time.thread_time(),
            )
            self._backlog = {
                header.name: self._backlog.get(header.name) or deque(self._new_files(header, now))
                for header in watching
            }
            self._due = now + file_pause(time.thread_time() - began)
            for header in watching:
                if files := self._backlog[header.name]:
                    self._start(header, [files.popleft() for _ in range(min(len(files), _BATCH))])
            if any(self._backlog.values()):
                self._due = state.clock() + _BREATH
        return self._due if self._chains else None

    def _new_files(self, header: Chain, now: float) -> list[File]:
        if (sighting := self._look(header)) is None:
            return []
        present, unsettled = sighting.files, sighting.unsettled
        state, settle, steady = self._state, header.start.settle, time.monotonic()
        before = self._since.get(header.name)
        since = {file: before.get(file, steady) if before else steady for file in present}
        has_changed = before is None or before.keys() != since.keys()
        if has_changed and (movements := signals.find_movements(state, header.name, "", present)):
            with state.write():
                signals.record_movements(state, header.name, "", movements)
        self._since[header.name] = since
        # What we have seen ourselves counts too, since a clock that is ahead may have dated the file.
        still = [file for file in since if file.touched <= now - settle or since[file] <= steady - settle]
        still = [file for file in still if file not in unsettled]
        new = signals.unseen(
            state, header.name, "", (each for each in still if each not in self._known[header.name])
        )
        self._known[header.name] = set(still).difference(new)
        if before is None and (schedule := schedules.find(state, header.name)):
            self._unwatched[header.name] = dict.fromkeys(
                [*new, *unsettled], max(schedule.since, self._last_pulse)
            )
        return new

    def _look(self, header: Chain) -> Sighting | None:
        """None if nobody can tell which files are there."""
        try:
            sighting = watched_files(self._state, header)
        except PcError as error:
            self._report_blind(header, error)
            if any(map(connection_of, header.start.file)):  # the health check opens only local folders
                incidents.note(self._state.folder, health.INBOX + header.name, str(error))
            return None
        if sighting.is_pending:
            return None
        self._blind.discard(header.name)
        incidents.clear(self._state.folder, health.INBOX + header.name)
        return sighting

    def _report_blind(self, header: Chain, error: PcError) -> None:
        """A failed run, once, since no file can start the chain until its folder and pattern are mended."""
        if header.name not in self._blind:
            with self._state.write():
                store_failure(
                    self._state, PendingStart(header.name, "file", "the watch for its files"), error
                )
            self._blind.add(header.name)

    def _start(self, header: Chain, files: list[File]) -> None:
        state = self._state
        with state.write():
            if schedules.revision(state) != self._revision:
                return  # the chain may have changed since; the next look will tell
            start_for_files(state, header, files, self._unwatched.get(header.name, {}))


class Waits:
    def __init__(self, state: State) -> None:
        self._state = state
        self._next_search = 0.0  # by the steady clock

    def attend(self, now: float) -> float | None:
        if (began := time.monotonic()) < self._next_search:
            return wake_due_runs(self._state, may_poll=False)
        began_working = time.thread_time()  # the wait for a busy state is no reason to search less often
        moment = wake_due_runs(self._state)
        self._next_search = began + file_pause(time.thread_time() - began_working)
        return moment


class Deadlines:
    def __init__(self, state: State) -> None:
        self._state = state
        self._settings: Settings | None = None
        self._revision = -1
        self._seen_overdue: set[int] = set()
        self._next_without_run = math.inf

    def attend(self, now: float) -> float | None:
        state = self._state
        if (revision := schedules.revision(state)) != self._revision or self._settings is not state.settings:
            self._next_without_run = now if deadlines.awaiting_chains(state, limit=1) else math.inf
            self._seen_overdue = set()  # a pause may have ended
            self._revision, self._settings = revision, state.settings
        overdue = deadlines.overdue(state, now)
        for run_id in overdue - self._seen_overdue:
            self._tell_late_run(run_id, now)
        self._seen_overdue = overdue
        if self._next_without_run <= now:
            self._tell_never_started(now)
            self._next_without_run = due.next_deadline(state, now) or math.inf
        soonest = min(deadlines.next_of_live_runs(state, now) or math.inf, self._next_without_run)
        return soonest if math.isfinite(soonest) else None

    def _tell_late_run(self, run_id: int, now: float) -> None:
        state = self._state
        with state.write():
            run = standing.get(state, run_id)
            if finding := run_findings.lateness(state, run, now):
                notify.announce(state, versions.header(state, run.chain, run.version), finding)

    def _tell_never_started(self, now: float) -> None:
        """Not of overdue slots, which this daemon is about to deal with."""
        state = self._state
        with state.write():
            due.record(state)
            missed = [each for each in due.never_started(state, now) if each.awaited != due.DAEMON]
            for finding in absences.of_missed_deadlines(state, missed):
                notify.announce(state, versions.active(state, finding.chain or "").header, finding)


class MessageRetries:
    def __init__(self, state: State) -> None:
        self._state = state

    def attend(self, now: float) -> float | None:
        clock_jumps.release_queued_messages(self._state, outbox.QUIET_PERIOD)
        queueing.send_due(self._state, now)
        return outbox.next_due(self._state, now)


class Watchdogs:
    def __init__(self, state: State) -> None:
        self._state = state
        self._settings: Settings | None = None
        self._revision = -1  # it rises when the clock jumps, too
        self._first_seen: dict[str, float] = {}
        self._look_at: dict[str, float] = {}

    def attend(self, now: float) -> float | None:
        revision = schedules.revision(self._state)
        if self._settings is not self._state.settings or revision != self._revision:
            self._settings, self._revision = self._state.settings, revision
            self._first_seen = {name: min(at, now) for name, at in self._first_seen.items()}
            self._look_at = {name: now for name, watchdog in self._settings.watchdogs.items() if watchdog.to}
        for name, moment in self._look_at.items():
            if moment <= now:
                self._look_at[name] = self._start_if_due(name, self._settings.watchdogs[name], now)
        return min(filter(math.isfinite, self._look_at.values()), default=None)

    def _start_if_due(self, name: str, watchdog: Watchdog, now: float) -> float:
        """Gives when to look again. The stored pass sets the rhythm, so one that an outage ate is made up."""
        state = self._state
        if last := outbox.last_pass(state, name):
            due = now if last.at > now + LEAST_JUMP else self._slot_after(watchdog, last.at)
        else:
            due = (
                now if watchdog.every else self._slot_after(watchdog, self._first_seen.setdefault(name, now))
            )
        if due > now:
            return due
        argv = python_module("pcli.alerts.watchdog", str(state.root), str(state.folder), name)
        detach(argv, cwd=state.root, log=liveness.service_log(state), env=os.environ)
        return min(self._slot_after(watchdog, now), now + _SECOND_TRY)

    def _slot_after(self, watchdog: Watchdog, moment: float) -> float:
        if watchdog.every:
            return moment + watchdog.every
        if not (watchdog.cron or watchdog.daily):
            return math.inf
        start = Start("cron" if watchdog.cron else "daily", cron=watchdog.cron, daily=watchdog.daily)
        zone, calendar = ZoneInfo(self._state.zone_name()), calendar_for(None, self._state.settings)
        return Timetable(start, zone, calendar, moment).next_slot(moment) or math.inf


class Pruning:
    def __init__(self, state: State) -> None:
        self._state = state
        self._last = 0.0

    def attend(self, now: float) -> float | None:
        state = self._state
        if state.settings.keep_logs is None:
            return None
        pause = min(max(state.settings.keep_logs, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if not self._last <= now < self._last + pause:
            self._last = now
            argv = python_module("pcli.runs.prune", str(state.root), str(state.folder))
            detach(argv, cwd=state.root, log=liveness.service_log(state))
        return self._last + pause
