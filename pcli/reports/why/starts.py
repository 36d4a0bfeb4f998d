"""Why a chain has no run under way: what its start waits for, and who could give it that."""

import re
from collections import defaultdict
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import cached_property, partial

from msgspec.structs import replace

from pcli.alerts.findings.health import INBOX
from pcli.chains.changes import file_differs
from pcli.chains.timetables import timetable
from pcli.core.chain import ALWAYS, CLOCK_STARTS, ERROR, SUCCESS, Chain, Link
from pcli.core.connections import connection_of
from pcli.core.process_type import UseKind
from pcli.core.remedy import Remedy, ending_pause, remedy
from pcli.core.timing.event_sets import current_set, missing_events
from pcli.core.timing.wall import DAY_SECONDS, opening_at
from pcli.core.values import format_duration, plural
from pcli.errors import PcError
from pcli.reports.why.reasons import (
    Question,
    Reason,
    lack_of_daemon,
    make_up_or_start,
    start_by_hand,
    time_in_words,
)
from pcli.runs.lifecycle import paused_runs
from pcli.runs.starts import is_in_window, present_files
from pcli.steps.registry import process_type
from pcli.store import collectors, runs, schedules, signals, timings, versions
from pcli.store.schedules import ALL_CHAINS, Schedule
from pcli.store.state import State
from pcli.system import incidents

_VARIABLE = re.compile(r"\$\{[^}]*\}|\$\w+")
_HOW_RUNS_END = {SUCCESS: "succeeds", ERROR: "fails", ALWAYS: "ends"}


def pause_of(state: State, chain: str, zone: str) -> Reason | None:
    """A pause of all chains comes first, since none by name can end before it."""
    for pause in sorted(schedules.pauses(state)):
        if pause.chain.lower() in (ALL_CHAINS, chain.lower()):
            who = f"{chain} is paused" if pause.chain else f"{chain} is paused with all chains"
            text = f"{who}, since {time_in_words(state, pause.at, zone)} by {pause.user}"
            text += f" ({pause.reason})" if pause.reason else ""
            if held := len(paused_runs(state, chain)) + schedules.count_paused_starts(state, chain):
                text += f"; the pause holds {plural(held, 'start')}"
            mending = Remedy("To end the pause", [ending_pause(pause.user, [pause.chain])])
            return Reason("paused", text, chain, remedy=mending)
    return None


