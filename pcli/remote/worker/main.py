"""`pc worker`: takes tasks one at a time, through any outage of the broker.

RQ's own worker class is not used: it exits at most errors of the broker, and calls whatever a job names.
"""

from __future__ import annotations

import os
import signal
import socket
import tempfile
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from threading import Thread

from pcli.errors import PcError
from pcli.model.secrets import Masker
from pcli.remote.broker import BrokerError, broker_at
from pcli.remote.protocol import Task
from pcli.remote.worker.guard import Guard
from pcli.remote.worker.reporter import Reporter
from pcli.remote.worker.task import TakenTask, WorkerProject
from pcli.system.wakeup import Wakeup, wake_process

_PAUSE = 1.0  # seconds between signs of life, and between tries in an outage


class Worker:
    def __init__(
        self, site: WorkerProject, url: str, queues: Sequence[str], tell: Callable[[str], None]
    ) -> None:
        self._root, self._queues, self._broker = site.root, tuple(queues), broker_at(url)
        masker = Masker(site.secrets)
        self._tell: Callable[[str], None] = lambda text: tell(masker.text(text))
        self._name = f"{socket.gethostname()}:{os.getpid()}"
        self._signals = 0
        self._is_busy = False

    def serve(self) -> None:
        """Until INT, TERM or HUP. The first lets the step finish, and a second ends it."""
        folder = Path(tempfile.mkdtemp(prefix="pc-worker-")).resolve()
        with closing(Guard(folder)) as guard:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, self._count_signal)
            if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
                signal.signal(signal.SIGHUP, self._count_signal)
            signal.signal(signal.SIGCHLD, lambda *_: None)  # so that a step's end wakes us
            Thread(target=self._show_presence, daemon=True).start()
            self._tell(f"Worker {self._name} serves {', '.join(self._queues)} in {self._root}.")
            turns, trouble = deque(self._queues), ""
            while not self._signals:
                turns.rotate()  # so that a full queue starves no other
                try:
                    task = self._broker.take(turns)
                    if trouble:
                        self._tell(f"Worker {self._name} has the broker back.")
                    trouble = ""
                    # A task with no order is that of a dead runner, and the next one offers it again.
                    if task and not self._signals and self._broker.order(task.attempt):
                        self._deliver(task, folder, guard)
                except BrokerError as error:
                    if not trouble:
                        self._tell(f"Worker {self._name} tries again every second: {error}.")
                    trouble = str(error)
                    time.sleep(_PAUSE)
                except (PcError, OSError) as error:
                    self._tell(f"Worker {self._name}: {error}")
        self._tell(f"Worker {self._name} has stopped.")

    def _deliver(self, task: Task, folder: Path, guard: Guard) -> None:
        folder.mkdir(mode=0o700, exist_ok=True)  # systems clear old temporary files away
        if folder.lstat().st_uid != os.geteuid():
            raise PcError(f"{folder} now belongs to another account.", hint="Start the worker again.")
        with (
            tempfile.TemporaryDirectory(dir=folder, ignore_cleanup_errors=True) as scratch,
            tempfile.TemporaryFile(dir=scratch) as spool,
            closing(Wakeup(Path(scratch, "bell"))) as wakeup,
        ):
            wakeup.wake_on_signals()
            reporter = Reporter(self._broker, task, self._name, spool, lambda: wake_process(wakeup.path))
            delivery = TakenTask(task, self._name, reporter, guard, wakeup, lambda: self._signals > 1)
            outcome, self._is_busy = None, True
            try:
                if delivery.is_granted():
                    what = f"{task.run['chain']} run {task.run['id']}, {task.step.name}"
                    self._tell(f"▶ {what}: attempt {task.number}")
                    outcome = delivery.run(self._root, Path(scratch, "log"))
                    self._tell(f"✔ {what}: success" if outcome.succeeded else f"✘ {what}: {outcome.reason}")
            finally:
                delivery.hand_over(outcome)
                self._is_busy = False

    def _count_signal(self, number: int, _: object) -> None:
        if not (number == signal.SIGHUP and self._signals):  # a terminal that closes may send two
            self._signals += 1

    def _show_presence(self) -> None:
        while not self._signals:
            with suppress(BrokerError):
                self._broker.show_presence(self._queues)
            time.sleep(_PAUSE)
        if self._is_busy and self._signals == 1:
            self._tell("Stopping when this step is done. A second Ctrl-C or TERM ends it now.")
