"""What bare `pc status` shows. It reads no chain file, and its cost does not grow with the runs stored."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

from pcli import daemon_control
from pcli.alerts.findings import absences, health, run_findings
from pcli.alerts.findings.health import Health
from pcli.alerts.findings.run_findings import DAY, Finding
from pcli.daemon_control import Daemon
from pcli.model.run import Run, StepWarning
from pcli.opening import ProjectSite
from pcli.store import history, liveness, notifications, runs, schedules, versions
from pcli.store.notifications import Stuck
from pcli.store.schedules import Pause
from pcli.store.state import State
from pcli.system.machine import machine_zone

_NEXT_STARTS = 3


class OpenFinding(NamedTuple):
    """A chain's latest finding of one kind."""

    finding: Finding
    runs: list[int]  # of a failure or of lost slots: all of the chain's that are still open, newest first


class Warned(NamedTuple):
    """A chain's latest green run that has warnings."""

    run: Run
    warnings: list[StepWarning]
    runs: list[int]  # all such runs of the chain, newest first


class LiveRun(NamedTuple):
    run: Run
    doing: str
    is_late: bool


class NextStart(NamedTuple):
    chain: str
    at: float
    zone: str


class Overview(NamedTuple):
    now: float
    zone: str
    health: Health
    settings_problem: str | None
    # If the state cannot be read, the rest keep these values.
    daemon: Daemon | None = None
    daemon_down: Finding | None = None
    needs_boot_service: bool = False
    pauses: list[Pause] = []
    troubles: list[OpenFinding] = []
    more_troubles: int = 0
    warned: list[Warned] = []
    more_warned: int = 0
    live: list[LiveRun] = []
    more_live: int = 0
    stuck: list[Stuck] = []
    next_starts: list[NextStart] = []
    unscheduled: list[str] = []  # active clock chains that nobody has scheduled

    @property
    def needs_attention(self) -> bool:
        return bool(self.health.faults or self.daemon_down or self.troubles or self.stuck)


def checked_overview(site: ProjectSite, read: Callable[[], Overview]) -> Overview:
    """The health check, with what `read` gives if the state can be read."""
    found = health.check(site)
    if found.can_read:
        try:
            return read()._replace(health=found)
        except sqlite3.Error as error:
            found = Health(list(dict.fromkeys([*found.faults, health.state_fault(error)])), False, False)
    return Overview(time.time(), site.settings.timezone or machine_zone(), found, site.settings_problem)


def overview_of(state: State, starts_at_boot: bool, rows: int | None) -> Overview:
    """Without the health check. Only the first `rows` of troubles and of live runs are looked into."""
    now = state.clock()
    standing = [liveness.as_it_stands(state, run) for run in runs.live(state)]
    failures = _open_failures(state, standing)
    others = [
        OpenFinding(each, [each.run.id] if each.run else []) for each in open_findings(state, standing, now)
    ]
    others += _lost_slots(state, now)
    troubles = [OpenFinding(_failure(state, ids[0]), ids) for ids in failures[:rows]]
    troubles += others
    live = [run for run in standing if run.ended is None and run.status != "crashed"]
    live.sort(key=lambda run: (not _is_late(run, now), run.status == "queued"))
    warned = _warned(state, now)
    return Overview(
        now=now,
        zone=state.zone_name(),
        health=Health([]),
        daemon=daemon_control.running(state),
        daemon_down=absences.daemon_down(state, now),
        needs_boot_service=not starts_at_boot and absences.is_daemon_needed(state),
        settings_problem=state.settings_problem,
        pauses=schedules.pauses(state),
        troubles=troubles[:rows],
        more_troubles=len(failures) + len(others) - len(troubles[:rows]),
        warned=warned[:rows],
        more_warned=len(warned) - len(warned[:rows]),
        live=list(_live_runs(state, live[:rows], now)),
        more_live=len(live) - len(live[:rows]),
        stuck=notifications.stuck(state, now),
        next_starts=list(_next_starts(state)),
        unscheduled=[header.name for header, *_ in history.never_scheduled(state)],
    )


def _open_failures(state: State, standing: list[Run]) -> list[list[int]]:
    """The runs that are neither repaired nor acknowledged, in a list for each chain; all newest first."""
    failing = {
        run.id: run
        for run in standing
        if (run.started is not None and (finding := run_findings.failure_of(state, run)))
        and not notifications.is_acknowledged(state, finding.mark)
    }
    by_chain = history.red_runs(state, failing)
    for run in failing.values():
        if run.parent not in failing and run.id not in by_chain.get(run.chain, ()):
            by_chain.setdefault(run.chain, []).append(run.id)
    return sorted((sorted(ids, reverse=True) for ids in by_chain.values()), reverse=True)


def open_findings(state: State, standing: list[Run], now: float) -> Iterator[Finding]:
    """All but failures and lost slots. Nothing ends a superseded run's, so that shows for one day."""
    found = [run_findings.lateness(state, run, now) for run in standing]
    found += [run_findings.lack_of_workers(state, run) for run in standing]
    for run in history.last_superseded(state, now - DAY):
        found += run_findings.findings_of(state, run, now)
    found += [absences.never_started(state, expected, now) for expected in absences.expectations(state)]
    found += absences.lost_starts(state, now)
    return (
        finding for finding in found if finding and not notifications.is_acknowledged(state, finding.mark)
    )


def runs_with_open_warnings(state: State, now: float) -> list[Run]:
    """Newest first. Warnings show for one day, unless a person acknowledges them sooner."""
    return [run for run in history.green_runs_with_warnings(state, now - DAY) if not run.acknowledged]


def _warned(state: State, now: float) -> list[Warned]:
    by_chain: dict[str, Warned] = {}
    for run in runs_with_open_warnings(state, now):
        if run.chain not in by_chain:
            by_chain[run.chain] = Warned(run, history.warnings_of_run(state, run.id), [])
        by_chain[run.chain].runs.append(run.id)
    return list(by_chain.values())


def _lost_slots(state: State, now: float) -> Iterator[OpenFinding]:
    """One for each chain, with the dates of all its records."""
    by_chain: dict[str, dict[int, Finding]] = {}
    for record in history.lost_slots(state):
        if (finding := run_findings.missed(state, record, now)) and not notifications.is_acknowledged(
            state, finding.mark
        ):
            by_chain.setdefault(record.chain, {})[record.id] = finding
    for found in by_chain.values():
        dates = [day for finding in found.values() for day in finding.dates]
        yield OpenFinding(run_findings.with_dates(found[max(found)], dates), list(found))


def _failure(state: State, run_id: int) -> Finding:
    run = liveness.as_it_stands(state, runs.get(state, run_id))
    just_repaired = Finding(
        "failed", run.chain, run, "it is being repaired", run_findings.failure_mark(state, run)
    )
    return run_findings.failure_of(state, run) or just_repaired


def _is_late(run: Run, now: float) -> bool:
    return run.deadline is not None and run.deadline <= now


def _live_runs(state: State, live: list[Run], now: float) -> Iterator[LiveRun]:
    if not live:
        return
    from pcli.reports.run import activity
    from pcli.runs.admission import Gate

    gate = Gate(state)
    for run in live:
        doing = gate.obstacle(run) if run.status == "queued" else activity(state, run)
        yield LiveRun(run, doing, _is_late(run, now))


def _next_starts(state: State) -> Iterator[NextStart]:
    for schedule in schedules.upcoming(state, _NEXT_STARTS):
        zone = state.zone_name(versions.active(state, schedule.chain).header.timezone)
        yield NextStart(schedule.chain, schedule.next_slot or 0.0, zone)
