"""The stretch of time that `pc log` and `pc report` look at."""

import math
from datetime import timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pcli.errors import PcError
from pcli.timing.wall import day_of, parse_moment, wall_moment


class Interval(NamedTuple):
    begin: float
    end: float
    title: str


class Period(NamedTuple):
    """An interval as a person chooses it."""

    today: bool = False
    yesterday: bool = False
    week: bool = False
    month: bool = False
    since: str | None = None
    until: str | None = None

    def interval(self, now: float, zone: ZoneInfo) -> Interval:
        """With nothing chosen, today."""
        today, yesterday, week, month, since, until = self
        if sum([today, yesterday, week, month, bool(since)]) > 1:
            raise PcError("choose one of --today, --yesterday, --week, --month and --from.")
        day = day_of(now, zone)
        if month:
            day = (day.replace(day=1) - timedelta(1)).replace(day=1)
        day -= timedelta(7 if week else 1 if yesterday else 0)
        is_open = until and not (today or yesterday or week or month)
        begin = (
            parse_moment(since, zone) if since else -math.inf if is_open else wall_moment(day, "00:00", zone)
        )
        end = parse_moment(until, zone) if until else math.inf
        if until and ":" not in until:
            end = wall_moment(day_of(end, zone) + timedelta(1), "00:00", zone)
        if end < begin:
            raise PcError(f"--to {until} is before the interval's beginning.")
        words = [f"since {since or day}"] if since or not is_open else []
        words += [f"until {until}"] if until else []
        return Interval(
            begin, end, " ".join(words) if yesterday or week or month or since or until else "today"
        )
