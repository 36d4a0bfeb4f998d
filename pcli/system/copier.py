"""The process that copies the output of a runner's steps from their pipes into their logs.

It ends after its runners and the last process that can print, so a step needs nothing of its runner.

Its standard input is a socket, on which `log_pipe` sends three descriptors for each step: the pipe, the log
and a channel. On the channel it answers whether the log is whole: at the pipe's end, or when the runner shuts
its side to ask. It runs as a script, and imports nothing of pc's.
"""

import os
import resource
import select
import socket
from contextlib import suppress

READY, WHOLE, INCOMPLETE = b"R", b"W", b"I"
_LARGEST_PIPE = 1 << 20  # bytes, so that one read empties any


class Copy:
    """Its descriptors come and go together, so the log's is the pipe's plus one, as `process_tree` needs."""

    def __init__(self, pipe: int, log: int, channel: int) -> None:
        self.pipe, self.log, self.channel = pipe, log, channel
        self.answer = WHOLE
        os.set_blocking(pipe, False)

    def catch_up(self, buffer: memoryview) -> bool:
        """Copies what the pipe holds. True at its end."""
        try:
            size = os.readv(self.pipe, [buffer])
        except BlockingIOError:
            return False
        output = buffer[:size]
        try:
            while output and self.answer == WHOLE:
                output = output[os.write(self.log, output) :]
        except OSError:  # most likely the disk is full; the step's work matters more, so it goes on
            self.answer = INCOMPLETE
        return not size


class Copier:
    def __init__(self, runners: socket.socket) -> None:
        self._runners = runners
        self._copies: dict[int, Copy] = {}  # by pipe, and by channel until that is answered
        self._buffer = memoryview(bytearray(_LARGEST_PIPE))
        self._watch = select.poll()
        self._watch.register(runners, select.POLLIN)

    def serve(self) -> None:
        self._runners.send(READY)
        has_runner = True
        while has_runner or self._copies:
            for descriptor, copy in [(each, self._copies.get(each)) for each, _ in self._watch.poll()]:
                if copy is None:
                    has_runner = self._take_next()
                elif self._copies.get(descriptor) is copy:  # or it has ended in this same round
                    self._attend(copy, is_asked=descriptor == copy.channel)

    def _take_next(self) -> bool:
        """False once all runners have gone."""
        message, descriptors, _, _ = socket.recv_fds(self._runners, 1, 3)
        if not message:
            self._watch.unregister(self._runners)
            return False
        copy = Copy(*descriptors)
        for each in (copy.pipe, copy.channel):
            self._copies[each] = copy
            self._watch.register(each, select.POLLIN)
        return True

    def _attend(self, copy: Copy, is_asked: bool) -> None:
        has_ended = copy.catch_up(self._buffer)
        if (is_asked or has_ended) and copy.channel in self._copies:
            self._forget(copy.channel)
            with suppress(OSError):  # its runner has died
                os.write(copy.channel, copy.answer)
        if has_ended:
            self._forget(copy.pipe)
            for each in (copy.pipe, copy.log, copy.channel):
                os.close(each)

    def _forget(self, descriptor: int) -> None:
        del self._copies[descriptor]
        self._watch.unregister(descriptor)


if __name__ == "__main__":
    os.chdir("/")
    with suppress(ValueError, OSError):  # macOS refuses
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    Copier(socket.socket(fileno=0)).serve()
