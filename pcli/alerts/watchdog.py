"""A watchdog's pass. The daemon runs one as `python -m pcli.alerts.watchdog ROOT FOLDER NAME`.

Beside a run's log, it checks what a step's own system says of it. A subchain's run needs no such probe:
`findings` always follows a `chain` step down to it.
"""

from __future__ import annotations

import hashlib
import sqlite3
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from pcli.alerts.findings import absences, due, health
from pcli.alerts.findings.early_warnings import early_warnings
from pcli.alerts.findings.repairs import Culprit
from pcli.alerts.findings.run_findings import DAY, Finding, findings_of, with_repairs
from pcli.alerts.messages import emergency, queueing, trackers, wording
from pcli.alerts.messages.emergency import DirectSending
from pcli.alerts.messages.recipients import Address, resolve
from pcli.chains.opening import ProjectSite, open_at, project_masker, reopen_state
from pcli.chains.selection import is_chosen, refuse_unknown
from pcli.core.placeholders import Scope, fill
from pcli.core.run import worker_of
from pcli.core.secrets import Masker, recipient_secrets
from pcli.core.settings import Watchdog
from pcli.core.text import lookup, spelling
from pcli.core.values import format_duration, plural
from pcli.errors import PcError, did_you_mean
from pcli.steps.registry import is_remote, type_of
from pcli.store import outbox, past_runs, runs, standing
from pcli.store.outbox import Pass, Stuck
from pcli.store.remote_attempts import is_copied
from pcli.store.state import State
from pcli.system import incidents, locks
from pcli.system.machine import exiting_if_full
from pcli.system.tasks import TimedCall

_LIMIT = 15.0  # seconds for a warehouse to answer; a table lock would hold the question for ever
_STEPS_ASKED = 3  # of one finding


class StepProbes:
    def __init__(self, state: State, env: Mapping[str, str]) -> None:
        self._state, self._env = state, env
        self._unreadable: dict[str, str] = {}  # by URL, so that a database that hangs is waited for once

    def checked(self, finding: Finding) -> Finding:
        answers = [self._answer(culprit) for culprit in finding.culprits[:_STEPS_ASKED]]
        return finding.reworded(lambda text: "; ".join([text, *filter(None, answers)]))

    def _answer(self, culprit: Culprit) -> str:
        """Each kind of step that has a system of its own is asked here."""
        if type_of(culprit.step).loads:
            return self._request(culprit)
        return self._remote_task(culprit) if is_remote(culprit.step) else ""

    def _remote_task(self, culprit: Culprit) -> str:
        """A worker goes on for a while without its runner."""
        from pcli.store.broker_protocol import broker_url

        run, instance, step = culprit
        still_open = runs.open_attempts(self._state, run.id)
        attempt = next((each for each in still_open if each.instance == instance.number), None)
        if attempt is None or attempt.claim is None or is_copied(self._state, attempt):
            return ""
        url = ""
        try:
            url = broker_url(self._state.settings, self._env)
            if url in self._unreadable:
                return self._unreadable[url]
            from pcli.store.broker import broker_at

            found = broker_at(url).last_report(attempt.id, attempt.claim)
        except PcError as error:
            self._unreadable[url] = f"its worker cannot be asked: {error.message.rstrip('.')}"
            return self._unreadable[url]
        if found is None:
            return f"the broker has no word of {step.name}"
        (report, age), worker = found, worker_of(attempt.claim)
        if report.result is None:
            ago = format_duration(round(age))
            return f"worker {worker} was last heard {ago} ago, still running {step.name}"
        if report.result.succeeded:
            return f"{step.name} did succeed on worker {worker}, and a repair will not run it again"
        return f"{step.name} failed on worker {worker}: {report.result.reason}"

    def _request(self, culprit: Culprit) -> str:
        from pcli.steps.loading import connection_url
        from pcli.warehouse.ledger.monitor import request_of

        run, instance, step = culprit
        scope, url = Scope(self._env, step.with_item(run.params, instance.item_value or "")), ""
        try:
            connection = fill(step.params.get("connection", "warehouse"), scope)
            url = connection_url(self._state.settings, connection, scope)
            if url in self._unreadable:
                return self._unreadable[url]
            call = partial(request_of, url, self._state.root, runs.instance_id(run, instance))
            request = TimedCall.start(call, call).result(_LIMIT)
        except (PcError, TimeoutError) as error:
            cause = error.message if isinstance(error, PcError) else str(error)
            self._unreadable[url] = f"its request cannot be read: {cause.rstrip('.')}"
            return self._unreadable[url]
        if request is None:
            return f"{step.name} made no request, so no row landed"
        if request.status == "success":
            rows = plural(request.rows_written, "row")
            return f"request {request.number} did commit {rows}, and a repair will not load them again"
        if request.status in ("failed", "crashed"):
            return f"request {request.number} {request.status}, so no row landed"
        return f"request {request.number} is {request.status}"


