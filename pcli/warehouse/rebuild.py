"""`pc table rebuild`: making a table and those further on again, and telling how they then differ.

It all happens in one transaction. pc's own columns do not count as a difference.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from graphlib import CycleError, TopologicalSorter
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from pcli.errors import StepError, did_you_mean
from pcli.warehouse.db.base import Database, Table
from pcli.warehouse.db.tables import key_of
from pcli.warehouse.ledger import backlog
from pcli.warehouse.ledger.feeds import Feed
from pcli.warehouse.ledger.holds import hold_back
from pcli.warehouse.ledger.migrations import FORMAT, migrate, stored_format, upgrade
from pcli.warehouse.ledger.requests import find_requests, lock_tables, rolled_back
from pcli.warehouse.load import delta, load_redo
from pcli.warehouse.specs import ORIGIN, OWN_COLUMNS, PLACE, REQUEST, ROW, Caller, Load, Transfer
from pcli.warehouse.sqltext import number_list, quote
from pcli.warehouse.transfer.transfer_redo import Job, redo_jobs

SAMPLES = 5
Sample = dict[str, str | None]


class ChangedRow(Struct, frozen=True):
    before: Sample
    after: Sample


class Samples(Struct, frozen=True):
    added: list[Sample]
    changed: list[ChangedRow]
    removed: list[Sample]


class Difference(Struct, frozen=True):
    table: str
    rows: int  # that it has afterwards
    added: int
    changed: int  # rows of the same key, or else of the same origin
    removed: int
    samples: Samples


def differences(
    db: Database, before: Table, after: Table, key: Sequence[str], cleared: Sequence[int]
) -> Difference:
    """Rows of the `cleared` requests were missing on purpose, so they do not count as added."""
    spelled = {each.name.lower(): each.name for each in (*before.columns, *after.columns)}
    names = [name for name in spelled.values() if name not in OWN_COLUMNS]
    cells = ", ".join(f"c{place}" for place in range(len(names)))
    sides = [
        _side(after, 1, names, key, cleared),
        *([_side(before, -1, names, key, ())] * bool(before.columns)),
    ]
    # One row for each set of values whose number has changed.
    db.execute(
        "CREATE TEMP TABLE _pc_differences AS SELECT *, min(gain) OVER (PARTITION BY id) < 0 "
        "AND max(gain) OVER (PARTITION BY id) > 0 AND id IS NOT NULL AS is_changed FROM ("
        "SELECT sum(side) AS gain, CASE WHEN sum(side) > 0 THEN max(CASE WHEN side > 0 THEN id END) "
        f"ELSE max(CASE WHEN side < 0 THEN id END) END AS id, {cells} "
        f"FROM ({' UNION ALL '.join(sides)}) AS sides GROUP BY {cells} HAVING sum(side) <> 0) AS gains"
    )
    ((come, gone, changed),) = db.rows(
        "SELECT sum(come), sum(gone), "
        "sum(CASE WHEN id IS NULL THEN 0 WHEN come < gone THEN come ELSE gone END) "
        "FROM (SELECT id, sum(CASE WHEN gain > 0 THEN gain ELSE 0 END) AS come, "
        "sum(CASE WHEN gain < 0 THEN -gain ELSE 0 END) AS gone FROM _pc_differences GROUP BY id) AS ids"
    )

    def some(where: str) -> list[Sample]:
        query = f"SELECT {cells} FROM _pc_differences WHERE {where} ORDER BY length(id), id LIMIT {SAMPLES}"
        return [dict(zip(names, row, strict=True)) for row in db.rows(query)]

    pairs = zip(some("is_changed AND gain < 0"), some("is_changed AND gain > 0"), strict=False)
    samples = Samples(
        some("NOT is_changed AND gain > 0"),
        [ChangedRow(*pair) for pair in pairs],
        some("NOT is_changed AND gain < 0"),
    )
    db.execute("DROP TABLE _pc_differences")
    come, gone, changed = (int(each or 0) for each in (come, gone, changed))
    rows = db.value(f"SELECT count(*) FROM {after.sql}")
    return Difference(str(after), rows, come - changed, changed, gone - changed, samples)


def _side(table: Table, side: int, names: Sequence[str], key: Sequence[str], without: Sequence[int]) -> str:
    """As text, which every type can be compared by."""
    nothing = "CAST(NULL AS TEXT)"
    cells = (
        f"{f'CAST({quote(column.name)} AS TEXT)' if (column := table.column(name)) else nothing} AS c{place}"
        for place, name in enumerate(names)
    )
    parts = [quote(name) for name in table.spelled(key)]
    if not key and table.column(REQUEST) and table.column(ROW):
        parts = [ORIGIN if table.column(ORIGIN) else PLACE]
    identity = " || ' ' || ".join(f"CAST({each} AS TEXT)" for each in parts) or nothing
    where = f"WHERE ({REQUEST} IN {number_list(without)}) IS NOT TRUE" if without else ""
    return f"SELECT {side} AS side, {identity} AS id, {', '.join(cells)} FROM {table.sql} {where}"


class ActiveStep(NamedTuple):
    caller: Caller
    spec: Load | Transfer
    feeds: Sequence[Feed]
    source_url: Callable[[], str | None]  # of a load


def rebuild(
    db: Database, name: str, active: Iterable[ActiveStep], *, reread: bool, dry_run: bool
) -> list[Difference]:
    """One for each table, in the order in which rows pass through them.

    `active` is only read once the `_pc_` tables are up to date. A dry run takes even their upgrade back.
    """
    found = stored_format(db)
    with ExitStack() as held:
        if is_upgrade_tried := dry_run and 0 < found < FORMAT:  # which shuts out all loads, as a lock would
            held.enter_context(db.table_lock([], []))
            held.enter_context(rolled_back(db))
            upgrade(db)
        elif found:
            migrate(db)
        steps = list(active) if found else []
        jobs = _jobs(db, steps)
        sources = {target: {job.route(db).source for job in own} for target, own in jobs.items()}
        loaded = {feed.target for step in steps if isinstance(step.spec, Load) for feed in step.feeds}
        order = _tables_for(db.table(name).id, sources, loaded, reread)
        if not is_upgrade_tried:
            reads = set().union(*(sources.get(each, ()) for each in order))
            held.enter_context(lock_tables(db, order, reads, downstream=True))
            held.enter_context(rolled_back(db) if dry_run else db.transaction())
        return list(_make_again(db, order, jobs, steps if reread else ()))


def _make_again(
    db: Database, order: Sequence[str], jobs: Mapping[str, Sequence[Job]], reread: Sequence[ActiveStep]
) -> Iterator[Difference]:
    for job in (job for table in order for job in jobs.get(table, ())):
        _refuse_held(db, job)
    for table in order:
        before = _copy_of(db, table)
        cleared = find_requests(db, "target = :target AND status = 'expired'", {"target": table})
        key: Sequence[str] = ()
        for step in reread:
            feeds = [feed for feed in step.feeds if feed.target == table]
            if feeds and isinstance(step.spec, Load):
                _reread(db, step.caller, replace(step.spec, target=table), feeds, step.source_url())
                key = step.spec.key
        if table in jobs:
            redo_jobs(db, jobs[table], with_unmoved=True)
        if (after := db.table(table)).columns:
            yield differences(db, before, after, key or key_of(db, after), [each.number for each in cleared])
        db.execute(f"DROP TABLE IF EXISTS {before.sql}")


def _jobs(db: Database, steps: Sequence[ActiveStep]) -> dict[str, list[Job]]:
    """By target. A feed whose requests were all taken back counts only if the step would fill it today."""
    by_feed: dict[int, Job] = {}
    for caller, spec, feeds, _ in steps:
        for feed in feeds:
            # A daily delta and a weekly full run can share a feed.
            if isinstance(spec, Transfer) and (feed.number not in by_feed or spec.mode == "delta"):
                job = Job(caller, spec, feed)
                if feed.name == spec.name.lower() or job.landed(db):
                    by_feed[feed.number] = job
    by_target: dict[str, list[Job]] = {}
    for _, job in sorted(by_feed.items()):
        by_target.setdefault(job.feed.target, []).append(job)
    return by_target


def _tables_for(table: str, sources: Mapping[str, set[str]], loaded: set[str], reread: bool) -> list[str]:
    """The table and those further on. With `reread` also those before it, back to the staging tables."""
    if table not in sources and table not in loaded:
        hint = did_you_mean(table, [*sources, *loaded]) or "`pc requests` lists what has been loaded."
        raise StepError(f"no active infopackage or dtp has written {table}.", hint=hint)
    further, earlier = {table}, {table}
    while more := {target for target, own in sources.items() if own & further} - further:
        further |= more
    while more := {source for each in earlier for source in sources.get(each, ())} - earlier:
        earlier |= more
    wanted = (further | earlier) & {*sources, *loaded} if reread else further & sources.keys()
    if not wanted:
        raise StepError(
            f"{table} is a staging table, and no transfer has read it.",
            hint=f"To read its files or its source again, run `pc table rebuild {table} --reread`.",
        )
    graph = {each: sorted(sources.get(each, set()) & wanted) for each in sorted(wanted)}
    try:
        return list(TopologicalSorter(graph).static_order())
    except CycleError as error:
        raise StepError(f"transfers lead in a circle, through {' and '.join(error.args[1][1:])}.") from None


def _refuse_held(db: Database, job: Job) -> None:
    """Before anything is read again, since the rows may then belong to another request."""
    route = job.route(db)
    if later := hold_back(
        db, job.caller_now(db), job.spec, db.table(route.source), backlog.unmoved(db, route)
    ):
        raise StepError(
            f"a run has yet to let request {min(later)} of {route.source} through its gate or approval.",
            hint="Try again when that run has ended.",
        )


def _reread(db: Database, caller: Caller, spec: Load, feeds: Sequence[Feed], url: str | None) -> None:
    if spec.delta_by:
        delta.redo(db, caller, spec, feeds, url or "")
    else:
        load_redo.redo(db, caller, spec, feeds, url)


def _copy_of(db: Database, name: str) -> Table:
    if (table := db.table(name)).columns:
        db.execute(f"CREATE TEMP TABLE _pc_as_it_was AS SELECT * FROM {table.sql}")
    return Table("_pc_as_it_was", columns=table.columns)
