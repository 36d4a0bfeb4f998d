"""What was due, and what became of it. Every view of lateness and of lost starts reads this one list.

An entry stems from a run, from a record of skipped slots, from slots that no daemon has dealt with yet, or
from the daily deadline of a chain that waits for an event, a file or another chain.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

from pcli.alerts.findings import incomplete
from pcli.core.chain import CLOCK_STARTS, ERROR, Chain
from pcli.core.process_type import UseKind
from pcli.core.run import LIVE, DueOutcome, Run
from pcli.core.timing.event_sets import current_set, missing_events
from pcli.core.timing.nights import (
    AN_INSTANT,
    date_at,
    day_around,
    is_out_of_turn,
    opening_before,
    slots_by_night,
)
from pcli.core.timing.wall import DAY_SECONDS, ONE_DAY, day_of, first_occurrence, wall_moment
from pcli.errors import PcError
from pcli.store import collectors, deadlines, outbox, schedules, standing, versions
from pcli.store.deadlines import ChainDeadline
from pcli.store.outbox import FindingKey
from pcli.store.state import State

if TYPE_CHECKING:
    from pcli.core.timing.slots import Timetable

DAEMON = "the daemon"
STALLED = 300.0  # seconds; a daemon that leaves a due slot alone for so long is not working


class Due(NamedTuple):
    chain: str
    night: str  # the run date
    outcome: DueOutcome
    at: float  # its slot or start or, with neither, its deadline
    zone: str
    deadline: float | None = None
    run: Run | None = None  # or the record of skipped slots
    starts: int = 1  # slots of one night that had no run share an entry
    awaited: str = ""  # with no run: the events, files or chains that it waits for, or DAEMON
    is_for_past_day: bool = False  # then it is listed under its night, but counts for no share


def between(state: State, begin: float, end: float) -> list[Due]:
    """All that has become due in the interval, oldest first. Subchains are among it."""
    now = state.clock()
    found = list(_untaken_slots(state, now))
    for run in standing.due_in(state, begin, end):
        if run.status == "skipped":
            found += of_record(state, run)
        else:
            found.append(_of_run(run, now))
    passed = [*deadlines.passed_between(state, begin, min(end, now + AN_INSTANT)), *_unrecorded(state, now)]
    found += [_of_deadline(each, now) for each in passed if not _has_run(state, each)]
    return sorted((each for each in found if begin <= each.at < end), key=lambda each: each.at)


def open_deadlines(state: State, until: float) -> list[Due]:
    """Those that are still to be met, up to then, and the missed ones that nobody has dealt with.

    Slots that are yet to come are left out, and so are the runs that have ended.
    """
    now = state.clock()
    live = (run for run in standing.live(state) if run.deadline and run.status in LIVE)
    found = [_of_run(run, now) for run in live]
    found += [each for each in _untaken_slots(state, now) if each.outcome == "open" and each.deadline]
    for header, since, _ in deadlines.awaiting_chains(state):
        found += [_of_deadline(each, now) for each in _expected(state, header, since, now, until)]
    return [*found, *never_started(state, now)]


def never_started(state: State, now: float) -> list[Due]:
    """The deadlines that passed with no run, and that nobody has made up or acknowledged. Oldest first."""
    passed = [*deadlines.passed_and_open(state, now), *_unrecorded(state, now)]
    found = [_of_deadline(each, now) for each in passed if _is_open(state, each)]
    return found + [
        each
        for each in _untaken_slots(state, now)
        if each.outcome == "never_started"
        and each.deadline
        and not outbox.is_acknowledged(state, late_key(each.chain, each.deadline))
    ]


def record(state: State) -> None:
    """Stores the deadlines and windows that passed with no run. Call before a pause, version or run goes."""
    with state.write():
        for header in collectors.watched(state):
            incomplete.record(state, header)
        now = state.clock()
        deadlines.keep_passed(state, list(_unrecorded(state, now)), now)
        for each in deadlines.passed_and_open(state, now):
            if not _is_open(state, each):
                deadlines.close(state, each)


def outcome_of(run: Run, now: float) -> DueOutcome:
    """Of a run as it stands."""
    if run.status == "skipped":
        return "never_started" if run.skip_cause in ("outage", "behind") else "skipped"
    if run.status in ("failed", "crashed", "superseded"):
        return "failed"
    if run.status == "cancelled":
        return "cancelled"
    return "late" if run.is_late(now) else "open" if run.status in LIVE else "on_time"


def late_key(chain: str, deadline: float) -> FindingKey:
    """Not by run: a chain that is late to start and then late to end has missed one deadline."""
    return FindingKey(f"late:{chain.lower()}:{deadline:.3f}")


def of_record(state: State, skipped: Run) -> list[Due]:
    """An entry for each night of a record of skipped starts."""
    header, zone = versions.header(state, skipped.chain, skipped.version), ZoneInfo(skipped.zone)
    first = _of_run(skipped, state.clock())
    left = max(skipped.skipped_slots - 1, 0)
    nights = {first.night: first}
    with suppress(PcError):  # its calendar has left pc.yaml
        later = (
            slots_by_night(_timetable(state, header, first.at), zone, first.at, skipped.ended or 0)
            if left
            else ()
        )
        for stretch in later:
            night, count = date_at(header, stretch.first, zone), min(stretch.count, left)
            known = nights.get(night, first._replace(night=night, at=stretch.first, starts=0))
            nights[night] = known._replace(starts=known.starts + count)
            if not (left := left - count):
                break
    nights[first.night] = nights[first.night]._replace(starts=nights[first.night].starts + left)
    return list(nights.values())


def next_deadline(state: State, now: float) -> float | None:
    """When the next chain that has no slots may miss its deadline."""
    moments = (
        first_occurrence(str(header.deadline), now + AN_INSTANT, state.zone(header.timezone))
        for header, _, _ in deadlines.awaiting_chains(state)
    )
    return min(moments, default=None)


def lacking_at(state: State, header: Chain, moment: float) -> list[str]:
    """The events that a collector had not got by then."""
    oldest = moment - (DAY_SECONDS if header.start.window else header.start.max_age or moment)
    held = [each for each in collectors.collected(state, header) if oldest <= each.at <= moment]
    return missing_events(header, current_set(held))


def _of_run(run: Run, now: float) -> Due:
    at, is_past = run.slot or run.created, is_out_of_turn(run)
    return Due(
        run.chain, run.date, outcome_of(run, now), at, run.zone, run.deadline, run, is_for_past_day=is_past
    )


def _of_deadline(each: ChainDeadline, now: float) -> Due:
    outcome: DueOutcome = "open" if each.deadline > now else "skipped" if each.was_paused else "never_started"
    return Due(each.chain, each.night, outcome, each.deadline, each.zone, each.deadline, awaited=each.awaited)


def _has_run(state: State, each: ChainDeadline) -> bool:
    """Anywhere on its day, since a new version may have moved the deadline."""
    return deadlines.has_run_between(state, each.chain, *day_around(each.deadline, ZoneInfo(each.zone)))


def _is_open(state: State, each: ChainDeadline) -> bool:
    return not (
        each.was_paused
        or _has_run(state, each)
        or deadlines.was_backfilled(state, each.chain, each.night)
        or outbox.is_acknowledged(state, late_key(each.chain, each.deadline))
    )


def _untaken_slots(state: State, now: float) -> Iterator[Due]:
    """Those that have passed while the daemon is down, or the chain is paused."""
    for schedule in schedules.overdue(state, now):
        header = versions.active(state, schedule.chain).header
        zone, paused = state.zone(header.timezone), _paused_since(state, header.name)
        with suppress(PcError):  # its calendar has left pc.yaml, which the daemon reports as a failed run
            table = _timetable(state, header, schedule.since)
            for count, slot, _ in slots_by_night(table, zone, schedule.cursor, now):
                deadline = (
                    first_occurrence(header.deadline, slot, zone)
                    if isinstance(header.deadline, str)
                    else None
                )
                is_over = now >= max(slot + STALLED, deadline or 0)
                outcome: DueOutcome = "skipped" if paused <= slot else "never_started" if is_over else "open"
                yield Due(
                    header.name,
                    date_at(header, slot, zone),
                    outcome,
                    slot,
                    zone.key,
                    deadline,
                    None,
                    count,
                    DAEMON,
                )


def _unrecorded(state: State, now: float) -> Iterator[ChainDeadline]:
    for header, since, cursor in deadlines.awaiting_chains(state):
        yield from _expected(state, header, since, cursor, now)


def _expected(
    state: State, header: Chain, since: float, after: float, until: float
) -> Iterator[ChainDeadline]:
    """The deadlines of a chain with no slots for which it has no run."""
    zone, start = state.zone(header.timezone), header.start
    while (after := first_occurrence(str(header.deadline), after + AN_INSTANT, zone)) <= until:
        if deadlines.has_run_between(state, header.name, *day_around(after, zone)):
            continue
        if night := _night_of(state, header, since, after):
            sources = [link.source for link in start.after_chain]
            awaited = ", ".join(start.file or start.event or sources or lacking_at(state, header, after))
            was_paused = _paused_since(state, header.name) <= after
            yield ChainDeadline(header.name, after, zone.key, night, awaited, was_paused)


def _night_of(state: State, header: Chain, since: float, deadline: float) -> str | None:
    """The night that the deadline ends. None if the chain is not expected then.

    A chain that follows clock chains is expected when they start. Any other is expected on each workday.
    """
    zone = state.zone(header.timezone)
    day_before = wall_moment(day_of(deadline, zone) - ONE_DAY, str(header.deadline), zone)
    for source in _first_chains(state, header, set()):
        if source.start.kind not in CLOCK_STARTS:
            began = opening_before(source if source.start.window else header, deadline, zone)
            if _is_workday(state, header, began) and _is_workday(state, source, began):
                dates = _dates_of_raisers(state, source, day_before, deadline, {source.name.lower()})
                return max(dates, default=(0, date_at(source, began, zone)))[1]
        elif slot := _last_slot(state, source, since, max(since, day_before), deadline):
            return date_at(source, slot, state.zone(source.timezone))
    return None


def _last_slot(state: State, header: Chain, anchor: float, after: float, until: float) -> float | None:
    with suppress(PcError):
        schedule = schedules.find(state, header.name)
        if slots := _timetable(state, header, schedule.since if schedule else anchor).stretch(after, until):
            return slots.last
    return None


def _dates_of_raisers(
    state: State, header: Chain, after: float, until: float, seen: set[str]
) -> Iterator[tuple[float, str]]:
    """When the runs that lead to the chain's start would have begun, and their dates."""
    sources = [link.source for link in header.start.after_chain]
    sources += _chains_that(state, "raises_event", (*header.start.event, *header.start.events))
    sources += _chains_that(state, "runs_chain", [header.name] * (header.start.kind == "api"))
    for name in sources:
        if name.lower() in seen or not (version := versions.find_active(state, name)):
            continue
        seen.add(name.lower())
        source, zone = version.header, state.zone(version.header.timezone)
        if source.start.kind not in CLOCK_STARTS:
            began = opening_before(source, until, zone)
            earlier = list(_dates_of_raisers(state, source, after, until, seen))
            yield from earlier or [(began, date_at(source, began, zone))]
        elif slot := _last_slot(state, source, after, after, until):
            yield slot, date_at(source, slot, zone)


