"""Starts that a person or a script asks for: `pc run`, `pc start` and `pc schedule`."""

from collections.abc import Sequence
from datetime import date

from msgspec.structs import replace

from pcli.errors import PcError, did_you_mean
from pcli.model import limits
from pcli.model.chain import Chain, Step
from pcli.model.names import spelling
from pcli.model.run import Actor, ManualStart, Run, StartRequest
from pcli.process_types.registry import process_type
from pcli.runs import environment
from pcli.runs.admission import Ticket
from pcli.runs.approvals import refuse_passing
from pcli.runs.lifecycle import admit
from pcli.runs.starts import caused_by, declared_params, store_start
from pcli.store import journal, runs, versions
from pcli.store.state import State
from pcli.system import caller
from pcli.system.child import ATTEMPT_VARIABLE
from pcli.timing.wall import day_of


def start(
    state: State, version: versions.Version, order: ManualStart, actor: Actor, foreground: bool
) -> tuple[Run, Ticket | None]:
    """In the foreground the caller gets the ticket to be the runner, unless the run must queue."""
    header = version.header
    request = StartRequest(header.name, "manual", actor.user, declared_params(header, order.params))
    if order.skips:
        chain = versions.chain(state, header.name, version.number)
        request = replace(request, skips=_skips(state, chain, order.skips, request.params))
    given = environment.of_caller(state)
    with state.write():
        if calling := _calling_step(state):
            parent, instance = calling
            given.secrets.update(environment.of_run(state, parent).secrets)
            refuse_recursion(state, parent, header.name)
            if foreground:
                request = replace(
                    caused_by(parent, request), parent=parent.id, parent_instance=instance, must_queue=True
                )
        if order.dates:
            first, last = parse_dates(order.dates)
            request = replace(
                request, date=first, last_date=last, keep_going=order.keep_going, pinned=True, slot=None
            )
            today = day_of(state.clock(), state.zone(header.timezone)).isoformat()
            request = replace(
                request,
                must_queue=request.must_queue or last is not None,
                is_backfill=last is not None or first < today,
            )
        run = store_start(state, request, given)
        journal.note(state, run, "started" + "".join(f", skipping {name}" for name in request.skips), actor)
        return run, admit(state, run.id if foreground else None)


def parse_dates(typed: str) -> tuple[str, str | None]:
    try:
        first, *rest = (date.fromisoformat(part.strip()).isoformat() for part in typed.split("..", 1))
    except ValueError:
        hint = "Write it like 2027-01-04, or 2027-01-01..2027-01-31."
        raise PcError(f"{typed!r} is not a date or a range of dates.", hint=hint) from None
    if rest and rest[0] < first:
        raise PcError(f"the range {typed} ends before it begins.")
    return first, rest[0] if rest else None


def refuse_recursion(state: State, caller: Run, chain: str) -> None:
    line = [caller, *runs.ancestors(state, caller)]
    if ancestor := next((each for each in line if each.chain.lower() == chain.lower()), None):
        raise PcError(f"{ancestor.chain} cannot run inside its own run {ancestor.id}.")
    if len(line) > limits.SUBCHAIN_DEPTH:
        raise PcError(
            f"subchains may nest {limits.SUBCHAIN_DEPTH} levels deep, and {chain} is past that limit."
        )


def find_step(chain: Chain, typed: str) -> Step:
    steps = {step.name: step for step in chain.steps}
    if name := spelling(typed, steps):
        return steps[name]
    hint = did_you_mean(typed, steps) or f"`pc plan {chain.name}` shows its steps."
    raise PcError(f"{chain.name} has no step {typed}.", hint=hint)


def branch_when_skipped(step: Step) -> str | None:
    kind = process_type(step.type)
    params = kind.read(step)
    branch = kind.default_branch(params)
    if branch is None and kind.branches(params):
        raise PcError(f"{step.name} cannot be skipped: it has no `otherwise`, so no branch would be taken.")
    return branch


def _skips(state: State, chain: Chain, typed: Sequence[str], given: dict[str, str]) -> list[str]:
    steps = [find_step(chain, name) for name in typed]
    for step in steps:
        refuse_passing(state, step, {name: text or "" for name, text in chain.params.items()} | given)
        branch_when_skipped(step)
    return [step.name for step in steps]


def _calling_step(state: State) -> tuple[Run, int] | None:
    """The run and the instance, in this project, whose process has called `pc`."""
    variables = caller.environment()
    number = variables.get("PC_RUN_ID", "")
    for attempt in runs.open_attempts(state, int(number)) if number.isdecimal() else ():
        if attempt.id == variables.get(ATTEMPT_VARIABLE):
            return runs.get(state, int(number)), attempt.instance
    return None
