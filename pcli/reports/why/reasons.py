"""The kinds of reason, and what a reason points to."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from pcli.alerts.findings import absences
from pcli.alerts.findings.run_findings import wall_time
from pcli.model.chain import Chain
from pcli.store.liveness import daemon_lives
from pcli.store.state import State
from pcli.timing.wall import day_of

# Nothing goes on until a person acts.
Blocking = Literal[
    "failed", "crashed", "cancelled", "superseded", "range_stopped", "skipped", "paused", "inactive",
    "unscheduled", "bad_calendar", "unreadable", "outside_window", "daemon_down", "unhealthy", "no_worker",
    "approval", "circle",
]  # fmt: skip
# It goes on by itself, or when what it points to does.
Passing = Literal[
    "running", "starting", "stopping", "overlap", "crashed_day", "max_runs", "parent", "draining", "lock",
    "parallel", "items", "worker", "leftover", "subchain", "retry", "moment", "condition", "event", "file",
    "settling", "after_chain", "raiser", "due", "more",
]  # fmt: skip
# Nothing is wrong, and nothing is under way.
Resting = Literal["day_off", "clock", "no_slot", "by_hand", "outside_event", "not_reached", "success"]
ReasonKind = Blocking | Passing | Resting
KINDS: tuple[ReasonKind, ...] = (*get_args(Blocking), *get_args(Passing), *get_args(Resting))


class Lead(NamedTuple):
    """What to ask about next."""

    about: Literal["run", "instance", "chain", "event"]
    name: str = ""  # of the chain or the event
    run: int = 0
    instance: int = 0
    step: str | None = None  # of a chain: only what keeps this step from running matters


class Remedy(NamedTuple):
    purpose: str  # such as "To go on"
    command: str


class Reason(NamedTuple):
    kind: ReasonKind
    text: str
    chain: str | None = None
    run: int | None = None
    step: str | None = None
    remedy: Remedy | None = None
    leads: Sequence[Lead] = ()


def time_in_words(state: State, moment: float, zone: str) -> str:
    """Without the date if that is today's."""
    text, place = wall_time(moment, zone), state.zone(zone)
    return text.partition(" ")[2] if day_of(moment, place) == day_of(state.clock(), place) else text


def remedy_in(advice: str, purpose: str) -> Remedy | None:
    """The commands that a finding's or a fault's advice names, in their order."""
    commands = re.findall(r"`(pc [^`]+)`", advice.partition(", or ")[0])
    return Remedy(purpose, " && ".join(commands)) if commands else None


def start_by_hand(header: Chain, day: str | None = None) -> Remedy:
    words = ["pc run", header.name, *(["--date", day] if day else [])]
    words += [f"-p {name}=VALUE" for name, default in header.params.items() if default is None]
    return Remedy("To make it up" if day else "To start it now", " ".join(words))


def lack_of_daemon(state: State) -> list[Reason]:
    """For something that only the daemon can start or wake."""
    down = absences.daemon_down(state, state.clock())
    if daemon_lives(state):
        restart = Remedy("To restart it", "pc daemon stop && pc daemon start")
        return [Reason("daemon_down", down.message, remedy=restart)] if down else []
    text = down.message if down else "the daemon is not running"
    return [Reason("daemon_down", text, remedy=Remedy("To start it", "pc daemon start"))]
