"""What bare `pc status` shows. Its cost does not grow with the runs stored."""

from __future__ import annotations

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from pcli.alerts.findings import absences, health
from pcli.alerts.findings.health import Health
from pcli.alerts.findings.run_findings import Finding
from pcli.alerts.findings.unsettled import (
    OpenFinding,
    ended_late,
    latest_failure,
    lost_slots,
    open_failures,
    open_findings,
    runs_with_open_warnings,
)
from pcli.chains.changes import deleted_among, modified_among
from pcli.chains.opening import ProjectSite
from pcli.core.run import Run, StepWarning
from pcli.core.text import iso_time, json_of
from pcli.reports.monitor import MonitorRow
from pcli.reports.run import OpenApproval, open_approval
from pcli.store import approvals, daemon_files, liveness, outbox, past_runs, schedules, standing, versions
from pcli.store.daemon_files import Daemon
from pcli.store.outbox import Stuck
from pcli.store.schedules import Pause
from pcli.store.state import State
from pcli.system.machine import machine_zone

_NEXT_STARTS = 3


class Warned(NamedTuple):
    """A chain's latest green run that has warnings."""

    run: Run
    warnings: list[StepWarning]
    runs: list[int]  # all such runs of the chain, newest first


class LiveRun(NamedTuple):
    run: Run
    doing: str
    is_late: bool

    def as_json(self) -> dict[str, Any]:
        run = self.run
        facts = {
            "id": run.id,
            "chain": run.chain,
            "status": run.status,
            "started": iso_time(run.started, run.zone),
        }
        return facts | {"doing": self.doing, "late": self.is_late}


class NextStart(NamedTuple):
    chain: str
    at: float
    zone: str
    is_modified: bool  # its file is no longer what will run
    is_deleted: bool  # no file has it any more


class Overview(NamedTuple):
    now: float
    zone: str
    health: Health
    settings_problem: str | None
    # If the state cannot be read, the rest keep these values.
    daemon: Daemon | None = None
    daemon_down: Finding | None = None
    needs_boot_service: bool = False
    is_draining: bool = False  # the daemon's container is about to end
    pauses: list[Pause] = []
    troubles: list[OpenFinding] = []
    more_troubles: int = 0
    warned: list[Warned] = []
    more_warned: int = 0
    approvals: list[OpenApproval] = []
    live: list[LiveRun] = []
    more_live: int = 0
    stuck: list[Stuck] = []
    next_starts: list[NextStart] = []
    unscheduled: list[str] = []  # active clock chains that nobody has scheduled
    chains: list[MonitorRow] = []  # only on request, since their cost grows with the chains

    @property
    def is_all_paused(self) -> bool:
        return any(pause.chain == schedules.ALL_CHAINS for pause in self.pauses)

    @property
    def needs_attention(self) -> bool:
        return bool(
            self.health.faults or self.daemon_down or self.troubles or self.stuck or self.is_all_paused
        )

    def as_json(self) -> dict[str, Any]:
        zone, daemon = self.zone, self.daemon
        return {
            "ok": not self.needs_attention,
            "daemon": {
                "running": daemon is not None,
                "pid": daemon.pid if daemon else None,
                "problem": self.daemon_down.message if self.daemon_down else None,
                "draining": self.is_draining,
                "needs_install": self.needs_boot_service,
            },
            "health": [fault.as_json() for fault in self.health.faults],
            "settings_problem": self.settings_problem,
            "unscheduled": self.unscheduled,
            "pauses": [
                {
                    "chain": pause.chain or None,
                    "at": iso_time(pause.at, zone),
                    "user": pause.user,
                    "reason": pause.reason,
                }
                for pause in self.pauses
            ],
            "findings": list(map(_finding_json, self.troubles)),
            "warnings": [
                {"chain": run.chain, "run": run.id, "runs": ids, "warnings": json_of(listed)}
                for run, listed, ids in self.warned
            ],
            "approvals": [each.as_json() for each in self.approvals],
            "live": [each.as_json() for each in self.live],
            "stuck_messages": [_stuck_json(each, zone) for each in self.stuck],
            "next": [
                {"chain": each.chain, "at": iso_time(each.at, each.zone), "modified": each.is_modified}
                | ({"deleted": True} if each.is_deleted else {})
                for each in self.next_starts
            ],
            "chains": json_of(self.chains),
        }


