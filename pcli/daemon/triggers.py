"""The trigger jobs: one for each chain that the clock starts."""

from contextlib import suppress

from pcli.catalog.scheduling import retime_all, timetable
from pcli.daemon.nudges import Nudges, SlotTrigger
from pcli.errors import PcError
from pcli.model.settings import Settings
from pcli.runs.clock_changes import follow_clock, rewind_schedules
from pcli.runs.slots import start_due_slots
from pcli.store import clock_jumps, schedules, versions
from pcli.store.state import State


class Duty:
    def __init__(self, state: State, nudges: Nudges, started: float | None = None) -> None:
        """`started` is that of an earlier daemon whose place this one has taken without a gap."""
        self._state, self._nudges = state, nudges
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
        active = {version.head.name.lower(): version for version in versions.all_active(self._state)}
        for stored in schedules.upcoming(self._state, -1):
            key = f"chain {stored.chain.lower()}"
            if (version := active.get(stored.chain.lower())) and stored.next_slot:
                jobs[key] = (version.number, stored.since, jumps)
                if jobs[key] != self._jobs.get(key):
                    with suppress(PcError):  # the sweep finds the slot, and stores the error as a failed run
                        table = timetable(self._state, version.head, stored.since)
                        self._nudges.follow(
                            key, version.head.job_name, SlotTrigger(stored.next_slot, table.next_slot)
                        )
        for key in self._jobs.keys() - jobs.keys():
            self._nudges.drop(key)
        self._jobs = jobs