class Watch(NamedTuple):
    """What a watchdog looks at, and for whom."""

    identity: str  # its passes are remembered under this
    settings: Watchdog
    days: float


class PassResult(NamedTuple):
    findings: list[Finding]  # masked
    told: list[Address] = []
    stuck: list[Stuck] = []
    direct: list[DirectSending] = []  # the messages that did not go through the outbox


def watch_of(
    site: ProjectSite | State,
    name: str | None,
    chains: Sequence[str] = (),
    days: float | None = None,
    to: Sequence[str] = (),
) -> Watch:
    """A watchdog of pc.yaml, or a nameless one. What is given overrides its settings."""
    known = site.settings.watchdogs
    if name and not spelling(name, known):
        hint = did_you_mean(name, known) or "Write --chain before each chain, and --to before each recipient."
        raise PcError(f"there is no watchdog {name} in pc.yaml.", hint=hint)
    for address in resolve(to, site.settings, Scope(emergency.variables(site))):
        if address.problem:
            raise PcError(f"--to {address.label}: {address.problem}")
    named = lookup(known, name or "") or Watchdog()
    settings = replace(named, chains=tuple(chains) or named.chains, to=tuple(to) or named.to)
    overrides = hashlib.sha256(ascii((sorted(chains), sorted(to))).encode()).hexdigest()[:16]
    identity = (name or "") + (f"#{overrides}" if chains or to else "")
    return Watch(identity, settings, settings.days if days is None else days)


def check_and_pass(
    site: ProjectSite, watch: Watch, named: Sequence[str] = (), *, test_run: bool = False
) -> PassResult:
    """The health check, and then a pass as far as the state allows. `named` are chains that must be known."""
    found = health.check(site, thorough=True)
    faults = [each for each in found.faults if not each.chain or is_chosen(each.chain, watch.settings.chains)]
    outcome, has_outbox = PassResult([]), found.can_write and not any(each.kind == "spawn" for each in faults)
    if found.can_read:
        try:
            with closing((state := open_at(site)).db):
                refuse_unknown(state, () if any(each.kind == "state" for each in faults) else named)
                if has_outbox and not test_run:
                    outcome, has_outbox = _pass_or_list(state, watch, faults)
                else:
                    outcome = make_pass(state, watch, test_run=True)
        except sqlite3.Error as error:
            faults.append(health.state_fault(error))
    findings = [emergency.as_finding(fault) for fault in faults]
    urgent = findings if has_outbox else findings + outcome.findings
    addresses = (
        () if test_run else resolve(watch.settings.to, site.settings, Scope(emergency.variables(site)))
    )
    direct = emergency.Messenger().tell(site, dict.fromkeys(addresses, urgent), time.time())
    return outcome._replace(findings=findings + outcome.findings, direct=direct)


def _pass_or_list(state: State, watch: Watch, faults: list[health.Fault]) -> tuple[PassResult, bool]:
    """Also gives whether the pass could be stored. If not, it adds the reason to the faults."""
    try:
        return make_pass(state, watch), True
    except sqlite3.OperationalError as error:
        faults.append(health.state_fault(error))
        return make_pass(state, watch, test_run=True), False


