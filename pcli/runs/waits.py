"""The kinds of wait, a class for each, and waking the runs that wait.

A new kind is a subclass of `InterruptWait` in `_KINDS`, which `Wait.kind` names.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from datetime import timedelta
from typing import ClassVar, NamedTuple
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from pcli.core.connections import Connection, connection_of
from pcli.core.placeholders import Scope, fill_all
from pcli.core.process_type import Wait, WaitKind
from pcli.core.run import Attempt, Instance, Outcome, Run, StepStatus
from pcli.core.text import wall_time
from pcli.core.timing.nights import WorkDay, go_together
from pcli.core.timing.wall import DAY_SECONDS, day_of, wall_moment
from pcli.errors import StepError
from pcli.runs.lifecycle import wake
from pcli.store import runs, signals, trials, versions, work_days
from pcli.store.clock_jumps import LEAP
from pcli.store.signals import Movement, Offered, RaiseCursor
from pcli.store.state import State
from pcli.system.file_servers import watching
from pcli.system.file_servers.watching import Sighting
from pcli.system.files import File

FILE_POLL = 0.5  # seconds between looks for a file
SLOWEST_FILE_POLL = 30.0  # seconds
_FIRST_LOOK = 5.0  # seconds for which a wait whose time is up still waits for a server to answer
_POLL_SHARE = 100  # a look that takes long is repeated less often, so watching costs about 1% of a core


class Pending(NamedTuple):
    """What a wait that goes on needs from its runner."""

    moments: Sequence[float] = ()  # at which the clock can end it
    awaits_signal: bool = False  # something from outside, which may never come
    awaits_answer: bool = False  # from a person, so no later run may supersede this one
    is_try_due: bool = False  # its condition is to be tried, as soon as there is a place
    needs_runner: bool = False  # the run must not park
    longest_sleep: float = math.inf  # seconds between the looks of a runner that stays
    shown: tuple[StepStatus, str] | None = None  # the step's status and reason, where they may change


class OpenWait(ABC):
    """One look at an attempt that has no process: `look`, then `advance`."""

    # For a kind that nothing wakes: the least seconds between looks, which are made outside a transaction.
    poll_interval: ClassVar[float | None] = None

    def __init__(self, state: State, run: Run, instance: Instance, attempt: Attempt) -> None:
        self.state, self.run, self.instance, self.attempt = state, run, instance, attempt

    @abstractmethod
    def look(self) -> bool:
        """Whether there is something for `advance` to store. Changes nothing."""

    @abstractmethod
    def advance(self) -> Outcome | Pending:
        """Acts on what the look found, inside the runner's transaction."""


class InterruptWait(OpenWait):
    """A wait that a type has asked for with `Wait`. It can be stopped, and can give up."""

    awaits_signal: ClassVar[bool] = True
    _outcome: Outcome | None = None

    @property
    @abstractmethod
    def awaited(self) -> str:
        """The words that follow "waits for"."""

    @abstractmethod
    def _find(self, now: float) -> Outcome | None:
        """How the attempt ends, if what it waits for has come. Changes nothing."""

    def _store(self, outcome: Outcome | None) -> None:
        """Uses up what `_find` found."""

    @property
    def wait(self) -> Wait:
        assert self.instance.wait is not None
        return self.instance.wait

    def begin(self) -> str:
        """Gives the reason that the waiting step shows."""
        return self._reason()

    def _reason(self) -> str:
        give_up = self.wait.give_up
        until = "" if give_up is None else f", until {self._clock_time(give_up)}"
        return f"for {self.awaited}{until}{self._remark}"

    def look(self) -> bool:
        now = self.state.clock()
        self._outcome = self._find(now)
        if self._outcome is None and self.has_given_up(now):
            limit = self._clock_time(self.wait.give_up or 0)
            why = f"timed out: it waited for {self.awaited} until {limit}"
            self._outcome = Outcome(False, why + self._remark, sendable={why + self._remark: why})
        return self._outcome is not None

    def advance(self) -> Outcome | Pending:
        if self.attempt.stop_reason:
            return Outcome(False)
        self._store(self._outcome)
        moments = [each for each in (self.wait.moment, self.wait.give_up) if each is not None]
        return self._outcome or Pending(moments, self.awaits_signal, shown=("waiting", self._reason()))

    @property
    def _remark(self) -> str:
        """What the last look or try has found, to follow the words on what it waits for."""
        return ""

    def has_given_up(self, now: float) -> bool:
        return self.wait.give_up is not None and self.wait.give_up <= now

    def _span(self, now: float) -> tuple[float, float]:
        """What came in time counts however late we look; what came too late does not, except for a repair."""
        wait, started = self.wait, self.attempt.started
        earliest = 0.0 if wait.max_age is None else started - wait.max_age
        return earliest, now if wait.give_up is None else min(now, max(wait.give_up, started))

    def _clock_time(self, moment: float) -> str:
        return wall_time(moment, self.run.zone, day="%a")


