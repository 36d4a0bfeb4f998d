"""Raising an event: the raise, the waits that it ends and the runs that it starts are one transaction."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from pcli.alerts.findings import incomplete
from pcli.core.chain import Chain
from pcli.core.run import PendingStart, Run
from pcli.core.secrets import Masker, secrets_in
from pcli.core.text import spelling
from pcli.core.timing import event_sets
from pcli.core.timing.nights import Work
from pcli.core.values import NAME_PATTERN
from pcli.errors import PcError, did_you_mean
from pcli.runs.environment import secrets_within
from pcli.runs.lifecycle import wake
from pcli.runs.starts import caused_by, is_in_window, store_unattended
from pcli.steps.registry import control_uses
from pcli.store import collectors, runs, schedules, signals, trials, versions, work_days
from pcli.store.state import State


class Effects(NamedTuple):
    started: list[Run]
    woken: list[Run]
    remarks: list[str]  # on the chains that listen, and did not start


def raise_event(
    state: State,
    event: str,
    params: Mapping[str, str],
    origin: str,
    secrets: Iterable[str],
    cause: Run | None = None,
    share: str = "",
) -> Effects:
    if not NAME_PATTERN.fullmatch(event):
        raise PcError(
            f"{event!r} cannot be an event's name.", hint="Use letters, digits, _ and -, a letter first."
        )
    if cause and cause.trial:
        return _raise_within_trial(state, event, cause)
    hidden = secrets_within(params, {*secrets, *secrets_in(params, state.settings.secrets)})
    with state.write():
        work = work_days.work_of(state, cause) if cause else None
        signals.add_raise(state, event, Masker(hidden).values(params), origin, cause)
        effects = Effects([], signals.runs_waiting_for(state, event), [])
        for run in effects.woken:
            wake(state, run)
        for chain in schedules.listeners(state, "event", event):
            pending = PendingStart(chain, "event", f"event {event}", dict(params), hidden, share=share)
            _offer(state, event, caused_by(state, cause, pending) if cause else pending, work, effects)
    return effects


def _raise_within_trial(state: State, event: str, trial: Run) -> Effects:
    with state.write():
        trials.add_raise(state, trial, event)
        top, waiting = runs.top_of(state, trial), signals.runs_waiting_for(state, event)
        woken = [run for run in waiting if runs.top_of(state, run).id == top.id]
        for run in woken:
            wake(state, run)
    return Effects([], woken, [f"run {top.id} is a trial, so only its own steps hear {event}"])


class Audience(NamedTuple):
    """Of a raise that has started and woken nothing."""

    keepers: list[str] = []  # the interrupts that will pass on it, as CHAIN.STEP
    unscheduled: list[str] = []  # the chains that it would have started
    suggestion: str = ""  # a sentence that names a similar event, if no active chain names this one


def audience_of(state: State, event: str) -> Audience:
    keepers, unscheduled, known = [], [], list(state.settings.external_events)
    for version in versions.all_active(state):
        chain = versions.chain(state, version.header.name, version.number)
        starts_on = [*chain.start.event, *chain.start.events]
        waits = [(step.name, name) for step, name in control_uses(chain, "waits_for_event")]
        unscheduled += [chain.name] if spelling(event, starts_on) else []
        keepers += [f"{chain.name}.{step}" for step, name in waits if name.lower() == event.lower()]
        known += [*starts_on, *(name for _, name in waits)]
    return Audience(keepers, unscheduled, "" if spelling(event, known) else did_you_mean(event, known))


def unused_params(state: State, event: str, params: Iterable[str]) -> list[str]:
    """A sentence on each that no chain takes from a raise. A step that waits takes none."""
    listeners = schedules.listeners(state, "event", event)
    known = [name for chain in listeners for name in versions.active(state, chain).header.params]
    return [
        f"The param {name} has no effect: no chain that {event} starts has it. "
        f"{did_you_mean(name, known)}".strip()
        for name in params
        if not spelling(name, known)
    ]


def _offer(state: State, event: str, pending: PendingStart, work: Work | None, effects: Effects) -> None:
    header = versions.active(state, pending.chain).header
    if not is_in_window(state, header):
        effects.remarks.append(
            f"{header.name} is outside its window {header.start.window}, so the raise does not count"
        )
        return
    is_collector = header.start.kind == "events"
    for each in _collect(state, header, event, pending, work, effects) if is_collector else [pending]:
        effects.started.append(store_unattended(state, each))


def _collect(
    state: State, header: Chain, event: str, pending: PendingStart, work: Work | None, effects: Effects
) -> Iterator[PendingStart]:
    """Gives a start for each set that the raise completes."""
    incomplete.record(state, header)
    new = collectors.as_collected(state, header, event, state.clock(), pending, work)
    joined, held = event_sets.add(header, collectors.counting(state, header), new)
    collectors.set_collected(state, header.name, held)
    for members in joined:
        day, params = event_sets.day_of_set(members), event_sets.params_of(members)
        if missing := event_sets.missing_events(header, members):
            remark = f"{header.name} still waits for {', '.join(missing)}" + f" for {day.date}" * day.is_past
            effects.remarks.append(remark + f", with no other value of {', '.join(params)}" * bool(params))
        else:
            yield replace(
                pending,
                origin=f"events {', '.join(header.start.events)}",
                params=params,
                secrets=[secret for each in members for secret in each.request.secrets],
            )
