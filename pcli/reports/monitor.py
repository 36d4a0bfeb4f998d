"""A row for each active chain: what `pc monitor` shows, and `chains` in `pc status --json`."""

from collections import defaultdict
from contextlib import suppress
from typing import Any, NamedTuple

from pcli.chains.changes import modified_among
from pcli.chains.opening import project_masker
from pcli.core.run import LIVE, Run
from pcli.core.text import iso_time
from pcli.errors import PcError
from pcli.store import past_runs, runs, schedules, standing, timings, versions
from pcli.store.state import State
from pcli.store.timings import RunFacts

STRIP_RUNS = 14


class LiveProgress(NamedTuple):
    run: int
    status: str
    started: float
    steps_done: int
    steps: int  # of the chain, also those that this run will not reach
    doing: str
    expected_end: float | None  # None if no past run tells, or if a step is past its usual time
    overdue_steps: list[str]
    deadline: float | None

    def json_in(self, zone: str) -> dict[str, Any]:
        times = {
            name: iso_time(getattr(self, name), zone) for name in ("started", "expected_end", "deadline")
        }
        return self._asdict() | times


class MonitorRow(NamedTuple):
    chain: str
    component: str
    zone: str
    recent: list[RunFacts]  # oldest first
    warned: set[int]  # those of the recent runs that have warnings
    last: RunFacts | None  # the latest that has started
    usual_seconds: float | None  # the median of the green runs before the last
    live: LiveProgress | None  # of the oldest run that is under way
    queued: int
    start: str  # in words
    is_scheduled: bool
    is_paused: bool
    is_modified: bool  # its file is no longer what will run
    next_start: float | None  # None while it is paused
    description: str = ""

    def as_json(self) -> dict[str, Any]:
        last, zone = self.last, self.zone
        return {
            "chain": self.chain,
            "component": self.component,
            "run": last and last.id,
            "status": last and last.status,
            "date": last and last.date,
            "started": last and iso_time(last.started, zone),
            "ended": last and iso_time(last.ended, zone),
            "seconds": _in_milliseconds(last.seconds if last else None),
            "usual_seconds": _in_milliseconds(self.usual_seconds),
            "recent": [
                {"run": run.id, "status": run.status, "date": run.date, "warned": run.id in self.warned}
                for run in self.recent
            ],
            "live": self.live and self.live.json_in(zone),
            "queued": self.queued,
            "start": self.start,
            "scheduled": self.is_scheduled,
            "paused": self.is_paused,
            "modified": self.is_modified,
            "next": iso_time(self.next_start, zone),
        }


def _in_milliseconds(seconds: float | None) -> float | None:
    return seconds and round(seconds, 3)


def chain_rows(state: State) -> list[MonitorRow]:
    """By component, and then by name. It reads a bounded number of each chain's ended runs."""
    masker = project_masker(state)
    scheduled = {each.chain.lower(): each for each in schedules.scheduled(state)}
    paused = {each.chain.lower() for each in schedules.pauses(state)}
    by_chain: dict[str, dict[int, Run]] = defaultdict(dict)
    for run in standing.live(state):
        if not run.trial:
            by_chain[run.chain.lower()][run.id] = run
    modified = modified_among(state, versions.active_names(state))
    rows = []
    for version in versions.all_active(state):
        header, key = version.header, version.header.name.lower()
        live, schedule = by_chain[key], scheduled.get(key)
        recent = [
            each._replace(status=live[each.id].status) if each.id in live else each
            for each in timings.latest(state, header.name, STRIP_RUNS)
        ]
        last = next((each for each in recent if each.started is not None), recent[0] if recent else None)
        under_way = next((run for run in live.values() if run.started and run.status in LIVE), None)
        is_paused = key in paused or schedules.ALL_CHAINS in paused
        row = MonitorRow(
            chain=header.name,
            component=masker.text(header.component),
            zone=state.zone_name(header.timezone),
            recent=recent[::-1],
            warned=set(past_runs.warnings_of_runs(state, (each.id for each in recent))),
            last=last,
            usual_seconds=timings.usual_seconds(state, header.name, last.id) if last else None,
            live=_progress(state, under_way) if under_way else None,
            queued=sum(run.started is None for run in live.values()),
            start=masker.text(header.start.in_words()),
            is_scheduled=schedule is not None,
            is_paused=is_paused,
            is_modified=header.name in modified,
            next_start=schedule.next_slot if schedule and not is_paused else None,
            description=masker.text(header.description),
        )
        rows.append(row)
    return sorted(rows, key=lambda row: (row.component.casefold(), row.component, row.chain.lower()))


def _progress(state: State, run: Run) -> LiveProgress:
    from pcli.reports.forecast import of_run
    from pcli.reports.run import activity, step_statuses

    steps = step_statuses(versions.chain(state, run.chain, run.version), runs.instances(state, run.id))
    done = sum(status not in (*LIVE, "not_run") for status in steps.values())
    end, overdue = None, []
    with suppress(PcError):  # it has just ended, or a type's package is gone
        forecast = of_run(state, run)
        end, overdue = None if forecast.overdue else forecast.end, forecast.overdue
    doing = activity(state, run)
    return LiveProgress(
        run.id, run.status, run.started or 0, done, len(steps), doing, end, overdue, run.deadline
    )
