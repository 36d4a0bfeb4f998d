"""Finding the files that a pattern names, here or on a server, and writing a file whole or not at all."""

import errno
import fnmatch
import os
import re
import stat
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, BinaryIO, NamedTuple

from pcli.core.connections import Connection, split_file
from pcli.errors import StepError

_WILDCARD = re.compile(r"[*?[]")
# Hidden files, the locks and backups of editors, unfinished copies, and the files of the system itself.
_NOT_A_DELIVERY = re.compile(
    r"\..*|~\$.*|.*~|#.*#|.*\.(tmp|temp|part|partial|filepart|crdownload|download|swp)"
    r"|thumbs\.db|desktop\.ini|__macosx|lost\+found|\$recycle\.bin|system volume information",
    re.IGNORECASE | re.DOTALL,
)
_NOT_THERE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class UnreadableFolderError(StepError):
    """Nobody can tell whether a file is there."""

    def __init__(self, folder: str, error: OSError) -> None:
        super().__init__(
            f"the folder {folder or '.'} cannot be read: {error.strerror or error}.",
            hint="Check its permissions, and that its disk or share is mounted.",
            sendable=True,
        )


def changed_while_read(name: str) -> StepError:
    return StepError(
        f"{name} changed while it was read, so no row landed.",
        hint="Try again when it is complete. If its writer pauses, raise `settle`.",
        sendable=True,
    )


class File(NamedTuple):
    path: str  # absolute, or CONNECTION://PATH
    name: str  # as the pattern gave it, so that a project can move without its files seeming new
    size: int
    modified: int  # nanoseconds
    changed: int  # nanoseconds; the ctime, which a copy that keeps the old mtime cannot forge
    version: str = ""  # where a server gives one: it changes with the content

    @property
    def signature(self) -> str:
        """Differs when the content is new."""
        return f"{self.size}:{self.modified}{self.version and ':'}{self.version}"

    @property
    def touched(self) -> float:
        return self.changed / 1e9


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place if the block ends well. The umask applies to `mode`."""
    fresh = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}")
    try:
        with open(os.open(fresh, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
            yield file
        fresh.replace(path)
    finally:
        fresh.unlink(missing_ok=True)


class Facts(NamedTuple):
    """As in `File`."""

    size: int = 0
    modified: int = 0
    changed: int = 0
    version: str = ""
    is_file: bool = True
    is_folder: bool = False


class Entry(NamedTuple):
    name: str
    may_be_folder: bool
    facts: Facts | None = None  # if the listing has told them


class FileTree(ABC):
    """What the matcher needs. Each method follows links, and raises StepError if it cannot look."""

    @abstractmethod
    def entries(self, folder: str) -> list[Entry]:
        """Empty if there is no such folder."""

    @abstractmethod
    def facts(self, path: str) -> Facts | None: ...

    @abstractmethod
    def real_folder(self, folder: str) -> str | None:
        """The same for all the ways that lead to it. None if it is no folder."""

    @abstractmethod
    def names(self, path: str) -> tuple[str, str]:
        """A file's `path` and `name`."""

    def find(self, path: str, facts: Facts | None = None) -> File | None:
        facts = facts or self.facts(path)
        if not (facts and facts.is_file):
            return None
        whole, name = self.names(path)
        return File(whole, name, facts.size, facts.modified, facts.changed, facts.version)


class LocalFiles(FileTree):
    def __init__(self, top: Path) -> None:
        self._top = str(top)

    def entries(self, folder: str) -> list[Entry]:
        try:
            with os.scandir(os.path.join(self._top, folder)) as found:
                return [Entry(each.name, each.is_symlink() or each.is_dir()) for each in found]
        except OSError as error:
            if error.errno in _NOT_THERE:
                return []
            raise UnreadableFolderError(os.path.normpath(folder), error) from error

    def facts(self, path: str) -> Facts | None:
        try:
            found = os.stat(os.path.join(self._top, path))
        except OSError as error:
            if error.errno in _NOT_THERE:
                return None
            raise UnreadableFolderError(os.path.normpath(os.path.dirname(path)), error) from error
        kinds = stat.S_ISREG(found.st_mode), stat.S_ISDIR(found.st_mode)
        return Facts(found.st_size, found.st_mtime_ns, found.st_ctime_ns, "", *kinds)

    def real_folder(self, folder: str) -> str | None:
        facts = self.facts(folder)
        return os.path.realpath(os.path.join(self._top, folder)) if facts and facts.is_folder else None

    def names(self, path: str) -> tuple[str, str]:
        return os.path.normpath(os.path.join(self._top, path)), os.path.normpath(path)


