"""A run as people see it: plain, masked data for the screens and pages, and its JSON."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from msgspec.structs import replace

from pcli.alerts.findings.repairs import culprits_of, loads_before, repairs_of
from pcli.alerts.findings.unsettled import open_of_run
from pcli.core.chain import Chain, Step
from pcli.core.connections import take_back_command
from pcli.core.flow.machine import step_status
from pcli.core.flow.repair import Unreached, unreached_steps
from pcli.core.placeholders import Scope, fill
from pcli.core.remedy import Remedy
from pcli.core.run import (
    LIVE,
    REPAIRABLE,
    Attempt,
    Instance,
    Note,
    Run,
    StepStatus,
    StepWarning,
    items_in_words,
)
from pcli.core.secrets import Masker
from pcli.core.text import iso_time, json_of
from pcli.errors import StepError
from pcli.steps.registry import type_of
from pcli.store import journal, past_runs, runs, standing, versions
from pcli.store.approvals import Asking
from pcli.store.state import State
from pcli.system.logs import last_lines


class OpenApproval(NamedTuple):
    id: str  # of this one wait
    run: Run  # the one that has the step, which may be a subchain's
    step: str
    text: str
    since: float | None
    until: float | None
    item: str | None = None  # masked; that of each `for_each` step above it, the outermost first

    def as_json(self) -> dict[str, Any]:
        run = self.run
        facts = {"id": self.id, "run": run.id, "chain": run.chain, "date": run.date, "step": self.step}
        times = {"since": iso_time(self.since, run.zone), "until": iso_time(self.until, run.zone)}
        return facts | {"item": self.item, "text": self.text, **times}


def open_approval(state: State, asking: Asking) -> OpenApproval:
    run, instance = asking
    assert instance.wait is not None
    text, until = instance.wait.question or "", instance.wait.give_up
    item = ", ".join(runs.item_of(state, above, number) for above, _, number in run.for_items or ()) or None
    return OpenApproval(asking.id, run.masked(), instance.step, text, instance.started, until, item)


_DEFAULT_CONNECTION = "warehouse"


def take_back_commands(state: State, run: Run) -> list[str]:
    """For the requests of a trial and its subchains. Newest first, which is the order that deltas need."""
    if not (run.trial_plan and run.trial_plan.write):
        return []
    return [
        take_back_command(number, connection)
        for number, connection in sorted(set(_requests(state, run)), reverse=True)
    ]


def _requests(state: State, run: Run) -> Iterator[tuple[int, str]]:
    steps = versions.chain(state, run.chain, run.version).steps
    loads = {step.name: step for step in steps if type_of(step).loads}
    for instance in runs.instances(state, run.id):
        number = (instance.outputs or {}).get("request", "")
        if instance.step in loads and number.isdecimal():
            connection = loads[instance.step].params.get("connection", _DEFAULT_CONNECTION)
            with suppress(StepError):
                connection = fill(connection, Scope({}, run.shown_params))
            yield int(number), connection
    for child in runs.children(state, run.id):
        yield from _requests(state, child)


LINES_OF_A_FAILURE = 10
_MOST_LOGS_READ = 50  # for one report; a screen has no room for more


class StepReport(NamedTuple):
    name: str
    type: str
    status: StepStatus
    instances: int = 0
    attempts: int = 0
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    outputs: dict[str, str] = {}
    reason: str = ""  # the cause of a failure, or what it waits for
    branch: str | None = None
    child: int | None = None
    may_fail: bool = False
    lines: list[str] = []  # the end of its output, if it is running or has failed
    item: str | None = None  # set in the report of one item, whose `name` is like FETCH[DE]
    items: Sequence[StepReport] | None = None  # of a step with `for_each`
    unreached: Unreached | None = None  # if its status is not_run
    loads_before: Sequence[str] = ()  # of a failed gate: a repair from one of them loads corrected data

    @property
    def shown_status(self) -> str:
        """For people, `not_run` is kept for a step whose turn has not come."""
        return self.unreached.kind if self.unreached else self.status

    def json_in(self, zone: str) -> dict[str, Any]:
        if self.items is None:
            return self._own_json(zone) | ({} if self.item is None else {"item": self.item})
        items = [{"item": each.item, "status": each.status, "attempts": each.attempts} for each in self.items]
        return self._own_json(zone) | {"items": items}

    def _own_json(self, zone: str) -> dict[str, Any]:
        return {
            "name": self.name,
            "type": self.type,
            "status": self.status,
            "instances": self.instances,
            "attempts": self.attempts,
            "started": iso_time(self.started, zone),
            "ended": iso_time(self.ended, zone),
            "exit_code": self.exit_code,
            "outputs": self.outputs,
            "branch": self.branch,
            "reason": self.reason or None,
            "subchain_run": self.child,
        }


class RunSummary(NamedTuple):
    """A run without its steps."""

    run: Run
    warnings: Sequence[StepWarning] = ()
    remark: str = ""  # what it is doing, or why it failed
    is_late: bool = False

    def as_json(self) -> dict[str, Any]:
        run = self.run
        return {
            "id": run.id,
            "chain": run.chain,
            "version": run.shown_version,
            "status": run.status,
            "trigger": run.trigger,
            "date": run.date,
            "params": run.shown_params,
            "parent": run.parent,
            "started": iso_time(run.started, run.zone),
            "ended": iso_time(run.ended, run.zone),
            "deadline": iso_time(run.deadline, run.zone),
            "late": self.is_late,
            "slot": iso_time(run.slot, run.zone),
            "file": run.file,
            "reason": run.reason or None,
            "skipped_slots": run.skipped_slots,
            "trial": bool(run.trial),
            "warnings": json_of(self.warnings),
        }


class RunReport(NamedTuple):
    run: Run
    steps: list[StepReport]
    now: float
    notes: list[Note] = []
    red_subchains: dict[int, RunReport] = {}  # by run, for the steps that failed because of them
    warnings: list[StepWarning] = []
    obstacle: str = ""  # why a queued run does not start
    take_back: list[str] = []  # the commands that remove a trial's requests
    culprits: Sequence[str] = ()  # the steps and items that have made it red
    has_open_finding: bool = False
    repair: Remedy | None = None  # if it is red; `reloads` has those for a failed gate

    def step(self, name: str) -> StepReport:
        """Also finds an item, by a name like FETCH[DE]. One that a repair has dropped has not run."""
        step = next(each for each in self.steps if each.name == name.partition("[")[0])
        found = (each for each in (step, *reversed(step.items or ())) if each.name == name)
        return next(found, StepReport(name, step.type, "not_run"))

    def reloads(self, only: str | None = None) -> list[tuple[int, str]]:
        """Each run and load from which a repair brings new rows to a failed gate, also in subchains."""
        found = []
        for step in self.steps:
            if only is None or only.partition("[")[0] == step.name:
                found += [(self.run.id, load) for load in step.loads_before]
                below = (self.red_subchains.get(each.child or 0) for each in step.items or [step])
                found += [each for inner in below if inner and not step.may_fail for each in inner.reloads()]
        return list(dict.fromkeys(found))

    def as_json(self) -> dict[str, Any]:
        return RunSummary(self.run, self.warnings, is_late=self.run.is_late(self.now)).as_json() | {
            "steps": [step.json_in(self.run.zone) for step in self.steps],
            "journal": [note_json(note, self.run.zone) for note in self.notes],
            "take_back": self.take_back,
            "culprits": list(self.culprits),
        }


class AttemptReport(NamedTuple):
    instance: Instance
    attempt: Attempt
    log: Path | None

    def json_in(self, zone: str) -> dict[str, Any]:
        attempt = self.attempt
        return {
            "instance": attempt.instance,
            **({"item": self.instance.item} if self.instance.item_of else {}),
            "attempt": attempt.number,
            "status": attempt.status,
            "started": iso_time(attempt.started, zone),
            "ended": iso_time(attempt.ended, zone),
            "exit_code": attempt.exit_code,
            "reason": attempt.reason or None,
            "log": str(self.log) if self.log else None,
        }


def note_json(note: Note, zone: str) -> dict[str, Any]:
    at = iso_time(note.at, zone)
    return {"time": at, "user": note.user, "step": note.step, "action": note.text, "reason": note.reason}


def report_of(state: State, run: Run) -> RunReport:
    run = standing.of(state, run)
    instances = standing.instances(state, run)
    chain = versions.chain(state, run.chain, run.version)
    steps = _with_loads_before(chain, step_reports(chain, instances))
    latest = {each.label: each for each in instances if each.status == "running" or each.reason}
    masker = Masker(runs.secrets_of(state, run.id))
    red_subchains = {}
    logs_left = iter(range(_MOST_LOGS_READ))

    def detailed(step: StepReport) -> StepReport:
        if step.items:
            return step._replace(items=list(map(detailed, step.items)))
        if step.status not in ("running", "failed", "crashed") or next(logs_left, None) is None:
            return step
        if step.child is None and (instance := latest.get(step.name)):
            log = runs.log_path(state, run.id, instance.number, instance.attempts)
            step = step._replace(lines=last_lines(log, LINES_OF_A_FAILURE, masker))
        elif child := runs.find(state, step.child):
            if step.status == "running":
                step = step._replace(reason=": ".join(filter(None, [step.reason, activity(state, child)])))
            elif child.status not in LIVE:
                red_subchains[child.id] = report_of(state, child)
        return step

    steps = list(map(detailed, steps))
    notes = journal.of_run(state, run.id)
    warned = past_runs.warnings_of_run(state, run.id)
    report = RunReport(
        run.masked(), steps, state.clock(), notes, red_subchains, warned, _obstacle(state, run)
    )
    blamed = list(dict.fromkeys(each.instance.label for each in culprits_of(state, run)))
    if blamed or run.status in REPAIRABLE:
        report = report._replace(repair=repairs_of(state, run, ())[0])
    return report._replace(
        take_back=take_back_commands(state, run),
        culprits=blamed,
        has_open_finding=bool(open_of_run(state, run)),
    )


def _with_loads_before(chain: Chain, steps: list[StepReport]) -> list[StepReport]:
    failed = [each.name for each in steps if each.status == "failed" and not each.may_fail]
    if not failed:
        return steps
    succeeded = {each.name for each in steps if each.status == "success"}
    found = {name: loads_before(chain, name, succeeded) for name in failed[:_MOST_LOGS_READ]}
    return [each._replace(loads_before=loads) if (loads := found.get(each.name)) else each for each in steps]


def _obstacle(state: State, run: Run) -> str:
    if run.status != "queued":
        return ""
    from pcli.runs.lifecycle import obstacle

    return obstacle(state, run)


def step_reports(chain: Chain, instances: list[Instance]) -> list[StepReport]:
    """In the order of the chain's file."""
    by_step = _by_step(instances)
    reports = [
        (_with_items if step.for_each else _step_report)(step, by_step[step.name]) for step in chain.steps
    ]
    unreached = unreached_steps(chain, by_step) if any(each.status == "not_run" for each in reports) else {}
    return [each._replace(unreached=why) if (why := unreached.get(each.name)) else each for each in reports]


