"""The findings that have no run: a chain that never started, and a daemon that is down."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pcli.alerts.findings import Finding, late_mark, wall_time
from pcli.errors import PcError
from pcli.model.chain import Chain
from pcli.store import daemon_record, liveness, schedules, trouble
from pcli.store.heard import Mark
from pcli.store.state import State
from pcli.timing.wall import ONE_DAY, day_of, first_occurrence, wall_moment

_STALLED = 300.0  # seconds; a daemon that leaves a due slot alone for so long is not working


class Expectation(NamedTuple):
    """An event or file chain whose deadline is a time of day: it should run each day."""

    head: Chain
    deadline: str
    zone: ZoneInfo
    since: float

    def next_deadline(self, now: float) -> float:
        return first_occurrence(self.deadline, now + 0.001, self.zone)


def expectations(state: State) -> list[Expectation]:
    return [
        Expectation(head, head.deadline, state.zone(head.timezone), since)
        for head, since in trouble.expecting_signals(state)
        if isinstance(head.deadline, str)
    ]


def never_started(state: State, expected: Expectation, now: float) -> Finding | None:
    """For the last deadline that has passed."""
    head, time_of_day, zone, since = expected
    deadline, *midnights = _last_deadline(time_of_day, zone, now)
    if deadline <= since:
        return None
    if trouble.has_run_due_between(state, head.name, *midnights) or schedules.is_paused(state, head.name):
        return None
    if _is_day_off(state, expected, deadline):
        return None
    awaited = ", ".join(head.start.file or head.start.event or head.start.events)
    message = f"not started by its deadline, {wall_time(deadline, zone.key)}; it waits for {awaited}"
    return Finding("late", head.name, None, message, late_mark(head.name, deadline))


def is_daemon_needed(state: State) -> bool:
    """Event chains start without it, but their deadlines and watchdogs would go unwatched."""
    if schedules.needs_daemon(state):
        return True
    is_watching = any(
        each.to and (each.every or each.cron or each.daily) for each in state.settings.watchdogs.values()
    )
    return (is_watching and bool(schedules.scheduled(state))) or bool(
        trouble.expecting_signals(state, limit=1)
    )


def daemon_down(state: State, now: float) -> Finding | None:
    """One finding for each outage."""
    if not is_daemon_needed(state):
        return None
    upcoming = schedules.upcoming(state, 1)
    slot = upcoming[0].next_slot if upcoming else None
    if liveness.daemon_lives(state):
        daemon = daemon_record.running(state)
        if daemon is None or slot is None or max(slot, daemon.started) > now - _STALLED:
            return None
        message = f"the daemon, process {daemon.pid}, is alive but starts nothing"
    else:
        was_stopped = daemon_record.stop_marker(state).exists()
        message = (
            f"the daemon {'was stopped' if was_stopped else 'is not running'}, so nothing runs by the clock"
        )
    if slot is not None and slot < now:
        message += f"; {upcoming[0].chain} has been due since {wall_time(slot, state.zone_name())}"
    lock = liveness.daemon_lock(state)
    last_start = lock.stat().st_mtime_ns if lock.exists() else 0  # written when a daemon starts or stops
    return Finding("daemon_down", None, None, message, Mark(f"daemon_down:{last_start}"))


@lru_cache(maxsize=256)
def _last_deadline(time_of_day: str, zone: ZoneInfo, now: float) -> tuple[float, float, float]:
    """With the start and the end of its day."""
    day = day_of(now, zone)
    if wall_moment(day, time_of_day, zone) > now:
        day -= ONE_DAY
    begin, end = (wall_moment(each, "00:00", zone) for each in (day, day + ONE_DAY))
    return wall_moment(day, time_of_day, zone), begin, end


def _is_day_off(state: State, expected: Expectation, moment: float) -> bool:
    """A chain that mentions no calendar is expected on every day."""
    if expected.head.calendar is None and expected.head.start.on_day_off == "run":
        return False
    from pcli.timing.calendar import calendar_for

    try:
        calendar = calendar_for(expected.head.calendar, state.settings)
    except PcError:
        return False
    return not calendar.is_workday(day_of(moment, expected.zone))
