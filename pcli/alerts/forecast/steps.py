"""Playing the steps of runs that have been admitted: their times, locks and places."""

from __future__ import annotations

import heapq
from abc import ABC, abstractmethod
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import NamedTuple

from pcli.alerts.forecast.chains import TimedChain, default_branch
from pcli.core.chain import Step
from pcli.core.flow.admission import Holder, Lock, Places, step_obstacle
from pcli.core.flow.machine import Flow
from pcli.core.run import LIVE, Instance, Run
from pcli.core.text import lookup
from pcli.core.timing.nights import Work, WorkDay, go_together, is_for_past_day
from pcli.core.timing.wall import moment_in_run
from pcli.steps.registry import type_of
from pcli.store import signals, work_days
from pcli.store.state import State


class PlayedCause(NamedTuple):
    """The step whose end let something start."""

    step: PlayedStep | None = None
    wait: str = ""  # what it had to wait for, such as "lock ERP"; empty for a link within a run
    is_rival: bool = False  # the two only want the same lock, place or chain


@dataclass(eq=False, slots=True)
class PlayedStep:
    played: PlayedRun
    name: str
    start: float
    end: float
    cause: PlayedCause
    is_repaired: bool = False  # it stands red, and is played as if it were repaired now
    # A wait that has ended takes the `start` and the `cause` of its end. These two stay as they were.
    began: float = 0.0
    follows: PlayedStep | None = None  # in its own run


@dataclass(eq=False, slots=True)
class PlayedRun:
    run: Run  # a copy, or one that is in no store
    timed: TimedChain
    flow: Flow
    cause: PlayedCause = field(default_factory=PlayedCause)
    is_stored: bool = False
    is_asked_for: bool = True  # it starts in the interval, or follows from a run that does
    lineage: frozenset[str] = frozenset()  # the chains that set it off
    caller: tuple[PlayedRun, Instance] | None = None
    steps: dict[int, PlayedStep] = field(default_factory=dict)  # by instance
    last: PlayedStep | None = None
    unknown: dict[str, None] = field(default_factory=dict)  # the steps that have no past time
    overdue: dict[str, float] = field(default_factory=dict)  # those past their usual time, with the seconds
    calls: Counter[str] = field(default_factory=Counter)  # of each subchain, within its outermost caller
    repaired: set[int] = field(default_factory=set)
    working: int = 0  # the `parallel` places that are taken
    ending: int = 0  # the steps that the runner is about to end
    in_line: deque[Instance] = field(default_factory=deque)  # for a `parallel` place
    locks_awaited: list[str] = field(default_factory=list)
    events_awaited: dict[int, str] = field(default_factory=dict)  # by instance
    subchains: dict[int, PlayedRun] = field(default_factory=dict)  # the live ones, by instance
    called: dict[int, PlayedRun] = field(default_factory=dict)  # all its subchains, by instance
    is_ready: bool = False  # it has a runner that is past its start-up
    due: list[Callable[[], None]] = field(default_factory=list)  # what happens once it is ready

    def critical_path(self) -> list[PlayedStep]:
        """The steps, of any chain, that decide when it ends."""
        path, step = [], self.last
        while step:
            path.append(step)
            step = step.cause.step
        return path[::-1]

    def own_path(self) -> list[PlayedStep]:
        """Of its own steps. A subchain counts as the step that calls it."""
        path, step = [], self.last
        while step:
            path.append(step)
            step = step.follows
        return path[::-1]

    def with_subchains(self) -> Iterator[PlayedRun]:
        yield self
        for child in self.called.values():
            yield from child.with_subchains()


Delays = Mapping[tuple[str, str], float]  # seconds, by lower-case chain and step


