"""What a visitor of `pc serve` reads: the command line's records, less what the token may not see.

A token may be limited to some chains. A row about another chain is then left out. A sentence that names
another chain, or one of its runs, is withheld whole, in an error too. That goes by the text, as masking does,
since a stored cause or warning quotes that of its subchain.
"""

import re
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, Concatenate, NamedTuple, ParamSpec, TypeVar, cast

from msgspec import Struct, structs

from pcli.alerts.findings.run_findings import Finding
from pcli.api import chains, logs, status
from pcli.api.access import opened
from pcli.api.requester import as_expected
from pcli.api.tokens import Visitor
from pcli.core.chain import Chain
from pcli.core.remedy import Remedy
from pcli.core.run import Note, Run
from pcli.core.token import Token
from pcli.errors import NotAllowedError, NotFoundError, PcError, UnavailableError
from pcli.reports.run import OpenApproval, RunReport, RunSummary, report_of
from pcli.reports.status import Overview
from pcli.store import runs, standing, versions
from pcli.store.state import State

T = TypeVar("T")
WITHHELD = "this concerns a chain outside your token's limit"
_SENTENCE = re.compile(r"\s|\.")  # anything else is a name, a status or a key
_NAME = re.compile(r"(?<![\w/-])(?<!step )[A-Za-z][\w-]*")
_RUN = re.compile(r"\b(?:[Rr]un #?|pc (?!requests)[a-z]+ )([0-9]{1,18})\b")
# The fields that hold a chain's own data, and no words of pc.
_OWN_DATA = frozenset(
    {"name", "step", "item", "file", "params", "shown_params", "outputs", "shown_outputs", "lines", "output"}
    | {"user", "component", "project", "zone", "patterns", "statuses", "looks", "mark", "buttons", "times"}
)
_OTHER_RUNS = ("parent", "child", "other_run")  # the fields that may hold the number of another chain's run


class TokenLimit:
    def __init__(self, token: Token, state: State | None) -> None:
        """With no state, which is when it cannot be read, there are no runs or chains to tell of."""
        self._token = token
        known = versions.known_names(state) if state and token.chains else []
        self._others = {name for name in known if not token.covers(name)}

        @cache
        def is_others_run(number: int) -> bool:
            run = runs.find(state, number) if state else None
            return run is not None and not token.covers(run.chain)

        self._is_others_run = is_others_run

    def record(self, record: T) -> T:
        return cast(T, self._within(record)) if self._token.chains else record

    def error(self, error: PcError) -> PcError:
        if self._token.chains:
            error.hint = "" if self.tells_of_others(error.hint) else error.hint
            error.message = f"{WITHHELD}." if self.tells_of_others(error.message) else error.message
        return error

    def tells_of_others(self, text: str) -> bool:
        return not self._others.isdisjoint(_NAME.findall(text)) or any(
            self._is_others_run(int(number)) for number in _RUN.findall(text)
        )

    def _within(self, value: Any) -> Any:
        if isinstance(value, str):
            return WITHHELD if _SENTENCE.search(value) and self.tells_of_others(value) else value
        if isinstance(value, Chain):
            return value  # of its own chain
        if isinstance(value, Note):
            is_hidden = self.tells_of_others(value.text)  # as when a subchain's repair has reopened the run
            return structs.replace(value, text=WITHHELD, reason=None) if is_hidden else value
        if isinstance(value, Finding) and not all(map(self._token.covers, value.other_chains)):
            value = value._replace(message=value.short_message, remedies=())
        if isinstance(value, OpenApproval) and any(
            self._is_others_run(each[0]) for each in value.run.for_items or ()
        ):
            value = value._replace(item=None)
        if isinstance(value, Struct):
            return structs.replace(value, **self._fields(structs.asdict(value)))
        if hasattr(value, "_asdict"):
            return value._replace(**self._fields(value._asdict()))
        if isinstance(value, list | tuple):
            return type(value)(self._within(each) for each in value if not self._is_others(each))
        if isinstance(value, dict):
            return {key: self._within(each) for key, each in value.items() if not self._is_others(each)}
        return value

    def _fields(self, fields: dict[str, Any]) -> dict[str, Any]:
        """The cause that a step's own process gave stays, whatever words are in it."""
        kept = _OWN_DATA if fields.get("exit_code") is None else _OWN_DATA | {"reason"}
        return {
            name: None if name in _OTHER_RUNS and self._is_hidden_number(value) else self._within(value)
            for name, value in fields.items()
            if name not in kept or hasattr(value, "_asdict")
        }

    def _is_hidden_number(self, value: object) -> bool:
        return isinstance(value, int) and self._is_others_run(value)

    def _is_others(self, row: object) -> bool:
        if isinstance(row, Remedy):
            return self.tells_of_others(row.line())
        if isinstance(row, str):
            return row in self._others
        chain = _chain_of(row)
        return bool(chain) and not self._token.covers(chain)


