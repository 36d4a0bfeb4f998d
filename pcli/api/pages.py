"""What the pages of `pc serve` show of chains and runs: masked, and within the visitor's token."""

from collections.abc import Iterator
from datetime import timedelta
from functools import cache, lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from pcli.alerts.findings import due
from pcli.api import limited_reads
from pcli.api.buttons import Buttons, PlacedButtons
from pcli.api.limited_reads import limited, missing_as_not_found, opened_for, require_chain, run_within
from pcli.api.reports import ReviewMasker
from pcli.api.rights import Order
from pcli.api.runs import OpenApproval
from pcli.api.tokens import Visitor
from pcli.api.versions import VersionRow, list_versions
from pcli.chains import timetables
from pcli.chains.changes import file_differs, masked_chain
from pcli.chains.opening import project_masker
from pcli.core.chain import Chain
from pcli.core.run import LIVE, PASSED, REPAIRABLE, Run, item_label
from pcli.core.secrets import Masker
from pcli.core.timing.wall import day_of, wall_moment
from pcli.core.token import Token
from pcli.errors import NotFoundError
from pcli.reports.review import Detail, detail_of
from pcli.reports.run import (
    AttemptReport,
    RunReport,
    RunSummary,
    StepReport,
    attempts_of,
    open_approval,
    report_of,
    shown_statuses,
    step_reports,
)
from pcli.reports.schedule_forecast import ScheduleForecast, ScheduleQuestion, of_schedule
from pcli.reports.summary import MOST_NIGHTS, Summary, summary_of
from pcli.reports.why.reasons import Question
from pcli.reports.why.trace import Traced, explain
from pcli.runs.targets import find_target
from pcli.steps.registry import subchain_of, type_of
from pcli.store import approvals, past_runs, runs, schedules, standing, timings, versions
from pcli.store.schedules import Pause
from pcli.store.state import State
from pcli.store.timings import StepTimes
from pcli.system.logs import end_of_log, growing_chunks

_GRID_RUNS = 20
_TIMED_RUNS = 60
_KEPT_RUNS = 5 * _GRID_RUNS
_NEXT_STARTS = 5
_SHOWN_OUTPUT = 64 * 1024  # bytes


class RunColumn(NamedTuple):
    """A run in a chain's grid."""

    looks: dict[str, str]  # by step: its status as people see it, or `repaired`


class ChainPage(NamedTuple):
    chain: Chain  # the active version, or else the last
    start: str  # in words
    versions: list[VersionRow]  # newest first
    is_scheduled: bool
    pauses: list[Pause]
    next_starts: list[float]
    runs: list[RunSummary]  # newest first
    columns: dict[int, RunColumn]  # by run
    next_before: int | None
    zone: str
    now: float
    is_modified: bool  # its file is no longer what will run
    never_started: list[str]  # the nights whose deadline passed with no run, until somebody deals with them
    times: dict[str, StepTimes]  # by step
    subchains: dict[str, str]  # by step, those that have a page
    related: list[str]  # the chains that it follows
    buttons: PlacedButtons


class RejectingLoad(NamedTuple):
    """In a subchain."""

    run: int
    chain: str
    step: str
    rejected: int  # 0 if it has failed


class RunDetailPage(NamedTuple):
    report: RunReport
    detail: Detail
    reasons: list[Traced]  # why it waits
    approvals: list[OpenApproval]  # also those of its subchains
    loads: set[str]  # the steps that have a request
    rejecting: list[RejectingLoad]
    buttons: PlacedButtons
    is_beyond_limit: bool  # so it has none


class StepPage(NamedTuple):
    run: Run
    step: StepReport
    attempts: list[AttemptReport]  # none for a step with items
    shown: int  # the attempt whose output this is, from 1; 0 if there is none
    output: str | None  # its end; None if it has no log
    bytes_before: int
    loads: bool
    now: float
    buttons: PlacedButtons


