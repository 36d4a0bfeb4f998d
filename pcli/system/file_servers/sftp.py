"""The files on an SFTP server."""

from __future__ import annotations

import logging
import os
import posixpath
import re
import socket
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import paramiko
from paramiko.pkey import UnknownKeyType

from pcli.core.connections import Connection
from pcli.core.values import format_duration
from pcli.errors import StepError
from pcli.system.files import Entry, Facts, File, FileServer, UnreadableFolderError, changed_while_read

_BLOCK = 2**15  # bytes; every server takes a request of this size
_WINDOW = 64 * _BLOCK  # asked for at once
_KEEPALIVE = 30  # seconds, since a load may wait long for its table

# It logs a traceback for each error that it also raises.
logging.getLogger("paramiko").addHandler(logging.NullHandler())
logging.getLogger("paramiko").propagate = False


class _WatchedSocket:
    """Breaks when an awaited answer does not come. That ends paramiko's waits, of which some have no limit.

    paramiko gives its socket a short timeout, and tries again after each.
    """

    def __init__(self, connected: socket.socket, patience: float) -> None:
        connected.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._socket, self._patience = connected, patience
        self.settimeout, self.close = connected.settimeout, connected.close
        self.is_awaited, self.was_silent, self.heard = True, False, time.monotonic()

    @property
    def _closed(self) -> bool:
        return self._socket.fileno() < 0

    def recv(self, size: int) -> bytes:
        self._check()
        data = self._socket.recv(size)
        self.heard = time.monotonic()
        return data

    def send(self, data: bytes) -> int:
        self._check()
        return self._socket.send(data)

    def _check(self) -> None:
        if self.is_awaited and time.monotonic() - self.heard > self._patience:
            self.was_silent = True
            raise ConnectionAbortedError


