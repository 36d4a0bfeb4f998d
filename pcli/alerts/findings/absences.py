"""The findings that have no run: a chain that did not start, and a daemon that is down."""

from __future__ import annotations

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pcli import daemon_control
from pcli.alerts.findings.run_findings import DAY, Finding, late_mark, wall_time, with_dates
from pcli.errors import PcError
from pcli.model.chain import Chain
from pcli.model.values import format_duration
from pcli.store import clock_jumps, history, liveness, notifications, schedules, signals
from pcli.store.notifications import FindingKey
from pcli.store.signals import Collected
from pcli.store.state import State
from pcli.timing.wall import ONE_DAY, day_of, first_occurrence, opening_at, wall_moment

_STALLED = 300.0  # seconds; a daemon that leaves a due slot alone for so long is not working


class Expectation(NamedTuple):
    """An event or file chain whose deadline is a time of day: it should run each day."""

    header: Chain
    deadline: str
    zone: ZoneInfo
    since: float

    def next_deadline(self, now: float) -> float:
        return first_occurrence(self.deadline, now + 0.001, self.zone)


def expectations(state: State) -> list[Expectation]:
    return [
        Expectation(header, header.deadline, state.zone(header.timezone), since)
        for header, since in history.expecting_signals(state)
        if isinstance(header.deadline, str)
    ]


def never_started(state: State, expected: Expectation, now: float) -> Finding | None:
    """For the last deadline that has passed."""
    header, time_of_day, zone, since = expected
    deadline, *midnights = _last_deadline(time_of_day, zone, now)
    if deadline <= since:
        return None
    if history.has_run_due_between(state, header.name, *midnights) or schedules.is_paused(state, header.name):
        return None
    if _is_day_off(state, expected, deadline):
        return None
    awaited = ", ".join(header.start.file or header.start.event or _lacking_at(state, header, deadline))
    message = f"not started by its deadline, {wall_time(deadline, zone.key)}; it waits for {awaited}"
    return Finding("late", header.name, None, message, late_mark(header.name, deadline))


def lost_starts(state: State, now: float) -> list[Finding]:
    """Of the collectors whose window closed half full, and of the chains that nobody has scheduled."""
    found = [each for header in _collectors(state) for each in _half_full(state, header, now)]
    for header, version, activated in history.never_scheduled(state):
        if (slot := _first_slot(state, header, activated)) is not None and slot <= now:
            due = wall_time(slot, state.zone_name(header.timezone))
            message = f"it is active but was never scheduled, so it has not started since {due}"
            advice = (
                f"Use `pc schedule {header.name}`, or `pc unschedule {header.name}` if it is not to start."
            )
            mark = FindingKey(f"unscheduled:{header.name.lower()}:{version}")
            found.append(Finding("unscheduled", header.name, None, message, mark, advice=advice))
    return found


def keep_half_full_windows(state: State, header: Chain) -> None:
    """Call before a collector forgets the events of a window that has closed."""
    now = state.clock()
    recent = now - (header.start.max_age or 0)  # these stand for raises that the collector may still hold
    windows = {
        closed: missing
        for closed, missing in _closed_windows(state, header, now).items()
        if closed >= recent or not _is_settled(state, header, closed)
    }
    history.keep_closed_windows(state, header.name, windows)


def _collectors(state: State) -> list[Chain]:
    return history.scheduled_headers(state, "events")


def _half_full(state: State, header: Chain, now: float) -> Iterator[Finding]:
    zone, max_age = state.zone(header.timezone), _own_window(header)
    what = f"the {format_duration(max_age)} of its `max_age` ran out" if max_age else "its window closed"
    for closed, missing in _closed_windows(state, header, now).items():
        if not _is_settled(state, header, closed):
            message = f"{missing} had not come when {what}, at {wall_time(closed, zone.key)}"
            finding = Finding("incomplete", header.name, None, message, _window_mark(header, closed))
            yield with_dates(finding, [_date_of(state, header, closed)])


def _own_window(header: Chain) -> float:
    """With no `window`, a raise opens one of this many seconds. Otherwise 0."""
    return 0.0 if header.start.window else header.start.max_age or 0.0


