"""The one way in which a visitor of `pc serve` changes anything, from the API and from the pages alike.

The token's rights are checked, the action is done and its idempotency key is stored in one transaction.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct

from pcli.alerts.findings.health import continue_stopped_runners
from pcli.api.access import actor
from pcli.api.limited_reads import TokenLimit, opened_for, run_within
from pcli.api.rights import Order, Rights, named_chain, require_role
from pcli.api.schedule import RaisedEvent
from pcli.api.tokens import Visitor
from pcli.chains.opening import project_masker
from pcli.core.chain import Chain
from pcli.core.run import LIVE, REPAIRABLE, Actor, ManualStart, Run
from pcli.core.text import harmless, listed, lookup
from pcli.core.timing.wall import day_of, parse_day
from pcli.core.token import Token, Verb
from pcli.core.values import NAME_PATTERN
from pcli.errors import FieldError, PcError, StaleError
from pcli.reports.run import RunSummary, report_of
from pcli.runs import acknowledge, approvals, ending, events, lifecycle, manual, reach, repair, scheduling
from pcli.runs.starts import declared_params, present_files
from pcli.store import idempotency, runs, schedules, signals, standing, versions
from pcli.store.credentials import digest_of
from pcli.store.state import State

LONGEST_REASON = 500
_MOST_STARTS_TOLD = 10
PARAM = "param."  # before a param's name, in the name of its field
_PLAIN_VALUE = re.compile(r"(?!-)(?!.*\.\.)[A-Za-z0-9_.:-]*")
_NOT_IN_PLAIN_WORDS = re.compile(r"[^\w .:-]|(?<![^ ])-|\.(?=\.)")


class Receipt(Struct):
    """What came of an order."""

    answer: dict[str, Any]
    run: int | None = None  # that was started or acted on
    remarks: list[str] = []
    is_repeat: bool = False  # its idempotency key had been used, so nothing was done
    obstacle: str = ""  # why that run is queued
    starts: list[str] = []  # of a raise or a resume: how the first of its runs stand
    is_doubtful: bool = False  # a remark says that something looks mistyped

    def as_json(self) -> dict[str, Any]:
        return self.answer


def perform(visitor: Visitor, order: Order, key: str | None = None) -> Receipt:
    """Returns once the action is stored, and waits for no run. With a `key`, it is done at most once."""
    token = visitor.token
    require_role(token, order.verb)
    with opened_for(visitor) as state:
        who = actor(state, visitor.requester._replace(reason=_one_line(order.reason)))
        who = msgspec.structs.replace(who, share=token.name if token.chains else "")
        checked = _with_start_file(state, token, order)  # no search for files may hold the state's lock
        with lifecycle.leaving_runs_to_daemon(), state.write():
            receipt = _once(state, token, order, key, lambda: _carry_out(state, token, checked, who))
        limit = TokenLimit(token, state)
        receipt.remarks = [each for each in receipt.remarks if not limit.tells_of_others(each)]
        if run := runs.find(state, receipt.run):
            report = limit.record(report_of(state, run))
            receipt.answer, receipt.obstacle = report.as_json(), report.obstacle
        elif started := receipt.answer.get("started"):
            made = filter(None, (runs.find(state, each) for each in started[:_MOST_STARTS_TOLD]))
            receipt.starts = [_how_it_starts(state, limit, each) for each in made if token.covers(each.chain)]
        return receipt


def _how_it_starts(state: State, limit: TokenLimit, run: Run) -> str:
    why = lifecycle.obstacle(state, run) if run.status == "queued" else ""
    why = run.reason if run.status == "skipped" else why
    return f"Run {run.id} of {run.chain} " + (
        f"is {run.status}: {limit.record(why)}." if why else "has started."
    )


def stamp_of(state: State, token: Token, order: Order) -> str:
    """It changes whenever the thing that the order is about does."""
    facts: list[object]
    if order.wait_id or order.finding:
        facts = []  # each names one question or finding
    elif order.verb == "raise":
        facts = [each.at for each in signals.latest_raises(state, order.target, 1)]
    elif order.verb in ("start", "pause", "resume"):
        facts = [each for each in schedules.pauses(state) if each.chain.lower() in ("", order.target.lower())]
        if order.verb == "start":
            version = named_chain(state, token, order.target)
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
    Rights(state, token).require(order)
    if order.seen is not None and order.seen != stamp_of(state, token, order):
        raise StaleError(
            "nothing was done, because this has changed since you opened the form.",
            hint="Go back, and see how it stands now.",
        )
    return _HANDLERS[order.verb](state, token, order, who)


def _once(state: State, token: Token, order: Order, key: str | None, act: Callable[[], Receipt]) -> Receipt:
    if key is None:
        return act()
    # The key is stored only as a hash, and salts that of the request, whose params may be secret.
    own_key = digest_of(f"{token.name.lower()} {key}")
    request = digest_of(key + msgspec.json.encode(order, order="sorted").decode())
    if kept := idempotency.find(state, own_key):
        if kept.request != request:
            raise FieldError(
                "key",
                "this Idempotency-Key was used for another request.",
                hint="Use a new key.",
                plain="This form has been sent already, with other values. Go back, and see what it did.",
            )
        return msgspec.structs.replace(msgspec.json.decode(kept.answer, type=Receipt), is_repeat=True)
    receipt = act()
    idempotency.keep(state, own_key, idempotency.KeptAnswer(request, msgspec.json.encode(receipt).decode()))
    return receipt


def _start(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    version = named_chain(state, token, order.target)
    chain = versions.chain(state, version.header.name, version.number)
    for name, value in declared_params(chain, order.params).items():
        _check_value(token, name, value, reach.inheriting(state, [chain], name))
    for name, default in chain.params.items():  # here, since the command line's hint offers `pc run`
        if default is None and lookup(order.params, name) is None:
            hint = "It has no default, so the request must give one."
            message = f"{chain.name} needs a value for the param {name}."
            raise FieldError(PARAM + name, message, hint=hint, plain=f"Fill in {name}: it has no default.")
    if order.date and ".." in order.date:
        raise FieldError(
            "date", "a start by HTTP takes one date, and no range.", hint="Start each day by itself."
        )
    if order.date is not None:  # here, since the command line's hint offers a range
        today = day_of(state.clock(), state.zone(chain.timezone))
        try:
            parse_day(order.date, today, "Write it like 2027-01-04, or yesterday.")
        except PcError as error:
            raise FieldError("date", error.message, hint=error.hint) from None
    if order.file == "":
        message = f"by HTTP, `file` must be there, and match a pattern in the `start` of {chain.name}."
        raise FieldError("file", message, plain=f"That is not one of the files on which {chain.name} starts.")
    wanted = ManualStart(order.params, dates=order.date, file=order.file)
    remarks: list[str] = []
    run, _ = manual.start(state, version, wanted, who, foreground=False, tell=remarks.append)
    assert run is not None, "only `missing` can leave no date"
    return msgspec.structs.replace(_receipt(run, remarks), is_doubtful=bool(remarks))


def _with_start_file(state: State, token: Token, order: Order) -> Order:
    """With the file's whole path, or "" if it could not start the chain: a token may have no other read."""
    if order.file is None:
        return order
    present = present_files(state, named_chain(state, token, order.target).header)
    path = next((each.path for each in present if order.file in (each.name, each.path)), "")
    return msgspec.structs.replace(order, file=path)


