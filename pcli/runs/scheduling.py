"""`schedule`, `pause` and `resume`: changes to the schedule that can start runs."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from pcli.catalog import timetables
from pcli.errors import PcError
from pcli.model.chain import Chain
from pcli.model.names import matches
from pcli.model.run import Actor, Run, StartRequest
from pcli.runs import environment
from pcli.runs.admission import admit
from pcli.runs.starts import store_unattended
from pcli.store import daemon_record, journal, liveness, runs, schedules, signals, versions
from pcli.store.schedules import ALL_CHAINS
from pcli.store.state import State


class Scheduled(NamedTuple):
    chains: list[Chain]  # now on the schedule, newly or not
    by_hand_only: list[str]
    withdrawn: list[str]
    started: list[Run]


def schedule(state: State, names: Sequence[str], named: bool, actor: Actor) -> Scheduled:
    """Unless they are `named`, chains that somebody has unscheduled stay so."""
    result = Scheduled([], [], [], [])
    daemon_record.stop_marker(state).unlink(missing_ok=True)
    with state.write():
        for name in names:
            header, stored = versions.active(state, name).header, schedules.find(state, name)
            if header.start.kind == "api":
                result.by_hand_only.append(name)
            elif stored and stored.withdrawn and not named:
                result.withdrawn.append(name)
            else:
                result.chains.append(header)
                if timetables.put_on(state, header, actor) and header.start.kind == "immediate":
                    request = StartRequest(name, "immediate", actor.user)
                    run = store_unattended(state, request, environment.of_caller(state, os.environ))
                    result.started.extend([run] if run else [])
        if state.settings.watchdogs or any(header.start.kind != "immediate" for header in result.chains):
            daemon_record.need_clock(state)
        admit(state)
    return result


def pause(state: State, names: Sequence[str], actor: Actor) -> None:
    """With no names, every chain, also those activated later."""
    with state.write():
        for name in names or [ALL_CHAINS]:
            schedules.add_pause(state, name, actor)
            journal.note(state, name or None, "paused", actor)
        schedules.announce_change(state)


def resume(state: State, names: Sequence[str], actor: Actor) -> list[Run]:
    """With no names, ends every pause. Gives the runs of the starts that were held."""
    with state.write():
        paused = [each.chain for each in schedules.pauses(state)]
        if names and ALL_CHAINS in paused:
            raise PcError(
                "all chains are paused, and that pause ends only as a whole.", hint="Use `pc resume`."
            )
        overdue = [each for each in schedules.scheduled(state) if schedules.is_paused(state, each.chain)]
        for name in names or paused:
            schedules.remove_pause(state, name)
            journal.note(state, name or None, "resumed", actor)
        for stored in overdue:
            if stored.next_slot and stored.next_slot <= state.clock():
                schedules.save(state, replace(stored, was_paused=True))
        free = [chain for chain in signals.held_counts(state) if not schedules.is_paused(state, chain)]
        held = [request for chain in free for request in signals.take_held_starts(state, chain)]
        started = [run for request in held if (run := store_unattended(state, request))]
        schedules.announce_change(state)
        if schedules.needs_daemon(state):
            daemon_record.need_clock(state)
        admit(state)
    return started


def still_working(state: State, names: Sequence[str]) -> list[Run]:
    """The runs that a freeze has to wait for. Those that only wait use nothing, and do not count."""
    running = [run for run in runs.with_status(state, "running") if not names or matches(run.chain, names)]
    return [run for run in running if liveness.as_it_stands(state, run).status == "running"]
