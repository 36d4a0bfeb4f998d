"""The interface of a process type. A type returns an action, and the runner carries it out."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, datetime
from pathlib import Path
from typing import Any, ClassVar, Generic, Literal, NamedTuple, Protocol, TypeVar

import msgspec
from msgspec import Struct

from pcli.core.chain import ERROR, SUCCESS, Chain, Record, Step
from pcli.core.connections import Connection, Purpose, connection_of
from pcli.core.holds import Holds
from pcli.core.placeholders import Scope, fill_all
from pcli.core.settings import Settings
from pcli.core.trial import TrialPlan
from pcli.core.values import Decision


class Params(Record, frozen=True):
    """The base of a type's parameters: each field is a key of the step."""


class Spawn(Struct, frozen=True):
    """Run a program."""

    argv: tuple[str, ...]
    env: Mapping[str, str] = {}
    dir: str | None = None
    ok_codes: tuple[int, ...] = (0,)


class SpawnOnHost(Struct, frozen=True):
    """Run a program on another host. Its `dir` is a folder there."""

    connection: Connection
    spawn: Spawn


class Call(Struct, frozen=True):
    """Call `module:function` in a process of its own, with JSON values as arguments.

    What it prints is the step's output, a returned dict gives the outputs, and a StepError gives the cause.
    """

    function: str
    args: list[Any] | dict[str, Any] = {}
    env: Mapping[str, str] = {}
    imports: tuple[str, ...] = ()  # installed modules that may be imported once for all of a run's calls


class Finish(Struct, frozen=True):
    """Succeed at once."""

    outputs: Mapping[str, str] = {}
    branch: str | None = None


class Answer(Struct, frozen=True):
    """What a person has said to a wait's question."""

    approves: bool
    by: str
    reason: str  # masked
    for_steps: str | None = None  # the reason as later steps get it, if not as it was typed

    def in_words(self) -> str:
        said = f"{'approved' if self.approves else 'rejected'} by {self.by}"
        return f"{said}: {self.reason}" if self.reason else said


WaitKind = Literal["approval", "condition", "file", "event", "moment"]


class Wait(Struct, frozen=True):
    """Wait, using no process, for an event, a moment, a file or an answer. Times are in epoch seconds."""

    event: str | None = None
    moment: float | None = None
    file: str | None = None
    settle: float = 0.0
    max_age: float | None = None
    give_up: float | None = None
    # These moments end a length of time, which stays the same when the clock is set.
    moment_is_delay: bool = False
    give_up_is_timeout: bool = False
    question: str | None = None  # is sent to the step's `recipients`
    answer: Answer | None = None
    exists: bool = False  # a file counts though an earlier run has used it
    # With `every`, the type's `probe` is tried at that interval, and `moment` is the time of the next try.
    every: float | None = None
    try_timeout: float = 60.0
    last_try: str = ""  # why it did not pass; masked

    @property
    def kind(self) -> WaitKind:
        """What it waits for. One that names nothing is for a moment that never comes."""
        if self.question is not None:
            return "approval"
        if self.every is not None:
            return "condition"
        return "file" if self.file else "event" if self.event else "moment"


class RunChain(Struct, frozen=True):
    """Run a subchain, and end as it does."""

    chain: str
    params: Mapping[str, str] = {}


class Raise(Struct, frozen=True):
    """Raise an event, and succeed."""

    event: str
    params: Mapping[str, str] = {}


Action = Spawn | SpawnOnHost | Call | Finish | Wait | RunChain | Raise


class Workdays(Protocol):
    def is_workday(self, day: date) -> bool: ...
    def is_last_workday(self, day: date) -> bool: ...


class StepRecord(NamedTuple):
    """What activations have found out about a load or transfer."""

    id: str  # the chain/step that it was first called
    decision: Decision | None
    decided: float | None = None  # when


