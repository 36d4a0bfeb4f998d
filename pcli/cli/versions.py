"""Modified and active versions: `check`, `diff`, `activate`, `versions`, `rollback` and `deactivate`."""

from typing import Annotated, Any

import typer

from pcli.cli.options import (
    ChainArgument,
    ChainsArgument,
    JsonOption,
    ReasonOption,
    can_ask,
    complete_chain,
    requester,
)
from pcli.cli.screens.console import say, show, show_json
from pcli.core.text import first_few
from pcli.core.values import Decision
from pcli.errors import PcError


def check(
    chains: ChainsArgument = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on warnings too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the chain files, their links and their logic.

    It changes nothing. Errors block `pc activate` and exit 1; warnings do not.

    Example: `pc check --strict`
    """
    from pcli.api import versions as api
    from pcli.cli.screens import versions as view
    from pcli.cli.screens.versions import problem_lines

    checked = api.check(requester(), chains or ())
    show_json(checked) if as_json else show(*problem_lines(checked.problems, checked.excerpts))
    view.say_verdict(checked, chains or ())
    raise typer.Exit(1 if checked.errors or (strict and checked.warnings) else 0)


def diff(chains: ChainsArgument = None, as_json: JsonOption = False) -> None:
    """Show what `pc activate` would change.

    Both sides are shown with their variants, defaults and SQL files filled in.

    Example: `pc diff SALES`
    """
    from pcli.api import versions as api
    from pcli.cli.screens.versions import diff_lines

    found = api.diff(requester(), chains or ())
    for name in found.broken:
        say(f"{name} cannot be read: `pc check {name}` says why.", "yellow")
    show_json(found) if as_json else show(*(line for each in found.chains for line in diff_lines(each)))
    if not (found.chains or found.broken):
        say("The files and the active versions are the same.")


def activate(
    chains: ChainsArgument = None,
    schedule: Annotated[bool, typer.Option("--schedule", help="Then do as `pc schedule` does.")] = False,
    rebuild: Annotated[
        bool, typer.Option("--rebuild", help="Have changed loads and transfers make their old rows again.")
    ] = False,
    keep_rows: Annotated[
        bool,
        typer.Option("--keep-rows", help="Leave the old rows of changed loads and transfers as they are."),
    ] = False,
    reason: ReasonOption = None,
    as_json: JsonOption = False,
) -> None:
    """Check the modified chains and make them active, all or none.

    With no names it also deactivates the chains that no file has any more. Live runs keep their version.
    If a change would leave old rows in a table, it asks what is to become of them.

    Example: `pc activate --schedule`
    """
    from pcli.api import versions as api
    from pcli.cli.screens import versions as view

    if rebuild and keep_rows:
        raise PcError("give `--rebuild` or `--keep-rows`, not both.")
    decision: Decision | None = "rebuild" if rebuild else "keep" if keep_rows else None
    activated = api.activate(requester(reason), chains or (), decision)
    if activated.undecided and can_ask() and not as_json:
        view.say_changes(activated.undecided)
        if decision := _ask_for_decision():
            activated = api.activate(requester(reason), chains or (), decision)
    if not as_json:
        show(*view.activation_lines(activated))
    if schedule and not activated.errors:
        _schedule(chains or [], reason, activated.as_json() if as_json else None)
        return
    if as_json:
        show_json(activated)
    view.say_what_follows(activated)
    raise typer.Exit(1 if activated.errors else 0)


def _schedule(chains: list[str], reason: str | None, activation: dict[str, Any] | None) -> None:
    """The JSON of the `activation`, if that is wanted, gains the jobs."""
    from pcli.api import schedule as api
    from pcli.cli.screens import schedule as view

    result = api.schedule(requester(reason), chains)
    if activation is not None:
        show_json(activation | {"jobs": result})
    elif result.jobs.jobs:
        show(view.jobs_table(result.jobs))
    view.say_what_is_left_open(result, named=bool(chains))


def _ask_for_decision() -> Decision | None:
    answers: dict[str, Decision | None] = {"rebuild": "rebuild", "keep": "keep", "cancel": None}
    question = f"Make those rows again, or keep them? ({', '.join(answers)})"
    while (answer := typer.prompt(question, default="cancel", err=True).strip().lower()) not in answers:
        say(f"Type one of {', '.join(answers)}.")
    return answers[answer]


def versions(chain: ChainArgument, as_json: JsonOption = False) -> None:
    """List a chain's versions.

    Example: `pc versions SALES`
    """
    from pcli.api.versions import list_versions
    from pcli.cli.screens.versions import versions_table

    rows = list_versions(requester(), chain)
    show_json(rows) if as_json else show(versions_table(rows))


def rollback(
    chain: ChainArgument,
    version: Annotated[
        int | None, typer.Argument(metavar="[VERSION]", help="Default: the one before the active one.")
    ] = None,
    reason: ReasonOption = None,
) -> None:
    """Make an earlier version active again.

    The file stays as it is, so the next `pc activate` brings the change back.

    Example: `pc rollback SALES 3 --reason "version 4 doubles rows"`
    """
    from pcli.api import versions as api

    done = api.rollback(requester(reason), chain, version)
    show(f"✔ {done.chain} is active, as version {done.version}")
    if done.moved:
        show(f"Queued, and now of version {done.version}: {_runs(done.moved)}.")
    if done.failed:
        say(f"Cannot start with version {done.version}: {_runs(done.failed)}. See `pc status`.", "yellow")
    for number, other in done.kept.items():
        say(f"Run {number} has begun, and keeps version {other}. `pc cancel {number}` ends it.", "yellow")
    for change in done.mixed:
        option = " --reread" if change.is_load else ""
        cure = "; ".join(f"pc table rebuild {table}{option}" for table in change.tables)
        say(f"Mixed: {change.outcome}. To make them again: {cure}", "yellow")
    say(f"Its file is unchanged: mend that before the next `pc activate`. See `pc diff {done.chain}`.")


def deactivate(
    chains: Annotated[
        list[str],
        typer.Argument(metavar="CHAIN...", help="Names, patterns or files.", autocompletion=complete_chain),
    ],
    reason: ReasonOption = None,
) -> None:
    """Take chains out of service.

    Their live runs go on, and their files, versions and logs stay.

    Example: `pc deactivate 'OLD_*'`
    """
    from pcli.api import versions as api

    done = api.deactivate(requester(reason), chains)
    show(*(f"- {name} is deactivated" for name in done.chains))
    if done.callers:
        say(f"These active meta chains will now fail at their subchain: {', '.join(done.callers)}.", "yellow")
    if done.ranges:
        say(f"The later dates of a backfill will not start, after {_runs(done.ranges)}.", "yellow")
    if done.held:
        say(f"Held by a pause, and lost if it ends before an activation: {_runs(done.held)}.", "yellow")


def _runs(numbers: list[int]) -> str:
    return f"run{'s' * (len(numbers) > 1)} {first_few([str(number) for number in numbers])}"
