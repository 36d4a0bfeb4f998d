"""What each file that a load finds is: known, new, a duplicate, a correction or a snapshot."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

from pcli.errors import StepError
from pcli.warehouse.databases.target import Database, Table
from pcli.warehouse.files import inbox
from pcli.warehouse.files.duplicates import Repeat, fingerprint_of, longest_repeat, top_row_of
from pcli.warehouse.files.inbox import Content, Stamp
from pcli.warehouse.files.name_dates import days_of, unclear_date
from pcli.warehouse.files.name_fields import name_values, required_values
from pcli.warehouse.progress import say
from pcli.warehouse.readers.packing import delivered_name, is_archive, members_of, unpacked_name
from pcli.warehouse.requests import deliveries
from pcli.warehouse.requests.deliveries import Arrival, Delivery, as_snapshot, may_replace
from pcli.warehouse.specs import Caller, Load


@dataclass
class NewFile:
    name: str  # relative to the project, if it is inside
    stamp: Stamp
    content: Content
    earlier: Sequence[Delivery]  # the live ones of its name
    day: date | None = None
    is_skipped: bool = False
    known_start: str = ""  # the fingerprint of another file, whose rows it begins with and is to pass over


def new_files(
    db: Database, caller: Caller, target: Table, spec: Load, found: dict[str, Stamp]
) -> list[NewFile]:
    """Those that the target does not know, in their order. Raises StepError where their meaning is open."""
    known = deliveries.find(
        db,
        "target = :target AND kind = 'file' AND status IN ('live', 'skipped', 'outdated')",
        {"target": target.id},
    )
    by_name: dict[str, list[Delivery]] = {}
    for delivery in known:
        by_name.setdefault(unpacked_name(delivery.name), []).append(delivery)
    newest = {each.params: each for each in known if each.status == "live"}
    found = inbox.with_archives_opened(found, spec)
    files, unchanged = [], []
    contents: dict[str, Content] = {}  # of the files at hand; a file may be there both packed and not
    for name, stamp in found.items():
        earlier = by_name.get(plain_name := unpacked_name(name), [])
        stamped = (Content(each.digest, each.size) for each in earlier if each.stamp == str(stamp))
        content = next(stamped, None) or inbox.content_of(name, spec)
        if plain_name in contents and contents[plain_name].digest == content.digest:
            continue
        if plain_name in contents and spec.changed == "replace":
            raise StepError(
                f"{plain_name} and {name} differ, and each would replace the other.", hint="Keep one."
            )
        contents[plain_name] = content
        latest = earlier[-1:] + [each for each in earlier if each.name == name][-1:]
        same = next((each for each in latest if each.digest == content.digest), None)
        is_fresh_snapshot = (
            spec.snapshot and same and same is newest.get(same.params) and _is_rewritten(same, stamp)
        )
        live = [each for each in earlier if each.status == "live"]
        if same and not spec.reload and not is_fresh_snapshot:
            if same.status != "skipped":
                unchanged.append(NewFile(name, stamp, content, live))
            continue
        if live and not (spec.reload or spec.changed or spec.snapshot):
            raise _changed_error(name, live[-1], target)
        files.append(NewFile(name, stamp, content, live))
    files = _with_whole_archives(files, unchanged, known, found, target, spec)
    for file in files:
        required_values(file.name, spec)
    if files:
        _put_in_order(files, [*found, *(each.name for each in known)], spec)
    if not (spec.reload or spec.snapshot or spec.duplicates == "load"):
        _find_duplicates(files, known, caller, spec)
    return files


def _changed_error(name: str, earlier: Delivery, target: Table) -> StepError:
    return StepError(
        f"{name} was loaded into {target} as request {earlier.request}, and has changed since.",
        hint="Set `changed: add` if it holds new data, or `changed: replace` if it is a correction.",
    )


def _with_whole_archives(
    files: list[NewFile],
    unchanged: Sequence[NewFile],
    known: Sequence[Delivery],
    found: dict[str, Stamp],
    target: Table,
    spec: Load,
) -> list[NewFile]:
    """As a snapshot or a correction, an archive loads whole, and replaces the files that it has lost too."""
    stamps = {archive: stamp for name, stamp in found.items() if is_archive(archive := delivered_name(name))}
    if not stamps:
        return files
    present, lost = set(map(unpacked_name, found)), defaultdict(list)
    for each in known:
        is_gone = each.status == "live" and unpacked_name(each.name) not in present
        if is_gone and (archive := delivered_name(each.name)) in stamps:
            lost[archive].append(each)
    renewed = stamps.keys() & {delivered_name(file.name) for file in files}
    for archive in sorted(renewed):
        if lost[archive] and not (spec.reload or spec.changed or spec.snapshot):
            raise _changed_error(archive, lost[archive][-1], target)
        for name in members_of(archive, spec)[1]:
            say(f"{name} is passed over, since it is no data file")
    if spec.snapshot or spec.changed == "replace":
        renewed |= {archive for archive in lost if lost[archive]}
        renewed |= _regaining(unchanged) & stamps.keys() if spec.snapshot else set()
        order = {name: at for at, name in enumerate(found)}
        files = files + [file for file in unchanged if delivered_name(file.name) in renewed]
        files.sort(key=lambda file: order[file.name])
        for file in files:
            file.earlier = [*lost.pop(delivered_name(file.name), ()), *file.earlier]
    return files


def _regaining(unchanged: Sequence[NewFile]) -> set[str]:
    """The archives that have changed since they loaded, and again hold a file of an older snapshot."""
    changed = (file for file in unchanged if file.earlier and file.earlier[-1].stamp != str(file.stamp))
    outdated = (file for file in unchanged if not file.earlier)
    return {delivered_name(file.name) for file in changed} & {delivered_name(file.name) for file in outdated}


def arrivals(
    db: Database, caller: Caller, target: Table, spec: Load, files: Sequence[NewFile], request: int
) -> list[Arrival]:
    """The files' deliveries, with what each replaces. An empty file that would replace rows has none."""
    found = []
    for index, file in enumerate(files):
        delivery = deliveries.new(
            caller, target, request, "file", file.name, index=index, params=caller.params
        )
        delivery.digest, delivery.size = file.content
        delivery.stamp, delivery.day = str(file.stamp), str(file.day or "")
        arrival = Arrival(delivery)
        if file.is_skipped:
            delivery.status = "skipped"
        elif spec.snapshot:
            arrival = as_snapshot(db, delivery)
        elif spec.changed == "replace" and file.earlier:
            arrival = Arrival.correcting(delivery, file.earlier)
        found.append(arrival)
    kept: list[Arrival] = []
    for arrival in reversed(found):
        name = arrival.delivery.name
        newest = (
            next((each for each in kept if each.delivery.status == "live"), None) if spec.snapshot else None
        )
        if newest and _are_parts(arrival.delivery, newest.delivery):
            arrival = Arrival(arrival.delivery)
        elif newest:
            arrival = Arrival(arrival.delivery)
            arrival.delivery.status, arrival.delivery.replaced_by = "outdated", request
            say(f"{name} is passed over, since a newer snapshot has come with it")
        elif not may_replace(arrival, spec, partial(inbox.has_rows, name, spec)):
            continue
        elif spec.snapshot and arrival is not found[0] and not inbox.has_rows(name, spec):
            say(f"{name} is empty, so an older snapshot loads in its place")
            continue
        kept.append(arrival)
    return kept[::-1]


