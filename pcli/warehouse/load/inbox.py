"""The files that a load finds: which match, when they have settled, and what they hold."""

from __future__ import annotations

import hashlib
import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from pcli.errors import StepError
from pcli.system.files import matching_files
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
from pcli.warehouse.ledger.deliveries import Delivery
from pcli.warehouse.progress import say
from pcli.warehouse.specs import Load

_LOOK_AGAIN = 0.25  # seconds
_CHUNK_BYTES = 2**18
_BLANK_BYTES = 100  # an empty file may still have a byte order mark and line ends


class Stamp(NamedTuple):
    """Changes whenever the content does."""

    size: int
    modified: int  # nanoseconds
    changed: int  # of the inode, which no copying program can set back

    def __str__(self) -> str:
        return f"{self.size} {self.modified} {self.changed}"


class Content(NamedTuple):
    """Unpacked, so that packing a file does not make it new."""

    digest: str
    size: int


def settled_files(pattern: str, settle: float) -> dict[str, Stamp]:
    """Waits until the matching files have been still that long. Gives them in the order of their names."""
    files, since, has_said = _matching(pattern), time.monotonic(), False
    while files:
        newest = max(files, key=lambda name: files[name].modified)
        # What we have seen ourselves counts too, since another machine's clock may have dated the file.
        still_for = max(time.time() - files[newest].modified / 1e9, time.monotonic() - since)
        if still_for >= settle:
            break
        if not has_said:
            has_said = True
            say(f"waiting until {newest} has stopped changing")
        time.sleep(min(settle - still_for, _LOOK_AGAIN))
        if (now := _matching(pattern)) != files:
            files, since = now, time.monotonic()
    return files


def with_archives_opened(files: dict[str, Stamp], spec: Load) -> dict[str, Stamp]:
    """Each archive gives way to its data files, which get its stamp."""
    return {
        inner: stamp
        for name, stamp in files.items()
        for inner in (sorted(members_of(name, spec)[0], key=natural_order) if is_archive(name) else [name])
    }


def stamp_of(name: str) -> str:
    """Empty if it is not there."""
    try:
        found = os.stat(delivered_name(name))
    except (FileNotFoundError, NotADirectoryError):
        return ""
    return str(Stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns))


def check_unchanged(name: str, stamp: str) -> None:
    if stamp_of(name) != stamp:
        raise StepError(
            f"{name} changed while it was read, so no row landed.",
            hint="Try again when it is complete. If its writer pauses, raise `settle`.",
            sendable=True,
        )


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
    return [each for each in (name, plain, *(plain + end for end in PACKED_ENDINGS)) if stamp_of(each)]


def _matching(pattern: str) -> dict[str, Stamp]:
    inside = os.path.join(os.getcwd(), "")
    files = {
        _checked(file.path.removeprefix(inside)): Stamp(file.size, file.modified, file.changed)
        for file in matching_files(Path.cwd(), pattern)
    }
    return {name: files[name] for name in sorted(files, key=natural_order)}


def _checked(name: str) -> str:
    if name != name.encode(errors="replace").decode():
        raise StepError(f"the file name {name!r} is not UTF-8.", hint="Rename the file.")
    return name


def natural_order(name: str) -> list[str | int]:
    """So that part_9 comes before part_10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]
