"""A run's open interrupts and subchains, and the tries of a wait for a condition.

These attempts have no process of their own. The tries of a wait share one attempt, which has a process only
during a try.
"""

import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from os import unlink

from msgspec.structs import replace

from pcli.alerts.findings.repairs import what_failed
from pcli.alerts.messages import notify
from pcli.core.chain import Step
from pcli.core.placeholders import params_with_items
from pcli.core.process_type import RunChain, Wait
from pcli.core.run import LIVE, REPAIRABLE, Attempt, Instance, Job, Outcome, PendingStart, Run
from pcli.core.text import harmless
from pcli.core.values import NOT_YET, format_duration
from pcli.errors import PcError
from pcli.runner.context import StepContext, process_environment
from pcli.runner.process import ProcessJob
from pcli.runner.run_state import RunState
from pcli.runs import ending, environment, waits
from pcli.runs.ending import stop_subchain
from pcli.runs.lifecycle import admit
from pcli.runs.manual import refuse_recursion
from pcli.runs.repair import repair_subchain
from pcli.runs.starts import caused_by, declared_params, store_start, version_to_run
from pcli.runs.waits import OpenWait, Pending
from pcli.steps.registry import process_type, type_of
from pcli.store import approvals, past_runs, runs, versions
from pcli.store.state import State
from pcli.system.warnings import first_warnings

CHECK_ON_OTHERS = 1.0  # seconds; a subchain's runner or a lock's holder that dies wakes nobody
# Seconds. A command may die between its commit and its wake-up, and a sleep does not count the machine's own.
LONGEST_SLEEP = 5.0


def begin_interrupt(run_state: RunState, instance: Instance, attempt: Attempt, wait: Wait) -> None:
    timeout = run_state.step_of(instance).timeout
    if timeout is not None and (wait.give_up is None or attempt.started + timeout < wait.give_up):
        wait = replace(wait, give_up=attempt.started + timeout, give_up_is_timeout=True)
    if wait.question:
        wait = replace(wait, question=harmless(run_state.masker.text(wait.question)))
    instance.wait = wait
    reason = waits.interrupt_wait(run_state.state, run_state.run, instance, attempt).begin()
    run_state.show(instance, "waiting", reason)
    if wait.kind == "approval":
        asking, scope = approvals.Asking(run_state.run, instance), run_state.context.scope
        notify.ask(run_state.state, asking, run_state.chain, scope, run_state.masker)


def begin_subchain(state: State, run: Run, step: Step, instance: Instance, action: RunChain) -> None:
    """A later attempt repairs the run that the first one began."""
    child = (
        ending.with_crash_recorded(state, instance.child)
        if instance.child and runs.find(state, instance.child)
        else None
    )
    if child is None or child.status in ("superseded", "skipped"):
        refuse_recursion(state, run, action.chain)
        header = version_to_run(state, action.chain, run.trial_plan).header
        given = declared_params(header, action.params)
        own = step.with_item(run.params, instance.item_value or "")
        inherited = {name: value for name, value in own.items() if name.lower() not in map(str.lower, given)}
        new_start = PendingStart(
            header.name, "parent", f"run {run.id} of {run.chain}", inherited | given, file=run.file,
            parent=run.id, parent_instance=instance.number, must_queue=True,
        )  # fmt: skip
        instance.child = store_start(
            state, caused_by(state, run, new_start), environment.of_run(state, run)
        ).id
        if instance.item_of or run.for_items:
            _note_items(state, run, step, instance, runs.get(state, instance.child))
    elif child.status in REPAIRABLE:
        repair_subchain(state, child, run)
    admit(state)


def _note_items(state: State, run: Run, step: Step, instance: Instance, child: Run) -> None:
    """Tells a subchain's run which items it works for, and which of its params hold them."""
    for_items, places = list(run.for_items or ()), None
    if instance.item_of:
        for_items.append([run.id, instance.item_of, instance.number])
        places = step.item_places(versions.header(state, run.chain, run.version).parallel)
    typed = type_of(step).subchain(step)
    held = [*(run.item_params or ()), *step.for_each]
    names = params_with_items(held, typed.params if typed else {}, child.params)
    runs.update(state, child, for_items=for_items, item_places=places, item_params=sorted(names))


