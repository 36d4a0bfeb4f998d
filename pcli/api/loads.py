"""What has been loaded: a warehouse's requests and tables, and taking back, retrying and rebuilding them."""

from __future__ import annotations

import io
import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import chdir, contextmanager, redirect_stdout
from functools import partial
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from pcli.api.access import actor, opened
from pcli.api.requester import Requester
from pcli.chains.load_steps import LoadStep, load_steps
from pcli.chains.opening import environment, project_masker
from pcli.core.holds import Holds
from pcli.core.placeholders import Scope, could_be, fill
from pcli.core.run import Actor, Instance, Run
from pcli.core.secrets import MASK, Masker
from pcli.core.text import first_few, iso_time, json_of, spelling
from pcli.core.values import plural
from pcli.errors import PcError, StepError, refusing
from pcli.runs.holds import as_told
from pcli.runs.targets import find_target
from pcli.steps.loading import connection_url, source_url_of
from pcli.steps.registry import type_of
from pcli.store import holds, journal, runs, step_records, versions
from pcli.store.state import State
from pcli.warehouse.db.base import Database
from pcli.warehouse.db.registry import connect, database_file
from pcli.warehouse.ledger import monitor, take_back
from pcli.warehouse.ledger.delta_records import ReadSummary
from pcli.warehouse.ledger.error_stack import Rejected
from pcli.warehouse.ledger.requests import Request
from pcli.warehouse.ledger.take_back import Effect
from pcli.warehouse.load import delta
from pcli.warehouse.rebuild import ActiveStep, ChangedRow, Difference, Sample, Samples
from pcli.warehouse.rebuild import rebuild as rebuild_tables
from pcli.warehouse.retry import Retried, retry_request
from pcli.warehouse.specs import Load, Transfer

__all__ = [
    "Difference", "Effect", "Rebuilt", "Rejected", "Request", "RequestList", "RequestReport", "Reread",
    "Retried", "Sample", "delete", "list_requests", "rebuild", "request_numbered", "request_of_step",
    "reread", "retry",
]  # fmt: skip


_WAREHOUSE = "warehouse"


class RequestList(NamedTuple):
    requests: list[Request]  # newest first
    missing_file: str | None  # the database, if it is a file that is not there
    zone: str
    now: float

    def as_json(self) -> list[dict[str, Any]]:
        return [_request_json(request, self.zone) for request in self.requests]


class RequestReport(NamedTuple):
    request: Request
    rejected: list[Rejected]
    read: ReadSummary | None  # of a `delta_by` load
    error_table: str
    zone: str
    now: float
    earlier: Sequence[Request] = ()  # of the same step, if it is asked for by its step; newest first

    def as_json(self) -> dict[str, Any]:
        read = self.read
        delta = read and {
            "column": read.column, "from": read.start, "to": read.end,
            "known": read.known, "replaced": read.replaced,
        }  # fmt: skip
        return _request_json(self.request, self.zone) | {"errors": json_of(self.rejected), "delta": delta}


class Reread(NamedTuple):
    chain: str
    step: str
    column: str
    start: str

    def as_json(self) -> dict[str, Any]:
        return {"chain": self.chain, "step": self.step, "column": self.column, "from": self.start}


def list_requests(
    requester: Requester, connection: str = _WAREHOUSE, table: str | None = None, most: int | None = None
) -> RequestList:
    """The latest loads of a database, or of one of its tables."""
    with opened_for_loads(requester) as state:
        url, masker = url_of(state, connection), project_masker(state)
        found = [_masked(each, masker) for each in monitor.latest_requests(url, state.root, most, table)]
        path = database_file(url, state.root)
        missing = masker.text(str(path)) if path and not path.exists() else None
        return RequestList(found, missing, state.zone_name(), state.clock())


def request_numbered(
    requester: Requester, number: int, connection: str = _WAREHOUSE, most_rejected: int | None = None
) -> RequestReport:
    """One request, with its rejected rows."""
    with opened_for_loads(requester) as state:
        return _report(state, url_of(state, connection), _numbered(state, connection, number), most_rejected)