class Context(Protocol):
    """What a type may know of the attempt that is about to start."""

    @property
    def root(self) -> Path: ...
    @property
    def settings(self) -> Settings: ...
    @property
    def step(self) -> Step: ...
    @property
    def scope(self) -> Scope: ...
    @property
    def instance_id(self) -> str:
        """Unique across projects, and the same for every attempt of the instance, also after a repair."""

    @property
    def earlier_instances(self) -> list[str]:
        """The ids of the instances whose place this one has taken, after a `pc repair --from`."""

    @property
    def now(self) -> datetime:
        """In the chain's zone."""

    @property
    def is_backfill(self) -> bool:
        """Whether the run is for a range of dates or a past `--date`, or was caused by such a run."""

    @property
    def trial(self) -> TrialPlan | None:
        """None in a real run. A trial without `write` must change no database."""

    @property
    def holds(self) -> Holds:
        """For a transfer: the rows that gates and approvals keep from it."""

    @property
    def item(self) -> str | None:
        """The name of the item of `for_each` that this attempt is for."""

    @property
    def item_params(self) -> Iterable[str]:
        """In a subchain, the params that hold an item of a calling step. Sorted, and in lower case."""

    @property
    def defaults(self) -> Mapping[str, str | None]:
        """Of the chain's params, as typed."""

    @property
    def given(self) -> Iterable[str]:
        """The params that do not have their value by default."""

    @property
    def record(self) -> StepRecord: ...
    @property
    def clock_leap(self) -> float:
        """Seconds by which `now` has just leapt ahead, and may be wrong. Delete nothing for that much age."""

    @property
    def calendar(self) -> Workdays: ...
    def moment_of(self, time_of_day: str) -> float:
        """Its first occurrence from the run's slot on or, with no slot, today's."""

    def active_steps(self, type_name: str) -> Iterable[Step]:
        """The steps of that type in all active versions."""

    def active_records(self, type_name: str) -> Iterable[tuple[Step, StepRecord, Mapping[str, str | None]]]:
        """The same, each with its record and the defaults of its chain's params."""

    def recent_outputs(self, key: str, count: int) -> list[str]:
        """That output of this step in its latest successes with the same params, newest first."""

    def reserve_file(self, path: str) -> str | None:
        """Keeps a file, by its real path, for this step. If another step of the run has it, names that."""


UseKind = Literal[
    "runs_chain", "raises_event", "waits_for_event", "reads_table", "writes_table",
    "drops_indexes", "builds_indexes", "writes_file", "connects_to", "sends_to",
]  # fmt: skip


class Use(NamedTuple):
    """Something outside the step that it depends on or affects, for `check` and `where-used`."""

    how: UseKind
    name: str  # as typed, so it may hold placeholders
    connection: str = ""  # of a table, in lower case
    only_appends: bool = False  # it writes a table, and changes no row that another step wrote
    only_queries: bool = False  # of a connection, which may then be any source
    purpose: Purpose = "database"  # that the connection must serve
    key: str | None = None  # that names the connection, if it is neither `connection` nor `source`


def file_uses(file: str | None, key: str = "file") -> Iterator[Use]:
    """The connection that a file names, if any."""
    if name := connection_of(file or ""):
        yield Use("connects_to", name, purpose="files", key=key)


class Flaw(NamedTuple):
    """What `check` should say of a step's parameters."""

    code: str
    message: str
    key: str | None = None  # gives the line
    severity: Literal["error", "warning"] = "error"


class Site(NamedTuple):
    """Where a step stands, for checking it."""

    root: Path
    settings: Settings
    chain: Chain
    step: Step
    item_params: frozenset[str] = frozenset()  # those to which a calling step gives its item, in lower case


P = TypeVar("P", bound=Params)


