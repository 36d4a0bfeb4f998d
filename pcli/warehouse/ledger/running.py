"""The life of one request: numbered first, then committed with its rows, or failed with its cause."""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count, filterfalse, islice
from typing import IO

import msgspec

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.system import warnings
from pcli.system.warnings import warn
from pcli.warehouse.db.base import Database, DatabaseError, Table
from pcli.warehouse.db.tables import index_requests
from pcli.warehouse.ledger import error_stack
from pcli.warehouse.ledger.erasures import Erasures, erasures_of
from pcli.warehouse.ledger.error_stack import Rejected, Trace
from pcli.warehouse.ledger.feeds import Feed, request_facts
from pcli.warehouse.ledger.holds import replacing_nothing
from pcli.warehouse.ledger.lines import LineRuns
from pcli.warehouse.ledger.requests import CRASH_CAUSE, LANDED, Request, find_requests, numbered
from pcli.warehouse.progress import say, ticking
from pcli.warehouse.specs import Caller

# A failing request reads on, so that one look shows all that is wrong; but not through a million bad rows.
REJECTS_PAST_LIMIT = 1000
_EARLIER = "before the repair: "


class RunningRequest:
    """A request under way."""

    def __init__(self, number: int, max_errors: int, spool: IO[bytes], erasures: Erasures) -> None:
        self.number, self.erasures = number, erasures
        self.read = self.written = self.rejected = self.erased = 0
        self.lines = LineRuns()
        self.activity = "starting"
        self.note = ""  # kept with the request, if it lands
        self.is_cut_short = False
        self.gaps: set[int] = set()  # the positions of a load's rejected and erased rows
        self.recipes: dict[str, bytes] = {}  # for a retry: how each source with rejected rows was read
        self.columns: dict[str, Sequence[str]] = {}  # all that each source has
        self.max_errors = max_errors
        # On disk and outside the transaction: there may be many, and they must outlive a rollback.
        self._spool = spool

    def reject(self, traces: Iterable[Trace]) -> None:
        for trace in traces:
            self._spool.write(msgspec.json.encode(trace) + b"\n")
            self.rejected += 1
            if self.rejected > self.max_errors + REJECTS_PAST_LIMIT:
                self.is_cut_short = True
                self.check_errors()

    def positions(self) -> Iterator[int]:
        """The `_row` of each row that a load writes. A rejected row keeps its own free, for a retry."""
        return filterfalse(self.gaps.__contains__, count(1))

    def forget_rejected(self, is_known: Callable[[Trace], bool]) -> None:
        """Leaves out rows that an earlier request has rejected already."""
        kept = list(filterfalse(is_known, self.traces()))
        self.read -= self.rejected - len(kept)
        self.rejected = 0
        self._spool.seek(0)
        self._spool.truncate()
        self.reject(kept)

    def traces(self) -> Iterator[Trace]:
        self._spool.seek(0)
        return map(msgspec.json.Decoder(Trace).decode, self._spool)

    def rejected_rows(self) -> Iterator[Rejected]:
        return (trace.row for trace in self.traces())

    @contextmanager
    def some_rows_passing(self, file: str) -> Iterator[None]:
        """Fails if every row that the block reads is rejected: then the file or the step is wrong."""
        passed, rejected = self.written + self.erased, self.rejected
        yield
        if self.written + self.erased == passed and self.rejected > rejected:
            self.check_errors()
            first = next(islice(self.rejected_rows(), rejected, None))
            raise StepError(
                f"every row of {file} is rejected, so no row landed.",
                hint=f"{first.place}: {first.reason}.",
                sendable=True,
            )

    @property
    def has_too_many_errors(self) -> bool:
        """So far. Those among the rows that a grown file had before are yet to be taken off."""
        return self.rejected > self.max_errors

    def check_errors(self) -> None:
        if self.has_too_many_errors:
            first = next(self.rejected_rows())
            rows = ("at least " if self.is_cut_short else "") + plural(self.rejected, "row")
            raise StepError(
                f"{rows} rejected, with `max_errors` at {self.max_errors:,}, so no row landed.",
                hint=f"{first.place}: {first.reason}.",
                sendable=True,
            )


def landed_before(db: Database, caller: Caller) -> dict[str, int] | None:
    """The outputs of what an earlier attempt committed, though its runner may not have lived to record it."""
    for request in find_requests(db, f"instance = :instance AND {LANDED}", {"instance": caller.instance}):
        say(f"an earlier attempt has committed this already, as {summary(request)}")
        _warn_again(db, request)
        return _outputs(db, caller, request)
    return None


def summary(request: Request) -> str:
    rejected = f", {request.rows_rejected:,} rejected" if request.rows_rejected else ""
    lost = f", {request.rows_superseded:,} superseded by a later row of the same key" * bool(
        request.rows_superseded
    )
    rows = plural(request.rows_written, "row")
    return f"request {request.number}: {rows} into {request.target}{rejected}{lost}"


def outputs_of(db: Database, caller: Caller, running: RunningRequest) -> dict[str, int]:
    (request,) = numbered(db, [running.number])
    say(summary(request) + (f". {running.note}" if running.note else ""))
    return _outputs(db, caller, request)


def _outputs(db: Database, caller: Caller, request: Request) -> dict[str, int]:
    """A step that runs afresh finds its files known, so it tells again what its earlier requests have found.

    That quotes no row, since an erasure reaches only the instance that has read it.
    """
    rejected = request.rows_rejected
    for instance in caller.earlier_instances:
        for each in find_requests(db, "instance = :instance", {"instance": instance}):
            _warn_again(db, each, _EARLIER)
        for each in find_requests(db, f"instance = :instance AND {LANDED}", {"instance": instance}):
            rejected += (left := error_stack.count_rejected(db, each.target, each.number))
            _warn_of_rejects(db, each, left, _EARLIER)
    _warn_of_rejects(db, request, request.rows_rejected)
    return request.outputs | {"rejected": rejected}


