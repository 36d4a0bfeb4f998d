"""The options that choose runs by time, shared by `pc log` and `pc report`."""

from __future__ import annotations

import math
from datetime import timedelta
from typing import Annotated, NamedTuple
from zoneinfo import ZoneInfo

import typer

from pcli.cli.options import complete_chain
from pcli.errors import PcError
from pcli.timing.wall import day_of, parse_moment, wall_moment

TodayOption = Annotated[bool, typer.Option("--today", help="Today.")]
YesterdayOption = Annotated[bool, typer.Option("--yesterday", help="Yesterday and today.")]
WeekOption = Annotated[bool, typer.Option("--week", help="The last seven days, and today.")]
MonthOption = Annotated[bool, typer.Option("--month", help="This month and the last.")]
FromOption = Annotated[str | None, typer.Option("--from", metavar="TIME", help="From this date or time.")]
ToOption = Annotated[
    str | None, typer.Option("--to", metavar="TIME", help="To this time, or this date's end.")
]
ChainOption = Annotated[
    list[str] | None,
    typer.Option(
        "--chain", metavar="CHAIN", help="Only this chain or pattern.", autocompletion=complete_chain
    ),
]


class Interval(NamedTuple):
    begin: float
    end: float
    title: str


def interval(
    now: float,
    zone: ZoneInfo,
    *,
    today: bool = False,
    yesterday: bool = False,
    week: bool = False,
    month: bool = False,
    since: str | None = None,
    until: str | None = None,
) -> Interval:
    """With nothing chosen, today."""
    if sum([today, yesterday, week, month, bool(since)]) > 1:
        raise PcError("choose one of --today, --yesterday, --week, --month and --from.")
    day = day_of(now, zone)
    if month:
        day = (day.replace(day=1) - timedelta(1)).replace(day=1)
    day -= timedelta(7 if week else 1 if yesterday else 0)
    is_open = until and not (today or yesterday or week or month)
    begin = parse_moment(since, zone) if since else -math.inf if is_open else wall_moment(day, "00:00", zone)
    end = parse_moment(until, zone) if until else math.inf
    if until and ":" not in until:
        end = wall_moment(day_of(end, zone) + timedelta(1), "00:00", zone)
    if end < begin:
        raise PcError(f"--to {until} is before the interval's beginning.")
    words = [f"since {since or day}"] if since or not is_open else []
    words += [f"until {until}"] if until else []
    return Interval(begin, end, " ".join(words) if yesterday or week or month or since or until else "today")
