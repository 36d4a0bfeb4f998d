"""Making a transfer's rows again, by today's step.

Each request keeps its number, and reads what it has moved with its own run date and params.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pcli.core.values import plural
from pcli.errors import StepError
from pcli.warehouse.db.base import Column, Database, Table
from pcli.warehouse.db.tables import has_key, has_rows, index_requests, key_indexes, type_change
from pcli.warehouse.ledger import backlog, deliveries, recipes, versions
from pcli.warehouse.ledger.backlog import OF_ROUTE, Route
from pcli.warehouse.ledger.feeds import Feed, as_of, mark_redone
from pcli.warehouse.ledger.holds import hold_back
from pcli.warehouse.ledger.requests import LANDED, Request, find_requests, set_status
from pcli.warehouse.ledger.revision import READS_ALL, Revision
from pcli.warehouse.ledger.running import empty_request, refilling
from pcli.warehouse.ledger.shadow import drop_shadow
from pcli.warehouse.ledger.take_back import cleared_source, close_requests, redo_untraced
from pcli.warehouse.ledger.transfer_sql import TransferSql, existing_source, misfits, selected
from pcli.warehouse.progress import say
from pcli.warehouse.specs import ORIGIN, PLACES_PER_REQUEST, REQUEST, Caller, Transfer
from pcli.warehouse.sqltext import number_list, quote
from pcli.warehouse.transfer.checks import check_delta, refuse_lost_columns, refuse_stale
from pcli.warehouse.transfer.past_rows import add_past_rows


class Job(NamedTuple):
    """One feed of one step."""

    caller: Caller
    spec: Transfer
    feed: Feed

    def route(self, db: Database) -> Route:
        """Today's."""
        source = self.feed.source if self.caller.identity.source_varies else db.table(self.spec.source).id
        return Route(source, self.feed.target, self.feed.name)

    def landed(self, db: Database) -> list[Request]:
        return find_requests(db, f"feed = {self.feed.number} AND {LANDED}")

    def caller_now(self, db: Database) -> Caller:
        """With the values that the feed ran with last."""
        last = db.value(f"SELECT max(number) FROM _pc_requests WHERE feed = {self.feed.number}")
        return as_of(db, self.caller, last) if last else self.caller


def redo(db: Database, caller: Caller, spec: Transfer, feeds: Sequence[Feed]) -> int:
    """For feeds of one table, in the caller's transaction. Gives how many rows it has made again.

    The tables further on follow when they run.
    """
    if caller.is_trial:
        raise StepError(
            f"a trial cannot make the rows of {spec.target} again.", hint="Run the chain itself first."
        )
    redo_jobs(db, [Job(caller, spec, feed) for feed in feeds])
    rows = db.value(
        f"SELECT sum(rows_written) FROM _pc_requests WHERE feed IN {number_list(f.number for f in feeds)} "
        "AND status = 'success'"
    )
    say(f"made {plural(int(rows or 0), 'earlier row')} of {feeds[0].target} again")
    return int(rows or 0)


def redo_jobs(db: Database, jobs: Sequence[Job], *, with_unmoved: bool = False) -> None:
    """For one table. `with_unmoved` also brings the requests that its feeds have yet to move."""
    name = jobs[0].feed.target
    if _is_only_restored(db, jobs):
        return
    for job in jobs:
        _refuse(db, job)
    if not db.table(name).columns and not versions.has_past(db, db.table(name)):
        drop_shadow(db, name)
    revision = Revision(db, db.table(name))
    if revision.is_versioned and not revision.table.columns:
        spec, source = jobs[0].spec, db.table(jobs[0].route(db).source)
        revision.plan(spec, recipes.used_values(spec, jobs[0].caller_now(db)), source)
    work = [(job, _empty(db, job, revision, with_unmoved)) for job in jobs]
    if reshaping := [job for job in jobs if _differs(db, job)]:
        revision.finish()
        for job in reshaping:
            _reshape(db, job)
        revision = Revision(db, db.table(name))
    plans = [_refill(db, job, requests, revision) for job, requests in work]
    numbers = [each.number for _, requests in work for each in requests]
    is_added = f"{REQUEST} IN {number_list(numbers)} AND NOT ({_is_kept(db, numbers)})"
    revision.finish(is_added)
    table = db.table(name)
    if numbers:
        index_requests(db, table)
    if numbers and not revision.is_versioned:
        _count_shown(db, table, numbers)
    if backlog.followers(db, name):
        backlog.note(db, table, revision.origins_of(numbers))
        backlog.note_rereads(db, numbers)
    for (job, requests), plan in zip(work, plans, strict=True):
        if plan and with_unmoved:
            refuse_stale(db, job.spec, plan, table, [each.number for each in requests])
        mark_redone(db, job.caller, [job.feed])


