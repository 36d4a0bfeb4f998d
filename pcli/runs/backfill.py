"""Backfills: which dates `--date` stands for, and how a range goes from one day to the next."""

from collections.abc import Callable, Mapping, Sequence
from datetime import date, timedelta
from math import ceil
from typing import NamedTuple

from pcli.core import limits
from pcli.core.chain import CLOCK_STARTS, Chain
from pcli.core.run import ManualStart, PendingStart, Run, RunStatus, days_between
from pcli.core.text import first_few
from pcli.core.timing.nights import is_in_future
from pcli.core.timing.wall import DAY_SECONDS, ONE_DAY, day_of, parse_day, wall_moment
from pcli.core.values import plural
from pcli.errors import PcError
from pcli.runs.starts import has_params
from pcli.steps.registry import type_of
from pcli.store import past_runs, runs, schedules, versions
from pcli.store.state import State

_AN_INSTANT = 0.001  # seconds


class ChosenDates(NamedTuple):
    dates: list[str]
    last_date: str | None  # of a range, as typed
    is_backfill: bool


def choose_dates(
    state: State, header: Chain, order: ManualStart, tell: Callable[[str], None]
) -> ChosenDates | None:
    """By the calendar and the schedule; `without_done` is the rest of the choice. None without `--date`."""
    _refuse_misfits(header, order)
    if order.dates is None:
        return None
    now, zone = state.clock(), state.zone(header.timezone)
    first, last = _parse(order.dates, today := day_of(now, zone))
    if is_in_future(header, last or first, now, zone):
        tell(f"The run date {last or first} is in the future: today is {today}.")
    if last is None:
        return ChosenDates([first], None, first < today.isoformat())
    if order.is_trial:
        raise PcError("a trial is one run, so it takes one date and no range.")
    every = days_between(first, last)
    dates = every if order.every_day else _scheduled(state, header, every)
    if not dates:
        raise PcError(
            f"{header.name} ({header.start.in_words()}) has no scheduled date from {first} to {last}.",
            hint="Add --every-day to run all of them.",
        )
    if len(dates) < len(every):
        count = f"{len(dates):,} of these {len(every):,} dates"
        tell(f"The schedule of {header.name} has {count}. --every-day would run all.")
    return ChosenDates(dates, last, True)


def without_done(
    state: State,
    header: Chain,
    dates: Sequence[str],
    given: Mapping[str, str],
    variables: Mapping[str, str],
    skips: Sequence[str],
) -> list[str]:
    """For `--missing`. Raises PcError if pruning has made that unknown for a date."""
    found = past_runs.green_or_live(state, header.name, dates[0], dates[-1])
    done = _done_dates(state, found, header, given, variables, skips)
    missing, spans = [day for day in dates if day not in done], past_runs.pruned_spans(state, header.name)
    single, wide = {first for first, last in spans if first == last}, [x for x in spans if x[0] != x[1]]
    if pruned := [day for day in missing if day in single or any(a <= day <= b for a, b in wide)]:
        raise PcError(
            f"{header.name} may have run for {first_few(pruned)}: its runs for that time have been pruned.",
            hint=f"Choose dates after {pruned[-1]}, or leave out --missing to run them again.",
        )
    return missing


def next_day(state: State, run: Run, status: RunStatus, variables: Mapping[str, str]) -> PendingStart | None:
    """The start that follows this end. A day that is repaired later does not take the range up again.

    Each end starts one day, so as many work side by side as the range began with.
    """
    if not run.last_date or run.range_stopped or runs.next_in_range(state, run.id):
        return None
    newest = [runs.get(state, run.id), *past_runs.runs_after(state, run)][-1]
    plan = newest.later_days()
    if newest.range_stopped or not plan.next_date:
        return None
    version = versions.find_active(state, run.chain)
    if not version or not (status == "success" or (run.keep_going and status != "cancelled")):
        runs.update(state, newest, range_plan=plan.with_dates([]))
        runs.update(state, run, range_stopped=True, range_plan=plan)
        return None
    given, dates = {name: run.params[name] for name in run.given}, list(plan.dates())
    if plan.missing:  # a date may have had its run since the range began
        since = past_runs.green_or_live(state, run.chain, dates[0], dates[-1], after_run=plan.first_run)
        done = _done_dates(state, since, version.header, given, variables, run.skips)
        dates = [day for day in dates if day not in done]
    if not dates:
        runs.update(state, newest, range_plan=plan.with_dates([]))
        return None
    return PendingStart(
        run.chain, "manual", run.origin, given, date=dates[0], file=run.file, pinned=True, skips=run.skips,
        parent=run.parent, parent_instance=run.parent_instance, last_date=run.last_date,
        keep_going=bool(run.keep_going), previous=run.id, must_queue=True, is_backfill=True,
        trial_plan=run.trial_plan, range_plan=plan.with_dates(dates[1:]),
    )  # fmt: skip


