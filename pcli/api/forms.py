"""What a form of `pc serve` must know to say what will happen."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from msgspec.structs import replace

from pcli.api.actions import choices_in, stamp_of
from pcli.api.buttons import Buttons
from pcli.api.limited_reads import limited, opened_for, run_within
from pcli.api.rights import Order, Rights, named_chain
from pcli.api.tokens import Visitor
from pcli.chains.opening import project_masker
from pcli.core.chain import Chain
from pcli.core.flow.admission import may_supersede
from pcli.core.run import LIVE, Run
from pcli.core.secrets import MASK, Masker, has_secret_name, is_secret, secrets_in
from pcli.core.text import lookup, spelling
from pcli.core.token import Token, role_for
from pcli.errors import PcError
from pcli.reports.run import OpenApproval, open_approval, report_of
from pcli.runs import reach
from pcli.runs.starts import present_files
from pcli.store import approvals, runs, signals, standing
from pcli.store.state import State

_OFFERED_FILES = 200


class ParamField(NamedTuple):
    default: str | None  # masked
    is_secret: bool
    choices: list[str]


class FormFacts(NamedTuple):
    stamp: str = ""  # for `Order.seen`
    run: Run | None = None  # that it is about
    params: Mapping[str, ParamField] = {}
    files: Sequence[str] | None = None  # some on which the chain starts, if it starts on files
    overlap: str = ""
    live: Sequence[int] = ()  # the runs of the chain, or those that wait for the event
    giving_way: Sequence[int] = ()  # the runs that a start for the same work would supersede
    starts: Sequence[str] = ()  # the chains that start on the event
    culprits: Sequence[str] = ()
    buttons: Sequence[Order] = ()  # the repairs that bring new rows to a failed gate
    approval: OpenApproval | None = None
    outcome: str = ""  # what has become of a question that is no longer open


@limited
def form_facts(visitor: Visitor, order: Order) -> FormFacts:
    """Raises PcError if the token may not give the order."""
    token = visitor.token
    with opened_for(visitor) as state:
        Rights(state, token).require(order)
        facts = FormFacts()
        if order.verb == "start":
            facts = _of_start(state, named_chain(state, token, order.target).header)
        elif order.verb == "raise":
            started = reach.started_by(state, order.target)
            waiting = [run.id for run in signals.runs_waiting_for(state, order.target)]
            facts = FormFacts(params=_fields(state, started), live=waiting, starts=[x.name for x in started])
        elif order.verb not in ("pause", "resume") and not order.finding:
            facts = _of_run(state, token, order)
        return facts._replace(stamp=stamp_of(state, token, order))


def _of_start(state: State, header: Chain) -> FormFacts:
    live = [run for run in standing.live(state, header.name) if run.status in LIVE and not run.trial]
    plain = {"overlap": header.overlap, "pinned": False}
    giving_way = [run.id for run in live if may_supersede(replace(run, id=run.id + 1, **plain), run)]
    files: list[str] | None = None
    if header.start.file:
        files, masker = [], project_masker(state)
        with suppress(PcError):  # a folder cannot be read, which the monitor says
            names = sorted((masker.text(each.name) for each in present_files(state, header)), reverse=True)
            files = names[:_OFFERED_FILES]
    facts = FormFacts(params=_fields(state, [header]), files=files, overlap=header.overlap)
    return facts._replace(live=[run.id for run in live], giving_way=giving_way)


def _of_run(state: State, token: Token, order: Order) -> FormFacts:
    run = run_within(state, token, order.target)
    facts = FormFacts(run=run.masked())
    if role_for(order.verb) == "approver":
        for each in approvals.in_family(state, run):
            if each.id == order.wait_id and token.covers(each.run.chain):
                return facts._replace(approval=open_approval(state, each))
        return facts._replace(outcome=project_masker(state).text(_outcome(state, run, order.wait_id)))
    if order.verb == "repair" and not order.afresh_from:
        report = report_of(state, run)
        reloads = Buttons(state, token).of_reloads(report.reloads(order.step))
        return facts._replace(culprits=report.culprits, buttons=reloads)
    return facts


def _outcome(state: State, run: Run, wait_id: str | None) -> str:
    instances = {each.number: each for each in runs.instances(state, run.id)}
    for attempt in runs.attempts(state, run.id):
        if approvals.question_id(run.id, attempt.instance, attempt.number) == wait_id:
            return attempt.reason or (attempt.status if attempt.ended else instances[attempt.instance].reason)
    return ""


def _fields(state: State, chains: Iterable[Chain]) -> dict[str, ParamField]:
    fields: dict[str, ParamField] = {}
    listed, known = state.settings.secrets, project_masker(state).secrets
    for chain in chains:
        written = {name: default for name, default in chain.params.items() if default}
        masker = Masker(known | secrets_in(written, listed))
        for name, default in chain.params.items():
            by_name = is_secret(name, default) if default else has_secret_name(name)
            hidden = by_name or spelling(name, listed) is not None
            choices = [] if hidden else choices_in(lookup(chain.param_patterns, name) or "")
            field = ParamField(default and (MASK if hidden else masker.text(default)), hidden, choices)
            fields.setdefault(spelling(name, fields) or name, field)
    return fields
