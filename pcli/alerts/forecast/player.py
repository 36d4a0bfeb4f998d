"""Playing many chains forward together: what starts their runs, and when each is admitted."""

import heapq
import math
from bisect import insort
from collections import defaultdict
from collections.abc import Callable, Iterable
from copy import copy
from datetime import timedelta
from functools import partial
from itertools import count, filterfalse, islice

from pcli.alerts.forecast.chains import ActiveSchedule, LoneSchedule, TimedChain, skipped_by_if, without_items
from pcli.alerts.forecast.steps import Delays, PlayedCause, PlayedRun, PlayedStep, StepPlayer
from pcli.chains.timetables import timetable
from pcli.core import limits
from pcli.core.chain import ALWAYS, CLOCK_STARTS, ERROR, SUCCESS
from pcli.core.flow.admission import Admission, decide_start, may_supersede, turn_of, waits_for_resume
from pcli.core.flow.machine import Flow
from pcli.core.run import LIVE, Instance, PendingStart, Run, RunStatus, Trigger
from pcli.core.timing import event_sets
from pcli.core.timing.event_sets import Collected
from pcli.core.timing.nights import deadline_of
from pcli.core.timing.slots import Timetable
from pcli.core.timing.wall import DAY_SECONDS, day_of, opening_at
from pcli.errors import PcError
from pcli.store import collectors, runs, schedules
from pcli.store.state import State

MOST_RUNS = 200_000
UNFOLDED_CALLS = 20  # of one subchain within one run; further ones are played as a single step
_AN_INSTANT = 0.001  # seconds


