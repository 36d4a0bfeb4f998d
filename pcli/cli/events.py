"""`pc event`."""

from typing import Annotated

import typer

from pcli.cli.options import JsonOption, ParamsOption, ReasonOption, actor, opened, pairs
from pcli.views.console import iso_time, say, short_time, show, show_json, table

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
    from pcli.errors import did_you_mean
    from pcli.opening import project_masker
    from pcli.runs.events import raise_event
    from pcli.store import schedules

    state = opened()
    who = actor(state, reason)
    origin = f"{who.user}: {who.reason}" if who.reason else who.user
    effects = raise_event(state, event, pairs(params, "-p"), origin, project_masker(state).secrets)
    if as_json:
        started, woken = ([run.id for run in each] for each in (effects.started, effects.woken))
        show_json({"event": event, "started": started, "woken": woken})
    else:
        show(*(f"Run {run.id} of {run.chain} goes on." for run in effects.woken))
        for run in effects.started:
            show(
                f"Run {run.id} of {run.chain}: {run.reason}"
                if run.ended
                else f"Run {run.id} of {run.chain} is started."
            )
    for remark in effects.remarks:
        say(f"{remark}.")
    if not any(effects):
        near = did_you_mean(event, schedules.awaited_events(state))
        say(
            f"{event} is raised. No scheduled chain starts on it, and no run waits for it yet. {near}".strip()
        )


@app.command("list")
def list_(
    event: Annotated[str | None, typer.Argument(metavar="[EVENT]", help="Only this event.")] = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=1_000_000, help="How many.")] = 50,
    as_json: JsonOption = False,
) -> None:
    """List the latest raises, newest first.

    Example: `pc event list ERP_DONE`
    """
    from pcli.store.signals import latest_raises

    state = opened()
    raises, zone = latest_raises(state, event, count), state.zone_name()
    if as_json:
        show_json(
            [
                {"event": name, "time": iso_time(at, zone), "params": params, "by": by}
                for name, at, params, by in raises
            ]
        )
    elif raises:
        rows = [
            (
                name,
                short_time(at, zone, state.clock()),
                by,
                " ".join(f"{key}={value}" for key, value in params.items()),
            )
            for name, at, params, by in raises
        ]
        show(table(("Event", "Raised", "By", "Params"), rows, fold=("By", "Params")))
    else:
        say(f"{event or 'No event'} has {'not ' if event else ''}been raised.")
