"""One task on a worker: waiting for the runner's word, and then running the step."""

from __future__ import annotations

import time
from collections.abc import Callable
from pathlib import Path

from pcli.broker.protocol import BEAT, Limits, Result, Task
from pcli.errors import PcError
from pcli.model.secrets import Masker
from pcli.model.values import format_duration
from pcli.runner.job import Outcome
from pcli.runner.process_job import ProcessJob
from pcli.runner.remote.courier import Courier
from pcli.runner.remote.guard import Guard, Watch
from pcli.runner.remote.unpacking import fit_to_send, read_site, unpack
from pcli.system.bell import Bell
from pcli.system.logs import masked_chunks

_LOOK = 0.05  # seconds between looks at a running step's log


class Delivery:
    def __init__(
        self,
        task: Task,
        worker: str,
        courier: Courier,
        guard: Guard,
        bell: Bell,
        must_quit: Callable[[], bool],
    ) -> None:
        self._task, self._worker, self._courier = task, worker, courier
        self._guard, self._bell, self._must_quit = guard, bell, must_quit
        self._limits = Limits(task.worker_timeout)
        self._outcome: Outcome | None = None
        self._failure = ""  # the worker's own reason to end the step
        self._seconds = 0.0

    def is_granted(self) -> bool:
        self._wait_while(lambda: not self._courier.is_granted)
        return self._courier.is_granted

    def run(self, root: Path, log: Path) -> Outcome:
        if reason := self._reason_to_end():
            return Outcome(False, reason)
        masker, began = Masker(), time.monotonic()
        try:
            site = read_site(root)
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
        self._courier.conclude(
            Result(
                end.succeeded, end.reason, end.exit_code, dict(end.outputs), self._seconds, list(end.warnings)
            )
        )
        if outcome:
            self._wait_while(lambda: True)
        self._courier.leave(may_wait=lambda: outcome is not None and not self._must_quit())

    def _wait_while(self, condition: Callable[[], bool]) -> None:
        while condition() and self._courier.is_needed and not self._must_quit():
            self._bell.wait(BEAT)

    def _supervise(self, job: ProcessJob, log: Path, masker: Masker) -> Outcome:
        def goes_on() -> bool:
            if self._look(job, log):
                self._bell.wait(_LOOK)
            return self._look(job, log)

        self._arm(log)
        job.start()
        try:
            with log.open("rb") as output:
                for chunk in masked_chunks(output, masker, goes_on):
                    self._courier.send(chunk)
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
        if self._courier.is_cut_off:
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
        until = self._courier.lease_end + self._limits.guard_delay
        self._guard.watch(Watch(self._task.attempt, str(log), grace, until))

    def _reason_to_end(self) -> str:
        if self._courier.is_cut_off:
            lease = format_duration(self._limits.lease)
            return f"worker {self._worker} ended it, after {lease} without a word from the run"
        if self._must_quit():
            return f"worker {self._worker} was stopped"
        return self._courier.stop_reason or ("its run has given it up" if self._courier.is_dismissed else "")