@limited
def chain_page(visitor: Visitor, name: str, before: int | None = None) -> ChainPage:
    """With the runs whose number is below `before`."""
    token = visitor.token
    with opened_for(visitor) as state:
        name = _known_name(state, token, name)
        history = list_versions(visitor.requester, name)[::-1]
        current = next((each for each in history if each.active), history[0])
        chain, masker = versions.chain(state, name, current.version), project_masker(state)
        listed = limited_reads.list_runs(visitor, [name], before=before, limit=_GRID_RUNS)
        pauses = [each for each in schedules.pauses(state) if each.chain.lower() in ("", name.lower())]
        now, buttons = state.clock(), Buttons(state, token)

        def with_page(typed: str | None) -> str:
            return (versions.known_name(state, typed) or "") if typed and token.covers(typed) else ""

        return ChainPage(
            chain=masked_chain(chain, masker),
            start=masker.text(chain.start.in_words()),
            versions=[each._replace(reason=each.reason and masker.text(each.reason)) for each in history],
            is_scheduled=any(each.chain.lower() == name.lower() for each in schedules.scheduled(state)),
            pauses=pauses,
            next_starts=timetables.next_slots(state, chain, now, _NEXT_STARTS) if current.active else [],
            runs=listed.runs,
            columns={each.run.id: _column(state, current.version, chain, each.run) for each in listed.runs},
            next_before=listed.next_before,
            zone=state.zone_name(chain.timezone),
            now=now,
            is_modified=file_differs(state, name),
            never_started=[each.night for each in due.never_started(state, now) if each.chain == name],
            times=_step_times(state, current.version, chain, [each.run for each in listed.runs], before),
            subchains={step.name: found for step in chain.steps if (found := with_page(subchain_of(step)))},
            related=[found for link in chain.start.after_chain if (found := with_page(link.source))],
            buttons=buttons.of_pauses(pauses)
            | {("page", ""): buttons.of_chain(chain) if current.active else []},
        )


def pattern_for(visitor: Visitor, typed: str) -> str:
    """A pattern, or the name of a chain that the token covers, stays. Other words may be parts of a name."""
    with opened_for(visitor) as state:
        is_name = visitor.token.covers(typed) and versions.known_name(state, typed)
    return typed if is_name or set(typed) & set("*?[") else f"*{'*'.join(typed.split())}*"


def night_buttons(visitor: Visitor, chain: str, date: str) -> list[Order]:
    with opened_for(visitor) as state:
        return Buttons(state, visitor.token).of_night(chain, date)


@limited
def run_page(visitor: Visitor, reference: str) -> RunDetailPage:
    token = visitor.token
    with opened_for(visitor) as state:
        run = standing.of(state, run_within(state, token, reference))
        chain, masker = versions.chain(state, run.chain, run.version), masker_of(state, run)
        report, buttons = report_of(state, run), Buttons(state, token)
        is_held = run.status in ("queued", "waiting") or (
            run.status == "running" and any(each.status in ("queued", "waiting") for each in report.steps)
        )
        reasons = explain(state, Question("run", run=run.id)).reasons if is_held else []
        asking = [open_approval(state, each) for each in approvals.in_family(state, run)]
        placed = buttons.of_steps(run, chain, report.steps) | buttons.of_approvals(asking)
        placed["page", ""] = buttons.of_run(run, report)
        for step in (each for each in report.steps if each.status == "failed"):
            placed["reload", step.name] = buttons.of_reloads(report.reloads(step.name))
        return RunDetailPage(
            _masked_report(report, masker),
            ReviewMasker(masker).detail(detail_of(state, run, chain)),
            list(_covered_reasons(token, reasons)),
            asking,
            {step.name for step in chain.steps if type_of(step).loads},
            _rejecting_loads(state, run),
            placed,
            buttons.is_beyond_limit(run.id),
        )


@limited
def step_page(visitor: Visitor, reference: str, step: str, attempt: int | None = None) -> StepPage:
    """With its items, or else with the end of one attempt's output: by default the latest's."""
    token = visitor.token
    with opened_for(visitor) as state:
        run = standing.of(state, run_within(state, token, reference))
        chain, masker = versions.chain(state, run.chain, run.version), masker_of(state, run)
        instances, buttons = standing.instances(state, run), Buttons(state, token)
        with missing_as_not_found(token):
            target = find_target(chain, step, instances)
        has_items = bool(target.step.for_each) and target.item is None
        whole = report_of(state, run) if has_items else RunReport(run, step_reports(chain, instances), 0)
        report = whole.step(target.label)
        attempts = [] if has_items else attempts_of(state, run, target.label)
        shown = len(attempts) if attempt is None or has_items else attempt
        output, before = None, 0
        if shown and (chosen := _numbered(attempts, shown)).log and chosen.log.exists():
            data, before = end_of_log(chosen.log, _SHOWN_OUTPUT, masker, chosen.attempt.status in LIVE)
            output = data.decode(errors="backslashreplace")
        placed = buttons.of_steps(run, chain, [report])
        if target.item is None and report.status in (PASSED | REPAIRABLE if has_items else PASSED):
            placed["reload", report.name] = buttons.of_reloads([(run.id, report.name)])
        return StepPage(
            run.masked(), _masked_step(report, masker), attempts, shown, output, before,
            type_of(target.step).loads, state.clock(), placed,
        )  # fmt: skip


def whole_output(
    visitor: Visitor, reference: str, step: str, attempt: int | None = None
) -> tuple[str, Iterator[bytes]]:
    """Of one attempt: a name for the file, and its chunks."""
    page = step_page(visitor, reference, step, attempt)
    if page.output is None or not (log := page.attempts[page.shown - 1].log):
        raise NotFoundError(f"{page.step.name} has no output in run {page.run.id}.")
    name = f"{page.run.chain}-{page.run.id}-{page.step.name}-attempt-{page.shown}.log"
    with opened_for(visitor) as state:
        return name, growing_chunks(log, masker_of(state, page.run), lambda: False)


