"""`pc worker`."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated

import typer

from pcli.cli.options import requester


def worker(
    queues: Annotated[list[str], typer.Argument(metavar="QUEUE...", help="The queues to serve.")],
    concurrency: Annotated[
        int, typer.Option("--concurrency", metavar="N", help="How many steps to run at once.")
    ] = 1,
) -> None:
    """Run the steps that name these queues.

    They run in this copy of the project, with this environment and its .env. Ctrl-C or TERM lets running
    steps finish and then exits; a second one ends them.

    Example: `pc worker heavy --concurrency 4`
    """
    from pcli.api.workers import serve

    serve(requester(), queues, concurrency, _tell)


def _tell(text: str) -> None:
    from pcli.views.console import say

    with suppress(OSError):  # a lost terminal must not end a step
        say(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}")