def _chain_of(row: object) -> str:
    """Empty for a row about the whole project, or about no chain."""
    if isinstance(chain := getattr(row, "chain", None), str):
        return chain
    inner = getattr(row, "finding", None) or getattr(row, "run", None)
    return _chain_of(inner) if inner else ""


P = ParamSpec("P")
LARGEST_PAGE = 500


class RunPage(NamedTuple):
    runs: list[RunSummary]
    next_before: int | None  # the `before` that gives the next page, if there is one
    now: float
    zone: str

    def as_json(self) -> list[dict[str, Any]]:
        return [each.as_json() for each in self.runs]


def limited(read: Callable[Concatenate[Visitor, P], T]) -> Callable[Concatenate[Visitor, P], T]:
    """Each record that a visitor gets passes through here."""

    def read_within_limit(visitor: Visitor, /, *args: P.args, **options: P.kwargs) -> T:
        record = read(visitor, *args, **options)
        if not visitor.token.chains:
            return record
        with opened_for(visitor) as state:
            return TokenLimit(visitor.token, state).record(record)

    return read_within_limit


def overview(visitor: Visitor, rows: int | None = None, *, with_chains: bool = False) -> Overview:
    """A limited token gets all its rows, since the first few of the project may be of other chains."""
    if not visitor.token.chains:
        return status.overview(visitor.requester, rows, with_chains=with_chains)
    whole = status.overview(visitor.requester, with_chains=with_chains, token=visitor.token)
    with opened_for(visitor) if whole.health.can_read else nullcontext() as state:
        return TokenLimit(visitor.token, state).record(whole._replace(stuck=[]))


@limited
def list_chains(visitor: Visitor) -> chains.ChainList:
    found = chains.list_chains(visitor.requester)
    return found._replace(unreadable=[]) if visitor.token.chains else found


@limited
def list_runs(
    visitor: Visitor,
    patterns: Sequence[str] = (),
    statuses: Sequence[str] = (),
    before: int | None = None,
    limit: int = 50,
    date: str | None = None,
) -> RunPage:
    """The newest runs whose number is below `before`. Runs that start meanwhile do not shift the pages."""
    from pcli.chains.selection import is_chosen

    wanted = logs.parse_statuses(statuses)
    with opened_for(visitor) as state:
        names = None
        if patterns or visitor.token.chains:
            known = versions.known_names(state)
            names = [name for name in known if is_chosen(name, patterns) and visitor.token.covers(name)]
        # A run whose runner has died is stored as running.
        stored = runs.page(
            state, names, wanted | {"running"} if "crashed" in wanted else wanted, before, limit + 1, date
        )
        found = [run for run in standing.of_each(state, stored[:limit]) if not wanted or run.status in wanted]
        next_before = stored[limit - 1].id if stored[limit:] else None
        return RunPage(logs.summaries(state, found), next_before, state.clock(), state.zone_name())


@limited
def run_report(visitor: Visitor, run: str) -> RunReport:
    with opened_for(visitor) as state:
        return report_of(state, run_within(state, visitor.token, run))


def require_chain(token: Token, chain: str) -> None:
    if not token.covers(chain):
        raise NotAllowedError(f"the token {token.name} is limited to {', '.join(token.chains)}.")


def run_within(state: State, token: Token, reference: str) -> Run:
    """The run of that number, or that chain's latest, if the token covers its chain."""
    if not reference.isdecimal():
        require_chain(token, reference)
    with missing_as_not_found(token):
        run = runs.resolve(state, reference)
    require_chain(token, run.chain)
    return run


@contextmanager
def opened_for(visitor: Visitor) -> Iterator[State]:
    """For the api's own modules. Trouble with the state is not the fault of the request."""
    state = None
    try:
        with opened(visitor.requester) as state:
            try:
                yield state
            except PcError as error:
                raise TokenLimit(visitor.token, state).error(error) from None
    except (PcError, sqlite3.Error) as error:
        if state and isinstance(error, PcError):
            raise
        raise UnavailableError(str(as_expected(error))) from error


@contextmanager
def missing_as_not_found(token: Token) -> Iterator[None]:
    """Around a look-up. A limited token gets no hint, which might name another's chain."""
    try:
        yield
    except PcError as error:
        raise NotFoundError(error.message, hint="" if token.chains else error.hint) from None
