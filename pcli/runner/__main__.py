"""A runner in the background. Its spawner has passed on the lock, and a caller's runner its copier too."""

import sys
from pathlib import Path

from pcli.chains.opening import reopen_state
from pcli.runner.driver import be_runner
from pcli.runs.lifecycle import RunClaim
from pcli.system import log_pipe
from pcli.system.machine import exiting_if_full


def main(root: str, folder: str, run_id: str, runner: str, lock: str, copier: str = "") -> int:
    if copier:
        log_pipe.use_copier(int(copier))
    with exiting_if_full(f"the runner of run {run_id}"):
        state = reopen_state(Path(root), Path(folder))
        be_runner(state, RunClaim(int(run_id), runner, int(lock)))
        state.db.close()
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
