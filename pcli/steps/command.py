"""`command` runs a program, and `python` calls a function in a process of its own."""

from __future__ import annotations

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from functools import cache
from typing import Annotated, Any

from pcli.core.process_type import (
    Action,
    Call,
    Context,
    Flaw,
    Params,
    ProcessType,
    Site,
    Spawn,
    SpawnOnHost,
    Use,
)
from pcli.core.values import Name, doc

# Words that the shell knows by itself, and `pc`, which is always on a step's PATH.
_NOT_PROGRAMS = frozenset(
    """. alias builtin case cd command declare echo eval exec exit export false for function if kill let
    local mapfile pc popd printf pushd pwd read readonly return select set shift shopt source test time trap
    true type typeset ulimit umask unset until wait while""".split()  # noqa: SIM905
)
_PLAIN_FIRST_WORD = re.compile(r"\s*([\w./+-]+)(?:[ \t]+(?![ \t(])|[;|&\n]|$)")
_HOST_SHELL = "sh -ec"  # the `shell` of pc.yaml is one of this machine
_RAISE = re.compile(r"""\bpc\b[^\n;|&]{0,200}?\sevent\s+raise\s+(?:-\S+\s+\S+\s+)*["']?([\w${}.-]+)""")


class CommandParams(Params, frozen=True):
    run: Annotated[
        str | tuple[str, ...],
        doc("The command: a text for the shell, or a list of words that runs with no shell."),
    ]
    env: Annotated[dict[str, str], doc("Environment variables for this step.")] = {}
    dir: Annotated[str | None, doc("The folder to run in. Default: the project's folder.")] = None
    shell: Annotated[
        str | None, doc("Replaces the `shell` of pc.yaml. The `run` text is added as its last argument.")
    ] = None
    ok_codes: Annotated[tuple[int, ...], doc("The exit codes that count as success.")] = (0,)
    queue: Annotated[Name | None, doc("Runs the step on a `pc worker` that serves this queue.")] = None
    host: Annotated[
        str | None,
        doc("An ssh:// connection to run on. There, `shell` defaults to `sh -ec`, and `dir` to the home."),
    ] = None


class Command(ProcessType[CommandParams]):
    name = "command"
    category = "General"
    summary = "Runs a program"
    params = CommandParams
    can_run_remotely = True
    uses_are_certain = False
    code_keys = {"run": "shell"}

    def act(self, params: CommandParams, context: Context) -> Spawn | SpawnOnHost:
        if params.host is None:
            return spawn_of(params, context.settings.shell)
        connection = context.settings.connection(params.host, context.scope, context.root, "host")
        return SpawnOnHost(connection, spawn_of(params, _HOST_SHELL))

    def flaws(self, params: CommandParams, site: Site) -> Iterator[Flaw]:
        if not "".join(params.run).strip():
            yield Flaw("bad-value", "`run` is empty.", "run")
            return
        try:
            program = _program(params)
        except ValueError as error:
            yield Flaw("bad-value", f"`shell` cannot be split into words: {error}.", "shell")
            return
        if params.host is not None:
            yield from _host_flaws(params, site)
        elif program and not params.queue and "${" not in program + (params.dir or ""):
            yield from _missing(program, params, site)

    def uses(self, params: CommandParams) -> Iterator[Use]:
        if params.host is not None:
            yield Use("connects_to", params.host, purpose="host", key="host")
        if params.queue or params.host:
            return  # a worker refuses the raise, and a host's `pc` has another project
        for event in _RAISE.findall(params.run if isinstance(params.run, str) else " ".join(params.run)):
            yield Use("raises_event", event)


def spawn_of(params: CommandParams, default_shell: str) -> Spawn:
    run = params.run
    argv = (*_words(params.shell or default_shell), run) if isinstance(run, str) else run
    return Spawn(argv, params.env, params.dir, params.ok_codes)


@cache
def _words(shell: str) -> tuple[str, ...]:
    return tuple(shlex.split(shell))


def _program(params: CommandParams) -> str | None:
    """The program that the step starts with, where that is plain to see."""
    if not isinstance(params.run, str):
        return params.run[0]
    if params.shell:
        return next(iter(_words(params.shell)), None)
    first = _PLAIN_FIRST_WORD.match(params.run)
    return first[1] if first and first[1] not in _NOT_PROGRAMS else None


def _missing(program: str, params: CommandParams, site: Site) -> Iterator[Flaw]:
    if "/" in program:
        path = site.root / (params.dir or "") / program
        problem = "" if os.access(path, os.X_OK) else "is not executable" if path.exists() else "is not there"
    elif program == "pc" or "PATH" in params.env or "PATH" in site.chain.env:
        return
    else:
        problem = "" if _is_on_path(program) else "is not on the PATH"
    if problem:
        yield Flaw("missing-program", f"the program {program} {problem}.", "run", "warning")


def _host_flaws(params: CommandParams, site: Site) -> Iterator[Flaw]:
    if params.queue:
        yield Flaw("bad-value", "a step runs on a `host` or on a worker of a `queue`, not both.", "host")
    for name in (*site.chain.env, *params.env):
        if not (name.isascii() and name.isidentifier()):
            yield Flaw("bad-value", f"`sh` cannot set the variable {name} on a `host`. Rename it.", "env")
    if not _is_on_path("ssh"):
        yield Flaw(
            "missing-program", "`host` needs the program ssh, which is not on the PATH.", "host", "warning"
        )


@cache
def _is_on_path(program: str) -> bool:
    return shutil.which(program) is not None


class PythonParams(Params, frozen=True):
    call: Annotated[
        str, doc("The function, as `module:function`. The project's folder is on the import path.")
    ]
    args: Annotated[
        list[Any] | dict[str, Any],
        doc(
            "The arguments: a list for positional ones, or a mapping for named ones. Unquoted `5`, `1.5`, "
            "`true` and `null` are those values; all else, like `0010`, is text."
        ),
    ] = {}
    env: Annotated[dict[str, str], doc("Environment variables for this step.")] = {}
    queue: Annotated[Name | None, doc("Runs the step on a `pc worker` that serves this queue.")] = None


class Python(ProcessType[PythonParams]):
    name = "python"
    category = "General"
    summary = "Calls a Python function; a returned dict is its outputs"
    params = PythonParams
    can_run_remotely = True
    has_user_arguments = True

    def act(self, params: PythonParams, context: Context) -> Action:
        return Call(params.call, params.args, params.env)

    def flaws(self, params: PythonParams, site: Site) -> Iterator[Flaw]:
        return call_flaws(params.call)


def call_flaws(call: str) -> Iterator[Flaw]:
    if "${" not in call and not re.fullmatch(r"[\w.]+:[\w.]+", call):
        yield Flaw("bad-value", f"`call` is {call!r}, but must be module:function.", "call")