class MomentWait(InterruptWait):
    awaits_signal = False

    @property
    def awaited(self) -> str:
        return self._clock_time(self.wait.moment or 0)

    def _find(self, now: float) -> Outcome | None:
        moment, (_, latest) = self.wait.moment, self._span(now)
        return Outcome(True) if moment is not None and moment <= latest else None


class EventWait(MomentWait):
    """If the type has given a moment too, the wait passes then without a raise."""

    awaits_signal = True
    _counting: Sequence[Offered] = ()  # the raises that it passes on, newest first
    _passed_over = ""  # in words, the newest raise that does not count

    @property
    def awaited(self) -> str:
        return f"event {self._event}"

    def begin(self) -> str:
        """A new wait counts neither the raises that are used, nor those that are kept for a repair."""
        if self.instance.raise_mark is None:
            cursor = self._cursor()
            kept = signals.newest_raise(self.state, self._event, cursor.raise_id, 0, cursor.reserved_until)
            self.instance.raise_mark = kept or cursor.raise_id
            self.instance.use_mark = signals.latest_use(self.state)
        return super().begin()

    def _find(self, now: float) -> Outcome | None:
        if outcome := super()._find(now):
            return outcome
        if self.run.trial and trials.was_raised(self.state, self.run, self._event):
            return Outcome(True, f"passed on {self._event}, raised within this trial")
        state, instance, day = self.state, self.instance, work_days.day_of_run(self.state, self.run)
        earliest, latest = self._span(now)
        limit = latest if latest < now else math.inf  # a clock that was ahead may have dated the raise
        after = min(instance.raise_mark or 0, self._cursor().raise_id)
        counting = []
        for each in signals.unused_raises(
            state, self.run, instance.step, self._event, after, instance.use_mark or 0
        ):
            if each.at > limit:
                continue
            if not (why := self._objection(each, day, earliest)):
                counting.append(each)
            elif each.id > after and not self._passed_over:
                self._passed_over = f"; the raise of {self._clock_time(each.at)} by {each.origin} {why}"
        # A repair takes the raises that were kept for it, and leaves later ones to the run that they are for.
        self._counting = [each for each in counting if self._is_kept(each)] or counting
        if not self._counting:
            return None
        newest = self._counting[0]
        return Outcome(
            True, f"passed on {self._event}, raised {self._clock_time(newest.at)} by {newest.origin}"
        )

    def _objection(self, raised: Offered, day: WorkDay, earliest: float) -> str:
        """Why the raise does not count, or nothing if it does."""
        is_new = raised.id > (self.instance.raise_mark or 0)
        if raised.work:
            moment = math.inf
            if self._is_kept(raised):  # it counts if it would have, had the step still been waiting
                moment = raised.at
                day = work_days.day_of(self.state, work_days.work_of(self.state, self.run), moment)
            raised_for = work_days.day_of(self.state, raised.work, moment)
            if not go_together(raised_for, day):
                return f"is for {raised_for.date}, so it does not count"
            if raised.is_rerun:
                return f"repeats the work for {raised_for.date}, so it does not count"
            is_new |= raised_for.is_past or (day.is_past and raised_for.date == day.date)
        if not is_new:
            return "is kept for the run that missed it"
        return "is older than `max_age`" if raised.at < earliest else ""

    def _is_kept(self, raised: Offered) -> bool:
        return raised.at <= (self.instance.kept_until or 0)

    @property
    def _remark(self) -> str:
        return self._passed_over

    def _store(self, outcome: Outcome | None) -> None:
        """If it gave up, the day's later raises are kept for its repair."""
        if outcome is None or self.run.trial:
            return
        state, instance, used = self.state, self.instance, self._cursor().raise_id
        if outcome.succeeded:
            signals.use_raises(state, self.run, instance.step, (each.id for each in self._counting))
            cursor = RaiseCursor(max([used, *(each.id for each in self._counting)]))
        else:
            zone = ZoneInfo(self.run.zone)
            next_day = day_of(self.wait.give_up or 0, zone) + timedelta(1)
            cursor = RaiseCursor(used, wall_moment(next_day, "00:00", zone))
        if not work_days.day_of_run(state, self.run).is_past:  # or it would take today's raises away
            signals.set_cursor(state, self.run.chain, instance.step, self._event, cursor)
            instance.kept_until = instance.kept_until or cursor.reserved_until or None

    @property
    def _event(self) -> str:
        return self.wait.event or ""

    def _cursor(self) -> RaiseCursor:
        return signals.cursor(self.state, self.run.chain, self.instance.step, self._event)