def step_statuses(chain: Chain, instances: list[Instance]) -> dict[str, str]:
    """As in `step_reports`, for a fraction of the work."""
    by_step = _by_step(instances)
    return {
        step.name: _with_items(step, own).status if step.for_each else step_status(own)
        for step in chain.steps
        for own in [by_step[step.name]]
    }


def shown_statuses(chain: Chain, instances: list[Instance]) -> dict[str, str]:
    """Likewise for `StepReport.shown_status`."""
    statuses = step_statuses(chain, instances)
    unreached = unreached_steps(chain, _by_step(instances)) if "not_run" in statuses.values() else {}
    return statuses | {name: why.kind for name, why in unreached.items()}


def _by_step(instances: list[Instance]) -> defaultdict[str, list[Instance]]:
    by_step = defaultdict(list)
    for instance in instances:
        by_step[instance.step].append(instance)
    return by_step


def _with_items(step: Step, instances: list[Instance]) -> StepReport:
    report = _step_report(step, [each for each in instances if not each.item_of])
    items = [each for each in instances if each.item_of and not each.replaced]
    if report.status in LIVE and items:
        status = step_status(items)
        report = report._replace(status=status if status in (*LIVE, "crashed") else report.status)
    if any(each.item_count is not None and not each.replaced for each in instances):
        report = report._replace(reason=items_in_words(items))
    return report._replace(
        attempts=sum(each.attempts for each in instances),
        items=[_step_report(step, [each])._replace(name=each.label, item=each.item) for each in items],
    )


