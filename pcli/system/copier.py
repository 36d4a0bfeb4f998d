"""The process that copies the output of a runner's steps from their pipes into their logs.

Its standard input is a socket, on which `log_pipe` sends it orders. It ends after its runners and the last
process that can print, so a step needs nothing of its runner. It is a script, and imports nothing of pc's.
"""

import os
import resource
import select
import socket
from contextlib import suppress

# An order is one of these letters and a pipe's key, with two descriptors or one.
COPY = b"C"  # the pipe and the log
CATCH_UP = b"U"  # where to answer, once all that the pipe holds now is in the log
KEY_SIZE = 8  # bytes
READY, WHOLE, INCOMPLETE = b"R", b"W", b"I"
_LARGEST_PIPE = 1 << 20  # bytes, so that one read empties any


class Copier:
    """A log's descriptor is its pipe's plus one, as they come and go in pairs. `process_tree` needs that."""

    def __init__(self, orders: socket.socket) -> None:
        self._orders = orders
        self._pipes: dict[bytes, int] = {}  # by key
        self._logs: dict[int, tuple[bytes, int]] = {}  # by pipe, with the key
        self._incomplete: set[bytes] = set()
        self._buffer = memoryview(bytearray(_LARGEST_PIPE))
        self._watch = select.poll()
        self._watch.register(orders, select.POLLIN)

    def serve(self) -> None:
        self._orders.send(READY)
        has_runner = True
        while has_runner or self._pipes:
            for descriptor, _ in self._watch.poll():
                if descriptor == self._orders.fileno():
                    has_runner = self._take_order()
                elif descriptor in self._logs:
                    self._copy(descriptor)

    def _take_order(self) -> bool:
        """False once all runners have gone."""
        order, descriptors, _, _ = socket.recv_fds(self._orders, 1 + KEY_SIZE, 2)
        kind, key = order[:1], order[1:]
        if kind == COPY:
            pipe, log = descriptors
            os.set_blocking(pipe, False)
            self._pipes[key], self._logs[pipe] = pipe, (key, log)
            self._watch.register(pipe, select.POLLIN)
        elif kind == CATCH_UP:
            if key in self._pipes:
                self._copy(self._pipes[key])
            with suppress(BrokenPipeError):
                os.write(descriptors[0], INCOMPLETE if key in self._incomplete else WHOLE)
            os.close(descriptors[0])
        else:
            self._watch.unregister(self._orders)
        return bool(order)

    def _copy(self, pipe: int) -> None:
        key, log = self._logs[pipe]
        try:
            output = self._buffer[: os.readv(pipe, [self._buffer])]
        except BlockingIOError:
            return
        if not output:
            self._watch.unregister(pipe)
            del self._pipes[key], self._logs[pipe]
            os.close(pipe)
            os.close(log)
        try:
            while output and key not in self._incomplete:
                output = output[os.write(log, output) :]
        except OSError:  # most likely the disk is full; the step's work matters more, so it goes on
            self._incomplete.add(key)


if __name__ == "__main__":
    os.chdir("/")
    with suppress(ValueError, OSError):  # macOS refuses
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    Copier(socket.socket(fileno=0)).serve()
