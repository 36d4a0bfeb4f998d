"""A file that has just been read, against earlier ones: rows that are there already never land again."""

from __future__ import annotations

import json
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.formats.packing import delivered_name, members_of
from pcli.warehouse.ledger import backlog, deliveries
from pcli.warehouse.ledger.backlog import OriginSpan
from pcli.warehouse.ledger.deliveries import CURRENT, Delivery, lookup, of_feeds
from pcli.warehouse.ledger.error_stack import Trace, digest_of, rejected_by
from pcli.warehouse.ledger.feeds import Feed
from pcli.warehouse.ledger.running import RunningRequest
from pcli.warehouse.load import inbox
from pcli.warehouse.load.file_names import name_values
from pcli.warehouse.load.sketch import Sketch, are_comparable, method_of, outdated_fingerprint
from pcli.warehouse.progress import say
from pcli.warehouse.specs import ORIGIN, PLACE, REQUEST, Caller, Load
from pcli.warehouse.sqltext import number_list, quote

# How many earlier files are looked at, so that the cost stays the same however many there are.
_OF_SAME_DAY, _OF_SAME_HASH, _OF_SAME_LENGTH = 200, 50, 3
_FAIR_SAMPLE = 16  # rows


class Overlap(NamedTuple):
    share: float = 0  # of the earlier file's rows that the new one has
    is_within: bool = False  # the new one has no others
    known: Sequence[OriginSpan] | None = None  # the new one's rows that are repeats, if that can be told
    has_same_rejects: bool = False  # in those places
    is_unknown: bool = False  # nothing is left of the earlier file to compare with


def parts_of(db: Database, file: Delivery) -> list[Delivery]:
    """The current deliveries that hold its rows: more than itself, if it has grown."""
    if not file.grown_from:
        return [file]
    of_file = f"(number = {file.grown_from} OR grown_from = {file.grown_from}) AND number <= {file.number}"
    return [each for each in deliveries.find(db, of_file) if each.status == "live"]


class Earlier:
    """Finds the files that those of one request are compared with. It asks the database each thing once."""

    def __init__(self, db: Database, feed: Feed, spec: Load) -> None:
        self._db, self._feed, self._spec = db, feed, spec
        self._found: dict[tuple[str, str, str], deque[Delivery]] = {}

    def copies(self, new: Delivery) -> list[Delivery]:
        """Of any step, if their names give the same values."""
        alike = " UNION ALL ".join(
            "SELECT number FROM _pc_deliveries "
            f"WHERE target = :target AND status IN ('live', 'dismissed') AND {column} = :{column}"
            for column in ("digest", "fingerprint")
        )
        values = {"target": new.target, "digest": new.digest, "fingerprint": new.fingerprint}
        found = deliveries.find(self._db, f"number IN ({alike})", values, last=_OF_SAME_HASH)
        named = name_values(new.name, self._spec)
        return [each for each in found if name_values(each.name, self._spec) in (named, None)]

    def of_name(self, new: Delivery) -> list[Delivery]:
        """The last current one with rows, and the last that was taken back for good. The newer is first."""
        where = "target = :target AND status = :status AND name_key = :key AND rows_read > 0"
        keys = [{"target": new.target, "key": new.name_key, "status": each} for each in ("live", "dismissed")]
        found = (each for values in keys for each in deliveries.find(self._db, where, values, last=1))
        return sorted(found, key=_newest_first)

    def neighbours(self, new: Delivery) -> list[Delivery]:
        """The feed's previous file, those of the same day, and those whose length is all that is known."""
        length = "fingerprint"  # of a file with no sketch
        if method := method_of(new):
            length = f"CASE WHEN fingerprint NOT LIKE '% {method}' THEN CAST(rows_read AS TEXT) END"
        groups = [*self._groups(new), self._last(new, length, str(new.rows_read), _OF_SAME_LENGTH)]
        groups.append(self._last(new, "fingerprint", outdated_fingerprint(new), _OF_SAME_HASH))
        return sorted({each.number: each for group in groups for each in group}.values(), key=_newest_first)

    def add(self, new: Delivery) -> None:
        for group in self._groups(new) if new.rows_offered else ():
            group.append(new)

    def _groups(self, new: Delivery) -> Iterator[deque[Delivery]]:
        yield self._last(new, "scope", new.scope, 1)
        if new.day:
            yield self._last(new, "day", new.day, _OF_SAME_DAY)

    def _last(self, new: Delivery, column: str, value: str, count: int) -> deque[Delivery]:
        if (key := (new.scope, column, value)) not in self._found:
            # `|| ''` leaves the database only the column's index to go by.
            where = f"{CURRENT} AND {column} = :value AND scope || '' = :scope AND rows_offered > 0"
            values = {"target": new.target, "value": value, "scope": new.scope}
            found = deliveries.find(
                self._db, f"{where} AND {of_feeds([self._feed.number])}", values, last=count
            )
            self._found[key] = deque(found, count)
        return self._found[key]