def _step_report(step: Step, instances: list[Instance]) -> StepReport:
    status = step_status(instances)
    attempts = sum(each.attempts for each in instances)
    if status == "not_run":
        return StepReport(step.name, step.type, status, len(instances), attempts)
    current = [each for each in instances if not each.replaced]
    telling = [each for each in current if each.status == status][-1]
    started = min([each.started for each in current if each.started] or [0]) or None
    ended = None if status in LIVE else max([each.ended or 0 for each in current]) or None
    outputs = telling.shown_outputs or telling.outputs or {}
    return StepReport(
        step.name, step.type, status, len(instances), attempts, started, ended, telling.exit_code,
        outputs, telling.reason, telling.branch, telling.child, step.may_fail,
    )  # fmt: skip


def attempts_of(state: State, run: Run, step: str | None) -> list[AttemptReport]:
    """Of the step or item, or of all, also those that a repair has replaced. `run` is as it stands."""
    instances = {
        each.number: each for each in standing.instances(state, run) if step in (each.step, each.label, None)
    }
    reports = []
    for attempt in runs.attempts(state, run.id):
        if instance := instances.get(attempt.instance):
            if attempt.status == "running":
                attempt.status, attempt.reason = instance.status, instance.reason
            has_log = attempt.has_process or attempt.claim or (attempt.queue and attempt.ended is None)
            path = runs.log_path(state, run.id, attempt.instance, attempt.number)
            log = path if has_log or path.exists() else None  # a wait has the log of its latest try
            shown = replace(
                instance,
                outputs=instance.shown_outputs or instance.outputs,
                wait=None,
                item_value=None,
                sendable=None,
            )
            reports.append(AttemptReport(shown, attempt, log))
    return reports


def activity(state: State, run: Run) -> str:
    """What a running or waiting run is doing, in a few words."""
    busy = runs.instances(state, run.id, "running") + runs.instances(state, run.id, "waiting")
    busy = [each for each in busy if not each.item_count]
    busy = busy or [each for each in runs.instances(state, run.id, "queued") if each.reason]
    told = [f"{each.label} ({each.reason})" if each.reason else each.label for each in busy[:3]]
    return ", ".join(told) + (f" and {len(busy) - 3} more" if len(busy) > 3 else "")