class ProcessType(Generic[P]):
    name: ClassVar[str]
    category: ClassVar[str]
    summary: ClassVar[str]
    params: type[P]
    outcomes: ClassVar[tuple[str, ...]] = (SUCCESS, ERROR)
    # True if `act` returns Spawn or Call. Only such steps take `step_defaults`, a lock or a `parallel` place.
    runs_process: ClassVar[bool] = True
    # True if the runner is done with the step at once, so that a forecast needs no past of it.
    is_instant: ClassVar[bool] = False
    # True if the step only decides where the flow goes. A plan gives it its own shape.
    only_steers: ClassVar[bool] = False
    # False if the step changes nothing, so that running it twice in a run does no harm.
    has_effect: ClassVar[bool] = True
    # True if the step waits for a person's answer. Then nothing may skip it unasked.
    needs_answer: ClassVar[bool] = False
    # True if the step stores a request in the warehouse of its `connection` key, under its instance's id.
    loads: ClassVar[bool] = False
    # True if the step tests the tables that it reads, so that its failure may call for loading them again.
    is_gate: ClassVar[bool] = False
    # True if the step uses up, removes or sends what a real run needs, so a trial needs `--write` for it.
    needs_write: ClassVar[bool] = False
    # True if the step's `queue` key sends it to a worker, where the context has only `root` and `settings`.
    can_run_remotely: ClassVar[bool] = False
    # True if the arguments of its Call are the user's own, so that one with a secret's name is a secret.
    has_user_arguments: ClassVar[bool] = False
    # False if `uses` is read from a script, which may do those things only now and then.
    uses_are_certain: ClassVar[bool] = True
    # True if the step's `file` key is a path or CONNECTION://PATH, so that the check refuses a URL.
    names_file: ClassVar[bool] = False
    # Keys whose text is code, and so never has placeholders filled in. A list is not shell text.
    code_keys: ClassVar[Mapping[str, Literal["shell", "sql", "condition"]]] = {}
    # Keys whose placeholders the step's process fills in. Only these can hold `${delta.from}`.
    late_keys: ClassVar[tuple[str, ...]] = ()
    # Keys that name a file that is part of the version, and the key that receives its text.
    file_keys: ClassVar[Mapping[str, str]] = {}

    def act(self, params: P, context: Context) -> Action:
        """Decides what an attempt does. It must be quick; a StepError fails the attempt."""
        raise NotImplementedError

    def probe(self, params: P, context: Context) -> Spawn | Call:
        """One try of a `Wait` that has `every`."""
        raise NotImplementedError

    def flaws(self, params: P, site: Site) -> Iterable[Flaw]:
        return ()

    def uses(self, params: P) -> Iterable[Use]:
        return ()

    def branches(self, params: P) -> tuple[str, ...]:
        """The named outcomes, exactly one of which a success has."""
        return ()

    def default_branch(self, params: P) -> str | None:
        """The branch that a skipped step takes. A step with branches and no default cannot be skipped."""
        return None

    def subchain(self, step: Step) -> RunChain | None:
        """The chain that the step runs, with its params as typed."""
        return None

    def recipients(self, step: Step) -> Iterable[str]:
        """Whom the step sends to, as typed. A URL among them may hold a secret."""
        return ()

    def planned_delay(self, step: Step) -> float | None:
        """The seconds that the step takes, if its keys say so."""
        return None

    def planned_time(self, step: Step) -> str | None:
        """The time of day at which the step ends, if its keys say so."""
        return None

    def waits_for_file(self, step: Step) -> bool:
        return False

    def can_give_up(self, step: Step) -> bool:
        """Whether the step can end in error, without a `timeout`, when what it waits for never comes."""
        return False

    def is_code(self, key: str, value: object) -> bool:
        language = self.code_keys.get(key)
        return language is not None and (language != "shell" or isinstance(value, str))

    def filled(self, key: str, value: object, scope: Scope) -> object:
        return value if self.is_code(key, value) or key in self.late_keys else fill_all(value, scope)

    def read(self, step: Step, scope: Scope | None = None) -> P:
        """The step's parameters; with a scope, placeholders are filled in."""
        values = step.params
        if scope is not None:
            values = {key: self.filled(key, value, scope) for key, value in values.items()}
        return msgspec.convert(values, self.params)
