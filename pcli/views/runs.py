"""Runs, their steps and their attempts on the screen."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Container, Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from pcli.api.logs import AttemptBegins, AttemptReport, RunReport, RunSummary, StepReport
from pcli.model.run import LIVE, PASSED, REPAIRABLE, Note, Run, StepWarning, worker_of
from pcli.model.values import format_duration, plural
from pcli.views.console import Screen, output_line, plain, short_time, status_text, table

MOST_STEPS = 50  # past this, a table gives counts and the steps that need attention
_MOST_ITEMS = 10  # rows below a step with `for_each`
_MOST_FAILURES = 5  # told in full
_ITEM_WIDTH = 24  # characters
_MOST_WARNINGS = 10  # likewise, unless every step is asked for
_NEED_ATTENTION = ("failed", "crashed", "running", "waiting", "cancelled")


def run_screen(report: RunReport, *, every_step: bool = False) -> Screen:
    """The run's steps, and then what went wrong and what to do."""
    run = report.run
    parts = [*progress(report, every_step=every_step)]
    notes = [note for note in report.notes if note.text != "started" or note.reason]
    if notes:
        parts += ["", *(note_line(note, run.zone, report.now) for note in notes)]
    if report.warnings:
        parts += ["", *_warning_lines(report, None if every_step else _MOST_WARNINGS)]
    if trouble := list(account(report)):
        parts += ["", *trouble]
    return Screen(parts)


def progress(
    report: RunReport, *, every_step: bool = False, most_rows: int = MOST_STEPS
) -> Iterator[RenderableType]:
    run, steps = report.run, report.steps
    yield Text.assemble(
        (f"Run {run.id}  ", "bold"),
        plain(run.chain, "bold"),
        ("  trial" if run.trial else "", "magenta"),
        "  ",
        status_text(run.status),
        plain(f"  ! {plural(len(report.warnings), 'warning')}" if report.warnings else "", "yellow"),
        "  ",
        _took(run, report.now),
    )
    facts = [f"date {run.date}", f"version {run.shown_version}" if run.shown_version else "draft"]
    facts += (
        [f"started {short_time(run.started, run.zone, report.now)} by {_cause(run)}"] if run.started else []
    )
    facts += [f"{name}={value}" for name, value in run.shown_params.items()]
    yield plain(" · ".join(facts), "dim")
    if (trial := run.trial_plan) and trial.is_part:
        source = f", with the other steps' outputs from run {trial.source}" if trial.source else ""
        yield plain(" ".join(trial.options()) + source, "dim")
    if run.stopping and run.status in LIVE:
        yield plain(f"Ending its steps and cleaning up: {run.reason}.", "yellow")
    if report.obstacle and not every_step:
        yield plain(f"It waits in the queue: {report.obstacle}.")
    if run.status == "skipped":
        return
    if len(steps) > most_rows and not every_step:
        counts = Counter(step.status for step in steps)
        yield Text("  ").join(Text(f"{count:,} ") + status_text(status) for status, count in counts.items())
        needy = sorted(
            (step for step in steps if step.status in _NEED_ATTENTION),
            key=lambda step: _NEED_ATTENTION.index(step.status),
        )
        steps = needy[:most_rows]
    steps = [row for step in steps for row in (step, *_needy_items(step, every_step))]
    if steps:
        yield ""
        yield step_table(steps, run, report.now, {each.step for each in report.warnings})


def _needy_items(step: StepReport, all_of_them: bool) -> list[StepReport]:
    needy = [each for each in step.items or () if each.status in _NEED_ATTENTION]
    needy.sort(key=lambda item: _NEED_ATTENTION.index(item.status))
    return needy[: MOST_STEPS if all_of_them else _MOST_ITEMS]


def step_table(
    steps: Sequence[StepReport], run: Run, now: float, warned: Container[str] = ()
) -> RenderableType:
    many = any(step.instances > 1 for step in steps)
    rows = [
        (
            step.name if step.item is None else f"  [{_shortened(step.item)}]",
            marked_status(step.status, step.name in warned),
            short_time(step.started, run.zone, run.started or now, name_zone=False),
            _took(step, now) if run.status in LIVE or step.ended else "",
            str(step.attempts or ""),
            str(step.instances or "") if many else "",
            _remark(step),
        )
        for step in steps
    ]
    headers = ("Step", "Status", "Started", "Time", "Attempts", "Instances", "Note")
    return table(headers, rows, right=("Time", "Attempts", "Instances"), fold=("Note",))


def marked_status(status: str, has_warnings: bool) -> Text:
    """A success with warnings is yellow, and has a mark for screens with no colour."""
    if has_warnings and status == "success":
        return Text(f"{status_text(status)} !", style="yellow")
    return status_text(status)


def warnings_in_brief(warnings: Sequence[StepWarning]) -> str:
    """The first, for a table's cell."""
    return f"warning: {warnings[0]}" if len(warnings) == 1 else f"{len(warnings):,} warnings: {warnings[0]}"


def _warning_lines(report: RunReport, most: int | None) -> Iterator[Text]:
    shown = report.warnings[:most]
    yield from (plain(f"! {each}", "yellow") for each in shown)
    if rest := len(report.warnings) - len(shown):
        yield plain(f"… and {rest:,} more: pc log {report.run.id}")


