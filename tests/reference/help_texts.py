"""The page of commands, from their own table."""

import typer

from pcli.cli.app import VIEWS, app
from tests.reference.markdown import codes, page, table


def commands(view):
    """Pairs of a command's words and the command, with those of a group in its place."""
    group = typer.main.get_command(app)
    for name in VIEWS[view]:
        command = group.get_command(None, name)
        inner = getattr(command, "commands", None)
        yield from [(f"{name} {word}", each) for word, each in inner.items()] if inner else [(name, command)]


def _usage(words, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    return " ".join([words, *(each.metavar or each.name.upper() for each in arguments)])


def commands_page():
    return page(
        "Commands",
        "`pc COMMAND --help` explains a command and each of its options, with an example. Every command\n"
        "takes `--project DIR`. Those that report take [`--json`](json.md), and most that change a run, a\n"
        "table or the schedule take `--reason TEXT`. All have the same\n"
        "[exit codes](../your-code.md#calling-pc-from-a-script).",
        "RUN is a run's number, or a chain's name for its latest run. `pc --install-completion` sets up\n"
        "tab completion in your shell.",
        table(
            ("subject", "commands"),
            [(view, codes(_usage(*each) for each in commands(view))) for view in VIEWS],
        ),
    )
