"""Rising series of whole milliseconds, and where those of a wall clock fall on a given day.

A series is a list or, for an interval, a range: a day of `every: 1s` then costs no more than one slot.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from datetime import date
from functools import lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from pcli.timing.wall import DAY_SECONDS, ONE_DAY, clock_change, offset_at, wall_moment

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
