"""`pc status` and `pc monitor`."""

from __future__ import annotations

import time
from contextlib import suppress
from typing import TYPE_CHECKING

import typer

from pcli.cli.options import (
    JsonOption,
    OptionalRunArgument,
    OptionalStepArgument,
    located,
    opened,
    project_root,
)

if TYPE_CHECKING:
    from pcli.reports.status import Overview
    from pcli.store.state import State

_REFRESH = 1.0  # seconds
_OTHER_LINES = 16  # of the screen, beside the rows of its two tables
_FEWEST_ROWS = 5
_PIPED_ROWS = 20


def status(run: OptionalRunArgument = None, as_json: JsonOption = False) -> None:
    """Show what needs attention, or one run.

    Alone it shows pc's own health, the daemon, pauses, open failures, live runs, stuck messages and the
    next starts, and exits 1 if something needs attention. With a run it exits 0 for green, 1 for red and
    3 if it is not over.

    Example: `pc status`, then `pc status 42`
    """
    raise typer.Exit(_show_run(run, as_json) if run else _show_overview(as_json))


def monitor(
    run: OptionalRunArgument = None, step: OptionalStepArgument = None, as_json: JsonOption = False
) -> None:
    """Watch `pc status` or a run live, or show a load's request.

    Ctrl-C only stops the watching. Into a pipe, `pc monitor` alone prints the status once.

    Example: `pc monitor`, `pc monitor SALES` or `pc monitor SALES LOAD`
    """
    from pcli.store.runs import resolve
    from pcli.views.console import out

    if run is None:
        raise typer.Exit(_watch_overview() if out().is_terminal and not as_json else _show_overview(as_json))
    state = opened()
    if step is None:
        from pcli.cli.watching import watch

        raise typer.Exit(watch(state, resolve(state, run).id, as_json))
    from pcli.cli.loads import show_request

    show_request(state, resolve(state, run), step, as_json)


def _show_run(reference: str, as_json: bool) -> int:
    from pcli.cli.watching import exit_code_of
    from pcli.reports.run import report_of
    from pcli.runs.admission import obstacle
    from pcli.store.runs import resolve
    from pcli.views.console import show, show_json
    from pcli.views.runs import run_json, run_screen

    state = opened()
    report = report_of(state, resolve(state, reference))
    if as_json:
        show_json(run_json(report))
    else:
        show(
            run_screen(report, obstacle=obstacle(state, report.run) if report.run.status == "queued" else "")
        )
    return exit_code_of(report.run)


def _show_overview(as_json: bool) -> int:
    from pcli.opening import open_at
    from pcli.reports.status import checked_overview
    from pcli.views.console import show, show_json
    from pcli.views.status import status_json, status_screen

    site = located()
    overview = checked_overview(site, lambda: _overview(open_at(site), every_row=as_json))
    if as_json:
        show_json(status_json(overview))
    else:
        show(*status_screen(overview))
    return int(overview.needs_attention)


def _watch_overview() -> int:
    from rich.live import Live

    from pcli.opening import open_state, reread_settings, site_of
    from pcli.reports.status import checked_overview
    from pcli.views.console import Screen, out, plain, short_time
    from pcli.views.status import status_screen

    state = open_state(project_root())
    with suppress(KeyboardInterrupt), Live(console=out(), screen=True, auto_refresh=False) as live:
        while True:
            overview = checked_overview(site_of(state), lambda: _overview(state))
            clock = short_time(overview.now, overview.zone, overview.now)
            title = plain(f"{state.root.name} at {clock}. Ctrl-C leaves.", "dim")
            live.update(Screen([title, *status_screen(overview)]), refresh=True)
            time.sleep(_REFRESH)
            reread_settings(state)
    return 0


def _overview(state: State, every_row: bool = False) -> Overview:
    from pcli.daemon.service import is_installed
    from pcli.reports.status import overview_of
    from pcli.views.console import out

    rows = max(_FEWEST_ROWS, (out().height - _OTHER_LINES) // 2) if out().is_terminal else _PIPED_ROWS
    return overview_of(state, is_installed(state), None if every_row else rows)
