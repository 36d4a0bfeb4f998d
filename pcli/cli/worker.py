"""`pc worker`."""

from contextlib import suppress
from datetime import datetime
from typing import Annotated

import typer

from pcli.cli.options import project_root
from pcli.errors import PcError


def worker(
    queues: Annotated[list[str], typer.Argument(metavar="QUEUE...", help="The queues to serve.")],
) -> None:
    """Run the steps that name these queues, one at a time.

    They run in this copy of the project, with this environment and its .env. Ctrl-C or TERM lets the step
    finish and then exits; a second one ends the step.

    Example: `pc worker heavy`
    """
    from pcli.model.values import NAME_PATTERN
    from pcli.remote.protocol import broker_url
    from pcli.remote.worker.task import read_worker_project

    for queue in queues:
        if not NAME_PATTERN.fullmatch(queue):
            raise PcError(f"{queue!r} is not a queue's name.", hint="Put spaces between several queues.")
    site = read_worker_project(project_root())
    try:
        url = broker_url(site.settings, site.env)
    except PcError as error:
        raise PcError(str(error)) from error  # a refusal here, not a step's failure
    from pcli.remote.worker.main import Worker

    Worker(site, url, queues, _tell).serve()


def _tell(text: str) -> None:
    from pcli.views.console import say

    with suppress(OSError):  # a lost terminal must not end a step
        say(f"{datetime.now():%Y-%m-%d %H:%M:%S} {text}")
