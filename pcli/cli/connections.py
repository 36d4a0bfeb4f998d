"""The command that tries the connections."""

from typing import Annotated

import typer

from pcli.api.connections import try_connections
from pcli.cli.options import JsonOption, requester
from pcli.cli.screens.console import plain, show, show_json, table


def connections(
    names: Annotated[list[str] | None, typer.Argument(metavar="[NAME]...", help="Only these.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Try each connection, and say what is wrong with it.

    It changes nothing, and exits with 1 if one fails.

    Example: `pc connections acme`
    """
    tried = try_connections(requester(), names or ())
    if as_json:
        show_json(tried)
    else:
        marks = {
            True: plain("✓ works", "green"),
            False: plain("✗ fails", "red"),
            None: plain("? unknown", "yellow"),
        }
        rows = [(each.name, each.scheme, marks[each.works], each.detail) for each in tried]
        show(table(("connection", "scheme", "status", "detail"), rows, fold=("detail",), cause=True))
    raise typer.Exit(1 if any(each.works is False for each in tried) else 0)
