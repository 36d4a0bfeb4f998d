"""Runs, their steps and their attempts on the screen."""

from __future__ import annotations

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence

from rich.console import RenderableType
from rich.text import Text

from pcli.api.logs import AttemptBegins, AttemptReport, RunReport, RunSummary, StepReport
from pcli.cli.screens.console import (
    Prose,
    Screen,
    one_line,
    output_line,
    plain,
    short_time,
    status_text,
    table,
)
from pcli.core.run import LIVE, PASSED, REPAIRABLE, Note, Run, repair_label, worker_of
from pcli.core.text import first_few
from pcli.core.values import format_duration, plural

_MOST_GREEN_SUBCHAINS = 2  # of one run; more than that share a row
_MOST_PARAMS = 3
_HEADERS = ("Run", "Chain", "Status", "Started", "Time", "Trigger", "Params", "Note")


def runs_table(summaries: Sequence[RunSummary], now: float, *, fold_green: bool = False) -> RenderableType:
    """Newest first, with subchains under their parents."""
    ids = {each.run.id for each in summaries}
    below: dict[int | None, list[RunSummary]] = {}
    for each in summaries:
        below.setdefault(each.run.parent if each.run.parent in ids else None, []).append(each)

    def is_quiet(summary: RunSummary) -> bool:
        run = summary.run
        is_green = run.status == "success" and not (summary.warnings or run.round)
        return is_green and all(map(is_quiet, below.get(run.id, [])))

    def rows(summary: RunSummary, depth: int) -> Iterator[tuple[str | Text, ...]]:
        run = summary.run
        yield (
            str(run.id),
            _indented(run.chain, depth),
            status_with_symbol(run.status, bool(summary.warnings)),
            short_time(run.started or run.slot or run.created, run.zone, now),
            took(run, now),
            run.trigger,
            one_line(_given_params(run)),
            one_line(_note(summary)),
        )
        children = below.get(run.id, [])
        quiet = {each.run.id for each in children if fold_green and is_quiet(each)}
        folded = quiet if len(quiet) > _MOST_GREEN_SUBCHAINS else set()
        for child in reversed(children):
            if child.run.id not in folded:
                yield from rows(child, depth + 1)
        if folded:
            name = plain(_indented(f"{len(folded):,} subchains", depth + 1), "dim")
            yield "", name, status_text("success"), "", "", "", "", one_line(plain("--all lists them", "dim"))

    every_row = [row for each in below.get(None, []) for row in rows(each, 0)]
    return table(_HEADERS, every_row, right=("Run", "Time"), fold=("Params",), spare=("Trigger",), cause=True)


def _indented(name: str, depth: int) -> str:
    return f"{'  ' * (depth - 1)}└ {name}" if depth else name


def _given_params(run: Run) -> str:
    given = [f"{name}={shortened(run.shown_params.get(name, ''))}" for name in run.given]
    return " ".join(given[:_MOST_PARAMS]) + (" …" if given[_MOST_PARAMS:] else "")


def _note(summary: RunSummary) -> str:
    """What people have done to the run, and then what it is doing or why it failed."""
    run, warnings = summary.run, summary.warnings
    parts = [
        "trial" if run.trial else "",
        repair_label(run),
        "late" if summary.is_late else "",
        "acknowledged" if run.acknowledged and run.status != "skipped" else "",
        summary.remark or (f"for {run.date}" if run.pinned and not run.file else ""),
    ]
    if warnings and run.status == "success":
        parts.append(
            f"{len(warnings):,} warnings: {warnings[0]}" if warnings[1:] else f"warning: {warnings[0]}"
        )
    return "; ".join(filter(None, parts))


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
    if trouble := list(account(report, None if every_step else _MOST_FAILURES)):
        parts += ["", *trouble]
    return Screen(parts)


