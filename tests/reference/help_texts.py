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


def _row(words, command):
    options = [each for each in command.params if each.param_type_name == "option"]
    arguments = [each.metavar or each.name.upper() for each in command.params if each not in options]
    shown = [each for each in options if not each.hidden and each.opts[0] not in ("--json", "--reason")]
    return (
        code(" ".join([words, *arguments])),
        " ".join(inspect.cleandoc(command.help).partition("\n\n")[0].split()),
        ", ".join(map(_option, shown)),
    )


def _option(option):
    value = f" {option.metavar}" if option.metavar else ""
    return code("/".join([*option.opts, *option.secondary_opts]) + value)


def commands_page():
    parts = []
    for view in VIEWS:
        parts += [f"## {view}", table(("pc", "does", "options"), (_row(*each) for each in commands(view)))]
    return page(
        "Commands",
        "`pc COMMAND --help` explains each option, with an example. Every command takes `--project DIR`.\n"
        "Those that report take [`--json`](json.md), and most that change a run, a table or the schedule\n"
        "take `--reason TEXT`. RUN is a run's number, or a chain's name for its latest run.\n"
        "`pc --install-completion` sets up your shell.",
        *parts,
    )
