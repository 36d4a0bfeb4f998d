"""The kinds of reason, and what a reason points to."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, get_args

from msgspec.structs import replace

from pcli.alerts.findings import absences, due
from pcli.alerts.findings.repairs import required_params
from pcli.core.chain import Chain
from pcli.core.remedy import START_DAEMON, Command, Remedy, making_up
from pcli.core.run import Run
from pcli.core.text import spelling, wall_time
from pcli.core.timing.wall import day_of
from pcli.store.liveness import daemon_lives
from pcli.store.state import State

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


class Question(NamedTuple):
    """What to ask about next."""

    about: Literal["run", "instance", "chain", "event"]
    name: str = ""  # of the chain or the event
    run: int = 0
    instance: int = 0
    step: str | None = None  # of a chain: only what keeps this step from running matters


class Reason(NamedTuple):
    kind: ReasonKind
    text: str
    chain: str | None = None
    run: int | None = None
    step: str | None = None
    remedy: Remedy | None = None
    questions: Sequence[Question] = ()


def time_in_words(state: State, moment: float, zone: str) -> str:
    """Without the date if that is today's."""
    is_today = day_of(moment, state.zone(zone)) == day_of(state.clock(), state.zone(zone))
    return wall_time(moment, zone, day="") if is_today else wall_time(moment, zone)


def start_by_hand(header: Chain, like: Run | None = None) -> Remedy:
    """With the date and the params of a run of this chain, or of one that was to start it."""
    params = required_params(header)
    if like is None:
        return Remedy("To start it now", [Command("run", [header.name], params=params)])
    is_own = like.chain.lower() == header.name.lower()
    passed_on = like.given_params() if is_own else replace(like, given=list(like.params)).given_params()
    params |= {name: value for typed, value in passed_on.items() if (name := spelling(typed, header.params))}
    return like.making_up([like.date], params) if is_own else making_up(header.name, [like.date], params)


def make_up_or_start(state: State, header: Chain) -> Remedy:
    """What `pc status` advises for the chain's latest lost night. A plain start would be for today."""
    now = state.clock()
    late = absences.of_missed_deadlines(state, due.never_started(state, now))
    lost = [
        each
        for each in (*absences.lost_starts(state, now), *late)
        if each.chain == header.name and each.dates
    ]
    return max(lost, key=lambda each: each.dates[-1]).remedies[-1] if lost else start_by_hand(header)


def lack_of_daemon(state: State) -> list[Reason]:
    """For something that only the daemon can start or wake."""
    if down := absences.daemon_down(state, state.clock()):
        return [Reason("daemon_down", down.message, remedy=down.remedies[0])]
    return (
        []
        if daemon_lives(state)
        else [Reason("daemon_down", "the daemon is not running", remedy=START_DAEMON)]
    )
