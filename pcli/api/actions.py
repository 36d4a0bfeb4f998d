"""The one way in which a visitor of `pc serve` changes anything, from the API and from the pages alike.

The token's rights are checked, the action is done and its idempotency key is stored in one transaction.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from pcli.alerts.findings.health import continue_stopped_runners
from pcli.api.access import actor
from pcli.api.limited_reads import TokenLimit, missing_as_not_found, opened_for, require_chain, run_within
from pcli.api.schedule import RaisedEvent
from pcli.api.tokens import Visitor
from pcli.chains.opening import project_masker
from pcli.chains.selection import active_chain
from pcli.core.chain import Chain
from pcli.core.flow.machine import Flow, Graph
from pcli.core.flow.repair import acted_after
from pcli.core.run import LIVE, REPAIRABLE, Actor, ManualStart, Run
from pcli.core.text import lookup
from pcli.core.timing.wall import day_of, parse_day
from pcli.core.token import Token, Verb, role_for
from pcli.core.values import NAME_PATTERN
from pcli.errors import NotAllowedError, PcError, StaleError
from pcli.reports.run import RunSummary, report_of
from pcli.runs import acknowledge, approvals, ending, events, lifecycle, manual, reach, repair, scheduling
from pcli.runs.starts import declared_params, present_files
from pcli.runs.targets import find_step
from pcli.steps.registry import subchain_of, type_of
from pcli.store import idempotency, runs, schedules, standing, versions
from pcli.store.approvals import in_family
from pcli.store.credentials import digest_of
from pcli.store.state import State

LONGEST_REASON = 500
_PLAIN_VALUE = re.compile(r"(?!-)(?!.*\.\.)[A-Za-z0-9_.:-]*")
_NOT_IN_PLAIN_WORDS = re.compile(r"[^\w .:-]|(?<![^ ])-|\.(?=\.)")


class Order(Struct, frozen=True):
    """What a visitor asks for."""

    verb: Verb
    target: str  # a chain for start, pause and resume, where "" pauses all; an event for raise; else a run
    reason: str | None = None
    step: str | None = None
    params: dict[str, str] = {}
    date: str | None = None
    wait_id: str | None = None  # an `OpenApproval.id`, so that a stale page cannot answer a newer question
    finding: str | None = None  # for ack: the key of a finding that has no run; the target is then its chain
    afresh_from: str | None = None  # for repair: a step that runs again, with all that follows it
    seen: str | None = None  # what `stamp_of` gave when the form was opened; None if there is no form
    by: str | None = None  # for resume: whose pause ends, if not the token's own
    file: str | None = None  # for start: one of the files on which the chain starts


class Receipt(Struct):
    """What came of an order."""

    answer: dict[str, Any]
    run: int | None = None  # that was started or acted on
    remarks: list[str] = []
    is_repeat: bool = False  # its idempotency key had been used, so nothing was done

    def as_json(self) -> dict[str, Any]:
        return self.answer


def perform(visitor: Visitor, order: Order, key: str | None = None) -> Receipt:
    """Returns once the action is stored, and waits for no run. With a `key`, it is done at most once."""
    token = visitor.token
    require_role(token, order.verb)
    with opened_for(visitor) as state:
        who = actor(state, visitor.requester._replace(reason=_one_line(order.reason)))
        checked = _with_start_file(state, token, order)  # no search for files may hold the state's lock
        with lifecycle.leaving_runs_to_daemon(), state.write():
            receipt = _once(state, token, order, key, lambda: _carry_out(state, token, checked, who))
        limit = TokenLimit(token, state)
        receipt.remarks = [each for each in receipt.remarks if not limit.tells_of_others(each)]
        if run := runs.find(state, receipt.run):
            receipt.answer = limit.record(report_of(state, run)).as_json()
        return receipt


def stamp_of(visitor: Visitor, order: Order) -> str:
    """It changes whenever the thing that the order is about does."""
    with opened_for(visitor) as state:
        return _stamp(state, visitor.token, order)


def _stamp(state: State, token: Token, order: Order) -> str:
    facts: list[object]
    if order.wait_id or order.finding:
        facts = []  # each names one question or finding
    elif order.verb in ("start", "pause", "resume"):
        facts = [each for each in schedules.pauses(state) if each.chain.lower() in ("", order.target.lower())]
        if order.verb == "start":
            version = _named_chain(state, token, order.target)
            newest = runs.page(state, [version.header.name], set(), None, 1)
            facts += [version.number, *(run.id for run in newest)]
    else:
        run = standing.of(state, run_within(state, token, order.target))
        instances = standing.instances(state, run)
        if order.step:
            step = order.step.lower()
            about = [each for each in instances if step in (each.step.lower(), each.label.lower())]
            facts = [run.id]
        else:
            about = [each for each in instances if each.status in REPAIRABLE]
            facts = [
                run.id,
                run.round,
                run.status in LIVE or run.status,
                run.is_late(state.clock()),
                run.acknowledged,
            ]
        facts += [(each.number, each.status, each.attempts, each.replaced) for each in about]
    return digest_of(ascii(facts))[:16]


def _carry_out(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    if order.seen is not None and order.seen != _stamp(state, token, order):
        raise StaleError(
            "nothing was done, because this has changed since you opened the form.",
            hint="Go back, and see how it stands now.",
        )
    return _HANDLERS[order.verb](state, token, order, who)


def require_role(token: Token, verb: Verb) -> None:
    if not token.may(verb):
        raise NotAllowedError(
            f"only an {role_for(verb)} can {verb}, and the token {token.name} is "
            f"{'a' if token.role == 'viewer' else 'an'} {token.role}."
        )


def _once(state: State, token: Token, order: Order, key: str | None, act: Callable[[], Receipt]) -> Receipt:
    if key is None:
        return act()
    # The key is stored only as a hash, and salts that of the request, whose params may be secret.
    own_key = digest_of(f"{token.name.lower()} {key}")
    request = digest_of(key + msgspec.json.encode(order, order="sorted").decode())
    if kept := idempotency.find(state, own_key):
        if kept.request != request:
            raise PcError("this Idempotency-Key was used for another request.", hint="Use a new key.")
        return msgspec.structs.replace(msgspec.json.decode(kept.answer, type=Receipt), is_repeat=True)
    receipt = act()
    idempotency.keep(state, own_key, idempotency.KeptAnswer(request, msgspec.json.encode(receipt).decode()))
    return receipt


def _start(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    version = _named_chain(state, token, order.target)
    chain = versions.chain(state, version.header.name, version.number)
    _require_all(token, reach.with_subchains(state, [chain]), f"{chain.name} runs a subchain")
    _refuse_holding_up(state, token, [chain])
    for name, value in declared_params(chain, order.params).items():
        _check_value(token, name, value, reach.inheriting(state, [chain], name))
    for name, default in chain.params.items():  # here, since the command line's hint offers `pc run`
        if default is None and lookup(order.params, name) is None:
            hint = "It has no default, so the request must give one."
            raise PcError(f"{chain.name} needs a value for the param {name}.", hint=hint)
    if order.date and ".." in order.date:
        raise PcError("a start by HTTP takes one date, and no range.", hint="Start each day by itself.")
    if order.date is not None:  # here, since the command line's hint offers a range
        today = day_of(state.clock(), state.zone(chain.timezone))
        parse_day(order.date, today, "Write it like 2027-01-04, or yesterday.")
    if order.file == "":
        raise PcError(f"by HTTP, `file` must be there, and match a pattern in the `start` of {chain.name}.")
    wanted = ManualStart(order.params, dates=order.date, file=order.file)
    run, _ = manual.start(state, version, wanted, who, foreground=False)
    assert run is not None, "only `missing` can leave no date"
    return _receipt(run)


def _with_start_file(state: State, token: Token, order: Order) -> Order:
    """With the file's whole path, or "" if it could not start the chain: a token may have no other read."""
    if order.file is None:
        return order
    present = present_files(state, _named_chain(state, token, order.target).header)
    path = next((each.path for each in present if order.file in (each.name, each.path)), "")
    return msgspec.structs.replace(order, file=path)


