"""Starting a process, for a step or for pc itself, and telling how it ended."""

import errno
import os
import shutil
import signal
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pcli.errors import StepError
from pcli.system import caller, incidents
from pcli.system.machine import basics

if TYPE_CHECKING:
    from subprocess import Popen


ATTEMPT_VARIABLE = "PC_ATTEMPT_ID"
OUTPUT_VARIABLE = "PC_OUTPUT"
PYTHON_DEFAULTS = {"PYTHONUNBUFFERED": "1"}  # or a script that is ended takes its last output with it

_USUAL_PROGRAMS = ("bash", "sh")
_PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)
_EXIT_CODES = {126: "a program could not be executed", 127: "a command was not found"}
_SIGNALS = {
    "SIGPIPE": "a reader such as `head` closed its pipe early, which `pipefail` counts as a failure",
    "SIGKILL": "the machine may have run out of memory",
    "SIGSEGV": "a segmentation fault",
    "SIGXFSZ": "a file grew past the size limit",
}


class Spawned:
    """A process in a session of its own, so that it needs nothing of its parent.

    Started by posix_spawn where that can, since `subprocess` costs a fifth of a short step.
    """

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], streams: Sequence[int | None]) -> None:
        """`streams` become its input, output and errors; None is /dev/null. Raises OSError."""
        _keep_descriptors_to_ourselves()
        self._returncode: int | None = None
        self._popen: Popen[bytes] | None = None
        program = (_find_once if argv[0] in _USUAL_PROGRAMS else _find)(argv[0], env.get("PATH", os.defpath))
        actions = [
            (os.POSIX_SPAWN_OPEN, number, os.devnull, os.O_RDWR, 0)
            if stream is None
            else (os.POSIX_SPAWN_DUP2, stream, number)
            for number, stream in enumerate(streams)
        ]
        actions.sort(key=len)  # a stream may have a low number, which /dev/null is to take
        try:
            self.pid = os.posix_spawn(
                program, [*argv], env, file_actions=actions, setsid=True, setsigdef=_PYTHON_IGNORES
            )
        except NotImplementedError:  # no `setsid` in a Python built for an old C library, as conda-forge's is
            import subprocess

            source, output, errors = (subprocess.DEVNULL if each is None else each for each in streams)
            self._popen = subprocess.Popen(
                argv, executable=program, env=env, stdin=source, stdout=output, stderr=errors,
                start_new_session=True,
            )  # fmt: skip
            self.pid = self._popen.pid

    def poll(self) -> int | None:
        """The exit code once it has ended, or the negative number of the signal that ended it."""
        if self._popen:
            return self._popen.poll()
        if self._returncode is None:
            pid, status = os.waitpid(self.pid, os.WNOHANG)
            self._returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self._returncode


class Child(Spawned):
    """A step's process."""

    def __init__(self, argv: Sequence[str], cwd: str, env: Mapping[str, str], output: int) -> None:
        """Raises StepError. This process, too, is in `cwd` afterwards: a spawn cannot set a folder."""
        failure = f"the folder {cwd} cannot be entered"
        try:
            os.chdir(cwd)
            failure = f"{argv[0]} cannot be run"
            super().__init__(argv, env, (None, output, output))
        except OSError as error:
            raise StepError(f"{failure}: {error.strerror}.") from error
        except ValueError as error:
            raise StepError(f"{failure} with this command line or environment: {error}.") from error


def _find(name: str, path: str) -> str:
    if found := name if "/" in name else shutil.which(name, path=path):
        return found
    raise FileNotFoundError(errno.ENOENT, "it is not on the PATH")


_find_once = cache(_find)  # not for others: a step may install another program for the next


@cache
def _keep_descriptors_to_ourselves() -> None:
    """Python's own are not inherited, but those that our caller left open would be."""
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            os.set_inheritable(descriptor, descriptor <= 2)


def exit_code_of(returncode: int) -> int:
    """As a shell would give it."""
    return 128 - returncode if returncode < 0 else returncode


def explain_exit(returncode: int) -> str:
    code = exit_code_of(returncode)
    if code in _EXIT_CODES:
        return f"exit code {code}: {_EXIT_CODES[code]}"
    if code - 128 not in list(signal.Signals):
        return f"exit code {code}"
    name = signal.Signals(code - 128).name
    return f"exit code {code}: ended by signal {name}" + (f"; {_SIGNALS[name]}" if name in _SIGNALS else "")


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