@dataclass
class Comparison:
    db: Database
    caller: Caller
    earlier: Earlier
    spec: Load
    target: Table
    request: RunningRequest
    new: Delivery
    sketch: Sketch
    path: str  # of the new one

    def settle(self) -> None:
        """Takes the known rows out again where the step says so. Raises StepError where that is open."""
        new, is_reused = self.new, self.spec.changed == "add"
        if not new.rows_written:  # all are erased
            if is_reused:
                self._has_grown(may_repeat=True)
            return
        copies = self.earlier.copies(new)
        # A name that is used again may bring what it has brought before.
        is_own_copy = is_reused and any(each.name_key == new.name_key for each in copies)
        may_repeat = is_own_copy or self.spec.duplicates == "load"
        if (is_reused and self._has_grown(may_repeat)) or may_repeat:
            return
        if copies:
            whole = [OriginSpan(new.first_row, new.last_row)]
            self._pass_over(copies[0], Overlap(1, True, whole, has_same_rejects=True))
            return
        done: set[int] = set()
        for earlier in self.earlier.neighbours(new):
            first = earlier.grown_from or earlier.number
            if first in done or not new.rows_written or (is_reused and earlier.name_key == new.name_key):
                continue
            is_other_day = bool(new.day and earlier.day and new.day != earlier.day)
            overlap = self._overlap(earlier, is_other_day)
            if overlap.share == 1 or (overlap.is_within and not is_other_day):
                self._pass_over(earlier, overlap)
                done.add(first)
            elif overlap.share >= 0.5 and not is_other_day:
                raise _maybe_correction(new, earlier, self.spec)

    def _has_grown(self, may_repeat: bool) -> bool:
        """Whether the file still has all the rows that it had when it last had any."""
        new = self.new
        for earlier in self.earlier.of_name(new):
            if overlap := self._appended(earlier):
                break
            if earlier.status == "live":
                overlap = self._overlap(earlier, is_other_day=False)
                break
        else:
            return False
        if overlap.is_unknown and not may_repeat:
            raise StepError(
                f"{new.name} may have grown from {earlier}, whose rows are no longer in {self.target}, "
                "so it is open which of its rows are new.",
                hint="For one load, set `duplicates: load` if all its rows are new, "
                "or `changed: replace` if it has all that it ever had.",
            )
        if overlap.share == 1:
            self._drop(earlier, overlap)
            if overlap.has_same_rejects:  # an erasure since may have changed which of those rows land
                new.rows_offered = earlier.rows_offered + new.rows_written
            say(f"{new.name} has gained {plural(new.rows_written, 'row')} since request {earlier.request}")
        elif (overlap.share >= 0.5 or overlap.is_within) and not may_repeat:
            raise _maybe_correction(new, earlier, self.spec)
        return overlap.share == 1

    def _overlap(self, earlier: Delivery, is_other_day: bool) -> Overlap:
        """Of a file of another day, it only matters whether the new one has all its rows."""
        new = self.new
        guess = self.sketch.against(earlier) if are_comparable(earlier, new) else None
        is_current = earlier.fingerprint != outdated_fingerprint(earlier)
        if is_other_day and (
            new.rows_read < earlier.rows_read
            # With as many rows it would be a copy, which the fingerprint has ruled out.
            or (guess and is_current and (guess.found < guess.sampled or new.rows_read == earlier.rows_read))
        ):
            return Overlap()
        if guess and not (guess.may_be_half or guess.is_within):
            return Overlap()
        overlap = self._appended(earlier) or self._in_table(earlier)
        if (
            overlap.known is None
            and guess
            and (guess.is_exact or (guess.sampled >= _FAIR_SAMPLE and not is_other_day))
        ):
            return Overlap(guess.found / guess.sampled, guess.is_within and guess.is_exact)
        return overlap

    def _appended(self, earlier: Delivery) -> Overlap | None:
        """If the file begins with the very bytes of the earlier one, that needs none of its rows."""
        new = self.new
        if new.rows_read < earlier.rows_read or not inbox.begins_with(self.path, earlier, self.spec):
            return None
        if not inbox.ends_a_line(self.path, earlier.size):
            if new.name_key != earlier.name_key or earlier.status != "live":
                return None
            raise StepError(
                f"the last line of {new.name} has grown since request {earlier.request} loaded it.",
                hint=f"Run `pc requests delete {earlier.request}` to load it anew. "
                "If its writer pauses, raise `settle`.",
            )
        known = [OriginSpan(new.first_row, new.first_row + earlier.rows_read - 1)]
        return Overlap(1, new.rows_read == earlier.rows_read, known, has_same_rejects=True)

    def _in_table(self, earlier: Delivery) -> Overlap:
        """Pairs off equal rows, by the columns that both files have filled."""
        if not earlier.rows_offered:  # all are erased, so none is missing
            return Overlap(1, known=[])
        db, new, table, parts = self.db, self.new, self.target.sql, parts_of(self.db, earlier)
        shared = set.intersection(*(set(json.loads(each.fields)) for each in (new, *parts)))
        if not (columns := ", ".join(map(quote, self.target.spelled(sorted(shared))))):
            return Overlap(is_unknown=True)
        requests = number_list(each.request for each in parts)
        is_new = f"{PLACE} BETWEEN {new.first_row} AND {new.last_row}"
        is_old = (
            f"{REQUEST} IN {requests} AND {PLACE} BETWEEN {parts[0].first_row} AND {earlier.last_row} "
            f"AND {lookup(db, 'number', PLACE)} IN {number_list(each.number for each in parts)}"
        )
        # Rows that were mended in the error table need not be in the file.
        is_mended = (
            f"{PLACE} IN (SELECT place FROM _pc_rejects WHERE fate = 'mended' AND request IN {requests})"
        )
        counts = f"SELECT count(*), count(CASE WHEN {is_mended} THEN 1 END) FROM {table} WHERE {is_old}"
        ((present, mended),) = db.rows(counts)
        if present == mended:
            return Overlap(is_unknown=True)
        paired = (
            f"SELECT {PLACE} AS {ORIGIN}, {is_new} AS _pc_new, "
            f"row_number() OVER (PARTITION BY {columns}, {is_new} ORDER BY {PLACE}) AS _pc_copy, "
            f"count(CASE WHEN NOT {is_new} THEN 1 END) OVER (PARTITION BY {columns}) AS _pc_earlier "
            f"FROM {table} WHERE ({is_old}) OR ({REQUEST} = {new.request} AND {is_new})"
        )
        known = backlog.spans_of(
            db, f"SELECT {ORIGIN} FROM ({paired}) AS paired WHERE _pc_new AND _pc_copy <= _pc_earlier"
        )
        matched = sum(last - first + 1 for first, last in known)
        needed = max(
            min(present - mended, earlier.rows_offered),
            earlier.rows_offered * (new.rows_offered < earlier.rows_offered),
        )
        is_whole = present >= earlier.rows_offered
        return Overlap(min(1, matched / needed), matched == new.rows_offered, known if is_whole else None)

    def _pass_over(self, earlier: Delivery, overlap: Overlap) -> None:
        new = self.new
        likeness = {
            (True, True): "has the same content as",
            (True, False): "has all the rows of",
            (False, True): "has only rows of",
        }
        state = f"{new.name} {likeness[overlap.share == 1, overlap.is_within]} {earlier}"
        if earlier.request == new.request:
            state = state.removesuffix(str(earlier)) + earlier.name
        if self.spec.duplicates != "skip":
            raise _repeat(state, new.name, overlap, self.caller, self.spec)
        self._drop(earlier, overlap)
        if not new.rows_written and not any(map(self._is_own, self.request.traces())):
            new.status, new.grown_from = "skipped", None
            new.note_rows(0, 0)
        say(f"{state}, so {'it is' if overlap.is_within else 'those are'} passed over")

    def _drop(self, earlier: Delivery, overlap: Overlap) -> None:
        new, request = self.new, self.request
        if overlap.known is None:
            raise StepError(
                f"{new.name} may have grown from {earlier}, whose rows are no longer all in {self.target}, "
                "so it is open which of its rows are new.",
                hint="Set `snapshot: true` if each file holds everything, or deliver only the new rows.",
            )
        if overlap.has_same_rejects and request.rejected:
            ((first, last),) = overlap.known
            request.forget_rejected(lambda trace: first <= trace.place <= last)
        elif not overlap.has_same_rejects:
            self._forget_rejects_of(parts_of(self.db, earlier), has_grown=overlap.share == 1)
        count = backlog.delete_places(self.db, self.target, overlap.known)
        new.rows_written -= count
        new.grown_from = new.grown_from or earlier.grown_from or earlier.number
        request.written -= count

    def _is_own(self, trace: Trace) -> bool:
        return self.new.first_row <= trace.place <= self.new.last_row

    def _forget_rejects_of(self, parts: Sequence[Delivery], *, has_grown: bool) -> None:
        """A row that is rejected again is known. One that is not has been mended or removed in the file."""
        db, known = self.db, Counter[str]()
        for part in (each for each in parts if each.rows_read > each.rows_offered):
            traced = f"SELECT digest FROM _pc_rejects WHERE {rejects_of(part)} AND fate <> 'gone'"
            rows = rejected_by(db, str(self.target), part.request, None)
            rows += self.request.rejected_rows() if part.request == self.new.request else ()
            listed = Counter(digest_of(row.data) for row in rows if row.source == part.name)
            known += Counter(each for (each,) in db.rows(traced)) or listed

        def is_known(trace: Trace) -> bool:
            if found := self._is_own(trace) and known[digest_of(trace.row.data)] > 0:
                known[digest_of(trace.row.data)] -= 1
            return found

        if known:
            self.request.forget_rejected(is_known)
        if gone := ", ".join(f"'{digest}'" for digest in +known if has_grown):
            for part in parts:
                db.execute(
                    "UPDATE _pc_rejects SET fate = 'gone' "
                    f"WHERE {rejects_of(part)} AND fate = 'open' AND digest IN ({gone})"
                )


