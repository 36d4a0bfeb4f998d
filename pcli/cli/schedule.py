"""What starts chains: `schedule`, `unschedule`, `pause`, `resume`, `jobs`, `next` and `event`."""

import shlex
from typing import Annotated

import typer

from pcli.api import schedule as api
from pcli.cli.options import (
    ChainArgument,
    ChainsArgument,
    JsonOption,
    ParamsOption,
    ReasonOption,
    pairs,
    requester,
)
from pcli.cli.screens import schedule as view
from pcli.cli.screens.console import Prose, say, short_time, show, show_json, table
from pcli.core.remedy import ending_pause
from pcli.core.text import first_few


def schedule(chains: ChainsArgument = None, reason: ReasonOption = None, as_json: JsonOption = False) -> None:
    """Let active chains start by themselves, and start the daemon.

    With no names: every active chain that nobody has unscheduled. One that is scheduled keeps its rhythm.

    Example: `pc check && pc activate && pc schedule`
    """
    from pcli.api import schedule as api

    result = api.schedule(requester(reason), chains or ())
    if as_json:
        show_json(result)
    elif result.jobs.jobs:
        show(view.jobs_table(result.jobs))
    view.say_what_is_left_open(result, named=bool(chains))


def unschedule(chains: ChainsArgument = None, reason: ReasonOption = None) -> None:
    """Take chains off the schedule, until they are scheduled by name.

    With no names: all of them. Live runs go on; events raised meanwhile do not count. See also `pc pause`.

    Example: `pc unschedule SALES --reason "the source is being replaced"`
    """
    from pcli.api import schedule as api

    show(*(f"- {name} is unscheduled" for name in api.unschedule(requester(reason), chains or ())))


def pause(
    chains: ChainsArgument = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Return only when their running runs have ended.")
    ] = False,
    reason: ReasonOption = None,
) -> None:
    """Hold all starts but those by hand, until `pc resume`.

    With no names: all chains. Events, files and a backfill's later dates queue, and live runs go on.

    Example: `pc pause --wait --reason "database upgrade"`
    """
    from pcli.api import schedule as api

    asking = requester(reason)
    paused = api.pause(asking, chains or ())
    ending = shlex.join(["pc", "resume", *(chains or ())])
    show(f"Paused: {first_few(paused.chains) or 'all chains'}. `{ending}` ends it.")
    if wait and paused.running:
        say(f"Waiting for {first_few([f'run {run.id} of {run.chain}' for run in paused.running])}.")
        api.wait_for_running(asking, paused)


def resume(
    chains: ChainsArgument = None,
    by: Annotated[
        str | None, typer.Option("--by", metavar="USER", help="End this person's pause, and not your own.")
    ] = None,
    reason: ReasonOption = None,
) -> None:
    """End your pause.

    With no names: the pause of all chains or, if there is none, all your pauses.
    The runs that it held go on; each chain's `missed` decides on its slots.

    Example: `pc resume`
    """
    from pcli.api import schedule as api

    resumed = api.resume(requester(reason), chains or (), by)
    ended = [name or "all chains" for name in resumed.pauses]
    if ended or not resumed.remaining:
        show(f"Resumed: {first_few(ended)}." if ended else "Nothing was paused.")
    for each in resumed.remaining:
        why, ending = f": {each.reason}" if each.reason else "", ending_pause(each.user, [each.chain]).line()
        show(f"Still paused: {each.chain or 'all chains'}, by {each.user}{why}. `{ending}` ends that.")
    for run in resumed.started:
        named = f"{run.id} of {run.chain}, for {run.origin}"
        if run.status == "running":
            show(f"Started run {named}.")
        elif run.status == "queued":
            show(f"Run {named}, is queued.")
        else:
            show(f"Run {named}, has ended: {run.reason.rstrip('.')}.")


def jobs(chains: ChainsArgument = None, as_json: JsonOption = False) -> None:
    """List the scheduled chains' trigger jobs, and when they start next.

    Example: `pc jobs`
    """
    from pcli.api import schedule as api

    found = api.jobs(requester(), chains or ())
    if as_json:
        show_json(found)
    elif found.jobs:
        show(view.jobs_table(found, with_names=True))
    if not found.jobs:
        say("Nothing is scheduled. `pc schedule` schedules the active chains.")
    view.say_if_daemon_is_missing(found)


def next_starts(
    chain: ChainArgument,
    since: Annotated[str | None, typer.Option("--from", metavar="TIME", help="Default: now.")] = None,
    count: Annotated[int, typer.Option("--count", "-n", min=1, max=100_000, help="How many.")] = 5,
    as_json: JsonOption = False,
) -> None:
    """Show when the clock starts a chain, scheduled or not.

    Example: `pc next SALES --from 2027-03-27 --count 3`
    """
    from pcli.api import schedule as api

    starts = api.next_starts(requester(), chain, since, count)
    show_json(starts) if as_json else show(view.slot_lines(starts))
    if starts.is_paused:
        say(f"{starts.chain} is paused, so the clock starts nothing until it is resumed.", "yellow")
    view.say_if_modified([starts.chain] * starts.is_modified)
    if not starts.slots:
        say(f"The clock will not start {starts.chain}. Its start is: {starts.start}.")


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
    for sentence, is_warning in effects.consequences():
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