class StartReasons:
    """For one question, so that the active chains' steps are read at most once."""

    def __init__(self, state: State) -> None:
        self._state = state

    def of_chain(self, header: Chain) -> Iterator[Reason]:
        state, name, start = self._state, header.name, header.start
        about = partial(Reason, chain=name, remedy=start_by_hand(header))
        if pause := pause_of(state, name, state.zone_name(header.timezone)):
            yield pause
        schedule = schedules.find(state, name)
        callers = self._users("runs_chain", name)
        if not (schedule and schedule.scheduled):
            if start.kind != "api":
                how = "has been unscheduled" if schedule and schedule.withdrawn else "is not scheduled"
                text = f"{name} {how}, so its start ({start.in_words()}) does nothing"
                yield about("unscheduled", text, remedy=remedy("To schedule it", "schedule", name))
            elif not callers:
                yield about("by_hand", f"{name} starts only by hand")
        elif start.kind in CLOCK_STARTS:
            yield from () if pause else self._clock(header, schedule)
        elif start.kind == "file":
            yield from () if pause else self._files(header)
        elif start.kind == "after_chain":
            yield from (self._after(header, schedule, link) for link in start.after_chain)
        elif start.kind in ("event", "events"):
            yield from self._events(header, schedule)
        else:
            yield about("no_slot", f"{name} starts once, as it is scheduled, and that has happened")
        for chain, step in callers:
            text = f"{name} runs as a subchain, in step {step} of {chain}"
            yield about("subchain", text, questions=[Question("chain", chain, step=step)])

    def of_event(self, event: str) -> Iterator[Reason]:
        mending = remedy("To raise it by hand", "event raise", event)
        raisers = self._users("raises_event", event)
        for chain, step in raisers:
            text = f"{chain} raises {event}, in step {step}"
            yield Reason("raiser", text, chain, None, step, mending, [Question("chain", chain, step=step)])
        if not raisers:
            text = f"no active chain raises {event}, so it must come from outside; it has not been raised yet"
            for last in signals.latest_raises(self._state, event, 1):
                at = time_in_words(self._state, last.at, self._state.zone_name())
                text = f"{text.partition(';')[0]}; it was last raised at {at}, by {last.origin}"
            yield Reason("outside_event", text, remedy=mending)

    def _users(self, how: UseKind, name: str) -> list[tuple[str, str]]:
        """The chain and step of each. A variable in the name that a step uses could make it this one."""
        return [user for pattern, user in self._uses[how] if fnmatchcase(name.lower(), pattern)]

    @cached_property
    def _uses(self) -> dict[UseKind, list[tuple[str, tuple[str, str]]]]:
        found = defaultdict(list)
        for chain in versions.ActiveChains(self._state).values():
            for step in chain.steps:
                try:
                    kind = process_type(step.type)
                except PcError:  # its package is gone
                    continue
                for use in kind.uses(kind.read(step)) if step.after and not step.skip else ():
                    found[use.how].append((_VARIABLE.sub("*", use.name.lower()), (chain.name, step.name)))
        return found

    def _time(self, header: Chain, moment: float) -> str:
        return time_in_words(self._state, moment, self._state.zone_name(header.timezone))

    def _clock(self, header: Chain, schedule: Schedule) -> Iterator[Reason]:
        state, name, slot = self._state, header.name, schedule.next_slot
        about, now = partial(Reason, chain=name, remedy=start_by_hand(header)), state.clock()
        try:
            table = timetable(state, header, schedule.since)
        except PcError as error:
            text = f"{name} has no times: {error.message}"
            yield about("bad_calendar", text, remedy=remedy("To see what to mend", "check", name))
            return
        if slot is None:
            yield about("no_slot", f"{name} has no time left to start at ({header.start.in_words()})")
            return
        if slot <= now:
            text = f"{name} has been due since {self._time(header, slot)}"
            yield about("due", text, remedy=remedy("To see what the daemon does", "daemon status"))
        else:
            since = max(schedule.since, now - DAY_SECONDS)
            every_day = replace(header, start=replace(header.start, on_day_off="run"))
            dropped = timetable(state, every_day, schedule.since).stretch(since, now)
            if dropped and not table.stretch(dropped.last - 1, now):
                text = f"{name} did not start at {self._time(header, dropped.last)}, which fell on a day off"
                yield about("day_off", text)
            text = f"{name} starts next at {self._time(header, slot)} ({header.start.in_words()})"
            if file_differs(state, name):
                text += "; its file is modified, and counts only once it is activated"
            yield about("clock", text)
        yield from lack_of_daemon(state)

    def _files(self, header: Chain) -> Iterator[Reason]:
        state, name, start = self._state, header.name, header.start
        about = partial(Reason, chain=name)
        try:
            if cause := incidents.recent(state.folder).get(INBOX + name):
                raise PcError(cause)
            # Only the daemon asks a server, since an open page asks here every few seconds.
            local = replace(start, file=tuple(each for each in start.file if not connection_of(each)))
            present = present_files(state, replace(header, start=local))
        except PcError as error:
            text = f"{name} cannot look for its files: {error.message}"
            yield about("unreadable", text, remedy=remedy("Once that is mended", "why", name))
            return
        if not (new := signals.unseen(state, name, "", present)):
            text = f"{name} waits for a new or changed file {', '.join(start.file)}"
            text += (
                f"; it has already started for the {plural(len(present), 'file')} there" if present else ""
            )
            yield about("file", text, remedy=remedy("Once the file is there", "why", name))
        elif not is_in_window(state, header):
            text = f"{name} leaves {new[0].name} until its window, {start.window}, opens"
            yield about("outside_window", text, remedy=remedy("To see its start", "jobs", name))
        else:
            text = f"{name} starts once {new[0].name} has been still for {format_duration(start.settle)}"
            yield about("settling", text, remedy=remedy("To watch for it", "monitor"))
        yield from lack_of_daemon(state)

    def _missed_window(self, header: Chain, schedule: Schedule, moment: float) -> bool:
        """Whether the moment was outside the chain's window, and the chain has not run since."""
        window, zone = header.start.window, self._state.zone(header.timezone)
        if not window or moment < schedule.since or opening_at(window, moment, zone):
            return False
        last = timings.last_ended(self._state, header.name)
        return last is None or last.created < moment

    def _after(self, header: Chain, schedule: Schedule, link: Link) -> Reason:
        state, name = self._state, header.name
        last = timings.last_ended(state, link.source)
        fits = {SUCCESS: ["success"], ERROR: ["failed", "crashed"]}.get(
            link.on, ["success", "failed", "crashed"]
        )
        is_over = last and last.status in fits and not runs.live(state, link.source)
        if last and is_over and self._missed_window(header, schedule, last.ended or 0):
            text = f"run {last.id} of {last.chain} ended at {self._time(header, last.ended or 0)}, "
            text += f"outside the window of {name}, {header.start.window}"
            return Reason("outside_window", text, name, remedy=start_by_hand(header, last))
        text = f"{name} starts when a run of {link.source} {_HOW_RUNS_END[link.on]}"
        if last and is_over and (last.ended or 0) < schedule.since:
            text += f"; run {last.id} did so before {name} was scheduled"
        return Reason(
            "after_chain",
            text,
            name,
            remedy=start_by_hand(header),
            questions=[Question("chain", link.source)],
        )

    def _events(self, header: Chain, schedule: Schedule) -> Iterator[Reason]:
        state, name, start = self._state, header.name, header.start
        counting, by_hand = collectors.counting(state, header), make_up_or_start(state, header)
        held, latest = (
            current_set(counting),
            {each.event.lower(): each for each in collectors.collected(state, header)},
        )
        for event in start.event or missing_events(header, held):
            text = f"{name} waits for the event {event}"
            text += f", and has {', '.join(each.event for each in held)}" if held else ""
            for last in signals.latest_raises(state, event, 1):
                raised = f"the raise of {event} at {self._time(header, last.at)}"
                if self._missed_window(header, schedule, last.at):
                    missed = f"{raised} was outside the window of {name}, {start.window}"
                    yield Reason("outside_window", missed, name, remedy=by_hand)
                elif apart := latest.get(event.lower()):
                    why = f"is for {apart.day.date}" if apart.day.is_past else "has other params"
                    text += f"; {raised} {why if apart in counting else 'is too old'}"
                elif last.at < schedule.since:
                    text += f"; {raised} came before {name} was scheduled"
            yield Reason("event", text, name, remedy=by_hand, questions=[Question("event", event)])
