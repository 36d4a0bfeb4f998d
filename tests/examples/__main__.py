"""Writes the real output into pages: `python -m tests.examples PAGE...`.

It replaces output that is not true, such as a lone `?`, and keeps the rest.
"""

import argparse
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from tests.driver import Project
from tests.examples.terminal import follow


def fill(page, project, is_for_all=False):
    """Returns whether each command ended with the exit code that the page states."""
    text = page.read_text()
    changes, has_worked = [], True
    for outcome in follow(text, project):
        command = outcome.command
        if not outcome.has_stated_exit_code:
            print(f"{page}:{command.line}: exit {outcome.exit_code}: {command.typed}\n{outcome.printed}")
            has_worked = False
            break
        if not outcome.is_as_shown or (is_for_all and not command.shown and any(command.span)):
            print(f"{page}:{command.line}: filled in: {command.typed}")
            changes.append(outcome)
    if page.read_text() != text:
        sys.exit(f"{page} was edited while its examples ran, so it is left as it is.")
    for outcome in reversed(changes):
        start, end = outcome.command.span
        lines = outcome.printed.rstrip().splitlines()
        text = text[:start] + "".join(f"{line.rstrip()}\n" for line in lines) + text[end:]
    page.write_text(text)
    return has_worked


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.examples", description=__doc__)
    parser.add_argument("pages", nargs="+", type=Path, metavar="PAGE")
    parser.add_argument("--all", action="store_true", help="also fill in commands that show no output")
    given = parser.parse_args()
    results = []
    for page in given.pages:
        with (
            tempfile.TemporaryDirectory() as folder,
            closing(Project(Path(folder).resolve() / "project")) as project,
        ):
            results.append(fill(page, project, given.all))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
