"""A Python process that has done its imports, and forks to stand in for `python -m MODULE`. Linux only.

Its standard output is a socket, on which its owner (see `forks`) sends one more socket, a channel, for each
fork that it wants. Only the fork reads its request from the channel, so no secret enters the server's memory,
which all later forks inherit. The fork answers with its process id, and the server adds its exit code, unless
the fork has told that itself (see `ForkExit`).
"""

import _socket  # `socket` would bring modules that a fresh interpreter does not have
import atexit
import gc
import marshal
import os
import select
import signal
import site
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module, invalidate_caches

# /proc shows the command line and variables that a process was executed with. The server's have blank room
# at their ends, where a fork writes its own.
ROOM_VARIABLE = "PC_ROOM"
ROOM = " " * 5000
STARTED, ENDED = b"S", b"E"
ANSWER_SIZE = 5  # bytes: one of those letters, and a number
_NUMBER_SIZE = 4  # bytes


class ForkServer:
    def __init__(self, owner: int, imports: list[str]) -> None:
        """`owner` is the parent, to be woken at a fork's end, or 0.

        A module of `imports` may have a `rehearse`, which each fork calls while it waits (see `rehearsal`).
        """
        self._owner = owner
        # Only pc's own code, which neither forks nor closes a descriptor that it did not open.
        self.forks_tell_end = bool(owner and imports) and _are_ours(imports)
        self._rehearsals = [
            each for name in imports if (each := getattr(sys.modules.get(name), "rehearse", None))
        ]
        self._control = _socket.socket(fileno=os.dup(1))
        self._channels: dict[int, _socket.socket] = {}  # by the fork's process id
        self._folders = _code_folders()
        self._stamps = _stamps(self._folders)
        with open("/proc/self/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
        self._argv_start, self._argv_end, _, self._env_end = map(int, fields[45:49])

    def serve(self) -> _socket.socket:
        """Returns in each fork, with its channel. The server exits after its owner and its last fork."""
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        sources = [woken, self._control.fileno()]
        while len(sources) > 1 or self._channels:
            if woken in select.select(sources, [], [])[0]:
                os.read(woken, 4096)
                self._report_ends()
            elif not (descriptors := _receive(self._control)[1]):
                sources.pop()
            elif pid := os.fork():
                self._channels[pid] = _socket.socket(fileno=descriptors[0])
            else:
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                os.close(woken)
                os.close(wake)
                for each in (self._control, *self._channels.values()):
                    each.close()
                return _socket.socket(fileno=descriptors[0])
        os._exit(0)

    def take_request(self, channel: _socket.socket) -> list[str]:
        """Makes this fork the process that is asked for, and gives its command line.

        Any end before the answer is safe: the owner then starts a fresh interpreter.
        """
        os.setsid()
        invalidate_caches()
        for rehearse in self._rehearsals:
            rehearse()
        request, descriptors = _receive(channel)
        while more := channel.recv(65536):
            request += more
        if not request or _stamps(self._folders) != self._stamps:
            os._exit(0)
        argv, cwd, env, shown, keep = marshal.loads(request)
        os.chdir(cwd)
        del os.environ[ROOM_VARIABLE]
        os.environ.update(env)
        time.tzset()  # the machine may have another zone by now
        self._show(argv, [f"{name}={env[name]}" for name in shown])
        channel.send(_answer(STARTED, os.getpid()))
        if not self.forks_tell_end:
            channel.close()
        for descriptor, numbers in zip(descriptors, ([1, 2], keep), strict=False):
            for number in numbers:
                os.dup2(descriptor, number)
            if descriptor not in numbers:
                os.close(descriptor)
        return list(argv)

    def tell_end(self, channel: _socket.socket, code: int) -> None:
        """In a fork that is about to exit. Freeing its memory takes a fifth of a short step."""
        os.closerange(0, channel.fileno())  # its locks and its output end here, as they would at the exit
        os.closerange(channel.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        channel.send(_answer(ENDED, code))
        os.kill(self._owner, signal.SIGCHLD)

    def _show(self, argv: list[str], variables: list[str]) -> None:
        """For `ps`, and for the search for an attempt's processes after a crash."""
        memory = os.open("/proc/self/mem", os.O_WRONLY)
        room = len(f"{ROOM_VARIABLE}={ROOM}\0")
        for words, start, size in [
            (argv, self._argv_start, self._argv_end - self._argv_start),
            (variables, self._env_end - room, room),
        ]:
            os.pwrite(memory, os.fsencode("\0".join(words))[: size - 1].ljust(size, b"\0"), start)
        os.close(memory)

    def _report_ends(self) -> None:
        while self._channels and (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if channel := self._channels.pop(ended[0], None):
                with suppress(OSError):
                    channel.send(_answer(ENDED, os.waitstatus_to_exitcode(ended[1])))
                    if self._owner and os.getppid() == self._owner:
                        os.kill(self._owner, signal.SIGCHLD)
                channel.close()


def _are_ours(modules: list[str]) -> bool:
    return all(name.startswith("pcli.") for name in modules)


def _answer(kind: bytes, number: int) -> bytes:
    return kind + number.to_bytes(_NUMBER_SIZE, signed=True)


def _receive(source: _socket.socket) -> tuple[bytes, list[int]]:
    """The next bytes, and the descriptors that came with them. Neither, once the owner has gone."""
    with suppress(ConnectionError):
        data, extras, _, _ = source.recvmsg(65536, _socket.CMSG_SPACE(2 * _NUMBER_SIZE))
        return data, [number for _, _, packed in extras for number in memoryview(packed).cast("i")]
    return b"", []


def _code_folders() -> list[str]:
    """Where an installation or a deploy would change what a fresh interpreter has at its start."""
    files = (getattr(module, "__file__", None) for module in list(sys.modules.values()))
    folders = {os.path.dirname(file) for file in files if file}
    library = os.path.dirname(os.__file__)
    others = (each for each in folders if "site-packages" in each or not each.startswith(library))
    return [*{*sys.path, site.getusersitepackages(), *others}]


def _stamps(folders: list[str]) -> list[tuple[int, int] | None]:
    def stamp(folder: str) -> tuple[int, int] | None:
        try:
            facts = os.stat(folder)
        except OSError:
            return None
        return facts.st_ino, facts.st_mtime_ns

    return list(map(stamp, folders))


def _would_differ() -> bool:
    """A fork has no other thread, and does not run the user's start-up code again."""
    library = os.path.dirname(os.__file__)  # Debian keeps a sitecustomize of its own there
    hooks = (sys.modules.get(name) for name in ("sitecustomize", "usercustomize"))
    has_hook = any(hook and os.path.dirname(hook.__file__ or "") != library for hook in hooks)
    return has_hook or len(os.listdir("/proc/self/task")) > 1


class ForkExit:
    """A fork's last atexit function. Python's own teardown touches all memory, and so costs a fork more than
    a short step does. It is skipped where nobody could tell.
    """

    def __init__(self) -> None:
        self.code: int | None = None  # None: the teardown is needed in any case
        self.last_words: Callable[[int], None] | None = None  # for pc's own steps, which leave nothing open
        self._is_last = not atexit._ncallbacks()
        self._modules: set[str] = set()
        self._witness: list[None] = []
        atexit.register(self)

    def freeze(self) -> None:
        """Call after the imports. Without it, each fork's collections would copy all memory."""
        gc.freeze()
        self._modules = set(sys.modules)
        self._witness = []  # not frozen, unless the user's code freezes its objects too

    def __call__(self) -> None:
        with suppress(Exception):
            if self._is_last and self.code is not None and (self.last_words or not self._has_more_to_do()):
                for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
                    stream.flush()  # type: ignore[union-attr]
                if self.last_words:
                    with suppress(OSError):
                        self.last_words(self.code)
                os._exit(self.code)
        gc.unfreeze()  # a frozen object could keep the user's files from being flushed

    def _has_more_to_do(self) -> bool:
        """Native code may have buffers and exit functions, and an open file has a `__del__`."""
        young = gc.get_objects()
        new = [sys.modules[name] for name in sys.modules.keys() - self._modules]
        return (
            not all(str(getattr(module, "__file__", "")).endswith(".py") for module in new)
            or not any(each is self._witness for each in young)
            or any(hasattr(kind, "__del__") for kind in set(map(type, young)))
        )


def _main(owner: str, entry: str, *names: str) -> int:
    imports = list(filter(str.strip, names))
    if not int(owner):  # nobody's child, so that ending a process tree never reaches it
        if os.fork():
            os._exit(0)
        os.setsid()
    gc.disable()
    leave = ForkExit()
    main = import_module(entry).main
    for name in imports:
        with suppress(ImportError):  # the fork meets it again, and can explain it
            import_module(name)
    if _would_differ():
        return 1
    if not imports:  # the user's code comes next, and may have modules of these names
        del sys.modules["select"], sys.modules["signal"]
    server = ForkServer(int(owner), imports)
    leave.freeze()
    gc.enable()
    sys.orig_argv = server.take_request(channel := server.serve())
    if server.forks_tell_end:
        leave.last_words = lambda code: server.tell_end(channel, code)
    code: int = main(*sys.orig_argv[sys.orig_argv.index("-m") + 2 :])
    if _are_ours(imports):  # another package may have native code
        leave.code = code
    return code


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
