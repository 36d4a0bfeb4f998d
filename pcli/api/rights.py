"""What a token may do. An action asks here before it acts, and a page before it shows a button."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import cached_property

from msgspec import Struct

from pcli.api.limited_reads import missing_as_not_found, require_chain, run_within
from pcli.chains.selection import active_chain
from pcli.core.chain import Chain
from pcli.core.flow.machine import Flow, Graph
from pcli.core.flow.repair import acted_after
from pcli.core.run import Run
from pcli.core.token import Token, Verb, role_for
from pcli.core.values import NAME_PATTERN
from pcli.errors import NotAllowedError, PcError
from pcli.runs import reach
from pcli.runs.approvals import approval_within
from pcli.runs.targets import find_step
from pcli.steps.registry import subchain_of, type_of
from pcli.store import approvals, runs, versions
from pcli.store.state import State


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


def require_role(token: Token, verb: Verb) -> None:
    if not token.may(verb):
        raise NotAllowedError(
            f"only an {role_for(verb)} can {verb}, and the token {token.name} is "
            f"{'a' if token.role == 'viewer' else 'an'} {token.role}."
        )


def named_chain(state: State, token: Token, name: str) -> versions.Version:
    """By its name only. The command line also takes a pattern or a path."""
    require_chain(token, name)
    with missing_as_not_found(token):
        if not NAME_PATTERN.fullmatch(name):
            raise PcError(f"{name!r} is not a chain's name.")
        return active_chain(state, name)


class Rights:
    """It remembers its answers, so it serves for one page or one action."""

    def __init__(self, state: State, token: Token) -> None:
        self._state, self._token = state, token
        self._refusals: dict[Hashable, PcError | None] = {}

    def allow(self, order: Order) -> bool:
        try:
            self.require(order)
        except PcError:
            return False
        return True

    def require(self, order: Order) -> None:
        verb, target = order.verb, order.target
        require_role(self._token, verb)
        if self._token.chains:
            goes_on = verb not in ("ack", "cancel") or bool(order.step)
            self._once(self._require_chains, verb, target, bool(order.finding), goes_on)
        if order.step and verb in ("skip", "cancel"):  # a cancel fires the error links, as a rejection does
            self._once(self._refuse_approval, verb, target, order.step.partition("[")[0])
        if order.afresh_from and verb == "repair":
            self._once(self._refuse_used_answer, target, order.afresh_from)

    def _once(self, check: Callable[..., None], *values: Hashable) -> None:
        if (key := (check.__name__, *values)) not in self._refusals:
            try:
                check(*values)
                self._refusals[key] = None
            except PcError as error:
                self._refusals[key] = error
        if refusal := self._refusals[key]:
            raise refusal

    def _require_chains(self, verb: Verb, target: str, is_finding: bool, goes_on: bool) -> None:
        state, token = self._state, self._token
        if verb == "raise":
            started, interrupted = reach.started_by(state, target), reach.interrupted_for(state, target)
            if not (started or interrupted):
                raise NotAllowedError(f"no chain of the token {token.name} listens for {target}.")
            self._require_with_subchains([*started, *interrupted], f"{target} reaches a chain")
            self._refuse_holding_up(started)
        elif verb in ("pause", "resume") and not target:
            raise NotAllowedError(f"the token {token.name} is limited, and cannot {verb} all chains.")
        elif verb in ("start", "pause", "resume") or is_finding:
            name = (version := named_chain(state, token, target)).header.name
            if verb == "start":
                chain = versions.chain(state, name, version.number)
                self._require_with_subchains([chain], f"{name} runs a subchain")
                self._refuse_holding_up([chain])
            elif not is_finding:
                self._require_all(reach.callers(self._sharing, name), f"{name} is a subchain of a chain")
        else:
            self._require_run(verb, run_within(state, token, target), goes_on)

    def _require_run(self, verb: Verb, run: Run, goes_on: bool) -> None:
        if role_for(verb) == "approver":
            asking = [each.run.chain for each in approvals.in_family(self._state, run)]
            if asking and not any(map(self._token.covers, asking)):
                require_chain(self._token, asking[0])
        else:  # its meta chains go on, fail or are acknowledged with it, and so do their other subchains
            line = [run, *runs.ancestors(self._state, run)]
            chains = list(map(self._chain_of, line))
            chains += reach.active(self._state, (each.chain for each in line))  # a repair may take these
            self._require_with_subchains(chains, f"run {run.id} has a meta chain or subchain")
            if goes_on:
                self._refuse_holding_up(chains)

    def _require_with_subchains(self, chains: Iterable[Chain], link: str) -> None:
        self._require_all(reach.with_subchains(self._state, chains), link)

    def _require_all(self, chains: Iterable[Chain], link: str) -> None:
        token = self._token
        if not all(token.covers(chain.name) for chain in chains):
            raise NotAllowedError(
                f"{link} outside {', '.join(token.chains)}, the limit of the token {token.name}."
            )

    def _refuse_holding_up(self, chains: Sequence[Chain]) -> None:
        """For chains that the token would set to work."""
        rivals = reach.rivals(self._sharing, reach.with_subchains(self._state, chains))
        self._require_all(rivals, "this could hold up, at a lock or a subchain, a chain")

    def _refuse_approval(self, verb: Verb, reference: str, typed: str) -> None:
        run = run_within(self._state, self._token, reference)
        step = find_step(self._chain_of(run), typed)
        if approval_within(self._state, run, step):
            done = "skipped" if verb == "skip" else "cancelled"
            raise NotAllowedError(
                f"{step.name} is an approval or holds one, so it cannot be {done} here.",
                hint="An approver can approve or reject it.",
            )

    def _refuse_used_answer(self, reference: str, typed: str) -> None:
        """One answer lets a step act once. An approval that runs afresh itself asks anew."""
        state, run = self._state, run_within(self._state, self._token, reference)
        chain = self._chain_of(run)
        first, flow = find_step(chain, typed), Flow(Graph(chain), runs.instances(state, run.id))
        for step in (each for each in chain.steps if type_of(each).needs_answer or subchain_of(each)):
            if (acted := acted_after(flow, step.name, first.name)) and approval_within(state, run, step):
                raise NotAllowedError(
                    f"{acted} has already run on the approval of {step.name}, and needs a new one to run "
                    "again.",
                    hint=f"Repair from {step.name}, which asks anew.",
                )

    def _chain_of(self, run: Run) -> Chain:
        return versions.chain(self._state, run.chain, run.version)

    @cached_property
    def _sharing(self) -> list[Chain]:
        return reach.sharing(self._state)
