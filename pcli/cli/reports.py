"""Looking ahead and back: `forecast` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from pcli.cli.options import (
    ChainOption,
    FromOption,
    JsonOption,
    MonthOption,
    TodayOption,
    ToOption,
    WeekOption,
    YesterdayOption,
    complete_chain,
    requester,
)
from pcli.errors import PcError
from pcli.views.console import say, show, show_json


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
    from pcli.api.forecast import forecast_project, forecast_subject
    from pcli.views import forecast as view

    if subject is not None:
        one = forecast_subject(requester(), subject)
        show_json(one) if as_json else show(*view.in_full(one))
        return
    every = forecast_project(requester())
    if as_json:
        show_json(every)
    elif every.forecasts:
        show(view.overview(every.forecasts, every.now))
    else:
        say("No chain is active. `pc activate` activates them.")


def report(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write.")],
    today: TodayOption = False,
    yesterday: YesterdayOption = False,
    week: WeekOption = False,
    month: MonthOption = False,
    since: FromOption = None,
    until: ToOption = None,
    chains: ChainOption = None,
) -> None:
    """Write a web page about the latest runs.

    It is one self-contained file: failures first, then runs by component, with charts.
    The default interval is yesterday and today.

    Example: `pc report -o morning.html`
    """
    from pcli.api import report as api
    from pcli.views.report import page

    if output.suffix.lower() not in (".html", ".htm"):
        raise PcError(f"the report is a web page, and {output} is no name for one.", hint="End it in .html.")
    review = api.report(requester(), api.Period(today, yesterday, week, month, since, until), chains or ())
    output.write_text(page(review), encoding="utf-8")
    say(f"Wrote {output}.")
