"""Which night a start, a raise or a deadline belongs to. A night is named by its run date."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

from msgspec import Struct

from pcli.core.chain import CLOCK_STARTS, Chain
from pcli.core.run import PendingStart, Run
from pcli.core.timing.wall import ONE_DAY, day_of, first_occurrence, moment_in_run, opening_at, wall_moment

if TYPE_CHECKING:
    from pcli.core.timing.slots import Stretch, Timetable

AN_INSTANT = 0.001  # seconds


class Work(Struct, frozen=True):
    """Of a run: what tells, then or later, whether it is for a past day. Stored with its raises."""

    chain: str
    run: int
    date: str
    for_past_day: bool  # it was so from its start


class WorkDay(NamedTuple):
    date: str
    is_past: bool = False


def date_at(header: Chain, moment: float, zone: ZoneInfo) -> str:
    """The run date of a start at that moment."""
    return (day_of(moment, zone) + timedelta(header.date_offset)).isoformat()


def is_in_future(header: Chain, date: str, now: float, zone: ZoneInfo) -> bool:
    """Whether that night has not come, also not by the chain's `date_offset`."""
    return date > max(day_of(now, zone).isoformat(), date_at(header, now, zone))


def file_due(header: Chain, came: float, zone: ZoneInfo) -> float:
    """When a file starts its chain: once it has settled, and the window is open."""
    settled, window = came + header.start.settle, header.start.window
    if not window or opening_at(window, settled, zone):
        return settled
    return first_occurrence(window.partition("-")[0], settled, zone)


def starts_for_past_day(header: Chain, pending: PendingStart, now: float, zone: ZoneInfo) -> bool:
    """Whether it is given an earlier date than its chain would take. What a run causes is as that run is."""
    if pending.for_past_day is not None:
        return pending.for_past_day
    return pending.date is not None and pending.date < date_at(header, pending.slot or now, zone)


def is_for_past_day(work: Work, started_since: Iterable[str]) -> bool:
    """Whether it started so, or its chain has since started for a later date."""
    return work.for_past_day or any(date > work.date for date in started_since)


def go_together(one: WorkDay, other: WorkDay) -> bool:
    """Whether a raise counts for a wait, or for a set of raises. Work for a past day stays with that day."""
    return one.date == other.date or not (one.is_past or other.is_past)


def is_out_of_turn(run: Run) -> bool:
    """For a past day, and not late work of that day's slot. It neither meets nor misses a deadline."""
    return bool(run.for_past_day) and run.slot is None


def deadline_of(header: Chain, run: Run) -> float | None:
    """A time of day is the first from the opening of the window that let the run start, or from its slot."""
    deadline, start, zone = header.deadline, header.start, ZoneInfo(run.zone)
    if deadline is None or run.trial or is_out_of_turn(run):
        return None
    if not isinstance(deadline, str):
        return run.created + deadline
    window = None if start.kind in CLOCK_STARTS or run.for_past_day else start.window
    if opening := opening_at(window, run.created, zone) if window else None:
        return first_occurrence(deadline, opening[0], zone)
    return moment_in_run(deadline, run.slot, run.created, zone)


def opening_before(header: Chain, deadline: float, zone: ZoneInfo) -> float:
    """When the night that the deadline ends began: with the chain's window, or else on the same day."""
    if not header.start.window:
        return deadline
    opens, day = header.start.window.partition("-")[0], day_of(deadline, zone)
    today = wall_moment(day, opens, zone)
    return today if today <= deadline else wall_moment(day - ONE_DAY, opens, zone)


def day_around(moment: float, zone: ZoneInfo) -> tuple[float, float]:
    """The midnights before and after it."""
    day = day_of(moment, zone)
    return wall_moment(day, "00:00", zone), wall_moment(day + ONE_DAY, "00:00", zone)


def slots_by_night(table: Timetable, zone: ZoneInfo, after: float, until: float) -> Iterator[Stretch]:
    """A stretch for each night, since there may be a million slots."""
    while (slot := table.next_slot(after)) is not None and slot <= until:
        last = min(until, max(slot, day_around(slot, zone)[1] - AN_INSTANT))
        if stretch := table.stretch(after, last):
            yield stretch
        after = last
