"""What a step does in a test. It only pretends, unless its type is listed here or the test calls it real."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, cast

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from pcli.core.chain import Record, Step
from pcli.core.placeholders import Placeholder, Scope, fill
from pcli.core.process_type import Action, Answer, Call, Context, Finish, ProcessType, Spawn, Wait
from pcli.core.run import item_label
from pcli.core.values import Name
from pcli.errors import StepError
from pcli.steps.registry import type_of
from pcli.system import scratch
from pcli.system.files import matching_files
from pcli.warehouse.specs import Kind, Load
from pcli.warehouse.sqltext import parameter_names

# These reach nothing but the state, the connections and their `file`, all of which the test has replaced.
RUNS_IN_TESTS = frozenset(
    """and or xor decision chain event sql infopackage dtp quality export drop_index create_index
    delete_requests""".split()  # noqa: SIM905
)
GIVEN_TABLE = "given_rows"
_ELSEWHERE = ("queue", "host")  # the keys that send a step to another machine
_NO_API = "https://test.invalid"
_PRETEND = 'echo "$1"; printf %s "$2" > "$PC_OUTPUT"; exit "$3"'
_VALUES_HINT = "A test gives variables under `env`, outputs under `mock`, and the run's file as `file`."


class Mock(Record, frozen=True):
    status: Literal["success", "failed"] | None = None
    exit_code: int | None = None
    outputs: dict[Name, str] = {}
    branch: Name | None = None


class GivenRows(Struct):
    """What a load reads in the place of its source."""

    file: str  # for a query, SQLite with the GIVEN_TABLE; for an API or a function, JSON
    kinds: dict[str, Kind] = {}


class Roles(Struct):
    """Of one run of a test. Steps and items go by their `role_name`."""

    real: set[str] = set()
    mocks: dict[str, Mock] = {}
    sources: dict[str, GivenRows] = {}

    def mock_of(self, chain: str, step: Step, item: str | None) -> Mock | None:
        """None if the step does its work."""
        names = [role_name(chain, step.name, item), role_name(chain, step.name)]
        mock = next((self.mocks[name] for name in names if name in self.mocks), None)
        return mock or (None if names[1] in self.real or step.type in RUNS_IN_TESTS else Mock())


def role_name(chain: str, step: str, item: str | None = None) -> str:
    return item_label(f"{chain}.{step}".lower(), item)


def is_fetched(step: Step) -> bool:
    """Whether it loads from an API or a Python function."""
    return step.type == "infopackage" and bool(step.params.get("path") or step.params.get("call"))


def loaded_file(step: Step) -> str | None:
    return step.params.get("file") if step.type == "infopackage" else None


def takes_given_rows(step: Step) -> bool:
    return step.type == "infopackage" and not loaded_file(step)


def is_caught(step: Step) -> bool:
    """Whether its stand-in has what it would have sent in its outputs `subject` and `text`."""
    return step.type == "message"


def never_real(step: Step) -> str:
    """Why a test cannot call it real, or nothing."""
    if step.type in ("message", "interrupt", "approval"):
        return "a test sends nothing, and waits for nothing. Mock it."
    if step.type == "infopackage" and step.params.get("path"):
        return "a test reaches no API. Give its rows under `sources`."
    return ""


def keys_for_this_machine(step: Step) -> dict[str, Any]:
    is_sent = step.type in ("command", "python") or type_of(step).can_run_remotely
    return {key: value for key, value in step.params.items() if not (is_sent and key in _ELSEWHERE)}


def act(kind: ProcessType[Any], context: Context, state_folder: Path) -> Action:
    """In the place of the type's own."""
    roles = msgspec.json.decode(scratch.roles_file(state_folder).read_bytes(), type=Roles)
    step, chain = context.step, context.scope.run["chain"]
    if mock := roles.mock_of(chain, step, context.item):
        return _pretended(kind, context, mock)
    names = [role_name(chain, step.name, context.item), role_name(chain, step.name)]
    is_real = names[1] in roles.real
    rows = next((roles.sources[name] for name in names if name in roles.sources), None)
    if is_fetched(step) and not (rows or is_real):
        raise StepError("the test gives it no rows.", hint="Give them under `sources`, or mock the step.")
    try:
        params = kind.read(step, context.scope)
    except StepError as error:
        raise StepError(error.message, hint=error.hint or _VALUES_HINT) from None
    return _confined(kind, params, context, rows)