class SubchainWait(OpenWait):
    """Ends as the subchain's run does. It stops that run when the step is stopped or times out."""

    def __init__(self, run_state: RunState, instance: Instance, attempt: Attempt) -> None:
        super().__init__(run_state.state, run_state.run, instance, attempt)
        self._timeout = run_state.step_of(instance).timeout
        self._timeout_at = None if self._timeout is None else attempt.started + self._timeout
        self._stop_reason = attempt.stop_reason

    def look(self) -> bool:
        if self._timeout_at is not None and self._timeout_at <= self.state.clock():
            self._stop_reason = self._stop_reason or f"timed out after {format_duration(self._timeout or 0)}"
        return True  # only `advance` can tell, since it may have to record a crash

    def advance(self) -> Outcome | Pending:
        state, stop_reason = self.state, self._stop_reason
        child_id = self.instance.child or 0
        if stop_reason:
            stop_subchain(state, child_id, stop_reason)
            admit(state)  # now, since the parent keeps its runner only beside a running subchain
        elif ending.with_crash_recorded(state, child_id).resumable:
            ending.recover(state, child_id)
            admit(state)
        child = runs.get(state, child_id)
        if child.status in LIVE:
            return self._pending(child, None if stop_reason else self._timeout_at)
        outputs = {"run": str(child.id)}
        if child.status == "success":
            inner = {
                f"run {child.id} of {child.chain}, {each}": f"run {child.id} of {child.chain}, {form}"
                for each, form in zip(
                    past_runs.warnings_of_run(state, child.id),
                    past_runs.warnings_of_run(state, child.id, to_send=True),
                    strict=True,
                )
            }
            kept = first_warnings(list(inner))
            sendable = {each: inner.get(each, each) for each in kept}
            return Outcome(True, outputs=outputs, warnings=kept, sendable=sendable)
        ended = f"run {child.id} of {child.chain} ended as {child.status}: "
        why, form = (ended + what_failed(state, child, to_send=each) for each in (False, True))
        return Outcome(False, why, outputs=outputs, sendable={why: form})

    def _pending(self, child: Run, timeout_at: float | None) -> Pending:
        is_running = child.status == "running"
        return Pending(
            moments=[] if timeout_at is None else [timeout_at],
            awaits_signal=child.awaits_signal,
            awaits_answer=not is_running and bool(approvals.in_family(self.state, child)),
            needs_runner=is_running,
            longest_sleep=CHECK_ON_OTHERS,
            shown=("running" if is_running else "waiting", f"run {child.id} of {child.chain}"),
        )


class Waiting:
    """A run's open waits, whatever their kind."""

    def __init__(self, run_state: RunState, instances: Iterable[int]) -> None:
        self._run_state = run_state
        self._instances = set(instances)
        self._pending: list[Pending] = []  # those that went on, at the last look
        self._due_tries: deque[int] = deque()  # those that only lack a place, at the last look
        self._last_look: float | None = None
        # A poll may take long, so `look` asks for one, and `search` makes it between two commits.
        self._to_search: set[int] = set()
        self._searched: dict[int, OpenWait] = {}
        self._next_search = 0.0

    def add(self, instance: Instance) -> None:
        self._instances.add(instance.number)
        self.look_soon()

    def look_soon(self) -> None:
        self._last_look = None

    def take_due_tries(self, has_place: Callable[[], bool]) -> Iterator[Instance]:
        """Each leaves the waits until its try has ended. Begin it before asking for the next."""
        while self._due_tries and has_place():
            self._instances.remove(number := self._due_tries.popleft())
            yield self._run_state.flow.instances[number]

    def search(self) -> None:
        """Call outside a transaction."""
        if self._to_search:
            began = time.thread_time()
            self._searched = {number: self._open_wait(number) for number in self._to_search}
            for wait in self._searched.values():
                wait.look()
            self._next_search = self._run_state.state.clock() + waits.file_pause(time.thread_time() - began)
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
        return bool(self._due_tries) or any(each.needs_runner for each in self._pending)

    @property
    def awaits_signal(self) -> bool:
        """Whether a later start may supersede the run."""
        pending = self._pending
        return any(each.awaits_signal for each in pending) and not any(each.awaits_answer for each in pending)

    @property
    def wake_at(self) -> float | None:
        """For a run that parks."""
        return min((moment for each in self._pending for moment in each.moments), default=None)

    def next_look(self, now: float) -> float | None:
        """For a runner that stays."""
        if not self._instances:
            return None
        if self._to_search or self._last_look is None or self._last_look > now:
            return now
        sleep = min([LONGEST_SLEEP, *(each.longest_sleep for each in self._pending)])
        return min([self._last_look + sleep, *(moment for each in self._pending for moment in each.moments)])

    def look(self, now: float) -> None:
        """Ends the attempts whose wait is over."""
        run_state = self._run_state
        self._pending, self._to_search, self._last_look = [], set(), now
        self._due_tries.clear()
        for number in sorted(self._instances):
            instance, result = run_state.flow.instances[number], self._advance(number, now)
            if isinstance(result, Outcome):
                self._instances.remove(number)
                run_state.end(instance, result)
                continue
            self._pending.append(result)
            if result.is_try_due:
                self._due_tries.append(number)
            if result.shown and result.shown != (instance.status, instance.reason):
                run_state.show(instance, *result.shown)

    def _advance(self, number: int, now: float) -> Outcome | Pending:
        wait = self._open_wait(number)
        if wait.poll_interval is None:
            wait.look()
            return wait.advance()
        if wait.attempt.stop_reason:
            return wait.advance()
        if number not in self._searched:
            self._to_search.add(number)
            return Pending(needs_runner=True)
        result = self._searched.pop(number).advance()
        if isinstance(result, Outcome):
            return result
        return result._replace(moments=[*result.moments, max(self._next_search, now + wait.poll_interval)])

    def _open_wait(self, number: int) -> OpenWait:
        run_state = self._run_state
        instance, attempt = run_state.flow.instances[number], run_state.open[number]
        if instance.wait is None:
            return SubchainWait(run_state, instance, attempt)
        return waits.interrupt_wait(run_state.state, run_state.run, instance, attempt)


