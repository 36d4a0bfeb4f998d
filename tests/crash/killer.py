"""Sends KILL, by process id, to processes that work in the scratch project's folder, and to no others."""

import re
import time
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import psutil

from tests.crash.internals import ROLES
from tests.driver import PC

_WEIGHTS = {
    "runner": 24, "step": 14, "command": 12, "daemon": 4, "sender": 8, "watchdog": 4, "worker": 4,
    "fork server": 4, "host session": 8, "ssh": 8, "load or export": 10,
    "writer": 20,  # whoever is in a transaction, or has just left one
    "everything": 0.5,  # as in a power cut
}  # fmt: skip
_AMBUSH = 0.3  # seconds to wait for a transaction
_WRITE_LOCK_BYTE = 120  # of SQLite's -shm file


def role_of(process):
    with suppress(psutil.Error):
        match process.cmdline():
            case [_, "-P", "-m", module, *_]:
                return ROLES.get(module)
            case [_, program, command, *_] if program == PC:
                return "worker" if command == "worker" else "command"
            case ["sh", "step.sh", *_]:
                return "step"
            case ["ssh", *_]:
                return "ssh"
    return None


def by_role(pc):
    found = defaultdict(list)
    for process in pc.processes():
        if role := role_of(process):
            found[role].append(process)
    return found


class Killer:
    def __init__(self, pc, random):
        self._pc, self._random = pc, random
        self.kills = Counter()  # by role
        self.at_a_commit = self.power_cuts = 0

    def strike(self):
        """It may find nobody of the kind that it has drawn."""
        (kind,) = self._random.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        present = by_role(self._pc)
        everyone = {process.pid: (role, process) for role in present for process in present[role]}
        if kind == "everything":
            self.power_cuts += 1
            for victim in everyone.values():
                self._kill(*victim)
        elif kind == "writer":
            if victim := self._next_writer(everyone):
                # Some die before their commit, and some between it and what was to follow from it.
                time.sleep(self._random.choice([0, 0.001, 0.003, 0.01]))
                self.at_a_commit += self._kill(*victim)
        elif present[kind]:
            self._kill(kind, self._random.choice(present[kind]))

    def _kill(self, role, process):
        try:
            process.kill()  # psutil refuses if the id has gone to another process
        except psutil.NoSuchProcess:
            return False
        self.kills[role] += 1
        return True

    def _next_writer(self, candidates):
        """Random moments alone would mostly find a process asleep or importing. Only Linux lists locks."""
        if self._random.random() < 0.8:  # or the daemon, which writes most often, would never be up
            candidates = {pid: each for pid, each in candidates.items() if each[0] != "daemon"}
        give_up = time.monotonic() + _AMBUSH
        with suppress(FileNotFoundError):
            while time.monotonic() < give_up:
                locks = Path("/proc/locks").read_text()
                for pid in re.findall(rf"WRITE (\d+) \S+ {_WRITE_LOCK_BYTE} ", locks):
                    if int(pid) in candidates:
                        return candidates[int(pid)]
                time.sleep(0.001)
        return None
