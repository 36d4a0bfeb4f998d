"""One task on a worker: waiting for the runner's word, and running the step with the worker's own secrets."""

from __future__ import annotations

import mmap
import os
import re
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING, BinaryIO, NamedTuple, cast

from pcli.chains.settings import read_settings
from pcli.chains.text_files import read_dotenv
from pcli.core.limits import OUTPUT_BYTES
from pcli.core.placeholders import Scope
from pcli.core.process_type import Call, Context, Spawn
from pcli.core.run import Attempt, Outcome
from pcli.core.secrets import Masker, named_arguments, secret_outputs, secrets_in
from pcli.core.settings import Settings, project_secrets
from pcli.core.values import format_duration
from pcli.errors import PcError, StepError
from pcli.project import WORKER_COPY_VARIABLE
from pcli.runner.context import process_environment, provide_pc, step_scope
from pcli.runner.process import ProcessJob, parse_outputs
from pcli.runner.remote.guard import Guard, GuardedStep
from pcli.runs.environment import STEP_VARIABLES
from pcli.steps.registry import process_type
from pcli.store.broker_protocol import BEAT, BrokerError, Instruction, Limits, Report, Task, TaskResult
from pcli.system.locks import Wakeup
from pcli.system.logs import masked_chunks

if TYPE_CHECKING:
    from pcli.store.broker import Broker

_LOOK = 0.05  # seconds between looks at a running step's log
_CHUNK = 256 * 1024  # bytes of output in one report
_WINDOW = 16 * _CHUNK  # bytes that the broker holds for one step, however much it prints
_FIRST_PAUSE = 0.002  # seconds; it doubles up to a beat while nothing happens


class WorkerProject(NamedTuple):
    """The worker's project as it is now. Of a `Context`, it has what a remote type may ask for."""

    root: Path
    settings: Settings
    env: dict[str, str]
    secrets: set[str]


def read_worker_project(root: Path) -> WorkerProject:
    settings, problems, _ = read_settings(root)
    if error := next((each for each in problems if each.severity == "error"), None):
        raise PcError(error.message, place=error.place)
    dotenv = read_dotenv(root)
    env = {name: value for name, value in (dotenv | dict(os.environ)).items() if name not in STEP_VARIABLES}
    return WorkerProject(
        root, settings, env, project_secrets(settings, dotenv) | project_secrets(settings, env)
    )


def unpack(task: Task, site: WorkerProject, log: Path) -> tuple[ProcessJob, Masker]:
    """The job leaves its log as it is: the masker is for whoever reads it."""
    step, kind = task.step, process_type(task.step.type)
    run = {key: str(site.root / text) if key == "file" else text for key, text in task.run.items()}
    bare = Scope(site.env, task.params, run, lambda name: task.outputs.get(name.lower()))
    bare = bare._replace(connections=site.settings.all_connections)
    scope = step_scope(bare, task.chain_env, site.root)
    action = kind.act(kind.read(step, scope), cast(Context, site))
    assert isinstance(action, Spawn | Call), "a type that can run remotely runs a process"
    attempt = Attempt(0, task.number, task.attempt, time.time())
    step_env = {**action.env, WORKER_COPY_VARIABLE: str(site.root)}
    env = process_environment(scope, step_env, provide_pc(log.parent.parent), step.name, attempt, str(log))
    _refuse_missing(task, env)
    groups = [env, *named_arguments(action.args if isinstance(action, Call) else None)]
    masker = Masker(site.secrets.union(*(secrets_in(each, site.settings.secrets) for each in groups)))
    return ProcessJob(action, env, str(site.root), str(log), step, Masker()), masker