def _raise(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    event = order.target
    started, interrupted = reach.started_by(state, event), reach.interrupted_for(state, event)
    if token.chains and not (started or interrupted):
        raise NotAllowedError(f"no chain of the token {token.name} listens for {event}.")
    _require_all(token, reach.with_subchains(state, [*started, *interrupted]), f"{event} reaches a chain")
    _refuse_holding_up(state, token, started)
    for name, value in order.params.items():
        if not NAME_PATTERN.fullmatch(name):
            raise PcError(f"{name!r} cannot be a param's name.", hint="Use letters, digits, _ and -.")
        _check_value(token, name, value, [*reach.inheriting(state, started, name), *interrupted])
    origin = f"{who.user}: {who.reason}" if who.reason else who.user
    effects = events.raise_event(state, event, order.params, origin, project_masker(state).secrets)
    audience = None if any(effects) else events.audience_of(state, event)
    if audience:
        audience = audience._replace(unscheduled=list(filter(token.covers, audience.unscheduled)))
    raised = RaisedEvent(event, effects.started, effects.woken, effects.remarks, {}, audience)
    return Receipt(
        raised.as_json(), None, [*raised.remarks, *(sentence for sentence, _ in raised.consequences())]
    )


def _repair(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    run = _run_to_change(state, token, order)
    if order.afresh_from:
        _refuse_used_answer(state, run, order.afresh_from)
    repaired = repair.repair(state, run.id, [order.step] if order.step else [], order.afresh_from, who)
    return _receipt(run, repaired.remarks)


def _skip(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    run = _run_to_change(state, token, order)
    if not order.step:
        raise PcError("skip needs a step.", hint=f"`pc log {run.id}` shows the run's steps.")
    _refuse_approval(state, run, order.step, "skipped")
    return _receipt(run, repair.skip(state, run.id, order.step, who).remarks)


def _cancel(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    run = _run_to_change(state, token, order)
    if order.step:
        _refuse_approval(state, run, order.step, "cancelled")  # its error links would fire, as at a rejection
        ending.cancel_step(state, run.id, order.step, who)
    else:
        ending.cancel(state, run.id, who)
    state.after_commit(continue_stopped_runners, lambda: continue_stopped_runners(state, run.id))
    return _receipt(run)


def _acknowledge(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    if order.finding:
        chain = _named_chain(state, token, order.target).header.name
        was_open = acknowledge.acknowledge_without_run(state, chain, order.finding, who)
        return Receipt({"acknowledged": was_open}, None, [] if was_open else ["That finding is not open."])
    run = run_within(state, token, order.target)
    if order.step:
        raise PcError("ack is for a whole run, and takes no step.")
    _require_all(token, reach.with_subchains(state, [_chain_of(state, run)]), f"run {run.id} has a subchain")
    was_open = bool(acknowledge.acknowledge(state, run.id, who))
    return _receipt(run, [] if was_open else [f"Run {run.id} has no open finding."])


def _answer(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    run = run_within(state, token, order.target)
    chains = [each.run.chain for each in in_family(state, run)]
    if chains and not any(map(token.covers, chains)):
        require_chain(token, chains[0])
    approves = order.verb == "approve"
    asking = approvals.answer(
        state, order.target, order.step, approves, who, order.wait_id, _plain_words, token.covers
    )
    return _receipt(asking.run)


def _pause_or_resume(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    if order.target:
        names = [_named_chain(state, token, order.target).header.name]
        _require_all(token, reach.callers(state, names[0]), f"{names[0]} is a subchain of a chain")
    elif token.chains:
        raise NotAllowedError(f"the token {token.name} is limited, and cannot {order.verb} all chains.")
    else:
        names = []
    if order.verb == "pause":
        scheduling.pause(state, names, who)
        return Receipt({"chains": names, "started": []})
    started = scheduling.resume(state, names, who, order.by).started
    left = [each for each in schedules.pauses(state) if each.chain in ("", *names)]
    remarks = [f"Still paused: {each.chain or 'all chains'}, by {each.user}." for each in left]
    return Receipt({"chains": names, "started": [run.id for run in started]}, None, remarks)


_HANDLERS: Mapping[Verb, Callable[[State, Token, Order, Actor], Receipt]] = {
    "start": _start,
    "raise": _raise,
    "repair": _repair,
    "skip": _skip,
    "cancel": _cancel,
    "ack": _acknowledge,
    "approve": _answer,
    "reject": _answer,
    "pause": _pause_or_resume,
    "resume": _pause_or_resume,
}


def _receipt(run: Run, remarks: Iterable[str] = ()) -> Receipt:
    return Receipt(RunSummary(run.masked()).as_json(), run.id, list(remarks))


def _one_line(reason: str | None) -> str | None:
    line = " ".join((reason or "").split())
    if len(line) > LONGEST_REASON or not line.isprintable():
        raise PcError(f"a reason may have up to {LONGEST_REASON} characters, and no control characters.")
    return line or None


def _plain_words(reason: str) -> str:
    """An answer's reason reaches later steps, as a param does. Refusing a comma would only annoy people."""
    return _NOT_IN_PLAIN_WORDS.sub("_", reason)


def _named_chain(state: State, token: Token, name: str) -> versions.Version:
    """By its name only. The command line also takes a pattern or a path."""
    require_chain(token, name)
    with missing_as_not_found(token):
        if not NAME_PATTERN.fullmatch(name):
            raise PcError(f"{name!r} is not a chain's name.")
        return active_chain(state, name)


def _chain_of(state: State, run: Run) -> Chain:
    return versions.chain(state, run.chain, run.version)


def _run_to_change(state: State, token: Token, order: Order) -> Run:
    """Its meta chains go on or fail with it, and so do their other subchains."""
    run = run_within(state, token, order.target)
    line = [run, *runs.ancestors(state, run)]
    chains = [_chain_of(state, each) for each in line]
    chains += reach.active(state, (each.chain for each in line))  # a repair may take the active version
    _require_all(token, reach.with_subchains(state, chains), f"run {run.id} has a meta chain or subchain")
    if order.verb != "cancel" or order.step:  # else nothing goes on
        _refuse_holding_up(state, token, chains)
    return run


def _require_all(token: Token, chains: Iterable[Chain], link: str) -> None:
    if not all(token.covers(chain.name) for chain in chains):
        raise NotAllowedError(
            f"{link} outside {', '.join(token.chains)}, the limit of the token {token.name}."
        )


def _refuse_holding_up(state: State, token: Token, chains: Sequence[Chain]) -> None:
    """Call it before the token sets these chains to work."""
    if token.chains and chains:
        rivals = reach.rivals(state, reach.with_subchains(state, chains))
        _require_all(token, rivals, "this could hold up, at a lock or a subchain, a chain")


def _refuse_approval(state: State, run: Run, typed: str, done: str) -> None:
    step = find_step(_chain_of(state, run), typed.partition("[")[0])  # an item counts as its step
    if approvals.approval_within(state, run, step):
        raise NotAllowedError(
            f"{step.name} is an approval or holds one, so it cannot be {done} here.",
            hint="An approver can approve or reject it.",
        )


def _refuse_used_answer(state: State, run: Run, typed: str) -> None:
    """One answer lets a step act once. An approval that runs afresh itself asks anew."""
    chain = _chain_of(state, run)
    first, flow = find_step(chain, typed), Flow(Graph(chain), runs.instances(state, run.id))
    for step in (each for each in chain.steps if type_of(each).needs_answer or subchain_of(each)):
        if (acted := acted_after(flow, step.name, first.name)) and approvals.approval_within(
            state, run, step
        ):
            raise NotAllowedError(
                f"{acted} has already run on the approval of {step.name}, and needs a new one to run again.",
                hint=f"Repair from {step.name}, which asks anew.",
            )


def _check_value(token: Token, name: str, value: str, chains: list[Chain]) -> None:
    """Every chain that gets the value must allow it. The message leaves the value out: it may be secret."""
    patterns = [(chain.name, lookup(chain.param_patterns, name)) for chain in chains] or [("the chain", None)]
    for chain, pattern in patterns:
        if "\0" not in value and re.fullmatch(_PLAIN_VALUE if pattern is None else pattern, value):
            continue
        if chains and not token.covers(chain):  # a follower, whose name and pattern the token may not see
            raise PcError(
                f"the value of {name} also reaches a chain outside {', '.join(token.chains)}, "
                "which does not allow it."
            )
        if pattern is None:
            raise PcError(
                f"by HTTP, {name} may hold only letters, digits and _.:-, with no .. and no leading -.",
                hint=f"To allow more, give it a pattern in `param_patterns` of {chain}.",
            )
        raise PcError(f"the value of {name} does not match {pattern}, its pattern in {chain}.")
