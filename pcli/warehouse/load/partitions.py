"""Partitions. Each delivery fills one of its feed, and a new one for a filled one replaces, adds or fails.

The partition is the file's name, or the query's day, or the values that `replaces` names, or the whole feed
for a snapshot. The params that the step uses keep partitions apart. It is stored as `Delivery.slot`.
"""

from __future__ import annotations

import json
import os
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import pairwise
from typing import NamedTuple

import msgspec

from pcli.core.text import spelling
from pcli.errors import StepError
from pcli.system.warnings import warn
from pcli.warehouse.db.base import Database
from pcli.warehouse.formats.packing import delivered_name
from pcli.warehouse.ledger import deliveries
from pcli.warehouse.ledger.definitions import values_used
from pcli.warehouse.ledger.deliveries import CURRENT, Delivery, key_for, of_feeds
from pcli.warehouse.ledger.feeds import Feed, RunValues, feeds_of
from pcli.warehouse.load.file_names import plain_values, time_of
from pcli.warehouse.progress import say
from pcli.warehouse.specs import Caller, Load
from pcli.warehouse.sqltext import number_list

_FAR_AHEAD = timedelta(days=180)  # next quarter's price list is no slip
_TAKEN_BACK = "series > 0 AND status IN ('deleted', 'dismissed')"
_LISTED = 500  # deliveries in one statement


class Arrival(NamedTuple):
    """A delivery that is about to load, unless it is outdated."""

    delivery: Delivery
    replaces: Sequence[Delivery] = ()