class FileWait(InterruptWait):
    """For a file that is new or changed, and still."""

    poll_interval = FILE_POLL
    _new: Sequence[File] = ()
    _used: Sequence[File] = ()  # there, but an earlier wait has passed on them
    _movements: Sequence[Movement] = ()
    # A connection's files settle only while one process watches them, so the runner stays for that.
    _is_settling = False
    _sighting = Sighting()

    @property
    def awaited(self) -> str:
        return f"file {self.wait.file}"

    def look(self) -> bool:
        return super().look() or self._is_settling or any(each.is_gone for each in self._movements)

    def advance(self) -> Outcome | Pending:
        result = super().advance()
        if isinstance(result, Pending) and self._is_undecided:
            return result._replace(moments=(), needs_runner=True)
        return result

    def has_given_up(self, now: float) -> bool:
        """What came in time counts however late we look, so a first look at a server gets some time."""
        is_first_look = self._is_undecided and self._sighting.watched_for < self.wait.settle + _FIRST_LOOK
        return super().has_given_up(now) and not is_first_look

    @property
    def _is_undecided(self) -> bool:
        return self._sighting.is_pending or self._is_settling

    def _connection(self, name: str) -> Connection:
        state, run = self.state, self.run
        bare = Scope(runs.variables_of(state, run.id), run.params, run.values())
        own = fill_all(versions.header(state, run.chain, run.version).env, bare)
        scope = bare._replace(env={**bare.env, **own, **run.params})
        return state.settings.connection(name, scope, state.root, "files")

    @property
    def _remark(self) -> str:
        if not self._used:
            return ""
        return f"; {self._used[-1].name} was already used, and counts again only with `exists: true`"

    def _find(self, now: float) -> Outcome | None:
        state, chain, step = self.state, self.run.chain, self.instance.step
        try:
            self._sighting = watching.look_for(
                state.root, self.wait.file or "", self.wait.settle, self._connection, self.attempt.id
            )
        except StepError as error:
            return Outcome(False, str(error))
        if self._sighting.is_pending:
            return None
        present, unsettled = self._sighting.files, self._sighting.unsettled
        earliest, latest = self._span(now)
        in_time = [file for file in present if earliest <= file.touched and not latest < file.touched <= now]
        still = [file for file in in_time if file not in unsettled and is_still(file, self.wait.settle, now)]
        if coming := unsettled.intersection(in_time):
            self._is_settling = self.wait.exists or bool(
                signals.unseen(state, chain, step, coming, before=self.attempt.started)
            )
        self._new = signals.unseen(state, chain, step, still, before=self.attempt.started)
        if not self._new:
            self._new, self._used = (still, ()) if self.wait.exists else ((), still)
        self._movements = [] if self.run.trial else signals.find_movements(state, chain, step, present)
        return Outcome(True, outputs={"file": self._new[-1].path}) if self._new else None

    def _store(self, outcome: Outcome | None) -> None:
        signals.record_movements(self.state, self.run.chain, self.instance.step, self._movements)
        if outcome and not self.run.trial:
            signals.remember_files(self.state, self.run.chain, self.instance.step, self._new)


class ApprovalWait(InterruptWait):
    """`runs.approvals` stores the answer, and only one that came in time."""

    @property
    def awaited(self) -> str:
        return "approval"

    @property
    def _remark(self) -> str:
        return f": {' '.join(self.wait.question.split())}" if self.wait.question else ""

    def advance(self) -> Outcome | Pending:
        result = super().advance()
        return result._replace(awaits_answer=True) if isinstance(result, Pending) else result

    def _find(self, now: float) -> Outcome | None:
        if (answer := self.wait.answer) is None:
            return None
        outputs = {"by": answer.by, "reason": answer.for_steps or answer.reason}
        return Outcome(answer.approves, answer.in_words(), outputs=outputs, is_final=True)


