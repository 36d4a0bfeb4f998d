"""`pc why`."""

from typing import Annotated

import typer

from pcli.cli.options import JsonOption, complete_chain, requester
from pcli.views.console import show, show_json


def why(
    subject: Annotated[
        str,
        typer.Argument(
            metavar="CHAIN|RUN", help="A chain, or a run's number.", autocompletion=complete_chain
        ),
    ],
    as_json: JsonOption = False,
) -> None:
    """Say why a chain or a run has not started, waits or has failed.

    It follows the reasons across chains to the root, and ends with the command that would help. It
    changes nothing.

    Example: `pc why REPORT` or `pc why 42 --json`
    """
    from pcli.api import why as api
    from pcli.views.why import why_screen

    explanation = api.why(requester(), subject)
    if as_json:
        show_json(explanation)
    else:
        show(*why_screen(explanation))
