"""What starts chains: the schedule, its pauses, and events."""

from __future__ import annotations

import time
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from pcli.alerts.findings.absences import is_daemon_needed
from pcli.api.access import actor, opened
from pcli.api.requester import Requester
from pcli.chains import timetables
from pcli.chains.changes import file_differs
from pcli.chains.opening import project_masker
from pcli.chains.selection import active_chain, active_chains, resumable_chains
from pcli.core.run import Run, RunStatus
from pcli.core.text import first_few, iso_time, json_of
from pcli.core.timing.wall import parse_moment
from pcli.reports.jobs import TriggerJob, jobs_of
from pcli.runs import scheduling
from pcli.store import runs, schedules, signals
from pcli.store.liveness import daemon_lives
from pcli.store.state import State

if TYPE_CHECKING:
    from pcli.runs.events import Audience

__all__ = [
    "Jobs", "NextStarts", "Paused", "Resumed", "RunLabel", "ScheduleResult", "TriggerJob", "jobs",
    "next_starts", "pause", "resume", "schedule", "unschedule", "wait_for_running",
]  # fmt: skip


_POLL = 0.2  # seconds


class RunLabel(NamedTuple):
    id: int
    chain: str
    origin: str
    status: RunStatus
    reason: str  # if it has ended


class Jobs(NamedTuple):
    jobs: list[TriggerJob]
    now: float
    is_daemon_missing: bool  # it is needed, and not running

    def as_json(self) -> Any:
        return json_of(self.jobs)


class ScheduleResult(NamedTuple):
    jobs: Jobs  # of the chosen chains that are now on the schedule
    started: list[RunLabel]
    by_hand_only: list[str]
    withdrawn: list[str]  # left off, since somebody has unscheduled them
    unheard: list[str]  # nobody would hear of their failure
    ends_at_reboot: bool  # the daemon runs, but as no service

    def as_json(self) -> Any:
        return self.jobs.as_json()


class Paused(NamedTuple):
    chains: list[str]  # none stands for all
    running: list[RunLabel]


class Resumed(NamedTuple):
    pauses: list[str | None]  # the chain of each that has ended; None for the pause of all chains
    started: list[RunLabel]
    remaining: list[schedules.Pause]  # those that still apply to one of the chains


class NextStarts(NamedTuple):
    chain: str
    start: str  # in words
    zone: str
    slots: list[float]
    is_paused: bool
    is_modified: bool

    def as_json(self) -> list[str | None]:
        return [iso_time(slot, self.zone) for slot in self.slots]


def schedule(requester: Requester, chains: Sequence[str] = ()) -> ScheduleResult:
    """Lets chains start by themselves, and sees that a daemon runs in this folder of the project."""
    from pcli.alerts.messages.notify import without_notification
    from pcli.daemon.service import follow_project, is_installed

    with opened(requester) as state:
        who = actor(state, requester)
        result = scheduling.schedule(state, active_chains(state, chains), bool(chains), who)
        follow_project(state, who)
        found = _jobs(state, [header.name for header in result.chains])
        return ScheduleResult(
            found,
            _labels(result.started),
            result.by_hand_only,
            result.withdrawn,
            list(without_notification(state, result.chains)),
            is_daemon_needed(state) and not found.is_daemon_missing and not is_installed(state),
        )


def unschedule(requester: Requester, chains: Sequence[str] = ()) -> list[str]:
    """Takes chains off the schedule, and gives their names. With none, all."""
    with opened(requester) as state:
        names = active_chains(state, chains)
        timetables.unschedule(state, names, actor(state, requester), scheduling.record_overdue)
        return names


def pause(requester: Requester, chains: Sequence[str] = ()) -> Paused:
    """Holds all starts but those by hand. With no chains, those of every chain."""
    with opened(requester) as state:
        names = active_chains(state, chains) if chains else []
        scheduling.pause(state, names, actor(state, requester))
        return Paused(names, _labels(scheduling.still_working(state, names)))


def wait_for_running(requester: Requester, paused: Paused) -> None:
    """Returns once no run of the paused chains is running."""
    with opened(requester) as state:
        while scheduling.still_working(state, paused.chains):
            time.sleep(_POLL)


