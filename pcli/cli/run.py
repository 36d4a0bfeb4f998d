"""`pc run`, `start`, `wait`, `repair`, `skip`, `cancel`, `approve` and `reject`, and following a run."""

from __future__ import annotations

import math
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from threading import Event, Thread
from typing import Annotated

import typer
from rich.text import Text

from pcli.api import runs as api
from pcli.api.logs import RunReport, RunSummary, run_report
from pcli.api.requester import Requester
from pcli.cli.options import (
    ChainArgument,
    JsonOption,
    OptionalStepArgument,
    ParamsOption,
    ReasonOption,
    RunArgument,
    pairs,
    requester,
)
from pcli.cli.screens.console import Screen, out, say, show, show_json
from pcli.cli.screens.runs import MOST_STEPS, account, progress, run_screen, runs_table
from pcli.core.run import LIVE, Continuation, ManualStart, Run
from pcli.core.text import first_few
from pcli.core.values import parse_duration

NOT_OVER = 3
_BAR_WIDTH = 30  # columns
_REFRESH = 0.25  # seconds between pictures
_DRAWING_SHARE = 10  # a large run is drawn less often, so that drawing takes a tenth of the time at most
_OTHER_LINES = 8  # of the screen, beside the steps


def exit_code_of(run: Run) -> int:
    return NOT_OVER if run.status in LIVE else int(run.status != "success")


def watch(who: Requester, run: str, as_json: bool, timeout: float = math.inf) -> int:
    """Ctrl-C only stops the watching. Gives the exit code."""
    return show_result(api.wait(who, run, timeout, watcher(as_json)), as_json)


def watcher(as_json: bool) -> api.Watcher:
    return nullcontext if as_json or not out().is_terminal else _live_table


def show_result(report: RunReport, as_json: bool) -> int:
    """Gives the exit code."""
    run_id = report.run.id
    with _lost_terminal_ignored():
        if as_json:
            show_json(report)
            for line in account(report):
                say(line)
        else:
            show(run_screen(report))
        if report.run.status in LIVE:
            say(f"Run {run_id} goes on. `pc wait {run_id}` follows it, and `pc cancel {run_id}` ends it.")
    return exit_code_of(report.run)


def show_range(days: api.DateRange, as_json: bool) -> int:
    """Gives the exit code."""
    causes = days.causes
    with _lost_terminal_ignored():
        if as_json:
            show_json(days)
        else:
            rows = []
            for report in days.reports:
                run = report.run
                remark = f"for {run.date}: {causes[run.id]}" if run.id in causes else ""
                rows.append(RunSummary(run, report.warnings, remark))
            show(runs_table(rows, days.now))
        for report in days.reports:
            if report.run.range_stopped or report.run.id == min(causes, default=None):
                for line in account(report):
                    say(line)
    return int(bool(causes or any(each.run.range_stopped for each in days.reports)))


@contextmanager
def _live_table(look: Callable[[], api.RunProgress]) -> Iterator[None]:
    """A thread draws the run, so that the caller is free to be its runner."""
    done = Event()
    painter = Thread(target=_paint, args=(look, done.wait), daemon=True)
    painter.start()
    try:
        yield
    finally:
        done.set()
        painter.join()


@contextmanager
def _lost_terminal_ignored() -> Iterator[None]:
    try:
        yield
    except OSError:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _paint(look: Callable[[], api.RunProgress], is_done: Callable[[float], bool]) -> None:
    from rich.live import Live

    pause = 0.1
    live = Live(
        console=out(), auto_refresh=False, transient=True, redirect_stdout=False, redirect_stderr=False
    )
    with _lost_terminal_ignored(), live:
        while not is_done(pause):
            begin = time.monotonic()
            report, days_done, days = look()
            rows = max(1, min(MOST_STEPS, out().height - _OTHER_LINES))
            parts = progress(report, live_rows=rows)
            live.update(Screen([*([_bar(days_done, days)] if days else []), *parts]), refresh=True)
            pause = max(_REFRESH, (time.monotonic() - begin) * _DRAWING_SHARE)


