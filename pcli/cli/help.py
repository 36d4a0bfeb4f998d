"""The help screens. They show what is typed, and none of Python's type names."""

from __future__ import annotations

import inspect
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping
from textwrap import fill
from typing import Any

from typer.core import TyperCommand, TyperGroup

DAILY = {
    "status": "Show what needs attention",
    "monitor": "Show every chain's last runs, or follow a live run",
    "why": "Say why a chain has not started, waits or has failed",
    "log": "List runs, or show a run's steps or a step's output",
    "repair": "Go on with a failed run from where it failed",
    "run": "Run a chain now, and watch it",
    "cancel": "Stop a run",
    "list": "List the chains",
    "plan": "Draw a chain's steps and links",
    "check": "Find the problems in the chain files",
    "activate": "Make the modified chains active",
    "schedule": "Let active chains start by themselves",
}
_WIDEST = 100  # columns
_LONGEST_TERM = 26  # columns; a longer one has its text on the next line


def _folded(text: str, first: str = "", rest: str = "") -> str:
    width = max(min(shutil.get_terminal_size().columns, _WIDEST), len(rest) + 20)
    # An example is not folded, so that it can be copied.
    whole = re.sub(r"`[^`]*`", lambda match: match[0].replace(" ", "\0"), " ".join(text.split()))
    folded = fill(
        whole,
        width,
        initial_indent=first,
        subsequent_indent=rest,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return folded.replace("\0", " ") or first.rstrip()


def _section(title: str, rows: Iterable[tuple[str, str]]) -> Iterator[str]:
    if not (rows := list(rows)):
        return
    width = min(max(len(term) for term, _ in rows), _LONGEST_TERM)
    yield from ("", f"{title}:")
    for term, text in rows:
        if len(term) > width:
            yield f"  {term}"
        yield _folded(text, f"  {term if len(term) <= width else '':{width}}  ", " " * (width + 4))


def _value(param: Any) -> str:
    """What stands for an argument, or for an option's value."""
    if param.param_type_name == "option" and param.is_flag:
        return ""
    return str(param.metavar or param.name.upper())


def _option(option: Any) -> tuple[str, str]:
    names = ", ".join([*sorted(option.opts, key=len), *option.secondary_opts])
    text = option.help or ""
    if option.default and not option.is_flag and "default" not in text.lower():
        text += f" Default: {option.default}."
    return f"{names} {_value(option)}".rstrip(), text


def _params(command: Any, kind: str) -> list[Any]:
    return [each for each in command.params if each.param_type_name == kind and not each.hidden]


def screen(command: Any, ctx: Any, commands: Iterable[str] = ()) -> str:
    """`commands` are the lines that list a group's commands."""
    usage = " ".join(["Usage:", ctx.command_path, *command.collect_usage_pieces(ctx)])
    paragraphs = inspect.cleandoc(command.help or "").split("\n\n")
    arguments = [
        (_value(each).strip("[].").replace("]", ""), each.help) for each in _params(command, "argument")
    ]
    lines = [
        "\n\n".join([usage, *map(_folded, paragraphs)]),
        *commands,
        *_section("Arguments", (row for row in arguments if row[1])),
        *_section("Options", map(_option, _params(command, "option"))),
    ]
    return "\n".join(lines)


def overview(views: Mapping[str, Iterable[str]]) -> Iterator[str]:
    """The daily commands, and the rest by name."""
    yield from _section("Every day", DAILY.items())
    rest = ((view, ", ".join(name for name in names if name not in DAILY)) for view, names in views.items())
    yield from _section("More, by view (`pc COMMAND --help` explains each)", rest)


class PlainHelpCommand(TyperCommand):
    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[OPTIONS]", *map(_value, _params(self, "argument"))]

    def format_help(self, ctx: Any, formatter: Any) -> None:
        formatter.write(screen(self, ctx))


class PlainHelpGroup(TyperGroup):
    def command_lines(self) -> Iterator[str]:
        helps = ((name, inspect.cleandoc(each.help or "")) for name, each in self.commands.items())
        return _section("Commands", ((name, text.partition("\n")[0]) for name, text in helps))

    def format_help(self, ctx: Any, formatter: Any) -> None:
        print(screen(self, ctx, self.command_lines()))