def resume(requester: Requester, chains: Sequence[str] = (), by: str | None = None) -> Resumed:
    """Ends the requester's pauses, or those made `by` another user, and starts what they delayed."""
    with opened(requester) as state:
        names = resumable_chains(state, chains)
        ended, started = scheduling.resume(state, names, actor(state, requester), by)
        left = [each for each in schedules.pauses(state) if not names or each.chain in ("", *names)]
        return Resumed(list(dict.fromkeys(each.chain or None for each in ended)), _labels(started), left)


def jobs(requester: Requester, chains: Sequence[str] = ()) -> Jobs:
    """The scheduled chains' trigger jobs. The next to start comes first."""
    with opened(requester) as state:
        return _jobs(state, active_chains(state, chains) if chains else None)


def next_starts(requester: Requester, chain: str, since: str | None = None, count: int = 5) -> NextStarts:
    """When the clock starts an active chain, scheduled or not."""
    with opened(requester) as state:
        header = active_chain(state, chain).header
        zone = state.zone(header.timezone)
        after = parse_moment(since, zone) if since else state.clock()
        start = project_masker(state).text(header.start.in_words())
        slots, name = timetables.next_slots(state, header, after, count), header.name
        return NextStarts(
            name, start, zone.key, slots, schedules.is_paused(state, name), file_differs(state, name)
        )


def _jobs(state: State, names: list[str] | None) -> Jobs:
    return Jobs(jobs_of(state, names), state.clock(), is_daemon_needed(state) and not daemon_lives(state))


def _labels(runs: Sequence[Run]) -> list[RunLabel]:
    return [RunLabel(run.id, run.chain, run.origin, run.status, run.reason) for run in runs]


class RaisedEvent(NamedTuple):
    event: str
    started: list[Run]
    woken: list[Run]
    remarks: list[str]  # on the chains that listen, and did not start
    obstacles: dict[int, str]  # why a started run has to queue, by its number
    audience: Audience | None  # if the raise has done nothing so far
    unused: list[str]  # a sentence on each param that no chain takes

    def consequences(self) -> Iterator[tuple[str, bool]]:
        """What becomes of what has had no effect so far: sentences, and whether each is a warning."""
        yield from ((each, True) for each in self.unused)
        if self.audience is None:
            return
        event, (keepers, unscheduled, suggestion) = self.event, self.audience
        if keepers:
            yield f"{event} is raised, and kept for the next wait of {first_few(keepers)}.", False
        if unscheduled:
            lost = (
                f"{event} does not start {first_few(unscheduled)}: a raise is lost for a chain that is not "
                f"scheduled. Run `pc schedule {unscheduled[0]}`, and raise it again."
            )
            yield lost, True
        if not (keepers or unscheduled):
            unheard = f"{event} is raised, but no active chain starts on it or waits for it. {suggestion}"
            yield unheard.strip(), True

    def as_json(self) -> dict[str, Any]:
        started, woken = ([run.id for run in each] for each in (self.started, self.woken))
        return {"event": self.event, "started": started, "woken": woken}


class RaiseList(NamedTuple):
    raises: list[tuple[str, float, dict[str, str], str]]  # the event, when, its params and who raised it
    zone: str
    now: float

    def as_json(self) -> list[dict[str, Any]]:
        return [
            {"event": name, "time": iso_time(at, self.zone), "params": params, "by": by}
            for name, at, params, by in self.raises
        ]


def raise_event(requester: Requester, event: str, params: Mapping[str, str]) -> RaisedEvent:
    """The raise, and the runs that it starts, are stored before this returns."""
    from pcli.runs import events, lifecycle, manual

    with opened(requester) as state:
        who = actor(state, requester)
        origin = f"{who.user}: {who.reason}" if who.reason else who.user
        calling = manual.calling_step(state)
        trial = calling[0] if calling and calling[0].trial else None
        effects = events.raise_event(state, event, params, origin, project_masker(state).secrets, trial)
        started, woken = ([run.masked() for run in each] for each in (effects.started, effects.woken))
        queued = [now for run in started if (now := runs.get(state, run.id)).status == "queued"]
        obstacles = {run.id: lifecycle.obstacle(state, run) for run in queued}
        audience = None if any(effects) else events.audience_of(state, event)
        unused = events.unused_params(state, event, params)
        return RaisedEvent(event, started, woken, effects.remarks, obstacles, audience, unused)


def latest_raises(requester: Requester, event: str | None, count: int) -> RaiseList:
    """Newest first."""
    with opened(requester) as state:
        return RaiseList(list(signals.latest_raises(state, event, count)), state.zone_name(), state.clock())
