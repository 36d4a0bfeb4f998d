"""A run's open interrupts and subchains: the attempts that have no process of their own."""

from collections.abc import Iterable

from pcli.model.run import Instance, Run, StepStatus
from pcli.model.values import format_duration
from pcli.runner import interrupts, subchains
from pcli.runner.job import Outcome
from pcli.runner.ledger import Ledger
from pcli.runs import waits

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

    def add(self, instance: Instance) -> None:
        self._instances.add(instance.number)
        self.look_soon()

    def look_soon(self) -> None:
        self._last_look = None

    @property
    def has_working_subchain(self) -> bool:
        return any(child.status == "running" for child in self._subchains)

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
        if self._last_look is None or self._last_look > now:
            return now
        return min(
            [self._last_look + (CHECK_ON_OTHERS if self._subchains else LONGEST_SLEEP), *self._moments]
        )

    def look(self, now: float) -> None:
        """Ends the attempts whose wait is over."""
        ledger = self._ledger
        self._subchains, self._moments, self._last_look = [], [], now
        for number in sorted(self._instances):
            instance = ledger.flow.instances[number]
            if wait := instance.wait:
                outcome = interrupts.look(ledger, instance, ledger.open[number], wait)
                if outcome is None and (moment := waits.next_look(wait, now)) is not None:
                    self._moments.append(moment)
            else:
                outcome = self._look_at_subchain(instance, now)
            if outcome:
                self._instances.remove(number)
                ledger.end(instance, outcome)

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
