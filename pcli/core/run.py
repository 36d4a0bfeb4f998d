"""The records of a run, and of the days of a range that are still to start.

Times are seconds since the epoch.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from typing import Literal, NamedTuple, Protocol

from msgspec import Struct, field
from msgspec.structs import replace

from pcli.core.placeholders import EmptyLists
from pcli.core.process_type import Wait
from pcli.core.remedy import Command, Remedy, making_up
from pcli.core.text import first_few
from pcli.core.trial import TrialPlan
from pcli.errors import NOT_SENDABLE


class RangePlan(Struct, frozen=True, omit_defaults=True):
    """Each run of a range has one. That of the newest run tells how the range goes on."""

    first_run: int = 0
    next_date: str | None = None
    days: str = "0"  # in hex, a bit for each day from `next_date` on: whether it runs
    parallel: int = 1
    every_day: bool = False
    missing: bool = False
    began: float = 0.0  # a pause that is older does not delay the range

    def dates(self) -> Iterator[str]:
        for offset, bit in enumerate(reversed(f"{int(self.days, 16):b}")):
            if bit == "1" and self.next_date:
                yield (date.fromisoformat(self.next_date) + timedelta(offset)).isoformat()

    def with_dates(self, dates: Sequence[str]) -> RangePlan:
        """`dates` are in order."""
        numbers = [date.fromisoformat(day).toordinal() for day in dates]
        bits = sum(1 << number - numbers[0] for number in numbers)
        return replace(self, next_date=dates[0] if dates else None, days=f"{bits:x}")

    def options(self) -> list[tuple[str, str | None]]:
        """As `pc run` takes them."""
        chosen = {
            ("--every-day", None): self.every_day,
            ("--missing", None): self.missing,
            ("--parallel", str(self.parallel)): self.parallel > 1,
        }
        return [option for option, is_chosen in chosen.items() if is_chosen]


def days_between(first: str, last: str) -> list[str]:
    """With both ends."""
    begin, end = (date.fromisoformat(day).toordinal() for day in (first, last))
    return [date.fromordinal(number).isoformat() for number in range(begin, end + 1)]


STATUS_LOOKS = {
    "not_run": ("·", "dim"),
    "queued": ("○", "cyan"),
    "running": ("▶", "bold blue"),
    "waiting": ("◔", "yellow"),
    "success": ("✔", "green"),
    "failed": ("✘", "bold red"),
    "cancelled": ("■", "magenta"),
    "crashed": ("‼", "bold red"),
    "superseded": ("»", "yellow"),
    "skipped": ("↷", "dim"),
    "blocked": ("⊘", "yellow"),
    "not needed": ("·", "dim"),
}

RunStatus = Literal[
    "queued", "running", "waiting", "success", "failed", "cancelled", "crashed", "superseded", "skipped"
]
StepStatus = Literal[
    "not_run", "queued", "running", "waiting", "success", "failed", "cancelled", "crashed", "skipped"
]
Trigger = Literal["manual", "immediate", "clock", "event", "after_chain", "file", "parent"]
# Why starts did not run: the daemon or the chain was down, a pause, `overlap: skip`, or a run in the way.
SkipCause = Literal["outage", "paused", "overlap", "behind"]

# What became of something that was due. `skipped` is by the user's own rule, and `open` is not yet known.
DueOutcome = Literal["on_time", "late", "failed", "cancelled", "skipped", "never_started", "open"]

LIVE = frozenset({"queued", "running", "waiting"})
PASSED = frozenset({"success", "skipped"})
REPAIRABLE = frozenset({"failed", "crashed", "cancelled"})


def seconds_between(started: float, ended: float) -> float:
    """A clock that was set back can date an end before its start."""
    return max(ended - started, 0.0)


class Run(Struct):
    id: int
    chain: str
    version: int  # negative for a trial's draft or part of a chain
    status: RunStatus
    trigger: Trigger
    date: str
    zone: str
    token: str  # random; the ids of instances are made from it
    created: float
    priority: str = "C"
    overlap: str = "queue"
    params: dict[str, str] = {}
    shown_params: dict[str, str] = {}  # masked
    given: list[str] = []  # the params that the start gave; the others have their defaults
    skips: list[str] = []  # from --skip
    slot: float | None = None  # its own, or that of the run that caused it
    file: str | None = None
    # For one file or date, so no other run does its work. `name` is its column, and its key in stored JSON.
    pinned: bool = field(default=False, name="particular")
    origin: str = ""  # who or what started it, in words
    parent: int | None = None
    parent_instance: int | None = None  # of the `chain` step, or of the step that called `pc run`
    last_date: str | None = None  # a range of dates goes on to here
    keep_going: bool = False
    range_stopped: bool = False  # the days after this one did not start
    previous: int | None = None  # in a range, the run whose end started this one
    started: float | None = None
    ended: float | None = None
    deadline: float | None = None
    expires: float | None = None  # by the chain's timeout
    reason: str = ""  # why it ended as it did, where no step tells
    skip_cause: SkipCause | None = None
    skipped_slots: int = 0
    other_run: int | None = None  # the one that it was skipped behind, or superseded by
    stopping: Literal["cancelled", "failed"] | None = None  # its steps are to be ended, and it ends so
    runner: str | None = None  # names the runner's lock and wake-up pipe
    holds_chain: bool = False  # admitted and not yet ended, so `overlap` counts it
    revision: int = 0  # rises when anyone but the runner changes the instances
    round: int = 0  # rises with each repair or skip
    resumes: int = 0
    resumable: bool = False  # crashed, and the daemon may yet pick it up
    wake_at: float | None = None  # while waiting: when the clock must look at it
    awaits_signal: bool = False  # while waiting: for an event or file, here or in a subchain
    acknowledged: bool = False
    trial: bool = False  # from --draft, --only or --from, or inside such a run
    is_backfill: bool = False  # for a range or a past --date, or caused by such a run
    for_past_day: bool = False  # from its start; `timing.nights` has the whole rule
    trial_plan: TrialPlan | None = None
    range_plan: RangePlan | None = None
    # For a subchain inside `for_each`, outermost first: the run, the step's instance and the item's.
    for_items: list[list[int]] | None = None
    item_places: int | None = None  # for an item's own run: how many items of its step may work at once
    item_params: list[str] | None = None  # the params that hold an item of a calling step, in lower case
    share: str = ""  # the limited token that has set it to work, whose part of `max_runs` it takes
    lost_secrets: bool = False  # it is from a backup, which has its params, outputs and items masked

    def seconds(self, now: float) -> float | None:
        """The run's time: from its start to its end, or so far. Every wait counts, also that for a repair."""
        if self.started is None or (self.ended is None and self.status not in LIVE):
            return None
        return seconds_between(self.started, self.ended or now)

    def is_other_item_than(self, other: Run) -> bool:
        """Whether the two work for different items of one `for_each`."""
        pairs = zip(self.for_items or (), other.for_items or (), strict=False)
        return any(mine[:2] == theirs[:2] and mine != theirs for mine, theirs in pairs)

    def values(self) -> dict[str, str]:
        """What `run.…` names, in placeholders and conditions."""
        named = {"id": str(self.id), "chain": self.chain, "date": self.date, "trigger": self.trigger}
        named["is_backfill"] = "true" if self.is_backfill else "false"
        return named | ({"file": self.file} if self.file else {})

    def masked(self) -> Run:
        """A copy in which each param that holds a secret is empty. `shown_params` has it masked."""
        shown = self.shown_params
        params = {k: v if shown.get(k) == v else "" for k, v in self.params.items()}
        plan = self.trial_plan and replace(self.trial_plan, taken={}, secrets=[])
        return replace(self, params=params, trial_plan=plan)

    @property
    def shown_version(self) -> int | None:
        """The version that it runs, or a part of. None for a draft."""
        return self.version if self.version > 0 else (self.trial_plan or TrialPlan()).part_of

    def later_days(self) -> RangePlan:
        """A range that began under format 1 has no plan, and runs every day."""
        dates = [] if self.range_plan else days_between(self.date, self.last_date or self.date)[1:]
        return self.range_plan or RangePlan(self.id, every_day=True).with_dates(dates)

    def is_late(self, now: float) -> bool:
        """Whether it is live past its deadline, or has succeeded after it. A red run has failed instead."""
        if self.deadline is None:
            return False
        if self.status in LIVE:
            return now >= self.deadline
        return self.status == "success" and (self.ended or now) > self.deadline

    def given_params(self) -> dict[str, str | None]:
        """For a command that does the same work. A secret one has no value."""
        shown = self.shown_params
        return {
            name: shown[name] if shown.get(name, 0) == self.params.get(name) else None for name in self.given
        }

    def making_up(self, dates: Iterable[str], more_params: Mapping[str, str | None] = {}) -> Remedy:
        """The command that does this run's work for those dates."""
        return making_up(self.chain, dates, {**more_params, **self.given_params()}, self.skips, self.file)

    def rest_of_range(self) -> Remedy:
        """For the days that did not start."""
        plan = self.later_days()
        options = [("--date", f"{plan.next_date}..{self.last_date}"), *plan.options()]
        options += [("--skip", step) for step in self.skips] + [("--keep-going", None)] * self.keep_going
        options += [("--file", self.file)] if self.file else []
        return Remedy("To run the later days", [Command("run", [self.chain], options, self.given_params())])


