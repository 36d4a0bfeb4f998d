"""A run's open interrupts and subchains: the attempts that have no process of their own."""

import time
from collections.abc import Iterable
from datetime import datetime
from zoneinfo import ZoneInfo

from msgspec.structs import replace

from pcli.model.job import Outcome
from pcli.model.process_type import RunChain, Wait
from pcli.model.run import LIVE, REPAIRABLE, Attempt, Instance, Run, StartRequest, StepStatus
from pcli.model.values import format_duration
from pcli.reports import run as reports
from pcli.runner.run_state import RunState
from pcli.runs import ending, environment, waits
from pcli.runs.admission import admit
from pcli.runs.ending import stop_subchain
from pcli.runs.manual import refuse_recursion
from pcli.runs.repair import repair_subchain
from pcli.runs.starts import caused_by, declared_params, store_start
from pcli.store import history, runs, signals, versions
from pcli.store.state import State
from pcli.system.warnings import first_warnings

CHECK_ON_OTHERS = 1.0  # seconds; a subchain's runner or a lock's holder that dies wakes nobody
# Seconds. A command may die between its commit and its wake-up, and a sleep does not count the machine's own.
LONGEST_SLEEP = 5.0


def begin_interrupt(run_state: RunState, instance: Instance, attempt: Attempt, wait: Wait) -> None:
    timeout = run_state.step_of(instance).timeout
    if timeout is not None and (wait.give_up is None or attempt.started + timeout < wait.give_up):
        wait = replace(wait, give_up=attempt.started + timeout, give_up_is_timeout=True)
    if wait.event and instance.raise_mark is None:
        instance.raise_mark = waits.first_mark(run_state.state, run_state.run, instance.step, wait.event)
    instance.wait = wait
    limit = f", until {_clock_time(run_state, wait.give_up)}" if wait.give_up is not None else ""
    run_state.show(instance, "waiting", f"for {_awaited(run_state, wait)}{limit}")


def end_interrupt(run_state: RunState, instance: Instance, wait: Wait, verdict: waits.Verdict) -> Outcome:
    waits.settle(run_state.state, run_state.run, instance, verdict)
    if verdict.raise_id:
        raised = signals.get_raise(run_state.state, verdict.raise_id)
        when = _clock_time(run_state, raised.at)
        return Outcome(True, f"passed on {raised.event}, raised {when} by {raised.origin}")
    if verdict.passed:
        return Outcome(True, outputs={"file": verdict.files[-1].path} if verdict.files else {})
    if verdict.problem:
        return Outcome(False, verdict.problem)
    limit = _clock_time(run_state, wait.give_up or 0)
    return Outcome(False, f"timed out: it waited for {_awaited(run_state, wait)} until {limit}")


def _awaited(run_state: RunState, wait: Wait) -> str:
    if wait.event:
        return f"event {wait.event}"
    return f"file {wait.file}" if wait.file else _clock_time(run_state, wait.moment or 0)


def _clock_time(run_state: RunState, moment: float) -> str:
    then = datetime.fromtimestamp(moment, ZoneInfo(run_state.run.zone))
    return f"{then:%a %H:%M:%S}".removesuffix(":00")


def begin_subchain(state: State, run: Run, instance: Instance, action: RunChain) -> None:
    """A later attempt repairs the run that the first one began."""
    child = (
        ending.with_crash_recorded(state, instance.child)
        if instance.child and runs.find(state, instance.child)
        else None
    )
    if child is None or child.status in ("superseded", "skipped"):
        refuse_recursion(state, run, action.chain)
        header = versions.active(state, action.chain).header
        given = declared_params(header, action.params)
        inherited = {
            name: value for name, value in run.params.items() if name.lower() not in map(str.lower, given)
        }
        request = StartRequest(
            header.name, "parent", f"run {run.id} of {run.chain}", inherited | given, file=run.file,
            parent=run.id, parent_instance=instance.number, must_queue=True,
        )  # fmt: skip
        instance.child = store_start(state, caused_by(run, request), environment.of_run(state, run)).id
    elif child.status in REPAIRABLE:
        repair_subchain(state, child, run)
    admit(state)


def look_at_subchain(state: State, instance: Instance, stop_reason: str | None) -> Outcome | Run:
    """How the attempt ends or, while the subchain is live, its run."""
    child_id = instance.child or 0
    if stop_reason:
        stop_subchain(state, child_id, stop_reason)
        admit(state)
    elif ending.with_crash_recorded(state, child_id).resumable:
        ending.recover(state, child_id)
    child = runs.get(state, child_id)
    if child.status in LIVE:
        return child
    outputs = {"run": str(child.id)}
    if child.status == "success":
        inner = [
            f"run {child.id} of {child.chain}, {each}" for each in history.warnings_of_run(state, child.id)
        ]
        return Outcome(True, outputs=outputs, warnings=first_warnings(inner))
    why = reports.what_failed(state, child)
    return Outcome(False, f"run {child.id} of {child.chain} ended as {child.status}: {why}", outputs=outputs)