def rejects_of(part: Delivery) -> str:
    """SQL for its rows of `_pc_rejects`."""
    return f"place BETWEEN {part.first_row} AND {part.last_row} AND request = {part.request}"


def _newest_first(delivery: Delivery) -> int:
    return -delivery.number


def _maybe_correction(new: Delivery, earlier: Delivery, spec: Load) -> StepError:
    if new.name_key == earlier.name_key:
        correct = "set `changed: replace`"
    else:
        correct = (
            "give it the earlier name and set `changed: replace`, "
            "or take the day from the names with `from_name` and set `replaces: [day]`"
        )
    return StepError(
        f"{new.name} repeats many rows of {earlier}, so it is open whether it is a correction or new data.",
        hint=f"If it is a correction, {correct}. If all its rows are new, set `duplicates: load`.",
        sendable=True,
    )


def _repeat(state: str, name: str, overlap: Overlap, caller: Caller, spec: Load) -> StepError:
    if not overlap.is_within:
        return StepError(
            f"{state}, so those would count twice.",
            hint="Set `snapshot: true` if each file holds everything, `duplicates: skip` to load only the "
            "further rows, or `duplicates: load` if all its rows are new.",
            sendable=True,
        )
    if (archive := delivered_name(name)) == name:
        remedy = "move it away"
    elif len(members_of(archive, spec)[0]) == 1:
        remedy = f"move {archive} away"
    else:
        remedy = f"pack {archive} anew without it, or move {archive} away if nothing in it is new"
    return StepError(
        f"{state}, so its rows would count twice.",
        hint=f"To pass over this one, first {remedy}. Later runs would fail on it too. Then run "
        f"`pc repair {caller.run}`, or `pc skip {caller.run} {caller.typed_step}` if no other file is new "
        "for it. `duplicates: skip` or `duplicates: load` settles it for good.",
        sendable=True,
    )
