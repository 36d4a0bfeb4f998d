"""A file that has grown: of the rows just loaded, only those it has gained stay."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from pcli.errors import StepError
from pcli.model.values import plural
from pcli.warehouse.databases.target import Database, Table
from pcli.warehouse.files import inbox
from pcli.warehouse.lineage import changes
from pcli.warehouse.lineage.changes import OriginSpan
from pcli.warehouse.progress import say
from pcli.warehouse.readers.packing import unpacked
from pcli.warehouse.requests import deliveries
from pcli.warehouse.requests.deliveries import Delivery, lookup
from pcli.warehouse.requests.error_stack import Trace, digest_of, has_traces, rejected_by
from pcli.warehouse.requests.running import RunningRequest
from pcli.warehouse.specs import ORIGIN, PLACE, REQUEST, Load
from pcli.warehouse.sqltext import number_list, quote


class _Overlap(NamedTuple):
    """Between a file's rows and those that it gave before."""

    spans: list[OriginSpan]  # the new rows that equal earlier ones
    present: int  # earlier rows that the table still has
    needed: int  # of those, the ones that a grown file must have

    @property
    def matched(self) -> int:
        return sum(last - first + 1 for first, last in self.spans)


def keep_gained(
    db: Database,
    target: Table,
    spec: Load,
    new: Delivery,
    earlier: Sequence[Delivery],
    request: RunningRequest,
) -> None:
    """A file has grown if it still has all the rows that it had when it last had any."""
    last = next((each for each in reversed(earlier) if each.rows_offered), None)
    if not last:
        return
    first = last.grown_from or last.number
    parts = [each for each in earlier if first in (each.number, each.grown_from)]
    is_shorter = new.rows_offered < last.rows_offered
    if not is_shorter and _begins_with(new.name, last, spec):
        _drop_start(db, target, new, last, request)
    else:
        overlap = _overlap(db, target, target.spelled(spec.fields), new, parts)
        if is_shorter or overlap.matched < overlap.needed:
            if spec.duplicates != "load" and all(each.digest != new.digest for each in earlier):
                _refuse_edited(new, last, overlap)
            return
        _refuse_unless_present(target, new, parts, overlap.present)
        if not overlap.spans:
            return
        _forget_known_rejects(db, target, new, parts, request)
        _drop(db, target, new, overlap.spans, request)
    new.grown_from = first
    say(f"{new.name} has gained {plural(new.rows_written, 'row')} since request {last.request}")


def drop_known_start(
    db: Database, target: Table, new: Delivery, fingerprint: str, request: RunningRequest
) -> None:
    """For a file that begins with the rows of the live delivery that has this fingerprint."""
    where = "target = :target AND status = 'live' AND fingerprint = :fingerprint"
    for known in deliveries.find(db, where, {"target": target.id, "fingerprint": fingerprint})[-1:]:
        _drop_start(db, target, new, known, request)


def _drop_start(db: Database, target: Table, new: Delivery, known: Delivery, request: RunningRequest) -> None:
    end = _end_of_known(new, known, request)
    request.forget_rejected(lambda trace: new.first_row <= trace.place <= end)
    _drop(db, target, new, [OriginSpan(new.first_row, end)], request)


def _drop(
    db: Database, target: Table, new: Delivery, known: Sequence[OriginSpan], request: RunningRequest
) -> None:
    count = changes.delete_places(db, target, known)
    new.rows_written -= count
    request.written -= count
    request.read -= count


def _refuse_edited(new: Delivery, last: Delivery, overlap: _Overlap) -> None:
    if overlap.matched and 2 * overlap.matched >= overlap.needed:
        raise StepError(
            f"{new.name} repeats {overlap.matched:,} of the {plural(overlap.present, 'row')} that it had at "
            f"request {last.request}, so it is open whether it is a correction or new data.",
            hint="Set `changed: replace` if it is a correction, "
            "or `duplicates: load` if all its rows are new.",
        )


def _end_of_known(new: Delivery, last: Delivery, request: RunningRequest) -> int:
    """The place of the last row that a file had before lines were appended."""
    end = new.first_row + last.last_row - last.first_row
    # In format 1, rejected rows had no places.
    for trace in () if last.params else request.traces():
        end += new.first_row <= trace.place <= end
    return end