def account(report: RunReport) -> Iterator[Text]:
    """Which step failed, why, its last lines, and the command that repairs it."""
    run = report.run
    if run.reason:
        yield plain(f"Run {run.id}: {run.reason}".rstrip(".") + ".", "bold")
    failures = list(_failures(report))
    for owner, step in failures[:_MOST_FAILURES]:
        where = "" if owner is run else f" in run {owner.id} of {owner.chain}"
        yield plain(f"✘ {step.name} {step.status}{where}: {step.reason}", "bold red")
        yield from (Text("  │ ", "dim") + output_line(line) for line in step.lines)
    if len(failures) > _MOST_FAILURES:
        yield plain(f"… and {len(failures) - _MOST_FAILURES:,} more: pc log {run.id}")
    if failures and failures[0][1].lines:
        yield plain(f"All output:  pc log {failures[0][0].id} {shlex.quote(failures[0][1].name)}")
    if run.status in REPAIRABLE or (failures and run.status in LIVE):
        yield plain(f"Repair with: pc repair {run.id}")
    if run.range_stopped:
        yield plain(f"The range's later days did not start. Go on with: {run.rest_of_range()}")
    if report.take_back:
        yield plain("This trial's requests are in the warehouse. Take them back with:", "yellow")
        yield from (plain(f"  {command}") for command in report.take_back)


def runs_table(summaries: Sequence[RunSummary], now: float) -> RenderableType:
    """Newest first, with subchains under their parents."""
    listed = [each.run for each in summaries]
    remarks = {each.run.id: each.remark for each in summaries}
    warnings = {each.run.id: each.warnings for each in summaries if each.warnings}
    ids = {run.id for run in listed}
    below: dict[int | None, list[Run]] = {}
    for run in listed:
        below.setdefault(run.parent if run.parent in ids else None, []).append(run)

    def rows(run: Run, depth: int) -> Iterator[tuple[str | Text, ...]]:
        name = f"{'  ' * (depth - 1)}└ {run.chain}" if depth else run.chain
        started = short_time(run.started or run.slot or run.created, run.zone, now)
        remark = remarks.get(run.id) or (f"for {run.date}" if run.pinned and not run.file else "")
        if run.id in warnings and run.status == "success":
            remark = "; ".join(filter(None, [remark, warnings_in_brief(warnings[run.id])]))
        yield (
            str(run.id),
            name,
            marked_status(run.status, run.id in warnings),
            started,
            _took(run, now),
            "trial" if run.trial else run.trigger,
            _one_line(remark),
        )
        for child in reversed(below.get(run.id, [])):
            yield from rows(child, depth + 1)

    every_row = [row for run in below.get(None, []) for row in rows(run, 0)]
    headers = ("Run", "Chain", "Status", "Started", "Time", "Trigger", "Note")
    return table(headers, every_row, right=("Run", "Time"), fold=("Note",))


def note_line(note: Note, zone: str, now: float) -> Text:
    subject = note.step or (note.chain if note.run is None else None)
    text = f"{subject} {note.text}" if subject else note.text
    text += (f" by {note.user}" if note.user else "") + (f": {note.reason}" if note.reason else "")
    return Text.assemble((f"{short_time(note.at, zone, now)}  ", "dim"), plain(text))


def attempt_heading(begin: AttemptBegins) -> Text:
    report, ordinal, zone, now = begin
    attempt = report.attempt
    name = report.instance.label + (f", instance {ordinal}" if ordinal else "")
    where = f" on queue {attempt.queue}" if attempt.queue else ""
    where += f", worker {worker_of(attempt.claim)}" if attempt.claim else ""
    started = short_time(attempt.started, zone, now)
    return plain(f"── {name}, attempt {attempt.number}, started {started}{where}", "bold")


def attempt_ending(report: AttemptReport) -> Text:
    attempt, instance = report.attempt, report.instance
    text = Text("── ") + status_text(attempt.status)
    if attempt.ended:
        text.append(f" after {format_duration(attempt.ended - attempt.started)}")
    if attempt.reason:
        text.append(plain(f": {attempt.reason}"))
    if attempt.number == instance.attempts:
        for key, value in (instance.outputs or {}).items():
            text.append(plain(f"\n   {key}={value}"))
        for message in (instance.warnings or ()) if attempt.status == "success" else ():
            text.append(plain(f"\n   ! {message}", "yellow"))
    return text


def _failures(report: RunReport) -> Iterator[tuple[Run, StepReport]]:
    """A subchain's own failures stand for the step that ran it."""
    for step in (each for whole in report.steps for each in whole.items or [whole]):
        if step.status in ("failed", "crashed") and not step.may_fail:
            inner = report.red_subchains.get(step.child or 0)
            yield from (list(_failures(inner)) if inner else []) or [(report.run, step)]


def _remark(step: StepReport) -> Text:
    if step.status == "running" and step.lines:
        return _one_line(output_line(step.lines[-1], "dim"))
    if step.status in PASSED and not step.reason:
        if step.branch or step.child:
            return plain(f"→ {step.branch}" if step.branch else f"run {step.child}")
        return _one_line(
            plain(" ".join(f"{key}={value[:80]}" for key, value in list(step.outputs.items())[:8]), "dim")
        )
    allowed = " (may fail)" if step.may_fail and step.status == "failed" else ""
    return (
        _one_line(step.reason + allowed)
        if step.status in REPAIRABLE and not allowed
        else plain(step.reason + allowed)
    )


def _shortened(item: str) -> str:
    """Its end is kept, where the paths of files differ."""
    return item if len(item) <= _ITEM_WIDTH else f"…{item[1 - _ITEM_WIDTH :]}"


def _one_line(remark: str | Text) -> Text:
    """A narrow terminal cuts it short; its full text is a command away."""
    text = plain(remark) if isinstance(remark, str) else remark
    text.plain, text.no_wrap = text.plain.replace("\n", " "), True
    return text


def _took(timed: Run | StepReport, now: float) -> str:
    if timed.started is None or (timed.ended is None and timed.status not in LIVE):
        return ""
    return format_duration((timed.ended or now) - timed.started)


def _cause(run: Run) -> str:
    return "the clock" if run.trigger == "clock" else run.origin
