"""`pc status` and `pc monitor`."""

import time
from contextlib import suppress

import typer

from pcli.cli.options import JsonOption, OptionalRunArgument, OptionalStepArgument, requester
from pcli.views.console import Screen, out, plain, short_time, show, show_json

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
    if run is None:
        raise typer.Exit(_watch_overview() if out().is_terminal and not as_json else _show_overview(as_json))
    if step is None:
        from pcli.cli.watching import watch

        raise typer.Exit(watch(requester(), run, as_json))
    from pcli.cli.requests import show_request

    show_request(run, step, as_json)


def _show_run(run: str, as_json: bool) -> int:
    from pcli.api.logs import run_report
    from pcli.cli.watching import exit_code_of
    from pcli.views.runs import run_screen

    report = run_report(requester(), run)
    if as_json:
        show_json(report)
    else:
        show(run_screen(report))
    return exit_code_of(report.run)


def _show_overview(as_json: bool) -> int:
    from pcli.api import status as api
    from pcli.views.status import status_screen

    overview = api.overview(requester(), None if as_json else _rows())
    if as_json:
        show_json(overview)
    else:
        show(*status_screen(overview))
    return int(overview.needs_attention)


def _watch_overview() -> int:
    from rich.live import Live

    from pcli.api import status as api
    from pcli.views.status import status_screen

    who = requester()
    with suppress(KeyboardInterrupt), Live(console=out(), screen=True, auto_refresh=False) as live:
        while True:
            overview = api.overview(who, _rows())
            clock = short_time(overview.now, overview.zone, overview.now)
            title = plain(f"{who.root.name} at {clock}. Ctrl-C leaves.", "dim")
            live.update(Screen([title, *status_screen(overview)]), refresh=True)
            time.sleep(_REFRESH)
    return 0


def _rows() -> int:
    return max(_FEWEST_ROWS, (out().height - _OTHER_LINES) // 2) if out().is_terminal else _PIPED_ROWS
