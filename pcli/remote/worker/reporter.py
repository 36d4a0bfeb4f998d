"""The worker's side of one delivery: its claim, its lease, and getting output and result to the runner."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from threading import Event, Thread
from typing import BinaryIO

from pcli.remote.broker import Broker, BrokerError
from pcli.remote.protocol import BEAT, Instruction, Limits, Report, Task, TaskResult

_CHUNK = 256 * 1024  # bytes of output in one report
_WINDOW = 16 * _CHUNK  # bytes that the broker holds for one step, however much it prints
_FIRST_PAUSE = 0.002  # seconds; it doubles up to a beat while nothing happens


class Reporter:
    """A thread, so that a slow broker delays no timeout. `spool` keeps the masked output."""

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
                while self._unsent():
                    self._post()
                last = Report(self._claim, time.monotonic(), self._size, self._result, is_last=True)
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

    def _post(self) -> None:
        result = self._result  # read before the size, which is final once there is a result
        output = os.pread(self._spool.fileno(), self._unsent(), self._sent)
        is_all = self._sent + len(output) >= self._size
        report = Report(
            self._claim, time.monotonic(), self._sent, result if is_all else None, heard=self._heard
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