def request_of_step(
    requester: Requester, run: str, step: str, most_rejected: int | None = None
) -> RequestReport:
    """The step's latest request, and the others. `run` is a number, or a chain's name for its latest."""
    with opened_for_loads(requester) as state:
        found, step = _following_subchains(state, runs.resolve(state, run), step)
        instances = runs.instances(state, found.id)
        target = find_target(versions.chain(state, found.chain, found.version), step, instances)
        name = target.label
        see_log = f"`pc log {found.id} {shlex.quote(name)}` shows what it did."
        if not type_of(target.step).loads:
            raise PcError(f"{name} is no infopackage or dtp, so it has no request.", hint=see_log)
        instances = [each for each in instances if target.covers(each) and each.attempts]
        if not instances:
            raise PcError(f"{name} has not run in run {found.id}, so it has no request.")
        latest = max(instances, key=lambda instance: instance.number)
        if latest.item != target.item:
            hint = f"Name one, as in `pc monitor {found.id} {shlex.quote(latest.label)}`."
            raise PcError(f"{name} has a request for each of its items.", hint=hint)
        scope = Scope(environment(state.root), target.step.with_item(found.params, latest.item_value or ""))
        url = url_of(state, fill(target.step.params.get("connection", _WAREHOUSE), scope))
        own = [each for each in instances if each.item == target.item]
        if not (made := monitor.requests_of(url, state.root, step_records.all_instances(state, found, own))):
            raise PcError(f"{name} has not got as far as a request.", hint=see_log)
        masker = project_masker(state)
        earlier = [_masked(each, masker) for each in reversed(made[:-1])]
        return _report(state, url, made[-1], most_rejected)._replace(earlier=earlier)


def _following_subchains(state: State, run: Run, typed: str) -> tuple[Run, str]:
    """The run and step that are meant, if `typed` runs a subchain or is a load inside one."""
    chain, instances = versions.chain(state, run.chain, run.version), runs.instances(state, run.id)
    name = typed.partition("[")[0]
    if spelling(name, [step.name for step in chain.steps]):
        target = find_target(chain, typed, instances)
        callers = [each for each in instances if target.covers(each)]
        loads = list(_loads_below(state, callers))
        if not loads and (child := next((each.child for each in reversed(callers) if each.child), None)):
            hint = f"`pc monitor {child}` shows that run."
            raise PcError(f"the subchain of {target.label} has run no load, so it has no request.", hint=hint)
    else:
        loads = [
            (owner, label)
            for owner, label in _loads_below(state, instances)
            if typed.lower() in (label.lower(), label.partition("[")[0].lower())
        ]
    if loads[1:]:
        commands = first_few([f"`pc monitor {owner.id} {shlex.quote(label)}`" for owner, label in loads])
        raise PcError(f"{typed} stands for {len(loads):,} loads in subchains.", hint=f"Name one: {commands}.")
    return loads[0] if loads else (run, typed)


def _loads_below(state: State, callers: Sequence[Instance]) -> Iterator[tuple[Run, str]]:
    """The loads that have begun in the subchains of these instances, at any depth."""
    for caller in callers:
        if not caller.replaced and (child := runs.find(state, caller.child)):
            steps = versions.chain(state, child.chain, child.version).steps
            loads, instances = (
                {step.name for step in steps if type_of(step).loads},
                runs.instances(state, child.id),
            )
            begun = (
                each.label
                for each in instances
                if each.step in loads and each.attempts and not each.item_count
            )
            yield from ((child, label) for label in dict.fromkeys(begun))
            yield from _loads_below(state, instances)


def delete(
    requester: Requester, number: int, connection: str = _WAREHOUSE, *, for_good: bool = False
) -> list[Effect]:
    """Removes the request's rows, and all that transfers made of them."""
    with opened_for_loads(requester) as state:
        who = actor(state, requester)
        cause = f"{who.user} took request {number} back" + (f": {who.reason}" if who.reason else ".")
        effects = take_back.delete_request(
            url_of(state, connection), state.root, number, cause, for_good=for_good
        )
        note(state, requester, f"deleted request {number} in {connection}{' for good' * for_good}")
        return effects


def retry(requester: Requester, number: int, connection: str = _WAREHOUSE) -> Retried:
    """Loads those of the request's rejected rows that pass now."""
    with opened_for_loads(requester) as state:
        done = retry_request(url_of(state, connection), state.root, number)
        if done.rows:
            rows = plural(done.rows, "rejected row")
            note(state, requester, f"loaded {rows} of request {number} in {connection}")
        return replace(done, errors=_masked_rows(done.errors, project_masker(state)))


def reread(requester: Requester, number: int, start: str, connection: str = _WAREHOUSE) -> Reread:
    """Has the next load of the request's delta begin at an earlier value."""
    with opened_for_loads(requester) as state:
        request = _numbered(state, connection, number)
        column = delta.reread(url_of(state, connection), state.root, request, start)
        note(state, requester, f"set the delta of request {number} in {connection} to read from {start}")
        return Reread(request.chain, request.step, column, start)


@contextmanager
def opened_for_loads(requester: Requester) -> Iterator[State]:
    with opened(requester) as state, refusing(lambda text: project_masker(state).text(text)):
        yield state


def url_of(state: State, connection: str) -> str:
    return connection_url(state.settings, connection, Scope(environment(state.root)))


def note(state: State, requester: Requester, text: str, hidden: Iterable[str] = ()) -> None:
    """In the journal. Even the reason must not hold one of the `hidden` values."""
    who = actor(state, requester)
    reason = who.reason
    for value in hidden:
        reason = reason and re.sub(rf"(?i)(?<![^\W_]){re.escape(value)}(?![^\W_])", MASK, reason)
    with state.write():
        journal.note(state, None, text, Actor(who.user, reason))