def _done_dates(
    state: State,
    found: Sequence[Run],
    header: Chain,
    given: Mapping[str, str],
    variables: Mapping[str, str],
    skips: Sequence[str],
) -> set[str]:
    active = versions.ActiveChains(state)
    same = (run for run in found if has_params(run, header, given, variables))
    return {run.date for run in same if not _left_work_out(state, run, active, skips)}


def _left_work_out(state: State, run: Run, active: Mapping[str, Chain], skips: Sequence[str] = ()) -> bool:
    """Whether it or a subchain skipped a step that has an effect, and that a start with `skips` would run."""
    chain, unwanted = active.get(run.chain.lower()), {name.lower() for name in skips}
    wanted = {
        step.name: step
        for step in (chain.steps if chain else ())
        if type_of(step).has_effect and not (step.skip or step.name.lower() in unwanted)
    }
    if any(name in wanted for name in run.skips):
        return True
    for each in runs.instances(state, run.id):
        if each.replaced or each.step not in wanted:
            continue
        # With no attempt, the step's own `if` may have decided.
        if each.status == "skipped" and (each.attempts or wanted[each.step].condition is None):
            return True
        if (child := runs.find(state, each.child)) and _left_work_out(state, child, active):
            return True
    return False


def _refuse_misfits(header: Chain, order: ManualStart) -> None:
    if order.dates is None and (options := order.range_plan().options()):
        raise PcError(f"{options[0]} needs dates.", hint="Add --date FIRST..LAST.")
    if order.file is not None and order.missing:
        raise PcError("--missing goes by dates and params, so it does not fit --file.", hint="Leave one out.")
    if order.parallel > 1 and header.overlap != "allow":
        raise PcError(
            f"{header.name} has `overlap: {header.overlap}`, so its runs cannot work side by side.",
            hint="If its days are independent of each other, give it `overlap: allow`.",
        )


def _parse(typed: str, today: date) -> tuple[str, str | None]:
    hint = "Write it like 2027-01-04, yesterday, or 2027-01-01..2027-01-31."
    first, *rest = (parse_day(part, today, hint) for part in typed.split("..", 1))
    if rest and rest[0] < first:
        raise PcError(f"the range {typed} ends before it begins.")
    if rest and (rest[0] - first).days >= limits.DAYS_PER_RANGE:
        raise PcError(f"the range {typed} is past the limit of {plural(limits.DAYS_PER_RANGE, 'day')}.")
    return first.isoformat(), rest[0].isoformat() if rest else None


def _scheduled(state: State, header: Chain, dates: list[str]) -> list[str]:
    """Those that a slot would have given as its run date. With no clock start, all."""
    if header.start.kind not in CLOCK_STARTS:
        return dates
    from pcli.chains.timetables import timetable

    zone = state.zone(header.timezone)
    try:
        first = date.fromisoformat(dates[0]) - timedelta(header.date_offset)
        days = (first + ONE_DAY * number for number in range(len(dates) + 1))
        bounds = [wall_moment(day, "00:00", zone) - _AN_INSTANT for day in days]
        table = timetable(state, header, _anchor(state, header, bounds[0] + _AN_INSTANT))
        return [
            day
            for day, begin, end in zip(dates, bounds, bounds[1:], strict=False)
            if table.stretch(begin, end)
        ]
    except (OverflowError, ValueError):
        raise PcError(f"no schedule reaches from {dates[0]} to {dates[-1]}.") from None


def _anchor(state: State, header: Chain, begin: float) -> float:
    """An `every` start keeps its rhythm back into the past. If it has none, it counts from `begin`."""
    stored, every = schedules.find(state, header.name), header.start.every or DAY_SECONDS
    since = stored.since if stored and stored.scheduled else begin
    return since - every * max(ceil((since - begin + 31 * DAY_SECONDS) / every), 0)
