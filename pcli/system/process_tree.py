"""Ending everything that an attempt has started."""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Protocol

import psutil

from pcli.system.log_pipe import is_copier
from pcli.system.processes import ATTEMPT_VARIABLE, OUTPUT_VARIABLE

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
        """`child` is the attempt's own process, if it is known to have been running just now."""
        self._attempt_id, self._log, self._clock = attempt_id, os.path.realpath(log), clock
        self._copiers: set[psutil.Process] = set()  # they end by themselves, and serve other attempts too
        self._kill_at = clock() + kill_after
        self._members: set[psutil.Process] = set()
        with suppress(psutil.NoSuchProcess):  # a fork is reaped by its server
            self._members = {psutil.Process(child)} if child else set()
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
        is_copying = overdue < 1 and bool(self._pipes_to_log())
        return not (self._members or is_copying) or overdue > _LONGEST_KILL

    def _gather(self) -> None:
        family: dict[psutil.Process, tuple[int, int]] = {}
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                if process.pid != os.getpid() and _lives(process):
                    family[process] = (process.ppid(), os.getsid(process.pid))
                    if is_copier(process.cmdline()):
                        self._copiers.add(process)
                        del family[process]
        ways_to_log = {self._log, *self._pipes_to_log()}
        self._members |= {process for process in family if self._is_marked(process, ways_to_log)}
        while True:
            pids = {member.pid for member in self._members}
            sessions = {family[member][1] for member in self._members if member in family} - {os.getsid(0)}
            related = {each for each, (parent, sid) in family.items() if parent in pids or sid in sessions}
            if related <= self._members:
                return
            self._members |= related

    def _pipes_to_log(self) -> set[str]:
        """Those that a copier still reads."""
        pipes = set()
        for copier in self._copiers:
            with suppress(OSError):
                numbers = map(int, os.listdir(f"/proc/{copier.pid}/fd"))
                pipes |= {_stream(copier, each - 1) for each in numbers if _stream(copier, each) == self._log}
        return set(filter(None, pipes))

    def _is_marked(self, process: psutil.Process, ways_to_log: set[str]) -> bool:
        with suppress(psutil.Error, OSError):
            env = process.environ()
            if env.get(ATTEMPT_VARIABLE) == self._attempt_id and not self._is_of_other_state(env):
                return True
        return any(_stream(process, number) in ways_to_log for number in (1, 2))

    def _is_of_other_state(self, env: dict[str, str]) -> bool:
        """A copy of a state has the original's ids, but the original's processes name their own folder."""
        folder = os.path.dirname(env.get(OUTPUT_VARIABLE, ""))
        is_log_folder = os.path.basename(folder) == Path(self._log).parent.name and os.path.isdir(folder)
        return is_log_folder and os.path.realpath(folder) != os.path.dirname(self._log)

    def _send(self, number: int) -> None:
        for process in self._members:
            with suppress(psutil.Error):
                process.send_signal(number)


class Ends(Protocol):
    def is_done(self) -> bool: ...


def finish(endings: Iterable[Ends]) -> None:
    """Blocks until all are done."""
    pending = list(endings)
    while pending := [ending for ending in pending if not ending.is_done()]:
        time.sleep(CHECK_INTERVAL)


def _stream(process: psutil.Process, descriptor: int) -> str | None:
    """The file or pipe that it has open there. Only Linux tells."""
    try:
        return os.readlink(f"/proc/{process.pid}/fd/{descriptor}")
    except OSError:
        return None


def _lives(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
