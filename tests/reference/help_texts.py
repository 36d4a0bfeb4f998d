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


def _entry(words, command):
    options = [each for each in command.params if each.param_type_name == "option"]
    arguments = [each.metavar or each.name.upper() for each in command.params if each not in options]
    rows = [
        (code(", ".join(each.opts) + (f" {each.metavar}" if each.metavar else "")), each.help)
        for each in options
        if not each.hidden
    ]
    yield f"### `{' '.join(['pc', words, *arguments])}`"
    yield inspect.cleandoc(command.help)
    if rows:
        yield table(("option", "meaning"), rows)


def commands_page():
    parts = []
    for view in VIEWS:
        parts += [f"## {view}", *(part for each in commands(view) for part in _entry(*each))]
    return page(
        "Commands",
        "`pc COMMAND --help` prints the same text. Every command takes `--project DIR`.",
        *parts,
    )
