"""Reaching a host through the system's `ssh`.

The command line only starts `sh` there. A script follows on its standard input, where `ps` cannot see it.
"""

from __future__ import annotations

import hashlib
import math
import os
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from pcli.errors import StepError
from pcli.system.files import replacing

if TYPE_CHECKING:
    from pcli.core.connections import Connection

YES = "pc-says-yes"  # a script's last word; ssh's exit code cannot tell that a script has run at all
_ALWAYS = (
    "BatchMode=yes", "StrictHostKeyChecking=yes", "NoHostAuthenticationForLocalhost=no", "UpdateHostKeys=no",
    "ControlPath=none", "RequestTTY=no", "RemoteCommand=none", "ClearAllForwardings=yes", "LogLevel=ERROR",
)  # fmt: skip
# The ssh that goes to a jump host gets none of those options, but it does get the environment.
_NEVER_ASK = {"SSH_ASKPASS": "false", "SSH_ASKPASS_REQUIRE": "force"}
_MISSED_ANSWERS = 3
_LONGEST_COMPLAINT = 400  # characters


class Host(Struct, frozen=True):
    name: str  # the connection's
    account: str  # the same for all connections that sign in as one user on one server
    argv: tuple[str, ...]
    timeout: float

    @property
    def longest_login(self) -> float:
        """Seconds until its shell must have answered. ssh's own timeout ends before the login."""
        return 2 * self.timeout + 1


def host_of(connection: Connection, folder: Path) -> Host:
    """ssh reads a host key only from a file, which is put in the folder. Raises StepError and OSError."""
    for key, path in (("key_file", connection.key_file), ("known_hosts", connection.known_hosts)):
        if path and not os.access(path, os.R_OK):  # ssh would only say that it was refused
            raise StepError(f"the `{key}` of {connection.name}, {path}, is missing or cannot be read.")
    timeout = math.ceil(connection.timeout)
    options = [*_ALWAYS, f"ConnectTimeout={timeout}", f"ServerAliveCountMax={_MISSED_ANSWERS}"]
    options.append(f"ServerAliveInterval={math.ceil(timeout / (_MISSED_ANSWERS + 1))}")
    words, known_hosts = ["ssh"], connection.known_hosts
    if connection.host_key:
        line = f"{connection.name} {' '.join(connection.host_key.split()[:2])}\n".encode()
        known_hosts = str(folder / f"{hashlib.sha256(line).hexdigest()[:16]}.known_hosts")
        with replacing(Path(known_hosts), 0o600) as file:
            file.write(line)
        options.append(f"HostKeyAlias={connection.name}")
    if known_hosts:  # then no config of the account's can name another server, or trust another key
        words += ["-F", "none"]
        options += [f"UserKnownHostsFile={_path_option(known_hosts)}", "GlobalKnownHostsFile=/dev/null"]
    if connection.key_file:
        options += [f"IdentityFile={_path_option(connection.key_file)}", "IdentitiesOnly=yes"]
    words += ["-l", connection.user] if connection.user else []
    words += ["-p", str(connection.port)] if connection.port else []
    argv = (*words, *(f"-o{option}" for option in options), "--", connection.host, "exec sh")
    account = f"{connection.user or ''}@{connection.host}:{connection.port or 22}"
    return Host(connection.name, account, argv, connection.timeout)


def _path_option(path: str) -> str:
    return '"{}"'.format(path.replace("\\", "\\\\").replace('"', '\\"').replace("%", "%%"))


def start(host: Host, env: Mapping[str, str], *, ignores_term: bool = False) -> subprocess.Popen[bytes]:
    """With a pipe for each stream. Raises StepError."""
    pipe, env = subprocess.PIPE, {**env, **_NEVER_ASK}
    deafen = (lambda: signal.signal(signal.SIGTERM, signal.SIG_IGN)) if ignores_term else None
    try:
        return subprocess.Popen(
            host.argv, bufsize=0, stdin=pipe, stdout=pipe, stderr=pipe, env=env, preexec_fn=deafen
        )
    except OSError as error:
        raise StepError(f"ssh cannot be run: {error.strerror}.", hint="Install OpenSSH's client.") from error


def complaint(errors: bytes) -> str:
    """The end of what ssh or the far shell has said, as one sentence."""
    if b"Host key verification failed" in errors:  # ssh's own advice names a file that pc has written
        return "its host key is not the one in `host_key` or the known hosts. Ask the host's owner for it."
    lines = [line.strip() for line in errors.decode(errors="replace").splitlines() if line.strip()]
    sentences = (line if line.endswith((".", "!")) else f"{line}." for line in lines[-2:])
    return " ".join(sentences)[-_LONGEST_COMPLAINT:] or "it closed the connection without a word."


class Question:
    """A short script on a connection of its own, which prints `YES` if all is well."""

    def __init__(self, host: Host, env: Mapping[str, str], script: str) -> None:
        """Raises StepError."""
        self._ssh = ssh = start(host, env)
        assert ssh.stdin
        with ssh.stdin, suppress(BrokenPipeError):
            ssh.stdin.write(script.encode())
        ssh.stdin = None

    def trouble(self, patience: float) -> str | None:
        """Empty for a yes, and None if there is no answer within so many seconds."""
        try:
            output, errors = self._ssh.communicate(timeout=patience)
        except subprocess.TimeoutExpired:
            return None
        return "" if YES.encode() in output else complaint(output + b"\n" + errors)

    def close(self) -> None:
        with self._ssh:
            self._ssh.kill()


def ask(host: Host, env: Mapping[str, str], script: str, patience: float) -> str | None:
    """Waits for a `Question`'s trouble."""
    question = Question(host, env, script)
    try:
        return question.trouble(patience)
    finally:
        question.close()
