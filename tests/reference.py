"""Writes docs/commands.md from the commands' own help: `make reference`."""

import inspect
from pathlib import Path

import typer

from pcli.cli.app import VIEWS, app

PAGE = Path(__file__).parent.parent / "docs" / "commands.md"
HEAD = """# Commands

Made from `pc COMMAND --help` by `make reference`. Every command takes `--project DIR`.
[Scripts](scripts.md) has the exit codes and the JSON.
"""


def commands(view):
    """Pairs of a command's words and the command, with those of a group in its place."""
    group = typer.main.get_command(app)
    for name in VIEWS[view]:
        command = group.get_command(None, name)
        inner = getattr(command, "commands", None)
        yield from [(f"{name} {word}", each) for word, each in inner.items()] if inner else [(name, command)]


def entry(words, command):
    options = [each for each in command.params if each.param_type_name == "option"]
    arguments = [each.metavar or each.name.upper() for each in command.params if each not in options]
    options = [each for each in options if not each.hidden]
    lines = [f"### `{' '.join(['pc', words, *arguments])}`", "", inspect.cleandoc(command.help), ""]
    if options:
        lines += ["| option | |", "|---|---|"]
        for option in options:
            typed = ", ".join(option.opts) + (f" {option.metavar}" if option.metavar else "")
            lines.append(f"| `{typed}` | {option.help} |")
        lines.append("")
    return "\n".join(lines)


def page():
    parts = [HEAD]
    for view in VIEWS:
        parts += [f"## {view}\n", *(entry(*each) for each in commands(view))]
    return "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(page())
