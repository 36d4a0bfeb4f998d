"""Starting one of pc's Python programs as a fork of a `fork_server`, which saves the interpreter's start."""

from __future__ import annotations

import marshal
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, NamedTuple

from pcli.errors import StepError
from pcli.system.processes import ATTEMPT_VARIABLE, OUTPUT_VARIABLE, Child, python_module

if TYPE_CHECKING:
    from socket import socket

# How the names of the variables begin that Python, the loader or a C library reads as it starts. Setting one
# in a fork would come too late, so each set of their values has its own server.
_READ_AT_START = (
    "PYTHON", "_PYTHON", "__PYVENV", "SETUPTOOLS_", "COVERAGE_", "COV_CORE_", "HOME", "TZ", "LANG", "LC_",
    "LOCPATH", "GCONV_", "LD_", "GLIBC_", "MALLOC_", "TMPDIR", "SQLITE_", "OPENSSL_", "PSYCOPG_",
)  # fmt: skip
_MOST_SERVERS = 6  # for one runner; further programs get fresh interpreters
_LARGEST_REQUEST = 100_000  # bytes; beyond it, the system is to say whether an environment is too large
_PATIENCE = 10.0  # seconds for a server to come up


class Program(NamedTuple):
    """`python -m module` must do nothing but call the `main` of `entry` with its arguments."""

    module: str
    entry: str
    imports: tuple[str, ...] = ()  # further modules to have ready; never the user's
    is_detached: bool = False  # it descends from nobody, and nobody waits for its end


class Fork:
    """Like a `Child`, it is in a session of its own, and its end sends us SIGCHLD."""

    def __init__(self, channel: socket, pid: int, server: Child) -> None:
        self._channel, self.pid, self._server = channel, pid, server
        self._returncode: int | None = None
        self.is_lost = False  # its server has died, so nobody will tell how it ends

    def poll(self, patience: float = 0) -> int | None:
        """The exit code once it has ended, or the negative number of the signal that ended it."""
        if self._returncode is None and not self.is_lost:
            has_server = self._server.poll() is None  # a fork that is just starting still has the channel
            try:
                self._returncode = _read_answer(self._channel, patience)[1]
            except (BlockingIOError, TimeoutError):
                if has_server:
                    return None
            self.is_lost = self._returncode is None
            self.close()
        return self._returncode

    def close(self) -> None:
        self._channel.close()


class _Server:
    """Our end of a fork server. It keeps one fork ready, so that a start need not wait for the forking."""

    def __init__(self, program: Program, env: Mapping[str, str], cwd: str, room: str) -> None:
        """`room` is blanks, as many as a fork's arguments need for `ps` to show them."""
        from socket import socketpair

        from pcli.system.fork_server import ROOM, ROOM_VARIABLE

        owner = 0 if program.is_detached else os.getpid()
        command = python_module("pcli.system.fork_server", str(owner), program.entry, *program.imports, room)
        self._control, theirs = socketpair()
        self.has_served = False
        with theirs:
            self.process = Child(command, cwd, {**env, ROOM_VARIABLE: ROOM}, theirs.fileno())
        self._ready = self._ask_for_fork()

    def start(self, request: bytes, descriptors: Sequence[int]) -> Fork | None:
        """None if nothing has been started."""
        import socket

        from pcli.system.fork_server import STARTED

        channel = self._ready
        try:
            channel.settimeout(_PATIENCE)
            if rest := request[socket.send_fds(channel, [request], descriptors) :]:
                channel.sendall(rest)
            channel.shutdown(socket.SHUT_WR)
        except OSError:
            return None
        self._ready = self._ask_for_fork()
        try:
            kind, pid = _read_answer(channel, _PATIENCE)
        except TimeoutError:
            channel.shutdown(socket.SHUT_RD)  # a fork that can no longer answer does not begin
            kind, pid = _read_answer(channel, _PATIENCE)
        if kind != STARTED or pid is None:
            channel.close()
            return None
        self.has_served = True
        return Fork(channel, pid, self.process)

    def close(self) -> None:
        self._ready.close()
        self._control.close()
        self.process.poll()

    def _ask_for_fork(self) -> socket:
        from socket import send_fds, socketpair

        ours, theirs = socketpair()
        with theirs, suppress(OSError):  # `start` then finds the channel closed
            send_fds(self._control, [b"?"], [theirs.fileno()])
        return ours


_servers: dict[object, _Server | None] | None = None  # a value of None: that server does not work here


@contextmanager
def allowed() -> Iterator[None]:
    """Within it, `start` may keep servers. For the main thread of a process that SIGCHLD wakes."""
    global _servers
    if _servers is None and sys.platform == "linux":  # macOS's own libraries do not survive a fork
        _servers = {}
    try:
        yield
    finally:
        servers, _servers = _servers or {}, None
        for server in filter(None, servers.values()):
            server.close()


def start(
    program: Program,
    args: Sequence[str],
    cwd: str,
    env: Mapping[str, str],
    output: int,
    keep: Sequence[int] = (),
) -> Fork | None:
    """None if the caller must start a fresh interpreter. `keep` are descriptors for the fork to inherit."""
    if _servers is None or env.get("LD_PRELOAD"):  # such a library may read any variable as it starts
        return None
    argv, kept = python_module(program.module, *args), list(keep)
    early = {name: value for name, value in env.items() if name.startswith(_READ_AT_START)}
    late = {name: value for name, value in env.items() if name not in early}
    shown = [name for name in (ATTEMPT_VARIABLE, OUTPUT_VARIABLE) if name in late]
    request = marshal.dumps((argv, cwd, late, shown, kept))
    if len(request) > _LARGEST_REQUEST:
        return None
    try:
        key = program, frozenset(early.items()), os.stat(cwd).st_ino, os.getpriority(os.PRIO_PROCESS, 0)
        if key not in _servers and len(_servers) < _MOST_SERVERS:
            _servers[key] = _Server(program, early, cwd, room=" " * len(os.fsencode(" ".join(args))))
    except (OSError, StepError):
        return None
    if (server := _servers.get(key)) is None:
        return None
    if fork := server.start(request, [output, *kept]):
        return fork
    server.close()
    if server.has_served:  # it has died, or the installed code has changed: the next start makes another
        del _servers[key]
    else:
        _servers[key] = None
    return None


def _read_answer(channel: socket, patience: float) -> tuple[bytes, int | None]:
    """Its kind and number. It has neither if the other side has gone."""
    from pcli.system.fork_server import ANSWER_SIZE

    channel.settimeout(patience)
    with suppress(ConnectionError):
        if answer := channel.recv(ANSWER_SIZE):
            return answer[:1], int.from_bytes(answer[1:], signed=True)
    return b"", None
