"""`notify` on chains and steps, and whose failures nobody would hear of.

These only store messages, so no mail server can hold up a run.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

from msgspec.structs import replace

from pcli.alerts.findings import run_findings
from pcli.alerts.findings.run_findings import DAY, Finding
from pcli.alerts.messages import queueing, trackers, wording
from pcli.alerts.messages.message import Message
from pcli.alerts.messages.recipients import Address, resolve
from pcli.core.chain import ALWAYS, ERROR, RECOVERY, SUCCESS, WARNING, Chain, Notify
from pcli.core.placeholders import Scope, fill
from pcli.core.run import Instance, Run, as_sent, step_values
from pcli.core.secrets import Masker, recipient_secrets, secrets_in
from pcli.core.settings import project_secrets
from pcli.core.text import matches
from pcli.errors import PcError
from pcli.steps.registry import subchain_of, type_of
from pcli.store import daemon_files, outbox, past_runs, runs, versions
from pcli.store.approvals import Asking
from pcli.store.outbox import FindingKey
from pcli.store.state import State

_TOLD_SINGLY = 5  # sets of params for which one address hears of one failure in an hour; more are gathered
_STILL_IN_USE = 8 * DAY  # a watchdog that cron runs is known only by its passes


class _Likeness(NamedTuple):
    """What the repeats of a message share."""

    matter: str
    params: str
    spell: str = ""

    def signature(self, state: State, address: str) -> str:
        stem = f"{self.matter}\n"
        recent = {each.partition(stem)[2] for each in outbox.recent_signatures(state, address, stem)}
        if self.params in recent or len(recent - {outbox.ANY_PARAMS}) < _TOLD_SINGLY:
            return self.spell + stem + self.params
        return stem + outbox.ANY_PARAMS


def step_ended(
    state: State, run: Run, chain: Chain, instance: Instance, scope: Scope, masker: Masker
) -> None:
    """Call in the transaction that saves the instance, once its retries are used up."""
    if run.trial:
        return
    step = next(each for each in chain.steps if each.name == instance.step)
    key = f"{run.id}:{instance.number}:{instance.round}"
    cautions = [as_sent(each, instance.sendable) for each in instance.warnings or ()]
    if instance.item_of:
        step = replace(step, notify=())  # the step's own recipients hear once, when all items have ended
    if rules := _wanting(step.notify, WARNING):
        found = past_runs.warnings_of_run(state, run.id, to_send=True)
        cautions = [each.message for each in found if each.step == step.name]
    if rules and cautions:
        _Audience(state, chain, run, rules, scope, masker).tell_warnings(key, cautions, step.name)
    # A step that tells of its own success has an incident of its own, which that success closes.
    has_own = step.may_fail or _wanting(step.notify, SUCCESS)
    incident = trackers.incident_key(state.folder, f"step {run.id} {step.name}") if has_own else ""
    if instance.status != "failed":
        audience = _Audience(state, chain, run, _wanting(step.notify, SUCCESS), scope, masker)
        compose = partial(wording.of_outcome, state, run, SUCCESS, step.name, cautions)
        audience.tell(FindingKey(f"passed:{key}"), compose, incident=incident if run.round else "")
        return
    of_run = None if step.may_fail else run_findings.failure_key(state, run)
    if rules := _wanting(step.notify, ERROR):
        finding = run_findings.step_failure(state, run, step, instance)
        _Audience(state, chain, run, rules, scope, masker).tell_of(finding, of_run, incident)
    if of_run:
        _Audience(state, chain, run, _wanting(chain.notify, ERROR), scope, masker).tell_failure(of_run)
        _tell_ancestors(state, run)


def run_ended(state: State, run: Run) -> None:
    """Call in the transaction that ends the run, while its environment is still stored."""
    if run.trial:
        return
    header = versions.header(state, run.chain, run.version)
    if wants_findings(header):
        if run.skip_cause == "paused":  # which dates it has lost shows once the latest slot has its run
            state.before_commit(("paused", run.id), partial(_announce_all, state, header, run))
        else:
            _announce_all(state, header, run)
    if run.status in ("failed", "crashed"):
        outbox.extend_red_spell(state, run)
    if run.status == "crashed":
        _tell_ancestors(state, run)
    elif run.status == "success":
        _tell_green(state, header, run)
    elif run.status == "cancelled":
        audience = _Audience(state, header, run, _wanting(header.notify, ALWAYS))
        audience.tell(
            FindingKey(f"cancelled:{run.id}:{run.round}"), lambda: wording.of_outcome(state, run, "cancelled")
        )


def announce(state: State, header: Chain, finding: Finding) -> None:
    """Tells those whom the chain's `notify` names. Call in a transaction."""
    _Audience(state, header, finding.run, _wanting(header.notify, ERROR)).tell_of(finding)