def _are_parts(one: Delivery, other: Delivery) -> bool:
    """Whether both belong to one snapshot, being in one archive and for one day."""
    return (delivered_name(one.name), one.day) == (delivered_name(other.name), other.day)


def _is_rewritten(delivery: Delivery, stamp: Stamp) -> bool:
    return not delivery.day and delivery.stamp.split()[1] != str(stamp.modified)


def _put_in_order(files: list[NewFile], names: list[str], spec: Load) -> None:
    """Those with a day by their day, and then the others."""
    days = days_of(names, spec)
    for file in files:
        file.day = days.get(file.name)
        if file.name in days and not file.day:
            raise unclear_date(file.name)
    files.sort(key=lambda file: file.day or date.max)


@dataclass
class _Original:
    """A file whose rows are live, or are about to load."""

    name: str
    title: str
    digest: str
    top_row: str
    fingerprint: str | None  # None until it is needed


def _find_duplicates(files: Sequence[NewFile], known: Sequence[Delivery], caller: Caller, spec: Load) -> None:
    replaced = {each.number for file in files for each in file.earlier if spec.changed == "replace"}
    alike: dict[str, list[_Original]] = defaultdict(list)  # by digest, and by top row

    def note(original: _Original) -> None:
        for likeness in filter(None, (original.digest, original.top_row)):
            alike[likeness].append(original)

    for each in known:
        if each.status == "live" and each.number not in replaced:
            note(_Original(each.name, str(each), each.digest, each.top_row, each.fingerprint))
    for file in files if alike or len(files) > 1 else ():
        top_row = top_row_of(file.name, spec)
        if found := _repeated(file, alike[file.content.digest], alike[top_row], spec):
            _pass_over_or_refuse(file, *found, caller, spec)
        if not file.is_skipped:
            note(_Original(file.name, file.name, file.content.digest, top_row, None))


