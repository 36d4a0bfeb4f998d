"""Watching for the files of `file` starts."""

from collections import defaultdict

from pcli.errors import PcError
from pcli.model.chain import Chain
from pcli.model.run import StartRequest
from pcli.runs.admission import admit
from pcli.runs.file_starts import file_request, present_files
from pcli.runs.starts import is_in_window, store_failure, store_unattended
from pcli.runs.waits import FILE_POLL
from pcli.store import schedules, signals, versions
from pcli.store.state import State
from pcli.system.files import File

_POLL_SHARE = 100  # a look that takes long is repeated less often, so watching costs about 1% of a core
_SLOWEST_POLL = 30.0  # seconds
_BATCH = 200  # files a chain in one transaction


class Duty:
    def __init__(self, state: State) -> None:
        self._state = state
        self._revision = -1
        self._chains: list[Chain] = []
        self._known: dict[str, set[File]] = defaultdict(set)  # saves asking the state about old files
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
        if self._chains and not self._due - _SLOWEST_POLL <= now < self._due:
            found = [(head, self._new_files(head, now)) for head in self._chains if is_in_window(state, head)]
            self._due = now + min(max(FILE_POLL, (state.clock() - now) * _POLL_SHARE), _SLOWEST_POLL)
            for head, files in found:
                if files:
                    self._start(head, files[:_BATCH])
        return self._due if self._chains else None

    def _new_files(self, head: Chain, now: float) -> list[File]:
        present = self._present(head)
        still = dict.fromkeys(file for file in present if file.touched <= now - head.start.settle)
        new = signals.unseen(
            self._state, head.name, "", [each for each in still if each not in self._known[head.name]]
        )
        self._known[head.name] = still.keys() - new
        return new

    def _present(self, head: Chain) -> list[File]:
        try:
            present = present_files(self._state, head)
        except PcError as error:
            self._report_blind(head, error)
            return []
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