def fit_to_send(outcome: Outcome, masker: Masker) -> Outcome:
    """An output with a secret stays here. Masked, it would hand a wrong value to the next step."""
    outputs = {
        key: text for key, text in outcome.outputs.items() if masker.text(f"{key} {text}") == f"{key} {text}"
    }
    remarks = [outcome.reason] if outcome.reason else []
    remarks += [
        f"the output {key} holds a secret, so it stayed on the worker"
        for key in outcome.outputs
        if key not in outputs
    ]
    warnings = [masker.text(message) for message in outcome.warnings]
    return outcome._replace(reason=masker.text("; ".join(remarks)), outputs=outputs, warnings=warnings)


def _refuse_missing(task: Task, env: dict[str, str]) -> None:
    """The shell would take it for empty, and go on."""
    for name in task.withheld:
        if name not in env and re.search(rf"\$\{{?{re.escape(name)}\b", str(task.step.params.get("run"))):
            raise StepError(
                f"{name} is a secret, and no secret travels through the broker.",
                hint="Set it in the worker's .env.",
            )


class FetchedSecrets:
    """The secrets among a step's outputs so far. The worker masks them before the broker gets a line."""

    def __init__(self, log: Path, listed: list[str]) -> None:
        self._file, self._listed = Path(f"{log}.outputs"), listed
        self._text, self._masker = "", Masker()

    def masker(self, outcome: Outcome | None) -> Masker:
        """A step that has ended has its outputs in `outcome`, and no file any more."""
        outputs = outcome.outputs if outcome else self._new_outputs()
        if secrets := secret_outputs(outputs, self._listed) - self._masker.secrets:
            self._masker = Masker(self._masker.secrets | secrets)
        return self._masker

    def _new_outputs(self) -> Mapping[str, str]:
        with suppress(OSError, StepError), self._file.open("rb") as file:
            # Whole lines only: masking the first half of a token would leave the second to be seen.
            text = os.fsdecode(file.read(OUTPUT_BYTES).rpartition(b"\n")[0])
            if text != self._text:
                self._text = text
                return parse_outputs(text)
        return {}