def _refuse(db: Database, job: Job) -> None:
    name = job.feed.target
    existing_source(db, job.route(db).source)
    versions.refuse_redo(db, job.caller, [job.feed])
    if obstacle := _gone_rows(db, job):
        raise StepError(
            f"the rows of {name} cannot be made again: {obstacle}",
            hint="Nothing has changed. If the files are still there, "
            f"`pc table rebuild {name} --reread` reads them again.",
        )


def _is_only_restored(db: Database, jobs: Sequence[Job]) -> bool:
    """A dropped history whose rows cannot be made again comes back as it was, from its states."""
    job, table = jobs[0], db.table(jobs[0].feed.target)
    obstacles = (
        _gone_rows(db, each) or versions.redo_obstacle(db, each.caller.identity.definition, [each.feed])
        for each in jobs
    )
    if table.columns or not versions.is_versioned(db, table) or not any(obstacles):
        return False
    revision, route = Revision(db, table), job.route(db)
    revision.plan(
        job.spec, recipes.used_values(job.spec, job.caller_now(db)), existing_source(db, route.source)
    )
    revision.empty_requests(route, [], "1 = 1")  # none leaves, but every version is written
    revision.finish()
    index_requests(db, db.table(job.feed.target))
    say(f"{table} is restored as it was, since its rows cannot be made again")
    return True


def redo_obstacle(
    db: Database, caller: Caller, spec: Transfer, feeds: Sequence[Feed], reread: Collection[str] = ()
) -> str | None:
    """`reread` are the staging tables that are themselves to be read again."""
    reread_ids = {db.table(name).id for name in reread}
    for job in (Job(caller, spec, feed) for feed in feeds):
        if job.route(db).source not in reread_ids and (obstacle := _gone_rows(db, job)):
            if db.table(job.route(db).source).column(REQUEST):
                obstacle += (
                    f" If the files or the source still have the rows, `pc table rebuild {job.feed.target} "
                    "--reread` makes them again once the edit is active."
                )
            return obstacle
        if obstacle := _rows_of_others(db, job, feeds):
            return obstacle
    return None


def needs_reshaping(db: Database, caller: Caller, spec: Transfer, target: str) -> bool:
    """Whether the target has another key, or a column that cannot take today's type."""
    table = db.table(target)
    unfit = _unfit(db, caller, spec, db.table(spec.source), table)
    return bool(table.columns and (unfit or not has_key(db, table, spec.table_key)))


def note_reads_all(
    db: Database, caller: Caller, spec: Transfer, source: Table, target: Table, request: int
) -> None:
    """Gives rows that no load wrote a place in the order: by arrival, but before a source's loaded rows.

    For a history, all that the request reads is a snapshot.
    """
    delivery = deliveries.new(caller, target, request, "table", source.id)
    delivery.note_rows(0, PLACES_PER_REQUEST - 1)
    delivery.rank = 0 if source.column(REQUEST) and not spec.history else None
    if spec.history:
        feed = db.value(f"SELECT feed FROM _pc_requests WHERE number = {request}")
        db.execute(
            f"UPDATE _pc_deliveries SET is_past = 1 WHERE series > 0 AND {deliveries.of_feeds([feed])}"
        )
        delivery.series = 1
        delivery.day = caller.run_date if "run_date" in recipes.used_values(spec, caller) else ""
    deliveries.record(db, delivery)


def _gone_rows(db: Database, job: Job) -> str | None:
    route, landed = job.route(db), job.landed(db)
    source, own = db.table(route.source), [each for each in landed if each.source == route.source]
    loads = "target = :source AND rows_written > 0 AND status = :status"
    cleared = cleared_source(db, [each.number for each in _wanted(db, job, own)])
    if len(own) < len(landed):  # all of the new source is needed
        cleared = next(
            iter(find_requests(db, loads, {"source": source.id, "status": "expired"}, last=1)), None
        )
    if cleared:
        return f"`delete_requests` has removed request {cleared.number} from {source}."
    if own and not source.columns:
        return f"the table {source} is not there."
    if own and not has_rows(db, source):
        is_loaded = find_requests(db, loads, {"source": source.id, "status": "success"}, last=1)
        if (is_loaded and is_loaded[0].kind != "dtp") or (
            job.spec.mode == "full" and not source.column(REQUEST)
        ):
            return f"{source} is empty."
    return None