def _bar(done: int, days: int) -> Text:
    filled = _BAR_WIDTH * done // days
    bar = ("█" * filled, "green"), ("░" * (_BAR_WIDTH - filled), "dim")
    return Text.assemble(*bar, f" {done} of {days} days\n")


DetachOption = Annotated[bool, typer.Option("--detach", help="Return at once, and let the run go on.")]
SkipOption = Annotated[
    list[str] | None,
    typer.Option("--skip", metavar="STEP", help="Count this step as a success without running it."),
]
DateOption = Annotated[
    str | None,
    typer.Option(
        "--date", metavar="D[..D]", help="The run date, `yesterday`, or a range of scheduled dates."
    ),
]
FileOption = Annotated[
    str | None, typer.Option("--file", metavar="PATH", help="Run for this file, as a `file` start would.")
]
KeepGoingOption = Annotated[bool, typer.Option("--keep-going", help="In a range, go on after a red day.")]
EveryDayOption = Annotated[
    bool, typer.Option("--every-day", help="In a range, also run the dates that the schedule does not have.")
]
MissingOption = Annotated[
    bool,
    typer.Option("--missing", help="Leave out dates that have a whole green or live run with these params."),
]
ParallelOption = Annotated[
    int,
    typer.Option(
        "--parallel", metavar="N", min=1, help="In a range, run N dates at once (`overlap: allow`)."
    ),
]
DryRunOption = Annotated[bool, typer.Option("--dry-run", help="List the dates, and run nothing.")]
DraftOption = Annotated[
    bool, typer.Option("--draft", help="A trial of the file as it stands, with no activation.")
]
OnlyOption = Annotated[
    list[str] | None, typer.Option("--only", metavar="STEP", help="A trial of this step alone. Repeatable.")
]
FromOption = Annotated[
    str | None, typer.Option("--from", metavar="STEP", help="A trial of this step and all that follows it.")
]
WriteOption = Annotated[bool, typer.Option("--write", help="Let a trial load, transfer and send.")]