@dataclass
class Partitions:
    db: Database
    caller: Caller
    feed: Feed
    spec: Load
    has_rows: Callable[[Delivery], bool]

    def take(self, arrived: Sequence[Delivery]) -> list[Arrival]:
        """Raises StepError where the meaning of one is open. An empty one never replaces rows."""
        spec = self.spec
        if spec.delta_by or not arrived:
            return list(map(Arrival, arrived))
        self._used = self._used_params(arrived)
        if spec.file:
            self._give_keys(arrived)
            self._find_namesakes(arrived)
        by_partition = defaultdict(list)
        for each in arrived:
            name = (spec.changed == "replace" and each.archive) or each.name_key
            by_partition[each.slot if spec.snapshot or spec.replaces else name].append(each)
        found = [arrival for rivals in by_partition.values() for arrival in self._take(rivals)]
        return sorted(found, key=lambda each: each.delivery.number)

    def _take(self, rivals: list[Delivery]) -> Iterator[Arrival]:
        spec = self.spec
        if spec.snapshot or spec.replaces:
            yield from self._newest(rivals)
        elif spec.changed == "replace":
            yield from self._replacing(rivals, self._holders(rivals[0]))
        else:
            if not (spec.changed or spec.reload):
                _refuse_repeat(rivals[0], self._holders(rivals[0]))
            yield from map(Arrival, rivals)

    def _newest(self, rivals: list[Delivery]) -> Iterator[Arrival]:
        """Only the newest counts. The files of one archive and day are its parts."""
        holders, wholes = self._holders(rivals[0]), defaultdict(list)
        for each in rivals:
            each.is_snapshot = int(self.spec.snapshot)
            wholes[each.archive or each.name, each.day].append(each)
        *older, newest = sorted(wholes.values(), key=lambda parts: self._moment(parts[0]))
        while older and not any(map(self.has_rows, newest)):
            self._allow_empty(newest[0], older[-1][0])
            *older, newest = older
        new = newest[0]
        winner = next((each for each in reversed(holders) if self._is_later(each, new)), new)
        for one, other in pairwise([*(parts[0] for parts in older), new]):
            if self.spec.name_dates != "none" and (
                not self._is_later(other, one) or self._are_parts(one, other)
            ):
                raise _unordered(one, other, self.spec)
        for each in holders if self.spec.name_dates != "none" else ():
            if self._are_parts(each, new) or self._is_tie(each, new):
                raise _unordered(each, new, self.spec)
        losers = [each for each in rivals if winner is not new or each not in newest]
        if self.spec.snapshot or any(each.day != winner.day for each in (*losers, *holders)):
            _refuse_far_future(winner, is_new=winner is new)
        for each in losers:
            each.status, each.replaced_by = "outdated", winner.request
        if self.spec.snapshot:
            self._continue_series(rivals, holders, winner)
        yield from map(Arrival, losers)
        if losers := [each for each in losers if not each.is_past]:
            others = f" with {len(losers) - 1:,} before it" * (len(losers) > 1)
            warn(f"{losers[-1].title} is passed over{others}, since {winner} is newer", sendable=True)
        if winner is new:
            yield from self._replacing(newest, holders)

    def _continue_series(self, rivals: list[Delivery], holders: list[Delivery], winner: Delivery) -> None:
        """For a history: a snapshot corrects one of its own day and time, and follows any other."""
        new, own = rivals[0], of_feeds([self.feed.number]) + " AND slot = :slot" * bool(self.spec.replaces)
        before = [each for each in holders if each.series]
        if not before:  # it has been taken back, or is older than files that were loaded as no snapshots
            earlier = "series > 0" if holders else _TAKEN_BACK
            values = {"target": new.target, "slot": new.slot}
            found = deliveries.find(self.db, f"target = :target AND {earlier} AND {own}", values)
            before = [each for each in found if not self._differing(each, new, self._used)]
        takes_older = self.caller.feeds_history and not self.caller.is_trial  # one may correct the past
        for each in rivals:
            each.series = before[-1].series if before else new.number
            # Within one day, the order is that of arrival.
            has_place = each.day != winner.day or each.number < winner.number
            if takes_older and has_place and self._is_later(winner, each) and self.has_rows(each):
                each.is_past = 1
                say(f"{each.title} is older than {winner.title}, so it only goes into the history")
        for each in holders:
            each.is_past = int(not each.day or each.day != winner.day or self._is_later(winner, each))

    def _replacing(self, parts: list[Delivery], holders: list[Delivery]) -> Iterator[Arrival]:
        """A correction takes the place in the order of what it corrects."""
        with_rows = [each for each in holders if each.rows_written]
        leader = next(filter(self.has_rows, parts), None) if with_rows else parts[0]
        if not leader:
            self._allow_empty(parts[0], with_rows[-1])
            return
        for each in parts:
            corrected = [old for old in holders if old.name_key == each.name_key] or holders
            ranks = [old.rank or 0 for old in corrected if old.day == each.day and not self.spec.snapshot]
            each.rank = max(ranks, default=None)
            yield Arrival(each, holders if each is leader else ())

    def _allow_empty(self, empty: Delivery, earlier: Delivery) -> None:
        if not self.spec.optional:
            raise empty_error(empty, earlier)
        say(f"{empty.title} is empty, so it replaces nothing: {earlier.title} stays")

    def _holders(self, new: Delivery) -> list[Delivery]:
        """The current deliveries in its partition."""
        spec, own = self.spec, of_feeds([self.feed.number])
        if spec.snapshot:
            return self._snapshots(new, f"{own} AND slot = :slot" if spec.replaces else own)
        if new.kind == "query":
            found = self._current(new, f"{own} AND {'day = :day' if new.day else 'slot = :slot'}", self._used)
            if spec.changed and new.day:
                _refuse_unknown_params(found, self._used)
            return found
        named_by = self.caller.identity.named_by
        if new.archive and spec.changed == "replace":
            found = self._current(new, "archive = :archive", named_by)
        else:
            found = [
                each for each in self._namesakes[new.name_key] if not self._differing(each, new, named_by)
            ]
        found += self._current(new, f"{own} AND slot = :slot", self._used) if spec.replaces else []
        return sorted({each.number: each for each in found}.values(), key=lambda each: each.number)

    def _find_namesakes(self, arrived: Sequence[Delivery]) -> None:
        """Every step of the table knows a file by its name. With `changed: add`, a name is no partition."""
        self._namesakes: dict[str, list[Delivery]] = defaultdict(list)
        for keys in deliveries.key_lists(each.name_key for each in arrived if self.spec.changed != "add"):
            for each in deliveries.find(
                self.db, f"{CURRENT} AND name_key IN {keys}", {"target": self.feed.target}
            ):
                self._namesakes[each.name_key].append(each)

    def _snapshots(self, new: Delivery, where: str) -> list[Delivery]:
        """A value that the step does not use may mean another snapshot, or nothing."""
        caller, found = self.caller, self._current(new, where, self._used)
        if caller.identity.has_name:
            return found
        items = {*caller.item_params, *caller.identity.named_by}
        unused = (
            json.loads(new.params).keys() if new.kind == "file" or self.spec.call else items
        ) - self._used
        if same := [each for each in found if not self._differing(each, new, unused)]:
            if new.kind == "query":  # items that have shared a snapshot go on so
                params, shared = json.loads(new.params), unused - json.loads(same[-1].params).keys()
                new.params = json.dumps({name: params[name] for name in params.keys() - shared})
            return same
        family = feeds_of(self.db, caller.identity, self.feed.kind, self.feed.target)
        items_feeds = of_feeds(each.number for each in family if each.source == self.feed.source)
        for other in found or (self._current(new, items_feeds, self._used) if new.kind == "query" else ()):
            for name in self._differing(other, new, unused):
                name = spelling(name, caller.params) or name
                raise StepError(
                    f"{other} was loaded with another value of {name}, which this step does not use. "
                    "So it is open whether this snapshot replaces that one.",
                    hint=f"Give the step `name: ${{params.{name}}}` if each value has a snapshot of its own, "
                    "or a fixed `name` if there is only one.",
                )
        return []

    def _current(self, new: Delivery, where: str, apart_by: Collection[str]) -> list[Delivery]:
        values = {name: getattr(new, name) for name in ("target", "slot", "day", "archive")}
        found = deliveries.find(self.db, f"{CURRENT} AND {where}", values)
        return [each for each in found if not self._differing(each, new, apart_by)]

    def _differing(self, old: Delivery, new: Delivery, names: Collection[str]) -> list[str]:
        """Of these params. One that the old one lacks is new, and a default stays the default."""
        then, now = json.loads(old.params), json.loads(new.params)
        differing = {name for name in names if name in then and name in now and then[name] != now[name]}
        identity, defaulted = self.caller.identity, {name.lower() for name in self.caller.defaulted}
        if edited := differing & defaulted & {*identity.fixed_defaults} - {*identity.named_by}:
            kept = self.db.value(f"SELECT params FROM _pc_requests WHERE number = {old.request}")
            differing -= edited & {*msgspec.json.decode(kept, type=RunValues).defaulted}
        return sorted(differing)

    def _used_params(self, arrived: Sequence[Delivery]) -> set[str]:
        identity, values = self.caller.identity, self.caller.bound
        if not self.spec.file:  # with no `name` of its own, it gets its item as one
            implied = set() if identity.has_name else {*identity.named_by} - values_used(self.spec, values)
            return {*identity.used} - implied
        # A param that holds the file's whole name says no more than the name does.
        name = os.path.basename(delivered_name(arrived[0].name))
        return {
            each for each in identity.used if self.spec.snapshot or not str(values.get(each)).endswith(name)
        }

    def _give_keys(self, arrived: Sequence[Delivery]) -> None:
        """If the step's keys have changed, its current files get their partitions anew."""
        spec, today = self.spec, json.loads(arrived[0].params)
        keyed_by = key_for(repr((spec.from_name, sorted(spec.replaces), sorted(self._used), spec.snapshot)))
        own, values = f"kind = 'file' AND {of_feeds([self.feed.number])}", {"target": self.feed.target}
        last = deliveries.find(self.db, f"{CURRENT} AND {own}", values, last=1)
        stale = (
            deliveries.find(self.db, f"{CURRENT} AND {own}", values)
            if last and last[0].keyed_by != keyed_by
            else []
        )
        for each in (*stale, *arrived):
            named, params = plain_values(each.name, spec), today | json.loads(each.params)
            each.slot = key_for(*(named.get(name.lower(), "") for name in sorted(spec.replaces)))
            each.scope = key_for(*named.values(), *(params.get(name, "") for name in sorted(self._used)))
            each.keyed_by = keyed_by
        for start in range(0, len(stale), _LISTED):
            some = stale[start : start + _LISTED]
            slots = " ".join(f"WHEN {each.number} THEN '{each.slot}'" for each in some)
            scopes = " ".join(f"WHEN {each.number} THEN '{each.scope}'" for each in some)
            self.db.execute(
                f"UPDATE _pc_deliveries SET slot = CASE number {slots} END, "
                f"scope = CASE number {scopes} END, "
                f"keyed_by = '{keyed_by}' WHERE number IN {number_list(each.number for each in some)}"
            )

    def _moment(self, delivery: Delivery) -> tuple[bool, str, str]:
        return not delivery.day, delivery.day, time_of(delivery.name) if delivery.day else ""

    def _is_later(self, one: Delivery, other: Delivery) -> bool:
        """As far as their days and times tell."""
        if one.day == other.day and one.kind == "file":
            return bool(one.day) and time_of(one.name) > time_of(other.name) > ""
        return one.day > other.day > ""

    def _is_tie(self, old: Delivery, new: Delivery) -> bool:
        """A file of the same day under another name may be a further part, or a correction."""
        if self.spec.replaces or self.spec.changed or new.kind != "file" or not new.day:
            return False
        is_ordered = self._is_later(new, old) or self._is_later(old, new)
        return (
            not is_ordered
            and old.day == new.day
            and (old.archive or old.name_key) != (new.archive or new.name_key)
        )

    def _are_parts(self, old: Delivery, new: Delivery) -> bool:
        """Whether `from_name` tells two files of one day apart, by more than their time."""
        if new.kind != "file" or old.day != new.day or (old.archive and old.archive == new.archive):
            return False
        one, other = (" ".join(plain_values(each.name, self.spec).values()) for each in (old, new))
        if not one or one == other or not self.spec.snapshot or self.spec.replaces:
            return False
        if self._is_later(old, new) or self._is_later(new, old):
            return re.sub(r"\d", "", one) != re.sub(r"\d", "", other)
        run_date = f"SELECT run_date FROM _pc_requests WHERE number = {old.request}"
        return bool(new.day) or self.db.value(run_date) == self.caller.run_date


