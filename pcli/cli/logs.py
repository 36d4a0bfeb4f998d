"""`pc log`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated, get_args
from zoneinfo import ZoneInfo

import typer

from pcli.cli import intervals
from pcli.cli.options import JsonOption, OptionalRunArgument, OptionalStepArgument, opened
from pcli.errors import PcError
from pcli.model.names import matches
from pcli.model.run import LIVE, Run, RunStatus
from pcli.reports import run as reports
from pcli.store import history, journal, liveness, runs, versions
from pcli.views.console import say, show, show_json
from pcli.views.runs import brief_json, note_line, run_json, run_screen, runs_table

if TYPE_CHECKING:
    from pcli.store.state import State


def log(
    run: OptionalRunArgument = None,
    step: OptionalStepArgument = None,
    today: intervals.TodayOption = False,
    yesterday: intervals.YesterdayOption = False,
    week: intervals.WeekOption = False,
    month: intervals.MonthOption = False,
    since: intervals.FromOption = None,
    until: intervals.ToOption = None,
    chains: intervals.ChainOption = None,
    statuses: Annotated[
        list[str] | None, typer.Option("--status", metavar="STATUS", help="Only runs that stand so.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("--follow", "-f", help="Keep printing until the step ends.")
    ] = False,
    raw: Annotated[bool, typer.Option("--raw", help="Only the step's output, byte for byte.")] = False,
    people: Annotated[
        bool, typer.Option("--journal", help="Instead of runs: who activated, scheduled and paused what.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List runs, or show a run's steps or a step's output.

    A run is listed if any part of it fell in the interval; the default is today.

    Example: `pc log --today`, then `pc log 42`, then `pc log 42 LOAD`
    """
    if (raw and not step) or (follow and not run):
        raise PcError("--raw goes with RUN STEP." if raw else "--follow goes with RUN, or RUN STEP.")
    state = opened()
    is_filtered = today or yesterday or week or month or since or until or statuses
    if run and is_filtered and not step and not run.isdecimal():
        chains = [run, *(chains or ())]  # `pc log SALES --week` can mean only this
        run = None
    if run and step:
        from pcli.cli.step_log import show_step

        show_step(state, runs.resolve(state, run), step, follow=follow, raw=raw, as_json=as_json)
    elif run:
        _show_run(state, runs.resolve(state, run), follow, as_json)
    else:
        zone = ZoneInfo(_zone(state, chains or []))
        chosen = intervals.interval(
            state.clock(),
            zone,
            today=today,
            yesterday=yesterday,
            week=week,
            month=month,
            since=since,
            until=until,
        )
        if people:
            _show_journal(state, chosen, chains or [], as_json)
        else:
            _show_runs(state, chosen, chains or [], _statuses(statuses or []), as_json)


def _show_run(state: State, run: Run, follow: bool, as_json: bool) -> None:
    if follow:
        from pcli.cli.watching import watch

        watch(state, run.id, as_json)
    elif as_json:
        show_json(run_json(reports.report_of(state, run)))
    else:
        show(run_screen(reports.report_of(state, run), every_step=True))


def _show_runs(
    state: State, chosen: intervals.Interval, chains: list[str], statuses: set[str], as_json: bool
) -> None:
    found = [
        run
        for run in runs.in_interval(state, chosen.begin, chosen.end)
        if not chains or matches(run.chain, chains)
    ]
    found = [
        run
        for each in found
        if (run := liveness.as_it_stands(state, each)).status in (statuses or {run.status})
    ]
    warned = history.warnings_of_runs(state, (run.id for run in found))
    if as_json:
        show_json([brief_json(run, warned.get(run.id, ())) for run in found])
    elif found:
        show(runs_table(found, {run.id: _remark(state, run) for run in found}, warned, state.clock()))
    else:
        say(f"No runs {chosen.title}. `pc log --month` looks further back, and `pc jobs` ahead.")


def _show_journal(state: State, chosen: intervals.Interval, chains: list[str], as_json: bool) -> None:
    from pcli.views.runs import note_json

    notes = journal.outside_runs(state, chosen.begin, chosen.end)
    notes = [note for note in notes if not (chains and note.chain) or matches(note.chain, chains)]
    if as_json:
        show_json([{"chain": note.chain} | note_json(note, state.zone_name()) for note in notes])
    else:
        show(*(note_line(note, state.zone_name(), state.clock()) for note in notes))


def _remark(state: State, run: Run) -> str:
    if run.status == "success":
        return run.origin if run.file else ""
    return reports.activity(state, run) if run.status in LIVE else reports.what_failed(state, run)


def _zone(state: State, chains: list[str]) -> str:
    """That of the chain, if just one is named."""
    version = versions.find_active(state, chains[0]) if len(chains) == 1 else None
    return state.zone_name(version.header.timezone if version else None)


def _statuses(typed: list[str]) -> set[str]:
    chosen = {status.strip().lower() for each in typed for status in each.split(",")}
    if unknown := sorted(chosen.difference(get_args(RunStatus))):
        hint = f"There are {', '.join(get_args(RunStatus))}."
        raise PcError(f"{unknown[0]} is not a status of a run.", hint=hint)
    return chosen