def run(
    chain: ChainArgument,
    params: ParamsOption = None,
    skip: SkipOption = None,
    date: DateOption = None,
    file: FileOption = None,
    keep_going: KeepGoingOption = False,
    every_day: EveryDayOption = False,
    missing: MissingOption = False,
    parallel: ParallelOption = 1,
    dry_run: DryRunOption = False,
    draft: DraftOption = False,
    only: OnlyOption = None,
    first_step: FromOption = None,
    write: WriteOption = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a chain's active version or a trial of it, and watch it.

    Ctrl-C cancels the run, TERM fails it, and a lost terminal does neither. Exits 0 for green, else 1.

    Example: `pc run SALES -p REGION=emea --date 2027-01-01..2027-01-31`, or `pc run SALES --draft`
    """
    options = ManualStart(
        pairs(params, "-p"), skip or (), date, keep_going, every_day, missing, parallel,
        draft, only or (), first_step, write, file,
    )  # fmt: skip
    if dry_run:
        return _show_dates(api.list_dates(requester(), chain, options), as_json)
    ended = api.run_in_foreground(requester(reason), chain, options, watcher(as_json))
    if isinstance(ended, api.DateList):
        return _show_dates(ended, as_json)
    raise typer.Exit(
        show_range(ended, as_json) if isinstance(ended, api.DateRange) else show_result(ended, as_json)
    )


def start(
    chain: ChainArgument,
    params: ParamsOption = None,
    skip: SkipOption = None,
    date: DateOption = None,
    file: FileOption = None,
    keep_going: KeepGoingOption = False,
    every_day: EveryDayOption = False,
    missing: MissingOption = False,
    parallel: ParallelOption = 1,
    dry_run: DryRunOption = False,
    draft: DraftOption = False,
    only: OnlyOption = None,
    first_step: FromOption = None,
    write: WriteOption = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start a chain in the background, and print the run's number.

    Example: `run=$(pc start SALES) && pc wait "$run"`
    """
    options = ManualStart(
        pairs(params, "-p"), skip or (), date, keep_going, every_day, missing, parallel,
        draft, only or (), first_step, write, file,
    )  # fmt: skip
    started = (api.list_dates if dry_run else api.start)(requester(reason), chain, options)
    if isinstance(started, api.DateList):
        _show_dates(started, as_json)
        return
    if as_json:
        show_json(started)
    else:
        show(str(started.run.id))
    if started.run.status == "skipped":
        say(f"Run {started.run.id} is skipped: {started.run.reason}.", "yellow")


def _show_dates(listed: api.DateList, as_json: bool) -> None:
    show_json(listed) if as_json else show(*listed.dates)
    if not listed.dates:
        say("No date is missing: each has a green or live run.")


def wait(
    run: RunArgument,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Stop waiting after this long, and exit 3.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Wait for a run to end.

    Exits 0 for green, 1 for red and 3 if it is not over. Ctrl-C leaves the run alone.

    Example: `pc wait SALES --timeout 30m`
    """
    seconds = math.inf if timeout is None else parse_duration(timeout)
    raise typer.Exit(watch(requester(), run, as_json, seconds))


def repair(
    run: RunArgument,
    steps: Annotated[
        list[str] | None, typer.Argument(metavar="[STEP]...", help="Only these. Default: all that failed.")
    ] = None,
    afresh_from: Annotated[
        str | None,
        typer.Option("--from", metavar="STEP", help="Run this step and all that follows it afresh."),
    ] = None,
    detach: DetachOption = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try a run's failed steps again, and let it go on.

    What succeeded is not run again. The run keeps its date, params and outputs, and takes .env afresh.

    Example: `pc repair SALES --reason "the file came late"`
    """
    _follow(api.repair(requester(reason), run, steps or (), afresh_from), "Repairing", detach, as_json)


def skip(
    run: RunArgument,
    step: Annotated[str, typer.Argument(metavar="STEP", help="A step that has failed or is waiting.")],
    detach: DetachOption = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Count a failed or waiting step as a success, and let the run go on.

    Example: `pc skip SALES FETCH --reason "fetched by hand"`
    """
    _follow(api.skip(requester(reason), run, step), "Skipping", detach, as_json)


def cancel(
    run: RunArgument,
    step: OptionalStepArgument = None,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """End a run with its processes and subchains, or fail one step.

    No links fire in a cancelled run, but its `after: end` steps run. A cancelled step's error links fire.

    Example: `pc cancel 42 --reason "wrong input file"`
    """
    cancelled = api.cancel(requester(reason), run, step)
    ended = cancelled.report.run
    if as_json:
        show_json(cancelled)
    elif cancelled.step:
        show(f"{cancelled.step} is cancelled, and counts as failed. See `pc status {ended.id}`.")
    elif ended.ended is None:
        show(f"Run {ended.id} is cancelled, and still cleaning up. See `pc wait {ended.id}`.")
    else:
        show(f"Run {ended.id} is {ended.status}. `pc repair {ended.id}` would take it up again.")


def _follow(going_on: Continuation, doing: str, detach: bool, as_json: bool) -> None:
    run, steps = str(going_on.run), first_few(going_on.steps)
    say(f"{doing} {steps} in run {run}." if steps else f"{doing} run {run}.")
    for remark in going_on.remarks:
        say(remark)
    if not detach:
        raise typer.Exit(watch(requester(), run, as_json))
    if as_json:
        show_result(run_report(requester(), run), as_json)


def approve(
    run: RunArgument,
    step: OptionalStepArgument = None,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say yes to an approval that waits, and let the run go on.

    Name the step if several wait. A chain's name means its one run that waits.

    Example: `pc approve MONTH_END --reason "the totals match the ledger"`
    """
    _show(api.approve(requester(reason), run, step), "is approved. `pc wait {}` follows the run.", as_json)


def reject(
    run: RunArgument,
    step: OptionalStepArgument = None,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Say no to an approval that waits, so that its step fails.

    Example: `pc reject 42 SIGN_OFF --reason "France is missing"`
    """
    _show(api.reject(requester(reason), run, step), "is rejected. `pc repair {}` asks again.", as_json)


def _show(answered: api.Answered, outcome: str, as_json: bool) -> None:
    run = answered.report.run
    if as_json:
        show_json(answered)
    else:
        show(f"{answered.step} in run {run.id} of {run.chain} for {run.date} {outcome.format(run.id)}")
