"""A Python process that has done its imports, and forks to stand in for `python -m MODULE`. Linux only.

Its standard output is a socket, on which its owner (see `forks`) sends one more socket, a channel, for each
fork that it wants. Only the fork reads its request from the channel, so no secret enters the server's memory,
which all later forks inherit. The fork answers with its process id, and the server adds its exit code.
"""

import _socket  # `socket` would bring modules that a fresh interpreter does not have
import gc
import marshal
import os
import select
import signal
import site
import sys
import time
from contextlib import suppress
from importlib import import_module, invalidate_caches

# /proc shows the command line and variables that a process was executed with. The server's have blank room
# at their ends, where a fork writes its own.
ROOM_VARIABLE = "PC_ROOM"
ROOM = " " * 5000
STARTED, ENDED = b"S", b"E"
ANSWER_SIZE = 5  # bytes: one of those letters, and a number
_NUMBER_SIZE = 4  # bytes
_MOST_DESCRIPTORS = 3  # of a request: the output, and two to keep


class ForkServer:
    def __init__(self, owner: int) -> None:
        """`owner` is the parent, to be woken at a fork's end, or 0."""
        self._owner = owner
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
        channel.close()
        output, *kept = descriptors
        _renumber({1: output, 2: os.dup(output), **dict(zip(keep, kept, strict=True))})
        return list(argv)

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


def _renumber(wanted: dict[int, int]) -> None:
    """Moves each descriptor to the number that is its key. One may be in the place of another."""
    spare = max(*wanted, *wanted.values()) + 1
    moves = list(enumerate(wanted.items(), spare))
    for old, new in [(old, via) for via, (_, old) in moves] + [(via, new) for via, (new, _) in moves]:
        os.dup2(old, new)
        os.close(old)


def _answer(kind: bytes, number: int) -> bytes:
    return kind + number.to_bytes(_NUMBER_SIZE, signed=True)


def _receive(source: _socket.socket) -> tuple[bytes, list[int]]:
    """The next bytes, and the descriptors that came with them. Neither, once the owner has gone."""
    with suppress(ConnectionError):
        data, extras, _, _ = source.recvmsg(65536, _socket.CMSG_SPACE(_MOST_DESCRIPTORS * _NUMBER_SIZE))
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


def _main(owner: str, entry: str, *names: str) -> int:
    imports = list(filter(str.strip, names))
    if not int(owner):  # nobody's child, so that ending a process tree never reaches it
        if os.fork():
            os._exit(0)
        os.setsid()
    gc.disable()
    main = import_module(entry).main
    for name in imports:
        with suppress(ImportError):  # the fork meets it again, and can explain it
            import_module(name)
    if _would_differ():
        return 1
    if int(owner) and not imports:  # the user's code comes next, and may have modules of these names
        del sys.modules["select"], sys.modules["signal"]
    server = ForkServer(int(owner))
    gc.freeze()  # or each fork's collections would copy all memory
    gc.enable()
    sys.orig_argv = server.take_request(server.serve())
    code: int = main(*sys.orig_argv[sys.orig_argv.index("-m") + 2 :])
    return code


if __name__ == "__main__":
    sys.exit(_main(*sys.argv[1:]))