class Reporter:
    """Posts the claim, keeps the lease, and gets output and result to the runner.

    It is a thread, so that a slow broker delays no timeout. `spool` keeps the masked output.
    """

    def __init__(self, broker: Broker, task: Task, worker: str, spool: BinaryIO, wake: Callable[[], None]):
        self._broker, self._attempt = broker, task.attempt
        self._spool, self._wake = spool, wake
        self._lease = Limits(task.worker_timeout).lease
        self._claim = f"{worker}/{os.urandom(12).hex()}"
        self.lease_end = time.monotonic() + self._lease
        self.is_granted = False
        self.is_dismissed = False  # the attempt is over, or another delivery has it
        self.stop_reason: str | None = None
        self._result: TaskResult | None = None
        self._size = self._sent = self._received = 0  # bytes of output
        self._spans: list[tuple[int, int]] = []  # of the blanked secrets; replaced, never changed
        self._taken_back = 0  # how many of those the broker no longer holds
        self._rewound_at = self._heard = 0.0
        self._news, self._is_leaving = Event(), False
        self._thread = Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def is_cut_off(self) -> bool:
        """Once true, it stays so."""
        return time.monotonic() >= self.lease_end

    @property
    def is_needed(self) -> bool:
        return not (self.is_dismissed or self.is_cut_off)

    def send(self, output: bytes) -> None:
        if output:
            self._spool.write(output)
            self._spool.flush()
            self._size += len(output)
            self._news.set()

    def hide(self, masker: Masker) -> None:
        """Blanks its secrets in what was sent. The runner may have that already, so it is told where."""
        if not (self._size and masker.secrets):
            return
        spans = []
        with mmap.mmap(self._spool.fileno(), self._size) as output:
            for secret in masker.encoded:
                first, length = self._size, len(secret)
                # From the end: a runner that gets any of them unblanked must have the first to learn from.
                while (at := output.rfind(secret, 0, first)) >= 0:
                    output[at : at + length], first = b"*" * length, at
                spans += [(first, length)] * (first < self._size)
        if spans:
            self._spans = self._spans + spans
            self._news.set()

    def conclude(self, result: TaskResult) -> None:
        self._result = result
        self._news.set()

    def leave(self, may_wait: Callable[[], bool]) -> None:
        """After `conclude`. If no runner has taken the result, it is left in the broker for a later one.

        While `may_wait`, an outage of the broker is sat out: a success that is forgotten would be repeated.
        """
        self._is_leaving = True
        self._news.set()
        self._thread.join()
        while not self.is_dismissed:
            try:
                self._take_back_secrets()
                while self._unsent():
                    self._post()
                last = Report(
                    self._claim,
                    time.monotonic(),
                    self._size,
                    self._result,
                    is_last=True,
                    secret_spans=self._spans,
                )
                self._broker.post(self._attempt, last)
                return
            except BrokerError:
                if not may_wait():
                    return
                self._sent = self._received  # the broker may come back empty
                time.sleep(BEAT)

    def _run(self) -> None:
        pause, posted_at = _FIRST_PAUSE, float("-inf")
        while not (self._is_leaving or self.is_dismissed):
            has_news = self._news.is_set()
            self._news.clear()
            try:
                self._obey(self._broker.order(self._attempt))
                if not self.is_dismissed and (
                    has_news or self._unsent() or time.monotonic() - posted_at >= BEAT
                ):
                    pause = _FIRST_PAUSE if has_news or self._unsent() else pause
                    self._post()
                    posted_at = time.monotonic()
                    if self._unsent():
                        continue
            except BrokerError:
                pause = BEAT
            self._news.wait(pause)
            pause = min(pause * 2, BEAT)

    def _unsent(self) -> int:
        """The bytes that the next report can take."""
        return max(min(self._size - self._sent, self._received + _WINDOW - self._sent, _CHUNK), 0)

    def _take_back_secrets(self) -> None:
        """What no runner has read would lie in the broker for days. It is sent again from the spool."""
        if (count := len(self._spans)) > self._taken_back:
            self._broker.drop_all(self._attempt)
            self._sent, self._taken_back = self._received, count

    def _post(self) -> None:
        result = self._result  # read before the size, which is final once there is a result
        self._take_back_secrets()
        output = os.pread(self._spool.fileno(), self._unsent(), self._sent)
        is_all = self._sent + len(output) >= self._size
        report = Report(
            self._claim,
            time.monotonic(),
            self._sent,
            result if is_all else None,
            heard=self._heard,
            secret_spans=self._spans,
        )
        self._broker.post(self._attempt, report, output)
        self._sent += len(output)

    def _obey(self, order: Instruction | None) -> None:
        if order is None or not (order.claim or order.is_over):
            return
        before = self.is_granted, self.is_dismissed, self.stop_reason
        if order.claim != self._claim:
            self.is_dismissed = True
        elif not self.is_cut_off:
            self.lease_end = max(self.lease_end, order.heard + self._lease)
            self.stop_reason = self.stop_reason or order.stop
            self.is_granted, self._received, self._heard = True, order.received, order.heard
            if order.has_gap and order.heard > self._rewound_at:
                self._sent, self._rewound_at = order.received, time.monotonic()
        if before != (self.is_granted, self.is_dismissed, self.stop_reason):
            self._wake()


