"""Reading what has run: one run with its graph, the runs of an interval, the journal, and a step's output."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, get_args

from pcli.alerts.findings.repairs import what_failed
from pcli.api.access import opened, reopened
from pcli.api.requester import Requester
from pcli.chains.changes import chain_masker, masked_chain
from pcli.chains.opening import project_masker, site_of
from pcli.core.chain import END, START, Chain
from pcli.core.flow.machine import Graph, fires
from pcli.core.run import LIVE, Note, Run, RunStatus
from pcli.core.secrets import Masker
from pcli.core.text import matches
from pcli.core.timing.wall import Period
from pcli.errors import PcError
from pcli.reports import run as reports
from pcli.reports.run import AttemptReport, RunReport, RunSummary, StepReport, report_of
from pcli.store import journal, past_runs, runs, standing, versions
from pcli.store.state import State
from pcli.system.logs import growing_chunks, last_lines

__all__ = [
    "AttemptReport", "Period", "RunReport", "RunSummary", "StepReport",
]  # fmt: skip


_POLL = 0.1  # seconds
_LAST_LINES = 1000  # of each attempt's output in a step's history


class RunList(NamedTuple):
    runs: list[RunSummary]
    title: str  # the interval, in words
    now: float
    others: int = 0  # the runs of the interval that the filters leave out

    def as_json(self) -> list[dict[str, Any]]:
        return [each.as_json() for each in self.runs]


class Journal(NamedTuple):
    notes: list[Note]
    zone: str
    now: float

    def as_json(self) -> list[dict[str, Any]]:
        return [{"chain": note.chain} | reports.note_json(note, self.zone) for note in self.notes]


class StepAttempts(NamedTuple):
    step: StepReport
    attempts: list[tuple[AttemptReport, str | None]]  # each with the end of its output
    zone: str

    def as_json(self) -> dict[str, Any]:
        attempts = [attempt.json_in(self.zone) | {"output": output} for attempt, output in self.attempts]
        return self.step.json_in(self.zone) | {"history": attempts}


class AttemptBegins(NamedTuple):
    report: AttemptReport
    ordinal: int | None  # counts the step's instances, if it has several
    zone: str
    now: float


class LogIsMissing(NamedTuple):
    path: Path


class AttemptEnds(NamedTuple):
    report: AttemptReport


class OutputEnds(NamedTuple):
    run: RunReport
    step: StepReport
    had_attempts: bool


OutputPart = AttemptBegins | bytes | LogIsMissing | AttemptEnds | OutputEnds


def run_report(requester: Requester, run: str) -> RunReport:
    """`run` is a run's number, or a chain's name for its latest run."""
    with opened(requester) as state:
        return reports.report_of(state, runs.resolve(state, run))


def list_runs(
    requester: Requester, period: Period, chains: Sequence[str] = (), statuses: Sequence[str] = ()
) -> RunList:
    """The runs of which any part fell in the period, newest first."""
    with opened(requester) as state:
        chosen = period.interval(state.clock(), state.zone(_chain_zone(state, chains)))
        wanted = parse_statuses(statuses)
        every = standing.in_interval(state, chosen.begin, chosen.end)
        of_chains = [run for run in every if not chains or matches(run.chain, chains)]
        found = [run for run in of_chains if not wanted or run.status in wanted]
        return RunList(summaries(state, found), chosen.title, state.clock(), len(every) - len(found))


def read_journal(requester: Requester, period: Period, chains: Sequence[str] = ()) -> Journal:
    """Who activated, scheduled and paused what."""
    with opened(requester) as state:
        chosen = period.interval(state.clock(), state.zone(_chain_zone(state, chains)))
        notes = journal.outside_runs(state, chosen.begin, chosen.end)
        notes = [note for note in notes if not (chains and note.chain) or matches(note.chain, chains)]
        return Journal(notes, state.zone_name(), state.clock())


def step_attempts(requester: Requester, run: str, step: str) -> StepAttempts:
    """The step's attempts, each with the end of its output."""
    with opened(requester) as state:
        return _StepLog(state, run, step).with_output(state)


def step_output(
    requester: Requester, run: str, step: str | None, follow: Callable[[], bool] = lambda: False
) -> Iterator[OutputPart]:
    """The step's attempts, each with all its output. It waits for more for as long as `follow` says so.

    With no step: those of all steps and subchains, as they started. A wrong run or step is refused at once.
    Between its parts the iterator keeps no connection open, so any thread may take the next one.
    """
    with opened(requester) as state:
        return _StepLog(state, run, step).parts(follow)


