"""The findings that nobody has repaired or acknowledged: what `pc status` lists and `pc ack` clears."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pcli.alerts.findings import absences, due, run_findings
from pcli.alerts.findings.early_warnings import early_warnings
from pcli.alerts.findings.run_findings import DAY, Finding
from pcli.core.run import LIVE, Run
from pcli.store import deadlines, outbox, past_runs, runs, schedules, standing, versions
from pcli.store.state import State


class OpenFinding(NamedTuple):
    """A chain's latest finding of one kind."""

    finding: Finding
    runs: list[
        int
    ]  # of a failure, a late end or lost slots: all of the chain's that are still open, newest first


def open_failures(state: State, unended: list[Run], hidden: Sequence[str]) -> list[list[int]]:
    """The runs that are neither repaired nor acknowledged, in a list for each chain; all newest first."""
    failing = {
        run.id: run
        for run in unended
        if run.chain not in hidden
        and (run.started is not None and (finding := run_findings.failure_of(state, run)))
        and not outbox.is_acknowledged(state, finding.identity)
    }
    by_chain = past_runs.red_runs(state, failing, hidden)
    for run in failing.values():
        if run.parent not in failing and run.id not in by_chain.get(run.chain, ()):
            by_chain.setdefault(run.chain, []).append(run.id)
    return sorted((sorted(ids, reverse=True) for ids in by_chain.values()), reverse=True)


def open_findings(state: State, unended: list[Run], now: float) -> Iterator[Finding]:
    """All but failures, lost slots and late ends. A superseded run that has lost no date shows for a day."""
    found = [run_findings.lateness(state, run, now) for run in unended]
    found += [run_findings.lack_of_workers(state, run) for run in unended]
    found += [run_findings.unanswered(state, run) for run in unended]
    for run in past_runs.last_superseded(state, now - DAY):
        found += run_findings.findings_of(state, run, now)
    found += absences.of_missed_deadlines(state, due.never_started(state, now))
    found += absences.lost_starts(state, now)
    found += early_warnings(state, now)
    return (finding for finding in found if finding and not outbox.is_acknowledged(state, finding.identity))


def runs_with_open_warnings(state: State, now: float, hidden: Sequence[str] = ()) -> list[Run]:
    """Newest first. Warnings show for one day, unless a person acknowledges them sooner."""
    found = past_runs.green_runs_with_warnings(state, now - DAY, hidden)
    return [run for run in found if not run.acknowledged]


def lost_slots(state: State, now: float) -> Iterator[OpenFinding]:
    """One for each chain, kind, set of params and file, with the dates of all its records."""
    alike: dict[tuple[str, ...], dict[int, Finding]] = {}
    for record in past_runs.lost_slots(state):
        if (finding := run_findings.lost_start(state, record, now)) and not outbox.is_acknowledged(
            state, finding.identity
        ):
            key = record.chain, finding.kind, str(record.given_params()), str(record.skips), record.file or ""
            alike.setdefault(key, {})[record.id] = finding
    for found in alike.values():
        dates = [day for finding in found.values() for day in finding.dates]
        finding = run_findings.with_dates(found[max(found)], dates)
        if not versions.find_active(state, finding.chain or ""):
            finding = finding._replace(hint=f"{finding.chain} must be active again first.")
        yield OpenFinding(finding, list(found))


def latest_failure(state: State, run_id: int) -> Finding:
    run = standing.get(state, run_id)
    just_repaired = Finding(
        "failed", run.chain, run, "it is being repaired", run_findings.failure_key(state, run)
    )
    finding = run_findings.failure_of(state, run)
    return run_findings.with_repairs(state, finding) if finding else just_repaired


def ended_late(state: State, now: float) -> Iterator[OpenFinding]:
    """One for each chain."""
    by_chain: dict[str, list[int]] = {}
    for run_id, chain, deadline in deadlines.ended_late(state):
        if not outbox.is_acknowledged(state, due.late_key(chain, deadline)):
            by_chain.setdefault(chain.lower(), []).append(run_id)
    for ids in by_chain.values():
        if finding := run_findings.lateness(state, standing.get(state, ids[0]), now):
            yield OpenFinding(finding, ids)


def open_of_run(state: State, run: Run) -> list[Finding]:
    """Of a run as it stands: the findings that no acknowledgement covers."""
    found = (
        []
        if run.acknowledged and run.status not in LIVE
        else run_findings.findings_of(state, run, state.clock())
    )
    return [each for each in found if not outbox.is_acknowledged(state, each.identity)]


def settle(state: State, run: Run) -> None:
    """Call when the run has ended, or one below it has been acknowledged.

    It is `acknowledged` only if earlier acknowledgements cover all that is wrong with it now.
    """
    if run.status == "success":
        if run.deadline and run.is_late(state.clock()) and _makes_up_for(state, run, run.deadline):
            outbox.acknowledge(state, due.late_key(run.chain, run.deadline), run.id)
        return
    found = run_findings.findings_of(state, run, state.clock())
    is_covered = bool(found) and all(outbox.is_acknowledged(state, each.identity) for each in found)
    runs.update(state, run, acknowledged=is_covered)


def _makes_up_for(state: State, run: Run, deadline: float) -> bool:
    """Whoever repairs or starts a run after a scheduled deadline has dealt with that deadline."""
    redone = [each for each in runs.instances(state, run.id) if each.round == run.round] if run.round else []
    if redone and min(each.started or each.ended or 0 for each in redone) > deadline:
        return True
    schedule = schedules.find(state, run.chain) if run.trigger == "manual" else None
    return bool(schedule and schedule.scheduled and schedule.since < deadline < run.created)