class PendingStart(Struct, frozen=True, omit_defaults=True):
    """A start, before it is a run. The fields are the run's."""

    chain: str
    trigger: Trigger
    origin: str
    params: dict[str, str] = {}
    secrets: list[str] = []  # those of its cause that the params hold
    date: str | None = None
    slot: float | None = None
    file: str | None = None
    pinned: bool = field(default=False, name="particular")
    skips: list[str] = []
    parent: int | None = None
    parent_instance: int | None = None
    last_date: str | None = None
    keep_going: bool = False
    previous: int | None = None
    due: float | None = None  # if it has no slot, and is seen late
    must_queue: bool = False  # also under `overlap: skip`
    is_backfill: bool = False
    for_past_day: bool | None = None  # None: its date tells
    trial_plan: TrialPlan | None = None
    range_plan: RangePlan | None = None
    share: str = ""


class Continuation(NamedTuple):
    """A run that goes on after a repair or a skip."""

    run: int
    steps: list[str]
    remarks: list[str]


class ManualStart(Struct, frozen=True):
    """What a person chooses for a start."""

    params: dict[str, str] = {}
    skips: Sequence[str] = ()
    dates: str | None = None  # D, or D1..D2
    keep_going: bool = False
    every_day: bool = False
    missing: bool = False
    parallel: int = 1
    draft: bool = False
    only: Sequence[str] = ()
    first_step: str | None = None
    write: bool = False
    file: str | None = None  # as typed

    @property
    def is_trial(self) -> bool:
        return bool(self.draft or self.only or self.first_step)

    def trial_plan(self) -> TrialPlan:
        return TrialPlan(self.draft, self.write, list(self.only), self.first_step)

    def range_plan(self, first_run: int = 0, began: float = 0.0) -> RangePlan:
        return RangePlan(
            first_run, parallel=self.parallel, every_day=self.every_day, missing=self.missing, began=began
        )