def _chains_that(state: State, how: UseKind, names: Iterable[str]) -> Iterator[str]:
    for name in names:
        for chain in versions.mentioning(state, name):
            from pcli.steps.registry import control_uses

            if any(used.lower() == name.lower() for _, used in control_uses(chain, how)):
                yield chain.name


def _first_chains(state: State, header: Chain, seen: set[str]) -> Iterator[Chain]:
    """Those at the head of its `after_chain` links, or else itself. Nobody expects an error."""
    seen.add(header.name.lower())
    if not header.start.after_chain:
        yield header
    for link in header.start.after_chain:
        if link.on != ERROR and link.source.lower() not in seen:
            source = versions.find_active(state, link.source)
            yield from _first_chains(state, source.header, seen) if source else [header]


def _is_workday(state: State, header: Chain, moment: float) -> bool:
    """For a chain that mentions no calendar, every day is."""
    if header.calendar is None and header.start.on_day_off == "run":
        return True
    from pcli.core.timing.calendar import calendar_for

    with suppress(PcError):
        return calendar_for(header.calendar, state.settings).is_workday(
            day_of(moment, state.zone(header.timezone))
        )
    return True


def _paused_since(state: State, chain: str) -> float:
    names = (schedules.ALL_CHAINS, chain.lower())
    return min(
        (each.at for each in schedules.pauses(state) if each.chain.lower() in names), default=float("inf")
    )


def _timetable(state: State, header: Chain, anchor: float) -> Timetable:
    from pcli.chains.timetables import timetable

    return timetable(state, header, anchor)
