"""Starts that a person or a script asks for: `pc run`, `pc start` and `pc schedule`."""

import os
from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from pcli.core import limits
from pcli.core.chain import Chain, Step
from pcli.core.connections import connection_of, normal_file, split_file
from pcli.core.placeholders import Scope
from pcli.core.run import Actor, ManualStart, PendingStart, Run
from pcli.core.text import harmless
from pcli.core.timing.nights import date_at
from pcli.errors import PcError, refusing
from pcli.runs import backfill, environment
from pcli.runs.approvals import refuse_passing
from pcli.runs.environment import Environment
from pcli.runs.lifecycle import RunClaim, admit
from pcli.runs.starts import caused_by, declared_params, store_start
from pcli.runs.targets import find_step
from pcli.steps.registry import process_type
from pcli.store import journal, runs, versions
from pcli.store.state import State
from pcli.system import caller
from pcli.system.file_servers.access import open_server
from pcli.system.processes import ATTEMPT_VARIABLE


class Started(NamedTuple):
    run: Run | None  # the first of a range; None if no date is missing
    claim: RunClaim | None  # in the foreground: the right to be its runner, unless it must queue


def start(
    state: State,
    version: versions.Version,
    order: ManualStart,
    actor: Actor,
    foreground: bool,
    tell: Callable[[str], None] = lambda remark: None,
) -> Started:
    """Starts an active version, for one date or for a range."""
    header = version.header
    chain = versions.chain(state, header.name, version.number) if order.skips else header
    pending, given = _pending_start(state, chain, order, actor), environment.of_caller(state)
    chosen = backfill.choose_dates(state, header, order, tell)
    with state.write():
        pending = _within_caller(state, pending, given, foreground)
        pending_starts = _for_dates(state, header, pending, order, chosen, given)
        return _store(state, pending_starts, given, actor, foreground)


def start_trial(
    state: State,
    pattern: str,
    order: ManualStart,
    actor: Actor,
    foreground: bool,
    tell: Callable[[str], None],
) -> Started:
    from pcli.runs import trials

    tried = trials.read(state, pattern, order.draft)
    pending, given = (
        _pending_start(state, tried.chain, order, actor, tried.subchains),
        environment.of_caller(state),
    )
    chosen = backfill.choose_dates(state, tried.chain, order, tell)
    with state.write():
        pending = _within_caller(state, replace(pending, trial_plan=order.trial_plan()), given, foreground)
        pending_starts = _for_dates(state, tried.chain, pending, order, chosen, given)
        pending_starts = [trials.plan(state, tried, each, given.variables, actor) for each in pending_starts]
        started = _store(state, pending_starts, given, actor, foreground)
    for real in runs.live(state, tried.chain.name)[:1]:
        tell(f"Run {real.id} of {real.chain} is live. Only locks keep the trial apart from it.")
    return started


def dates_of(
    state: State, header: Chain, order: ManualStart, tell: Callable[[str], None] = lambda remark: None
) -> list[str]:
    """The dates that the start would run."""
    chosen, params = backfill.choose_dates(state, header, order, tell), declared_params(header, order.params)
    if chosen is None:
        return [date_at(header, state.clock(), state.zone(header.timezone))]
    if not order.missing:
        return chosen.dates
    variables = environment.of_caller(state).variables
    return backfill.without_done(state, header, chosen.dates, params, variables, order.skips)


def _pending_start(
    state: State, chain: Chain, order: ManualStart, actor: Actor, drafts: Mapping[str, Chain] = {}
) -> PendingStart:
    if order.write and not order.is_trial:
        raise PcError("--write is for trials.", hint="Add --draft, --only or --from, or leave it out.")
    params = declared_params(chain, order.params)
    skipped = [find_step(chain, name) for name in order.skips]
    for step in skipped:
        refuse_passing(
            state, step, {name: text or "" for name, text in chain.params.items()} | params, drafts
        )
        branch_when_skipped(step)
    file, skips = None if order.file is None else _find_file(order.file), [step.name for step in skipped]
    return PendingStart(
        chain.name, "manual", actor.user, params, file=file, pinned=bool(file), skips=skips, share=actor.share
    )