def _numbered(state: State, connection: str, number: int) -> Request:
    if not (request := monitor.request_numbered(url_of(state, connection), state.root, number)):
        raise PcError(f"there is no request {number} in {connection}.", hint="`pc requests` lists them.")
    return request


def _report(state: State, url: str, request: Request, most_rejected: int | None) -> RequestReport:
    rejected, read, error_table = monitor.detail_of(url, state.root, request, most_rejected)
    masker = project_masker(state)
    if read:
        start, end, mark = (value and masker.text(value) for value in (read.start, read.end, read.mark))
        read = replace(read, start=start, end=end, mark=mark)
    rejected = _masked_rows(rejected, masker)
    return RequestReport(
        _masked(request, masker), rejected, read, error_table, state.zone_name(), state.clock()
    )


def _masked(request: Request, masker: Masker) -> Request:
    return replace(request, source=masker.text(request.source), cause=masker.text(request.cause))


def _masked_rows(rows: Sequence[Rejected], masker: Masker) -> list[Rejected]:
    return [
        Rejected._make(masker.text(each) if isinstance(each, str) else each for each in row) for row in rows
    ]


def _request_json(request: Request, zone: str) -> dict[str, Any]:
    return {
        "request": request.number,
        "type": request.kind,
        "status": request.status,
        "source": request.source,
        "target": request.target,
        "chain": request.chain,
        "step": request.step,
        "run": request.run,
        "date": request.run_date,
        "started": iso_time(request.started, zone),
        "ended": iso_time(request.ended, zone),
        "read": request.rows_read,
        "rows": request.rows_written,
        "rejected": request.rows_rejected,
        "cause": request.cause,
    }


class Rebuilt(NamedTuple):
    table: str
    dry_run: bool
    tables: list[Difference]
    remarks: list[str]  # what the steps would have written to their logs

    @property
    def differs(self) -> bool:
        return any(each.added or each.changed or each.removed for each in self.tables)

    def as_json(self) -> dict[str, Any]:
        return {
            "table": self.table, "dry_run": self.dry_run, "differs": self.differs,
            "tables": msgspec.to_builtins(self.tables), "remarks": json_of(self.remarks),
        }  # fmt: skip


def rebuild(
    requester: Requester,
    table: str,
    connection: str = "warehouse",
    *,
    reread: bool = False,
    dry_run: bool = False,
) -> Rebuilt:
    """Makes a table and those further on again, by the active steps.

    For its time it changes the process's directory and output, so no other thread may need those.
    """
    with opened_for_loads(requester) as state:
        url, masker = url_of(state, connection), project_masker(state)
        with (
            connect(url, state.root, "write") as db,
            chdir(state.root),
            redirect_stdout(io.StringIO()) as log,
        ):
            steps = _steps(state, db, connection, url)
            found = rebuild_tables(db, table, steps, reread=reread, dry_run=dry_run)
        if not dry_run:
            text = f"rebuilt {', '.join(each.table for each in found)} in {connection}"
            note(state, requester, text + ", reading the sources again" * reread)
        remarks = masker.text(log.getvalue()).splitlines()
        return Rebuilt(table, dry_run, [_masked_difference(each, masker) for each in found], remarks)


def _steps(state: State, db: Database, connection: str, url: str) -> Iterator[ActiveStep]:
    """Those that have written to this database. It reads the state now, and the database only later."""
    with state.write():
        standing = Holds(tuple(as_told(hold, at) for hold, at in holds.standing(state)))
        steps = list(load_steps(state, versions.ActiveChains(state).values()))

    def active(step: LoadStep) -> ActiveStep:
        step = step._replace(typed=replace(step.typed, connection=connection))
        spec = step.spec(scope := step.scope(state))
        caller = replace(step.caller(state, scope), holds=standing)
        return ActiveStep(caller, spec, step.feeds(db), partial(_source_url, state, spec, scope))

    return (active(each) for each in steps if may_use(state, each, connection, url))


def may_use(state: State, step: LoadStep, connection: str, url: str) -> bool:
    if could_be(step.typed.connection, connection):
        return True
    try:
        return step.caller(state, step.scope(state)).url == url
    except StepError:  # another connection, whose URL only its own runs know
        return False


def _source_url(state: State, spec: Load | Transfer, scope: Scope) -> str | None:
    return source_url_of(spec, state.settings, scope, state.root) if isinstance(spec, Load) else None


def _masked_difference(difference: Difference, masker: Masker) -> Difference:
    def masked(row: Sample) -> Sample:
        return {name: value and masker.text(value) for name, value in row.items()}

    added, changed, removed = msgspec.structs.astuple(difference.samples)
    pairs = [ChangedRow(masked(each.before), masked(each.after)) for each in changed]
    return replace(difference, samples=Samples([*map(masked, added)], pairs, [*map(masked, removed)]))
