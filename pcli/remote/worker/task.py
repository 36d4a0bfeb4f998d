"""One task on a worker: waiting for the runner's word, and running the step with the worker's own secrets."""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, cast

from pcli.definition.settings import read_settings
from pcli.definition.text_files import read_dotenv
from pcli.errors import PcError, StepError
from pcli.model.job import Outcome
from pcli.model.placeholders import Scope, fill
from pcli.model.process_type import Call, Context, Spawn
from pcli.model.run import Attempt
from pcli.model.secrets import Masker, named_arguments, project_secrets, secrets_in
from pcli.model.settings import Settings
from pcli.model.values import format_duration
from pcli.process_types.registry import process_type
from pcli.project import WORKER_COPY_VARIABLE
from pcli.remote.protocol import BEAT, Limits, Task, TaskResult
from pcli.remote.worker.guard import Guard, GuardedStep
from pcli.remote.worker.reporter import Reporter
from pcli.runner.context import provide_pc
from pcli.runner.process import ProcessJob, process_environment
from pcli.runs.environment import STEP_VARIABLES
from pcli.system.logs import masked_chunks
from pcli.system.wakeup import Wakeup

_LOOK = 0.05  # seconds between looks at a running step's log


class WorkerProject(NamedTuple):
    """The worker's project as it is now. Of a `Context`, it has what `command` and `python` ask for."""

    root: Path
    settings: Settings
    env: dict[str, str]
    secrets: set[str]


def read_worker_project(root: Path) -> WorkerProject:
    settings, problems = read_settings(root)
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
    own = {"PC_PROJECT": str(site.root), "PC_CHAIN": run["chain"], "PC_RUN_ID": run["id"]}
    own |= {"PC_RUN_DATE": run["date"]} | ({"PC_FILE": run["file"]} if "file" in run else {})
    bare = Scope(site.env, task.params, run, lambda name: task.outputs.get(name.lower()))
    chain_env = {name: fill(text, bare) for name, text in task.chain_env.items()}
    scope = bare._replace(env=site.env | chain_env | task.params | own)
    action = kind.act(kind.read(step, scope), cast(Context, site))
    assert isinstance(action, Spawn | Call), "only `command` and `python` have a queue"
    attempt = Attempt(0, task.number, task.attempt, time.time())
    step_env = {**action.env, **own, WORKER_COPY_VARIABLE: str(site.root)}
    env = process_environment(
        scope.env, step_env, provide_pc(log.parent.parent), step.name, attempt, str(log)
    )
    _refuse_missing(task, env)
    groups = [env, *named_arguments(action.args if isinstance(action, Call) else None)]
    masker = Masker(site.secrets.union(*(secrets_in(each, site.settings.secrets) for each in groups)))
    return ProcessJob(action, env, str(site.root), str(log), step, Masker()), masker


def fit_to_send(outcome: Outcome, masker: Masker) -> Outcome:
    """An output with a secret stays here. Masked, it would hand a wrong value to the next step."""
    outputs = {key: text for key, text in outcome.outputs.items() if masker.text(key + text) == key + text}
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
            outcome = self._supervise(job, log, masker)
        self._seconds = time.monotonic() - began
        if not (outcome.succeeded or self._worker in outcome.reason):
            outcome = outcome._replace(reason=f"on worker {self._worker}: {outcome.reason}")
        return fit_to_send(outcome, masker)

    def hand_over(self, outcome: Outcome | None) -> None:
        """It stays until the runner has stored the outcome, since the broker may lose it."""
        end = outcome or Outcome(False, f"worker {self._worker} left before the step began")
        self._reporter.conclude(
            TaskResult(
                end.succeeded, end.reason, end.exit_code, dict(end.outputs), self._seconds, list(end.warnings)
            )
        )
        if outcome:
            self._wait_while(lambda: True)
        self._reporter.leave(may_wait=lambda: outcome is not None and not self._must_quit())

    def _wait_while(self, condition: Callable[[], bool]) -> None:
        while condition() and self._reporter.is_needed and not self._must_quit():
            self._wakeup.wait(BEAT)

    def _supervise(self, job: ProcessJob, log: Path, masker: Masker) -> Outcome:
        def goes_on() -> bool:
            if self._look(job, log):
                self._wakeup.wait(_LOOK)
            return self._look(job, log)

        self._arm(log)
        job.start()
        try:
            with log.open("rb") as output:
                for chunk in masked_chunks(output, masker, goes_on):
                    self._reporter.send(chunk)
                    self._look(job, log)
        except OSError as error:
            self._failure = f"worker {self._worker} cannot keep its output: {error.strerror}"
            while goes_on():
                pass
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