class ConditionWait(InterruptWait):
    """Between two tries, which `runner.tries` makes. It gives up only after the first."""

    @property
    def awaited(self) -> str:
        return "its condition"

    @property
    def _remark(self) -> str:
        return f"; last try: {self.wait.last_try}" if self.wait.last_try else ""

    def look(self) -> bool:
        return super().look() or self._is_due()

    def advance(self) -> Outcome | Pending:
        result = super().advance()
        if isinstance(result, Outcome) or not self._is_due():
            return result
        return result._replace(moments=(), is_try_due=True)

    def has_given_up(self, now: float) -> bool:
        return self.wait.moment is not None and super().has_given_up(now)

    def _find(self, now: float) -> Outcome | None:
        return None

    def _is_due(self) -> bool:
        return (self.wait.moment or 0) <= self.state.clock()


_KINDS: dict[WaitKind, type[InterruptWait]] = {
    "approval": ApprovalWait,
    "condition": ConditionWait,
    "file": FileWait,
    "event": EventWait,
    "moment": MomentWait,
}


def interrupt_wait(state: State, run: Run, instance: Instance, attempt: Attempt) -> InterruptWait:
    assert instance.wait is not None
    return _KINDS[instance.wait.kind](state, run, instance, attempt)


def is_over(state: State, run: Run, instance: Instance) -> bool:
    """Whether its raise or its answer has come, and the runner has yet to end the step."""
    if run.status == "waiting" or not instance.wait or instance.wait.kind not in ("event", "approval"):
        return False  # both wake the run
    attempts = (each for each in runs.open_attempts(state, run.id) if each.instance == instance.number)
    return any(interrupt_wait(state, run, instance, each).look() for each in attempts)


def file_pause(search_seconds: float) -> float:
    """How long to wait before the next search for files."""
    return min(max(FILE_POLL, search_seconds * _POLL_SHARE), SLOWEST_FILE_POLL)


def is_still(file: File, settle: float, now: float) -> bool:
    """A file that is dated days ahead came while the clock was wrong, so it is not being written now.

    A server's clock tells nothing.
    """
    return bool(connection_of(file.path)) or not now - settle < file.touched <= now + DAY_SECONDS


def moved(wait: Wait, seconds: float) -> Wait:
    """After the clock was set by so much. A length stays, and a time of day follows a change of the date."""
    days = 0 if 0 < seconds <= LEAP else round(seconds / DAY_SECONDS) * DAY_SECONDS
    return replace(
        wait,
        moment=wait.moment and wait.moment + (seconds if wait.moment_is_delay else days),
        give_up=wait.give_up and wait.give_up + (seconds if wait.give_up_is_timeout else days),
    )


def wake_due_runs(state: State, within: int | None = None, *, may_poll: bool = True) -> float | None:
    """Wakes the waiting runs that the clock or a file lets go on. Gives the time for the next call.

    `within` limits it to one run and its subchains. Without `may_poll`, it polls for nothing, such as files.
    """
    now = state.clock()
    due = runs.due_to_wake(state, now)
    if within is not None:
        due = [run for run in due if within in (run.id, *(each.id for each in runs.ancestors(state, run)))]
    if ready := [run.id for run in due if _can_go_on(state, run, now, may_poll)]:
        with state.write():
            for run_id in ready:
                wake(state, runs.get(state, run_id))
    moment = runs.next_wake(state)
    return moment if moment is None or moment > now else now + FILE_POLL


def _can_go_on(state: State, run: Run, now: float, may_poll: bool) -> bool:
    if run.expires is not None and run.expires <= now:
        return True
    attempts = {attempt.instance: attempt for attempt in runs.open_attempts(state, run.id)}
    for instance in runs.instances(state, run.id, "waiting"):
        if instance.number not in attempts:
            continue
        attempt = attempts[instance.number]
        if instance.wait is None:
            goes_on = _has_timed_out(state, run, instance, attempt)
        else:
            wait = interrupt_wait(state, run, instance, attempt)
            goes_on = wait.look() if may_poll or wait.poll_interval is None else wait.has_given_up(now)
        if goes_on:
            watching.forget(attempt.id)  # or the same listing would wake the run again
            return True
    return False


def _has_timed_out(state: State, run: Run, instance: Instance, attempt: Attempt) -> bool:
    """Of a `chain` step."""
    steps = versions.chain(state, run.chain, run.version).steps
    timeout = next(step.timeout for step in steps if step.name == instance.step)
    return timeout is not None and attempt.started + timeout <= state.clock()
