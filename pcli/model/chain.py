"""A chain as it runs: variants and defaults merged in, SQL files read, names in their declared spelling.

An active version is this, as JSON, so a field may be added but not renamed or given another default.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, field

from pcli.model.placeholders import Placeholder
from pcli.model.values import (
    Count,
    Cron,
    Days,
    Duration,
    Moment,
    Name,
    Regex,
    TimeOfDay,
    TimeOrDuration,
    Window,
    Zone,
    doc,
    format_duration,
)

T = TypeVar("T")

START = "start"
END = "end"
SUCCESS = "success"
ERROR = "error"
ALWAYS = "always"
RECOVERY = "recovery"
WARNING = "warning"
DEFAULT_TYPE = "command"

StartKind = Literal[
    "api", "immediate", "at", "daily", "cron", "every", "workday", "window",
    "event", "events", "after_chain", "file",
]  # fmt: skip
CLOCK_STARTS = frozenset({"at", "daily", "cron", "every", "workday", "window"})


class Record(Struct, frozen=True, omit_defaults=True):
    """The base of everything that is read from a user's file."""


class Link(Record, frozen=True, array_like=True):
    source: str  # a step, START or END; in `after_chain`, a chain
    on: str = SUCCESS  # SUCCESS, ERROR, ALWAYS or a decision's branch


class Retry(Record, frozen=True):
    times: Annotated[int, Meta(ge=0), doc("How many more attempts follow a failed one.")] = 0
    wait: Annotated[Duration, doc("The pause before the first retry.")] = 10.0
    backoff: Annotated[float, Meta(ge=1), doc("Each further pause is this many times as long.")] = 1.0
    max_wait: Annotated[Duration | None, doc("No pause is longer than this.")] = None
    on: Annotated[tuple[int, ...], doc("Only these exit codes are retried. Default: any failure.")] = ()

    def covers(self, exit_code: int | None) -> bool:
        return not self.on or exit_code in self.on


class Notify(Record, frozen=True):
    to: Annotated[tuple[str, ...], doc("E-mail addresses, names from `recipients` and Apprise URLs.")]
    when: Annotated[
        Literal["error", "success", "always", "recovery", "warning"], doc("The outcome to tell of.")
    ] = "error"
    subject: Annotated[str | None, doc("Replaces the default subject.")] = None
    text: Annotated[str | None, doc("Replaces the default text.")] = None


class FileItems(Record, frozen=True):
    file: Annotated[str, doc("A path or pattern. Each file that matches is an item.")]


class Slow(Record, frozen=True):
    factor: Annotated[float, Meta(ge=1), doc("How many times its longest green time a step may take.")] = 3.0
    at_least: Annotated[Duration, doc("A slow step is also this much over that time.")] = 600.0


class Step(Record, frozen=True):
    name: str
    after: Annotated[tuple[Link, ...], doc("The steps that this one follows, and on which outcome.")] = ()
    type: Annotated[str, doc("The process type. Default: the variant's, else command.")] = DEFAULT_TYPE
    variant: Annotated[Name | None, doc("A named set of the type's parameters.")] = None
    description: Annotated[str, doc("What the step is for.")] = ""
    retry: Annotated[Retry, doc("More attempts after a failure: a number, or the long form.")] = Retry()
    timeout: Annotated[Duration | None, doc("The longest that one attempt may take.")] = None
    kill_after: Annotated[Duration, doc("The time between TERM and KILL when an attempt is ended.")] = 5.0
    may_fail: Annotated[bool, doc("A failure does not make the run red.")] = False
    skip: Annotated[bool, doc("Counts as a success without running.")] = False
    condition: Annotated[str | None, doc("Skips the step when this condition is false.")] = field(
        default=None, name="if"
    )
    lock: Annotated[Name | None, doc("Steps that name one lock do not run together.")] = None
    notify: Annotated[tuple[Notify, ...], doc("Who hears of this step's end.")] = ()
    for_each: Annotated[
        dict[Name, tuple[str, ...] | str | FileItems],
        doc("Runs once for each item: a param's name, with a list, a placeholder or {file: PATTERN}."),
    ] = {}
    parallel: Annotated[Count | None, doc("How many items may run at once. At most: the chain's.")] = None
    may_be_empty: Annotated[bool, doc("A `for_each` with no items succeeds.")] = False
    # The type's own keys, as JSON values that convert to its `params` record. Placeholders are unfilled.
    params: dict[str, Any] = {}

    @property
    def item_param(self) -> str | None:
        """The name of the param that holds the item of `for_each`."""
        return next(iter(self.for_each), None)

    def is_item(self, placeholder: Placeholder) -> bool:
        return placeholder.root == "params" and placeholder.path.lower() in map(str.lower, self.for_each)

    def with_item(self, params: Mapping[str, T], item: T) -> dict[str, T]:
        """The params that one item of this step has. The item hides a param of the same name."""
        if (name := self.item_param) is None:
            return dict(params)
        return {key: item if key.lower() == name.lower() else params[key] for key in params} | {name: item}

    @property
    def may_be_skipped(self) -> bool:
        return self.skip or self.condition is not None

    @property
    def is_cleanup(self) -> bool:
        return any(link.source == END for link in self.after)