def make_pass(state: State, watch: Watch, *, test_run: bool = False) -> PassResult:
    """Finds what its recipients have not heard of, and sends each one digest."""
    now, env = state.clock(), queueing.environment(state)
    addresses = resolve(watch.settings.to, state.settings, Scope(env))
    secrets = project_masker(state).secrets | recipient_secrets(watch.settings.to, env)
    since = _reach(state, watch, now)
    found = _open_findings(state, watch.settings.chains, since, now)
    if addresses:
        undelivered = [queued.id for queued in outbox.digests_of(state, watch.identity)]
        found = [
            finding
            for finding in found
            if any(
                not outbox.was_notified(state, each.id, finding.identity, undelivered) for each in addresses
            )
        ]
    found = [with_repairs(state, each) for each in found]
    masker, systems = Masker(secrets), StepProbes(state, env)
    found = [each.reworded(masker.text) for each in map(systems.checked, found)]
    if test_run or not addresses:
        return PassResult(found)
    with state.write():
        _withdraw_digests(state, watch)
        told = [each for each in addresses if _post_digest(state, watch, each, found, env, masker)]
        outbox.save_pass(state, Pass(watch.identity, now, since, list(watch.settings.chains)))
    queueing.send_due(state, now)  # with no daemon, nobody else would
    return PassResult(found, told, queueing.send_now(state, [address.id for address in addresses]))


def _reach(state: State, watch: Watch, now: float) -> float:
    """After an outage it goes back to its last pass, and further if that one's digest never arrived."""
    since = now - watch.days * DAY
    if (last := outbox.last_pass(state, watch.identity)) is None:
        return since
    return min(since, last.since if outbox.digests_of(state, watch.identity) else last.at)


def _open_findings(state: State, patterns: Sequence[str], since: float, now: float) -> list[Finding]:
    found = [absences.daemon_down(state, now)]
    for run in past_runs.suspects(state, since):
        if is_chosen(run.chain, patterns):
            found += findings_of(state, standing.of(state, run), now)
    missed = absences.of_missed_deadlines(state, due.never_started(state, now))
    others = [*missed, *absences.lost_starts(state, now), *early_warnings(state, now)]
    found += [each for each in others if is_chosen(each.chain, patterns)]
    return [finding for finding in found if finding and not outbox.is_acknowledged(state, finding.identity)]


def _withdraw_digests(state: State, watch: Watch) -> None:
    """A finding counts as told only once its digest is delivered, so a new digest replaces a stuck one."""
    waiting = [
        queued.id
        for queued in outbox.digests_of(state, watch.identity)
        if not queueing.is_being_served(state, queued.address)
    ]
    outbox.take_back(state, waiting)
    outbox.remove_messages(state, waiting)


def _post_digest(
    state: State, watch: Watch, address: Address, found: list[Finding], env: Mapping[str, str], masker: Masker
) -> bool:
    news = [finding for finding in found if not outbox.was_notified(state, address.id, finding.identity)]
    for together in trackers.batches(address, news):
        digest = wording.of_digest(state, together)
        own = wording.customised(
            digest._replace(text=""), watch.settings.subject, watch.settings.text, Scope(env)
        )
        message = own._replace(text=f"{own.text}\n{digest.text}".lstrip("\n")).fit_to_send(masker)
        queued = queueing.post(state, address, message, env, watchdog=watch.identity)
        for finding in together:
            outbox.record_notified(
                state, address.id, finding.identity, finding.run.id if finding.run else None, queued
            )
    return bool(news)


def main(root: str, folder: str, name: str) -> None:
    state = reopen_state(Path(root), Path(folder))
    # While a slow database holds up one pass, the next ones do not pile up behind it.
    if locks.take(state.folder / f"watchdog-{name.lower()}.lock") is not None:
        with incidents.recorded(state.folder, f"watchdog-{name.lower()}", f"the watchdog {name} failed"):
            make_pass(state, watch_of(state, name))  # the daemon checks its health by itself


if __name__ == "__main__":
    with exiting_if_full("a watchdog"):
        main(*sys.argv[1:])
