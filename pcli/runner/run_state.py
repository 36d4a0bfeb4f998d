"""One run's instances and attempts, in memory and in the state."""

from __future__ import annotations

import heapq
import os
from collections.abc import Iterable, Mapping

from pcli.alerts.messages import notify
from pcli.core.chain import Step
from pcli.core.flow.machine import Flow, Graph, TooManyInstancesError
from pcli.core.placeholders import fill
from pcli.core.run import Attempt, Instance, Outcome, StepStatus, step_values
from pcli.core.secrets import MASK, Masker, recipient_secrets, secret_outputs, secrets_in
from pcli.core.text import harmless
from pcli.core.values import format_duration
from pcli.errors import PcError, StepError
from pcli.runner.context import RunContext, StepContext
from pcli.runs import environment
from pcli.runs.approvals import refuse_passing_in
from pcli.runs.manual import branch_when_skipped
from pcli.steps.registry import type_of, works_on_rows
from pcli.store import runs, totals, versions
from pcli.store.state import State
from pcli.system.logs import mask_log

_LONGEST_REASON = 2000  # characters
_LONGEST_RETRY_WAIT = 365 * 86_400.0  # seconds; a backoff must not overflow


class RunState:
    """As the state held them when this was made. Use it in transactions, and `flush` before each commit."""

    def __init__(self, state: State, run_id: int) -> None:
        self.state = state
        self.run = run = runs.get(state, run_id)
        self.chain = versions.chain(state, run.chain, run.version)
        self.flow = Flow(Graph(self.chain), runs.instances(state, run_id))
        self.open = {attempt.instance: attempt for attempt in runs.open_attempts(state, run_id)}
        self.retries: list[tuple[float, int]] = []  # a heap
        self._list_retries()
        self.overflow = ""  # set when the run has reached the limit of instances
        kept = environment.of_run(state, run)
        self.masker = Masker(kept.secrets)
        self.context = RunContext(state, run, self.chain, kept.variables, self._outputs)
        self._spellings = {name.lower(): name for name in self.flow.graph.steps}
        recipients = [to for step in self.chain.steps for each in step.notify for to in each.to]
        self._hide(recipient_secrets(recipients, kept.variables))
        for instance in self.flow.instances.values():  # a run that has ended has forgotten its secrets
            if instance.outputs and instance.shown_outputs:
                self._hide(secret_outputs(instance.outputs, state.settings.secrets))
            if instance.item_value and MASK in (instance.item or ""):
                within = secrets_in({"": instance.item_value}, state.settings.secrets)
                self._hide({instance.item_value, *within})

    def advance(self) -> None:
        try:
            if not self.run.stopping:
                self.flow.advance()
        except TooManyInstancesError as error:
            self.overflow = str(error)

    def step_of(self, instance: Instance) -> Step:
        return self.flow.graph.steps[instance.step]

    def context_of(self, instance: Instance) -> RunContext:
        return self.context.of_instance(self.step_of(instance), instance)

    def hide_items(self, step: Step, values: Iterable[str]) -> None:
        """Items are secret by their param's name, or if they are the parts of a secret."""
        (name, source), listed = next(iter(step.for_each.items())), self.state.settings.secrets
        is_split = isinstance(source, str) and fill(source, self.context.scope) in self.masker.secrets
        self._hide(
            {each for value in values for each in secrets_in({name: value}, [*listed, *[name] * is_split])}
        )

    def hide_secrets_of(self, variables: Mapping[str, str]) -> None:
        if variables:
            self._hide(secrets_in(variables, self.state.settings.secrets))

    def begin(self, instance: Instance) -> Attempt:
        """The caller completes the attempt, and then saves or ends it."""
        now = self.state.clock()
        instance.attempts += 1
        instance.started, instance.round = instance.started or now, self.run.round
        instance.retry_at = instance.exit_code = instance.outputs = instance.shown_outputs = None
        instance.sendable = None
        instance.warnings = None
        self.show(instance, "running")
        attempt = self.open[instance.number] = Attempt(
            instance.number, instance.attempts, os.urandom(12).hex(), now
        )
        return attempt

    def save(self, attempt: Attempt) -> None:
        runs.save_attempts(self.state, self.run.id, [attempt])

    def show(self, instance: Instance, status: StepStatus, reason: str = "") -> None:
        """Changes what a live instance is seen to be doing."""
        instance.status, instance.reason = status, self._shown(reason)
        self.flow.touch(instance)

    def end(self, instance: Instance, outcome: Outcome) -> None:
        """Ends the open attempt, if there is one, and then the instance unless it has a retry left."""
        attempt = self.open.pop(instance.number, None)
        if (
            secrets := secret_outputs(outcome.outputs or {}, self.state.settings.secrets)
            - self.masker.secrets
        ):
            self._hide(secrets)
            log = str(runs.log_path(self.state, self.run.id, instance.number, instance.attempts))
            self.state.after_commit(("mask", log), lambda: mask_log(log, self.masker))
        stop_reason = attempt.stop_reason if attempt else self.stop_reason_before_crash(instance)
        is_cancelled = self.run.stopping and (stop_reason or not self.step_of(instance).is_cleanup)
        status: StepStatus = "success" if outcome.succeeded else "cancelled" if is_cancelled else "failed"
        reason = self._shown(outcome.reason if outcome.succeeded else stop_reason or outcome.reason)
        if attempt:
            attempt.status, attempt.reason = status, reason
            attempt.ended, attempt.exit_code = outcome.ended or self.state.clock(), outcome.exit_code
            self.save(attempt)
        instance.exit_code, instance.wait, instance.reason = outcome.exit_code, None, reason
        if outcome.outputs:
            instance.outputs, shown = dict(outcome.outputs), self.masker.values(outcome.outputs)
            instance.shown_outputs = shown if shown != instance.outputs else None
        if outcome.succeeded and outcome.outputs and type_of(self.step_of(instance)).loads:
            totals.count_rows(self.state, self.run, outcome.outputs)
        if outcome.succeeded and outcome.warnings:
            instance.warnings = [self._shown(message) for message in outcome.warnings]
        instance.sendable = None
        if outcome.sendable and works_on_rows(self.step_of(instance)):
            forms = {**outcome.sendable, **({stop_reason: stop_reason} if stop_reason else {})}
            instance.sendable = {self._shown(text): self._shown(form) for text, form in forms.items()}
        if status != "failed" or stop_reason or outcome.is_final or not self._plan_retry(instance):
            self.finish(instance, status, outcome.branch, outcome.ended)

    def finish(
        self, instance: Instance, status: StepStatus, branch: str | None = None, ended: float | None = None
    ) -> None:
        instance.ended = ended or self.state.clock()
        if status == "failed":
            may_fail = self.step_of(instance).may_fail and not instance.item_of
            tolerated = "failed, but has `may_fail`: "
            instance.warnings = [tolerated + instance.reason] if may_fail else None
            if may_fail and instance.sendable:
                instance.sendable[tolerated + instance.reason] = tolerated + instance.sendable_reason
        try:
            self.flow.finish(instance, status, branch)
        except TooManyInstancesError as error:
            self.overflow = str(error)
        if status == "failed" or (status == "success" and self.step_of(instance).notify):
            self.flush()
            try:
                scope = self.context.scope
            except PcError:
                scope = self.context.bare_scope
            notify.step_ended(self.state, self.run, self.chain, instance, scope, self.masker)

    def due_retries(self) -> Iterable[Instance]:
        while self.retries and self.retries[0][0] <= self.state.clock():
            instance = self.flow.instances[heapq.heappop(self.retries)[1]]
            instance.retry_at = None
            self.show(instance, "queued")
            yield instance

    def move_times(self, seconds: float) -> None:
        """The clock has been set by so much. Timeouts, retries and durations keep their length."""
        run = self.run
        started, expires = (moment and moment + seconds for moment in (run.started, run.expires))
        runs.update(self.state, run, started=started, expires=expires)
        for instance in self.flow.live():
            instance.started = instance.started and instance.started + seconds
            instance.retry_at = instance.retry_at and instance.retry_at + seconds
            self.flow.touch(instance)
        for attempt in self.open.values():
            attempt.started += seconds
            self.save(attempt)
        self._list_retries()

    def flush(self) -> None:
        if self.flow.changed:
            runs.save_instances(self.state, self.run.id, self.flow.changed.values())
            self.flow.changed.clear()

    def stop_reason_before_crash(self, instance: Instance) -> str | None:
        """A step that was being cancelled when its runner died must not be retried."""
        for attempt in runs.attempts(self.state, self.run.id, "crashed"):
            if attempt.has_process and (attempt.instance, attempt.number) == (
                instance.number,
                instance.attempts,
            ):
                return attempt.stop_reason
        return None

    def _plan_retry(self, instance: Instance) -> bool:
        retry = self.step_of(instance).retry
        failures = instance.attempts - instance.attempts_before
        if failures > retry.times or (failures and not retry.covers(instance.exit_code)):
            return False
        pause = self._pause_of(instance)
        instance.retry_at = self.state.clock() + pause
        heapq.heappush(self.retries, (instance.retry_at, instance.number))
        told = f"retry {failures} of {retry.times} after {format_duration(pause)}: {instance.reason}"
        self.show(instance, "waiting", told if failures else instance.reason)
        return True

    def _pause_of(self, instance: Instance) -> float:
        retry, failures = self.step_of(instance).retry, instance.attempts - instance.attempts_before
        pause = retry.wait if failures else 0  # 0: a remote attempt had failed before its repair
        for _ in range(failures - 1 if retry.backoff > 1 else 0):
            pause = min(pause * retry.backoff, _LONGEST_RETRY_WAIT)
        return pause if retry.max_wait is None else min(pause, retry.max_wait)

    def _list_retries(self) -> None:
        """None is further off than its pause, also if a runner that has died planned it by a wrong clock."""
        for instance in self.flow.live():
            if instance.retry_at:
                instance.retry_at = min(instance.retry_at, self.state.clock() + self._pause_of(instance))
        self.retries = sorted((each.retry_at, each.number) for each in self.flow.live() if each.retry_at)

    def _hide(self, secrets: set[str]) -> None:
        if not secrets <= self.masker.secrets:
            self.masker = Masker(self.masker.secrets | secrets)
            runs.keep_environment(self.state, self.run.id, self.context.bare_scope.env, secrets)

    def _shown(self, text: str) -> str:
        return harmless(self.masker.text(text))[:_LONGEST_REASON] if text else ""

    def _outputs(self, step: str) -> dict[str, str] | None:
        name = self._spellings.get(step.lower())
        if (trial := self.run.trial_plan) and name in trial.taken:
            return trial.taken[name]
        return None if name is None else step_values(self.flow.standing[name])