class TakenTask:
    def __init__(
        self,
        task: Task,
        worker: str,
        reporter: Reporter,
        guard: Guard,
        wakeup: Wakeup,
        must_quit: Callable[[], bool],
    ) -> None:
        self._task, self._worker, self._reporter = task, worker, reporter
        self._guard, self._wakeup, self._must_quit = guard, wakeup, must_quit
        self._limits = Limits(task.worker_timeout)
        self._outcome: Outcome | None = None
        self._failure = ""  # the worker's own reason to end the step
        self._seconds = 0.0

    def is_granted(self) -> bool:
        self._wait_while(lambda: not self._reporter.is_granted)
        return self._reporter.is_granted

    def run(self, root: Path, log: Path) -> Outcome:
        if reason := self._reason_to_end():
            return Outcome(False, reason)
        masker, began = Masker(), time.monotonic()
        try:
            site = read_worker_project(root)
            masker = Masker(site.secrets)
            job, masker = unpack(self._task, site, log)
            log.touch()
        except (PcError, OSError, ValueError) as error:
            outcome = Outcome(False, str(error))
        else:
            fetched = FetchedSecrets(log, [*site.settings.secrets, *self._task.secret_names])
            outcome = self._supervise(job, log, masker, fetched)
            masker = Masker(masker.secrets | fetched.masker(outcome).secrets)
        self._seconds = time.monotonic() - began
        if not (outcome.succeeded or self._worker in outcome.reason):
            outcome = outcome._replace(reason=f"on worker {self._worker}: {outcome.reason}")
        return fit_to_send(outcome, masker)

    def hand_over(self, outcome: Outcome | None) -> None:
        """It stays until the runner has stored the outcome, since the broker may lose it."""
        end = outcome or Outcome(False, f"worker {self._worker} left before the step began")
        self._reporter.conclude(
            TaskResult(
                end.succeeded,
                end.reason,
                end.exit_code,
                dict(end.outputs),
                self._seconds,
                list(end.warnings),
            )
        )
        if outcome:
            self._wait_while(lambda: True)
        self._reporter.leave(may_wait=lambda: outcome is not None and not self._must_quit())

    def _wait_while(self, condition: Callable[[], bool]) -> None:
        while condition() and self._reporter.is_needed and not self._must_quit():
            self._wakeup.wait(BEAT)

    def _supervise(self, job: ProcessJob, log: Path, masker: Masker, fetched: FetchedSecrets) -> Outcome:
        known = Masker()

        def learn() -> Masker:
            nonlocal known
            if (now := fetched.masker(self._outcome)) is not known:
                self._reporter.hide(Masker(now.secrets - known.secrets))
                known = now
            return known

        def goes_on() -> bool:
            learn()
            if self._look(job, log):
                self._wakeup.wait(_LOOK)
            return self._look(job, log)

        self._arm(log)
        job.start()
        try:
            with log.open("rb") as output:
                for chunk in masked_chunks(output, masker, goes_on):
                    self._reporter.send(learn().data(chunk))
                    self._look(job, log)
        except OSError as error:
            self._failure = f"worker {self._worker} cannot keep its output: {error.strerror}"
            while goes_on():
                pass
        self._reporter.hide(learn())  # also one that two chunks have divided
        assert self._outcome is not None
        return (
            self._outcome._replace(succeeded=False, reason=self._failure) if self._failure else self._outcome
        )

    def _look(self, job: ProcessJob, log: Path) -> bool:
        """False once the step has ended."""
        if self._outcome:
            return False
        if self._reporter.is_cut_off:
            # Whatever its exit code: the guard may have ended it already.
            self._failure = self._failure or self._reason_to_end()
        if reason := self._failure or self._reason_to_end():
            job.stop(reason)
        self._outcome = job.poll(time.time())
        if self._outcome:
            self._guard.watch(None)
        else:
            self._arm(log)
        return self._outcome is None

    def _arm(self, log: Path) -> None:
        grace = min(self._task.step.kill_after, self._limits.last_grace)
        until = self._reporter.lease_end + self._limits.guard_delay
        self._guard.watch(GuardedStep(self._task.attempt, str(log), grace, until))

    def _reason_to_end(self) -> str:
        if self._reporter.is_cut_off:
            lease = format_duration(self._limits.lease)
            return f"worker {self._worker} ended it, after {lease} without a word from the run"
        if self._must_quit():
            return f"worker {self._worker} was stopped"
        return self._reporter.stop_reason or (
            "its run has given it up" if self._reporter.is_dismissed else ""
        )