_CANNOT_RUN = (126, 127)  # a shell's exit codes for a program that is not executable, or not there
_SHORTEST_TRY = 1.0  # seconds that a try gets, though its wait gives up sooner
_LONGEST_REMARK = 200  # characters


def begin_try(run_state: RunState, instance: Instance) -> Job | None:
    """Gives the job to start after the commit, or fails the attempt."""
    state, context, step = run_state.state, run_state.context, run_state.step_of(instance)
    attempt, wait = run_state.open[instance.number], instance.wait
    assert wait is not None
    try:
        kind = process_type(step.type)
        of_step = StepContext(context, step, runs.instance_id(run_state.run, instance))
        action = kind.probe(kind.read(step, of_step.scope), of_step)
    except PcError as error:
        run_state.end(instance, Outcome(False, str(error)))
        return None
    run_state.hide_secrets_of(action.env)
    attempt.has_process = True
    run_state.save(attempt)
    limit = wait.try_timeout
    if wait.give_up is not None and wait.give_up > attempt.started:
        limit = min(limit, max(wait.give_up - state.clock(), _SHORTEST_TRY))
    log = str(runs.log_path(state, run_state.run.id, instance.number, attempt.number))
    with suppress(OSError):
        unlink(log)  # only the latest try's output is kept
    env = process_environment(of_step.scope, action.env, context.pc_folder, step.name, attempt, log)
    return ProcessJob(action, env, str(state.root), log, replace(step, timeout=limit), run_state.masker)


def end_try(run_state: RunState, instance: Instance, outcome: Outcome) -> bool:
    """Stores a try's end. True if the wait goes on."""
    attempt, now = run_state.open[instance.number], run_state.state.clock()
    if instance.status not in LIVE or instance.wait is None:  # skipped or replaced during the try
        attempt.status, attempt.ended = instance.status, now
        run_state.save(run_state.open.pop(instance.number))
        return False
    why = _why_not_yet(outcome, runs_command="run" in run_state.step_of(instance).params)
    if why is None or attempt.stop_reason:
        run_state.end(instance, outcome if why is None else Outcome(False))
        return False
    attempt.has_process = False
    run_state.save(attempt)
    said = harmless(run_state.masker.text(why))[:_LONGEST_REMARK].rstrip(".")
    instance.wait = replace(instance.wait, moment=now + (instance.wait.every or 0), last_try=said)
    run_state.flow.touch(instance)
    return True


def resume_after_crash(run_state: RunState) -> list[int]:
    """A try that died with its runner is no failure, so its wait goes on. Gives those instances."""
    cut_off = [
        each
        for each in run_state.flow.live()
        if each.is_tried and each.status == "waiting" and each.number not in run_state.open
    ]
    for instance in cut_off:
        if stop_reason := run_state.stop_reason_before_crash(instance):
            run_state.end(instance, Outcome(False, stop_reason))
            continue
        reason = instance.reason
        run_state.save(run_state.begin(instance))
        instance.attempts_before += 1
        run_state.show(instance, "waiting", reason)
    return [each.number for each in cut_off if each.number in run_state.open]


def _why_not_yet(outcome: Outcome, runs_command: bool) -> str | None:
    """None if the try has settled the matter, either way."""
    if outcome.succeeded:
        return outcome.outputs.get(NOT_YET)
    if outcome.was_stopped:
        return outcome.reason
    is_answer = runs_command and outcome.exit_code not in (None, 0, *_CANNOT_RUN)
    return outcome.reason if is_answer else None