class Waiting:
    def __init__(self, run_state: RunState, instances: Iterable[int]) -> None:
        self._run_state = run_state
        self._instances = set(instances)
        self._subchains: list[Run] = []  # the live ones, at the last look
        self._last_look: float | None = None
        self._moments: list[float] = []  # at which the clock can end one of them
        # A search for files may take long, so `look` asks for one, and `search` makes it between two commits.
        self._to_search: set[int] = set()
        self._searched: dict[int, waits.Search] = {}
        self._next_search = 0.0

    def add(self, instance: Instance) -> None:
        self._instances.add(instance.number)
        self.look_soon()

    def look_soon(self) -> None:
        self._last_look = None

    def search(self) -> None:
        """Call outside a transaction."""
        if self._to_search:
            run_state, began = self._run_state, time.thread_time()
            self._searched = {
                number: waits.search(
                    run_state.state, run_state.run, run_state.flow.instances[number], run_state.open[number]
                )
                for number in self._to_search
            }
            self._next_search = run_state.state.clock() + waits.file_pause(time.thread_time() - began)
            self.look_soon()

    def move_times(self, seconds: float) -> None:
        """The clock has been set by so much."""
        self._searched = {}
        for number in self._instances:
            instance = self._run_state.flow.instances[number]
            if instance.wait:
                instance.wait = waits.moved(instance.wait, seconds)
                self._run_state.flow.touch(instance)

    @property
    def needs_runner(self) -> bool:
        return bool(self._to_search) or any(child.status == "running" for child in self._subchains)

    @property
    def awaits_signal(self) -> bool:
        own = (self._run_state.flow.instances[number].wait for number in self._instances)
        return any(wait and (wait.event or wait.file) for wait in own) or any(
            child.awaits_signal for child in self._subchains
        )

    @property
    def wake_at(self) -> float | None:
        """For a run that parks."""
        return min(self._moments, default=None)

    def next_look(self, now: float) -> float | None:
        """For a runner that stays."""
        if not self._instances:
            return None
        if self._to_search or self._last_look is None or self._last_look > now:
            return now
        return min(
            [self._last_look + (CHECK_ON_OTHERS if self._subchains else LONGEST_SLEEP), *self._moments]
        )

    def look(self, now: float) -> None:
        """Ends the attempts whose wait is over."""
        run_state = self._run_state
        self._subchains, self._moments, self._last_look = [], [], now
        self._to_search = set()
        for number in sorted(self._instances):
            instance = run_state.flow.instances[number]
            if wait := instance.wait:
                outcome = self._look_at_interrupt(instance, wait)
                if outcome is None and (moment := waits.next_look(wait, self._next_search)) is not None:
                    self._moments.append(moment)
            else:
                outcome = self._look_at_subchain(instance, now)
            if outcome:
                self._instances.remove(number)
                run_state.end(instance, outcome)

    def _look_at_interrupt(self, instance: Instance, wait: Wait) -> Outcome | None:
        run_state, attempt = self._run_state, self._run_state.open[instance.number]
        if attempt.stop_reason:
            return Outcome(False)
        if not wait.file:
            verdict = waits.judge(run_state.state, run_state.run, instance, attempt)
        elif instance.number in self._searched:
            verdict, movements = self._searched.pop(instance.number)
            signals.record_movements(run_state.state, run_state.run.chain, instance.step, movements)
        else:
            self._to_search.add(instance.number)
            return None
        return verdict and end_interrupt(run_state, instance, wait, verdict)

    def _look_at_subchain(self, instance: Instance, now: float) -> Outcome | None:
        run_state = self._run_state
        attempt, timeout = run_state.open[instance.number], run_state.step_of(instance).timeout
        stop_reason = attempt.stop_reason
        if timeout is not None and now >= attempt.started + timeout:
            stop_reason = stop_reason or f"timed out after {format_duration(timeout)}"
        child = look_at_subchain(run_state.state, instance, stop_reason)
        if isinstance(child, Outcome):
            return child
        self._subchains.append(child)
        if timeout is not None and not stop_reason:
            self._moments.append(attempt.started + timeout)
        status: StepStatus = "running" if child.status == "running" else "waiting"
        reason = f"run {child.id} of {child.chain}"
        if (instance.status, instance.reason) != (status, reason):
            run_state.show(instance, status, reason)
        return None
