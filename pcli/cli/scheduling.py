"""The schedule: `schedule`, `unschedule`, `pause`, `resume`, `jobs` and `next`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Annotated

import typer

from pcli.alerts.findings.absences import is_daemon_needed
from pcli.catalog.selection import active_chain, active_chains
from pcli.cli.options import ChainArgument, ChainsArgument, JsonOption, ReasonOption, actor, opened
from pcli.model.text import first_few
from pcli.store.liveness import daemon_lives
from pcli.views.console import iso_time, say, show, show_json

if TYPE_CHECKING:
    from pcli.runs.scheduling import Scheduled
    from pcli.store.state import State

_POLL = 0.2  # seconds


def schedule(chains: ChainsArgument = None, reason: ReasonOption = None, as_json: JsonOption = False) -> None:
    """Let active chains start by themselves, and start the daemon.

    With no names: every active chain that nobody has unscheduled. One that is scheduled keeps its rhythm.

    Example: `pc check && pc activate && pc schedule`
    """
    from pcli.daemon.control import follow_project
    from pcli.runs import scheduling

    state = opened()
    result = scheduling.schedule(
        state, active_chains(state, chains or ()), bool(chains), actor(state, reason)
    )
    follow_project(state, actor(state, reason))
    if result.chains or as_json:
        _show_jobs(state, [header.name for header in result.chains], as_json)
    _say_what_schedule_leaves_open(state, result, named=bool(chains))


def unschedule(chains: ChainsArgument = None, reason: ReasonOption = None) -> None:
    """Take chains off the schedule, until they are scheduled by name.

    With no names: all of them. Live runs go on; events raised meanwhile do not count. See also `pc pause`.

    Example: `pc unschedule SALES --reason "the source is being replaced"`
    """
    from pcli.catalog import timetables

    state = opened()
    names = active_chains(state, chains or ())
    timetables.unschedule(state, names, actor(state, reason))
    show(*(f"- {name} is unscheduled" for name in names))


def pause(
    chains: ChainsArgument = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Return only when their running runs have ended.")
    ] = False,
    reason: ReasonOption = None,
) -> None:
    """Hold all starts but those by hand, until `pc resume`.

    With no names: all chains. Events and files are kept for later, and live runs go on.

    Example: `pc pause --wait --reason "database upgrade"`
    """
    import time

    from pcli.runs import scheduling

    state = opened()
    names = active_chains(state, chains) if chains else []
    scheduling.pause(state, names, actor(state, reason))
    show(f"Paused: {first_few(names) or 'all chains'}. `pc resume` ends it.")
    if wait and (working := scheduling.still_working(state, names)):
        say(f"Waiting for {first_few([f'run {run.id} of {run.chain}' for run in working])}.")
        while scheduling.still_working(state, names):
            time.sleep(_POLL)


def resume(chains: ChainsArgument = None, reason: ReasonOption = None) -> None:
    """End a pause.

    Held events and files start their chains now; each chain's `missed` decides on its slots.

    Example: `pc resume`
    """
    from pcli.runs import scheduling
    from pcli.store import schedules

    state = opened()
    paused = [each.chain for each in schedules.pauses(state)]
    names = active_chains(state, chains) if chains else []
    started = scheduling.resume(state, names, actor(state, reason))
    ended = [name or "all chains" for name in paused if not names or name.lower() in map(str.lower, names)]
    show(f"Resumed: {first_few(ended)}." if ended else "Nothing was paused.")
    show(*(f"Started run {run.id} of {run.chain}, for {run.origin}." for run in started))


def jobs(chains: ChainsArgument = None, as_json: JsonOption = False) -> None:
    """List the scheduled chains' trigger jobs, and when they start next.

    Example: `pc jobs`
    """
    state = opened()
    if not _show_jobs(state, active_chains(state, chains) if chains else None, as_json):
        say("Nothing is scheduled. `pc schedule` schedules the active chains.")
    _say_if_daemon_is_missing(state)


def next_starts(
    chain: ChainArgument,
    since: Annotated[str | None, typer.Option("--from", metavar="TIME", help="Default: now.")] = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=100_000, help="How many.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """Show when the clock starts a chain, scheduled or not.

    Example: `pc next SALES --from 2027-03-27 --count 3`
    """
    from datetime import datetime

    from pcli.catalog.timetables import next_slots
    from pcli.timing.wall import parse_moment
    from pcli.views.starts import start_text

    state = opened()
    header = active_chain(state, chain).header
    zone = state.zone(header.timezone)
    slots = next_slots(state, header, parse_moment(since, zone) if since else state.clock(), count)
    if as_json:
        show_json([iso_time(slot, zone.key) for slot in slots])
    else:
        show(
            "\n".join(
                f"{iso_time(slot, zone.key)}  {datetime.fromtimestamp(slot, zone):%a}" for slot in slots
            )
        )
    if not slots:
        say(f"The clock will not start {header.name}. Its start is: {start_text(header.start)}.")


def _show_jobs(state: State, names: list[str] | None, as_json: bool) -> bool:
    from pcli.reports.jobs import jobs_of
    from pcli.views.jobs import job_json, jobs_table

    found = jobs_of(state, names)
    if as_json:
        show_json([job_json(job) for job in found])
    elif found:
        show(jobs_table(found, state.clock()))
    return bool(found)


def _say_what_schedule_leaves_open(state: State, result: Scheduled, named: bool) -> None:
    from pcli.alerts.messages.notify import unheard
    from pcli.daemon.service import is_installed

    for run in result.started:
        say(f"Started run {run.id} of {run.chain}. `pc wait {run.id}` follows it.")
    if result.by_hand_only and (named or not result.chains):
        names = first_few(result.by_hand_only)
        say(f"Not scheduled, since only `pc run` or a meta chain starts them: {names}.")
    if result.withdrawn:
        say(f"Left unscheduled, until you schedule them by name: {first_few(result.withdrawn)}.")
    if not (result.chains or result.by_hand_only or result.withdrawn):
        say("No chain is active. `pc activate` comes first.")
    if silent := unheard(state, result.chains):
        say(f"Nobody would hear of a failure of {first_few(silent)}. Add `notify`, or a watchdog.", "yellow")
    if is_daemon_needed(state) and not _say_if_daemon_is_missing(state) and not is_installed(state):
        say("The daemon is running. A reboot would stop the schedule, until `pc daemon install`.")


def _say_if_daemon_is_missing(state: State) -> bool:
    if is_missing := is_daemon_needed(state) and not daemon_lives(state):
        say("The daemon is not running, so the clock starts nothing. Start it: pc daemon start", "yellow")
    return is_missing
