"""An attempt on another host: a `host_session` process here, and then the wait until the command is over."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from pcli.core.chain import Step
from pcli.core.process_type import SpawnOnHost
from pcli.core.run import Outcome
from pcli.core.secrets import Masker
from pcli.errors import StepError
from pcli.runner import host_session
from pcli.runner.context import RunContext
from pcli.runner.host_session import Order, Result
from pcli.runner.process import ENDING_POLL, ProcessJob
from pcli.system import ssh, warnings
from pcli.system.files import replacing
from pcli.system.host_commands import HostEnding, note_path
from pcli.system.host_scripts import Command
from pcli.system.processes import (
    ATTEMPT_VARIABLE,
    OUTPUT_VARIABLE,
    PYTHON_DEFAULTS,
    Child,
    explain_exit,
    python_module,
)

_RESULT_BYTES = 1024
_OF_THE_RUN = ("PC_CHAIN", "PC_RUN_ID", "PC_RUN_DATE", "PC_STEP", "PC_ATTEMPT", "PC_FILE")
_OF_THE_PROCESS = (ATTEMPT_VARIABLE, OUTPUT_VARIABLE, warnings.VARIABLE)  # each side has its own


class HostJob(ProcessJob):
    def __init__(
        self,
        action: SpawnOnHost,
        env: Mapping[str, str],
        context: RunContext,
        log: str,
        step: Step,
        masker: Masker,
    ) -> None:
        """`env` is what the command would have on this machine."""
        own_env = {**context.bare_scope.env, **{name: env[name] for name in _OF_THE_PROCESS}}
        super().__init__(action.spawn, own_env, str(context.state.root), log, step, masker)
        self._connection, self._command = action.connection, _command(action, env, context, step)
        self._note = note_path(context.state.folder, env[ATTEMPT_VARIABLE])
        self._order_file, self._result_file = Path(f"{log}.call"), Path(f"{log}.result")
        self._host_ending: HostEnding | None = None

    def next_look(self, now: float) -> float | None:
        return now + ENDING_POLL if self._host_ending else super().next_look(now)

    def _spawn(self, output: int) -> Child:
        self._note.parent.mkdir(exist_ok=True)
        host = ssh.host_of(self._connection, self._note.parent)
        order = Order(host, self._command, os.path.realpath(self._note), os.getpid())
        self._result_file.write_bytes(b" " * _RESULT_BYTES)  # the disk may be full when the command ends
        with replacing(self._order_file, 0o600) as file:
            file.write(json.dumps(msgspec.to_builtins(order)).encode())
        argv = python_module(host_session.__name__, str(self._order_file), str(self._result_file))
        return Child(argv, self._root, self._env, output)

    def _is_running(self) -> bool:
        if self._host_ending is None:
            if super()._is_running():
                return True
            self._host_ending = HostEnding(self._note, self._env)
        return not self._host_ending.is_done()

    def _outcome(self, returncode: int | None) -> Outcome:
        name = self._connection.name
        result = Result(cause=f"pc's own process for {name} died, with {explain_exit(returncode or 0)}.")
        with suppress(OSError, msgspec.DecodeError):
            result = msgspec.json.decode(self._result_file.read_bytes(), type=Result)
        for file in (self._order_file, self._result_file):
            file.unlink(missing_ok=True)
        self._failure = self._failure or result.cause
        if self._host_ending and not self._host_ending.is_confirmed:
            doubt = f"{name} has not confirmed that the command has ended."
            self._failure = f"{self._failure.rstrip('.')}. {doubt}"
            with suppress(OSError), open(self._log, "a") as log:  # a cancel replaces the cause
                log.write(f"pc: {doubt}\n")
        return super()._outcome(result.code)


def _command(action: SpawnOnHost, env: Mapping[str, str], context: RunContext, step: Step) -> Command:
    """It gets the variables that the chain names, and nothing else of this machine's. Raises StepError."""
    spawn = action.spawn
    named = {name: context.scope.env[name] for name in (*context.chain.env, *context.scope.params)}
    given = {
        **PYTHON_DEFAULTS,
        **named,
        **spawn.env,
        **{name: env[name] for name in _OF_THE_RUN if name in env},
    }
    variables = {
        name: value
        for name, value in given.items()
        if name.isascii() and name.isidentifier() and name not in _OF_THE_PROCESS
    }
    folder = spawn.dir or "."
    folder = f".{folder[1:]}" if folder.partition("/")[0] == "~" else folder
    if any("\0" in text for text in (*variables.values(), *spawn.argv, folder)):
        raise StepError("its command, folder or variables hold a NUL character.")
    # Another id than here, or each side would end the other's processes where the host is this machine.
    return Command(f"{env[ATTEMPT_VARIABLE]}-host", spawn.argv, variables, folder, step.kill_after)
