"""The commands on other hosts whose end nobody has seen yet.

Each has a note in the state's folder, written before it may start and deleted once its host has told of its
end. The note is locked for as long as a process here attends to the command. Otherwise it is abandoned.
"""

from __future__ import annotations

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pcli.errors import StepError
from pcli.system import locks, ssh
from pcli.system.host_scripts import end_script

_MARGIN = 5.0  # seconds; the host counts in whole ones, and slowly when it is busy
_GLANCE = 0.005  # seconds


class Note(Struct, frozen=True):
    id: str
    host: ssh.Host
    kill_after: float
    path: str  # where it was written, which a copy of the state must look to for the lock

    @property
    def longest_life(self) -> float:
        """Seconds from when it is abandoned until its host has ended it unasked."""
        return self.host.timeout + self.kill_after + _MARGIN


def note_path(state_folder: Path, attempt_id: str) -> Path:
    return state_folder / "hosts" / f"{attempt_id}.json"


def write(note: Note) -> None:
    """It stays locked until this process ends. Raises OSError."""
    descriptor = locks.take(Path(note.path))
    assert descriptor is not None, "an attempt has one process"
    with open(descriptor, "wb", closefd=False) as file:
        file.write(msgspec.json.encode(note))
    os.fsync(descriptor)


def _abandoned(path: Path) -> Note | None:
    try:
        note = msgspec.json.decode(path.read_bytes(), type=Note)
    except (FileNotFoundError, msgspec.DecodeError):  # half a note has started nothing
        return None
    return note if not locks.is_held(Path(note.path)) and path.exists() else None


def end_abandoned(folder: Path, host: ssh.Host, env: Mapping[str, str]) -> None:
    """Whatever this project has abandoned on the host. Raises StepError unless the host confirms it."""
    for path in folder.glob("*.json"):
        if (note := _abandoned(path)) and note.host.account == host.account:
            trouble = ssh.ask(host, env, end_script(note.id, note.kill_after), note.longest_life)
            if trouble != "":
                why = trouble or f"its processes, which have PC_ATTEMPT_ID={note.id}, do not end."
                raise StepError(f"not started, since an earlier command may still run on {host.name}: {why}")
            path.unlink(missing_ok=True)


class HostEnding:
    """Ends an attempt's command if it has been abandoned. Call `is_done` until it is.

    It asks the host until that confirms the end, or until the host must have ended the command unasked.
    In that case the note stays, for `end_abandoned`.
    """

    def __init__(self, path: Path, env: Mapping[str, str]) -> None:
        """Once the attempt's processes on this machine are gone."""
        self._path, self._env, self._note = path, env, _abandoned(path)
        self._began = self._ask_at = time.monotonic()
        self._question: ssh.Question | None = None
        self.is_confirmed = self._note is None
        if self.is_confirmed:
            path.unlink(missing_ok=True)

    def is_done(self) -> bool:
        if self._note is None or self.is_confirmed:
            return True
        now = time.monotonic()
        if self._question is None and now >= self._ask_at:
            with suppress(StepError):  # ssh cannot be run, and the next look tries again
                script = end_script(self._note.id, self._note.kill_after)
                self._question = ssh.Question(self._note.host, self._env, script)
        trouble = self._question.trouble(_GLANCE) if self._question else None
        is_overdue = now - self._began > self._note.longest_life
        if self._question and (trouble is not None or is_overdue):
            self._question.close()
            self._question, self._ask_at = None, now + 1 + (now - self._began) / 2
        if trouble == "":
            self.is_confirmed = True
            self._path.unlink(missing_ok=True)
        return self.is_confirmed or is_overdue