def _announce_all(state: State, header: Chain, run: Run) -> None:
    for finding in run_findings.findings_of(state, run, state.clock()):
        announce(state, header, finding)


def ask(state: State, asking: Asking, chain: Chain, scope: Scope, masker: Masker) -> None:
    """Sends an approval's question. Call in the transaction that begins its wait."""
    if (trial := asking.run.trial_plan) and not trial.write:
        return
    step = next(each for each in chain.steps if each.name == asking.instance.step)
    rules = [Notify(tuple(type_of(step).recipients(step)))]
    _Audience(state, chain, asking.run, rules, scope, masker).tell(
        FindingKey(f"asked:{asking.id}"), lambda: wording.of_question(state, asking, step)
    )


def announce_held_up_start(state: State, waiting: Iterable[Run]) -> None:
    """Call in a transaction in which these runs begin to wait, or get a start behind them."""
    for run in waiting:
        if finding := run_findings.unanswered(state, run):
            announce(state, versions.header(state, run.chain, run.version), finding)


def wants_findings(header: Chain) -> bool:
    return bool(_wanting(header.notify, ERROR))


def _wanting(rules: Iterable[Notify], outcome: str) -> list[Notify]:
    """`always` needs no extra message of a recovery or of warnings, since it hears of each green run."""
    wanted = (outcome,) if outcome in (RECOVERY, WARNING) else (outcome, ALWAYS)
    return [rule for rule in rules if rule.when in wanted]


def _tell_green(state: State, header: Chain, run: Run) -> None:
    spell, key = _spell(state, header, run), f"{run.id}:{run.round}"
    incident = trackers.of_red_spell(state, run)
    is_recovery = outbox.end_red_spell(state, run)
    if is_recovery and spell:
        outbox.release_repeats(state, spell)  # their summary must not come after the good news
    if run.round:  # whoever has repaired it takes the chain for well
        outbox.forget_sent(state, f"failed {run.chain} ")
    found = past_runs.warnings_of_run(state, run.id, to_send=True) if header.notify else []
    cautions = list(map(str, found))
    for outcome in (RECOVERY, SUCCESS) if is_recovery else (SUCCESS,):
        compose = partial(wording.of_outcome, state, run, outcome, warnings=cautions)
        _Audience(state, header, run, _wanting(header.notify, outcome)).tell(
            FindingKey(f"{outcome}:{key}"), compose, incident=incident if is_recovery or run.round else ""
        )
    if cautions:
        _Audience(state, header, run, _wanting(header.notify, WARNING)).tell_warnings(key, cautions)


def _spell(state: State, header: Chain, run: Run | None) -> str:
    """Begins the signature where recoveries are told, so that a failure after one is no repeat."""
    return (
        f"since run {outbox.first_red_run(state, run)}: " if run and _wanting(header.notify, RECOVERY) else ""
    )


def _tell_ancestors(state: State, run: Run) -> None:
    """A meta chain's people hear of it now, not when the subchain's other branches have ended."""
    for above in runs.ancestors(state, run):
        header = versions.header(state, above.chain, above.version)
        identities = (run_findings.failure_key(state, each) for each in (run, above))
        _Audience(state, header, above, _wanting(header.notify, ERROR)).tell_failure(*identities)