class FileServer(FileTree):
    """The files of a connection. Paths begin in its folder."""

    tick = 0.0  # seconds within which a file can change and keep all of its facts

    def __init__(self, connection: Connection) -> None:
        self.connection, self.prefix = connection, f"{connection.name}://"

    @abstractmethod
    def download(self, file: File, copy: IO[bytes]) -> None:
        """Raises StepError unless the file has been as it was listed throughout."""

    @abstractmethod
    def upload(self, source: Path, path: str) -> None:
        """The file appears whole or not at all. Missing folders are made."""

    def close(self) -> None:
        return

    def names(self, path: str) -> tuple[str, str]:
        return self.prefix + path, self.prefix + path

    def error(self, message: str, hint: str = "") -> StepError:
        return StepError(message, hint=hint, sendable=True)

    def unreachable(self, cause: str) -> StepError:
        return self.error(f"{self.connection.name} cannot be reached: {cause}.")

    @contextmanager
    def failing(self, what: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self.error(f"{what}: {error.strerror or error}.") from error


def matching_files(root: Path, pattern: str) -> list[File]:
    """On this machine."""
    if connection := split_file(pattern)[0]:
        raise StepError(f"the files of {connection} are not on this machine.")
    return matching(LocalFiles(Path(os.path.realpath(root))), os.path.expanduser(pattern))


def matching(tree: FileTree, pattern: str) -> list[File]:
    """The files that match in any letter case, oldest first. Raises StepError if it cannot look.

    Hidden and temporary files match only a pattern that asks for them, such as `.*` or `*.tmp`.
    """
    with suppress(UnreadableFolderError):
        if pattern and (file := tree.find(pattern)):  # its name may have brackets
            return [file]
    parts = [part for part in pattern.split("/") if part]
    paths = dict(_expand(tree, "/" if pattern.startswith("/") else "", None, parts)) if parts else {}
    found = {file for path, facts in paths.items() if (file := tree.find(path, facts))}
    return sorted(found, key=lambda file: (file.changed, file.name))


def _expand(
    tree: FileTree, path: str, facts: Facts | None, parts: Sequence[str]
) -> Iterator[tuple[str, Facts | None]]:
    """What matches the rest of a pattern in and below a folder, with the facts that are known."""
    if not parts:
        yield path, facts
    elif facts and not facts.is_folder:
        return
    elif parts[0] == "**":
        for each in _folders(tree, path, frozenset()):
            yield from _expand(tree, each, None, parts[1:] or ["*"])
    else:
        for entry in _entries_like(tree, path, parts[0]):
            yield from _expand(tree, os.path.join(path, entry.name), entry.facts, parts[1:])


def _entries_like(tree: FileTree, folder: str, part: str) -> list[Entry]:
    """A name with no wildcard means that very name if it is there, and else its other spellings."""
    is_plain = not _WILDCARD.search(part)
    if is_plain and (facts := tree.facts(os.path.join(folder, part))):
        return [Entry(part, facts.is_folder, facts)]
    try:
        entries = tree.entries(folder)
    except UnreadableFolderError:
        if is_plain:  # the folder may be entered though not listed, and has said that the name is not there
            return []
        raise
    matches = re.compile(fnmatch.translate(part), re.IGNORECASE).match
    entries = [entry for entry in entries if matches(entry.name)]
    if _NOT_A_DELIVERY.fullmatch(part):
        return [entry for entry in entries if entry.name.startswith(".") == part.startswith(".")]
    return [entry for entry in entries if not _NOT_A_DELIVERY.fullmatch(entry.name)]


def _folders(tree: FileTree, folder: str, above: frozenset[str]) -> Iterator[str]:
    """The folder and all below it. A link to a folder is followed, unless it leads back up."""
    if (real := tree.real_folder(folder)) is not None and real not in above:
        yield folder
        for entry in tree.entries(folder):
            if entry.may_be_folder and not _NOT_A_DELIVERY.fullmatch(entry.name):
                yield from _folders(tree, os.path.join(folder, entry.name), above | {real})