def _rows_of_others(db: Database, job: Job, feeds: Sequence[Feed]) -> str | None:
    """Rows that stay may keep the table from getting another key or type."""
    table, source = db.table(job.feed.target), db.table(job.route(db).source)
    if not table.column(REQUEST):
        return None
    own = f"SELECT number FROM _pc_requests WHERE feed IN {number_list(each.number for each in feeds)}"
    others, key = f"({REQUEST} IN ({own})) IS NOT TRUE", table.spelled(job.spec.key)
    try:
        unfit = _unfit(db, job.caller_now(db), job.spec, source, table)
    except StepError:  # the source gets a column only with its next load
        unfit = []
    then = (
        f"Activate it with `--keep-rows`, and run `pc table rebuild {table}`, if all its steps change alike."
    )
    if unfit and has_rows(db, table, others):
        present, brought = unfit[0]
        return (
            f"{present.name} is {present.kind} in {table}, which has other rows too, "
            f"but this step brings it as {brought.kind}. {then}"
        )
    listed = ", ".join(map(quote, key))
    repeats = f"{others} GROUP BY {listed} HAVING count(*) > 1"
    if key and len(key) == len(job.spec.key) and not has_key(db, table, key) and has_rows(db, table, repeats):
        return f"{table} has other rows too, which repeat the key {', '.join(key)}. {then}"
    return None


def _wanted(db: Database, job: Job, requests: Sequence[Request]) -> list[Request]:
    """Rows that `delete_requests` has cleared from the target are needed only for tables further on."""
    if job.spec.history and versions.is_versioned(db, db.table(job.feed.target)):
        wholes = {each.number for each in find_requests(db, f"feed = {job.feed.number} AND {READS_ALL}")}
        return [each for each in requests if each.number not in wholes]  # the source has changed since
    is_needed = job.spec.key or backlog.followers(db, job.feed.target)
    return [each for each in requests if is_needed or each.status == "success"]


def _empty(db: Database, job: Job, revision: Revision, with_unmoved: bool) -> list[Request]:
    """Drops the feed's rows, and gives the requests that are to get them again."""
    route, landed, caller = job.route(db), job.landed(db), job.caller_now(db)
    source, cause = db.table(route.source), "its step has made the rows again."
    if job.spec.mode == "delta":
        check_delta(db, job.spec, source)
    refuse_lost_columns(db, job.spec, source)
    redo_untraced(db, [each.number for each in landed], cause)
    if others := [each for each in landed if each.source != route.source]:
        for old in dict.fromkeys(map(Route.of, others)):
            backlog.take_pending(db, old)
            revision.drop_requests(old, backlog.requests_of(db, old))
        close_requests(db, [each.number for each in others], "replaced", cause)
    backlog.take_pending(db, route)
    is_whole_history = job.spec.history and job.spec.mode == "full"
    if others or (with_unmoved and not is_whole_history):
        unmoved = backlog.unmoved(db, route)
        later = hold_back(db, caller, job.spec, source, unmoved)
        if set(unmoved) - later or len(others) == len(landed):
            backlog.note_moved(db, empty_request(db, caller, job.feed, source.id), set(unmoved) - later)
    requests = _wanted(db, job, job.landed(db))
    numbers, is_all = [each.number for each in requests], f"{OF_ROUTE} AND {LANDED} AND {READS_ALL}"
    if (
        job.spec.mode == "full"
        and numbers
        and (is_whole_history or not find_requests(db, is_all, route._asdict(), last=1))
    ):
        db.execute(f"DELETE FROM _pc_deliveries WHERE request = {numbers[-1]}")
        note_reads_all(db, caller, job.spec, source, revision.table, numbers[-1])
    skipped = {each.number for each in landed}.difference(numbers)
    holders = [each for each in backlog.requests_of(db, route) if each not in skipped]
    revision.empty_requests(
        route, holders, _is_kept(db, numbers) if revision.table.column(ORIGIN) else "1 = 0"
    )
    listed = number_list(numbers)
    for bookkeeping in ("_pc_roots", "_pc_rereads", "_pc_remade", "_pc_untraced"):
        db.execute(f"DELETE FROM {bookkeeping} WHERE request IN {listed}")
    # Their places go to other rows.
    roots = number_list(each * PLACES_PER_REQUEST for each in numbers)
    is_open = f"fate = 'open' AND place - place % {PLACES_PER_REQUEST} IN {roots}"
    db.execute(f"UPDATE _pc_rejects SET fate = 'gone' WHERE {is_open}")
    set_status(db, [each.number for each in requests if each.status == "expired"], "success", "")
    return requests