class _Audience:
    """Those whom some `notify` rules name."""

    def __init__(
        self,
        state: State,
        header: Chain,
        run: Run | None,
        rules: list[Notify],
        scope: Scope | None = None,
        masker: Masker | None = None,
    ) -> None:
        self._state, self._header, self._run, self._rules = state, header, run, rules
        self._given_scope, self._given_masker = scope, masker

    def tell_failure(self, *identities: FindingKey) -> None:
        """Of the run, unless all know of one of these findings: thousands of steps may fail in one run."""
        state = self._state
        is_news = any(
            not any(outbox.was_notified(state, address.id, identity) for identity in identities)
            for _, address in self._members
        )
        if is_news and self._run and (finding := run_findings.failure_of(state, self._run)):
            self.tell_of(finding)

    def tell_of(self, finding: Finding, also: FindingKey | None = None, incident: str = "") -> None:
        if self._rules:
            likeness = _likeness(finding, _spell(self._state, self._header, self._run))
            self.tell(
                finding.identity, lambda: wording.of_finding(self._state, finding), likeness, also, incident
            )

    def tell_warnings(self, key: str, cautions: list[str], step: str | None = None) -> None:
        """Warnings that differ only in their numbers are repeats."""
        assert self._run
        pattern = re.sub(r"\d[\d,.]*", "", " ".join(cautions))
        likeness = _Likeness(" ".join([WARNING, self._run.chain, step or "", pattern]), _params([self._run]))
        compose = partial(wording.of_outcome, self._state, self._run, WARNING, step, cautions)
        self.tell(FindingKey(f"warning:{key}"), compose, likeness)

    def tell(
        self,
        identity: FindingKey,
        compose: Callable[[], Message],
        likeness: _Likeness | None = None,
        also: FindingKey | None = None,
        incident: str = "",
    ) -> None:
        """`also` is other news that the message amounts to. `incident` replaces the message's own."""
        state, run_id, default = self._state, self._run.id if self._run else None, cache(compose)
        for rule, address in self._members:
            if not outbox.was_notified(state, address.id, identity):
                message = wording.customised(default(), rule.subject, rule.text, self._scope)
                message = message._replace(incident=incident or message.incident).fit_to_send(self._masker)
                # A tracker joins an incident's repeats itself, and a summary would join several incidents.
                is_gathered = not (message.incident and trackers.is_tracker(address))
                signature = likeness.signature(state, address.id) if likeness and is_gathered else None
                queued = queueing.post(
                    state, address, message, self._scope.env, run=run_id, signature=signature
                )
                for told in filter(None, (identity, also)):
                    outbox.record_notified(state, address.id, told, run_id, queued)

    @cached_property
    def _members(self) -> list[tuple[Notify, Address]]:
        settings = self._state.settings
        return [(rule, each) for rule in self._rules for each in resolve(rule.to, settings, self._scope)]

    @cached_property
    def _scope(self) -> Scope:
        scope = self._given_scope or _stored_scope(self._state, self._header, self._run)
        chain_env = {}
        for name, value in () if self._given_scope else self._header.env.items():
            with suppress(PcError):
                chain_env[name] = fill(value, scope)
        return scope._replace(env={**scope.env, **chain_env, **scope.params})

    @cached_property
    def _masker(self) -> Masker:
        state, env = self._state, self._scope.env
        secrets = project_secrets(state.settings, env) | secrets_in(
            queueing.dotenv(state), state.settings.secrets
        )
        secrets |= recipient_secrets([to for rule in self._rules for to in rule.to], env)
        secrets |= runs.secrets_of(state, self._run.id) if self._run else set()
        return Masker(secrets.union(self._given_masker.secrets if self._given_masker else ()))


def _likeness(finding: Finding, spell: str) -> _Likeness:
    """A failure after a repair is never a repeat: somebody is waiting for the outcome."""
    culprits = finding.culprits[:1]
    steps = [f"{run.chain}/{instance.step}/{instance.exit_code}" for run, instance, _ in culprits]
    involved = [*([finding.run] if finding.run else []), *(culprit.run for culprit in culprits)]
    repairs = [f"{run.id}/{run.round}" for run in involved if run.round]
    return _Likeness(
        " ".join([finding.kind, finding.chain or "", *steps, *repairs]), _params(involved), spell
    )


def _params(involved: list[Run]) -> str:
    """A failure for FR is no repeat of one for DE."""
    return " ".join(
        sorted({f"{name}={value}" for run in involved for name, value in run.shown_params.items()})
    )


def _stored_scope(state: State, header: Chain, run: Run | None) -> Scope:
    stored = runs.variables_of(state, run.id) if run else {}
    env = queueing.dotenv(state) | (stored or daemon_files.environment(state))
    if run is None:
        return Scope(env, run={"chain": header.name})

    standing = cache(lambda: [each for each in runs.instances(state, run.id) if not each.replaced])

    def outputs(step: str) -> dict[str, str]:
        return step_values([each for each in standing() if each.step.lower() == step.lower()])

    return Scope(env, run.params, run.values(), outputs)


def without_notification(state: State, headers: Iterable[Chain]) -> list[str]:
    watched = _watched_patterns(state)

    def notifies(header: Chain) -> bool:
        return wants_findings(header) or matches(header.name, watched)

    silent = [header for header in headers if not notifies(header)]
    if not any(header.start.kind == "api" for header in silent):
        return [header.name for header in silent]
    # A chain with no start of its own fails inside the meta chain that runs it.
    called = _subchains(
        state, [each.header.name for each in versions.all_active(state) if notifies(each.header)]
    )
    return [
        header.name for header in silent if header.start.kind != "api" or header.name.lower() not in called
    ]


def _watched_patterns(state: State) -> list[str]:
    timed = [each for each in state.settings.watchdogs.values() if each.every or each.cron or each.daily]
    groups = [list(watchdog.chains) for watchdog in timed if watchdog.to]
    groups += [each.chains for each in outbox.passes(state) if each.at > state.clock() - _STILL_IN_USE]
    return [pattern for group in groups for pattern in group or ["*"]]


def _subchains(state: State, names: list[str]) -> set[str]:
    """In lower case, at any depth."""
    active, called = versions.ActiveChains(state), set[str]()
    pending = [name.lower() for name in names]
    while pending:
        steps = active[pending.pop()].steps
        below = {name.lower() for step in steps if not step.may_fail and (name := subchain_of(step))}
        pending += [name for name in below - called if name in active]
        called |= below
    return called