def _forget_known_rejects(
    db: Database, target: Table, new: Delivery, parts: Sequence[Delivery], request: RunningRequest
) -> None:
    """A row that is rejected again is known. One that is not has been mended or removed in the file."""
    requests = {part.request for part in parts}
    of_file = f"request IN {number_list(requests)} AND source = :name AND fate <> 'gone'"
    known = Counter(
        each for (each,) in db.rows(f"SELECT digest FROM _pc_rejects WHERE {of_file}", {"name": new.name})
    )
    for number in (each for each in requests if not has_traces(db, each)):
        rows = rejected_by(db, str(target), number, None)
        known.update(digest_of(row.data) for row in rows if row.source == new.name)

    def is_known(trace: Trace) -> bool:
        if found := trace.row.source == new.name and known[digest_of(trace.row.data)] > 0:
            known[digest_of(trace.row.data)] -= 1
        return found

    request.forget_rejected(is_known)
    if gone := ", ".join(f"'{digest}'" for digest in +known):
        db.execute(
            f"UPDATE _pc_rejects SET fate = 'gone' WHERE {of_file} AND fate = 'open' AND digest IN ({gone})",
            {"name": new.name},
        )


def _begins_with(name: str, last: Delivery, spec: Load) -> bool:
    """Whether lines have been appended. This needs none of the earlier rows."""
    if inbox.content_of(name, spec, last.size).digest != last.digest:
        return False
    with unpacked(name) as file:
        file.seek(max(last.size - 2, 0))
        end, rest = file.read(2).strip(b"\0"), file.read(2).strip(b"\0")  # UTF-16 has a zero in each line end
    if rest and not end.endswith((b"\n", b"\r")) and not rest.startswith((b"\n", b"\r")):
        raise StepError(
            f"the last line of {name} has grown since request {last.request} loaded it.",
            hint=f"Run `pc requests delete {last.request}` to load it anew. "
            "If its writer pauses, raise `settle`.",
        )
    return True


def _overlap(
    db: Database, target: Table, names: Sequence[str], new: Delivery, parts: Sequence[Delivery]
) -> _Overlap:
    requests = number_list(each.request for each in parts)
    old = f"{REQUEST} IN {requests}"
    old += f" AND {lookup(db, 'number', PLACE)} IN {number_list(each.number for each in parts)}"
    columns = ", ".join(map(quote, names))
    is_new = f"{REQUEST} = {new.request}"
    paired = (
        f"SELECT {PLACE} AS {ORIGIN}, {REQUEST}, "
        f"row_number() OVER (PARTITION BY {columns}, {is_new} ORDER BY {PLACE}) AS copy, "
        f"sum(CASE WHEN {is_new} THEN 0 ELSE 1 END) OVER (PARTITION BY {columns}) AS earlier "
        f"FROM {target.sql} WHERE ({old}) OR ({is_new} "
        f"AND {PLACE} BETWEEN {new.first_row} AND {new.last_row})"
    )
    known = changes.spans_of(
        db, f"SELECT {ORIGIN} FROM ({paired}) AS paired WHERE {is_new} AND copy <= earlier"
    )
    present = db.value(f"SELECT count(*) FROM {target.sql} WHERE {old}")
    # Rows that were mended in the error table need not be in the file.
    mended = f"{PLACE} IN (SELECT place FROM _pc_rejects WHERE fate = 'mended' AND request IN {requests})"
    needed = present - db.value(f"SELECT count(*) FROM {target.sql} WHERE {old} AND {mended}")
    return _Overlap(known, present, needed)


def _refuse_unless_present(target: Table, new: Delivery, parts: Sequence[Delivery], present: int) -> None:
    if present < sum(each.rows_written for each in parts) and (present or new.top_row == parts[-1].top_row):
        raise StepError(
            f"{new.name} may have grown, but rows that it gave before are no longer in {target}, "
            "so it is open which of its rows are new.",
            hint="Set `changed: replace`, or deliver only the new rows.",
        )
