"""The trigger jobs: one in APScheduler for each chain that the clock starts."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.jobstores.base import JobLookupError
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.base import BaseTrigger

from pcli.catalog.timetables import retime_all, timetable
from pcli.errors import PcError
from pcli.model.settings import Settings
from pcli.runs.clock_changes import follow_clock, rewind_schedules
from pcli.runs.scheduling import start_due_slots
from pcli.store import clock_jumps, schedules, versions
from pcli.store.state import State

_MICROSECOND = 1e-6  # a datetime's grain: rounding to it must not wake before the moment


class SlotTrigger(BaseTrigger):  # type: ignore[misc]
    """Over `timing`, because APScheduler's own cron trigger misreads weekdays and clock changes."""

    def __init__(self, first: float, next_slot: Callable[[float], float | None]) -> None:
        self._first, self._next_slot = first, next_slot

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime | None:
        slot = self._first if previous_fire_time is None else self._next_slot(now.timestamp())
        return None if slot is None else datetime.fromtimestamp(slot + _MICROSECOND, UTC)


class Scheduler:
    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._moments: dict[str, float] = {}
        # Waking takes no time, so it needs no thread of its own; and no job is ever too late.
        self._scheduler = BackgroundScheduler(
            timezone=UTC,
            executors={"default": DebugExecutor()},
            job_defaults={"misfire_grace_time": None, "coalesce": True},
        )
        self._scheduler.start()

    def follow(self, key: str, name: str, trigger: SlotTrigger) -> None:
        self._scheduler.add_job(self._wake, trigger, id=key, name=name, replace_existing=True)

    def once(self, key: str, moment: float | None) -> None:
        """Replaces the earlier job with that key."""
        if moment is not None and moment != self._moments.get(key):
            self._moments[key] = moment
            self.follow(key, key, SlotTrigger(moment, lambda _: None))

    def drop(self, key: str) -> None:
        with suppress(JobLookupError):
            self._scheduler.remove_job(key)

    def close(self) -> None:
        self._scheduler.shutdown(wait=False)


class TriggerJobs:
    def __init__(self, state: State, scheduler: Scheduler, started: float | None = None) -> None:
        """`started` is that of an earlier daemon whose place this one has taken without a gap."""
        self._state, self._scheduler = state, scheduler
        self._started = started or state.clock()
        self._settings: Settings | None = None
        self._revision = -1
        self._jobs: dict[str, object] = {}  # what each job was made from

    def attend(self, now: float) -> float | None:
        state = self._state
        follow_clock(state)
        self._started = min(self._started, now)
        if schedules.revision(state) != self._revision:  # a command may have had another clock
            with state.write():
                rewind_schedules(state)
        if state.settings != self._settings:  # zones and calendars may have changed
            retime_all(state)
            self._settings, self._revision, self._jobs = state.settings, -1, dict.fromkeys(self._jobs)
        start_due_slots(state, self._started)
        if (revision := schedules.revision(state)) != self._revision:
            self._renew_jobs()
            self._revision = revision
        return None

    def _renew_jobs(self) -> None:
        jobs: dict[str, object] = {}
        jumps = [jump.at for jump in clock_jumps.newest_first(self._state)[:1]]
        active = {version.header.name.lower(): version for version in versions.all_active(self._state)}
        for stored in schedules.upcoming(self._state, -1):
            key = f"chain {stored.chain.lower()}"
            if (version := active.get(stored.chain.lower())) and stored.next_slot:
                jobs[key] = (version.number, stored.since, jumps)
                if jobs[key] != self._jobs.get(key):
                    with suppress(PcError):  # the sweep finds the slot, and stores the error as a failed run
                        table = timetable(self._state, version.header, stored.since)
                        self._scheduler.follow(
                            key, version.header.job_name, SlotTrigger(stored.next_slot, table.next_slot)
                        )
        for key in self._jobs.keys() - jobs.keys():
            self._scheduler.drop(key)
        self._jobs = jobs
