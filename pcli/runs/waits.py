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
from pcli.store.signals import Mark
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


def judge(state: State, run: Run, instance: Instance, attempt: Attempt) -> Verdict | None:
    """None while it has to wait on. Changes nothing. It searches for a file, so keep that out of a write."""
    wait, now = instance.wait, state.clock()
    assert wait is not None
    # What came in time counts however late we look; what came too late does not, except for a repair.
    latest = now if wait.give_up is None else min(now, max(wait.give_up, attempt.started))
    earliest = 0.0 if wait.max_age is None else attempt.started - wait.max_age
    if wait.moment is not None and wait.moment <= latest:
        return Verdict(True)
    if wait.event:
        # A repair takes its own day's raise, and leaves a later one to the run that it is meant for.
        reserved = signals.mark(state, run.chain, instance.step, wait.event).reserved_until
        limit = latest if latest < now else math.inf  # a clock that was ahead may have dated the raise
        for until in (min(reserved, latest), limit):
            if found := signals.newest_raise(state, wait.event, instance.raise_mark or 0, earliest, until):
                return Verdict(True, found)
    if wait.file:
        try:
            files = [file for file in matching_files(state.root, wait.file) if earliest <= file.touched]
        except UnreadableFolderError as error:
            return Verdict(False, problem=str(error))
        files = signals.unseen(state, run.chain, instance.step, files, before=attempt.started)
        in_time = [file for file in files if not latest < file.touched <= now]
        if still := [file for file in in_time if is_still(file, wait.settle, now)]:
            return Verdict(True, files=still)
    return Verdict(False) if wait.give_up is not None and wait.give_up <= now else None


def settle(state: State, run: Run, instance: Instance, verdict: Verdict) -> None:
    """Uses up what the wait passed on. If it gave up, the day's later raises are kept for its repair."""
    wait = instance.wait
    assert wait is not None
    signals.mark_seen(state, run.chain, instance.step, verdict.files)
    if wait.event:
        mark, zone = signals.mark(state, run.chain, instance.step, wait.event), ZoneInfo(run.zone)
        if verdict.passed:
            mark = Mark(max(mark.raise_id, verdict.raise_id or 0))
        elif wait.give_up is not None:
            midnight = wall_moment(day_of(wait.give_up, zone) + timedelta(1), "00:00", zone)
            mark = Mark(mark.raise_id, midnight)
        signals.set_mark(state, run.chain, instance.step, wait.event, mark)


def next_look(wait: Wait, next_search: float) -> float | None:
    moments = (wait.moment, wait.give_up, next_search if wait.file else None)
    return min((moment for moment in moments if moment is not None), default=None)


def wake_due_runs(state: State, within: int | None = None, *, search: bool = True) -> float | None:
    """Wakes the waiting runs that the clock or a file lets go on. Gives the time for the next call.

    `within` limits it to one run and its subchains. Without `search`, it looks for no files.
    """
    now = state.clock()
    due = runs.due_to_wake(state, now)
    if within is not None:
        due = [run for run in due if within in (run.id, *(each.id for each in runs.ancestors(state, run)))]
    if ready := [run.id for run in due if _can_go_on(state, run, now, search)]:
        with state.write():
            for run_id in ready:
                wake(state, runs.get(state, run_id))
            admit(state)
    moment = runs.next_wake(state)
    return moment if moment is None or moment > now else now + FILE_POLL


def _can_go_on(state: State, run: Run, now: float, search: bool) -> bool:
    if run.expires is not None and run.expires <= now:
        return True
    attempts = {attempt.instance: attempt for attempt in runs.open_attempts(state, run.id)}
    for instance in runs.instances(state, run.id, "waiting"):
        if instance.number not in attempts:
            continue
        attempt, wait = attempts[instance.number], instance.wait
        if wait and wait.file and not search and now < (wait.give_up or math.inf):
            continue
        if (
            judge(state, run, instance, attempt)
            if instance.wait
            else _has_timed_out(state, run, instance, attempt)
        ):
            return True
    return False


def _has_timed_out(state: State, run: Run, instance: Instance, attempt: Attempt) -> bool:
    """Of a `chain` step."""
    steps = versions.chain(state, run.chain, run.version).steps
    timeout = next(step.timeout for step in steps if step.name == instance.step)
    return timeout is not None and attempt.started + timeout <= state.clock()
