"""What a chain would do, and how long it will take: `simulate` and `forecast`."""

from typing import Annotated

import typer

from pcli.cli.options import ChainArgument, JsonOption, ParamsOption, complete_chain, opened, pairs
from pcli.views.console import say, show, show_json


def simulate(
    chain: ChainArgument,
    fail: Annotated[
        list[str] | None, typer.Option("--fail", metavar="STEP", help="Let this step fail.")
    ] = None,
    branch: Annotated[
        list[str] | None,
        typer.Option("--branch", metavar="STEP=NAME", help="Let a decision take this branch."),
    ] = None,
    skip: Annotated[list[str] | None, typer.Option("--skip", metavar="STEP", help="Skip this step.")] = None,
    params: ParamsOption = None,
    date: Annotated[
        str | None, typer.Option("--date", metavar="DATE", help="The run date that conditions see.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Show what a chain would do, and run nothing.

    It walks the file's version, and every step succeeds unless told to fail. Exits 1 if the run would fail.

    Example: `pc simulate Z_SALES_DAILY --fail LOAD --branch CHOOSE=month_end`
    """
    from pcli.reports import simulation as simulating
    from pcli.views import simulation as view

    scenario = simulating.Scenario(
        fail or (), pairs(branch, "--branch"), skip or (), pairs(params, "-p"), date
    )
    simulation = simulating.simulate(opened(strict=True), chain, scenario)
    if as_json:
        show_json(view.as_json(simulation.report))
    else:
        show(*view.screen(simulation.report))
    for remark in simulation.remarks:
        say(remark, "yellow")
    raise typer.Exit(0 if simulation.report.run.status == "success" else 1)


def forecast(
    subject: Annotated[
        str | None,
        typer.Argument(
            metavar="[CHAIN|RUN]",
            help="An active chain, or a live run's number. Default: all of both.",
            autocompletion=complete_chain,
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Tell from past runs how long a chain takes, or when a live run will end.

    Shows the critical path, and the margin to the deadline.

    Example: `pc forecast Z_SALES_DAILY`
    """
    from pcli.reports.forecast import of_project, of_subject
    from pcli.views import forecast as view

    state = opened()
    forecasts = of_project(state) if subject is None else of_subject(state, subject)
    if as_json:
        show_json([*map(view.as_json, forecasts)] if subject is None else view.with_live_runs(forecasts))
    elif subject is not None:
        show(*view.in_full(forecasts, state.clock()))
    elif forecasts:
        show(view.overview(forecasts, state.clock()))
    else:
        say("No chain is active. `pc activate` activates them.")
