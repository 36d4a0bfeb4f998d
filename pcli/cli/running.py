"""`pc run`, `pc start` and `pc wait`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Annotated

import typer

from pcli.cli.options import (
    ChainArgument,
    JsonOption,
    ParamsOption,
    ReasonOption,
    RunArgument,
    actor,
    opened,
    pairs,
)
from pcli.views.console import say, show, show_json

if TYPE_CHECKING:
    from pcli.store.state import State

SkipOption = Annotated[
    list[str] | None,
    typer.Option("--skip", metavar="STEP", help="Count this step as a success without running it."),
]
DateOption = Annotated[
    str | None, typer.Option("--date", metavar="D[..D]", help="The run date, or a range to run day by day.")
]
KeepGoingOption = Annotated[bool, typer.Option("--keep-going", help="In a range, go on after a red day.")]


def run(
    chain: ChainArgument,
    params: ParamsOption = None,
    skip: SkipOption = None,
    date: DateOption = None,
    keep_going: KeepGoingOption = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Run a chain's active version, and watch it.

    Ctrl-C cancels the run; a lost terminal does not. Exits 0 for green and 1 for anything else.

    Example: `pc run SALES -p REGION=emea --date 2027-01-01..2027-01-31`
    """
    from pcli.catalog.selection import active_chain
    from pcli.cli.foreground import Foreground
    from pcli.runs.manual import ManualStart

    state = opened()
    version = active_chain(state, chain)
    tell_if_modified(state, version.header.name)
    order = ManualStart(pairs(params, "-p"), skip or (), date, keep_going)
    raise typer.Exit(Foreground(state, actor(state, reason)).run(version, order, as_json))


def start(
    chain: ChainArgument,
    params: ParamsOption = None,
    skip: SkipOption = None,
    date: DateOption = None,
    keep_going: KeepGoingOption = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Start a chain in the background, and print the run's number.

    Example: `run=$(pc start SALES) && pc wait "$run"`
    """
    from pcli.catalog.selection import active_chain
    from pcli.runs import manual
    from pcli.store import runs
    from pcli.views.runs import brief_json

    state = opened()
    version = active_chain(state, chain)
    tell_if_modified(state, version.header.name)
    order = manual.ManualStart(pairs(params, "-p"), skip or (), date, keep_going)
    started, _ = manual.start(state, version, order, actor(state, reason), foreground=False)
    if as_json:
        show_json(brief_json(runs.get(state, started.id)))
    else:
        show(str(started.id))
    if started.status == "skipped":
        say(f"Run {started.id} is skipped: {started.reason}.", "yellow")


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
    from pcli.cli.watching import watch
    from pcli.model.values import parse_duration
    from pcli.store.runs import resolve

    state = opened()
    seconds = math.inf if timeout is None else parse_duration(timeout)
    raise typer.Exit(watch(state, resolve(state, run).id, as_json, seconds))


def tell_if_modified(state: State, chain: str) -> None:
    from pcli.catalog.changes import file_differs

    if file_differs(state, chain):
        say(
            f"{chain} is modified: its file differs from the active version, which is what runs. "
            f"See `pc diff {chain}`, then `pc activate {chain}`.",
            "yellow",
        )
