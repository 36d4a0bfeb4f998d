"""The project's numbers, for Prometheus."""

import sqlite3
from collections import Counter
from collections.abc import Callable, Sequence
from typing import NamedTuple

from pcli.api import status
from pcli.api.access import opened
from pcli.api.requester import Requester
from pcli.chains.selection import is_chosen
from pcli.errors import OtherAccountError, PcError
from pcli.reports.status import Overview
from pcli.store import schedules, totals, versions
from pcli.store.state import State


class Metric(NamedTuple):
    name: str  # that of a counter ends in _total
    help: str
    values: dict[str | None, float]  # by chain; under None, the project's


class Metrics(NamedTuple):
    metrics: list[Metric]

    def as_text(self) -> str:
        """In Prometheus's text format. A chain's name holds nothing that would need escaping."""
        lines = []
        for name, words, values in self.metrics:
            kind = "counter" if name.endswith("_total") else "gauge"
            lines += [f"# HELP {name} {words}", f"# TYPE {name} {kind}"]
            for chain, value in values.items():
                label = f'{{chain="{chain}"}}' if chain else ""
                lines.append(f"{name}{label} {round(value, 3)}")
        return "\n".join(lines) + "\n"


def measure(requester: Requester, chains: Sequence[str] = ()) -> Metrics:
    """Of these chains or patterns, or of all. What a fault makes unknown is left out, and not given as 0."""
    try:
        overview = status.overview(requester)
        faults = [each for each in overview.health.faults if not each.chain or is_chosen(each.chain, chains)]
        is_healthy = not (faults or overview.daemon_down or overview.stuck)
        if not overview.health.can_read:
            return Metrics([_health(False)])
        with opened(requester) as state:
            by_chain = _of_chains(state, overview, chains)
    except OtherAccountError:
        raise
    except (PcError, sqlite3.Error) as error:  # such as a broken pc.yaml with no good one before it
        requester.notice(str(error))
        return Metrics([_health(False)])
    return Metrics([_health(is_healthy), *_of_project(overview, chains), *by_chain])


def _health(is_healthy: bool) -> Metric:
    return Metric("pc_healthy", "1 if pc itself can start runs and send messages.", {None: int(is_healthy)})


def _of_project(overview: Overview, chains: Sequence[str]) -> list[Metric]:
    live = [each.run for each in overview.live if is_chosen(each.run.chain, chains) and not each.run.trial]
    asking = [each for each in overview.approvals if is_chosen(each.run.chain, chains) and not each.run.trial]
    findings = sum(is_chosen(each.finding.chain, chains) for each in overview.troubles)
    queued = sum(run.status == "queued" for run in live)
    counts = [
        ("pc_daemon_running", "1 if the daemon is running.", int(overview.daemon is not None)),
        ("pc_open_findings", "Findings that nobody has repaired or acknowledged.", findings),
        ("pc_live_runs", "Runs that are queued, running or waiting.", len(live)),
        ("pc_queued_runs", "Live runs that wait for their turn.", queued),
        ("pc_open_approvals", "Approvals that wait for an answer.", len(asking)),
    ]
    return [Metric(name, words, {None: count}) for name, words, count in counts]


def _of_chains(state: State, overview: Overview, chains: Sequence[str]) -> list[Metric]:
    kept = {
        name: totals.of_chain(state, name) for name in versions.active_names(state) if is_chosen(name, chains)
    }
    findings = Counter((each.finding.chain or "").lower() for each in overview.troubles)
    late: Counter[str] = Counter()
    for finding, run_ids in overview.troubles:
        if finding.kind == "late":
            late[(finding.chain or "").lower()] += len(run_ids or finding.identity.parts) or 1
    slots = {each.chain.lower(): each.next_slot for each in schedules.upcoming(state, -1)}

    def metric(name: str, words: str, read: Callable[[totals.ChainTotals], float | None]) -> Metric:
        values = ((chain, read(each)) for chain, each in kept.items())
        return Metric(
            f"pc_chain_{name}", words, {chain: value for chain, value in values if value is not None}
        )

    return [
        metric("open_findings", "The chain's open findings.", lambda each: findings[each.chain]),
        metric(
            "missed_deadlines", "Its open late runs and nights with no run.", lambda each: late[each.chain]
        ),
        metric("paused", "1 if it is paused.", lambda each: int(schedules.is_paused(state, each.chain))),
        metric(
            "last_success_timestamp_seconds", "When a run last succeeded.", lambda each: each.last_success
        ),
        metric(
            "last_duration_seconds",
            "How long the last run took, with all waiting, even for a repair.",
            lambda each: each.last_duration,
        ),
        metric("next_start_timestamp_seconds", "Its next clock start.", lambda each: slots.get(each.chain)),
        metric("successes_total", "How often a run has succeeded.", lambda each: each.successes),
        metric(
            "failures_total",
            "How often a run has failed or crashed, even if it was repaired.",
            lambda each: each.failures,
        ),
        metric(
            "rows_loaded_total",
            "Rows that loads and transfers wrote. A row counts once in each.",
            lambda each: each.rows_loaded,
        ),
        metric("rows_rejected_total", "Rows that they rejected.", lambda each: each.rows_rejected),
    ]
