"""Which of the files that a load finds are new, and in which order they load."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence

from msgspec.structs import replace

from pcli.core.connections import connection_of
from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.formats.packing import delivered_name, members_of, unpacked_name
from pcli.warehouse.ledger import deliveries
from pcli.warehouse.ledger.deliveries import CURRENT, KNOWN, Delivery, key_for
from pcli.warehouse.load import inbox
from pcli.warehouse.load.file_names import days_of, reads_two_ways, required_values, unclear_date
from pcli.warehouse.load.inbox import Stamp
from pcli.warehouse.load.partitions import changed_error
from pcli.warehouse.progress import say
from pcli.warehouse.specs import Caller, Load

_TELLING_NAMES = 50


def new_files(
    db: Database,
    caller: Caller,
    target: Table,
    spec: Load,
    found: dict[str, Stamp],
    path_of: Callable[[str], str],
) -> tuple[list[Delivery], dict[int, str]]:
    """Those that the target does not know. They belong to no request yet. `path_of` may fetch one.

    Also the new stamps of the known deliveries that had to be fetched to tell, by their numbers.
    """
    keys, blank = {name: _key_of(name) for name in found}, deliveries.new(caller, target, 0, "file", "")
    known = _last_of_names(db, target, keys.values())
    present: dict[str, Delivery] = {}  # by name
    by_key: dict[str, Delivery] = {}  # a file may be there both packed and not
    new: set[str] = set()
    dismissed: set[str] = set()
    restamped: dict[str, int] = {}
    for name, stamp in found.items():
        file = replace(blank, name=name, name_key=keys[name], stamp=str(stamp))
        file.archive = _key_of(archive) if (archive := delivered_name(name)) != name else ""
        earlier = known[file.name_key][-1:] + [each for each in known[file.name_key] if each.name == name]
        stamped = ((each.digest, each.size) for each in earlier if each.stamp == file.stamp)
        file.digest, file.size = next(stamped, None) or inbox.content_of(path_of(name), spec)
        twin = by_key.setdefault(file.name_key, file)
        if twin is not file and twin.digest == file.digest:
            continue
        same = next((each for each in earlier if each.digest == file.digest), None)
        if same and same.stamp != file.stamp and connection_of(name):
            restamped[name] = same.number
        if same and same.status == "dismissed":
            dismissed.add(name)
        elif not same or spec.reload or (spec.snapshot and _is_rewritten(same, stamp)):
            new.add(name)
        if twin is not file and spec.changed == "replace" and new & {twin.name, name}:
            raise StepError(
                f"{twin.name} and {name} differ, and each would replace the other.", hint="Keep one."
            )
        present[name] = file
    archives = defaultdict(list)
    for file in present.values():
        archives[file.archive].append(file)
    for members in (members for archive, members in archives.items() if archive):
        new |= _new_in_archive(db, spec, members, new) - dismissed
    files = [file for name, file in present.items() if name in new]
    for file in files:
        required_values(file.name, spec)
    stamps = {number: str(found[name]) for name, number in restamped.items() if name not in new}
    return _in_order(db, target, spec, files, found), stamps


def store_stamps(db: Database, stamps: Mapping[int, str]) -> None:
    """With the request's new deliveries, so that all files of an archive have its stamp, or none."""
    for number, stamp in stamps.items():
        db.execute(f"UPDATE _pc_deliveries SET stamp = :stamp WHERE number = {number}", {"stamp": stamp})


def known_members(db: Database, target: Table, archive: str, stamp: Stamp) -> set[str]:
    """The data files of a connection's archive, if it has been loaded as it is. That saves fetching it."""
    if not connection_of(archive):
        return set()
    values = {"target": target.id, "archive": _key_of(archive), "stamp": str(stamp)}
    found = deliveries.find(db, "target = :target AND archive = :archive AND stamp = :stamp", values)
    return {archive + each.name[len(archive) :] for each in found}


def _key_of(name: str) -> str:
    return key_for(unpacked_name(name).lower())


def _last_of_names(db: Database, target: Table, keys: Iterable[str]) -> dict[str, list[Delivery]]:
    """By `name_key`: the latest known delivery of each way to write such a name."""
    known = defaultdict(list)
    for listed in deliveries.key_lists(keys):
        latest = (
            "SELECT max(number) FROM _pc_deliveries "
            f"WHERE target = :target AND {KNOWN} AND name_key IN {listed} GROUP BY name_key, name"
        )
        for each in deliveries.find(db, f"number IN ({latest})", {"target": target.id}):
            known[each.name_key].append(each)
    return known


def _is_rewritten(known: Delivery, stamp: Stamp) -> bool:
    """A snapshot with no day in its name is delivered anew whenever it is written."""
    return known.status == "live" and not known.day and known.stamp.split()[1] != str(stamp.modified)


def _new_in_archive(db: Database, spec: Load, members: Sequence[Delivery], new: set[str]) -> set[str]:
    """As a snapshot or a correction, an archive loads whole, also if it has only lost a file."""
    first, names = members[0], {each.name for each in members}
    archive, keys = delivered_name(first.name), {each.name_key for each in members}
    of_archive, values = "archive = :archive", {"target": first.target, "archive": first.archive}
    if spec.snapshot or spec.changed == "replace":
        last = f"SELECT max(request) FROM _pc_deliveries WHERE target = :target AND {KNOWN} AND {of_archive}"
        before = deliveries.find(db, f"request = ({last}) AND {of_archive}", values)
        has_changed = before and before[0].stamp != first.stamp and keys != {each.name_key for each in before}
        new = names if names & new or has_changed else set()
    elif names & new and not (spec.changed or spec.reload or spec.replaces):
        for lost in deliveries.find(db, f"{CURRENT} AND {of_archive}", values):
            if lost.name_key not in keys:
                raise changed_error(archive, lost)
    for name in members_of(archive, spec)[1] if names & new else ():
        say(f"{name} is passed over, since it is no data file")
    return names & new


def _in_order(
    db: Database, target: Table, spec: Load, files: list[Delivery], found: Iterable[str]
) -> list[Delivery]:
    """Those with a day by their day, and then the others."""
    names = [file.name for file in files]
    if any(map(reads_two_ways, names)):
        telling = "target = :target AND kind = 'file' AND substr(day, 9) > '12'"
        known = deliveries.find(db, telling, {"target": target.id}, last=_TELLING_NAMES)
        names = [*found, *(each.name for each in known)]
    days = days_of(names, spec)
    for file in files:
        if file.name in days and not days[file.name]:
            raise unclear_date(file.name)
        file.day = str(days.get(file.name, ""))
    return sorted(files, key=lambda file: (not file.day, file.day))
