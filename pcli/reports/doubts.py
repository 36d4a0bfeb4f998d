"""Where the present contradicts what a forecast assumes. A forecast with a doubt on a deadline is not green.

It assumes that the daemon works, that nothing is paused, and that each step succeeds in its usual time.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

from pcli.alerts.findings import absences, run_findings
from pcli.alerts.findings.due import Due
from pcli.alerts.findings.early_warnings import early_warnings
from pcli.alerts.forecast.chains import ActiveSchedule
from pcli.core.run import LIVE, Run
from pcli.core.timing.wall import DAY_SECONDS
from pcli.core.values import format_duration
from pcli.errors import PcError
from pcli.steps.registry import process_type, subchain_of
from pcli.store import runs, schedules, standing, timings
from pcli.store.state import State

DoubtKind = Literal["daemon_down", "paused", "red", "late", "slow", "no_worker", "at_risk", "broken"]


class Doubt(NamedTuple):
    kind: DoubtKind
    chain: str | None  # None if it is about all
    run: int | None
    message: str
    affects: frozenset[str]  # the chains that may end later than foretold, in lower case
    since: float = 0.0  # of a red run: when it was due

    def as_json(self) -> dict[str, Any]:
        return {"kind": self.kind, "chain": self.chain, "run": self.run, "message": self.message}

    def within(self, covers: Callable[[str], bool]) -> "Doubt":
        """For a reader who may see only some chains."""
        if self.chain is None:
            return self
        if not covers(self.chain):
            return Doubt(
                "slow",
                None,
                None,
                "another chain, on which these depend, is held up or has failed",
                frozenset(),
            )
        return self._replace(message=f"{self.chain} is at risk") if self.kind == "at_risk" else self

    def bears_on(self, chains: Iterable[str]) -> bool:
        return any(name.lower() in self.affects for name in chains)

    def stops(self, due: Due) -> bool:
        """Whether that start will not come unless somebody acts."""
        if due.chain.lower() not in self.affects:
            return False
        if self.kind == "red":
            return self.since > (due.deadline or 0) - DAY_SECONDS
        return self.kind == "paused"


class Doubts:
    """Those of the project at this moment."""

    def __init__(self, state: State, schedule: ActiveSchedule) -> None:
        self._state, self._schedule = state, schedule

    def lasting(self, chains: Iterable[str]) -> Iterator[Doubt]:
        """Those that hold for any interval. Only the steps of `chains` are looked at."""
        for pause in schedules.pauses(self._state):
            who = f"{pause.chain} is" if pause.chain else "all chains are"
            affects = self.reach([pause.chain]) if pause.chain else self._all
            yield Doubt("paused", pause.chain or None, None, f"{who} paused, by {pause.user}", affects)
        for timed in filter(None, map(self._schedule.find, chains)):
            for kind in {step.type for step in timed.chain.steps if not step.skip}:
                try:
                    process_type(kind)
                except PcError as error:
                    yield self.broken(timed.chain.name, str(error))

    def broken(self, chain: str, problem: str) -> Doubt:
        return Doubt("broken", chain, None, f"{chain} cannot run: {problem.rstrip('.')}", self.reach([chain]))

    def present(self, due: Sequence[Due]) -> Iterator[Doubt]:
        """`due` are the open deadlines."""
        state, now = self._state, self._state.clock()
        if down := absences.daemon_down(state, now):
            yield Doubt("daemon_down", None, None, down.short_message or down.message, self._all)
        live = [run for run in standing.live(state) if not run.trial]
        for run in (*timings.still_red(state, now - DAY_SECONDS, dealt_with=True), *live):
            yield from self._red(run, due)
        for chain in dict.fromkeys(each.chain for each in due if each.outcome == "never_started"):
            message = f"{chain} did not start by its deadline"
            yield Doubt("late", chain, None, message, frozenset({chain.lower()}))
        warnings = early_warnings(state, now)
        for each in warnings:
            chain, number = each.chain or "", each.run.id if each.run else None
            if each.kind == "at_risk":
                message = f"{chain} is at risk: {each.message}"
                yield Doubt("at_risk", chain, number, message, self.reach([chain]))
        slow = {each.run.id: each.message for each in warnings if each.kind == "slow" and each.run}
        for run in (each for each in live if each.status in LIVE):
            if text := slow.get(run.id) or next(self._overdue(run), None):
                yield Doubt(
                    "slow", run.chain, run.id, f"in {_name(run)}, {text}", self._held_up_by(run, live)
                )
            if lack := run_findings.lack_of_workers(state, run):
                message = f"in {_name(run)}, {lack.message}"
                yield Doubt("no_worker", run.chain, run.id, message, self.reach([run.chain]))

    def reach(self, chains: Iterable[str]) -> frozenset[str]:
        """These, and all that wait for them or are started by them. A subchain's other callers are not."""
        pending, seen = [(name.lower(), False) for name in chains], set[tuple[str, bool]]()
        while pending:
            if (entry := pending.pop()) not in seen:
                seen.add(entry)
                name, is_called = entry
                pending += [
                    (other, how == "calls")
                    for how, other in self._links[name]
                    if not (is_called and how == "is_called")
                ]
        return frozenset(name for name, _ in seen)

    def _red(self, run: Run, due: Sequence[Due]) -> Iterator[Doubt]:
        """An acknowledgement or a cancel ends the doubt, except for the deadlines that still wait for it."""
        if run.status in LIVE and not (run.stopping or run_findings.failure_of(self._state, run)):
            return
        words = {"cancelled": "was cancelled", "crashed": "has crashed", "failed": "has failed"}
        message = f"{_name(run)} {words.get(run.stopping or run.status, 'has a failed step')}"
        doubt = Doubt("red", run.chain, run.id, message, self.reach([run.chain]), run.slot or run.created)
        if run.status not in LIVE and (run.acknowledged or run.status == "cancelled"):
            waiting = {
                each.chain.lower()
                for each in due
                if each.outcome == "open" and not each.run and doubt.stops(each)
            }
            doubt = doubt._replace(affects=frozenset(waiting))
        if doubt.affects:
            yield doubt

    def _overdue(self, run: Run) -> Iterator[str]:
        """The steps that the player would end at once. A subchain, or a wait for the clock, is not one."""
        timed, now = self._schedule.version(run.chain, run.version), self._state.clock()
        for status in ("running", "waiting"):
            for each in runs.instances(self._state, run.id, status):
                usual, seconds = timed.steps[each.step], now - (each.started or now)
                if each.item_of or usual.subchain or (each.wait and each.wait.kind == "moment"):
                    continue
                if seconds <= usual.longest:
                    continue
                if each.wait and each.wait.kind == "approval":
                    yield f"step {each.step} has waited {format_duration(seconds)} for approval"
                else:
                    past = f"at most {format_duration(usual.longest)} in recent runs"
                    yield (
                        f"step {each.step} has taken {format_duration(seconds)} so far, and "
                        + ("has no past time" if usual.seconds is None else past)
                    )

    def _held_up_by(self, run: Run, live: Sequence[Run]) -> frozenset[str]:
        """It may also keep others from its locks, or from the last place of `max_runs`."""
        state = self._state
        working = sum(each.status == "running" and not each.parent for each in live)
        if run.status == "running" and working >= state.settings.max_runs:
            return self._all
        locks = {each.lock.lower() for each in runs.open_attempts(state, run.id) if each.lock}
        rivals = (
            name
            for name in (self._all if locks else ())
            if (timed := self._schedule.find(name))
            and any((step.lock or "").lower() in locks for step in timed.chain.steps)
        )
        sharing = (each.chain for each in live if run.share and each.share == run.share)
        return self.reach([run.chain, *rivals, *sharing])

    @cached_property
    def _all(self) -> frozenset[str]:
        return frozenset(name.lower() for name in self._schedule.names())

    @cached_property
    def _links(self) -> dict[str, set[tuple[str, str]]]:
        """By chain: how it bears on another, and on which."""
        links: dict[str, set[tuple[str, str]]] = defaultdict(set)
        chains = {name: timed for name in self._all if (timed := self._schedule.find(name))}
        waiting = defaultdict(list)
        for name, timed in chains.items():
            for step in timed.steps.values():
                waiting[(step.awaits or "").lower()].append(name)
        for name, timed in chains.items():
            later = list(self._schedule.listeners("chain", name))
            for step in timed.steps.values():
                for event in step.raises:
                    later += [*self._schedule.listeners("event", event), *waiting[event]]
            links[name] |= {("precedes", each.lower()) for each in later}
            for called in filter(None, map(subchain_of, timed.chain.steps)):
                links[name].add(("calls", called.lower()))
                links[called.lower()].add(("is_called", name))
        return links


def _name(run: Run) -> str:
    return f"run {run.id} of {run.chain}"
