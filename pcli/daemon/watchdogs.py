"""The daemon's duty to run the watchdogs of pc.yaml."""

import math
import os
from zoneinfo import ZoneInfo

from pcli.model.chain import Start
from pcli.model.settings import Settings, Watchdog
from pcli.store import heard, liveness, schedules
from pcli.store.clock_jumps import LEAST_JUMP
from pcli.store.state import State
from pcli.system.spawn import detach, python_module
from pcli.timing.calendar import calendar_for
from pcli.timing.slots import Timetable

_SECOND_TRY = 60.0  # seconds after a pass was started that has left no record


class Duty:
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
        if last := heard.last_pass(state, name):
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
