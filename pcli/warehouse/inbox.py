"""Which files a load has to read: those that match, have settled and are not in the target yet."""

from __future__ import annotations

import glob
import hashlib
import os
import re
import time
from collections.abc import Sequence
from io import BufferedIOBase
from pathlib import Path
from typing import NamedTuple, cast

from pcli.errors import StepError
from pcli.model.values import plural
from pcli.warehouse.database import Database, Table
from pcli.warehouse.progress import say
from pcli.warehouse.readers.file import unpacked, unpacked_name
from pcli.warehouse.requests import numbered, set_status
from pcli.warehouse.specs import PLACES_PER_REQUEST, REQUEST, ROW, Load
from pcli.warehouse.take_back import LossError, disown, take_back_transfers

_LOOK_AGAIN = 0.25  # seconds
_BLANK_BYTES = 100  # an empty file may still have a byte order mark and line ends


class Stamp(NamedTuple):
    """Changes whenever the content does."""

    size: int
    modified: int  # nanoseconds
    changed: int  # of the inode, which no copying program can set back

    def __str__(self) -> str:
        return f"{self.size} {self.modified} {self.changed}"


class File(NamedTuple):
    name: str  # relative to the project, if it is inside
    stamp: Stamp
    digest: str
    is_empty: bool
    replaces: Sequence[LoadedFile] = ()


class LoadedFile(NamedTuple):
    path: str
    request: int
    digest: str
    stamp: str
    rows_before: int
    rows_written: int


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


def new_files(db: Database, target: Table, spec: Load, found: dict[str, Stamp]) -> list[File]:
    loaded: dict[str, list[LoadedFile]] = {}
    query = f"SELECT {', '.join(LoadedFile._fields)} FROM _pc_files WHERE target = :target ORDER BY request"
    for row in db.rows(query, {"target": target.id}):
        loaded.setdefault(unpacked_name(row[0]), []).append(LoadedFile(*row))
    first_with = {each.digest: each for group in loaded.values() for each in group}
    files = []
    digests: dict[str, str] = {}  # of the files at hand; a file may be there both packed and not
    for name, stamp in found.items():
        earlier = loaded.get(plain_name := unpacked_name(name), [])
        digest = next((each.digest for each in earlier if each.stamp == str(stamp)), None) or _digest(name)
        if digests.get(plain_name) == digest:
            continue
        if plain_name in digests and spec.changed == "replace":
            raise StepError(
                f"{plain_name} and {name} differ, and each would replace the other.", hint="Keep one."
            )
        digests[plain_name] = digest
        if not spec.reload and any(each.digest == digest for each in earlier):
            continue
        if earlier and not spec.reload and not spec.changed:
            raise StepError(
                f"{name} was loaded into {target} as request {earlier[-1].request}, and has changed since.",
                hint="Set `changed: add` if it holds new data, or `changed: replace` if it is a correction.",
            )
        file = File(name, stamp, digest, _is_empty(name), earlier if spec.changed == "replace" else ())
        if file.is_empty and file.replaces and spec.optional:
            say(f"{name} is empty, so it replaces nothing: the rows of request {earlier[-1].request} stay")
            continue
        if not earlier and not file.is_empty and (twin := first_with.get(digest)):
            say(f"{name} loads by its new name, but request {twin.request} had its content as {twin.path}")
        files.append(file)
    return files


def check_unchanged(file: File) -> None:
    if _stamp(file.name) != file.stamp:
        raise StepError(
            f"{file.name} changed while it was read, so no row landed.",
            hint="Try again when it is complete. If its writer pauses, raise `settle`.",
        )


def record(
    db: Database, target: Table, file: File, request: int, rows_before: int, rows_written: int
) -> None:
    row = LoadedFile(file.name, request, file.digest, str(file.stamp), rows_before, rows_written)
    db.insert("_pc_files", {"target": target.id, **row._asdict()})


def take_back_file(db: Database, target: Table, old: LoadedFile, by_request: int) -> None:
    """The other files of its request stay, and the next delta moves them again."""
    cause = f"request {by_request} replaced {old.path}."
    rows = f"{REQUEST} = {old.request} AND {ROW} - {old.rows_before} BETWEEN 1 AND {old.rows_written}"
    deleted = db.execute(f"DELETE FROM {target.sql} WHERE {rows}")
    before = old.request * PLACES_PER_REQUEST + old.rows_before
    disown(db, target.id, f"- {before} BETWEEN 1 AND {old.rows_written}")
    of_request = f"FROM _pc_files WHERE target = :target AND request = {old.request}"
    db.execute(f"DELETE {of_request} AND path = :path", {"target": target.id, "path": old.path})
    has_others = db.rows(f"SELECT 1 {of_request} LIMIT 1", {"target": target.id})
    set_status(db, [old.request], numbered(db, [old.request])[0].status if has_others else "replaced", cause)
    try:
        effects = take_back_transfers(db, [old.request], cause)
    except LossError as error:
        hint = "Put the old file back or move the new one away, and mend the targets with an sql step."
        raise StepError(f"{old.path} cannot be replaced: {error.message}", hint=hint) from error
    if deleted:
        say(f"{target}: deleted {plural(deleted, 'row')} that request {old.request} had from {old.path}")
    for effect in effects:
        say(str(effect))
    later = f"(request, rows_before) > ({old.request}, {old.rows_before}) ORDER BY request DESC LIMIT 1"
    if path := db.value(
        f"SELECT path FROM _pc_files WHERE target = :target AND {later}", {"target": target.id}
    ):
        say(f"{old.path} is now the latest load: under a `key` with no `latest_by`, it wins over {path}")


def _matching(pattern: str) -> dict[str, Stamp]:
    pattern = os.path.expanduser(pattern)
    paths = [pattern] if os.path.isfile(pattern) else glob.glob(pattern, recursive=True)
    # Excel keeps a `~$` file beside each open workbook.
    names = {_name(path) for path in paths if os.path.isfile(path) and not Path(path).name.startswith("~$")}
    return {name: stamp for name in sorted(names, key=_natural_order) if (stamp := _stamp(name))}


def _name(path: str) -> str:
    full = Path(os.path.abspath(path))
    name = str(full.relative_to(Path.cwd()) if full.is_relative_to(Path.cwd()) else full)
    if name != name.encode(errors="replace").decode():
        raise StepError(f"the file name {name!r} is not UTF-8.", hint="Rename the file.")
    return name


def _natural_order(name: str) -> list[str | int]:
    """So that part_9 comes before part_10."""
    return [int(part) if place % 2 else part for place, part in enumerate(re.split(r"([0-9]+)", name))]


def _stamp(name: str) -> Stamp | None:
    try:
        found = os.stat(name)
    except FileNotFoundError:
        return None
    return Stamp(found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def _digest(name: str) -> str:
    """Of the content, so that packing a file does not make it new."""
    with unpacked(Path(name), name) as file:
        return hashlib.file_digest(cast(BufferedIOBase, file), "sha256").hexdigest()


def _is_empty(name: str) -> bool:
    with unpacked(Path(name), name) as file:
        return not file.read(_BLANK_BYTES).strip(b"\xef\xbb\xbf \t\r\n") and not file.read(1)