class Player(StepPlayer):
    """Plays the runs that start before `until`, and all that follows from them, to their ends."""

    def __init__(
        self,
        state: State,
        schedule: ActiveSchedule,
        begin: float,
        until: float,
        delays: Delays | None = None,
        *,
        from_state: bool = True,
    ) -> None:
        """Without `from_state`, no event has been raised before `begin`."""
        super().__init__(state, begin, delays or {}, from_state)
        self.played: list[PlayedRun] = []
        self._schedule, self._until = schedule, until
        self._numbers = count(runs.next_number(state))
        self._start_up = schedule.start_up_seconds
        self._paused = schedule.paused()
        self._live: dict[int, PlayedRun] = {}
        self._of_chain: dict[str, list[Run]] = defaultdict(list)  # the live runs
        self._line: list[Run] = []  # the top-level runs that have yet to start, in their turn
        self._under_way: dict[int, Run] = {}  # all other live runs
        self._open = 0  # the live runs that are asked for
        self._may_admit = False
        self._freed: dict[str, PlayedStep | None] = {}  # what last gave up each chain; under "", a place
        self._collected: dict[str, list[Collected]] = {}
        self._folded: dict[tuple[str, str], TimedChain] = {}  # by chain and run date
        self.unplanned: dict[str, str] = {}  # the chains whose slots cannot be worked out, and why

    @classmethod
    def alone(
        cls,
        state: State,
        schedule: ActiveSchedule,
        begin: float,
        delays: Delays | None = None,
        *,
        is_live: bool,
    ) -> "Player":
        """For one run and its subchains. Only one that is live can pass on a stored event."""
        return cls(state, LoneSchedule(schedule), begin, math.inf, delays, from_state=is_live)

    def play_start(
        self, timed: TimedChain, trigger: Trigger, slot: float | None, source: PlayedRun | None = None
    ) -> PlayedRun:
        """Plays a run that starts now."""
        played = self._start(timed, trigger, PlayedCause(), source, slot)
        self._play_on()
        return played

    def play(self, stored: Iterable[Run], clock_chains: Iterable[str] = (), at_best: bool = False) -> None:
        """With `at_best`, whatever stands red is repaired now, and whatever comes from outside comes now."""
        self._at_best = at_best
        taken = [self._adopt(run, at_best) for run in stored]
        found = (self._schedule.find(name) for name in clock_chains if not self._is_paused(name))
        clocked = [each for each in found if each and each.chain.start.kind in CLOCK_STARTS]
        self._foreseen = self._schedule.events_caused_by([*clocked, *(each.timed for each in taken)])
        for played in taken:
            self._take_up(played)
        for played in taken:
            if played.run.status == "running":
                self._get_ready(played)
            elif played.run.status == "waiting" and played.flow.ready:
                played.run.status = "queued"
        for each in clocked:
            entry = schedules.find(self._state, each.chain.name)
            anchor = entry.since if entry and entry.scheduled else self._state.clock()
            try:
                self._plan_slot(each, timetable(self._state, each.chain, anchor), self.now - _AN_INSTANT)
            except PcError as error:  # its calendar has left pc.yaml
                self.unplanned[each.chain.name] = str(error)
        self._play_on()

    def _play_on(self) -> None:
        self._settle()
        while self._agenda and (self._open or self._agenda[0][0] <= self._until):
            self.now = self._agenda[0][0]
            while self._agenda and self._agenda[0][0] <= self.now:
                heapq.heappop(self._agenda)[2]()
            self._settle()

    def _adopt(self, stored: Run, repair: bool) -> PlayedRun:
        run, timed = copy(stored), self._schedule.version(stored.chain, stored.version)
        instances = without_items(runs.instances(self._state, run.id))
        played = PlayedRun(run, timed, Flow(timed.graph, instances), is_stored=True)
        stands = played.flow.instances.values()
        run.skips = [*run.skips, *skipped_by_if(self._state, timed.chain, run.values(), run.params, stands)]
        is_red = run.status not in LIVE
        if repair and not run.stopping:
            for each in [*played.flow.broken(), *(played.flow.live() if is_red else ())]:
                if is_red or (each.status != "cancelled" and not timed.graph.steps[each.step].may_fail):
                    each.status, each.ended = "queued", None
                    played.repaired.add(each.number)
            played.flow.index()
        if is_red:
            played.repaired = played.repaired or {1}  # it could not even start
            run.status, run.ended, run.holds_chain = "queued", None, False
        self._enter(played)
        return played

    def _plan_slot(self, timed: TimedChain, table: Timetable, after: float) -> None:
        """Slots after `until` matter too, since they compete with the runs that are still under way."""

        def start() -> None:
            self._start(timed, "clock", PlayedCause(), None, self.now)
            self._plan_slot(timed, table, self.now)

        if (slot := table.next_slot(after)) is not None and slot <= self._until + DAY_SECONDS:
            self._at(slot, start)

    def _start(
        self,
        timed: TimedChain,
        trigger: Trigger,
        cause: PlayedCause,
        source: PlayedRun | None,
        slot: float | None,
    ) -> PlayedRun:
        if len(self.played) >= MOST_RUNS:
            raise PcError(
                f"the forecast would have more than {MOST_RUNS:,} runs, the limit.",
                hint="Choose a shorter time with --to.",
            )
        chain = timed.chain
        run = Run(
            next(self._numbers), chain.name, 0, "queued", trigger, "", timed.zone.key, "", self.now,
            priority=chain.priority, overlap=chain.overlap, slot=slot,
            params={name: value or "" for name, value in chain.params.items()},
            pinned=bool(source.run.pinned) if source else chain.start.missed == "all",
            parent=source.run.id if source and trigger == "parent" else None,
            is_backfill=bool(source and source.run.is_backfill),
            for_past_day=bool(source and self._day_of(source).is_past),
            share=source.run.share if source else "",
        )  # fmt: skip
        day = day_of(slot or self.now, timed.zone) + timedelta(chain.date_offset)
        run.date = source.run.date if source else day.isoformat()
        run.deadline = deadline_of(chain, run)
        if run.parent is None:
            self._latest_start[chain.name] = run
        run.skips = skipped_by_if(self._state, chain, run.values(), None if source else {})
        played = PlayedRun(run, timed, Flow(timed.graph), cause, is_asked_for=self.now < self._until)
        if source:
            played.lineage = source.lineage | {source.run.chain}
            played.is_asked_for |= source.is_asked_for and chain.name not in played.lineage
        decision = decide_start(run, self._of_chain[chain.name.lower()], must_queue=trigger == "parent")
        if decision.skipped_behind:
            run.status, run.ended = "skipped", self.now
            self.played.append(played)
            return played
        if decision.replaces:
            played.is_asked_for |= self._live[decision.replaces.id].is_asked_for
            self._leave(self._live[decision.replaces.id], "skipped")
            run.id = decision.replaces.id
        for waiting in decision.supersedes:
            self._leave(self._live[waiting.id], "superseded")
        self._enter(played)
        return played

    def _follow(self, name: str, trigger: Trigger, cause: PlayedCause, source: PlayedRun) -> None:
        """Chains that start each other in a circle go round only until the interval ends."""
        timed = self._schedule.find(name)
        is_wanted = self.now < self._until or name not in (*source.lineage, source.run.chain)
        if timed and is_wanted and not self._is_paused(name) and self._opening(timed) is not None:
            self._start(timed, trigger, cause, source, source.run.slot)

    def _opening(self, timed: TimedChain) -> float | None:
        """When the chain's window opened. None if it is closed."""
        window = timed.chain.start.window
        opening = opening_at(window, self.now, timed.zone) if window else (0.0, 0.0)
        return opening[0] if opening else None

    def _start_listeners(self, event: str, step: PlayedStep) -> None:
        for name in self._schedule.listeners("event", event):
            if (timed := self._schedule.find(name)) and self._is_complete(timed, event, step.played):
                start = timed.chain.start
                spelt = next((each for each in (*start.event, *start.events) if each.lower() == event), event)
                self._follow(name, "event", PlayedCause(step, f"event {spelt}"), step.played)

    def _is_complete(self, timed: TimedChain, event: str, raiser: PlayedRun) -> bool:
        """Hands the raise to the chain's event collector, if it has one."""
        start, name, opened = timed.chain.start, timed.chain.name, self._opening(timed)
        if start.kind != "events" or opened is None:
            return opened is not None
        if name not in self._collected:
            self._collected[name] = (
                collectors.collected(self._state, timed.chain) if self._uses_stored_raises else []
            )
        held = event_sets.still_counting(start, self._collected[name], self.now, timed.zone)
        new = Collected(event, self.now, PendingStart(name, "event", ""), self._day_of(raiser))
        joined, self._collected[name] = event_sets.add(timed.chain, held, new)
        return any(not event_sets.missing_events(timed.chain, members) for members in joined)

    def _start_subchain(self, played: PlayedRun, instance: Instance, chain: str) -> bool:
        child = self._live.get(instance.child or 0)
        if child is None:
            if instance.child and instance.status != "queued":  # it has just ended
                self._end_at(played, instance, self.now)
                return True
            timed = self._schedule.find(chain)
            if timed is None or len(self._callers(played.run)) >= limits.SUBCHAIN_DEPTH:
                return False
            played.calls[timed.chain.name] += 1
            if played.calls[timed.chain.name] > UNFOLDED_CALLS:
                timed = self._fold(timed, played)
            child = self._start(timed, "parent", played.steps[instance.number].cause, played, played.run.slot)
        child.caller, played.subchains[instance.number] = (played, instance), child
        played.called[instance.number], child.calls = child, played.calls
        return True

    def _fold(self, timed: TimedChain, caller: PlayedRun) -> TimedChain:
        """As long as it takes alone. Its times of day count as past, since earlier calls wait for them."""
        if (key := (timed.chain.name, caller.run.date)) not in self._folded:
            self._folded[key] = timed.as_one_step(0)  # for a chain that calls itself
            player = self.alone(self._state, self._schedule, self.now, self._delays, is_live=False)
            player._folded = self._folded
            run = player.play_start(timed, "parent", 0.0, caller).run
            self._folded[key] = timed.as_one_step(max((run.ended or 0) - self.now - self._start_up, 0))
        return self._folded[key]

    def _callers(self, run: Run) -> list[Run]:
        parent = self._live.get(run.parent or 0)
        return [parent.run, *self._callers(parent.run)] if parent else []

    def _is_paused(self, chain: str, by_name: bool = False) -> bool:
        return chain.lower() in self._paused or (not by_name and schedules.ALL_CHAINS in self._paused)

    def _waits_for_resume(self, run: Run) -> bool:
        return waits_for_resume(run, [run, *self._callers(run)][-1], self._is_paused)

    def _enter(self, played: PlayedRun) -> None:
        run = played.run
        self.played.append(played)
        self._live[run.id], self._may_admit = played, True
        self._of_chain[run.chain.lower()].append(run)
        self._open += played.is_asked_for
        if run.started is None and run.parent is None:
            insort(self._line, run, key=turn_of)
        else:
            self._under_way[run.id] = run

    def _leave(self, played: PlayedRun, status: RunStatus) -> None:
        run = played.run
        if self._under_way.pop(run.id, None) is None:
            self._line.remove(run)
        self._of_chain[run.chain.lower()].remove(run)
        del self._live[run.id]
        run.status, run.ended, played.is_ready, self._may_admit = status, self.now, False, True
        self._open -= played.is_asked_for
        for child in played.subchains.values():
            self._leave(child, status)

    def _settle(self) -> None:
        """Ends or parks the runs that have nothing to do, and admits others, until nothing changes."""
        while self._may_admit or self._touched:
            touched, self._touched = self._touched, {}
            for played in touched:
                if played.is_ready and played.flow.is_idle:
                    self._complete(played)
            while self._may_admit:
                self._admit()
            for played in touched:
                if played.is_ready and not _needs_runner(played):
                    self._park(played)

    def _admit(self) -> None:
        """Only the front of the line is looked at, so that a long line costs no more than a short one."""
        self._may_admit, places = False, self._state.settings.max_runs
        rules = partial(
            Admission, max_runs=places, is_paused=self._waits_for_resume if self._paused else None
        )
        started = list(self._under_way.values())
        if not self._line and all(run.status != "queued" for run in started):
            return
        without_line = rules(started)
        free = (run for run in self._line if not without_line.own_obstacle(run))
        front = islice(filterfalse(without_line.share_obstacle, free), places)
        admission = rules([*started, *front])
        for run in admission.turns():
            self._may_admit = True
            if run.status == "waiting":
                run.status = "queued"
            else:
                self._give_runner(self._live[run.id])
                admission.count(run)

    def _give_runner(self, played: PlayedRun) -> None:
        run = played.run
        if run.id not in self._under_way:
            self._line.remove(run)
            self._under_way[run.id] = run
        if run.started is None and run.created < self.now:
            for key, wait in (("", "max_runs"), (run.chain.lower(), "overlap")):
                if (step := self._freed.get(key)) and step.end == self.now:
                    played.cause = PlayedCause(step, wait, is_rival=True)
        run.status, run.holds_chain, run.started = "running", True, run.started or self.now
        self._at(self.now + self._start_up, partial(self._get_ready, played))

    def _get_ready(self, played: PlayedRun) -> None:
        if played.run.status != "running":
            return  # it was superseded with its caller
        played.is_ready = True
        if not played.run.stopping:
            played.flow.advance()
        self._advance(played, PlayedCause(played.last) if played.last else played.cause)
        due, played.due = played.due, []
        for action in due:
            action()

    def _when_ready(self, played: PlayedRun, action: Callable[[], None]) -> None:
        if played.is_ready:
            action()
        elif played.run.status in LIVE:
            played.due.append(action)
            if played.run.status == "waiting":
                played.run.status, self._may_admit = "queued", True

    def _park(self, played: PlayedRun) -> None:
        run = played.run
        run.status, played.is_ready, self._may_admit = "waiting", False, True
        run.awaits_signal = bool(played.events_awaited) or any(
            child.run.awaits_signal for child in played.subchains.values()
        )
        self._freed[""] = played.last
        if any(
            each.started is None and may_supersede(each, run) for each in self._of_chain[run.chain.lower()]
        ):
            self._leave(played, "superseded")
        elif played.caller:
            self._touched[played.caller[0]] = None

    def _complete(self, played: PlayedRun) -> None:
        run, last = played.run, played.last
        self._leave(played, run.stopping or played.flow.verdict())
        self._freed[""] = self._freed[run.chain.lower()] = last
        if played.caller:
            caller, instance = played.caller
            del caller.subchains[instance.number]
            self._end_at(caller, instance, self.now, PlayedCause(last, f"subchain {run.chain}"))
        outcomes = {"success": (SUCCESS, ALWAYS), "failed": (ERROR, ALWAYS)}.get(run.status, ())
        for name in self._schedule.listeners("chain", run.chain):
            links = timed.chain.start.after_chain if (timed := self._schedule.find(name)) else ()
            if any(link.source.lower() == run.chain.lower() and link.on in outcomes for link in links):
                self._follow(name, "after_chain", PlayedCause(last, f"chain {run.chain}"), played)


def _needs_runner(played: PlayedRun) -> bool:
    """False if all that the run has left are waits."""
    is_working = played.working or played.ending or played.in_line or played.locks_awaited
    return bool(is_working) or any(child.run.status == "running" for child in played.subchains.values())