def _refill(db: Database, job: Job, requests: Sequence[Request], revision: Revision) -> TransferSql | None:
    route, plan = job.route(db), None
    source, kept = db.table(route.source), _kept_origins(db, [each.number for each in requests])
    for request in requests:
        caller = as_of(db, job.caller, request.number)
        values = recipes.used_values(job.spec, caller)
        if not plan or plan.values != values:
            plan = revision.plan(job.spec, values, source)
        picks = [f"{plan.origin('0')} NOT IN {number_list(kept)}"] if kept else []
        before = revision.last_position(request) if kept or job.spec.history else 0
        with refilling(db, request.number, revision.table, job.spec.max_errors) as running:
            for part in _parts(db, route, plan.picking(*picks), request):
                revision.copy(route, part, running, before)
            if job.spec.history and not find_requests(db, f"number = {request.number} AND {READS_ALL}"):
                add_past_rows(db, route, revision, plan, running, _moved_by(db, request), rows_before=before)
        recipes.keep(db, request.number, job.spec, plan, caller)
    return plan


def _moved_by(db: Database, request: Request) -> list[int]:
    return [each for (each,) in db.rows(f"SELECT moved FROM _pc_moves WHERE request = {request.number}")]


def _parts(db: Database, route: Route, plan: TransferSql, request: Request) -> Iterator[TransferSql]:
    moved = f"SELECT moved FROM _pc_moves WHERE request = {request.number}"
    if not find_requests(db, f"number = {request.number} AND {READS_ALL}"):
        yield from recipes.of_requests(db, route, plan, _moved_by(db, request), request.number)
    elif plan.source.column(REQUEST):
        others = db.rows(
            f"SELECT number FROM _pc_requests WHERE target = :id EXCEPT {moved}", {"id": route.source}
        )
        yield plan.picking(f"({REQUEST} IN {number_list(number for (number,) in others)}) IS NOT TRUE")
    else:
        yield plan


def _kept_origins(db: Database, requests: Sequence[int]) -> list[int]:
    """Of mended rows whose edit is not known. They stay as they are."""
    query = f"SELECT origin FROM _pc_mends WHERE cells IS NULL AND request IN {number_list(requests)}"
    return [origin for (origin,) in db.rows(query)]


def _is_kept(db: Database, requests: Sequence[int]) -> str:
    return f"({ORIGIN} IN {number_list(_kept_origins(db, requests))}) IS TRUE"


def _count_shown(db: Database, table: Table, numbers: Sequence[int]) -> None:
    db.execute(
        f"UPDATE _pc_requests SET rows_written = (SELECT count(*) FROM {table.sql} AS own "
        f"WHERE own.{REQUEST} = _pc_requests.number) WHERE number IN {number_list(numbers)}"
    )


def _unfit(
    db: Database, caller: Caller, spec: Transfer, source: Table, table: Table
) -> list[tuple[Column, Column]]:
    return misfits(selected(db, spec, recipes.used_values(spec, caller), source), table)


def _differs(db: Database, job: Job) -> bool:
    spec = replace(job.spec, source=job.route(db).source)
    return needs_reshaping(db, job.caller_now(db), spec, job.feed.target)


def _reshape(db: Database, job: Job) -> None:
    """Takes the key off the table, which no longer has the step's rows, and gives its columns new types."""
    table = db.table(job.feed.target)
    unfit = _unfit(db, job.caller_now(db), job.spec, db.table(job.route(db).source), table)
    if unfit and has_rows(db, table):
        raise type_change(table, unfit[0][0], unfit[0][1].kind or "")
    if not job.spec.key or not has_rows(db, table):
        drop_shadow(db, table.id)
    retyped = [Column(present.name, brought.type) for present, brought in unfit]
    db.reshape(table, retyped, key_indexes(db, table))
