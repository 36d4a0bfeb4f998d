"""`pc log` and `pc why`."""

import codecs
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import Annotated

import typer

from pcli.api import logs as api
from pcli.cli.options import (
    ChainOption,
    FromOption,
    JsonOption,
    MonthOption,
    OptionalRunArgument,
    OptionalStepArgument,
    TodayOption,
    ToOption,
    WeekOption,
    YesterdayOption,
    complete_chain,
    requester,
)
from pcli.cli.screens.console import say, show, show_json
from pcli.cli.screens.runs import attempt_ending, attempt_heading, note_line, run_screen, runs_table
from pcli.core.text import harmless_output
from pcli.core.values import plural
from pcli.errors import PcError


def log(
    run: OptionalRunArgument = None,
    step: OptionalStepArgument = None,
    today: TodayOption = False,
    yesterday: YesterdayOption = False,
    week: WeekOption = False,
    month: MonthOption = False,
    since: FromOption = None,
    until: ToOption = None,
    chains: ChainOption = None,
    statuses: Annotated[
        list[str] | None, typer.Option("--status", metavar="STATUS", help="Only runs that stand so.")
    ] = None,
    every: Annotated[bool, typer.Option("--all", help="Give each green subchain a row of its own.")] = False,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the step ends.")
    ] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Only the output, of one step or of all.")] = False,
    graph: Annotated[bool, typer.Option("--graph", help="Draw the run, with the links that fired.")] = False,
    people: Annotated[
        bool, typer.Option("--journal", help="Instead of runs: who activated, scheduled and paused what.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List runs, or show a run's steps or a step's output.

    A run is listed if any part of it fell in the interval; the default is today.

    Example: `pc log --today`, then `pc log 42`, then `pc log 42 LOAD`; or `pc log backup --raw`
    """
    if follow and not run:
        raise PcError("--follow goes with RUN, or RUN STEP.")
    if raw and not step and (as_json or people):
        raise PcError("--raw prints the steps' output, so it does not go with --json or --journal.")
    if graph and (not run or step or follow or raw or as_json):
        raise PcError("--graph goes with RUN alone.", hint="For example: pc log 42 --graph")
    period = api.Period(today, yesterday, week, month, since, until)
    if run and (any(period) or statuses) and not step and not run.isdecimal():
        chains = [run, *(chains or ())]  # `pc log SALES --week` can mean only this
        run = None
    if run and graph:
        _show_graph(run)
    elif run and step and as_json:
        show_json(api.step_attempts(requester(), run, step))
    elif run and (step or raw):
        with suppress(KeyboardInterrupt):
            _show_output(api.step_output(requester(), run, step, lambda: follow), raw, of_all=not step)
    elif run:
        _show_run(run, follow, as_json)
    elif people:
        _show_journal(api.read_journal(requester(), period, chains or ()), as_json)
    else:
        _show_runs(api.list_runs(requester(), period, chains or (), statuses or ()), every, raw, as_json)


def _show_run(run: str, follow: bool, as_json: bool) -> None:
    if follow:
        from pcli.cli.run import watch

        watch(requester(), run, as_json)
    elif as_json:
        show_json(api.run_report(requester(), run))
    else:
        show(run_screen(api.run_report(requester(), run), every_step=True))
        if sys.stdout.isatty():
            say(f"What its steps printed: pc log {shlex.quote(run)} --raw", "dim")


def _show_graph(run: str) -> None:
    from pcli.api.logs import run_graph
    from pcli.cli.screens import graph

    show(*graph.run_screen(run_graph(requester(), run), shutil.get_terminal_size().columns))


def _show_runs(found: api.RunList, every: bool, raw: bool, as_json: bool) -> None:
    if as_json:
        show_json(found)
    elif found.runs and raw:
        listed = {each.run.id for each in found.runs}
        for run in (each.run for each in reversed(found.runs) if each.run.parent not in listed):
            _show_output(api.step_output(requester(), str(run.id), None), raw, of_all=True)
    elif found.runs:
        show(runs_table(found.runs, found.now, fold_green=not every))
    elif found.others:
        say(f"{plural(found.others, 'run')} {found.title}, but none with that --status or --chain.")
    else:
        say(f"No runs {found.title}. `pc log --month` looks further back, and `pc jobs` ahead.")


def _show_journal(journal: api.Journal, as_json: bool) -> None:
    if as_json:
        show_json(journal)
    else:
        show(*(note_line(note, journal.zone, journal.now) for note in journal.notes))


def _show_output(parts: Iterable[api.OutputPart], raw: bool, of_all: bool) -> None:
    """A person is told which of all the steps printed what. A program gets the bytes alone."""
    raw = raw and not (of_all and sys.stdout.isatty())
    for is_output, group in groupby(parts, lambda part: isinstance(part, bytes)):
        if is_output:
            _write((part for part in group if isinstance(part, bytes)), raw)
            continue
        for part in group:
            if isinstance(part, api.LogIsMissing):
                say(f"Its log, {part.path}, is not there.", "yellow")
            elif not raw:
                _show_frame(part)


def _show_frame(part: api.OutputPart) -> None:
    """What stands around the attempts' output."""
    match part:
        case api.AttemptBegins():
            show(attempt_heading(part))
        case api.AttemptEnds(attempt):
            show(attempt_ending(attempt))
        case api.OutputEnds(report, step, had_attempts):
            if not had_attempts:
                show(f"{step.name} has had no attempt in run {report.run.id}: it is {step.status}.")
            notes = [
                note for note in report.notes if step.name in (note.step, (note.step or "").partition("[")[0])
            ]
            show(*(note_line(note, report.run.zone, report.now) for note in notes))
            if step.child:
                say(f"Its subchain: pc log {step.child}")


def _write(chunks: Iterable[bytes], raw: bool) -> None:
    last = b"\n"
    for chunk in _as_text(chunks) if sys.stdout.isatty() else chunks:
        sys.stdout.buffer.write(chunk)
        sys.stdout.buffer.flush()
        last = chunk[-1:] or last
    if last != b"\n" and not raw:
        show("")


def _as_text(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """A terminal must show what a step printed, and not obey it."""
    for text in codecs.iterdecode(chunks, "utf-8", errors="backslashreplace"):
        yield harmless_output(text).encode(sys.stdout.encoding, errors="backslashreplace")


def why(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="CHAIN|RUN", help="A chain, or a run's number.", autocompletion=complete_chain
        ),
    ],
    as_json: JsonOption = False,
) -> None:
    """Say why a chain or a run has not started, waits or has failed.

    It follows the reasons across chains to the root, and ends with the command that would help. It
    changes nothing.

    Example: `pc why REPORT` or `pc why 42 --json`
    """
    from pcli.api import why as api
    from pcli.cli.screens.why import why_screen

    explanation = api.why(requester(), subject)
    if as_json:
        show_json(explanation)
    else:
        show(*why_screen(explanation))
