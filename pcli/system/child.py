"""Starting a step's process, and telling how it ended."""

import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence
from functools import cache

from pcli.errors import StepError

ATTEMPT_VARIABLE = "PC_ATTEMPT_ID"

_SHELLS = ("bash", "sh")
_EXIT_CODES = {126: "a program could not be executed", 127: "a command was not found"}
_SIGNALS = {
    "SIGPIPE": "a reader such as `head` closed its pipe early, which `pipefail` counts as a failure",
    "SIGKILL": "the machine may have run out of memory",
    "SIGSEGV": "a segmentation fault",
    "SIGXFSZ": "a file grew past the size limit",
}


def start_child(argv: Sequence[str], cwd: str, env: Mapping[str, str], log: str) -> subprocess.Popen[bytes]:
    """In a session of its own, writing straight to its log, so that it needs nothing of its parent."""
    try:
        output = os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
    except OSError as error:
        raise StepError(f"its log cannot be written: {error.strerror}.") from error
    try:
        return subprocess.Popen(
            argv,
            executable=_shell_path(argv[0], env["PATH"]) if argv[0] in _SHELLS else None,
            cwd=cwd,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    except OSError as error:
        what = f"the folder {cwd} cannot be entered" if error.filename == cwd else f"{argv[0]} cannot be run"
        raise StepError(f"{what}: {error.strerror}.") from error
    except ValueError as error:
        raise StepError(f"{argv[0]} cannot be run with this command line or environment: {error}.") from error
    finally:
        os.close(output)


@cache
def _shell_path(name: str, path: str) -> str | None:
    """Searching the PATH anew costs a tenth of a short step. Other programs may be installed in mid-run."""
    found = shutil.which(name, path=path)
    return found if found and os.path.isabs(found) else None


def group_lives(leader: int) -> bool:
    """Whether a child that has just ended left processes in the background. It signals nobody."""
    try:
        os.killpg(leader, 0)
    except OSError:
        return False
    return True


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
