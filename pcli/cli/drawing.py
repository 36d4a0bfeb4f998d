"""Pictures of chains and runs: `plan` and `report`."""

from pathlib import Path
from typing import Annotated

import typer

from pcli.cli import intervals
from pcli.cli.options import opened
from pcli.errors import PcError
from pcli.views.console import say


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
