"""Starting one of pc's own background processes."""

import os
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from pcli.system import caller, incidents
from pcli.system.machine import basics

# Python's own variables decide where pcli and the installed process types are found.
_INTERPRETER_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONUSERBASE")


def python_module(module: str, *args: str) -> list[str]:
    # -P: a json.py in the project must not stand in for the real one.
    return [sys.executable, "-P", "-m", module, *args]


def service_environment() -> dict[str, str]:
    # Python's own are this process's, since they go with its interpreter.
    inherited = {name: os.environ[name] for name in _INTERPRETER_VARIABLES if name in os.environ}
    return basics(caller.environment()) | inherited


def detach(
    argv: Sequence[str],
    *,
    cwd: Path,
    log: Path,
    env: Mapping[str, str] | None = None,
    keep: Sequence[int] = (),
) -> None:
    """Starts a process that is nobody's child, so that ending a step's process tree never reaches it.

    `keep` are descriptors for it to inherit.
    """
    import subprocess

    # Callers go on without the process, so the error is kept for the health check.
    with incidents.recorded(log.parent, "spawn", "a process could not be started"), log.open("ab") as output:
        os.fchmod(output.fileno(), 0o600)
        os.stat(argv[0])  # the shell would start nothing, and still succeed
        shell = subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "pc", *argv],
            cwd=cwd,
            env=service_environment() if env is None else env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=keep,
            start_new_session=True,
        )
        # A shell that was killed is like a process killed at its start, which every caller must survive.
        if shell.returncode > 0:
            raise ChildProcessError(f"the shell that starts it ended with status {shell.returncode}")
