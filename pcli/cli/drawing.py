"""Pictures of chains and runs: `plan` and `report`."""

import shutil
from pathlib import Path
from typing import Annotated

import typer

from pcli.cli import intervals
from pcli.cli.options import ChainArgument, JsonOption, opened
from pcli.errors import PcError
from pcli.views.console import say, show, show_json


def plan(
    chain: ChainArgument,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Write SVG (.svg) or Mermaid (.mmd)."),
    ] = None,
    active: Annotated[bool, typer.Option("--active", help="The active version, not the file's.")] = False,
    subchains: Annotated[bool, typer.Option("--subchains", "-s", help="Draw its subchains too.")] = False,
    as_list: Annotated[bool, typer.Option("--list", help="An indented list, not a drawing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Draw a chain's steps and links.

    A chain that is too wide or too tangled for the terminal becomes an indented list.

    Example: `pc plan Z_SALES_DAILY --subchains -o sales.svg`
    """
    from pcli.reports.plans import plans_of
    from pcli.views import plan as view

    if sum((output is not None, as_list, as_json)) > 1:
        raise PcError("-o, --list and --json do not go together.", hint="Choose one.")
    plans, gaps = plans_of(opened(), chain, active=active, subchains=subchains)
    if output:
        _write(output, view.as_file(plans, output))
    elif as_json:
        show_json(view.as_json(plans))
    else:
        show(*view.in_terminal(plans, shutil.get_terminal_size().columns, as_list=as_list))
        if not subchains and any(step.type == "chain" for step in plans[0].chain.steps):
            say("--subchains draws the subchains too.", "dim")
    for gap in gaps:
        say(gap, "yellow")


def report(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="The page to write.")],
    today: intervals.TodayOption = False,
    yesterday: intervals.YesterdayOption = False,
    week: intervals.WeekOption = False,
    month: intervals.MonthOption = False,
    since: intervals.FromOption = None,
    until: intervals.ToOption = None,
    chains: intervals.ChainOption = None,
) -> None:
    """Write a web page about the latest runs.

    It is one self-contained file: failures first, then runs by component, with charts.
    The default interval is yesterday and today.

    Example: `pc report -o morning.html`
    """
    from pcli.reports.review import review_of
    from pcli.views.report import page

    if output.suffix.lower() not in (".html", ".htm"):
        raise PcError(f"the report is a web page, and {output} is no name for one.", hint="End it in .html.")
    state = opened()
    yesterday = yesterday or not (today or week or month or since or until)
    zone = state.zone()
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
    _write(output, page(review_of(state, chosen.begin, chosen.end, chains or [])))


def _write(path: Path, text: str) -> None:
    path.write_text(text, encoding="utf-8")
    say(f"Wrote {path}.")
