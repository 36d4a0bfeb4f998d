"""Noticing that the clock was set, and mending the schedules and waits that it has put wrong."""

import math
from contextlib import suppress

from pcli.catalog.timetables import timetable
from pcli.errors import PcError
from pcli.model.chain import CLOCK_STARTS, Chain
from pcli.model.run import Run
from pcli.model.values import format_duration
from pcli.runs.lifecycle import wake
from pcli.store import clock_jumps, housekeeping, journal, runs, schedules, versions
from pcli.store.clock_jumps import LEAP, LEAST_JUMP, Jump
from pcli.store.schedules import Schedule
from pcli.store.state import State

_READING_LASTS = 600.0  # seconds
_NEARLY_DUE = 12 * 3600.0  # seconds; a slot that ran no earlier than this has done its day's work


def follow_clock(state: State) -> None:
    """Compares the clock with its last reading, and mends what a jump has put wrong."""
    then, now = clock_jumps.last_reading(state), clock_jumps.read(state)
    if then and abs(now.wall - then.wall) < _READING_LASTS and not clock_jumps.jump_between(then, now):
        return
    with state.write():
        now = clock_jumps.read(state)
        jump = clock_jumps.jump_between(clock_jumps.last_reading(state), now)
        clock_jumps.save_reading(state, now)
        if jump:
            _deal_with(state, jump)


def rewind_schedules(state: State) -> None:
    """Brings back the schedules that stand in the future, where they would start nothing."""
    now = state.clock()
    for schedule in schedules.scheduled(state):
        if max(schedule.cursor, schedule.since) > now + LEAST_JUMP:
            every = versions.active(state, schedule.chain).header.start.every
            if schedule.since > now or schedule.cursor > now + min(every or math.inf, _NEARLY_DUE):
                _move_cursor(state, schedule, min(schedule.cursor, now))


def ran_too_early(state: State, header: Chain, run: Run) -> bool:
    """Whether a clock that was ahead started the run so long before its slot that the slot is still to do.

    A clock that goes back may be the wrong one, unless it undoes a jump. So it must first hold for a week.
    """
    for jump in clock_jumps.newest_first(state):
        margin = min(header.start.every or math.inf, _NEARLY_DUE if jump.undoes else LEAP)
        if jump.seconds < 0 and run.id <= jump.last_run and (run.slot or 0) > jump.at + margin:
            return True
    return False


def is_yet_to_come(state: State, run: Run) -> bool:
    """Whether a clock that was ahead, and has been put right, made the run for a slot that has not come."""
    return (run.slot or 0) > state.clock() and any(
        jump.undoes and jump.seconds < 0 and run.id <= jump.last_run and (run.slot or 0) > jump.at
        for jump in clock_jumps.newest_first(state)[:1]
    )


def _deal_with(state: State, jump: Jump) -> None:
    cursors = {each.chain: each.cursor for each in schedules.scheduled(state) if each.kind in CLOCK_STARTS}
    if undone := _undone_by(state, jump):
        clock_jumps.remove_from(state, undone)
        (_return_from_future if jump.seconds < 0 else _return_from_past)(state, jump, undone)
    if jump.seconds < 0:
        clock_jumps.redate_marks(state)
    last_run = runs.next_number(state) - 1
    clock_jumps.add(state, jump._replace(last_run=last_run, cursors=cursors, undoes=bool(undone)))
    rewind_schedules(state)
    for run in runs.with_status(state, "waiting"):
        if run.wake_at is not None:
            wake(state, run)  # its runner moves its times
    way = "ahead" if jump.seconds > 0 else "back"
    journal.note(state, None, f"the clock jumped {way} by {format_duration(round(abs(jump.seconds)))}", None)
    schedules.announce_change(state)


def _undone_by(state: State, jump: Jump) -> Jump | None:
    """The first of the latest jumps which this one, more or less, takes back."""
    total = 0.0
    for earlier in clock_jumps.newest_first(state):
        if not earlier.undoes:
            total += earlier.seconds
            if abs(total + jump.seconds) < abs(total) / 2:
                return earlier
    return None


def _return_from_future(state: State, jump: Jump, undone: Jump) -> None:
    """The slots that the clock passed over are not lost after all."""
    is_before_landing = jump.at < undone.at  # then every time after now is a wrong one, and no other
    records = clock_jumps.skipped_records(state, undone.last_run)
    # A record of a slot from before the jump stays: a start under the wrong time has taken that one's place.
    cursors = undone.cursors if is_before_landing else {}
    housekeeping.delete_runs(
        state, [number for number, chain, slot in records if slot > cursors.get(chain, jump.at)]
    )
    if is_before_landing:
        clock_jumps.redate_runs(state, undone.last_run, (undone.at, math.inf), jump.seconds)
        clock_jumps.redate_history(state, jump.seconds)
    for schedule in schedules.scheduled(state):
        if schedule.cursor > jump.at:
            is_as_before = is_before_landing and schedule.since <= jump.at
            before = undone.cursors.get(schedule.chain, jump.at) if is_as_before else jump.at
            _move_cursor(state, schedule, min(max(before, min(schedule.since, jump.at)), jump.at))
        elif schedule.next_slot and (schedule.last_slot or 0) > jump.at:  # it was waiting to catch up
            _move_cursor(state, schedule, schedule.cursor)


def _return_from_past(state: State, jump: Jump, undone: Jump) -> None:
    """The slots between the wrong time and the right one were dealt with when they first came."""
    if jump.left_at < undone.left_at:
        clock_jumps.redate_runs(state, undone.last_run, (undone.at, jump.left_at), jump.seconds)
    for schedule in schedules.scheduled(state):
        if schedule.cursor < (before := undone.cursors.get(schedule.chain, undone.left_at)):
            _move_cursor(state, schedule, before)


def _move_cursor(state: State, schedule: Schedule, cursor: float) -> None:
    header, now = versions.active(state, schedule.chain).header, state.clock()
    if (early := schedule.since - now) > 0:
        every = header.start.every  # whole periods, so that it keeps its rhythm
        schedule.since -= math.ceil(early / every) * every if every else early
    schedule.cursor = cursor
    if schedule.last_slot and schedule.last_slot > now:
        schedule.last_slot = None
    if schedule.kind in CLOCK_STARTS:
        schedule.next_slot = now  # if its calendar is gone, the daemon then stores a failed run
        with suppress(PcError):
            schedule.next_slot = timetable(state, header, schedule.since).next_slot(cursor)
    schedules.save(state, schedule)
    schedules.announce_change(state)
