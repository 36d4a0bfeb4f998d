"""`schedule`, `pause` and `resume`, and turning due slots into runs, by each chain's `missed`."""

from collections.abc import Sequence
from copy import copy
from itertools import filterfalse
from typing import NamedTuple

from msgspec.structs import replace

from pcli.alerts.findings import due
from pcli.chains import timetables
from pcli.chains.timetables import timetable
from pcli.core.chain import CLOCK_STARTS, Chain
from pcli.core.remedy import ending_pause
from pcli.core.run import Actor, PendingStart, Run
from pcli.core.text import matches
from pcli.core.timing.slots import Stretch, Timetable
from pcli.errors import PcError
from pcli.runs import environment, queued
from pcli.runs.clock_changes import follow_clock, ran_too_early
from pcli.runs.lifecycle import admit, pause_filter, paused_runs
from pcli.runs.starts import (
    is_in_window,
    new_run,
    record_skipped,
    store_failure,
    store_old_paused_starts,
    store_unattended,
)
from pcli.store import clock_jumps, daemon_files, journal, liveness, runs, schedules, standing, versions
from pcli.store.schedules import ALL_CHAINS, Pause, Schedule
from pcli.store.state import State

ON_TIME = 60.0  # seconds; a slot that is seen later than this was missed
_START_UP = 2.0  # seconds that a daemon may take to get going without its first slots counting as missed
_RESUMED = "resumed"
_MOST_QUEUED = 200  # runs of one chain that `missed: all` keeps in the queue; the rest follow as they end


class Scheduled(NamedTuple):
    chains: list[Chain]  # now on the schedule, newly or not
    by_hand_only: list[str]
    withdrawn: list[str]
    started: list[Run]


def schedule(state: State, names: Sequence[str], named: bool, actor: Actor) -> Scheduled:
    """Unless they are `named`, chains that somebody has unscheduled stay so."""
    result = Scheduled([], [], [], [])
    daemon_files.stop_marker(state).unlink(missing_ok=True)
    with state.write():
        for name in names:
            header, stored = versions.active(state, name).header, schedules.find(state, name)
            if header.start.kind == "api":
                result.by_hand_only.append(name)
            elif stored and stored.withdrawn and not named:
                result.withdrawn.append(name)
            else:
                result.chains.append(header)
                if timetables.put_on(state, header, actor) and header.start.kind == "immediate":
                    pending = PendingStart(name, "immediate", actor.user)
                    run = store_unattended(state, pending, environment.of_caller(state))
                    result.started.extend([] if pause_filter(state)(run) else [run])
        if state.settings.watchdogs or any(header.start.kind != "immediate" for header in result.chains):
            daemon_files.need_clock(state)
    return result


def pause(state: State, names: Sequence[str], actor: Actor) -> None:
    """With no names, every chain, also those activated later."""
    with state.write():
        for name in names or [ALL_CHAINS]:
            schedules.add_pause(state, name, actor)
            journal.note(state, name or None, "paused", actor)
        schedules.announce_change(state)


class Resumption(NamedTuple):
    ended: list[Pause]
    started: list[Run]  # those that the pause delayed; some are still queued


def pauses_ended(pauses: Sequence[Pause], names: Sequence[str], user: str) -> list[Pause]:
    """Only that user's. No names mean the pause of all chains or, if there is none, all of the user's."""
    own = {each.chain.lower() for each in pauses if each.user == user}
    is_all_paused = any(each.chain == ALL_CHAINS for each in pauses)
    meant = {name.lower() for name in names} or ({ALL_CHAINS} if is_all_paused else own)
    found = [each for each in pauses if each.chain.lower() in meant]
    if is_all_paused and not found:
        raise PcError("all chains are paused, and that pause ends only as a whole.", hint="Use `pc resume`.")
    if found and not own & meant:
        other, why = found[0], f" ({found[0].reason})" if found[0].reason else ""
        raise PcError(
            f"the pause of {other.chain or 'all chains'} is by {other.user}{why}, not by {user}.",
            hint=f"To end it all the same, use `{ending_pause(other.user, [other.chain]).line()}`.",
        )
    return [each for each in found if each.user == user]