def progress(
    report: RunReport, *, every_step: bool = False, live_rows: int | None = None
) -> Iterator[RenderableType]:
    """The run's heading and its steps. A table that is redrawn fills `live_rows` lines, and no more."""
    is_live_table, most_rows = live_rows is not None, live_rows or MOST_STEPS
    run, steps = report.run, report.steps
    yield Text.assemble(
        (f"Run {run.id}  ", "bold"),
        plain(run.chain, "bold"),
        ("  trial" if run.trial else "", "magenta"),
        "  ",
        status_text(run.status),
        plain(f"  ! {plural(len(report.warnings), 'warning')}" if report.warnings else "", "yellow"),
        "  ",
        took(run, report.now),
    )
    facts = [f"date {run.date}", f"version {run.shown_version}" if run.shown_version else "draft"]
    facts += (
        [f"started {short_time(run.started, run.zone, report.now)} by {_cause(run)}"] if run.started else []
    )
    facts += [f"{name}={value}" for name, value in run.shown_params.items()]
    yield Prose(" · ".join(facts), "dim")
    if (trial := run.trial_plan) and trial.is_part:
        source = f", with the other steps' outputs from run {trial.source}" if trial.source else ""
        yield plain(" ".join(trial.options()) + source, "dim")
    if run.stopping and run.status in LIVE:
        yield Prose(f"Ending its steps and cleaning up: {run.reason}.", "yellow")
    if report.obstacle and not every_step:
        yield Prose(f"It waits in the queue: {report.obstacle}.")
    if run.status == "skipped":
        return
    rows = [row for step in steps for row in (step, *_needy_items(step, every_step))]
    if len(rows if is_live_table else steps) > most_rows and not every_step:
        counts = Counter(step.shown_status for step in steps)
        yield Text("  ").join(
            Text(f"{count:,} ") + status_with_symbol(status) for status, count in counts.items()
        )
        rows = _most_telling(rows, most_rows, fill=is_live_table)
    if rows:
        yield ""
        yield step_table(rows, report, one_line_each=is_live_table)


def _most_telling(rows: list[StepReport], most: int, *, fill: bool) -> list[StepReport]:
    """Those that need attention, in the chain's order. `fill` adds the queued, and the latest to end."""

    def rank(place: int) -> tuple[int, float]:
        row = rows[place]
        if row.status in _NEED_ATTENTION:
            return _NEED_ATTENTION.index(row.status), 0
        return len(_NEED_ATTENTION) + (row.status != "queued"), -(row.ended or 0)

    places = [place for place, row in enumerate(rows) if fill or row.status in _NEED_ATTENTION]
    return [rows[place] for place in sorted(sorted(places, key=rank)[:most])]


def _needy_items(step: StepReport, all_of_them: bool) -> list[StepReport]:
    needy = [each for each in step.items or () if each.status in _NEED_ATTENTION]
    needy.sort(key=lambda item: _NEED_ATTENTION.index(item.status))
    return needy[: MOST_STEPS if all_of_them else _MOST_ITEMS]


def step_table(steps: Sequence[StepReport], report: RunReport, *, one_line_each: bool) -> RenderableType:
    run, now, warned = report.run, report.now, {each.step for each in report.warnings}
    many = any(step.instances > 1 for step in steps)
    rows = [
        (
            step.name if step.item is None else f"  [{shortened(step.item)}]",
            status_with_symbol(step.shown_status, step.name in warned),
            short_time(step.started, run.zone, run.started or now, name_zone=False),
            took(step, now) if run.status in LIVE or step.ended else "",
            str(step.attempts or ""),
            str(step.instances or "") if many else "",
            one_line(_remark(step, report)) if one_line_each else _remark(step, report),
        )
        for step in steps
    ]
    headers = ("Step", "Status", "Started", "Time", "Attempts", "Instances", "Note")
    spare = ("Instances", "Attempts", "Started") if any(step.reason for step in steps) else ()
    return table(headers, rows, right=("Time", "Attempts", "Instances"), fold=("Note",), spare=spare)


def status_with_symbol(status: str, has_warnings: bool = False) -> Text:
    """A success with warnings is yellow, and has a mark for screens with no colour."""
    if has_warnings and status == "success":
        return Text(f"{status_text(status)} !", style="yellow")
    return status_text(status)


