"""The daemon starts anew, in the same process, when pc is upgraded or a deploy swaps the project."""

import json
import logging
import os
import signal
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

from pcli import daemon_control
from pcli.daemon_control import Options
from pcli.store.state import State
from pcli.system import installation

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT)
_INSTALL_PATIENCE = 20.0  # seconds that the duties wait for an installer; slots count as missed after 60
_INSTALL_PAUSE = 0.5  # seconds without a change, after which an installer is taken to be done
_RETRY = 120.0  # seconds between tries of a pc that does not start
log = logging.getLogger("pc")


class Restart:
    def __init__(self, state: State, lock: int) -> None:
        self._state, self._lock = state, lock
        self._seen = self._stamp()
        self._retry_at: float | None = None

    def if_due(self, options: Options, is_stopped: Callable[[], bool]) -> None:
        """`options` are for the next daemon. Returns only if there is no cause, or that one cannot start."""
        program, root = daemon_control.program(), self._state.root
        if wish := daemon_control.take_request(self._state, "restart"):
            program, root = json.loads(wish)["program"], Path(json.loads(wish)["root"])
        elif self._stamp() == self._seen and time.monotonic() < (self._retry_at or float("inf")):
            return
        give_up = time.monotonic() + _INSTALL_PATIENCE
        while (problem := _problem_of(program, root)) and time.monotonic() < give_up and not is_stopped():
            time.sleep(_INSTALL_PAUSE)
        if problem:
            log.warning("the daemon cannot restart, and goes on as it is: %s", problem)
            self._seen, self._retry_at = self._stamp(), time.monotonic() + _RETRY
            return
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)  # the next daemon gets them when it is ready
        if not is_stopped():
            log.info("restarting, in %s", root.resolve())
            os.chdir(root)
            os.set_inheritable(self._lock, True)
            argv = program + daemon_control.arguments(root, self._state.folder, self._lock, options)
            os.execv(argv[0], argv)

    def _stamp(self) -> tuple[str, float | None]:
        return os.path.realpath(self._state.root), installation.installed_at()


def _problem_of(program: list[str], root: Path) -> str:
    """Why the daemon could not start there now. Empty if it could."""
    before = installation.build()
    try:
        done = subprocess.run(
            [*program, "--check"],
            cwd=root,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=_INSTALL_PATIENCE,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return str(error)
    if done.returncode:
        return done.stderr.strip().rpartition("\n")[2] or f"exit code {done.returncode}"
    time.sleep(_INSTALL_PAUSE)
    return "" if installation.build() == before else "pc's files keep changing"