def resume(state: State, names: Sequence[str], actor: Actor, whose: str | None = None) -> Resumption:
    """`whose` pause is meant, if not the actor's."""
    with state.write():
        ended = pauses_ended(schedules.pauses(state), names, whose or actor.user)
        store_old_paused_starts(state)
        held = paused_runs(state)
        due.record(state)
        for stored in schedules.scheduled(state):
            is_overdue = stored.next_slot and stored.next_slot <= state.clock()
            if is_overdue and schedules.is_paused(state, stored.chain) and not stored.was_paused:
                is_by_pause = _pause_began(state, stored.chain) - ON_TIME <= (stored.next_slot or 0)
                schedules.save(state, replace(stored, was_paused=is_by_pause))
        for each in ended:
            schedules.remove_pause(state, each)
            journal.note(state, each.chain or None, _RESUMED, actor)
        freed = list(filterfalse(pause_filter(state), held))
        queued.release(state, freed)
        schedules.announce_change(state)
        if schedules.needs_daemon(state):
            daemon_files.need_clock(state)
        admit(state)
        return Resumption(ended, [runs.get(state, run.id) for run in freed])


def still_working(state: State, names: Sequence[str]) -> list[Run]:
    """The runs that a freeze has to wait for. Those that only wait use nothing, and do not count."""
    running = [run for run in runs.with_status(state, "running") if not names or matches(run.chain, names)]
    return [run for run in running if standing.of(state, run).status == "running"]


def start_due_slots(state: State, daemon_started: float) -> None:
    """The runs and the schedule's cursor move in one transaction, so no slot is lost or starts twice."""
    if not schedules.due(state, state.clock()):
        return
    with state.write():
        follow_clock(state)
        now, has_leapt = state.clock(), clock_jumps.untrusted_seconds(state) > 0
        for schedule in schedules.due(state, now):
            version, as_stored = versions.active(state, schedule.chain), copy(schedule)
            try:
                table = timetable(state, version.header, schedule.since)
            except PcError as error:
                store_failure(state, _pending_start(version.header, schedule.next_slot or now), error)
                schedule.cursor, schedule.next_slot = now, None
            else:
                if has_leapt and version.header.start.missed == "all":
                    _start_current_only(state, version.header, schedule, table, now)
                elif stretch := _untaken_slots(state, version.header, schedule, table, now):
                    watched = stretch.last >= max(daemon_started - _START_UP, now - ON_TIME)
                    on_time = watched and not schedule.was_paused
                    _deal_with(state, version, schedule, table, stretch, on_time)
                    schedule.next_slot = table.next_slot(schedule.cursor)
                else:
                    schedule.next_slot = table.next_slot(now)
            schedule.was_paused = False
            if schedule != as_stored:
                schedules.save(state, schedule)


def record_overdue(state: State, chain: str) -> None:
    """Call before the chain's schedule ends or changes, which would lose its due starts in silence."""
    store_old_paused_starts(state)
    schedule, now = schedules.find(state, chain), state.clock()
    if schedule and schedule.kind not in CLOCK_STARTS:
        due.record(state)
    elif schedule and schedule.next_slot and schedule.next_slot <= now:
        version, first = versions.active(state, chain), schedule.next_slot
        try:
            table = timetable(state, version.header, schedule.since)
        except PcError as error:
            store_failure(state, _pending_start(version.header, first), error)
            return
        if stretch := _untaken_slots(state, version.header, schedule, table, now):
            is_watched = liveness.daemon_lives(state) and not schedules.is_paused(state, chain)
            if is_watched and first >= now - ON_TIME:  # the daemon was about to do the same
                _deal_with(state, version, schedule, table, stretch, on_time=True)
            else:
                _record_lost(state, version, schedule, table, stretch)
            schedules.save(state, replace(schedule, cursor=now, next_slot=table.next_slot(now)))


