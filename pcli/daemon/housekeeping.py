"""The daemon's duty to prune what is older than `keep_logs`."""

from pcli.store import liveness
from pcli.store.state import State
from pcli.system.spawn import detach, python_module

_SHORTEST_PAUSE = 5.0  # seconds
_LONGEST_PAUSE = 3600.0  # seconds


class Duty:
    def __init__(self, state: State) -> None:
        self._state = state
        self._last = 0.0

    def attend(self, now: float) -> float | None:
        state = self._state
        if state.settings.keep_logs is None:
            return None
        pause = min(max(state.settings.keep_logs, _SHORTEST_PAUSE), _LONGEST_PAUSE)
        if not self._last <= now < self._last + pause:
            self._last = now
            argv = python_module("pcli.runs.pruning", str(state.root), str(state.folder))
            detach(argv, cwd=state.root, log=liveness.service_log(state))
        return self._last + pause
