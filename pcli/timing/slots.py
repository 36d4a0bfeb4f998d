"""The slots of a clock start, worked out a day at a time."""

from collections.abc import Iterator
from datetime import date, timedelta
from functools import cache
from itertools import islice, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pcli.model.chain import CLOCK_STARTS, Start
from pcli.timing.calendar import Calendar
from pcli.timing.cron import parse_cron
from pcli.timing.series import (
    SECOND,
    Series,
    as_shown,
    between,
    disjoint,
    once_each,
    shifted,
    spans_of,
    to_moment,
    to_ticks,
)
from pcli.timing.wall import ONE_DAY, day_of, opening_on, parse_moment, seconds_of

_HORIZON = timedelta(days=41 * 366)  # 29 February falls on a given weekday at least every 40 years
_FRUITLESS_DAYS = 1500  # so many days whose slots the window excludes mean that it always will
_LONGEST_MOVE = 366  # days by which `on_day_off` moves a slot
_END_OF_TIME = 250_000_000_000 * SECOND  # in the year 9892


class Stretch(NamedTuple):
    count: int  # type: ignore[assignment]  # hides tuple.count
    first: float
    last: float


class Timetable:
    """`anchor` is when the chain was scheduled, which `every` counts from."""

    def __init__(self, start: Start, zone: ZoneInfo, calendar: Calendar, anchor: float) -> None:
        self._start, self._zone, self._calendar = start, zone, calendar
        self._moments: range | None = None  # of the starts that do not go by the wall clock
        self._earliest = -_END_OF_TIME
        if start.kind == "at" and start.at:
            moment = to_ticks(parse_moment(start.at, zone))
            self._moments = range(moment, moment + 1)
        elif start.kind == "every" and start.every:
            step = max(round(start.every * SECOND), 1)
            self._earliest = to_ticks(anchor) + 1
            self._moments = range(to_ticks(anchor) + step, _END_OF_TIME, step)

    def next_slot(self, after: float) -> float | None:
        """Strictly after. None if no slot is left, or if the start is not by the clock."""
        since = max(to_ticks(after) + 1, self._earliest)
        for parts in islice(self._days(since, _END_OF_TIME), _FRUITLESS_DAYS):
            if parts:
                return to_moment(min(part[0] for part in parts))
        return None

    def stretch(self, after: float, until: float) -> Stretch | None:
        """The slots after one moment, up to and including another."""
        count, first, last = 0, None, 0
        for parts in self._days(max(to_ticks(after) + 1, self._earliest), to_ticks(until) + 1):
            if parts:
                earliest = min(part[0] for part in parts)
                # A gap before midnight pushes a day's last slot onto the next day's first.
                count += sum(map(len, parts)) - (count > 0 and earliest == last)
                first = earliest if first is None else first
                last = max(part[-1] for part in parts)
        return None if first is None else Stretch(count, to_moment(first), to_moment(last))

    def _days(self, since: int, before: int) -> Iterator[list[Series]]:
        """For each day that has slots, those that lie in the interval and in the window."""
        if self._start.kind not in CLOCK_STARTS or since >= before:
            return
        day, last_day = self._day_of(since) - ONE_DAY, self._day_of(before)
        if self._moments is not None:
            if not self._moments:
                return
            move = timedelta(days=_LONGEST_MOVE if self._start.on_day_off in ("next", "previous") else 0)
            day = max(day, self._day_of(self._moments[0]) - move)
            last_day = min(last_day, self._day_of(self._moments[-1]) + move)
        last_day = min(last_day, day + _HORIZON) if before == _END_OF_TIME else last_day
        while day <= last_day:
            if parts := disjoint(
                [part for source in self._sources(day) for part in self._slots(source, day)]
            ):
                limits = [(max(since, start), min(before, end)) for start, end in self._openings(day)]
                yield [kept for part in parts for limit in limits if (kept := between(part, *limit))]
            day += ONE_DAY

    def _sources(self, day: date) -> list[date]:
        """The days whose slots fall on this one."""
        rule = self._start.on_day_off
        if rule == "run":
            return [day]
        if not self._calendar.is_workday(day):
            return []
        if rule == "skip":
            return [day]
        direction = -ONE_DAY if rule == "next" else ONE_DAY
        neighbours = (day + direction * distance for distance in range(1, _LONGEST_MOVE + 1))
        return [day, *takewhile(lambda each: not self._calendar.is_workday(each), neighbours)]

    def _slots(self, source: date, day: date) -> Iterator[Series]:
        """The slots of the source, on the day. A slot that moves keeps its time of day."""
        if self._moments is None:
            for times, is_fixed in self._wall_times(source):
                yield from (once_each if is_fixed else as_shown)(times, spans_of(day, self._zone))
            return
        for start, end, shift in spans_of(source, self._zone):
            moments = between(self._moments, start + shift, end + shift)
            if source == day:
                yield moments
            else:
                yield from once_each(shifted(moments, -shift), spans_of(day, self._zone))

    def _wall_times(self, day: date) -> Iterator[tuple[Series, bool]]:
        """Times of day, and whether they are fixed ones."""
        start = self._start
        if start.kind == "cron":
            lines = map(parse_cron, start.cron)
            yield from ((_in_ticks(line.times), line.is_fixed) for line in lines if line.falls_on(day))
        elif start.kind == "daily":
            yield sorted({seconds_of(time) * SECOND for time in start.daily}), True
        elif start.kind == "window" and start.window:
            yield [seconds_of(start.window.partition("-")[0]) * SECOND], True
        elif any(self._calendar.is_nth_workday(day, number) for number in start.workday):
            yield [seconds_of(start.time) * SECOND], True

    def _openings(self, day: date) -> list[tuple[int, int]]:
        """Those that can hold a slot of the day."""
        if not self._start.window:
            return [(-_END_OF_TIME, _END_OF_TIME)]
        days = (day - ONE_DAY, day, day + ONE_DAY)
        openings = (opening_on(self._start.window, each, self._zone) for each in days)
        return [(to_ticks(start), to_ticks(end)) for start, end in openings]

    def _day_of(self, ticks: int) -> date:
        return day_of(to_moment(min(ticks, _END_OF_TIME)), self._zone)


@cache
def _in_ticks(seconds: tuple[int, ...]) -> list[int]:
    return [each * SECOND for each in seconds]
