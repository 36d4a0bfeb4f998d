"""What each file that a load finds is: known, new, a duplicate, a correction or a snapshot."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from functools import partial

from pcli.errors import StepError
from pcli.warehouse.databases.target import Database, Table
from pcli.warehouse.files import inbox
from pcli.warehouse.files.inbox import Content, Stamp
from pcli.warehouse.files.name_dates import days_of, unclear_date
from pcli.warehouse.progress import say
from pcli.warehouse.readers.formats import unpacked_name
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
    files = []
    contents: dict[str, Content] = {}  # of the files at hand; a file may be there both packed and not
    for name, stamp in found.items():
        earlier = by_name.get(plain_name := unpacked_name(name), [])
        stamped = (Content(each.digest, each.size) for each in earlier if each.stamp == str(stamp))
        content = next(stamped, None) or inbox.content_of(name)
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
        if same and not spec.reload and not is_fresh_snapshot:
            continue
        live = [each for each in earlier if each.status == "live"]
        if live and not (spec.reload or spec.changed or spec.snapshot):
            raise StepError(
                f"{name} was loaded into {target} as request {live[-1].request}, and has changed since.",
                hint="Set `changed: add` if it holds new data, or `changed: replace` if it is a correction.",
            )
        files.append(NewFile(name, stamp, content, live))
    if files:
        _put_in_order(files, [*found, *(each.name for each in known)], spec)
    if not (spec.reload or spec.snapshot or spec.duplicates == "load"):
        _find_duplicates(files, known, caller, spec)
    return files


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
        if spec.snapshot and any(each.delivery.status == "live" for each in kept):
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


def _find_duplicates(files: Sequence[NewFile], known: Sequence[Delivery], caller: Caller, spec: Load) -> None:
    replaced = {each.number for file in files for each in file.earlier if spec.changed == "replace"}
    holders: dict[str, dict[str, str]] = {}  # for each digest, the names that have it and how to call them
    for each in known:
        if each.status == "live" and each.number not in replaced:
            holders.setdefault(each.digest, {})[unpacked_name(each.name)] = str(each)
    for file in files:
        names = holders.setdefault(file.content.digest, {})
        if not names or unpacked_name(file.name) in names or not inbox.has_rows(file.name, spec):
            names.setdefault(unpacked_name(file.name), file.name)
            continue
        state = f"{file.name} has the same content as {next(iter(names.values()))}"
        if spec.duplicates != "skip":
            raise StepError(
                f"{state}, so its rows would count twice.",
                hint=f"To pass over this one, move it away and run `pc repair {caller.run}`, or "
                f"`pc skip {caller.run} {caller.step}` if no other file is new. "
                "`duplicates: skip` or `duplicates: load` settles it for good.",
            )
        file.is_skipped = True
        say(f"{state}, so it is passed over")
