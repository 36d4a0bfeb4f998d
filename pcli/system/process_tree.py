"""Ending everything that an attempt has started."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import psutil

from pcli.system.child import ATTEMPT_VARIABLE

CHECK_INTERVAL = 0.05  # seconds between looks at a tree that is being ended
_LONGEST_KILL = 10.0  # seconds; a process stuck in the kernel must not hold up the run for ever


class Ending:
    """TERM at once, KILL after a grace period. Call `is_done` until it is.

    A process belongs to the attempt if it carries its id, writes to its log, or shares a session with
    or descends from one that does. A bare process id is never trusted.
    """

    def __init__(
        self,
        attempt_id: str,
        log: Path,
        kill_after: float,
        child: int | None = None,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        """`child` is the attempt's own process, if it is ours and has not been reaped."""
        self._attempt_id, self._log, self._clock = attempt_id, str(log), clock
        self._kill_at = clock() + kill_after
        self._members: set[psutil.Process] = {psutil.Process(child)} if child else set()
        self._gather()
        self._send(signal.SIGTERM)
        self._send(signal.SIGCONT)

    def is_done(self) -> bool:
        overdue = self._clock() - self._kill_at
        self._members = set(filter(_lives, self._members))
        if overdue >= 0 or not self._members:
            was_empty = not self._members
            self._gather()
            if overdue >= 0:
                self._send(signal.SIGKILL)
            elif was_empty:
                self._send(signal.SIGTERM)
        return not self._members or overdue > _LONGEST_KILL

    def _gather(self) -> None:
        family: dict[psutil.Process, tuple[int, int]] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.pid != os.getpid() and _lives(process):
                    family[process] = (process.ppid(), os.getsid(process.pid))
                    if self._is_marked(process, family[process][1]):
                        self._members.add(process)
        while True:
            pids = {member.pid for member in self._members}
            sessions = {family[member][1] for member in self._members if member in family} - {os.getsid(0)}
            related = {each for each, (parent, sid) in family.items() if parent in pids or sid in sessions}
            if related <= self._members:
                return
            self._members |= related

    def _is_marked(self, process: psutil.Process, session: int) -> bool:
        if process.environ().get(ATTEMPT_VARIABLE) == self._attempt_id:
            return True
        # Listing open files is slow, so a session's leader answers for it while it lives.
        if session != process.pid and (not session or _has_leader(session)):
            return False
        return any(file.path == self._log and file.fd in (1, 2) for file in process.open_files())

    def _send(self, number: int) -> None:
        for process in self._members:
            with suppress(psutil.Error):
                process.send_signal(number)


def finish(endings: Iterable[Ending]) -> None:
    """Blocks until all are done."""
    pending = list(endings)
    while pending := [ending for ending in pending if not ending.is_done()]:
        time.sleep(CHECK_INTERVAL)


def _has_leader(session: int) -> bool:
    try:
        return _lives(psutil.Process(session))
    except psutil.Error:
        return False


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