def require_remote_file(state: State, typed: str) -> None:
    """For a `--file` on a connection. Call it outside a transaction, since it waits for the server."""
    if not connection_of(typed):
        return
    with refusing():
        name, path = split_file(typed)
        connect = state.settings.file_connections(Scope(environment.of_caller(state).variables), state.root)
        with open_server(connect(name or "")) as server:
            is_there = server.find(path)
    if not is_there:
        raise _no_file(typed)


def _find_file(typed: str) -> str:
    if connection_of(typed):
        return normal_file(typed)
    path = os.path.normpath(os.path.join(os.path.realpath(caller.folder()), typed))
    if not os.path.isfile(path):
        raise _no_file(path)
    return path


def _no_file(path: str) -> PcError:
    return PcError(f"there is no file {harmless(path)}.", hint="Put it there, or give --file its new path.")


def _within_caller(state: State, pending: PendingStart, given: Environment, foreground: bool) -> PendingStart:
    """A step's `pc run` belongs to the step's run. Whatever a trial's step starts is a trial too."""
    if (calling := calling_step(state)) is None:
        return pending
    parent, instance = calling
    given.secrets.update(environment.of_run(state, parent).secrets)
    refuse_recursion(state, parent, pending.chain)
    if parent.trial_plan and not pending.trial_plan:
        pending = replace(pending, trial_plan=parent.trial_plan.for_inner_run())
    if not foreground:
        return pending
    return replace(
        caused_by(state, parent, pending), parent=parent.id, parent_instance=instance, must_queue=True
    )


def _for_dates(
    state: State,
    header: Chain,
    pending: PendingStart,
    order: ManualStart,
    chosen: backfill.ChosenDates | None,
    given: Environment,
) -> list[PendingStart]:
    """The starts that are stored at once: one or, with `--parallel`, the first few of a range."""
    if chosen is None:
        return [pending]
    dates = chosen.dates
    if order.missing:
        dates = backfill.without_done(state, header, dates, pending.params, given.variables, order.skips)
    pending = replace(pending, pinned=True, slot=None, is_backfill=chosen.is_backfill, for_past_day=None)
    if chosen.last_date is None:
        return [replace(pending, date=day) for day in dates]
    pending = replace(pending, last_date=chosen.last_date, keep_going=order.keep_going, must_queue=True)
    plan = order.range_plan(runs.next_number(state), state.clock())
    return [
        replace(pending, date=day, range_plan=plan.with_dates(dates[place + 1 :]))
        for place, day in enumerate(dates[: order.parallel])
    ]


def _store(
    state: State, pending_starts: list[PendingStart], given: Environment, actor: Actor, foreground: bool
) -> Started:
    stored = [store_start(state, pending, given) for pending in pending_starts]
    for run in stored:
        journal.note(state, run, "started" + "".join(f", skipping {name}" for name in run.skips), actor)
    if not stored:
        return Started(None, None)
    return Started(stored[0], admit(state, stored[0].id if foreground else None))


def refuse_recursion(state: State, caller: Run, chain: str) -> None:
    line = [caller, *runs.ancestors(state, caller)]
    if ancestor := next((each for each in line if each.chain.lower() == chain.lower()), None):
        raise PcError(f"{ancestor.chain} cannot run inside its own run {ancestor.id}.")
    if len(line) > limits.SUBCHAIN_DEPTH:
        raise PcError(
            f"subchains may nest {limits.SUBCHAIN_DEPTH} levels deep, and {chain} is past that limit."
        )


def branch_when_skipped(step: Step) -> str | None:
    kind = process_type(step.type)
    params = kind.read(step)
    branch = kind.default_branch(params)
    if branch is None and kind.branches(params):
        raise PcError(f"{step.name} cannot be skipped: it has no `otherwise`, so no branch would be taken.")
    return branch


def calling_step(state: State) -> tuple[Run, int] | None:
    """The run and the instance, in this project, whose process has called `pc`."""
    variables = caller.environment()
    number = variables.get("PC_RUN_ID", "")
    for attempt in runs.open_attempts(state, int(number)) if number.isdecimal() else ():
        if attempt.id == variables.get(ATTEMPT_VARIABLE):
            return runs.get(state, int(number)), attempt.instance
    return None
