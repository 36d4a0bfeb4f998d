"""Noticing that the clock was set, and mending the schedules and waits that it has put wrong."""

import math
from contextlib import suppress
from itertools import accumulate

from pcli.chains.timetables import timetable
from pcli.core.chain import CLOCK_STARTS, Chain
from pcli.core.run import Run
from pcli.core.values import format_duration
from pcli.errors import PcError
from pcli.runs.lifecycle import wake
from pcli.store import clock_jumps, housekeeping, journal, outbox, runs, schedules, versions
from pcli.store.clock_jumps import LEAP, LEAST_JUMP, TRUSTED_AFTER, Jump, Reading
from pcli.store.schedules import Schedule
from pcli.store.state import State

_READING_LASTS = 600.0  # seconds
_NEARLY_DUE = 12 * 3600.0  # seconds; a slot that ran no earlier than this has done its day's work


def follow_clock(state: State) -> None:
    """Compares the clock with its last reading, and mends what a jump has put wrong.

    The rest of the caller's transaction keeps to the time that was judged here.
    """
    then, now = clock_jumps.last_reading(state), _reading(state)
    if then and abs(now.wall - then.wall) < _READING_LASTS and not clock_jumps.jump_between(then, now):
        return
    with state.write():
        now = _reading(state)
        jump = clock_jumps.jump_between(clock_jumps.last_reading(state), now)
        clock_jumps.save_reading(state, now)
        if jump:
            _deal_with(state, jump)
            _announce(state, jump)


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


def _reading(state: State) -> Reading:
    now = clock_jumps.read(state)
    if state.db.in_transaction:
        state.hold_clock(now.wall, now.uptime)
    return now


def _deal_with(state: State, jump: Jump) -> None:
    """A jump from one wrong time to another counts as two: back to the right time, and on from there."""
    undone = _undone_by(state, jump)
    is_exact = jump.measured and all(each.measured for each in undone)
    rest = jump.seconds + sum(each.seconds for each in undone) if undone and is_exact else 0.0
    now = clock_jumps.read(state)
    state.hold_clock(now.wall - rest, now.uptime)
    _mend(
        state, jump._replace(at=jump.at - rest, seconds=jump.seconds - rest), undone[-1] if undone else None
    )
    state.hold_clock(now.wall, now.uptime)
    if abs(rest) > LEAST_JUMP:
        _deal_with(state, jump._replace(seconds=rest))


def _mend(state: State, jump: Jump, undone: Jump | None) -> None:
    cursors = {each.chain: each.cursor for each in schedules.scheduled(state) if each.kind in CLOCK_STARTS}
    if undone:
        clock_jumps.remove_from(state, undone)
        (_return_from_future if jump.seconds < 0 else _return_from_past)(state, jump, undone)
    if jump.seconds < 0:
        clock_jumps.release_raises(state)
    last_run = runs.next_number(state) - 1
    clock_jumps.add(state, jump._replace(last_run=last_run, cursors=cursors, undoes=bool(undone)))
    rewind_schedules(state)


def _announce(state: State, jump: Jump) -> None:
    for run in runs.with_status(state, "waiting"):
        if run.wake_at is not None:
            wake(state, run)  # its runner moves its times
    way = "ahead" if jump.seconds > 0 else "back"
    journal.note(state, None, f"the clock jumped {way} by {format_duration(round(abs(jump.seconds)))}", None)
    schedules.announce_change(state)


def _undone_by(state: State, jump: Jump) -> list[Jump]:
    """The latest jumps, newest first, if this one more or less takes them back, or overshoots fresh ones."""
    earlier = [each for each in clock_jumps.newest_first(state) if not each.undoes]
    for count, total in enumerate(accumulate(each.seconds for each in earlier), 1):
        rest = total + jump.seconds
        is_fresh = abs(jump.left_at - total - earlier[count - 1].left_at) < TRUSTED_AFTER
        if abs(rest) < abs(total) / 2 or (is_fresh and rest * total < 0):
            return earlier[:count]
    return []


def _return_from_future(state: State, jump: Jump, undone: Jump) -> None:
    """The slots that the clock passed over are not lost after all.

    Each chain goes back to one cursor, and forgets the slots after it, but for those that really ran.
    """
    is_before_landing = jump.at < undone.at  # then every time after now is a wrong one, and no other
    cursors = dict(undone.cursors) if is_before_landing else {}
    for schedule in schedules.scheduled(state):
        before = max(cursors.get(schedule.chain, jump.at), schedule.since)
        cursors[schedule.chain] = cursor = min(
            schedule.cursor, jump.at if schedule.since > jump.at else before
        )
        is_waiting_to_catch_up = schedule.next_slot and (schedule.last_slot or 0) > jump.at
        if cursor < schedule.cursor or is_waiting_to_catch_up:
            _move_cursor(state, schedule, cursor)
    unstarted = clock_jumps.unstarted_slots(state, undone.last_run)
    wrong = [number for number, chain, slot in unstarted if slot > cursors.get(chain, jump.at)]
    outbox.remove_messages_about(state, wrong)
    housekeeping.delete_runs(state, wrong)
    if is_before_landing:
        clock_jumps.move_live_runs(state, (undone.at, math.inf), jump.seconds)
        clock_jumps.move_signals_back(state, jump.seconds)


def _return_from_past(state: State, jump: Jump, undone: Jump) -> None:
    """The slots between the wrong time and the right one were dealt with when they first came."""
    if jump.left_at < undone.left_at:
        clock_jumps.move_live_runs(state, (undone.at, jump.left_at), jump.seconds)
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
