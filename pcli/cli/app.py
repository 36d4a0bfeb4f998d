"""The `pc` command: the table of commands, and the one place where errors are printed."""

from __future__ import annotations

import io
import os
import sys
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Annotated, Any

import typer

from pcli import __version__
from pcli.cli import options
from pcli.cli.help import PlainHelpCommand, PlainHelpGroup, overview
from pcli.errors import OtherAccountError, PcError, did_you_mean

# Each is `module:attribute` in this package: a function, or a Typer that holds subcommands. Only the one
# that is called gets imported. A docstring is the help: a short first line, then an `Example:`.
VIEWS = {
    "Planning": {
        "init": "editing:init",
        "list": "chains:list_chains",
        "plan": "chains:plan",
        "create": "editing:create",
        "copy": "editing:copy",
        "add": "editing:add",
        "connect": "editing:connect",
        "remove": "editing:remove",
        "disconnect": "editing:disconnect",
        "variants": "lookup:variants",
        "types": "lookup:types",
        "fields": "lookup:fields",
        "search": "lookup:search",
        "where-used": "lookup:where_used",
        "schema": "lookup:schema",
        "export": "editing:export",
        "import": "editing:import_",
    },
    "Check": {
        "check": "versions:check",
        "connections": "connections:connections",
        "simulate": "chains:simulate",
        "test": "testing:test",
        "diff": "versions:diff",
        "activate": "versions:activate",
        "versions": "versions:versions",
        "rollback": "versions:rollback",
        "deactivate": "versions:deactivate",
    },
    "Schedule": {
        "schedule": "schedule:schedule",
        "unschedule": "schedule:unschedule",
        "pause": "schedule:pause",
        "resume": "schedule:resume",
        "jobs": "schedule:jobs",
        "next": "schedule:next_starts",
        "event": "schedule:app",
        "daemon": "services:app",
        "worker": "services:worker",
        "serve": "serving:serve",
        "token": "serving:token_app",
    },
    "Run": {
        "run": "run:run",
        "start": "run:start",
        "wait": "run:wait",
        "status": "status:status",
        "why": "log:why",
        "repair": "run:repair",
        "skip": "run:skip",
        "approve": "run:approve",
        "reject": "run:reject",
        "cancel": "run:cancel",
        "table": "loads:app",
    },
    "Log": {
        "log": "log:log",
        "monitor": "status:monitor",
        "requests": "loads:requests",
        "forecast": "reports:forecast",
        "report": "reports:report",
        "metrics": "serving:metrics",
        "watchdog": "alerts:watchdog",
        "ack": "alerts:ack",
        "notify": "alerts:notify",
        "prune": "housekeeping:prune",
        "backup": "housekeeping:backup",
        "restore": "housekeeping:restore",
    },
}
_COMMANDS = {name: target for commands in VIEWS.values() for name, target in commands.items()}
# What other schedulers call it.
_OTHER_WORDS = {
    "backfill": "To run a range of dates: pc run CHAIN --date FIRST..LAST",
    "retry": "To go on with a failed run: pc repair RUN",
    "rerun": "To go on with a failed run: pc repair RUN. To begin anew: pc run CHAIN",
    "trigger": "To start a chain: pc start CHAIN",
    "kill": "To stop a run: pc cancel RUN",
    "stop": "To stop a run: pc cancel RUN",
    "validate": "To check the chain files: pc check",
    "graph": "To draw a chain: pc plan CHAIN",
    "new": "To make a chain: pc create NAME --start 02:00 --run COMMAND",
    **dict.fromkeys(("apply", "deploy", "enable"), "To put the chain files to work: pc activate --schedule"),
    **dict.fromkeys(("logs", "output"), "For the output of a chain's last run: pc log CHAIN --raw"),
    **dict.fromkeys(("edit", "change", "update"), "To change a chain, edit its file. Then: pc activate"),
    "disable": "To keep a chain from starting: pc unschedule CHAIN",
    **dict.fromkeys(("delete", "rm"), "To remove a chain: pc deactivate CHAIN, and delete its file."),
}
_SEVERAL_VALUES = {"watchdog": ("--chain", "--to")}


class LazyCommands(PlainHelpGroup):
    def command_lines(self) -> Iterator[str]:
        return overview(VIEWS)

    def list_commands(self, ctx: Any) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        if cmd_name not in _COMMANDS:
            return None
        module, _, attribute = _COMMANDS[cmd_name].partition(":")
        found = getattr(import_module(f"{__package__}.{module}"), attribute)
        holder = typer.Typer(rich_markup_mode="markdown")
        if isinstance(found, typer.Typer):
            for command in found.registered_commands:
                command.cls = PlainHelpCommand
            holder.add_typer(found, name=cmd_name, cls=PlainHelpGroup)
        else:
            holder.command(cmd_name, cls=PlainHelpCommand)(found)
        return typer.main.get_group(holder).commands[cmd_name]

    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in _COMMANDS and not ctx.resilient_parsing:
            hint = _OTHER_WORDS.get(args[0]) or did_you_mean(args[0], _COMMANDS)
            raise PcError(f"there is no command {args[0]}.", hint=hint or "`pc --help` lists them.")
        return super().resolve_command(ctx, _one_value_each(args, _SEVERAL_VALUES.get(args[0], ())))


def _one_value_each(args: list[str], listing: tuple[str, ...]) -> list[str]:
    """Turns `--to A B` into `--to A --to B`, for the options in `listing`."""
    spread: list[str] = []
    for arg in args:
        if len(spread) > 1 and spread[-2] in listing and not arg.startswith("-"):
            spread.append(spread[-2])
        spread.append(arg)
    return spread


app = typer.Typer(
    cls=LazyCommands,
    no_args_is_help=True,
    rich_markup_mode="markdown",
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"pc {__version__}")
        raise typer.Exit


@app.callback()
def pc(
    project: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The project. Default: PC_PROJECT, else the nearest one upwards."),
    ] = None,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Process chains for nightly data loads.

    Example: `pc check && pc activate && pc schedule`, and in the morning `pc status`
    """
    options.project_option = project


def _project_first(args: list[str]) -> list[str]:
    """Lets --project stand after the command, where people tend to put it."""
    for index, arg in enumerate(args[: args.index("--")] if "--" in args else args):
        if arg == "--project" or arg.startswith("--project="):
            end = index + (2 if arg == "--project" else 1)
            return args[index:end] + args[:index] + args[end:]
    return args


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a locale that lacks a symbol must not fail a command
    try:
        app(_project_first(sys.argv[1:]), prog_name="pc")
    except Exception as error:
        if os.environ.get("PC_TRACEBACK"):
            raise
        import shlex

        from pcli.api.requester import as_expected
        from pcli.cli.screens.console import say

        expected = as_expected(error)
        if isinstance(expected, OtherAccountError):
            expected.hint = f"Use: {shlex.join(['sudo', '-u', expected.owner, 'pc', *sys.argv[1:]])}"
        say(f"{expected}" if expected.place else f"pc: {expected}", "red")
        sys.exit(expected.exit_code)
