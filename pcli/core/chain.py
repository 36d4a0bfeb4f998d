"""A chain as it runs: variants and defaults merged in, SQL files read, names in their declared spelling.

An active version is this, as JSON, so a field may be added but not renamed or given another default.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, TypeVar

from msgspec import Meta, Struct, field

from pcli.core.placeholders import Placeholder
from pcli.core.values import (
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

NO_COMPONENT = "Not assigned"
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
    times: Annotated[
        int,
        Meta(ge=0),
        doc("How many more attempts may follow a failed one."),
    ] = 0
    wait: Annotated[Duration, doc("How long pc pauses before the first retry.")] = 10.0
    backoff: Annotated[
        float, Meta(ge=1), doc("Each further pause is this many times as long as the one before it.")
    ] = 1.0
    max_wait: Annotated[Duration | None, doc("No pause is longer than this.")] = None
    on: Annotated[
        tuple[int, ...], doc("Only these exit codes are retried. By default, every failure is.")
    ] = ()

    def covers(self, exit_code: int | None) -> bool:
        return not self.on or exit_code in self.on


class Notify(Record, frozen=True):
    to: Annotated[
        tuple[str, ...],
        doc("Who is told: e-mail addresses, webhooks, Apprise URLs, and names from `recipients` in pc.yaml."),
    ]
    when: Annotated[
        Literal["error", "success", "always", "recovery", "warning"],
        doc(
            "`always` is errors, successes and cancels. `recovery` is the first success after a failure, "
            "and only for a chain."
        ),
    ] = "error"
    subject: Annotated[str | None, doc("Replaces the default subject. It may hold placeholders.")] = None
    text: Annotated[str | None, doc("Replaces the default text. It may hold placeholders.")] = None


class FileItems(Record, frozen=True):
    file: Annotated[str, doc("A path or pattern. Each file that matches is an item.")]


class Slow(Record, frozen=True):
    factor: Annotated[
        float, Meta(ge=1), doc("A step is slow after this many times its longest successful time.")
    ] = 3.0
    at_least: Annotated[Duration, doc("To be slow, the step must also be this much over that time.")] = 600.0


class Step(Record, frozen=True):
    name: str
    after: Annotated[
        tuple[Link, ...],
        doc(
            "What the step follows, like `LOAD`, `{LOAD: error}`, `start` or `end`. Default: the step "
            "above, as long as no step above has an `after`."
        ),
    ] = ()
    type: Annotated[str, doc("The process type. Default: the variant's, else command.")] = DEFAULT_TYPE
    variant: Annotated[
        Name | None, doc("The name of a set of keys under `variants`, which the step starts from.")
    ] = None
    description: Annotated[str, doc("What the step is for.")] = ""
    retry: Annotated[
        Retry, doc("More attempts after a failure: a number, or a mapping with the keys of `retry`.")
    ] = Retry()
    timeout: Annotated[
        Duration | None, doc("An attempt that takes longer than this is ended, and fails.")
    ] = None
    kill_after: Annotated[Duration, doc("The time from TERM to KILL, when pc ends an attempt.")] = 5.0
    may_fail: Annotated[bool, doc("With true, the step's failure is only a warning.")] = False
    skip: Annotated[bool, doc("With true, the step counts as a success without running.")] = False
    condition: Annotated[str | None, doc("A condition. When it is false, the step is skipped.")] = field(
        default=None, name="if"
    )
    lock: Annotated[Name | None, doc("Steps with the same lock take turns, in all chains.")] = None
    notify: Annotated[
        tuple[Notify, ...], doc("Who is told when this step ends: one rule or a list, as on a chain.")
    ] = ()
    for_each: Annotated[
        dict[Name, tuple[str, ...] | str | FileItems],
        doc("Runs the step for each item: one name, with a list, a placeholder or `{file: PATTERN}`."),
    ] = {}
    parallel: Annotated[
        Count | None,
        doc(
            "How many items of `for_each` may run at once. The chain's `parallel` is both the default and "
            "the most."
        ),
    ] = None
    may_be_empty: Annotated[bool, doc("With true, a `for_each` with no items succeeds.")] = False
    # The type's own keys, as JSON values that convert to its `params` record. Placeholders are unfilled.
    params: dict[str, Any] = {}

    @property
    def item_param(self) -> str | None:
        """The name of the param that holds the item of `for_each`."""
        return next(iter(self.for_each), None)

    def is_item(self, placeholder: Placeholder) -> bool:
        return placeholder.root == "params" and placeholder.path.lower() in map(str.lower, self.for_each)

    def item_places(self, most: int) -> int:
        """How many of its items may work at once, in a chain whose `parallel` is `most`."""
        return min(self.parallel or most, most)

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
    at: Annotated[Moment | None, doc("Starts once, at a time like `2027-01-04 06:00`.")] = None
    daily: Annotated[tuple[TimeOfDay, ...], doc("Starts each day at times like `[06:00, 18:00]`.")] = ()
    cron: Annotated[tuple[Cron, ...], doc('Starts at crontab times like `"0 6 * * 1-5"`.')] = ()
    every: Annotated[
        Duration | None,
        doc("Starts at this interval, which is counted from `pc schedule`."),
    ] = None
    workday: Annotated[
        tuple[int, ...],
        doc("Starts on this workday of each month. -1 is the last."),
    ] = ()
    time: Annotated[TimeOfDay, doc("The time of day of a `workday` start.")] = "00:00"
    window: Annotated[
        Window | None,
        doc(
            "Hours like `06:00-09:00`, to which it limits another start. Alone, it starts the chain once "
            "a day."
        ),
    ] = None
    event: Annotated[tuple[Name, ...], doc("Starts at each raise of one of these events.")] = ()
    events: Annotated[
        tuple[Name, ...],
        doc("Starts when all these events are raised. It needs `window` or `max_age`."),
    ] = ()
    max_age: Annotated[Duration | None, doc("How long a raised event counts towards `events`.")] = None
    after_chain: Annotated[
        tuple[Link, ...],
        doc("Starts when another chain succeeds, or ends like `{LOAD: error}`."),
    ] = ()
    file: Annotated[
        tuple[str, ...],
        doc("Starts for each new or changed file that matches."),
    ] = ()
    settle: Annotated[
        Duration, doc("How long a file must have stayed unchanged before it starts the chain.")
    ] = 5.0
    missed: Annotated[
        Literal["once", "all", "skip"],
        doc(
            "Which starts pc makes up after an outage: `once` the latest, `all` each for its own date, or "
            "none."
        ),
    ] = "once"
    on_day_off: Annotated[
        Literal["run", "skip", "next", "previous"],
        doc("What becomes of a start on a day off. `next` and `previous` move it to that workday."),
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
    steps: Annotated[tuple[Step, ...], doc("The steps, each under its name: its command, or its keys.")] = ()
    start: Annotated[
        Start,
        doc(
            "A time of day, a cron line, `immediate` (once, when it is scheduled), or a mapping. Default: "
            "`api`, which is only a command or a request."
        ),
    ] = Start()
    description: Annotated[str, doc("What the chain is for.")] = ""
    component: Annotated[
        str, doc("The chain's place in the tree that `pc list` shows, like `Sales/Orders`.")
    ] = NO_COMPONENT
    calendar: Annotated[
        str | None,
        doc(
            "A calendar of pc.yaml, or a country like `US` or `DE-BY`. Default: Monday to Friday are "
            "workdays."
        ),
    ] = None
    date_offset: Annotated[
        Days, doc("Added to the day of the start to give the run date. `-1d` is the day before.")
    ] = 0
    params: Annotated[
        dict[str, str | None],
        doc(
            "The params with their defaults, or like `[REGION]` with none. A default may hold "
            "placeholders, but of the params only those above it."
        ),
    ] = {}
    param_patterns: Annotated[
        dict[Name, Regex], doc("For each param, a regular expression for the values that may come by HTTP.")
    ] = {}
    deadline: Annotated[
        TimeOrDuration | None,
        doc("A time of day, or a duration from the start. A run that is not done by then is late."),
    ] = None
    slow: Annotated[Slow | bool, doc("When a step is reported as slow. `false` turns these reports off.")] = (
        True
    )
    notify: Annotated[
        tuple[Notify, ...],
        doc("Who is told: one rule or a list. `oncall` is short for `{to: oncall}`."),
    ] = ()
    priority: Annotated[
        Literal["A", "B", "C"], doc("Queued runs start in the order of their priority, A first.")
    ] = "C"
    overlap: Annotated[
        Literal["queue", "skip", "allow"],
        doc("What a start does while the chain has a run that is not over."),
    ] = "queue"
    parallel: Annotated[Count, doc("How many steps of one run may work at once.")] = 8
    timeout: Annotated[Duration | None, doc("A run that takes longer is ended, and fails.")] = None
    timezone: Annotated[Zone | None, doc("The time zone of the chain's times. Default: the project's.")] = (
        None
    )
    job_name: Annotated[str, doc("The name under which `pc jobs` shows the chain's schedule.")] = (
        "BI_PROCESS_TRIGGER"
    )
    env: Annotated[dict[str, str], doc("Environment variables for every step.")] = {}
