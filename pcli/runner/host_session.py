"""The process on this machine that stands for a command on another host.

It holds the connection, sends the heartbeats, prints the command's log, and leaves the files that a local
command would. TERM, or its runner's death, stops the command.
"""

from __future__ import annotations

import json
import os
import select
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from pcli.core.limits import OUTPUT_BYTES
from pcli.errors import StepError
from pcli.system import host_commands, ssh, warnings
from pcli.system.host_scripts import BEAT, GO, STOP, STOPPED, Command, command_script
from pcli.system.processes import OUTPUT_VARIABLE

_BEAT_INTERVAL = 0.25  # seconds
# The parts of the script's standard error.
_BEFORE_READY, _AFTER_READY, _CODE, _OUTPUTS, _WARNINGS, _AFTER_REPORT = range(6)


class Order(Struct, frozen=True):
    host: ssh.Host
    command: Command
    note: str
    runner: int


class Result(Struct, frozen=True):
    code: int | None = None
    cause: str = ""  # why it fails, whatever its exit code


class Parts:
    """A stream that a mark divides. Each part is kept up to just past the limit for outputs."""

    def __init__(self, mark: bytes) -> None:
        self._mark, self._held = mark, b""
        self.parts = [bytearray()]

    def feed(self, data: bytes) -> None:
        """Empty data is the stream's end."""
        pieces = (self._held + data).split(self._mark)
        last = pieces[-1]
        start = last.rfind(self._mark[:1], -len(self._mark))
        cut = start if data and start >= 0 and self._mark.startswith(last[start:]) else len(last)
        pieces[-1], self._held = last[:cut], last[cut:]
        for number, piece in enumerate(pieces):
            self.parts += [bytearray()] if number else []
            self.parts[-1] += piece[: OUTPUT_BYTES + 1 - len(self.parts[-1])]

    def is_past(self, part: int) -> bool:
        return len(self.parts) > part + 1


class Session:
    def __init__(self, order: Order) -> None:
        self._order, self._name = order, order.host.name
        mark = f"\x1e{os.urandom(12).hex()}"  # its first character is in it only once
        self._log, self._told = Parts(mark.encode()), Parts(mark.encode())
        self._unsent = os.fsencode(command_script(order.command, order.host.timeout, mark))
        self._has_begun = self._has_got_term = False
        signal.signal(signal.SIGTERM, lambda *_: setattr(self, "_has_got_term", True))

    def run(self) -> Result:
        """Raises StepError and OSError."""
        # TERM goes to all of an attempt's processes, but the log must go on while the command cleans up.
        with ssh.start(self._order.host, os.environ, ignores_term=True) as process:
            assert process.stdin and process.stdout and process.stderr
            try:
                self._talk(process.stdin.fileno(), process.stdout.fileno(), process.stderr.fileno())
            finally:
                process.kill()
                _print(b"".join(self._told.parts[:_CODE]))
        return self._result()

    def _talk(self, inlet: int, output: int, errors: int) -> None:
        os.set_blocking(inlet, False)
        streams = {output: self._log, errors: self._told}
        beat_at = time.monotonic()
        ready_by = beat_at + self._order.host.longest_login
        while streams and not self._is_reported():
            now, must_stop = time.monotonic(), self._has_got_term or os.getppid() != self._order.runner
            if self._has_begun:
                if now >= beat_at and not self._unsent:
                    self._unsent, beat_at = STOP if must_stop else BEAT, now + _BEAT_INTERVAL
            elif must_stop:
                raise StepError(f"it was stopped before it started on {self._name}.")
            elif self._told.is_past(_BEFORE_READY):
                self._begin()
            elif now > ready_by:
                raise StepError(f"not started on {self._name}: its shell does not answer.")
            readable, writable, _ = select.select(streams, [inlet] * bool(self._unsent), [], _BEAT_INTERVAL)
            if writable:
                try:
                    self._unsent = self._unsent[os.write(inlet, self._unsent) :]
                except BrokenPipeError:  # ssh will say why
                    self._unsent = b""
            for stream in readable:
                streams[stream].feed(data := os.read(stream, 1 << 16))
                if not data:
                    del streams[stream]
            _print(self._log.parts[0])
            self._log.parts[0].clear()

    def _begin(self) -> None:
        order = self._order
        note = host_commands.Note(order.command.id, order.host, order.command.kill_after, order.note)
        host_commands.write(note)
        self._has_begun = True
        self._unsent += GO

    def _is_reported(self) -> bool:
        return self._log.is_past(0) and self._told.is_past(_WARNINGS)

    def _result(self) -> Result:
        parts = self._told.parts
        if not self._has_begun:
            return Result(cause=f"not started on {self._name}: {ssh.complaint(bytes(parts[0]))}")
        if not self._is_reported():
            said = f": {ssh.complaint(bytes(parts[-1]))}" if len(parts) == _CODE and parts[-1] else "."
            return Result(cause=f"the connection to {self._name} was lost while the command ran{said}")
        for variable, part in ((OUTPUT_VARIABLE, _OUTPUTS), (warnings.VARIABLE, _WARNINGS)):
            if parts[part]:
                Path(os.environ[variable]).write_bytes(parts[part])
        code = parts[_CODE].decode()
        if code.startswith(STOPPED):
            return Result(int(code.removeprefix(STOPPED)), f"it was stopped on {self._name}.")
        os.unlink(self._order.note)
        return Result(int(code))


def _print(data: bytes | bytearray) -> None:
    with suppress(BrokenPipeError):  # the runner has died, and its copier too
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def main(order_file: Path, result_file: Path) -> None:
    order = msgspec.convert(json.loads(order_file.read_text()), Order)  # msgspec's JSON is only for UTF-8
    order_file.unlink()  # it holds secrets
    try:
        host_commands.end_abandoned(Path(order.note).parent, order.host, os.environ)
        result = Session(order).run()
    except StepError as error:
        result = Result(cause=str(error))
    except OSError as error:
        result = Result(cause=f"pc cannot keep track of it on {order.host.name}: {error.strerror}.")
    with result_file.open("r+b") as file:  # over the blanks that keep room for it
        file.write(msgspec.json.encode(result))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
