"""The findings that have no run: a chain that did not start, and a daemon that is down."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import groupby

from pcli.alerts.findings import due, incomplete
from pcli.alerts.findings.due import Due
from pcli.alerts.findings.repairs import required_params
from pcli.alerts.findings.run_findings import Finding, with_dates
from pcli.core.chain import Chain
from pcli.core.remedy import RESTART_DAEMON, START_DAEMON, making_up, remedy
from pcli.core.text import wall_time
from pcli.core.values import format_duration, plural
from pcli.errors import PcError
from pcli.store import (
    clock_jumps,
    collectors,
    daemon_files,
    deadlines,
    liveness,
    past_runs,
    schedules,
    versions,
)
from pcli.store.collectors import Incomplete
from pcli.store.outbox import FindingKey
from pcli.store.state import State


def of_missed_deadlines(state: State, missed: Iterable[Due]) -> Iterator[Finding]:
    """One for each chain that `due.never_started` has, with all its nights."""
    for (chain, has_slots), group in groupby(missed, lambda each: (each.chain, each.awaited == due.DAEMON)):
        *earlier, last = entries = list(group)
        identities = [due.late_key(chain, each.deadline or 0) for each in entries]
        identity = (
            FindingKey(f"{identities[-1].key}+{len(earlier)}", tuple(identities))
            if earlier
            else identities[0]
        )
        message = f"not started by its deadline, {wall_time(last.deadline or 0, last.zone)}"
        message += f", nor on {plural(len(earlier), 'earlier night')}" if earlier else ""
        finding = Finding("late", chain, None, f"{message}; it waits for {last.awaited}", identity)
        if has_slots:  # the daemon makes up what `missed` asks for, and names the rest
            yield finding._replace(remedies=[remedy("To see why", "why", chain)])
        else:
            header = versions.active(state, chain).header
            finding = with_dates(finding, (each.night for each in entries), header)
            # A follower run by hand would pass its leader's gates and approvals, and later run again.
            by_hand = [] if header.start.after_chain else finding.remedies
            yield finding._replace(remedies=[remedy("To see why", "why", chain), *by_hand])


def lost_starts(state: State, now: float) -> list[Finding]:
    """Of the collectors whose window closed half full, and of the chains that nobody has scheduled."""
    found = [
        _of_incomplete(state, header, sets)
        for header in collectors.watched(state)
        for sets in incomplete.alike(incomplete.unsettled(state, header))
    ]
    for header, version, activated in past_runs.never_scheduled(state):
        if (slot := _first_slot(state, header, activated)) is not None and slot <= now:
            since = wall_time(slot, state.zone_name(header.timezone))
            message = f"it is active but was never scheduled, so it has not started since {since}"
            remedies = [
                remedy("To schedule it", "schedule", header.name),
                remedy("If it is not to start", "unschedule", header.name),
            ]
            identity = FindingKey(f"unscheduled:{header.name.lower()}:{version}")
            found.append(Finding("unscheduled", header.name, None, message, identity, remedies=remedies))
    return found


def _of_incomplete(state: State, header: Chain, sets: list[Incomplete]) -> Finding:
    each, dates = sets[-1], tuple(sorted({each.day.date for each in sets}))
    days = f"{len(dates):,} dates from {dates[0]} to {dates[-1]}" if dates[1:] else dates[0]
    ran_out = f"the {format_duration(each.max_age)} of its `max_age` ran out"
    message = f"{each.missing} had not come" + f" for {days}" * each.day.is_past
    message += f" when {ran_out if each.max_age else 'its window closed'}"
    message += f", at {wall_time(each.closed, state.zone_name(header.timezone))}"
    given = {name: each.params[name.upper()] for name in header.params if name.upper() in each.params}
    identity = incomplete.key_of_all(header, sets)
    by_hand = making_up(header.name, dates, required_params(header) | given)
    return Finding("incomplete", header.name, None, message, identity, dates=dates, remedies=[by_hand])


def _first_slot(state: State, header: Chain, since: float) -> float | None:
    from pcli.chains.timetables import timetable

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
    has_window_to_tell_of = any(header.notify for header in collectors.watched(state))
    return has_window_to_tell_of or bool(deadlines.awaiting_chains(state, limit=1))


def daemon_down(state: State, now: float) -> Finding | None:
    """One finding for each outage."""
    if not is_daemon_needed(state):
        return None
    upcoming = schedules.upcoming(state, 1)
    slot = upcoming[0].next_slot if upcoming else None
    if liveness.daemon_lives(state):
        daemon = daemon_files.running(state)
        if daemon is None or slot is None or max(slot, daemon.started) > now - due.STALLED:
            return None
        if clock_jumps.untrusted_seconds(state):  # it holds back the slots of `missed: all` on purpose
            return None
        message = f"the daemon, process {daemon.pid}, is alive but starts nothing"
        mending = RESTART_DAEMON
    else:
        mending = START_DAEMON
        was_stopped = daemon_files.stop_marker(state).exists()
        message = (
            f"the daemon {'was stopped' if was_stopped else 'is not running'}, so nothing runs by the clock"
        )
    overdue: tuple[str, ...] = ()
    short_message = message
    if slot is not None and slot < now:
        overdue = (upcoming[0].chain,)
        message += f"; {upcoming[0].chain} has been due since {wall_time(slot, state.zone_name())}"
    lock = liveness.daemon_lock(state)
    last_start = lock.stat().st_mtime_ns if lock.exists() else 0  # written when a daemon starts or stops
    identity = FindingKey(f"daemon_down:{last_start}")
    return Finding(
        "daemon_down",
        None,
        None,
        message,
        identity,
        remedies=[mending],
        other_chains=overdue,
        short_message=short_message,
    )
