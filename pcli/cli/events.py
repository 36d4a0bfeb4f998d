"""`pc event`."""

from typing import Annotated

import typer

from pcli.api import events as api
from pcli.cli.options import JsonOption, ParamsOption, ReasonOption, pairs, requester
from pcli.views.console import Prose, say, short_time, show, show_json, table

app = typer.Typer(
    no_args_is_help=True, help="Raise events, and list the raises.\n\nExample: `pc event raise ERP_DONE`"
)


@app.command("raise")
def raise_(
    event: Annotated[str, typer.Argument(metavar="EVENT", help="The event's name.")],
    params: ParamsOption = None,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Raise an event.

    The raise, and the runs that it starts, are stored before this returns. It needs no daemon.

    Example: `pc event raise ERP_DONE -p PLANT=1000`
    """
    effects = api.raise_event(requester(reason), event, pairs(params, "-p"))
    if as_json:
        show_json(effects)
    else:
        show(*(f"Run {run.id} of {run.chain} goes on." for run in effects.woken))
        for run in effects.started:
            obstacle = effects.obstacles.get(run.id)
            outcome = (
                f": {run.reason}" if run.ended else f" is queued: {obstacle}." if obstacle else " is started."
            )
            show(Prose(f"Run {run.id} of {run.chain}{outcome}"))
    for remark in effects.remarks:
        say(f"{remark}.")
    for sentence, is_warning in effects.fate():
        say(sentence, "yellow" if is_warning else "")


@app.command("list")
def list_(
    event: Annotated[str | None, typer.Argument(metavar="[EVENT]", help="Only this event.")] = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=1_000_000, help="How many.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """List the latest raises, newest first.

    Example: `pc event list ERP_DONE`
    """
    found = api.latest_raises(requester(), event, count)
    if as_json:
        show_json(found)
    elif found.raises:
        rows = [
            (
                name,
                short_time(at, found.zone, found.now),
                by,
                " ".join(f"{key}={value}" for key, value in params.items()),
            )
            for name, at, params, by in found.raises
        ]
        show(table(("Event", "Raised", "By", "Params"), rows, fold=("By", "Params")))
    else:
        say(f"{event or 'No event'} has {'not ' if event else ''}been raised.")
