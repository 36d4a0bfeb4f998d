"""When an interrupt passes or gives up, and waking the runs that wait."""

import math
from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from pcli.model.process_type import Wait
from pcli.model.run import Attempt, Instance, Run
from pcli.runs.admission import admit, wake
from pcli.store import runs, signals, versions
from pcli.store.clock_jumps import LEAP
from pcli.store.signals import Movement, RaiseMark
from pcli.store.state import State
from pcli.system.files import File, UnreadableFolderError, matching_files
from pcli.timing.wall import DAY_SECONDS, day_of, wall_moment

FILE_POLL = 0.5  # seconds between looks for a file
SLOWEST_FILE_POLL = 30.0  # seconds
_POLL_SHARE = 100  # a look that takes long is repeated less often, so watching costs about 1% of a core


class Verdict(NamedTuple):
    passed: bool
    raise_id: int | None = None
    files: list[File] = []
    problem: str = ""  # why it could not look


class Search(NamedTuple):
    verdict: Verdict | None
    movements: list[Movement]


def file_pause(search_seconds: float) -> float:
    """How long to wait before the next search for files."""
    return min(max(FILE_POLL, search_seconds * _POLL_SHARE), SLOWEST_FILE_POLL)


def is_still(file: File, settle: float, now: float) -> bool:
    """A file that is dated days ahead came while the clock was wrong, so it is not being written now."""
    return not now - settle < file.touched <= now + DAY_SECONDS


def moved(wait: Wait, seconds: float) -> Wait:
    """After the clock was set by so much. A length stays, and a time of day follows a change of the date."""
    days = 0 if 0 < seconds <= LEAP else round(seconds / DAY_SECONDS) * DAY_SECONDS
    return replace(
        wait,
        moment=wait.moment and wait.moment + (seconds if wait.moment_is_delay else days),
        give_up=wait.give_up and wait.give_up + (seconds if wait.give_up_is_timeout else days),
    )


def first_mark(state: State, run: Run, step: str, event: str) -> int:
    """A new wait counts the raises after this one: not those used, nor those kept for a repair."""
    mark = signals.mark(state, run.chain, step, event)
    return signals.newest_raise(state, event, mark.raise_id, 0, mark.reserved_until) or mark.raise_id


def search(state: State, run: Run, instance: Instance, attempt: Attempt) -> Search:
    """Judges a wait for a file. It may take long, so keep it out of a write. Changes nothing."""
    wait, now = instance.wait, state.clock()
    assert wait is not None and wait.file
    try:
        present = matching_files(state.root, wait.file)
    except UnreadableFolderError as error:
        return Search(Verdict(False, problem=str(error)), [])
    earliest, latest = _span(wait, attempt, now)
    in_time = [file for file in present if earliest <= file.touched and not latest < file.touched <= now]
    still = [file for file in in_time if is_still(file, wait.settle, now)]
    new = signals.unseen(state, run.chain, instance.step, still, before=attempt.started)
    verdict = Verdict(True, files=new) if new else _if_given_up(wait, now)
    return Search(verdict, signals.find_movements(state, run.chain, instance.step, present))


def judge(state: State, run: Run, instance: Instance, attempt: Attempt) -> Verdict | None:
    """Of a wait for an event or a time. None while it has to wait on. Changes nothing."""
    wait, now = instance.wait, state.clock()
    assert wait is not None
    earliest, latest = _span(wait, attempt, now)
    if wait.moment is not None and wait.moment <= latest:
        return Verdict(True)
    if wait.event:
        # A repair takes its own day's raise, and leaves a later one to the run that it is meant for.
        reserved = signals.mark(state, run.chain, instance.step, wait.event).reserved_until
        after = instance.raise_mark or 0
        limit = latest if latest < now else math.inf  # a clock that was ahead may have dated the raise
        for until in (min(reserved, latest), limit):
            if found := signals.newest_raise_for(
                state, run, instance.step, wait.event, after, earliest, until
            ):
                return Verdict(True, found)
    return _if_given_up(wait, now)


def _span(wait: Wait, attempt: Attempt, now: float) -> tuple[float, float]:
    """What came in time counts however late we look; what came too late does not, except for a repair."""
    earliest = 0.0 if wait.max_age is None else attempt.started - wait.max_age
    return earliest, now if wait.give_up is None else min(now, max(wait.give_up, attempt.started))


def _if_given_up(wait: Wait, now: float) -> Verdict | None:
    return Verdict(False) if wait.give_up is not None and wait.give_up <= now else None


def settle(state: State, run: Run, instance: Instance, verdict: Verdict) -> None:
    """Uses up what the wait passed on. If it gave up, the day's later raises are kept for its repair."""
    wait = instance.wait
    assert wait is not None
    signals.mark_seen(state, run.chain, instance.step, verdict.files)
    if wait.event:
        mark, zone = signals.mark(state, run.chain, instance.step, wait.event), ZoneInfo(run.zone)
        if verdict.passed:
            after = instance.raise_mark or 0
            signals.use_raises(state, run, instance.step, wait.event, after, verdict.raise_id or 0)
            mark = RaiseMark(max(mark.raise_id, verdict.raise_id or 0))
        elif wait.give_up is not None:
            midnight = wall_moment(day_of(wait.give_up, zone) + timedelta(1), "00:00", zone)
            mark = RaiseMark(mark.raise_id, midnight)
        signals.set_mark(state, run.chain, instance.step, wait.event, mark)


def next_look(wait: Wait, next_search: float) -> float | None:
    moments = (wait.moment, wait.give_up, next_search if wait.file else None)
    return min((moment for moment in moments if moment is not None), default=None)


def wake_due_runs(state: State, within: int | None = None, *, for_files: bool = True) -> float | None:
    """Wakes the waiting runs that the clock or a file lets go on. Gives the time for the next call.

    `within` limits it to one run and its subchains. Without `for_files`, it searches for none.
    """
    now = state.clock()
    due = runs.due_to_wake(state, now)
    if within is not None:
        due = [run for run in due if within in (run.id, *(each.id for each in runs.ancestors(state, run)))]
    if ready := [run.id for run in due if _can_go_on(state, run, now, for_files)]:
        with state.write():
            for run_id in ready:
                wake(state, runs.get(state, run_id))
            admit(state)
    moment = runs.next_wake(state)
    return moment if moment is None or moment > now else now + FILE_POLL


def _can_go_on(state: State, run: Run, now: float, for_files: bool) -> bool:
    if run.expires is not None and run.expires <= now:
        return True
    attempts = {attempt.instance: attempt for attempt in runs.open_attempts(state, run.id)}
    for instance in runs.instances(state, run.id, "waiting"):
        if instance.number not in attempts:
            continue
        attempt, wait = attempts[instance.number], instance.wait
        if wait is None:
            goes_on = _has_timed_out(state, run, instance, attempt)
        elif wait.file and for_files:
            verdict, movements = search(state, run, instance, attempt)
            goes_on = bool(verdict) or any(each.is_gone for each in movements)  # its runner notes those
        else:
            goes_on = bool(judge(state, run, instance, attempt))
        if goes_on:
            return True
    return False


def _has_timed_out(state: State, run: Run, instance: Instance, attempt: Attempt) -> bool:
    """Of a `chain` step."""
    steps = versions.chain(state, run.chain, run.version).steps
    timeout = next(step.timeout for step in steps if step.name == instance.step)
    return timeout is not None and attempt.started + timeout <= state.clock()