class Start(Record, frozen=True):
    kind: StartKind = "api"
    at: Annotated[Moment | None, doc("Starts once, at this date and time.")] = None
    daily: Annotated[tuple[TimeOfDay, ...], doc("Starts at these times of day.")] = ()
    cron: Annotated[tuple[Cron, ...], doc("Starts as these crontab lines would.")] = ()
    every: Annotated[Duration | None, doc("Starts at this interval, counted from scheduling.")] = None
    workday: Annotated[tuple[int, ...], doc("Starts on this workday of each month; -1 is the last.")] = ()
    time: Annotated[TimeOfDay, doc("The time of day of a `workday` start.")] = "00:00"
    window: Annotated[Window | None, doc("Alone, starts once a day in it; else limits the start.")] = None
    event: Annotated[tuple[Name, ...], doc("Starts once for each raise of any of these events.")] = ()
    events: Annotated[tuple[Name, ...], doc("Starts when all of these events have been raised.")] = ()
    max_age: Annotated[Duration | None, doc("How long an event collector keeps a raise.")] = None
    after_chain: Annotated[tuple[Link, ...], doc("Starts when a run of that chain ends.")] = ()
    file: Annotated[tuple[str, ...], doc("Starts once for each new or changed file that matches.")] = ()
    settle: Annotated[Duration, doc("How long a file must have been still.")] = 5.0
    missed: Annotated[Literal["once", "all", "skip"], doc("What slots lost to an outage do.")] = "once"
    on_day_off: Annotated[
        Literal["run", "skip", "next", "previous"], doc("What a slot on a non-working day does.")
    ] = "run"

    def in_words(self) -> str:
        links = (
            link.source if link.on == SUCCESS else f"{link.source} ({link.on})" for link in self.after_chain
        )
        details = {
            "at": (self.at or "").replace("T", " "),
            "daily": ", ".join(self.daily),
            "cron": "; ".join(self.cron),
            "every": format_duration(self.every or 0),
            "workday": f"{', '.join(map(str, self.workday))} at {self.time}",
            "window": self.window,
            "event": " or ".join(self.event),
            "events": " and ".join(self.events),
            "after_chain": " or ".join(links),
            "file": ", ".join(self.file),
        }
        text = f"{self.kind} {details.get(self.kind, '')}".strip()
        if self.window and self.kind != "window":
            text += f", in {self.window}"
        return text if self.on_day_off == "run" else f"{text}, on a day off: {self.on_day_off}"


class Chain(Record, frozen=True):
    name: str
    steps: Annotated[tuple[Step, ...], doc("The steps, by name.")] = ()
    start: Annotated[Start, doc("What starts the chain.")] = Start()
    description: Annotated[str, doc("What the chain is for.")] = ""
    component: Annotated[str, doc("A path in the component tree, like Sales/Orders.")] = "Not assigned"
    calendar: Annotated[str | None, doc("A calendar of pc.yaml, or a country like US or DE-BY.")] = None
    date_offset: Annotated[Days, doc("Added to the start's day to give the run date.")] = 0
    params: Annotated[dict[str, str | None], doc("Names and their defaults.")] = {}
    param_patterns: Annotated[dict[Name, Regex], doc("What each param may hold if it comes by HTTP.")] = {}
    deadline: Annotated[TimeOrDuration | None, doc("A run that is not done by then is late.")] = None
    slow: Annotated[Slow | bool, doc("When a step counts as slow; false for never.")] = True
    notify: Annotated[tuple[Notify, ...], doc("Who hears of the chain's findings or successes.")] = ()
    priority: Annotated[Literal["A", "B", "C"], doc("The order in which queued runs start.")] = "C"
    overlap: Annotated[
        Literal["queue", "skip", "allow"], doc("What a start does while the chain has a live run.")
    ] = "queue"
    parallel: Annotated[Count, doc("How many steps may run at once.")] = 8
    timeout: Annotated[Duration | None, doc("A run that takes longer is ended, and fails.")] = None
    timezone: Annotated[Zone | None, doc("The zone of the chain's times. Default: the project's.")] = None
    job_name: Annotated[str, doc("The name that `pc jobs` shows.")] = "BI_PROCESS_TRIGGER"
    env: Annotated[dict[str, str], doc("Environment variables for every step.")] = {}
