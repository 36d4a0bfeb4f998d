"""The files that a load finds: which match, when they have settled, and what they hold."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import time
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from pcli.core.connections import connection_of
from pcli.errors import StepError
from pcli.system.file_servers.fetching import find_file, is_within_reach, list_files
from pcli.system.files import File, changed_while_read
from pcli.warehouse.formats.batch import Batch
from pcli.warehouse.formats.packing import (
    PACKED_ENDINGS,
    check_size,
    delivered_name,
    is_archive,
    members_of,
    unpacked,
    unpacked_name,
)
from pcli.warehouse.ledger.deliveries import Delivery, key_for
from pcli.warehouse.progress import say
from pcli.warehouse.specs import Load

_LOOK_AGAIN = 0.25  # seconds
_ASK_AGAIN = 2.0  # seconds, for a server
_CHUNK_BYTES = 2**18
_BLANK_BYTES = 100  # an empty file may still have a byte order mark and line ends


class Stamp(NamedTuple):
    """Changes whenever the content does."""

    size: int
    modified: int  # nanoseconds
    changed: int  # of the inode, which no copying program can set back; or what a server has in its place

    def __str__(self) -> str:
        return f"{self.size} {self.modified} {self.changed}"


class Content(NamedTuple):
    """Unpacked, so that packing a file does not make it new."""

    digest: str
    size: int


def settled_files(pattern: str, settle: float) -> dict[str, Stamp]:
    """Waits until the matching files have been still that long. Gives them in the order of their names."""
    ages, since, has_said = list_files(pattern), time.monotonic(), False
    pause = _ASK_AGAIN if connection_of(pattern) else _LOOK_AGAIN
    watched = 0.0  # counts too, since another machine's clock may have dated a file
    while ages:
        newest = min(ages, key=lambda file: (ages[file], -file.modified))
        if (still_for := max(ages[newest], watched)) >= settle:
            break
        if not has_said:
            has_said = True
            say(f"waiting until {_name_of(newest)} has stopped changing")
        time.sleep(min(settle - still_for, pause))
        before, watched, ages = ages, time.monotonic() - since, list_files(pattern)
        if ages.keys() != before.keys():
            since, watched = time.monotonic(), 0.0
    files = {_name_of(file): _stamp(file) for file in ages}
    return {name: files[name] for name in sorted(files, key=natural_order)}


def with_archives_opened(
    files: dict[str, Stamp], spec: Load, known_members: Callable[[str, Stamp], Iterable[str]]
) -> dict[str, Stamp]:
    """Each archive gives way to its data files, which get its stamp."""

    def members(archive: str) -> list[str]:
        return sorted(
            known_members(archive, files[archive]) or members_of(archive, spec)[0], key=natural_order
        )

    return {
        inner: stamp
        for name, stamp in files.items()
        for inner in (members(name) if is_archive(name) else [name])
    }


def stamp_of(name: str) -> str:
    """Empty if it is not there."""
    return str(_stamp(file)) if (file := find_file(delivered_name(name))) else ""


def check_unchanged(name: str, stamp: str) -> None:
    if stamp_of(name) != stamp:
        raise changed_while_read(name)


def content_of(name: str, spec: Load, most: int = sys.maxsize) -> Content:
    """Of the file, or of its first bytes."""
    digest, size = hashlib.sha256(), 0
    with unpacked(name) as file:
        while chunk := file.read(min(_CHUNK_BYTES, most - size)):
            digest.update(chunk)
            size += len(chunk)
            check_size(name, size, spec)
    return Content(digest.hexdigest(), size)


def begins_with(name: str, earlier: Delivery, spec: Load) -> bool:
    return content_of(name, spec, earlier.size).digest == earlier.digest


def ends_a_line(name: str, size: int) -> bool:
    """Whether the file's first bytes are whole lines."""
    with unpacked(name) as file:
        file.seek(max(size - 2, 0))
        end, rest = file.read(2).strip(b"\0"), file.read(2).strip(b"\0")  # UTF-16 has a zero in each line end
    return not rest or end.endswith((b"\n", b"\r")) or rest.startswith((b"\n", b"\r"))


def is_blank(name: str) -> bool:
    with unpacked(name) as file:
        return not file.read(_BLANK_BYTES).strip(b"\xef\xbb\xbf \t\r\n") and not file.read(1)


def has_rows(name: str, batches: Iterator[Batch]) -> bool:
    return not is_blank(name) and any(each.lines or each.malformed for each in batches)


def forms_of(name: str) -> list[str]:
    """The paths that are there of a file that may have been packed or unpacked since."""
    plain = unpacked_name(name)
    forms = (name, plain, *(plain + end for end in PACKED_ENDINGS)) if is_within_reach(name) else ()
    return [each for each in forms if stamp_of(each)]


def _stamp(file: File) -> Stamp:
    return Stamp(file.size, file.modified, int(key_for(file.version), 16) if file.version else file.changed)


def _name_of(file: File) -> str:
    name = file.path.removeprefix(os.path.join(os.getcwd(), ""))
    if name != name.encode(errors="replace").decode():
        raise StepError(f"the file name {name!r} is not UTF-8.", hint="Rename the file.")
    return name


def natural_order(name: str) -> list[str | int]:
    """So that part_9 comes before part_10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]
