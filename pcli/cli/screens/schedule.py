"""The trigger jobs, the next starts, and what scheduling leaves open."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from rich.console import RenderableType

from pcli.cli.screens.console import say, short_time, table
from pcli.core.chain import CLOCK_STARTS
from pcli.core.text import first_few, iso_time
from pcli.core.values import plural

if TYPE_CHECKING:
    from pcli.api.schedule import Jobs, NextStarts, ScheduleResult, TriggerJob


def jobs_table(found: Jobs, *, with_names: bool = False) -> RenderableType:
    """A job's name is SAP BW's, and tells a newcomer nothing, so only `pc jobs` has it."""
    rows = [
        (job.name, job.chain, job.start, _next(job, found.now) + ", modified" * job.is_modified)
        for job in found.jobs
    ]
    first = 0 if with_names else 1
    headers = ("Job", "Chain", "Start", "Next")
    return table(headers[first:], [row[first:] for row in rows], fold=("Start", "Next"))


def _next(job: TriggerJob, now: float) -> str:
    if job.is_paused:
        return "paused" + (f", holding {plural(job.held_starts, 'start')}" if job.held_starts else "")
    if job.next_slot is not None:
        return short_time(job.next_slot, job.zone, now) if job.next_slot > now else "due now"
    if job.collected:
        return f"holds {', '.join(job.collected)}; needs {', '.join(job.missing)}"
    return "never again" if job.start_kind in {*CLOCK_STARTS, "immediate"} else "when it comes"


def slot_lines(starts: NextStarts) -> str:
    zone = ZoneInfo(starts.zone)
    return "\n".join(
        f"{iso_time(slot, starts.zone)}  {datetime.fromtimestamp(slot, zone):%a}" for slot in starts.slots
    )


def say_what_is_left_open(result: ScheduleResult, named: bool) -> None:
    for run in result.started:
        say(f"Started run {run.id} of {run.chain}. `pc wait {run.id}` follows it.")
    if result.by_hand_only and (named or not result.jobs.jobs):
        names = first_few(result.by_hand_only)
        say(f"Not scheduled, since only `pc run` or a meta chain starts them: {names}.")
    if result.withdrawn:
        say(f"Left unscheduled, until you schedule them by name: {first_few(result.withdrawn)}.")
    if not (result.jobs.jobs or result.by_hand_only or result.withdrawn):
        say("No chain is active. `pc activate` comes first.")
    if silent := first_few(result.unheard):
        say(f"Nobody would hear of a failure of {silent}. Add `notify`, or a watchdog.", "yellow")
    say_if_modified([job.chain for job in result.jobs.jobs if job.is_modified])
    say_if_daemon_is_missing(result.jobs)
    if result.ends_at_reboot:
        say("The daemon is running. A reboot would stop the schedule, until `pc daemon install`.")


def say_if_modified(chains: list[str]) -> None:
    if chains:
        say(
            f"Modified: {first_few(chains)}. The active version runs, and not the file, until `pc activate`.",
            "yellow",
        )


def say_if_daemon_is_missing(found: Jobs) -> None:
    if found.is_daemon_missing:
        say("The daemon is not running, so the clock starts nothing. Start it: pc daemon start", "yellow")