def _closed_windows(state: State, header: Chain, now: float) -> dict[float, str]:
    """Each with the events that it lacked."""
    windows, held = history.closed_windows(state, header.name), signals.collected(state, header.name)
    if max_age := _own_window(header):
        for place, first in enumerate(held):
            closed = first.at + max_age
            # A raise that came within an earlier window has been reported with that one.
            if closed < now and not any(first.at <= earlier <= closed for earlier in windows):
                windows[closed] = ", ".join(missing_events(header, held[place:]))
    elif held and header.start.window:
        opening = opening_at(header.start.window, held[-1].at, state.zone(header.timezone))
        if opening and opening[1] <= now:
            windows[opening[1]] = ", ".join(_lacking_at(state, header, opening[1]))
    return windows


def _is_settled(state: State, header: Chain, closed: float) -> bool:
    """Whether its start was made up, by hand or by a later full set of that date, or is acknowledged."""
    day, opened = _date_of(state, header, closed), closed - (_own_window(header) or DAY)
    return (
        notifications.is_acknowledged(state, _window_mark(header, closed))
        or day in history.dates_run_by_hand(state, header.name, day, opened)
        or history.has_event_run_since(state, header.name, day, closed)
    )


def _lacking_at(state: State, header: Chain, moment: float) -> list[str]:
    """The events that a collector had not got by then."""
    oldest = moment - (DAY if header.start.window else header.start.max_age or moment)
    held = [each for each in signals.collected(state, header.name) if oldest <= each.at <= moment]
    return missing_events(header, held)


def missing_events(header: Chain, held: list[Collected]) -> list[str]:
    have = {each.event.lower() for each in held}
    return [event for event in header.start.events if event.lower() not in have]


def _date_of(state: State, header: Chain, closed: float) -> str:
    """The date of a run that the window's last second would have started, or under `max_age` its first."""
    return (
        day_of(closed - (_own_window(header) or 1), state.zone(header.timezone))
        + ONE_DAY * header.date_offset
    ).isoformat()


def _window_mark(header: Chain, closed: float) -> FindingKey:
    return FindingKey(f"incomplete:{header.name.lower()}:{closed:.0f}")


def _first_slot(state: State, header: Chain, since: float) -> float | None:
    from pcli.catalog.timetables import timetable

    if schedules.is_paused(state, header.name):
        return None
    try:
        return timetable(state, header, since).next_slot(since)
    except PcError:  # its calendar has left pc.yaml
        return since


def is_daemon_needed(state: State) -> bool:
    """Event chains start without it, but their deadlines, windows, watchdogs and ping would go unwatched."""
    if schedules.needs_daemon(state):
        return True
    is_watching = any(
        each.to and (each.every or each.cron or each.daily) for each in state.settings.watchdogs.values()
    )
    if (is_watching or state.settings.ping) and schedules.scheduled(state):
        return True
    has_window_to_tell_of = any(header.notify for header in _collectors(state))
    return has_window_to_tell_of or bool(history.expecting_signals(state, limit=1))


def daemon_down(state: State, now: float) -> Finding | None:
    """One finding for each outage."""
    if not is_daemon_needed(state):
        return None
    upcoming = schedules.upcoming(state, 1)
    slot = upcoming[0].next_slot if upcoming else None
    if liveness.daemon_lives(state):
        daemon = daemon_control.running(state)
        if daemon is None or slot is None or max(slot, daemon.started) > now - _STALLED:
            return None
        if clock_jumps.untrusted_seconds(state):  # it holds back the slots of `missed: all` on purpose
            return None
        message = f"the daemon, process {daemon.pid}, is alive but starts nothing"
    else:
        was_stopped = daemon_control.stop_marker(state).exists()
        message = (
            f"the daemon {'was stopped' if was_stopped else 'is not running'}, so nothing runs by the clock"
        )
    due: tuple[str, ...] = ()
    short_message = message
    if slot is not None and slot < now:
        due = (upcoming[0].chain,)
        message += f"; {upcoming[0].chain} has been due since {wall_time(slot, state.zone_name())}"
    lock = liveness.daemon_lock(state)
    last_start = lock.stat().st_mtime_ns if lock.exists() else 0  # written when a daemon starts or stops
    mark = FindingKey(f"daemon_down:{last_start}")
    return Finding("daemon_down", None, None, message, mark, other_chains=due, short_message=short_message)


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
    if expected.header.calendar is None and expected.header.start.on_day_off == "run":
        return False
    from pcli.timing.calendar import calendar_for

    try:
        calendar = calendar_for(expected.header.calendar, state.settings)
    except PcError:
        return False
    return not calendar.is_workday(day_of(moment, expected.zone))
