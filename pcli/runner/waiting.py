"""A run's open interrupts and subchains: the attempts that have no process of their own."""

import time
from collections.abc import Iterable

from pcli.model.process_type import Wait
from pcli.model.run import Instance, Run, StepStatus
from pcli.model.values import format_duration
from pcli.runner import interrupts, subchains
from pcli.runner.job import Outcome
from pcli.runner.ledger import Ledger
from pcli.runs import waits
from pcli.store import signals

CHECK_ON_OTHERS = 1.0  # seconds; a subchain's runner or a lock's holder that dies rings no bell
# Seconds. A command may die between its commit and its ring, and a sleep does not count the machine's own.
LONGEST_SLEEP = 5.0


class Waiting:
    def __init__(self, ledger: Ledger, instances: Iterable[int]) -> None:
        self._ledger = ledger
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
            ledger, began = self._ledger, time.thread_time()
            self._searched = {
                number: waits.search(
                    ledger.state, ledger.run, ledger.flow.instances[number], ledger.open[number]
                )
                for number in self._to_search
            }
            self._next_search = ledger.state.clock() + waits.file_pause(time.thread_time() - began)
            self.look_soon()

    def move_times(self, seconds: float) -> None:
        """The clock has been set by so much."""
        self._searched = {}
        for number in self._instances:
            instance = self._ledger.flow.instances[number]
            if instance.wait:
                instance.wait = waits.moved(instance.wait, seconds)
                self._ledger.flow.touch(instance)

    @property
    def needs_runner(self) -> bool:
        return bool(self._to_search) or any(child.status == "running" for child in self._subchains)

    @property
    def awaits_signal(self) -> bool:
        own = (self._ledger.flow.instances[number].wait for number in self._instances)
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
        ledger = self._ledger
        self._subchains, self._moments, self._last_look = [], [], now
        self._to_search = set()
        for number in sorted(self._instances):
            instance = ledger.flow.instances[number]
            if wait := instance.wait:
                outcome = self._look_at_interrupt(instance, wait)
                if outcome is None and (moment := waits.next_look(wait, self._next_search)) is not None:
                    self._moments.append(moment)
            else:
                outcome = self._look_at_subchain(instance, now)
            if outcome:
                self._instances.remove(number)
                ledger.end(instance, outcome)

    def _look_at_interrupt(self, instance: Instance, wait: Wait) -> Outcome | None:
        ledger, attempt = self._ledger, self._ledger.open[instance.number]
        if attempt.stop_reason:
            return Outcome(False)
        if not wait.file:
            verdict = waits.judge(ledger.state, ledger.run, instance, attempt)
        elif instance.number in self._searched:
            verdict, movements = self._searched.pop(instance.number)
            signals.record_movements(ledger.state, ledger.run.chain, instance.step, movements)
        else:
            self._to_search.add(instance.number)
            return None
        return verdict and interrupts.end(ledger, instance, wait, verdict)

    def _look_at_subchain(self, instance: Instance, now: float) -> Outcome | None:
        ledger = self._ledger
        attempt, timeout = ledger.open[instance.number], ledger.step_of(instance).timeout
        stop_reason = attempt.stop_reason
        if timeout is not None and now >= attempt.started + timeout:
            stop_reason = stop_reason or f"timed out after {format_duration(timeout)}"
        child = subchains.look(ledger.state, instance, stop_reason)
        if isinstance(child, Outcome):
            return child
        self._subchains.append(child)
        if timeout is not None and not stop_reason:
            self._moments.append(attempt.started + timeout)
        status: StepStatus = "running" if child.status == "running" else "waiting"
        reason = f"run {child.id} of {child.chain}"
        if (instance.status, instance.reason) != (status, reason):
            ledger.show(instance, status, reason)
        return None