def changed_error(name: str, earlier: Delivery) -> StepError:
    return StepError(
        f"{name} was loaded into {earlier.target} as request {earlier.request}, and has changed since.",
        hint="Set `changed: add` if it holds new data, or `changed: replace` if it is a correction.",
        sendable=True,
    )


def empty_error(empty: Delivery, earlier: Delivery) -> StepError:
    if earlier.request == empty.request:
        return StepError(
            f"{empty.title} is empty, so it cannot take the place of {earlier.title}.",
            hint="Move it away, or set `optional: true`.",
            sendable=True,
        )
    return StepError(
        f"{empty.title} is empty, so it cannot replace {earlier}, whose rows stay.",
        hint="To go on with those rows, set `optional: true`. "
        f"To be rid of them, run `pc requests delete {earlier.request}`.",
        sendable=True,
    )


def _refuse_repeat(new: Delivery, holders: Sequence[Delivery]) -> None:
    if holders and new.kind == "file":
        raise changed_error(new.name, holders[-1])
    if with_rows := [each for each in holders if each.rows_written]:
        raise StepError(
            f"this query has run with the same values{f' for {new.day}' * bool(new.day)} as request "
            f"{with_rows[-1].request}, so its rows could come into {new.target} twice.",
            hint="Set `changed: replace` if the result takes the earlier one's place, `changed: add` if it "
            "is new data, or `snapshot: true` if only the newest result counts.",
        )


