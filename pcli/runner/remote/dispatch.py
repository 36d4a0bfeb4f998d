"""The runner's side of one attempt. It is a thread, so that a slow broker holds up nothing else."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import TYPE_CHECKING

from msgspec.structs import replace

from pcli.core.run import Attempt, Outcome, worker_of
from pcli.core.secrets import Masker
from pcli.errors import PcError
from pcli.store.broker_protocol import BEAT, Instruction, Limits, Report, Task, TaskResult
from pcli.system.logs import mask_log

if TYPE_CHECKING:
    from pcli.store.broker import Broker, StreamEntry

_OFFER_AGAIN = 1.0  # seconds for which a task may be neither in its queue nor claimed


class Dispatch:
    """A `Job`. The runner reads `claimant` and `trouble`, and calls `grant` and `close` after a commit."""

    def __init__(
        self,
        url: str,
        attempt: Attempt,
        task: Task | None,
        log: Path,
        limits: Limits,
        masker: Masker,
        wake: Callable[[], None],
    ) -> None:
        """An attempt that has a claim needs no task."""
        self.attempt, self.instance, self._queue = attempt.id, attempt.instance, attempt.queue or ""
        self._url, self._task, self._log = url, task, log
        self._limits, self._masker, self._wake = limits, masker, wake
        self._asked: tuple[int, Report] | None = None  # the first claim, with the number of holds before it
        self._holds, self._is_held = 0, False
        self.trouble = ""  # why no worker asks, or why the one that has the step cannot be heard
        self.is_started = self.is_abandoned = False
        self._claim, self._stop = attempt.claim, attempt.stop_reason
        self._began = attempt.started if attempt.claim else None  # of a dead runner's attempt
        self._first_at = float("inf")  # of the claim's first report that this runner saw
        self.is_in_touch = False  # that attempt has been seen running under this runner's orders
        self._outcome: Outcome | None = None
        self._latest: Report | None = None  # of the claim
        self._heard_at = time.monotonic()
        self._queued_at: float | None = None  # when the task was last seen in its queue
        self._granted, self._closed = Event(), Event()
        self._thread = Thread(target=self._run, daemon=True)

    @property
    def claimant(self) -> Report | None:
        """One from before a hold may have been sent away."""
        asked = self._asked
        return asked[1] if asked and asked[0] == self._holds else None

    def hold(self, is_held: bool) -> None:
        """Keeps the task out of its queue, so that no worker idles while the step waits for a lock."""
        was_held, self._is_held = self._is_held, is_held
        self._holds += is_held and not was_held

    def start(self) -> None:
        self.is_started = True
        self._thread.start()

    def stop(self, reason: str) -> None:
        self._stop = self._stop or reason

    def poll(self, now: float) -> Outcome | None:
        # With no claim granted nothing runs, so the broker need not be asked.
        return Outcome(False, self._stop) if self._stop and not self._claim else self._outcome

    def next_look(self, now: float) -> float | None:
        if self.poll(now):
            return now
        return now + self._limits.silence / 4 if self.trouble else None  # a lasting trouble is announced

    def grant(self, claim: str) -> None:
        if not self._claim:
            self._heard_at, self._claim = time.monotonic(), claim
            self._granted.set()

    def close(self) -> None:
        self._closed.set()
        self._granted.set()

    def abandon(self) -> None:
        """Leaves the attempt as it is in the broker."""
        self.is_abandoned = True
        self.close()

    def has_left(self, patience: float = 0) -> bool:
        self._thread.join(max(patience, 0))
        return not self._thread.is_alive()

    def _run(self) -> None:
        try:
            from pcli.store.broker import broker_at

            broker = broker_at(self._url)
            with suppress(OSError):
                self._log.touch(0o600)
            while not (self._outcome or self._closed.is_set()):
                self._beat(broker)
        except Exception as error:  # the runner must not wait for a thread that is gone
            cause = str(error) if isinstance(error, PcError) else f"a fault in pc itself: {error!r}"
            self._end(Outcome(False, cause))
            return
        self._closed.wait()
        if self.is_abandoned:
            return
        with suppress(PcError):  # all of it expires, too
            self._leave_broker(broker)

    def _leave_broker(self, broker: Broker) -> None:
        broker.give(self.attempt, Instruction(is_over=True), self._limits.lease)
        broker.withdraw(self.attempt, self._queue)

    def _beat(self, broker: Broker) -> None:
        # Judged by a look that began past the limit: the runner itself may have been frozen.
        began, trouble = time.monotonic(), ""
        try:
            if self._claim:
                self._listen(broker)
                self._show("")
            else:
                self._offer(broker)
        except (PcError, OSError) as error:
            trouble = (
                f"its log cannot be written: {error.strerror}" if isinstance(error, OSError) else str(error)
            )
            self._queued_at = None
            if isinstance(error, PcError) and not self._stop:
                # The step may have completed meanwhile, and its worker will say so when the broker is back.
                self._heard_at = time.monotonic()
            self._show(trouble)
            self._closed.wait(BEAT)
        if self._claim and not self._outcome and began - self._heard_at >= self._limits.silence:
            lost = f"worker {worker_of(self._claim)} is lost: it was silent for {self._limits.silence:g}s"
            self._end(Outcome(False, f"{lost}; {trouble}" if trouble else lost))

    def _offer(self, broker: Broker) -> None:
        assert self._task is not None
        if self.claimant:
            self._granted.wait(BEAT)
            return
        lease, now, holds = self._limits.lease, time.monotonic(), self._holds
        if self._is_held:
            self._queued_at = self._latest = None
            self._leave_broker(broker)
            self._granted.wait(BEAT)
            return
        broker.give(self.attempt, Instruction(), lease)
        if self._queued_at is None:
            broker.drop_all(self.attempt)  # old claims; a worker that still lives repeats its own
        if broker.renew_offer(self.attempt, self._queue, lease):
            self._queued_at = now
        elif self._queued_at is None or now - self._queued_at > _OFFER_AGAIN:
            broker.offer(self._queue, self._task, lease)
            self._queued_at = now
        entries = broker.reports(self.attempt)
        gone = {entry.report.claim for entry in entries if entry.report.is_last}
        if first := next((each.report for each in entries if each.report.claim not in gone), None):
            self._latest, self._asked, self.trouble = first, (holds, first), ""
            self._wake()
        elif entries:
            broker.drop(self.attempt, entries)
        else:
            self._show("" if broker.has_worker(self._queue) else f"queue {self._queue} has no worker")

    def _listen(self, broker: Broker) -> None:
        order = Instruction(self._claim, received=self._received(), stop=self._stop)
        if latest := self._latest:
            order = replace(order, heard=latest.at, has_gap=latest.offset > order.received)
        with suppress(PcError):  # a broker that is full can still be read, and reading makes room
            broker.give(self.attempt, order, self._limits.lease)
        entries = broker.reports(self.attempt)
        for entry in entries:
            if entry.report.claim == self._claim and (result := self._take_in(entry)):
                outcome = Outcome(result.succeeded, result.reason, result.exit_code, result.outputs)
                ended = self._began and self._began + result.seconds
                self._end(outcome._replace(ended=ended, warnings=result.warnings))
                return  # it stays in the broker until the runner has stored it
        if entries:
            broker.drop(self.attempt, entries)

    def _take_in(self, entry: StreamEntry) -> TaskResult | None:
        """Output may come twice, or after a part that the broker has lost."""
        report, received = entry.report, self._received()
        if self._latest is None or report.at > self._latest.at:
            self._latest, self._heard_at = report, time.monotonic()
        self._first_at = min(self._first_at, report.at)
        if self._began and report.heard >= self._first_at and not (report.result or self.is_in_touch):
            self.is_in_touch = True
            self._wake()
        if report.offset <= received:
            self._append(entry.output[received - report.offset :])
            return report.result
        if report.is_last:
            self._append(b"\n[pc: the rest of the output was lost on its way from the worker]\n")
            return report.result
        return None

    def _printed_secrets(self) -> set[str]:
        """A secret output stays on the worker, but the step may have printed it first."""
        spans = self._latest.secret_spans if self._latest else []
        with suppress(OSError), self._log.open("rb") as log:
            found = ((os.pread(log.fileno(), length, offset), length) for offset, length in spans)
            return {os.fsdecode(text) for text, length in found if len(text) == length}
        return set()

    def _received(self) -> int:
        return self._log.stat().st_size if self._log.exists() else 0

    def _append(self, output: bytes) -> None:
        if output:
            with open(os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600), "wb") as log:
                log.write(output)

    def _show(self, trouble: str) -> None:
        if trouble != self.trouble:
            self.trouble = trouble
            self._wake()

    def _end(self, outcome: Outcome) -> None:
        mask_log(str(self._log), Masker(self._masker.secrets | self._printed_secrets()))
        self._outcome = outcome
        self._wake()
