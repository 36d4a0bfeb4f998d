"""Packed files and zip archives. A file inside an archive has a name like inbox/night.zip/sales.csv."""

from __future__ import annotations

import bz2
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import PurePosixPath
from typing import IO, TYPE_CHECKING, Any

from pcli.core.connections import connection_of
from pcli.errors import StepError
from pcli.system.file_servers.fetching import find_file, identity_of, is_folder, open_file
from pcli.warehouse.specs import Load

if TYPE_CHECKING:
    from zipfile import ZipFile, ZipInfo

MOST_MEMBERS = 10_000
_MEGABYTE = 10**6
_ALWAYS_ALLOWED = 100 * _MEGABYTE
_MOST_GROWTH = 200  # times the packed size; tables reach 5 to 50
_OPENERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".bz2": lambda file: io.BufferedReader(_PackedStreams(file, bz2.BZ2Decompressor)),
    ".xz": lambda file: io.BufferedReader(_PackedStreams(file, lzma.LZMADecompressor)),
}
PACKED_ENDINGS = tuple(_OPENERS)
_NO_DATA = re.compile(
    r"(?i)(?:^|/)(?:__MACOSX/|[.][^./]|~\$|(?:read_?me|licen[cs]e|thumbs\.db|desktop\.ini)(?:\.txt)?$)"
    r"|\.(?:pdf|md|rtf|docx?|html?|png|jpe?g|gif|md5|sha\d+|sig|asc)$"
)


def unpacked_name(name: str) -> str:
    return next((name[: -len(ending)] for ending in _OPENERS if name.lower().endswith(ending)), name)


def is_archive(name: str) -> bool:
    return name.lower().endswith(".zip")


def delivered_name(name: str) -> str:
    """The archive that the file is in, or else the file itself."""
    archives = (name[: found.end() - 1] for found in re.finditer(r"(?i)\.zip/", name))
    return next((each for each in archives if not is_folder(each)), name)


def members_of(archive: str, spec: Load) -> tuple[list[str], list[str]]:
    """The names of its data files, and of the others. Raises StepError if it cannot be loaded."""
    with _read_errors(archive):
        members = _opened_archive(archive)[1]
    if "[Content_Types].xml" in members:
        raise StepError(f"{archive} is an Office file.", hint="Give a workbook a name that ends in .xlsx.")
    if not (data := [name for name in members if not _NO_DATA.search(name)]):
        raise StepError(f"{archive} holds no data file.")
    if any(members[name].flag_bits & 1 for name in data):
        raise StepError(f"{archive} has a password.", hint="Unpack it in a step before the load.")
    if inner := next(filter(is_archive, data), None):
        raise StepError(f"{archive} holds another archive, {inner}.", hint="Unpack it before the load.")
    # zipfile reads no more of a member than its stated size.
    check_size(archive, sum(members[name].file_size for name in data), spec)
    others = members.keys() - set(data)
    return [f"{archive}/{name}" for name in data], [f"{archive}/{name}" for name in sorted(others)]


def check_size(name: str, size: int, spec: Load) -> None:
    """Raises StepError if the delivered file may not unpack to so many bytes."""
    if size <= (spec.max_unpacked_mb * _MEGABYTE if spec.max_unpacked_mb else _ALWAYS_ALLOWED):
        return
    delivered = delivered_name(name)
    packed = file.size if (file := find_file(delivered)) else 0
    if spec.max_unpacked_mb and (is_archive(delivered) or unpacked_name(name) != name):
        limit = f"the {spec.max_unpacked_mb:,} MB of `max_unpacked_mb`"
    elif size > _MOST_GROWTH * packed:
        limit = f"{_ALWAYS_ALLOWED // _MEGABYTE} MB and {_MOST_GROWTH} times its own size"
    else:
        return
    hint = "If that is right, set `max_unpacked_mb` to the megabytes that it may have."
    raise StepError(f"{delivered} unpacks to more than {limit}.", hint=hint)


@contextmanager
def unpacked(name: str) -> Iterator[IO[bytes]]:
    with _read_errors(name), _stored(name) as file:
        if opener := _OPENERS.get(name[len(unpacked_name(name)) :].lower()):
            with opener(file) as inner:
                yield inner
        else:
            yield file


class _PackedStreams(io.RawIOBase):
    """Unpacks all the streams of a file, of which parallel packers write many.

    `bz2.open` and `lzma.open` end without an error at a later stream that is damaged or follows padding.
    """

    def __init__(self, file: IO[bytes], new_unpacker: Callable[[], Any]) -> None:
        self._file, self._new_unpacker = file, new_unpacker
        self._unpacker, self._position = new_unpacker(), 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._position

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        if whence != io.SEEK_SET:
            raise io.UnsupportedOperation("a place in a packed file counts from its start")
        if offset < self._position:
            self._file.seek(0)
            self._unpacker, self._position = self._new_unpacker(), 0
        while self._position < offset and self.read(min(offset - self._position, _MEGABYTE)):
            pass
        return self._position

    def readinto(self, buffer: Any) -> int:
        data = b""
        while not data:
            packed = b""
            if self._unpacker.eof:
                if not (packed := self._after_padding()):
                    return 0
                self._unpacker = self._new_unpacker()
            elif self._unpacker.needs_input and not (packed := self._file.read(io.DEFAULT_BUFFER_SIZE)):
                raise EOFError("it is cut off")
            data = self._unpacker.decompress(packed, len(buffer))
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)

    def _after_padding(self) -> bytes:
        """The first bytes of the next stream, or none at the end of the file."""
        start: bytes = self._unpacker.unused_data.lstrip(b"\0")
        while not start and (block := self._file.read(io.DEFAULT_BUFFER_SIZE)):
            start = block.lstrip(b"\0")
        return start


def _stored(name: str) -> IO[bytes]:
    if (archive := delivered_name(name)) == name:
        return open_file(name)
    opened, members = _opened_archive(archive)
    return opened.open(members[name[len(archive) + 1 :]])


@contextmanager
def _read_errors(name: str) -> Iterator[None]:
    from zipfile import BadZipFile

    damage = EOFError, zlib.error, lzma.LZMAError, BadZipFile, UnicodeError
    try:
        yield
    except (OSError, LookupError, NotImplementedError, *damage) as error:
        raise StepError(f"{name} cannot be read: {error}.") from error


def _opened_archive(name: str) -> tuple[ZipFile, dict[str, ZipInfo]]:
    return _last_archive(name, identity_of(name))


@lru_cache(maxsize=1)
def _last_archive(name: str, version: Hashable) -> tuple[ZipFile, dict[str, ZipInfo]]:
    """It stays open, or its list of files would be read again for each of them."""
    from zipfile import ZipFile

    archive = ZipFile(open_file(name) if connection_of(name) else name)
    files = [each for each in archive.infolist() if not each.filename.endswith(("/", "\\"))]
    if len(files) > MOST_MEMBERS:
        raise StepError(f"{name} holds more than {MOST_MEMBERS:,} files.")
    members = {str(PurePosixPath(each.filename.replace("\\", "/").lstrip("/"))): each for each in files}
    if len(members) < len(files):
        raise StepError(f"{name} holds two files of one name.", hint="Pack it anew.")
    return archive, members