def _confined(kind: ProcessType[Any], params: Any, context: Context, rows: GivenRows | None) -> Action:
    """Paths are mapped only now, since a placeholder may have given any part of them."""
    if kind.names_file and params.file:
        params = replace(params, file=scratch.inside(context.root, params.file))
    if isinstance(params, Load):
        params = replace(params, settle=0.0)
    if rows:
        return _load_given(kind, params, context, rows)
    if kind.is_gate:  # `fresh` then counts from the run date, so no test fails as its rows age
        context = cast(Context, _Altered(context, is_backfill=True))
    action = kind.act(params, context)
    if isinstance(action, Spawn) and action.dir:
        folder = scratch.inside(context.root, action.dir)
        (context.root / folder).mkdir(parents=True, exist_ok=True)
        return replace(action, dir=folder)
    return Finish() if isinstance(action, Wait) else action


def _load_given(kind: ProcessType[Any], load: Load, context: Context, rows: GivenRows) -> Action:
    """The source keeps its name, by which feeds are told apart, but leads elsewhere for this step."""
    url = _NO_API if load.is_fetched else f"sqlite:///{rows.file}"
    if not load.is_fetched:
        # A query that names :run_date gives one delivery a day, so its stand-in names the same parameters.
        named = "".join(f" OR :{name} IS NULL" for name in sorted(parameter_names(load.query or "")))
        query = f"SELECT * FROM {GIVEN_TABLE} WHERE 1 = 1{named}"
        load = replace(load, query=query, fields=load.fields or rows.kinds)
    if load.source_name == load.connection.lower():
        load = replace(load, source=GIVEN_TABLE)
    settings = replace(context.settings, connections=context.settings.connections | {load.source_name: url})
    call = kind.act(load, cast(Context, _Altered(context, settings=settings)))
    assert isinstance(call, Call)
    return replace(call, env={**call.env, scratch.ROWS_VARIABLE: rows.file})


class _Altered:
    """A context with some other values."""

    def __init__(self, context: Context, **values: object) -> None:
        vars(self).update(values, _context=context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)


class _Lenient(Scope):
    """A step that only pretends has no outputs, so a placeholder with no value stays as it is."""

    def value(self, placeholder: Placeholder) -> str:
        found = super().value(placeholder)
        return str(placeholder) if found is None else found


def _pretended(kind: ProcessType[Any], context: Context, mock: Mock) -> Action:
    step = context.step
    typed = kind.read(step)
    if kind.runs_process and not kind.branches(typed):
        return _process(mock, step, _usual_outputs(kind, context) | mock.outputs)
    fails = mock.status == "failed" or bool(mock.status is None and mock.exit_code)
    if step.type == "approval":  # it asks as ever, and has its answer already
        wait = kind.act(kind.read(step, _Lenient(*context.scope)), context)
        assert isinstance(wait, Wait)
        said = {"by": "test", "reason": ""} | mock.outputs
        return replace(wait, answer=Answer(not fails, said["by"], said["reason"]))
    if fails:
        raise StepError("the test lets it fail.")
    if not kind.branches(typed):
        return Finish(_usual_outputs(kind, context) | mock.outputs)
    if (branch := mock.branch or kind.default_branch(typed)) is None:
        raise StepError("the test must say which branch it takes.", hint="Give its mock a `branch`.")
    return Finish({"branch": branch} | mock.outputs, branch)


def _process(mock: Mock, step: Step, outputs: dict[str, str]) -> Spawn:
    """A real process, so that exit codes, `ok_codes` and retries work as ever."""
    code = int(mock.status == "failed") if mock.exit_code is None else mock.exit_code
    ok_codes = tuple(step.params.get("ok_codes", (0,)))
    if mock.status or mock.exit_code is None:
        ok_codes = () if mock.status == "failed" else (code,)
    end = os.urandom(8).hex()
    written = "".join(f"{key}<<{end}\n{value}\n{end}\n" for key, value in outputs.items())
    return Spawn(
        ("/bin/sh", "-c", _PRETEND, "mock", "Mocked by the test.", written, str(code)), ok_codes=ok_codes
    )


def _usual_outputs(kind: ProcessType[Any], context: Context) -> dict[str, str]:
    step, scope = context.step, _Lenient(*context.scope)
    if is_caught(step):
        call = kind.act(kind.read(step, scope), context)
        assert isinstance(call, Call) and isinstance(call.args, dict)
        return {
            "recipients": str(len(call.args["to"])),
            "subject": call.args["subject"],
            "text": call.args["text"],
        }
    if step.type == "interrupt" and (pattern := step.params.get("file")):
        with suppress(IndexError):
            return {
                "file": matching_files(context.root, scratch.inside(context.root, fill(pattern, scope)))[
                    -1
                ].path
            }
    return {}
