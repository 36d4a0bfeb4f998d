"""The run dates of slots that did not run, and the command that makes them up."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import date, timedelta
from zoneinfo import ZoneInfo

from pcli.errors import PcError
from pcli.model.run import Run
from pcli.store import trouble, versions
from pcli.store.state import State
from pcli.timing.wall import ONE_DAY, day_of, wall_moment

_AN_INSTANT = 0.001  # seconds


def still_open(state: State, record: Run) -> list[str]:
    """The dates of a skipped record that nobody has run by hand since, oldest first."""
    dates = {record.date}
    if record.skipped_slots > 1:
        with suppress(PcError):  # its calendar has left pc.yaml, so only the first date is known
            dates.update(_later_dates(state, record))
    since = record.created if record.slot is None else record.slot
    return sorted(dates - trouble.dates_run_by_hand(state, record.chain, min(dates), since))


def spans(dates: Iterable[str]) -> list[str]:
    """As `--date` takes them: days that follow each other become FIRST..LAST."""
    found: list[list[date]] = []
    for day in sorted(map(date.fromisoformat, set(dates))):
        if found and found[-1][1] + ONE_DAY == day:
            found[-1][1] = day
        else:
            found.append([day, day])
    return [str(first) if first == last else f"{first}..{last}" for first, last in found]


def advice(chain: str, dates: Iterable[str]) -> str:
    commands = " && ".join(f"pc run {chain} --date {span}" for span in spans(dates))
    return f"Make up the lost starts with `{commands}`."


def _later_dates(state: State, record: Run) -> Iterator[str]:
    """A day at a time, since one record can stand for a million slots."""
    from pcli.timing.calendar import calendar_for
    from pcli.timing.slots import Timetable

    head, zone = versions.head(state, record.chain, record.version), ZoneInfo(record.zone)
    after, left = record.slot or record.created, record.skipped_slots - 1
    table = Timetable(head.start, zone, calendar_for(head.calendar, state.settings), after)
    while left > 0 and (slot := table.next_slot(after)) is not None and slot <= (record.ended or slot):
        day = day_of(slot, zone)
        yield (day + timedelta(head.date_offset)).isoformat()
        day_ends = max(slot, wall_moment(day + ONE_DAY, "00:00", zone) - _AN_INSTANT)
        stretch = table.stretch(after, day_ends)
        after, left = day_ends, left - (stretch.count if stretch else 1)