class SftpServer(FileServer):
    tick = 1.05  # it tells whole seconds, by a clock that may lag a little

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection)
        self._port = connection.port or 22
        # As with curl, /~/out is in the home folder. So is a URL with no path.
        self._top = posixpath.normpath(re.sub("^(/~(?=/|$)|$)", ".", connection.path))
        self._socket: _WatchedSocket | None = None
        self._transport: paramiko.Transport | None = None

    def entries(self, folder: str) -> list[Entry]:
        try:
            with self._session() as client:
                listed = client.listdir_attr(self._path(folder))
        except FileNotFoundError:
            return []
        except OSError as error:
            raise UnreadableFolderError(self.prefix + folder, error) from error
        except UnicodeError:
            raise self.error(f"{self.prefix}{folder} holds a name that is not UTF-8.", "Rename it.") from None
        known = ((each.filename, _facts(each)) for each in listed)
        return [Entry(name, not facts or facts.is_folder, facts) for name, facts in known]

    def facts(self, path: str) -> Facts | None:
        try:
            with self._session() as client:
                found = _facts(client.stat(self._path(path)))
        except FileNotFoundError:
            return None
        except OSError as error:
            raise UnreadableFolderError(self.prefix + posixpath.dirname(path), error) from error
        if found is None:
            raise self.error(f"the server tells no kind, size or time for {self.prefix}{path}.")
        return found

    def real_folder(self, folder: str) -> str | None:
        if not ((facts := self.facts(folder)) and facts.is_folder):
            return None
        with self.failing(f"{self.prefix}{folder} cannot be read"), self._session() as client:
            return client.normalize(self._path(folder))

    def download(self, file: File, copy: IO[bytes]) -> None:
        path, size, start = self._path(file.name.removeprefix(self.prefix)), file.size, copy.tell()
        with self.failing(f"{file.name} cannot be read"), self._session() as client:
            with client.open(path) as remote:
                for first in range(0, size, _WINDOW):
                    places = range(first, min(first + _WINDOW, size), _BLOCK)
                    copy.writelines(remote.readv([(at, min(_BLOCK, size - at)) for at in places]))
                now = _facts(client.stat(path))  # before the close, at which some servers remove a file
            if not now or (now.size, now.modified, copy.tell() - start) != (size, file.modified, size):
                raise changed_while_read(file.name)

    def upload(self, source: Path, path: str) -> None:
        folder, name = posixpath.split(path)
        target, hidden = self._path(path), self._path(posixpath.join(folder, f".{name}.pc-"))
        partial, earlier = f"{hidden}{os.urandom(6).hex()}.part", self.facts(path)
        if earlier and earlier.is_folder:
            raise self.error(f"{self.prefix}{path} is there, and is not a file.")
        with self.failing(f"{self.prefix}{path} cannot be written"):
            self._make_folder(folder)
            with self._session() as client:
                with suppress(OSError, UnicodeError):  # a drop folder may allow no listing
                    for each in client.listdir(self._path(folder)):
                        if (left := self._path(posixpath.join(folder, each))).startswith(hidden):
                            client.remove(left)  # of an upload that was cut off
                try:
                    client.put(str(source), partial)
                    if earlier:
                        _replace(client, partial, target)
                    else:
                        client.rename(partial, target)
                except OSError:
                    with suppress(OSError):
                        client.remove(partial)
                    raise

    def close(self) -> None:
        if self._transport:
            self._transport.close()
        if self._socket:
            self._socket.close()
        self._transport = self._socket = None

    def _path(self, path: str) -> str:
        return posixpath.join(self._top, path) if path else self._top

    def _make_folder(self, folder: str) -> None:
        if folder and not self.facts(folder):
            self._make_folder(posixpath.dirname(folder))
            try:
                with self._session() as client:
                    client.mkdir(self._path(folder))
            except OSError:
                if not self.facts(folder):  # else another step has just made it
                    raise

    @contextmanager
    def _session(self) -> Iterator[paramiko.SFTPClient]:
        """An OSError that leaves it is an answer of the server. All else has become a StepError."""
        is_open = bool(self._transport and self._transport.is_active())
        watched = self._socket if self._socket and is_open else self._connect()
        watched.heard, watched.is_awaited = time.monotonic(), True
        is_signed_in = is_open
        try:
            if not is_open:
                self._sign_in(watched)
                is_signed_in = True
            yield self._client
        except (OSError, EOFError, paramiko.SSHException, paramiko.SFTPError) as error:
            is_silent = watched.was_silent or isinstance(error, TimeoutError)
            if is_signed_in and isinstance(error, OSError) and not is_silent and self._is_open():
                raise
            self.close()
            if is_silent:
                raise self._silent() from error
            raise self.unreachable(f"the connection broke ({str(error) or 'it was closed'})") from error
        finally:
            watched.is_awaited = False
            if not is_signed_in:
                self.close()

    def _is_open(self) -> bool:
        channel = self._client.get_channel()
        return bool(channel and not channel.closed)

    def _silent(self) -> StepError:
        return self.unreachable(f"it was silent for {format_duration(self.connection.timeout)}")

    def _connect(self) -> _WatchedSocket:
        self.close()
        try:
            connected = socket.create_connection((self.connection.host, self._port), self.connection.timeout)
        except TimeoutError as error:
            raise self._silent() from error
        except (OSError, UnicodeError) as error:
            cause = getattr(error, "strerror", None) or error
            raise self.unreachable(f"{self.connection.host}, port {self._port}: {cause}") from error
        self._socket = _WatchedSocket(connected, self.connection.timeout)
        return self._socket

    def _sign_in(self, watched: _WatchedSocket) -> None:
        connection, trusted = self.connection, self._trusted_keys()
        self._transport = transport = paramiko.Transport(watched)  # type: ignore[arg-type]
        patience = connection.timeout + 1  # so that the socket is the first to notice a silence
        transport.banner_timeout = transport.handshake_timeout = transport.auth_timeout = patience
        # A server has keys of several kinds, and shows the first that we ask for.
        options, kinds = transport.get_security_options(), {kind for kind, _ in trusted}
        options.key_types = sorted(
            options.key_types, key=lambda kind: ("ssh-rsa" if kind.startswith("rsa-") else kind) not in kinds
        )
        transport.start_client()
        shown = transport.get_remote_server_key()
        if shown.get_base64() not in {key for _, key in trusted}:
            source = connection.known_hosts or "`host_key`"
            raise self.error(
                f"the server of {connection.name} has a host key that is not in {source}, so pc has not "
                f"signed in. Its fingerprint is {shown.fingerprint}.",
                "Ask the server's owner whether that is right before you trust it.",
            )
        self._authenticate(transport)
        transport.set_keepalive(_KEEPALIVE)
        channel = transport.open_session(timeout=patience)
        channel.settimeout(patience)
        channel.invoke_subsystem("sftp")
        self._client = paramiko.SFTPClient(channel)
        try:
            self._client.stat(self._top)
        except (FileNotFoundError, PermissionError) as error:
            raise self.unreachable(f"its folder {self._top}: {error.strerror}") from error

    def _authenticate(self, transport: paramiko.Transport) -> None:
        connection, user = self.connection, self.connection.user or ""
        try:
            if connection.key_file:
                transport.auth_publickey(user, self._private_key(connection.key_file))
            if connection.password and not transport.is_authenticated():  # some servers want both
                transport.auth_password(user, connection.password)
        except paramiko.AuthenticationException:
            if not transport.is_active():
                raise
        if not transport.is_authenticated():
            what = "key" if connection.key_file else "password"
            raise self.error(f"the server of {connection.name} has refused the {what} of {user}.")

    def _private_key(self, path: str) -> paramiko.PKey:
        # A key that is not locked takes no password.
        for password in (None, (self.connection.password or "").encode()):
            try:
                return paramiko.PKey.from_path(path, password)  # type: ignore[arg-type]
            except OSError as error:
                raise self.error(f"the `key_file` {path} cannot be read: {error.strerror}.") from error
            except (TypeError, ValueError, UnknownKeyType, paramiko.SSHException):
                continue
        raise self.error(
            f"{path} is no private key in OpenSSH's format, or is locked.", "`password` can unlock it."
        )

    def _trusted_keys(self) -> set[tuple[str, str]]:
        """Each with its kind."""
        connection = self.connection
        if connection.host_key:
            kind, key, *_ = connection.host_key.split()
            return {(kind, key)}
        try:
            text = Path(connection.known_hosts or "").read_text(errors="replace")
        except OSError as error:
            raise self.error(f"{connection.known_hosts} cannot be read: {error.strerror}.") from error
        return known_keys(text, connection.host, self._port)