class StepPlayer(ABC):
    """Every step succeeds. What starts a run is for a subclass to say."""

    def __init__(self, state: State, now: float, delays: Delays, uses_stored_raises: bool) -> None:
        self.now = now
        self._state, self._delays, self._uses_stored_raises = state, delays, uses_stored_raises
        self._agenda: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._at_best = False
        self._touched: dict[PlayedRun, None] = {}  # they may have come to their end, or only wait
        self._foreseen: set[str] = set()  # the events that a played chain can raise
        self._raised: dict[str, list[tuple[float, PlayedRun]]] = defaultdict(list)  # by event: when, by whom
        # By chain and step: how many raises there were when it last passed, for today or a past date.
        self._used: dict[tuple[str, str, str], int] = {}
        self._latest_start: dict[str, Run] = {}  # by chain
        self._waiting: dict[str, list[tuple[PlayedRun, Instance]]] = defaultdict(list)  # by event
        self._holders: dict[str, list[Holder]] = defaultdict(list)  # by lock
        self._lock_lines: dict[str, deque[tuple[PlayedRun, Instance]]] = defaultdict(deque)

    @abstractmethod
    def _start_subchain(self, played: PlayedRun, instance: Instance, chain: str) -> bool:
        """False if there is no such chain to run."""

    @abstractmethod
    def _start_listeners(self, event: str, step: PlayedStep) -> None:
        """Starts the chains that the raise is for."""

    @abstractmethod
    def _when_ready(self, played: PlayedRun, action: Callable[[], None]) -> None:
        """Acts once the run has a runner."""

    def _at(self, moment: float, action: Callable[[], None]) -> None:
        heapq.heappush(self._agenda, (max(moment, self.now), next(self._order), action))

    def _take_up(self, played: PlayedRun) -> None:
        """Goes on from the run's stored instances."""
        for each in played.flow.instances.values():
            if each.ended is not None and each.status not in LIVE and not each.replaced:
                cause = PlayedCause(played.steps.get(each.cause))
                start = each.started or each.ended
                step = PlayedStep(played, each.step, start, each.ended, cause, False, start, cause.step)
                played.steps[each.number] = step
        played.last = max(reversed(played.steps.values()), key=lambda step: step.end, default=None)
        for each in played.flow.live():
            if each.status != "queued":
                self._begin(played, each, PlayedCause(played.steps.get(each.cause)))

    def _advance(self, played: PlayedRun, cause: PlayedCause) -> None:
        """Starts what can start in the run. As in a runner, the steps with a lock go first."""
        flow = played.flow
        self._touched[played] = None
        while flow.ready or (flow.is_idle and flow.clean_up()):
            instance = flow.ready.popleft()
            step = flow.graph.steps[instance.step]
            if not _takes_place(played, step):
                self._begin(played, instance, cause)
            elif step.lock:
                self._lock_lines[step.lock.lower()].append((played, instance))
                played.locks_awaited.append(step.lock.lower())
            else:
                played.in_line.append(instance)
        for lock in dict.fromkeys(played.locks_awaited):
            self._serve(lock, cause)
        while played.in_line and _has_place(played):
            self._begin(played, played.in_line.popleft(), cause)

    def _serve(self, lock: str, cause: PlayedCause) -> None:
        line, room = self._lock_lines[lock], lookup(self._state.settings.locks, lock) or 1
        while not step_obstacle(lock=Lock(room, self._holders[lock])):
            turn = next((each for each in line if _has_place(each[0])), None)
            if turn is None:
                return
            line.remove(turn)
            turn[0].locks_awaited.remove(lock)
            self._begin(*turn, cause)

    def _begin(self, played: PlayedRun, instance: Instance, cause: PlayedCause) -> None:
        step, usual = played.flow.graph.steps[instance.step], played.timed.steps[instance.step]
        start = instance.started if instance.status != "queued" and instance.started else self.now
        is_repaired = instance.number in played.repaired
        follows = (
            cause.step if cause.step and cause.step.played is played else played.steps.get(instance.cause)
        )
        begun = PlayedStep(played, step.name, start, start, cause, is_repaired, start, follows)
        played.steps[instance.number] = begun
        if _is_skipped(played, step):
            self._end_at(played, instance, self.now)
        elif _takes_place(played, step):
            played.working += 1
            if step.lock:
                self._holders[step.lock.lower()].append((played.run.id, instance.number))
            self._end_at(played, instance, self._usual_end(played, instance, start))
        elif usual.subchain and self._start_subchain(played, instance, usual.subchain):
            return
        elif usual.awaits and self._has_raise(played, step, usual.awaits):
            self._pass_on(played, instance, usual.awaits, None)
        elif usual.awaits and usual.awaits.lower() in self._foreseen:
            played.events_awaited[instance.number] = usual.awaits
            self._waiting[usual.awaits.lower()].append((played, instance))
        else:
            end = self._planned_end(played, instance, start)
            if end is None:
                is_over = self._at_best and not step.for_each
                end = self.now if is_over else self._usual_end(played, instance, start)
            self._end_at(played, instance, end)

    def _planned_end(self, played: PlayedRun, instance: Instance, start: float) -> float | None:
        step = played.flow.graph.steps[instance.step]
        if instance.wait and instance.wait.moment and not instance.is_tried:
            return instance.wait.moment
        if (delay := type_of(step).planned_delay(step)) is not None:
            return start + delay
        time_of_day = type_of(step).planned_time(step)
        return moment_in_run(time_of_day, played.run.slot, start, played.timed.zone) if time_of_day else None

    def _usual_end(self, played: PlayedRun, instance: Instance, start: float) -> float:
        seconds = played.timed.steps[instance.step].seconds
        if seconds is None:
            played.unknown[instance.step] = None
        end = max(start, instance.retry_at or 0) + (seconds or 0)
        if instance.status != "queued" and end < self.now:
            played.overdue[instance.step] = self.now - start
        return end

    def _end_at(
        self, played: PlayedRun, instance: Instance, end: float, cause: PlayedCause | None = None
    ) -> None:
        """`cause` is what a wait has waited for. That takes the wait's place on a critical path."""
        if cause:
            step = played.steps[instance.number]
            step.start, step.cause = self.now, cause
        delay = self._delays.get((played.run.chain.lower(), instance.step.lower()), 0) if self._delays else 0
        moment = max(end, self.now) + delay
        keeps_runner = moment <= self.now or type_of(played.flow.graph.steps[instance.step]).is_instant
        played.ending += keeps_runner

        def arrive() -> None:
            played.ending -= keeps_runner
            self._when_ready(played, partial(self._end, played, instance))

        self._at(moment, arrive)

    def _end(self, played: PlayedRun, instance: Instance) -> None:
        step, usual = played.flow.graph.steps[instance.step], played.timed.steps[instance.step]
        done = played.last = played.steps[instance.number]
        done.end = self.now
        branch = usual.branch
        if _is_skipped(played, step):
            branch = default_branch(step)
        elif _takes_place(played, step):
            played.working -= 1
            if step.lock:
                self._holders[step.lock.lower()].remove((played.run.id, instance.number))
                self._serve(step.lock.lower(), PlayedCause(done, f"lock {step.lock}", is_rival=True))
        else:
            for event in usual.raises:
                self._raise(event, done)
        played.flow.finish(instance, "success", branch)
        self._advance(played, PlayedCause(done))

    def _day_of(self, played: PlayedRun) -> WorkDay:
        run, latest = played.run, self._latest_start.get(played.run.chain)
        work = Work(run.chain, run.id, run.date, bool(run.for_past_day))
        since = [latest.date] if latest and latest.created > run.created else []
        was_past = played.is_stored and work_days.day_of_run(self._state, run).is_past
        return WorkDay(run.date, is_for_past_day(work, since) or was_past)

    def _raise(self, event: str, step: PlayedStep) -> None:
        self._raised[event].append((self.now, step.played))
        for played, instance in self._waiting.pop(event, ()):
            if played.run.status not in LIVE:
                continue
            if go_together(self._day_of(step.played), self._day_of(played)):
                name = played.events_awaited.pop(instance.number)
                self._pass_on(played, instance, name, PlayedCause(step, f"event {name}"))
            else:
                self._waiting[event].append((played, instance))
        self._start_listeners(event, step)

    def _has_raise(self, played: PlayedRun, step: Step, event: str) -> bool:
        """Whether a raise that counts has come since the interrupt last passed."""
        state, run, day, max_age = self._state, played.run, self._day_of(played), step.params.get("max_age")
        oldest = 0.0 if max_age is None else self.now - float(max_age)
        used = self._used.get(self._use_key(played, step.name))
        unused = self._raised[event.lower()][used:]
        if any(at >= oldest and go_together(self._day_of(raiser), day) for at, raiser in reversed(unused)):
            return True
        if used is not None or not self._uses_stored_raises:
            return False
        after = signals.cursor(state, run.chain, step.name, event).raise_id
        return any(
            each.at >= oldest
            and not each.is_rerun
            and (not each.work or go_together(work_days.day_of(state, each.work), day))
            for each in signals.unused_raises(state, run, step.name, event, after, signals.latest_use(state))
        )

    def _use_key(self, played: PlayedRun, step: str) -> tuple[str, str, str]:
        return played.run.chain, step, played.run.date if self._day_of(played).is_past else ""

    def _pass_on(self, played: PlayedRun, instance: Instance, event: str, cause: PlayedCause | None) -> None:
        self._used[self._use_key(played, instance.step)] = len(self._raised[event.lower()])
        self._end_at(played, instance, self.now, cause)


def _has_place(played: PlayedRun) -> bool:
    return not step_obstacle(Places(played.working, played.timed.chain.parallel))


def _is_skipped(played: PlayedRun, step: Step) -> bool:
    return step.skip or step.name in played.run.skips


def _takes_place(played: PlayedRun, step: Step) -> bool:
    return type_of(step).runs_process and not _is_skipped(played, step)