def _warn_of_rejects(db: Database, request: Request, rejected: int, start: str = "") -> None:
    if rejected:
        first = error_stack.rejected_by(db, request.target, request.number, 1)
        example = f", such as {first[0].place}" + f": {first[0].reason}" * (not start) if first else ""
        words = f"{start}request {request.number} rejected {plural(rejected, 'row')}"
        warn(words + example, sendable=words)


def _keep_warnings(db: Database, caller: Caller, number: int, told: list[str]) -> None:
    if told:
        text = error_stack.storable(caller.masked("\n".join(warnings.first_warnings(told))))
        db.execute(f"UPDATE _pc_requests SET warnings = :text WHERE number = {number}", {"text": text})


def _warn_again(db: Database, request: Request, start: str = "") -> None:
    for line in db.value(f"SELECT warnings FROM _pc_requests WHERE number = {request.number}").splitlines():
        warn(start + line, sendable=True)


@contextmanager
def start_request(
    db: Database, caller: Caller, feed: Feed, source: str, target: Table, max_errors: int
) -> Iterator[RunningRequest]:
    """The block is the request's transaction. The caller holds the lock on the target.

    Each attempt gets a new number, and so a table's requests commit in the order of their numbers.
    """
    with db.transaction():
        stack = error_stack.make_stack(db, target)
        number = _register(db, caller, request_facts(caller, feed) | {"source": source})
        erasures = Erasures() if feed.kind == "dtp" else erasures_of(db, target.id).for_request(db, number)
    with tempfile.TemporaryFile() as spool:
        request, told_before = RunningRequest(number, max_errors, spool, erasures), len(warnings.told)
        try:
            with ticking(lambda: f"request {number}: {request.activity}"), db.transaction():
                with replacing_nothing(db, caller, target):
                    yield request
                request.check_errors()
                request.activity = f"committing {plural(request.written, 'row')}"
                index_requests(db, db.table(str(target)))
                _keep_warnings(db, caller, number, warnings.told[told_before:])
                _close(db, request, stack, cause="")
        except Exception as error:
            request.written = 0
            # If the database is what failed, the request stays open and so shows as crashed.
            with suppress(DatabaseError), db.transaction():
                cause = str(error) if isinstance(error, StepError) else repr(error)
                _close(db, request, stack, caller.masked(cause))
            if request.rejected:
                monitor = f"pc monitor {caller.run} {caller.typed_step}"
                say(f"`{monitor}` shows the rejected rows; they are in {stack}")
            raise


@contextmanager
def refilling(db: Database, number: int, target: Table, max_errors: int) -> Iterator[RunningRequest]:
    """A request that has landed gets its rows anew, in the caller's transaction."""
    stack = error_stack.make_stack(db, target)
    error_stack.forget(db, stack, [number])
    with tempfile.TemporaryFile() as spool:
        request = RunningRequest(
            number, max_errors, spool, erasures_of(db, target.id).for_request(db, number)
        )
        yield request
        request.check_errors()
        _count(db, request, stack, has_landed=True)


def empty_request(db: Database, caller: Caller, feed: Feed, source: str) -> int:
    """Lands one with no rows, in the caller's transaction."""
    db.lock_bookkeeping()
    facts = {"source": source, "status": "success", "ended": time.time(), "instance": os.urandom(16).hex()}
    return _number(db, caller, request_facts(caller, feed) | facts)


def _register(db: Database, caller: Caller, keys: dict[str, object]) -> int:
    db.lock_bookkeeping()
    db.execute(
        "UPDATE _pc_requests SET status = 'crashed', cause = :cause "
        "WHERE target = :target AND status = 'running'",
        {"cause": CRASH_CAUSE, "target": keys["target"]},
    )
    return _number(db, caller, keys)


def _number(db: Database, caller: Caller, keys: dict[str, object]) -> int:
    number: int = db.value("SELECT coalesce(max(number), 0) + 1 FROM _pc_requests")
    row = {
        "number": number, "status": "running", "started": time.time(), "instance": caller.instance,
        "chain": caller.chain, "step": caller.step, "run": caller.run, "run_date": caller.run_date, **keys,
    }  # fmt: skip
    db.insert("_pc_requests", row)
    return number


def _close(db: Database, request: RunningRequest, stack: Table, cause: str) -> None:
    _count(db, request, stack, has_landed=not cause)
    db.execute(
        "UPDATE _pc_requests SET status = :status, cause = :cause, ended = :ended "
        f"WHERE number = {request.number}",
        {
            "status": "failed" if cause else "success",
            "cause": error_stack.storable(cause or request.note),
            "ended": time.time(),
        },
    )


def _count(db: Database, request: RunningRequest, stack: Table, *, has_landed: bool) -> None:
    if request.rejected:
        error_stack.push(db, stack, request.number, request.rejected_rows())
        # An erasure needs the recipes of a failed request too.
        error_stack.keep_traces(db, request.number, request.traces() if has_landed else (), request.recipes)
    if has_landed:
        request.lines.store(db, request.number)
    db.execute(
        f"UPDATE _pc_requests SET rows_read = {request.read}, rows_written = {request.written}, "
        f"rows_rejected = {request.rejected} WHERE number = {request.number}"
    )
