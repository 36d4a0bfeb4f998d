"""An attempt's process on this machine: starting it, ending it, and reading what it left."""

from __future__ import annotations

import json
import math
import os
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from pcli.core import limits
from pcli.core.chain import Step
from pcli.core.process_type import Call, Spawn
from pcli.core.run import Outcome
from pcli.core.secrets import Masker
from pcli.core.values import format_duration
from pcli.errors import NOT_SENDABLE, StepError
from pcli.system import forks, machine, warnings
from pcli.system.log_pipe import LogPipe
from pcli.system.logs import mask_log
from pcli.system.processes import ATTEMPT_VARIABLE, Child, exit_code_of, explain_exit, python_module

if TYPE_CHECKING:
    from pcli.system.process_tree import Ending

ENDING_POLL = 0.05  # seconds between looks at a process tree that is being ended
_REPORT_PATIENCE = 1.0  # seconds for a fork server to tell the exit code of a step that was ended
_CALL = "pcli.runner.call"
_BLOCK = re.compile(r"([^=<]+)<<([^=]+)")


class ProcessJob:
    def __init__(
        self, action: Spawn | Call, env: Mapping[str, str], root: str, log: str, step: Step, masker: Masker
    ) -> None:
        self._action, self._env, self._root, self._log = action, env, root, log
        self._step, self._masker = step, masker
        self._expires = time.monotonic() + (math.inf if step.timeout is None else step.timeout)
        self._pipe: LogPipe | None = None
        self._child: Child | forks.Fork | None = None
        self._ending: Ending | None = None
        self._failure = ""

    def start(self) -> None:
        try:
            self._pipe = LogPipe(self._log)
        except OSError as error:
            self._failure = f"its log cannot be written: {error.strerror}."
            return
        try:
            self._child = self._spawn(self._pipe.inlet)
        except (StepError, OSError) as error:
            self._failure = str(error)
        self._pipe.begin()

    def stop(self, reason: str) -> None:
        if self._child and not self._ending and self._child.poll() is None:
            from pcli.system.process_tree import Ending

            self._failure = reason
            attempt_id = self._env[ATTEMPT_VARIABLE]
            pid = None if self._is_lost() else self._child.pid
            self._ending = Ending(attempt_id, Path(self._log), self._step.kill_after, pid)

    def poll(self, now: float) -> Outcome | None:
        if time.monotonic() >= self._expires:
            self._expires = math.inf
            self.stop(f"timed out after {format_duration(self._step.timeout or 0)}")
        if pipe := self._pipe:
            if self._is_running():
                pipe.attend()
                return None
            if not pipe.finish():
                return None
            mask_log(self._log, self._masker, has_writer=pipe.has_writer)
        if self._child is None:
            return Outcome(False, self._failure + self._full_disk())
        if isinstance(self._child, forks.Fork):
            return self._outcome(self._child.poll(_REPORT_PATIENCE))
        return self._outcome(self._child.poll())

    def next_look(self, now: float) -> float | None:
        if self._pipe is None or (self._child is None and self._pipe.next_look() is None):
            return now
        waits = self._pipe.next_look(), ENDING_POLL if self._ending else self._expires - time.monotonic()
        return now + min(wait for wait in waits if wait is not None)

    def _spawn(self, output: int) -> Child | forks.Fork:
        action = self._action
        if isinstance(action, Spawn):
            cwd = os.path.join(self._root, os.path.expanduser(action.dir)) if action.dir else self._root
            return Child(action.argv, cwd, self._env, output)
        Path(f"{self._log}.call").write_text(json.dumps([action.function, action.args]))
        files = f"{self._log}.call", f"{self._log}.result"
        fork = forks.start(forks.Program(_CALL, _CALL, action.imports), files, self._root, self._env, output)
        return fork or Child(python_module(_CALL, *files), self._root, self._env, output)

    def _is_running(self) -> bool:
        is_running = self._child is not None and self._child.poll() is None
        if self._is_lost():
            self.stop("its parent process died")
        return not self._ending.is_done() if self._ending else is_running

    def _is_lost(self) -> bool:
        return isinstance(self._child, forks.Fork) and self._child.is_lost

    def _outcome(self, returncode: int | None) -> Outcome:
        code = None if returncode is None else exit_code_of(returncode)
        outputs: dict[str, str] = {}
        bad_outputs = ""  # of its outputs
        told = warnings.take_warnings(self._env[warnings.VARIABLE])
        try:
            outputs = parse_outputs(_take(self._env["PC_OUTPUT"]))
        except StepError as error:
            bad_outputs = str(error)
        raised, sendable = "", dict[str, str]()
        if isinstance(self._action, Call):
            sendable = dict.fromkeys(told, NOT_SENDABLE)
            try:
                raised = self._call_result(outputs, sendable)
            except StepError as error:
                raised = str(error)
        if self._failure or returncode is None:
            return Outcome(False, self._failure, code, outputs, was_stopped=True)
        if raised or code not in (self._action.ok_codes if isinstance(self._action, Spawn) else (0,)):
            cause, remark = raised or explain_exit(returncode), self._full_disk()
            sendable = {cause + remark: sendable.get(cause, cause) + remark}
            return Outcome(False, cause + remark, code, outputs, sendable=sendable)
        if bad_outputs:
            return Outcome(False, bad_outputs, code)
        if self._pipe and self._pipe.has_lost_output:
            told.append(f"part of its output is lost{self._full_disk()}")
        return Outcome(True, "", code, outputs, warnings=told, sendable=sendable)

    def _call_result(self, outputs: dict[str, str], sendable: dict[str, str]) -> str:
        """Adds the function's outputs and its sendable texts, and gives the cause if it raised."""
        with suppress(FileNotFoundError):
            os.unlink(f"{self._log}.call")
        with suppress(ValueError):
            result = json.loads(_take(f"{self._log}.result"))
            outputs.update(result["outputs"])
            sendable.update(result["sendable"])
            return str(result["cause"])
        return ""

    def _full_disk(self) -> str:
        """A step on a full disk cannot even write its own error."""
        folders = self._root, os.path.dirname(os.path.dirname(self._log))
        return "; the disk is full" if any(map(machine.is_disk_full, folders)) else ""


