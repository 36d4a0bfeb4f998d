"""A watchdog's pass, acknowledging findings, and testing, retrying and dropping messages."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from pcli.alerts.findings.run_findings import Finding
from pcli.api.access import actor, located, opened
from pcli.api.requester import Requester
from pcli.store import past_runs, runs
from pcli.store.outbox import Stuck
from pcli.system.machine import machine_zone


class MessageResult(NamedTuple):
    to: str
    problem: str | None = None


class WatchdogPass(NamedTuple):
    findings: list[Finding]
    has_posted: bool  # a digest, whether or not it has arrived
    reached: list[str]  # the addresses that have their digest
    direct: list[MessageResult]  # the messages that did not go through the outbox
    stuck: list[Stuck]
    zone: str
    now: float

    def as_json(self) -> list[dict[str, object]]:
        return [finding.as_json() for finding in self.findings]


class Acknowledgement(NamedTuple):
    run: int
    chain: str
    was_open: bool
    still_red: Sequence[int] = ()  # the chain's other failed runs that are open


def watchdog(
    requester: Requester,
    name: str | None = None,
    chains: Sequence[str] = (),
    days: float | None = None,
    to: Sequence[str] = (),
    *,
    test_run: bool = False,
) -> WatchdogPass:
    """Finds what nobody has heard of, and sends a digest. What is given overrides the named watchdog."""
    from pcli.alerts.watchdog import check_and_pass, watch_of
    from pcli.reports.status import masked_finding

    with located(requester) as site:
        outcome = check_and_pass(site, watch_of(site, name, chains, days, to), chains, test_run=test_run)
    behind = {each.address for each in outcome.stuck}
    return WatchdogPass(
        findings=[masked_finding(each) for each in outcome.findings],
        has_posted=bool(outcome.told),
        reached=[address.label for address in outcome.told if address.id not in behind],
        direct=[MessageResult(address.label, problem or None) for address, problem in outcome.direct],
        stuck=outcome.stuck,
        zone=site.settings.timezone or machine_zone(),
        now=time.time(),
    )


def acknowledge(requester: Requester, references: Sequence[str]) -> list[Acknowledgement]:
    """Marks the findings of these runs as known. If one of the runs does not exist, it marks none."""
    from pcli.runs import acknowledge as acknowledging

    with opened(requester) as state:
        who = actor(state, requester)
        named = [runs.resolve(state, reference) for reference in references]
        counts = [acknowledging.acknowledge(state, run.id, who) for run in named]
        red = past_runs.red_runs(state, ())
        return [
            Acknowledgement(run.id, run.chain, bool(count), sorted(red.get(run.chain, ())))
            for run, count in zip(named, counts, strict=True)
        ]


def acknowledge_all(requester: Requester, chains: Sequence[str] = ()) -> int:
    """Marks all that is open as known, or all of these chains. Gives the number of findings."""
    from pcli.runs import acknowledge as acknowledging

    with opened(requester) as state:
        return acknowledging.acknowledge_all(state, chains, actor(state, requester))


def send_test(requester: Requester, recipients: Sequence[str]) -> list[MessageResult]:
    from pcli.alerts.messages import sender

    with opened(requester) as state:
        sent = sender.send_test(state, recipients, requester.user)
        return [MessageResult(address.label, problem or None) for address, problem in sent]


def retry_stuck(requester: Requester, recipients: Sequence[str] = ()) -> list[MessageResult]:
    """Tries the stuck messages to these recipients now, or all that are stuck."""
    from pcli.alerts.messages import queueing

    with opened(requester) as state:
        before = queueing.stuck_for(state, recipients)
        problems = {
            each.address: each.problem or "no answer yet." for each in queueing.retry_stuck(state, before)
        }
        return [MessageResult(each.label, problems.get(each.address)) for each in before]


def drop_stuck(requester: Requester, recipients: Sequence[str] = ()) -> list[MessageResult]:
    """Gives up the stuck messages to these recipients, or all that are stuck."""
    from pcli.alerts.messages import queueing

    with opened(requester) as state:
        dropped = queueing.stuck_for(state, recipients)
        queueing.drop_stuck(state, dropped, actor(state, requester))
        return [MessageResult(each.label) for each in dropped]