class _StepLog:
    def __init__(self, state: State, run: str, step: str | None) -> None:
        from pcli.runs.targets import find_target

        found = runs.resolve(state, run)
        self._site, self._run_id, self._zone = site_of(state), found.id, found.zone
        chain = versions.chain(state, found.chain, found.version)
        self._target = None if step is None else find_target(chain, step, runs.instances(state, found.id))
        self._step = self._target.label if self._target else None
        # Today's secrets too: a step's background child may have written after the log was masked.
        self._project_secrets = project_masker(state).secrets

    def with_output(self, state: State) -> StepAttempts:
        assert self._step
        report, masker = reports.report_of(state, self._run(state)), self._masker(state)
        attempts = [
            (each, "\n".join(last_lines(each.log, _LAST_LINES, masker)) if each.log else None)
            for each in self._attempts(state)
        ]
        return StepAttempts(report.step(self._step), attempts, self._zone)

    def parts(self, follow: Callable[[], bool]) -> Iterator[OutputPart]:
        done: set[str] = set()
        subchains: set[int] = set()
        while True:
            with reopened(self._site) as state:
                is_over = not (follow() and self._may_come(state))
                attempts = self._attempts(state)
            instances = list(
                dict.fromkeys(each.instance.item_of or each.instance.number for each in attempts)
            )
            for report in attempts:
                if report.attempt.id not in done:
                    done.add(report.attempt.id)
                    number = report.instance.item_of or report.instance.number
                    ordinal = instances.index(number) + 1 if self._step and instances[1:] else None
                    yield AttemptBegins(report, ordinal, self._zone, time.time())
                    yield from self._output_of(report, follow)
                if not self._step and (child := report.instance.child) and child not in subchains:
                    subchains.add(child)
                    with reopened(self._site) as state:
                        below = _StepLog(state, str(child), None)
                    yield from below.parts(follow)
            if is_over:
                break
            time.sleep(_POLL)
        if self._step:
            with reopened(self._site) as state:
                whole = reports.report_of(state, self._run(state))
            yield OutputEnds(whole, whole.step(self._step), bool(done))

    def _output_of(self, report: AttemptReport, follow: Callable[[], bool]) -> Iterator[OutputPart]:
        def current() -> AttemptReport:
            with reopened(self._site) as state:
                return next(each for each in self._attempts(state) if each.attempt.id == report.attempt.id)

        def may_grow() -> bool:
            if not (follow() and current().attempt.status in LIVE):
                return False
            time.sleep(_POLL)
            return True

        if report.log:
            while not report.log.exists() and may_grow():
                pass
            with reopened(self._site) as state:
                masker = self._masker(state)
            if report.log.exists():
                yield from filter(None, growing_chunks(report.log, masker, may_grow))
            else:
                yield LogIsMissing(report.log)
        while may_grow():
            pass
        yield AttemptEnds(current() if follow() else report)

    def _may_come(self, state: State) -> bool:
        """Whether the step may have another attempt without a person's help."""
        own = filter(self._target.covers, runs.instances(state, self._run_id)) if self._target else ()
        statuses = [each.status for each in own]
        return self._run(state).status in LIVE and (not statuses or not LIVE.isdisjoint(statuses))

    def _run(self, state: State) -> Run:
        return standing.get(state, self._run_id)

    def _attempts(self, state: State) -> list[AttemptReport]:
        return reports.attempts_of(state, self._run(state), self._step)

    def _masker(self, state: State) -> Masker:
        return Masker(self._project_secrets | runs.secrets_of(state, self._run_id))


def summaries(state: State, found: Sequence[Run]) -> list[RunSummary]:
    """For the api's own modules."""
    warned = past_runs.warnings_of_runs(state, (run.id for run in found))
    return [
        RunSummary(run.masked(), warned.get(run.id, ()), _remark(state, run), run.is_late(state.clock()))
        for run in found
    ]


def _remark(state: State, run: Run) -> str:
    if run.status == "success":
        return run.origin if run.file else ""
    return reports.activity(state, run) if run.status in LIVE else what_failed(state, run)


def _chain_zone(state: State, chains: Sequence[str]) -> str | None:
    """If just one chain is named."""
    version = versions.find_active(state, chains[0]) if len(chains) == 1 else None
    return version.header.timezone if version else None


def parse_statuses(typed: Sequence[str]) -> set[str]:
    chosen = {status.strip().lower() for each in typed for status in each.split(",")}
    if unknown := sorted(chosen.difference(get_args(RunStatus))):
        hint = f"There are {', '.join(get_args(RunStatus))}."
        raise PcError(f"{unknown[0]} is not a status of a run.", hint=hint)
    return chosen


class RunGraph(NamedTuple):
    report: RunReport
    chain: Chain  # the run's version, masked
    fired: set[tuple[str, str, str]]  # each link's source, target and outcome


def run_graph(requester: Requester, run: str) -> RunGraph:
    """`run` is a run's number, or a chain's name for its latest run."""
    with opened(requester) as state:
        found = runs.resolve(state, run)
        chain = versions.chain(state, found.chain, found.version)
        standing = [each for each in runs.instances(state, found.id) if not (each.replaced or each.item_of)]
        successors, reached = Graph(chain).successors, {each.step for each in standing}
        fired = {
            (link.source, step.name, link.on)
            for instance in standing
            for step, link in successors[instance.step]
            if fires(link.on, instance)
        }
        fired |= {(START, step.name, link.on) for step, link in successors[START] if standing}
        fired |= {(END, step.name, link.on) for step, link in successors[END] if step.name in reached}
        return RunGraph(report_of(state, found), masked_chain(chain, chain_masker(state, chain)), fired)