def _refuse_unknown_params(holders: Sequence[Delivery], used: set[str]) -> None:
    for each in holders:
        if unknown := sorted(used - json.loads(each.params).keys()):
            raise StepError(
                f"request {each.request} for {each.day} has no record of {unknown[0].upper()}, "
                "so it is open whether this result replaces it.",
                hint=f"Take it back with `pc requests delete {each.request}`, and load that day again "
                "for each value of the params.",
            )


def _unordered(one: Delivery, other: Delivery, spec: Load) -> StepError:
    parts = "" if spec.replaces else "If they are parts, tell them apart with `from_name` and `replaces`. "
    if one.request != other.request and not (spec.replaces or spec.changed):
        parts += "If the new one is a correction, set `changed: replace`. "
    return StepError(
        f"{one.name} and {other.name} would replace each other, and nothing says which is newer.",
        hint=f"{parts}If one is out of date, move it away. "
        "With `name_dates: none`, the last to arrive counts, and then the last by name.",
        sendable=True,
    )


def _refuse_far_future(newest: Delivery, *, is_new: bool) -> None:
    if newest.day > str(date.today() + _FAR_AHEAD):
        mend = "Rename it. If that number is no date, set `name_dates: none`."
        option = " --for-good" * (newest.kind == "file")
        back = f"Take it back with `pc requests delete {newest.request}{option}`."
        raise StepError(
            f"{newest.title if is_new else newest} is dated far in the future, "
            "so it would shut out all that come until then.",
            hint=back if not is_new else mend if newest.kind == "file" else "Check the run's date.",
        )