def _repeated(
    file: NewFile, same_bytes: Sequence[_Original], same_top: Sequence[_Original], spec: Load
) -> tuple[_Original, Repeat] | None:
    """The file of another name whose rows this one has again. For its own name, `changed` decides."""
    own_name = unpacked_name(file.name)
    from_name = name_values(file.name, spec)
    if same_bytes := [each for each in same_bytes if name_values(each.name, spec) in (from_name, None)]:
        is_own = any(unpacked_name(each.name) == own_name for each in same_bytes)
        return None if is_own or not inbox.has_rows(file.name, spec) else (same_bytes[0], Repeat("", True))
    for each in same_top:
        each.fingerprint = each.fingerprint or fingerprint_of(each.name, spec)
    by_rows = {each.fingerprint or "": each for each in same_top}
    if not by_rows or not (repeat := longest_repeat(file.name, spec, by_rows)):
        return None
    original = by_rows[repeat.fingerprint]
    may_have_grown = file.earlier and spec.changed == "add" and not repeat.is_whole
    return None if may_have_grown or unpacked_name(original.name) == own_name else (original, repeat)


def _pass_over_or_refuse(
    file: NewFile, original: _Original, repeat: Repeat, caller: Caller, spec: Load
) -> None:
    likeness = "has the same content as" if repeat.is_whole else "begins with all the rows of"
    state = f"{file.name} {likeness} {original.title}"
    if spec.duplicates == "skip":
        file.is_skipped, file.known_start = repeat.is_whole, repeat.fingerprint
        say(f"{state}, so {'it is' if repeat.is_whole else 'those are'} passed over")
    elif repeat.is_whole:
        skip = f"`pc skip {caller.run} {caller.typed_step}`"
        archive = delivered_name(file.name)
        if archive == file.name:
            remedy = "move it away"
        elif len(members_of(archive, spec)[0]) == 1:
            remedy = f"move {archive} away"
        else:
            remedy = f"pack {archive} anew without it, or move {archive} away if nothing in it is new"
        raise StepError(
            f"{state}, so its rows would count twice.",
            hint=f"To pass over this one, first {remedy}. Later runs would fail on it too. Then run "
            f"`pc repair {caller.run}`, or {skip} if no other file is new for it. "
            "`duplicates: skip` or `duplicates: load` settles it for good.",
        )
    else:
        raise StepError(
            f"{state}, so those would count twice.",
            hint="Set `snapshot: true` if each file holds everything, `duplicates: skip` to load only the "
            "further rows, or `duplicates: load` if all its rows are new.",
        )
