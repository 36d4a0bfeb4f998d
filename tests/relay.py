"""A relay to a server on loopback, which can go silent or break as a network does."""

import contextlib
import math
import socket
import threading


class Relay:
    """A context manager. Clients connect to `port`."""

    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.connections = 0  # accepted so far
        self.passed = 0  # bytes, both ways
        self._silent_from = math.inf
        self._sockets = set()
        self._change = threading.Condition()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        _shut(self._listener)
        self._listener.close()
        self.cut()

    @property
    def is_silent(self):
        return self.passed >= self._silent_from

    def go_silent(self, after=0):
        """After so many more bytes nothing passes, not even a close. New connections are still accepted."""
        with self._change:
            self._silent_from = self.passed + after

    def resume(self):
        """What was held back passes now."""
        with self._change:
            self._silent_from = math.inf
            self._change.notify_all()

    def cut(self):
        """Closes the open connections at both ends."""
        with self._change:
            for each in self._sockets:
                _shut(each)
            self._sockets.clear()
            self._change.notify_all()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=[self._listener.accept()[0]], daemon=True).start()

    def _serve(self, client):
        with client, socket.socket() as server, contextlib.suppress(OSError):
            server.connect(("127.0.0.1", self._server_port))
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self._change:
                self.connections += 1
                self._sockets |= {client, server}
            answers = threading.Thread(target=self._copy, args=[server, client], daemon=True)
            answers.start()
            self._copy(client, server)
            answers.join()

    def _copy(self, source, target):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                while data:
                    count = self._allow(source, len(data))
                    target.sendall(data[:count])
                    data = data[count:]
        with contextlib.suppress(OSError):
            self._allow(source, 0)
            target.shutdown(socket.SHUT_WR)

    def _allow(self, source, count):
        """Waits out a silence, and gives how many of the bytes may pass."""
        with self._change:
            self._change.wait_for(lambda: not self.is_silent or source not in self._sockets)
            if source not in self._sockets:
                raise ConnectionAbortedError
            count = min(count, self._silent_from - self.passed)
            self.passed += count
            return count


def _shut(connection):
    with contextlib.suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
