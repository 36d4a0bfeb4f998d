"""The daemon's duty to tell of a deadline as it passes."""

import math

from pcli.alerts import absences, findings, notify
from pcli.alerts.absences import Expectation
from pcli.model.settings import Settings
from pcli.store import liveness, runs, schedules, trouble, versions
from pcli.store.state import State


class Duty:
    def __init__(self, state: State) -> None:
        self._state = state
        self._settings: Settings | None = None
        self._revision = -1
        self._seen_overdue: set[int] = set()
        self._expected: list[Expectation] = []
        self._look_at: list[float] = []  # for each of the expected
        self._next_expected = math.inf

    def attend(self, now: float) -> float | None:
        state = self._state
        if (revision := schedules.revision(state)) != self._revision or self._settings is not state.settings:
            self._expected = [
                each for each in absences.expectations(state) if notify.wants_findings(each.head)
            ]
            self._look_at, self._next_expected = [now] * len(self._expected), now
            self._seen_overdue = set()  # a pause may have ended
            self._revision, self._settings = revision, state.settings
        overdue = trouble.overdue(state, now)
        for run_id in overdue - self._seen_overdue:
            self._tell_late_run(run_id, now)
        self._seen_overdue = overdue
        if self._next_expected <= now:
            self._tell_never_started(now)
        soonest = min(trouble.next_deadline(state, now) or math.inf, self._next_expected)
        return soonest if math.isfinite(soonest) else None

    def _tell_late_run(self, run_id: int, now: float) -> None:
        state = self._state
        with state.write():
            run = liveness.as_it_stands(state, runs.get(state, run_id))
            if finding := findings.lateness(state, run, now):
                notify.announce(state, versions.head(state, run.chain, run.version), finding)

    def _tell_never_started(self, now: float) -> None:
        due = [index for index, moment in enumerate(self._look_at) if moment <= now]
        with self._state.write():
            for expected in (self._expected[index] for index in due):
                if finding := absences.never_started(self._state, expected, now):
                    notify.announce(self._state, expected.head, finding)
        for index in due:
            self._look_at[index] = self._expected[index].next_deadline(now)
        self._next_expected = min(self._look_at, default=math.inf)