def checked_overview(site: ProjectSite, read: Callable[[], Overview]) -> Overview:
    """The health check, with what `read` gives if the state can be read."""
    found = health.check(site)
    if found.can_read:
        try:
            return read()._replace(health=found)
        except sqlite3.Error as error:
            found = Health(health.distinct([*found.faults, health.state_fault(error)]), False, False)
    return Overview(time.time(), site.settings.timezone or machine_zone(), found, site.settings_problem)


def overview_of(state: State, starts_at_boot: bool, rows: int | None, hidden: Sequence[str] = ()) -> Overview:
    """Without the health check. Only the first `rows` of troubles and of live runs are looked into.

    A chain that is `hidden` from the reader does not stand for its subchains.
    """
    now = state.clock()
    unended = standing.live(state)
    failures = open_failures(state, unended, hidden)
    others = [
        OpenFinding(each, [each.run.id] if each.run else []) for each in open_findings(state, unended, now)
    ]
    others += [*ended_late(state, now), *lost_slots(state, now)]
    troubles = [OpenFinding(latest_failure(state, ids[0]), ids) for ids in failures[:rows]]
    troubles += others
    live = [run for run in unended if run.ended is None and run.status != "crashed"]
    live.sort(key=lambda run: (not run.is_late(now), run.status == "queued"))
    warned = _warned(state, now, hidden)
    return Overview(
        now=now,
        zone=state.zone_name(),
        health=Health([]),
        daemon=daemon._replace(env={}) if (daemon := daemon_files.running(state)) else None,
        daemon_down=absences.daemon_down(state, now),
        needs_boot_service=not starts_at_boot and absences.is_daemon_needed(state),
        is_draining=liveness.is_draining(state),
        settings_problem=state.settings_problem,
        pauses=schedules.pauses(state),
        troubles=[each._replace(finding=masked_finding(each.finding)) for each in troubles[:rows]],
        more_troubles=len(failures) + len(others) - len(troubles[:rows]),
        warned=warned[:rows],
        more_warned=len(warned) - len(warned[:rows]),
        approvals=[open_approval(state, each) for each in approvals.in_project(state)],
        live=list(_live_runs(state, live[:rows], now)),
        more_live=len(live) - len(live[:rows]),
        stuck=outbox.stuck(state, now),
        next_starts=list(_next_starts(state)),
        unscheduled=[header.name for header, *_ in past_runs.never_scheduled(state)],
    )


def masked_finding(finding: Finding) -> Finding:
    """Less the records that may hold a secret."""
    return finding._replace(run=finding.run and finding.run.masked(), culprits=())


def _warned(state: State, now: float, hidden: Sequence[str]) -> list[Warned]:
    by_chain: dict[str, Warned] = {}
    for run in runs_with_open_warnings(state, now, hidden):
        if run.chain not in by_chain:
            by_chain[run.chain] = Warned(run.masked(), past_runs.warnings_of_run(state, run.id), [])
        by_chain[run.chain].runs.append(run.id)
    return list(by_chain.values())


def _finding_json(trouble: OpenFinding) -> dict[str, Any]:
    """One that has no run is acknowledged by its `id`."""
    finding = trouble.finding
    return finding.as_json() | {"runs": trouble.runs} | ({} if finding.run else {"id": finding.identity.key})


def _stuck_json(stuck: Stuck, zone: str) -> dict[str, Any]:
    times = {"since": iso_time(stuck.since, zone), "next_try": iso_time(stuck.next_try, zone)}
    return {"to": stuck.label, "count": stuck.messages, **times, "problem": stuck.problem or None}


def _live_runs(state: State, live: list[Run], now: float) -> Iterator[LiveRun]:
    if not live:
        return
    from pcli.reports.run import activity
    from pcli.runs.lifecycle import CurrentAdmission

    admission = CurrentAdmission(state)
    for run in live:
        doing = admission.obstacle(run) if run.status == "queued" else activity(state, run)
        yield LiveRun(run.masked(), doing, run.is_late(now))


def _next_starts(state: State) -> Iterator[NextStart]:
    upcoming = schedules.upcoming(state, _NEXT_STARTS)
    modified = modified_among(state, (each.chain for each in upcoming))
    deleted = deleted_among(state, modified)
    for schedule in upcoming:
        zone = state.zone_name(versions.active(state, schedule.chain).header.timezone)
        name = schedule.chain
        yield NextStart(name, schedule.next_slot or 0.0, zone, name in modified, name in deleted)
