"""`pc watchdog`, `pc ack` and `pc notify`."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Annotated

import typer

from pcli.cli.options import JsonOption, ReasonOption, actor, complete_chain, located, opened
from pcli.errors import PcError
from pcli.model.values import plural

if TYPE_CHECKING:
    from pcli.store.state import State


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
    from pcli.alerts.watchdog import check_and_pass, watch_of
    from pcli.system.machine import machine_zone
    from pcli.views.alerts import finding_json, findings_table, stuck_text
    from pcli.views.console import say, show, show_json

    site = located()
    watch = watch_of(site, name, chains or (), days, to or ())
    outcome = check_and_pass(site, watch, chains or (), test_run=test_run)
    if as_json:
        show_json([finding_json(finding) for finding in outcome.findings])
    elif outcome.findings:
        show(findings_table(outcome.findings))
    else:
        say("Nothing new to report.")
    behind = {each.address for each in outcome.stuck}
    if reached := [address.label for address in outcome.told if address.id not in behind]:
        say(f"Sent a digest to {', '.join(reached)}.")
    elif outcome.findings and not (outcome.told or outcome.direct or as_json):
        say("Nothing was sent or marked.", "dim")
    for address, problem in outcome.direct:
        say(f"✘ {address.label}: {problem}" if problem else f"Sent a message to {address.label}.")
    for each in outcome.stuck:
        say(stuck_text(each, site.settings.timezone or machine_zone(), time.time()))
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

    It leaves `pc status`, and no watchdog reports it. The run stays red, and can still be repaired.

    Example: `pc ack 42 --reason "the source was empty"`, or `pc ack --all SALES`
    """
    from pcli.runs.acknowledge import acknowledge, acknowledge_all
    from pcli.store.runs import resolve
    from pcli.views.console import show

    if not (runs or every):
        raise PcError("name a run, or use --all.", hint="`pc status` shows what is open.")
    state = opened()
    who = actor(state, reason)
    if every:
        show(f"Acknowledged {plural(acknowledge_all(state, runs or (), who), 'finding')}.")
        return
    for run in [resolve(state, reference) for reference in runs or ()]:
        name = f"{run.chain} run {run.id}"
        show(f"Acknowledged {name}." if acknowledge(state, run.id, who) else f"{name} has nothing open.")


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
    state = opened()
    if retry or drop:
        results = _retry(state, who or []) if retry else _drop(state, who or [], reason)
    else:
        results = _test(state, who or [])
    _show_results(results, "dropped" if drop else "sent", as_json)
    raise typer.Exit(int(any(problem for _, problem in results)))


def _test(state: State, who: list[str]) -> list[tuple[str, str]]:
    from pcli.alerts.messages.sender import send_test

    return [(address.label, problem) for address, problem in send_test(state, who)]


def _retry(state: State, who: list[str]) -> list[tuple[str, str]]:
    from pcli.alerts.messages import queueing

    before = queueing.stuck_for(state, who)
    problems = {
        each.address: each.problem or "no answer yet." for each in queueing.retry_stuck(state, before)
    }
    return [(each.label, problems.get(each.address, "")) for each in before]


def _drop(state: State, who: list[str], reason: str | None) -> list[tuple[str, str]]:
    from pcli.alerts.messages import queueing

    dropped = queueing.stuck_for(state, who)
    queueing.drop_stuck(state, dropped, actor(state, reason))
    return [(each.label, "") for each in dropped]


def _show_results(results: list[tuple[str, str]], done: str, as_json: bool) -> None:
    from pcli.views.console import plain, say, show, show_json

    if as_json:
        show_json([{"to": label, "problem": problem or None} for label, problem in results])
        return
    if not results:
        say("No message is stuck.")
    for label, problem in results:
        if problem:
            say(f"✘ {label}: {problem}", "red")
        else:
            show(plain(f"✔ {label}: {done}", "green"))
