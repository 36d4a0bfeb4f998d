"""Modified and active versions: `list`, `check`, `diff`, `activate`, `versions`, `rollback`, `deactivate`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from pcli.cli.options import (
    ChainArgument,
    ChainsArgument,
    JsonOption,
    ReasonOption,
    actor,
    complete_chain,
    opened,
)
from pcli.views.console import say, show, show_json

if TYPE_CHECKING:
    from pcli.model.problem import Problem
    from pcli.store.state import State


def list_chains(
    chains: ChainsArgument = None,
    tree: Annotated[bool, typer.Option("--tree", help="Put subchains under their meta chains.")] = False,
    as_json: JsonOption = False,
) -> None:
    """List the chains by component, with their state.

    Example: `pc list --tree`
    """
    from pcli.catalog.activation import subchains_of
    from pcli.catalog.changes import chosen_listings
    from pcli.definition.definitions import read_definitions
    from pcli.views.catalog import chain_tree, listing_json

    state = opened()
    definitions = read_definitions(state.root, state.settings)
    listings = chosen_listings(state, definitions, chains or ())
    if as_json:
        show_json([listing_json(each) for each in listings])
    elif listings:
        show(chain_tree(listings, {each.name.lower(): subchains_of(each.chain) for each in listings if tree}))
    else:
        say("There are no chains yet. `pc create NAME` makes one.")
    for file in definitions.unreadable:
        say(f"{file} cannot be read; `pc check` says why.", "yellow")


def check(
    chains: ChainsArgument = None,
    strict: Annotated[bool, typer.Option("--strict", help="Exit 1 on warnings too.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Check the chain files, their links and their logic.

    It changes nothing. Errors block `pc activate` and exit 1; warnings do not.

    Example: `pc check --strict`
    """
    from pcli.check.project import check_project
    from pcli.cli.options import project_root
    from pcli.model.values import plural

    problems, count = check_project(project_root(), chains or ())
    errors = _show_problems(problems, as_json)
    warnings = len(problems) - errors
    if errors:
        say(f"✘ {plural(errors, 'error')}, {plural(warnings, 'warning')}.", "red")
    elif count:
        found = plural(warnings, "warning") if warnings else "no findings"
        following = " ".join(["pc activate", *(chains or ())])
        say(
            f"✔ {plural(count, 'chain')} checked, {found}. Next: {following}",
            "green",
        )
    else:
        say("There are no chains yet. `pc create NAME` makes one.")
    raise typer.Exit(1 if errors or (strict and warnings) else 0)


def diff(chains: ChainsArgument = None, as_json: JsonOption = False) -> None:
    """Show what `pc activate` would change.

    Both sides are shown with their variants, defaults and SQL files filled in.

    Example: `pc diff SALES`
    """
    from pcli.catalog.changes import chosen_listings, masked_text
    from pcli.definition.definitions import read_definitions
    from pcli.views.catalog import diff_lines

    state = opened(strict=True)
    definitions = read_definitions(state.root, state.settings)
    changed = [each for each in chosen_listings(state, definitions, chains or ()) if each.state != "active"]
    found = []
    for each in changed:
        if each.is_broken:
            say(f"{each.name} cannot be read: `pc check {each.name}` says why.", "yellow")
            continue
        texts = masked_text(state, each.active), masked_text(state, each.modified)
        titles = f"active version {each.version}" if each.version else "not active", each.state
        lines = list(diff_lines(each.name, *texts, *titles))
        found.append(
            {"chain": each.name, "state": each.state, "diff": "\n".join(line.plain for line in lines)}
        )
        if not as_json:
            show(*lines) if lines else show(f"{each.name} is modified only in a secret.")
    if as_json:
        show_json(found)
    if not changed:
        say("The files and the active versions are the same.")


def activate(chains: ChainsArgument = None, reason: ReasonOption = None, as_json: JsonOption = False) -> None:
    """Check the modified chains and make them active, all or none.

    With no names it also deactivates the chains whose definition is gone. Live runs keep their version.

    Example: `pc activate && pc schedule`
    """
    import msgspec

    from pcli.catalog import activation
    from pcli.check.project import masked_problems, settings_problems
    from pcli.cli.options import project_root
    from pcli.definition.problems import has_errors

    if has_errors(problems := settings_problems(project_root())):
        result = activation.Activation(problems, {}, [], [])
    else:
        state = opened(strict=True)
        result = activation.activate(state, chains or (), actor(state, reason))
        result = result._replace(problems=masked_problems(state, result.problems))
    errors = [each for each in result.problems if each.severity == "error"]
    if as_json:
        show_json(msgspec.to_builtins(result._asdict()))
    else:
        _show_problems(errors or [each for each in result.problems if each.chain in result.activated], False)
        show(*(f"✔ {name} is active, as version {number}" for name, number in result.activated.items()))
        show(*(f"- {name} is deactivated, since its definition is gone" for name in result.deactivated))
    if errors:
        say("✘ Nothing was activated.", "red")
        raise typer.Exit(1)
    _say_what_follows(state, list(result.activated), bool(result.deactivated))


def versions(chain: ChainArgument, as_json: JsonOption = False) -> None:
    """List a chain's versions.

    Example: `pc versions SALES`
    """
    from pcli.catalog.selection import known_chain
    from pcli.store import versions as stored
    from pcli.views.catalog import version_json, versions_table

    state = opened()
    name = known_chain(state, chain)
    history, active = stored.history(state, name), stored.find_active(state, name)
    zone, current = state.zone_name(history[-1].header.timezone), active.number if active else None
    if as_json:
        show_json([version_json(each, current, zone) for each in history])
    else:
        show(versions_table(history, current, zone))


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
    from pcli.catalog import activation
    from pcli.catalog.selection import known_chain

    state = opened()
    name = known_chain(state, chain)
    show(f"✔ {name} is active, as version {activation.rollback(state, name, version, actor(state, reason))}")
    say(f"Its file is unchanged: mend that before the next `pc activate`. See `pc diff {name}`.")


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
    from pcli.catalog import activation
    from pcli.catalog.selection import active_chains

    state = opened()
    names = active_chains(state, chains)
    activation.deactivate(state, names, actor(state, reason))
    show(*(f"- {name} is deactivated" for name in names))
    if callers := activation.callers(state, names):
        say(f"These active meta chains will now fail at their subchain: {', '.join(callers)}.", "yellow")


def _show_problems(problems: Sequence[Problem], as_json: bool) -> int:
    """Gives the number of errors."""
    import msgspec

    from pcli.views.catalog import problem_line

    if as_json:
        show_json(msgspec.to_builtins(problems))
    else:
        show(*map(problem_line, problems))
    return sum(problem.severity == "error" for problem in problems)


def _say_what_follows(state: State, activated: list[str], has_deactivated: bool) -> None:
    from pcli.store import schedules
    from pcli.store import versions as stored

    scheduled = {each.chain.lower() for each in schedules.scheduled(state)}
    idle = [name for name in activated if name.lower() not in scheduled]
    if any(stored.active(state, name).header.start.kind != "api" for name in idle):
        say("Next: pc schedule")
    elif idle:
        say(f"Next: pc run {idle[0]}")
    elif not (activated or has_deactivated):
        say("Nothing has changed since the last activation.")
