"""The page of commands, from their own help."""

import inspect

import typer

from pcli.cli.app import VIEWS, app
from tests.reference.markdown import code, page, table


def commands(view):
    """Pairs of a command's words and the command, with those of a group in its place."""
    group = typer.main.get_command(app)
    for name in VIEWS[view]:
        command = group.get_command(None, name)
        inner = getattr(command, "commands", None)
        yield from [(f"{name} {word}", each) for word, each in inner.items()] if inner else [(name, command)]


COMMON = ("--json", "--reason")


def _row(words, command):
    options = [each for each in command.params if each.param_type_name == "option"]
    arguments = [each.metavar or each.name.upper() for each in command.params if each not in options]
    shown = [each for each in options if not each.hidden]
    shown.sort(key=lambda each: each.opts[0] in COMMON)
    return (
        code(" ".join([words, *arguments])),
        " ".join(inspect.cleandoc(command.help).partition("\n\n")[0].split()),
        ", ".join(map(_option, shown)),
    )


def _option(option):
    value = f" {option.metavar}" if option.metavar and option.opts[0] not in COMMON else ""
    return code("/".join([*option.opts, *option.secondary_opts]) + value)


def commands_page():
    parts = []
    for view in VIEWS:
        parts += [f"## {view}", table(("pc", "does", "options"), (_row(*each) for each in commands(view)))]
    return page(
        "Commands",
        "`pc COMMAND --help` explains each option, with an example. Every command takes `--project DIR`.\n"
        "`--json` prints [JSON](json.md), and `--reason TEXT` records why you did something. RUN is a run's\n"
        "number, or a chain's name for its latest run. `pc --install-completion` sets up your shell.",
        *parts,
    )
