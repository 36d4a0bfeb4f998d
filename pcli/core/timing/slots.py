"""The slots of a clock start, worked out a day at a time.

A day's slots are a rising series of whole milliseconds. That is a list or, for an interval, a range: a day of
`every: 1s` then costs no more than one slot. cronsim reads a crontab's five time fields, but the clock
changes are handled here.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator, Sequence
from datetime import date, datetime, timedelta
from functools import cache, lru_cache
from itertools import islice, takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pcli.core.chain import CLOCK_STARTS, Start
from pcli.core.timing.calendar import Calendar
from pcli.core.timing.wall import (
    DAY_SECONDS,
    ONE_DAY,
    clock_change,
    day_of,
    offset_at,
    opening_on,
    parse_moment,
    seconds_of,
    wall_moment,
)
from pcli.errors import PcError, did_you_mean

Series = Sequence[int]
SECOND = 1000
DAY = DAY_SECONDS * SECOND
_EPOCH = date(1970, 1, 1)


class TickSpan(NamedTuple):
    """A part of a day with no clock change in it."""

    start: int  # by the wall clock, since midnight
    end: int
    shift: int  # added to a wall time, gives the moment


def to_ticks(moment: float) -> int:
    """The last millisecond that is not after the moment. It undoes `to_moment` exactly."""
    ticks = round(moment * SECOND)
    return ticks - 1 if to_moment(ticks) > moment else ticks


def to_moment(ticks: int) -> float:
    return ticks / SECOND


def between(series: Series, start: int, end: int) -> Series:
    """From the start on, and before the end."""
    return series[bisect_left(series, start) : bisect_left(series, end)]


def shifted(series: Series, shift: int) -> Series:
    if isinstance(series, range):
        return range(series.start + shift, series.stop + shift, series.step)
    return [each + shift for each in series]


def disjoint(parts: list[Series]) -> list[Series]:
    """The same moments, each once. The parts are all lists, or all ranges of one step."""
    parts = [part for part in parts if part]
    if len(parts) < 2:
        return parts
    if not isinstance(parts[0], range):
        return [sorted(set().union(*parts))]
    step = parts[0].step
    merged: list[Series] = []
    for part in sorted(parts, key=lambda each: (each[0] % step, each[0])):
        if merged and (part[0] - merged[-1][0]) % step == 0 and part[0] <= merged[-1][-1]:
            merged[-1] = range(merged[-1][0], max(merged[-1][-1], part[-1]) + 1, step)
        else:
            merged.append(part)
    return merged


@lru_cache(maxsize=64)
def spans_of(day: date, zone: ZoneInfo) -> tuple[TickSpan, ...]:
    first, end = (int(wall_moment(each, "00:00", zone)) for each in (day, day + ONE_DAY))
    cuts = [first, end]
    if first < end and offset_at(first, zone) != offset_at(end - 1, zone):
        cuts.insert(1, clock_change(first, end - 1, zone))
    midnight = (day - _EPOCH).days * DAY_SECONDS
    shifts = [midnight - offset_at(cut, zone) for cut in cuts[:-1]]
    return tuple(
        TickSpan((start - shift) * SECOND, (stop - shift) * SECOND, shift * SECOND)
        for start, stop, shift in zip(cuts, cuts[1:], shifts, strict=False)
    )


def as_shown(times: Series, spans: Sequence[TickSpan]) -> Iterator[Series]:
    """Every moment at which the clock shows one of the times."""
    return (shifted(between(times, span.start, span.end), span.shift) for span in spans)


def once_each(times: Series, spans: Sequence[TickSpan]) -> Iterator[Series]:
    """One moment for each time: the first that shows it or, if none does, the first after the gap."""
    reached = 0
    last = spans[-1]
    for span in (*spans, TickSpan(DAY, DAY, last.end + last.shift - DAY)):
        if skipped := between(times, reached, span.start)[:1]:
            yield shifted(skipped, span.start + span.shift - skipped[0])
        yield shifted(between(times, max(reached, span.start), span.end), span.shift)
        reached = max(reached, span.end)


_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = {
    "minute": "0-59",
    "hour": "0-23",
    "day of the month": "1-31",
    "month": "1-12 or jan-dec",
    "weekday": "0-7 or sun-sat",
}
_LONG_AGO = datetime(2000, 1, 1)


class CronLine(NamedTuple):
    times: tuple[int, ...]  # seconds since midnight, in order
    falls_on: Callable[[date], bool]
    # As in Debian's cron: with `*` for the minute or hour, it follows elapsed time over a clock change.
    is_fixed: bool


@lru_cache(maxsize=4096)
def parse_cron(text: str) -> CronLine:
    from cronsim import CronSim, CronSimError

    fields = _fields(text)
    try:
        line = CronSim(" ".join(fields), _LONG_AGO)
        next(line)
    except (CronSimError, StopIteration, ValueError):
        raise _cause(text, fields) from None
    return CronLine(
        tuple(sorted(hour * 3600 + minute * 60 for hour in line.hours for minute in line.minutes)),
        lambda day: day.month in line.months and line.match_day(day),
        is_fixed=not fields[0].startswith("*") and not fields[1].startswith("*"),
    )


def _fields(text: str) -> list[str]:
    typed = text.strip().lower()
    if typed == "@reboot":
        hint = "Leave such a job to cron."
        raise PcError("@reboot is not supported: a reboot starts no chain.", hint=hint)
    if typed.startswith("@") and typed not in _NICKNAMES:
        hint = did_you_mean(typed, _NICKNAMES) or f"There are {', '.join(_NICKNAMES)}."
        raise PcError(f"{text!r} is not a cron line.", hint=hint)
    fields = _NICKNAMES.get(typed, typed).split()
    if len(fields) != len(_FIELDS):
        raise PcError(
            f"the cron line {text!r} needs five fields, but has {len(fields)}.",
            hint="They are minute, hour, day of the month, month and weekday.",
        )
    fields[-1] = re.sub(r"(?<!sun)(?<!0)-sun", "-7", fields[-1])  # as in sat-sun
    return fields


def _cause(text: str, fields: list[str]) -> PcError:
    from cronsim import CronSim, CronSimError

    for place, (name, allowed) in enumerate(_FIELDS.items()):
        alone = [field if index == place else "*" for index, field in enumerate(fields)]
        try:
            CronSim(" ".join(alone), _LONG_AGO)
        except (CronSimError, ValueError):
            return PcError(
                f"the cron line {text!r} has a bad {name}, {fields[place]!r}.",
                hint=f"It takes {allowed}, as *, a list, a rising range or a step like */2.",
            )
    return PcError(f"the cron line {text!r} can never fire: there is no such day.")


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