def as_sent(text: str, sendable: Mapping[str, str] | None) -> str:
    """An instance's cause or warning for a message. One that was reworded since may quote rows too."""
    return text if sendable is None or not text else sendable.get(text, NOT_SENDABLE)


class Instance(Struct):
    number: int  # from 1, in the order of creation
    step: str
    cause: int  # the instance whose link made this one; 0 for start and end
    via: str  # the outcome that the link was on
    status: StepStatus = "queued"
    branch: str | None = None
    replaced: bool = False  # a repair runs the step afresh; this one is only history
    round: int = 0  # the run's, at the last attempt
    attempts: int = 0
    attempts_before: int = 0  # those before the last repair, which do not count against `retry`
    started: float | None = None
    ended: float | None = None
    exit_code: int | None = None
    reason: str = ""  # the cause of a failure, or what it waits for; masked
    outputs: dict[str, str] | None = None
    shown_outputs: dict[str, str] | None = None  # only where masking changes them
    retry_at: float | None = None
    wait: Wait | None = None
    raise_mark: int | None = None  # an event interrupt passes on raises after this one
    use_mark: int | None = None  # the latest use of a raise, when its wait first began
    kept_until: float | None = None  # it gave up, and the raises until then are kept for its repair
    child: int | None = None  # the subchain's run
    warnings: list[str] | None = None  # of its last attempt; masked
    # If its cause and warnings may quote rows: what a message says in place of each; masked.
    sendable: dict[str, str] | None = None

    @property
    def sendable_reason(self) -> str:
        return as_sent(self.reason, self.sendable)

    @property
    def is_tried(self) -> bool:
        """Whether it waits for a condition."""
        return self.wait is not None and self.wait.kind == "condition"

    # With `for_each`, the link rules see the step's own instance, and each item is an instance below it.
    item_count: int | None = None  # of the step's own, once its list is stored
    item_of: int | None = None  # the step's own instance
    item: str | None = None  # as people see and name it; masked
    item_value: str | None = None

    @property
    def label(self) -> str:
        return item_label(self.step, self.item)