def _start_current_only(
    state: State, header: Chain, schedule: Schedule, table: Timetable, now: float
) -> None:
    """The cursor stays, so the slots that the clock has leapt over follow once the new time is trusted."""
    stretch = table.stretch(max(schedule.cursor, schedule.last_slot or 0), now)
    if stretch and is_in_window(state, header):
        cursor = schedule.cursor
        _start(state, header, schedule, stretch.last, must_queue=True)
        schedule.cursor = cursor


def _untaken_slots(
    state: State, header: Chain, schedule: Schedule, table: Timetable, now: float
) -> Stretch | None:
    """Those that are due. The cursor first moves past any that ran early, under a wrong clock."""
    while (slot := table.next_slot(schedule.cursor)) and slot <= now and not _take_slot(state, header, slot):
        schedule.cursor = slot
    return table.stretch(schedule.cursor, now)


def _deal_with(
    state: State,
    version: versions.Version,
    schedule: Schedule,
    table: Timetable,
    stretch: Stretch,
    on_time: bool,
) -> None:
    header = version.header
    is_open = is_in_window(state, header)
    if header.start.missed == "all" and (is_open or (on_time and stretch.count == 1)):
        for _ in range(min(stretch.count, _MOST_QUEUED - len(runs.live(state, header.name)))):
            slot = table.next_slot(schedule.cursor) or stretch.last
            _start(state, header, schedule, slot, must_queue=stretch.count > 1 or not on_time)
        return
    runs_latest = on_time or (is_open and (header.start.missed == "once" or header.start.kind == "window"))
    lost = stretch.count - runs_latest
    if lost:
        _record_lost(state, version, schedule, table, stretch._replace(count=lost))
    schedule.cursor = stretch.last
    if runs_latest:
        _start(state, header, schedule, stretch.last, must_queue=bool(schedule.was_paused))


def _record_lost(
    state: State, version: versions.Version, schedule: Schedule, table: Timetable, lost: Stretch
) -> None:
    """They count as paused only if no slot was missed before the pause, or since its end."""
    now = state.clock()
    if schedules.is_paused(state, schedule.chain):
        is_by_pause = _pause_began(state, schedule.chain) - ON_TIME <= lost.first
    else:
        resumed = journal.last_time(state, schedule.chain, _RESUMED) if schedule.was_paused else None
        is_by_pause = resumed is not None and (table.next_slot(resumed) or now) >= now - ON_TIME
    record = new_run(state, _pending_start(version.header, lost.first), version)
    record_skipped(state, record, "paused" if is_by_pause else "outage", lost.count)


def _pause_began(state: State, chain: str) -> float:
    return min(
        each.at for each in schedules.pauses(state) if each.chain.lower() in (ALL_CHAINS, chain.lower())
    )


def _start(state: State, header: Chain, schedule: Schedule, slot: float, must_queue: bool) -> None:
    schedule.cursor = schedule.last_slot = slot
    if _take_slot(state, header, slot):
        store_unattended(state, _pending_start(header, slot, must_queue))


def _take_slot(state: State, header: Chain, slot: float) -> bool:
    """False if it has had its run, as it can after the clock was set."""
    earlier = runs.of_slot(state, header.name, slot)
    if earlier and ran_too_early(state, header, earlier):
        runs.update(state, earlier, slot=None)
        return True
    return earlier is None


def _pending_start(header: Chain, slot: float, must_queue: bool = False) -> PendingStart:
    every_slot_counts = header.start.missed == "all"
    return PendingStart(
        header.name, "clock", header.job_name, slot=slot, pinned=every_slot_counts, must_queue=must_queue
    )