def _take(path: str) -> str:
    """The file's text, or none. It is deleted, since it is not masked."""
    if not os.access(path, os.F_OK):  # most steps have none, and asking is quicker than failing
        return ""
    try:
        with open(path, "rb") as file:
            data = file.read(limits.OUTPUT_BYTES + 1)
        os.unlink(path)
    except OSError as error:
        raise StepError(f"its outputs cannot be read: {error.strerror}.") from error
    if len(data) > limits.OUTPUT_BYTES:
        raise StepError(f"its outputs are past the limit of {limits.OUTPUT_BYTES // 1_000_000} MB.")
    return os.fsdecode(data)


def parse_outputs(text: str) -> dict[str, str]:
    """A line is `key=value`, or `key<<END`, which begins a value that goes on until the line `END`."""
    outputs = {}
    lines = enumerate((line.removesuffix("\r") for line in text.split("\n")), 1)
    for number, line in lines:
        key, equals, value = line.partition("=")
        if equals and key.strip():
            outputs[key.strip()] = value
        elif block := _BLOCK.fullmatch(line.strip()):
            end, taken = block[2].strip(), []
            for _, each in lines:
                if each == end:
                    break
                taken.append(each)
            else:
                raise StepError(f"line {number} of $PC_OUTPUT begins a value, and no line `{end}` ends it.")
            outputs[block[1].strip()] = "\n".join(taken)
        elif line.strip():
            raise StepError(
                f"line {number} of $PC_OUTPUT is not key=value.",
                hint="For a value of several lines, write `key<<END`, then the lines, then `END`.",
            )
    return outputs