def _raise(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    event = order.target
    started, interrupted = reach.started_by(state, event), reach.interrupted_for(state, event)
    for name, value in order.params.items():
        if not NAME_PATTERN.fullmatch(name):
            message = f"{name!r} cannot be a param's name."
            raise FieldError(PARAM + name, message, hint="Use letters, digits, _ and -.")
        _check_value(token, name, value, [*reach.inheriting(state, started, name), *interrupted])
    origin = f"{who.user}: {who.reason}" if who.reason else who.user
    secrets = project_masker(state).secrets
    effects = events.raise_event(state, event, order.params, origin, secrets, share=who.share)
    audience = None if any(effects) else events.audience_of(state, event)
    if audience:
        audience = audience._replace(unscheduled=list(filter(token.covers, audience.unscheduled)))
    unused = events.unused_params(state, event, order.params)
    raised = RaisedEvent(event, effects.started, effects.woken, effects.remarks, {}, audience, unused)
    remarks = [*raised.remarks, *(sentence for sentence, _ in raised.consequences())]
    return Receipt(raised.as_json(), None, remarks, is_doubtful=bool(unused))


def _repair(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    run = run_within(state, token, order.target)
    repaired = repair.repair(state, run.id, [order.step] if order.step else [], order.afresh_from, who)
    return _receipt(run, repaired.remarks)


def _skip(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    run = run_within(state, token, order.target)
    if not order.step:
        raise PcError("skip needs a step.", hint=f"`pc log {run.id}` shows the run's steps.")
    return _receipt(run, repair.skip(state, run.id, order.step, who).remarks)


def _cancel(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    run = run_within(state, token, order.target)
    if order.step:
        ending.cancel_step(state, run.id, order.step, who)
    else:
        ending.cancel(state, run.id, who)
    state.after_commit(continue_stopped_runners, lambda: continue_stopped_runners(state, run.id))
    return _receipt(run)


def _acknowledge(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    if order.finding:
        chain = named_chain(state, token, order.target).header.name
        was_open = acknowledge.acknowledge_without_run(state, chain, order.finding, who)
        return Receipt({"acknowledged": was_open}, None, [] if was_open else ["That finding is not open."])
    run = run_within(state, token, order.target)
    if order.step:
        raise PcError("ack is for a whole run, and takes no step.")
    was_open = bool(acknowledge.acknowledge(state, run.id, who))
    return _receipt(run, [] if was_open else [f"Run {run.id} has no open finding."])


def _answer(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    approves = order.verb == "approve"
    asking = approvals.answer(
        state, order.target, order.step, approves, who, order.wait_id, _plain_words, token.covers
    )
    return _receipt(asking.run)


def _pause_or_resume(state: State, token: Token, order: Order, who: Actor) -> Receipt:
    names = [named_chain(state, token, order.target).header.name] if order.target else []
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
    if len(line) > LONGEST_REASON or harmless(line) != line:
        raise FieldError(
            "reason", f"a reason may have up to {LONGEST_REASON} characters, and no control characters."
        )
    return line or None


def _plain_words(reason: str) -> str:
    """An answer's reason reaches later steps, as a param does. Refusing a comma would only annoy people."""
    return _NOT_IN_PLAIN_WORDS.sub("_", reason)


def _check_value(token: Token, name: str, value: str, chains: list[Chain]) -> None:
    """Every chain that gets the value must allow it. The message leaves the value out: it may be secret."""
    patterns = [(chain.name, lookup(chain.param_patterns, name)) for chain in chains] or [("the chain", None)]
    for chain, pattern in patterns:
        if "\0" not in value and re.fullmatch(_PLAIN_VALUE if pattern is None else pattern, value):
            continue
        field = PARAM + name
        if chains and not token.covers(chain):  # a follower, whose name and pattern the token may not see
            raise FieldError(
                field,
                f"the value of {name} also reaches a chain outside {', '.join(token.chains)}, "
                "which does not allow it.",
            )
        if pattern is None:
            raise FieldError(
                field,
                f"by HTTP, {name} may hold only letters, digits and _.:-, with no .. and no leading -.",
                hint=f"To allow more, give it a pattern in `param_patterns` of {chain}.",
                plain=f"{name} takes only the letters A to Z, digits and _ . : - with no space, no two dots "
                "in a row and no - at the start.",
            )
        choices = choices_in(pattern)
        advice = (
            f"It takes {listed(choices, 'or')}." if choices else "Whoever maintains it can say which it does."
        )
        raise FieldError(
            field,
            f"the value of {name} does not match {pattern}, its pattern in {chain}.",
            plain=f"{chain} does not take this value for {name}. {advice}",
        )


def choices_in(pattern: str) -> list[str]:
    """The values of a pattern that only lists some, like `1000|2000`."""
    return pattern.split("|") if re.fullmatch(r"[\w -]+(\|[\w -]+)*", pattern) else []
