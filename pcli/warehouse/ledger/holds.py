"""What keeps a step from rows: the hold of a gate or an approval, and the limits of a trial.

With `--write`, a trial may do only what its take-back undoes.
"""

from __future__ import annotations

import shlex
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase

from pcli.core.connections import take_back_command
from pcli.core.holds import Hold
from pcli.errors import StepError
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.ledger import past
from pcli.warehouse.ledger.requests import LANDED, Request, numbered
from pcli.warehouse.progress import say
from pcli.warehouse.specs import ORIGIN, PLACES_PER_REQUEST, REQUEST, Caller, Connected, Load, Transfer
from pcli.warehouse.sqltext import enclose, number_list, quote


def hold_back(
    db: Database, caller: Caller, spec: Transfer, source: Table, unmoved: Collection[int]
) -> set[int]:
    """Raises StepError if the transfer would bring held rows of these requests of its source.

    Gives those that a delta leaves for its next run, since they have yet to come to the gate.
    """
    holds = caller.holds
    if not (holds.standing or holds.as_of) or not source.column(REQUEST):
        return set()
    with_past = past.with_copies(db, unmoved) if spec.takes_past else set()
    requests = [each for each in numbered(db, unmoved) if each.rows_written or each.number in with_past]
    rows = source.sql
    if with_past and holds.standing:
        rows = f"({past.rows_of(db, source, with_past, current='1 = 1')}) AS {quote(source.name)}"
    # These began while this step waited for its turn, so their holds are not among those that it knows.
    later = {
        each.number
        for each in requests
        if spec.mode == "delta"
        and holds.as_of
        and each.run != caller.run
        and holds.as_of < each.started <= time.time()
    }
    picked = enclose(db.strict(spec.where)) if spec.where else "1 = 1"
    for hold in holds.standing if requests else ():
        if not _is_on(hold, spec.source, source):
            continue
        held = [each.number for each in requests if _is_held(hold, spec, each)]
        loads = _loads_before(db, hold) if source.column(ORIGIN) else []
        stems = [
            f"{ORIGIN} BETWEEN {each * PLACES_PER_REQUEST} AND {(each + 1) * PLACES_PER_REQUEST}"
            for each in loads
        ]
        is_held = " OR ".join([f"{REQUEST} IN {number_list(held)}", *stems])
        query = (
            f"SELECT DISTINCT {REQUEST} FROM {rows} "
            f"WHERE {REQUEST} IN {number_list(unmoved if stems else held)} AND ({is_held}) AND {picked}"
        )
        found = sorted(number for (number,) in db.rows(query, caller.bound)) if held or stems else []
        if not found:
            continue
        can_wait = hold.status == "ahead" or (hold.status == "missed" and not _have_replaced(db, found))
        if not (can_wait and spec.mode == "delta"):
            raise _refusal(hold, caller, spec, loads or found)
        later.update(found)
    for each in requests:
        if each.number in later:
            say(f"request {each.number} is left for later, since it has yet to pass a gate or an approval")
    return later


def held_loads(db: Database, caller: Caller, spec: Load, numbers: Collection[int]) -> set[int]:
    """Those of these requests of a load's target that are held now."""
    known = (*caller.holds.standing, *caller.holds.repaired)
    holds = [each for each in known if _is_on(each, spec.target, db.table(spec.target))]
    requests = numbered(db, numbers) if holds else []
    return {each.number for each in requests if any(_is_held(hold, spec, each) for hold in holds)}


def _is_on(hold: Hold, typed: str, table: Table) -> bool:
    return fnmatchcase(typed.lower(), hold.rows.table) or table.id == hold.rows.table


def _is_held(hold: Hold, spec: Connected, request: Request) -> bool:
    rows = hold.rows
    if rows.writer:
        return request.instance.partition("/")[0] == rows.writer
    return (
        fnmatchcase(spec.connection.lower(), rows.connection)
        and rows.since < (request.ended or 0) <= rows.until
    )


def _have_replaced(db: Database, requests: Collection[int]) -> bool:
    """A transfer that left these for later would still drop the rows whose place they have taken."""
    listed = number_list(requests)
    return bool(
        db.rows(
            f"SELECT 1 FROM _pc_deliveries WHERE replaced_by IN {listed} UNION ALL "
            f"SELECT 1 FROM _pc_delta_fates WHERE noticed_by IN {listed} AND fate = 'removed' UNION ALL "
            f"SELECT 1 FROM _pc_requests WHERE number IN {listed} AND kind = 'dtp' LIMIT 1"
        )
    )


def _loads_before(db: Database, hold: Hold) -> list[int]:
    """If a transfer wrote the rows: its run's loads, which a full transfer would bring again."""
    found = db.rows(
        "SELECT DISTINCT earlier.number FROM _pc_requests AS own JOIN _pc_requests AS earlier "
        "ON earlier.run = own.run AND earlier.chain = own.chain AND earlier.number < own.number "
        "WHERE own.instance = :writer AND own.kind = 'dtp' AND earlier.kind <> 'dtp' "
        "AND earlier.status = 'success' AND earlier.rows_written > 0 ORDER BY 1",
        {"writer": hold.rows.writer},
    )
    return [number for (number,) in found]


def _refusal(hold: Hold, caller: Caller, spec: Transfer, requests: list[int]) -> StepError:
    run, step = hold.run, shlex.quote(hold.step)
    if hold.status == "missed":
        return StepError(
            f"{spec.source} has got request {requests[0]} since {hold.step} tested it.",
            hint=f"`pc repair {run} --from {step}` tests it again.",
            sendable=True,
        )
    ways_on = {
        "ahead": f"`pc wait {run}` follows that run.",
        "waiting": f"`pc approve {run} {step}` lets them pass.",
        "failed": f"`pc repair {run}` tests them again, and `pc skip {run} {step}` lets them pass.",
        "unreached": f"`pc status {run}` shows what keeps that run from {hold.step}.",
        "gone": f"That run is pruned, so they pass only when {hold.step} succeeds with no `where`.",
    }
    if hold.is_approval:
        ways_on |= {"failed": f"`pc repair {run}` asks again.", "gone": "That run is pruned."}
    take_back = " and ".join(f"`{take_back_command(number, spec.connection)}`" for number in requests[:-4:-1])
    then = f" Then `pc repair {caller.run}`." if caller.instance else ""  # a rebuild is no step
    return StepError(
        f"{spec.source} has rows that {hold.step} has not let through, in run {run} of {hold.chain}.",
        hint=f"{ways_on[hold.status]} Or take them back with {take_back}.{then}",
        sendable=True,
    )


@contextmanager
def replacing_nothing(db: Database, caller: Caller, target: Table) -> Iterator[None]:
    """Around a request's work, inside its transaction. Rows that were replaced whole never come back."""
    before = _standing(db, target) if caller.is_trial else set()
    yield
    if before and (lost := before - _standing(db, target)):
        raise StepError(
            f"this trial would replace rows of request {max(lost)[0]} in {target}, "
            "and taking it back would not restore them.",
            hint=f"{target} is unchanged. Give the draft another `target`, or try it on a copy.",
        )


def _standing(db: Database, target: Table) -> set[tuple[int, int]]:
    """The requests that have rows in the table, each by itself and with each of its deliveries."""
    found = db.rows(
        f"SELECT number, 0 FROM _pc_requests WHERE target = :target AND {LANDED} AND rows_written > 0 "
        "UNION ALL SELECT request, number FROM _pc_deliveries "
        "WHERE target = :target AND status = 'live' AND rows_written > 0",
        {"target": target.id},
    )
    return {(request, delivery) for request, delivery in found}