@limited
def forecast_page(visitor: Visitor) -> ScheduleForecast:
    """Of the next 24 hours. All chains are played, since they compete, but only the token's are told."""
    with opened_for(visitor) as state:
        found = of_schedule(state, ScheduleQuestion())
    return found.within(visitor.token.covers) if visitor.token.chains else found


@limited
def summary_page(visitor: Visitor, days: int) -> Summary:
    """Of so many days, up to today."""
    with opened_for(visitor) as state:
        now, zone = state.clock(), state.zone()
        begin = wall_moment(day_of(now, zone) - timedelta(days - 1), "00:00", zone)
        return summary_of(state, begin, now, visitor.token.chains, max(days, MOST_NIGHTS))


def _known_name(state: State, token: Token, name: str) -> str:
    require_chain(token, name)
    if not (known := versions.known_name(state, name)):
        raise NotFoundError(f"no chain {name} has ever been active.")
    return known


def _column(state: State, version: int, chain: Chain, run: Run) -> RunColumn:
    """By the steps of today's version, so one that an older run did not have has not run."""
    kept = _kept_column(run.token, run.revision, run.ended, version) if run.ended else []
    if not kept:
        instances = standing.instances(state, run)
        looks = shown_statuses(chain, instances)
        redone = {
            each.step for each in instances if each.attempts_before or (each.replaced and each.attempts)
        }
        looks |= {name: "repaired" for name in redone if looks.get(name) == "success"}
        kept.append(RunColumn(looks))
    return kept[0]


@lru_cache(_KEPT_RUNS)
def _kept_column(*ended_run: object) -> list[RunColumn]:
    """Empty at first. An open page keeps asking, and only a repair changes a run that has ended."""
    return []


def _step_times(
    state: State, version: int, chain: Chain, listed: list[Run], before: int | None
) -> dict[str, StepTimes]:
    ended = [(run.token, run.revision, run.ended) for run in listed if run.ended]
    kept = _kept_times(version, *ended) if ended else {}
    if not kept:
        samples = timings.step_samples(state, chain.name, _TIMED_RUNS, before)
        kept |= {x.name: timings.step_times(its) for x in chain.steps if (its := samples.get(x.name.lower()))}
    return kept


@lru_cache(8)
def _kept_times(*ended_runs: object) -> dict[str, StepTimes]:
    """Likewise."""
    return {}


def _rejecting_loads(state: State, run: Run) -> list[RejectingLoad]:
    @cache
    def loads(chain: str, version: int) -> set[str]:
        return {step.name for step in versions.chain(state, chain, version).steps if type_of(step).loads}

    return [
        RejectingLoad(below, chain, item_label(step, item), rejected)
        for below, chain, version, step, item, rejected in past_runs.rejecting_below(state, run.id)
        if step in loads(chain, version)
    ]


def _numbered(attempts: list[AttemptReport], number: int) -> AttemptReport:
    if not 1 <= number <= len(attempts):
        raise NotFoundError(f"the step has no attempt {number}.")
    return attempts[number - 1]


def _covered_reasons(token: Token, reasons: list[Traced]) -> Iterator[Traced]:
    """Leaves out each reason that is about another's chain, with all that explains it."""
    hidden_depth = None
    for each in reasons:
        if hidden_depth is None or each.depth <= hidden_depth:
            hidden_depth = each.depth if each.reason.chain and not token.covers(each.reason.chain) else None
            if hidden_depth is None:
                yield each


def masker_of(state: State, run: Run) -> Masker:
    """Today's secrets too, which may have been none when the run stored its texts."""
    return Masker(project_masker(state).secrets | runs.secrets_of(state, run.id))


def _masked_report(report: RunReport, masker: Masker) -> RunReport:
    params = {name: masker.text(value) for name, value in report.run.shown_params.items()}
    return report._replace(
        run=replace(report.run, params=params, shown_params=params, reason=masker.text(report.run.reason)),
        steps=[_masked_step(step, masker) for step in report.steps],
        warnings=[replace(each, message=masker.text(each.message)) for each in report.warnings],
        red_subchains={run: _masked_report(each, masker) for run, each in report.red_subchains.items()},
    )


def _masked_step(step: StepReport, masker: Masker) -> StepReport:
    if not (step.reason or step.lines or step.outputs or step.items):
        return step
    return step._replace(
        reason=masker.text(step.reason),
        lines=list(map(masker.text, step.lines)),
        outputs={name: masker.text(value) for name, value in step.outputs.items()},
        items=step.items and [_masked_step(each, masker) for each in step.items],
    )