def known_keys(known_hosts: str, host: str, port: int) -> set[tuple[str, str]]:
    """paramiko's own reader fails at a line with a marker, and would not heed `@revoked`."""
    wanted = host if port == 22 else f"[{host}]:{port}"

    def is_wanted(name: str) -> bool:
        with suppress(ValueError, AssertionError):  # a damaged hash
            return (
                name == paramiko.HostKeys.hash_host(wanted, name)
                if name[:3] == "|1|"
                else name.lower() == wanted
            )
        return False

    lines = [words for line in known_hosts.splitlines() if len(words := line.split()) > 2]
    revoked = {word for words in lines if words[0] == "@revoked" for word in words}
    return {
        (kind, key)
        for names, kind, key, *_ in lines
        if names[0] != "#" and key not in revoked and any(map(is_wanted, names.split(",")))
    }


def _replace(client: paramiko.SFTPClient, partial: str, target: str) -> None:
    with suppress(OSError):  # many servers keep no modes
        client.chmod(partial, stat.S_IMODE(client.stat(target).st_mode or 0o644))
    try:
        client.posix_rename(partial, target)
    except OSError:  # only OpenSSH's extension renames over a file
        client.rename(target, old := f"{partial}.old")
        try:
            client.rename(partial, target)
        except OSError:
            client.rename(old, target)
            raise
        client.remove(old)


def _facts(told: paramiko.SFTPAttributes) -> Facts | None:
    """None for a link, and where the server has left something out."""
    if told.st_mode is None or stat.S_ISLNK(told.st_mode):
        return None
    if not stat.S_ISREG(told.st_mode):
        return Facts(is_file=False, is_folder=stat.S_ISDIR(told.st_mode))
    if told.st_size is None or told.st_mtime is None:
        return None
    return Facts(told.st_size, told.st_mtime * 10**9, told.st_mtime * 10**9)