def item_label(step: str, item: str | None) -> str:
    return step if item is None else f"{step}[{item}]"


def items_in_words(items: Sequence[Instance]) -> str:
    """How many items have each status, naming the first that went wrong."""
    by_status: dict[str, list[str]] = {}
    for each in items:
        by_status.setdefault(each.status, []).append(each.item or "")
    counts = (
        f"{len(names):,} {status}" + f" ({first_few(names, 3)})" * (status in REPAIRABLE)
        for status, names in sorted(by_status.items(), key=lambda each: (each[0] not in REPAIRABLE, each[0]))
    )
    return f"{len(items):,} item{'s' * (len(items) != 1)}: {', '.join(counts)}" if items else "no items"


class StepWarning(Struct, frozen=True):
    """Something that a person should look at, though it does not make the run red."""

    step: str
    message: str  # masked

    def __str__(self) -> str:
        return f"{self.step}: {self.message}"


def step_values(standing: Sequence[Instance]) -> dict[str, str]:
    """What `${steps.S.…}` names, given the step's instances: the latest that has ended gives it."""
    standing = [each for each in standing if not each.item_of]
    latest = next((each for each in reversed(standing) if each.ended), standing[0] if standing else None)
    if latest is None:
        return {"status": "not_run", "exit_code": ""}
    exit_code = "" if latest.exit_code is None else str(latest.exit_code)
    values = (latest.outputs or {}) | {"status": latest.status, "exit_code": exit_code}
    return EmptyLists(values) if latest.item_count == 0 else values


class Attempt(Struct):
    instance: int
    number: int
    id: str  # random; its processes carry it in their environment
    started: float
    status: StepStatus = "running"
    has_process: bool = False  # on this machine
    queue: str | None = None  # of a remote step
    claim: str | None = None  # the one delivery that may run a remote step
    lock: str | None = None
    ended: float | None = None
    exit_code: int | None = None
    reason: str = ""  # masked
    stop_reason: str | None = None  # a person has asked to end it


def worker_of(claim: str) -> str:
    """A claim is its worker's name, a slash and a random part."""
    return claim.rpartition("/")[0]


class Note(Struct, frozen=True):
    """A line of the journal: what a person or `pc` itself did."""

    at: float
    text: str
    run: int | None = None
    chain: str | None = None
    step: str | None = None
    user: str | None = None
    reason: str | None = None


class Actor(Struct, frozen=True):
    """Who asks for something, and why."""

    user: str
    reason: str | None = None
    share: str = ""  # of a limited token: its name, for `Run.share`


def repair_label(run: Run) -> str:
    return "" if not run.round else "repaired" if run.status == "success" else "after a repair"


class Outcome(NamedTuple):
    succeeded: bool
    reason: str = ""
    exit_code: int | None = None
    outputs: Mapping[str, str] = {}
    branch: str | None = None
    ended: float | None = None  # where it was learnt late
    warnings: Sequence[str] = ()  # they count only if it succeeded
    was_stopped: bool = False  # pc ended its process, as at a timeout
    is_final: bool = False  # a failure that `retry` must leave alone
    sendable: Mapping[str, str] = {}  # as an instance has it


class Job(Protocol):
    def start(self) -> None:
        """Called once the attempt is committed."""

    def stop(self, reason: str) -> None:
        """Begins to end it, and `poll` tells when that is done. It may be called more than once."""

    def poll(self, now: float) -> Outcome | None:
        """Never blocks. Once it gives an outcome, the log is masked."""

    def next_look(self, now: float) -> float | None:
        """When to poll, if no child's end or wake-up comes first."""
