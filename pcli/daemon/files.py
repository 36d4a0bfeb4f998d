"""Watching for the files of `file` starts."""

import time
from collections import defaultdict, deque

from pcli.errors import PcError
from pcli.model.chain import Chain
from pcli.model.run import StartRequest
from pcli.runs.admission import admit
from pcli.runs.file_starts import file_request, present_files
from pcli.runs.starts import is_in_window, store_failure, store_unattended
from pcli.runs.waits import SLOWEST_FILE_POLL, file_pause
from pcli.store import schedules, signals, versions
from pcli.store.state import State
from pcli.system.files import File

_BATCH = 200  # files of a chain in one transaction
_BREATH = 0.1  # seconds between two batches; a waiting writer looks only this often


class Duty:
    def __init__(self, state: State) -> None:
        self._state = state
        self._revision = -1
        self._chains: list[Chain] = []
        self._since: dict[str, dict[File, float]] = {}  # when each was first seen so, by the steady clock
        self._known: dict[str, set[File]] = defaultdict(set)  # saves asking the state about old files
        self._backlog: dict[str, deque[File]] = {}  # found, and waiting for their batch
        self._blind: set[str] = set()  # the chains whose files cannot be looked for, already reported
        self._due = 0.0

    def attend(self, now: float) -> float | None:
        state = self._state
        if (revision := schedules.revision(state)) != self._revision:
            names = [each.chain for each in schedules.scheduled(state, "file")]
            free = [
                versions.find_active(state, name) for name in names if not schedules.is_paused(state, name)
            ]
            self._chains, self._revision, self._due = [each.head for each in free if each], revision, now
            self._backlog = {}
        if self._chains and not self._due - SLOWEST_FILE_POLL <= now < self._due:
            watching, began = [head for head in self._chains if is_in_window(state, head)], time.thread_time()
            self._backlog = {
                head.name: self._backlog.get(head.name) or deque(self._new_files(head, now))
                for head in watching
            }
            self._due = now + file_pause(time.thread_time() - began)
            for head in watching:
                if files := self._backlog[head.name]:
                    self._start(head, [files.popleft() for _ in range(min(len(files), _BATCH))])
            if any(self._backlog.values()):
                self._due = state.clock() + _BREATH
        return self._due if self._chains else None

    def _new_files(self, head: Chain, now: float) -> list[File]:
        if (present := self._present(head)) is None:
            return []
        state, settle, steady = self._state, head.start.settle, time.monotonic()
        before = self._since.get(head.name)
        since = {file: before.get(file, steady) if before else steady for file in present}
        has_changed = before is None or before.keys() != since.keys()
        if has_changed and (movements := signals.find_movements(state, head.name, "", present)):
            with state.write():
                signals.record_movements(state, head.name, "", movements)
        self._since[head.name] = since
        # What we have seen ourselves counts too, since a clock that is ahead may have dated the file.
        still = [file for file in since if file.touched <= now - settle or since[file] <= steady - settle]
        new = signals.unseen(
            state, head.name, "", (each for each in still if each not in self._known[head.name])
        )
        self._known[head.name] = set(still).difference(new)
        return new

    def _present(self, head: Chain) -> list[File] | None:
        try:
            present = present_files(self._state, head)
        except PcError as error:
            self._report_blind(head, error)
            return None
        self._blind.discard(head.name)
        return present

    def _report_blind(self, head: Chain, error: PcError) -> None:
        """A failed run, once, since no file can start the chain until its folder and pattern are mended."""
        if head.name not in self._blind:
            with self._state.write():
                store_failure(self._state, StartRequest(head.name, "file", "the watch for its files"), error)
            self._blind.add(head.name)

    def _start(self, head: Chain, files: list[File]) -> None:
        state = self._state
        with state.write():
            if schedules.revision(state) != self._revision:
                return  # the chain may have been paused or changed since; the next look will tell
            signals.mark_seen(state, head.name, "", files)
            for file in files:
                store_unattended(state, file_request(head, file))
            admit(state)