def ends_without_running(run_state: RunState, instance: Instance) -> bool:
    """Skips the instance if it is to be skipped, or fails it if that cannot be."""
    step, run = run_state.step_of(instance), run_state.run
    if instance.item_of or instance.item_count is not None:
        return False  # that was decided for the whole step, before its items were listed
    is_unconditional = step.skip or step.name in run.skips
    try:
        if not is_unconditional and _is_wanted(run_state, instance):
            return False
        refuse_passing_in(run_state.state, run, step)  # a subchain may have gained one since the check
        branch = branch_when_skipped(step)
    except PcError as error:
        run_state.show(instance, "queued", str(error))
        instance.round = run.round
        run_state.finish(instance, "failed")
    else:
        run_state.show(instance, "queued", "" if is_unconditional else f"not true: {step.condition}")
        run_state.finish(instance, "skipped", branch)
    return True


def _is_wanted(run_state: RunState, instance: Instance) -> bool:
    """Once an instance has had an attempt, its `if` is settled: a retry or a repair must not skip it."""
    step = run_state.step_of(instance)
    if step.condition is None or instance.attempts:
        return True
    from pcli.core.flow.conditions import ConditionError, holds

    context = StepContext(run_state.context, step, "")
    try:
        return holds(step.condition, context.scope, context.now, context.calendar)
    except ConditionError as error:
        raise StepError(f"its `if` failed: {error}") from error
