"""`pc watchdog`, `pc ack` and `pc notify`."""

from typing import Annotated

import typer

from pcli.api import alerts as api
from pcli.cli.options import JsonOption, ReasonOption, complete_chain, requester
from pcli.cli.screens.alerts import findings_table, stuck_text
from pcli.cli.screens.console import plain, say, show, show_json
from pcli.core.text import first_few
from pcli.core.values import plural
from pcli.errors import PcError


def watchdog(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A watchdog of pc.yaml.")] = None,
    chains: Annotated[
        list[str] | None,
        typer.Option("--chain", metavar="PATTERN", help="Only these chains.", autocompletion=complete_chain),
    ] = None,
    days: Annotated[float | None, typer.Option(min=0, help="How far it looks back. Default: 2.")] = None,
    to: Annotated[list[str] | None, typer.Option("--to", metavar="WHO", help="Who gets the digest.")] = None,
    test_run: Annotated[bool, typer.Option("--test-run", help="Only list; send and mark nothing.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Find the failures that nobody has heard of, and send one digest.

    It needs no daemon, so cron can run it. With no recipients it only lists. A finding makes it exit 1.

    Example: `pc watchdog --chain 'Z*' --to oncall`
    """
    outcome = api.watchdog(requester(), name, chains or (), days, to or (), test_run=test_run)
    if as_json:
        show_json(outcome)
    elif outcome.findings:
        show(findings_table(outcome.findings))
    else:
        say("Nothing new to report.")
    if outcome.reached:
        say(f"Sent a digest to {', '.join(outcome.reached)}.")
    elif outcome.findings and not (outcome.has_posted or outcome.direct or as_json):
        say("Nothing was sent or marked.", "dim")
    for label, problem in outcome.direct:
        say(f"✘ {label}: {problem}" if problem else f"Sent a message to {label}.")
    for each in outcome.stuck:
        say(stuck_text(each, outcome.zone, outcome.now))
    raise typer.Exit(int(bool(outcome.findings or outcome.stuck)))


def ack(
    runs: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[RUN]...", help="Runs; with --all, chains or patterns.", autocompletion=complete_chain
        ),
    ] = None,
    every: Annotated[
        bool, typer.Option("--all", help="All that is open, or all of the named chains.")
    ] = False,
    reason: ReasonOption = None,
) -> None:
    """Mark a run's failure as known, for everyone.

    It leaves `pc status`, and no watchdog reports it. The run stays red, and can still be repaired. A chain's
    name stands for its latest run only.

    Example: `pc ack 42 --reason "the source was empty"`, or `pc ack --all SALES`
    """
    if not (runs or every):
        raise PcError("name a run, or use --all.", hint="`pc status` shows what is open.")
    if every:
        show(f"Acknowledged {plural(api.acknowledge_all(requester(reason), runs or ()), 'finding')}.")
        return
    done = api.acknowledge(requester(reason), runs or ())
    for each in done:
        name = f"{each.chain} run {each.run}"
        show(f"Acknowledged {name}." if each.was_open else f"{name} has nothing open.")
    for chain, red in {each.chain: each.still_red for each in done if each.still_red}.items():
        left = f"{plural(len(red), 'failed run')} open: {first_few(list(map(str, red)))}"
        say(f"{chain} still has {left}. To dismiss all: `pc ack --all {chain}`.", "yellow")


def notify(
    who: Annotated[
        list[str] | None,
        typer.Argument(metavar="[WHO]...", help="E-mail addresses, names from `recipients` or Apprise URLs."),
    ] = None,
    retry: Annotated[bool, typer.Option("--retry", help="Try the stuck messages now.")] = False,
    drop: Annotated[bool, typer.Option("--drop", help="Give up the stuck messages.")] = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Send a test message, or deal with stuck ones.

    --retry and --drop take the messages to WHO, or with no WHO all that are stuck.

    Example: `pc notify oncall`
    """
    if retry and drop:
        raise PcError("use --retry or --drop, not both.")
    if not (who or retry or drop):
        raise PcError("name who is to get the test message.", hint="Like this: pc notify ops@example.com")
    act = api.retry_stuck if retry else api.drop_stuck if drop else api.send_test
    results = act(requester(reason), who or ())
    if as_json:
        show_json(results)
    else:
        _show_results(results, "dropped" if drop else "sent")
    raise typer.Exit(int(any(each.problem for each in results)))


def _show_results(results: list[api.MessageResult], done: str) -> None:
    if not results:
        say("No message is stuck.")
    for label, problem in results:
        if problem:
            say(f"✘ {label}: {problem}", "red")
        else:
            show(plain(f"✔ {label}: {done}", "green"))