def _warning_lines(report: RunReport, most: int | None) -> Iterator[Text]:
    shown = report.warnings[:most]
    yield from (Prose(f"! {each}", "yellow") for each in shown)
    if rest := len(report.warnings) - len(shown):
        yield plain(f"… and {rest:,} more: pc log {report.run.id}")


def account(report: RunReport, most: int | None = _MOST_FAILURES) -> Iterator[Text]:
    """Which step failed, why, its last lines, and the command that repairs it."""
    run = report.run
    if run.reason:
        yield Prose(f"Run {run.id}: {run.reason}".rstrip(".") + ".", "bold")
    failures = list(_failures(report))
    for owner, step in failures[:most]:
        where = "" if owner is run else f" in run {owner.id} of {owner.chain}"
        yield Prose(f"✘ {step.name} {step.status}{where}: {step.reason}", "bold red")
        yield from (Prose(f"  │ {output_line(line)}", indent="  │   ") for line in step.lines)
    if most and len(failures) > most:
        yield plain(f"… and {len(failures) - most:,} more: pc log {run.id}")
    logs = [f"pc log {owner.id} {shlex.quote(step.name)}" for owner, step in failures[:most] if step.lines]
    yield from (plain(f"{'' if place else 'All output:':13}{log}") for place, log in enumerate(logs))
    if report.repair:
        is_done = report.repair.commands[0].verb == "ack"
        yield plain(f"{report.repair.purpose if is_done else 'Repair with'}: {report.repair.line()}")
        for place, (number, load) in enumerate(report.reloads()[:most]):
            lead = "" if place else "To load corrected data first:"
            yield plain(f"{lead:30}pc repair {number} --from {load}")
    if run.range_stopped:
        yield plain(f"The range's later days did not start. Go on with: {run.rest_of_range().line()}")
    if report.take_back:
        yield plain("This trial's requests are in the warehouse. Take them back with:", "yellow")
        yield from (plain(f"  {command}") for command in report.take_back)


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
    blamed = set(report.culprits)
    for step in (each for whole in report.steps for each in whole.items or [whole]):
        if step.name in blamed and step.status in ("failed", "crashed"):
            inner = report.red_subchains.get(step.child or 0)
            yield from (list(_failures(inner)) if inner else []) or [(report.run, step)]


def _remark(step: StepReport, report: RunReport) -> Text:
    if step.unreached:
        blockers = step.unreached.blocked_by
        return one_line(plain(f"by {first_few(blockers, 2)}" if blockers else "", "dim"))
    inner = report.red_subchains.get(step.child or 0)
    if inner and not step.may_fail and (failure := next(_failures(inner), None)):
        return one_line(f"run {failure[0].id}, {failure[1].name}: {failure[1].reason}")
    if step.status == "running" and step.lines:
        return one_line(output_line(step.lines[-1], "dim"))
    if step.status in PASSED and not step.reason:
        if step.branch or step.child:
            return plain(f"→ {step.branch}" if step.branch else f"run {step.child}")
        return one_line(
            plain(" ".join(f"{key}={value[:80]}" for key, value in list(step.outputs.items())[:8]), "dim")
        )
    allowed = " (may fail)" if step.may_fail and step.status == "failed" else ""
    return (
        one_line(step.reason + allowed)
        if step.status in REPAIRABLE and not allowed
        else plain(step.reason + allowed)
    )


def shortened(item: str) -> str:
    """Its end is kept, where the paths of files differ."""
    return item if len(item) <= _ITEM_WIDTH else f"…{item[1 - _ITEM_WIDTH :]}"


def took(timed: Run | StepReport, now: float) -> str:
    if timed.started is None or (timed.ended is None and timed.status not in LIVE):
        return ""
    return format_duration((timed.ended or now) - timed.started)


def _cause(run: Run) -> str:
    return "the clock" if run.trigger == "clock" else run.origin
